"""The work that a solve may spend. It is counted in operations, so that a seed gives one answer on any machine."""

from __future__ import annotations

import math

from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.result import SolveOptions

SECOND = 4e10  # the operations that one core does in about a second
_ALLOWANCE = 120 * SECOND  # without max_time or steps
_PER_ENTRY = 250  # for an entry of a Jacobian
_PER_WEIGHT = 40  # for each weight at each row, in a pass with derivatives
_PER_CALL = 2e8  # for the Python around one linearisation


class Exhausted(Exception):
    """The next piece of work does not fit into what is left."""


def cost_of_step(rows: int, columns: int) -> float:
    """Of forming a Jacobian and its smaller Gram matrix, and of factorising that."""
    least = min(rows, columns)
    return rows * columns * (1.1 * least + _PER_ENTRY) + cost_of_factoring(least) + _PER_CALL


def cost_of_factoring(size: int) -> float:
    """By Cholesky's method."""
    return 0.4 * size**3


def cost_of_residuals(rows: int, weights: int) -> float:
    """Of one pass through a deep network."""
    return rows * weights * _PER_WEIGHT + _PER_CALL / 4


def cost_of_draws(places: int, shaped: bool) -> float:
    """Of finding new points on some places, and tracing a network on them."""
    return places * _PER_CALL * (4 if shaped else 1)


class WorkBudget:
    """`reserve` is kept back for judging the last iterate. `scale` multiplies the default allowance."""

    def __init__(self, request: SolveOptions, scale: float) -> None:
        self.request, self.began = request, request.seconds
        limited = request.max_time is not None or request.steps is not None
        self.allowance = math.inf if limited else scale * _ALLOWANCE
        self.work, self.steps, self.reserve, self.ran_out = 0.0, 0, 0.0, ""

    def spend(self, operations: float, steps: int = 0) -> None:
        """Call it before the work, in every process alike."""
        request = self.request
        if steps and self.steps >= (request.steps or math.inf):
            self._stop("steps")
        if self.work + operations + self.reserve > self.allowance:
            self._stop("work")
        if request.max_time is not None:
            pace = (request.seconds - self.began + 0.1) / (self.work + 0.1 * SECOND)
            if distributed.anyone(request.seconds + pace * (operations + self.reserve) > request.max_time):
                self._stop("time")
        self.work += operations
        self.steps += steps

    def check(self) -> None:
        """Within a piece of work, in case the machine has slowed down. Processes could not agree on this."""
        request = self.request
        if request.max_time is not None and distributed.size() == 1 and request.seconds > request.max_time + 0.3:
            self._stop("time")

    def _stop(self, what: str) -> None:
        self.ran_out = what
        raise Exhausted

    @property
    def fraction(self) -> float:
        request = self.request
        spent = request.seconds / request.max_time if request.max_time else self.work / self.allowance
        return min(max(spent, self.steps / (request.steps or math.inf)), 1.0)
