"""Which points are in the domain, in a material, on the boundary or in a place."""

from functools import lru_cache

import numpy as np
import sympy

from symbolic_pinn.geometry import Box, Samples, Shape
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.families.points import by_variant, listed_axes
from symbolic_pinn.symbolic.model import Context, Place
from symbolic_pinn.symbolic.tables import known_functions

_ON = 1e-12  # how near to a place a point must be, relative to the coordinates
NO_SPACE = Samples(np.empty((1, 0)), np.ones(1))


def limits_of(model: Context) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the domain's box, with [0, 1] for a coordinate that has no range."""
    return np.where(np.isnan(model.low), 0.0, model.low), np.where(np.isnan(model.high), 1.0, model.high)


def reach_of(model: Context) -> np.ndarray:
    """How near to a place a point must be to lie on it, along each axis."""
    return _ON * np.abs(limits_of(model)).max(axis=0)


def space_shape(model: Context) -> Shape | None:
    """The domain over the axes `model.space`; None if time is the only coordinate."""
    if model.shape is not None or not model.space:
        return model.shape
    low, high = limits_of(model)
    return Box(low[model.space], high[model.space])


def contains(model: Context, points: np.ndarray, slack: float = ROUND_OFF) -> np.ndarray:
    """Which points are in the domain, give or take `slack` of its size."""
    if model.variants:
        return by_variant(model, points, lambda variant, rows: contains(variant, points[rows], slack))
    low, high = np.array([c.bounds for c in model.coordinates]).T
    margin = slack * (model.high - model.low)
    inside = (np.isfinite(points) & ~(points < low - margin) & ~(points > high + margin)).all(axis=1)
    for axis in listed_axes(model):
        inside &= model.coordinates[axis].lists(points[:, axis])
    if model.shape is not None:
        inside[inside] = model.shape.contains(points[inside][:, model.space], margin[model.space].max())
    return inside


@lru_cache(maxsize=64)
def intersected(shape: Shape, regions: tuple[Shape, ...]) -> tuple[Shape, ...]:
    """The shape's part in each region, or the shape itself if there is none."""
    return tuple(shape & region for region in regions) or (shape,)


def materials(model: Context) -> tuple[Shape, ...]:
    """Each region's part of the domain, or the whole domain where there is one material."""
    shape = space_shape(model)
    return () if shape is None else intersected(shape, model.regions)


def region_of(model: Context, points: np.ndarray) -> np.ndarray:
    """Each point's index into `model.regions`: the first on an interface, and the nearest outside the domain."""
    if model.variants:
        return by_variant(model, points, lambda variant, rows: region_of(variant, points[rows]))
    if not model.regions:
        return np.zeros(len(points), int)
    space, parts = points[:, model.space], materials(model)
    inside = np.array([part.contains(space) for part in parts])
    found, stray = inside.argmax(axis=0), ~inside.any(axis=0)
    if stray.any():
        found[stray] = np.argmin([part.level(space[stray]) for part in parts], axis=0)
    return found


def selects(model: Context, place: Place, points: np.ndarray, normals: np.ndarray | None = None) -> np.ndarray:
    """Which of some points of the domain are in the place. Normals, if given, are those of boundary points."""
    if model.variants:
        return by_variant(
            model, points, lambda v, rows: selects(v, place, points[rows], None if normals is None else normals[rows])
        )
    chosen, reach = np.ones(len(points), bool), reach_of(model)
    for axis, value in place.pinned:
        chosen &= np.abs(points[:, axis] - value) <= reach[axis]
    if place.boundary:
        chosen &= _on_boundary(model, points, normals)
    if place.on is not None:
        chosen &= place.on.touches(points[:, model.space])
    if place.where is not sympy.true:
        chosen &= _holds(model, place.where, points, normals)
    for other in place.without:
        chosen &= ~selects(model, other, points, normals)
    return chosen


def normals_at(model: Context, points: np.ndarray) -> np.ndarray:
    """Outward unit normals, and zeros off the boundary."""
    if model.variants:
        return by_variant(model, points, lambda variant, rows: normals_at(variant, points[rows]))
    normals = np.zeros_like(points)
    if (shape := space_shape(model)) is not None:
        normals[:, model.space] = shape.normals(points[:, model.space])
    return normals


def seams(model: Context) -> list[tuple[int, float]]:
    """Faces of the coordinates' box that are inside the body: periodic ones, a centre, an axis, and the poles."""
    faces = [(axis, end) for axis, c in enumerate(model.coordinates) if c.periodic for end in (c.low, c.high)]
    if model.system != "cartesian":
        radius, angle = model.directions[:2]
        faces.append((radius or 0, 0.0))
        if model.system == "spherical" and angle is not None:
            faces += [(angle, 0.0), (angle, np.pi)]
    return faces


def _on_boundary(model: Context, points: np.ndarray, normals: np.ndarray | None) -> np.ndarray:
    shape, inner, reach = space_shape(model), seams(model), reach_of(model)
    if shape is None:
        return np.zeros(len(points), bool)
    if normals is None and not inner:
        return shape.touches(points[:, model.space])
    outward = np.abs(normals_at(model, points) if normals is None else normals)
    for axis, position in inner:
        outward[np.abs(points[:, axis] - position) <= reach[axis], axis] = 0
    return outward.sum(axis=1) > 0


@lru_cache(maxsize=256)
def program_of(test: sympy.Basic) -> Program:
    """A test as a program, built once."""
    return Program([test])


def _holds(model: Context, test: sympy.Basic, points: np.ndarray, normals: np.ndarray | None) -> np.ndarray:
    program = program_of(test)
    values = {c.symbol: points[:, axis] for axis, c in enumerate(model.coordinates)}
    if atoms.REGION in program.inputs:
        values[atoms.REGION] = region_of(model, points)
    if any(symbol not in values for symbol in program.inputs):
        columns = (normals_at(model, points) if normals is None else normals).T
        values |= {atoms.normal(axis): column for axis, column in enumerate(columns)}
    return np.broadcast_to(program(values, known_functions(model))[0], len(points)).astype(bool)


def pins_space(model: Context, place: Place) -> bool:
    """Whether the place fixes a coordinate in space."""
    return any(axis in model.space for axis, _ in place.pinned)


def widened(model: Context, found: Samples) -> Samples:
    """Samples over space, with a zero column for time, and for each parameter one of its values."""
    points, normals = np.zeros((2, len(found.points), len(model.coordinates)))
    points[:, model.space] = found.points
    for axis in model.parameters:
        points[:, axis] = dict(model.fixed).get(axis, model.coordinates[axis].middle)
    if found.normals is not None:
        normals[:, model.space] = found.normals
    return Samples(points, found.weights, None if found.normals is None else normals)


def narrowed(model: Context, place: Place, found: Samples) -> Samples:
    """Those of the samples that the place selects, with normals where it pins a part of the boundary."""
    if pins_space(model, place):
        normals = normals_at(model, found.points)
        found = found._replace(normals=normals if normals.any() else None)
    return found.take(selects(model, place, found.points, found.normals))
