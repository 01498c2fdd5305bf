"""Profile-likelihood intervals, which stay right where the fit is far from linear (Bates and Watts's profile t)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from symbolic_pinn.errors import UsageError
from symbolic_pinn.inference.descent import Descent, Forward, Predict
from symbolic_pinn.inference.readings import Readings, Weights
from symbolic_pinn.inference.result import Fit, quantile
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic.model import Observation

_EXPANSIONS = 12
_REFINEMENTS = 20


def profile_interval(
    predict: Predict,
    layout: ParameterVector,
    observations: Sequence[Observation],
    fit: Fit,
    name: str,
    level: float = 0.95,
    *,
    tol: float = 1e-6,
) -> tuple[float, float]:
    """The values of one unknown that the data allow, with all others refitted.

    An end is the unknown's bound, or infinite, where the data set no limit, and NaN where the equations could not be
    solved far enough out to find it.
    """
    if name not in fit.estimates:
        raise UsageError(f"{name!r} is not a scalar unknown", fix=f"choose from: {', '.join(layout.names)}")
    estimate = fit.estimates[name]
    if not 0 < estimate.stderr < math.inf:
        return estimate.interval(level)
    target = quantile(level, estimate.freedom)
    forward, readings = Forward(predict, layout, tol, lambda: False), Readings.of(observations)
    ends = []
    for bound in (estimate.low, estimate.high):
        profile = _Profile(forward, readings, fit, layout.names.index(name))
        ends.append(_crossing(profile.excess, estimate.value, bound, target * estimate.stderr, target))
    return ends[0], ends[1]


class _Profile:
    def __init__(self, forward: Forward, readings: Readings, fit: Fit, entry: int) -> None:
        self.forward, self.readings, self.entry = forward, readings, entry
        levels = np.array([fit.noise[group.label] if group.sigma is None else 1.0 for group in readings.groups])
        self.weights = Weights(levels, fit.prior)
        squares = [np.sum(group.in_units(fit.residuals) ** 2) for group in readings.groups]
        self.least = float(squares @ levels**-2.0 + np.sum((fit.prior * fit.parameters) ** 2))
        self.solved = [fit.parameters]
        trace = fit.posterior.root @ fit.posterior.root[entry]
        self.tangent, self.stderr = trace / trace[entry], math.sqrt(trace[entry])

    def excess(self, value: float) -> float:
        """The root of the rise in cost with the entry held at `value`; NaN where the forward model fails."""
        layout = self.forward.layout
        nearest = min(self.solved, key=lambda p: abs(p[self.entry] - value))
        ahead = nearest + self.tangent * (value - nearest[self.entry])
        # Following the correlations helps only while the linear model holds.
        gentle = (abs(ahead - nearest) < 0.5 * abs(nearest)) | ~layout.flat
        start = np.clip(np.where(gentle, ahead, nearest), layout.low, layout.high)
        start[self.entry] = value
        point = self.forward.at(start, self.readings, False)
        if point is None:
            return math.nan
        free = np.arange(layout.size) != self.entry
        descent = Descent(self.forward, self.readings, point, self.weights, rough=False, free=free).run(30)
        self.solved.append(descent.point.p)
        return math.sqrt(max(descent.cost - self.least, 0.0))


def _crossing(excess: Callable[[float], float], value: float, bound: float, stride: float, target: float) -> float:
    """Where `excess` reaches `target`, between `value` and `bound`."""
    inner, below = value, 0.0
    for turn in range(_EXPANSIONS):
        if inner == bound:
            return bound
        outer = bound if stride >= abs(bound - value) else value + math.copysign(stride, bound - value)
        above = excess(outer)
        if not above < 0.998 * target:
            return _refine(excess, (inner, below), (outer, above), bound, target)
        inner, below = outer, above
        stride *= min(1.05 * target / max(above, 1e-9), 10.0) * 1.5**turn
    return bound


def _refine(
    excess: Callable[[float], float],
    inside: tuple[float, float],
    outside: tuple[float, float],
    bound: float,
    target: float,
) -> float:
    (inner, below), (outer, above) = inside, outside
    for turn in range(_REFINEMENTS):
        if abs(above - target) < 2e-3 * target:
            return outer
        share = 0.5 if math.isnan(above) or turn % 3 == 2 else (target - below) / (above - below)
        middle = inner + share * (outer - inner)
        found = excess(middle)
        if found < 0.998 * target:
            inner, below = middle, found
        else:
            outer, above = middle, found
    return outer if outer == bound or not math.isnan(above) else math.nan
