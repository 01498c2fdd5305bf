"""A tensor-product operator as a semi-discrete system."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.seeds import seeds_of
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem, Transfer
from symbolic_pinn.solver.spectral.galerkin.tangent import parameter_steps
from symbolic_pinn.solver.spectral.galerkin.traces import full_points
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.tensor.diagonalisation import SeparablePencil, SeparableStages
from symbolic_pinn.solver.spectral.tensor.discretiser import TensorDiscretiser, TensorOperator
from symbolic_pinn.solver.spectral.tensor.indicators import AxisIndicators
from symbolic_pinn.solver.spectral.tensor.space import GridTable, TensorSpace
from symbolic_pinn.solver.spectral.tensor.terms import SeparableTerms
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.system import StageSolver, State

_CALLS, _PER_UNKNOWN, _PER_PRODUCT = 5e6, 2e3, 40.0  # the work of an iteration
_MOST_STORED = 1.7e8  # numbers in the steps and the output of a run, which keeps a solve under 2 GB
_FEWEST_STEPS = 20  # that any method takes
_STIFF = {1: 30.0, 2: 450.0, 3: 4500.0}  # 15, which an iteration copes with, times the general mesh's cost for a step
_ROUNDING = 1e-13  # of an initial value
_SMOOTH = 0.1  # the decay over two bands that is expected of initial values


class TensorSystem(GalerkinSystem):
    discretiser: TensorDiscretiser
    operator: TensorOperator
    space: TensorSpace
    factor_sizes = (0.0, 0.0)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.hold, self._stored = 1.0, 0
        self._needed: list[int] | None = None
        self._pencil: SeparablePencil | None = None
        self._missed = np.zeros(self.weak.dimension)  # of the initial values, as a multiple of the tolerance
        self._shaken: tuple[ParameterValues | None, np.ndarray, list[SeparableTerms]] = (None, np.zeros(0), [])

    @cached_property
    def work(self) -> float:
        return _CALLS + self.operator.size * (_PER_UNKNOWN + _PER_PRODUCT * sum(self.space.shape))

    @cached_property
    def jacobian(self) -> Any:
        return _SeparableJacobian(self.operator)

    def initial(self, time: float, setting: ParameterValues, sensitivities: bool) -> State:
        initial, weak, order = self._initial, self.weak, self.weak.order
        assert initial
        if {jet.field for jet in initial.kernel.jets} != set(weak.symbols.distributed):
            raise Unsupported

        def values(grid: GridTable) -> np.ndarray:
            return initial.at(full_points(weak, grid.points, time), 0, order, setting, False)[0][:order]

        state, self._stored = super().initial(time, setting, sensitivities), 0
        span = (time, self.form.low[self.form.time] + self.form.high[self.form.time] - time)
        if weak.dimension == 1 and seeds_of(weak).tails(self.operator, span, state.values, setting):
            raise Unsupported  # one element spreads its error over the tail
        if any(
            self.form.coordinates[a].symbol in e.free_symbols for a in self.form.space for e in initial.kernel.exprs
        ):
            squares = state.values[:order].reshape(order, weak.fields, -1) ** 2
            allowed = self.discretiser.tol**2 * squares[..., 1:].sum(axis=2) + _ROUNDING**2 * squares.sum(axis=2)
            self._missed = np.sqrt((self.space.unresolved(values) / (allowed + 1e-200)).max(axis=(1, 2)))
        return state

    def graded(
        self, time: float, state: np.ndarray, setting: ParameterValues
    ) -> tuple[GalerkinSystem, Transfer] | None:
        """Initial values are resolved to a share of their own spread, since a faint ripple may grow."""
        if math.hypot(*self._missed) <= 1:
            return None
        return self._moved(self.discretiser.raised(self.operator, self._missed, np.full_like(self._missed, _SMOOTH)))

    def _moved(self, operator: TensorOperator, lowered: bool = False) -> tuple[GalerkinSystem, Transfer]:
        system = TensorSystem(self.discretiser, operator, self._initial)
        system._stored, system._origin = self._stored, self._origin or (self if lowered else None)
        return system, system.transfer_from(self)

    def transfer_from(self, other: GalerkinSystem) -> Transfer:
        carry = self.space.transfer_from(other.space)
        return lambda y: carry(y.reshape(*y.shape[:-1], self.weak.fields, -1)).reshape(*y.shape[:-1], -1)

    def residual(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        return self.operator.terms(setting).residual(times, jets)

    def stage_solver(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, tableau: Tableau, length: float
    ) -> StageSolver:
        middle = slice(tableau.stages // 2, tableau.stages // 2 + 1)
        self._pencil = pencil = self.jacobian(times[middle], jets[:, middle], setting)
        return SeparableStages(pencil.for_step(length), tableau, length, self.operator.separable.exact)

    def tangent(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues
    ) -> Callable[[np.ndarray], np.ndarray]:
        if self._shaken[0] is not setting:
            steps = parameter_steps(setting)
            settings = map(setting.at, setting.parameters + np.diag(steps))
            self._shaken = setting, steps, [SeparableTerms(self.operator.separable, self.space, s) for s in settings]
        (_, steps, shaken), base = self._shaken, self.residual(times, jets, setting)

        def tangent(moved: np.ndarray) -> np.ndarray:
            found = np.empty(moved.shape[1:])
            for index, (terms, step) in enumerate(zip(shaken, steps, strict=True)):
                found[index] = (terms.residual(times, jets + step * moved[:, index]) - base) / step
            return found

        return tangent

    def indicators(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, *_: Any, **__: Any
    ) -> Any:
        return AxisIndicators(self.operator.terms(setting), times, jets[0], allowed)

    def refined(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, adapt: bool
    ) -> tuple[float, tuple[GalerkinSystem, Transfer] | None]:
        some = [len(times) // 2, len(times) - 1]
        found = AxisIndicators(self.operator.terms(setting), times[some], jets[0, some], allowed)
        if found.total > 1 and (adapt or self._origin):
            return found.total, self._moved(self.discretiser.finer(self.operator, found))
        self._needed = found.needed if self.operator.terms(setting).relaxes else None
        self._stored += (len(times) + 1) * (2 * self.operator.size + self.weak.fields * len(self.partition.modes))
        if self._stored > _MOST_STORED or self._is_stiff(jets[:, -1], math.copysign(1.0, times[-1] - times[0])):
            raise Unsupported
        return found.total, None

    def following(self, time: float) -> tuple[GalerkinSystem, Transfer] | None:
        """A start that clashes with the walls needs a high degree only until its layers have spread."""
        lower = self._needed and self.discretiser.lowered(self.operator, self._needed)
        return self._moved(lower, lowered=True) if lower else None

    def _is_stiff(self, state: np.ndarray, sign: float) -> bool:
        """Whether the iteration needs steps so much shorter than accuracy does that an exact Jacobian would pay."""
        if self._pencil is None or self.operator.separable.exact:
            return False
        spread, rates = np.linalg.norm(state[:2].reshape(2, self.weak.fields, -1)[..., 1:], axis=2)
        pace = np.nanmax(
            rates / spread, initial=_FEWEST_STEPS / self.form.scales.lengths[self.form.time], where=spread > 0
        )
        return bool(self._pencil.stiffness(sign / pace) ** (1 / self.weak.order) > _STIFF[self.weak.dimension])


class _SeparableJacobian:
    def __init__(self, operator: TensorOperator) -> None:
        self.operator = operator

    def __call__(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues) -> SeparablePencil:
        return self.operator.terms(setting).pencil(time, state[0])
