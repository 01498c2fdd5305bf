"""How the edges move in the next step: so that the fields' fine detail stays put within each element.

The velocities are a least-squares fit with a penalty on strain, as in moving finite elements (Miller, 1981), but they
are extrapolated from the last step, and not solved for with the fields. Any motion is consistent, so a poor one only
costs steps.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.linalg import lapack

from symbolic_pinn.solver.spectral.line.mesh import PATH_TERMS, LineMesh, derivative, modes_at
from symbolic_pinn.solver.spectral.space.basis import gauss
from symbolic_pinn.solver.spectral.time.radau import radau

_WHEN = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(5)  # the shares of a step at which a parabola has a cubic's slope
_DETAIL = 3  # the lowest mode that is followed; smooth data may drift through a small element at no cost
_NOISE = 5.0  # times an element's allowed error: less detail than this is not followed
_STARTS, _GOES_ON = 0.25, 0.7  # the share of the squared rates that may be left, for a mesh to start or go on moving
_SMOOTH = 0.3  # the share by which the acceleration may change in a step, for that change to be carried on
_FAR = 6.0  # element sizes that an edge must be set to travel, for a mesh to start moving
_SHRINKS, _SWELLS = 0.6, 2.5  # by how much of its size an element may change in a step


class VelocityFit:
    """The normal equations for the edges' velocities at two `times`. Each element counts by its rate of change.

    `values` and `rates` are (times, elements, fields, modes), over the allowed errors.
    """

    def __init__(
        self, mesh: LineMesh, times: np.ndarray, values: np.ndarray, rates: np.ndarray, weights: np.ndarray
    ) -> None:
        sizes, old, self._pinned = mesh.sizes_at(times), mesh.velocities_at(times)[..., None, None], mesh.pinned
        slopes = (values @ _carried(values.shape[-1] - 1)[:, None, None]) * (2 / sizes)[..., None, None]
        at_rest = rates[..., _DETAIL:] - slopes[0] * old[:, :-1] - slopes[1] * old[:, 1:]
        detail = (values[..., _DETAIL:] ** 2).sum(axis=-1) + _NOISE**2 / weights
        terms = np.stack([*slopes, at_rest]) / np.sqrt(detail)[..., None]
        terms = terms.reshape(*terms.shape[:3], -1).transpose(1, 2, 0, 3)
        self._gram, strain = terms @ terms.mT, sizes**-2
        self._diagonal = _at_edges(self._gram[..., [0, 1], [0, 1]] + strain[..., None])
        self._beside = np.pad(self._gram[..., 0, 1] - strain, [(0, 0), (0, 1)])
        self._beside[:, self._pinned] = self._beside[:, self._pinned - 1] = 0.0
        self.velocities = self._solved(sides := -_at_edges(self._gram[..., :2, 2]))
        # The share of the squared rates that is left on a mesh that moves so.
        self.left = 1 - self.velocities[1] @ sides[1] / (self._gram[1, :, 2, 2].sum() + 1e-300)

    def _solved(self, sides: np.ndarray) -> np.ndarray:
        sides[:, self._pinned] = 0.0
        found, failed = lapack.dptsv(self._diagonal.ravel(), self._beside.ravel()[:-1], sides.ravel())[2:]
        return np.zeros_like(sides) if failed else found.reshape(sides.shape)

    def refitted(self, motion: np.ndarray) -> np.ndarray:
        """A motion of the edges as it is at the fronts, and with the least strain between them."""
        return self._solved(
            _at_edges(np.vecdot(self._gram[..., :2, :2], np.column_stack([motion[:-1], motion[1:]])[:, None]))
        )[1]

    def size(self, motion: np.ndarray) -> float:
        return float(np.sqrt(self._diagonal[1] @ motion**2))


def following(
    mesh: LineMesh, stages: np.ndarray, scaled: np.ndarray, weights: np.ndarray, end: float, span: float
) -> LineMesh:
    """The mesh from the `end` of a step on.

    `scaled` (stages, elements, fields, modes) are the values at the times of its `stages`, over the allowed errors.
    """
    length = (end - stages[0]) / (1 - radau(len(stages)).nodes[0])
    times, (values, rates) = end + length * (_WHEN - 1), np.tensordot(_smoothing(len(stages)), scaled, 1)
    fit, edges = VelocityFit(mesh, times, values, rates / length, weights), mesh.edges_at(np.array([end]))[0]
    before, after = fit.velocities
    if mesh.moves and not fit.left < _GOES_ON:
        return LineMesh.at_rest(edges, mesh.pins)
    if not (mesh.moves or (fit.left < _STARTS and (abs(after[1:]) * span > _FAR * mesh.sizes).any())):
        return mesh
    middle, half = end - length / 2, (times[1] - times[0]) / 2
    acceleration, jerk = (after - before) / (2 * half), np.zeros_like(edges)
    if mesh.moves:
        earlier = 2 * mesh.paths[2] + 6 * (mesh.fitted - mesh.origin) * mesh.paths[3]
        jerk = fit.refitted(acceleration - earlier) / (middle - mesh.fitted)
        jerk *= fit.size(jerk * length) < _SMOOTH * fit.size(acceleration)
    velocity = (after + before + acceleration * length + jerk * (length**2 / 4 - half**2)) / 2
    return LineMesh(np.array([edges, velocity, acceleration / 2 + jerk * length / 4, jerk / 6]), mesh.pins, end, middle)


def longest_step(mesh: LineMesh, sign: float) -> float:
    """In which no element shrinks or swells too much."""
    powers = np.arange(1, PATH_TERMS)[:, None]
    changes = np.diff(mesh.paths[1:]) * sign**powers / mesh.sizes
    rates = np.maximum([-changes / _SHRINKS, changes / _SWELLS], 0.0) ** (1 / powers)
    return float(1 / (np.linalg.norm(rates, axis=1).max() + 1e-300))


def _at_edges(at_ends: np.ndarray) -> np.ndarray:
    """From (times, elements, 2) parts at the elements' ends to their (times, edges) sums."""
    sums = np.zeros((len(at_ends), at_ends.shape[1] + 1))
    sums[:, :-1] = at_ends[..., 0]
    sums[:, 1:] += at_ends[..., 1]
    return sums


@cache
def _smoothing(stages: int) -> np.ndarray:
    """(2, 2, stages): from stage values to the values and rates of their best parabola, at two shares of the step."""
    values, parabola = modes_at(2 * _WHEN - 1, 2), radau(stages).stages_to_modes[:3]
    return np.array([values, 2 * values @ derivative(2, 1)]) @ parabola


@cache
def _carried(degree: int) -> np.ndarray:
    """(2, modes, detail): from a field to the detail of its slope times the hat function of either end."""
    nodes, weights = gauss(degree + 1)
    values = modes_at(nodes, degree)
    hats = np.array([1 - nodes, 1 + nodes]) / 2
    return (values @ derivative(degree, 1)).T @ ((hats * weights)[..., None] * values[:, _DETAIL:])
