"""Even random points on a place, and on the interfaces between materials."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import sympy

from symbolic_pinn.geometry import Box, Samples, Shape
from symbolic_pinn.geometry.quadrature.rules import SWEPT
from symbolic_pinn.geometry.quadrature.scattered import enough
from symbolic_pinn.symbolic.families.points import listed_axes, spread
from symbolic_pinn.symbolic.model import Context, Place
from symbolic_pinn.symbolic.places.membership import (
    NO_SPACE,
    intersected,
    limits_of,
    materials,
    narrowed,
    pins_space,
    program_of,
    reach_of,
    space_shape,
    widened,
)
from symbolic_pinn.symbolic.places.support import support
from symbolic_pinn.symbolic.tables import known_functions

_TRIES = 2**15  # the most points drawn in search of a place
_GOLDEN = (5**0.5 - 1) / 2


def _ranks(points: np.ndarray) -> np.ndarray:
    """An order, strip by strip, in which points with near ranks are near. Rejection leaves them in no useful order."""
    unit = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    strips = np.floor(unit[:, 1:] * len(points) ** (1 / (points.shape[1] + 1)))
    return np.argsort(np.lexsort((unit[:, 0], *strips.T)))


def _beyond_space(
    model: Context, place: Place, box: np.ndarray, found: Samples, n: int, rng: np.random.Generator
) -> Samples:
    """Samples over space, spread over time and over the parameters."""
    found = _in_time(model, box, found, n, rng)
    return spread(_choosing(model, place, box), found, n, rng) if model.parameters else found


def _choosing(model: Context, place: Place, box: np.ndarray) -> Context:
    """The context with those values of its parameters that lie in the box, and pass the tests on one of them alone."""
    coordinates = list(model.coordinates)
    for axis in model.parameters:
        c, (low, high) = coordinates[axis], box[:, axis]
        coordinates[axis] = replace(
            c, low=low, high=high, values=tuple(v for v in c.values if low <= v <= high) or c.values
        )
    for test in sympy.And.make_args(place.where):
        for axis in (axis for axis in listed_axes(model) if test.free_symbols == {coordinates[axis].symbol}):
            c, listed = coordinates[axis], np.array(coordinates[axis].values)
            passing = listed[program_of(test)({c.symbol: listed}, known_functions(model))[0].astype(bool)]
            coordinates[axis] = replace(c, values=tuple(passing.tolist()) or c.values[:1])
    return Context(coordinates=tuple(coordinates), fixed=model.fixed)


def _in_time(model: Context, box: np.ndarray, found: Samples, n: int, rng: np.random.Generator) -> Samples:
    """Samples over space, spread over a box's times. Where space has only a few points, they are repeated."""
    found, (low, high) = widened(model, found), box
    if (time := model.time) is None or not len(found.points):
        return found
    duration, repeats = high[time] - low[time], 1
    scrambled = found.normals is None and model.shape is not None and len(model.space) <= SWEPT
    if duration and 2 * len(found.points) <= n:
        repeats = -(-n // len(found.points))
        unit = ((np.arange(repeats) + rng.random((len(found.points), 1))) / repeats).ravel()
    else:
        ranks = _ranks(found.points[:, model.space]) if scrambled else np.arange(len(found.points))
        unit = (rng.random() + _GOLDEN * ranks) % 1
    found = found.take(np.repeat(np.arange(len(found.points)), repeats))
    found.points[:, time] = low[time] + duration * unit
    return found._replace(weights=found.weights * (duration or 1.0) / repeats)


def sample(model: Context, place: Place, n: int, rng: np.random.Generator, within: np.ndarray | None = None) -> Samples:
    """n even points of a place, fewer where it has only a few, and none where it selects nothing.

    Weights sum to its measure in space and time, averaged over the parameters. A pinned place that reaches the
    boundary has outward normals there, and zeros elsewhere. `within` keeps to a (2, coordinates) box.
    """
    if model.variants:
        found = _joined([sample(each, place, -(-n // len(model.variants)), rng, within) for each in model.variants])
        return found._replace(weights=found.weights / len(model.variants))
    boxes, reach = support(model, place), reach_of(model)
    if within is not None:
        clipped = np.stack([np.maximum(boxes[:, 0], within[0]), np.minimum(boxes[:, 1], within[1])], axis=1)
        flat = boxes[:, 0] == boxes[:, 1]
        boxes = np.where(flat[:, None], boxes, clipped)[(flat | (clipped[:, 0] < clipped[:, 1])).all(axis=1)]
    if n < 1 or not len(boxes) or ((boxes[0, 0] < model.low - reach) | (boxes[0, 1] > model.high + reach)).any():
        return Samples.empty(len(reach), place.boundary)

    def in_box(box: np.ndarray, count: int) -> Samples:
        found = _beyond_space(model, place, box, _in_space(model, place, box, count, rng), count, rng)
        return narrowed(model, place, found)

    def draw(count: int) -> Samples:
        return _joined([in_box(box, -(-count // len(boxes))) for box in boxes])

    # A boundary has a dimension fewer, so fewer points search it as finely.
    return _drawn(draw, n, model, _TRIES // 4 if place.boundary else _TRIES)


def _joined(parts: list[Samples]) -> Samples:
    first, *others = [found for found in parts if len(found.points)] or parts
    return first.join(others) if others else first


def _in_space(model: Context, place: Place, box: np.ndarray, n: int, rng: np.random.Generator) -> Samples:
    if (shape := space_shape(model)) is None:
        return NO_SPACE
    low, high = box[:, model.space]
    whole = np.array_equal([low, high], [end[model.space] for end in limits_of(model)])
    if np.isnan(model.low[model.space]).any() and pins_space(model, place):
        return Box(low - 1, high + 1).sample_in(low, high, n, rng)  # a bare equation may be pinned anywhere
    if pins_space(model, place) or not place.boundary:
        return shape.sample(n, rng) if whole else shape.sample_in(low, high, n, rng)
    if whole or shape.dimension > SWEPT:
        return shape.sample_boundary(n, rng)
    (part,) = intersected(shape, (Box(low, high),))
    found = Samples.empty(shape.dimension, True) if part.is_empty else part.sample_boundary(n, rng)
    return found.take(shape.touches(found.points))


def _drawn(draw: Callable[[int], Samples], n: int, model: Context, tries: int = _TRIES) -> Samples:
    """n points, or one on every face if that is more."""
    first = draw(n)
    most = max(16 * n, tries * 8 // max(8, len(model.coordinates)))
    return first if len(first.points) >= n else enough(draw, n, most)


@lru_cache(maxsize=16)
def _neighbours(parts: tuple[Shape, ...]) -> list[tuple[int, int]]:
    """The pairs of parts that share a face. Taking one from the other breaks its rule at the other's edges."""
    pairs = itertools.combinations([index for index, part in enumerate(parts) if not part.is_empty], 2)
    return [
        (a, b)
        for a, b in pairs
        if parts[b].touches((parts[a] - parts[b]).boundary_rule(*parts[a].bounds, 3).points).any()
    ]


def sample_interfaces(model: Context, n: int, rng: np.random.Generator) -> list[tuple[int, int, Samples]]:
    """n points on each interface between two regions a < b, with normals from a to b."""
    if model.variants:
        share = -(-n // len(model.variants))
        return [found for variant in model.variants for found in sample_interfaces(variant, share, rng)]
    parts = materials(model)

    def draw(a: int, b: int, count: int) -> Samples:
        edge = parts[a].sample_boundary(count, rng)
        return _beyond_space(
            model, Place(), np.array(limits_of(model)), edge.take(parts[b].touches(edge.points)), count, rng
        )

    return [(a, b, _drawn(partial(draw, a, b), n, model)) for a, b in _neighbours(parts)] if model.regions else []
