"""Maximum likelihood in two stages: a rough search for the basin, then an accurate, reweighted descent."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.inference.combinations import combinations
from symbolic_pinn.inference.descent import Descent, Forward, Predict
from symbolic_pinn.inference.optima import Rivals, rival_note
from symbolic_pinn.inference.posterior import Posterior, reweigh
from symbolic_pinn.inference.readings import Point, Readings, Weights
from symbolic_pinn.inference.result import Fit
from symbolic_pinn.inference.search import Search
from symbolic_pinn.inference.summary import conclude, summarize
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic.model import Observation

_CALLS = 80
_REWEIGHED = 60  # calls after which the weights stay fixed, so that no cycle among them goes on


def fit(
    predict: Predict,
    layout: ParameterVector,
    observations: Sequence[Observation],
    starts: Sequence[np.ndarray],
    *,
    tol: float,
    expired: Callable[[], bool],
    report: Callable[[np.ndarray, float], None] | None = None,
    search: bool = True,
    seed: int = 0,
) -> Fit:
    """The most likely parameters, with their statistics.

    `predict(p, rough)` returns the predictions of all readings and their Jacobian, or None where it fails. Its relative
    error is about `tol`, or 1e-3 when `rough`. `report` is given each better point with its misfit, relative to the
    readings' spread. Without `search`, the best start is only refined. The last call of `predict` need not be at the
    result. Raises NonFiniteError if every call fails.
    """
    readings = Readings.of(observations)
    starts = [np.clip(start, layout.low, layout.high) for start in starts] or [layout.start()]
    if not readings.count:
        return summarize(layout, observations, starts[0], np.zeros(0), None)
    forward = Forward(predict, layout, tol, expired)
    balanced = readings.balanced(layout.size)

    def observe(point: Point) -> None:
        if report:
            report(point.p, math.sqrt(point.cost(balanced) / readings.count))

    searcher = Search(forward, readings, observe, seed)
    rough = searcher.run(starts) if search and layout.size else None
    point = None
    if not (rough and expired()):
        points = filter(None, (forward.at(p, readings, False) for p in ([rough.p] if rough else starts)))
        point = min(points, key=lambda point: point.cost(balanced), default=None)
    if point:
        descent = _break_ties(_refine(forward, readings, point, balanced, observe))
        descent, note = _against_rivals(descent, searcher.ends) if rough else (descent, "")
        return conclude(layout, readings, descent.point, descent.weights, descent.settled, tol).with_rival(note)
    if rough:
        return conclude(layout, readings, rough, reweigh(layout, readings, rough, balanced, tol), False, tol)
    raise NonFiniteError(
        "the equations could not be solved at any value of the unknowns that was tried",
        next((unknown.span for unknown in layout.unknowns), None),
        "give a guess or bounds, as in `unknown k ~ 0.5 in [0, 10]`",
    )


def _refine(
    forward: Forward, readings: Readings, point: Point, weights: Weights, observe: Callable[[Point], None] | None
) -> Descent:
    last = forward.calls + _REWEIGHED

    def update(point: Point, weights: Weights) -> Weights:
        return reweigh(forward.layout, readings, point, weights, forward.tol) if forward.calls < last else weights

    free = np.ones(forward.layout.size, dtype=bool)
    descent = Descent(forward, readings, point, weights, rough=False, free=free, reweigh=update, observe=observe)
    return descent.run(_CALLS)


def _against_rivals(home: Descent, met: Sequence[Point]) -> tuple[Descent, str]:
    """The descent to report, and the note on its rival if it has one."""
    rival = Rivals(home, lambda point: _refine(home.forward, home.readings, point, home.weights, None)).find(met)
    if rival is None:
        return home, ""
    if rival.point.cost(home.weights) < min(home.cost - 4 * home.unit, 0.9 * home.cost) and home.unit > 0.5:
        return rival, ""
    return home, rival_note(home.forward.layout.names, rival.point.p)


def _break_ties(descent: Descent) -> Descent:
    """At a = b, a*b and a + b have the same gradient. A point further along the valley shows which the data fix."""
    forward, readings, p = descent.forward, descent.readings, descent.point.p
    layout = forward.layout
    posterior = Posterior.at(layout, readings, descent.point, descent.weights)
    if all(combination.certain for combination in combinations(layout, p, posterior)) or forward.expired():
        return descent
    direction = posterior.null @ np.sqrt(np.arange(1, 1 + posterior.null.shape[1]))
    reach = abs(direction / descent.chart.widths).max()
    point = forward.at(np.clip(p + 0.137 * direction / reach, layout.low, layout.high), readings, False)
    if point is None:
        return descent
    moved = _refine(forward, readings, point, descent.weights, None)
    return moved if moved.settled and moved.point.cost(descent.weights) < descent.cost + descent.unit else descent
