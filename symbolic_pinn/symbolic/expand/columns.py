"""Expressions of a file's columns, and `table`, which makes a function of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError, DataError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.nodes import Impulse, Over, Slope, facts, find, has
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Table
from symbolic_pinn.syntax import tree

if TYPE_CHECKING:
    from symbolic_pinn.symbolic.expand.expansion import Expander

Arrays = Mapping[sympy.Symbol, np.ndarray]


def read(
    scope: Scope, path: str, columns: Mapping[str | int, sympy.Symbol], optional: Sequence[str] = ()
) -> dict[sympy.Symbol, np.ndarray]:
    """The columns' values by their symbols. Those that are `optional` may be absent."""
    wanted = [column for column in columns if column not in optional]
    if not columns:
        raise CompileError("this names no column", fix='name one in quotes, as in `"Time"`, or as `column(1)`')
    found = scope.sources.columns(path, wanted, list(optional), [*scope.names.coordinates, *scope.names.fields])
    return {columns[column]: array for column, array in found.items()}


def compute(scope: Scope, expr: sympy.Expr, arrays: Arrays, path: str) -> np.ndarray:
    """The expression in each row, or NaN where a column that it needs has no reading."""
    needed = facts(expr).symbols
    tables = all(isinstance(scope.functions[call.index], Table) for call in find(expr, Call))
    if not needed <= arrays.keys() or not tables or has(expr, Over, Impulse, Slope):
        names = scope.unknowns_in(expr)
        fix = 'put column names in quotes, as in `"Time"`; fields and unknowns go on the left side'
        raise CompileError(
            f"`{names[0]}` is not a column" if names else "this is not made of columns and numbers", fix=fix
        )
    rows = len(next(iter(arrays.values())))
    result = np.array(np.broadcast_to(Program([expr])(arrays, scope.table_functions())[0], rows), dtype=float)
    missing = np.zeros(rows, dtype=bool)
    for symbol in needed:
        missing |= np.isnan(arrays[symbol])
    if (broken := np.flatnonzero(~np.isfinite(result) & ~missing)).size:
        cause = f"this is not finite for row {broken[0] + 1} of the readings in {path}"
        raise DataError(cause, fix="empty that cell, or change the expression")
    result[missing] = np.nan
    return result


def table(expand: Expander, node: tree.Application) -> sympy.Expr:
    scope, (path, *sides) = expand.scope, node.arguments[:3]
    if len(expand.bound) != 1 or not isinstance(path, tree.Text):
        raise CompileError(
            "a table defines a function of one argument", fix='write `f(t) = table("file", "Time", "F")`'
        )
    if node not in scope.values:
        columns: dict[str | int, sympy.Symbol] = {}
        exprs = [expand.reading(columns).checked(side, values.real) for side in sides]
        arrays = read(scope, path.value, columns)
        pairs = []
        for side, expr in zip(sides, exprs, strict=True):
            with located(side.span):
                pairs.append(compute(scope, expr, arrays, path.value))
        knots, heights = _ordered(pairs[0], pairs[1], path.value)
        scope.values[node] = len(scope.functions)
        scope.functions.append(Table(expand.active[-1], knots, heights, _kind(node.arguments[3:]), node.span))
    return Call.of(scope.values[node], [values.real(value) for value in expand.bound.values()])


def _kind(arguments: Sequence[tree.Node]) -> Any:
    match arguments:
        case ():
            return "cubic"
        case (tree.Name(name="linear" | "step" | "cubic" as kind),):
            return kind
    raise CompileError("unknown kind of table", arguments[0].span, "write `linear` or `step`, or leave it out")


def _ordered(knots: np.ndarray, heights: np.ndarray, path: str) -> tuple[np.ndarray, np.ndarray]:
    present = ~(np.isnan(knots) | np.isnan(heights))
    knots, heights = np.unique(np.stack([knots[present], heights[present]]), axis=1)
    if (repeated := np.flatnonzero(np.diff(knots) == 0)).size:
        fix = "keep one of the rows; for sudden changes, give one row for each and write `table(..., step)`"
        raise DataError(f"{path} has two different values at {knots[repeated[0]]:g}", fix=fix)
    if len(knots) < 2:
        raise DataError(f"a table needs two rows or more, but {path} has {len(knots)}", fix="check the columns")
    return knots, heights
