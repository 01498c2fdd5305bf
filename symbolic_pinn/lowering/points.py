"""A user's own points: reading them, and finding their normals and materials from the shape."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.geometry import Shape
from symbolic_pinn.lowering.collocation import Draw
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.host import as_tensor, hosted
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Context

_ROUNDING = 1e-6  # how far off a surface, relative to the coordinates, a point that was once float32 may lie


def as_points(points: Any, names: Sequence[str], like: Tensor, spare: Mapping[str, float] | None = None) -> Tensor:
    """An (N, coordinates) floating-point tensor, from one, an array or a table of columns.

    Arrays go to the device of `like`. `spare` holds values for the columns that a table may leave out.
    """
    if not isinstance(points, Tensor):
        if isinstance(points, Mapping) or hasattr(points, "columns"):
            points = _stacked({**(spare or {}), **{name: points[name] for name in list(points)}}, names, like)
        elif hasattr(points, "__array__"):
            points = _numbers(points, like)
        else:
            raise UsageError(f"the points are a {type(points).__name__}", fix="pass a tensor, or a dict of columns")
    points = points if points.is_floating_point() else points.to(like.dtype)
    points = points[:, None] if points.dim() == 1 and len(names) == 1 else points
    if points.dim() != 2 or points.shape[1] != len(names) or not points.shape[0]:
        raise UsageError(
            f"the points have shape {tuple(points.shape)}, but the coordinates are ({', '.join(names)})",
            fix=f'pass an (N, {len(names)}) tensor, or name every column when compiling, as in coordinates="x y t"',
        )
    return points


def _numbers(values: Any, like: Tensor) -> Tensor:
    if isinstance(values, Tensor):
        return values
    try:
        return as_tensor(values).to(like.device)
    except (TypeError, ValueError) as error:
        raise UsageError(f"the points are not all numbers: {error}", fix="convert them to floats") from error


def _stacked(columns: Mapping[str, Any], names: Sequence[str], like: Tensor) -> Tensor:
    if set(columns) != set(names):
        raise UsageError(
            f"the points have columns ({', '.join(map(str, columns))}), not the coordinates ({', '.join(names)})",
            fix="give one column for each coordinate, or name the coordinates with coordinates= when compiling",
        )
    arrays = {name: _numbers(each, like) for name, each in columns.items() if not isinstance(each, int | float)}
    floating = [
        array for name, array in arrays.items() if array.is_floating_point() and hasattr(columns[name], "shape")
    ]
    like = sorted(floating, key=lambda array: array.element_size())[-1] if floating else like
    flat = [(arrays[name].to(like) if name in arrays else like.new_tensor(columns[name])).reshape(-1) for name in names]
    if len({len(column) for column in flat} - {1}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in zip(names, flat, strict=True))
        raise UsageError(f"the columns differ in length: {lengths}", fix="give each the same number of values, or one")
    return torch.stack(torch.broadcast_tensors(*flat), 1)


def located(constraint: Constraint, points: Tensor) -> Draw:
    """The points with what the constraint needs to know of them."""
    width = points.shape[1]
    if constraint.kind == "interface":
        found = hosted(_across_interfaces, constraint.model, points, 2 * width + 2)
        offsets, normals, regions = found.split([width, width, 2], 1)
        return Draw(constraint, points + offsets, normals, regions.long())
    if constraint.kind == "jump":
        along = points.new_tensor([float(axis == constraint.axis) for axis in range(width)])
        return Draw(constraint, points, along.expand_as(points))
    if constraint.lowered[0].needs_normals:
        return Draw(constraint, points, hosted(_outward, constraint.model, points, width))
    return Draw(constraint, points)


def _outward(model: Context, points: np.ndarray) -> np.ndarray:
    shape = places.space_shape(model)
    normals = places.normals_at(model, _snapped(model, [shape] if shape else [], points))
    _require(model, points, np.abs(normals).sum(axis=1) > 0, "on the boundary, so it has no normal")
    return normals


def _across_interfaces(model: Context, points: np.ndarray) -> np.ndarray:
    """For each point: the step onto its interface, the normal there, and the materials behind and ahead of that."""
    parts = places.materials(model)
    snapped, normals = _snapped(model, parts, points), np.zeros_like(points)
    touching = np.array([part.touches(snapped[:, model.space]) for part in parts])
    _require(model, points, touching.sum(axis=0) > 1, "between two materials")
    pairs = np.argsort(~touching, axis=0, kind="stable")[:2].T
    for index in np.unique(pairs[:, 0]):
        rows = np.flatnonzero(pairs[:, 0] == index)
        normals[rows[:, None], model.space] = parts[index].normals(snapped[rows][:, model.space])
    return np.column_stack([snapped - points, normals, pairs])


def _snapped(model: Context, shapes: Iterable[Shape], points: np.ndarray) -> np.ndarray:
    """The points, moved onto the surfaces that they miss only by rounding."""
    space = points[:, model.space]
    for shape in shapes:
        slack, rows = _ROUNDING * shape.magnitude, np.flatnonzero(~shape.touches(space))
        for surface in shape.surfaces if len(rows) else ():
            near = rows[((space[rows] >= surface.low - slack) & (space[rows] <= surface.high + slack)).all(axis=1)]
            gradients = surface.gradient(space[near])
            with np.errstate(all="ignore"):
                steps = gradients * (surface.value(space[near]) / (gradients**2).sum(axis=1))[:, None]
            close = np.linalg.norm(steps, axis=1) * np.linalg.norm(gradients, axis=1) <= np.abs(gradients) @ slack
            space[near[close]] -= steps[close]
    moved = points.copy()
    moved[:, model.space] = space
    return moved


def _require(model: Context, points: np.ndarray, holds: np.ndarray, where: str) -> None:
    if not holds.all():
        point = ", ".join(f"{c.name} = {x:.6g}" for c, x in zip(model.coordinates, points[holds.argmin()], strict=True))
        raise UsageError(f"the point {point} is not {where}", fix="choose among the points of `problem.sample()`")
