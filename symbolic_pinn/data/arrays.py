"""The columns of named arrays: dicts, DataFrames, and NumPy's and MATLAB's files."""

import io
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
    if len(named) == 1 and (only := named[0][1]).ndim == 2 and min(only.shape) > 1:
        return [("", column) for column in only.T]  # one matrix, whose columns go by number
    return named


def _load(path: Path) -> Named:
    if path.suffix.lower() == ".npz":
        return list(np.load(read_archive(path), allow_pickle=False).items())
    stream = io.BytesIO(read_bytes(path))
    if path.suffix.lower() == ".npy":
        array = np.load(stream, allow_pickle=False)
        return [(name, array[name]) for name in array.dtype.names] if array.dtype.names else [("", array)]
    import scipy.io

    check_size(path.name, sum(8 * int(np.prod(shape)) for _, shape, _ in scipy.io.whosmat(stream)))
    return [(name, array) for name, array in scipy.io.loadmat(stream).items() if not name.startswith("__")]


def read_arrays(origin: str, named: Named, request: ColumnRequest) -> dict[Key, np.ndarray]:
    found = request.locate(origin, [name for name, _ in named], len(named))
    columns = _aligned(origin, {key: _floats(origin, key, named[i][1], request.zeros) for key, i in found.items()})
    for key, values in columns.items():
        if np.isinf(values).any():
            place = f'{origin}, row {np.isinf(values).argmax() + 1}, column "{key}"'
            raise DataError(f"{place}: the value is infinite", fix="correct it, or use NaN for a missing reading")
    return columns


def _floats(origin: str, key: Key, values: Any, zeros: list[str]) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values).squeeze()
    except (ValueError, TypeError):
        raise DataError(f'{origin}, column "{key}" is not an array of numbers') from None
    if array.dtype.kind == "c" and array.imag.any():
        raise DataError(f'{origin}, column "{key}" is complex', fix="give its real and imaginary parts as two columns")
    if array.dtype.kind in "biufc":
        floats = np.array(array.real, dtype=float)
        return np.where(np.ma.getmaskarray(values).squeeze(), np.nan, floats) if np.ma.isMA(values) else floats
    if array.dtype.kind in "Mm":
        start = np.nanmin(array) if array.dtype.kind == "M" and array.size else np.timedelta64(0, "s")
        if array.dtype.kind == "M" and array.size:
            zeros.append(zero_at(origin, f'"{key}"', np.datetime_as_string(np.nanmin(array), unit="auto")))
        return (array - start) / np.timedelta64(1, "s")
    cells = [str(cell) for cell in array.ravel()]
    return values_of(Column(origin, f'"{key}"', cells, range(1, len(cells) + 1)), zeros).reshape(array.shape)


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
