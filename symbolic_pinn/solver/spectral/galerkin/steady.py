"""Steady elliptic problems as a scheme: solve, estimate, mark and refine."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.galerkin import hidden
from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.galerkin.newton import NO_TIME, Root, newton
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.pollution import smooth_load
from symbolic_pinn.solver.spectral.galerkin.projection import project
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.galerkin.traces import full_points
from symbolic_pinn.solver.spectral.linalg.anderson import Anderson
from symbolic_pinn.solver.spectral.scheme import ErrorEstimate, Pair, Unsupported, far_apart, finer_error, relative_gaps
from symbolic_pinn.solver.spectral.space.solution import GalerkinFields, Segment
from symbolic_pinn.solver.spectral.time.initial import guessed_values

_POWER = 0.75  # see Indicators; the error of a corner reaches across the domain
_NEWTON = 0.02  # the iteration's share of the target
_ROUGH = 1e-3  # the iteration's tolerance while the mesh is far too coarse
_FAILURES = 3  # meshes on which Newton's method may fail, since a coarse one may have no solution
_MOST_MESHES = 60
_LEAST_SCALE = 1e-2  # of its expected scale, for a field that is about constant
_NUDGE = 30.0  # tolerances by which the check's start is disturbed, so that a direction left open shows
_SINGULAR = 4.0  # the factor by which a higher degree may raise the response to a smooth load
_SENSITIVITY, _MOST_ITERATIONS = 1e-5, 20


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """A steady solution. `response` is the answer to a fixed, smooth load; see `Indicators` too."""

    system: GalerkinSystem
    setting: ParameterValues
    y: np.ndarray
    score: float
    response: np.ndarray | None = None
    sensitivities: np.ndarray | None = None
    trouble: str = ""
    reach: float = 1.0
    unresolved: float = math.inf
    polluted: float = 0.0

    @property
    def losses(self) -> Mapping[str, float]:
        return {"pde": self.score**2}

    @property
    def compliance(self) -> float:
        """The size of the response, which is unbounded where the operator is singular."""
        squares = math.nan if self.response is None else self.system.unknowns.totals(self.response**2)
        return float(np.linalg.norm(np.sqrt(squares) / self.system.form.scales.field_scale))

    def fields(self) -> GalerkinFields:
        moved = self.sensitivities
        moved = None if moved is None else np.moveaxis(self.system.coefficients(moved), 0, -1)[None, None]
        segment = Segment(
            self.system.partition, np.array([0.0, 1.0]), self.system.coefficients(self.y)[None, None], moved
        )
        return GalerkinFields(self.setting.model, None, [segment])


class Steady:
    """Raises `Unsupported` where Newton's method fails or the operator looks singular; least squares can say why."""

    evolves = False

    def __init__(self, discretiser: Discretiser, budget: Budget) -> None:
        self.discretiser, self.form, self.budget = discretiser, discretiser.weak.form, budget
        self._last: Equilibrium | None = None

    @property
    def moving(self) -> list[int]:
        return self.form.moving

    def first_target(self, tol: float) -> float:
        return tol

    def solve(self, setting: ParameterValues, target: float, sensitivities: bool = False) -> Equilibrium:
        last = self._last if self._last and not far_apart(self._last.setting, setting, self.moving) else None
        system = last.system if last else GalerkinSystem.first(self.discretiser, None, setting)
        y, score = (last.y, 0.0) if last else (self.guess(system, setting), math.inf)
        self._unfinished = Equilibrium(system, setting, y, score, reach=0.0)
        with self.budget.in_time():
            again = last and last.setting is setting
            if last and again and (found := self.indicators(system, y, last.response, setting, target)).total > 1:
                system, y = _moved(system, y, self.discretiser.finer(system.operator, found) or system.operator)
            return self._adapted(system, y, setting, target, score, sensitivities)
        return self._unfinished

    def _adapted(
        self,
        system: GalerkinSystem,
        y: np.ndarray,
        setting: ParameterValues,
        target: float,
        score: float,
        sensitivities: bool,
    ) -> Equilibrium:
        failures = 0
        for _ in range(_MOST_MESHES):
            accuracy = min(max(target, score / 100), max(target, _ROUGH))
            root = self.root(system, y, setting, _NEWTON * accuracy * self.scales(system, y))
            if system.linear and not root.settled:  # a field far above its guessed scale has more rounding error too
                root = self.root(system, root.y, setting, _NEWTON * accuracy * self.scales(system, root.y), root.solve)
            failures += not root.settled
            if (
                failures > _FAILURES
                or not np.isfinite(root.y).all()
                or (not root.settled and (root.y is y or system.linear))
            ):
                return self._failed(system, setting, y)
            response = root.solve(smooth_load(system.operator))
            found = self.indicators(system, root.y, response, setting, target)
            y, score = root.y, target * found.total
            if (found.total <= 1 and root.settled) or self.budget.exhausted:
                break
            self._report(Equilibrium(system, setting, y, score, reach=0.0))
            if (operator := self.discretiser.finer(system.operator, found)) is None:
                break
            system, y = _moved(system, y, operator)
        else:
            return self._failed(system, setting, y)
        if accuracy > target and not system.linear and not self.budget.exhausted:
            root = self.root(system, y, setting, _NEWTON * target * self.scales(system, y), root.solve)
        if not root.settled:
            return self._failed(system, setting, y)
        self._last = self._finished(system, setting, root, response, found, target, sensitivities)
        return self._last

    def enriched(self, coarse: Equilibrium, target: float, sensitivities: bool = False) -> Equilibrium | None:
        if coarse.reach == 1 and not self.budget.exhausted:
            with self.budget.in_time():
                return self._enriched(coarse, target, sensitivities)
        return None

    def _enriched(self, coarse: Equilibrium, target: float, sensitivities: bool) -> Equilibrium | None:
        system = coarse.system.enriched()
        y = system.transfer_from(coarse.system)(coarse.y)
        nudge = min(_NUDGE * self.budget.request.tol, 1e-2) * system.linear
        y = y + nudge * (
            y + self.scales(system, y)[system.unknowns.field] * system.unknowns.unit * (system.unknowns.share > 0)
        )
        fine = self._on(system, y, coarse.setting, target / 10, sensitivities)
        if fine.compliance > _SINGULAR * coarse.compliance and coarse.score <= target:
            raise Unsupported
        return fine if fine.reach == 1 else None

    def moved(self, fine: Equilibrium, setting: ParameterValues, target: float) -> Equilibrium:
        if (setting.parameters != fine.setting.parameters)[self.moving].any():
            coarse = self.solve(setting, target)
            return self.enriched(coarse, target, sensitivities=True) or replace(coarse, reach=0.0)
        return self._on(fine.system, fine.y, setting, target / 10, sensitivities=True)

    def tightened(self, target: float, coarse: Equilibrium, factor: float) -> float:
        return min(target, coarse.score) * max(1.5 * factor, 0.02)

    def estimate(self, pair: Pair) -> ErrorEstimate:
        coarse, fine, tol = pair.coarse, pair.fine, self.budget.request.tol
        system, unknowns = fine.system, fine.system.unknowns
        if system.imbalance(fine.y) > max(tol, 0.7 * coarse.system.imbalance(coarse.y)):
            raise Unsupported
        squares = (system.transfer_from(coarse.system)(coarse.y) - fine.y) ** 2
        mean, deviation = _moments(system, fine.y)
        sizes = np.maximum(np.abs(mean), _LEAST_SCALE * self.form.scales.field_scale)
        gaps = relative_gaps(np.sqrt(unknowns.totals(squares)), deviation, sizes, self.form.scales)
        # A higher degree does so little for pollution that the gap hardly shows it.
        error = max(finer_error(gaps.max(), coarse.unresolved, fine.unresolved), fine.polluted)
        worst = int(gaps.argmax())
        points = full_points(system.weak, system.largest(squares * unknowns.share))
        return ErrorEstimate(error, error / tol, self.form.fields[worst].name, points[worst])

    def root(
        self, system: GalerkinSystem, y: np.ndarray, setting: ParameterValues, tolerance: np.ndarray, solve: Any = None
    ) -> Root:
        return newton(system, y, setting, tolerance, self.budget, solve)

    def guess(self, system: GalerkinSystem, setting: ParameterValues) -> np.ndarray:
        """The `guess` lines, and each other field's typical value."""
        operator = system.operator
        y = project(operator, guessed_values(self.form, operator.site, setting, operator.space.inside.size))
        for mean, scalar, _ in operator.gauges:
            y[scalar] = y[mean]
        return y

    def scales(self, system: GalerkinSystem, y: np.ndarray) -> np.ndarray:
        return np.maximum(_moments(system, y)[1], _LEAST_SCALE * self.form.scales.field_scale)

    def indicators(
        self,
        system: GalerkinSystem,
        y: np.ndarray,
        response: np.ndarray | None,
        setting: ParameterValues,
        target: float,
    ) -> Indicators:
        found = system.indicators(NO_TIME, y[None, None], setting, target * self.scales(system, y), _POWER, response)
        if hidden.terms_of(system.weak):
            if not isinstance(found, Indicators):  # only local refinement can close in on a band
                raise Unsupported
            found.add((np.minimum(hidden.in_space(system.operator, y, setting), 1.0) / target) ** 2)
        return found

    def _on(
        self, system: GalerkinSystem, y: np.ndarray, setting: ParameterValues, target: float, sensitivities: bool
    ) -> Equilibrium:
        root = self.root(system, y, setting, _NEWTON * target * self.scales(system, y))
        if not root.settled:
            return self._failed(system, setting, y)
        response = root.solve(smooth_load(system.operator))
        found = self.indicators(system, root.y, response, setting, target)
        return self._finished(system, setting, root, response, found, target, sensitivities)

    def _failed(self, system: GalerkinSystem, setting: ParameterValues, y: np.ndarray) -> Equilibrium:
        if not (self.budget.trial and self._last) and not self.budget.exhausted:
            raise Unsupported
        return Equilibrium(system, setting, y, math.inf, trouble="Newton's method did not settle", reach=0.0)

    def _finished(
        self,
        system: GalerkinSystem,
        setting: ParameterValues,
        root: Root,
        response: np.ndarray,
        found: Indicators,
        target: float,
        sensitivities: bool,
    ) -> Equilibrium:
        moved = self._sensitivities(system, setting, root) if sensitivities else None
        return Equilibrium(
            system,
            setting,
            root.y,
            target * found.total,
            response,
            moved,
            unresolved=target * found.unresolved,
            polluted=target * found.polluted,
        )

    def _sensitivities(self, system: GalerkinSystem, setting: ParameterValues, root: Root) -> np.ndarray:
        unknowns, tangent = system.unknowns, system.tangent(NO_TIME, root.y[None, None], setting)
        weights = (
            np.sqrt(unknowns.share)
            / self.scales(system, root.y)[unknowns.field]
            * setting.layout.sizes(setting.parameters)[:, None]
        )
        moved, mixing = np.zeros_like(weights), Anderson(weights)
        for _ in range(_MOST_ITERATIONS):
            correction = -root.solve(tangent(moved[None, :, None])[:, 0])
            moved += mixing(correction)
            if np.linalg.norm(correction * weights) <= _SENSITIVITY * np.linalg.norm(moved * weights):
                break
        return moved

    def _report(self, found: Equilibrium) -> None:
        self._unfinished = found
        if not self.budget.trial:
            self.budget.note(found.fields, found.setting)
            self.budget.request.report("refining", error=found.score, losses=found.losses)


def _moved(system: GalerkinSystem, y: np.ndarray, operator: GalerkinOperator) -> tuple[GalerkinSystem, np.ndarray]:
    finer = system.on(operator)
    return finer, finer.transfer_from(system)(y)


def _moments(system: GalerkinSystem, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each field's mean and standard deviation."""
    unknowns = system.unknowns
    mean = unknowns.totals(unknowns.unit * y)
    return mean, np.sqrt(unknowns.totals((y - mean[unknowns.field] * unknowns.unit) ** 2))
