"""Anderson acceleration of a fixed-point iteration (Walker and Ni, 2011). On a linear problem it is GMRES."""

import numpy as np

_DEPTH = 10  # earlier iterates that are kept
_REGULAR = 1e-12  # added to the diagonal of their normalised Gram matrix


class Anderson:
    """Turns each plain correction into the step to take. `weights` scale a correction's entries for the norm."""

    def __init__(self, weights: np.ndarray) -> None:
        self._weights = weights
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._count = 0
        # Ring buffers: changes of the weighted correction and of the corrected iterate, and the former's products.
        self._changes = self._moves = self._gram = np.zeros((0, 0))

    def __call__(self, correction: np.ndarray) -> np.ndarray:
        step = correction
        if self._last is not None:
            if not self._count:
                self._changes, self._moves = np.empty((2, _DEPTH, correction.size))
                self._gram = np.empty((_DEPTH, _DEPTH))
            slot, kept = self._count % _DEPTH, slice(min(self._count + 1, _DEPTH))
            change = correction - self._last[0]
            weighted = (change * self._weights).ravel()
            size = np.linalg.norm(weighted) or 1.0
            np.divide(weighted, size, out=self._changes[slot])
            np.divide((self._last[1] + change).ravel(), size, out=self._moves[slot])
            self._gram[slot, kept] = self._gram[kept, slot] = self._changes[kept] @ self._changes[slot]
            self._gram[slot, slot] += _REGULAR
            mix = np.linalg.solve(self._gram[kept, kept], self._changes[kept] @ (correction * self._weights).ravel())
            step = correction - (mix @ self._moves[kept]).reshape(correction.shape)
            self._count += 1
        self._last = correction, step
        return step
