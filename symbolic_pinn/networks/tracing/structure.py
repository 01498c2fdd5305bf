"""The rules for torch's functions that move, select or add up entries, by name."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from symbolic_pinn.networks.nodes import Rearrangement, TracedNode
from symbolic_pinn.networks.tracing.builders import NoRule, across_points, joined, ranked, reshaped, union

_ALL = slice(None)


def sizes_of(arguments: Sequence[Any]) -> tuple[int, ...]:
    """Torch takes sizes one by one or as a sequence."""
    return tuple(map(int, arguments[0] if isinstance(arguments[0], Sequence) else arguments))


def dims_of(x: TracedNode, dim: int | Sequence[int] | None) -> list[int]:
    """Dimensions counted from the front. None of them may run over the points."""
    dims = [range(len(x.shape))[d] for d in (dim if isinstance(dim, Sequence) else () if dim is None else [dim])]
    if not dims or x.axis in dims:
        raise across_points()
    return dims


def _as_reshape(name: str) -> Callable[..., TracedNode]:
    """Torch itself finds the new shape, on a tensor with no data."""
    return lambda x, *args, **options: reshaped(
        x, getattr(torch.empty(x.shape, device="meta"), name)(*args, **options).shape
    )


def permuted(x: TracedNode, *order: Any, dims: Sequence[int] = ()) -> TracedNode:
    dims = [range(len(x.shape))[d] for d in dims or sizes_of(order)]
    if dims == sorted(dims):
        return x
    columns = x.signature.columns if dims[-1] == len(dims) - 1 else None
    signature = x.signature._replace(shape=tuple(x.shape[d] for d in dims), axis=dims.index(x.axis), columns=columns)
    return Rearrangement(signature, [x], lambda stack: stack.permute(0, *(d + 1 for d in dims)))


def transposed(x: TracedNode, dim0: int, dim1: int) -> TracedNode:
    dims = list(range(len(x.shape)))
    dims[dim0], dims[dim1] = dims[dim1], dims[dim0]
    return permuted(x, dims)


def _moved(x: TracedNode, source: int, destination: int) -> TracedNode:
    dims = list(range(len(x.shape)))
    dims.insert(dims[destination], dims.pop(source))
    return permuted(x, dims)


def expanded(x: TracedNode, *size: Any) -> TracedNode:
    x = ranked(x, len(sizes_of(size)))
    shape = tuple(torch.empty(x.shape, device="meta").expand(*size).shape)
    if shape[x.axis] != x.shape[x.axis]:
        raise across_points()
    signature = x.signature._replace(shape=shape, columns=x.signature.columns if shape[-1] == x.shape[-1] else None)
    return x if shape == x.shape else Rearrangement(signature, [x], lambda stack: stack.expand(-1, *shape))


def _spelled_out(x: TracedNode, index: Any) -> list[Any]:
    """An index with an entry for each dimension, and None for each new one."""
    entries = list(index) if isinstance(index, tuple) else [index]
    if any(isinstance(entry, TracedNode | bool) for entry in entries):
        raise across_points()
    at = next((i for i, entry in enumerate(entries) if entry is Ellipsis), len(entries))
    missing = len(x.shape) - sum(entry is not None and entry is not Ellipsis for entry in entries)
    entries[at : at + 1] = [_ALL] * missing
    lists = [entry for entry in entries if not (entry is None or isinstance(entry, slice | int))]
    if missing < 0 or len(lists) > 1:
        raise NoRule("has several lists of indices")
    return [entry.tolist() if hasattr(entry, "tolist") else entry for entry in entries]


def _picked(entry: Any, size: int) -> Sequence[int]:
    if isinstance(entry, slice):
        return range(size)[entry]
    if isinstance(entry, Sequence) and entry and isinstance(entry[0], bool):
        return list(itertools.compress(range(size), entry))
    return [range(size)[i] for i in ([entry] if isinstance(entry, int) else entry)]


def indexed(x: TracedNode, index: Any) -> TracedNode:
    entries, shape, axis, dim = _spelled_out(x, index), list[int](), 0, 0
    coordinates, columns = x.signature.coordinates, x.signature.columns
    for entry in entries:
        picked = range(1) if entry is None else _picked(entry, x.shape[dim])
        if entry is not None and dim == x.axis:
            axis = len(shape)
            if not isinstance(entry, slice) or picked != range(x.shape[dim]):
                raise across_points()
        if entry is not None and dim == len(x.shape) - 1 and columns:
            columns = tuple(columns[i] for i in picked)
            coordinates = union(columns)
        shape += [] if isinstance(entry, int) else [len(picked)]
        dim += entry is not None
    columns = None if entries[-1] is None or isinstance(entries[-1], int) else columns
    signature = x.signature._replace(shape=tuple(shape), axis=axis, coordinates=coordinates, columns=columns)
    return Rearrangement(signature, [x], lambda stack: stack[(_ALL, *entries)])


def _at(x: TracedNode, dim: int, entry: Any) -> TracedNode:
    return indexed(x, (*[_ALL] * range(len(x.shape))[dim], entry))


def _as_slices(name: str) -> Callable[..., tuple[TracedNode, ...]]:
    def rule(x: TracedNode, sections: Any = None, dim: int = 0, **named: Any) -> tuple[TracedNode, ...]:
        (sections,) = named.values() or [sections]  # each of these functions has its own name for it
        parts = getattr(torch.empty(x.shape, device="meta"), name)(sections, dim)
        ends = itertools.accumulate((part.shape[dim] for part in parts), initial=0)
        return tuple(_at(x, dim, slice(*pair)) for pair in itertools.pairwise(ends))

    return rule


def _within_points(x: TracedNode, dims: Sequence[int], function: Callable[[Tensor, list[int]], Tensor]) -> TracedNode:
    """A linear function along some dimensions, which keeps the rank."""
    if not x.dtype.is_floating_point:
        raise NoRule("computes with whole numbers")
    shifted = [dim + 1 for dim in dims]
    shape = function(torch.empty(0, *x.shape, device="cpu"), shifted).shape[1:]
    columns = None if len(x.shape) - 1 in dims else x.signature.columns
    signature = x.signature._replace(shape=tuple(shape), columns=columns)
    return Rearrangement(signature, [x], lambda stack: function(stack, shifted))


def summed(x: TracedNode, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> TracedNode:
    dims = dims_of(x, dim)
    total = _within_points(x, dims, lambda stack, dims: stack.sum(dims, keepdim=True))
    return total if keepdim else reshaped(total, [size for d, size in enumerate(x.shape) if d not in dims])


def _repeated(x: TracedNode, *times: Any) -> TracedNode:
    counts = sizes_of(times)
    x = ranked(x, len(counts))
    dims = [dim for dim, count in enumerate(counts) if count != 1]
    return _within_points(x, dims_of(x, dims), lambda stack, _: stack.repeat(1, *counts)) if dims else x


def _interleaved(x: TracedNode, repeats: int, dim: int | None = None) -> TracedNode:
    return _within_points(x, dims_of(x, dim), lambda stack, dims: stack.repeat_interleave(repeats, *dims))


RULES: dict[str, Callable[..., Any]] = {
    **{name: _as_reshape(name) for name in ("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")},
    **{name: _as_slices(name) for name in ("split", "chunk", "tensor_split")},
    "getitem": indexed,
    "select": _at,
    "index_select": _at,
    "narrow": lambda x, dim, start, length: _at(x, dim, slice(start, start + length or None)),
    "unbind": lambda x, dim=0: tuple(_at(x, dims_of(x, dim)[0], i) for i in range(x.shape[dim])),
    "permute": permuted,
    "transpose": transposed,
    "movedim": _moved,
    "t": lambda x: transposed(x, 0, -1),
    "T": lambda x: permuted(x, range(len(x.shape))[::-1]),
    "mT": lambda x: transposed(x, -2, -1),
    "expand": expanded,
    "repeat": _repeated,
    "repeat_interleave": _interleaved,
    "cat": lambda tensors, dim=0: joined(tensors, dim),
    "cumsum": lambda x, dim: _within_points(x, dims_of(x, dim), lambda stack, dims: stack.cumsum(*dims)),
    "flip": lambda x, dims: _within_points(x, dims_of(x, dims), torch.flip),
    "roll": lambda x, shifts, dims: _within_points(x, dims_of(x, dims), lambda stack, dims: stack.roll(shifts, dims)),
}
# Their result shares memory with their operand, so a change in place to one is a change to the other.
VIEWS = RULES.keys() - {"index_select", "repeat", "repeat_interleave", "cat", "cumsum", "flip", "roll"}
