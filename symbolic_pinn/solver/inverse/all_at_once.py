"""The all-at-once fit: fields and parameters in one least-squares system, as in parameter cascading (Ramsay, 2007).

It serves where readings stand in for conditions, and where spare conditions fix the unknowns. The data weight is
lowered until the estimates stop moving, which makes the equations a constraint.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.solver.inverse.predictions import Predictor, drift, noise_of
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.least_squares.adaptivity import adapt, refined
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.guess import balanced, first_guess
from symbolic_pinn.solver.spectral.least_squares.newton import Newton
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions, Solved
from symbolic_pinn.solver.spectral.least_squares.refinement import Marks
from symbolic_pinn.solver.spectral.least_squares.trajectory import Trajectory
from symbolic_pinn.solver.spectral.linalg.frontal_qr import Factor
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.symbolic.expr.atoms import jets_in

_STEEPEST = 3.0  # the prior's slope of a field, as a multiple of its typical one
_PROBES, _DRAWS = 16, 48  # random vectors for a trace, and draws from the posterior
_FIRST_NOISE = 0.03  # of the readings' spread, until it has been estimated
_WEAK = 0.05  # a data weight below which the equations hardly yield
_LOWER, _MOST_LOWERINGS = 5.0, 16  # the factor on the data weight from one solve to the next, and their number
_LEAD = 30.0  # how much more the readings weigh while the first fields are drawn to them
_GAIN = 0.85  # a refinement must leave less than this share of the cross-validated noise
_FEW_UNITS = 20.0  # of chi-squared, which the equations' residual may be worth
DRIFT = 0.3  # standard errors; what the fields are free to take from the readings depends a little on the cells
_MANY = 10_000  # readings


class AllAtOnce:
    """`sigma` is each reading's noise, and `data_weight` the readings' weight beside the equations.

    `misfit` is relative to the readings' spread; `noise` is what it would be at new points (cross-validation).
    """

    def __init__(self, disc: Discretisation, setting: ParameterValues) -> None:
        self.disc, self.setting, self.observations = disc, setting, disc.model.observations
        self.read, self.data_weight = Predictor(self.observations, disc.request.tol), 1.0
        self.values = np.concatenate([each.values for each in self.observations] or [np.zeros(0)])
        self.edges = np.cumsum([0, *(len(each.values) for each in self.observations)])
        self.sizes = np.array([self._size(each.label) for each in self.observations])
        self.sigma = np.repeat(_FIRST_NOISE * self.sizes, np.diff(self.edges))
        self.misfit = self.noise = _FIRST_NOISE
        self._used, self._white = 0.0, False
        self.fit: inference.Fit | None = None
        # Where no reading holds a field it may run wild, which must not inflate its scale and so soften the physics.
        seen = {jet.field for each in self.observations for jet in jets_in(each.expr) if each.expr.is_Symbol}
        self._most = np.array([size if field in seen else math.inf for field, size in enumerate(disc.first_scales)])

    @cached_property
    def _steepest(self) -> np.ndarray:
        return _STEEPEST * np.array([self.disc.scales.size(slope) for slope in self.disc.statement.slopes.exprs])

    def _size(self, label: str) -> float:
        values = np.concatenate([each.values for each in self.observations if each.label == label])
        return float(values.std() or abs(values.mean()) or 1.0)

    def _precisions(self) -> np.ndarray:
        return np.sqrt(np.add.reduceat(self.sigma**-2.0, self.edges[:-1]))

    @property
    def unit(self) -> float:
        """The weighted residual that one unit of chi-square is worth."""
        return self.data_weight / float(np.linalg.norm(self._precisions() * self.sizes))

    def task(self, setting: ParameterValues, target: float) -> NewtonOptions:
        """The options of a solve at the present data weight, with a weak prior on slopes where readings are noisy."""
        layout = setting.layout
        smoothing = np.abs(layout.penalty(setting.parameters)[1]).sum(axis=0) if layout.bases else 0.0
        if not self.observations:
            return NewtonOptions(setting, target, free=bool(layout.size), smoothing=smoothing)
        trust = self.unit * self._precisions()
        if prior := self.noise > 0.01 * self.disc.request.tol:
            trust = np.append(trust, self.unit / self._steepest)
        smoothing = self.unit * self.fit.prior if self.fit and layout.bases else self.data_weight * smoothing
        return NewtonOptions(
            setting,
            target,
            most=self._most,
            enough=0.01 * self.unit**2,
            trust=trust,
            prior=prior,
            free=bool(layout.size),
            smoothing=smoothing,
        )

    def first(self, basis: Basis) -> Solved:
        """Fields that follow the readings, and the parameters that suit them."""
        disc, task = self.disc, replace(self.task(self.setting, 1e-3), steps=25)
        mesh = disc.first_mesh(disc.model.low, disc.model.high, disc.breakpoints.at(self.setting)[0])
        guess = first_guess(
            disc,
            self._seeded(mesh, basis) if self.observations and (task.free or len(self.values) > _MANY) else mesh,
            basis,
            task,
        )
        if task.free and not self.observations:
            task = replace(task, setting=balanced(disc, guess, task))
        if task.free:
            led = replace(task, free=False, steps=3, trust=None if task.trust is None else _LEAD * task.trust)
            guess = Newton(disc, guess, led).run().slab
        return Newton(disc, guess, task).run()

    def _seeded(self, mesh: Mesh, basis: Basis) -> Mesh:
        """Halves cells that hold more readings than their basis could interpolate."""
        points = np.concatenate([each.points[:: 1 + len(each.points) // 5000] for each in self.observations])
        points, lengths = np.unique(points, axis=0), mesh.high - mesh.low

        def cutter(low: np.ndarray, high: np.ndarray) -> tuple[int, float, bool] | None:
            inside = points[((points >= low) & (points <= high)).all(axis=1)]
            shares = (high - low) / lengths
            distinct = np.array([len(np.unique(column)) for column in inside.T]) > 1.5 * np.array(basis.degrees)
            if len(inside) < 1.5 * basis.size or shares.prod() < 1.5 / 2 ** (6 - basis.dimension) or not distinct.any():
                return None
            axis = int((shares * distinct).argmax())
            return axis, (low[axis] + high[axis]) / 2, False

        return mesh.refined(dict.fromkeys(range(len(mesh)), cutter))

    def summary(self, solved: Solved, task: NewtonOptions) -> inference.Fit:
        """The statistics at a solution. They set the noise for the next solve."""
        predicted, jacobian = self.read(Trajectory([solved]))
        residuals, layout, parameters = predicted - self.values, solved.setting.layout, solved.setting.parameters
        used = self._used = self._freedom(solved, task) if self.observations else 0.0
        tol = self.disc.request.tol
        self.fit = inference.summarize(
            layout,
            self.observations,
            parameters,
            residuals,
            jacobian,
            used_freedom=used,
            settled=solved.settled,
            tol=tol,
        )
        if self.observations:
            sizes = np.repeat(self.sizes, np.diff(self.edges))
            self.misfit = math.sqrt(np.mean((residuals / sizes) ** 2))
            levels = noise_of(self.observations, self.fit)
            self.sigma = np.maximum(levels, 1e-3 * math.sqrt(np.mean((levels / sizes) ** 2)) * sizes + 1e-15 * sizes)
            self._white = inference.looks_like_noise(self.observations, residuals)
            self.noise = self.misfit / max(1 - used / len(residuals), 1e-3)
        estimates = {name: estimate.value for name, estimate in self.fit.estimates.items()}
        self.disc.request.report("fitting", losses=solved.losses, unknowns=estimates)
        return self.fit

    def _probed(self, solved: Solved, task: NewtonOptions, kinds: Sequence[str], count: int) -> tuple[Newton, Factor]:
        """The system's response to unit noise, of random signs, on the rows of some kinds."""
        newton = Newton(self.disc, solved.slab, replace(task, setting=solved.setting, scales=solved.scales, free=False))
        state, system = newton.linearised(), newton.system
        rows = np.flatnonzero(np.isin(system.group_kind, kinds)[system.row_group])
        probes = np.zeros((system.rows, count))
        probes[rows] = np.random.default_rng(0).choice([-1.0, 1.0], (len(rows), count)) / newton.rows[rows, None]
        return newton, newton.factorise(state, probes)

    def _freedom(self, solved: Solved, task: NewtonOptions) -> float:
        """How many degrees of freedom the fields take from the readings: a trace, by Hutchinson's estimator."""
        if len(self.values) > 10 * _MANY:
            return 0.0
        root = self._probed(solved, task, ["data"], _PROBES)[1].root
        return max(len(self.values) - float((root**2).sum()) / _PROBES, 0.0)

    def with_draws(self, solved: Solved, task: NewtonOptions) -> tuple[Solved, float]:
        """Adds draws from the fields' posterior at fixed parameters, and returns their relative size."""
        count = _DRAWS if len(self.values) < 10 * _MANY else 8
        newton, factor = self._probed(solved, task, ["data", "prior"], count)
        draws = newton.system.unpacked(factor.solve(np.eye(count))) * self.unit / math.sqrt(count)
        stage, slab, fields = newton.stage, solved.slab, len(self.disc.model.fields)
        squares = sum(stage.values(draws[..., draw]) ** 2 for draw in range(count)) @ stage.inside.weights
        size = np.sqrt(squares / stage.inside.weights.sum()) / np.maximum(solved.spread.deviation, 1e-300)
        slopes = draws if slab.slopes is None else np.concatenate([slab.slopes, draws], axis=3)
        return replace(solved, slab=replace(slab, slopes=slopes)), float(size[:fields].max())

    def settle(self, solved: Solved, target: float) -> tuple[Solved, NewtonOptions]:
        """Refines while that lowers the misfit, then lowers the data weight until noise no longer bends the fields."""
        disc, tol = self.disc, self.disc.request.tol
        knots = disc.breakpoints.at(solved.setting)[1]
        if self.observations and self.data_weight == 1:
            solved = self._follow(solved, target, knots)
        if not self.observations or (
            self.data_weight == 1 and self.misfit < 3 * tol and (solved.score <= target or not self._white)
        ):
            task = replace(self.task(solved.setting, target), scales=solved.scales)
            solved = adapt(disc, solved.slab, task, knots)[0]
            self.summary(solved, task)
            return solved, task
        moved = math.inf
        for _ in range(_MOST_LOWERINGS):
            before = solved.setting.parameters
            # What cells leave of the equations weighs against the readings, so it must be a few units of chi-square.
            goal = self._noise_residual(solved)
            if self.data_weight > _WEAK or goal > target or (moved > 1 and self.data_weight > _WEAK / _LOWER):
                self.data_weight /= _LOWER
            elif moved < math.inf:
                break
            task = replace(
                self.task(solved.setting, min(self._noise_residual(solved), max(target, goal / _LOWER))),
                scales=solved.scales,
            )
            solved = adapt(disc, solved.slab, replace(task, steps=15), knots, patience=3)[0]
            moved = drift(before, self.summary(solved, task), tol, DRIFT)
            if disc.exhausted or solved.score > 10 * task.target:
                break
        return solved, task

    def _noise_residual(self, solved: Solved) -> float:
        """The equations' residual that noise in the readings is expected to cause, at the present data weight."""
        return self.unit * math.sqrt(_FEW_UNITS + 2 * self._used) * math.sqrt(np.mean(solved.importance**2))

    def _follow(self, solved: Solved, target: float, knots: list[np.ndarray]) -> Solved:
        """Refines until the residuals look like noise, or twice in a row cross-validation gains nothing."""
        disc, best, strikes = self.disc, solved, 0
        least = self.noise
        while (
            strikes < 2
            and not self._white
            and not disc.exhausted
            and (solved.score > target or self.misfit > 3 * disc.request.tol)
        ):
            goal = min(target, 0.3 * solved.score) if solved.score < target else target
            task = replace(self.task(solved.setting, goal), scales=solved.scales)
            disc.note(partial(list, [solved.slab]), solved.setting)
            if (finer := refined(disc, Marks(disc, solved, goal), knots)) is None:
                break
            solved = Newton(disc, finer, replace(task, steps=12)).run()
            self.summary(solved, task)
            best, least, strikes = (solved, self.noise, 0) if self.noise < _GAIN * least else (best, least, strikes + 1)
        if strikes < 2:
            return solved
        self.summary(best, self.task(best.setting, target))
        return best
