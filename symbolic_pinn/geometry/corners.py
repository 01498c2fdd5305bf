"""The vertices of a shape in up to three dimensions."""

import itertools
from collections import defaultdict

import numpy as np

from symbolic_pinn.geometry.crossings import crossings, overlapping, shadow
from symbolic_pinn.geometry.protocol import Solid, SweepWindow
from symbolic_pinn.geometry.quadrature.sweep import hits
from symbolic_pinn.geometry.surfaces import Surface, with_column

_STEP = 1e-8  # how far from a vertex its surroundings are probed, relative to the shape
_TANGENT = 1e-5  # the sine of the least angle that makes a corner
_SIDES = (-1.0, 0.77)  # unequal steps, so that no probe lands on a diagonal face


def vertices(shape: Solid, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The boundary points where as many surfaces meet as there are dimensions, within its bounds."""
    window = shape.window(low, high)
    found = [np.empty((0, shape.dimension))]
    for group in _touching(shape.surfaces_in(window), shape.dimension):
        points = _common(group, list(range(shape.dimension)), window)
        found += [point[None] for point in points if _is_corner(shape, group, point, _STEP * (high - low).min())]
    points = np.concatenate(found)
    same = (np.abs(points[:, None] - points) <= _STEP * (high - low)).all(axis=2)
    return points[~np.tril(same, -1).any(axis=1)]


def _touching(surfaces: list[Surface], size: int) -> list[list[Surface]]:
    later = defaultdict(set)
    for i, j in overlapping(surfaces):
        later[i].add(j)
    groups = [[i] for i in range(len(surfaces))]
    for _ in range(size - 1):
        groups = [[*group, j] for group in groups for j in sorted(set.intersection(*(later[i] for i in group)))]
    return [[surfaces[i] for i in group] for group in groups]


def _common(group: list[Surface], axes: list[int], window: SweepWindow) -> np.ndarray:
    """Points that include all that the surfaces have in common."""
    if not group:
        return window.centre
    guide, *rest = sorted(group, key=lambda surface: len(surface.axes))
    found = [np.empty((0, len(window.low)))]
    for axis in [axis for axis in guide.axes if axis in axes][:1]:
        seen = [
            crossings(guide, s, axis, window.low, window.high) if axis in s.axes else [shadow(s, axis)] for s in rest
        ]
        for lower in itertools.product(*seen):
            points = _common(list(lower), [k for k in axes if k != axis], window)
            roots = hits(guide, axis, points, window)
            row, sheet = np.isfinite(roots).nonzero()
            found.append(with_column(points[row], axis, roots[row, sheet]))
    return np.concatenate(found)


def _is_corner(shape: Solid, group: list[Surface], point: np.ndarray, step: float) -> bool:
    """Whether being inside depends on the side of every one of the surfaces."""
    gradients = np.array([surface.gradient(point[None])[0] for surface in group])
    sizes = np.linalg.norm(gradients, axis=1)
    if not abs(np.linalg.det(gradients)) > _TANGENT * sizes.prod():
        return False
    sides = np.array(list(itertools.product(_SIDES, repeat=len(group))))
    probes = point + step * np.linalg.solve(gradients / sizes[:, None], sides.T).T
    inside = (shape.level(probes) < 0).reshape((2,) * len(group))
    return all(np.diff(inside, axis=axis).any() for axis in range(len(group)))
