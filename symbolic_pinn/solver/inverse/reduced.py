"""Fitting where the conditions fix the fields: the physics is exact, and only the parameters are searched."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.inference.descent import ROUGH
from symbolic_pinn.solver.inverse.predictions import Predictor, drift
from symbolic_pinn.solver.kernels import Setting
from symbolic_pinn.solver.result import Outcome
from symbolic_pinn.solver.spectral.direct import checked
from symbolic_pinn.solver.spectral.discretisation import Workshop
from symbolic_pinn.solver.spectral.error import Pair, converge, first_target
from symbolic_pinn.solver.spectral.forward import enriched, solve_fields
from symbolic_pinn.solver.spectral.options import Task
from symbolic_pinn.solver.spectral.space.fields import Window
from symbolic_pinn.solver.spectral.trajectory import Run
from symbolic_pinn.solver.spectral.undefined import Undefined

_FIRST_CALL, _LEAST_CALL = 1e11, 3e9  # operations that a rough prediction may take


class ForwardModel:
    """Predictions of the readings for any parameters. Each solve starts from the last."""

    def __init__(self, shop: Workshop, setting: Setting, start: Sequence[Window] = ()) -> None:
        self.shop, self.setting, self.start = shop, setting, start
        self.basis, self.read = shop.first_basis(shop.request.tol), Predictor(shop.request.tol)
        self.target = first_target(shop, shop.request.tol)
        self.last: Run | None = None
        self._last_target = math.inf
        self._dearest, self._fresh = 0.0, 0

    def _hints(self, parameters: np.ndarray) -> Sequence[Window]:
        """The last windows, moved along their sensitivities, unless they no longer suit or have piled up cells."""
        if self.last is None:
            return self.start if np.array_equal(parameters, self.setting.parameters) else ()
        old, scalars = self.last.parts[0].setting.parameters, len(self.setting.layout.names)
        change = parameters - old
        if change[self.shop.landmarks.moving].any() or _size(self.last) > 2 * self._fresh:
            return ()
        relative = (abs(change) / np.maximum(np.maximum(abs(old), abs(parameters)), 1e-300))[:scalars].max(initial=0.0)
        if relative < 0.3 and abs(change[scalars:]).sum() < 1:
            return self.last.network().shifted(change).windows
        return self.last.windows if relative < (0.95 if self.shop.statement.linear else 0.5) else ()

    def solve(self, parameters: np.ndarray, target: float) -> Run:
        if (
            self.last
            and self._last_target <= target
            and np.array_equal(parameters, self.last.parts[0].setting.parameters)
        ):
            return self.last
        task = Task(self.setting.at(parameters), target, slopes=True)
        run = solve_fields(self.shop, task, self.basis, hints := self._hints(parameters))
        if run.whole:
            self._fresh = self._fresh if hints and self.last and target >= self._last_target else _size(run)
            self.last, self._last_target = run, target
        return run

    def predict(self, parameters: np.ndarray, rough: bool) -> tuple[np.ndarray, np.ndarray] | None:
        shop, spent, budget = self.shop, self.shop.spent, self.shop.budget
        target = max(self.target, first_target(shop, ROUGH)) if rough else self.target
        if rough:
            shop.ceiling = 1e9
            shop.budget = min(budget, spent + (max(_LEAST_CALL, 6 * self._dearest) if self._dearest else _FIRST_CALL))
        try:
            run = self.solve(parameters, target)
        except Undefined as error:
            if error.certain:
                raise
            return None
        finally:
            shop.budget, shop.ceiling = budget, math.inf
        if not run.whole or run.score > max(30 * target, ROUGH):
            return None
        self._dearest = max(self._dearest, shop.spent - spent)
        return self.with_moving(run, lambda moved: solve_fields(shop, Task(self.setting.at(moved), target), self.basis))

    def with_moving(self, run: Run, solve: Callable[[np.ndarray], Run]) -> tuple[np.ndarray, np.ndarray]:
        """An unknown that moves a jump gets its column from a finite difference."""
        values, jacobian = self.read(run)
        layout, parameters = self.setting.layout, run.parts[0].setting.parameters
        for index in self.shop.landmarks.moving:
            step = np.zeros(layout.size)
            step[index] = 1e-3 * max(abs(parameters[index]), 0.1 * layout.magnitudes[index])
            above, below = (np.clip(parameters + sign * step, layout.low, layout.high) for sign in (1, -1))
            rise = self.read(solve(above), slopes=False)[0] - self.read(solve(below), slopes=False)[0]
            jacobian[:, index] = rise / (above - below)[index]
        return values, jacobian


def _size(run: Run) -> int:
    return sum(len(window.pieces) for window in run.windows)


def solve_constrained(
    shop: Workshop, setting: Setting, starts: list[np.ndarray], windows: Sequence[Window], search: bool
) -> Outcome:
    request, layout, observations = shop.request, setting.layout, shop.model.observations
    forward = ForwardModel(shop, setting, windows)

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
            expired=lambda: shop.exhausted,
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
        task = Task(setting.at(fit.parameters), target, slopes=True)
        if (fine := checked(shop, task, coarse)) is None:
            return Pair(coarse, None, fit)
        runs = {fit.parameters.tobytes(): fine}

        def richer(parameters: np.ndarray) -> Run:
            if (key := parameters.tobytes()) not in runs:
                moved = replace(task, setting=setting.at(parameters))
                if (parameters != fit.parameters)[shop.landmarks.moving].any():
                    runs[key] = enriched(shop, moved, solve_fields(shop, moved, forward.basis).windows)
                else:
                    start = fine.network().shifted(parameters - fit.parameters).windows
                    runs[key] = enriched(shop, moved, [*start][:: (shop.statement.march or (0, 1))[1]], same=True)
            return runs[key]

        final = fitted(lambda parameters, _: forward.with_moving(richer(parameters), richer), [fit.parameters], False)
        final = final.with_rival((last.fit if last and last.fit else fit).rival)
        return Pair(coarse, richer(final.parameters), final, drift=drift(fit.parameters, final, request.tol))

    return converge(shop, attempt)
