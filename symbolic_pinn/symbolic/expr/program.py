"""Canonical expressions as a straight-line program with shared subexpressions, and its run on NumPy arrays."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.atoms import Call

# One entry of Model.functions, as function(orders, *arguments).
Function = Callable[..., Any]


class Step(NamedTuple):
    """`kind` is "input", "number", "call", "Piecewise" (value, test, value, test, ...) or a SymPy class name."""

    kind: str
    operands: tuple[int, ...]
    node: sympy.Basic
    number: float = math.nan


def _fold(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: reduce(function, operands)


def _special(name: str) -> Callable[[Any], Any]:
    def run(x: Any) -> Any:
        import scipy.special  # slow to import, and rarely needed

        return getattr(scipy.special, name)(x)

    return run


def _piecewise(*operands: Any) -> Any:
    result: Any = math.nan
    for value, test in zip(operands[-2::-2], operands[::-2], strict=True):
        result = np.where(test, value, result)
    return result


def _power(base: Any, exponent: Any) -> Any:
    if np.ndim(exponent) == 0 and exponent in (2, 3, 4):  # np.power is slow on negative bases
        return reduce(operator.mul, [base] * int(exponent))
    return np.power(base, exponent)


_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "sign")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "Add": _fold(operator.add),
    "Mul": _fold(operator.mul),
    "Pow": _power,
    "Abs": np.abs,
    "Min": _fold(np.minimum),
    "Max": _fold(np.maximum),
    "cot": lambda x: 1 / np.tan(x),
    "coth": lambda x: 1 / np.tanh(x),
    "sech": lambda x: 2 * np.exp(-np.abs(x)) / (1 + np.exp(-2 * np.abs(x))),
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "Heaviside": lambda x, middle=0.5: np.heaviside(x, middle),
    "DiracDelta": lambda x, order=0: np.zeros_like(x),  # the slope of a step, away from the step
    "Piecewise": _piecewise,
    "ITE": np.where,
    "And": _fold(np.logical_and),
    "Or": _fold(np.logical_or),
    "Not": np.logical_not,
    "Equality": np.equal,
    "Unequality": np.not_equal,
    "StrictLessThan": np.less,
    "LessThan": np.less_equal,
    "StrictGreaterThan": np.greater,
    "GreaterThan": np.greater_equal,
}


class Program:
    """Steps in evaluation order; `outputs` index the steps that hold the expressions."""

    def __init__(self, exprs: Sequence[sympy.Basic]) -> None:
        self.steps: list[Step] = []
        self._known: dict[sympy.Basic, int] = {}
        self.outputs = [self._add(sympy.S(expr) if isinstance(expr, int | float) else expr) for expr in exprs]
        self.inputs = [step.node for step in self.steps if step.kind == "input"]

    def _add(self, node: sympy.Basic) -> int:
        if node not in self._known:
            step = self._step(node)
            self._known[node] = len(self.steps)
            self.steps.append(step)
        return self._known[node]

    def _step(self, node: sympy.Basic) -> Step:
        if node.is_Symbol:
            return Step("input", (), node)
        if node in (sympy.true, sympy.false):
            return Step("number", (), node, float(bool(node)))
        if node.is_Atom:
            return Step("number", (), node, float(node) if node.is_extended_real else math.nan)
        if isinstance(node, Call):
            return Step("call", tuple(map(self._add, node.arguments)), node)
        kind = type(node).__name__
        if hasattr(node, "on_arrays"):  # a node with its own NumPy rule, such as inside(shape)
            return Step("own", tuple(map(self._add, node.operands)), node)
        if kind not in _NUMPY:
            raise CompileError(f"the expression needs {kind}, which cannot be computed", fix="write it another way")
        children = [part for pair in node.args for part in pair] if kind == "Piecewise" else node.args
        return Step(kind, tuple(map(self._add, children)), node)

    def trace(self, values: Mapping[sympy.Symbol, Any], functions: Sequence[Function] = ()) -> list[Any]:
        """The value of every step. Undefined operations give NaN, silently."""
        held: list[Any] = []
        with np.errstate(all="ignore"):
            for kind, operands, node, number in self.steps:
                if kind == "input":
                    held.append(values[node])
                elif kind == "number":
                    held.append(np.float64(number))
                elif kind == "call":
                    held.append(functions[node.index](node.orders, *[held[i] for i in operands]))
                else:
                    held.append((node.on_arrays if kind == "own" else _NUMPY[kind])(*[held[i] for i in operands]))
        return held

    def __call__(self, values: Mapping[sympy.Symbol, Any], functions: Sequence[Function] = ()) -> list[Any]:
        """The expressions' values: arrays, or scalars where they are constant."""
        held = self.trace(values, functions)
        return [held[i] for i in self.outputs]
