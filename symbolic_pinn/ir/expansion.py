"""The smooth, bounded expansion of an unknown function: a link applied to a sum of products of cosines."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import Polynomial

Orders = tuple[int, ...]

_PADDED = 1.5  # half-width of the cosines' interval when the range is [-1, 1]; their flat ends then lie outside it
_TREND = ((0.4, -math.pi / 2), (0.8, 0.0))  # waves so slow that they act as a slope and a curvature, yet stay bounded
_SIZES, _MANY = {1: 48, 2: 150}, 240  # the terms at first, by the number of arguments
_MOST = 400  # terms, beyond which choosing the prior takes most of a minute
_EXPONENT = 200.0
_CHUNK = 1 << 15


@dataclass(frozen=True)
class Link:
    """Maps the real line into (low, high). `scale` is the function's rough size, or its distance from a bound."""

    low: float
    high: float
    scale: float

    @property
    def linear(self) -> bool:
        return math.isinf(self.low) and math.isinf(self.high)

    def derivative(self, order: int, g: np.ndarray) -> np.ndarray:
        if self.linear:
            return self.scale * g if order == 0 else np.full_like(g, self.scale * (order == 1))
        g = np.clip(g, -_EXPONENT, _EXPONENT)
        if math.isinf(self.high):
            return self.scale * np.exp(g) + (self.low if order == 0 else 0.0)
        if math.isinf(self.low):
            return (self.high if order == 0 else 0.0) - self.scale * np.exp(g)
        shape = _logistic_derivative(order)(1 / (1 + np.exp(-g)))
        return (self.high - self.low) * shape + (self.low if order == 0 else 0.0)

    def inverse(self, value: float) -> float:
        if self.linear:
            return value / self.scale
        if math.isinf(self.high) or math.isinf(self.low):
            return math.log(min(value - self.low, self.high - value) / self.scale)
        return math.log((value - self.low) / (self.high - value))


@cache
def _logistic_derivative(order: int) -> Polynomial:
    """The logistic function's derivative, as a polynomial in the function itself."""
    return _logistic_derivative(order - 1).deriv() * Polynomial([0, 1, -1]) if order else Polynomial([0, 1])


def _waves(count: int, periodic: bool) -> np.ndarray:
    """(count, 2) frequencies and phases along one axis, slowest first."""
    if periodic:
        waves = [(j * math.pi, phase) for j in range(1, count) for phase in (0.0, -math.pi / 2)]
    else:
        waves = [*_TREND, *((j * math.pi / (2 * _PADDED), j * math.pi / 2) for j in range(1, count))]
    return np.array([(0.0, 0.0), *waves][:count])


def _splits(orders: Orders) -> Iterator[tuple[Orders, Orders, int]]:
    """The terms of Leibniz's rule: the orders of each factor, and their multiplicity."""
    for left in itertools.product(*(range(n + 1) for n in orders)):
        right = tuple(n - k for n, k in zip(orders, left, strict=True))
        yield left, right, math.prod(map(math.comb, orders, left))


