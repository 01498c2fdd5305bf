"""The torch function for each kind of step. `source.py` prints the ones defined here, so they use torch alone."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch


def sech(x: Any) -> Any:
    decay = torch.exp(torch.where(x < 0, x, -x))  # cosh would overflow
    return 2 * decay / (1 + decay * decay)


def heaviside(x: Any, middle: Any = 0.5) -> Any:
    return (x > 0).to(x.dtype) + middle * (x == 0).to(x.dtype)


def delta(x: Any, order: Any = 0) -> Any:
    return torch.zeros_like(x)  # the slope of a step, away from the step


def cot(x: Any) -> Any:
    return torch.tan(x).reciprocal()


def coth(x: Any) -> Any:
    return torch.tanh(x).reciprocal()


def only_where(taken: Any, x: Any) -> Any:
    """x, with a gradient only where its branch is taken: elsewhere the branch may be NaN."""
    return torch.where(taken, x, x.detach()) if x.requires_grad else x


INFIX: dict[str, tuple[str, Callable[..., Any]]] = {
    "Add": ("+", operator.add),
    "Mul": ("*", operator.mul),
    "Pow": ("**", operator.pow),
    "And": ("&", operator.and_),
    "Or": ("|", operator.or_),
    "Equality": ("==", operator.eq),
    "Unequality": ("!=", operator.ne),
    "StrictLessThan": ("<", operator.lt),
    "LessThan": ("<=", operator.le),
    "StrictGreaterThan": (">", operator.gt),
    "GreaterThan": (">=", operator.ge),
}
_SAME_NAME = "sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh exp log sign erf erfc"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "Abs": torch.abs,
    "Min": torch.minimum,
    "Max": torch.maximum,
    "Not": torch.logical_not,
    "ITE": torch.where,
    "cot": cot,
    "coth": coth,
    "sech": sech,
    "Heaviside": heaviside,
    "DiracDelta": delta,
    "only_where": only_where,
}
CHAINED = frozenset({*INFIX, "Min", "Max"})  # applied to two operands at a time

# Steps that are finite, and have a finite gradient, wherever their operands do.
HARMLESS = frozenset(
    {*CHAINED, "input", "number", "own", "Piecewise", "ITE", "Not", "Abs", "Heaviside", "DiracDelta"}
    | {"sin", "cos", "tanh", "sech", "atan", "sign", "erf", "erfc"}
) - {"Pow"}


def piecewise_polynomial(knots: Any, coefficients: Any, order: int, x: Any) -> Any:
    """A derivative of a table. Beyond its rows a table holds its end values."""
    inside = torch.clamp(x, knots[0], knots[-1])
    row = torch.searchsorted(knots, inside.detach().contiguous(), right=True).clamp(1, len(knots)) - 1
    result = torch.zeros_like(x)
    for power in range(coefficients.shape[1] - 1, order - 1, -1):
        result = result * (inside - knots[row]) + math.perm(power, order) * coefficients[row, power]
    return result * ((x - inside).abs() <= 1e-9 * (knots[-1] - knots[0])) if order else result
