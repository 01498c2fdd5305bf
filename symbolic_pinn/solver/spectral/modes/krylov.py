"""The eigenpairs of least real part of a pencil A + value*B, by shifting and inverting.

Small pencils are decomposed whole. Large ones use a restarted block Arnoldi method (Saad, "Numerical Methods for Large
Eigenvalue Problems", 2011), whose block holds all the wanted vectors, so that a repeated eigenvalue is found as often
as it occurs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

# The map x -> -(A + shift*B)^-1 B x on rows, whose eigenvalues are 1/(value - shift).
Inverse = Callable[[np.ndarray], np.ndarray]

_INFINITE = 1e-11  # of the largest: an eigenvalue of the inverse that stands for a constraint
_DEPTH = 4  # blocks in a Krylov space
_MOST_RESTARTS = 25
_NEXT = 0.02  # of its distance from the last wanted eigenvalue: the residual of the next
_DEPENDENT = 1e-13


class EigenPairs(NamedTuple):
    """Complex `values` in the order of their real parts, and a row of `vectors` for each."""

    values: np.ndarray
    vectors: np.ndarray
    settled: bool = True

    def take(self, rows: np.ndarray | slice) -> EigenPairs:
        return EigenPairs(self.values[rows], self.vectors[rows], self.settled)


def whole(inverse: Inverse, shift: float, size: int, dtype: type) -> EigenPairs:
    """All finite eigenvalues."""
    images = inverse(np.eye(size, dtype=dtype))
    if not np.isfinite(images).all():
        return EigenPairs(np.zeros(0, complex), np.zeros((0, size), complex), False)
    inverted, vectors = linalg.eig(images.T, check_finite=False)
    return _sorted(inverted, vectors.T, shift)


def nearest(inverse: Inverse, shift: float, block: np.ndarray, wanted: int, accuracy: float) -> EigenPairs:
    """The eigenpairs nearest to the shift, one for each row of `block`, of which `wanted` are accurate.

    The next is only as accurate as shows that it is none of those, since it may lie in a continuum.
    """
    count = len(block)
    for _ in range(_MOST_RESTARTS):
        basis, images = np.zeros((0, block.shape[1]), block.dtype), np.zeros((0, block.shape[1]), block.dtype)
        for _ in range(_DEPTH):
            if not len(block := _orthonormal(block, basis)):
                break
            basis, block = np.concatenate([basis, block]), inverse(block)
            images = np.concatenate([images, block])
            if not np.isfinite(block).all():
                return EigenPairs(np.zeros(0, complex), basis[:0], False)
        inverted, mixes = linalg.eig(basis.conj() @ images.T, check_finite=False)
        order = np.argsort(-np.abs(inverted))[:count]
        inverted, mixes = inverted[order], mixes[:, order].T
        vectors = mixes @ images / inverted[:, None]
        residuals, sizes = np.linalg.norm(vectors - mixes @ basis, axis=1), np.abs(inverted)
        gaps = sizes[min(wanted, len(sizes)) - 1 :][:1] / sizes[: wanted + 1] - 1
        allowed = np.maximum(accuracy, _NEXT * gaps * (np.arange(len(gaps)) == wanted))
        if settled := (residuals[: wanted + 1] <= allowed).all():
            break
        # Of a complex pair, the real and the imaginary part span the same plane.
        block = vectors if np.iscomplexobj(basis) else np.where(inverted.imag[:, None] < 0, vectors.imag, vectors.real)
    return _sorted(inverted, vectors, shift)._replace(settled=bool(settled))


def _orthonormal(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal rows for what the block adds to the basis."""
    block = block / (np.linalg.norm(block, axis=1, keepdims=True) + 1e-300)
    for least in (_DEPENDENT, 0.5):  # twice is enough (Giraud, Langou and Rozložník, 2005)
        block = block - (block @ basis.conj().T) @ basis
        if len(block):
            columns, triangle, _ = linalg.qr(block.T, mode="economic", pivoting=True, check_finite=False)
            block = columns.T[np.abs(np.diag(triangle)) > least]
    return block


def _sorted(inverted: np.ndarray, vectors: np.ndarray, shift: float) -> EigenPairs:
    finite = np.abs(inverted) > _INFINITE * np.abs(inverted).max(initial=0)
    values = shift + 1 / inverted[finite]
    order = np.lexsort((values.imag, values.real))
    return EigenPairs(values[order], vectors[finite][order].astype(complex))
