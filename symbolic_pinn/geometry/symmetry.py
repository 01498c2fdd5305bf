"""Whether shapes are mirror images of each other, and the section of a shape of revolution."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from symbolic_pinn.geometry.box import Box
from symbolic_pinn.geometry.polygon import Polygon
from symbolic_pinn.geometry.primitives import Cylinder, Ellipse, HalfSpace
from symbolic_pinn.geometry.shape import Composed, Difference, Shape

_SAME = 2.0**-37  # of the domain: positions this close differ by rounding


class Asymmetric(Exception):
    """Something lacks the symmetry that is being tried."""


@dataclass(frozen=True)
class Reflection:
    """Multiplies positions about the middle of the box (`low`, `high`) by `signs`."""

    low: np.ndarray
    high: np.ndarray
    signs: np.ndarray

    def position(self, point: Sequence[float] | np.ndarray) -> tuple[float, ...]:
        return self._rounded(self.signs * (point - (self.low + self.high) / 2))

    def _rounded(self, vector: Sequence[float] | np.ndarray) -> tuple[float, ...]:
        return tuple(np.round(vector / (self.high - self.low) / _SAME).tolist())

    def image(self, shape: Shape) -> Hashable:
        """A description of the reflected shape, which does not depend on the order of its parts."""
        match shape:
            case Difference():
                return tuple(map(self.image, shape.parts))
            case Composed():
                return type(shape), frozenset(map(self.image, shape.parts))
            case Box():
                return Box, self.position(np.mean(shape.hull, axis=0)), self._rounded(np.ptp(shape.hull, axis=0))
            case Ellipse():
                return Ellipse, self.position(shape.centre), shape.radii
            case Cylinder():
                return Cylinder, frozenset(map(self.position, (shape.p, shape.q))), shape.radius
            case Polygon():
                points = [*map(self.position, shape.points)]
                return Polygon, frozenset(map(frozenset, zip(points, [*points[1:], points[0]], strict=True)))
            case HalfSpace():
                normal, middle = np.array(shape.normal), (self.low + self.high) / 2
                foot = middle + (shape.offset - normal @ middle) * normal
                return HalfSpace, tuple((self.signs * normal).tolist()), self.position(foot)
        raise Asymmetric


@dataclass(frozen=True)
class Revolution:
    """The rotations that mix `axes`, about the middle of the box (`low`, `high`)."""

    low: np.ndarray
    high: np.ndarray
    axes: list[int]

    @property
    def kept(self) -> list[int]:
        return [axis for axis in range(len(self.low)) if axis not in self.axes[1:]]

    def section(self, shape: Shape) -> Shape:
        """The shape over the axes `kept`, of which the first of `axes` has become the signed radius."""
        axes, kept, slack = self.axes, self.kept, _SAME * (self.high - self.low)
        origin = np.where(np.isin(np.arange(len(slack)), axes), (self.low + self.high) / 2, 0.0)
        if isinstance(shape, Composed):
            return type(shape)(tuple(map(self.section, shape.parts)))
        if isinstance(shape, HalfSpace) and not np.array(shape.normal)[axes].any():
            return HalfSpace(np.array(shape.normal)[kept], shape.offset)
        low, high = shape.hull
        if isinstance(shape, Box):
            holds = ((low < self.low - slack) & (high > self.high + slack))[axes].all()
        elif isinstance(shape, Ellipse):
            holds = (np.abs(shape.centre - origin) <= slack)[axes].all() and not np.ptp(np.array(shape.radii)[axes])
            if holds and len(kept) > 1:
                return Ellipse(
                    np.where(np.isin(kept, axes), 0.0, np.array(shape.centre)[kept]), np.take(shape.radii, kept)
                )
        else:
            holds = isinstance(shape, Cylinder) and (np.abs([shape.p, shape.q] - origin) <= slack)[:, axes].all()
        if not holds:
            raise Asymmetric
        return Box((low - origin)[kept], (high - origin)[kept])
