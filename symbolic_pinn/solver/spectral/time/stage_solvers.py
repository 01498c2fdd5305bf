"""Linear solvers for the stage equations, sum over k of (derivative/length)^k ⊗ J_k."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from symbolic_pinn.solver.spectral.linalg.dense import DenseLU
from symbolic_pinn.solver.spectral.linalg.pencil import Pencil
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.system import StageSolver

# Solves with the matrix sum of shift^k * J_k, for right-hand sides along the last axis.
Factors = Callable[[np.ndarray], np.ndarray]
Factorise = Callable[[complex], Factors]

_AHEAD = 1.5  # a real shift suits a step this much longer than the present one, since steps mostly grow
_WIDEST = 12.0  # and serves steps within this ratio of that, if it is dear
SAME_LENGTH = 1e-9  # lengths this close differ by rounding alone


class Coupled:
    """One LU over all stages, with each stage's own (orders + 1, stages, size, size) Jacobians: Newton's method."""

    exact = disposable = True
    cost = 0.0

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
        return (
            self if math.isclose(length, own, rel_tol=SAME_LENGTH) else Coupled(jacobians, tableau, length, sizes, True)
        )


class Diagonalised:
    """One Jacobian for all stages, which the tableau's eigenvectors then decouple (Butcher, 1976).

    It is `exact` only if the Jacobian is `constant`. Other lengths go to `fallback`, if there is one.
    """

    disposable = False

    def __init__(
        self,
        factorise: Factorise,
        tableau: Tableau,
        length: float,
        constant: bool,
        cost: float = 3.0,
        fallback: StageSolver | None = None,
    ) -> None:
        self._factorise, self._tableau, self._length, self.exact = factorise, tableau, length, constant
        self.cost, self._fallback = cost, fallback
        shifts = tableau.eigenvalues / length
        self._factors = [(factorise(shift if shift.imag else shift.real), not shift.imag) for shift in shifts.tolist()]

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        parts = self._tableau.to_eigen @ residual
        for index, (factors, real) in enumerate(self._factors):
            parts[..., index, :] = factors(parts[..., index, :].real if real else parts[..., index, :])
        return (self._tableau.from_eigen @ parts).real

    def for_length(self, length: float) -> StageSolver | None:
        if math.isclose(length, self._length, rel_tol=SAME_LENGTH):
            return self
        if self._fallback:
            return self._fallback.for_length(length)
        return Diagonalised(self._factorise, self._tableau, length, True, self.cost) if self.exact else None


class RealShift:
    """One real factorisation for all stages and for a wide range of step lengths (Jay and Braconnier, 1999).

    With H the pencil at the shift g, the inverse at an eigenvalue z is about inv(H) @ pencil(g²/z) @ inv(H), which is
    exact for the stiffest and the slowest modes alike. `exact_fits` allows a change to exact factors, once equal steps
    have spent as much on iterations as those cost.
    """

    exact = disposable = False

    def __init__(
        self, pencil: Pencil, tableau: Tableau, length: float, constant: bool, cost: float, exact_fits: bool
    ) -> None:
        self._pencil, self._tableau, self._constant, self.cost, self._exact_fits = (
            pencil,
            tableau,
            constant,
            cost,
            exact_fits,
        )
        self._radius = float(np.abs(tableau.eigenvalues).mean())
        self._factorise(length)
        self._set(length)

    def _factorise(self, length: float) -> None:
        self._suited = length * _AHEAD
        self._factors = self._pencil.preconditioner(self._radius / self._suited)

    def _set(self, length: float) -> None:
        shift, self._length, self._uses = self._radius / self._suited, length, 0
        mirrored, identity = shift**2 * length * self._tableau.integral, np.eye(self._tableau.stages)
        self._mixing = [
            np.linalg.matrix_power(mirrored, k) - shift**k * identity for k in range(1, self._pencil.order + 1)
        ]

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        self._uses += 1
        first = self._factors(residual)
        terms = (self._pencil.times(k, mixing @ first) for k, mixing in enumerate(self._mixing, 1))
        return first + self._factors(sum(terms, np.zeros_like(first)))

    def for_length(self, length: float) -> StageSolver | None:
        if math.isclose(length, self._length, rel_tol=SAME_LENGTH):
            if self._constant and self._exact_fits and self._uses > self._tableau.stages * self.cost:
                return Diagonalised(self._pencil.factorise, self._tableau, length, True, self.cost, fallback=self)
            return self
        reach = min(1.5 + self.cost / 4, _WIDEST) ** (1 / self._pencil.order)
        if not 1 / reach < length / self._suited < reach:
            if not self._constant:
                return None
            self._factorise(length)
        self._set(length)
        return self
