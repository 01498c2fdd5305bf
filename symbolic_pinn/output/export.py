"""Sampled values as CSV, NumPy and ParaView files."""

import csv
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import numpy as np

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output import vtk
from symbolic_pinn.output.files import replacing
from symbolic_pinn.output.labels import labelled
from symbolic_pinn.output.result import component_names
from symbolic_pinn.output.sampled import Sampled

_ROWS = 1 << 16


def writer(path: Path) -> Callable[[Sampled, Path], None]:
    """The function that writes the format that the file's name asks for."""
    writers = {".csv": _csv_file, ".npz": _npz, ".vtu": vtk.write, ".pvd": vtk.write_series}
    if path.suffix.lower() not in writers:
        raise UsageError(f"cannot tell which format {path} should have", fix=f"end its name in {', '.join(writers)}")
    return writers[path.suffix.lower()]


def write_csv(sampled: Sampled, stream: TextIO) -> None:
    """A row for each point in the domain, with every digit of each number."""
    names = [(name, name) for name in sampled.coordinates]
    names += [(name, expr) for expr, quantity in sampled.quantities.items() for name in component_names(expr, quantity)]
    rows = csv.writer(stream, lineterminator="\n")
    rows.writerow([labelled(_inert(name), sampled.units.get(whole, "")) for name, whole in names])
    table = np.column_stack([*sampled.coordinates.values(), *sampled.values.values()])[sampled.kept]
    words = {slot: sampled.model.coordinates[axis].words for slot, axis in enumerate(sampled.axes)}
    for at in range(0, len(table), _ROWS):
        block = table[at : at + _ROWS].tolist()
        for slot in filter(words.get, words):
            for row in block:
                row[slot] = _inert(words[slot][round(row[slot])])
        rows.writerows(block)


def _inert(text: str) -> str:
    """A spreadsheet would run a cell such as -k*u_x as a formula."""
    return f"({text})" if text[:1] in ("=", "+", "-", "@") else text


def _csv_file(sampled: Sampled, path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        write_csv(sampled, stream)


def _npz(sampled: Sampled, path: Path) -> None:
    arrays = {name: column.reshape(sampled.shape) for name, column in sampled.coordinates.items()}
    for expr, quantity in sampled.quantities.items():
        values = sampled.values[expr]
        arrays[expr] = (values.view(complex) if quantity.complex else values).reshape(sampled.shape + quantity.shape)
    # np.savez takes names as keywords, so it could not store a field named "file".
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
