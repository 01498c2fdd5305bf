"""Sharing the work among ways of training: the one that is expected to finish soonest goes next."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

from symbolic_pinn.solver.network.problem import Candidate

_LEAST = 0.5  # of the work that a way has had: it is expected to need at least that much more, so others get a share
_LOOKBACK, _SHORTEST = 3.0, 1.5  # the factor in work over which a rate of convergence is measured, and its least
_FIRST_RATE = 2.0  # the power of the work by which an error is taken to fall at least, early on
_RETRIES = 3.0  # the most that a later window is expected to need, over what it has had, since it can be shortened


class Outlook(NamedTuple):
    """What a way says before a piece of work of this `cost`.

    `level` is any measure that falls as its error does, and `excess` is the factor by which the error must still fall.
    A way in windows has finished the share `done` of the time span, and is working on the share up to `reach`.
    """

    cost: float
    level: float = math.nan
    excess: float = math.nan
    done: float = 0.0
    reach: float = 1.0


Progress = Generator[Outlook | Candidate, None, None]


class Way:
    """A way of training, expected to need the work `handicap` at least, and `doubt` times its past work at most.

    An `unsuited` one, as sines are for a singular solution, is always expected to need the most.
    """

    def __init__(self, run: Callable[[], Progress], handicap: float, doubt: float, unsuited: bool = False) -> None:
        self.handicap, self.doubt, self.unsuited = handicap, doubt, unsuited
        self.progress = (progress for _ in [0] for progress in run())  # it does nothing before its first turn
        self.outlook, self.spent = Outlook(0.0), 0.0
        self._began = 0.0  # the work spent before the present window
        self._excess = 1.0  # the last that was known
        self._levels: list[tuple[float, float]] = []  # the work spent on this window, and the level then

    def note(self, outlook: Outlook) -> None:
        if outlook.done != self.outlook.done:
            self._began, self._levels = self.spent, []
        if 0 < outlook.level < math.inf and self.spent > self._began:
            self._levels.append((self.spent - self._began, outlook.level))
            self._excess = outlook.excess
        self.outlook = outlook

    def _rate(self) -> float:
        """The power of the work by which the level has been falling."""
        work, least = self._levels[-1][0], min(level for _, level in self._levels)
        earlier = [entry for entry in self._levels if entry[0] * _LOOKBACK <= work]
        since = earlier or self._levels[:1]
        rate = math.log(min(level for _, level in since) / least) / math.log(max(work / since[-1][0], _SHORTEST))
        return rate if earlier else max(rate, _FIRST_RATE)

    def _remaining(self) -> float:
        """The work to the end, if the rate holds."""
        outlook, work = self.outlook, self.spent - self._began
        growth = math.log(max(1.0, self._excess)) / (self._rate() + 1e-9) if self._levels else 0.0
        more = max(work * math.expm1(min(growth, 100.0)), outlook.cost)
        more = min(more, _RETRIES * (work + outlook.cost)) if outlook.done else more
        return (self.spent + more) / outlook.reach - self.spent

    def claim(self) -> float:
        """The way with the least of this goes next."""
        committed = self.spent + self.outlook.cost
        expected = math.inf if self.unsuited else self._remaining()
        return max(min(expected, self.doubt * committed), _LEAST * committed, self.handicap)
