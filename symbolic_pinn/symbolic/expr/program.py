"""Canonical expressions as a straight-line program with shared subexpressions, and its run on NumPy arrays."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.operations import OPERATIONS

# One entry of Model.functions, as function(orders, *arguments).
Function = Callable[..., Any]
# A step's place, its rule, and the places of one or two operands; without them it takes all of the step's own.
_Instruction = tuple[int, Any, Any, Any]

_CHAINS = {"Add": operator.add, "Mul": operator.mul}
_POWERS: dict[float, Function] = {  # np.power takes twenty times as long
    2: lambda x: x * x,
    -1: lambda x: np.divide(1.0, x),
    -2: lambda x: np.divide(1.0, x * x),
    -3: lambda x: np.divide(1.0, x * x * x),
    0.5: np.sqrt,
    -0.5: lambda x: 1 / np.sqrt(x),
}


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

    @cached_property
    def _plan(self) -> tuple[list[Any], list[tuple[int, sympy.Basic]], list[_Instruction]]:
        """The numbers in their places, the inputs' places, and what computes the rest."""
        held = [np.float64(step.number) if step.kind == "number" else None for step in self.steps]
        inputs, instructions = [], list[_Instruction]()
        for index, (kind, operands, node, _) in enumerate(self.steps):
            if kind == "input":
                inputs.append((index, node))
            elif kind in _CHAINS:
                firsts = (operands[0], *[index] * len(operands))
                instructions += [(index, _CHAINS[kind], *pair) for pair in zip(firsts, operands[1:], strict=False)]
            elif kind == "Pow" and (power := _POWERS.get(self.steps[operands[1]].number)):
                instructions.append((index, power, operands[0], None))
            elif kind != "number":
                rule = None if kind == "call" else node.on_arrays if kind == "own" else OPERATIONS[kind].numpy
                instructions.append((index, rule, None, None))
        return held, inputs, instructions

    @np.errstate(all="ignore")
    def trace(self, values: Mapping[sympy.Symbol, Any], functions: Sequence[Function] = ()) -> list[Any]:
        """The value of every step. Undefined operations give NaN, silently."""
        numbers, inputs, instructions = self._plan
        held = numbers.copy()
        for index, symbol in inputs:
            held[index] = values[symbol]
        for index, rule, first, second in instructions:
            if second is not None:
                held[index] = rule(held[first], held[second])
            elif first is not None:
                held[index] = rule(held[first])
            else:
                _, operands, node, _ = self.steps[index]
                arguments = [held[i] for i in operands]
                held[index] = rule(*arguments) if rule else functions[node.index](node.orders, *arguments)
        return held

    def __call__(self, values: Mapping[sympy.Symbol, Any], functions: Sequence[Function] = ()) -> list[Any]:
        """The expressions' values: arrays, or scalars where they are constant."""
        held = self.trace(values, functions)
        return [held[i] for i in self.outputs]
