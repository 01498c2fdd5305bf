"""Where a first mesh is cut, because solutions are singular there or nearby: at corners, and around holes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symbolic_pinn.geometry import Cylinder, Ellipse, Shape

_CORE, _GRADING = 2.0, 3.0  # the innermost box about a hole, in radii, and the ratio of each further box to the last
_WIDEST = 3.1  # a cell's size, over its distance from a hole's centre or over the radius
_MARGIN = 0.12  # of a cell: no cut is nearer to its sides
_ON = 1e-9  # of a cell: a corner this near to a side lies on it
_RUNGS = _CORE * _GRADING ** np.arange(12)


class Landmarks:
    """A field's continuation into a round hole is singular at the centre, so no cell may reach around that."""

    def __init__(self, materials: Sequence[Shape], planes: Sequence[np.ndarray]) -> None:
        corners = np.concatenate([np.zeros((0, len(planes))), *(material.corners() for material in materials)])
        self._corners = corners[np.all([np.isin(at, own) for at, own in zip(corners.T, planes, strict=True)], axis=0)]
        holes = {leaf: hole for each in materials for leaf in each.leaves if (hole := _hole(each, leaf)) is not None}
        self._centres, self._radii = np.reshape([*holes.values()], (-1, 2, len(planes))).swapaxes(0, 1)

    def cut(self, low: np.ndarray, high: np.ndarray) -> tuple[int, float] | None:
        """The axis and the position of a cell's next cut."""
        depths = np.minimum(self._corners - low, high - self._corners) / (high - low)
        for corner, axis in np.argwhere((depths > _ON) & (depths > -_ON).all(axis=1, keepdims=True))[:1]:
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
