"""Picks the way to solve a form: directly, by a reduced-space fit, or all at once with the readings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.errors import IllPosedError, NonFiniteError, UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.initial_values import missing_initial_values, with_initial_unknowns
from symbolic_pinn.solver.inverse.all_at_once_solves import first_estimate, joint_predictions, refitted, solve_joint
from symbolic_pinn.solver.inverse.conditions import conditions_as_readings, with_conditions_checked
from symbolic_pinn.solver.inverse.predictions import Predictor
from symbolic_pinn.solver.inverse.reduced import ForwardModel, ReducedFit, with_shifts
from symbolic_pinn.solver.inverse.reweighting import solve_reweighted
from symbolic_pinn.solver.inverse.scans import scanned_starts
from symbolic_pinn.solver.inverse.tuned_starts import tuned_starts
from symbolic_pinn.solver.kernels import ParameterValues, given_functions
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.choice import schemes, with_best_scheme
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.statement import Statement
from symbolic_pinn.solver.spectral.linalg.threads import one_thread
from symbolic_pinn.solver.spectral.scheme import Scheme, Unsupported
from symbolic_pinn.solver.spectral.signs import preferring_positive, steered_positive
from symbolic_pinn.solver.spectral.space.fields import Slab, SpectralFields
from symbolic_pinn.solver.spectral.time.past.channels import remembers
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.solver.spectral.verdict import solve_forward
from symbolic_pinn.symbolic.model import Observation

_FEW_READINGS = 20_000  # the search runs on this many, if there are over twice as many
_AMPLIFIED = 1e5  # the growth of an initial error beyond which single shooting is hopeless
_ALIKE = 0.02  # the relative difference of two predictions from one root
_CLEARLY = 4.0  # a difference in AIC that decides between two fits


class Driver:
    """With `complete`, the initial values that an ODE lacks become unknowns."""

    def __init__(self, form: Form, request: SolveOptions, complete: bool = True) -> None:
        self.given, self.request, self.budget, start = form, request, Budget(request), request.start
        complete = complete and not (start and start.layout.shown == len(start.layout.names))
        self._missing = missing_initial_values(form) if complete and form.observations else []
        if self._missing:
            form = with_initial_unknowns(form, self._missing)
        layout, functions = start.layout if start else form.vector, given_functions(form)
        self.model = conditions_as_readings(form, ParameterValues(form, layout, layout.start(), functions), request.tol)
        self.setting = ParameterValues(self.model, layout, start.parameters if start else layout.start(), functions)
        if form.moving and not form.determined:  # it would stay at its start, and look converged
            raise IllPosedError(
                f"`{form.unknowns[form.moving[0]].name}` places a load or a step, which can be fitted only to "
                "readings and where the conditions alone fix the fields",
                form.unknowns[form.moving[0]].span,
                "state exactly the conditions that the fields need, or spread the load over a narrow Gaussian",
            )

    def solve(self) -> SolveResult:
        if not self.model.determined and any(each.noise for each in self.given.observations):
            return solve_reweighted(
                self.given, self.request, lambda form, request: Driver(form, request, False).solve()
            )
        with _quietly():
            outcome = self._shot() if self._missing else self._solved()
        return with_conditions_checked(self.given, outcome, self.request.tol)

    def _shot(self) -> SolveResult:
        """Single shooting fails where errors in the initial values grow too fast, and then all at once takes over."""
        if self.request.start or self.model.moving or self.model.events or remembers(self.model):
            return self._solved()
        direct = Driver(self.given, self.request, complete=False)
        other = direct.solve() if self._amplifies() else None
        if other and other.fit and other.converged and not other.fit.doubtful:
            return other
        shot = None
        with suppress(NonFiniteError, Undefined):
            shot = self._solved()
        if shot and shot.fit and (self.request.expired or (shot.converged and not shot.fit.doubtful)):
            return shot
        other = other or direct.solve()
        if not (shot and shot.fit and other.fit):
            return other
        margin = _CLEARLY if shot.converged else -_CLEARLY
        return other if other.converged and other.fit.aic < shot.fit.aic - margin else shot

    def _amplifies(self) -> bool:
        """Whether, at the parameters that following the readings gives, the initial values have a huge effect."""
        try:
            parameters = first_estimate(self._all_at_once(), self.setting)
            found = ForwardModel(next(schemes(self.model, self.budget)), self.setting).predict(parameters, True)
        except (Undefined, Unsupported):
            return False
        layout = self.setting.layout
        hidden = slice(layout.shown, len(layout.names))
        size = max(abs(each.values).max() for each in self.model.observations)
        return found is None or bool(abs(found[1][:, hidden] * layout.magnitudes[hidden]).max() > _AMPLIFIED * size)

    def _solved(self) -> SolveResult:
        setting, start, search = self.setting, self.request.start, True
        if not self.model.observations and self.model.determined:
            return self._with_best_scheme(start, lambda scheme: solve_forward(scheme, setting))
        if sum(len(each.values) for each in self.given.observations) > 2 * _FEW_READINGS and not start:
            start = Driver(_thinned(self.given), replace(self.request, keep=None), bool(self._missing)).solve()
            whole = Driver(self.given, replace(self.request, start=start))
            if not whole.model.determined:
                return refitted(whole._all_at_once(), whole.setting, start)
            setting, search = whole.setting, False
        while True:
            result = self._fitted(setting, start, search)
            if not (result.fit and result.fit.unresolved) or self.budget.exhausted:
                return result
            layout, parameters = result.layout.refined(result.fit.unresolved, result.parameters)
            setting, start, search = ParameterValues(self.model, layout, parameters, setting.given), None, False

    def _fitted(self, setting: ParameterValues, start: SolveResult | None, search: bool) -> SolveResult:
        model = self.model
        if not model.determined:
            return solve_joint(self._all_at_once(), setting, self._slabs() if start else ())
        further = partial(self._further_starts, setting) if search else None
        return self._with_best_scheme(start, lambda scheme: ReducedFit(scheme, setting, further).solve())

    def _with_best_scheme(self, start: SolveResult | None, solve: Callable[[Scheme], SolveResult]) -> SolveResult:
        attempt = partial(with_best_scheme, budget=self.budget, start=start, solve=solve)
        return attempt(self.model) if start else preferring_positive(self.model, self.budget, attempt)

    def _further_starts(self, setting: ParameterValues) -> Iterator[list[np.ndarray]]:
        """Starts that the problem's structure suggests, for when the guess leads to no good fit."""
        model = self.model
        tuned = tuned_starts(model, setting)
        yield tuned
        yield scanned_starts(model, setting)
        if len(model.coordinates) == 1 and not (model.moving or model.nonlocal_terms or model.events):
            for parameters in (setting.parameters, *tuned):
                with suppress(Undefined):
                    yield [first_estimate(self._all_at_once(), setting.at(parameters))]

    def _all_at_once(self) -> Discretisation:
        return Discretisation(Statement(self.model, with_data=True), self.budget)

    def _slabs(self) -> Sequence[Slab]:
        start = self.request.start
        return start.fields.slabs if start and isinstance(start.fields, SpectralFields) else ()

    def profile(self, fit: inference.Fit, quantity: Observation, level: float) -> tuple[float, float]:
        read = Predictor([*self.model.observations, quantity], self.request.tol)
        with _quietly():
            predict: inference.Predict
            if self.model.determined:
                forward = ForwardModel(next(schemes(self._as_fitted(), self.budget, self.request.start)), self.setting)
                forward.read, predict = read, forward.predict
            elif any(each.noise for each in self.model.observations):
                fix = "make each missing condition an unknown, or use the standard errors"
                raise UsageError("with this kind of noise, a profile needs conditions that fix the fields", fix=fix)
            else:
                predict = joint_predictions(self._all_at_once(), self.setting, self._slabs()[0], read)
            return inference.profile_interval(predict, read.observations, fit, level, tol=self.request.tol)

    def _as_fitted(self) -> Form:
        """The form steered to positive fields, if that predicts the readings as the fit did."""
        steered, start = steered_positive(self.model), self.request.start
        if steered is self.model or not start:
            return self.model
        forward = ForwardModel(next(schemes(steered, self.budget)), self.setting)
        found, fitted = forward.predict(start.parameters, True), forward.read.of(start.fields, self.setting, False)[0]
        alike = found and np.allclose(found[0], fitted, rtol=0, atol=_ALIKE * abs(fitted).max())
        return steered if alike else self.model

    def predict(self) -> SolveResult:
        """The fields at the parameters of `request.start`, with their sensitivities."""
        if not self.model.determined:
            raise UsageError(
                "the conditions alone do not fix the fields, so these cannot be solved again without the readings",
                fix="make each missing condition an unknown, as in `unknown u0(x)` and `u = u0 at t = 0`",
            )

        def solve(scheme: Scheme) -> SolveResult:
            return with_shifts(scheme, self.setting, solve_forward(scheme, self.setting, self.setting.layout.size > 0))

        with _quietly():
            return self._with_best_scheme(None, solve)


@contextmanager
def _quietly() -> Iterator[None]:
    with one_thread(), np.errstate(all="ignore"):  # trial steps may overflow, and are then rejected
        yield


def _thinned(model: Form) -> Form:
    """A random share of very many readings, on which the search runs."""
    share, rng = _FEW_READINGS / sum(len(each.values) for each in model.observations), np.random.default_rng(0)

    def some(each: Observation) -> Observation:
        count = len(each.values)
        return each.take(np.sort(rng.choice(count, max(int(share * count), min(count, 100)), replace=False)))

    blocks = (replace(b, observation=some(b.observation)) if b.observation else b for b in model.blocks)
    return replace(model, blocks=tuple(blocks))
