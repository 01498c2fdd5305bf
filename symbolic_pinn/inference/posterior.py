"""What a linearisation says about the parameters: the noise, the covariance and the directions left undetermined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from symbolic_pinn.inference.algebra import column_norms, compress, covariance_root, null_space
from symbolic_pinn.inference.readings import Point, Readings, Weights
from symbolic_pinn.inference.redundancy import INERT, LEAK, unpenalised
from symbolic_pinn.inference.smoothness import choose_prior
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic.model import Observation


@dataclass(frozen=True, eq=False)
class Posterior:
    """The covariance is `root @ root.T`, plus infinity along the columns of `null`.

    `units` are changes of equal effect on the predictions; `null / units` is orthonormal where they are not 0.
    """

    root: np.ndarray
    null: np.ndarray
    units: np.ndarray

    @classmethod
    def at(cls, layout: ParameterVector, readings: Readings, point: Point, weights: Weights) -> Posterior:
        # Dependence is judged with the groups on an equal footing, lest a very precise one hide the others.
        balanced = point.system(weights if len(point.extra) else readings.balanced(layout.size))[0]
        sizes = layout.sizes(point.p)
        signal = np.sqrt(readings.count) if not len(point.extra) else 1.0
        inert = layout.flat & (np.linalg.norm(balanced, axis=0) * sizes <= INERT * signal)
        balanced = np.where(inert, 0.0, balanced)
        directions = unpenalised(layout, point.p) * np.where(inert, sizes / signal, 1.0)[:, None]
        null = directions @ null_space(balanced @ directions)
        units = np.where(inert, sizes / signal, 1 / column_norms(balanced)) * layout.flat
        return cls(covariance_root(np.where(inert, 0.0, point.system(weights)[0]), null), null, units)

    def averaged(self, point: Point, choices: Sequence[Weights]) -> Posterior:
        """The mean squared error about `point`, over several choices of smoothness."""
        columns = []
        for weights in choices:
            matrix, offset = point.system(weights)
            root = covariance_root(matrix, self.null)
            columns += [root, root @ ((matrix @ root).T @ offset)]
        return replace(self, root=compress(np.column_stack(columns).T).T / np.sqrt(len(choices)))

    def undetermined(self, gradient: np.ndarray) -> np.ndarray:
        """Which of the quantities with these (..., size) gradients the data leave free."""
        leak = np.linalg.norm(gradient @ self.null, axis=-1)
        return np.asarray(leak > LEAK * np.linalg.norm(gradient * self.units, axis=-1))

    def stderr(self, gradient: np.ndarray) -> np.ndarray:
        return np.where(self.undetermined(gradient), np.inf, np.linalg.norm(gradient @ self.root, axis=-1))

    def shares(self, point: Point, weights: Weights) -> list[np.ndarray]:
        """For each group, its part of the information in the coordinates of `root`; the trace is its leverage."""
        parts = [f[:, :-1] @ self.root / level for f, level in zip(point.factors, weights.levels, strict=True)]
        return [part.T @ part for part in parts]

    def freedoms(self, readings: Readings, point: Point, weights: Weights, used: float = 0.0) -> np.ndarray:
        """Each group's residual degrees of freedom. `used` more are shared out by the groups' sizes."""
        leverages = np.array([np.trace(share) for share in self.shares(point, weights)])
        return np.maximum(readings.counts * (1 - used / max(readings.count, 1)) - leverages, 0.0)


def estimate_levels(readings: Readings, squares: np.ndarray, freedoms: np.ndarray, floor: float) -> np.ndarray:
    """Each group's noise in its units: 1 where stated, and never below `floor` times its spread."""
    guessed = ~readings.stated
    pooled = np.sum((squares / readings.spreads**2)[guessed]) / max(freedoms[guessed].sum(), 1.0)
    # A group that the fit can match exactly would claim no noise, so it borrows the others' relative noise.
    borrowed = np.maximum(1 - freedoms, 0.0)
    variances = (squares + borrowed * pooled * readings.spreads**2) / (freedoms + borrowed)
    return np.where(guessed, np.maximum(np.sqrt(variances), floor * readings.spreads), 1.0)


def noise_levels(observations: Sequence[Observation], residuals: np.ndarray, used_freedom: float = 0.0) -> np.ndarray:
    """The noise of each reading: as stated, or estimated for each label after a fit that used `used_freedom`."""
    readings = Readings.of(observations)
    squares = np.array([np.sum(group.in_units(residuals) ** 2) for group in readings.groups])
    freedoms = readings.counts * max(1 - used_freedom / max(readings.count, 1), 0.0)
    return readings.per_reading(estimate_levels(readings, squares, freedoms, 1e-12))


def reweigh(
    layout: ParameterVector, readings: Readings, point: Point, weights: Weights, tol: float, used: float = 0.0
) -> Weights:
    """Noise levels and smoothness that suit the point, improved from `weights`."""
    # A function would bend to follow the forward model's own error, so it is held further above that.
    floor = max(tol * (0.1 if layout.bases else 1e-3), 1e-14)
    if layout.bases and not weights.prior.any():
        weights = _relevel(readings, point, weights, readings.counts, floor)
        weights = Weights(weights.levels, choose_prior(layout, readings, point, weights, floor))
    for _ in range(3 if len(readings.groups) > 1 else 1):
        freedoms = Posterior.at(layout, readings, point, weights).freedoms(readings, point, weights, used)
        weights = _relevel(readings, point, weights, freedoms, floor)
    return Weights(weights.levels, choose_prior(layout, readings, point, weights, floor)) if layout.bases else weights


def _relevel(readings: Readings, point: Point, weights: Weights, freedoms: np.ndarray, floor: float) -> Weights:
    """New levels. The prior follows a change common to all of them, which keeps the smoothing as it was."""
    levels = estimate_levels(readings, point.squares, freedoms, floor)
    common = 1.0 if readings.stated.any() else np.exp(np.mean(np.log(levels / weights.levels)))
    return Weights(levels, weights.prior / common)
