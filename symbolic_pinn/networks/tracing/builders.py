"""Making nodes from nodes and constants, with torch's rules for broadcasting and for dtypes."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.networks.nodes import (
    Combination,
    Discrete,
    Elementwise,
    LeibnizProduct,
    Rearrangement,
    Signature,
    TracedNode,
)
from symbolic_pinn.networks.series import Series

ACROSS_POINTS = "acts across the points"

Operand = TracedNode | Tensor | float


class NoRule(Exception):
    """The network does something that derivatives cannot be carried through. The message says what."""


def across_points() -> NoRule:
    return NoRule(ACROSS_POINTS)


def union(masks: Any) -> int:
    return functools.reduce(operator.or_, masks, 0)


def columns_of(node: TracedNode, width: int) -> Sequence[int]:
    columns = node.signature.columns
    return columns if columns and len(columns) == width else [node.signature.coordinates] * width


def reshaped(x: TracedNode, shape: Sequence[int]) -> TracedNode:
    """The points must keep a dimension of their own."""
    shape = tuple(shape)
    if shape == x.shape:
        return x
    before, count = math.prod(x.shape[: x.axis]), x.shape[x.axis]
    axis = next((i for i, size in enumerate(shape) if size == count and math.prod(shape[:i]) == before), None)
    if axis is None:
        raise NoRule("merges the points with another dimension")
    columns = x.signature.columns if shape[-1] == x.shape[-1] and axis < len(shape) - 1 else None
    signature = x.signature._replace(shape=shape, axis=axis, columns=columns)
    return Rearrangement(signature, [x], lambda stack: stack.reshape(len(stack), *shape))


def ranked(x: TracedNode, rank: int) -> TracedNode:
    """With leading dimensions of length 1, so that its stack broadcasts against others."""
    extra = rank - len(x.shape)
    signature = x.signature._replace(shape=(1,) * extra + x.shape, axis=x.axis + extra)
    return Rearrangement(signature, [x], lambda stack: stack.reshape(len(stack), *signature.shape)) if extra else x


def cast(x: TracedNode, dtype: torch.dtype) -> TracedNode:
    if dtype == x.dtype:
        return x
    if dtype.is_complex:
        raise NoRule("makes complex numbers")
    if dtype.is_floating_point and x.dtype.is_floating_point:
        return Rearrangement(x.signature._replace(dtype=dtype), [x], lambda stack: stack.to(dtype))
    signature = x.signature._replace(dtype=dtype, degree=0)
    return Discrete(signature, [x], lambda value: value.to(dtype), "a cast" if x.dtype.is_floating_point else "")


def _promoted(operands: Sequence[Any]) -> torch.dtype:
    typed = [x for x in operands if isinstance(x, TracedNode | Tensor)]
    if any(x.dtype.is_complex for x in typed) or not all(isinstance(x, TracedNode | Tensor | Real) for x in operands):
        raise NoRule("has an operand that is not a real number or tensor")
    floating = [x for x in typed if x.dtype.is_floating_point]
    dtypes = [x.dtype for x in floating if x.shape] or [x.dtype for x in floating]
    if not dtypes and not any(isinstance(x, float) for x in operands):
        raise NoRule("computes with whole numbers")
    return functools.reduce(torch.promote_types, dtypes or [torch.get_default_dtype()])


def broadcast(operands: Sequence[Any], promote: bool = True) -> tuple[list[Any], Signature]:
    """The operands in one dtype, with nodes of one rank, and the signature of an elementwise function of them."""
    shapes = {tuple(x.shape) for x in operands if isinstance(x, TracedNode | Tensor)}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    operands = [ranked(x, len(shape)) if isinstance(x, TracedNode) else x for x in operands]
    dtype = _promoted(operands) if promote else torch.bool
    if promote:
        operands = [
            cast(x, dtype) if isinstance(x, TracedNode) else x.to(dtype) if isinstance(x, Tensor) else float(x)
            for x in operands
        ]
    nodes = [x for x in operands if isinstance(x, TracedNode)]
    axis, signatures = nodes[0].axis, [x.signature for x in nodes]
    if any(x.axis != axis or x.shape[axis] != shape[axis] for x in nodes):
        raise across_points()
    columns = None
    if any(signature.columns for signature in signatures):
        columns = tuple(map(union, zip(*(columns_of(x, shape[-1]) for x in nodes), strict=True)))
    coordinates, degree = union(s.coordinates for s in signatures), max(s.degree for s in signatures)
    return operands, Signature(shape, axis, dtype, coordinates, degree, columns)


def lifted(constant: Tensor, axis: int) -> TracedNode:
    """A tensor with a row for each point, as a node with no derivatives."""
    signature = Signature(tuple(constant.shape), axis, constant.dtype, 0, 0)
    if constant.is_floating_point():
        return Combination(signature, [], [constant])
    return Discrete(signature, [], lambda: constant, "")


def combined(a: Operand, b: Operand, weight: float = 1.0, first: float = 1.0) -> TracedNode:
    """first a + weight b."""
    (a, b), signature = broadcast([a, b])
    if isinstance(a, TracedNode) and isinstance(b, TracedNode):
        return Combination(signature, [a, b], [first, weight, None])
    if isinstance(b, TracedNode):
        a, b, first, weight = b, a, weight, first
    assert isinstance(a, TracedNode) and not isinstance(b, TracedNode)
    offset = b if weight == 1 else weight * b
    return Combination(signature, [a], [first, offset if isinstance(offset, Tensor) or offset else None])


def multiplied(a: Operand, b: Operand) -> TracedNode:
    (a, b), signature = broadcast([a, b] if isinstance(a, TracedNode) else [b, a])
    assert isinstance(a, TracedNode)
    if not isinstance(b, TracedNode):
        return Combination(signature, [a], [b, None])
    return LeibnizProduct(signature._replace(degree=a.signature.degree + b.signature.degree), [a, b])


def applied(z: TracedNode, series: Series, name: str, kinked: bool = False, degree: float = math.inf) -> TracedNode:
    """A function of one variable, which as a polynomial has this `degree`."""
    z = z if z.dtype.is_floating_point else cast(z, torch.get_default_dtype())
    signature = z.signature._replace(degree=z.signature.degree and z.signature.degree * degree)
    return Elementwise(signature, z, series, name, kinked)


def discrete(function: Callable[..., Tensor], operands: Sequence[Any], kink: str, boolean: bool = True) -> TracedNode:
    operands, signature = broadcast(operands, promote=False)
    nodes = [x for x in operands if isinstance(x, TracedNode)]

    def of_values(*values: Tensor) -> Tensor:
        given = iter(values)
        return function(*(next(given) if isinstance(x, TracedNode) else x for x in operands))

    dtype = torch.bool if boolean else nodes[0].dtype
    return Discrete(signature._replace(dtype=dtype, degree=0), nodes, of_values, kink)


def chosen(device: torch.device, mask: TracedNode | Tensor, a: Operand, b: Operand) -> TracedNode:
    """torch.where."""
    _, signature = broadcast([mask, a, b], promote=False)
    dtype, shape = _promoted([a, b]), signature.shape

    def as_node(x: Operand, dtype: torch.dtype) -> TracedNode:
        if isinstance(x, TracedNode):
            return cast(ranked(x, len(shape)), dtype)
        return lifted(torch.as_tensor(x, dtype=dtype, device=device).expand(shape), signature.axis)

    inputs = [as_node(mask, torch.bool), as_node(a, dtype), as_node(b, dtype)]
    return Rearrangement(signature._replace(dtype=dtype), inputs, torch.where)


def joined(parts: Sequence[TracedNode | Tensor], dim: int) -> TracedNode:
    """torch.cat."""
    first, dtype = next(x for x in parts if isinstance(x, TracedNode)), _promoted(parts)
    nodes = [cast(x if isinstance(x, TracedNode) else lifted(x, first.axis), dtype) for x in parts]
    dim = range(len(first.shape))[dim]
    if dim == first.axis or any(x.axis != first.axis for x in nodes):
        raise across_points()
    if len({(*x.shape[:dim], *x.shape[dim + 1 :]) for x in nodes}) > 1:
        raise NoRule("has operands that do not fit")
    shape = (*first.shape[:dim], sum(x.shape[dim] for x in nodes), *first.shape[dim + 1 :])
    coordinates, degree = union(x.signature.coordinates for x in nodes), max(x.signature.degree for x in nodes)
    columns = tuple(itertools.chain(*(columns_of(x, x.shape[-1]) for x in nodes))) if dim == len(shape) - 1 else ()
    signature = Signature(shape, first.axis, dtype, coordinates, degree, columns if len(set(columns)) > 1 else None)
    return Rearrangement(signature, nodes, lambda *stacks: torch.cat(stacks, dim + 1))
