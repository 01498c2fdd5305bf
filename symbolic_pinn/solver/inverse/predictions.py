"""What solved fields predict for the readings, with the Jacobian by the parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from symbolic_pinn.inference import Fit
from symbolic_pinn.solver.evaluation import Reader
from symbolic_pinn.solver.kernels import Kernel, ParameterValues
from symbolic_pinn.solver.result import NearbySolve, SolvedFields
from symbolic_pinn.solver.spectral.scheme import Approximation
from symbolic_pinn.symbolic.model import Observation

Shifts = Mapping[int, tuple[NearbySolve, NearbySolve]]


class Predictor:
    """Reads each of each observation's `outputs` at its points, as `inference.fit` takes them."""

    def __init__(self, observations: Sequence[Observation], tol: float) -> None:
        self.observations, self.tol = observations, tol
        self._kernels: list[Kernel] = []

    def __call__(self, run: Approximation, slopes: bool = True) -> tuple[np.ndarray, np.ndarray]:
        return self.of(run.fields(), run.setting, slopes)

    def with_jumps(
        self, fields: SolvedFields, setting: ParameterValues, shifted: Shifts
    ) -> tuple[np.ndarray, np.ndarray]:
        """An unknown that moves a jump gets its column from a finite difference, since sensitivities miss it."""
        values, jacobian = self.of(fields, setting)
        for entry, sides in shifted.items():
            below, above = (self.of(side.fields, setting.at(side.parameters), False)[0] for side in sides)
            jacobian[:, entry] = (above - below) / (sides[1].parameters - sides[0].parameters)[entry]
        return values, jacobian

    def of(self, fields: SolvedFields, setting: ParameterValues, slopes: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The values, and with `slopes` their Jacobian."""
        reader, observations = Reader(fields, setting, self.tol), self.observations
        self._kernels = self._kernels or [reader.kernel(each.outputs) for each in observations]
        blocks = (reader.run(k, each.points, slopes) for k, each in zip(self._kernels, observations, strict=True))
        rows = [output for block in blocks for output in block.transpose(1, 0, 2)]
        table = np.concatenate(rows) if rows else np.zeros((0, 1 + setting.layout.size))
        return table[:, 0], table[:, 1 : 1 + setting.layout.size]


def noise_of(observations: Sequence[Observation], fit: Fit) -> np.ndarray:
    """Each reading's noise, as stated or as the fit estimated it."""
    return np.concatenate(
        [np.full(len(o.values), fit.noise[o.label]) if o.sigma is None else o.sigma for o in observations]
    )


def drift(before: np.ndarray, fit: Fit, tol: float, share: float = 0.04) -> float:
    """How far the scalar estimates moved, as a multiple of what is negligible beside their errors or the tolerance."""
    moves = [
        abs(estimate.value - old) / max(share * estimate.stderr, 3 * tol * max(abs(old), 1e-3 * size), 1e-300)
        for estimate, old, size in zip(fit.estimates.values(), before, fit.layout.magnitudes, strict=False)
        if estimate.identifiable
    ]
    return max(moves, default=0.0)
