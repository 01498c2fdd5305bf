"""The error estimate: solve again with richer features on fresh points, and tighten the target until the two agree."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from symbolic_pinn.inference import Fit
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.discretisation import Discretisation
from symbolic_pinn.solver.spectral.options import Spread
from symbolic_pinn.solver.spectral.trajectory import Trajectory
from symbolic_pinn.solver.spectral.undefined import point_text
from symbolic_pinn.symbolic.model import Place

_ROUNDS = 7
_SINGULAR = 1e10
_LEAST_TARGET = 3e-14

_UNSETTLED = "the estimates have not settled. Give guesses or bounds for the unknowns."
_BACKWARD = (
    "the equation runs diffusion backwards, so the least detail grows without bound. "
    "Check its signs, and at which end of time the conditions stand."
)
_NOT_UNIQUE = (
    "the problem has no solution or many, since a shape can be added to the fields that changes no equation or "
    "condition. Add a condition that rules it out, or move off the resonance."
)
_UNBALANCED = (
    "the equations and conditions cannot all hold. "
    "Check that sources and boundary fluxes balance, and that no condition is one too many."
)


@dataclass(frozen=True)
class Pair:
    """Two runs to compare. `fine` is the one returned, and is None where `coarse` already failed.

    `allowance` is the difference that noise in the readings accounts for. `drift` is how far the estimates moved, as
    a multiple of what they may. `floor` is the error that rounding in readings without noise is amplified to.
    """

    coarse: Trajectory
    fine: Trajectory | None
    fit: Fit | None = None
    allowance: float = 0.0
    drift: float = 0.0
    floor: float = 0.0


@dataclass(frozen=True)
class Difference:
    size: float
    field: str
    point: np.ndarray


def gap_between(disc: Discretisation, coarse: Trajectory, fine: Trajectory) -> Difference:
    """The largest L2 difference of a field, relative to that field's standard deviation."""
    fields, spread, rows, anchors = len(disc.model.fields), Spread(), [], []
    for poor, rich in zip(coarse.slabs, fine.slabs, strict=True):
        nodes = disc.sampler.on(rich.elements, rich.basis, Place())
        values, others = (w.values(nodes.points, nodes.elements, w.plain[:fields]).T for w in (rich, poor))
        spread = spread.plus(values, nodes.weights)
        rows.append([np.bincount(nodes.elements, nodes.weights * d**2, len(rich.elements)) for d in values - others])
        anchors.append(rich.elements.anchor)
    squares = np.concatenate(rows, axis=1)
    gaps, deviation, level = np.sqrt(squares.sum(axis=1) / spread.volume), spread.deviation, np.abs(spread.mean)
    # A field that varies by no more than its own error is constant, and is measured against its size.
    sizes = np.maximum(level, 1e-2 * np.maximum(disc.scales.field_scale, fine.parts[-1].local.min(axis=0)[:fields]))
    constant = (deviation <= 2 * gaps) | (deviation <= 1e-12 * sizes)
    relative = gaps / np.where(constant, np.maximum(sizes, deviation), deviation)
    worst = int(np.nan_to_num(relative, nan=np.inf).argmax())
    return Difference(
        float(relative[worst]), disc.model.fields[worst].name, np.concatenate(anchors)[squares[worst].argmax()]
    )


def first_target(disc: Discretisation, tol: float) -> float:
    """In one dimension accuracy costs next to nothing, and errors have a long way to grow."""
    return max(tol * {1: 0.02, 2: 2, 3: 5.0}.get(disc.statement.dimension, 8.0), _LEAST_TARGET)


def converge(disc: Discretisation, attempt: Callable[[float, Pair | None], Pair]) -> SolveResult:
    """`attempt(target, last)` solves to a target score, going on from its last pair."""
    tol = disc.request.tol
    target = first_target(disc, tol)
    stalls = 0
    pair: Pair | None = None
    best: SolveResult | None = None
    for _ in range(_ROUNDS):
        last, pair = pair, attempt(target, pair)
        outcome, excess = _judged(disc, pair)
        stalled = best is not None and 0.8 * best.error_estimate < outcome.error_estimate and pair.drift <= 1
        # Without a march no error is amplified, so a much smaller residual that does not help never will.
        stalls += stalled * (
            3 if last and not disc.statement.march and pair.coarse.score < last.coarse.score / 100 else 1
        )
        if best is None or outcome.converged or outcome.error_estimate <= best.error_estimate:
            best = outcome
            disc.request.offer(best)
        disc.request.report(
            "checking", error=outcome.error_estimate, losses=(pair.fine or pair.coarse).parts[-1].losses
        )
        if outcome.converged or disc.exhausted or target <= _LEAST_TARGET or _hopeless(pair, last, tol) or stalls > 2:
            break
        reached = min(target, pair.coarse.score) if len(pair.coarse.parts) == 1 else target
        least = 1e-3 if disc.statement.dimension < 3 else 0.05  # overshooting is dear in three dimensions
        target = max(reached * min(max(0.4 / excess, least), 0.03 if stalled else 0.4), _LEAST_TARGET)
    assert best
    return best


