"""Which derivatives a forward pass carries, and the chain rule between them."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import torch

Derivative = tuple[int, ...]  # sorted axes: (0, 0, 1) is u_xxy, and () is the value
Channel = tuple[tuple[Derivative, float], ...]  # a linear combination of derivatives, such as a Laplacian
Factor = int | range  # a channel, or a run of channels whose products are summed
Products = list[tuple[float, tuple[Factor, ...]]]  # a sum of products, each with its coefficient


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


def _in_runs(products: Products) -> Products:
    """Squares of neighbouring channels with equal weights as one product, so a Laplacian is one operation."""
    squares = sorted((f[0], weight) for weight, f in products if f == (f[0], f[0]) and isinstance(f[0], int))
    merged = [(weight, factors) for weight, factors in products if factors != (factors[0], factors[0])]
    for (_, weight), group in itertools.groupby(enumerate(squares), lambda item: (item[1][0] - item[0], item[1][1])):
        run = [channel for _, (channel, _) in group]
        factors: list[Factor] = [range(run[0], run[-1] + 1)] if len(run) > 3 else [*run]
        merged += [(weight, (factor, factor)) for factor in factors]
    return merged


class ChannelPlan:
    """The wanted channels and those that they depend on. Channel 0 is the value.

    Through y = f(z), channel c of y is f'(z) z[c], plus the k-th derivative of f times `products` for each
    (c, k, products) in `terms`. A combination of derivatives obeys the same rule as one, so it costs one channel.
    """

    def __init__(self, wanted: Iterable[Channel]) -> None:
        self.wanted = tuple(dict.fromkeys(wanted))
        lower = {low for channel in self.wanted for derivative, _ in channel for low in lower_derivatives(derivative)}
        needed = [single(derivative) for derivative in sorted(lower | {()}, key=lambda d: (len(d), d))]
        self.channels = tuple(dict.fromkeys([*needed, *self.wanted]))
        self.index = {channel: i for i, channel in enumerate(self.channels)}
        self.order = max(len(derivative) for channel in self.channels for derivative, _ in channel)
        self.terms = [term for position in range(len(self.channels)) for term in self._terms(position)]
        self._pure = [
            (len(derivative), position, derivative[0], weight)
            for position, channel in enumerate(self.channels)
            for derivative, weight in channel
            if len(set(derivative)) == 1
        ]
        self._matrices: dict[tuple[int, torch.dtype, torch.device], torch.Tensor] = {}

    def _terms(self, position: int) -> Iterator[tuple[int, int, Products]]:
        by_order: dict[int, Products] = defaultdict(list)
        for derivative, weight in self.channels[position]:
            for factors, count in _partitions(derivative).items():
                if len(factors) > 1:
                    by_order[len(factors)].append((weight * count, tuple(self.index[single(f)] for f in factors)))
        return ((position, order, _in_runs(products)) for order, products in by_order.items())

    def pure(self, like: torch.Tensor) -> torch.Tensor:
        """(order + 1, channels, axes): each channel's weight on the k-th derivative along one axis alone.

        These are all that a function of one coordinate has. `like` is the (N, axes) points.
        """
        key = (like.shape[1], like.dtype, like.device)
        if key not in self._matrices:
            rows = [[[0.0] * like.shape[1] for _ in self.channels] for _ in range(max(self.order, 1) + 1)]
            rows[0][0] = [1.0] * like.shape[1]
            for order, position, axis, weight in self._pure:
                rows[order][position][axis] = weight
            with torch.inference_mode(False):
                self._matrices[key] = torch.tensor(rows, dtype=like.dtype, device=like.device)
        return self._matrices[key]

    def chunk(self, width: int, numbers: int) -> int:
        """How many points give about this many numbers in a layer of this width."""
        return max(16, math.ceil(numbers / (width * len(self.channels))))


VALUES = ChannelPlan([single(())])
