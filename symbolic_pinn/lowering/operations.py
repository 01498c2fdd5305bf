"""The torch rules that the table of operations names. `source.py` prints them, so they use nothing of this package."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from symbolic_pinn.symbolic.expr.operations import OPERATIONS


def sech(x: Any) -> Any:
    decay = torch.exp(torch.where(x < 0, x, -x))  # cosh would overflow
    return 2 * decay / (1 + decay * decay)


def heaviside(x: Any, middle: Any = 0.5) -> Any:
    return (x > 0).to(x.dtype) + middle * (x == 0).to(x.dtype)


def gamma(x: Any) -> Any:
    size = torch.exp(torch.lgamma(x))
    return torch.where((x < 0) & (torch.floor(x) % 2 == 1), -size, size)


def polygamma(order: Any, x: Any) -> Any:
    return torch.polygamma(int(order), x)


class Bessel(torch.autograd.Function):
    """SciPy's function `name`, with derivatives of any order from the recurrence. Torch's own have none."""

    @staticmethod
    def forward(name: str, order: Any, x: Any) -> Any:
        import scipy.special

        arrays = (value.detach().cpu().double().numpy() for value in (order, x))
        return torch.as_tensor(getattr(scipy.special, name)(*arrays)).to(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.kind, order, x = inputs
        ctx.save_for_backward(order, x)
        ctx.save_for_forward(order, x)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        order, x = ctx.saved_tensors
        below, above = Bessel.apply(ctx.kind, order - 1, x), Bessel.apply(ctx.kind, order + 1, x)
        return tangents[-1] * {"iv": below + above, "kv": -below - above}.get(ctx.kind, below - above) / 2

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return None, None, Bessel.jvp(ctx, *gradients)

    @staticmethod
    def vmap(info: Any, axes: Any, name: str, order: Any, x: Any) -> Any:
        pairs = zip((order, x), axes[1:], strict=True)
        order, x = (value[..., None] if axis is None else value.movedim(axis, -1) for value, axis in pairs)
        result = Bessel.apply(name, order, x)
        return result, result.dim() - 1


def besselj(order: Any, x: Any) -> Any:
    return Bessel.apply("jv", order, x)


def bessely(order: Any, x: Any) -> Any:
    return Bessel.apply("yv", order, x)


def besseli(order: Any, x: Any) -> Any:
    return Bessel.apply("iv", order, x)


def besselk(order: Any, x: Any) -> Any:
    return Bessel.apply("kv", order, x)


def only_where(taken: Any, x: Any) -> Any:
    """x, with a gradient only where its branch is taken: elsewhere the branch may be NaN."""
    return torch.where(taken, x, x.detach()) if x.requires_grad else x


_OPERATORS = {"+": "add", "*": "mul", "**": "pow", "&": "and_", "|": "or_"}
_OPERATORS |= {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
INFIX: dict[str, tuple[str, Callable[..., Any]]] = {
    kind: (each.torch, getattr(operator, _OPERATORS[each.torch]))
    for kind, each in OPERATIONS.items()
    if each.torch in _OPERATORS
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    kind: globals().get(each.torch) or getattr(torch, each.torch)
    for kind, each in OPERATIONS.items()
    if kind not in INFIX
} | {"only_where": only_where}
CHAINED = frozenset({*INFIX, *(kind for kind, each in OPERATIONS.items() if not each.arity)})  # two operands at a time

# Steps that are finite, and have a finite gradient, wherever their operands do.
HARMLESS = frozenset({"input", "number", "own", *(kind for kind, each in OPERATIONS.items() if each.total)})


def piecewise_polynomial(knots: Any, coefficients: Any, order: int, x: Any) -> Any:
    """A derivative of a table. Beyond its rows a table holds its end values."""
    inside = torch.clamp(x, knots[0], knots[-1])
    row = torch.searchsorted(knots, inside.detach().contiguous(), right=True).clamp(1, len(knots)) - 1
    result = torch.zeros_like(x)
    for power in range(coefficients.shape[1] - 1, order - 1, -1):
        result = result * (inside - knots[row]) + math.perm(power, order) * coefficients[row, power]
    return result * ((x - inside).abs() <= 1e-9 * (knots[-1] - knots[0])) if order else result
