"""What the time stepper needs of a problem: a system F(t, y, y', y'', ...) = 0 in finitely many unknowns.

Jets are arrays (orders + 1, ..., stages, size) of y and its time derivatives at the stages of a step.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolvedFields
from symbolic_pinn.solver.spectral.space.solution import GalerkinFields, Partition, Segment
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.symbolic.expr.atoms import Jet


def row_of(jet: Jet, axis: int, order: int) -> int:
    """A jet's row for a system of this order along an axis. Delays and memories follow the derivatives."""
    return order + jet.past if jet.past else jet.orders[axis]


class State(NamedTuple):
    """`values` (orders + 1, size) holds y and its derivatives at one time.

    `sensitivities` (orders + 1, parameters, size) holds their derivatives by the parameters, where those are wanted.
    """

    values: np.ndarray
    sensitivities: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Unknowns:
    """For each entry of y: its field, the highest time derivative of it in the system, and its share in a norm.

    A field's mean square over space is the sum of `share * y**2` over its entries, and its mean that of
    `share * unit * y`. An entry that belongs to no field of the problem has the share 0.
    """

    field: np.ndarray
    order: np.ndarray
    share: np.ndarray
    unit: np.ndarray

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each field's sum of `share * values`."""
        return np.bincount(self.field, self.share * values)


class StageSolver(Protocol):
    """Solves the linearised stage equations of a step, or nearly.

    `exact` says that it is exact at the jets and for the step length that it was made for. A `disposable` one costs
    no more to make than to use; any other costs as much as `cost` iterations.
    """

    exact: bool
    disposable: bool
    cost: float

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        """The change of the stage values that causes a (..., stages, size) change of the residual."""

    def for_length(self, length: float) -> StageSolver | None:
        """A solver for a step of this length from the same Jacobian, unless that is better taken afresh."""


