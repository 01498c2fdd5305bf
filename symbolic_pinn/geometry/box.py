"""The box, whose rules are tensor products in any dimension."""

import itertools
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from symbolic_pinn.errors import GeometryError
from symbolic_pinn.geometry import arguments
from symbolic_pinn.geometry.base import BLUR, TOUCH, Verdict, as_box
from symbolic_pinn.geometry.protocol import Bounds
from symbolic_pinn.geometry.quadrature import scattered
from symbolic_pinn.geometry.quadrature.rules import SWEPT
from symbolic_pinn.geometry.samples import Samples, gauss, halton, hammersley, share
from symbolic_pinn.geometry.shape import Shape
from symbolic_pinn.geometry.surfaces import Quadric, Surface, with_column


@dataclass(frozen=True, init=False)
class Box(Shape):
    """Its axes may have unrelated units, so each has its own tolerance."""

    square = True
    low: tuple[float, ...]
    high: tuple[float, ...]

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        object.__setattr__(self, "low", arguments.point(low, "a box's low corner"))
        object.__setattr__(self, "high", arguments.point(high, "a box's high corner", len(self.low)))
        for start, stop in zip(self.low, self.high, strict=True):
            if stop <= start:
                raise GeometryError(
                    f"the box is empty: one side runs from {start:g} to {stop:g}",
                    fix="give the low corner and then the high one, as in box((0, 0), (2, 1))",
                )

    @cached_property
    def hull(self) -> Bounds:
        return np.array(self.low), np.array(self.high)

    def _gaps(self, points: ArrayLike) -> np.ndarray:
        return np.maximum(self.hull[0] - points, points - self.hull[1])

    def level(self, points: np.ndarray) -> np.ndarray:
        return reduce(np.maximum, self._gaps(points).T)

    def contains(self, points: ArrayLike, slack: float = 0.0) -> np.ndarray:
        return (self._gaps(points) <= slack + BLUR * self.magnitude).all(axis=1)

    def touches(self, points: ArrayLike, slack: float = 0.0) -> np.ndarray:
        gaps, reach = self._gaps(points), slack + TOUCH * self.magnitude
        return (gaps <= reach).all(axis=1) & (gaps >= -reach).any(axis=1)

    def normals(self, points: ArrayLike) -> np.ndarray:
        on = (self._gaps(points) >= -TOUCH * self.magnitude) & self.touches(points)[:, None]
        return on * np.sign(points - np.mean(self.hull, axis=0)) / np.sqrt(np.maximum(on.sum(axis=1), 1))[:, None]

    def _faces(self) -> list[tuple[int, float, np.ndarray]]:
        """Each face's axis, position and normal."""
        units, ends = np.eye(self.dimension), ((self.low, -1), (self.high, 1))
        return [(axis, end[axis], sign * units[axis] + 0.0) for axis in range(self.dimension) for end, sign in ends]

    def _flattened(self, axis: int, position: float) -> Bounds:
        return with_column(self.hull[0], axis, position), with_column(self.hull[1], axis, position)

    def own_surfaces(self) -> list[Surface]:
        flats = [(normal, *self._flattened(axis, position)) for axis, position, normal in self._faces()]
        return [Quadric.plane(normal, low, low, high) for normal, low, high in flats]

    def corners(self) -> np.ndarray:
        return np.array(list(itertools.product(*self.planes()))) if self.dimension <= SWEPT else super().corners()

    def planes(self) -> list[list[float]]:
        return [list(ends) for ends in zip(self.low, self.high, strict=True)]

    def _overlap(self, low: ArrayLike, high: ArrayLike) -> Bounds | None:
        """The part of a box that is in this one, unless that is flatter than the box."""
        low, high, blur = np.array(self.window(*as_box(low, high)))
        start, stop, flat = np.maximum(low, self.hull[0]), np.minimum(high, self.hull[1]), high - low <= blur
        return (start, np.where(flat, start, stop)) if (stop - start >= np.where(flat, -blur, blur)).all() else None

    def classify(self, low: ArrayLike, high: ArrayLike) -> Verdict:
        if self._overlap(low, high) is None:
            return "outside"
        return "inside" if self.contains(np.array([low, high])).all() else "cut"

    def sample(self, n: int, rng: np.random.Generator) -> Samples:
        return self.sample_in(*self.hull, n, rng)

    def sample_in(self, low: ArrayLike, high: ArrayLike, n: int, rng: np.random.Generator) -> Samples:
        if (overlap := self._overlap(low, high)) is None:
            return Samples.empty(self.dimension)
        widths = overlap[1] - overlap[0]
        free = widths > 0
        points = np.tile(overlap[0], (n if free.any() else 1, 1))
        points[:, free] += widths[free] * hammersley(len(points), free.sum(), rng)
        return Samples.even(points, widths[free].prod())

    def sample_boundary(self, n: int, rng: np.random.Generator) -> Samples:
        faces, widths = self._faces(), self.hull[1] - self.hull[0]
        counts = share(n, np.array([1 / widths[axis] for axis, _, _ in faces]))
        if self.dimension > SWEPT:  # one sequence serves all the faces
            axes, positions, normals = (np.repeat(column, counts, axis=0) for column in zip(*faces, strict=True))
            points = self.hull[0] + widths * halton(len(axes), self.dimension, rng)
            points[np.arange(len(axes)), axes] = positions
            return Samples(points, widths.prod() / widths[axes] / np.repeat(counts, counts), normals)
        parts = [
            _facing(self.sample_in(*self._flattened(axis, position), count, rng), normal)
            for (axis, position, normal), count in zip(faces, counts, strict=True)
        ]
        return parts[0].join(parts[1:])

    def rule(self, low: ArrayLike, high: ArrayLike, order: int, exact: bool = False) -> Samples:
        if (overlap := self._overlap(low, high)) is None:
            return Samples.empty(self.dimension)
        widths = overlap[1] - overlap[0]
        free = np.flatnonzero(widths)
        if len(free) > SWEPT and int(order) ** len(free) > 8 * scattered.RULE_POINTS:
            return self.sample_in(*overlap, scattered.RULE_POINTS, np.random.default_rng(0))
        nodes, weights = gauss(order)
        index = np.arange(order ** len(free))[:, None] // order ** np.arange(len(free))[::-1] % order
        points = np.tile(overlap[0], (len(index), 1))
        points[:, free] += widths[free] * nodes[index]
        return Samples(points, (widths[free] * weights[index]).prod(axis=1))

    def boundary_rule(self, low: ArrayLike, high: ArrayLike, order: int, exact: bool = False) -> Samples:
        empty, overlap = Samples.empty(self.dimension, True), self._overlap(low, high)
        if overlap is None:
            return empty
        start, stop, blur = np.array(self.window(*overlap))
        parts = [
            _facing(self.rule(with_column(start, axis, position), with_column(stop, axis, position), order), normal)
            for axis, position, normal in self._faces()
            if start[axis] - blur[axis] <= position <= stop[axis] + blur[axis] and np.delete(stop - start, axis).all()
        ]
        return empty.join(parts)


def _facing(found: Samples, normal: np.ndarray) -> Samples:
    return found._replace(normals=np.tile(normal, (len(found.points), 1)))
