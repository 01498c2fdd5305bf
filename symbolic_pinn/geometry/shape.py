"""Shapes, and their unions, intersections and differences."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from symbolic_pinn.errors import GeometryError
from symbolic_pinn.geometry.base import BLUR, SIDE, TOUCH, ShapeBase, magnitude_of
from symbolic_pinn.geometry.index import BoxIndex
from symbolic_pinn.geometry.protocol import Bounds, SweepWindow
from symbolic_pinn.geometry.quadrature import rules, scattered
from symbolic_pinn.geometry.quadrature.rules import SWEPT
from symbolic_pinn.geometry.surfaces import Surface


class Shape(ShapeBase):
    """It joins others by `+`, `&` and `-`. A primitive gives `hull`, `level` and `own_surfaces`."""

    @property
    def leaves(self) -> tuple[Shape, ...]:
        return (self,)

    def __add__(self, other: Shape) -> Shape:
        return Union(tuple(p for s in (self, other) for p in (s.parts if isinstance(s, Union) else (s,))))

    def __and__(self, other: Shape) -> Shape:
        return Intersection((self, other))

    def __sub__(self, other: Shape) -> Shape:
        return Difference((self, other))

    def near(self, window: SweepWindow) -> Shape:
        return self


@dataclass(frozen=True)
class Composed(Shape):
    parts: tuple[Shape, ...]

    def __post_init__(self) -> None:
        if len(found := sorted({part.dimension for part in self.parts})) > 1:
            raise GeometryError(
                f"a shape in {found[0]} dimensions is joined to one in {found[1]}",
                fix="give every point the same number of coordinates",
            )

    @cached_property
    def leaves(self) -> tuple[Shape, ...]:
        return tuple(dict.fromkeys(leaf for part in self.parts for leaf in part.leaves))

    @cached_property
    def magnitude(self) -> np.ndarray:
        """A huge round or slanted part brings its own rounding error."""
        huge = [leaf.magnitude / 100 for leaf in self.leaves if not leaf.square]
        return np.max([magnitude_of(self.hull), *huge], axis=0)

    def own_surfaces(self) -> list[Surface]:
        return [surface for leaf in self.leaves for surface in leaf.own_surfaces()]

    def near(self, window: SweepWindow) -> Shape:
        return self._with([part.near(window) for part in self.parts])

    def _with(self, parts: list[Shape]) -> Shape:
        """The same operation on other parts. Neighbouring cells share the result, and all that it has cached."""
        if (key := tuple(map(id, parts))) not in self._variants:
            self._variants[key] = type(self)(tuple(parts))
        return self._variants[key]

    @cached_property
    def _variants(self) -> dict[tuple[int, ...], Shape]:
        return {}

    def __reduce__(self) -> tuple[type, tuple[tuple[Shape, ...]]]:
        return type(self), (self.parts,)  # the identities in `_variants` mean nothing in a copy

    def sides(self, points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Where faces of two parts coincide the level is zero with no boundary there, so look around the point."""
        inside, outside = super().sides(points, reach)
        rows = (inside & outside).nonzero()[0]
        if len(rows):
            rows = rows[sum(np.abs(leaf.level(points[rows])) <= 2 * reach for leaf in self.leaves) > 1]
        if len(rows):
            noise = BLUR * self._size(points)
            steps = max(4 * reach, 200 * noise) * scattered.directions(self.dimension)
            levels = self.level((points[rows, None] + steps).reshape(-1, self.dimension)).reshape(len(rows), -1)
            inside[rows], outside[rows] = (levels < -noise).any(axis=1), (levels > noise).any(axis=1)
        return inside, outside

    @cached_property
    def tight(self) -> Bounds | None:
        low, high = self.hull
        if (high <= low).any():
            return None
        if not self.bounded:
            return low, high
        if self.dimension > SWEPT:
            return (low, high) if len(scattered.interior(self, 16, np.random.default_rng(0)).points) else None
        extents = [rules.Region(self, low, high, axis).extent() for axis in range(self.dimension)]
        if None in extents:
            return None
        found = np.array(extents).T
        found = np.where(np.abs(found - self.hull) <= SIDE * self.magnitude, self.hull, found)
        return found[0], found[1]


class Union(Composed):
    @cached_property
    def hull(self) -> Bounds:
        return self._hulls[:, 0].min(axis=0), self._hulls[:, 1].max(axis=0)

    @cached_property
    def _hulls(self) -> np.ndarray:
        return np.array([part.hull for part in self.parts])

    def level(self, points: np.ndarray) -> np.ndarray:
        return reduce(np.minimum, (part.level(points) for part in self.parts))

    @cached_property
    def _index(self) -> BoxIndex:
        margin = TOUCH * self.magnitude
        return BoxIndex(self._hulls[:, 0] - margin, self._hulls[:, 1] + margin)

    def near(self, window: SweepWindow) -> Shape:
        return self._with([self.parts[i].near(window) for i in self._index.meeting(window) or [0]])

    def _with(self, parts: list[Shape]) -> Shape:
        return parts[0] if len(parts) == 1 else super()._with(parts)


class Intersection(Composed):
    @cached_property
    def hull(self) -> Bounds:
        (low, high), (other_low, other_high) = (part.hull for part in self.parts)
        return np.maximum(low, other_low), np.minimum(high, other_high)

    def level(self, points: np.ndarray) -> np.ndarray:
        return np.maximum(self.parts[0].level(points), self.parts[1].level(points))


class Difference(Composed):
    @property
    def hull(self) -> Bounds:
        return self.parts[0].hull

    def level(self, points: np.ndarray) -> np.ndarray:
        return np.maximum(self.parts[0].level(points), -self.parts[1].level(points))

    def __sub__(self, other: Shape) -> Shape:
        return Difference((self.parts[0], self.parts[1] + other))  # a long row of holes stays a shallow tree
