"""A linear solver for the stage equations of a PDE whose memory reaches into the step itself."""

from __future__ import annotations

import math

import numpy as np

from symbolic_pinn.solver.spectral.linalg.pencil import Pencil
from symbolic_pinn.solver.spectral.time.system import StageSolver

_DIAGONAL = 1e-9  # of a matrix's size
_SAME = 1e-9  # lengths this close differ by rounding alone
_SINGULAR = 1e8  # the condition of eigenvectors that decouple nothing


class Decoupled:
    """Solves sum of rows[k] ⊗ J_k in the eigenvectors of the one of `rows` that diagonalises the others best.

    That is exact for a fractional derivative alone, and otherwise a preconditioner.
    """

    disposable = False

    def __init__(self, pencil: Pencil, rows: np.ndarray, length: float, constant: bool, cost: float) -> None:
        self._length, self.cost = length, cost
        parts = zip(pencil.blocks, pencil.columns, pencil.rows, strict=True)
        used = [k for k, own in enumerate(parts) if k and rows[k].any() and any(each.any() for each in own)]
        # The leading operator is the one that grows fastest as the step shrinks.
        bases = (
            np.linalg.eig(rows[k]) for k in sorted(used or [0], key=lambda k: -np.linalg.norm(rows[k]) * (k in used))
        )
        values, vectors = next((pair for pair in bases if np.linalg.cond(pair[1]) < _SINGULAR), np.linalg.eig(rows[1]))
        inverse, kept = np.linalg.inv(vectors), values.imag >= 0
        matrices = inverse @ rows @ vectors
        factors = np.diagonal(matrices, axis1=1, axis2=2)
        rest = np.abs(matrices - factors[..., None] * np.eye(len(values))).max(axis=(1, 2))
        self.exact = constant and bool((rest <= _DIAGONAL * np.abs(factors).max(axis=1))[used].all())
        self._to, self._from = inverse[kept].astype(complex), vectors[:, kept] * np.where(values[kept].imag > 0, 2, 1)
        self._factors = [
            (
                pencil.weighted(own).factorise(1 + 0j) if value.imag else pencil.weighted(own.real).factorise(1.0),
                not value.imag,
            )
            for value, own in zip(values[kept], factors.T[kept], strict=True)
        ]

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        parts = self._to @ residual
        for index, (factors, real) in enumerate(self._factors):
            parts[..., index, :] = factors(parts[..., index, :].real if real else parts[..., index, :])
        return (self._from @ parts).real

    def for_length(self, length: float) -> StageSolver | None:
        return self if math.isclose(length, self._length, rel_tol=_SAME) else None
