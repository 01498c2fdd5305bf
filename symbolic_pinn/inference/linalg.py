"""Least-squares algebra on dense and sparse matrices, indifferent to the units of their columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

Matrix = Any  # a NumPy array, or a SciPy sparse array

# A singular value of a matrix with unit columns is 0 if it is at the level of round-off, or if it could be a Jacobian's
# error and lies far below the one before. The spectrum of a sloppy model goes as low, but has no such gap.
ROUND_OFF, DEPENDENT, _GAP = 1e-10, 1e-5, 1e3


def is_sparse(matrix: Matrix) -> bool:
    return not isinstance(matrix, np.ndarray)


def dense(matrix: Matrix) -> np.ndarray:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def norms(matrix: Matrix, axis: int) -> np.ndarray:
    return np.sqrt((matrix * matrix).sum(axis=axis))


def column_norms(matrix: Matrix) -> np.ndarray:
    """Lengths of the columns, with 1 in place of 0."""
    lengths = norms(matrix, 0)
    return np.where(lengths > 0, lengths, 1.0)


def stack(parts: Sequence[Matrix]) -> Matrix:
    if not any(map(is_sparse, parts)):
        return np.vstack(parts)
    from scipy import sparse  # slow to import, and only several experiments need it

    return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")


def diagonal(entries: np.ndarray, like: Matrix) -> Matrix:
    """A diagonal matrix that is sparse if `like` is."""
    if not is_sparse(like):
        return np.diag(entries)
    from scipy import sparse

    return sparse.diags_array(entries, format="csr")


def compress(matrix: np.ndarray) -> np.ndarray:
    """A triangular R with RᵀR = AᵀA, and no more rows than columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def solve_least_squares(matrix: Matrix, target: np.ndarray) -> np.ndarray:
    """The x that minimises |A x - b|, for A of full column rank."""
    scales = column_norms(matrix)
    unit = matrix * (1 / scales)
    if not is_sparse(matrix):
        return np.asarray(np.linalg.lstsq(unit, target, rcond=None)[0] / scales)
    from scipy.sparse.linalg import spsolve

    normal = unit.T @ unit + diagonal(np.full(len(scales), 1e-14), matrix)
    return np.asarray(spsolve(normal.tocsc(), unit.T @ target, permc_spec="MMD_AT_PLUS_A") / scales)


def rank(values: np.ndarray) -> int:
    """How many of the singular values of a matrix with unit columns count."""
    before = np.concatenate([[1.0], values[:-1]])
    zero = (values < ROUND_OFF) | ((values < DEPENDENT) & (values * _GAP < before))
    return int(zero.argmax()) if zero.any() else len(values)


def null_space(matrix: np.ndarray) -> np.ndarray:
    """Directions that the matrix ignores; they are orthonormal once multiplied by `column_norms`."""
    scales = column_norms(matrix)
    _, values, right = np.linalg.svd(compress(matrix / scales))
    return right[rank(values) :].T / scales[:, None]


def complement(directions: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what is perpendicular to the columns."""
    return np.linalg.qr(directions / column_norms(directions), mode="complete")[0][:, directions.shape[1] :]


def covariance_root(matrix: np.ndarray, null: np.ndarray) -> np.ndarray:
    """L such that L Lᵀ inverts AᵀA on all but the directions `null`."""
    scales = column_norms(matrix)
    regular = not null.size and len(matrix) >= len(scales)
    if regular and (abs(np.diag(factor := compress(matrix / scales))) > 1e-14).all():
        return np.asarray(np.linalg.inv(factor) / scales[:, None])
    basis = complement(null * scales[:, None])
    _, values, right = np.linalg.svd((matrix / scales) @ basis, full_matrices=False)
    return basis @ right.T / np.maximum(values, 1e-16) / scales[:, None]


def arrow_root(matrix: Matrix, shared: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """The sparse `covariance_root` and the `null_space` of a block-arrow matrix, at a cost linear in its blocks.

    Each block of columns that are not `shared` is eliminated, which leaves the Schur complement of the shared ones.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    scales = column_norms(matrix)
    unit = sparse.csc_array(matrix * (1 / scales))
    unit.eliminate_zeros()
    local, border = unit[:, np.flatnonzero(~shared)], unit[:, np.flatnonzero(shared)].toarray()
    labels = connected_components(abs(local).T @ abs(local), directed=False)[1]
    order = np.argsort(labels, kind="stable")
    roots, nulls, couplings = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()
    for columns in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        block = local[:, columns]
        rows, inverse = np.unique(block.indices, return_inverse=True)
        entries = np.zeros((len(rows), len(columns)))
        entries[inverse, np.repeat(np.arange(len(columns)), np.diff(block.indptr))] = block.data
        root, null = _inverse_and_null(entries)
        seen = (entries @ root).T @ border[rows]
        border[rows] -= entries @ root @ seen
        roots.append(root)
        nulls.append(null)
        couplings.append(-root @ seen)
    root, null = _inverse_and_null(border)
    follow = np.vstack([*couplings, np.eye(border.shape[1])])  # how all columns move with the shared ones
    back = np.argsort(np.concatenate([np.flatnonzero(~shared)[order], np.flatnonzero(shared)]))

    def joined(blocks: list[np.ndarray], last: np.ndarray) -> Matrix:
        own = sparse.block_diag([*map(sparse.coo_array, blocks), sparse.coo_array((border.shape[1], 0))])
        return sparse.csr_array(sparse.hstack([own, sparse.coo_array(follow @ last)]))[back]

    free = np.linalg.qr(joined(nulls, null).toarray())[0]
    return sparse.csr_array(joined(roots, root) * (1 / scales[:, None])), free / scales[:, None]


def _inverse_and_null(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, values, right = np.linalg.svd(compress(matrix))
    kept = rank(values)
    return right[:kept].T / values[:kept], right[kept:].T
