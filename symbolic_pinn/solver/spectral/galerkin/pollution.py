"""The error that an element causes far from itself, by duality.

It is the product of the element's errors, in energy, in the fields and in their response to a smooth load. So it
counts where the operator makes both singular, as at a re-entrant corner, and not where given values merely jump.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Components, Inputs, Sample
from symbolic_pinn.solver.spectral.galerkin.space import Space

_SINGULAR = 0.55  # the decay over two degrees at a singularity; an element with less lacks less
_TOUCHING = 1e-3  # of a cell
_BEYOND = 3.0  # the energy of all modes that an element at a singularity lacks, over that of its highest


class HighestModes(NamedTuple):
    """The (elements, fields, modes) highest `modes`, the `factors` that select them, and each element's `decay`."""

    modes: np.ndarray
    factors: np.ndarray
    decay: np.ndarray


def smooth_load(operator: GalerkinOperator) -> np.ndarray:
    """A right-hand side of low degree that has no symmetry."""
    space, form = operator.space, operator.form
    waves = np.random.default_rng(0).uniform(-3, 3, (operator.weak.dimension, operator.weak.fields))
    phases = (space.inside.points / form.scales.lengths[form.space] @ waves).T
    tested = space.inside.tested(np.cos(phases + 1) * space.inside.weights).swapaxes(0, 1) * operator.active
    return np.pad((tested * (space.mode_degrees <= 2)).ravel(), (0, operator.size - operator.distributed))


def pollution(
    operator: GalerkinOperator, states: np.ndarray, inputs: Inputs, tails: HighestModes, response: np.ndarray
) -> np.ndarray:
    """Each element's squared part, in the units of the tails."""
    space, dual = operator.space, response[: operator.distributed].reshape(operator.shape)
    coefficients = np.concatenate([tails.modes, dual * tails.factors, dual], axis=1).swapaxes(0, 1)
    slopes = (space.differentiated(coefficients, tuple(axis)) for axis in np.eye(operator.weak.dimension, dtype=int))
    energies = np.sum([(slope**2).sum(axis=2) for slope in slopes], axis=0).reshape(3, -1, space.count)
    diffusivities = _diffusivities(operator, states, inputs)
    own, missed, whole = energies * diffusivities * space.volumes
    contrasts = _contrasts(space, diffusivities)
    own *= np.where(contrasts > 1, contrasts, np.minimum(tails.decay / _SINGULAR, 1.0) ** 2) ** 2
    sizes = space.shares @ (dual**2).sum(axis=2)
    loads = whole.sum(axis=1) + 1e-300  # times the response's size, by the energy identity
    return _BEYOND**2 * (own / loads[:, None] * missed / loads[:, None]).T @ sizes


def _contrasts(space: Space, diffusivities: np.ndarray) -> np.ndarray:
    """Where conductors touch in a point, local errors understate the whole by their contrast."""
    found, mesh, cells = np.ones_like(diffusivities), space.elements.mesh, space.elements.cell
    margin = _TOUCHING * (mesh.highs - mesh.lows)
    for point in space.geometry.landmarks.junctions:
        if (near := ((mesh.lows - margin <= point) & (point <= mesh.highs + margin)).all(axis=1)[cells]).any():
            own = diffusivities[:, near]
            found[:, near] = own.max(axis=1, keepdims=True) / np.where(own > 0, own, np.inf).min(axis=1, keepdims=True)
    return found


def _diffusivities(operator: GalerkinOperator, states: np.ndarray, inputs: Inputs) -> np.ndarray:
    """(fields, elements): the size of each field's own second derivatives' coefficients, at a point of each element."""
    weak, inside, slopes = operator.weak, operator.space.inside, operator.weak.operator.derivatives
    order = np.lexsort((inside.weights, inside.elements))
    rows = order[np.searchsorted(inside.elements[order], np.arange(operator.space.count), side="right") - 1]
    sample = Sample(operator.space, weak.fields, states, inputs, Components(list(slopes.components)))
    jets = {c: values[..., rows] for c, values in operator.jets(sample, inside, slopes).items()}
    values = sample.evaluate(slopes, {symbol: each[rows] for symbol, each in operator.site.items()}, jets, len(rows))
    found = np.zeros((weak.fields, len(rows)))
    for (row, c, _), value in zip(weak.operator.partials, np.nan_to_num(values, posinf=0.0, neginf=0.0), strict=True):
        if row == c.field and sum(c.orders) == 2:
            found[row] += np.abs(value[-1])
    return found / (found.max(axis=1, keepdims=True) + 1e-300)
