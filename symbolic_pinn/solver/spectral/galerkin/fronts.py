"""Fronts on a line: jumps in the data are mollified over a small width, and elements merge again behind a front.

A polynomial overshoots at a jump, which a nonlinear equation may not survive and a wave carries along. The width
shrinks with the target, and again in the check, so its effect is part of the error estimate.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.projection import project
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.space.mesh import Cutter, Mesh, grow

_JUMP = 0.02  # of a field's scale: a smaller defect is left to refinement
_RESOLVED = 0.1  # and so is one that is not this far above the element's highest modes
_GRADING, _LAYER = 4.0, 40.0  # the ratio of neighbouring elements in a layer, and its extent in widths
_DIFFUSED, _CARRIED = 0.05, 1.5  # the width as a share of the domain, over the target and over its square
_NARROWEST = 1e-9  # of the domain
_ENTERED, _RUN, _WIDENING = 3.0, 7, 1.04  # a ratio of sizes that marks a front, and the elements laid ahead of it
_AT_A_POINT = 0.3  # the weight of a misfit at one point, beside that of a mode
_CALM, _PASSES = 0.02, 4  # of the allowed error: what an element's highest modes may be after a merge; rounds of merges


class Jump(NamedTuple):
    """A field lacks `size` of its trace at `position`, on the side opposite to `normal`."""

    field: int
    position: float
    normal: float
    size: float


def width_for(weak: WeakForm, target: float) -> float:
    """Diffusion forgets a mollified jump but for its mass. A wave keeps it, and its L2 error is the width's root."""
    length = float(weak.form.scales.lengths[weak.form.space[0]])
    return length * max(_DIFFUSED * target if weak.parabolic else _CARRIED * target**2, _NARROWEST)


def jumps_in(operator: GalerkinOperator, time: float, state: np.ndarray, setting: ParameterValues) -> list[Jump]:
    weak, traces, times = operator.weak, operator.space.traces, np.array([time])
    if not operator.defects:
        return []
    defects = operator.face_defects(operator.sample(state[:, None], operator.inputs(times, setting)), times)[1][:, 0]
    tails = np.abs(state[0, : operator.distributed].reshape(operator.shape)[..., -2:]).sum(axis=2)
    tails = np.maximum(tails[traces.elements], tails[traces.elements[operator.space.opposite]])
    scales = weak.form.scales.field_scale[weak.symbols.distributed]
    return [
        Jump(field, traces.points[row, 0], traces.normals[row, 0], defect[row])
        for (field, rate, orders), defect in zip(operator.defects, defects, strict=True)
        if not rate and not any(orders) and weak.rates[field]
        for row in np.flatnonzero(np.abs(defect) > np.maximum(_JUMP * scales[field], tails[:, field] / _RESOLVED))
    ]


def graded(operator: GalerkinOperator, jumps: list[Jump]) -> Mesh:
    """The mesh with geometric layers that resolve each mollified jump."""
    mesh, finest = operator.space.elements.mesh, operator.width * operator.space.degree / 2

    def cutter(low: np.ndarray, high: np.ndarray) -> tuple[int, float, bool] | None:
        for _, position, normal, _ in jumps:
            near, far = sorted((normal * (position - low[0]), normal * (position - high[0])))
            if far > 1.5 * max(finest, _GRADING * near) and -finest < near < _LAYER * operator.width:
                return 0, position - normal * max(far / _GRADING, finest), False
        return None

    return mesh.refined(dict.fromkeys(range(len(mesh)), cutter))


def layers(operator: GalerkinOperator, jumps: list[Jump]) -> np.ndarray:
    """What to add to a state so that it meets its traces."""
    x, values = operator.space.inside.points[:, 0], np.zeros((len(operator.form.fields), operator.space.inside.size))
    for field, position, normal, size in jumps:
        depth = normal * (position - x) / operator.width
        values[operator.weak.symbols.distributed[field]] += size * (depth > 0) * (1 - np.tanh(np.abs(depth) / 2))
    return project(operator, values)


