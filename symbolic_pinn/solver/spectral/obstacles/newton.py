"""The semismooth Newton method for contact, continued in the stiffness of the penalty.

A stiff penalty lets the region of contact shrink by only one point an iteration, so a soft one finds it first (Ito and
Kunisch, "Semi-smooth Newton methods for variational inequalities of the first kind", 2003).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.newton import NO_TIME, Root
from symbolic_pinn.solver.spectral.galerkin.steady import Steady
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.obstacles.system import ContactSystem, CoupledSolver
from symbolic_pinn.solver.spectral.time.stages import Stages

_STIFFER = 20.0  # the factor from one stiffness to the next
_BACK = 2  # such factors by which a solve starts below the last one's stiffness
_SOFTEST, _STIFFEST = 10.0, 1e13
_DEPTH = 5.0  # in the iteration's tolerances: how far an obstacle may be passed
_MOST_STEPS = 25  # at one stiffness
_SEARCHES = 6
_FLAT = 0.2  # the share of the first slope at which a line search stops


class Contact(NamedTuple):
    """The last Jacobian's solver, whether the iteration converged, and the factorisations that it took."""

    solver: CoupledSolver
    settled: bool
    steps: int


def settle(
    system: ContactSystem,
    times: np.ndarray,
    jets: np.ndarray,
    setting: ParameterValues,
    powers: np.ndarray,
    shares: np.ndarray,
    tolerance: np.ndarray,
) -> Contact:
    """Corrects the jets in place. `powers` and the `shares` of the stages are a tableau's, or else 1."""
    unknowns, operator = system.unknowns, system.operator
    weights = np.sqrt(unknowns.share / len(times)) / tolerance[unknowns.field]
    fields = np.array(system.weak.symbols.distributed)[system.rows]
    allowed = _DEPTH * (tolerance / operator.form.scales.field_scale)[fields].min()
    tested = shares[:, None] * (np.isin(unknowns.field, fields) & (np.arange(operator.size) < operator.distributed))
    system.stiffness, steps = max(system.stiffness / _STIFFER**_BACK, _SOFTEST), 0
    coupled, count = system.coupled(times, jets, setting, powers), 0
    residual = system.residual(times, jets, setting)
    while True:
        if steps and not system.free.linear:
            coupled = system.coupled(times, jets, setting, powers)
        solver, steps, count = system.solver(coupled, times, jets, setting), steps + 1, count + 1
        step = -solver(residual)
        size = float(np.linalg.norm(step * weights))
        if not math.isfinite(size) or count > _MOST_STEPS:
            return Contact(solver, False, steps)
        before = system.depths(times, jets, setting) > 0
        damping, residual = _searched(system, times, jets, setting, powers @ step, step * tested, residual)
        jets += damping * (powers @ step)
        depths = system.depths(times, jets, setting)
        touching = (depths > 0) * system.space.inside.weights
        excess = math.sqrt((touching * depths**2).sum() / (touching.sum() or 1.0)) / allowed
        exact = damping == 1 and system.free.constant and np.array_equal(before, depths > 0)
        if exact or size <= max(1.0, _DEPTH * excess * (excess > 1)):
            if excess <= 1 or system.stiffness > _STIFFEST:
                return Contact(solver, True, steps)
            system.stiffness, count = system.stiffness * min(2 * excess, _STIFFER), 0
            residual = system.residual(times, jets, setting)


def _searched(
    system: ContactSystem,
    times: np.ndarray,
    jets: np.ndarray,
    setting: ParameterValues,
    change: np.ndarray,
    direction: np.ndarray,
    residual: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The share of a step at which the energy is about least, and the residual there."""
    first, low, damping = float((direction * residual).sum()), (0.0, 1.0), 1.0
    high = 1.0, -1.0
    for left in reversed(range(_SEARCHES)):
        residual = system.residual(times, jets + damping * change, setting)
        slope = float((direction * residual).sum()) / first if first else 0.0
        if abs(slope) < _FLAT or (slope > 0 and damping == 1) or not left:
            break
        if slope > 0:
            low = damping, slope
        else:
            high = damping, slope if math.isfinite(slope) else -1.0
        secant = low[1] / (low[1] - high[1])
        damping = low[0] + (high[0] - low[0]) * min(max(secant, 0.15), 0.85)
    return damping, residual


class ContactStages(Stages):
    system: ContactSystem

    def solve(self, start: float, end: float, state: np.ndarray, tolerance: np.ndarray) -> np.ndarray | None:
        system, tableau, length = self.system, self.tableau, end - start
        times, jets = tableau.times(start, end), self._extended(state, length, self.restarted)
        found = settle(
            system, times, jets, self.setting, tableau.powers(length, self.order), tableau.weights, tolerance
        )
        self.work += found.steps * (3 * system.work + tableau.stages**3 * system.factor_sizes[0])
        self._solver, self.restarted = found.solver, not found.settled
        if not found.settled:
            self.undefined = system.undefined(times, jets, self.setting) or self.undefined
        return jets if found.settled else None


class SteadyContact(Steady):
    def root(
        self, system: GalerkinSystem, y: np.ndarray, setting: ParameterValues, tolerance: np.ndarray, solve: Any = None
    ) -> Root:
        assert isinstance(system, ContactSystem)
        jets = y[None, None].copy()
        found = settle(system, NO_TIME, jets, setting, np.ones((1, 1, 1)), np.ones(1), tolerance)
        self.budget.spent += found.steps * (3 * system.work + system.factor_sizes[0] / 2)
        return Root(jets[0, 0], lambda sides: found.solver(sides[..., None, :])[..., 0, :], found.settled)
