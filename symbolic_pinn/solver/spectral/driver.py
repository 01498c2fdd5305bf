"""Picks the way to solve a model on cells: directly, with the physics as a constraint, or jointly with the readings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn import inference
from symbolic_pinn.errors import IllPosedError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.evaluation import Reader
from symbolic_pinn.solver.inverse.all_at_once_solves import first_estimate, joint_predictions, refitted, solve_joint
from symbolic_pinn.solver.inverse.frequencies import tuned_starts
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
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Observation

_FEW_READINGS = 20_000
_EXACT = 1e-6


class Driver:
    def __init__(self, model: Form, request: SolveOptions) -> None:
        given, self.given, self.readings = given_functions(model), model, model.observations
        self.request, self.budget, start = request, Budget(request), request.start
        layout = start.layout if start else model.vector
        self.model = model = _constraints_as_readings(model, ParameterValues(model, layout, layout.start(), given))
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
        if (fit := outcome.fit) and len(self.model.observations) > len(self.readings):
            noise = {each.label: fit.noise[each.label] for each in self.readings}
            residuals = fit.residuals[: sum(len(each.values) for each in self.readings)]
            return replace(outcome, fit=replace(fit, noise=noise, residuals=residuals))
        return outcome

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
            return [*(first_estimate(disc, self.setting.at(start)) for start in starts), *starts]
        except Undefined:
            return starts

    def profile(self, fit: inference.Fit, name: str, level: float) -> tuple[float, float]:
        with one_thread(), np.errstate(all="ignore"):
            predict: inference.Predict
            if self.model.determined:
                predict = ForwardModel(next(schemes(self.model, self.budget, self.request.start)), self.setting).predict
            else:
                predict = joint_predictions(self._all_at_once(), self.setting, self._slabs()[0])
            observations, tol = self.model.observations, self.request.tol
            return inference.profile_interval(predict, self.setting.layout, observations, fit, name, level, tol=tol)


def _thinned(model: Form) -> Form:
    """A random share of very many readings, on which the search runs."""
    share, rng = _FEW_READINGS / sum(len(each.values) for each in model.observations), np.random.default_rng(0)

    def some(each: Observation) -> Observation:
        count = len(each.values)
        rows = np.sort(rng.choice(count, max(int(share * count), min(count, 100)), replace=False))
        sigma = None if each.sigma is None else each.sigma[rows]
        return replace(each, points=each.points[rows], values=each.values[rows], sigma=sigma)

    blocks = (replace(b, observation=some(b.observation)) if b.observation else b for b in model.blocks)
    return replace(model, blocks=tuple(blocks))


def _constraints_as_readings(form: Form, setting: ParameterValues) -> Form:
    """A condition on the unknowns alone, such as k(0) = 1, is a reading with next to no noise."""
    readings = []
    for block in form.of_kind("constraint"):
        for residual in block.residuals:
            varies = any(c.symbol in residual.free_symbols for c in form.coordinates)
            points = places.sample(form, block.place, 32 if varies else 1, np.random.default_rng(0)).points
            reader = Reader(SpectralFields(form, []), setting, 1e-6)
            size = np.abs(reader.read(sympy.Add.make_args(residual), points, slopes=False)).max() or 1.0
            zeros, label = np.zeros(len(points)), f"the condition on line {block.span.line if block.span else 0}"
            observation = Observation(residual, label, points, zeros, zeros + _EXACT * size, span=block.span)
            readings.append(Block("data", (residual,), span=block.span, observation=observation))
    return replace(form, blocks=(*(block for block in form.blocks if block.kind != "constraint"), *readings))
