"""Fitting where the conditions fix the fields: the physics is exact, and only the parameters are searched."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.inference.descent import ROUGH
from symbolic_pinn.solver.inverse.predictions import Predictor, drift
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.direct import checked
from symbolic_pinn.solver.spectral.discretisation import Discretisation
from symbolic_pinn.solver.spectral.error import Pair, converge, first_target
from symbolic_pinn.solver.spectral.forward import enriched, solve_fields
from symbolic_pinn.solver.spectral.options import NewtonOptions
from symbolic_pinn.solver.spectral.space.fields import Slab
from symbolic_pinn.solver.spectral.trajectory import Trajectory
from symbolic_pinn.solver.spectral.undefined import Undefined

_FIRST_CALL, _LEAST_CALL = 1e11, 3e9  # operations that a rough prediction may take


class ForwardModel:
    """Predictions of the readings for any parameters. Each solve starts from the last."""

    def __init__(self, disc: Discretisation, setting: ParameterValues, start: Sequence[Slab] = ()) -> None:
        self.disc, self.setting, self.start = disc, setting, start
        self.basis, self.read = disc.first_basis(disc.request.tol), Predictor(disc.model.observations, disc.request.tol)
        self.target = first_target(disc, disc.request.tol)
        self.last: Trajectory | None = None
        self._last_target = math.inf
        self._dearest, self._fresh = 0.0, 0

    def _hints(self, parameters: np.ndarray) -> Sequence[Slab]:
        """The last slabs, moved along their sensitivities, unless they no longer suit or have piled up cells."""
        if self.last is None:
            return self.start if np.array_equal(parameters, self.setting.parameters) else ()
        old, scalars = self.last.parts[0].setting.parameters, len(self.setting.layout.names)
        change = parameters - old
        if change[self.disc.breakpoints.moving].any() or _size(self.last) > 2 * self._fresh:
            return ()
        relative = (abs(change) / np.maximum(np.maximum(abs(old), abs(parameters)), 1e-300))[:scalars].max(initial=0.0)
        if relative < 0.3 and abs(change[scalars:]).sum() < 1:
            return self.last.fields().shifted(change).slabs
        return self.last.slabs if relative < (0.95 if self.disc.statement.linear else 0.5) else ()

    def solve(self, parameters: np.ndarray, target: float) -> Trajectory:
        if (
            self.last
            and self._last_target <= target
            and np.array_equal(parameters, self.last.parts[0].setting.parameters)
        ):
            return self.last
        task = NewtonOptions(self.setting.at(parameters), target, slopes=True)
        run = solve_fields(self.disc, task, self.basis, hints := self._hints(parameters))
        if run.whole:
            self._fresh = self._fresh if hints and self.last and target >= self._last_target else _size(run)
            self.last, self._last_target = run, target
        return run

    def predict(self, parameters: np.ndarray, rough: bool) -> tuple[np.ndarray, np.ndarray] | None:
        disc, spent, budget = self.disc, self.disc.spent, self.disc.budget
        target = max(self.target, first_target(disc, ROUGH)) if rough else self.target
        if rough:
            disc.ceiling = 1e9
            disc.budget = min(budget, spent + (max(_LEAST_CALL, 6 * self._dearest) if self._dearest else _FIRST_CALL))
        try:
            run = self.solve(parameters, target)
        except Undefined as error:
            if error.certain:
                raise
            return None
        finally:
            disc.budget, disc.ceiling = budget, math.inf
        if not run.whole or run.score > max(30 * target, ROUGH):
            return None
        self._dearest = max(self._dearest, disc.spent - spent)
        return self.with_moving(
            run, lambda moved: solve_fields(disc, NewtonOptions(self.setting.at(moved), target), self.basis)
        )

    def with_moving(self, run: Trajectory, solve: Callable[[np.ndarray], Trajectory]) -> tuple[np.ndarray, np.ndarray]:
        """An unknown that moves a jump gets its column from a finite difference."""
        values, jacobian = self.read(run)
        layout, parameters = self.setting.layout, run.parts[0].setting.parameters
        for index in self.disc.breakpoints.moving:
            step = np.zeros(layout.size)
            step[index] = 1e-3 * max(abs(parameters[index]), 0.1 * layout.magnitudes[index])
            above, below = (np.clip(parameters + sign * step, layout.low, layout.high) for sign in (1, -1))
            rise = self.read(solve(above), slopes=False)[0] - self.read(solve(below), slopes=False)[0]
            jacobian[:, index] = rise / (above - below)[index]
        return values, jacobian


def _size(run: Trajectory) -> int:
    return sum(len(slab.elements) for slab in run.slabs)


def solve_constrained(
    disc: Discretisation, setting: ParameterValues, starts: list[np.ndarray], slabs: Sequence[Slab], search: bool
) -> SolveResult:
    request, layout, observations = disc.request, setting.layout, disc.model.observations
    forward = ForwardModel(disc, setting, slabs)

    def report(parameters: np.ndarray, misfit: float) -> None:
        request.report(
            "fitting", losses={"data": misfit**2}, unknowns=dict(zip(layout.names, parameters.tolist(), strict=False))
        )

    def fitted(predict: inference.Predict, starts: list[np.ndarray], search: bool) -> inference.Fit:
        tol, seed = request.tol, request.seed
        return inference.fit(
            predict,
            layout,
            observations,
            starts,
            tol=tol,
            expired=lambda: disc.exhausted,
            report=report,
            search=search,
            seed=seed,
        )

    def attempt(target: float, last: Pair | None) -> Pair:
        forward.target = target
        fit = fitted(
            forward.predict, [last.fit.parameters] if last and last.fit else starts, search=search and last is None
        )
        coarse = forward.solve(fit.parameters, target)
        task = NewtonOptions(setting.at(fit.parameters), target, slopes=True)
        if (fine := checked(disc, task, coarse)) is None:
            return Pair(coarse, None, fit)
        runs = {fit.parameters.tobytes(): fine}

        def richer(parameters: np.ndarray) -> Trajectory:
            if (key := parameters.tobytes()) not in runs:
                moved = replace(task, setting=setting.at(parameters))
                if (parameters != fit.parameters)[disc.breakpoints.moving].any():
                    runs[key] = enriched(disc, moved, solve_fields(disc, moved, forward.basis).slabs)
                else:
                    start = fine.fields().shifted(parameters - fit.parameters).slabs
                    runs[key] = enriched(disc, moved, [*start][:: (disc.statement.march or (0, 1))[1]], same=True)
            return runs[key]

        final = fitted(lambda parameters, _: forward.with_moving(richer(parameters), richer), [fit.parameters], False)
        final = final.with_rival((last.fit if last and last.fit else fit).rival)
        return Pair(coarse, richer(final.parameters), final, drift=drift(fit.parameters, final, request.tol))

    return converge(disc, attempt)
