"""The values of the parameters at which a switch or a narrow function acts, where interpolation nodes could miss it.

One that depends on a field or a coordinate, as latent heat does, acts only for the members that reach it. Interval
arithmetic on the interpolant, along lines through a cell, says which those are.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.ir.features import Scalars
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.family.features import stated_by_place
from symbolic_pinn.solver.family.fields import Member
from symbolic_pinn.solver.family.sparse_grid import SparseGrid
from symbolic_pinn.solver.spectral.hidden import Stretches, may_hide, narrow_functions
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, jets_in
from symbolic_pinn.symbolic.expr.intervals import Interval
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.features import bands
from symbolic_pinn.symbolic.features.enclosure import Enclosure, Ranges

_SEGMENTS, _ZOOMS = 64, 5  # a line is cut into so many parts, and a feature that fills two or fewer again
_WIDE = 0.5  # of a line: the nodes cannot miss a feature that acts along so much of it
_MOST_RUNS = 16  # of one feature along one line; halving the cell brings the others in turn


class Suspects:
    """`axes` are those of the continuous parameters, and `known` holds the listed ones and the unknowns."""

    def __init__(self, form: Form, axes: list[int], known: Scalars) -> None:
        self._form, self._known = form, known
        self._symbols = [form.coordinates[axis].symbol for axis in axes]
        stated = stated_by_place(form) if axes else {}
        found = {p: ReachedFeatures(form, exprs, {*self._symbols}) for p, exprs in stated.items()}
        self._features = {place: each for place, each in found.items() if each}

    def within(self, grid: SparseGrid, members: Sequence[Member], probes: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Points of a cell to check, each with the axis of its line. `probes` are points of the members' domain."""
        found, size = [], len(self._symbols)
        for place, features in self._features.items():
            points = probes.copy()
            for axis, value in (pin for pin in place.pinned if pin[0] < points.shape[1]):
                points[:, axis] = value
            own = [Jet(jet.field, jet.orders[: points.shape[1]]) for jet in features.jets]
            values = np.array([m.fields.jets(points, own) if own else points[:, :0] for m in members])
            ranges = partial(self._ranges, grid, features.jets, points, values)
            for axis in range(size):
                for others in dict.fromkeys([(0.0,) * (size - 1), *itertools.product((-1.0, 1.0), repeat=size - 1)]):
                    start = np.insert(others, axis, 0.0)
                    for position in np.unique(features.along(partial(ranges, start, axis))):
                        local = _on_line(start, axis, np.array([position]))[0]
                        # A line may only graze a spot, so a coordinate search moves on to its middle.
                        for other in (other for other in range(size) if other != axis):
                            crossing = features.along(partial(ranges, local, other))
                            local[other] = crossing[0] if crossing else local[other]
                        found.append((axis, grid.at(local)))
        return found

    def _ranges(
        self,
        grid: SparseGrid,
        jets: Sequence[Jet],
        points: np.ndarray,
        values: np.ndarray,
        through: np.ndarray,
        axis: int,
        positions: np.ndarray,
    ) -> Ranges:
        at, ones = grid.at(_on_line(through, axis, positions)), np.ones(len(positions))
        fields = np.tensordot(grid.weights(at, [0] * at.shape[1]), values, 1)
        ranges: dict[sympy.Basic, Any] = dict(self._known)
        ranges |= {
            c.symbol: (x.min() * ones, x.max() * ones) for c, x in zip(self._form.coordinates, points.T, strict=False)
        }
        ranges |= {symbol: (column, column) for symbol, column in zip(self._symbols, at.T, strict=True)}
        return ranges | {
            jet.symbol: (fields[..., i].min(axis=1), fields[..., i].max(axis=1)) for i, jet in enumerate(jets)
        }


def _on_line(through: np.ndarray, axis: int, positions: np.ndarray) -> np.ndarray:
    return np.where(np.arange(len(through)) == axis, positions[:, None], through)


