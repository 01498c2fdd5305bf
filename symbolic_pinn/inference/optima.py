"""The distinct local optima that a search meets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from symbolic_pinn.inference.likelihood import Point, Readings, Weights
from symbolic_pinn.inference.linalg import Matrix

_APART = 25.0  # in chi-squared, as the standard errors would predict it
_ALIKE = 0.04  # the relative difference below which two values of an unknown are the same


@dataclass(frozen=True, eq=False)
class LocalOptimum:
    """The end of `visits` descents. `matrix` is its weighted Jacobian. One that is not `reached` was still falling."""

    p: np.ndarray
    cost: float
    log_likelihood: float
    unexplained: float
    matrix: Matrix
    reached: bool
    visits: int = 1

    @classmethod
    def at(cls, readings: Readings, point: Point, weights: Weights, reached: bool) -> LocalOptimum:
        unit = max(point.chi_squared(weights) / readings.count, 1.0)
        matrix, likelihood = point.system(weights)[0] / np.sqrt(unit), readings.log_likelihood(point)
        return cls(point.p, point.cost(weights), likelihood, readings.unexplained(point), matrix, reached)

    def same_as(self, other: LocalOptimum) -> bool:
        """Whether the standard errors of either cover the other, along a straight line or one in the logarithms."""
        if (abs(self.p - other.p) <= _ALIKE * abs(self.p)).all():
            return True
        for here, there in ((self, other), (other, self)):
            with np.errstate(all="ignore"):
                factors = here.p * np.log(there.p / here.p)
            for move in (there.p - here.p, np.where(np.isfinite(factors), factors, there.p - here.p)):
                if np.sum((here.matrix @ move) ** 2) < _APART and here.cost < there.cost + 1:
                    return True
        return False


def merged(optima: Sequence[LocalOptimum], new: LocalOptimum) -> list[LocalOptimum]:
    """The optima with one more, best first."""
    same = [each for each in optima if each.same_as(new)]
    joined = replace(min([*same, new], key=_cost), visits=sum(each.visits for each in (*same, new)))
    return sorted([*(each for each in optima if each not in same), joined], key=_cost)


def _cost(optimum: LocalOptimum) -> float:
    return optimum.cost
