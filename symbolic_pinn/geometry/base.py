"""What every shape can do, given its level function and its surfaces: tests, samples and quadrature rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from symbolic_pinn.errors import GeometryError
from symbolic_pinn.geometry import corners, sampling
from symbolic_pinn.geometry.crossings import merged
from symbolic_pinn.geometry.index import BoxIndex
from symbolic_pinn.geometry.protocol import Bounds, Solid, SweepWindow
from symbolic_pinn.geometry.quadrature import rules, scattered
from symbolic_pinn.geometry.quadrature.rules import SWEPT
from symbolic_pinn.geometry.samples import Samples
from symbolic_pinn.geometry.surfaces import Surface

Verdict = Literal["inside", "outside", "cut"]

# Lengths, relative to the size of the coordinates.
BLUR = 2e-14  # rounding error
SIDE = 2e-12  # the step off a surface that tells its sides apart; faces nearer than this coincide
TOUCH = 1e-10  # points this near a boundary are on it


def as_box(low: ArrayLike, high: ArrayLike) -> Bounds:
    return np.asarray(low, float), np.asarray(high, float)


def magnitude_of(box: Bounds) -> np.ndarray:
    return np.where(np.isfinite(box), np.abs(box), 0).max(axis=0)


class ShapeBase(ABC):
    """A closed set that is the closure of its interior. Points are (N, dimension) arrays."""

    square: ClassVar[bool] = False  # whether all faces are square to the axes, so that `level` is exact

    @property
    @abstractmethod
    def hull(self) -> Bounds:
        """A box that encloses it, not always tightly."""

    @abstractmethod
    def level(self, points: np.ndarray) -> np.ndarray:
        """Negative inside; near the boundary, about the distance to it."""

    @abstractmethod
    def own_surfaces(self) -> list[Surface]:
        """Surfaces that include the whole boundary."""

    @cached_property
    def dimension(self) -> int:
        return len(self.hull[0])

    @property
    def bounds(self) -> Bounds:
        """The least box that encloses it. An empty shape has none, and raises GeometryError."""
        if self.tight is None:
            raise GeometryError("the shape is empty", fix="check that its parts overlap, and that - leaves something")
        return self.tight[0].copy(), self.tight[1].copy()

    @property
    def tight(self) -> Bounds | None:
        return self.hull

    @property
    def is_empty(self) -> bool:
        return self.tight is None

    @property
    @abstractmethod
    def leaves(self) -> Sequence[Solid]:
        """The primitives that it is made of."""

    def contains(self, points: ArrayLike, slack: float = 0.0) -> np.ndarray:
        """Which points are in the shape, or within the distance `slack` of it."""
        points = np.asarray(points, float)
        return self.sides(points, slack + BLUR * self._size(points))[0]

    def touches(self, points: ArrayLike, slack: float = 0.0) -> np.ndarray:
        """Which points are on the boundary."""
        points = np.asarray(points, float)
        return np.logical_and(*self.sides(points, slack + TOUCH * self._size(points)))

    def sides(self, points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Which points have the inside within reach, and which the outside."""
        level = self.level(points)
        return level <= reach, level >= -reach

    def normals(self, points: ArrayLike) -> np.ndarray:
        """Outward unit normals: the mean of the faces' at a corner, and zero off the boundary."""
        points = np.asarray(points, float)
        total, on = np.zeros_like(points), np.flatnonzero(self.touches(points))
        step = TOUCH * self._size(points)
        for surface in self.surfaces:
            rows = on[((points[on] >= surface.low) & (points[on] <= surface.high)).all(axis=1)]
            gradients = surface.gradient(points[rows])
            sizes = np.linalg.norm(gradients, axis=1)
            near = np.abs(surface.value(points[rows])) < step * sizes
            rows, units = rows[near], gradients[near] / sizes[near, None]
            rise = self.level(points[rows] + 4 * step * units) - self.level(points[rows] - 4 * step * units)
            total[rows] += units * (np.sign(rise) * (np.abs(rise) > step))[:, None]
        return total / np.maximum(np.linalg.norm(total, axis=1, keepdims=True), 1e-300)

    def corners(self) -> np.ndarray:
        """The (K, dimension) vertices. None are listed above three dimensions, or for an unbounded shape."""
        return self._corners.copy()

    def planes(self) -> list[list[float]]:
        """For each axis, the positions of the flat faces that are square to it."""
        swept = self.dimension <= SWEPT and self.bounded
        if swept and self.dimension == 1:
            return [sorted(self._corners[:, 0].tolist())]
        found = [face.surface for face, _ in self.measured_faces] if swept else self.surfaces
        pairs = {pair for surface in found if (pair := surface.square_plane())}
        return [sorted(position for k, position in pairs if k == axis) for axis in range(self.dimension)]

    def sample(self, n: int, rng: np.random.Generator) -> Samples:
        """n evenly spread points."""
        if self.dimension > SWEPT:
            return scattered.interior(self, n, rng)
        return self.sample_in(*self._finite_bounds(), n, rng)

    def sample_in(self, low: ArrayLike, high: ArrayLike, n: int, rng: np.random.Generator) -> Samples:
        """n evenly spread points of the part in a box, which may be flat. A box that is a point gives one at most."""
        low, high = as_box(low, high)
        if np.count_nonzero(high > low) > SWEPT:
            return scattered.in_box(self, low, high, n, rng)
        if (key := (*low, *high)) not in self._measures:
            self._measures[key] = self.rule(low, high, sampling.MEASURING).weights.sum()
        return sampling.interior(self, low, high, self._measures[key], n, rng)

    def sample_boundary(self, n: int, rng: np.random.Generator) -> Samples:
        """n points with outward normals, but one a face at least. A small face has more than its share."""
        self._finite_bounds()
        if self.dimension > SWEPT:
            return scattered.boundary(self, n, rng)
        return sampling.boundary(self.measured_faces, n, rng)

    def rule(self, low: ArrayLike, high: ArrayLike, order: int, exact: bool = False) -> Samples:
        """A rule with positive weights on the part in a box, which may be flat: a face, a line or a point.

        It has about `order` nodes along each axis. With `exact`, a cut box gets as many more as polynomials of total
        degree 2*order - 1 need, for a relative error of about 1e-10.
        """
        low, high = as_box(low, high)
        if np.count_nonzero(high > low) > SWEPT:
            return scattered.rule(self, low, high, order)
        return rules.Region(self, low, high).rule(order, exact)

    def boundary_rule(self, low: ArrayLike, high: ArrayLike, order: int, exact: bool = False) -> Samples:
        """A rule on the boundary within a closed box. In the box's own faces, only where the shape is on its side."""
        low, high = as_box(low, high)
        if self.dimension > SWEPT:
            return scattered.boundary_rule(self, low, high, order)
        parts = [face.rule(order, exact) for face in rules.faces(self, low, high)]
        return Samples.empty(self.dimension, True).join(parts)

    def classify(self, low: ArrayLike, high: ArrayLike) -> Verdict:
        """How a box lies. One that only touches the boundary is not cut."""
        low, high = as_box(low, high)
        swept = np.count_nonzero(high > low) <= SWEPT
        inside = rules.filling(self, low, high) if swept else scattered.filling(self, low, high)
        return "inside" if all(inside) else "cut" if any(inside) else "outside"

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.hull).all())

    @cached_property
    def magnitude(self) -> np.ndarray:
        """The size of the coordinates along each axis, which sets their rounding error."""
        return magnitude_of(self.hull)

    @cached_property
    def surfaces(self) -> list[Surface]:
        """Its surfaces, with those that coincide as one."""
        margin = np.full(self.dimension, 10 * TOUCH * self.magnitude.max())
        padded = [replace(s, low=s.low - margin, high=s.high + margin) for s in self.own_surfaces()]
        return merged(padded, SIDE * self.magnitude.max())

    @cached_property
    def measured_faces(self) -> list[tuple[rules.Face, float]]:
        faces = [(face, face.rule(sampling.MEASURING).weights.sum()) for face in rules.faces(self, *self.bounds)]
        return [(face, measure) for face, measure in faces if measure > 0]

    def window(self, low: np.ndarray, high: np.ndarray) -> SweepWindow:
        start, stop = low.tolist(), high.tolist()
        sizes = zip(self.magnitude.tolist(), start, stop, strict=True)
        return SweepWindow(start, stop, [4 * BLUR * max(size, -first, last) for size, first, last in sizes])

    def surfaces_in(self, window: SweepWindow) -> list[Surface]:
        """Those that may meet a closed box."""
        return [self.surfaces[i] for i in self._extents.meeting(window) if window.meets(self.surfaces[i])]

    @abstractmethod
    def near(self, window: SweepWindow) -> Solid:
        """A shape that is the same around a box, and quicker to test."""

    def oriented(self, found: Samples) -> Samples:
        """Of points on surfaces, those with the shape on just one side, their normals turned outward."""
        points, weights, normals = found
        assert normals is not None
        size = self.magnitude if self.bounded else np.maximum(self.magnitude, np.abs(points).max(axis=0, initial=0))
        step = normals * (np.abs(normals) @ (SIDE * size) + 1e-300)[:, None]
        ahead, behind = self.level(np.concatenate([points + step, points - step])).reshape(2, -1) < 0
        return Samples(points, weights, np.where(behind[:, None], normals, -normals)).take(ahead != behind)

    @cached_property
    def _extents(self) -> BoxIndex:
        return BoxIndex([s.low for s in self.surfaces], [s.high for s in self.surfaces])

    @cached_property
    def _measures(self) -> dict[tuple[float, ...], float]:
        return {}

    @cached_property
    def _corners(self) -> np.ndarray:
        swept = self.dimension <= SWEPT and self.bounded
        return corners.vertices(self, *self.bounds) if swept else np.empty((0, self.dimension))

    def _size(self, points: np.ndarray) -> float:
        size = max(self.magnitude.tolist())
        return size if self.bounded else np.abs(points[np.isfinite(points)]).max(initial=size) or 1e-100

    def _finite_bounds(self) -> Bounds:
        if not self.bounded:
            raise GeometryError("the shape has no end, so it cannot be sampled", fix="intersect it with a box")
        return self.bounds
