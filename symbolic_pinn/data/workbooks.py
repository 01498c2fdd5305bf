"""The columns of an Excel workbook."""

import datetime
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from symbolic_pinn.data.delimited import read_rows
from symbolic_pinn.data.files import check_size, read_archive
from symbolic_pinn.data.layout import COMMENT, HEAD, find_layout
from symbolic_pinn.data.names import ColumnRequest, Key
from symbolic_pinn.errors import DataError, Error

Sheet = list[list[str]]


class _Seconds(str):
    """A duration, whose unit is the second whatever the header says."""


def read_workbook(path: Path, sheet: str, request: ColumnRequest) -> dict[Key, np.ndarray]:
    """Reads the named sheet, or else the only one that has the wanted columns."""
    tables, failures = {}, []
    for title, rows in _sheets(path, sheet).items():
        try:
            tables[title] = _columns(f"{path.name}#{title}", rows, request)
        except DataError as error:
            if ", row " in error.cause:  # the sheet has the columns, and a fault in them
                raise
            failures.append(error)
    if len(tables) > 1:
        raise DataError(
            f"several sheets of {path.name} have the columns: {', '.join(tables)}",
            fix=f'name one, as in "{path.name}#{next(iter(tables))}"',
        )
    if not tables:
        raise max(failures, key=lambda error: "no column" in error.cause)
    return tables.popitem()[1]


def _sheets(path: Path, wanted: str) -> dict[str, Sheet]:
    import pandas as pd

    try:
        # The warnings are about styles and extensions, which do not bear on values.
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(read_archive(path), engine="openpyxl") as book:
            titles = book.sheet_names
            sheets = {title: _sheet(path, book, title) for title in titles if wanted in ("", title)}
    except Error:
        raise
    except Exception as error:  # neither library has one class for a damaged file
        raise DataError(f"{path.name} is not a readable workbook: {error}", fix="save it again as .xlsx") from None
    if not sheets:
        raise DataError(f'{path.name} has no sheet "{wanted}"; its sheets are {", ".join(titles)}')
    return sheets


def _sheet(path: Path, book: Any, title: str) -> Sheet:
    import pandas as pd

    raw = book.book[title]
    check_size(path.name, (raw.max_row or 0) * (raw.max_column or 0))  # pandas fills the whole rectangle
    frame = pd.read_excel(book, title, header=None, dtype=object, na_filter=False)
    if (failed := frame.isna()).any(axis=None):  # pandas makes NaN of #DIV/0!, a fault, as of #N/A, a gap
        frame = frame.mask(failed, pd.DataFrame(raw.values, dtype=object))
    return [[_cell(value) for value in row] for row in frame.to_numpy().tolist()]


def _cell(value: Any) -> str:
    """Cells are judged as in any other table, since a sheet may hold numbers and dates as text."""
    if isinstance(value, datetime.timedelta):
        return _Seconds(_cell(value.total_seconds()))
    if isinstance(value, float):
        return re.sub(r"(\.\d{3})$", r"\g<1>0", str(value))  # 1.2340 is never mistaken for thousands
    return " ".join(str(value).split())


def _columns(origin: str, sheet: Sheet, request: ColumnRequest) -> dict[Key, np.ndarray]:
    layout = find_layout(origin, ["\t".join(map(_quoted, row)) for row in sheet[:HEAD]], request, "\t")
    numbered = enumerate(sheet[layout.start :], layout.start + 1)
    body = ((number, row) for number, row in numbered if not COMMENT.match(row[0]))
    found = request.locate(origin, layout.header, layout.widest, layout.units)
    for key, index in found.items():
        if any(isinstance(row[index], _Seconds) for row in sheet[layout.start :][:HEAD]):
            request.units[key] = "s"
    return read_rows(origin, body, layout, found, request)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if '"' in cell else cell
