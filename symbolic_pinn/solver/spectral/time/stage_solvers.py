"""Linear solvers for the stage equations, sum over k of (derivative/length)^k ⊗ J_k."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from symbolic_pinn.solver.spectral.linalg.dense import DenseLU
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.system import StageSolver

# Solves with the matrix sum of shift^k * J_k, for right-hand sides along the last axis.
Factors = Callable[[np.ndarray], np.ndarray]
Factorise = Callable[[complex], Factors]

_SAME = 1e-9  # lengths this close differ by rounding alone


class Coupled:
    """One LU over all stages, with each stage's own (orders + 1, stages, size, size) Jacobians: Newton's method."""

    exact = disposable = True

    def __init__(
        self, jacobians: np.ndarray, tableau: Tableau, length: float, sizes: np.ndarray, constant: bool
    ) -> None:
        self._made = jacobians, tableau, length, sizes, constant
        powers, size = tableau.powers(length, len(jacobians) - 1), tableau.stages * len(sizes)
        matrix = (jacobians[:, :, :, None] * powers[:, :, None, :, None]).sum(axis=0).reshape(size, size)
        self._factors = DenseLU(matrix, np.tile(sizes, tableau.stages))

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        return self._factors(residual.reshape(*residual.shape[:-2], -1)).reshape(residual.shape)

    def for_length(self, length: float) -> StageSolver | None:
        jacobians, tableau, own, sizes, constant = self._made
        if not constant:
            return None
        return self if math.isclose(length, own, rel_tol=_SAME) else Coupled(jacobians, tableau, length, sizes, True)


class Diagonalised:
    """One Jacobian for all stages, which the tableau's eigenvectors then decouple (Butcher, 1976).

    It is `exact` only if the Jacobian is `constant`.
    """

    disposable = False

    def __init__(self, factorise: Factorise, tableau: Tableau, length: float, constant: bool) -> None:
        self._factorise, self._tableau, self._length, self.exact = factorise, tableau, length, constant
        shifts = tableau.eigenvalues / length
        self._factors = [(factorise(shift if shift.imag else shift.real), not shift.imag) for shift in shifts.tolist()]

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        parts = self._tableau.to_eigen @ residual
        for index, (factors, real) in enumerate(self._factors):
            parts[..., index, :] = factors(parts[..., index, :].real if real else parts[..., index, :])
        return (self._tableau.from_eigen @ parts).real

    def for_length(self, length: float) -> StageSolver | None:
        if math.isclose(length, self._length, rel_tol=_SAME):
            return self
        return Diagonalised(self._factorise, self._tableau, length, True) if self.exact else None