def coarsened(operator: GalerkinOperator, y: np.ndarray, allowed: np.ndarray, floor: float) -> Mesh | None:
    """The mesh with neighbours merged where one polynomial would do for both, in the states y.

    `floor` is the least share of the domain that an element counts with.
    """
    if operator.weak.symbols.channels:  # the past lives on the same mesh, and is read again
        return None
    space, mesh, local = operator.space, operator.space.elements.mesh, operator.space.basis.rule((0,))[0][:, 0]
    own = y[:, : operator.distributed].reshape(-1, *operator.shape) / allowed[operator.weak.symbols.distributed, None]
    edges, kept = np.append(mesh.lows, mesh.high), mesh.table[mesh.table[:, 4] > 0, 1]
    old_points, norms = space.inside.points[:, 0], np.sqrt(2 * np.arange(space.degree + 1) + 1)
    old_values = np.stack([space.inside.values(own[:, :, field]) for field in range(own.shape[2])], axis=2)
    for turn in range(_PASSES):
        inner = np.arange(1 + turn % 2, len(edges) - 1, 2)
        inner = inner[~np.isin(edges[inner], kept)]
        low, size = edges[inner - 1], edges[inner + 1] - edges[inner - 1]
        points = (low[:, None] + (local + 1) / 2 * size[:, None]).reshape(-1, 1)
        owners = np.searchsorted(mesh.lows[:, 0], points[:, 0], side="right") - 1
        values = np.vecdot(own[:, owners], space.elements.features(space.basis, points, owners).matrix((0,))[:, None])
        values = values.reshape(len(y), len(inner), len(local), own.shape[2])
        merged = values.mT @ space.basis.projector
        squares = (merged[..., -2:] ** 2).sum(axis=(2, 3)).max(axis=0)
        # A front's foot in a small element may lie between the points of the merged one, so look at the old points.
        pair = np.searchsorted(low, old_points) - 1
        within = np.flatnonzero((pair >= 0) & (old_points < np.append(low + size, 0.0)[pair]))
        pair = pair[within]
        table = legendre.legvander(2 * (old_points[within] - low[pair]) / size[pair] - 1, space.degree) * norms
        misfits = np.vecdot(merged[:, pair], table[:, None]) - old_values[:, within]
        np.maximum.at(squares, pair, (_AT_A_POINT**2 * misfits**2).sum(axis=2).max(axis=0))
        edges = np.delete(edges, inner[squares * np.maximum(size / space.volumes.sum(), floor) < _CALM**2])

    def cutter(low: np.ndarray, high: np.ndarray) -> tuple[int, float, bool] | None:
        return (0, cut[1], cut[1] in kept) if (cut := _middle_of(edges, low, high)) else None

    return Mesh(mesh.low, mesh.high, grow(mesh.low, mesh.high, cutter))


def ahead(mesh: Mesh, flagged: np.ndarray) -> dict[int, Cutter]:
    """Cuts for flagged elements that a front enters from a much smaller one: a run of elements of about that size."""
    sizes = np.concatenate([[np.inf], (mesh.highs - mesh.lows)[:, 0], [np.inf]])
    cutters: dict[int, Cutter] = {}
    for cell in np.flatnonzero(flagged & (sizes[1:-1] > _ENTERED * np.minimum(sizes[:-2], sizes[2:]))).tolist():
        rising = sizes[cell] <= sizes[cell + 2]
        depths = min(sizes[cell], sizes[cell + 2]) * np.cumsum(_WIDENING ** np.arange(1, _RUN + 1))
        depths = depths[depths < sizes[cell + 1] - depths[0] / 2]
        cutters[cell] = partial(_middle_of, mesh.lows[cell] + depths if rising else mesh.highs[cell] - depths)
    return cutters


def _middle_of(positions: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[int, float, bool] | None:
    inner = positions[(positions > low[0]) & (positions < high[0])]
    return (0, float(inner[len(inner) // 2]), False) if len(inner) else None
