"""The verdict: solve twice, the second time with a higher degree, and tighten the target until the two agree."""

from __future__ import annotations

import math
from collections.abc import Callable

from symbolic_pinn.ir.features import features_of
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.scheme import ErrorEstimate, Pair, Scheme
from symbolic_pinn.solver.spectral.undefined import point_text

_ROUNDS = 8
_LEAST_TARGET = 3e-14
_AIM = 0.4  # the next round aims at this share of the tolerance
_STALLED, _MOST_STALLS = 0.8, 2  # a round that leaves this share of the error has stalled
_AFTER_STALL = 0.03  # the least that the target is tightened by then
_FURTHER = 0.01  # a run that broke down is tried again while it gets this much further
_LOOSE = 1e-3  # and while its target is above this, at which an undershoot alone may blow up
_TOO_THIN = "a given term has a slanted or curved feature that is too thin to follow. Widen it."
_UNSETTLED = "the estimates have not settled. Give guesses or bounds for the unknowns."


def solve_forward(scheme: Scheme, setting: ParameterValues, sensitivities: bool = False) -> SolveResult:
    """The judged fields for given parameters."""

    def attempt(target: float, last: Pair | None) -> Pair:
        coarse = scheme.solve(setting, target)
        return Pair(coarse, scheme.enriched(coarse, target, sensitivities))

    return converge(scheme, attempt)


def converge(scheme: Scheme, attempt: Callable[[float, Pair | None], Pair]) -> SolveResult:
    """`attempt(target, last)` solves to a target score, going on from its last pair."""
    request = scheme.budget.request
    target, stalls = max(scheme.first_target(request.tol), _LEAST_TARGET), 0
    pair: Pair | None = None
    best: SolveResult | None = None
    flawed = False
    for _ in range(_ROUNDS):
        last, pair = pair, attempt(target, pair)
        found = scheme.estimate(pair) if pair.fine else ErrorEstimate(math.inf, math.inf)
        outcome, excess = _judged(scheme, pair, found), max(found.excess, pair.drift)
        stalled = best is not None and _STALLED * best.error_estimate < outcome.error_estimate and pair.drift <= 1
        # Where no error is amplified, a much smaller residual that does not help never will.
        futile = last and not scheme.evolves and pair.coarse.score < last.coarse.score / 100
        stalls += stalled * (_MOST_STALLS + 1 if futile else 1)
        # A later, finer solve voids an earlier estimate, unless it merely ran out of time.
        if best is None or pair.fine or not (scheme.budget.exhausted or last and last.fine):
            best = outcome
        elif not best.converged:
            best.message = _advice(scheme, best.message.partition(": ")[2].rpartition(". ")[0] or pair.coarse.trouble)
        request.offer(best)
        request.report("checking", error=outcome.error_estimate, losses=(pair.fine or pair.coarse).losses)
        hopeless = found.final or (flawed and bool(found.flaw)) or pair.floor > request.tol
        if (
            outcome.converged
            or _TOO_THIN in outcome.message
            or hopeless
            or _broke_down(pair, last, target)
            or scheme.budget.exhausted
            or target <= _LEAST_TARGET
            or stalls > _MOST_STALLS
        ):
            break
        factor = min(_AIM / excess, _AFTER_STALL if stalled else _AIM)
        target, flawed = max(scheme.tightened(target, pair.coarse, factor), _LEAST_TARGET), bool(found.flaw)
    assert best
    return best


def _broke_down(pair: Pair, last: Pair | None, target: float) -> bool:
    """A run may break down through its own errors, so it is tried again for as long as that takes it further."""
    if pair.coarse.reach < 1:
        return last is not None and pair.coarse.reach < last.coarse.reach + _FURTHER and target < _LOOSE
    return bool(pair.coarse.trouble)


def _judged(scheme: Scheme, pair: Pair, found: ErrorEstimate) -> SolveResult:
    tol, run = scheme.budget.request.tol, pair.returned or pair.fine or pair.coarse
    accurate = max(found.excess, pair.drift) <= 1
    converged = accurate and run.reach == 1 and (pair.fit is None or pair.fit.settled)
    if accurate and not scheme.budget.exhausted or converged:
        message = "converged" if converged else f"not converged: {_UNSETTLED}"
    elif found.flaw:
        message = f"not converged: {found.flaw}"
    else:
        message = _advice(scheme, _cause(scheme, pair, found))
    setting = run.setting
    if converged and not features_of(scheme.form)(setting.scalars, setting.given).complete:
        converged, message = False, f"not converged: {_TOO_THIN}"
    return SolveResult(
        run.fields(), setting.layout, setting.parameters, converged, found.error, message, pair.fit, tol=tol
    )


def _cause(scheme: Scheme, pair: Pair, found: ErrorEstimate) -> str:
    tol = scheme.budget.request.tol
    if scheme.budget.exhausted and found.point is None:
        done = f"the run had covered {pair.coarse.reach:.0%} of the time span"
        return done if scheme.evolves and pair.coarse.reach < 1 else "the error had not been estimated yet"
    if pair.coarse.trouble and not scheme.budget.exhausted or found.point is None:
        return pair.coarse.trouble or "a solve of higher degree broke down, so the error is unknown"
    if pair.floor > tol:
        return f"the readings fix the fields only to about {pair.floor:.0e}"
    if found.excess <= max(pair.drift, 1):
        return "the estimates had not settled"
    place = point_text(scheme.form, found.point)
    return f"the error of {found.field} is about {found.error:.1e}, and largest near {place}"


def _advice(scheme: Scheme, cause: str) -> str:
    if scheme.budget.request.expired:
        return f"not converged within max_time: {cause}. Allow more time, or a larger tol."
    if scheme.budget.exhausted:
        return f"not converged within the default limit on work: {cause}. Give a max_time, or a larger tol."
    guess = ", add a `guess` line" * (not scheme.evolves)
    return f"not converged: {cause}. Check that the problem has exactly one solution{guess}, or try a larger tol."