class Iterative(ABC):
    """A stage solver that saves work if it knows the tolerance."""

    @abstractmethod
    def within(self, residual: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The change for a (stages, size) residual, with an error whose weighted norm is below 1."""


class Step(NamedTuple):
    """An accepted step. `modes` is (stages + 1, size), and `sensitivities` (parameters, stages + 1, size).

    `middle` holds the jets at its middle stage, and `error` its estimate as a share of the fields' scales.
    """

    start: float
    end: float
    system: SemiDiscrete
    modes: np.ndarray
    sensitivities: np.ndarray | None
    middle: np.ndarray
    error: float


Finer = tuple["SemiDiscrete", Callable[[np.ndarray], np.ndarray]]
# From times, their weights and two systems' (times, size) values: each field's mean squared difference, and a point of
# space near which it is largest.
Gaps = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class SemiDiscrete(Protocol):
    """`linear` systems are affine in y, and `constant` ones have a Jacobian that does not change with time either.

    `hold` is the factor by which a step must grow to be worth a new factorisation, and `work` the operations of one
    iteration. The enriched system's error is at least `least_ratio` times this one's. One that `forgets` damps the
    errors of small scales, as diffusion does. `polluted` is the error that corners spread in the last step, as a
    multiple of what was allowed. The methods' defaults suit a system that never changes.
    """

    form: Form
    unknowns: Unknowns
    linear: bool
    constant: bool
    hold: float = 1.0
    least_ratio: float = 0.0
    polluted: float = 0.0
    forgets: bool = False

    @property
    def partition(self) -> Partition: ...

    @property
    def work(self) -> float: ...

    def restarted(self, target: float) -> SemiDiscrete:
        """The system that another run to this target begins with."""
        return self

    def holds_patterns(self) -> bool:
        """Whether the run that ended with this system could hold the patterns that its `growth` then showed."""
        return True

    def pointwise_error(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, top: np.ndarray
    ) -> float:
        """The error in time in any one element, as a multiple of what a front may have. `top` is the highest mode."""
        return 0.0

    def emphasis(
        self, times: tuple[float, float], state: np.ndarray, setting: ParameterValues, scales: np.ndarray
    ) -> np.ndarray | float:
        """The factor on each entry's error in a step from this state, where what is small beside the fields'
        `scales` will grow between the `times` of the state and of the run's end. It is asked before `longest`.
        """
        return 1.0

    def longest(self, sign: float) -> float:
        """The longest step that the system is good for, when time runs in the direction `sign`."""
        return math.inf

    def graded(self, time: float, state: np.ndarray, setting: ParameterValues) -> Finer | None:
        """A system that resolves the layers that `mollified` adds, if this one does not."""
        return None

    def mollified(self, time: float, state: np.ndarray, setting: ParameterValues) -> np.ndarray:
        """The state with its jumps in space smoothed out, where the equations need that."""
        return state

    def following(self, time: float) -> Finer | None:
        """A better system for the steps after the one that `refined` last judged, which ended at `time`."""
        return None

    def enriched(self) -> SemiDiscrete:
        """The same elements with a higher degree."""
        return self

    def transfer_from(self, other: Any) -> Callable[[np.ndarray], np.ndarray]:
        """The map from a coarser system's (..., size) vectors to this one's."""
        return lambda y: y

    def gaps_from(self, other: Any) -> Gaps:
        """Compares this system's values with a coarser one's."""
        transfer, unknowns = self.transfer_from(other), self.unknowns

        def gaps(
            _: np.ndarray, weights: np.ndarray, own: np.ndarray, theirs: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            squares = weights @ (transfer(theirs) - own) ** 2
            return unknowns.totals(squares), self.largest(squares * unknowns.share)

        return gaps

    def imbalance(self, y: np.ndarray) -> float:
        """By what share sources and fluxes fail to balance, where a field's level is fixed by a gauge alone."""
        return 0.0

    def largest(self, squares: np.ndarray) -> np.ndarray:
        """For each field, a point of space in the element where the entries' `squares` add up to most."""
        return np.zeros((len(squares), 0))

    def initial(self, time: float, setting: ParameterValues, sensitivities: bool) -> State:
        """The state that the initial conditions give."""

    def kicked(self, time: float, state: State, loads: list[int], setting: ParameterValues, sign: float) -> State:
        """The state after the impulses `loads`, when time runs in the direction `sign`."""

    def residual(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        """(stages, size)."""

    def stage_solver(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, tableau: Tableau, length: float
    ) -> StageSolver: ...

    def tangent(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The residual's (parameters, stages, size) total derivatives, as a function of the jets' sensitivities."""

    def refined(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, adapt: bool
    ) -> tuple[float, Finer | None]:
        """The error in space as a multiple of what is `allowed` for each field and, to `adapt`, a finer system.

        That is given only where the error is too large, and comes with
        the map from this system's (..., size) vectors to its own.
        """
        return 0.0, None

    def growth(
        self,
        times: np.ndarray,
        states: np.ndarray,
        rates: np.ndarray,
        setting: ParameterValues,
        gains: np.ndarray | None = None,
    ) -> np.ndarray:
        """The rate at which perturbations can grow at each time, or infinity where the finest grow fastest.

        `states` are jets with one stage for each time, and `rates` the signed inverse lengths of the steps there.
        Each delay or memory counts as its row of `gains` times the present value.
        """

    def coefficients(self, y: np.ndarray) -> np.ndarray:
        """From (..., size) to the (..., elements, fields, modes) Legendre coefficients on the partition."""

    def undefined(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> Undefined | None:
        """The error that names a term that is not finite at these jets, if there is one."""

    def dense_output(self, steps: Sequence[Step], setting: ParameterValues, axis: int) -> SolvedFields:
        """The fields over the steps of a run that began with this system."""
        count = len(setting.model.fields)  # the system may have further fields of its own
        segments = [_segment(list(run), count) for _, run in groupby(steps, key=lambda step: id(step.system))]
        return GalerkinFields(setting.model, axis, segments)


def _segment(steps: list[Step], fields: int) -> Segment:
    system, times = steps[0].system, np.array([steps[0].start, *(step.end for step in steps)])
    values, sensitivities = system.coefficients(np.array([step.modes for step in steps])), None
    if steps[0].sensitivities is not None:
        sensitivities = np.moveaxis(system.coefficients(np.array([step.sensitivities for step in steps])), 1, -1)
    kept = None if sensitivities is None else sensitivities[:, :, :, :fields]
    return Segment(system.partition, times, values[:, :, :, :fields], kept)
