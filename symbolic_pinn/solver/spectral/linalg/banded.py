"""LU factorisation of a block matrix that is a band, as on a line of elements."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack


class BandLayout:
    """`position` is each element's place in the band, which has `reach` blocks on each side of the diagonal."""

    def __init__(self, position: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        self.position, self.order, self._rows, self._columns = (
            position,
            np.argsort(position),
            position[rows],
            position[columns],
        )
        self.reach = int(np.abs(self._rows - self._columns).max())
        self._entries: dict[int, np.ndarray] = {}

    def half(self, width: int) -> int:
        return (self.reach + 1) * width - 1

    def entries(self, width: int) -> np.ndarray:
        """Where each entry of the blocks stands in LAPACK's band storage."""
        if width not in self._entries:
            within, half = np.arange(width), self.half(width)
            rows, columns = (
                self._rows[:, None, None] * width + within[:, None],
                self._columns[:, None, None] * width + within,
            )
            self._entries[width] = (columns * (3 * half + 1) + 2 * half + rows - columns).ravel()
        return self._entries[width]


class BandedLU:
    def __init__(self, layout: BandLayout, blocks: np.ndarray) -> None:
        width, self._layout = blocks.shape[1], layout
        self._half = half = layout.half(width)
        band = np.zeros((len(layout.position) * width, 3 * half + 1), blocks.dtype)
        band.ravel()[layout.entries(width)] = blocks.ravel()
        factorise, self._solve = (
            (lapack.zgbtrf, lapack.zgbtrs) if np.iscomplexobj(blocks) else (lapack.dgbtrf, lapack.dgbtrs)
        )
        self._lu, self._pivots, _ = factorise(band.T, half, half, overwrite_ab=True)

    def __call__(self, sides: np.ndarray) -> np.ndarray:
        """Solves for (count, elements, width) right-hand sides."""
        columns = sides[:, self._layout.order].reshape(len(sides), -1).T
        found = self._solve(self._lu, self._half, self._half, columns, self._pivots, overwrite_b=True)[0]
        return found.T.reshape(sides.shape)[:, self._layout.position]
