"""The parameters' columns of points."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from symbolic_pinn.geometry import Samples
from symbolic_pinn.symbolic.model import Context, Coordinate

Pins = tuple[tuple[int, float], ...]


def listed_axes(context: Context) -> list[int]:
    return [axis for axis in context.parameters if context.coordinates[axis].values]


def combinations(coordinates: Sequence[Coordinate]) -> list[tuple[float, ...]]:
    """Every choice of one listed value for each parameter. The last varies fastest."""
    return list(itertools.product(*(c.values for c in coordinates)))


def combination_of(coordinates: Sequence[Coordinate], columns: np.ndarray) -> np.ndarray:
    """The index into `combinations` that is nearest to each row of (N, parameters) values."""
    index = np.zeros(len(columns), int)
    for c, column in zip(coordinates, columns.T, strict=True):
        index = index * len(c.values) + c.nearest(column)
    return index


def groups(index: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct entry, with the rows that hold it."""
    order = np.argsort(index, kind="stable")
    entries, starts = np.unique(index[order], return_index=True)
    return zip(entries.tolist(), np.split(order, starts[1:]), strict=False)


def variant_rows(context: Context, points: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The index of each of `context.variants` that some of the points belong to, with their rows."""
    axes = [axis for axis, _ in context.variants[0].fixed]
    return groups(combination_of([context.coordinates[axis] for axis in axes], points[:, axes]))


def by_variant(context: Context, points: np.ndarray, run: Callable[[Context, np.ndarray], np.ndarray]) -> np.ndarray:
    """`run(variant, rows)` for the rows of each variant, put back in the order of the points."""
    parts = list(variant_rows(context, points)) or [(0, np.arange(0))]
    joined = np.concatenate([run(context.variants[index], rows) for index, rows in parts])
    return joined[np.argsort(np.concatenate([rows for _, rows in parts]))]


def described(coordinates: Sequence[Coordinate], values: Sequence[float]) -> str:
    return ", ".join(f"{c.name} = {c.label(value)}" for c, value in zip(coordinates, values, strict=True))


def spread(context: Context, found: Samples, n: int, rng: np.random.Generator) -> Samples:
    """The samples with even values of the parameters. A few points, such as an interval's ends, are repeated.

    The weights keep their sum, so they average over the parameters.
    """
    free = [axis for axis in context.parameters if axis not in dict(context.fixed)]
    coordinates, count = [context.coordinates[axis] for axis in free], len(found.points)
    if not count:
        return found
    choices = math.prod(len(c.values) or math.inf for c in coordinates)
    repeats = int(min(choices, -(-n // count))) if 2 * count <= n else 1
    found = found.take(np.repeat(np.arange(count), repeats))
    if repeats == choices:
        found.points[:, free] = np.tile(np.array(combinations(coordinates)), (count, 1))
    else:
        unit = (rng.random(len(free)) + np.arange(count * repeats)[:, None] * _strides(len(free))) % 1
        for axis, c, column in zip(free, coordinates, unit.T, strict=True):
            found.points[:, axis] = _stratified(c, column, rng)
    for axis, value in context.fixed:
        found.points[:, axis] = value
    return found._replace(weights=found.weights / repeats)


def _strides(count: int) -> np.ndarray:
    """The steps of Richtmyer's sequence. The root of 5 is left out, since time steps by the golden ratio."""
    primes = (p for p in itertools.count(2) if p != 5 and all(p % q for q in range(2, math.isqrt(p) + 1)))
    return np.sqrt(list(itertools.islice(primes, count))) % 1


def _stratified(c: Coordinate, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Values in the order of `unit`, one from each of as many equal parts of the parameter's range or list."""
    share = (np.argsort(np.argsort(unit)) + rng.random()) / len(unit)
    return np.array(c.values)[(share * len(c.values)).astype(int)] if c.values else c.low + (c.high - c.low) * share
