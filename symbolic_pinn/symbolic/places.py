"""Points and quadrature rules on a model's places.

Points have a column for every coordinate, and normals are zero but in space. A bare equation has no domain, so it is
sampled on the unit cube.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import sympy
from sympy.core.relational import Relational

from symbolic_pinn.geometry import Box, Samples, Shape
from symbolic_pinn.geometry.quadrature.rules import SWEPT
from symbolic_pinn.geometry.quadrature.scattered import enough
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.families.points import by_variant, listed_axes, spread
from symbolic_pinn.symbolic.model import Context, Place
from symbolic_pinn.symbolic.tables import known_functions

_ON = 1e-12  # how near to a place a point must be, relative to the coordinates
_TRIES = 2**15  # the most points drawn in search of a narrow place
_CELLS = 4096  # the most cells in a rule
_NO_SPACE = Samples(np.empty((1, 0)), np.ones(1))
_GOLDEN = (5**0.5 - 1) / 2


def _limits(model: Context) -> tuple[np.ndarray, np.ndarray]:
    return np.where(np.isnan(model.low), 0.0, model.low), np.where(np.isnan(model.high), 1.0, model.high)


def _reach(model: Context) -> np.ndarray:
    return _ON * np.abs(_limits(model)).max(axis=0)


def space_shape(model: Context) -> Shape | None:
    """The domain over the axes `model.space`; None if time is the only coordinate."""
    if model.shape is not None or not model.space:
        return model.shape
    low, high = _limits(model)
    return Box(low[model.space], high[model.space])


def contains(model: Context, points: np.ndarray, slack: float = 1e-9) -> np.ndarray:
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
def _within(shape: Shape, regions: tuple[Shape, ...]) -> tuple[Shape, ...]:
    return tuple(shape & region for region in regions) or (shape,)


def materials(model: Context) -> tuple[Shape, ...]:
    """Each region's part of the domain, or the whole domain where there is one material."""
    shape = space_shape(model)
    return () if shape is None else _within(shape, model.regions)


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
    chosen, reach = np.ones(len(points), bool), _reach(model)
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
    shape, inner, reach = space_shape(model), seams(model), _reach(model)
    if shape is None:
        return np.zeros(len(points), bool)
    if normals is None and not inner:
        return shape.touches(points[:, model.space])
    outward = np.abs(normals_at(model, points) if normals is None else normals)
    for axis, position in inner:
        outward[np.abs(points[:, axis] - position) <= reach[axis], axis] = 0
    return outward.sum(axis=1) > 0


@lru_cache(maxsize=256)
def _program(test: sympy.Basic) -> Program:
    return Program([test])


def _holds(model: Context, test: sympy.Basic, points: np.ndarray, normals: np.ndarray | None) -> np.ndarray:
    program = _program(test)
    values = {c.symbol: points[:, axis] for axis, c in enumerate(model.coordinates)}
    if atoms.REGION in program.inputs:
        values[atoms.REGION] = region_of(model, points)
    if any(symbol not in values for symbol in program.inputs):
        columns = (normals_at(model, points) if normals is None else normals).T
        values |= {atoms.normal(axis): column for axis, column in enumerate(columns)}
    return np.broadcast_to(program(values, known_functions(model))[0], len(points)).astype(bool)


class _Limit(NamedTuple):
    symbol: sympy.Symbol
    position: float
    upper: bool


@lru_cache(maxsize=256)
def _limit(test: sympy.Basic) -> _Limit | None:
    """An inequality that is linear in one symbol, as a bound on it."""
    if not hasattr(test, "lts") or len(test.free_symbols) != 1:
        return None
    gap, (symbol,) = test.lts - test.gts, test.free_symbols
    if not (gap.is_polynomial(symbol) and (slope := gap.diff(symbol)).is_number and slope != 0):
        return None
    return _Limit(symbol, float(-gap.subs(symbol, 0) / slope), bool(slope > 0))


