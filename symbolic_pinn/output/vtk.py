"""Sampled values as VTK's XML unstructured grids, which ParaView opens."""

import base64
import math
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output.files import write_bytes
from symbolic_pinn.output.result import component_names
from symbolic_pinn.output.sampled import Sampled

# By dimension: VTK's number for a vertex, line, quadrilateral and hexahedron, and their corners in its order.
_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
_CELLS: list[tuple[int, list[tuple[int, ...]]]] = [
    (1, [()]),
    (3, [(0,), (1,)]),
    (9, [*_SQUARE]),
    (12, [(*corner, level) for level in (0, 1) for corner in _SQUARE]),
]
_TYPES = {"float64": "Float64", "int64": "Int64", "uint8": "UInt8"}


def write(sampled: Sampled, path: Path) -> None:
    """One file. Time, if it varies, is drawn as one more direction."""
    axes = _drawn_axes(sampled)
    points = _padded(sampled.points[sampled.kept][:, axes])
    kind, cells = _cells(sampled, axes)
    root = _root("UnstructuredGrid")
    piece = SubElement(root[0], "Piece", NumberOfPoints=str(len(points)), NumberOfCells=str(len(cells)))
    _add(SubElement(piece, "Points"), "points", points)
    topology = SubElement(piece, "Cells")
    _add(topology, "connectivity", cells.ravel())
    _add(topology, "offsets", np.arange(1, len(cells) + 1, dtype=np.int64) * cells.shape[1])
    _add(topology, "types", np.full(len(cells), kind, dtype=np.uint8))
    attached = SubElement(piece, "PointData")
    for expr, quantity in sampled.quantities.items():
        values = sampled.values[expr][sampled.kept]
        if quantity.shape in ((2,), (3,)) and not quantity.complex:
            _add(attached, expr, _padded(values))
        else:
            for name, column in zip(component_names(expr, quantity), values.T, strict=True):
                _add(attached, name, column)
    write_bytes(path, tostring(root, "utf-8", xml_declaration=True))


def write_series(sampled: Sampled, path: Path) -> None:
    """A .vtu file for each time, beside the .pvd file that lists them."""
    if not sampled.gridded or sampled.model.time not in sampled.axes:
        raise UsageError("a .pvd series needs a grid with times", fix="add the times to --grid, or write a .vtu file")
    slot = sampled.axes.index(sampled.model.time)
    shape = (*sampled.shape[:slot], 1, *sampled.shape[slot + 1 :])
    root = _root("Collection")
    for step, rows in enumerate(np.moveaxis(np.arange(len(sampled.points)).reshape(sampled.shape), slot, 0)):
        rows, name = rows.ravel(), f"{path.stem}_{step:04}.vtu"
        values = {expr: values[rows] for expr, values in sampled.values.items()}
        moment = replace(sampled, shape=shape, points=sampled.points[rows], kept=sampled.kept[rows], values=values)
        write(moment, path.with_name(name))
        SubElement(root[0], "DataSet", timestep=repr(float(moment.points[0, sampled.model.time])), file=name)
    write_bytes(path, tostring(root, "utf-8", xml_declaration=True))


def _drawn_axes(sampled: Sampled) -> list[int]:
    model = sampled.model
    varying = [axis for axis in sorted(sampled.axes) if np.ptp(sampled.points[:, axis]) > 0]
    if len(varying) > 3:
        fix = "hold some at one value, as in t=0.5; for a series in time, end the name in .pvd"
        raise UsageError(f"a .vtu file has three directions, but {len(varying)} coordinates vary", fix=fix)
    moving = [axis for axis in varying if axis == model.time]
    space = [axis for axis in model.space if axis in sampled.axes]
    return (space if len(space + moving) <= 3 else [axis for axis in space if axis in varying]) + moving


def _cells(sampled: Sampled, axes: list[int]) -> tuple[int, np.ndarray]:
    """The cells whose corners are all in the domain, as rows of indices into the kept points."""
    slots = [sampled.axes.index(axis) for axis in axes] if sampled.gridded else []
    slots = [slot for slot in slots if sampled.shape[slot] > 1]
    numbers = np.where(sampled.kept, np.cumsum(sampled.kept) - 1, -1).reshape(sampled.shape)
    numbers = np.moveaxis(numbers, slots, range(len(slots)))
    kind, corners = _CELLS[len(slots)]
    shifted = [numbers[tuple(slice(1, None) if step else slice(-1) for step in corner)] for corner in corners]
    cells = np.stack(shifted, axis=-1).reshape(math.prod(shifted[0].shape), len(corners))
    return kind, cells[(cells >= 0).all(axis=1)].astype(np.int64)


def _root(kind: str) -> Element:
    root = Element("VTKFile", type=kind, version="1.0", byte_order="LittleEndian", header_type="UInt64")
    SubElement(root, kind)
    return root


def _add(parent: Element, name: str, array: np.ndarray) -> None:
    element = SubElement(parent, "DataArray", type=_TYPES[array.dtype.name], Name=name, format="binary")
    if array.ndim > 1:
        element.set("NumberOfComponents", str(array.shape[1]))
    raw = array.astype(array.dtype.newbyteorder("<")).tobytes()
    element.text = base64.b64encode(len(raw).to_bytes(8, "little") + raw).decode()


def _padded(columns: np.ndarray) -> np.ndarray:
    return np.pad(columns, ((0, 0), (0, 3 - columns.shape[1])))
