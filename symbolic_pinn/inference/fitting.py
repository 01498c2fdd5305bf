"""Maximum likelihood in two stages: a rough search for the basin, then an accurate descent."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.inference.covariance import Posterior
from symbolic_pinn.inference.diagnostics import glitch_notes, has_heavy_tails
from symbolic_pinn.inference.identifiability import combinations
from symbolic_pinn.inference.likelihood import Point, Readings, Weights
from symbolic_pinn.inference.multistart import Multistart, search_weights
from symbolic_pinn.inference.noise import freedoms, reweigh
from symbolic_pinn.inference.optima import LocalOptimum, merged
from symbolic_pinn.inference.optimize import ROUGH, Descent, Forward, Predict
from symbolic_pinn.inference.result import Fit, Optimum
from symbolic_pinn.inference.scoring import working_noise
from symbolic_pinn.inference.summary import conclude, summarize
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic.model import Observation

Report = Callable[[np.ndarray, float, Callable[[], Fit]], None]

_CALLS = 100
_REWEIGHED = 60  # calls after which the weights stay fixed, so that no cycle among them goes on
_TIE = 4.0  # in chi-squared: a 95% interval would hold an optimum that is only this much worse
_FLAT = 0.95  # an end that leaves this share of the variance unexplained lies on a plateau, and is no optimum
_GLITCHY = 0.3  # the unexplained share of the variance at which outliers may have decided the basin
_RIVALS = 3  # optima beside the best that are refined, if they might tie with it


def fit(
    predict: Predict,
    layout: ParameterVector,
    observations: Sequence[Observation],
    starts: Sequence[np.ndarray],
    *,
    tol: float,
    expired: Callable[[], bool],
    report: Report | None = None,
    search: bool = True,
    seed: int = 0,
    experiments: int = 1,
    further: Iterable[Sequence[np.ndarray]] = (),
    mirrors: bool = True,
    earlier: Fit | None = None,
) -> Fit:
    """The most likely parameters, with their statistics.

    `predict(p, rough)` returns each of each observation's `outputs` at its points, and their dense or sparse Jacobian,
    or None where it fails. Its relative error is about `tol`, or 1e-3 when `rough`, and it solves `experiments`
    problems. The first start is the guess; `further` sets of them are drawn only while the fit is poor. `mirrors` says
    whether other parameters might predict the same, as when two rates trade places. Without `search`, the best start
    is only refined; what an `earlier` fit found of other optima and of outliers is kept.

    Right after each best prediction so far, `report` is given its parameters, its misfit relative to the readings'
    spread, and a function that summarises it. A fit that has expired ends at the last of these. Raises NonFiniteError
    if every call fails.
    """
    readings = Readings.of(layout, observations, tol)
    starts = [layout.feasible(start) for start in starts] or [layout.start()]
    if not readings.count:
        return summarize(layout, observations, starts[0], np.zeros(0), np.zeros((0, layout.size)))
    record = _Record(readings, report)
    forward = Forward(predict, expired, record)
    multistart = Multistart(forward, readings, experiments, seed, mirrors)
    rough = multistart.run(starts, further) if search and layout.size else None
    point = None
    if not (rough and expired()):
        points = filter(None, (forward.at(p, readings, False) for p in ([rough.p] if rough else starts)))
        point = min(points, key=lambda point: point.cost(search_weights(readings)), default=None)
    if point:
        descent = _break_ties(_refine(forward, readings, point))
        descent, others, note = _against_rivals(descent, [] if layout.bases else multistart.optima)
        if earlier:
            others, note = list(earlier.others), earlier.rival
        glitches = earlier.glitches if earlier else _glitches(forward, readings, descent.point, starts[0])
        if not expired():
            found = conclude(readings, descent.point, descent.weights, descent.settled, glitches=glitches, grows=True)
            return found.with_optima(others, note)
    if record.best:
        return _unsettled(record.best)
    raise NonFiniteError(
        "the equations could not be solved at any value of the unknowns that was tried",
        next((unknown.span for unknown in layout.unknowns), None),
        "give a guess or bounds, as in `unknown k ~ 0.5 in [0, 10]`",
    )


def fit_noise(
    predict: Predict,
    layout: ParameterVector,
    observations: Sequence[Observation],
    p: np.ndarray,
    free: np.ndarray,
    tol: float,
    used_freedom: float,
) -> tuple[Fit, list[np.ndarray]]:
    """Fits the entries `free` alone. Also returns, by observation, the noises that would make least squares agree."""
    readings, forward = Readings.of(layout, observations, tol), Forward(predict, lambda: False)
    if (point := forward.at(p, readings, False)) is None:
        raise NonFiniteError("the likelihood of the readings is not finite", fix="give guesses or bounds")
    if free.any():
        point = Descent(forward, readings, point, readings.profiled(readings.floor), free=free).run(_CALLS).point
    rows = np.ones(len(point.prediction[0]))
    for group, part in zip(readings.groups, point.parts, strict=True):
        if group.likelihood:
            rows[group.rows[0]] = working_noise(group.likelihood, point.prediction[0][group.rows], part.noise)
    starts = np.cumsum([0, *(len(each.values) * len(each.outputs) for each in observations)])
    sigmas = [rows[start : start + len(each.values)] for start, each in zip(starts, observations, strict=False)]
    weights = reweigh(readings, point, reweigh(readings, point, readings.balanced(point)), used_freedom)
    return conclude(readings, point, weights, True, used_freedom), sigmas


class _Record:
    """Keeps the most likely point of all that are evaluated, and reports each new one."""

    def __init__(self, readings: Readings, report: Report | None) -> None:
        self.readings, self.report, self._weights = readings, report, search_weights(readings)
        self.best: Point | None = None

    def __call__(self, seen: Point) -> None:
        point = seen if seen.readings is self.readings else self.readings.linearise(seen.p, seen.prediction)
        if point and (self.best is None or point.cost(self._weights) < self.best.cost(self._weights)):
            self.best = point
            if self.report:
                self.report(point.p, math.sqrt(self.readings.unexplained(point)), partial(_unsettled, point))


def _unsettled(point: Point) -> Fit:
    readings = point.readings
    return conclude(readings, point, reweigh(readings, point, readings.balanced(point)), False)


def _refine(forward: Forward, readings: Readings, point: Point) -> Descent:
    """Noise levels are profiled out, unless that could run away: beside a function, or for a group of few readings."""
    layout, last = readings.layout, forward.calls + _REWEIGHED
    weighed: Point | None = None

    def update(point: Point, weights: Weights) -> Weights:
        nonlocal weighed
        fresh, weighed = point is not weighed and forward.calls < last, point
        return reweigh(readings, point, weights) if fresh else weights

    if layout.bases or (len(readings.groups) > 1 and (readings.counts <= layout.size)[readings.has_level].any()):
        descent = Descent(forward, readings, point, readings.balanced(point), reweigh=update).run(_CALLS)
        point, weights = descent.point, descent.weights
        if layout.bases or (freedoms(readings, point, weights, Posterior.at(readings, point, weights)) < 3).any():
            return descent
    return Descent(forward, readings, point, readings.profiled(readings.floor)).run(_CALLS)


def _against_rivals(home: Descent, met: Sequence[LocalOptimum]) -> tuple[Descent, list[Optimum], str]:
    """The best descent, the other optima, and a note if one of them is about as good."""
    forward, readings, weights = home.forward, home.readings, search_weights(home.readings)
    if readings.layout.bases or not met:
        return home, [], ""
    descents = {LocalOptimum.at(readings, home.point, weights, True): home}
    (first,) = descents
    others = [each for each in met if each.reached and each.unexplained < _FLAT and not first.same_as(each)]
    # Rough predictions add about their own error to the misfit, which may hide a tie.
    bar = math.sqrt(first.unexplained * (1 + 3 * _TIE / readings.count)) + ROUGH
    for each in [each for each in others if math.sqrt(each.unexplained) < bar or each.cost < first.cost + 2 * _TIE][
        :_RIVALS
    ]:
        if not forward.expired() and (point := forward.at(each.p, readings, False)):
            rival = _refine(forward, readings, point)
            others.remove(each)
            found = LocalOptimum.at(readings, rival.point, weights, rival.settled)
            if found.cost < first.cost - 0.01 or not any(found.same_as(known) for known in descents):
                descents[found] = rival
    # A mirror image must be better by more than round-off to displace the optimum that the guess led to.
    best = min(descents, key=lambda each: each.cost - 0.01 * (each is first))
    listed: list[LocalOptimum] = []
    for each in (*descents, *others):
        if each.reached and not best.same_as(each):
            listed = merged(listed, each)
    names = readings.layout.names
    optima = [Optimum(each.log_likelihood, dict(zip(names, each.p.tolist(), strict=True))) for each in listed]
    descent, note = descents[best], ""
    valley = Posterior.at(readings, descent.point, descent.weights).null.size  # which has its own note
    if listed and listed[0].cost < best.cost + _TIE and not valley:
        note = optima[0].as_rival(readings.layout.shown)
    return descent, optima, note


def _glitches(forward: Forward, readings: Readings, point: Point, start: np.ndarray) -> dict[str, str]:
    """Outliers are judged by a robust fit. It also starts from the guess, since they may have led least squares far."""
    if readings.layout.bases or not has_heavy_tails(readings, point):
        return glitch_notes(readings, point)
    robust = readings.robust()
    starts = [robust.linearise(point.p, point.prediction)]
    starts += [forward.at(start, robust, True)] if readings.unexplained(point) > _GLITCHY else []
    ends = [Descent(forward, robust, each, search_weights(robust), rough=True).run(15) for each in starts if each]
    return glitch_notes(readings, point, min(ends, key=lambda end: end.cost).point if ends else None)


def _break_ties(descent: Descent) -> Descent:
    """At a = b, a*b and a + b have the same gradient. A point further along the valley shows which the data fix."""
    forward, readings, p = descent.forward, descent.readings, descent.point.p
    layout, posterior = readings.layout, Posterior.at(readings, descent.point, descent.weights)
    if all(combination.certain for combination in combinations(layout, p, posterior)) or forward.expired():
        return descent
    direction = posterior.null @ np.sqrt(np.arange(1, 1 + posterior.null.shape[1]))
    reach = abs(direction / np.where(p == 0, layout.sizes(p), p))[layout.flat].max()
    point = forward.at(layout.feasible(p + 0.137 * direction / reach), readings, False)
    if point is None:
        return descent
    moved = _refine(forward, readings, point)
    return moved if moved.settled and moved.point.cost(descent.weights) < descent.cost + 1 else descent
