"""The reduced-space fit: the conditions fix the fields, so only the parameters are searched."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.inference.optimize import ROUGH
from symbolic_pinn.solver.inverse.predictions import Predictor, drift
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.budget import SECOND
from symbolic_pinn.solver.spectral.scheme import Approximation, Pair, Scheme
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.solver.spectral.verdict import converge

_FIRST_CALL, _LEAST_CALL = 5 * SECOND, 0.15 * SECOND  # the work that a rough prediction may take


class ForwardModel:
    """Predictions of the readings for any parameters. Each solve starts from the last."""

    def __init__(self, scheme: Scheme, setting: ParameterValues) -> None:
        self.scheme, self.setting, tol = scheme, setting, scheme.budget.request.tol
        self.read, self.target = Predictor(scheme.form.observations, tol), scheme.first_target(tol)
        self._last: tuple[Approximation, float] | None = None
        self._dearest = 0.0

    def solve(self, parameters: np.ndarray, target: float) -> Approximation:
        if self._last and self._last[1] <= target and np.array_equal(parameters, self._last[0].setting.parameters):
            return self._last[0]
        run = self.scheme.solve(self.setting.at(parameters), target, sensitivities=True)
        if run.reach == 1:
            self._last = run, target
        return run

    def predict(self, parameters: np.ndarray, rough: bool) -> tuple[np.ndarray, np.ndarray] | None:
        scheme, budget, spent = self.scheme, self.scheme.budget, self.scheme.budget.spent
        target = max(self.target, scheme.first_target(ROUGH)) if rough else self.target
        allowance = max(_LEAST_CALL, 6 * self._dearest) if self._dearest else _FIRST_CALL
        try:
            with budget.trying(allowance if rough else math.inf):
                run = self.solve(parameters, target)
        except Undefined as error:
            if error.certain:
                raise
            return None
        if run.reach < 1 or run.score > max(30 * target, ROUGH):
            return None
        self._dearest = max(self._dearest, budget.spent - spent)
        return self.with_moving(run, lambda moved: scheme.solve(self.setting.at(moved), target))

    def with_moving(
        self, run: Approximation, solve: Callable[[np.ndarray], Approximation]
    ) -> tuple[np.ndarray, np.ndarray]:
        """An unknown that moves a jump gets its column from a finite difference."""
        values, jacobian = self.read(run)
        layout, parameters = self.setting.layout, run.setting.parameters
        for index in self.scheme.moving:
            step = np.zeros(layout.size)
            step[index] = 1e-3 * max(abs(parameters[index]), 0.1 * layout.magnitudes[index])
            above, below = (np.clip(parameters + sign * step, layout.low, layout.high) for sign in (1, -1))
            rise = self.read(solve(above), slopes=False)[0] - self.read(solve(below), slopes=False)[0]
            jacobian[:, index] = rise / (above - below)[index]
        return values, jacobian


def solve_constrained(scheme: Scheme, setting: ParameterValues, starts: list[np.ndarray], search: bool) -> SolveResult:
    request, layout, observations = scheme.budget.request, setting.layout, scheme.form.observations
    forward = ForwardModel(scheme, setting)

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
            expired=lambda: scheme.budget.exhausted,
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
        if (fine := scheme.enriched(coarse, target, sensitivities=True)) is None:
            return Pair(coarse, None, fit)
        runs = {fit.parameters.tobytes(): fine}

        def richer(parameters: np.ndarray) -> Approximation:
            if (key := parameters.tobytes()) not in runs:
                runs[key] = scheme.moved(fine, setting.at(parameters), target)
            return runs[key]

        final = fitted(lambda parameters, _: forward.with_moving(richer(parameters), richer), [fit.parameters], False)
        searched = last.fit if last and last.fit else fit
        final = final.with_optima(searched.others, searched.rival)
        moved = richer(final.parameters)
        # The error is judged at equal parameters, and the drift says how far those then moved.
        return Pair(coarse, fine, final, drift=drift(fit.parameters, final, request.tol), returned=moved)

    return converge(scheme, attempt)
