"""Which derivatives a forward pass carries, and the product and chain rules between them."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

Derivative = tuple[int, ...]  # sorted axes: (0, 0, 1) is u_xxy, and () is the value
Channel = tuple[tuple[Derivative, float], ...]  # a linear combination of derivatives, such as a Laplacian
Live = tuple[int, ...]  # the channels of a quantity that are not identically zero; they are the rows of its stack
Products = list[tuple[float, tuple[range, ...]]]  # a sum of products of rows, each with its coefficient


class RowRun(NamedTuple):
    """target += weight * left * right, on consecutive rows. A single row is broadcast, or as a target summed into."""

    target: range
    left: range
    right: range
    weight: float


def single(derivative: Derivative) -> Channel:
    return ((derivative, 1.0),)


def derivative_of(orders: Sequence[int]) -> Derivative:
    return tuple(axis for axis, order in enumerate(orders) for _ in range(order))


def lower_derivatives(derivative: Derivative) -> set[Derivative]:
    """The derivatives that the chain rule needs for this one."""
    counts = {axis: derivative.count(axis) for axis in derivative}
    choices = itertools.product(*(range(count + 1) for count in counts.values()))
    found = {tuple(axis for axis, n in zip(counts, choice, strict=True) for _ in range(n)) for choice in choices}
    return found - {derivative}


@lru_cache(maxsize=4096)
def _partitions(derivative: Derivative) -> dict[tuple[Derivative, ...], int]:
    """Faà di Bruno's formula: each way to split the derivative into factors, and how often it occurs."""
    if not derivative:
        return {(): 1}
    found: dict[tuple[Derivative, ...], int] = defaultdict(int)
    last = derivative[-1]
    for factors, count in _partitions(derivative[:-1]).items():
        found[tuple(sorted((*factors, (last,))))] += count
        for i, factor in enumerate(factors):
            found[tuple(sorted((*factors[:i], (*factor, last), *factors[i + 1 :])))] += count
    return found


def _splits(derivative: Derivative) -> dict[tuple[Derivative, Derivative], int]:
    """Leibniz's rule: each way to share the derivative between two factors, and how often it occurs."""
    found = {}
    for left in (*lower_derivatives(derivative), derivative):
        counts = [(axis, derivative.count(axis), left.count(axis)) for axis in sorted(set(derivative))]
        right = tuple(axis for axis, whole, part in counts for _ in range(whole - part))
        found[left, right] = math.prod(math.comb(whole, part) for _, whole, part in counts)
    return found


def _in_runs(terms: dict[tuple[int, int, int], float]) -> list[RowRun]:
    """Neighbouring (target, left, right) rows of equal weight as one operation."""
    left_over, runs = dict(terms), []

    def along(start: tuple[int, ...], step: tuple[int, ...]) -> list[tuple[int, ...]]:
        rows = (tuple(row + n * stride for row, stride in zip(start, step, strict=True)) for n in itertools.count())
        return list(itertools.takewhile(lambda key: left_over.get(key) == left_over[start], rows))  # type: ignore

    for start in sorted(terms):
        if start in left_over:
            chain = max((along(start, step) for step in ((1, 1, 0), (1, 0, 1), (0, 1, 1))), key=len)
            target, left, right = (range(first, last + 1) for first, last in zip(start, chain[-1], strict=True))
            runs.append(RowRun(target, left, right, terms[start]))
            left_over = {key: weight for key, weight in left_over.items() if key not in chain}
    return runs


class ChannelPlan:
    """The wanted channels and those that they depend on. Channel 0 is the value.

    A linear combination of derivatives obeys the same rules as one derivative, so it costs one channel. This is
    collapsed Taylor mode (Dangel et al., 2025), of which the forward Laplacian (Li et al., 2024) is a case.
    """

    def __init__(self, wanted: Iterable[Channel]) -> None:
        self.wanted = tuple(dict.fromkeys(wanted))
        lower = {low for channel in self.wanted for derivative, _ in channel for low in lower_derivatives(derivative)}
        needed = [single(derivative) for derivative in sorted(lower | {()}, key=lambda d: (len(d), d))]
        self.channels = tuple(dict.fromkeys([*needed, *self.wanted]))
        self.index = {channel: i for i, channel in enumerate(self.channels)}
        self.order = max(len(derivative) for channel in self.channels for derivative, _ in channel)
        self.every: Live = tuple(range(len(self.channels)))

    def live(self, axes: int, degree: float) -> Live:
        """The channels of a polynomial of this degree in the axes whose bits are set."""
        return _live(self, axes, min(degree, self.order))

    def slopes(self, axes: int) -> list[list[float]]:
        """(channels, axes): the channels of the coordinates themselves, with zeros for their values."""
        return [[dict(channel).get((axis,), 0.0) for axis in range(axes)] for channel in self.channels]


@lru_cache(maxsize=4096)
def _live(plan: ChannelPlan, axes: int, degree: float) -> Live:
    def survives(derivative: Derivative) -> bool:
        return len(derivative) <= degree and all(axes >> axis & 1 for axis in derivative)

    return tuple(i for i, channel in enumerate(plan.channels) if any(survives(d) for d, _ in channel))


@lru_cache(maxsize=4096)
def matching(target: Live, source: Live) -> list[tuple[range, range]]:
    """The rows of two stacks that hold the same channels."""
    terms = {(row, source.index(channel), 0): 1.0 for row, channel in enumerate(target) if channel in source}
    return [(run.target, run.left) for run in _in_runs(terms)]


@lru_cache(maxsize=4096)
def product_rule(plan: ChannelPlan, result: Live, left: Live, right: Live) -> tuple[list[RowRun], list[RowRun]]:
    """The runs that give left * right, and those that give the gradient at left from (result's gradient, right)."""
    terms: dict[tuple[int, int, int], float] = defaultdict(float)
    for row, channel in enumerate(result):
        for derivative, weight in plan.channels[channel]:
            for (first, second), count in _splits(derivative).items():
                i, j = (channel if part == derivative else plan.index[single(part)] for part in (first, second))
                if i in left and j in right:
                    key = (row, left.index(i), right.index(j))
                    terms[key] = terms[key] + weight * count if first and second else 1.0
    return _in_runs(terms), _in_runs({(i, row, j): weight for (row, i, j), weight in terms.items()})


@lru_cache(maxsize=4096)
def chain_rule(plan: ChannelPlan, result: Live, inner: Live) -> list[tuple[int, int, Products]]:
    """Row r of f(z) is f'(z) times that channel of z, plus the k-th derivative of f times each (r, k, products)."""
    found: list[tuple[int, int, Products]] = []
    for row, channel in enumerate(result):
        by_order: dict[int, dict[tuple[int, ...], float]] = defaultdict(dict)
        for derivative, weight in plan.channels[channel]:
            for factors, count in _partitions(derivative).items():
                channels = [plan.index[single(factor)] for factor in factors] if len(factors) > 1 else []
                if channels and set(channels) <= set(inner):
                    by_order[len(factors)][tuple(sorted(map(inner.index, channels)))] = weight * count
        for order, products in by_order.items():
            if order == 2:
                runs = _in_runs({(0, i, j): weight for (i, j), weight in products.items()})
                found.append((row, order, [(run.weight, (run.left, run.right)) for run in runs]))
            else:
                found.append((row, order, [(w, tuple(range(i, i + 1) for i in rows)) for rows, w in products.items()]))
    return found


VALUES = ChannelPlan([single(())])
