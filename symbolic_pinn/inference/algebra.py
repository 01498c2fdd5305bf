"""Small dense least squares that is indifferent to units: null spaces, covariance roots and trust-region steps."""

from __future__ import annotations

import math

import numpy as np

# Columns of unit length count as dependent below this singular value. It lies above a Jacobian's errors (1e-6) and
# far below Arrhenius pairs measured over a few kelvin (1e-3).
DEPENDENT = 1e-5


def column_norms(matrix: np.ndarray) -> np.ndarray:
    """Lengths of the columns, with 1 in place of 0."""
    norms = np.linalg.norm(matrix, axis=0)
    return np.where(norms > 0, norms, 1.0)


def compress(matrix: np.ndarray) -> np.ndarray:
    """A triangular R with RᵀR = AᵀA, and no more rows than columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def null_space(matrix: np.ndarray) -> np.ndarray:
    """Directions that the matrix ignores; they are orthonormal once multiplied by `column_norms`."""
    norms = column_norms(matrix)
    _, values, right = np.linalg.svd(compress(matrix / norms))
    return right[np.count_nonzero(values > DEPENDENT) :].T / norms[:, None]


def complement(directions: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what is perpendicular to the columns."""
    return np.linalg.qr(directions / column_norms(directions), mode="complete")[0][:, directions.shape[1] :]


def covariance_root(matrix: np.ndarray, null: np.ndarray) -> np.ndarray:
    """L such that L Lᵀ inverts AᵀA on all but the directions `null`."""
    norms = column_norms(matrix)
    basis = complement(null * norms[:, None])
    _, values, right = np.linalg.svd((matrix / norms) @ basis, full_matrices=False)
    return basis @ right.T / np.maximum(values, 1e-16) / norms[:, None]


def bounded_step(
    matrix: np.ndarray, offset: np.ndarray, radius: float, low: np.ndarray, high: np.ndarray, flat: np.ndarray
) -> np.ndarray:
    """Nearly minimises |A step + b| within a ball and a box, never along a null direction of the columns `flat`."""
    gradient = matrix.T @ offset
    free = (low < high) & ~((low >= 0) & (gradient > 0)) & ~((high <= 0) & (gradient < 0))
    step = np.zeros(len(low))
    while free.any():
        rest = offset + matrix[:, ~free] @ step[~free]
        target = step.copy()
        target[free] = _ball_step(matrix[:, free], rest, radius, flat[free])
        clipped = np.clip(target, low, high)
        outside = np.flatnonzero(clipped != target)
        if not len(outside):
            return target
        # Stopping at the first bound on the way keeps every pass downhill.
        shares = (clipped - step)[outside] / (target - step)[outside]
        first = outside[shares.argmin()]
        step += shares.min() * (target - step)
        step[first], free[first] = clipped[first], False
    return step


def _ball_step(matrix: np.ndarray, offset: np.ndarray, radius: float, flat: np.ndarray) -> np.ndarray:
    ignored = null_space(matrix[:, flat])
    null = np.zeros((len(flat), ignored.shape[1]))
    null[flat] = ignored
    basis = complement(null)
    left, values, right = np.linalg.svd(matrix @ basis, full_matrices=False)
    kept = values > 1e-15 * values.max(initial=0.0) + 1e-60
    values, pull = values[kept], -(left.T @ offset)[kept]
    damping = 0.0
    for _ in range(50):  # Newton's method on 1/length (Moré and Sorensen), which converges from below
        step = values * pull / (values**2 + damping)
        length = math.sqrt(step @ step)
        if length <= 1.05 * radius:
            break
        damping += (length / radius - 1) / np.sum((step / length) ** 2 / (values**2 + damping))
    return basis @ (right[kept].T @ step)
