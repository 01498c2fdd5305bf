"""The whole solve: check the problem, build its form, and pick the method."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.build import build
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.jumps import refuse_fitted_jumps
from symbolic_pinn.ir.orthogonality import refuse_varying_eigenvalue
from symbolic_pinn.ir.sliding import refuse_events, refuse_sliding
from symbolic_pinn.solver.kernels import given_functions
from symbolic_pinn.solver.mapped import solve_mapped
from symbolic_pinn.solver.mode_order import with_mode_guesses, with_order_checked
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.solver.roots import allowing_exhaustion, as_solved
from symbolic_pinn.symbolic import checks
from symbolic_pinn.symbolic.checks.posedness import Analysis
from symbolic_pinn.symbolic.model import Context, Model, Observation, UserFunction

if TYPE_CHECKING:
    from symbolic_pinn.solver.family.driver import FamilyDriver
    from symbolic_pinn.solver.spectral.driver import Driver

_MOST_RANGES = 3  # continuous parameters; beyond this, interpolation takes thousands of solves
_MOST_AXES = 7  # beyond this, an element has too many basis functions


def solve(model: Model, request: SolveOptions) -> SolveResult:
    """On Ctrl-C, returns the best result so far."""
    analysis = checks.check(model)
    if model.mapped or model.spectrum:
        modal = model.spectrum is not None and _method(model, request) == "spectral"
        inner = _train_modes if model.spectrum and not modal else _solve
        return solve_mapped(model, request, partial(inner, analysis=analysis), modal)
    return _solve(model, request, analysis)


def _train_modes(model: Model, request: SolveOptions, analysis: Analysis) -> SolveResult:
    refuse_varying_eigenvalue(model)
    return with_order_checked(model, _solve(with_mode_guesses(model), request, analysis))


def _solve(model: Model, request: SolveOptions, analysis: Analysis) -> SolveResult:
    form = build(model, given_functions(model), analysis)
    network = _method(form, request) == "network"

    def solved(own: Model) -> SolveResult:
        stated = form if own is model else build(own, given_functions(own), analysis)
        return (_network if network else _spectral)(stated, request)

    try:
        outcome = allowing_exhaustion(model, request, solved, network)
    except KeyboardInterrupt:
        if request.best is None:
            raise
        message = "not converged: interrupted. Resume from the checkpoint to go on."
        outcome = replace(request.best, converged=False, interrupted=True, message=message)
    return replace(outcome, history=request.history, seconds=request.seconds, tol=request.tol)


def profile(model: Model, outcome: SolveResult, quantity: Observation, level: float) -> tuple[float, float]:
    """The profile-likelihood interval of an expression at one point."""
    if outcome.fit is None or not outcome.fit.residuals.size:
        raise UsageError(f"{quantity.label} was not fitted to readings, so it has no likelihood to profile")
    solved, stated = (outcome.chart.reference, outcome.chart.model) if outcome.chart else (model, model)
    solved = as_solved(solved, outcome)
    form = build(solved, given_functions(solved), checks.check(stated))
    if outcome.chart:
        form, quantity = outcome.chart.with_reading(form, quantity)
    if outcome.method == "network":
        from symbolic_pinn.solver import network

        return network.profile(form, outcome, quantity, level)
    return _driver(form, SolveOptions(outcome.tol, start=outcome)).profile(outcome.fit, quantity, level)


def predict(model: Model, request: SolveOptions) -> SolveResult:
    """The fields at the parameters of `request.start`, whose fit they carry."""
    start = request.start
    assert start

    def forward(plain: Model, options: SolveOptions) -> SolveResult:
        return allowing_exhaustion(plain, options, partial(predicted, options=options))

    def predicted(plain: Model, options: SolveOptions) -> SolveResult:
        form = build(plain, given_functions(plain), analysis)
        if reason := _reason_for_network(form, SolveOptions()):
            raise UsageError(f"a prediction needs the spectral solver, which cannot be used with {reason}")
        if not (plain.observations or analysis.gaps or analysis.spare or analysis.surplus):
            form = replace(form, determined=True)  # a new experiment has no readings, and needs none
        return _driver(form, replace(options, start=start)).predict()

    analysis = checks.check(model, readings=False)
    if model.mapped or model.spectrum:
        outcome = solve_mapped(model, replace(request, start=None), forward, modal=model.spectrum is not None)
    else:
        outcome = forward(model, request)
    return replace(outcome, fit=start.fit, history=request.history, seconds=request.seconds, tol=request.tol)


def _method(form: Context, request: SolveOptions) -> str:
    reason = _reason_for_network(form, request)
    if request.method == "spectral" and reason:
        raise UsageError(f'method="spectral" cannot be used with {reason}', fix='pass method="network"')
    ranges = sum(not form.coordinates[axis].values for axis in form.parameters)
    own = len(form.coordinates) - len(form.parameters)
    # Readings can stand in for the conditions of several experiments only where those are initial values of an ODE.
    joint = isinstance(form, Form) and form.members and form.members.measured and not form.determined
    many = request.method == "auto" and not request.start and (ranges > _MOST_RANGES or (joint and (own > 1 or ranges)))
    return "network" if reason or many or request.method == "network" else "spectral"


def _reason_for_network(form: Context, request: SolveOptions) -> str:
    """What only a network can serve, if anything."""
    modules = (entry.function for entry in form.functions if isinstance(entry, UserFunction))
    reasons = {
        **{f"{name}=": getattr(request, name) is not None for name in ("network", "steps", "points", "weights")},
        f"optimizer={request.optimizer!r}": request.optimizer in ("adam", "lbfgs"),
        f"more than {_MOST_AXES} coordinates": len(form.coordinates) - len(form.parameters) > _MOST_AXES,
        "trainable functions=": any(p.requires_grad for m in modules for p in getattr(m, "parameters", tuple)()),
        "a network to resume from": request.start is not None and request.start.method == "network",
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _network(form: Form, request: SolveOptions) -> SolveResult:
    from symbolic_pinn.solver import network  # torch is slow to import
    from symbolic_pinn.solver.inverse.reweighting import solve_reweighted

    def keep(outcome: SolveResult) -> None:
        if request.best is None or outcome.error_estimate <= request.best.error_estimate:
            request.offer(outcome)

    if request.start is not None and request.start.method != "network":
        raise UsageError("a network cannot resume from a spectral solution", fix="solve afresh, without resuming")
    refuse_events(form)
    refuse_sliding(form)
    refuse_fitted_jumps(form, form.expressions)
    return solve_reweighted(form, replace(request, keep=keep), network.solve)


def _driver(form: Form, request: SolveOptions) -> Driver | FamilyDriver:
    from symbolic_pinn.solver.family.driver import FamilyDriver  # SciPy is slow to import
    from symbolic_pinn.solver.spectral.driver import Driver

    return FamilyDriver(form, request, _spectral) if form.members else Driver(form, request)


def _spectral(form: Form, request: SolveOptions) -> SolveResult:
    if request.device is not None:
        from symbolic_pinn.solver.network.choices import device_of

        device_of(request.device)  # refuses a device that does not exist
    driver = _driver(form, request)
    try:
        return driver.solve()
    except KeyboardInterrupt:
        request.best = request.best or (driver.budget.draft() if driver.budget.draft else None)
        raise
