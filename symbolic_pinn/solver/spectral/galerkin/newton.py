"""Newton's method on a steady discrete system, damped by the natural monotonicity test (Deuflhard, 2004)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.linalg.anderson import Anderson

NO_TIME = np.zeros(1)
_MOST_JACOBIANS = 15
_MOST_REUSES = 25  # of one factorisation
_CONTRACTS = 0.6  # the ratio of corrections up to which a factorisation is reused
_DAMPINGS = (1.0, 0.5, 0.25, 0.1, 0.03)
_STAGNANT = 30.0  # a correction that has stopped falling is rounding error if it is within this many tolerances

Solve = Callable[[np.ndarray], np.ndarray]


class Root(NamedTuple):
    """The last iterate, and the solver of the last Jacobian."""

    y: np.ndarray
    solve: Solve
    settled: bool


def newton(
    system: GalerkinSystem,
    y: np.ndarray,
    setting: ParameterValues,
    tolerance: np.ndarray,
    budget: Budget,
    solve: Solve | None = None,
) -> Root:
    """Iterates until the correction is within each field's `tolerance`. `solve` is a solver to begin with."""
    weights = np.sqrt(system.unknowns.share) / tolerance[system.unknowns.field]

    def correct(y: np.ndarray) -> tuple[np.ndarray, float]:
        budget.spent += system.work
        assert solve
        correction = -solve(system.residual(NO_TIME, y[None, None], setting)[0])
        size = float(np.linalg.norm(correction * weights))
        return correction, size if math.isfinite(size) else math.inf

    for count in range(_MOST_JACOBIANS):
        if count or solve is None:
            solve = None  # frees the old factors first
            solve = _preconditioner(system, y[None, None], setting)
            budget.spent += system.factor_sizes[0] / 2
        step, size = correct(y)
        if size <= 1:
            return Root(y + step, solve, True)
        for damping in _DAMPINGS if size < math.inf else ():
            following, left = correct(y + damping * step)
            if left < (1 - damping / 4) * size:
                break
        else:
            return Root(y, solve, size < _STAGNANT)
        y, mixing = y + damping * step, Anderson(weights)
        mixing(step)
        for _ in range(_MOST_REUSES * (damping == 1)):
            if left <= 1 or (left > _CONTRACTS * size and left < _STAGNANT):
                return Root(y + following, solve, True)
            if left > _CONTRACTS * size:
                break
            trial, size = y + mixing(following), left
            following, left = correct(trial)
            y = trial if left < size else y
        if budget.exhausted:
            break
    assert solve
    return Root(y, solve, False)


def _preconditioner(system: GalerkinSystem, state: np.ndarray, setting: ParameterValues) -> Solve:
    """Where the factors can be in single precision, so can the sums that make the matrix."""
    plain = system.discretiser.system is None and not system.discretiser.split
    single = plain and system.jacobian.pattern.suits_single(system.weak.fields * system.space.modes)
    solve = single and system.jacobian.rounded(NO_TIME, state, setting, single=True).in_single_precision(0.0)
    return solve or system.pencil(NO_TIME, state, setting).preconditioner()
