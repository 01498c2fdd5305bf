"""Samples and sampled rules above three dimensions, where sweeping would cost too much."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from symbolic_pinn.geometry.protocol import Solid
from symbolic_pinn.geometry.quadrature import rules
from symbolic_pinn.geometry.samples import Samples, halton, share
from symbolic_pinn.geometry.surfaces import Surface

RULE_POINTS = 4096  # the most points in a sampled rule
_NUMBERS = 2**22  # the most coordinates that are drawn in search of a small part
_PROBES = 256  # points that tell how a box lies


def enough(draw: Callable[[int], Samples], n: int, most: int) -> Samples:
    """n points from `draw(m)`, which keeps only some of m. Fewer, if `most` tries do not give them."""
    tries, found = n, draw(n)
    while len(found.points) < n and tries < most:
        growth = 1.02 * (n + 4) / len(found.points) if len(found.points) else 32
        tries = min(most, math.ceil(tries * growth))
        found = draw(tries)
    return found.thinned(n)


def on_sphere(unit: np.ndarray, dimension: int) -> np.ndarray:
    """Points of a cube with an even number of axes as directions, by Box and Muller's map."""
    radii, angles = np.sqrt(-2 * np.log1p(-unit[:, 1::2])), 2 * np.pi * unit[:, ::2]
    normal = np.hstack([radii * np.cos(angles), radii * np.sin(angles)])[:, :dimension]
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


@lru_cache(maxsize=16)
def directions(dimension: int) -> np.ndarray:
    """Unit vectors all round."""
    some = on_sphere(
        halton(32 if dimension < 3 else 64, dimension + dimension % 2, np.random.default_rng(0)), dimension
    )
    return np.concatenate([some, -some])


def interior(shape: Solid, n: int, rng: np.random.Generator) -> Samples:
    """Points of each bounded part that lie in the shape and in no earlier part."""
    leaves = sorted((leaf for leaf in shape.leaves if leaf.bounded), key=lambda leaf: leaf.sample(1, rng).weights.sum())

    def kept(index: int, count: int) -> Samples:
        found = leaves[index].sample(count, rng)
        taken = [leaf.level(found.points) < 0 for leaf in leaves[:index]]
        return found.take((shape.level(found.points) < 0) & ~np.any(taken, axis=0))

    return _from_leaves(kept, len(leaves), n, Samples.empty(shape.dimension))


def boundary(shape: Solid, n: int, rng: np.random.Generator) -> Samples:
    leaves = [leaf for leaf in shape.leaves if leaf.bounded]
    unbounded = [surface for leaf in shape.leaves if not leaf.bounded for surface in leaf.surfaces]

    def kept(index: int, count: int) -> Samples:
        if index >= len(leaves):
            return _on_surface(shape, unbounded[index - len(leaves)], count, rng)
        found = shape.oriented(leaves[index].sample_boundary(count, rng))
        shared = [leaf.touches(found.points) for leaf in leaves[:index]]
        return found.take(~np.any(shared, axis=0)) if shared else found

    return _from_leaves(kept, len(shape.leaves), n, Samples.empty(shape.dimension, True))


def _on_surface(shape: Solid, surface: Surface, n: int, rng: np.random.Generator) -> Samples:
    window = shape.window(*shape.hull)
    low, widths = shape.hull[0], shape.hull[1] - shape.hull[0]
    axis = int(np.argmax(rules.steepness(surface, window)))
    lines = Samples.even(low + widths * halton(n, len(low), rng), np.delete(widths, axis).prod())
    return rules.lifted(shape, surface, axis, lines, window)


def _from_leaves(kept: Callable[[int, int], Samples], leaves: int, n: int, empty: Samples) -> Samples:
    most = _NUMBERS // empty.points.shape[1]
    measures = np.array([kept(index, RULE_POINTS).weights.sum() for index in range(leaves)])
    if not measures.any():
        return empty
    live = np.flatnonzero(measures).tolist()
    pairs = zip(live, share(n, measures[live]), strict=True)
    return empty.join([enough(partial(kept, index), count, most) for index, count in pairs])


def in_box(shape: Solid, low: np.ndarray, high: np.ndarray, n: int, rng: np.random.Generator) -> Samples:
    def kept(count: int) -> Samples:
        points = low + (high - low) * halton(count, len(low), rng)
        return Samples.even(points, np.prod((high - low)[high > low])).take(shape.contains(points))

    return enough(kept, n, _NUMBERS // len(low))


def _size(order: int, low: np.ndarray, high: np.ndarray) -> int:
    return min(int(order) ** int(np.count_nonzero(high > low)), RULE_POINTS)


def rule(shape: Solid, low: np.ndarray, high: np.ndarray, order: int) -> Samples:
    rng, size = np.random.default_rng(0), _size(order, low, high)
    if shape.bounded and (low <= shape.hull[0]).all() and (high >= shape.hull[1]).all():
        return shape.sample(size, rng)
    return shape.sample_in(low, high, size, rng)


def boundary_rule(shape: Solid, low: np.ndarray, high: np.ndarray, order: int) -> Samples:
    rng = np.random.default_rng(0)

    def kept(count: int) -> Samples:
        found = shape.sample_boundary(count, rng)
        assert found.normals is not None
        behind = found.points - found.normals * shape.window(low, high).blur * (high > low)
        return found.take(((behind >= low) & (behind <= high)).all(axis=1))

    return enough(kept, _size(order, low, high), 8 * RULE_POINTS)


def filling(shape: Solid, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether some points of the box are inside, among them the nearest to each part and the farthest from it."""
    points = [low + (high - low) * halton(_PROBES, len(low), np.random.default_rng(0))]
    margin = 1e-9 * (high - low)
    for centre in (np.mean(leaf.hull, axis=0) for leaf in shape.leaves if leaf.bounded):
        extremes = np.array([centre, np.where(centre > (low + high) / 2, low, high)])
        points.append(np.clip(extremes, low + margin, high - margin))
    return shape.contains(np.concatenate(points))
