"""The fast diagonalisation method (Lynch, Rice and Thomas, 1964): inverting a sum of operators along single axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.tensor.space import along_axes
from symbolic_pinn.solver.spectral.time.radau import Tableau

_SYMMETRIC = 1e-9  # the relative asymmetry that is rounding
_WORST_CONDITION = 1e10  # of the eigenvectors, which strong advection makes near parallel
_EXACT_CONDITION = 1e4  # up to which a solve needs no iterative refinement
_CONTRACTS = 0.8  # the factor on the error in one iteration, up to which a preconditioner is trusted
_MOST_SLOPE = (
    30.0  # times the inertia; the tableau's eigenvalues are near 6, so no correction is over 6 times too small
)

Transforms = list[list[np.ndarray | None]]


class Eigenbasis:
    """The eigenvectors of `matrices[field][axis]`, and the (fields, modes) eigenvalues of each field's sum."""

    def __init__(self, matrices: Sequence[Sequence[np.ndarray]]) -> None:
        found = [[_eigen(matrix) for matrix in own] for own in matrices]
        self._shape = (len(matrices), *map(len, matrices[0]))
        self._forward: Transforms = [[inverse for inverse, _, _, _ in own] for own in found]
        self._backward: Transforms = [[vectors for _, vectors, _, _ in own] for own in found]
        self.values = np.array([np.ravel(reduce(np.add.outer, [each[2] for each in own])) for own in found])
        condition = max(math.prod(each[3] for each in own) for own in found)
        if not condition < _WORST_CONDITION:
            raise Unsupported
        self._modal = all(matrix is None for own in self._backward for matrix in own)
        self.exact = condition < _EXACT_CONDITION

    def solve(self, sides: np.ndarray, divide: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The real part of a diagonal operator's action, on right-hand sides along the last axis."""
        parts = divide(forward := self._transformed(sides, self._forward))
        return self._transformed(parts if np.iscomplexobj(forward) else parts.real.copy(), self._backward).real

    def _transformed(self, array: np.ndarray, matrices: Transforms) -> np.ndarray:
        if self._modal:
            return array
        parts = [along_axes(array.reshape(-1, *self._shape)[:, field], own) for field, own in enumerate(matrices)]
        return (np.stack(parts, axis=1) if len(parts) > 1 else parts[0]).reshape(array.shape)


class SeparablePencil:
    """The sum of shift^k J_k, where a field's J_k is its entry of `masses[k]`, and J_0 has the axes' matrices too.

    `omitted` bounds the (fields, fields) pointwise slopes that it leaves to an iteration.
    """

    def __init__(self, basis: Eigenbasis, masses: np.ndarray, omitted: np.ndarray) -> None:
        self.basis, self._masses, self._omitted = basis, masses, omitted

    def _inertia(self, length: float) -> np.ndarray:
        return abs(length) ** -np.arange(1.0, len(self._masses)) @ np.abs(self._masses[1:])

    def stiffness(self, length: float) -> float:
        """The omitted slopes over the inertia in a step of this length; 0 if the part that is kept outweighs them."""
        if not self._omitted.any():
            return 0.0
        signs, inertia = np.sign(length ** -np.arange(1.0, len(self._masses)) @ self._masses[1:]), self._inertia(length)
        least = ((self.basis.values.real + self._masses[0, :, None]) * signs[:, None]).min(axis=1).clip(min=0)
        ratios = self._omitted / np.array([inertia + least, inertia])[..., None]
        contraction, stiffness = np.abs(np.linalg.eigvals(ratios)).max(axis=1)
        return float(stiffness) if contraction > _CONTRACTS else 0.0

    def for_step(self, length: float) -> SeparablePencil:
        """A stiff slope that the omitted ones may cancel is capped, or a slow mode would look converged at once."""
        cap = _MOST_SLOPE * self._inertia(length)
        if (np.abs(self._masses[0]) <= cap).all() or not self.stiffness(length):
            return self
        return SeparablePencil(
            self.basis, np.vstack([self._masses[0].clip(-cap, cap), self._masses[1:]]), self._omitted
        )

    def inverses(self, shifts: np.ndarray) -> np.ndarray:
        """(shifts, size) reciprocals of the eigenvalues."""
        sums = self.basis.values + (shifts[:, None] ** np.arange(len(self._masses)) @ self._masses)[..., None]
        return np.reciprocal(sums, out=sums).reshape(len(shifts), -1)

    def preconditioner(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.factorise(0.0)

    def factorise(self, shift: float) -> Callable[[np.ndarray], np.ndarray]:
        inverse = self.inverses(np.array([shift]))[0]
        return lambda sides: self.basis.solve(sides, lambda parts: parts * inverse)


class SeparableStages:
    """The stage equations, decoupled by the eigenvectors of the axes and of the tableau."""

    disposable, cost = False, 0.0

    def __init__(self, pencil: SeparablePencil, tableau: Tableau, length: float, exact: bool) -> None:
        self._pencil, self._tableau, self.exact = pencil, tableau, exact and pencil.basis.exact
        self._inverses = pencil.inverses(tableau.eigenvalues / length)

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        return self._pencil.basis.solve(residual, self._divide)

    def _divide(self, parts: np.ndarray) -> np.ndarray:
        parts = self._tableau.to_eigen @ parts
        parts *= self._inverses
        return self._tableau.from_eigen @ parts

    def for_length(self, length: float) -> SeparableStages | None:
        return SeparableStages(self._pencil, self._tableau, length, True) if self.exact else None


def is_diagonal(matrix: np.ndarray) -> bool:
    return bool(np.count_nonzero(matrix) == np.count_nonzero(np.diagonal(matrix)))


def _eigen(matrix: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None, np.ndarray, float]:
    """The matrices to and from the eigenvectors, unless those are the modes; the eigenvalues; and the condition."""
    if not np.isfinite(matrix).all():
        raise Unsupported
    if is_diagonal(matrix):
        return None, None, np.diagonal(matrix), 1.0
    if np.abs(matrix - matrix.T).max() <= _SYMMETRIC * np.abs(matrix).max():
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        return vectors.T, vectors, values, 1.0
    values, vectors = np.linalg.eig(matrix)
    condition = float(np.linalg.cond(vectors))
    return np.linalg.inv(vectors) if condition < _WORST_CONDITION else None, vectors, values, condition
