"""`table`, which makes a function of a file's columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError, DataError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.columns import compute, parameter_column, read, row_test
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.scope import Scope, Train, located
from symbolic_pinn.symbolic.expr.algebra import is_constant, rounded, value_of
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.nodes import Impulse
from symbolic_pinn.symbolic.families.points import combination_of, combinations, described, groups
from symbolic_pinn.symbolic.model import Coordinate, ListedTable, Table
from symbolic_pinn.symbolic.tables import listed_constants, table_function
from symbolic_pinn.syntax import tree

_KINDS = ("cubic", "linear", "step", "impulse")
_MOST_ARGUMENTS = 6  # along which a table is interpolated; a cubic one holds 2^n numbers for each row
_SAME = 1e-9  # of a column's range: how far apart two positions on a grid may be written


class _Rows(NamedTuple):
    """The (rows, arguments) positions and the values of a table, with the number of each row among the readings."""

    positions: np.ndarray
    values: np.ndarray
    numbers: np.ndarray

    def take(self, rows: np.ndarray, slots: Any = slice(None)) -> _Rows:
        return _Rows(self.positions[rows][:, slots], self.values[rows], self.numbers[rows])


def table(expand: Expand, node: tree.Application) -> sympy.Expr:
    scope, arguments = expand.scope, [values.real(value) for value in expand.bound.values()]
    if node not in scope.values:
        scope.values[node] = _Reader(expand, node).function()
    found = scope.values[node]
    if isinstance(found, Train):
        return _impulses(scope, found, arguments)
    index, listed = found
    if len(listed) == len(arguments) and all(map(is_constant, arguments)):  # a number, for a shape or a place
        numbers = [value_of(argument) for argument in arguments]
        if all(c.lists([number])[0] for c, number in zip(listed, numbers, strict=True)):
            return rounded(float(table_function(scope.functions[index])([0] * len(numbers), *numbers)))  # type: ignore[arg-type]
    return Call.of(index, arguments)


def _impulses(scope: Scope, train: Train, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    own = [scope.parameter_value(c.name) for c in train.listed]
    if [argument for slot, argument in enumerate(arguments) if slot != train.slot] != own:
        raise CompileError(
            f"each experiment gets its own impulses of `{train.name}`", fix=f"write `{train.name}` alone"
        )
    return train.size * Impulse(arguments[train.slot] - train.position)


class _Reader:
    def __init__(self, expand: Expand, node: tree.Application) -> None:
        self.expand, self.node, self.arguments = expand, node, list(expand.bound)
        path, *self.sides = node.arguments
        stated = self.sides.pop() if _is_kind(self.sides, len(self.arguments)) else None
        if not self.arguments or not isinstance(path, tree.Text) or len(self.sides) != len(self.arguments) + 1:
            cause = "a table defines a function, and takes a file, a column for each argument and one for the value"
            raise CompileError(cause, fix='write `f(t) = table("file", "Time", "F")`, or `k(x, y)` with three columns')
        if stated and getattr(stated, "name", "") not in _KINDS:
            fix = "write `linear`, `step` or `impulse`, or leave it out"
            raise CompileError("unknown kind of table", stated.span, fix)
        self.name, self.path = expand.active[-1], path.value
        self.kind: Any = getattr(stated, "name", "cubic")
        found = {slot: expand.scope.parameter(name) for slot, name in enumerate(self.arguments)}
        self.listed = {slot: c for slot, c in found.items() if c and c.values}
        if stated and self.kind != "impulse" and len(self.listed) == len(found):  # to be interpolated after all
            self.listed = {slot: c for slot, c in self.listed.items() if c.words}
        self.free = [slot for slot in found if slot not in self.listed]

    def function(self) -> Train | tuple[int, list[Coordinate]]:
        scope, rows, listed = self.expand.scope, self._rows(), list(self.listed.values())
        parts = self._by_experiment(rows)
        if self.kind == "impulse":
            return self._train(parts)
        if absent := [key for key in combinations(listed) if listed and key not in parts]:
            fix = "add its row, or drop it from the list" + "; `linear` interpolates between rows" * (not self.free)
            raise DataError(
                f"{self.path} has no row that gives `{self.name}` for {described(listed, absent[0])}", fix=fix
            )
        if not listed:
            entry = self._grid(self.name, rows, "")
        elif not self.free:
            numbers = [
                self._agreed(parts[key], f"for {described(listed, key)}").values[0] for key in combinations(listed)
            ]
            entry = listed_constants(self.name, listed, numbers, self.node.span)
        else:
            texts = {key: f" for {described(listed, key)}" for key in combinations(listed)}
            entries = {key: self._grid(self.name + text, parts[key], text) for key, text in texts.items()}
            entry = ListedTable(
                self.name, np.empty(0), np.empty(0), self.kind, self.node.span, listed=self.listed, entries=entries
            )
        scope.functions.append(entry)
        return len(scope.functions) - 1, listed

    def _rows(self) -> _Rows:
        scope, columns = self.expand.scope, dict[Any, sympy.Symbol]()
        expand = self.expand.reading(columns)
        kept = row_test(expand, self.node.place.where if self.node.place else None)
        exprs = [
            parameter_column(expand, self.listed[slot], side)
            if slot in self.listed
            else expand.checked(side, values.real)
            for slot, side in enumerate(self.sides)
        ]
        arrays, found = read(scope, self.path, columns, kept=kept), []
        for side, expr in zip(self.sides, exprs, strict=True):
            with located(side.span):
                found.append(compute(scope, expr, arrays, self.path))
        rows = _Rows(np.column_stack(found[:-1]), found[-1], 1 + np.arange(len(found[-1])))
        given, placed = ~np.isnan(rows.values), ~np.isnan(rows.positions).any(axis=1)
        if self.kind == "impulse" and (given & ~placed).any():
            cause = f"row {rows.numbers[given & ~placed][0]} of the readings in {self.path} has an impulse but no place"
            raise DataError(cause, fix="fill in the empty cell")
        return rows.take(given & placed)

    def _by_experiment(self, rows: _Rows) -> dict[tuple[float, ...], _Rows]:
        """Rows of values that are not listed belong to no experiment."""
        listed, known = list(self.listed.values()), np.ones(len(rows.values), bool)
        for slot, c in self.listed.items():
            known &= c.lists(rows.positions[:, slot])
        rows, keys = rows.take(known), combinations(listed)
        index = combination_of(listed, rows.positions[:, list(self.listed)])
        return {keys[entry]: rows.take(own, self.free) for entry, own in groups(index)}

    def _train(self, parts: dict[tuple[float, ...], _Rows]) -> Train:
        if len(self.free) != 1:
            raise CompileError("impulses lie along one coordinate", fix=f"write `{self.name}(t) = table(..., impulse)`")
        if not parts:
            raise DataError(f"{self.path} has no row with an impulse for `{self.name}`", fix="check the columns")
        scope, impulses = self.expand.scope, {}
        for key, rows in parts.items():
            positions, index = np.unique(rows.positions[:, 0], return_inverse=True)
            impulses[key] = positions, np.bincount(index, rows.values)
        symbols = (sympy.Symbol(f"@{what}{len(scope.trains)}", real=True) for what in ("position", "size"))
        train = Train(self.name, self.path, self.free[0], tuple(self.listed.values()), impulses, *symbols)
        scope.trains = (*scope.trains, train)
        return train

    def _agreed(self, rows: _Rows, where: str = "") -> _Rows:
        """One row for each position, in order."""
        rows = rows.take(np.lexsort((rows.numbers, *rows.positions.T[::-1])))
        repeated = (np.diff(rows.positions, axis=0) == 0).all(axis=1)
        if (clashes := np.flatnonzero(repeated & (np.diff(rows.values) != 0))).size:
            pair, place = rows.take(clashes[0] + np.arange(2)), self._place(rows.positions[clashes[0]])
            cause = (
                f"{self.path} has two different values {f'at {place}{where}' if place else where}: "
                f"{pair.values[0]:.12g} in row {pair.numbers[0]} of its readings, and {pair.values[1]:.12g} in row "
                f"{pair.numbers[1]}"
            )
            fix = "keep one of the rows, or pick among them with `where`"
            raise DataError(cause, fix=fix + "; sudden changes are one row each, with `table(..., step)`" * bool(place))
        return rows.take(np.concatenate([[True], ~repeated])[: len(rows.values)])

    def _place(self, position: np.ndarray) -> str:
        pairs = zip(self.free, position, strict=True)
        return ", ".join(f"{self.arguments[slot]} = " * (len(self.free) > 1) + f"{at:g}" for slot, at in pairs)

    def _grid(self, name: str, rows: _Rows, where: str) -> Table:
        if len(self.free) > _MOST_ARGUMENTS:
            raise CompileError(f"a table has at most {_MOST_ARGUMENTS} arguments", fix="give it through `functions=`")
        if len(self.free) > 1 and len(rows.values):
            rows = rows._replace(positions=np.column_stack([_merged(column) for column in rows.positions.T]))
        rows = self._agreed(rows, where)
        grid = [np.unique(column) for column in rows.positions.T]
        if (fewest := min(map(len, grid))) < 2:
            cause = f"a table needs two rows or more{' along each argument' * (len(grid) > 1)}, but {self.path} has "
            raise DataError(f"{cause}{fewest}{where}", fix="check the columns")
        if math.prod(shape := tuple(map(len, grid))) > len(rows.values):
            cause = f"{self.path} is not a full grid{where}: it has no value at {self._place(_first_gap(grid, rows))}"
            raise DataError(cause, fix="give a row for every combination; scattered readings go in a `data` line")
        return Table(name, grid[0], rows.values.reshape(shape), self.kind, self.node.span, tuple(grid[1:]))


def _is_kind(sides: Sequence[tree.Node], arguments: int) -> bool:
    last = sides[-1]
    return isinstance(last, tree.Name) and (last.name in _KINDS or len(sides) == arguments + 2)


def _merged(column: np.ndarray) -> np.ndarray:
    """Positions that differ by round-off alone, as one."""
    distinct = np.unique(column)
    firsts = distinct[np.diff(distinct, prepend=-np.inf) > _SAME * np.ptp(distinct)]
    return firsts[firsts.searchsorted(column, side="right") - 1]


def _first_gap(grid: Sequence[np.ndarray], rows: _Rows) -> np.ndarray:
    """The first point of the grid that the ordered rows skip."""
    rank, columns = np.arange(len(rows.values) + 1), list[np.ndarray]()
    for knots in reversed(grid):
        rank, index = np.divmod(rank, len(knots))
        columns.insert(0, knots[index])
    expected = np.column_stack(columns)
    return expected[np.append((expected[:-1] != rows.positions).any(axis=1), True).argmax()]
