"""The columns of an Excel workbook."""

import csv
import datetime
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from symbolic_pinn.data.delimited import read_delimited
from symbolic_pinn.data.files import check_size, read_archive
from symbolic_pinn.data.names import ColumnRequest, Key
from symbolic_pinn.errors import DataError, Error


def read_workbook(path: Path, sheet: str, request: ColumnRequest) -> dict[Key, np.ndarray]:
    """Reads the named sheet, or else the only one that has the wanted columns."""
    texts = _sheets(path, sheet)
    tables, failures = {}, []
    for title, text in texts.items():
        try:
            tables[title] = read_delimited(f"{path.name}#{title}", text, request, "\t")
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


def _sheets(path: Path, wanted: str) -> dict[str, str]:
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which do not bear on values
            book = openpyxl.load_workbook(read_archive(path), read_only=True, data_only=True)
            texts = {s.title: _as_text(path, s) for s in book.worksheets if wanted in ("", s.title)}
    except Error:
        raise
    except Exception as error:  # openpyxl has no one class for a damaged file
        raise DataError(f"{path.name} is not a readable workbook: {error}", fix="save it again as .xlsx") from None
    if not texts:
        raise DataError(f'{path.name} has no sheet "{wanted}"; its sheets are {", ".join(book.sheetnames)}')
    return texts


def _as_text(path: Path, sheet: Any) -> str:
    """A sheet as tab-separated text, so that titles, units and gaps are found as in any other table."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for row in sheet.iter_rows(min_row=1, min_col=1, values_only=True):
        writer.writerow(map(_cell, row))
        check_size(path.name, text.tell())
    return text.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return f"{value:.17e}"  # never mistaken for thousands
    return "" if value is None else " ".join(str(value).split())
