"""The simple polygon."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from symbolic_pinn.errors import GeometryError, LimitError
from symbolic_pinn.geometry import arguments
from symbolic_pinn.geometry.base import BLUR, SIDE
from symbolic_pinn.geometry.protocol import Bounds
from symbolic_pinn.geometry.shape import Shape
from symbolic_pinn.geometry.surfaces import Quadric, Surface

MAX_VERTICES = 1000
_BLOCK = 2**16  # point-edge pairs that are held at once


@dataclass(frozen=True, init=False)
class Polygon(Shape):
    """Vertices in order, either way round. The first may be repeated at the end."""

    points: tuple[tuple[float, ...], ...]

    def __init__(self, points: Sequence[ArrayLike] | np.ndarray) -> None:
        if len(points) > MAX_VERTICES:
            raise LimitError(f"the polygon has {len(points)} vertices; the limit is {MAX_VERTICES}", fix="simplify it")
        given = np.array([arguments.point(point, "a polygon's vertex", 2) for point in points]).reshape(-1, 2)
        steps = np.abs(np.roll(given, -1, axis=0) - given).max(axis=1)
        distinct = given[steps > SIDE * np.abs(given).max(initial=0)]
        if len(distinct) < 3:
            raise GeometryError("a polygon needs three different vertices", fix="list them in order round its edge")
        object.__setattr__(self, "points", tuple(map(tuple, distinct.tolist())))
        self._refuse_crossings()

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each edge starts and ends."""
        return np.array(self.points), np.roll(self.points, -1, axis=0)

    @cached_property
    def hull(self) -> Bounds:
        return np.min(self.points, axis=0), np.max(self.points, axis=0)

    def _offsets(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each point and edge: their distance, and a number that is positive on the edge's left."""
        start, stop = self._edges
        (dx, dy), x, y = (stop - start).T, points[:, :1] - start[:, 0], points[:, 1:] - start[:, 1]
        along = np.clip((x * dx + y * dy) / (dx * dx + dy * dy), 0, 1)
        return np.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2), dx * y - dy * x

    def _refuse_crossings(self) -> None:
        start, stop = self._edges
        distance, left = self._offsets(start)
        tolerance, own = SIDE * self.magnitude.max(), np.eye(len(start), dtype=bool)
        side = np.sign(left) * (np.abs(left) > tolerance * np.linalg.norm(stop - start, axis=1))
        straddles = side * np.roll(side, -1, axis=0) < 0
        meeting = (straddles & straddles.T) | ((distance <= tolerance) & ~own & ~np.roll(own, 1, axis=0))
        if meeting.any():
            first, second = ("({:g}, {:g})".format(*start[index]) for index in np.argwhere(meeting)[0])
            raise GeometryError(
                f"the polygon crosses or touches itself: its edges from {first} and from {second} meet",
                fix="list the vertices in order round its edge",
            )

    def level(self, points: np.ndarray) -> np.ndarray:
        rows = _BLOCK // len(self.points)
        if len(points) > rows:
            return np.concatenate([self.level(points[i : i + rows]) for i in range(0, len(points), rows)])
        distance, left = self._offsets(points)
        above_start, above_stop = (points[:, 1:] >= ends[:, 1] for ends in self._edges)
        crossed = (above_start != above_stop) & ((left > 0) == above_start)
        return distance.min(axis=1) * (1 - 2 * (crossed.sum(axis=1) % 2))

    def own_surfaces(self) -> list[Surface]:
        surfaces: list[Surface] = []
        for start, stop in zip(*self._edges, strict=True):
            step = (stop - start) * (np.abs(stop - start) > BLUR * self.magnitude)  # as when cos(pi/2) gave a vertex
            normal = np.array([step[1], -step[0]])
            surfaces.append(Quadric.plane(normal, start, np.minimum(start, stop), np.maximum(start, stop)))
        return surfaces
