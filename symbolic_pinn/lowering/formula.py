"""Expressions as a straight-line program of torch operations."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
import torch
from torch import Tensor

from symbolic_pinn.lowering.host import hosted, on_host
from symbolic_pinn.lowering.operations import CHAINED, FUNCTIONS, HARMLESS, INFIX
from symbolic_pinn.symbolic.expr.program import Program

# One entry of Model.functions, as function(orders, *arguments) on (N,) or (B, N) tensors.
Function = Callable[..., Tensor]


class Instruction(NamedTuple):
    """`kind` is a key of the operation tables, or "input", "number", "tensor", "call" or "own".

    `detail` is the input's name, the number, a call's (index, orders), or the node's own NumPy rule.
    `fixed` marks a value that depends on the points alone.
    """

    kind: str
    operands: tuple[int, ...] = ()
    detail: Any = None
    fixed: bool = True


class _ArrayRule:
    """A node that only NumPy can compute, and that is constant between its jumps."""

    def __init__(self, node: sympy.Basic) -> None:
        self.node = node


def _by_rule(rule: _ArrayRule, operands: np.ndarray) -> np.ndarray:
    return rule.node.on_arrays(*operands.T)


class Formula:
    """`names` are those of the symbols to supply. The `fixed` ones depend on the points alone."""

    def __init__(self, exprs: Sequence[sympy.Expr], fixed: Collection[str] = ()) -> None:
        self._program = program = Program(exprs)
        self._fixed = fixed
        self.names: list[str] = [symbol.name for symbol in program.inputs]
        self.instructions: list[Instruction] = []
        self.nodes: list[sympy.Basic] = []  # what each instruction computes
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
            Instruction(kind, tuple(operands), detail, detail in self._fixed if kind == "input" else fixed)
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
                return self._append(kind, (), node, node.name)
            return self._append("only_where", (taken, self._emit(index, None)), node)
        detail = (node.index, node.orders) if kind == "call" else _ArrayRule(node) if kind == "own" else None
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
        self, inputs: Mapping[str, Tensor], functions: Sequence[Function], like: Tensor, earlier: Sequence[Any] = ()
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

    def stacked(self, held: Sequence[Any], like: Tensor) -> Tensor:
        """The (..., N, outputs) results of a trace."""
        return torch.stack(torch.broadcast_tensors(like, *[held[index] for index in self.outputs])[1:], -1)

    def depends_only_on(self, names: Collection[str]) -> bool:
        """Whether there is no other input, and no call of a function."""
        return all(name in names for name in self.names) and all(step.kind != "call" for step in self.instructions)

    def lasting(self, held: Sequence[Any]) -> list[Any]:
        """The values of a trace that later traces on the same points can reuse."""
        used = {i for step in self.instructions if not step.fixed for i in step.operands} | {*self.outputs}
        return [held[i] if step.fixed and i in used else None for i, step in enumerate(self.instructions)]

    def culprit(self, held: Sequence[Any], output: int, row: int, like: Tensor) -> tuple[sympy.Basic, float]:
        """The innermost subexpression that makes an output non-finite in a row, and its value."""

        def at(index: int) -> float:
            members = on_host((like.new_zeros(like.shape) + held[index])[..., row]).ravel()
            return float(members[np.isfinite(members).argmin()])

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
        return functions[detail[0]](detail[1], *torch.broadcast_tensors(like, *values)[1:])
    if kind == "own":
        operands = torch.stack(torch.broadcast_tensors(like, *values)[1:], -1)
        return hosted(_by_rule, detail, operands.flatten(0, -2), 1).reshape(operands.shape[:-1])
    function = INFIX[kind][1] if kind in INFIX else FUNCTIONS[kind]
    if kind not in CHAINED:
        return function(*values)
    result = values[0]
    for value in values[1:]:
        result = function(result, value)
    return result
