"""The cells of the domain in which a place's tests may hold, however narrow its parts are."""

from functools import lru_cache, reduce

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.algebra import logic
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.features.enclosure import Enclosure
from symbolic_pinn.symbolic.features.finder import FeatureFinder, tests_of, window_on
from symbolic_pinn.symbolic.features.found import Features
from symbolic_pinn.symbolic.features.leaves import shape_bounds
from symbolic_pinn.symbolic.model import Context, Place
from symbolic_pinn.symbolic.places.membership import limits_of, reach_of, space_shape

_FILLED = 1 / 8  # of their hull: cells that fill as much are sampled as one box, by rejection


def extent_of(model: Context, place: Place) -> np.ndarray:
    """The (2, coordinates) corners of the domain's box, flat along the axes that the place pins."""
    extent = np.array(limits_of(model))
    for axis, value in place.pinned:
        extent[:, axis] = value
    return extent


def _test(place: Place) -> sympy.Basic:
    """One that holds all over the place."""
    others = (other.where for other in place.without if other.boundary and other.on is None and not other.pinned)
    return logic(sympy.And, place.where, *(logic(sympy.Not, other) for other in others))


def _trimmed(model: Context, place: Place, boxes: np.ndarray) -> np.ndarray:
    """The boxes cut down to where a slanted test holds: bounds over a whole cell rule little out."""
    window, test = window_on(model, place), _test(place)
    slanted = any(len(window.axes(switch) or ()) > 1 for switch in facts(test).switches)
    if not slanted or not window.axes(test) or not len(cover := window.band(test, 0.5, np.inf).boxes):
        return boxes
    starts, stops = np.maximum(boxes[:, None, 0], cover[:, 0]), np.minimum(boxes[:, None, 1], cover[:, 1])
    meets = ((starts < stops) | (window.extent[0] == window.extent[1])).all(axis=2, keepdims=True)
    corners = np.where(meets, starts, np.inf).min(axis=1), np.where(meets, stops, -np.inf).max(axis=1)
    return np.stack(corners, axis=1)[meets.any(axis=(1, 2))]


def reached(model: Context, place: Place, boxes: np.ndarray) -> np.ndarray:
    """Those of some (K, 2, coordinates) boxes that may hold a part of the place, other than on a shared face."""
    inner = np.where(boxes == extent_of(model, place), boxes, boxes + 4 * reach_of(model) * [[1], [-1]])
    ranges = {c.symbol: tuple(inner[:, :, axis].T) for axis, c in enumerate(model.coordinates)}
    kept = np.broadcast_to(Enclosure([_test(place)], model.functions)(ranges)[0].high, len(boxes)).astype(bool)
    if (shape := space_shape(model)) is not None and not np.isnan(model.low[model.space]).any():
        inside = shape_bounds(shape, *(boxes + reach_of(model) * [[-1], [1]])[:, :, model.space].transpose(1, 0, 2))
        kept &= inside.high & ~(inside.low & place.boundary)
    return boxes[kept]


@lru_cache(maxsize=256)
def support(model: Context, place: Place) -> np.ndarray:
    """Disjoint (K, 2, coordinates) boxes around the place, few enough to sample one by one."""
    extent = extent_of(model, place)
    if not tests_of(place):
        return extent[None]
    features = reduce(Features.without, model.parameters, FeatureFinder(model, [], place)())
    boxes = _trimmed(model, place, reached(model, place, features.cells(*extent)))
    if len(boxes) < 2:
        return boxes
    hull, free = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)]), extent[1] > extent[0]
    filled = (np.diff(boxes, axis=1)[:, 0, free] / np.diff(hull, axis=0)[0, free]).prod(axis=1).sum()
    return hull[None] if filled >= _FILLED else boxes
