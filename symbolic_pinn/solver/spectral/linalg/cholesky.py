"""The same elimination by Cholesky, several times cheaper on large fronts.

Normal equations square the condition number. Gauss-Newton's next step repairs a modest loss, an element that would lose
too much takes QR, and a front that fails raises LinAlgError. What is left of a front is the upper half of a symmetric
matrix.
"""

from itertools import pairwise

import numpy as np
from scipy.linalg import blas, lapack

from symbolic_pinn.solver.spectral.linalg.frontal_qr import Factor, Front, Parts, parted, triangle_of

# The condition number of an element's normal equations above which it takes QR. Links lose digits again, so allow less.
_WORST, _WORST_ALONE = 1e10, 1e14


class GramFactor(Factor):
    def _element(self, front: Front, matrix: np.ndarray, sides: np.ndarray, damping: np.ndarray) -> Parts:
        assert front.links is not None and front.signs is not None
        own, links = len(front.own), len(front.rest)
        worst = _WORST if links else _WORST_ALONE
        triangle, projected, unexplained = _cholesky(matrix, sides, damping, worst) or _qr(matrix, sides, damping)
        coupling = np.empty((own, links + self.sides), order="F")
        coupling[:, :links], coupling[:, links:] = matrix[front.links].T * front.signs, projected
        blas.dtrsm(1.0, triangle, coupling[:, :links], trans_a=1, overwrite_b=1)
        left = blas.dsyrk(-1.0, coupling, trans=1)
        left[np.arange(links), np.arange(links)] += 1.0
        order = np.argsort(front.links, kind="stable")
        shared = np.flatnonzero(np.diff(front.links[order]) == 0)  # a slot in the middle of a chain has two links
        left[order[shared], order[shared + 1]] -= 1.0
        left[:links, links:] += front.signs[:, None] * sides[front.links]
        left[links:, links:] = unexplained
        return triangle, coupling, left

    def _merge(self, front: Front, blocks: list[tuple[np.ndarray, np.ndarray]]) -> Parts:
        own, size = len(front.own), len(front.own) + len(front.rest)
        rest = size + self.sides - own
        triangle, coupling, left = (np.zeros(shape, order="F") for shape in ((own, own), (own, rest), (rest, rest)))
        for block, columns in blocks:
            _add_upper((triangle, coupling, left), block, np.append(columns, np.arange(size, size + self.sides)))
        if own:
            if lapack.dpotrf(triangle, overwrite_a=1, clean=0)[1]:
                raise np.linalg.LinAlgError("the links' normal equations are not positive definite")
            blas.dtrsm(1.0, triangle, coupling, trans_a=1, overwrite_b=1)
            blas.dsyrk(-1.0, coupling, 1.0, left, trans=1, overwrite_c=1)
        return triangle, coupling, left

    def _root(self, left: np.ndarray) -> np.ndarray:
        sizes = np.sqrt(np.maximum(np.abs(np.diag(left)), 1e-300))
        values, vectors = np.linalg.eigh(left / sizes / sizes[:, None], UPLO="U")
        return np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * sizes


def _cholesky(matrix: np.ndarray, sides: np.ndarray, damping: np.ndarray, worst: float) -> Parts | None:
    """The element's triangle, the sides projected on it, and the Gram matrix of what that leaves of them."""
    gram = blas.dsyrk(1.0, matrix.T)
    sizes = np.sqrt(np.diag(gram) + damping**2)
    np.fill_diagonal(gram, sizes**2)
    triangle, failed = lapack.dpotrf(gram, overwrite_a=1)
    if failed or lapack.dpocon(triangle / sizes, 1.0)[0] * worst < 1:
        return None
    projected = blas.dtrsm(1.0, triangle, blas.dgemm(1.0, matrix.T, sides), trans_a=1)
    return triangle, projected, sides.T @ sides - projected.T @ projected


def _qr(matrix: np.ndarray, sides: np.ndarray, damping: np.ndarray) -> Parts:
    dense = np.empty((len(matrix), len(damping) + sides.shape[1]), order="F")
    dense[:, : len(damping)], dense[:, len(damping) :] = matrix, sides
    triangle, projected, unexplained = parted(triangle_of(dense, damping), len(damping))
    return triangle, projected, unexplained.T @ unexplained


def _add_upper(parts: Parts, block: np.ndarray, columns: np.ndarray) -> None:
    """Adds the upper half of a symmetric block at other columns. They come in runs, and slices beat fancy indices."""
    own = len(parts[0])
    edges = [0, *(np.flatnonzero((np.diff(columns) != 1) | (columns[1:] == own)) + 1).tolist(), len(columns)]
    runs = [(slice(a, b), int(columns[a]), b - a) for a, b in pairwise(edges)]
    for index, (rows, top, height) in enumerate(runs):
        for source, side, width in runs[index:]:
            element, i, j = (block[rows, source], top, side) if top <= side else (block[rows, source].T, side, top)
            target = parts[(i >= own) + (j >= own)]
            i, j = i - own * (i >= own), j - own * (j >= own)
            m, n = (height, width) if top <= side else (width, height)
            target[i : i + m, j : j + n] += element
