"""What a run predicts for the readings, and how that moves with the parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symbolic_pinn.inference import Fit
from symbolic_pinn.solver.evaluation import Reader
from symbolic_pinn.solver.kernels import Kernel
from symbolic_pinn.solver.spectral.scheme import Approximation
from symbolic_pinn.symbolic.model import Observation


class Predictor:
    def __init__(self, observations: Sequence[Observation], tol: float) -> None:
        self.observations, self.tol = observations, tol
        self._kernels: list[Kernel] = []

    def __call__(self, run: Approximation, slopes: bool = True) -> tuple[np.ndarray, np.ndarray]:
        setting = run.setting
        reader, observations = Reader(run.fields(), setting, self.tol), self.observations
        self._kernels = self._kernels or [reader.kernel([each.expr]) for each in observations]
        rows = [reader.run(k, each.points, slopes)[:, 0] for k, each in zip(self._kernels, observations, strict=True)]
        table = np.concatenate(rows) if rows else np.zeros((0, 1 + setting.layout.size))
        return table[:, 0], table[:, 1:]


def drift(before: np.ndarray, fit: Fit, tol: float, share: float = 0.04) -> float:
    """How far the scalar estimates moved, as a multiple of what is negligible beside their errors or the tolerance."""
    moves = [
        abs(estimate.value - old) / max(share * estimate.stderr, 3 * tol * max(abs(old), 1e-3 * size), 1e-300)
        for estimate, old, size in zip(fit.estimates.values(), before, fit.layout.magnitudes, strict=False)
        if estimate.identifiable
    ]
    return max(moves, default=0.0)
