"""From a final linearisation to a Fit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.inference.combinations import combinations
from symbolic_pinn.inference.formatting import format_estimate
from symbolic_pinn.inference.posterior import Posterior, estimate_levels, reweigh
from symbolic_pinn.inference.readings import Point, Readings, Weights
from symbolic_pinn.inference.residuals import misfit_notes
from symbolic_pinn.inference.result import Fit
from symbolic_pinn.inference.smoothness import choose_prior, plausible_weights
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic.model import Observation


def summarize(
    layout: ParameterVector,
    observations: Sequence[Observation],
    p: np.ndarray,
    residuals: np.ndarray,
    jacobian: np.ndarray | None,
    *,
    used_freedom: float = 0.0,
    sigma: np.ndarray | None = None,
    settled: bool = True,
    information: np.ndarray | None = None,
    tol: float = 1e-4,
) -> Fit:
    """The statistics of an estimate `p` that was found elsewhere.

    The first rows of `residuals` and `jacobian` belong to the readings, in their units; further rows are taken as
    already weighted. `used_freedom` is what the fields absorbed, beside the parameters. `sigma` is each reading's noise
    if the caller has settled it. `information`, weighted by the noise, replaces the Jacobian.
    """
    readings = Readings.of(observations)
    count, size = readings.count, layout.size
    if not count:
        certain = Posterior(np.zeros((size, 0)), np.zeros((size, 0)), np.zeros(size))
        freedoms = np.full(len(layout.names), math.inf)
        return Fit(layout, np.array(p), settled, certain, np.zeros(size), np.zeros(0), {}, 0.0, freedoms, [])
    if information is None and jacobian is not None:
        point = readings.linearise(p, residuals[:count], jacobian[:count])
        point = replace(point, extra=np.column_stack([jacobian[count:], residuals[count : len(jacobian)]]))
    else:
        point = readings.linearise(p, residuals[:count], np.broadcast_to(0.0, (count, size)))
        point = replace(point, extra=_rows_of(np.zeros((size, size)) if information is None else information))
        used_freedom += np.count_nonzero(layout.flat)
    weights = readings.balanced(size)
    if sigma is None and not len(point.extra):
        weights = reweigh(layout, readings, point, reweigh(layout, readings, point, weights, tol), tol, used_freedom)
    else:
        levels = estimate_levels(readings, point.squares, readings.counts * max(1 - used_freedom / count, 0), 1e-12)
        if sigma is not None:
            given = np.broadcast_to(sigma, count)
            levels = np.where(readings.stated, 1.0, [_rms(given[group.rows]) for group in readings.groups])
        weights = Weights(levels, choose_prior(layout, readings, point, replace(weights, levels=levels), 0.0))
    return conclude(layout, readings, point, weights, settled, tol, used_freedom)


def _rows_of(information: np.ndarray) -> np.ndarray:
    """Rows [A, 0] with AᵀA the information. Scaling first keeps parameters of any size in precision."""
    scales = np.sqrt(np.maximum(np.diag(information), 0.0))
    safe = np.where(scales > 0, scales, 1.0)
    values, vectors = np.linalg.eigh(information / safe / safe[:, None])
    return np.column_stack([np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * scales, np.zeros(len(scales))])


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def conclude(
    layout: ParameterVector,
    readings: Readings,
    point: Point,
    weights: Weights,
    settled: bool,
    tol: float,
    used: float = 0.0,
) -> Fit:
    posterior = Posterior.at(layout, readings, point, weights)
    freedoms = posterior.freedoms(readings, point, weights, used)
    sigma = readings.per_reading(weights.levels)
    labels = dict.fromkeys(group.label for group in readings.groups)
    noise = {
        label: _rms(np.concatenate([sigma[g.rows] for g in readings.groups if g.label == label])) for label in labels
    }
    own = _own_freedoms(readings, point, weights, posterior, freedoms)[: len(layout.names)]
    if layout.bases:
        posterior = posterior.averaged(point, plausible_weights(layout, readings, point, weights))
    freedom = round(float(freedoms.sum()), 6)
    fit = Fit(layout, point.p, settled, posterior, weights.prior, point.residuals, noise, freedom, own, [])
    misfits = misfit_notes(readings, point.residuals, freedoms, tol, layout.coordinates)
    notes = [*_undetermined_notes(fit), *_estimate_notes(fit), *misfits]
    return replace(fit, notes=notes)


def _own_freedoms(
    readings: Readings, point: Point, weights: Weights, posterior: Posterior, freedoms: np.ndarray
) -> np.ndarray:
    """The degrees of freedom of each parameter's variance, by Welch and Satterthwaite's rule over the groups."""
    guessed, root = ~readings.stated, posterior.root
    total = float(freedoms[guessed].sum()) if guessed.any() else math.inf
    if total < 0.01 and guessed.all():
        return np.zeros(len(root))
    if len(point.extra) or len(readings.groups) == 1:
        return np.full(len(root), max(round(total, 6), 1.0))
    parts = np.array([np.sum(root @ share * root, axis=1) for share in posterior.shares(point, weights)])
    parts /= np.maximum(parts.sum(axis=0), 1e-300)
    return 1 / np.maximum(guessed / np.maximum(freedoms, 1.0) @ parts**2, 1e-12)


def _undetermined_notes(fit: Fit) -> Iterator[str]:
    layout, named = fit.layout, set()
    for combination in combinations(layout, fit.parameters, fit.posterior):
        names = [layout.names[i] for i in np.flatnonzero(combination.gradient)]
        named.update(names)
        value = format_estimate(combination.value, float(fit.stderr_of(combination.gradient)))
        where = "" if combination.certain else "near the estimate "
        yield f"{_listed(names)} cannot be told apart; {where}only {combination.text} is determined: {value}"
    loose = fit.posterior.undetermined(np.eye(layout.size))
    rest = [name for i, name in enumerate(layout.names) if loose[i] and name not in named]
    rest += [layout.function_names[index] for index, where in layout.slices.items() if loose[where.start]]
    if rest:
        yield f"the data do not determine {_listed(rest)}: other values fit them equally well"


def _estimate_notes(fit: Fit) -> Iterator[str]:
    if (fit.freedoms == 0).any():
        yield "no readings are left over to estimate the noise; state it with +- to get standard errors"
    for name, estimate in fit.estimates.items():
        value, low, high = estimate.value, estimate.low, estimate.high
        if estimate.at_bound:
            side, bound = ("lower", low) if value - low < high - value else ("upper", high)
            yield f"{name} ended on its {side} bound, {bound:g}; the data may prefer a value beyond it"
        elif low == 0 and value < estimate.stderr < math.inf:
            yield f"{name} is poorly determined: its standard error exceeds its value; a profile interval says more"


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
