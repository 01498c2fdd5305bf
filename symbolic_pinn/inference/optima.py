"""Separate minima that fit as well as the estimate, such as two rates that can trade places."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np

from symbolic_pinn.inference.descent import ROUGH, Descent
from symbolic_pinn.inference.posterior import Posterior
from symbolic_pinn.inference.readings import Point

_CALLS = 24
_LEAP = 4.0  # in the logarithms of the unknowns
_TIE = 4.0  # in chi-squared: a 95% interval would hold the rival
_APART = 25.0  # in chi-squared, as the estimate's standard errors would predict it


class Rivals:
    """Looks around the finished descent `home`. `refine` descends accurately from a point."""

    def __init__(self, home: Descent, refine: Callable[[Point], Descent]) -> None:
        self.home, self.refine = home, refine
        self.forward, self.readings, self.p = home.forward, home.readings, home.point.p
        self.layout = home.forward.layout
        self.last = self.forward.calls + _CALLS

    def find(self, met: Sequence[Point]) -> Descent | None:
        """A minimum elsewhere that is as good or better. `met` are the ends of the search's descents."""
        home = self.home
        if self.layout.bases or not home.settled:
            return None
        if Posterior.at(self.layout, self.readings, home.point, home.weights).null.size:
            return None  # a whole valley fits equally well, which has its own note
        for point in self._candidates(met):
            if self._apart(point.p) and self._ties(point, ROUGH) and not self._spent():
                start = self.forward.at(point.p, self.readings, False)
                rival = self.refine(start) if start else None
                if rival and rival.settled and self._apart(rival.point.p) and self._ties(rival.point, self.forward.tol):
                    return rival
        return None

    def _candidates(self, met: Sequence[Point]) -> Iterator[Point]:
        yield from met
        # A PDE is too dear to solve on mere suspicion. Counting coordinates, not seconds, keeps this reproducible.
        if len(self.p) < 2 or len(self.layout.coordinates) > 1:
            return
        for q, held in self._starts():
            allowed = (q >= self.layout.low).all() and (q <= self.layout.high).all()
            if allowed and self._apart(q) and not self._spent() and (point := self.forward.at(q, self.readings, True)):
                yield self._follow(point, held)

    def _starts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Starts, each with the entries to hold at first.

        The two most alike in size are swapped. Then the least determined leaps, as across a fold where rates meet.
        """
        entries, sizes = np.arange(len(self.p)), np.log(np.maximum(abs(self.p), 1e-300))
        i, j = min(combinations(entries, 2), key=lambda pair: np.ptp(sizes[list(pair)]))
        swapped = self.p.copy()
        swapped[[i, j]] = self.p[[j, i]]
        yield swapped, entries < 0
        weakest = np.linalg.svd(self.home.point.system(self.home.weights)[0] * self.p)[2][-1]
        lead = abs(weakest).argmax()
        for sign in (-1, 1):
            yield self.p * np.exp(sign * _LEAP * weakest / weakest[lead]), entries == lead

    def _follow(self, point: Point, held: np.ndarray) -> Point:
        """Descends for as long as each step gains much, and does not just lead back to the estimate."""
        if held.any() and len(held) > 2:
            point = self._rough(point, ~held).run(2).point
        descent = self._rough(point, self.layout.flat)
        while not self._spent() and self._apart(descent.point.p):
            before, step = descent.cost, descent.step(descent.radius)
            homeward = self._distance(descent.chart.move(step)) < 0.25 * self._distance(descent.point.p)
            if homeward or descent.gain(step) < 0.2 * before or descent.run(1).cost > 0.8 * before:
                break
        return descent.point

    def _rough(self, point: Point, free: np.ndarray) -> Descent:
        return Descent(self.forward, self.readings, point, self.home.weights, rough=True, free=free)

    def _distance(self, q: np.ndarray) -> float:
        """In logarithms, but for entries near 0 or of the other sign."""
        small = np.maximum(1e-3 * abs(self.p), 1e-100)
        return float(np.linalg.norm(np.arcsinh(q / small) - np.arcsinh(self.p / small)))

    def _apart(self, q: np.ndarray) -> bool:
        shift = self.home.point.system(self.home.weights)[0] @ (q - self.p)
        return self._distance(q) > 0.04 and bool(shift @ shift > _APART)

    def _ties(self, point: Point, error: float) -> bool:
        """Whether the point is no worse than the estimate, given predictions of this relative error."""
        home = self.home
        blur = error * math.sqrt(self.readings.counts @ (self.readings.spreads / home.weights.levels) ** 2)
        cost = _promise(self._rough(point, self.layout.flat)) if error >= ROUGH else point.cost(home.weights)
        return math.sqrt(max(cost, 0.0)) <= math.sqrt(home.cost + _TIE * max(home.unit, 1.0)) + blur

    def _spent(self) -> bool:
        return self.forward.calls >= self.last or self.forward.expired()


def rival_note(names: Sequence[str], p: np.ndarray) -> str:
    values = ", ".join(f"{name} = {value:.4g}" for name, value in zip(names, p, strict=True))
    return (
        f"a second, separate fit is about as good: {values}; the standard errors do not cover it, "
        "so choose between the two with a guess or bounds"
    )


def _promise(descent: Descent) -> float:
    return descent.cost - descent.gain(descent.step(0.5))
