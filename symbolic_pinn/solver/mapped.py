"""Problems with infinite, moving or unknown ends, solved on a reference box by any method.

An infinite interval is cut off ever farther out, until the solution has come to rest, or to a straight line, over the
outer third of it. What it still varies there bounds the effect of the cut, and is part of the error estimate.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from symbolic_pinn.solver.chart import Chart
from symbolic_pinn.solver.far_field import FarEnd, centre_of, surveyed_chart, with_profiles
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.symbolic.model import Model
from symbolic_pinn.symbolic.passes.mapping import rewindowed
from symbolic_pinn.symbolic.passes.thin_start import thin_axes
from symbolic_pinn.symbolic.scaling.windows import has_tails

Solver = Callable[[Model, SolveOptions], SolveResult]

_GAP = 0.02  # times the tolerance, in windows: the thickness from which a layer that has none starts
_SHARE = 0.4  # of the tolerance, for the solve on the reference box
_SAFETY = 3.0  # the cut's effect over the variation before it, for a decay as slow as 1/sqrt(x)
_DECAY = 11.0  # the e-folds that a first window leaves before its outer third
_ROUNDS = 8
_WIDER, _FARTHER = 2.5, 1e4  # the factors by which a window and a tail grow
_FARTHEST = 1e15  # in windows


def solve_mapped(model: Model, request: SolveOptions, solve: Solver, modal: bool) -> SolveResult:
    """`solve` takes a model without mapped coordinates and, if it is `modal`, with all its modes at once."""
    start = request.start
    chart = start.chart if start and start.chart else Chart(_opened(model, request.tol), modal)
    infinite = any(c.infinite for c in model.coordinates)
    tol, earlier = (
        request.tol * (_SHARE if infinite else 0.9 if model.mapped else 1.0),
        list[dict[tuple[int, int], FarEnd]](),
    )
    outcome: SolveResult
    for _ in range(_ROUNDS):
        inner = solve(chart.reference, replace(request, tol=tol, start=start, keep=_keeper(request, chart), best=None))
        if not model.mapped:
            return replace(inner, chart=chart)
        chart, ends, factor = surveyed_chart(chart, inner)
        cut = _SAFETY * max((end.variation for end in ends.values()), default=0.0)
        gap = max(c.gap / (c.high - c.low) for c in chart.model.coordinates if c.mapped)
        error = math.hypot(factor * inner.error_estimate, cut, gap)
        if earlier and earlier[-1] and not inner.error_estimate < 1e-2 and not inner.interrupted:
            break  # the last solve says more about the cause
        outcome = replace(inner, chart=chart, error_estimate=error, tol=request.tol)
        if not inner.converged and (inner.interrupted or not inner.error_estimate < 1e-2 or cut <= request.tol):
            return outcome
        if error <= request.tol:
            return outcome
        least = max(request.tol / 2, _SAFETY * factor * inner.error_estimate)  # less may be the solve's own error
        unsettled = {key: end for key, end in ends.items() if _SAFETY * end.variation > least}
        outcome = replace(outcome, converged=False, message=_message(chart.model, unsettled, error))
        wider = _widened(chart.model, unsettled, earlier)
        if wider is None or request.expired:
            break
        earlier.append(unsettled)
        tol = max(min(tol * _SHARE, request.tol * _SHARE / factor), 1e-13) if not unsettled else tol
        chart, start = Chart(_from_estimates(with_profiles(wider, chart, inner), inner), chart.modal), None
    return outcome


def _opened(model: Model, tol: float) -> Model:
    """The model with the windows and the first thickness that a tolerance calls for."""
    thin, coordinates = thin_axes(model), list(model.coordinates)
    wider = max(1.0, math.log(30 / tol) / _DECAY)
    for axis, c in enumerate(model.coordinates):
        if c.infinite:
            low, high = (centre_of(c) + wider * (end - centre_of(c)) for end in (c.low, c.high))
            coordinates[axis] = replace(c, low=low, high=high)
        elif axis in thin:
            coordinates[axis] = replace(c, gap=_GAP * tol * (c.high - c.low))
    return rewindowed(model, coordinates) if model.mapped else model


def _keeper(request: SolveOptions, chart: Chart) -> Callable[[SolveResult], None]:
    message = "not converged: the solve was still under way. Resume from the checkpoint to go on."
    return lambda inner: request.offer(replace(inner, chart=chart, converged=False, message=message, tol=request.tol))


def _from_estimates(model: Model, outcome: SolveResult) -> Model:
    """The model with each unknown that has no prior starting from its estimate."""
    found = outcome.fit.estimates if outcome.fit else {}
    unknowns = (
        replace(u, guess=found[u.name].value)
        if u.name in found and u.deviation is None and u.low < found[u.name].value < u.high
        else u
        for u in model.unknowns
    )
    return replace(model, unknowns=tuple(unknowns))


def _message(model: Model, unsettled: dict[tuple[int, int], FarEnd], error: float) -> str:
    if not unsettled:
        return f"not converged: the estimated error is {error:.1e} where the solution varies."
    (axis, side), end = max(unsettled.items(), key=lambda item: item[1].variation)
    c = model.coordinates[axis]
    advice = (
        "There may be fewer bound states than modes."
        if model.spectrum
        else "Check the conditions there, or use a finite interval."
    )
    return (
        f"not converged: {end.field} does not come to a limit or to a straight line as {c.name} goes to "
        f"{('-inf', 'inf')[side]}; it still varies by {end.variation:.1e} of its spread near {c.name} = "
        f"{(c.low - c.tails[0], c.high + c.tails[1])[side]:.3g}. {advice}"
    )


def _widened(
    model: Model, unsettled: dict[tuple[int, int], FarEnd], earlier: list[dict[tuple[int, int], FarEnd]]
) -> Model | None:
    """The model cut off farther out; None where that has stopped helping."""
    coordinates = list(model.coordinates)
    for (axis, side), end in unsettled.items():
        c, old = coordinates[axis], model.coordinates[axis]
        past = [each[axis, side].variation for each in earlier if (axis, side) in each]
        width, tails = old.high - old.low, list(c.tails)
        if (len(past) > 2 and end.variation > past[-3] / 2) or tails[side] > _FARTHEST * width / _FARTHER:
            return None
        slow = bool(past) and end.variation > past[-1] / _WIDER**5
        if not end.oscillates and has_tails(model, axis) and (tails[side] or slow):
            tails[side] = _FARTHER * (tails[side] or width)
            coordinates[axis] = replace(c, tails=(tails[0], tails[1]))
        else:
            step = (_WIDER ** (1 + (slow and not end.oscillates)) - 1) * abs((old.low, old.high)[side] - centre_of(old))
            coordinates[axis] = replace(c, high=c.high + step) if side else replace(c, low=c.low - step)
    return rewindowed(model, coordinates)
