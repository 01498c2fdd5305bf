"""The Radau IIA collocation method of any number of stages (Hairer and Wanner, Solving ODEs II, section IV.5)."""

from __future__ import annotations

import copy
from functools import cache

import numpy as np
from numpy.polynomial import legendre


class Tableau:
    """The method on the unit interval. Stage values lie along the second axis from the end.

    `derivative` maps the stage values' increments to their derivatives, and `integral` is its inverse.
    `to_modes` maps the values at the start and at the stages to orthonormal Legendre coefficients, and
    `stages_to_modes` does so from the stages alone, for a variable that has no value of its own at the start.
    `derivative` is the real part of `from_eigen @ diag(eigenvalues) @ to_eigen`, with one of each conjugate pair.
    """

    def __init__(self, stages: int) -> None:
        self.stages = stages
        roots = np.sort(legendre.legroots(np.append(np.zeros(stages - 1), [-1.0, 1.0])).real)
        roots[-1] = 1.0
        self.nodes = (roots + 1) / 2
        norms = np.sqrt(2 * np.arange(stages + 1) + 1.0)
        values = legendre.legvander(np.append(-1.0, roots), stages) * norms
        self.to_modes = np.linalg.inv(values)
        self.stages_to_modes = np.vstack([np.linalg.inv(values[1:, :-1]), np.zeros(stages)])
        slopes = 2 * legendre.legvander(roots, stages - 1) @ legendre.legder(np.diag(norms))
        self.derivative = (slopes @ self.to_modes)[:, 1:]
        self.integral = np.linalg.inv(self.derivative)
        self.weights = self.integral[-1]
        eigenvalues, vectors = np.linalg.eig(self.derivative)
        kept = eigenvalues.imag >= 0
        self.eigenvalues, self.to_eigen = eigenvalues[kept], np.linalg.inv(vectors)[kept]
        self.from_eigen = vectors[:, kept] * np.where(self.eigenvalues.imag > 0, 2, 1)
        self._powers = np.eye(stages)[None]
        self.rows: np.ndarray | None = None

    def powers(self, length: float, order: int) -> np.ndarray:
        """(order + 1, stages, stages): how each time derivative at the stages changes with the stage values."""
        if self.rows is not None:
            return self.rows[: order + 1]
        while len(self._powers) <= order:
            self._powers = np.concatenate([self._powers, self._powers[-1:] @ self.derivative])
        return self._powers[: order + 1] / (length ** np.arange(order + 1))[:, None, None]

    def extended(self, length: float, order: int, rows: np.ndarray) -> Tableau:
        """The tableau for one step, in which `rows` follow the powers up to `order`."""
        tableau = copy.copy(self)
        tableau.rows = np.concatenate([self.powers(length, order), rows])
        return tableau

    def times(self, start: float, end: float) -> np.ndarray:
        """The stages' times. The last stays just inside the step, so a switch at its end keeps the step's own side."""
        times = start + (end - start) * self.nodes
        times[-1] = end - np.copysign(min(_INSIDE * np.spacing(abs(end)), 1e-3 * abs(end - start)), end - start)
        return times


_INSIDE = 8  # units in the last place, which is how well a switch is located


@cache
def radau(stages: int) -> Tableau:
    return Tableau(stages)
