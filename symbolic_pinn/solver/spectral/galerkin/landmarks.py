"""Where a first mesh is cut, because solutions are singular there or nearby: at corners, and around holes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symbolic_pinn.geometry import Cylinder, Ellipse, Shape

_CORE, _GRADING = 2.0, 3.0  # the innermost box about a hole, in radii, and the ratio of each further box to the last
_WIDEST = 3.1  # a cell's size, over its distance from a hole's centre or over the radius
_MARGIN = 0.12  # of a cell: no cut is nearer to its sides
_ON = 1e-9  # of a cell: a corner this near to a side lies on it
_BESIDE = 1e-3  # and one this far outside it is as singular there
_ANGLES, _PROBE = 72, 1e-6  # the points of a circle about a corner in a plane, and its radius over the domain's size
_NOTCH = 0.6  # the least share of it that a material has at a re-entrant corner
_RUNGS = _CORE * _GRADING ** np.arange(12)


class Landmarks:
    """A field's continuation into a round hole is singular at the centre, so no cell may reach around that.

    In a plane, `junctions` are where more than two sectors meet, of materials or of the outside. With those or with
    re-entrant corners, the domain is `singular`.
    """

    def __init__(self, materials: Sequence[Shape], planes: Sequence[np.ndarray]) -> None:
        corners = np.concatenate([np.zeros((0, len(planes))), *(material.corners() for material in materials)])
        square = np.all([np.isin(at, own) for at, own in zip(corners.T, planes, strict=True)], axis=0)
        self._corners = corners[square]
        notches = self.junctions = corners[:0]
        if len(planes) == 2 and len(corners := np.unique(corners, axis=0)):
            around = _around(corners, materials)
            shares = (around[..., None] == np.arange(len(materials))).mean(axis=1)
            notches = corners[shares.max(axis=1) > _NOTCH]  # one element around such a corner would bridge its gap
            self.junctions = corners[(around != np.roll(around, 1, axis=1)).sum(axis=1) > 2]
        self._corners = np.concatenate([self._corners, notches, self.junctions])
        self.singular = len(notches) + len(self.junctions) > 0
        holes = {leaf: hole for each in materials for leaf in each.leaves if (hole := _hole(each, leaf)) is not None}
        self._centres, self._radii = np.reshape([*holes.values()], (-1, 2, len(planes))).swapaxes(0, 1)

    def cut(self, low: np.ndarray, high: np.ndarray) -> tuple[int, float] | None:
        """The axis and the position of a cell's next cut."""
        depths = np.minimum(self._corners - low, high - self._corners) / (high - low)
        for corner, axis in np.argwhere((depths > _ON) & (depths > -_BESIDE).all(axis=1, keepdims=True))[:1]:
            return int(axis), float(self._corners[corner, axis])
        distances = (np.maximum(low - self._centres, self._centres - high) / self._radii).max(axis=1, initial=0.0)
        excess = (high - low) / self._radii / np.maximum(distances, 1.0)[:, None]
        for hole, axis in sorted(np.argwhere(excess > _WIDEST).tolist(), key=lambda pair: -excess[*pair]):
            offsets = self._radii[hole, axis] * np.concatenate([[0.0], _RUNGS, -_RUNGS])
            shares = (self._centres[hole, axis] + offsets - low[axis]) / (high - low)[axis]
            if len(free := np.flatnonzero(np.abs(shares - 0.5) < 0.5 - _MARGIN)):
                # The outermost box comes first, so that cuts near the centre stay short.
                rank = np.abs(shares - 0.5) if distances[hole] else -np.abs(offsets)
                return axis, float(self._centres[hole, axis] + offsets[free[rank[free].argmin()]])
        return None


def _around(corners: np.ndarray, materials: Sequence[Shape]) -> np.ndarray:
    """(corners, angles): the material on a small circle about each, or -1 outside them all."""
    angles = (np.arange(_ANGLES) + 0.1) * 2 * np.pi / _ANGLES
    size = np.ptp(np.concatenate([each.hull for each in materials if not each.is_empty]), axis=0).min()
    points = (corners[:, None] + _PROBE * size * np.column_stack([np.cos(angles), np.sin(angles)])).reshape(-1, 2)
    inside = np.array([each.level(points) < 0 for each in materials])
    return np.where(inside.any(axis=0), inside.argmax(axis=0), -1).reshape(-1, _ANGLES)


def _hole(material: Shape, leaf: Shape) -> np.ndarray | None:
    """The centre and the radii of a round part that a material lacks. A bore's radius along its axis is infinite."""
    if not isinstance(leaf, Ellipse | Cylinder):
        return None
    centre, radii = np.mean(leaf.hull, axis=0), np.ptp(leaf.hull, axis=0) / 2
    if isinstance(leaf, Cylinder):
        if np.count_nonzero(along := np.subtract(leaf.p, leaf.q)) > 1:
            return None
        radii[along != 0] = np.inf
    covers = (leaf.hull[0] <= material.hull[0]) & (leaf.hull[1] >= material.hull[1])
    return None if covers.all() or material.contains([centre])[0] else np.array([centre, radii])
