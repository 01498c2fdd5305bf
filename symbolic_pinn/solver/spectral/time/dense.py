"""The polynomials of a step: every row of its jets, anywhere in it."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.polynomial import legendre
from scipy.special import eval_legendre

from symbolic_pinn.solver.spectral.time.radau import Tableau

_FEW = 200  # points, below which NumPy's overhead in a recurrence is most of its cost


def modes_of(tableau: Tableau, orders: np.ndarray, state: np.ndarray, jets: np.ndarray) -> np.ndarray:
    """From (rows, ..., stages, size) jets to (rows, ..., stages + 1, size) orthonormal Legendre coefficients.

    Only a derivative below its entry of `orders` goes on from the state before the step.
    """
    last = jets[..., -1:, :]
    modes = tableau.stages_to_modes @ (jets - last)
    modes[..., :1, :] += last
    for row in range(int(orders.max())):
        before = state[row, ..., None, :]
        whole = tableau.to_modes[:, 1:] @ (jets[row] - before)
        whole[..., :1, :] += before
        modes[row] = np.where(orders > row, whole, modes[row])
    return modes


def values_at(shares: np.ndarray | float, count: int) -> np.ndarray:
    """(..., count) values of the first modes at shares of a step."""
    at, (degrees, norms, _) = 2 * np.atleast_1d(shares) - 1, _tables(count)
    return (eval_legendre(degrees, at[..., None]) if at.size < _FEW else legendre.legvander(at, count - 1)) * norms


def slopes_at(shares: np.ndarray | float, count: int) -> np.ndarray:
    """The same for their derivatives by the share."""
    return values_at(shares, count) @ _tables(count)[2]


@cache
def _tables(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The modes' degrees and norms, and their derivatives as modes."""
    degrees = np.arange(count)
    norms, gaps = np.sqrt(2 * degrees + 1.0), degrees - degrees[:, None]
    return degrees, norms, 2 * ((gaps > 0) & (gaps % 2 == 1)) * np.outer(norms, norms)
