"""The columns that a problem names, from any kind of source."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symbolic_pinn.data import arrays
from symbolic_pinn.data.cells import is_missing
from symbolic_pinn.data.delimited import read_delimited
from symbolic_pinn.data.files import read_text
from symbolic_pinn.data.names import ColumnRequest, Key
from symbolic_pinn.data.workbooks import read_workbook
from symbolic_pinn.errors import DataError, UsageError

_UNREAD = {".xls", ".ods", ".parquet", ".h5", ".hdf5", ".nc", ".pkl", ".pt", ".json", ".gz", ".zip"}


def read_columns(
    source: Any,
    wanted: Sequence[Key],
    optional: Sequence[str] = (),
    names: Collection[str] = (),
    zeros: list[str] | None = None,
    words: Collection[Key] = (),
    units: dict[Key, str] | None = None,
) -> dict[Key, np.ndarray]:
    """Float columns of one length, from a path, a DataFrame or a dict of arrays.

    A key is a column's name, or its number from 1. Optional columns that are absent are left out. NaN is a missing
    reading, and timestamps become seconds from the earliest. `names` are the problem's names: a column headed by one
    of them is never taken for another that differs in case. `zeros` gains a sentence for each column of times, on
    which instant is 0. The keys among `words` come back as text, with "" for an empty cell. `units` gains what the
    header states as each column's unit; no value is converted.
    """
    request = ColumnRequest(
        wanted, optional, names, [] if zeros is None else zeros, words, {} if units is None else units
    )
    if isinstance(source, str | os.PathLike):
        return _filled(Path(source).name, _read_file(Path(source), request), request)
    if isinstance(source, Mapping) or (hasattr(source, "columns") and hasattr(source, "index")):
        return _filled("the data", arrays.read_arrays("the data", arrays.of_mapping(source), request), request)
    raise UsageError(f"data cannot be a {type(source).__name__}", fix="give a path, a DataFrame or a dict of arrays")


def read_units(source: Any, keys: Sequence[Key], names: Collection[str] = ()) -> dict[Key, str]:
    """The unit that a source states for each of these columns, or "". Absent and empty ones are left out."""
    units: dict[Key, str] = {}
    numbered, named = [key for key in keys if isinstance(key, int)], [key for key in keys if isinstance(key, str)]
    columns = read_columns(source, numbered, named, names, words=keys, units=units)
    return {key: units.get(key, "") for key, cells in columns.items() if not all(map(is_missing, cells))}


def _filled(origin: str, columns: dict[Key, np.ndarray], request: ColumnRequest) -> dict[Key, np.ndarray]:
    """An optional column without a single value counts as absent."""
    empty = [key for key, values in columns.items() if key not in request.words and np.isnan(values).all()]
    for key in empty:
        if key in request.wanted:
            title = f'column "{key}"' if isinstance(key, str) else f"column({key})"
            raise DataError(f"{origin} has no values in {title}", fix="check that it is the right column")
    return {key: values for key, values in columns.items() if key not in empty}


def _read_file(path: Path, request: ColumnRequest) -> dict[Key, np.ndarray]:
    if book := re.fullmatch(r"(.*\.xls[xm])(?:#(.*))?", path.name, re.IGNORECASE):
        return read_workbook(path.with_name(book[1]), book[2] or "", request)
    suffix = path.suffix.lower()
    if suffix in (".npz", ".npy", ".mat"):
        return arrays.read_arrays(path.name, arrays.of_file(path), request)
    if suffix in _UNREAD:
        raise DataError(f"{path.name} cannot be read: {suffix} files are not supported", fix="save it as .csv or .xlsx")
    return read_delimited(path.name, read_text(path), request)
