"""Round shapes, half-spaces and level sets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from symbolic_pinn.errors import GeometryError
from symbolic_pinn.geometry import arguments
from symbolic_pinn.geometry.protocol import Bounds
from symbolic_pinn.geometry.quadrature.rules import SWEPT
from symbolic_pinn.geometry.quadrature.scattered import on_sphere
from symbolic_pinn.geometry.samples import Samples, hammersley
from symbolic_pinn.geometry.shape import Shape
from symbolic_pinn.geometry.surfaces import Contour, Quadric, Surface


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _everywhere(dimension: int) -> Bounds:
    return np.full(dimension, -np.inf), np.full(dimension, np.inf)


@dataclass(frozen=True, init=False)
class Ellipse(Shape):
    """An ellipse or an ellipsoid, with one radius along each axis."""

    centre: tuple[float, ...]
    radii: tuple[float, ...]

    def __init__(self, centre: ArrayLike, radii: ArrayLike) -> None:
        object.__setattr__(self, "centre", arguments.point(centre, "the centre"))
        radii = arguments.point(radii, "the radii", len(self.centre))
        object.__setattr__(self, "radii", tuple(arguments.length(r, "the radius", self.centre) for r in radii))

    @cached_property
    def hull(self) -> Bounds:
        return np.subtract(self.centre, self.radii), np.add(self.centre, self.radii)

    @cached_property
    def _arrays(self) -> Bounds:
        return np.array(self.centre), np.array(self.radii)

    def level(self, points: np.ndarray) -> np.ndarray:
        centre, radii = self._arrays
        return (_lengths((points - centre) / radii) - 1) * min(self.radii)

    def own_surfaces(self) -> list[Surface]:
        form = np.diag((min(self.radii) / np.array(self.radii)) ** 2)
        return [Quadric.round(form, min(self.radii), np.array(self.centre), *self.hull)]

    @property
    def _volume(self) -> float:
        return math.pi ** (self.dimension / 2) / math.gamma(self.dimension / 2 + 1) * math.prod(self.radii)

    def sample(self, n: int, rng: np.random.Generator) -> Samples:
        if (d := self.dimension) <= SWEPT:
            return super().sample(n, rng)
        unit = hammersley(n, 1 + d + d % 2, rng)
        return Samples.even(self.centre + unit[:, :1] ** (1 / d) * on_sphere(unit[:, 1:], d) * self.radii, self._volume)

    def sample_boundary(self, n: int, rng: np.random.Generator) -> Samples:
        if (d := self.dimension) <= SWEPT:
            return super().sample_boundary(n, rng)
        directions = on_sphere(hammersley(n, d + d % 2, rng), d)
        stretch = _lengths(directions / self.radii)
        normals = directions / self.radii / stretch[:, None]
        return Samples(self.centre + directions * self.radii, d * self._volume / n * stretch, normals)


class Ball(Ellipse):
    """An interval, a disk or a ball."""

    def __init__(self, centre: ArrayLike, radius: float) -> None:
        super().__init__(centre, np.full(np.size(centre), arguments.length(radius, "the radius", 0)))

    @property
    def radius(self) -> float:
        return self.radii[0]


@dataclass(frozen=True, init=False)
class Cylinder(Shape):
    """A round cylinder whose flat ends have the centres p and q."""

    p: tuple[float, ...]
    q: tuple[float, ...]
    radius: float

    def __init__(self, p: ArrayLike, q: ArrayLike, radius: float) -> None:
        for name, end in (("p", p), ("q", q)):
            object.__setattr__(self, name, arguments.point(end, "the centre of a cylinder's end", 3))
        object.__setattr__(self, "radius", arguments.length(radius, "the radius", self.p))
        arguments.length(math.dist(self.p, self.q), "the distance between the cylinder's ends", self.p)

    @cached_property
    def _axis(self) -> np.ndarray:
        return np.subtract(self.q, self.p) / math.dist(self.p, self.q)

    @cached_property
    def _rim(self) -> np.ndarray:
        """How far an end reaches from its centre along each axis."""
        return self.radius * np.hypot(np.roll(self._axis, 1), np.roll(self._axis, 2))

    @cached_property
    def hull(self) -> Bounds:
        return np.minimum(self.p, self.q) - self._rim, np.maximum(self.p, self.q) + self._rim

    def level(self, points: np.ndarray) -> np.ndarray:
        along = (points - self.p) @ self._axis
        side = _lengths(points - self.p - along[:, None] * self._axis) - self.radius
        return np.maximum(side, np.maximum(-along, along - math.dist(self.p, self.q)))

    def own_surfaces(self) -> list[Surface]:
        side = Quadric.round(np.eye(3) - np.outer(self._axis, self._axis), self.radius, np.array(self.p), *self.hull)
        return [side, *(Quadric.plane(self._axis, e, e - self._rim, e + self._rim) for e in np.array([self.p, self.q]))]


@dataclass(frozen=True, init=False)
class HalfSpace(Shape):
    """The points with normal·x <= offset."""

    normal: tuple[float, ...]
    offset: float

    def __init__(self, normal: ArrayLike, offset: float) -> None:
        normal = arguments.point(normal, "the normal")
        if not (size := math.hypot(*normal)):
            raise GeometryError("a half-space's normal is zero", fix="give it a direction")
        object.__setattr__(self, "normal", tuple(component / size for component in normal))
        object.__setattr__(self, "offset", arguments.point(offset, "the offset", 1)[0] / size)

    @cached_property
    def hull(self) -> Bounds:
        low, high = _everywhere(len(self.normal))
        if np.count_nonzero(self.normal) == 1:
            (axis,) = np.flatnonzero(self.normal)
            (high if self.normal[axis] > 0 else low)[axis] = self.offset * self.normal[axis]
        return low, high

    def level(self, points: np.ndarray) -> np.ndarray:
        return points @ np.array(self.normal) - self.offset

    def own_surfaces(self) -> list[Surface]:
        normal = np.array(self.normal)
        return [Quadric.plane(normal, self.offset * normal + 0.0, *_everywhere(self.dimension))]


@dataclass(frozen=True, init=False)
class Implicit(Shape):
    """The points with function(points) <= 0. `gradient(points)` has the shape of the points."""

    function: Callable[[np.ndarray], np.ndarray]
    gradient: Callable[[np.ndarray], np.ndarray]
    dimension: int

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], gradient: Callable[[np.ndarray], np.ndarray], dimension: int
    ) -> None:
        vars(self).update(function=function, gradient=gradient, dimension=dimension)

    @property
    def hull(self) -> Bounds:
        return _everywhere(self.dimension)

    def level(self, points: np.ndarray) -> np.ndarray:
        slopes = _lengths(self.gradient(points))
        values = self.function(points) / np.where((slopes > 0) & np.isfinite(slopes), slopes, 1)
        return np.where(np.isnan(values), np.inf, values)

    def own_surfaces(self) -> list[Surface]:
        low, high = (corner.tolist() for corner in self.hull)
        return [Contour(self.function, list(range(self.dimension)), low, high, slopes=self.gradient)]