def _box(model: Context, place: Place) -> tuple[np.ndarray, np.ndarray]:
    """A box around the place, flat along the axes that it pins. A narrow `where` would starve without it."""
    (low, high), reach = _limits(model), _reach(model)
    axes = {c.symbol: axis for axis, c in enumerate(model.coordinates)}
    for limit in map(_limit, sympy.And.make_args(place.where)):
        axis = axes.get(limit.symbol) if limit else None
        if limit and axis is not None and low[axis] + reach[axis] < limit.position < high[axis] - reach[axis]:
            (high if limit.upper else low)[axis] = limit.position
    for axis, value in place.pinned:
        low[axis] = high[axis] = value
    return low, high


def _pins_space(model: Context, place: Place) -> bool:
    return any(axis in model.space for axis, _ in place.pinned)


def _widened(model: Context, found: Samples) -> Samples:
    """Samples over space, with a zero column for time, and for each parameter one of its values."""
    points, normals = np.zeros((2, len(found.points), len(model.coordinates)))
    points[:, model.space] = found.points
    for axis in model.parameters:
        points[:, axis] = dict(model.fixed).get(axis, model.coordinates[axis].middle)
    if found.normals is not None:
        normals[:, model.space] = found.normals
    return Samples(points, found.weights, None if found.normals is None else normals)


def _ranks(points: np.ndarray) -> np.ndarray:
    """An order, strip by strip, in which points with near ranks are near. Rejection leaves them in no useful order."""
    unit = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    strips = np.floor(unit[:, 1:] * len(points) ** (1 / (points.shape[1] + 1)))
    return np.argsort(np.lexsort((unit[:, 0], *strips.T)))


def _beyond_space(model: Context, place: Place, found: Samples, n: int, rng: np.random.Generator) -> Samples:
    """Samples over space, spread over time and over the parameters."""
    found = _in_time(model, place, found, n, rng)
    return spread(_choosing(model, place), found, n, rng) if model.parameters else found


def _choosing(model: Context, place: Place) -> Context:
    """The context with those values of its parameters that the place's tests on one of them alone let pass."""
    coordinates = list(model.coordinates)
    for test in sympy.And.make_args(place.where):
        for axis in (axis for axis in listed_axes(model) if test.free_symbols == {coordinates[axis].symbol}):
            c, listed = coordinates[axis], np.array(coordinates[axis].values)
            passing = listed[_program(test)({c.symbol: listed}, known_functions(model))[0].astype(bool)]
            coordinates[axis] = replace(c, values=tuple(passing.tolist()) or c.values[:1])
    return Context(coordinates=tuple(coordinates), fixed=model.fixed)


def _in_time(model: Context, place: Place, found: Samples, n: int, rng: np.random.Generator) -> Samples:
    """Samples over space, spread over the place's times. Where space has only a few points, they are repeated."""
    found, (low, high) = _widened(model, found), _box(model, place)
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


def _narrowed(model: Context, place: Place, found: Samples) -> Samples:
    """Those of the samples that the place selects, with normals where it pins a part of the boundary."""
    if _pins_space(model, place):
        normals = normals_at(model, found.points)
        found = found._replace(normals=normals if normals.any() else None)
    return found.take(selects(model, place, found.points, found.normals))


