"""The compared problems, their true answers and the one measure of error. NumPy only: the peers import this too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
DIFFUSIVITY = 0.1
VISCOSITY = 0.01 / np.pi
FORCING = 1 - 17 * np.pi**2
_TEST_POINTS = 10_000


def decaying_mode(x: np.ndarray, t: np.ndarray, kappa: float = DIFFUSIVITY) -> np.ndarray:
    return np.exp(-kappa * np.pi**2 * t) * np.sin(np.pi * x)


def standing_wave(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sin(np.pi * x) * np.sin(4 * np.pi * y)


def cole_hopf(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Burgers' solution: the mean of the initial speed under the heat kernel, tilted by the initial potential.

    The integrand is smooth and dies like a Gaussian, so equal weights on an even grid are accurate to round-off.
    """
    offsets = np.linspace(-12, 12, 241)
    origins = x[:, None] + 2 * np.sqrt(VISCOSITY * t)[:, None] * offsets
    exponent = -(offsets**2) - np.cos(np.pi * origins) / (2 * np.pi * VISCOSITY)
    weights = np.exp(exponent - exponent.max(axis=1, keepdims=True))
    return np.average(-np.sin(np.pi * origins), weights=weights, axis=1)


def readings() -> np.ndarray:
    """The rod's (x, t, u) rows."""
    return np.loadtxt(ROOT / "examples" / "readings.csv", delimiter=",", skiprows=1)


@cache
def best_kappa() -> tuple[float, float]:
    """The least-squares fit of the closed form to the rod's readings, and its standard error."""
    x, t, u = readings().T
    kappa = DIFFUSIVITY
    for _ in range(20):
        fitted = decaying_mode(x, t, kappa)
        slope = -(np.pi**2) * t * fitted
        kappa += slope @ (u - fitted) / (slope @ slope)
    return kappa, float(np.sqrt(np.sum((u - fitted) ** 2) / (len(u) - 1) / (slope @ slope)))


@dataclass(frozen=True)
class Case:
    """Points are (x, t) or (x, y). `truth` is None where the answer is kappa and not a field."""

    title: str
    path: Path
    low: tuple[float, float]
    levels: tuple[float, ...]
    truth: Callable[[np.ndarray, np.ndarray], np.ndarray] | None
    high: tuple[float, float] = (1.0, 1.0)

    @cached_property
    def points(self) -> np.ndarray:
        return np.random.default_rng(2024).uniform(self.low, self.high, (_TEST_POINTS, 2))

    @cached_property
    def values(self) -> np.ndarray:
        return self.truth(*self.points.T)

    def error(self, answer: np.ndarray | float) -> float:
        """The relative L2 error of values at `points`, or kappa's distance from the best fit in standard errors."""
        if self.truth is None:
            kappa, stderr = best_kappa()
            return abs(np.asarray(answer).item() - kappa) / stderr
        return float(np.linalg.norm(np.ravel(answer) - self.values) / np.linalg.norm(self.values))


_PROBLEMS, _EXAMPLES = ROOT / "benchmarks" / "problems", ROOT / "examples"
CASES = {
    "heat": Case("heat", _PROBLEMS / "heat.pde", (0.0, 0.0), (1e-6,), decaying_mode),
    "helmholtz": Case("Helmholtz (1, 4)", _PROBLEMS / "helmholtz.pde", (-1.0, -1.0), (1e-5,), standing_wave),
    "burgers": Case("Burgers", _EXAMPLES / "burgers.pde", (-1.0, 0.0), (1e-3, 1e-4), cole_hopf),
    "rod": Case("the rod's kappa", _EXAMPLES / "rod.pde", (0.0, 0.0), (0.1,), None),
}
