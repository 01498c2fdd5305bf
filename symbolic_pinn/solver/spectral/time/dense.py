"""The polynomials of a step: every row of its jets, anywhere in it."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import legendre

from symbolic_pinn.solver.spectral.time.radau import Tableau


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
    return legendre.legvander(2 * np.asarray(shares) - 1, count - 1) * np.sqrt(2 * np.arange(count) + 1.0)


def slopes_at(shares: np.ndarray | float, count: int) -> np.ndarray:
    """The same for their derivatives by the share."""
    below, index = values_at(shares, count), np.arange(count)
    odd = ((index[None] - index[:, None]) % 2 == 1) & (index[None] > index[:, None])
    return below @ (2 * odd * np.sqrt(np.outer(2 * index + 1.0, 2 * index + 1.0)))
