"""Picks the way to solve a model on cells: directly, with the physics as a constraint, or jointly with the readings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.errors import IllPosedError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.inverse.all_at_once_solves import first_estimate, joint_predictions, refitted, solve_joint
from symbolic_pinn.solver.inverse.conditions import conditions_as_readings, with_conditions_checked
from symbolic_pinn.solver.inverse.frequencies import tuned_starts
from symbolic_pinn.solver.inverse.predictions import Predictor
from symbolic_pinn.solver.inverse.reduced import ForwardModel, solve_constrained
from symbolic_pinn.solver.kernels import ParameterValues, given_functions
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.choice import schemes, with_best_scheme
from symbolic_pinn.solver.spectral.discretisation import Discretisation
from symbolic_pinn.solver.spectral.linalg.threads import one_thread
from symbolic_pinn.solver.spectral.space.fields import Slab, SpectralFields
from symbolic_pinn.solver.spectral.statement import Statement
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.solver.spectral.verdict import solve_forward
from symbolic_pinn.symbolic.model import Observation

_FEW_READINGS = 20_000


class Driver:
    def __init__(self, model: Form, request: SolveOptions) -> None:
        given, self.given, self.readings = given_functions(model), model, model.observations
        self.request, self.budget, start = request, Budget(request), request.start
        layout = start.layout if start else model.vector
        self.model = model = conditions_as_readings(
            model, ParameterValues(model, layout, layout.start(), given), request.tol
        )
        self.moving = Breakpoints(model).moving
        if self.moving and not model.determined:  # it would stay at its start, and look converged
            raise IllPosedError(
                f"`{model.unknowns[self.moving[0]].name}` places a load or a step, which can be fitted only to "
                "readings and where the conditions alone fix the fields",
                model.unknowns[self.moving[0]].span,
                "state exactly the conditions that the fields need, or spread the load over a narrow Gaussian",
            )
        self.setting = ParameterValues(model, layout, start.parameters if start else layout.start(), given)

    def solve(self) -> SolveResult:
        with one_thread(), np.errstate(all="ignore"):  # trial steps may overflow, and are then rejected
            outcome = self._solved()
        return with_conditions_checked(self.given, outcome, self.request.tol)

    def _solved(self) -> SolveResult:
        setting, start, search = self.setting, self.request.start, True
        if sum(len(each.values) for each in self.readings) > 2 * _FEW_READINGS and not start:
            start = Driver(_thinned(self.given), replace(self.request, keep=None)).solve()
            setting, search = setting.at(start.parameters), False
            if not self.model.determined:
                return refitted(self._all_at_once(), setting, start)
        if not self.model.determined:
            return solve_joint(self._all_at_once(), setting, self._slabs())
        if not self.model.observations:
            return with_best_scheme(self.model, self.budget, start, lambda scheme: solve_forward(scheme, setting))
        starts = self._starts() if search else [setting.parameters]
        return with_best_scheme(self.model, self.budget, start, lambda s: solve_constrained(s, setting, starts, search))

    def _all_at_once(self) -> Discretisation:
        return Discretisation(Statement(self.model, with_data=True), self.budget)

    def _slabs(self) -> Sequence[Slab]:
        start = self.request.start
        return start.fields.slabs if start and isinstance(start.fields, SpectralFields) else ()

    def _starts(self) -> list[np.ndarray]:
        starts, model = [self.setting.parameters], self.model
        starts += tuned_starts(model.expressions, model.observations, self.setting)
        if len(model.coordinates) > 1 or not self.setting.layout.size or self.request.start or self.moving:
            return starts
        disc = self._all_at_once()
        try:
            return [*starts, *(first_estimate(disc, self.setting.at(start)) for start in starts)]
        except Undefined:
            return starts

    def profile(self, fit: inference.Fit, quantity: Observation, level: float) -> tuple[float, float]:
        read = Predictor([*self.model.observations, quantity], self.request.tol)
        with one_thread(), np.errstate(all="ignore"):
            predict: inference.Predict
            if self.model.determined:
                forward = ForwardModel(next(schemes(self.model, self.budget, self.request.start)), self.setting)
                forward.read, predict = read, forward.predict
            else:
                predict = joint_predictions(self._all_at_once(), self.setting, self._slabs()[0], read)
            return inference.profile_interval(predict, read.observations, fit, level, tol=self.request.tol)


def _thinned(model: Form) -> Form:
    """A random share of very many readings, on which the search runs."""
    share, rng = _FEW_READINGS / sum(len(each.values) for each in model.observations), np.random.default_rng(0)

    def some(each: Observation) -> Observation:
        count = len(each.values)
        return each.take(np.sort(rng.choice(count, max(int(share * count), min(count, 100)), replace=False)))

    blocks = (replace(b, observation=some(b.observation)) if b.observation else b for b in model.blocks)
    return replace(model, blocks=tuple(blocks))
