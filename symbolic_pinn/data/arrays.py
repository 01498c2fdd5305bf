"""The columns of named arrays: dicts, DataFrames, and NumPy's and MATLAB's files."""

import datetime
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symbolic_pinn.data.cells import Column
from symbolic_pinn.data.delimited import values_of
from symbolic_pinn.data.files import check_size, read_archive, read_bytes
from symbolic_pinn.data.names import ColumnRequest, Key
from symbolic_pinn.data.times import zero_at
from symbolic_pinn.errors import DataError, Error

Named = Sequence[tuple[str, Any]]

_NOT_ARRAYS = ("struct", "object", "function", "opaque")  # classes of MATLAB's variables


def of_mapping(source: Any) -> Named:
    """A DataFrame's named index counts as further columns, after its own."""
    named = [(str(name), values) for name, values in source.items()]
    levels = [] if isinstance(source, Mapping) else source.index.names
    return named + [(str(n), source.index.get_level_values(n)) for n in levels if n is not None and n not in source]


def of_file(path: Path) -> Named:
    try:
        named = _load(path)
    except Error:
        raise
    except Exception as error:  # neither library has one class for a damaged file
        fix = "save it with save(…, '-v7')" if path.suffix.lower() == ".mat" else "save arrays of numbers with np.savez"
        raise DataError(f"{path.name} cannot be read: {error}", fix=fix) from None
    dense = [array for _, array in named if isinstance(array, np.ndarray)]
    if len(dense) == 1 and (only := dense[0]).ndim == 2 and min(only.shape) > 1:
        return [("", column) for column in only.T]  # one matrix, whose columns go by number
    return named


def _load(path: Path) -> Named:
    if path.suffix.lower() == ".npz":
        return list(np.load(read_archive(path), allow_pickle=False).items())
    stream = io.BytesIO(read_bytes(path))
    if path.suffix.lower() == ".npy":
        array = np.load(stream, allow_pickle=False)
        return [(name, array[name]) for name in array.dtype.names] if array.dtype.names else [("", array)]
    return _matlab(path.name, stream)


def _matlab(origin: str, stream: io.BytesIO) -> Named:
    """Each variable is read apart, so that one which holds no numbers does not block the others. Its value is None."""
    from scipy.io import loadmat, matlab, whosmat

    parts = matlab.varmats_from_mat(stream) if matlab.matfile_version(stream)[0] == 1 else [("", stream)]
    named, size = [], 0
    for name, part in parts:
        if name == "None":  # SciPy's name for an instance of a class, such as a datetime or a table
            *_, instance = loadmat(part).values()
            named.append((instance[0][0].decode(), None))
            continue
        listed = [entry for entry in whosmat(part) if not entry[0].startswith("__")]
        size += sum(8 * math.prod(shape) for _, shape, kind in listed if kind != "sparse")
        check_size(origin, size)
        values = loadmat(part, variable_names=[name for name, _, kind in listed if kind not in _NOT_ARRAYS])
        named += [(name, values.get(name)) for name, _, _ in listed]
    return named


def read_arrays(origin: str, named: Named, request: ColumnRequest) -> dict[Key, np.ndarray]:
    found = request.locate(origin, [name for name, _ in named], len(named))
    columns = _aligned(origin, {key: _values(origin, key, named[i][1], request) for key, i in found.items()})
    for key, values in columns.items():
        if key not in request.words and np.isinf(values).any():
            place = f'{origin}, row {np.isinf(values).argmax() + 1}, column "{key}"'
            raise DataError(f"{place}: the value is infinite", fix="correct it, or use NaN for a missing reading")
    return columns


def _values(origin: str, key: Key, values: Any, request: ColumnRequest) -> np.ndarray:
    if values is None:
        fix = "save it as a plain array; in MATLAB, as with t = seconds(time - time(1)) or u = results.u"
        raise DataError(f'{origin}, column "{key}" is an object, not an array of numbers', fix=fix)
    if hasattr(values, "toarray"):  # a sparse matrix
        check_size(f'{origin}, column "{key}"', 8 * math.prod(values.shape))
        values = values.toarray()
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values).squeeze()
    except (ValueError, TypeError):
        raise DataError(f'{origin}, column "{key}" is not an array of numbers') from None
    if array.dtype.kind in "Mm" or any(isinstance(cell, datetime.date) for cell in array.flat[:1]):
        request.units[key] = "s"
    if key in request.words:
        return np.array([_word(cell) for cell in array.ravel()], dtype=str).reshape(array.shape)
    if array.dtype.kind == "c" and array.imag.any():
        raise DataError(f'{origin}, column "{key}" is complex', fix="give its real and imaginary parts as two columns")
    if array.dtype.kind in "biufc":
        floats = np.array(array.real, dtype=float)
        return np.where(np.ma.getmaskarray(values).squeeze(), np.nan, floats) if np.ma.isMA(values) else floats
    if array.dtype.kind in "Mm":
        return _seconds(origin, key, array, request.zeros)
    cells = [str(cell) for cell in array.ravel()]
    return values_of(key, Column(origin, f'"{key}"', cells, range(1, len(cells) + 1)), request).reshape(array.shape)


def _word(cell: Any) -> str:
    """A cell as a text file would spell it. MATLAB's cell arrays hold each word in an array of its own."""
    cell = cell.item() if isinstance(cell, np.ndarray) and cell.size == 1 else cell
    text = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
    if text in ("None", "nan", "<NA>", "NaT", "[]") and not isinstance(cell, str):
        return ""
    return text.removesuffix(".0") if isinstance(cell, float | np.floating) else text


def _seconds(origin: str, key: Key, times: np.ndarray, zeros: list[str]) -> np.ndarray:
    """Durations as seconds, and dates as seconds from the earliest."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):
        if times.dtype.kind == "m":
            raise DataError(f'{origin}, column "{key}" is in months or years, whose lengths vary', fix="give days")
        times = times.astype("datetime64[D]")
    if np.isnat(times).all():
        return np.full(times.shape, np.nan)
    if times.dtype.kind == "M":
        zeros.append(zero_at(origin, f'"{key}"', np.datetime_as_string(np.nanmin(times), unit="auto")))
        times = times - np.nanmin(times)
    return times / np.timedelta64(1, "s")


def _aligned(origin: str, arrays: dict[Key, np.ndarray]) -> dict[Key, np.ndarray]:
    """Columns of one length. A single value repeats, and a vector runs along the axis of a grid that has its length."""
    shape = max((array.shape for array in arrays.values()), key=lambda s: (len(s), s), default=())
    if 0 in shape:
        raise DataError(f"{origin} has no rows")
    columns = {}
    for key, array in arrays.items():
        if array.ndim == 1 and len(shape) > 1 and shape.count(array.size) == 1:
            array = array.reshape([size if size == array.size else 1 for size in shape])
        elif array.ndim and array.shape != shape:
            sizes = ", ".join(f'"{name}" has {"×".join(map(str, a.shape)) or 1}' for name, a in arrays.items())
            raise DataError(
                f"the columns of {origin} do not pair up in one way: {sizes} values", fix="give each the same shape"
            )
        columns[key] = np.broadcast_to(array, shape).flatten()
    return columns
