"""The columns of a table that is held as text."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from symbolic_pinn.data.cells import Column, decimal_marks, is_missing, numbers
from symbolic_pinn.data.layout import (
    COMMENT,
    HEAD,
    TableLayout,
    clocks_after_dates,
    find_layout,
    is_value,
    spaced,
    strip_comment,
)
from symbolic_pinn.data.names import ColumnRequest, Key
from symbolic_pinn.data.times import is_time, seconds
from symbolic_pinn.errors import DataError, LimitError

MAX_LINES = 10**7
_PROVING_COLUMNS = 50  # of a wide table, enough to show its decimal mark

Rows = Iterable[tuple[int, list[str]]]  # each row's number in the file, and its cells

_SUMMARY = re.compile(r"\s*(grand |sub)?(total|sum|summe|mean|average|avg|min|max)s?:?\s*", re.IGNORECASE)


def read_delimited(origin: str, text: str, request: ColumnRequest) -> dict[Key, np.ndarray]:
    if text.count("\n") > MAX_LINES:
        raise LimitError(f"{origin} has more than {MAX_LINES:,} lines, which is the limit", fix="keep fewer rows")
    lines = text.split("\n")
    try:
        layout = find_layout(origin, lines[:HEAD], request)
    except csv.Error as error:
        raise DataError(f"{origin} is not a table: {error}") from None
    found = request.locate(origin, layout.header, layout.widest, layout.units)
    if not request.words and (matrix := _plain_matrix(lines[layout.start :], layout, _marks(layout))) is not None:
        return {key: matrix[:, index].copy() for key, index in found.items()}
    return read_rows(origin, _rows(origin, lines, layout), layout, found, request)


def read_rows(
    origin: str, body: Rows, layout: TableLayout, found: Mapping[Key, int], request: ColumnRequest
) -> dict[Key, np.ndarray]:
    """The columns at the indices `found`, from the rows below a table's header."""
    dated = set(found.values()).intersection(clocks_after_dates(layout.sample[0]))
    cells, rows = _gather(origin, body, layout, {*found.values(), *(index - 1 for index in dated)})
    for index in dated:
        pairs = zip(cells[index - 1], cells[index], strict=True)
        cells[index] = [f"{day.strip()} {clock.strip()}" if clock.strip() else "" for day, clock in pairs]
    titles = {key: f'"{key}"' if isinstance(key, str) else str(key) for key in found}
    columns = {key: Column(origin, titles[key], cells[index], rows) for key, index in found.items()}
    return {key: values_of(key, column, request, _marks(layout)) for key, column in columns.items()}


def _marks(layout: TableLayout) -> set[str]:
    """The decimal marks that the first rows prove, or else the one that goes with the separator."""
    marks = decimal_marks(cell for row in layout.sample for cell in row[:_PROVING_COLUMNS])
    return marks or {";": {","}, ",": {"."}}.get(layout.separator, set()) - _unproven(layout)


def _plain_matrix(lines: list[str], layout: TableLayout, marks: set[str]) -> np.ndarray | None:
    """A full block of plain numbers, which NumPy reads several times as fast; None for any other table."""
    if "," in marks:
        if layout.separator == "," or any("." in line for line in lines):
            return None
        lines = [line.replace(",", ".") for line in lines]
    try:
        matrix = np.loadtxt(
            lines, delimiter=None if layout.separator == " " else layout.separator, comments=None, ndmin=2
        )
    except ValueError:
        return None
    return matrix if matrix.shape[1] == layout.widest and not np.isinf(matrix).any() else None


def values_of(key: Key, column: Column, request: ColumnRequest, marks: Iterable[str] = ()) -> np.ndarray:
    if timed := is_time(next((cell for cell in column.cells if not is_missing(cell)), "")):
        request.units[key] = "s"
    if key in request.words:
        return np.array([cell.strip() for cell in column.cells], dtype=str)
    return seconds(column, request.zeros) if timed else numbers(column, set(marks))


def _unproven(layout: TableLayout) -> set[str]:
    """Semicolons suggest decimal commas only where the numbers hold commas at all."""
    return set() if any("," in cell and is_value(cell) for row in layout.sample for cell in row) else {","}


def _body(lines: Sequence[str], layout: TableLayout) -> Iterator[str]:
    """The lines of readings, with comments blanked so that the count of lines still holds."""
    body: Iterator[str] = islice(lines, layout.start, None)
    if re.search(r"[#%!/`]", "".join(islice(lines, layout.start, None))):
        body = ("" if COMMENT.match(line) else strip_comment(line) if "#" in line else line for line in body)
    return map(spaced, body) if layout.separator == " " else body


def _rows(origin: str, lines: Sequence[str], layout: TableLayout) -> Rows:
    reader = csv.reader(_body(lines, layout), delimiter=layout.separator, skipinitialspace=True)
    number = layout.start
    try:
        for row in reader:
            number += 1
            if (ended := layout.start + reader.line_num) != number:
                _check_quotes(origin, number, row, layout)
                number = ended
            yield number, row
    except csv.Error as error:
        raise DataError(f"{origin}, row {number + 1}: {error}", fix="check the row for an unclosed quote") from None


def _gather(
    origin: str, body: Rows, layout: TableLayout, indices: set[int]
) -> tuple[dict[int, list[str]], Sequence[int]]:
    """The cells of the given columns, and the number of each row in the file."""
    cells: dict[int, list[str]] = {index: [] for index in indices}
    keepers = [(index, column.append) for index, column in cells.items()]
    rows, width, footer = array("q"), layout.widest, None
    for number, row in body:
        if len(row) != width or not row[0][-1:].isdigit():  # anything else needs no closer look
            if not "".join(row).strip() or [cell.strip() for cell in row] == layout.header:
                continue
            if len(row) < layout.narrowest and not any(map(is_value, row)):
                footer = footer or number
                continue
            row = _checked(origin, number, row, layout)
        if footer:
            raise DataError(f"{origin}, row {footer}: text interrupts the table", fix="start the line with #")
        rows.append(number)
        for index, keep in keepers:
            keep(row[index])
    return cells, rows


def _check_quotes(origin: str, number: int, row: Sequence[str], layout: TableLayout) -> None:
    """A quoted note may run over several lines, but an unclosed quote swallows rows."""
    if any(re.search(rf"\d *{re.escape(layout.separator)} *-?\d", cell) for cell in row):
        raise DataError(
            f"{origin}, row {number}: a quote opens here and runs into later rows", fix="close or remove it"
        )


def _checked(origin: str, number: int, row: list[str], layout: TableLayout) -> list[str]:
    if _SUMMARY.fullmatch(row[0]):
        raise DataError(f"{origin}, row {number}: {row[0]!r} marks a summary, not a reading", fix="remove the row")
    if len(row) < layout.narrowest or any(cell.strip() for cell in row[layout.widest :]):
        expected = layout.narrowest if len(row) < layout.narrowest else layout.widest
        raise DataError(
            f"{origin}, row {number}, column {min(len(row), expected) + 1}: "
            f"the row has {len(row)} cells where the table has {expected}",
            fix="write NaN for a missing reading, and quote any cell that holds the separator",
        )
    return row + [""] * (layout.widest - len(row))
