"""Quadrature rules over a place's extent in space, broken wherever its tests or an integrand jump."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np
import sympy

from symbolic_pinn.errors import Error
from symbolic_pinn.geometry import Samples, Shape
from symbolic_pinn.geometry.quadrature.rules import SWEPT
from symbolic_pinn.symbolic.expr.algebra import rounded, substitute
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.features.finder import FeatureFinder, tests_of, window_on
from symbolic_pinn.symbolic.features.found import Features
from symbolic_pinn.symbolic.features.window import Window
from symbolic_pinn.symbolic.model import Context, Place
from symbolic_pinn.symbolic.passes.level_sets import Sides, as_test
from symbolic_pinn.symbolic.places.membership import (
    NO_SPACE,
    materials,
    narrowed,
    pins_space,
    region_of,
    space_shape,
    widened,
)
from symbolic_pinn.symbolic.places.support import extent_of, reached

_CELLS = 4096  # the most cells that are made by dividing evenly
_MOST_SURFACES = 4  # that a cell is divided along; its rule takes twice as long for each


def cells(model: Context, place: Place, pieces: int, features: Sequence[Features] = ()) -> list[np.ndarray]:
    """(2, space) boxes that tile the place: those that its own and further features ask for, each in even pieces."""
    extent = extent_of(model, place)
    loads = [(load.axis, np.array([float(load.position)])) for load in model.loads if load.position.is_number]
    own = [FeatureFinder(model, [], place)()] if tests_of(place) else []
    found = Features.joined(extent, [Features.of(extent, loads), *own, *features])
    found = reduce(Features.without, set(range(len(model.coordinates))) - set(model.space), found)
    boxes = found.cells(*extent)
    boxes = reached(model, place, boxes)[:, :, model.space] if own else boxes[:, :, model.space]
    free = np.ptp(extent[:, model.space], axis=0) > 0
    counts = np.where(free, pieces if pieces ** int(free.sum()) <= _CELLS else 1, 1)
    shares = (np.array(list(np.ndindex(*counts)))[:, None] + np.array([[0], [1]])) / counts
    return list((boxes[:, None, :1] * (1 - shares) + boxes[:, None, 1:] * shares).reshape(-1, 2, len(counts)))


def spatial_rule(model: Context, place: Place, order: int, pieces: int = 1) -> Samples:
    """A rule over the place's extent in space, on `pieces` cells along each axis, that no interface runs through."""
    return rule_on_cells(model, place, order, cells(model, place, pieces) if model.space else [])


def rule_on_cells(
    model: Context, place: Place, order: int, boxes: Sequence[np.ndarray], integrands: Sequence[sympy.Expr] = ()
) -> Samples:
    """The same on the part of the place that lies in some (2, space) boxes, broken at the integrands' jumps too."""
    if (shape := space_shape(model)) is None:
        return widened(model, NO_SPACE)
    on_boundary = place.boundary and not pins_space(model, place)
    parts = [widened(model, Samples.empty(len(model.space), on_boundary))]
    slanted = _slanted(model, shape, place, tuple(integrands))
    for (low, high), (index, material) in itertools.product(boxes, enumerate(materials(model))):
        for part in _divided(material, slanted, low, high):
            found = widened(model, (part.boundary_rule if on_boundary else part.rule)(low, high, order))
            if on_boundary and part != shape:  # an interface is not boundary
                found = found.take(shape.touches(found.points[:, model.space]))
            elif model.regions:  # a plane that lies in an interface counts once
                found = found.take(region_of(model, found.points) == index)
            parts.append(found)
    found = parts[0].join(parts[1:])
    for axis, value in place.pinned:
        found.points[:, axis] = value
    return narrowed(model, place, found)


Surface = tuple[Window, sympy.Basic, Shape]


@lru_cache(maxsize=64)
def _slanted(model: Context, shape: Shape, place: Place, integrands: tuple[sympy.Expr, ...]) -> list[Surface]:
    """The fixed jumps that are square to no axis, each with the shape on one side of it."""
    nodes = {node for expr in (*tests_of(place), *integrands) for node in facts(expr).switches}
    if not nodes or len(model.space) > SWEPT or (place.boundary and len(model.space) == 2):  # patch ends are breaks
        return []
    window = window_on(model, replace(place, pinned=tuple(pin for pin in place.pinned if pin[0] not in model.space)))
    fixed = {symbol: rounded(value) for symbol, value in window.values.items()}
    sides, found = Sides([model.coordinates[axis].symbol for axis in model.space], model.functions, shape), []
    for node in sorted(nodes, key=str):
        axes = window.axes(node) or ()
        if len(axes) > 1 and {*axes} <= {*model.space} and not isinstance(node, sympy.floor | sympy.Mod):
            with suppress(Error):  # a surface with no shape is left to the refinement of the rule
                if side := sides.side(substitute(as_test(node), fixed.get)):
                    found.append((window, as_test(node), side))
    return list({side: (window, test, side) for window, test, side in found}.values())


def _divided(shape: Shape, surfaces: Sequence[Surface], low: np.ndarray, high: np.ndarray) -> Iterator[Shape]:
    """The parts into which those of the surfaces that may cross a box divide a shape."""
    sides = [side for at, test, side in surfaces if np.not_equal(*at.bounds(test, at.context.space, low, high))]
    for insides in itertools.product((True, False), repeat=min(len(sides), _MOST_SURFACES)):
        yield reduce(
            lambda part, pair: part & pair[0] if pair[1] else part - pair[0], zip(sides, insides, strict=False), shape
        )
