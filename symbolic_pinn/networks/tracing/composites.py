"""Torch functions that are written in terms of others, by name. These take and return tensors."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from symbolic_pinn.networks.tracing.builders import NoRule, across_points
from symbolic_pinn.networks.tracing.structure import sizes_of

Dims = int | tuple[int, ...] | None


def _mean(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    total = x.sum(dim, keepdim)
    return total * (total.numel() / x.numel())


def _variance(
    x: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> Tensor:
    if isinstance(dim, bool):
        raise across_points()
    squares = (x - x.mean(dim, True)).square().sum(dim, keepdim)
    return squares / (x.numel() / squares.numel() - (unbiased if correction is None else correction))


def _norm(x: Tensor, p: Any = 2, dim: Dims = None, keepdim: bool = False, ord: Any = None) -> Tensor:
    p = 2 if p == "fro" else p if ord is None else ord
    if not 0 < p < math.inf:
        raise NoRule("is not a p-norm")
    return (x.square() if p == 2 else x.abs() ** p).sum(dim, keepdim) ** (1 / p)


def _vector_or_matrix_norm(x: Tensor, ord: Any = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if not isinstance(dim, int):
        raise NoRule("is a matrix norm")
    return _norm(x, ord or 2, dim, keepdim)


def _scaled(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _rms_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    return _scaled(x * torch.rsqrt(x.square().mean(tuple(range(-len(shape), 0)), True) + eps), weight, None)


def _layer_norm(x: Tensor, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    return _scaled(_rms_norm(x - x.mean(tuple(range(-len(shape), 0)), True), shape, None, eps), weight, bias)


def _group_norm(x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    grouped = x.reshape(x.shape[0], groups, -1)
    normalised = _layer_norm(grouped, grouped.shape[-1:], eps=eps).reshape(x.shape)
    return _scaled(normalised.transpose(1, -1), weight, bias).transpose(1, -1)


def _batch_norm(
    x: Tensor, mean: Any, variance: Any, weight: Any = None, bias: Any = None, training: bool = False, **rates: float
) -> Tensor:
    if training:
        raise across_points()
    normalised = (x.transpose(1, -1) - mean) * torch.rsqrt(variance + rates["eps"])
    return _scaled(normalised, weight, bias).transpose(1, -1)


def _dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    if training and p:
        raise NoRule("is random")
    return x


def _softmax(x: Any, dim: int, _stacklevel: int = 0) -> Tensor:
    weights = torch.exp(x - x.peak(dim))
    return weights / weights.sum(dim, True)


def _logsumexp(x: Any, dim: int, keepdim: bool = False) -> Tensor:
    peak = x.peak(dim)
    total = torch.exp(x - peak).sum(dim, True).log() + peak
    return total if keepdim else total.squeeze(dim)


def _product(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None:
        raise across_points()
    total = functools.reduce(operator.mul, x.unbind(dim))
    return total.unsqueeze(dim) if keepdim else total


def _extreme(name: str, wins: Callable[[Any, Any], Any]) -> Callable[[Tensor, Tensor], Tensor]:
    def rule(a: Tensor, other: Tensor | None = None) -> Tensor:
        if not isinstance(other, Tensor):
            raise across_points() if other is None else NoRule("also returns indices")
        mask = wins(a, other)
        mask.node.kink = name
        return torch.where(mask, a, other)

    return rule


def _clamp(x: Any, min: Any = None, max: Any = None) -> Tensor:
    if not isinstance(min, Tensor) and not isinstance(max, Tensor):
        return x.primitive("clamp", -math.inf if min is None else min, math.inf if max is None else max)
    for bound, pick in ((min, torch.maximum), (max, torch.minimum)):
        x = x if bound is None else pick(x, torch.as_tensor(bound, dtype=x.dtype, device=x.device))
    return x


def _gelu(x: Any, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return x.primitive("gelu")
    return x * torch.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def _glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = x.chunk(2, dim)
    return value * torch.sigmoid(gate)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    steep = ~(y.square() <= x.square())
    angle = torch.atan(torch.where(steep, -x, y) / torch.where(steep, y, x))
    turn = torch.where(y >= 0, torch.ones_like(angle), -1.0) * math.pi
    return angle + torch.where(steep, turn / 2, torch.where(x < 0, turn, 0.0))


def _pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: float = 0.0) -> Tensor:
    if mode != "constant":
        raise NoRule("repeats entries")
    for dim, widths in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        shape = list(x.shape)
        before, after = (x.new_full([*shape[:-dim], width, *shape[len(shape) - dim + 1 :]], value) for width in widths)
        x = torch.cat([before, x, after], -dim) if any(widths) else x
    return x


def _assigned(x: Tensor, index: Any, value: Any) -> Tensor:
    """x after x[index] = value, for an index that takes some of the last dimension."""
    *leading, last = index if isinstance(index, tuple) else (index,)
    whole = all(entry is Ellipsis or entry == slice(None) for entry in leading)
    if not whole or not isinstance(last, int | slice) or (Ellipsis not in leading and len(leading) != x.dim() - 1):
        raise NoRule("writes to scattered entries")
    taken = range(x.shape[-1])[last]
    taken = range(taken, taken + 1) if isinstance(taken, int) else taken
    part = (x.new_zeros(x[index].shape) + value).to(x.dtype).reshape(*x.shape[:-1], -1)
    if taken.step != 1:
        raise NoRule("writes to scattered entries")
    parts = [x[..., : taken.start], part, x[..., taken.stop :]]
    return torch.cat([part for part in parts if part.shape[-1]], -1)


def _distances(a: Tensor, b: Tensor, p: float = 2.0, compute_mode: str = "") -> Tensor:
    return _norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


def _attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None) -> Tensor:
    return torch.softmax(query @ key.mT * (scale or query.shape[-1] ** -0.5), -1) @ value


def _pointwise_convolution(x: Tensor, weight: Tensor, bias: Any = None, *layout: Any) -> Tensor:
    stride, padding, _, groups = layout or (1, 0, 1, 1)
    if math.prod(weight.shape[2:]) != 1 or x.dim() != weight.dim() or groups != 1:
        raise NoRule("is not pointwise")
    if stride not in (1, (1,), (1, 1)) or padding not in (0, (0,), (0, 0)):
        raise NoRule("is not pointwise")
    return functional.linear(x.movedim(1, -1), weight.flatten(1), bias).movedim(-1, 1)


RULES: dict[str, Callable[..., Any]] = {
    "rdiv": lambda a, other: a.reciprocal() * other,
    "addcmul": lambda a, b, c, *, value=1: torch.add(a, b * c, alpha=value),
    "addcdiv": lambda a, b, c, *, value=1: torch.add(a, b / c, alpha=value),
    "addmm": lambda bias, a, b: a @ b + bias,
    "bilinear": lambda a, b, weight, bias=None: _scaled(torch.einsum("...i,oij,...j->...o", a, weight, b), None, bias),
    "lerp": lambda a, end, weight: a + weight * (end - a),
    "remainder": lambda a, other: a - other * torch.floor(a / other),
    "exp2": lambda x: torch.exp(math.log(2) * x),
    "log2": lambda x: torch.log(x) / math.log(2),
    "log10": lambda x: torch.log(x) / math.log(10),
    "hypot": lambda a, other: torch.sqrt(a.square() + other.square()),
    "logaddexp": lambda a, other: other + functional.softplus(a - other, 1.0, 40.0),
    "atan2": _atan2,
    "deg2rad": lambda x: x * (math.pi / 180),
    "maximum": _extreme("maximum", operator.ge),
    "minimum": _extreme("minimum", operator.le),
    "clamp": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min),
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "hardtanh": lambda x, min_val=-1.0, max_val=1.0: x.clamp(min_val, max_val),
    "relu6": lambda x: x.clamp(0, 6),
    "hardsigmoid": lambda x: x.clamp(-3, 3) / 6 + 0.5,
    "hardswish": lambda x: x * functional.hardsigmoid(x),
    "prelu": lambda x, weight: x.relu() - weight.view(-1, *[1] * (x.dim() - 2)) * (-x).relu(),
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x),
    "gelu": _gelu,
    "mish": lambda x: x * torch.tanh(functional.softplus(x, 1.0, 40.0)),
    "log_sigmoid": lambda x: -functional.softplus(-x, 1.0, 40.0),
    "softsign": lambda x: x / (1 + x.abs()),
    "tanhshrink": lambda x: x - torch.tanh(x),
    "glu": _glu,
    "softmax": _softmax,
    "log_softmax": lambda x, dim, _stacklevel=0: x - _logsumexp(x, dim, True),
    "logsumexp": _logsumexp,
    "mean": _mean,
    "var": _variance,
    "std": lambda *args, **options: _variance(*args, **options).sqrt(),
    "prod": _product,
    "norm": _norm,
    "vector_norm": _norm,
    "linalg_norm": _vector_or_matrix_norm,
    "normalize": lambda x, p=2.0, dim=1, eps=1e-12: x / _norm(x, p, dim, True).clamp(min=eps),
    "cdist": _distances,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "dropout": _dropout,
    "scaled_dot_product_attention": _attention,
    "conv1d": _pointwise_convolution,
    "conv2d": _pointwise_convolution,
    "stack": lambda tensors, dim=0: torch.cat([x.unsqueeze(dim) for x in tensors], dim),
    "hstack": lambda tensors: torch.cat(tensors, min(tensors[0].dim() - 1, 1)),
    "vstack": lambda tensors: torch.cat([x if x.dim() > 1 else x[None] for x in tensors]),
    "column_stack": lambda tensors: torch.cat([x if x.dim() > 1 else x[:, None] for x in tensors], 1),
    "broadcast_tensors": lambda *xs: tuple(x.expand(torch.broadcast_shapes(*(y.shape for y in xs))) for x in xs),
    "view_as": lambda x, other: x.view(other.shape),
    "reshape_as": lambda x, other: x.reshape(other.shape),
    "expand_as": lambda x, other: x.expand(other.shape),
    "tile": lambda x, *dims: x.repeat(*[1] * (x.dim() - len(sizes_of(dims))), *sizes_of(dims)),
    "pad": _pad,
    "setitem": _assigned,
}
