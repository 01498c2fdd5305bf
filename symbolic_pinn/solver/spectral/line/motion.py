"""How the edges move in the next step: so that the fields' fine detail stays put within each element.

The velocities are a least-squares fit with a penalty on strain, as in moving finite elements (Miller, 1981), but they
are extrapolated from the last step, and not solved for with the fields. Any motion is consistent, so a poor one only
costs steps.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.linalg import lapack

from symbolic_pinn.solver.spectral.line.mesh import LineMesh, derivative, modes_at
from symbolic_pinn.solver.spectral.space.basis import gauss
from symbolic_pinn.solver.spectral.time.radau import radau

_WHEN = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(5)  # the shares of a step at which a parabola has a cubic's slope
_DETAIL = 3  # the lowest mode that is followed; smooth data may drift through a small element at no cost
_NOISE = 5.0  # times an element's allowed error: less detail than this is not followed
_STARTS, _GOES_ON = 0.25, 0.7  # the share of the squared rates that may be left, for a mesh to start or go on moving
_FAR = 6.0  # element sizes that an edge must be set to travel, for a mesh to start moving
_SHRINKS, _SWELLS = 0.6, 2.5  # by how much of its size an element may change in a step


def following(
    mesh: LineMesh, stages: np.ndarray, scaled: np.ndarray, weights: np.ndarray, end: float, span: float
) -> LineMesh:
    """The mesh from the `end` of a step on.

    `scaled` (stages, elements, fields, modes) are the values at the times of its `stages`, over the allowed errors.
    """
    length = (end - stages[0]) / (1 - radau(len(stages)).nodes[0])
    times, jets = end + length * (_WHEN - 1), np.tensordot(_smoothing(len(stages)), scaled, 1)
    jets[1] /= length
    sizes, velocities = mesh.sizes_at(times), mesh.velocities_at(times)
    slopes = (jets[0] @ _carried(jets.shape[-1] - 1)[:, None, None]) * (2 / sizes)[..., None, None]
    rates = (
        jets[1][..., _DETAIL:] - slopes[0] * velocities[:, :-1, None, None] - slopes[1] * velocities[:, 1:, None, None]
    )
    detail = (jets[0][..., _DETAIL:] ** 2).sum(axis=-1) + _NOISE**2 / weights
    terms = np.stack([*slopes, rates]) / np.sqrt(detail)[..., None]
    terms = terms.reshape(*terms.shape[:3], -1).transpose(1, 2, 0, 3)
    gram, strain = terms @ terms.mT, sizes**-2
    diagonal, sides = np.zeros((2, *velocities.shape))
    for end_, edges in enumerate((slice(None, -1), slice(1, None))):
        diagonal[:, edges] += gram[..., end_, end_] + strain
        sides[:, edges] -= gram[..., end_, 2]
    beside = np.hstack([gram[..., 0, 1] - strain, np.zeros((len(times), 1))])
    sides[:, mesh.pinned] = beside[:, mesh.pinned] = beside[:, mesh.pinned - 1] = 0.0
    found, failed = lapack.dptsv(diagonal.ravel(), beside.ravel()[:-1], sides.ravel())[2:]
    (before, now), edges = found.reshape(2, -1), mesh.edges_at(np.array([end]))[0]
    left = 1 - now @ sides[1] / (gram[1, :, 2, 2].sum() + 1e-300)
    worthwhile = left < _GOES_ON if mesh.moves else left < _STARTS and (abs(now[1:]) * span > _FAR * sizes[1]).any()
    if failed or not worthwhile:
        return LineMesh.at_rest(edges, mesh.pins) if mesh.moves else mesh
    acceleration = (now - before) / (times[1] - times[0])
    return LineMesh(np.array([edges, now + acceleration * (end - times[1]), acceleration / 2]), mesh.pins, end)


def longest_step(mesh: LineMesh, sign: float) -> float:
    """In which no element shrinks or swells too much."""
    changes = np.diff(mesh.paths[1:]) * [[sign], [1]] / mesh.sizes
    rates, bends = np.maximum([-changes / _SHRINKS, changes / _SWELLS], 0.0).swapaxes(0, 1)
    return float(2 / (rates + np.sqrt(rates**2 + 4 * bends) + 1e-300).max())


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
