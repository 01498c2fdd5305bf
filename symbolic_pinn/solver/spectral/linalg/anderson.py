"""Anderson acceleration of a fixed-point iteration (Walker and Ni, 2011). On a linear problem it is GMRES."""

import numpy as np

_DEPTH = 10  # earlier iterates that are kept
_REGULAR = 1e-12  # added to the diagonal of their normalised Gram matrix


class Anderson:
    """Turns each plain correction into the step to take. `weights` scale a correction's entries for the norm."""

    def __init__(self, weights: np.ndarray) -> None:
        self._weights = weights
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._changes: list[np.ndarray] = []  # of the weighted correction, from one iterate to the next
        self._moves: list[np.ndarray] = []  # of the corrected iterate

    def __call__(self, correction: np.ndarray) -> np.ndarray:
        step = correction
        if self._last is not None:
            change = correction - self._last[0]
            weighted = (change * self._weights).ravel()
            size = np.linalg.norm(weighted) or 1.0
            self._changes = [*self._changes[1 - _DEPTH :], weighted / size]
            self._moves = [*self._moves[1 - _DEPTH :], (self._last[1] + change).ravel() / size]
            changes = np.array(self._changes)
            gram = changes @ changes.T + _REGULAR * np.eye(len(changes))
            mix = np.linalg.solve(gram, changes @ (correction * self._weights).ravel())
            step = correction - (mix @ np.array(self._moves)).reshape(correction.shape)
        self._last = correction, step
        return step
