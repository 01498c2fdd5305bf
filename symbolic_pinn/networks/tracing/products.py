"""The rules for torch's matrix products and sums, by name."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from symbolic_pinn.networks.nodes import Affine, Combination, Contraction, Signature, TracedNode
from symbolic_pinn.networks.tracing.builders import NoRule, across_points, combined, multiplied, reshaped
from symbolic_pinn.networks.tracing.structure import dims_of, permuted, summed

_LETTERS = string.ascii_lowercase
Factor = TracedNode | Tensor


def _linear(x: Factor, weight: Factor, bias: Factor | None = None) -> TracedNode:
    if not (isinstance(x, TracedNode) and isinstance(weight, Tensor) and weight.dim() == 2):
        flipped = permuted(weight, range(len(weight.shape))[::-1]) if isinstance(weight, TracedNode) else weight.t()
        product = _matmul(x, flipped)
        return product if bias is None else combined(product, bias)
    dims_of(x, -1)
    if (weight.shape[1], weight.dtype) != (x.shape[-1], x.dtype):
        raise NoRule("has operands that do not fit")
    signature = x.signature._replace(shape=(*x.shape[:-1], len(weight)), columns=None)
    if bias is None or (isinstance(bias, Tensor) and bias.shape == weight.shape[:1]):
        return Affine(signature, [x], [weight, bias])
    return combined(Affine(signature, [x], [weight, None]), bias)


def _matmul(a: Factor, other: Factor) -> TracedNode:
    if isinstance(a, TracedNode) and isinstance(other, Tensor) and other.dim() == 2:
        return _linear(a, other.T)
    left, right = "...ij" if len(a.shape) > 1 else "j", "...jk" if len(other.shape) > 1 else "j"
    return _einsum(f"{left},{right}->...{'i' * (len(a.shape) > 1)}{'k' * (len(other.shape) > 1)}", a, other)


def _subscripts(equation: str, operands: Sequence[Factor]) -> tuple[list[str], str]:
    """Each operand's indices and the result's, in lower case and with no ellipsis."""
    given, arrow, result = equation.replace(" ", "").replace("...", ".").partition("->")
    if not arrow:
        result = "." + "".join(sorted(c for c in set(given) if c.isalpha() and given.count(c) == 1))
    names = {c: _LETTERS[i] for i, c in enumerate(sorted(set(given) - set(".,")))}
    terms = given.split(",")
    hidden = [len(x.shape) - len(term.replace(".", "")) for term, x in zip(terms, operands, strict=True)]

    def spelled(term: str, count: int) -> str:
        return "".join(_LETTERS[len(_LETTERS) - count :] if c == "." else names[c] for c in term)

    found = [spelled(term, count) for term, count in zip(terms, hidden, strict=True)]
    if any(len(set(term)) != len(x.shape) for term, x in zip(found, operands, strict=True)):
        raise NoRule("takes a diagonal")
    return found, spelled(result, max(hidden))


def _einsum(equation: str, *operands: Any) -> TracedNode:
    operands = tuple(operands[0]) if isinstance(operands[0], Sequence) else operands
    terms, result = _subscripts(equation, operands)
    (x, indices), *rest = sorted(
        zip(operands, terms, strict=True), key=lambda pair: not isinstance(pair[0], TracedNode)
    )
    for position, (other, theirs) in enumerate(rest):
        later = result + "".join(term for _, term in rest[position + 1 :])
        kept = "".join(c for c in dict.fromkeys(result + indices + theirs) if c in later and c in indices + theirs)
        x, indices = _contracted(x, indices, other, theirs, kept), kept
    return _reduced(x, indices, result)


def _reduced(x: Any, indices: str, kept: str) -> Any:
    """Summed over the other indices, with those that it has of `kept` in that order."""
    if dims := [dim for dim, c in enumerate(indices) if c not in kept]:
        x = summed(x, dims) if isinstance(x, TracedNode) else x.sum(dims)
    left = [c for c in indices if c in kept]
    order = [left.index(c) for c in kept if c in left]
    return permuted(x, order) if isinstance(x, TracedNode) else x.permute(order)


def _contracted(x: TracedNode, mine: str, other: Factor, theirs: str, kept: str) -> TracedNode:
    sizes = dict(zip(mine, x.shape, strict=True))
    for c, size in zip(theirs, other.shape, strict=True):
        sizes[c] = max(size, sizes.get(c, 0))
    point = mine[x.axis]
    if point not in kept or sizes[point] != x.shape[x.axis]:
        raise across_points()
    if isinstance(other, TracedNode) or point in theirs and other.shape[theirs.index(point)] > 1:
        every = "".join(dict.fromkeys(kept + mine + theirs))
        return _reduced(multiplied(_spread(x, mine, every), _spread(other, theirs, every)), every, kept)
    # A dimension that is only broadcast is dropped, and one that nothing else has is summed first.
    ours = "".join(c for c, n in zip(mine, x.shape, strict=True) if n == sizes[c] and c in theirs + kept)
    yours = "".join(c for c, n in zip(theirs, other.shape, strict=True) if n == sizes[c] and c in ours + kept)
    ours, yours = "".join(c for c in ours if c in yours + kept), yours.replace(point, "")
    x, constant = _reduced(x, mine, ours), _reduced(other, theirs, yours)
    shape, inner = tuple(sizes[c] for c in kept), [c for c in ours if c in yours]
    outer, new = [c for c in ours if c not in yours], [c for c in yours if c not in ours]
    if inner and not set(inner) & set(kept) and list(kept) == outer + new:  # a linear layer, on flattened features
        rows = reshaped(_reduced(x, ours, "".join(outer + inner)), [*shape[: len(outer)], _count(sizes, inner)])
        weight = _reduced(constant, yours, "".join(new + inner)).reshape(_count(sizes, new), -1)
        return reshaped(_linear(rows, weight), shape)
    signature = Signature(shape, kept.index(point), x.dtype, x.signature.coordinates, x.signature.degree)
    return Contraction(signature, x, constant, (ours, yours, kept))


def _count(sizes: dict[str, int], indices: Sequence[str]) -> int:
    return math.prod(sizes[c] for c in indices)


def _spread(x: Any, indices: str, every: str) -> Any:
    shape = [x.shape[indices.index(c)] if c in indices else 1 for c in every]
    x = _reduced(x, indices, every)
    return reshaped(x, shape) if isinstance(x, TracedNode) else x.reshape(shape)


def _sum(x: TracedNode, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> TracedNode:
    """A sum over a broadcast product with a constant, as DeepONets and KANs write it, is a matrix product."""
    dims = dims_of(x, dim)
    factor = x.constants[0] if isinstance(x, Combination) and len(x.inputs) == 1 and x.constants[1] is None else None
    if not isinstance(factor, Tensor) or x.inputs[0].shape == x.shape:
        return summed(x, dims, keepdim)
    every = _LETTERS[: len(x.shape)]
    kept = "".join(c for d, c in enumerate(every) if d not in dims)
    total = _contracted(x.inputs[0], every, factor, every[len(every) - factor.dim() :], kept)
    return reshaped(total, [1 if d in dims else n for d, n in enumerate(x.shape)]) if keepdim else total


def _tensordot(a: Factor, b: Factor, dims: Any = 2, out: None = None) -> TracedNode:
    left, right = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    first, second = _LETTERS[: len(a.shape)], list(_LETTERS[len(a.shape) :][: len(b.shape)])
    for i, j in zip(left, right, strict=True):
        second[j] = first[i]
    return _einsum(f"{first},{''.join(second)}", a, b)


RULES: dict[str, Callable[..., Any]] = {
    "linear": _linear,
    "matmul": _matmul,
    "einsum": _einsum,
    "tensordot": _tensordot,
    "inner": lambda a, other: _tensordot(a, other, ([-1], [-1])),
    "outer": lambda a, vec2: _einsum("i,j->ij", a, vec2),
    "sum": _sum,
}
