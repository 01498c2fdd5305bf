"""Arithmetic on stacks of derivatives (Taylor mode; Griewank and Walther, 2008, chapter 13).

A stack is a (channels, *shape) tensor whose first row is the value.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from symbolic_pinn.networks import buffers
from symbolic_pinn.networks.channels import ChannelPlan, Live, Products, RowRun, chain_rule, matching

_LONG_ROW = 16_384  # numbers from which a call for each row beats a temporary as large as all rows
_LARGE_PRODUCT = 4_000_000  # multiplications from which a convolution's fixed cost is repaid
_FIRST = range(1)


def take(stack: Tensor, rows: range) -> Tensor:
    return stack if len(rows) == stack.shape[0] else stack[rows.start : rows.stop]


class StackSum:
    """A stack that is summed up from products. Rows that get none are zero.

    It works in place, unless autograd or a transform of torch.func has to follow the sum.
    """

    def __init__(self, count: int, shape: Sequence[int], like: Tensor, in_place: bool) -> None:
        self.shape, self.like = shape, like
        self._stack = buffers.empty((count, *shape), like) if in_place else None
        self._blank = set(range(count))
        self._rows: list[Tensor | None] = [None] * count

    @classmethod
    def starting_from(cls, stack: Tensor) -> StackSum:
        """Takes the tensor over."""
        total = cls(0, stack.shape[1:], stack, False)
        total._stack = stack
        return total

    def add(self, rows: range, a: Tensor, b: Tensor | None = None, weight: float = 1.0) -> None:
        if self._stack is None:
            term = a if b is None else a * b
            term = (term if weight == 1 else weight * term).expand(len(rows), *self.shape)
            for row, part in zip(rows, term.unbind(), strict=True):
                self._rows[row] = part if (before := self._rows[row]) is None else before + part
            return
        target = take(self._stack, rows)
        if self._blank.issuperset(rows):
            self._blank.difference_update(rows)
            a = a.expand_as(target)
            if b is not None and weight != 1:
                torch.addcmul(a.new_zeros(()), a, b, value=weight, out=target)
            elif b is not None or weight != 1:
                torch.mul(a, weight if b is None else b, out=target)
            else:
                target.copy_(a)
            return
        self._clear(self._blank.intersection(rows))
        target.add_(a, alpha=weight) if b is None else target.addcmul_(a, b, value=weight)

    def add_inner_product(self, row: range, a: Tensor, b: Tensor, weight: float) -> None:
        """Adds the products of the rows of two stacks to one row."""
        if len(a) == 1:
            self.add(row, a, b, weight)
        elif self._stack is not None and a.is_cpu and a.numel() >= _LONG_ROW * len(a):
            for left, right in zip(a.unbind(), b.unbind(), strict=True):
                self.add(row, left, right, weight)
        else:
            self.add(row, (a * b).sum(0, keepdim=True), None, weight)

    def add_runs(self, runs: Sequence[RowRun], left: Tensor, right: Tensor) -> None:
        for run in runs:
            add = self.add_inner_product if len(run.target) == 1 else self.add
            add(run.target, take(left, run.left), take(right, run.right), run.weight)

    def _clear(self, rows: set[int]) -> None:
        assert self._stack is not None
        for row in rows:
            self._stack[row].zero_()
        self._blank -= rows

    def result(self) -> Tensor:
        if self._stack is None:
            return torch.stack([self.like.new_zeros(self.shape) if row is None else row for row in self._rows])
        self._clear(set(self._blank))
        return self._stack


def relabelled(stack: Tensor, have: Live, want: Live) -> Tensor:
    """The stack with other channels: those that it lacks are zero."""
    if have == want:
        return stack
    parts, done = [], 0
    for target, source in [*matching(want, have), (range(len(want), len(want)), range(0))]:
        parts += [stack.new_zeros(target.start - done, *stack.shape[1:])] if target.start > done else []
        parts += [take(stack, source)] if source else []
        done = target.stop
    return parts[0] if len(parts) == 1 else torch.cat(parts)


class Composition:
    """Functions of one stack z, by Faà di Bruno's formula. The products of z's rows are formed once for all."""

    def __init__(self, plan: ChannelPlan, z: Tensor, inner: Live, result: Live, in_place: bool) -> None:
        self.z, self.inner, self.result, self.in_place = z, inner, result, in_place
        self._monomials: dict[tuple[range, ...], Tensor] = {}
        self._terms = [(row, order, *self._sum(products)) for row, order, products in chain_rule(plan, result, inner)]
        self.order = max([order for _, order, _, _ in self._terms], default=min(len(inner) - 1, 1))

    def _monomial(self, factors: tuple[range, ...]) -> Tensor:
        if factors not in self._monomials:
            last = take(self.z, factors[-1])
            self._monomials[factors] = self._monomial(factors[:-1]) * last if len(factors) > 1 else last
        return self._monomials[factors]

    def _sum(self, products: Products) -> tuple[Tensor, float]:
        (first, factors), *others = products
        if not others and len(factors[0]) == 1:
            return self._monomial(factors), first
        total = StackSum(1, self.z.shape[1:], self.z, self.in_place)
        for weight, factors in products:
            total.add_inner_product(_FIRST, self._monomial(factors[:-1]), take(self.z, factors[-1]), weight / first)
        return total.result(), first

    def __call__(self, series: Sequence[Tensor | None]) -> Tensor:
        """The stack of f(z), from f and its derivatives at z's value. None stands for zero."""
        if len(self.result) == 1 and series[0] is not None:
            return series[0][None]
        total = StackSum(len(self.result), self.z.shape[1:], self.z, self.in_place)
        if series[0] is not None:
            total.add(_FIRST, series[0])
        if series[1:] and series[1] is not None:
            for target, source in matching((-1, *self.result[1:]), self.inner):
                total.add(target, take(self.z, source), series[1])
        for row, order, products, weight in self._terms:
            if (slope := series[order]) is not None:
                total.add(range(row, row + 1), products, slope, weight)
        return total.result()


def _as_image(rows: Tensor) -> Tensor:
    return rows.reshape(1, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)


def _convolves(rows: Tensor, outputs: int) -> bool:
    """Whether to write a matrix product as a dilated 1×1 convolution.

    Torch hands that to oneDNN, which in float32 is twice as fast as its BLAS on some CPUs and as fast on others.
    """
    large = min(outputs, rows.shape[-1]) >= 24 and rows.numel() * outputs >= _LARGE_PRODUCT
    return large and rows.is_cpu and rows.dtype == torch.float32


def linear_map(rows: Tensor, weight: Tensor) -> Tensor:
    """rows @ weight.T, as a new tensor."""
    if not _convolves(rows, len(weight)):
        return nn.functional.linear(rows, weight)
    image = nn.functional.conv2d(_as_image(rows), weight.contiguous()[:, :, None, None], dilation=2)
    return image.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)


def weight_gradient(gradient: Tensor, rows: Tensor) -> Tensor:
    """The gradient at the weight of `linear_map`."""
    size = (gradient.shape[-1], rows.shape[-1])
    if not _convolves(rows, size[0]):
        return gradient.reshape(-1, size[0]).T @ rows.reshape(-1, size[1])
    return conv2d_weight(_as_image(rows), (*size, 1, 1), _as_image(gradient), dilation=2).reshape(size)
