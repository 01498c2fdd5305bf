"""Noise levels over their degrees of freedom, as in restricted maximum likelihood."""

from __future__ import annotations

import numpy as np

from symbolic_pinn.inference.covariance import Posterior
from symbolic_pinn.inference.likelihood import Point, Readings, Weights
from symbolic_pinn.inference.linalg import norms
from symbolic_pinn.inference.prior import choose_prior


def freedoms(readings: Readings, point: Point, weights: Weights, posterior: Posterior, used: float = 0.0) -> np.ndarray:
    """Each group's residual degrees of freedom. `used` more are shared out by the groups' sizes.

    The unknowns of a noise take none, just as an estimated level takes none.
    """
    leverages = posterior.leverages(point, weights)
    if (scored := readings.fitted & ~readings.has_level).any():
        effects = sum(
            norms(point.prediction[1][g.rows[0]], 0) for g in readings.groups if g.observation.role != "prior"
        )
        own = np.count_nonzero((effects == 0) & ~posterior.loose & readings.layout.flat)
        leverages[scored] *= max(1 - own / max(leverages[scored].sum(), 1e-9), 0.0)
    return np.maximum(readings.counts * (1 - used / max(readings.count, 1)) - leverages, 0.0)


def estimate_levels(readings: Readings, point: Point, freedoms: np.ndarray, floor: float) -> np.ndarray:
    """Each group's level: 1 where the noise is stated or has unknowns, and never below `floor` times its spread."""
    guessed, squares, spreads = readings.has_level, point.squares, point.spreads
    pooled = np.sum((squares / spreads**2)[guessed]) / max(freedoms[guessed].sum(), 1.0)
    # A group that the fit can match exactly would claim no noise, so it borrows the others' relative noise.
    borrowed = np.maximum(1 - freedoms, 0.0)
    variances = (squares + borrowed * pooled * spreads**2) / (freedoms + borrowed)
    return np.where(guessed, np.maximum(np.sqrt(variances), floor * spreads), 1.0)


def reweigh(readings: Readings, point: Point, weights: Weights, used: float = 0.0) -> Weights:
    """Noise levels and smoothness that suit the point, improved from `weights`."""
    functions = bool(readings.layout.bases)
    weights = Weights(weights.at(point).levels, weights.prior)
    if functions and not weights.prior.any():
        weights = _relevel(readings, point, weights, readings.counts)
        weights = Weights(weights.levels, choose_prior(readings, point, weights, readings.floor))
    for _ in range(3 if len(readings.groups) > 1 else 1):  # the groups' leverages depend on their levels
        left = freedoms(readings, point, weights, Posterior.at(readings, point, weights), used)
        weights = _relevel(readings, point, weights, left)
    return Weights(weights.levels, choose_prior(readings, point, weights, readings.floor)) if functions else weights


def _relevel(readings: Readings, point: Point, weights: Weights, freedoms: np.ndarray) -> Weights:
    """New levels. The prior follows a change common to all of them, which keeps the smoothing as it was."""
    levels = estimate_levels(readings, point, freedoms, readings.floor)
    ratios = (levels / weights.levels)[readings.measured]
    common = np.exp(np.mean(np.log(ratios))) if len(ratios) and readings.has_level[readings.measured].all() else 1.0
    return Weights(levels, weights.prior / common)
