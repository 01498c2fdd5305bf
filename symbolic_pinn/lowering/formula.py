"""Expressions as a straight-line program of torch operations."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor

from symbolic_pinn.lowering.operations import CHAINED, FUNCTIONS, HARMLESS, INFIX
from symbolic_pinn.networks.derivatives import eagerly
from symbolic_pinn.symbolic.expr.program import Program

# One entry of Model.functions, as function(orders, *arguments) on (N,) tensors.
Function = Callable[..., Tensor]


class Instruction(NamedTuple):
    """`kind` is a key of the operation tables, or "input", "number", "tensor", "call" or "own".

    `detail` is the input's position, the number, a call's (index, orders), or the node's own NumPy rule.
    `fixed` marks a value that depends on the points alone.
    """

    kind: str
    operands: tuple[int, ...] = ()
    detail: Any = None
    fixed: bool = True


class Formula:
    """`inputs` are the symbols to supply. Those in `fixed` keep their values from run to run on the same points."""

    def __init__(self, exprs: Sequence[sympy.Expr], fixed: Collection[sympy.Symbol] = ()) -> None:
        self._program = program = Program(exprs)
        self._fixed = fixed
        self.inputs: list[sympy.Symbol] = program.inputs
        self.instructions: list[Instruction] = []
        self.nodes: list[sympy.Basic] = []  # what each instruction computes
        self._positions = {symbol: position for position, symbol in enumerate(self.inputs)}
        self._emitted: dict[tuple[int, int | None], int] = {}
        self._constant: list[bool] = []
        self._risky: list[bool] = []
        for kind, operands, node, _ in program.steps:
            whole_power = kind == "Pow" and node.exp.is_Integer and node.exp > 0
            self._constant.append(kind not in ("input", "call", "own") and all(self._constant[i] for i in operands))
            risky = not (kind in HARMLESS or whole_power) or any(self._risky[i] for i in operands)
            self._risky.append(risky and not self._constant[-1])
        self.outputs = [self._tensor(self._emit(index, None)) for index in program.outputs]

    def _append(self, kind: str, operands: Sequence[int], node: sympy.Basic, detail: Any = None) -> int:
        if kind not in INFIX:
            operands = [self._tensor(operand) for operand in operands]
        fixed = kind != "call" and all(self.instructions[operand].fixed for operand in operands)
        self.instructions.append(
            Instruction(kind, tuple(operands), detail, node in self._fixed if kind == "input" else fixed)
        )
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _tensor(self, index: int) -> int:
        """Torch's functions, unlike its operators, do not take Python numbers."""
        found = self.instructions[index]
        return self._append("tensor", (), self.nodes[index], found.detail) if found.kind == "number" else index

    def _emit(self, index: int, taken: int | None) -> int:
        """The instruction for a step. `taken` is the mask of the branch that the step is in."""
        if (index, taken) not in self._emitted:
            self._emitted[index, taken] = self._lower(index, taken)
        return self._emitted[index, taken]

    def _lower(self, index: int, taken: int | None) -> int:
        kind, operands, node, number = self._program.steps[index]
        if self._constant[index]:
            return self._append("number", (), node, number if kind == "number" else float(Program([node])({})[0]))
        if kind == "Piecewise":
            return self._branches(operands, node, taken)
        if kind == "input":
            if taken is None:
                return self._append(kind, (), node, self._positions[node])
            return self._append("only_where", (taken, self._emit(index, None)), node)
        detail = (node.index, node.orders) if kind == "call" else node.on_arrays if kind == "own" else None
        result = self._append(kind, [self._emit(operand, taken) for operand in operands], node, detail)
        return self._append("only_where", (taken, result), node) if kind == "call" and taken is not None else result

    def _branches(self, operands: Sequence[int], node: sympy.Basic, taken: int | None) -> int:
        value, test, *rest = operands
        if self._constant[test]:  # the final "else"
            return self._emit(value, taken)
        holds = self._emit(test, None)
        first = self._emit(value, self._narrowed(taken, holds, node) if self._risky[value] else taken)
        if any(self._risky[other] for other in rest[::2]):
            taken = self._narrowed(taken, self._append("Not", (holds,), node), node)
        second = self._branches(rest, node, taken) if rest else self._append("number", (), node, math.nan)
        return self._append("ITE", (holds, first, second), node)

    def _narrowed(self, taken: int | None, holds: int, node: sympy.Basic) -> int:
        return holds if taken is None else self._append("And", (taken, holds), node)

    def trace(
        self, inputs: Sequence[Tensor], functions: Sequence[Function], like: Tensor, earlier: Sequence[Any] = ()
    ) -> list[Any]:
        """Every instruction's value. `like` is any (N,) column. `earlier` is `lasting` of a trace on these points."""
        held: list[Any] = []
        for index, (kind, operands, detail, fixed) in enumerate(self.instructions):
            if earlier and fixed:
                held.append(earlier[index])
            elif kind == "input":
                held.append(inputs[detail])
            else:
                held.append(_run(kind, [held[operand] for operand in operands], detail, functions, like))
        return held

    def lasting(self, held: Sequence[Any]) -> list[Any]:
        """The values of a trace that later traces on the same points can reuse."""
        used = {i for step in self.instructions if not step.fixed for i in step.operands} | {*self.outputs}
        return [held[i] if step.fixed and i in used else None for i, step in enumerate(self.instructions)]

    def culprit(self, held: Sequence[Any], output: int, row: int) -> tuple[sympy.Basic, float]:
        """The innermost subexpression that makes an output non-finite in a row, and its value."""

        def at(index: int) -> float:
            value = torch.as_tensor(held[index], dtype=torch.float64, device="cpu").detach()
            return float(value[row] if value.dim() else value)

        index = self.outputs[output]
        while True:
            kind, operands, *_ = self.instructions[index]
            if kind == "ITE":
                operands = operands[1:2] if at(operands[0]) else operands[2:]
            inner = next((operand for operand in operands if not math.isfinite(at(operand))), None)
            if inner is None:
                return self.nodes[index], at(index)
            index = inner


def _run(kind: str, values: list[Any], detail: Any, functions: Sequence[Function], like: Tensor) -> Any:
    if kind == "number":
        return detail
    if kind == "tensor":
        return like.new_full((), detail)
    if kind == "call":
        return functions[detail[0]](detail[1], *[value.expand_as(like) for value in values])
    if kind == "own":
        return eagerly(_on_host, detail, values, like)
    function = INFIX[kind][1] if kind in INFIX else FUNCTIONS[kind]
    if kind not in CHAINED:
        return function(*values)
    result = values[0]
    for value in values[1:]:
        result = function(result, value)
    return result


def _on_host(rule: Callable[..., Any], values: Sequence[Tensor], like: Tensor) -> Tensor:
    return torch.as_tensor(rule(*(value.detach().cpu().double().numpy() for value in values))).to(like)
