"""Weighted point sets, and the even point sets on the unit cube that they are made from."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_LEAST_SHARE = 0.4  # of an equal share of the points, for a piece however small


class Samples(NamedTuple):
    """(N, d) points, weights that sum to the measure of what they cover, and unit normals on a boundary."""

    points: np.ndarray
    weights: np.ndarray
    normals: np.ndarray | None = None

    @classmethod
    def empty(cls, dimension: int, normals: bool = False) -> "Samples":
        return cls(np.empty((0, dimension)), np.empty(0), np.empty((0, dimension)) if normals else None)

    @classmethod
    def even(cls, points: np.ndarray, measure: float, normals: np.ndarray | None = None) -> "Samples":
        return cls(points, np.full(len(points), measure / max(len(points), 1)), normals)

    def take(self, index: np.ndarray | slice) -> "Samples":
        return Samples(self.points[index], self.weights[index], None if self.normals is None else self.normals[index])

    def join(self, others: Sequence["Samples"]) -> "Samples":
        parts = [part for part in (self, *others) if len(part.weights)] or [self]
        if len(parts) == 1:
            return parts[0]
        normals = [part.normals for part in parts if part.normals is not None]
        return Samples(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate(normals) if len(normals) == len(parts) else None,
        )

    def thinned(self, n: int) -> "Samples":
        """At most n of the points, with the same total weight."""
        if len(self.points) <= n:
            return self
        kept = self.take(((np.arange(n) + 0.5) * len(self.points) / n).astype(int))
        return kept._replace(weights=kept.weights * (self.weights.sum() / kept.weights.sum()))


@lru_cache(maxsize=256)
def gauss(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return (nodes + 1) / 2, weights / 2


@lru_cache(maxsize=128)
def _primes(count: int) -> tuple[int, ...]:
    primes = (p for p in itertools.count(2) if all(p % q for q in range(2, math.isqrt(p) + 1)))
    return tuple(itertools.islice(primes, count))


def halton(n: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Halton points with permuted digits. Every leading run of them is even too.

    `check` samples every domain, and importing `scipy.stats.qmc` would double its time.
    """
    points = np.empty((n, dimension))
    for axis, base in enumerate(_primes(dimension)):
        column, cell = np.zeros(1), 1.0
        while len(column) < n:
            cell /= base
            digits = rng.permutation(base)[: -(-n // len(column))]
            column = (digits[:, None] * cell + column).ravel()
        points[:, axis] = column[:n] + cell * rng.random()
    return points


def hammersley(n: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Points that are more even than Halton's, but only as a whole."""
    if dimension == 0:
        return np.empty((n, 0))
    return np.column_stack([(np.arange(n) + rng.random()) / max(n, 1), halton(n, dimension - 1, rng)])


def share(n: int, measures: np.ndarray) -> np.ndarray:
    """Split n points among pieces by their measure, with a floor so that a small piece is still resolved."""
    wanted = np.maximum(measures / measures.sum(), _LEAST_SHARE / len(measures))
    ends = np.rint(np.cumsum(wanted) / wanted.sum() * max(n - len(measures), 0)).astype(int)
    return 1 + np.diff(ends, prepend=0)