def _hopeless(pair: Pair, last: Pair | None, tol: float) -> bool:
    """A march may break down through its own errors, so it is tried again for as long as that takes it further."""
    if not pair.coarse.whole:
        return last is not None and pair.coarse.reach < last.coarse.reach + 0.01
    if pair.fine and (pair.fine.parts[0].slack > _SINGULAR or any(part.backward for part in pair.fine.parts)):
        return True
    if pair.floor > tol:
        return True
    flawed = [bool(each and each.fine and _flaw(each.coarse, each.fine, tol)) for each in (pair, last)]
    return bool(pair.coarse.trouble) or all(flawed)


def _judged(disc: Discretisation, pair: Pair) -> tuple[SolveResult, float]:
    """The outcome of a pair, and by what factor it misses."""
    tol, run = disc.request.tol, pair.fine or pair.coarse
    if pair.fine is None:
        estimate = excess = math.inf
        message = _advice(disc, pair.coarse.trouble or "there was no time left to estimate the error")
    elif flaw := _flaw(pair.coarse, pair.fine, tol):
        estimate, excess, message = math.inf, 30.0, f"not converged: {flaw}"
    else:
        gap = gap_between(disc, pair.coarse, pair.fine)
        estimate, excess = _estimate(pair, gap.size, tol, bool(disc.statement.readings))
        place = point_text(disc.model, gap.point)
        where = f"the error of {gap.field} is about {estimate:.1e}, above tol = {tol:g}, and largest near {place}"
        cause = where if excess > pair.drift else "the estimates still depend on the cells"
        cause = f"the readings fix the fields only to about {pair.floor:.0e}" if pair.floor > tol else cause
        excess, message = max(excess, pair.drift), _advice(disc, pair.coarse.trouble or cause)
    converged = excess <= 1 and (pair.fit is None or pair.fit.settled)
    if excess <= 1:
        message = "converged" if converged else f"not converged: {_UNSETTLED}"
    setting = run.parts[-1].setting
    outcome = SolveResult(run.fields(), setting.layout, setting.parameters, converged, estimate, message, pair.fit)
    return replace(outcome, tol=tol), excess


def _estimate(pair: Pair, gap: float, tol: float, by_readings: bool) -> tuple[float, float]:
    """The richer run's error, and by what factor it or the evidence for it misses the tolerance.

    The gap is the poorer run's error. The richer one's is smaller, about as its residual is, except where
    readings stand in for conditions: more features also amplify more of their error.
    """
    assert pair.fine
    poor, rich = (math.hypot(*(part.score for part in run.parts)) for run in (pair.coarse, pair.fine))
    ratio, score = min(max(rich / max(poor, 1e-300), 0.4 if by_readings else 0.03), 0.6), pair.fine.score
    estimate = gap * 1.3 * ratio / (1 - ratio)
    if gap <= pair.allowance:
        gap = estimate = min(gap, score)
    # A slab whose iteration stalled may not have moved, so its agreement says nothing.
    estimate = max(estimate, 1e-15, pair.floor, *(part.score for part in pair.fine.parts if not part.settled))
    bound = max(estimate, gap * min(ratio, 0.5), score / 10)
    return (estimate if bound <= tol else bound), bound / tol


def _flaw(coarse: Trajectory, fine: Trajectory, tol: float) -> str:
    """Why agreement between two runs proves nothing here, if it does not."""
    poor, rich = coarse.parts[0], fine.parts[0]
    if any(part.backward for part in fine.parts):
        return _BACKWARD
    if rich.slack > _SINGULAR or (len(fine.parts) == 1 and rich.slack > max(1e4, 8 * poor.slack)):
        return _NOT_UNIQUE
    return _UNBALANCED if rich.leak > max(tol, 0.7 * poor.leak) else ""


def _advice(disc: Discretisation, trouble: str) -> str:
    if disc.request.expired:
        return f"not converged within max_time: {trouble}. Allow more time, or a larger tol."
    hints = ["check that the problem has exactly one solution", "try a larger tol"]
    if not disc.statement.linear and not disc.statement.march:
        hints.insert(1, "add a `guess` line")
    return f"not converged: {trouble}. {', '.join(hints[:-1]).capitalize()}, or {hints[-1]}."
