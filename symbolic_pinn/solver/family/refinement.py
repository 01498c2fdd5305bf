"""Adaptive interpolation along the continuous parameters, for one combination of the listed ones.

Each cell adds the tensor grids whose hierarchical surplus is large (Gerstner and Griebel, 2003), and is halved where
the surplus falls slowly, as at a kink or a bifurcation. The error is the largest over the parameters, so a narrow cell
counts as much as a wide one. It is checked at points off the grid, and where `features` finds a narrow feature.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field, replace

import numpy as np

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.family.features import first_cells
from symbolic_pinn.solver.family.fields import Cell, Member
from symbolic_pinn.solver.family.sparse_grid import FINEST, Levels, SparseGrid, new_nodes
from symbolic_pinn.solver.family.suspects import Suspects
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.families.members import Values
from symbolic_pinn.symbolic.model import Place

_PROBES = 1024  # points of the domain at which members are compared
_FIRST = 2  # the total level that every cell starts with: 5 nodes along each axis
_DECADE = 10.0  # a positive range with a larger ratio of its ends is interpolated in the logarithm
_SLOW, _JUDGED = 0.25, 3  # from this level on, a surplus above this share of the last one halves the cell
_DEEPEST = 26  # halvings, which resolve the square root at a bifurcation to about 1e-5
_FAINT = 0.1  # where a field fades along the parameters, its error is judged against this share of its whole spread
_NOISE = 1e-10  # of a field's expected scale: a spread below this is round-off
_FLAT = 1e-6  # of the family's spread: a member that varies less has an error of rounding's size
_CHECKS = 3  # points off the grid, for the whole range; a part of it gets one
_UNSEEN = 10.0  # times the target: a feature that is missed by more is closed in on by halving


@dataclass(eq=False)
class _Patch:
    """A cell in the making. It is waiting for the nodes of `wanted`, or else for its `checks`."""

    grid: SparseGrid
    depth: int = 0
    wanted: list[Levels] = field(default_factory=list)
    checks: list[np.ndarray] = field(default_factory=list)
    features: list[tuple[int, np.ndarray]] = field(default_factory=list)  # checks, with the axis that found them
    failed: list[np.ndarray] = field(default_factory=list)  # checks that every finer grid has to pass
    surplus: dict[Levels, np.ndarray] = field(default_factory=dict)  # for each field
    expanded: set[Levels] = field(default_factory=set)
    error: float = math.inf
    coarser: _Patch | None = None  # what stands in for it until it has its first grids


class Refinement:
    """`wanted()` lists the values to solve for next, and `advance(solved)` takes them in, until none is wanted."""

    def __init__(
        self, form: Form, setting: ParameterValues, experiment: Values, target: float, rng: np.random.Generator
    ) -> None:
        self.form, self.experiment, self.target, self.rng = form, experiment, target, rng
        coordinates = [form.coordinates[axis] for axis in form.parameters]
        self._slots = [slot for slot, c in enumerate(coordinates) if not c.values]
        low, high = (ends[form.parameters][self._slots] for ends in (form.low, form.high))
        whole, axes = (
            SparseGrid(low, high, (low > 0) & (high > _DECADE * low)),
            [form.parameters[s] for s in self._slots],
        )
        known = {**setting.scalars, **{c.symbol: v for c, v in zip(coordinates, experiment, strict=True) if c.values}}
        cells, self._complete = first_cells(form, whole, axes, known, setting.given) if axes else ([whole], True)
        self._suspects, self._sides = Suspects(form, axes, known), high - low
        self._range = low, high  # the nodes of a cell beyond an end all stand for that end
        self.patches = self._first = [self._fresh(cell) for cell in cells]
        self._solved: MutableMapping[Values, Member] = {}
        self._known: dict[bytes, dict[Levels, list[Values]]] = {}  # the nodes of each box
        self._probed: dict[Values, np.ndarray] = {}
        self._points: np.ndarray | None = None
        self._spread = np.zeros(0)

    def _fresh(self, grid: SparseGrid, coarser: _Patch | None = None) -> _Patch:
        size = len(self._slots)
        picks = (p for total in range(_FIRST + 1) for p in itertools.combinations_with_replacement(range(size), total))
        wanted = [tuple(pick.count(axis) for axis in range(size)) for pick in picks]
        expanded = {levels for levels in wanted if sum(levels) < _FIRST}
        failed = [at for at in (coarser.failed if coarser else ()) if ((grid.low <= at) & (at <= grid.high)).all()]
        return _Patch(
            grid, coarser.depth + 1 if coarser else 0, wanted, failed=failed, expanded=expanded, coarser=coarser
        )

    def _values(self, position: np.ndarray) -> Values:
        own = dict(zip(self._slots, np.clip(position, *self._range).tolist(), strict=True))
        return tuple(own.get(slot, value) for slot, value in enumerate(self.experiment))

    def _nodes(self, grid: SparseGrid, grids: list[Levels] | tuple[Levels, ...]) -> list[Values]:
        known = self._known.setdefault(grid.low.tobytes() + grid.high.tobytes(), {})
        for levels in (levels for levels in grids if levels not in known):
            known[levels] = [self._values(grid.position(node)) for node in new_nodes(levels)]
        return [values for levels in grids for values in known[levels]]

    def wanted(self) -> list[Values]:
        return [v for p in self.patches for v in (*self._nodes(p.grid, p.wanted), *map(self._values, p.checks))]

    def advance(self, solved: MutableMapping[Values, Member]) -> None:
        self._solved = solved
        self.patches = [new for patch in self.patches for new in self._advanced(patch)]

    @property
    def worst(self) -> tuple[float, Values]:
        """The largest error of the interpolation, and the centre of its cell."""
        patch = max(self.patches, key=lambda patch: self._shown(patch).error)
        return self._shown(patch).error if self._complete else math.inf, self._values(
            patch.grid.at(np.zeros(len(self._slots)))
        )

    def cells(self) -> list[Cell]:
        shown = sorted(dict.fromkeys(map(self._shown, self.patches)), key=lambda patch: patch.depth)
        return [Cell(p.grid, [self._solved[v] for v in self._nodes(p.grid, p.grid.levels)]) for p in shown]

    def _shown(self, patch: _Patch) -> _Patch:
        return patch.coarser or patch

    def _advanced(self, patch: _Patch) -> list[_Patch]:
        if patch.checks and all(self._values(position) in self._solved for position in patch.checks):
            return self._checked(patch)
        if not patch.wanted:
            return [patch]
        while patch.wanted and all(v in self._solved for v in self._nodes(patch.grid, patch.wanted[:1])):
            levels = patch.wanted.pop(0)
            if any(levels):
                patch.surplus[levels] = self._misses(patch.grid, self._nodes(patch.grid, [levels]))
            patch.grid = replace(patch.grid, levels=(*patch.grid.levels, levels))
        if patch.wanted:
            return [patch]
        errors, patch.coarser = self._frontier(patch), None
        patch.error = sum(errors.values())
        if not self._slots or not self._converged(self._nodes(patch.grid, patch.grid.levels)):
            return [patch]
        if patch.error > self.target:
            return self._refined(patch, {n: error for n, error in errors.items() if error > self.target / len(errors)})
        local = self.rng.uniform(-1, 1, (1 if patch.depth else _CHECKS, len(self._slots)))
        members = [self._solved[values] for values in self._nodes(patch.grid, patch.grid.levels)]
        patch.features = self._suspects.within(patch.grid, members, self._probes(members[0].values))
        patch.checks = [*(at for _, at in patch.features), *patch.failed, *map(patch.grid.at, local)]
        return [patch]

    def _checked(self, patch: _Patch) -> list[_Patch]:
        checks, patch.checks, scales = patch.checks, [], self._scales(patch)
        self._converged(list(map(self._values, checks)))
        missed = [float((self._misses(patch.grid, [self._values(at)]) / scales).max()) for at in checks]
        patch.error = max(patch.error, *missed)
        patch.failed = [at for at, miss in zip(checks, missed, strict=True) if miss > self.target]
        if unseen := [
            axis for (axis, _), miss in zip(patch.features, missed, strict=False) if miss > _UNSEEN * self.target
        ]:
            sides = (patch.grid.high - patch.grid.low) / self._sides
            return self._halved(patch, max(unseen, key=sides.__getitem__))
        return self._refined(patch, self._frontier(patch)) if patch.failed else [patch]

    def _converged(self, members: list[Values]) -> bool:
        """Whether all are accurate. One that barely varies, as in a peak's tail, is judged on the family's scale."""
        for values in members:
            if not (member := self._solved[values]).converged and member.error < 1:
                share = float((self._at_probes(values).std(axis=0) / self._spread).max())
                if share < _FLAT and (error := member.error * share) < _FAINT * self.target:
                    self._solved[values] = member._replace(converged=True, error=error, message="converged")
        return all(self._solved[values].converged for values in members)

    def _halved(self, patch: _Patch, axis: int) -> list[_Patch]:
        return [self._fresh(half, patch) for half in patch.grid.halves(axis)] if patch.depth < _DEEPEST else [patch]

    def _frontier(self, patch: _Patch) -> dict[Levels, float]:
        """The relative surplus of each grid that has not been refined."""
        scales = self._scales(patch) if patch.surplus else 1.0
        return {n: float((surplus / scales).max()) for n, surplus in patch.surplus.items() if n not in patch.expanded}

    def _refined(self, patch: _Patch, errors: Mapping[Levels, float]) -> list[_Patch]:
        scales = self._scales(patch)
        for levels in sorted(errors, key=errors.__getitem__, reverse=True):
            axis = int(np.argmax(levels))
            if levels[axis] >= _JUDGED:
                before = (patch.surplus[_moved(levels, axis, -1)] / scales).max()
                if levels[axis] == FINEST or errors[levels] > _SLOW * before:
                    return self._halved(patch, axis)
        patch.expanded |= errors.keys()
        finer = dict.fromkeys(_moved(levels, axis, 1) for levels in errors for axis in range(len(levels)))
        patch.wanted = [
            levels
            for levels in finer
            if levels not in patch.surplus
            and all(_moved(levels, axis, -1) in patch.expanded for axis, level in enumerate(levels) if level)
        ]
        if patch.wanted:
            return [patch]
        # Each finer grid also rests on one whose surplus was small, so this surplus was a passing one.
        rest = self._frontier(patch)
        return self._refined(patch, rest) if rest else [patch]

    def _misses(self, grid: SparseGrid, others: list[Values]) -> np.ndarray:
        """For each field, the largest L2 distance of these members from the interpolant."""
        weights = grid.weights(np.array(others)[:, self._slots], [0] * len(self._slots))
        known = np.array([self._at_probes(values) for values in self._nodes(grid, grid.levels)])
        gaps = np.array([self._at_probes(values) for values in others]) - np.tensordot(weights, known, 1)
        return np.nan_to_num(np.sqrt(np.mean(gaps**2, axis=1)).max(axis=0), nan=math.inf)

    def _scales(self, patch: _Patch) -> np.ndarray:
        """Each field's standard deviation over the domain, on average over the cell."""
        known = np.nan_to_num([self._at_probes(values) for values in self._nodes(patch.grid, patch.grid.levels)])
        if not patch.depth and (len(self._first) == 1 or not self._spread.size):
            nodes = (values for p in self._first for values in self._nodes(p.grid, [*p.grid.levels, *p.wanted]))
            pooled = np.nan_to_num([self._at_probes(values) for values in nodes if values in self._solved])
            spread, expected = pooled.std(axis=(0, 1)), self.form.scales.field_scale
            size = np.maximum(abs(pooled).max(axis=(0, 1)), expected)
            self._spread = np.where(spread > _NOISE * size, spread, size)
        return np.maximum(np.sqrt(known.var(axis=1).mean(axis=0)), _FAINT * self._spread)

    def _probes(self, values: Values) -> np.ndarray:
        if self._points is None:
            self._points = places.sample(self.form.members.member(values), Place(), _PROBES, self.rng).points
        return self._points

    def _at_probes(self, values: Values) -> np.ndarray:
        if values not in self._probed:
            points = self._probes(values)
            jets = [Jet(index, (0,) * points.shape[1]) for index in range(len(self.form.fields))]
            self._probed[values] = self._solved[values].fields.jets(points, jets)
        return self._probed[values]


def _moved(levels: Levels, axis: int, step: int) -> Levels:
    return tuple(level + step * (other == axis) for other, level in enumerate(levels))
