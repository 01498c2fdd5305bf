"""Canonical expressions and their derivatives, run at points for given fields and parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.inference import ParameterVector
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, jet_of, jets_in
from symbolic_pinn.symbolic.expr.calculus import differentiate, partial_derivative
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Context, UnknownFunction, UserFunction
from symbolic_pinn.symbolic.tables import known_functions

Values = dict[sympy.Basic, Any]

_program = lru_cache(maxsize=256)(Program)  # the members of a family share their expressions


def given_functions(model: Context) -> list[Any]:
    """Tables and users' functions on arrays, with None for those that are to be fitted."""
    functions = known_functions(model)
    for index, entry in enumerate(model.functions):
        if isinstance(entry, UserFunction):
            from symbolic_pinn.lowering.functions import on_arrays  # torch is slow to import

            functions[index] = on_arrays(entry)
    return functions


class ParameterValues:
    """One value of every parameter. For continuation, `stretch` multiplies each derivative once per order."""

    stretch = 1.0

    def __init__(
        self, model: Context, layout: ParameterVector, parameters: np.ndarray, given: list[Any] | None = None
    ) -> None:
        self.model, self.layout, self.parameters = model, layout, parameters
        self.given = given_functions(model) if given is None else given
        self.scalars = layout.scalars(parameters)
        self.functions = [f or layout.function(index, parameters) for index, f in enumerate(self.given)]

    def at(self, parameters: np.ndarray) -> ParameterValues:
        return ParameterValues(self.model, self.layout, parameters, self.given)

    def stretched(self, stretch: float) -> ParameterValues:
        setting = self.at(self.parameters)
        setting.stretch = stretch
        return setting


def site_values(model: Context, points: np.ndarray, regions: Any, normals: np.ndarray | None) -> Values:
    """The symbols that depend on the place alone."""
    values: Values = {c.symbol: points[:, axis] for axis, c in enumerate(model.coordinates)}
    if normals is not None:
        values |= {atoms.normal(axis): column for axis, column in enumerate(normals.T)}
    return values | {atoms.REGION: regions}


class Kernel:
    """Several expressions over the same points.

    `inputs` are the symbols that the caller differentiates through: the jets, then any `extra`.
    """

    def __init__(self, model: Context, exprs: Sequence[sympy.Expr], extra: Sequence[sympy.Symbol] = ()) -> None:
        self.model, self.exprs = model, list(exprs)
        self.jets: list[Jet] = jets_in(*exprs)
        self.inputs = [*(jet.symbol for jet in self.jets), *extra]
        self.program = _program(tuple(self.exprs))

    def __len__(self) -> int:
        return len(self.exprs)

    def _partials(self, symbols: Sequence[sympy.Symbol]) -> list[tuple[int, int, sympy.Expr]]:
        column = {symbol: index for index, symbol in enumerate(symbols)}
        pairs = ((row, column[s]) for row, expr in enumerate(self.exprs) for s in expr.free_symbols if s in column)
        found = ((row, i, partial_derivative(self.exprs[row], symbols[i])) for row, i in sorted(pairs))
        return [entry for entry in found if entry[2] != 0]

    @cached_property
    def by_input(self) -> list[tuple[int, int, sympy.Expr]]:
        """(expression, input, derivative) for each derivative that is not zero."""
        return self._partials(self.inputs)

    @cached_property
    def linear(self) -> bool:
        slopes = [slope for _, _, slope in self.by_input]
        switches = [node for expr in self.exprs for node in facts(expr).switches]
        return not any(jet_of(symbol) for node in slopes + switches for symbol in node.free_symbols)

    @cached_property
    def _linearisation(self) -> Program:
        return _program((*self.exprs, *(slope for _, _, slope in self.by_input)))

    @cached_property
    def _by_parameter(self) -> tuple[list[tuple[int, int, sympy.Expr]], list[tuple[int, Call]], Program]:
        scalars = self._partials([unknown.symbol for unknown in self.model.unknowns])
        fitted = {i for i, entry in enumerate(self.model.functions) if isinstance(entry, UnknownFunction)}
        calls = [
            (row, c) for row, e in enumerate(self.exprs) for c in sorted(e.atoms(Call), key=str) if c.index in fitted
        ]
        outputs = [slope for _, _, slope in scalars]
        for row, call in calls:
            outputs += [_by_call(self.exprs[row], call), *call.arguments]
        return scalars, calls, _program(tuple(outputs))

    def bind(self, setting: ParameterValues, site: Values, inputs: Iterable[np.ndarray]) -> Values:
        return {**site, **setting.scalars, **dict(zip(self.inputs, inputs, strict=True))}

    def values(self, setting: ParameterValues, bound: Values, count: int) -> np.ndarray:
        """(expressions, points)."""
        return _stacked(self.program(bound, setting.functions), count)

    def linearised(self, setting: ParameterValues, bound: Values, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The values, and a row for each derivative of `by_input`."""
        rows = _stacked(self._linearisation(bound, setting.functions), count)
        return rows[: len(self)], rows[len(self) :]

    def parameter_slopes(self, setting: ParameterValues, bound: Values, count: int) -> np.ndarray | None:
        """(expressions, points, parameters) derivatives with the inputs held fixed; None where all are zero."""
        scalars, calls, program = self._by_parameter
        if not scalars and not calls:
            return None
        rows = iter(_stacked(program(bound, setting.functions), count))
        slopes = np.zeros((len(self), count, setting.layout.size))
        for row, column, _ in scalars:
            slopes[row, :, column] = next(rows)
        for row, call in calls:
            factor, arguments = next(rows), [next(rows) for _ in call.arguments]
            columns, block = setting.layout.function_jacobian(call.index, setting.parameters, call.orders, *arguments)
            slopes[row, :, columns] += factor[:, None] * block
        return slopes

    def total_slopes(self, setting: ParameterValues, bound: Values, through: np.ndarray) -> np.ndarray:
        """The same where the inputs move too, by the (points, inputs, parameters) sensitivities `through`."""
        count = len(through)
        slopes = np.zeros((len(self), count, through.shape[2]))
        if (own := self.parameter_slopes(setting, bound, count)) is not None:
            slopes[..., : own.shape[2]] = own
        if through.size:
            for (row, column, _), factor in zip(self.by_input, self.linearised(setting, bound, count)[1], strict=True):
                slopes[row] += factor[:, None] * through[:, column]
        return slopes

    def culprit(self, setting: ParameterValues, bound: Mapping[sympy.Basic, Any], row: int, point: int) -> sympy.Basic:
        """The innermost subexpression that makes an expression non-finite at one of the points."""
        held = self.program.trace(bound, setting.functions)
        values = [np.ravel(value)[point if np.size(value) > 1 else 0] for value in held]
        index = self.program.outputs[row]
        while True:
            step = self.program.steps[index]
            operands = step.operands
            if step.kind == "Piecewise":
                operands = tuple(v for v, test in zip(operands[::2], operands[1::2], strict=True) if values[test])[:1]
            bad = [operand for operand in operands if not np.isfinite(values[operand])]
            if not bad:
                return step.node
            index = bad[0]


def _by_call(expr: sympy.Expr, call: Call) -> sympy.Expr:
    return differentiate(expr, lambda node: sympy.S.One if node == call else None if node.has(call) else sympy.S.Zero)


def _stacked(results: Sequence[Any], count: int) -> np.ndarray:
    rows = np.empty((len(results), count))
    for row, result in zip(rows, results, strict=True):
        row[:] = result
    return rows
