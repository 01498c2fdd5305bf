"""The surfaces that bound shapes, and how to eliminate an axis from them.

An eliminated axis stays in the arrays: the surface only stops depending on it. `low` and `high` enclose the part of a
surface that matters. A `branch` marks where the roots of another surface meet, and is positive where they are real.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from symbolic_pinn.geometry.roots import bracketed_roots
from symbolic_pinn.geometry.samples import halton

_CANCELLED = 2e-14  # a sum this small beside its terms is zero
_PROBES = 32  # points at which a level set is tried, to see whether it meets a box
_DIFFERENCE = 1e-5  # the step of a central difference, relative to the box

Corner = Sequence[float]  # of a box. Plain floats are several times as fast as arrays of two or three


def with_column(points: np.ndarray, axis: int, values: np.ndarray | float) -> np.ndarray:
    points = points.copy()
    points[..., axis] = values
    return points


def cleaned(total: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return total * (np.abs(total) > _CANCELLED * terms)


def _sum(*terms: float) -> float:
    total = sum(terms)
    return total if abs(total) > _CANCELLED * sum(map(abs, terms)) else 0.0


def freed(low: Corner, high: Corner, axis: int) -> tuple[Corner, Corner]:
    return [*low[:axis], -math.inf, *low[axis + 1 :]], [*high[:axis], math.inf, *high[axis + 1 :]]


@dataclass(eq=False, slots=True)
class Quadric:
    """The zeros of y·M·y, where y = (x - origin, 1) and M has the `rows`.

    Its own origin keeps a tiny hole's radius accurate. `axes` are those that it depends on.
    """

    rows: list[list[float]]
    origin: Corner
    low: Corner
    high: Corner
    branch: bool = False
    axes: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self.axes = [axis for axis, row in enumerate(self.rows[:-1]) if any(row)]

    @classmethod
    def plane(cls, normal: np.ndarray, origin: np.ndarray, low: Any, high: Any) -> Quadric:
        matrix = np.zeros((len(origin) + 1,) * 2)
        matrix[-1, :-1] = matrix[:-1, -1] = normal / (2 * np.linalg.norm(normal))
        return cls(matrix.tolist(), origin.tolist(), list(low), list(high))

    @classmethod
    def round(cls, form: np.ndarray, radius: float, origin: np.ndarray, low: Any, high: Any) -> Quadric:
        """y·form·y = radius², scaled so that its value is about the distance."""
        matrix = np.zeros((len(origin) + 1,) * 2)
        matrix[:-1, :-1], matrix[-1, -1] = form, -(radius**2)
        return cls((matrix / (2 * radius)).tolist(), origin.tolist(), list(low), list(high))

    @property
    def matrix(self) -> np.ndarray:
        return np.array(self.rows)

    @property
    def flat(self) -> bool:
        return not any(any(row[:-1]) for row in self.rows[:-1])

    def square_plane(self) -> tuple[int, float] | None:
        """If it is a plane that is square to an axis: that axis, and its position there."""
        if len(self.axes) != 1 or (row := self.rows[self.axes[0]])[self.axes[0]]:
            return None
        return self.axes[0], self.origin[self.axes[0]] - self.rows[-1][-1] / (2 * row[-1])

    def _form(self, y: dict[int, Any]) -> Any:
        """y·M·y for the given components, which are numbers or arrays. The others are zero."""
        total = self.rows[-1][-1]
        for k, column in y.items():
            row = self.rows[k]
            factor = 2 * row[-1]
            for j, other in y.items():
                if row[j]:
                    factor = factor + row[j] * other
            total = total + factor * column
        return total

    def value(self, points: np.ndarray) -> np.ndarray:
        if not self.axes:
            return np.full(points.shape[:-1], self.rows[-1][-1])
        return self._form({k: points[..., k] - self.origin[k] for k in self.axes})

    def gradient(self, points: np.ndarray) -> np.ndarray:
        doubled = 2 * self.matrix[:, :-1]
        return (points - self.origin) @ doubled[:-1] + doubled[-1]

    def meets(self, low: Corner, high: Corner) -> bool:
        """False only if it misses the closed box. Without mixed terms, the bounds on its value are attained."""
        centre = {k: (low[k] + high[k]) / 2 - self.origin[k] for k in self.axes}
        below = above = 0.0
        for k in self.axes:
            row, half = self.rows[k], (high[k] - low[k]) / 2
            slope, mixed = row[-1], 0.0
            for j, y in centre.items():
                slope += row[j] * y
                mixed += abs(row[j]) * half * (high[j] - low[j]) / 2 * (j != k)
            bend, slope = abs(row[k]), 2 * abs(slope)
            vertex = half if slope >= 2 * bend * half else slope / (2 * bend)
            rise, fall = (slope + bend * half) * half + mixed, (slope - bend * vertex) * vertex + mixed
            below, above = (below + fall, above + rise) if row[k] >= 0 else (below + rise, above + fall)
        slack = 1e-7 * (below + above)
        return bool(self.axes) and -above - slack <= self._form(centre) <= below + slack

    def along(self, axis: int, points: np.ndarray) -> tuple[float, Any, Any]:
        """Its value as a*s² + 2*b*s + c, where s is y[axis]. What is the same at all points is one number."""
        y, row = {k: points[:, k] - self.origin[k] for k in self.axes if k != axis}, self.rows[axis]
        return row[axis], sum((row[k] * column for k, column in y.items() if row[k]), row[-1]), self._form(y)

    def roots(self, axis: int, points: np.ndarray, low: float, high: float) -> np.ndarray:
        """(N, k) positions along the axis, in order; NaN where the line through a point misses."""
        start, (a, b, c) = self.origin[axis], self.along(axis, points)
        found = np.empty((len(points), 2 if a else 1))
        if a and not self.rows[axis][-1] and isinstance(b, float):  # symmetric about its origin, as a ball is
            square = c * (-1 / a)
            half = np.sqrt(np.where(square >= 0, square, np.nan))
            found[:, 0], found[:, 1] = start - half, start + half
            return found
        with np.errstate(all="ignore"):
            if a == 0:
                found[:, 0] = start - np.divide(c, 2 * b)
                return found
            q = -(b + np.copysign(np.sqrt(cleaned(b * b - a * c, b * b)), b))
            found[:, 0], found[:, 1] = q / a, np.where(q == 0, 0, c / q)
        return start + np.sort(found, axis=1)

    def _transformed(self, change: np.ndarray) -> list[list[float]]:
        size, matrix = np.abs(change), self.matrix
        return cleaned(change.T @ matrix @ change, size.T @ np.abs(matrix) @ size).tolist()

    def about(self, origin: Corner) -> Quadric:
        change = np.eye(len(self.rows))
        change[:-1, -1] = np.subtract(origin, self.origin)
        return Quadric(self._transformed(change), origin, self.low, self.high, self.branch)

    def substituted(self, axis: int, row: np.ndarray) -> Quadric:
        """With y[axis] replaced by row·y."""
        change = np.eye(len(self.rows))
        change[axis] = row
        return Quadric(self._transformed(change), self.origin, *freed(self.low, self.high, axis), self.branch)

    def fixed(self, axis: int, position: float) -> Quadric:
        shift, own, rows = float(position - self.origin[axis]), self.rows[axis], [row.copy() for row in self.rows]
        rows[-1][-1] = _sum(rows[-1][-1], 2 * shift * own[-1], shift * shift * own[axis])
        for k in self.axes:
            if own[k]:
                rows[k][-1] = rows[-1][k] = _sum(rows[k][-1], shift * own[k])
        for k, row in enumerate(rows):
            row[axis] = rows[axis][k] = 0.0
        return Quadric(rows, self.origin, *freed(self.low, self.high, axis), self.branch)

    def folds(self, axis: int, low: Corner, high: Corner) -> list[Surface]:
        """Its outline, seen along the axis: the zeros of the discriminant."""
        own = self.rows[axis]
        if not (a := own[axis]):
            return []
        rows = [
            [_sum(p * q, -a * m) if p and q else -a * m for q, m in zip(own, row, strict=True)]
            for p, row in zip(own, self.rows, strict=True)
        ]
        return [Quadric(rows, self.origin, *freed(self.low, self.high, axis), branch=True)]


@dataclass(eq=False)
class Contour:
    """The zeros of any function, found by search."""

    value: Callable[[np.ndarray], np.ndarray]
    axes: list[int]
    low: Corner
    high: Corner
    branch: bool = False
    slopes: Callable[[np.ndarray], np.ndarray] | None = None
    flat: ClassVar[bool] = False

    def gradient(self, points: np.ndarray) -> np.ndarray:
        assert self.slopes is not None, "only a shape's own surfaces have normals"
        return self.slopes(points)

    def square_plane(self) -> None:
        return None

    def meets(self, low: Corner, high: Corner) -> bool:
        """Whether it comes near zero in the box, beside how much it varies there."""
        values = self.value(low + np.subtract(high, low) * halton(_PROBES, len(low), np.random.default_rng(0)))
        values = values[np.isfinite(values)]
        return bool(self.axes and len(values) and np.abs(values).min() <= np.ptp(values) > 0)

    def roots(self, axis: int, points: np.ndarray, low: float, high: float) -> np.ndarray:
        def along(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
            return self.value(with_column(points[rows], axis, positions))

        return bracketed_roots(along, len(points), low, high)

    def without(self, axis: int, value: Callable[[np.ndarray], np.ndarray]) -> Contour:
        return Contour(value, [k for k in self.axes if k != axis], *freed(self.low, self.high, axis), self.branch)

    def fixed(self, axis: int, position: float) -> Contour:
        return self.without(axis, lambda points: self.value(with_column(points, axis, position)))

    def folds(self, axis: int, low: Corner, high: Corner) -> list[Surface]:
        step = _DIFFERENCE * (high[axis] - low[axis]) * np.eye(len(low))[axis]

        def slope(points: np.ndarray) -> np.ndarray:
            ahead, behind = np.split(self.value(np.concatenate([points + step, points - step])), 2)
            return ahead - behind

        def depth(points: np.ndarray) -> np.ndarray:
            return self.value(points) * np.sign(slope(points - 100 * step) - slope(points + 100 * step))

        turning = replace(self, value=slope)
        if not turning.meets(low, high):
            return []
        return traced(turning, replace(self, value=depth, branch=True), axis, low, high)


Surface = Quadric | Contour


def traced(guide: Surface, other: Surface, axis: int, low: Corner, high: Corner) -> list[Surface]:
    """`other` along the lowest and the highest sheet of `guide`."""
    margin = (high[axis] - low[axis]) / 2  # a sheet is followed out of the box, so that a root at the edge is bracketed

    def sheet(pick: np.ufunc) -> Contour:
        def value(points: np.ndarray) -> np.ndarray:
            heights = pick.reduce(guide.roots(axis, points, low[axis] - margin, high[axis] + margin), axis=1)
            found = np.isfinite(heights)
            return np.where(found, other.value(with_column(points, axis, np.where(found, heights, low[axis]))), np.nan)

        axes = sorted({*guide.axes, *other.axes} - {axis})
        return Contour(value, axes, *freed(other.low, other.high, axis), other.branch)

    return [sheet(np.fmin)] if isinstance(guide, Quadric) and guide.flat else [sheet(np.fmin), sheet(np.fmax)]