@dataclass(frozen=True, eq=False)
class CosineExpansion:
    """`ranges` is (arguments, 2). The first coefficient is the constant; doubling appends faster terms."""

    link: Link
    ranges: np.ndarray
    periodic: tuple[bool, ...]
    doublings: int = 0

    @property
    def size(self) -> int:
        return _SIZES.get(len(self.periodic), _MANY) << self.doublings

    @property
    def can_grow(self) -> bool:
        return 2 * self.size <= _MOST

    @cached_property
    def _table(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The waves along each axis, and for each feature the wave that it takes from each."""
        waves = [_waves(self.size, periodic) for periodic in self.periodic]
        picks = np.zeros((1, 0), dtype=int)
        squares = np.zeros(1)
        for axis in waves:
            totals = (squares[:, None] + axis[:, 0] ** 2).ravel()
            slowest = np.argsort(totals.round(9), kind="stable")[: self.size]
            picks, squares = np.column_stack([picks[slowest // self.size], slowest % self.size]), totals[slowest]
        return [axis[: picks[:, i].max() + 1] for i, axis in enumerate(waves)], picks

    @cached_property
    def frequencies(self) -> np.ndarray:
        """(size, arguments) angular frequencies, with each range mapped to [-1, 1]."""
        waves, picks = self._table
        return np.column_stack([axis[picks[:, i], 0] for i, axis in enumerate(waves)])

    @cached_property
    def phases(self) -> np.ndarray:
        """(size, arguments): a feature is the product over its arguments of cos(frequency*argument + phase)."""
        waves, picks = self._table
        return np.column_stack([axis[picks[:, i], 1] for i, axis in enumerate(waves)])

    def features(self, orders: Orders, points: np.ndarray) -> np.ndarray:
        """(N, size) derivatives of the features at (N, arguments) points."""
        waves, picks = self._table
        result = np.ones((len(points), self.size))
        for i, (order, (low, high)) in enumerate(zip(orders, self.ranges, strict=True)):
            rate = waves[i][:, 0] * 2 / (high - low)
            angle = np.outer(points[:, i] - (low + high) / 2, rate) + (waves[i][:, 1] + order * math.pi / 2)
            result *= (rate**order * np.cos(angle))[:, picks[:, i]]
        return result

    def values(self, coefficients: np.ndarray, orders: Sequence[int], *arrays: np.ndarray) -> np.ndarray:
        """A derivative of the function, in the broadcast shape of its arguments."""
        points = _points(arrays)
        result = np.empty(len(points))
        for at in range(0, len(points), _CHUNK):
            result[at : at + _CHUNK] = _Jets(self, coefficients, points[at : at + _CHUNK]).linked(0, tuple(orders))
        return result.reshape(np.broadcast_shapes(*map(np.shape, arrays)))

    def jacobian(self, coefficients: np.ndarray, orders: Sequence[int], *arrays: np.ndarray) -> np.ndarray:
        """(N, size) derivatives of `values` with respect to the coefficients."""
        jets = _Jets(self, coefficients, _points(arrays))
        result = np.zeros((len(jets.points), self.size))
        for left, right, count in _splits(tuple(orders)):
            result += (count * jets.linked(1, left))[:, None] * jets.features(right)
        return result


def _points(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.column_stack([np.ravel(a) for a in np.broadcast_arrays(*arrays)]).astype(float)


class _Jets:
    """Derivatives at one set of points, each computed once."""

    def __init__(self, basis: CosineExpansion, coefficients: np.ndarray, points: np.ndarray) -> None:
        self.basis, self.coefficients, self.points = basis, coefficients, points
        self._features: dict[Orders, np.ndarray] = {}
        self._linked: dict[tuple[int, Orders], np.ndarray] = {}

    def features(self, orders: Orders) -> np.ndarray:
        if orders not in self._features:
            self._features[orders] = self.basis.features(orders, self.points)
        return self._features[orders]

    def linked(self, rank: int, orders: Orders) -> np.ndarray:
        """A derivative, along the arguments, of the link's `rank`-th derivative at the sum of features."""
        if (rank, orders) not in self._linked:
            self._linked[rank, orders] = self._chain(rank, orders)
        return self._linked[rank, orders]

    def _chain(self, rank: int, orders: Orders) -> np.ndarray:
        if not any(orders):
            return self.basis.link.derivative(rank, self.features(orders) @ self.coefficients)
        axis = next(i for i, n in enumerate(orders) if n)
        total = np.zeros(len(self.points))
        for left, right, count in _splits(tuple(n - (i == axis) for i, n in enumerate(orders))):
            inner = self.features(tuple(n + (i == axis) for i, n in enumerate(right))) @ self.coefficients
            total += count * self.linked(rank + 1, left) * inner
        return total