class ReachedFeatures:
    """The switches and narrow functions of the expressions on one place. False if no parameter can move any."""

    def __init__(self, form: Form, exprs: list[sympy.Basic], ranged: set[sympy.Symbol]) -> None:
        def moves(expr: sympy.Basic) -> bool:
            return bool(jets_in(expr) or facts(expr).symbols & ranged)

        whole = Enclosure(exprs, form.functions)
        nodes = (step.node for step in whole.program.steps if step.operands)
        narrow = dict.fromkeys(each for node in nodes for each in narrow_functions(node, form.functions))
        self._narrow = [each for each in narrow if moves(each[0].argument)]
        self._switches = [s for s in whole.switches if moves(s.level) and not (s.order and isinstance(s.node, Call))]
        arguments = [*(s.level for s in self._switches), *(function.argument for function, _ in self._narrow)]
        self._arguments, self.jets = Enclosure(arguments, form.functions), jets_in(*arguments)

    def __bool__(self) -> bool:
        return bool(self._switches or self._narrow)

    def along(self, ranges: Callable[[np.ndarray], Ranges]) -> list[float]:
        """Positions in [-1, 1] at which a feature acts, if it does so on only a small part of the line.

        `ranges(positions)` holds the least and the greatest value of each input for the members at some positions.
        """
        count = len(self._switches)
        with np.errstate(all="ignore"):
            whole = self._bounds(ranges, -1.0, 1.0)
            found = [list(self._centres(ranges, index, whole, whole, -1.0, 1.0)) for index in range(len(whole))]
        switching = sorted(itertools.chain(*found[:count]))
        # Between two switches lies a band, as in `1 if 40 < T < 41 else 0`.
        return [*itertools.chain(*found), *((a + b) / 2 for a, b in itertools.pairwise(switching))]

    def _bounds(self, ranges: Callable[[np.ndarray], Ranges], start: float, stop: float) -> list[np.ndarray]:
        """The (2, segments) bounds of each argument on the segments of a stretch of the line."""
        hulls: Mapping[sympy.Basic, object] = {
            symbol: (np.fmin(ends[0][:-1], ends[0][1:]), np.fmax(ends[1][:-1], ends[1][1:]))
            if isinstance(ends, tuple)
            else ends
            for symbol, ends in ranges(np.linspace(start, stop, _SEGMENTS + 1)).items()
        }
        return [np.array([np.broadcast_to(end, _SEGMENTS) for end in each]) for each in self._arguments(hulls)]

    def _centres(
        self,
        ranges: Callable[[np.ndarray], Ranges],
        index: int,
        whole: list[np.ndarray],
        bounds: list[np.ndarray],
        start: float,
        stop: float,
    ) -> Iterator[float]:
        """The middle of each run of segments on which one feature acts."""
        if index < len(self._switches):
            acts = self._switches[index].crossed(Interval(*bounds[index]))
        else:
            acts = _in_core(*self._narrow[index - len(self._switches)], whole[index], bounds[index])
        edges = np.linspace(start, stop, _SEGMENTS + 1)
        runs = np.flatnonzero(np.diff(acts, prepend=False, append=False)).reshape(-1, 2)
        for first, last in runs[: _MOST_RUNS if bounds is whole else 1]:
            low, high = edges[first], edges[last]
            if last - first <= 2 and high - low > _SEGMENTS**-_ZOOMS:
                yield from self._centres(ranges, index, whole, self._bounds(ranges, low, high), low, high)
            elif high - low < 2 * _WIDE:
                yield float(low + high) / 2


def _in_core(function: bands.Watched, stretches: Stretches, whole: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Which of the (2, segments) `bounds` of an argument reach a narrow feature; `whole` are those of the line."""
    low, high = bounds
    if not may_hide(function, stretches, whole[0].min(), whole[1].max(), 2 * bands.CORE):
        return np.zeros(len(low), bool)
    if stretches:
        return np.any([(low < b) & (high > a) for a, b in stretches], axis=0)
    least, nearest = (np.maximum(np.maximum(a, -b), 0.0) for a, b in (bounds, whole))
    return least <= (bands.CORE * nearest.min() if function.profile == "pole" else nearest.min() + bands.CORE)
