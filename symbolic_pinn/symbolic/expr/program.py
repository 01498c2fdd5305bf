"""Canonical expressions as a straight-line program with shared subexpressions, and its run on NumPy arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.operations import OPERATIONS

# One entry of Model.functions, as function(orders, *arguments).
Function = Callable[..., Any]


class ProgramStep(NamedTuple):
    """`kind` is "input", "number", "call", "own" or a key of `OPERATIONS`. A choice has values and tests in turn."""

    kind: str
    operands: tuple[int, ...]
    node: sympy.Basic
    number: float = math.nan


class Program:
    """Steps in evaluation order; `outputs` index the steps that hold the expressions."""

    def __init__(self, exprs: Sequence[sympy.Basic]) -> None:
        self.steps: list[ProgramStep] = []
        self._known: dict[sympy.Basic, int] = {}
        self.outputs = [self._add(sympy.S(expr) if isinstance(expr, int | float) else expr) for expr in exprs]
        self.inputs = [step.node for step in self.steps if step.kind == "input"]

    def _add(self, node: sympy.Basic) -> int:
        if node not in self._known:
            step = self._step(node)
            self._known[node] = len(self.steps)
            self.steps.append(step)
        return self._known[node]

    def _step(self, node: sympy.Basic) -> ProgramStep:
        if node.is_Symbol:
            return ProgramStep("input", (), node)
        if node in (sympy.true, sympy.false):
            return ProgramStep("number", (), node, float(bool(node)))
        if node.is_Atom:
            return ProgramStep("number", (), node, float(node) if node.is_extended_real else math.nan)
        if isinstance(node, Call):
            return ProgramStep("call", tuple(map(self._add, node.arguments)), node)
        kind = type(node).__name__
        if hasattr(node, "on_arrays"):  # a node with its own NumPy rule, such as inside(shape)
            return ProgramStep("own", tuple(map(self._add, node.operands)), node)
        if kind not in OPERATIONS:
            raise CompileError(f"the expression needs {kind}, which cannot be computed", fix="write it another way")
        children = [part for pair in node.args for part in pair] if kind == "Piecewise" else node.args
        return ProgramStep(kind, tuple(map(self._add, children)), node)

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
                    held.append(
                        (node.on_arrays if kind == "own" else OPERATIONS[kind].numpy)(*[held[i] for i in operands])
                    )
        return held

    def __call__(self, values: Mapping[sympy.Symbol, Any], functions: Sequence[Function] = ()) -> list[Any]:
        """The expressions' values: arrays, or scalars where they are constant."""
        held = self.trace(values, functions)
        return [held[i] for i in self.outputs]
