"""A pencil over many fields that meet only within the elements, as reacting species do, solved field by field."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from symbolic_pinn.solver.spectral.linalg.pencil import Pencil

_SWEEPS = 5  # that show how fast an error shrinks
_CONTRACTS = 0.6  # the factor on it in one sweep, above which the coupling is too stiff
_ROUNDING = 1e-6  # of the error at first: any less has vanished


class SplitPencil(Pencil):
    """`own[i]` is field i's pencil, and `couplings[i][j]` are the diagonal blocks of J_0 from field j to it.

    Its cost grows with the number of fields, and not with the cube. `whole` gives the plain pencil, if that fits.
    """

    def __init__(
        self,
        own: list[Pencil],
        couplings: list[dict[int, np.ndarray]],
        sizes: np.ndarray,
        whole: Callable[[], Pencil] | None,
    ) -> None:
        self._own, self._couplings, self._whole = own, couplings, whole and cache(whole)
        self.sizes, self.order, self._shape = sizes, own[0].order, (own[0].pattern.count, len(own), own[0].width)

    def truncated(self, order: int) -> Pencil:
        return self

    def times(self, order: int, vectors: np.ndarray) -> np.ndarray:
        parts = vectors.reshape(-1, *self._shape)
        found = np.empty_like(parts)
        for field, pencil in enumerate(self._own):
            found[:, :, field] = _on_field(partial(pencil.times, order), parts[:, :, field])
            if not order:
                found[:, :, field] += self._coupled(field, parts, len(self._own))
        return found.reshape(vectors.shape)

    def _coupled(self, field: int, parts: np.ndarray, below: int) -> np.ndarray | float:
        """What the fields before `below` add to a field's equation."""
        pairs = self._couplings[field].items()
        terms = [parts[:, :, other].swapaxes(0, 1) @ blocks.mT for other, blocks in pairs if other < below]
        return np.sum(terms, axis=0).swapaxes(0, 1) if terms else 0.0

    def preconditioner(self, shift: float = 0.0) -> Callable[[np.ndarray], np.ndarray]:
        """A block Gauss-Seidel sweep, unless the coupling is too stiff for that."""
        solvers = [pencil.preconditioner(shift) for pencil in self._own]

        def sweep(sides: np.ndarray) -> np.ndarray:
            parts = sides.reshape(-1, *self._shape).copy()
            for field, solve in enumerate(solvers):
                parts[:, :, field] = _on_field(solve, parts[:, :, field] - self._coupled(field, parts, field))
            return parts.reshape(sides.shape)

        error, norms = np.zeros(self._shape), []
        error[..., 0] = np.random.default_rng(0).uniform(1, 2, len(solvers))
        error = error.ravel() * self.sizes
        for _ in range(_SWEEPS):
            error -= sweep(self.at_shift(shift, error))
            norms.append(np.abs(error / self.sizes).max())
        settles = norms[-1] <= _CONTRACTS ** (_SWEEPS - 2) * norms[1] + _ROUNDING
        return sweep if settles or not self._whole else self._whole().truncated(self.order).preconditioner(shift)


def _on_field(operator: Callable[[np.ndarray], np.ndarray], parts: np.ndarray) -> np.ndarray:
    return operator(parts.reshape(len(parts), -1)).reshape(parts.shape)
