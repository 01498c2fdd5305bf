"""Where a solution on a mapped interval varies, and what it does before the interval is cut off."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import sympy

from symbolic_pinn.solver import evaluation
from symbolic_pinn.solver.chart import Chart
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.algebra import apply, rounded
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Coordinate, Model, Place, Quantity
from symbolic_pinn.symbolic.passes.mapping import AxisMap
from symbolic_pinn.symbolic.scaling.windows import ODD

_LINES, _NODES = 32, 600
_CORNERS = 12  # of a polygon that serves as a guess
_VISIBLE = 0.02  # the share of its whole variation down to which a solution is shown


@dataclass(frozen=True)
class FarEnd:
    """What a solution does before a cut: its `variation` relative to its spread, and whether it `oscillates`."""

    variation: float
    oscillates: bool
    field: str


def centre_of(c: Coordinate) -> float:
    """Where distances along an infinite interval are measured from."""
    infinite = [end is not None and end.is_infinite for end in c.ends]
    return (c.low + c.high) / 2 if all(infinite) else c.high if infinite[0] else c.low


def surveyed_chart(chart: Chart, outcome: SolveResult) -> tuple[Chart, dict[tuple[int, int], FarEnd], float]:
    """The chart with its views, the behaviour at each (axis, side) that is cut off, and the factor by which an error
    over the whole reference box may be larger within the views."""
    model, reference = chart.model, chart.reference
    through = places.sample(reference, Place(), _LINES, np.random.default_rng(0)).points
    views, growing, ends, factor = {}, set[tuple[int, int]](), dict[tuple[int, int], FarEnd](), 1.0
    for axis, c in enumerate(model.coordinates):
        if c.infinite:
            profiles = _Profiles(chart, outcome, axis, through[: _LINES if len(model.coordinates) > 1 else 1])
            views[axis], factor = profiles.view, max(factor, profiles.factor)
            growing |= {(field, axis) for field in profiles.growing}
            ends |= {(axis, side): end for side, end in profiles.ends.items()}
        if c.moving:
            views[axis] = _extent(chart, outcome, axis, views.get(axis))
    for axis, (low, high) in views.items():  # a pin at an end of a view stands for the true end
        c, margin = model.coordinates[axis], (ODD - 1) * (high - low) / 8
        views[axis] = low - margin * (c.ends[0] is not None), high + margin * (c.ends[1] is not None)
    surveyed = replace(chart, views=views, growing=frozenset(growing))
    vars(surveyed)["reference"] = reference
    return surveyed, ends, factor


def with_profiles(wider: Model, chart: Chart, outcome: SolveResult) -> Model:
    """A two-point problem whose fields start from polygons through the last ones, if it has tails or unknowns.

    Without either, continuation in the interval's length is a safer start.
    """
    c = wider.coordinates[0]
    if len(wider.coordinates) > 1 or c.time or c.moving or wider.spectrum or not (any(c.tails) or wider.unknowns):
        return wider
    profiles, x = _Profiles(chart, outcome, 0, np.zeros((1, 1))), c.symbol
    fields = list(wider.fields)
    for index, values in enumerate(profiles.values[0].T):
        variation = np.append(0.0, np.cumsum(abs(np.diff(values))))
        rows = np.unique([*variation.searchsorted(np.linspace(0, variation[-1], _CORNERS)), len(values) - 1])
        at, slopes = profiles.x[rows], np.diff(values[rows]) / np.diff(profiles.x[rows])
        ramps = (
            rounded(slope) * (apply(sympy.Min, apply(sympy.Max, x, rounded(a)), rounded(b)) - rounded(a))
            for a, b, slope in zip(at, at[1:], slopes, strict=False)
        )
        if index not in profiles.growing:
            fields[index] = replace(fields[index], guess=sympy.Add(rounded(values[0]), *ramps))
    return replace(wider, fields=tuple(fields))


def _extent(chart: Chart, outcome: SolveResult, axis: int, view: tuple[float, float] | None) -> tuple[float, float]:
    """The interval that a moving one sweeps over, or that its `view` does."""
    reference, c, one = chart.reference, chart.model.coordinates[axis], AxisMap(chart.model.coordinates[axis])
    points = places.sample(reference, Place(), 8 * _LINES, np.random.default_rng(0)).points
    points = np.concatenate([points, [reference.low, reference.high]])
    exprs = (one.offset, one.stretch)
    quantity = Quantity(exprs, (2,), False, (), reference.integrals, reference.functions)
    offset, stretch = evaluation.evaluate(reference, outcome, quantity, points).T
    low, high = (offset + stretch * at for at in view or (c.low, c.high))
    low, high = (float(low.min()), float(high.max())) if np.isfinite([low, high]).all() else (c.low, c.high)
    low, high = c.low if c.ends[0] is None else low, c.high if c.ends[1] is None else high
    return (low, high) if low < high else (c.low, c.high)


class _Profiles:
    """The fields on lines along an infinite axis. `x` leaves out the shift of an interval whose finite end moves."""

    def __init__(self, chart: Chart, outcome: SolveResult, axis: int, through: np.ndarray) -> None:
        model, c, box = chart.model, chart.model.coordinates[axis], chart.reference.coordinates[axis]
        one, centre = AxisMap(c), centre_of(c)
        near = (c.high - c.low) * np.geomspace(1e-6, 1, _NODES // 6)
        last = np.linspace(0, one.unit, _NODES // 6, dtype=float)
        nodes = [np.linspace(box.low, box.high, _NODES), centre - near, centre + near, box.low + last, box.high - last]
        xi = np.unique(np.clip(np.concatenate(nodes), box.low, box.high))
        self.x = x = Program([one.forward(c.symbol) - one.offset])({c.symbol: xi})[0]
        points = np.repeat(through[:, None], len(xi), axis=1)
        points[..., axis] = xi
        own = [index for index, field in enumerate(chart.reference.fields) if axis in field.axes]
        plain = [Jet(index, (0,) * len(model.coordinates)) for index in own]
        values = outcome.fields.jets(points.reshape(-1, points.shape[2]), plain).reshape(len(through), len(xi), -1)
        self.values = values = np.nan_to_num(values)
        sides = [side for side, end in enumerate(c.ends) if end is not None and end.is_infinite]
        outer = {side: np.abs(x - x[-side]) <= abs(x[-side] - centre) / 3 for side in sides}
        self.growing: set[int] = set()
        gaps = {side: self._gaps(model, axis, side, own, values, outer[side]) for side in sides}
        self.view = self._view(gaps, (float(x[0]), float(x[-1])), (c.low, c.high))
        for each in model.observations:
            if axis in model.scope.axes_of(each.expr) and not c.moving:
                self.view = min(self.view[0], each.points[:, axis].min()), max(self.view[1], each.points[:, axis].max())
        within, weights = (self.view[0] <= x) & (x <= self.view[1]), np.gradient(xi)
        spread = _spread(values[:, within], np.gradient(x)[within])
        for column in (own.index(field) for field in self.growing):  # what varies is the distance from the line
            least = min(_spread(gap[:, within], np.gradient(x)[within])[column] for gap in gaps.values()) / 4
            spread[column] = min(least, spread[column]) if least > 1e-13 * spread[column] else spread[column]
        share = math.sqrt(weights.sum() / weights[within].sum())
        self.factor = float((_spread(values, weights) / spread).max(initial=0) * share)
        self.ends = {}
        for side, gap in gaps.items():
            variation = _rms(gap[:, outer[side]]).max(axis=0) / spread
            worst = int(variation.argmax())
            turns = np.diff(np.sign(np.diff(gap[:, outer[side], worst])), axis=1) != 0
            line = np.abs(gap[:, outer[side], worst]).max(axis=1).argmax()
            self.ends[side] = FarEnd(
                float(variation[worst]), turns[line].sum() > 1, chart.reference.fields[own[worst]].name
            )

    def _gaps(
        self, model: Model, axis: int, side: int, own: list[int], values: np.ndarray, outer: np.ndarray
    ) -> np.ndarray:
        """The fields less their asymptotes: the last value or, unless a condition gives that, the last chord."""
        x, c = self.x, model.coordinates[axis]
        first = np.flatnonzero(outer)[side - 1]
        gaps = values - values[:, [-side]]
        sloped = gaps - gaps[:, [first]] * ((x - x[-side]) / (x[first] - x[-side]))[:, None]
        there = [t for t in model.conditions if t.place.boundary or (axis, (c.low, c.high)[side]) in t.place.pinned]
        held = {j.field for t in there for j in jets(t.residual) if not any(j.orders) and not t.residual.has(c.symbol)}
        for column, field in enumerate(own):
            rise, bend = (np.abs(each[:, outer, column]).max() for each in (gaps, sloped))
            if (
                not model.spectrum
                and field not in held
                and bend < 0.01 * rise
                and rise > 1e-3 * np.ptp(values[..., column])
            ):
                gaps[..., column] = 4 * sloped[..., column]  # a parabola leaves its tangent 4 times as far as its chord
                self.growing.add(field)
        return gaps

    def _view(
        self, gaps: dict[int, np.ndarray], cuts: tuple[float, float], window: tuple[float, float]
    ) -> tuple[float, float]:
        ends = list(cuts)
        for side, gap in gaps.items():
            sizes = np.abs(gap).max(axis=0)
            if len(gaps) > 1:  # against a sloping asymptote, the far side is no measure of the variation
                sizes = np.minimum(sizes, np.minimum(*(np.abs(g).max(axis=0) for g in gaps.values())).max(axis=0))
            seen = self.x[(sizes > _VISIBLE * sizes.max(axis=0)).any(axis=1)]
            ends[side] = float(seen[-side]) if len(seen) else window[side]
        margin = (ends[1] - ends[0]) / 2 / len(gaps)
        low, high = max(cuts[0], ends[0] - margin), min(cuts[1], ends[1] + margin)
        return (low, high) if low < high else window


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=0))


def _spread(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each field's standard deviation; its size if it is constant, and 1 if it is 0."""
    mean = np.average(values, axis=1, weights=weights).mean(axis=0)
    spread = np.sqrt(np.average((values - mean) ** 2, axis=1, weights=weights).mean(axis=0))
    return np.where(spread > 1e-12 * np.abs(mean), spread, np.where(mean, np.abs(mean), 1.0))
