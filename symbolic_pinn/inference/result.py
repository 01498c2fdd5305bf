"""The result of a fit: estimates, their uncertainty, and what a reader should be warned of."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symbolic_pinn.errors import UsageError
from symbolic_pinn.inference.formatting import format_estimate
from symbolic_pinn.inference.posterior import Posterior
from symbolic_pinn.ir.unknowns import ParameterVector


def quantile(level: float, freedom: float) -> float:
    """The half-width, in standard errors, of Student's two-sided interval."""
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise UsageError(f"the level {level!r} is not between 0 and 1", fix="for a 95% interval, pass 0.95")
    return float(stdtrit(min(max(freedom, 0.5), 1e9), (1 + level) / 2))


@dataclass(frozen=True)
class Estimate:
    """One scalar unknown. `freedom` belongs to its standard error, and is infinite where the noise was stated."""

    name: str
    value: float
    stderr: float
    identifiable: bool = True
    at_bound: bool = False
    freedom: float = math.inf
    low: float = -math.inf
    high: float = math.inf

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Student's interval, cut to the unknown's bounds."""
        half = quantile(level, self.freedom) * self.stderr
        return max(self.value - half, self.low), min(self.value + half, self.high)

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        if not self.identifiable:
            return "not determined by the data"
        return format_estimate(self.value, self.stderr) + (" (on its bound)" if self.at_bound else "")


@dataclass(frozen=True, eq=False)
class Fit:
    """`residuals` are predictions minus readings, and `freedom` is their degrees of freedom.

    `noise` is each label's standard deviation (the root mean square, where it is stated row by row).
    `prior * parameters` are the rows that the chosen smoothness adds to the residuals over their noise.
    `freedoms` belong to the scalars' standard errors; 0 means that the noise could not be estimated.
    """

    layout: ParameterVector
    parameters: np.ndarray
    settled: bool
    posterior: Posterior
    prior: np.ndarray
    residuals: np.ndarray
    noise: dict[str, float]
    freedom: float
    freedoms: np.ndarray
    notes: list[str]
    rival: str = ""  # the note, among `notes`, on a separate minimum that is as good

    def with_rival(self, note: str) -> Fit:
        """Only a fit that searches can find a rival; this hands its note on to a refinement."""
        return replace(self, notes=[note, *self.notes], rival=note) if note else self

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        estimates = {}
        for i, unknown in enumerate(self.layout.unknowns):
            value, gradient = float(self.parameters[i]), np.eye(1, self.layout.size, i)[0]
            estimates[unknown.name] = Estimate(
                unknown.name,
                value,
                float(self.stderr_of(gradient)),
                identifiable=not self.posterior.undetermined(gradient),
                at_bound=bool(on_bounds(self.layout, self.parameters, self.posterior)[i]),
                freedom=float(self.freedoms[i]),
                low=unknown.low,
                high=unknown.high,
            )
        return estimates

    def stderr_of(self, gradient: np.ndarray) -> np.ndarray:
        """Standard errors of quantities with these (..., size) gradients; infinite for those left undetermined."""
        gradient = np.asarray(gradient, dtype=float)
        stderr = self.posterior.stderr(gradient)
        # Where a quantity is fixed, as on a boundary, its gradient is round-off and has no meaningful direction.
        reach = np.linalg.norm(gradient * self.posterior.units, axis=-1)
        stderr = np.where(np.isinf(stderr) & (reach < 1e-7 * reach.max(initial=0.0)), 0.0, stderr)
        return np.where(stderr > 0, np.inf, stderr) if (self.freedoms == 0).any() else stderr

    @cached_property
    def _loose(self) -> np.ndarray:
        """Rows of the null space, for the undetermined parameters only."""
        return self.posterior.null * self.posterior.undetermined(np.eye(self.layout.size))[:, None]

    @cached_property
    def covariance(self) -> np.ndarray:
        """Infinite between parameters that an undetermined direction moves together."""
        tied = _cosines(self._loose)
        return np.where(abs(tied) > 1e-3, np.copysign(np.inf, tied), self.posterior.root @ self.posterior.root.T)

    @cached_property
    def correlation(self) -> np.ndarray:
        loose = self._loose.any(axis=1, keepdims=True)
        matrix = _cosines(self._loose) + _cosines(self.posterior.root * ~loose)
        np.fill_diagonal(matrix, 1.0)
        return matrix

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("parameters", "prior", "residuals", "freedoms")}
        return {name: np.ascontiguousarray(array) for name, array in (arrays | vars(self.posterior)).items()}

    def metadata(self) -> dict[str, Any]:
        return {"settled": self.settled, "noise": self.noise, "freedom": self.freedom, "notes": self.notes}

    @classmethod
    def restore(cls, layout: ParameterVector, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> Fit:
        return cls(
            layout,
            arrays["parameters"],
            bool(metadata["settled"]),
            Posterior(arrays["root"], arrays["null"], arrays["units"]),
            arrays["prior"],
            arrays["residuals"],
            dict(metadata["noise"]),
            float(metadata["freedom"]),
            arrays["freedoms"],
            list(metadata["notes"]),
        )


def on_bounds(layout: ParameterVector, p: np.ndarray, posterior: Posterior) -> np.ndarray:
    """Which parameters lie on a bound, to within a sliver of their standard error and of their effect."""
    sliver = 1e-3 * np.minimum(np.linalg.norm(posterior.root, axis=1), posterior.units)
    return np.minimum(p - layout.low, layout.high - p) <= sliver


def _cosines(rows: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = rows / np.where(norms > 0, norms, 1.0)
    return np.clip(rows @ rows.T, -1, 1)
