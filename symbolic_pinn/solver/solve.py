"""The whole solve: check the problem, start with the cheap network, and move to the deep one only where needed."""

from __future__ import annotations

from dataclasses import replace

from symbolic_pinn.errors import UsageError
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.symbolic import checks
from symbolic_pinn.symbolic.model import Model, UserFunction

_MOST_AXES = 7  # beyond this, a cell has too many features


def solve(model: Model, request: SolveOptions) -> SolveResult:
    """On Ctrl-C, returns the best outcome so far."""
    checks.check(model)
    try:
        outcome = _deep(model, request) if _needs_deep(model, request) else _either(model, request)
    except KeyboardInterrupt:
        if request.best is None:
            raise
        message = "not converged: interrupted. Resume from the checkpoint to go on."
        outcome = replace(request.best, converged=False, interrupted=True, message=message)
    return replace(outcome, history=request.history, seconds=request.seconds, tol=request.tol)


def _needs_deep(model: Model, request: SolveOptions) -> bool:
    chosen = (request.network, request.steps, request.points, request.weights)
    modules = (entry.function for entry in model.functions if isinstance(entry, UserFunction))
    return (
        any(choice is not None for choice in chosen)
        or request.optimizer in ("adam", "lbfgs")
        or len(model.coordinates) > _MOST_AXES
        or any(p.requires_grad for module in modules for p in getattr(module, "parameters", tuple)())
        or (request.start is not None and request.start.fields.kind == "deep")
    )


def _deep(model: Model, request: SolveOptions) -> SolveResult:
    from symbolic_pinn.solver import network  # torch is slow to import

    def keep(outcome: SolveResult) -> None:
        if request.best is None or outcome.error_estimate <= request.best.error_estimate:
            request.offer(outcome)

    return network.solve(model, replace(request, keep=keep))


def _either(model: Model, request: SolveOptions) -> SolveResult:
    """A GPU starts with the deep network, which can use it. Where that falls short, cells on the CPU take over."""
    if str(request.device or "cpu") == "cpu":
        return _escalated(model, request)
    outcome = _deep(model, request)
    return (
        outcome
        if outcome.converged or request.expired
        else _better(outcome, _escalated(model, replace(request, start=None)))
    )


def _better(*outcomes: SolveResult) -> SolveResult:
    return min(outcomes, key=lambda each: (not each.converged, each.error_estimate))


def _escalated(model: Model, request: SolveOptions) -> SolveResult:
    from symbolic_pinn.solver.spectral.driver import Driver  # SciPy is slow to import

    driver = Driver(model, request)
    try:
        outcome = driver.solve()
    except KeyboardInterrupt:
        request.best = request.best or (driver.disc.draft() if driver.disc.draft else None)
        raise
    # Cells fail by their number in many dimensions, where a deep network may not. Elsewhere the problem is at fault.
    if outcome.converged or request.expired or len(model.coordinates) < 3 or not driver.disc.outgrown:
        return outcome
    return _better(outcome, _deep(model, replace(request, start=None)))


def profile(model: Model, outcome: SolveResult, name: str, level: float) -> tuple[float, float]:
    """The profile-likelihood interval of a scalar unknown."""
    from symbolic_pinn.solver.spectral.driver import Driver

    if outcome.fit is None or not model.observations:
        raise UsageError(f"{name} was not fitted to readings, so it has no likelihood to profile")
    if outcome.fields.kind != "cells":
        raise UsageError("profiles need the default network", fix="solve without network=, optimizer= and device=")
    return Driver(model, SolveOptions(outcome.tol, start=outcome)).profile(outcome.fit, name, level)
