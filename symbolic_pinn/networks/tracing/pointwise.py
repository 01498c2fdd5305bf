"""The rules for torch's elementwise functions, by name."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from symbolic_pinn.networks import series
from symbolic_pinn.networks.nodes import TracedNode
from symbolic_pinn.networks.tracing.builders import (
    NoRule,
    Operand,
    applied,
    broadcast,
    combined,
    discrete,
    multiplied,
)
from symbolic_pinn.networks.tracing.structure import expanded

_SELU = (1.6732632423543772, 1.0507009873554805)  # alpha and scale, as torch has them


def _multiply(a: Operand, other: Operand) -> TracedNode:
    if all(getattr(x, "dtype", None) == torch.bool for x in (a, other)):
        return discrete(operator.and_, [a, other], "")
    return _power(a, 2) if a is other else multiplied(a, other)


def _divide(a: Operand, other: Operand) -> TracedNode:
    if isinstance(other, TracedNode):
        return multiplied(a, applied(other, series.SMOOTH["reciprocal"], "reciprocal"))
    (a, other), _ = broadcast([a, other if isinstance(other, Tensor) else float(other)])
    return multiplied(a, 1 / other)  # type: ignore[operator]


def _power(base: Operand, exponent: Operand) -> TracedNode:
    if isinstance(exponent, TracedNode):
        if isinstance(base, TracedNode) or torch.as_tensor(base).min() <= 0:
            raise NoRule("has a varying exponent")
        logarithm = base.to(exponent.dtype).log() if isinstance(base, Tensor) else math.log(base)
        return applied(multiplied(exponent, logarithm), series.exp, "exp")
    if isinstance(exponent, Tensor) and exponent.requires_grad:
        raise NoRule("has a trained exponent")
    (z, exponent), signature = broadcast([base, exponent])
    if isinstance(exponent, Tensor):
        return applied(expanded(z, signature.shape), series.power(exponent), "pow")
    assert isinstance(exponent, float)
    degree = exponent if exponent > 0 and exponent.is_integer() else math.inf
    return applied(z, series.power(exponent), f"pow {exponent}", degree=degree)


def _kinked(
    z: TracedNode, name: str, function: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor]
) -> TracedNode:
    return applied(z, series.piecewise_linear(function, slope), name, kinked=True)


def _leaky_relu(z: TracedNode, negative_slope: float = 0.01) -> TracedNode:
    function = partial(nn.functional.leaky_relu, negative_slope=negative_slope)
    return _kinked(z, "leaky ReLU", function, lambda z: torch.full_like(z, negative_slope).masked_fill(z > 0, 1))


def _clamp(z: TracedNode, low: float, high: float) -> TracedNode:
    return _kinked(z, f"clamp({low:g}, {high:g})", lambda z: z.clamp(low, high), lambda z: (z >= low) & (z <= high))


def _exponential_linear(
    name: str, z: TracedNode, alpha: float = 1.0, scale: float = 1.0, rate: float = 1.0
) -> TracedNode:
    return applied(z, series.exponential_linear(alpha, scale, rate), f"{name}({alpha:g})", kinked=True)


def _softplus(z: TracedNode, beta: float = 1.0, threshold: float = 20.0) -> TracedNode:
    if beta != 1:
        return multiplied(_softplus(multiplied(z, beta), 1.0, threshold), 1 / beta)
    return applied(z, series.softplus(threshold), "softplus")


def _comparison(function: Callable[..., Any], kink: str) -> Callable[..., TracedNode]:
    return lambda *operands: discrete(function, operands, kink)


def _staircase(name: str) -> Callable[[TracedNode], TracedNode]:
    return lambda z: discrete(getattr(torch, name), [z], name, boolean=False)


RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(applied, series=rule, name=name) for name, rule in series.SMOOTH.items()},
    **{name: _comparison(getattr(operator, name), "a comparison") for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: _comparison(getattr(torch, f"logical_{name}"), "") for name in ("and", "or", "xor", "not")},
    **{name: _staircase(name) for name in ("sign", "floor", "ceil", "round", "trunc")},
    "add": lambda a, other, *, alpha=1: combined(a, other, alpha),
    "sub": lambda a, other, *, alpha=1: combined(a, other, -alpha),
    "rsub": lambda a, other: combined(other, a, -1.0),
    "neg": lambda a: multiplied(a, -1.0),
    "mul": _multiply,
    "div": _divide,
    "pow": _power,
    "square": lambda a: _power(a, 2),
    "softplus": _softplus,
    "relu": lambda z: _kinked(z, "ReLU", torch.relu, lambda z: z > 0),
    "abs": lambda z: _kinked(z, "abs", torch.abs, torch.sign),
    "leaky_relu": _leaky_relu,
    "clamp": _clamp,
    "elu": lambda z, alpha=1.0: _exponential_linear("ELU", z, alpha),
    "celu": lambda z, alpha=1.0: _exponential_linear("CELU", z, alpha, 1.0, 1 / alpha),
    "selu": lambda z: _exponential_linear("SELU", z, *_SELU),
}