def sample(model: Context, place: Place, n: int, rng: np.random.Generator) -> Samples:
    """n even points of a place, fewer where it has only a few, and none where it selects nothing.

    Weights sum to its measure in space and time, averaged over the parameters. A pinned place that reaches the
    boundary has outward normals there, and zeros elsewhere.
    """
    if model.variants:
        return _joined([sample(variant, place, -(-n // len(model.variants)), rng) for variant in model.variants])
    low, high = _box(model, place)
    if n < 1 or ((low < model.low - _reach(model)) | (high > model.high + _reach(model))).any():
        return Samples.empty(len(low), place.boundary)

    def draw(count: int) -> Samples:
        return _narrowed(model, place, _beyond_space(model, place, _in_space(model, place, count, rng), count, rng))

    # A boundary has a dimension fewer, so fewer points search it as finely.
    return _drawn(draw, n, model, _TRIES // 4 if place.boundary else _TRIES)


def _joined(variants: list[Samples]) -> Samples:
    first, *others = [found for found in variants if len(found.points)] or variants
    joined = first.join(others)
    return joined._replace(weights=joined.weights / len(variants))


def _in_space(model: Context, place: Place, n: int, rng: np.random.Generator) -> Samples:
    if (shape := space_shape(model)) is None:
        return _NO_SPACE
    low, high = (end[model.space] for end in _box(model, place))
    whole = np.array_equal([low, high], [end[model.space] for end in _limits(model)])
    if np.isnan(model.low[model.space]).any() and _pins_space(model, place):
        return Box(low - 1, high + 1).sample_in(low, high, n, rng)  # a bare equation may be pinned anywhere
    if _pins_space(model, place) or not place.boundary:
        return shape.sample(n, rng) if whole else shape.sample_in(low, high, n, rng)
    if whole or shape.dimension > SWEPT:
        return shape.sample_boundary(n, rng)
    (part,) = _within(shape, (Box(low, high),))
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
        return _beyond_space(model, Place(), edge.take(parts[b].touches(edge.points)), count, rng)

    return [(a, b, _drawn(partial(draw, a, b), n, model)) for a, b in _neighbours(parts)] if model.regions else []


def _thresholds(place: Place, symbol: sympy.Symbol) -> list[float]:
    """The positions along a coordinate at which a `where` test that is linear in it changes."""
    found = [position for other in place.without for position in _thresholds(other, symbol)]
    limits = (_limit(test) for test in place.where.atoms(Relational))
    return found + [limit.position for limit in limits if limit and limit.symbol == symbol]


def cells(model: Context, place: Place, pieces: int) -> list[np.ndarray]:
    """(2, space) boxes that tile the place, broken at loads and at the edges of its `where`."""
    low, high = _box(model, place)
    sides = []
    for axis in model.space:
        cuts = _thresholds(place, model.coordinates[axis].symbol)
        cuts += [float(load.position) for load in model.loads if load.axis == axis and load.position.is_number]
        even = np.linspace(low[axis], high[axis], (pieces if pieces ** len(model.space) <= _CELLS else 1) + 1)
        edges = np.unique(np.clip([*even, *cuts], low[axis], high[axis]))
        edges = edges[np.diff(edges, prepend=-np.inf) > _reach(model)[axis]]
        sides.append(list(itertools.pairwise(edges)) or [(low[axis], high[axis])])
    return [np.array(cell).T for cell in itertools.product(*sides)]


def spatial_rule(model: Context, place: Place, order: int, pieces: int = 1) -> Samples:
    """A rule over the place's extent in space, on `pieces` cells along each axis, that no interface runs through."""
    return rule_on_cells(model, place, order, cells(model, place, pieces))


def rule_on_cells(model: Context, place: Place, order: int, boxes: list[np.ndarray]) -> Samples:
    """The same on the part of the place that lies in some (2, space) boxes."""
    if (shape := space_shape(model)) is None:
        return _widened(model, _NO_SPACE)
    on_boundary, parts = place.boundary and not _pins_space(model, place), []
    for (low, high), (index, part) in itertools.product(boxes, enumerate(materials(model))):
        found = _widened(model, (part.boundary_rule if on_boundary else part.rule)(low, high, order))
        if model.regions:  # an interface is not boundary, and a plane that lies in one counts once
            kept = (
                shape.touches(found.points[:, model.space]) if on_boundary else region_of(model, found.points) == index
            )
            found = found.take(kept)
        parts.append(found)
    timeless = replace(place, pinned=tuple(pin for pin in place.pinned if pin[0] != model.time))
    return _narrowed(model, timeless, parts[0].join(parts[1:]))
