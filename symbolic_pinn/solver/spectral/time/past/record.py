"""One time derivative of the state over all the steps so far, and its projections on ever longer panels."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from symbolic_pinn.solver.spectral.time import dense
from symbolic_pinn.solver.spectral.time.past.lags import NODES, POINTS, TO_MODES, WEIGHTS

BRANCHES = 4  # panels of one level in a panel of the next


class Panels:
    """Consecutive intervals between `edges`, with the (modes, 1 + parameters, size) Legendre coefficients on each.

    `masses` are the integrals of their size.
    """

    def __init__(self, start: float) -> None:
        self.count = 0
        self._edges, self._masses, self._modes = np.array([start]), np.zeros(0), np.zeros(0)

    @property
    def edges(self) -> np.ndarray:
        return self._edges[: self.count + 1]

    @property
    def masses(self) -> np.ndarray:
        return self._masses[: self.count]

    @property
    def modes(self) -> np.ndarray:
        return self._modes[: self.count]

    def append(self, end: float, modes: np.ndarray, mass: float) -> None:
        if self.count == len(self._modes):
            room = 4 + 2 * self.count
            self._edges, self._masses = np.resize(self._edges, room + 1), np.resize(self._masses, room)
            self._modes = np.resize(self._modes, (room, *modes.shape))
        self._modes[self.count], self._masses[self.count] = modes, mass
        self.count += 1
        self._edges[self.count] = end

    def transfer(self, transfer: Callable[[np.ndarray], np.ndarray]) -> None:
        self._modes = transfer(self.modes) if self.count else self._modes


class Archive:
    """`levels[0]` holds the steps. With `coarsened`, each further level joins `BRANCHES` panels of the one before.

    A kernel that is smooth on a long panel needs only the projection there, so a step reads a number of panels that
    grows with the logarithm of the steps before it (Dölz, Egger and Shashkov, "A fast and oblivious matrix compression
    algorithm for Volterra integral operators", 2021).
    """

    def __init__(self, start: float, coarsened: bool) -> None:
        self.levels, self._start, self._coarsened = [Panels(start)], start, coarsened

    def append(self, end: float, modes: np.ndarray) -> None:
        level = self.levels[0]
        level.append(end, modes, float(np.linalg.norm(modes[:, 0])) * (end - level.edges[-1]))
        for depth in range(1, level.count + 1) if self._coarsened else ():
            if level.count % BRANCHES:
                break
            if depth == len(self.levels):
                self.levels.append(Panels(self._start))
            self.levels[depth].append(end, _joined(level), float(level.masses[-BRANCHES:].sum()))
            level = self.levels[depth]

    def at(self, times: np.ndarray, steps: np.ndarray, slopes: bool = False) -> np.ndarray:
        """(times, 1 + parameters, size) values, or their rates, from the polynomials of the given steps."""
        edges, modes = self.levels[0].edges, self.levels[0].modes[steps]
        lengths = edges[steps + 1] - edges[steps]
        shares = np.maximum(times - edges[steps], -1e-3 * lengths) / lengths
        count = modes.shape[1]
        table = dense.slopes_at(shares, count) / lengths[:, None] if slopes else dense.values_at(shares, count)
        return np.einsum("tm,tmps->tps", table, modes)

    def step_of(self, times: np.ndarray) -> np.ndarray:
        return self.levels[0].edges[1:-1].searchsorted(times, side="right")

    def transfer(self, transfer: Callable[[np.ndarray], np.ndarray]) -> None:
        for level in self.levels:
            level.transfer(transfer)


def _joined(level: Panels) -> np.ndarray:
    """The projection of the last panels on the interval that they make up."""
    edges, modes = level.edges[-BRANCHES - 1 :], level.modes[-BRANCHES:]
    edges = (edges - edges[0]) / (edges[-1] - edges[0])
    widths = np.diff(edges)[:, None]
    above = dense.values_at(edges[:-1, None] + widths * NODES, POINTS) * (widths * WEIGHTS)[..., None]
    below = TO_MODES[:, : modes.shape[1]] / WEIGHTS[:, None]
    return np.tensordot(above.swapaxes(1, 2) @ below, modes, ([0, 2], [0, 1]))
