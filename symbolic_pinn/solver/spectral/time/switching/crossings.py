"""Functions of the fields along a step, as Chebyshev series, and where they first leave given bounds.

The extrema of a series show a level that only touches a bound between two samples.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev
from scipy.optimize import brentq

from symbolic_pinn.solver.spectral.hidden import Stretches, may_hide
from symbolic_pinn.symbolic.features import bands

_DEGREE = 32
SHARES = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2  # of a step, where its functions are sampled
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(2 * SHARES - 1, _DEGREE)).T
_BULGE = (np.pi * np.arange(_DEGREE + 1) / _DEGREE) ** 2 / 8  # how far each term can stray between two samples
_NEGLIGIBLE = 1e-14  # a term's share of the largest
_HUGE = 1e200
_ZOOMS = 8  # into the part of a step where a narrow feature begins


class Series:
    """Rows of (rows, SHARES) samples. `tails` show how well they are resolved; `low` and `high` bound them."""

    def __init__(self, samples: np.ndarray) -> None:
        self.samples = samples
        self.terms = (samples - samples[:, :1]) @ _TO_SERIES
        sizes = np.abs(self.terms)
        self.tails, bulges = sizes[:, -4:].sum(axis=1), sizes @ _BULGE
        self.low, self.high = samples.min(axis=1) - bulges, samples.max(axis=1) + bulges

    def _chopped(self, row: int) -> np.ndarray:
        terms = self.terms[row]
        kept = np.flatnonzero(np.abs(terms) > _NEGLIGIBLE * np.abs(self.samples[row]).max())
        return terms[: kept[-1] + 1 if len(kept) else 1]

    def function(self, row: int) -> Callable[[np.ndarray | float], np.ndarray]:
        terms, degrees, first = self.terms[row], np.arange(_DEGREE + 1), self.samples[row, 0]
        return lambda shares: first + np.cos(np.multiply.outer(np.arccos(2 * np.asarray(shares) - 1), degrees)) @ terms

    def slope(self, row: int, share: float) -> float:
        return float(2 * chebyshev.chebval(2 * share - 1, chebyshev.chebder(self._chopped(row))))

    def outline(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Shares between which the row is monotonic, and its values there."""
        roots = chebyshev.chebroots(chebyshev.chebder(self._chopped(row)))
        extrema = (roots.real[(np.abs(roots.real) < 1) & (np.abs(roots.imag) < 0.1)] + 1) / 2
        order = np.argsort(shares := np.append(SHARES, extrema))
        return shares[order], np.append(self.samples[row], self.function(row)(extrema))[order]

    def exit(self, row: int, bound: float, upwards: bool, noise: float, slack: float) -> float:
        """The share at which a row passes a bound by more than `noise`; infinite if it never does.

        It is 0 for a row that starts more than `slack` outside, or that leaves without ever having been clearly inside.
        """
        sign = -1.0 if upwards else 1.0
        if (first := sign * (self.samples[row, 0] - bound)) < -slack:
            return 0.0
        shares, values = self.outline(row)
        margins = sign * (values - bound)
        if not len(outside := np.flatnonzero(margins < min(first, 0.0) - noise)):
            return math.inf
        if not (margins[: outside[0]] > noise).any():
            return 0.0
        last, function = np.flatnonzero(margins[: outside[0]] > 0)[-1], self.function(row)
        low, high = shares[last : last + 2]
        if (function(low) - bound) * (function(high) - bound) >= 0:
            return float(high)
        return brentq(lambda share: float(function(share)) - bound, low, high, xtol=1e-17)

    def clear_share(self, row: int, function: bands.Watched, stretches: Stretches) -> float:
        """The share of the step in which a function's argument passes no feature that is too narrow for the stages."""
        hides = partial(may_hide, function, stretches)
        values = self.samples[row]
        if not (np.abs(values) < _HUGE).all():  # as the logarithm of a field that starts at 0
            shares, along = SHARES, None
        elif (
            function.profile != "pole"
            and not hides(self.low[row], self.high[row])
            or (
                function.profile == "pole"
                and self.low[row] * self.high[row] > 0
                and not hides(self.low[row], self.high[row])
            )
        ):
            return 1.0
        else:
            (shares, values), along = self.outline(row), self.function(row)
        low = high = values[0]
        for _ in range(_ZOOMS):
            lows, highs = np.fmin.accumulate(np.fmin(values, low)), np.fmax.accumulate(np.fmax(values, high))
            if not (hidden := hides(lows, highs))[1:].any():
                return float(shares[-1])
            index = 1 + int(hidden[1:].argmax())
            if along is None or shares[index] - shares[index - 1] < 1e-9 * shares[index]:
                break
            low, high, shares = lows[index - 1], highs[index - 1], np.linspace(shares[index - 1], shares[index], 33)
            values, index = along(shares), 1
        return float(shares[index - 1] or shares[index])
