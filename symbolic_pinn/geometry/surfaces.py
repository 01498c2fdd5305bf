"""The surfaces that bound shapes, and how to eliminate an axis from them.

An eliminated axis stays in the arrays: the surface only stops depending on it. `low` and `high` enclose the part of a
surface that matters. A `branch` marks where the roots of another surface meet, and is positive where they are real.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symbolic_pinn.geometry.quadrature.roots import bracketed_roots
from symbolic_pinn.geometry.samples import halton

_CANCELLED = 2e-14  # a sum this small beside its terms is zero


def with_column(points: np.ndarray, axis: int, values: np.ndarray | float) -> np.ndarray:
    points = points.copy()
    points[..., axis] = values
    return points


def _cleaned(total: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return total * (np.abs(total) > _CANCELLED * terms)


def _freed(low: np.ndarray, high: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    return with_column(low, axis, -np.inf), with_column(high, axis, np.inf)


@dataclass(eq=False)
class Quadric:
    """The zeros of y·matrix·y, where y = (x - origin, 1). Its own origin keeps a tiny hole's radius accurate."""

    matrix: np.ndarray
    origin: np.ndarray
    low: np.ndarray
    high: np.ndarray
    branch: bool = False

    @classmethod
    def plane(cls, normal: np.ndarray, origin: np.ndarray, low: np.ndarray, high: np.ndarray) -> Quadric:
        matrix = np.zeros((len(origin) + 1,) * 2)
        matrix[-1, :-1] = matrix[:-1, -1] = normal / (2 * np.linalg.norm(normal))
        return cls(matrix, origin, low, high)

    @classmethod
    def round(cls, form: np.ndarray, radius: float, origin: np.ndarray, low: np.ndarray, high: np.ndarray) -> Quadric:
        """y·form·y = radius², scaled so that its value is about the distance."""
        matrix = np.zeros((len(origin) + 1,) * 2)
        matrix[:-1, :-1], matrix[-1, -1] = form, -(radius**2)
        return cls(matrix / (2 * radius), origin, low, high)

    @cached_property
    def flat(self) -> bool:
        return not self.matrix[:-1, :-1].any()

    @cached_property
    def axes(self) -> list[int]:
        """The axes that it depends on."""
        return np.flatnonzero(self.matrix[:-1].any(axis=1)).tolist()

    def value(self, points: np.ndarray) -> np.ndarray:
        y, m = points - self.origin, self.matrix
        return ((y @ m[:-1, :-1] + 2 * m[-1, :-1]) * y).sum(axis=-1) + m[-1, -1]

    def gradient(self, points: np.ndarray) -> np.ndarray:
        return 2 * ((points - self.origin) @ self.matrix[:-1, :-1] + self.matrix[-1, :-1])

    def meets(self, low: np.ndarray, high: np.ndarray) -> bool:
        """False only if it misses the closed box."""
        centre, half = (low + high) / 2, (high - low) / 2
        reach = np.abs(self.gradient(centre)) @ half + half @ np.abs(self.matrix[:-1, :-1]) @ half
        return bool(self.axes) and abs(self.value(centre)) <= reach * (1 + 1e-7)

    def along(self, axis: int, points: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Its value as a*s² + 2*b*s + c, where s is y[axis]."""
        points, row = with_column(points, axis, self.origin[axis]), self.matrix[axis]
        return row[axis], (points - self.origin) @ row[:-1] + row[-1], self.value(points)

    def roots(self, axis: int, points: np.ndarray, low: float, high: float) -> np.ndarray:
        """(N, k) positions along the axis, in order; NaN where the line through a point misses."""
        start, (a, b, c) = self.origin[axis], self.along(axis, points)
        with np.errstate(all="ignore"):
            if a == 0:
                return (start - c / (2 * b))[:, None]
            square = b * b - a * c
            q = -(b + np.copysign(np.sqrt(_cleaned(square, b * b)), b))
            return start + np.sort(np.column_stack([q / a, np.where(q == 0, 0, c / q)]), axis=1)

    def _transformed(self, change: np.ndarray) -> np.ndarray:
        size = np.abs(change)
        return _cleaned(change.T @ self.matrix @ change, size.T @ np.abs(self.matrix) @ size)

    def about(self, origin: np.ndarray) -> Quadric:
        change = np.eye(len(self.matrix))
        change[:-1, -1] = origin - self.origin
        return Quadric(self._transformed(change), origin, self.low, self.high, self.branch)

    def substituted(self, axis: int, row: np.ndarray) -> Quadric:
        """With y[axis] replaced by row·y."""
        change = np.eye(len(self.matrix))
        change[axis] = row
        return Quadric(self._transformed(change), self.origin, *_freed(self.low, self.high, axis), self.branch)

    def fixed(self, axis: int, position: float) -> Quadric:
        row = np.zeros(len(self.matrix))
        row[-1] = position - self.origin[axis]
        return self.substituted(axis, row)

    def folds(self, axis: int, low: np.ndarray, high: np.ndarray) -> list[Surface]:
        """Its outline, seen along the axis."""
        if self.matrix[axis, axis] == 0:
            return []
        square, product = np.outer(self.matrix[axis], self.matrix[axis]), self.matrix[axis, axis] * self.matrix
        matrix = _cleaned(square - product, np.abs(square) + np.abs(product))
        return [Quadric(matrix, self.origin, *_freed(self.low, self.high, axis), branch=True)]


@dataclass(eq=False)
class Contour:
    """The zeros of any function, found by search."""

    value: Callable[[np.ndarray], np.ndarray]
    axes: list[int]
    low: np.ndarray
    high: np.ndarray
    branch: bool = False
    slopes: Callable[[np.ndarray], np.ndarray] | None = None

    def gradient(self, points: np.ndarray) -> np.ndarray:
        assert self.slopes is not None, "only a shape's own surfaces have normals"
        return self.slopes(points)

    def meets(self, low: np.ndarray, high: np.ndarray) -> bool:
        """Whether it comes near zero in the box, beside how much it varies there."""
        values = self.value(low + (high - low) * halton(32, len(low), np.random.default_rng(0)))
        values = values[np.isfinite(values)]
        return bool(self.axes and len(values) and np.abs(values).min() <= np.ptp(values) > 0)

    def roots(self, axis: int, points: np.ndarray, low: float, high: float) -> np.ndarray:
        def along(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
            return self.value(with_column(points[rows], axis, positions))

        return bracketed_roots(along, len(points), low, high)

    def without(self, axis: int, value: Callable[[np.ndarray], np.ndarray]) -> Contour:
        return Contour(value, [k for k in self.axes if k != axis], *_freed(self.low, self.high, axis), self.branch)

    def fixed(self, axis: int, position: float) -> Contour:
        return self.without(axis, lambda points: self.value(with_column(points, axis, position)))

    def folds(self, axis: int, low: np.ndarray, high: np.ndarray) -> list[Surface]:
        step = 1e-5 * (high - low)[axis] * np.eye(len(low))[axis]

        def slope(points: np.ndarray) -> np.ndarray:
            ahead, behind = np.split(self.value(np.concatenate([points + step, points - step])), 2)
            return ahead - behind

        def depth(points: np.ndarray) -> np.ndarray:
            return self.value(points) * np.sign(slope(points - 100 * step) - slope(points + 100 * step))

        turning = replace(self, value=slope)
        if not turning.meets(low, high):
            return []
        return _traced(turning, replace(self, value=depth, branch=True), axis, low, high)


Surface = Quadric | Contour


def shadow(surface: Surface, axis: int) -> Surface:
    """A surface that is parallel to the axis, seen along it."""
    low, high = _freed(surface.low, surface.high, axis)
    return replace(surface, low=low, high=high)


def crossings(first: Surface, second: Surface, axis: int, low: np.ndarray, high: np.ndarray) -> list[Surface]:
    """Where two surfaces that depend on the axis cross, seen along it."""
    if isinstance(first, Quadric) and isinstance(second, Quadric):
        found = _quadric_crossings(first, second, axis, low, high)
    else:
        guide, other = (first, second) if isinstance(first, Quadric) else (second, first)
        found = _traced(guide, other, axis, low, high)
    extent = _freed(np.maximum(first.low, second.low), np.minimum(first.high, second.high), axis)
    return [replace(each, low=extent[0], high=extent[1]) for each in found]


def _quadric_crossings(first: Quadric, second: Quadric, axis: int, low: np.ndarray, high: np.ndarray) -> list[Surface]:
    first, second = sorted((first, second), key=lambda q: (q.flat, (q.high - q.low)[q.axes].max()))
    second = second.about(first.origin)
    if not second.flat:  # a combination of the two passes through the same crossing, and may be simpler
        if second.branch:
            first, second = second, first
        lead = second.matrix[axis, axis]  # on `second`, the combination has the sign of `first`
        one, two = abs(lead) * first.matrix, np.copysign(1, lead) * first.matrix[axis, axis] * second.matrix
        pencil = replace(first, matrix=_cleaned(one - two, np.abs(one) + np.abs(two)))
        if axis not in pencil.axes:
            return [pencil]
        if not pencil.flat:
            single = len({*first.axes, *second.axes}) == 2
            return _conic_crossings(first, second, axis) if single else [_resultant(first, second, axis)]
        second = pencil
    row = -second.matrix[-1] / second.matrix[-1, axis]
    row[axis], row[-1] = 0, row[-1] / 2
    return [first.substituted(axis, row)]


def _resultant(first: Quadric, second: Quadric, axis: int) -> Contour:
    """Zero where two quadrics with one origin share a root along the axis."""

    def value(points: np.ndarray) -> np.ndarray:
        (a, b, c), (d, e, f) = first.along(axis, points), second.along(axis, points)
        return (a * f - d * c) ** 2 - 4 * (a * e - d * b) * (b * f - e * c)

    return Contour(value, sorted({*first.axes, *second.axes} - {axis}), first.low, first.high)


def _conic_crossings(first: Quadric, second: Quadric, axis: int) -> list[Surface]:
    """The real roots of the resultant of two conics with one origin."""
    (other,) = {*first.axes, *second.axes} - {axis}
    (a, b, c), (d, e, f) = (
        (m[axis, axis], 2 * m[axis, [other, -1]], np.array([m[other, other], 2 * m[other, -1], m[-1, -1]]))
        for m in (first.matrix, second.matrix)
    )
    outer = a * f - d * c
    roots = np.roots(np.convolve(outer, outer) - np.convolve(a * e - d * b, np.convolve(b, f) - np.convolve(e, c)))
    unit = np.eye(len(first.origin))[other]
    real = roots[np.abs(roots.imag) <= 1e-6 * np.abs(roots).max(initial=0)].real
    return [Quadric.plane(unit, first.origin + root * unit, first.low, first.high) for root in real]


def _traced(guide: Surface, other: Surface, axis: int, low: np.ndarray, high: np.ndarray) -> list[Surface]:
    """`other` along the lowest and the highest sheet of `guide`."""
    margin = (high - low)[axis] / 2  # a sheet is followed out of the box, so that a root at the edge is bracketed

    def sheet(pick: np.ufunc) -> Contour:
        def value(points: np.ndarray) -> np.ndarray:
            heights = pick.reduce(guide.roots(axis, points, low[axis] - margin, high[axis] + margin), axis=1)
            found = np.isfinite(heights)
            return np.where(found, other.value(with_column(points, axis, np.where(found, heights, low[axis]))), np.nan)

        axes = sorted({*guide.axes, *other.axes} - {axis})
        return Contour(value, axes, *_freed(other.low, other.high, axis), other.branch)

    return [sheet(np.fmin)] if isinstance(guide, Quadric) and guide.flat else [sheet(np.fmin), sheet(np.fmax)]


def overlapping(surfaces: list[Surface]) -> np.ndarray:
    """The (i, j), i < j, of the surfaces whose extents overlap."""
    if len(surfaces) < 2:
        return np.empty((0, 2), int)
    lows, highs = np.array([s.low for s in surfaces]), np.array([s.high for s in surfaces])
    below = (lows[:, None] <= highs).all(axis=2)
    return np.argwhere(np.triu(below & below.T, 1))


def merged(surfaces: list[Surface], tolerance: float) -> list[Surface]:
    """One surface for each set that coincide, so that a shared face is counted once."""
    group = np.arange(len(surfaces))
    for i, j in overlapping(surfaces):
        if group[i] != group[j] and _coincide(surfaces[i], surfaces[j], tolerance):
            group[group == group[j]] = group[i]
    sets = [[surfaces[i] for i in np.flatnonzero(group == label)] for label in np.unique(group)]
    return [replace(s[0], low=np.min([f.low for f in s], 0), high=np.max([f.high for f in s], 0)) for s in sets]


def _coincide(first: Surface, second: Surface, tolerance: float) -> bool:
    if isinstance(first, Contour) or isinstance(second, Contour):
        return first.value == second.value
    if first.axes != second.axes or first.flat != second.flat:
        return False
    mine, theirs = first.matrix, second.about(first.origin).matrix
    allowed = np.full(mine.shape, 1e-11)
    allowed[:-1, :-1], allowed[-1, -1] = 1e-11 * np.abs(mine[:-1, :-1]).max(), tolerance
    return any((np.abs(mine - sign * theirs) <= allowed).all() for sign in (1, -1))
