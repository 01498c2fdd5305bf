"""What one slab is solved for, and what comes of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.least_squares.discretisation import Stage
from symbolic_pinn.solver.spectral.space.fields import Slab
from symbolic_pinn.solver.spectral.undefined import Undefined


@dataclass(frozen=True)
class Spread:
    """The running moments and range of each field."""

    volume: float = 0.0
    mean: np.ndarray | float = 0.0
    squares: np.ndarray | float = 0.0
    low: np.ndarray | float = math.inf
    high: np.ndarray | float = -math.inf

    def plus(self, values: np.ndarray, weights: np.ndarray) -> Spread:
        volume = float(weights.sum())
        mean, total = values @ weights / volume, self.volume + volume
        squares = (values - mean[:, None]) ** 2 @ weights + (mean - self.mean) ** 2 * (self.volume * volume / total)
        low, high = np.minimum(self.low, values.min(axis=1)), np.maximum(self.high, values.max(axis=1))
        return Spread(total, self.mean + (mean - self.mean) * (volume / total), self.squares + squares, low, high)

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(np.asarray(self.squares) / self.volume)


@dataclass(frozen=True)
class NewtonOptions:
    setting: ParameterValues
    target: float  # the score to reach
    steps: int = 40
    slopes: bool = False  # whether the sensitivities to the parameters are wanted

    # What earlier slabs left, and bounds on the scales that are measured from the fields.
    before: Slab | None = None
    spread: Spread = field(default_factory=Spread)
    scales: np.ndarray | None = None
    least: np.ndarray | float = 0.0
    most: np.ndarray | float = math.inf

    # For fields and parameters in one system.
    free: bool = False  # whether the parameters move too
    smoothing: np.ndarray | float = 0.0  # the weight that holds each parameter to zero
    prior: bool = False  # whether there are rows on the fields' slopes
    trust: np.ndarray | None = None  # the weight of each group of readings, then of the prior
    enough: float = 0.0  # a step that would lower the squared cost by less is the last


@dataclass(frozen=True)
class Solved:
    slab: Slab
    stage: Stage | None  # dropped once the slab is final, since it is large
    setting: ParameterValues
    misfits: np.ndarray  # each element's scaled residual
    importance: np.ndarray
    losses: dict[str, float]
    scales: np.ndarray
    local: np.ndarray  # each element's scales
    spread: Spread
    settled: bool
    smooth: bool  # whether every step was taken whole
    undefined: Undefined | None = None  # the first non-finite value that a trial step met

    # See indicators.py.
    slack: float = 0.0
    leak: float = 0.0
    backward: bool = False

    @property
    def score(self) -> float:
        return float(np.linalg.norm(self.misfits * self.importance))
