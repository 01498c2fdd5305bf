"""The stage equations of a linear system with constant coefficients, solved in a subspace that grows.

The pencil's responses to residuals span a rational Krylov space (Ruhe, 1984), in which a few dozen vectors hold a
whole run. So a step costs a few back-substitutions, and one factorisation serves steps of very different lengths.
"""

from __future__ import annotations

import math

import numpy as np

from symbolic_pinn.solver.spectral.linalg import deadline
from symbolic_pinn.solver.spectral.linalg.pencil import Pencil
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.stage_solvers import SAME_LENGTH, Diagonalised
from symbolic_pinn.solver.spectral.time.system import Iterative, StageSolver, Unknowns

_AHEAD = 4.0  # a shift suits a step this much longer than the present one, since steps mostly grow
_REACH = 12.0  # and serves steps within this ratio of that
_KEPT, _ADDED = 320, 100  # vectors: the most that a step may begin with, and that it may add
_ENTRIES = 5e6  # of the vectors that are kept, which limits long ones further
_NOTABLE = 0.03  # of the error's largest direction: smaller ones wait for a later iteration
_PATIENCE, _ROUNDING = 6, 1e-7  # an error below this share that has not halved in so many iterations is rounding
_ACCURACY = 1e-6  # relative, where no tolerance is given


class Subspace(Iterative):
    """Every field has the pencil's own order in time, so its last term is a mass matrix.

    Waves that travel need ever new vectors. So exact factors take over once equal steps have spent `exact_cost`
    iterations.
    """

    exact, disposable, cost = True, False, 0.0

    def __init__(
        self, pencil: Pencil, unknowns: Unknowns, tableau: Tableau, length: float, exact_cost: float = math.inf
    ) -> None:
        self._pencil, self._tableau, self._exact_cost, self._length = pencil, tableau, exact_cost, 0.0
        self._weights = np.sqrt(unknowns.share) / pencil.sizes
        fields = np.equal.outer(unknowns.field, np.unique(unknowns.field)).astype(float)
        masses = pencil.times(pencil.order, np.ones(len(fields))) @ fields
        self._to_test = 1 / (masses @ fields.T) / pencil.sizes**2  # which keeps a symmetric pencil symmetric
        self._basis, self._images = np.zeros((0, len(pencil.sizes))), np.zeros((pencil.order + 1, 0, len(pencil.sizes)))
        self._suited = np.inf
        self._forget()
        self.for_length(length)

    def for_length(self, length: float) -> StageSolver:
        if not math.isclose(length, self._length, rel_tol=SAME_LENGTH):
            self._length, self._spent = length, 0
        elif self._spent > self._exact_cost:
            self._spent = 0
            return Diagonalised(self._pencil.factorise, self._tableau, length, True, fallback=self)
        if not 1 / _REACH < length / self._suited < _REACH:
            vars(self).pop("_solve", None)  # frees the old factors first
            self._suited = length * _AHEAD
            self._solve = self._pencil.preconditioner(float(np.abs(self._tableau.eigenvalues).mean()) / self._suited)
        return self

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        if residual.ndim > 2:
            return np.array([*map(self, residual)])
        size = np.linalg.norm(self._solve(residual) * self._weights)
        return self.within(residual, self._weights / (_ACCURACY * size + 1e-300))

    def within(self, residual: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self._count > min(_KEPT, _ENTRIES / residual.shape[-1]):
            self._forget()
        tableau, most, sizes = self._tableau, self._count + _ADDED, list[float]()
        powers, orders = tableau.powers(self._length, self._pencil.order), np.arange(self._pencil.order + 1)
        shifts = (tableau.eigenvalues[:, None] / self._length) ** orders
        magnified = max(self._length / self._suited, 1.0) ** self._pencil.order
        while self._count < most:
            deadline.check()
            basis, images = self._basis[: self._count], self._images[:, : self._count]
            sides = tableau.to_eigen @ (residual * self._to_test @ basis.T)
            parts = np.linalg.solve(np.tensordot(shifts, self._matrices, 1), sides[..., None])[..., 0]
            reduced = (tableau.from_eigen @ parts).real
            change, errors = reduced @ basis, self._solve(residual - (powers @ reduced @ images).sum(axis=0))
            sizes.append(float(np.linalg.norm(errors * weights)))
            stalled = len(sizes) > _PATIENCE and sizes[-1] > sizes[-_PATIENCE] / 2
            if magnified * sizes[-1] <= 1 or (stalled and sizes[-1] < _ROUNDING * np.linalg.norm(change * weights)):
                return change + errors
            if not np.isfinite(sizes[-1]):
                break
            self._extend(errors)
            self._spent += 1
        self._forget()
        return np.full_like(residual, np.nan)  # so that a shorter step is tried

    def _forget(self) -> None:
        self._count, self._matrices = 0, np.zeros((self._pencil.order + 1, 0, 0))

    def _extend(self, errors: np.ndarray) -> None:
        """Adds the errors' main directions, orthonormal in the fields' norm."""
        old, squares = self._count, self._weights**2
        for _ in range(2):
            errors = errors - (errors * squares @ self._basis[:old].T) @ self._basis[:old]
        values, vectors = np.linalg.eigh(errors * squares @ errors.T)
        notable = values >= _NOTABLE**2 * values[-1]
        added = (vectors[:, notable] / np.sqrt(values[notable])).T @ errors
        self._count = new = old + max(len(added), 1)
        if new > len(self._basis):
            self._basis, self._images = (
                np.concatenate([each[..., :old, :], np.zeros((*each.shape[:-2], 2 * new - old, len(squares)))], axis=-2)
                for each in (self._basis, self._images)
            )
        self._basis[old:new], self._images[:, old:new] = (
            added,
            [self._pencil.times(k, added) for k in range(len(self._images))],
        )
        matrices = np.pad(self._matrices, [(0, 0), (0, new - old), (0, new - old)])
        matrices[:, old:] = added * self._to_test @ self._images[:, :new].mT
        matrices[:, :old, old:] = self._basis[:old] @ (self._images[:, old:new] * self._to_test).mT
        self._matrices = matrices
