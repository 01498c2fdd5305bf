"""Jumps in the data are mollified over a small width.

A polynomial overshoots at a jump, which a nonlinear equation may not survive and a wave carries along. The width
shrinks with the target, and again in the check, so its effect is part of the error estimate.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.projection import project
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.line.operator import LineOperator

_JUMP = 0.02  # of a field's scale: a smaller defect is left to refinement
_RESOLVED = 0.1  # and so is one that is not this far above the element's highest modes
_GRADING = 3.0  # the ratio of neighbouring elements in a layer
_DIFFUSED, _CARRIED = 0.05, 0.03  # the width as a share of the domain, over the target and over its square
_AT_REST = 1.5  # the latter where the mesh cannot move, and the steps go with the inverse of the width
_NARROWEST = 1e-10  # of the domain


class Jump(NamedTuple):
    """A field lacks `size` of its numerical trace at the end `trace` of an element."""

    field: int
    trace: int
    size: float


def width_for(weak: WeakForm, target: float, mobile: bool) -> float:
    """Diffusion forgets a mollified jump but for its mass. A wave keeps it, and its L2 error is the width's root."""
    if weak.linear and weak.parabolic:
        return 0.0
    length = float(weak.form.scales.lengths[weak.form.space[0]])
    carried = _CARRIED if mobile else _AT_REST
    return length * max(_DIFFUSED * target if weak.parabolic else carried * target**2, _NARROWEST)


def jumps_in(operator: LineOperator, time: float, state: np.ndarray, setting: ParameterValues) -> list[Jump]:
    weak, times, states = operator.weak, np.array([time]), state[:, None]
    if not (operator.width and operator.terms.defects):
        return []
    defects = operator.defects_at(times, states, operator.sample(states, operator.inputs(times, setting)))[1][:, 0]
    tails = np.abs(state[0, : operator.distributed].reshape(operator.shape)[..., -2:]).sum(axis=2).repeat(2, axis=0)
    tails = np.maximum(tails, tails[operator.opposite])
    scales = weak.form.scales.field_scale[weak.symbols.distributed]
    return [
        Jump(field, int(trace), defect[trace])
        for (field, rate, orders), defect in zip(operator.terms.met, defects, strict=False)
        if not rate and not any(orders) and weak.rates[field]
        for trace in np.flatnonzero(np.abs(defect) > np.maximum(_JUMP * scales[field], tails[:, field] / _RESOLVED))
    ]


def graded_cuts(operator: LineOperator, jumps: list[Jump]) -> list[float]:
    """Geometric layers that resolve each mollified jump."""
    mesh, finest, cuts = operator.space.mesh, operator.width * operator.space.degree / 2, list[float]()
    for trace in {jump.trace for jump in jumps}:
        element, side = divmod(trace, 2)
        layers = math.ceil(math.log(0.45 * mesh.sizes[element] / finest, _GRADING))
        cuts += (mesh.edges[element + side] + (1 - 2 * side) * finest * _GRADING ** np.arange(layers)).tolist()
    return cuts


def layers(operator: LineOperator, jumps: list[Jump]) -> np.ndarray:
    """What to add to a state so that it meets its traces."""
    x, values = operator.space.inside.points[:, 0], np.zeros((len(operator.form.fields), operator.space.inside.size))
    for field, trace, size in jumps:
        element, side = divmod(trace, 2)
        depth = (1 - 2 * side) * (x - operator.space.mesh.edges[element + side]) / operator.width
        # Two sides make one smooth step. On the boundary the layer begins flat, as what flows in after it is.
        shape = np.exp(-((depth / 3) ** 2)) if operator.opposite[trace] == trace else 1 - np.tanh(depth / 2)
        values[operator.weak.symbols.distributed[field]] += size * (depth > 0) * shape
    return project(operator, values)
