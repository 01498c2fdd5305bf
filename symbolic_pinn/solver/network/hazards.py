"""Ways in which a small residual, confirmed by further features, can still belong to a wrong solution."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import sympy
from scipy import linalg

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.frequencies import frequencies
from symbolic_pinn.solver.kernels import ParameterValues, site_values
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features.enclosure import Enclosure

_BINS = 60  # a band that is wider than one of these holds some of a thousand points
_MARGIN = 10.0  # how far beyond its sampled range a field may truly go, in estimated errors
_STIFF = 3.0  # how many estimated errors a term that acts within that margin may cause
_WAVES = (200, 400, 800)  # half-waves across the domain, far finer than any network here resolves
_SITES = 8
_BANDS = 1.25 ** np.arange(2, 24)  # half-waves across the domain, at which a band of unstable waves is looked for
_BETWEEN = 1.1  # how much faster a wave between two of those may grow
_FAINT_GROWTH = 2.0  # the logarithm of a growth that the margin of the estimate covers
_FEW = 20  # half-waves, which any network's further features hold
_MOST_AXES = 3
_MOMENTS, _MOST_GROWTH = 16, 100.0  # times at which growth rates are taken, and the largest logarithm of their effect
LINEAR = 0.3  # the relative change of a field up to which its equations count as linear


class Hazards:
    """Tests on an iterate. `read` gives the (N, jets) values of some jets at `points`, which fill the domain."""

    def __init__(
        self, form: Form, setting: ParameterValues, points: np.ndarray, read: Callable[[list[Jet]], np.ndarray]
    ) -> None:
        self.form, self.setting, self.points, self._read = form, setting, points, read
        exprs = [expr for block in form.of_kind("equation", "boundary") for expr in form.for_loss(block)]
        self.jets = sorted({jet for expr in exprs for jet in nodes.jets(expr) if not jet.pinned})
        self.enclosure = Enclosure(exprs, form.functions)

    @cached_property
    def _values(self) -> dict[sympy.Basic, np.ndarray]:
        return {jet.symbol: column for jet, column in zip(self.jets, self._read(self.jets).T, strict=True)}

    @cached_property
    def _middle(self) -> dict[sympy.Basic, float]:
        middle = {c.symbol: c.middle for c in self.form.coordinates} | self.setting.scalars
        return middle | {symbol: (column.min() + column.max()) / 2 for symbol, column in self._values.items()}

    def obstacle(self) -> str:
        """Why no network's verdict could be trusted here, if that is so."""
        if self.jets and self._crosses_narrow_band():
            return "a term acts in too narrow a band of a field's values for a network's points to see"
        if self.jets and self._is_ill_posed():
            return "the finest details grow fastest, as in diffusion run backwards, and no network holds them"
        return ""

    def _crosses_narrow_band(self) -> bool:
        """Whether the fields pass through values at which alone a term acts, as latent heat does."""
        enclosure = self.enclosure
        for jet in self.jets if enclosure.switches or np.any(enclosure.hiding({})) else ():
            edges = np.linspace(self._values[jet.symbol].min(), self._values[jet.symbol].max(), 2 * _BINS + 1)
            bins = {**self._middle, jet.symbol: (edges[:-2], edges[2:])}  # they overlap, so a band lies wholly in one
            crossed: dict[tuple[frozenset[sympy.Expr], bool], np.ndarray] = {}
            for switch, found in zip(enclosure.switches, enclosure.switching(bins), strict=True):
                if jet.symbol in switch.level.free_symbols and switch.order < 2:
                    crossed[frozenset([switch.level, -switch.level]), switch.order == 0] = found
            levels = {level: found for (level, _), found in crossed.items()}
            jumps = sum(found for (_, jump), found in crossed.items() if jump)
            if np.any((sum(levels.values()) > 1) & (jumps > 0)) or np.any(enclosure.hiding(bins)):
                return True
        return False

    def grazes(self, error: float, spreads: np.ndarray) -> bool:
        """Whether a stiff term, such as an end stop, sets in within this relative error of a field's extreme."""
        levels = {symbol for switch in self.enclosure.switches for symbol in switch.level.free_symbols}
        for jet in (jet for jet in self.jets if jet.symbol in levels):
            column = self._values[jet.symbol]
            spread = column.std() if any(jet.orders) else spreads[jet.field]
            ends, margin = np.array([column.min(), column.max()]), _MARGIN * error * spread
            near = {**self._middle, jet.symbol: (ends - margin, ends + margin)}
            switching = sum(self.enclosure.switching(near)) > 0
            ranges = {symbol: (each.min(), each.max()) for symbol, each in self._values.items()}
            within = {**self._middle, **ranges, jet.symbol: (ends[0] + margin, max(ends[1] - margin, ends[0] + margin))}
            for (low, high), (least, most) in zip(self.enclosure(near), self.enclosure(within), strict=True):
                # Near a smooth extreme, the time spent within the margin goes as its root.
                impulse = (high - low) * math.sqrt(margin / (ends[1] - ends[0] + margin + 1e-300))
                if np.any(switching & np.isfinite(impulse) & (impulse > _STIFF * error * (most - least))):
                    return True
        return False

    def amplified(self, error: float) -> float:
        """A relative error after the growth that nonlinear equations allow it, as where a field decays and regrows.

        Past `LINEAR` the linearised error equation no longer holds, so neither does its estimate.
        """
        if not self._linearised or not self._linearised[2] or (time := self.form.time) is None:
            return error
        (terms, slopes, _), times = self._linearised, self.points[:, time]
        groups = np.array_split(np.argsort(times), min(_MOMENTS, len(times)))
        with np.errstate(all="ignore"):
            rates = [
                np.median([self._growth(terms, site, None, 0) for site in slopes[:, some[:: len(some) // 3 + 1]].T])
                for some in groups
            ]
        share = np.ptp(times) / (self.form.high[time] - self.form.low[time])
        return error * math.exp(min(float(np.mean(rates) * share), _MOST_GROWTH))

    def growth_of_waves(self, span: np.ndarray, held: np.ndarray | float) -> float:
        """The most that a wave with more than the `held` half-waves outgrows a uniform change, or 0 if none does.

        A network need not see such a wave while it is faint, as in a Turing instability. `span` is the whole domain's.
        """
        form, time, most = self.form, self.form.time, 0.0
        if not self._linearised or time is None or len(form.space) > _MOST_AXES:
            return most
        terms, slopes, _ = self._linearised
        sites = np.unique(slopes[:, :: len(self.points) // _SITES + 1].T, axis=0)
        for axis in form.space:
            waves = _BANDS[np.broadcast_to(held, len(span))[axis] < _BANDS]
            with np.errstate(all="ignore"):
                rates = [np.mean([self._growth(terms, site, axis, n) for site in sites]) for n in (0, *waves)]
            most = max(most, (max(rates) - rates[0]) * span[time] / (form.high - form.low)[time])
        return math.exp(min(_BETWEEN * most, _MOST_GROWTH)) if most > _FAINT_GROWTH else 0.0

    def resonance(self, span: np.ndarray, held: np.ndarray | float) -> float:
        """The most that a given term with more than the `held` half-waves in time could be amplified, or 0.

        A network that lacks its frequency leaves it as a faint residual, which a resonance adds up over every period.
        """
        form, time = self.form, self.form.time
        if time is None or (len(form.fields) == 1 and all(jet.orders[time] < 2 for jet in self.jets)):
            return 0.0
        highest = frequencies(form, time, self.points, self.setting).max()
        half_waves = highest * (form.high - form.low)[time] / np.pi
        return (
            float(highest * span[time] / 2) if half_waves > max(np.broadcast_to(held, len(span))[time], _FEW) else 0.0
        )

    @cached_property
    def _linearised(self) -> tuple[list[tuple[int, Jet]], np.ndarray, bool] | None:
        """An initial-value problem's (equation, jet) terms, their slopes at the points, and whether it is nonlinear."""
        form, time = self.form, self.form.time
        exprs = [expr for block in form.of_kind("equation") for expr in block.residuals]
        starts = [block for block in form.of_kind("initial") if time in dict(block.place.pinned)]
        if time is None or len(exprs) != len(form.fields) or not (self.jets and form.determined and starts):
            return None
        if any(dict(block.place.pinned)[time] > form.low[time] for block in starts):  # a later window starts after them
            return None
        terms = [(row, jet) for row, expr in enumerate(exprs) for jet in nodes.jets(expr) if not jet.pinned]
        program = Program([partial_derivative(exprs[row], jet.symbol) for row, jet in terms])
        known = site_values(form, self.points, places.region_of(form, self.points), None)
        known |= self.setting.scalars | self._values
        if any(symbol not in known for symbol in program.inputs):
            return None
        with np.errstate(all="ignore"):
            slopes = np.array([np.broadcast_to(s, len(self.points)) for s in program(known, self.setting.functions)])
        return terms, slopes, any(symbol in self._values for symbol in program.inputs)

    def _is_ill_posed(self) -> bool:
        """Whether the growth rate of a plane wave rises as a power of its wavenumber (Hadamard's test)."""
        if not self._linearised:
            return False
        form, (terms, slopes, _) = self.form, self._linearised
        with np.errstate(all="ignore"):
            for axis in form.space:
                sites = slopes[:, :: len(self.points) // _SITES + 1].T
                rates = np.array([[self._growth(terms, site, axis, n) for n in _WAVES] for site in sites])
                first, second = (rates[:, 1:] / rates[:, :-1]).T
                if ((rates[:, 0] > 1) & (first > 1.3) & (abs(second / first - 1) < 0.2)).mean() > 0.3:
                    return True
        return False

    def _growth(self, terms: list[tuple[int, Jet]], slopes: np.ndarray, axis: int | None, waves: float) -> float:
        """The largest growth rate, times the time span, of a wave along one axis, or of a uniform change."""
        form, time, count = self.form, self.form.time or 0, len(self.form.fields)
        order, lengths = max(jet.orders[time] for _, jet in terms), form.high - form.low
        symbol = np.zeros((order + 1, count, count), complex)
        for (row, jet), slope in zip(terms, slopes, strict=True):
            along = 0 if axis is None else jet.orders[axis]
            if sum(jet.orders) == jet.orders[time] + along:
                factor = (1j * np.pi * waves / lengths[axis or 0]) ** along / lengths[time] ** jet.orders[time]
                symbol[jet.orders[time], row, jet.field] += slope * factor * form.scales.field_scale[jet.field]
        if not order or not np.isfinite(symbol).all():
            return 0.0
        symbol /= np.abs(symbol).max(axis=(0, 2), keepdims=True) + 1e-300
        if order * count == 1:  # most problems, for which LAPACK's call would be all the cost
            return _largest_rate(-symbol[0].ravel() / symbol[1].ravel())
        left, right = np.eye(order * count, k=count, dtype=complex), np.eye(order * count, dtype=complex)
        left[-count:], right[-count:, -count:] = -np.hstack(list(symbol[:-1])), symbol[-1]  # the companion pencil
        return _largest_rate(linalg.eigvals(left, right))


def _largest_rate(roots: np.ndarray) -> float:
    """Infinite roots belong to constraints, and nearly imaginary ones to waves."""
    return float(roots.real[(abs(roots) < 1e13) & (roots.real > 1e-3 * abs(roots))].max(initial=0.0))
