"""LU factorisation of a dense matrix whose rows and columns may be in any units."""

import numpy as np
from scipy.linalg import lapack


class DenseLU:
    """`sizes` are the rough sizes of the unknowns, by which the rows are equilibrated so that pivoting is sound."""

    def __init__(self, matrix: np.ndarray, sizes: np.ndarray) -> None:
        self._rows = 1 / (np.abs(matrix) @ sizes + 1e-300)
        factorise, self._solve = (
            (lapack.zgetrf, lapack.zgetrs) if np.iscomplexobj(matrix) else (lapack.dgetrf, lapack.dgetrs)
        )
        self._lu, self._pivots, _ = factorise(matrix * self._rows[:, None], overwrite_a=True)

    def __call__(self, sides: np.ndarray) -> np.ndarray:
        """The solutions for right-hand sides along the last axis. They are not finite for a singular matrix."""
        columns = (sides * self._rows).reshape(-1, len(self._rows)).T
        return self._solve(self._lu, self._pivots, columns, overwrite_b=True)[0].T.reshape(sides.shape)
