"""Sampled values as VTK's XML unstructured grids, which ParaView opens."""

import math
from dataclasses import replace
from html import escape
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output.files import replacing, write_bytes
from symbolic_pinn.output.result import component_names
from symbolic_pinn.output.sampled import Sampled

# By dimension: the kind of cell, and its corners in VTK's order.
_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
_CELLS: list[tuple[str, list[tuple[int, ...]]]] = [
    ("vertex", [()]),
    ("line", [(0,), (1,)]),
    ("quad", [*_SQUARE]),
    ("hexahedron", [(*corner, level) for level in (0, 1) for corner in _SQUARE]),
]


def write(sampled: Sampled, path: Path) -> None:
    """One file. Time, if it varies, is drawn as one more direction."""
    import meshio

    axes, attached = _drawn_axes(sampled), {}
    for expr, quantity in sampled.quantities.items():
        values = sampled.values[expr][sampled.kept]
        if quantity.shape in ((2,), (3,)) and not quantity.complex:
            attached[expr] = _padded(values)
        else:
            attached.update(zip(component_names(expr, quantity), values.T, strict=True))
    # meshio writes names as they are, and in the locale's encoding.
    named = {escape(name).encode("ascii", "xmlcharrefreplace").decode(): values for name, values in attached.items()}
    mesh = meshio.Mesh(_padded(sampled.points[sampled.kept][:, axes]), [_cells(sampled, axes)], named)
    with replacing(path) as scratch:
        meshio.write(scratch, mesh, "vtu", header_type="UInt64")


def write_series(sampled: Sampled, path: Path) -> None:
    """A .vtu file for each time, beside the .pvd file that lists them."""
    if not sampled.gridded or sampled.model.time not in sampled.axes:
        raise UsageError("a .pvd series needs a grid with times", fix="add the times to --grid, or write a .vtu file")
    slot = sampled.axes.index(sampled.model.time)
    shape = (*sampled.shape[:slot], 1, *sampled.shape[slot + 1 :])
    root = Element("VTKFile", type="Collection", version="1.0")
    SubElement(root, "Collection")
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


def _cells(sampled: Sampled, axes: list[int]) -> tuple[str, np.ndarray]:
    """The cells whose corners are all in the domain, as rows of indices into the kept points.

    Neighbours are taken in ascending order, whatever the grid's, so that no cell is inverted or folded. Where no cell
    fits, the points stand alone.
    """
    slots = [sampled.axes.index(axis) for axis in axes] if sampled.gridded else []
    slots = [slot for slot in slots if sampled.shape[slot] > 1]
    numbers = np.where(sampled.kept, np.cumsum(sampled.kept) - 1, -1).reshape(sampled.shape)
    for slot in slots:
        ticks = np.moveaxis(sampled.points[:, sampled.axes[slot]].reshape(sampled.shape), slot, 0)
        numbers = numbers.take(np.unique(ticks.reshape(len(ticks), -1)[:, 0], return_index=True)[1], axis=slot)
    numbers = np.moveaxis(numbers, slots, range(len(slots)))
    kind, corners = _CELLS[len(slots)]
    shifted = [numbers[tuple(slice(1, None) if step else slice(-1) for step in corner)] for corner in corners]
    cells = np.stack(shifted, axis=-1).reshape(math.prod(shifted[0].shape), len(corners))
    cells = cells[(cells >= 0).all(axis=1)]
    return (kind, cells) if len(cells) else ("vertex", np.arange(sampled.kept.sum())[:, None])


def _padded(columns: np.ndarray) -> np.ndarray:
    return np.pad(columns, ((0, 0), (0, 3 - columns.shape[1])))
