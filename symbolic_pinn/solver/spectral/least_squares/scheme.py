"""Least-squares spectral elements over all coordinates at once (Proot and Gerritsma, 2002), as a scheme."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral import scheme
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.forward import enriched, solve_fields
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions, Spread
from symbolic_pinn.solver.spectral.least_squares.trajectory import Trajectory
from symbolic_pinn.solver.spectral.scheme import ErrorEstimate, Pair, relative_gaps
from symbolic_pinn.solver.spectral.space.fields import Slab
from symbolic_pinn.symbolic.model import Place

_SINGULAR = 1e10  # the inverse of a least singular value that is zero but for rounding
_TARGETS, _HIGH_TARGET = (
    {1: 0.02, 2: 2.0, 3: 5.0},
    8.0,
)  # by dimension, as multiples of tol; on a line accuracy is cheap
_NEAR = 0.3  # the relative change of a parameter up to which fields are moved along their sensitivities
_NUDGE = 30.0  # tolerances by which the check's start is disturbed, so that a direction left open shows
_STUCK = 0.5  # the error of an iteration that has stalled beside a term that acts in a narrow band
_FAR = {True: 0.95, False: 0.5}  # the relative change up to which old cells still serve, in a linear problem or not
_HOPELESS = 1e3, 1e-2  # a score above this many targets, and above this, is not worth a check
_LEAST_FACTOR = {True: 1e-3, False: 0.05}  # on the target, below three dimensions or not, where overshooting is dear
_LOOSE, _LOOSER = 1e4, 8.0  # a slack above this, which the check multiplies by that, shows a singular operator
_RATIOS = {True: (0.4, 0.6), False: (0.03, 0.6)}  # the range of the two errors' ratio, with readings or without
_SAFETY = 1.3
_FLAWED = 30.0  # the excess of a pair that proves nothing, which tightens the target well
_NOT_UNIQUE = (
    "the problem has no solution or many, since a shape can be added to the fields that changes no equation or "
    "condition. Add a condition that rules it out, or move off the resonance."
)
_SINGULAR_HERE = (
    "the iteration ended where a shape can be added to the fields that changes no equation or condition. Either it "
    "started too far from a solution, which a `guess` line mends, or the problem has no solution or many."
)


class LeastSquares:
    """`start` are the slabs of an earlier solution at the parameters `at`."""

    def __init__(self, disc: Discretisation, start: Sequence[Slab] = (), at: np.ndarray | None = None) -> None:
        self.disc, self.form, self.budget = disc, disc.model, disc.budget
        self._start, self._at = start, at
        self._last: Trajectory | None = None
        self._target, self._fresh = math.inf, 0

    @property
    def moving(self) -> list[int]:
        return self.disc.breakpoints.moving

    @property
    def evolves(self) -> bool:
        return bool(self.disc.statement.march)

    def first_target(self, tol: float) -> float:
        return tol * _TARGETS.get(self.disc.statement.dimension, _HIGH_TARGET)

    def solve(self, setting: ParameterValues, target: float, sensitivities: bool = False) -> Trajectory:
        hints, basis = self._hints(setting.parameters), self.disc.first_basis(self.budget.request.tol)
        run = solve_fields(self.disc, NewtonOptions(setting, target, slopes=sensitivities), basis, hints)
        if run.whole:
            self._fresh = self._fresh if hints and self._last and target >= self._target else _size(run)
            self._last, self._target = run, target
        return run

    def _hints(self, parameters: np.ndarray) -> Sequence[Slab]:
        """The last slabs, moved along their sensitivities, unless they no longer suit or have piled up cells."""
        if self._last is None:
            return self._start if self._at is not None and np.array_equal(parameters, self._at) else ()
        old, scalars = self._last.setting.parameters, len(self._last.setting.layout.names)
        if not (change := parameters - old).any():
            return self._last.slabs
        if change[self.moving].any() or _size(self._last) > 2 * self._fresh:
            return ()
        relative = (abs(change) / np.maximum(np.maximum(abs(old), abs(parameters)), 1e-300))[:scalars].max(initial=0.0)
        if relative < _NEAR and abs(change[scalars:]).sum() < 1:
            return self._last.fields().shifted(change).slabs
        return self._last.slabs if relative < _FAR[self.disc.statement.linear] else ()

    def enriched(self, coarse: Trajectory, target: float, sensitivities: bool = False) -> Trajectory | None:
        if not coarse.whole or coarse.score > max(_HOPELESS[0] * target, _HOPELESS[1]) or self.budget.request.expired:
            return None
        nudge = 0.0 if self.evolves else min(_NUDGE * self.budget.request.tol, 0.1)
        fine, task = Trajectory([], reach=0.0), NewtonOptions(coarse.setting, target, slopes=sensitivities)
        with self.budget.in_time():
            fine = enriched(self.disc, task, coarse.slabs, nudge)
        if fine.whole and self.disc.statement.dimension > 3 and not sensitivities:
            self._last = fine  # there, the richer run is the next step anyway
        return fine if fine.whole else None

    def moved(self, fine: Trajectory, setting: ParameterValues, target: float) -> Trajectory:
        task, change = NewtonOptions(setting, target, slopes=True), setting.parameters - fine.setting.parameters
        if change[self.moving].any():
            basis = self.disc.first_basis(self.budget.request.tol)
            return enriched(self.disc, task, solve_fields(self.disc, replace(task, slopes=False), basis).slabs)
        start = fine.fields().shifted(change).slabs
        return enriched(self.disc, task, start[:: (self.disc.statement.march or (0, 1))[1]], same=True)

    def tightened(self, target: float, coarse: Trajectory, factor: float) -> float:
        reached = min(target, coarse.score) if len(coarse.parts) == 1 else target
        return reached * max(factor, _LEAST_FACTOR[self.disc.statement.dimension < 3])

    def estimate(self, pair: Pair) -> ErrorEstimate:
        """The gap is the poorer run's error. The richer one's is smaller, about as its residual is, except where
        readings stand in for conditions: a higher degree also amplifies more of their error.
        """
        tol, (poor, rich) = self.budget.request.tol, (pair.coarse.parts[0], pair.fine.parts[0])
        if any(part.backward for part in pair.fine.parts):
            return ErrorEstimate(math.inf, _FLAWED, flaw=scheme.BACKWARD, final=True)
        if rich.slack > _SINGULAR or (len(pair.fine.parts) == 1 and rich.slack > max(_LOOSE, _LOOSER * poor.slack)):
            flaw = _NOT_UNIQUE if self.disc.statement.linear else _SINGULAR_HERE
            return ErrorEstimate(math.inf, _FLAWED, flaw=flaw, final=rich.slack > _SINGULAR)
        if rich.leak > max(tol, 0.7 * poor.leak):
            return ErrorEstimate(math.inf, _FLAWED, flaw=scheme.UNBALANCED)
        gap, field, point = self._gap(pair.coarse, pair.fine)
        before, after = (math.hypot(*(part.score for part in run.parts)) for run in (pair.coarse, pair.fine))
        ratio = float(np.clip(after / max(before, 1e-300), *_RATIOS[bool(self.disc.statement.readings)]))
        estimate, score = gap * _SAFETY * ratio / (1 - ratio), pair.fine.score
        if gap <= pair.allowance:
            gap = estimate = min(gap, score)
        # A slab whose iteration stalled may not have moved, so its agreement says nothing.
        estimate = max(estimate, 1e-15, pair.floor, *(part.score for part in pair.fine.parts if not part.settled))
        if self.disc.statement.hidden and not (poor.settled or rich.settled):  # a narrow term's rows weigh little
            estimate = max(estimate, _STUCK)
        bound = max(estimate, gap * min(ratio, 0.5), score / 10)
        return ErrorEstimate(estimate if bound <= tol else bound, bound / tol, field, point)

    def _gap(self, coarse: Trajectory, fine: Trajectory) -> tuple[float, str, np.ndarray]:
        """The largest L2 difference of a field, relative to its standard deviation, and where it lies."""
        fields, spread, rows, anchors = len(self.form.fields), Spread(), [], []
        for poor, rich in zip(coarse.slabs, fine.slabs, strict=True):
            nodes = self.disc.sampler.on(rich.elements, rich.basis, Place())
            values, others = (w.values(nodes.points, nodes.elements, w.plain[:fields]).T for w in (rich, poor))
            spread = spread.plus(values, nodes.weights)
            rows.append(
                [np.bincount(nodes.elements, nodes.weights * d**2, len(rich.elements)) for d in values - others]
            )
            anchors.append(rich.elements.anchor)
        squares = np.concatenate(rows, axis=1)
        expected = np.maximum(self.form.scales.field_scale, fine.parts[-1].local.min(axis=0)[:fields])
        sizes = np.maximum(np.abs(spread.mean), 1e-2 * expected)
        gaps = np.sqrt(squares.sum(axis=1) / spread.volume)
        relative = relative_gaps(gaps, spread.deviation, sizes, self.form.scales, expected)
        worst = int(relative.argmax())
        return float(relative[worst]), self.form.fields[worst].name, np.concatenate(anchors)[squares[worst].argmax()]


def _size(run: Trajectory) -> int:
    return sum(len(slab.elements) for slab in run.slabs)
