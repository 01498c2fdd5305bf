"""A Galerkin operator as a semi-discrete system, for the time stepper."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.budget import SECOND
from symbolic_pinn.solver.spectral.galerkin import projection, stability
from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.discretiser import ENRICHMENT, Discretiser
from symbolic_pinn.solver.spectral.galerkin.jacobian import Jacobian
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.pollution import smooth_load
from symbolic_pinn.solver.spectral.galerkin.seeds import Tails, seeds_of
from symbolic_pinn.solver.spectral.galerkin.subspace import Subspace
from symbolic_pinn.solver.spectral.galerkin.tangent import tangent_of
from symbolic_pinn.solver.spectral.linalg.pencil import Pencil
from symbolic_pinn.solver.spectral.space.solution import Partition
from symbolic_pinn.solver.spectral.time.initial import InitialValues
from symbolic_pinn.solver.spectral.time.past.decoupled import Decoupled
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.stage_solvers import Diagonalised, RealShift
from symbolic_pinn.solver.spectral.time.system import SemiDiscrete, StageSolver, State
from symbolic_pinn.solver.spectral.undefined import Undefined

_CALLS = 3e-4 * SECOND  # the work of the NumPy calls in one iteration
_E_FOLDS = 2.5  # by which a faint tail may grow in a step
_COMPLEX = 2.0  # real factorisations, for each stage's share of the complex ones
_EXACT_ENTRIES = 1e8  # of the factors for all stages
_POWER = {1: 0.85}  # see Indicators; on a line, errors that spread are cheap to allow for

Transfer = Callable[[np.ndarray], np.ndarray]


class GalerkinSystem(SemiDiscrete):
    def __init__(
        self, discretiser: Discretiser, operator: GalerkinOperator, initial: InitialValues | None = None
    ) -> None:
        self.discretiser, self.operator, self.weak, self.space, self._initial = (
            discretiser,
            operator,
            operator.weak,
            operator.space,
            initial,
        )
        self.form, self.unknowns = operator.form, operator.unknowns
        # Where a run has made its space coarser, the next one begins again from the system before that.
        self._origin: GalerkinSystem | None = None
        self._tails: Tails | None = None
        self._response: np.ndarray | None = None  # to a smooth load over the whole time span
        self.linear, self.constant, self.forgets = self.weak.linear, self.weak.constant, self.weak.parabolic
        self._worst = 0.0  # the largest of the steps' indicators in space
        self.hold = 1.25 if self.weak.dimension == 1 else 1.5 if self.constant and not self.forgets else 1.0

    @cached_property
    def jacobian(self) -> Jacobian:
        return Jacobian(self.operator)

    @cached_property
    def factor_sizes(self) -> tuple[float, float]:
        """The operations of a real factorisation, and the entries of its factors."""
        parts = self.weak.fields if self.discretiser.split else 1
        work, entries = self.jacobian.pattern.work(self.weak.fields // parts * self.space.modes)
        return parts * work, parts * entries

    def pencil(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues) -> Pencil:
        """The Jacobian, for iterating with."""
        if not self.discretiser.split:
            return self.jacobian(time, state, setting)
        whole = self.discretiser.fits(self.space.count, self.space.degree - ENRICHMENT, whole=True)
        return self.jacobian.split(time, state, setting, whole)

    @property
    def partition(self) -> Partition:
        return self.space.partition

    @property
    def points(self) -> int:
        return self.space.inside.size + self.space.traces.size

    @cached_property
    def work(self) -> float:
        return (
            _CALLS
            + 60 * self.factor_sizes[1]
            + self.points * (200 * len(self.weak.operator.program.steps) + 20 * self.space.modes)
        )

    def on(self, operator: GalerkinOperator) -> GalerkinSystem:
        return (self.discretiser.system or GalerkinSystem)(self.discretiser, operator, self._initial)

    def restarted(self, target: float) -> GalerkinSystem:
        start = self._origin or self
        self.discretiser.aim_at(target, self._worst)
        operator = self.discretiser.resolving(start.operator)
        return start if operator is start.operator else self.on(operator)

    def holds_patterns(self) -> bool:
        discretiser = self.discretiser
        return not (discretiser.pattern and self._origin) and discretiser.resolving(self.operator) is self.operator

    @classmethod
    def first(cls, discretiser: Discretiser, initial: InitialValues | None, setting: ParameterValues) -> GalerkinSystem:
        return (discretiser.system or cls)(discretiser, discretiser.first(setting), initial)

    def enriched(self) -> GalerkinSystem:
        return self._enriched

    @cached_property
    def _enriched(self) -> GalerkinSystem:
        return self.on(self.discretiser.enriched((self._origin or self).operator))

    def transfer_from(self, other: GalerkinSystem) -> Transfer:
        carry, old, new = self.space.transfer_from(other.space), other.operator, self.operator

        def transfer(y: np.ndarray) -> np.ndarray:
            own = carry(y[..., : old.distributed].reshape(*y.shape[:-1], *old.shape)) * new.active
            return np.concatenate([own.reshape(*y.shape[:-1], -1), y[..., old.distributed :]], axis=-1)

        return transfer

    def imbalance(self, y: np.ndarray) -> float:
        share, gauges = self.space.volumes.max() / self.space.volumes.sum(), self.operator.gauges
        return max(
            (share * abs(y[mean] - y[scalar]) / self.jacobian.sizes[mean] for mean, scalar, _ in gauges), default=0.0
        )

    def largest(self, squares: np.ndarray) -> np.ndarray:
        by_element = squares[: self.operator.distributed].reshape(self.operator.shape).sum(axis=2)
        worst = np.zeros(len(self.weak.form.fields), dtype=int)
        worst[self.weak.symbols.distributed] = by_element.argmax(axis=0)
        return self.space.elements.anchor[worst]

    def initial(self, time: float, setting: ParameterValues, sensitivities: bool) -> State:
        assert self._initial
        return projection.initial_state(self.jacobian, self._initial, time, setting, sensitivities)

    def kicked(self, time: float, state: State, loads: list[int], setting: ParameterValues, sign: float) -> State:
        assert self._initial
        return projection.kicked_state(self.operator, self._initial, time, state, loads, setting, sign)

    def residual(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        return self.operator.residual(times, jets, self.operator.inputs(times, setting))

    def stage_solver(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, tableau: Tableau, length: float
    ) -> StageSolver:
        middle = slice(tableau.stages // 2, tableau.stages // 2 + 1)
        pencil, cost = self.pencil(times[middle], jets[:, middle], setting), 1 + self.factor_sizes[0] / 2 / self.work
        if tableau.rows is not None:
            return Decoupled(pencil, tableau.rows, length, self.constant, 2 + 6 * cost)
        pencil = pencil.truncated(self.weak.order)
        fits = self.factor_sizes[1] * tableau.stages < _EXACT_ENTRIES and not self.discretiser.split
        massive = min(self.weak.rates) == self.weak.order and not self.weak.lumped
        if self.weak.dimension > 1 and self.constant and massive:
            exact_cost = _COMPLEX * tableau.stages * (cost - 1) if fits and not self.forgets else math.inf
            return Subspace(pencil, self.unknowns, tableau, length, exact_cost)
        if self.weak.dimension == 1 or (self.constant and fits and not self.forgets):
            return Diagonalised(pencil.factorise, tableau, length, self.constant, 2 + 6 * cost)
        return RealShift(pencil, tableau, length, self.constant, 4 + 2 * cost, exact_fits=fits)

    def tangent(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues
    ) -> Callable[[np.ndarray], np.ndarray]:
        return tangent_of(self.operator, times, jets, setting)

    def emphasis(
        self, times: tuple[float, float], state: np.ndarray, setting: ParameterValues, scales: np.ndarray
    ) -> np.ndarray | float:
        self._tails = seeds_of(self.weak).tails(self.operator, times, state, setting, scales)
        return 1.0

    def longest(self, sign: float) -> float:
        """A longer step would damp a tail that should grow, and no estimate of its error would see that."""
        return _E_FOLDS / self._tails.rate if self._tails and self._tails.rate else math.inf

    def indicators(
        self,
        times: np.ndarray,
        jets: np.ndarray,
        setting: ParameterValues,
        allowed: np.ndarray,
        power: float,
        response: np.ndarray | None,
    ) -> Indicators:
        inputs = self.operator.inputs(times, setting)
        return Indicators(self.operator, times, jets, inputs, self.discretiser.slack * allowed, power, response)

    def refined(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, adapt: bool
    ) -> tuple[float, tuple[GalerkinSystem, Transfer] | None]:
        some = [len(times) // 2, len(times) - 1]
        if self._response is None and self.discretiser.geometry.landmarks.singular:
            pencil = self.pencil(times[-1:], jets[:, -1:], setting).truncated(self.weak.order)
            self._response = pencil.preconditioner(1 / self.form.scales.lengths[self.form.time])(
                smooth_load(self.operator)
            )
        power = _POWER.get(self.weak.dimension, 1.0)
        found = self.indicators(times[some], jets[:, some], setting, allowed, power, self._response)
        if found.total <= 1 or not adapt or (operator := self.discretiser.finer(self.operator, found)) is None:
            self._worst, self.polluted = max(self._worst, found.total), self.discretiser.slack * found.polluted
            return found.total, None
        system = self.on(operator)
        system._worst = self._worst
        return found.total, (system, system.transfer_from(self))

    def growth(
        self,
        times: np.ndarray,
        states: np.ndarray,
        rates: np.ndarray,
        setting: ParameterValues,
        gains: np.ndarray | None = None,
    ) -> np.ndarray:
        found, pattern = stability.growth_rates(self.operator, times, states, rates, setting, gains)
        self.discretiser.pattern = max(self.discretiser.pattern, pattern)
        return found

    def coefficients(self, y: np.ndarray) -> np.ndarray:
        operator, symbols = self.operator, self.weak.symbols
        own = self.space.legendre_coefficients(y[..., : operator.distributed].reshape(*y.shape[:-1], *operator.shape))
        if not symbols.lumped:
            return own
        result = np.zeros((*own.shape[:-2], len(self.weak.form.fields), own.shape[-1]))
        result[..., symbols.distributed, :] = own
        result[..., symbols.lumped, 0] = y[..., None, operator.distributed : operator.distributed + len(symbols.lumped)]
        return result

    def undefined(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> Undefined | None:
        return self.operator.undefined(times, jets, setting)
