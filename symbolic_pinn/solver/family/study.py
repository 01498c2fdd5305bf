"""A fit to several experiments, and the verdict on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.errors import UsageError
from symbolic_pinn.inference import Fit
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.family.fields import FamilyFields
from symbolic_pinn.solver.family.fits import Fits
from symbolic_pinn.solver.family.members import unpacked
from symbolic_pinn.solver.family.predictions import Sparse, stacked
from symbolic_pinn.solver.family.search import StudySearch
from symbolic_pinn.solver.family.sweep import ParameterSweep
from symbolic_pinn.solver.family.workers import Workers
from symbolic_pinn.solver.inverse.conditions import conditions_as_readings
from symbolic_pinn.solver.inverse.predictions import Predictor, drift
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.symbolic.families.members import Values
from symbolic_pinn.symbolic.model import Observation
from symbolic_pinn.symbolic.structure import all_jets

_ROUNDS, _TIGHTER = 4, 0.03  # of fitting and judging, and the factor on the solver's target between them
_SHOWN = 24  # experiments whose fields are still solved once the time is up, to show where the fit stands


class Study:
    def __init__(self, form: Form, budget: Budget, workers: Workers) -> None:
        self.request, self.workers, start = budget.request, workers, budget.request.start
        layout = start.layout if start else form.vector
        self.form = conditions_as_readings(form, ParameterValues(form, layout, layout.start()), self.request.tol)
        self.fits = Fits(self.form, layout, budget, workers)

    def solve(self) -> SolveResult:
        start = self.request.start
        if start and start.converged:
            fit = searched = self.fits.of_whole([start.parameters])
        else:
            fit = searched = StudySearch(self.fits).run(start.parameters if start else None)
        while fit.unresolved and not self.request.expired:
            layout, p = fit.layout.refined(fit.unresolved, fit.parameters)
            self.fits = Fits(self.form, layout, self.fits.budget, self.workers)
            fit = self.fits.of_whole([p])
        for left in reversed(range(_ROUNDS)):
            result, moved = self._judged(fit)
            if moved is None or not left:
                break
            self.fits.whole.tightening *= _TIGHTER
            fit = self.fits.of_whole([moved])
        fit = fit if fit is searched else fit.with_optima(searched.others, searched.rival)
        if result.converged and (moved is not None or not fit.settled):
            message = "not converged: the estimates have not settled. Give guesses or bounds for the unknowns."
            return replace(result, fit=fit, converged=False, message=message)
        return replace(result, fit=fit)

    def profile(self, fit: Fit, quantity: Observation, level: float) -> tuple[float, float]:
        form, whole, read = self.form, self.fits.whole, Predictor([quantity], self.request.tol)
        jets, values = all_jets(form, quantity.expr), tuple(quantity.points[0, form.parameters].tolist())
        if any(jet.orders[axis] or axis in dict(jet.pinned) for jet in jets for axis in form.parameters):
            raise UsageError("a profile reads the fields at one value of the parameters", fix="use `stderr` instead")

        def predict(p: np.ndarray, rough: bool) -> Sparse | None:
            if (prediction := whole.predict(p, rough)) is None:
                return None
            fields = self._drafted([values] if jets else [], p)
            return stacked([prediction, read.of(fields, ParameterValues(form, fit.layout, p))])

        return inference.profile_interval(predict, [*whole.observations, quantity], fit, level, tol=self.request.tol)

    def _drafted(self, chosen: Sequence[Values], p: np.ndarray) -> FamilyFields:
        jobs = [(self.fits.numbers.get(values, 0), (values, self.fits.whole.unknowns(values, p))) for values in chosen]
        members = [unpacked(self.form.members, member) for _, member in self.workers.map("draft", jobs)]
        return FamilyFields.of_members(self.form, self.fits.layout, members)

    def _judged(self, fit: Fit) -> tuple[SolveResult, np.ndarray | None]:
        """The judged fields at the estimates, and other estimates if these finer fields call for them."""
        request, p, measured = self.request, fit.parameters, list(self.fits.numbers)
        sweep = ParameterSweep(self.form, request, self.workers, (fit.layout, p))
        result = None if request.expired else sweep.run(measured)
        if result is None or (not result.converged and request.expired):
            message = "not converged within max_time: the fit was still under way. Allow more time, or resume."
            fields = self._drafted(self.form.members.experiments[:_SHOWN], p)
            return SolveResult(fields, fit.layout, p, False, math.inf, message, tol=request.tol), None
        if not result.converged:
            return result, None
        finer = self.fits.linearised(p, *self.fits.whole.joined(p, (sweep.predictions[v] for v in measured)))  # type: ignore[misc]
        return result, finer.parameters if drift(p, finer, request.tol) > 1 else None
