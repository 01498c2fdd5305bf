"""Expressions of a file's columns, its columns of words, and the filters that pick its rows."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from symbolic_pinn.data.cells import is_numeral
from symbolic_pinn.errors import CompileError, DataError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.nodes import Impulse, Over, Slope, facts, find, has
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Coordinate, Table
from symbolic_pinn.syntax import tree

Arrays = Mapping[sympy.Symbol, np.ndarray]

KEPT = sympy.Symbol("@kept", real=True)  # the mask of the rows that pass the filter


class WordColumn(NamedTuple):
    """A column of text, read as the index of each cell among `words`, or as -1."""

    column: str | int
    words: tuple[str, ...]


ColumnKey = str | int | WordColumn
Columns = dict[ColumnKey, sympy.Symbol]


def read(
    scope: Scope,
    path: str,
    columns: Columns,
    optional: Sequence[str] = (),
    kept: sympy.Basic = sympy.true,
    required: bool = True,
) -> dict[sympy.Symbol, np.ndarray]:
    """The columns' values by their symbols, and under KEPT where `kept` holds. The `optional` ones may be absent."""
    if not columns:
        raise CompileError("this names no column", fix='name one in quotes, as in `"Time"`, or as `column(1)`')
    wanted = [column for column in columns if column not in optional and not isinstance(column, WordColumn)]
    try:
        found = scope.sources.columns(path, wanted, list(optional), _own_names(scope)) if wanted or optional else {}
    except DataError as error:
        if not any(test.lhs.is_Symbol and test.rhs.is_Symbol for test in kept.atoms(sympy.Eq, sympy.Ne)):
            raise
        raise DataError(error.cause, fix='`==` compares two columns; for a word, write `"site" is "north"`') from None
    arrays = {columns[column]: array for column, array in found.items()}
    arrays |= {symbol: _indices(scope, path, key) for key, symbol in columns.items() if isinstance(key, WordColumn)}
    rows, *others = {len(array) for array in arrays.values()} or {0}
    if others:
        raise DataError(f"the columns of {path} differ in length", fix="give each row its word")
    if not facts(kept).symbols <= arrays.keys() or not all(_is_table(scope, call) for call in find(kept, Call)):
        raise CompileError("a filter is made of columns and numbers", fix='put names in quotes: `where "Time" > 0`')
    arrays[KEPT] = np.broadcast_to(Program([kept])(arrays, scope.table_functions())[0], rows).astype(bool)
    if required and rows and not arrays[KEPT].any():
        held = (_extent(scope, path, key, arrays[s]) for key, s in columns.items() if s in facts(kept).symbols)
        cause = "; ".join([f"the filter keeps no row of {path}", *dict.fromkeys(held)])
        raise DataError(cause, fix="check the test after `where`")
    return arrays


def row_test(expand: Expand, node: tree.Node | None) -> sympy.Basic:
    return expand.checked(node, values.test) if node else sympy.true


def word_column(expand: Expand, node: tree.Node, words: tuple[str, ...]) -> sympy.Symbol | None:
    """None unless the node names a column."""
    column = _key(node)
    return None if column is None else expand.column(WordColumn(column, words))


def parameter_column(expand: Expand, c: Coordinate, node: tree.Node) -> sympy.Expr:
    """The value of a coordinate in each row. A parameter's own word stands for itself, and any other for a column."""
    if not c.words:
        return expand.checked(node, values.real)
    if isinstance(node, tree.Text) and node.value.strip() in c.words:
        return sympy.Integer(c.words.index(node.value.strip()))
    if (column := word_column(expand, node, c.words)) is None:
        raise CompileError(f"`{c.name}` takes words", node.span, f"name a column of them, or one of {c.choices}")
    return column


