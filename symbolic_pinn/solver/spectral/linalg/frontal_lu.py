"""Multifrontal LU factorisation of a block matrix (Duff and Reid, 1983)."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.linalg import blas, lapack

from symbolic_pinn.solver.spectral.linalg import deadline
from symbolic_pinn.solver.spectral.linalg.ordering import Ordering


class FrontalLU:
    """`blocks(indices)` gives those of the matrix. Pivots are chosen within each front."""

    def __init__(self, plan: Ordering, blocks: Callable[[np.ndarray], np.ndarray], dtype: type) -> None:
        self._plan, width = plan, plan.width
        factorise, self._solve = lapack.get_lapack_funcs(("getrf", "getrs"), dtype=dtype)
        multiply = blas.get_blas_funcs("gemm", dtype=dtype)
        self._factors = []
        store: np.ndarray = np.zeros(int(plan.entries), dtype)  # one allocation, which gets large pages
        updates: dict[int, np.ndarray] = {}
        for index, front in enumerate(plan.fronts):
            deadline.check()
            sizes = (front.own.stop - front.own.start, len(front.rest))
            # LAPACK reads each part as its transpose, so it is the transposed matrix that is factorised.
            inner, outer = (width * size for size in sizes)
            *kept, store = np.split(store, np.cumsum([inner * inner, inner * outer, inner * outer]))
            flat = iter([*kept, np.zeros(outer * outer, dtype)])
            parts = [[next(flat).reshape(m, width, n, width) for n in sizes] for m in sizes]
            for i, j, chosen, rows, columns in front.entries:
                parts[i][j][rows, :, columns] = blocks(chosen)
            for child, runs in front.children:
                update = updates.pop(child)
                for down, across in product(runs, repeat=2):
                    parts[down.part][across.part][down.target, :, across.target] += update[
                        down.source, :, across.source
                    ]
            (own, right), (below, rest) = (
                [p.reshape(p.shape[0] * width, p.shape[2] * width).T for p in row] for row in parts
            )
            lu, pivots, _ = factorise(own, overwrite_a=True)
            if sizes[1]:
                below = self._solve(lu, pivots, below, overwrite_b=True)[0]
                updates[index] = multiply(-1.0, right, below, 1.0, rest, overwrite_c=True).T.reshape(parts[1][1].shape)
            self._factors.append((front.own, front.rest, lu, pivots, below, right))

    def __call__(self, sides: np.ndarray) -> np.ndarray:
        """Solves for (count, elements, width) right-hand sides."""
        count, _, width = sides.shape
        ranked = sides[:, self._plan.order]
        for own, rest, _, _, below, _ in self._factors:
            ranked[:, rest] -= (ranked[:, own].reshape(count, -1) @ below).reshape(count, -1, width)
        for own, rest, lu, pivots, _, right in self._factors[::-1]:
            left = ranked[:, own].reshape(count, -1) - ranked[:, rest].reshape(count, -1) @ right
            ranked[:, own] = self._solve(lu, pivots, left.T, trans=1, overwrite_b=True)[0].T.reshape(count, -1, width)
        sides[:, self._plan.order] = ranked
        return sides
