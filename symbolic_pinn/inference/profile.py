"""Profile-likelihood intervals, which stay right where the fit is far from linear (Bates and Watts, 1988).

Each point of a profile is a fit with one more reading, of the profiled quantity itself. Whatever value that fit gives
the quantity, no other parameters with that value are more likely.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.inference.likelihood import Readings, Weights
from symbolic_pinn.inference.optimize import Descent, Forward, Predict
from symbolic_pinn.inference.result import Fit, quantile
from symbolic_pinn.symbolic.model import Observation

_EXPANSIONS = 12
_REFINEMENTS = 20
_GRIP = 0.02  # the noise of the added reading, as a share of its distance from the estimate
_CLOSE = 2e-3  # of the quantile


def profile_interval(
    predict: Predict, observations: Sequence[Observation], fit: Fit, level: float = 0.95, *, tol: float = 1e-6
) -> tuple[float, float]:
    """The values of one quantity that the data allow, with all unknowns refitted.

    The last observation is that quantity at one point; its value is ignored. An end is a bound, or infinite, where the
    data set no limit, and NaN where the equations could not be solved far enough out to find it.
    """
    lower, upper = (_Profile(predict, observations, fit, level, tol).end(sign) for sign in (-1, 1))
    return lower, upper


class _Profile:
    def __init__(
        self, predict: Predict, observations: Sequence[Observation], fit: Fit, level: float, tol: float
    ) -> None:
        self.observations, self.layout, self.tol = observations, fit.layout, tol
        self.forward, self.readings = Forward(predict, lambda: False), Readings.of(fit.layout, observations[:-1], tol)
        self.centre = self.forward.at(fit.parameters, self.readings, False)
        self.fit, self.level = fit, level

    def end(self, sign: int) -> float:
        if self.centre is None:
            return math.nan
        values, jacobian = self.centre.prediction
        gradient = jacobian[[len(values) - 1]].T @ np.ones(1)
        self.value, stderr = float(values[-1]), float(self.fit.stderr_of(gradient))
        if stderr == 0:
            return self.value
        self._prepare(gradient)
        stride = self.target * stderr if math.isfinite(stderr) else abs(self.value) or 1.0
        inside = (self.value, 0.0)
        for turn in range(_EXPANSIONS):
            aim = self.value + sign * stride
            reached, excess = self._towards(aim)
            if not excess < (1 - _CLOSE) * self.target:
                return self._refine(inside, (aim if math.isnan(excess) else reached, excess))
            if abs(reached - self.value) < 0.5 * stride:  # something other than the data holds it back
                return reached if abs(reached) > 1e-6 * abs(self.value) else 0.0
            inside = (reached, excess)
            stride *= min(1.05 * self.target / max(excess, 1e-9), 10.0) * 1.5**turn
        return sign * math.inf

    def _prepare(self, gradient: np.ndarray) -> None:
        """The weights, and the root of the rise in cost that ends the interval."""
        assert self.centre
        fit, readings = self.fit, self.readings
        scalars = abs(gradient * fit.posterior.units)[: len(fit.freedoms)]
        freedom = float(fit.freedoms[scalars.argmax()]) if scalars.any() else max(fit.freedom, 1.0)
        self.target = quantile(self.level, freedom if readings.fitted.any() else math.inf)
        if self.layout.bases:
            levels = [fit.noise[g.observation.label] if g.has_level else 1.0 for g in readings.groups]
            self.weights = Weights(np.array(levels), fit.prior)
        else:
            self.weights = readings.profiled(readings.floor)
            if readings.fitted.any() and 0 < freedom < math.inf:  # the F test, for a noise that is refitted too
                count = freedom * readings.count / max(fit.freedom, 1.0)
                self.target = math.sqrt(count * math.log1p(self.target**2 / freedom))
        self.solved = [self.centre]

    def _towards(self, aim: float) -> tuple[float, float]:
        """The value reached, and the root of the rise in cost there, which is NaN where the forward model fails."""
        assert self.centre
        sigma = np.array([_GRIP * abs(aim - self.value)])
        pull = replace(self.observations[-1], label="", values=np.array([aim]), sigma=sigma, noise=None)
        extra = Readings.of(self.layout, [*self.observations[:-1], pull], self.tol)
        index = next(i for i, group in enumerate(extra.groups) if group.observation.label == "")
        levels, prior, floors = self.weights.levels, self.weights.prior, self.weights.floors
        weights = Weights(
            np.insert(levels, index, 1.0), prior, floors if floors is None else np.insert(floors, index, 0)
        )
        nearest = min(self.solved, key=lambda point: abs(point.prediction[0][-1] - aim))
        start = extra.linearise(nearest.p, nearest.prediction)
        assert start
        descent = Descent(self.forward, extra, start, weights).run(40)
        point = self.readings.linearise(descent.point.p, descent.point.prediction)
        assert point
        self.solved.append(point)
        excess = math.sqrt(max(point.cost(self.weights) - self.centre.cost(self.weights), 0.0))
        failed = descent.undefined and not descent.settled and excess < self.target
        return float(point.prediction[0][-1]), math.nan if failed else excess

    def _refine(self, inside: tuple[float, float], outside: tuple[float, float]) -> float:
        (inner, below), (outer, above) = inside, outside
        for turn in range(_REFINEMENTS):
            if abs(above - self.target) < _CLOSE * self.target:
                return outer + (inner - outer) * (above - self.target) / (above - below)
            share = 0.5 if math.isnan(above) or turn % 3 == 2 else (self.target - below) / (above - below)
            middle, found = self._towards(aim := inner + share * (outer - inner))
            if found < (1 - _CLOSE) * self.target:
                inner, below = middle, found
            else:
                outer, above = aim if math.isnan(found) else middle, found
        return math.nan if math.isnan(above) else outer