def distinct_values(expand: Expand, call: tree.Application) -> list[str] | list[float]:
    """`values("file", "column")`: its numbers in ascending order or, if it has anything else, its sorted words."""
    if len(call.arguments) != 2:
        raise CompileError("`values` takes a file and a column", fix='write `values("runs.csv", "Subject")`')
    scope, path, node = expand.scope, getattr(call.arguments[0], "value", ""), call.arguments[1]
    words = [] if (column := _key(node)) is None else scope.sources.words(path, column, _own_names(scope))[0]
    words = [] if all(map(is_numeral, words)) else words
    columns: Columns = {}
    reading = expand.reading(columns)
    kept = row_test(reading, call.place.where if call.place else None)
    expr = word_column(reading, node, tuple(words)) if words else reading.checked(node, values.real)
    found = compute(scope, expr, read(scope, path, columns, kept=kept), path)
    if not (distinct := np.unique(found[~np.isnan(found)]).tolist()):
        raise DataError(f"{path} has no value in {node.source}", fix="check the column and the filter")
    if not words:
        return distinct
    chosen = [words[int(index)] for index in distinct]
    _check_spelling(path, chosen, ())
    return sorted(chosen, key=lambda word: re.sub(r"\d+", lambda digits: digits[0].zfill(20), word))  # s2 before s10


def _key(node: tree.Node) -> str | int | None:
    match node:
        case tree.Text(value=name):
            return name
        case tree.Application(function=tree.Name(name="column"), arguments=(tree.Number(digits=digits),)):
            return int(digits) if digits.isdigit() else None
    return None


def _own_names(scope: Scope) -> list[str]:
    return [*scope.names.coordinates, *scope.names.fields]


def _is_table(scope: Scope, call: Call) -> bool:
    return isinstance(scope.functions[call.index], Table)


def _folded(word: str) -> str:
    return " ".join(word.casefold().split())


def _indices(scope: Scope, path: str, key: WordColumn) -> np.ndarray:
    """A word matches in any letter case, unless the problem itself tells the spellings apart."""
    spellings, codes = scope.sources.words(path, key.column, _own_names(scope))
    declared = {*key.words, *(word for c in scope.coordinates for word in c.words)}
    exact, folded = ({fold(word): index for index, word in enumerate(key.words)} for fold in (str, _folded))
    _check_spelling(path, [word for word in spellings if _folded(word) in folded], declared)
    index = [exact.get(word, -1 if word in declared else folded.get(_folded(word), -1)) for word in spellings]
    return np.append(index, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]


def _check_spelling(path: str, words: Sequence[str], declared: Collection[str]) -> None:
    first: dict[str, str] = {}
    for word in words:
        other = first.setdefault(_folded(word), word)
        if other != word and not (word in declared and other in declared):
            fix = f'spell them alike; if they do differ, list both: `parameter group in {{"{other}", "{word}"}}`'
            raise DataError(f'{path} has both "{other}" and "{word}", which may or may not be the same', fix=fix)


def _extent(scope: Scope, path: str, key: ColumnKey, array: np.ndarray) -> str:
    column = key.column if isinstance(key, WordColumn) else key
    title = f'"{column}"' if isinstance(column, str) else f"column({column})"
    if not isinstance(key, WordColumn):
        return f"{title} runs from {np.nanmin(array):g} to {np.nanmax(array):g}"
    words = scope.sources.words(path, column, _own_names(scope))[0]
    return f"{title} holds " + ", ".join([*(f'"{word[:40]}"' for word in words[:8]), *"…"[: len(words) > 8]])


def compute(scope: Scope, expr: sympy.Expr, arrays: Arrays, path: str) -> np.ndarray:
    """The expression in each row, or NaN where the filter drops the row or a column that it needs has no reading."""
    needed = facts(expr).symbols
    tables = all(_is_table(scope, call) for call in find(expr, Call))
    if not needed <= arrays.keys() or not tables or has(expr, Over, Impulse, Slope):
        names = scope.unknowns_in(expr)
        fix = 'put column names in quotes, as in `"Time"`; fields and unknowns go on the left side'
        raise CompileError(
            f"`{names[0]}` is not a column" if names else "this is not made of columns and numbers", fix=fix
        )
    rows = len(next(iter(arrays.values())))
    result = np.array(np.broadcast_to(Program([expr])(arrays, scope.table_functions())[0], rows), dtype=float)
    missing = ~arrays[KEPT]
    for symbol in needed:
        missing |= np.isnan(arrays[symbol])
    if (broken := np.flatnonzero(~np.isfinite(result) & ~missing)).size:
        cause = f"this is not finite for row {broken[0] + 1} of the readings in {path}"
        raise DataError(cause, fix="empty that cell, or change the expression")
    result[missing] = np.nan
    return result
