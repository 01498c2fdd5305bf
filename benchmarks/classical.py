"""A classical solver for scale: Chebyshev collocation in x, and SciPy's LSODA in time. Prints JSON.

usage: python benchmarks/classical.py CASE

It is written for these problems and knows where Burgers' front forms. Each rung of a ladder of resolutions is timed
alone, so the time to a level is that of a user who picks the right resolution at once.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
from cases import CASES, DIFFUSIVITY, VISCOSITY, Case, readings
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

SMOOTH = [(6, 1e-3), (8, 1e-5), (10, 1e-6), (12, 1e-7), (16, 1e-9)]  # intervals, and LSODA's tolerance
STEEP = [(24, 1e-3), (32, 1e-4), (40, 1e-4), (48, 1e-5), (56, 1e-6), (64, 1e-6), (80, 1e-7), (96, 1e-8), (128, 1e-9)]
FRONT = 0.01  # the width within which the nodes crowd
Field = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Grid:
    """Chebyshev nodes on [0, 1], or on [-1, 1] crowded towards 0 by a sinh."""

    def __init__(self, intervals: int, crowded: bool) -> None:
        self.nodes = -np.cos(np.linspace(0, np.pi, intervals + 1))
        self.weights = (-1.0) ** np.arange(intervals + 1)
        self.weights[[0, -1]] /= 2
        gaps = self.nodes[:, None] - self.nodes + np.eye(intervals + 1)
        slope = self.weights / self.weights[:, None] / gaps
        slope -= np.diag(slope.sum(axis=1))
        if crowded:
            rate = np.arcsinh(1 / FRONT)
            x, self.inverse = FRONT * np.sinh(rate * self.nodes), lambda x: np.arcsinh(x / FRONT) / rate
            slope /= (FRONT * rate * np.cosh(rate * self.nodes))[:, None]
        else:
            x, self.inverse, slope = (self.nodes + 1) / 2, lambda x: 2 * x - 1, 2 * slope
        # Both ends are held at zero.
        self.x, self.first, self.second = x[1:-1], slope[1:-1, 1:-1], (slope @ slope)[1:-1, 1:-1]

    def march(self, rate: Callable, jacobian: Callable, start: np.ndarray, tol: float) -> Field:
        path = solve_ivp(rate, (0, 1), start, "LSODA", dense_output=True, jac=jacobian, rtol=tol, atol=tol).sol

        def field(x: np.ndarray, t: np.ndarray) -> np.ndarray:
            gaps = self.inverse(x)[:, None] - self.nodes
            shares = self.weights / np.where(gaps == 0, 1e-100, gaps)
            return np.sum(shares[:, 1:-1] * path(t).T, axis=1) / shares.sum(axis=1)

        return field


def heat(intervals: int, tol: float, kappa: float = DIFFUSIVITY) -> Field:
    grid = Grid(intervals, crowded=False)
    operator = kappa * grid.second
    return grid.march(lambda _, u: operator @ u, lambda *_: operator, np.sin(np.pi * grid.x), tol)


def burgers(intervals: int, tol: float) -> Field:
    grid = Grid(intervals, crowded=True)
    diffusion = VISCOSITY * grid.second
    return grid.march(
        lambda _, u: diffusion @ u - u * (grid.first @ u),
        lambda _, u: diffusion - u[:, None] * grid.first - np.diag(grid.first @ u),
        -np.sin(np.pi * grid.x),
        tol,
    )


def rod(intervals: int, tol: float) -> float:
    x, t, u = readings().T
    fit = least_squares(lambda p: heat(intervals, tol, np.exp(p[0]))(x, t) - u, [-1.0], diff_step=1e-2, xtol=1e-5)
    return float(np.exp(fit.x[0]))


def rung(case: Case, solver: Callable, intervals: int, tol: float) -> tuple[float, float]:
    began = time.perf_counter()
    answer = solver(intervals, tol)
    seconds = time.perf_counter() - began
    return seconds, case.error(answer(*case.points.T) if case.truth else answer)


SOLVERS = {"heat": (heat, SMOOTH), "burgers": (burgers, STEEP), "rod": (rod, SMOOTH)}

if __name__ == "__main__":
    solver, ladder = SOLVERS[sys.argv[1]]
    print(json.dumps({"curve": [rung(CASES[sys.argv[1]], solver, *step) for step in ladder]}))
