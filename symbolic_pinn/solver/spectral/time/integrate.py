"""A run from the start of an initial-value problem to its end, step by step."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolvedFields
from symbolic_pinn.solver.spectral.time.amplification import Disturbance
from symbolic_pinn.solver.spectral.time.control import Accuracy, Controller
from symbolic_pinn.solver.spectral.time.oscillations import Oscillations
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.stages import Stages
from symbolic_pinn.solver.spectral.time.system import SemiDiscrete, State, Step
from symbolic_pinn.solver.spectral.undefined import Undefined

_FAILED = 0.25  # the factor on a step whose stage equations could not be solved
_STRETCH = 1.15  # a step is lengthened by up to this to reach a breakpoint
_SNAP = 0.4  # and shortened by up to this share to end on a row of a table
_SHORTEST, _SHORTEST_AT_ZERO = 3e-15, 1e-60  # a step, as a share of its time and of the whole span
_AFTER = 1e-13  # of the span: just past a breakpoint
_LARGEST = 1e140  # a value, so that sums of squares stay finite
_SMALL = 1e-8  # a field that is followed below this share of its scale may be rounding error
_NOISE_MARGIN = 100.0
_PATIENCE, _MOST_PERIODS = 1000, 3e6  # after so many steps, a run that must follow more periods than this is given up
_GROWN = 30.0  # times its expected size, for a field to be said to blow up
_UNBOUNDED = ", where it seems to grow without bound"
_ABRUPT = ", where it changes faster than any step can follow, as at a jump or an infinite slope"
_TOO_FAST = (
    "a given term oscillates about {:.0e} times, and the steps must follow each. "
    "Shorten the time span, or replace the term by its mean"
)


@dataclass(frozen=True)
class Schedule:
    """The axis of a run, from `start` to `end`. Steps end at `breakpoints`, and had better end at `knots`.

    `impulses` maps a time to the indices of the loads that act then.
    """

    axis: int
    start: float
    end: float
    breakpoints: np.ndarray
    knots: np.ndarray
    impulses: dict[float, list[int]]
    oscillations: Oscillations

    @property
    def sign(self) -> float:
        return math.copysign(1.0, self.end - self.start)


class Integrator:
    """`proceed(integrator, new work)` is asked before each attempt at a step, and stops the run by returning False."""

    def __init__(
        self,
        system: SemiDiscrete,
        setting: ParameterValues,
        schedule: Schedule,
        tableau: Tableau,
        accuracy: Accuracy,
        proceed: Callable[[Integrator, float], bool],
        sensitivities: bool = False,
        first: float = math.inf,
        disturbance: Disturbance | None = None,
    ) -> None:
        self.system, self.setting, self.schedule, self.tableau = system, setting, schedule, tableau
        self.first_system = system
        self.span, self._proceed = abs(schedule.end - schedule.start), proceed
        self.control = Controller(accuracy, tableau, self.span, derivatives=len(system.form.coordinates) == 1)
        self.time = self._since = schedule.start
        self.length = min(first, self.span)
        self.state = system.initial(schedule.start, setting, sensitivities)
        self.jumps: list[float] = []  # times, found on the way, at which the fields may jump
        self.steps: list[Step] = []
        self.disturbance = disturbance
        self.trouble, self.final = "", False  # a final trouble says what to do, and no tighter run would mend it
        self._stops = [schedule.end, *schedule.breakpoints[:: -int(schedule.sign)].tolist()]
        self._begin()

    def _begin(self) -> None:
        self.stages = self._stages_of(self.system)
        self._arrive()

    def _stages_of(self, system: Any) -> Stages:
        return getattr(system, "stages", Stages)(system, self.setting, self.tableau)

    def run(self) -> Integrator:
        while self.time != self.schedule.end:
            work, self.stages.work = self.stages.work, 0.0
            if not self._proceed(self, work):
                return self._give_up("")
            if self.length < _SHORTEST * abs(self.time) + _SHORTEST_AT_ZERO * self.span:
                return self._give_up(_UNBOUNDED if self._has_grown() else _ABRUPT)
            if np.abs(self.state.values[0]).max() > _LARGEST:
                return self._give_up(f", where it grows beyond {_LARGEST:g}")
            if len(self.steps) == _PATIENCE and (periods := self._periods_left()) > _MOST_PERIODS:
                self.trouble, self.final = _TOO_FAST.format(periods), True
                return self
            self._attempt(self._next_end())
        return self

    def _has_grown(self) -> bool:
        unknowns = self.system.unknowns
        peaks = np.zeros(len(self.control.scales))
        np.maximum.at(peaks, unknowns.field, abs(self.state.values[0]) * (unknowns.share > 0))
        typical = self.system.form.scales
        return bool((peaks > _GROWN * (typical.field_scale + abs(typical.field_shift))).any())

    def _periods_left(self) -> float:
        """Those of the given oscillations, if they are what keeps the steps short."""
        oscillations, last = self.schedule.oscillations, self.steps[-1]
        resolved = oscillations.over(last.start, last.end, self.tableau.stages)[0]
        return oscillations.periods * (resolved / _PATIENCE < self.length < resolved * _PATIENCE**0.5)

    def _next_end(self) -> float:
        schedule, stop = self.schedule, self._stops[-1]
        length, left = min(self.length, self.control.longest(self.time, schedule.sign)), abs(stop - self.time)
        if self.disturbance:
            length = min(length, self.disturbance.longest(self.time, schedule.sign, self.tableau.stages))
        if left <= _STRETCH * length:
            return stop
        end = self.time + schedule.sign * min(length, left / 2)
        if len(schedule.knots):
            shares = (schedule.knots - self.time) / (end - self.time)
            if len(near := np.flatnonzero((shares > 1 - _SNAP) & (shares <= _STRETCH))):
                return float(schedule.knots[near[shares[near].argmax()]])
        return end

    def _attempt(self, end: float) -> None:
        system, control, start, values = self.system, self.control, self.time, self.state.values
        unknowns = system.unknowns
        allowed = control.allowed(unknowns, values, start, abs(end - self._since))
        self.stages.emphasis = system.emphasis((start, self.schedule.end), values, self.setting, control.present)
        if abs(end - start) > _STRETCH * (longest := system.longest(self.schedule.sign)):
            self.length = longest
            return
        end, jets = self._solve(end, control.newton_tolerance(allowed))
        length = abs(end - start)
        if jets is None:
            if (undefined := self.stages.undefined) and undefined.certain:
                raise undefined
            self.length = length * min(_FAILED, control.rejected(1.0))
            return
        modes, times = self._modes(values, jets), self.tableau.times(start, end)
        errors = control.error(unknowns, modes, allowed)
        pointwise = system.pointwise_error(times, jets, self.setting, allowed, modes[0, -1])
        if (error := max(float(errors.max()), pointwise)) > 1:
            if (allowed < _SMALL * control.accuracy.target * control.scales)[errors > 1].any():
                control.raise_floors(_NOISE_MARGIN * self.stages.noise(times, jets))
                if length < _SMALL * self.span:  # as in an echo of the faint jumps between earlier steps
                    stateless = unknowns.totals(1.0 * (unknowns.order > 0)) == 0
                    control.raise_floors(_NOISE_MARGIN * errors * allowed * stateless)
            self.length = length * control.rejected(error)
            return
        longest = self._sampling(end, float(errors.max()))
        if length > _STRETCH * longest:
            self.length = longest
            return
        in_space, finer = system.refined(times, jets, self.setting, allowed, control.accuracy.adapt)
        if finer:
            self._switch(*finer)
            self.stages.guess = (end, finer[1](jets[: len(values)])) if self.steps else None
            return
        if not self._admits(end, jets):
            return
        size = math.hypot(error, in_space) * float((allowed / control.scales).max())
        factor = min(control.accepted(unknowns, modes, length, error), self.stages.headroom)
        self.stages.undefined = None
        cut_short = length < self.length / _STRETCH and factor >= 1
        self.length = length if 0.9 < factor < system.hold else length * factor
        self.length = max(self.length, length * _STRETCH) if cut_short else self.length
        self.length = min(self.length, longest)
        self._accept(end, jets, modes, size)
        if self.time != self.schedule.end and (following := self.system.following(end)):
            self._switch(*following)
        if self.time == self._stops[-1]:
            self._stops.pop()
            self._arrive()

    def _sampling(self, end: float, error: float) -> float:
        """The longest step that either resolves the given oscillations, or errs too little for them to matter."""
        if not (oscillations := self.schedule.oscillations):
            return math.inf
        resolved, gain = oscillations.over(self.time, end, self.tableau.stages)
        return max(resolved, abs(end - self.time) * self.control.ideal(error * gain))

    def _solve(self, end: float, tolerance: np.ndarray) -> tuple[float, np.ndarray | None]:
        """The jets of a step, and its end, which may be sooner than was asked."""
        return end, self.stages.solve(self.time, end, self.state.values, tolerance)

    def _admits(self, end: float, jets: np.ndarray) -> bool:
        """Whether a step that is accurate may be taken."""
        return True

    def _accept(self, end: float, jets: np.ndarray, modes: np.ndarray, size: float) -> None:
        self._record(end, jets, self._sensitivities(end, jets), modes, size)

    def _sensitivities(self, end: float, jets: np.ndarray) -> np.ndarray | None:
        moved = self.state.sensitivities
        return None if moved is None else self.stages.sensitivities(self.time, end, jets, moved)

    def _record(self, end: float, jets: np.ndarray, found: np.ndarray | None, modes: np.ndarray, size: float) -> None:
        """Adds a step, whose jets have the sensitivities `found`, and moves to its end."""
        moved, rows = self.state.sensitivities, len(self.state.values)
        sensitivities = None if moved is None or found is None else self._modes(moved[:1], found[:1])[0]
        middle = jets[:, self.tableau.stages // 2].copy()
        self.steps.append(Step(self.time, end, self.system, modes[0], sensitivities, middle, size))
        after = self.disturbance.shaken(self.state.values, jets[:rows, -1]) if self.disturbance else jets[:rows, -1]
        self.time, self.state = end, State(after, None if found is None else found[:rows, :, -1])

    def growth(self, steps: slice, times: np.ndarray, states: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """The growth rates in some steps that share their system."""
        return self.steps[steps][0].system.growth(times, states, rates, self.setting)

    def _modes(self, state: np.ndarray, jets: np.ndarray) -> np.ndarray:
        """The Legendre coefficients of the jets that the state carries, and of the values."""
        count, tableau = max(min(self.stages.order, len(jets)), 1), self.tableau
        before = state[:count, ..., None, :]
        change = jets[:count] - before
        modes = tableau.to_modes[:, 1:] @ change
        if (algebraic := self.system.unknowns.order == 0).any():
            modes[..., algebraic] = tableau.stages_to_modes @ change[..., algebraic]
        modes[..., :1, :] += before
        return modes

    def _switch(self, system: SemiDiscrete, transfer: Callable[[np.ndarray], np.ndarray]) -> None:
        """Goes on with a finer system. At the start, the initial conditions are projected anew."""
        values, moved = self.state
        if self.steps:
            self.state = State(transfer(values), None if moved is None else transfer(moved))
        else:
            self.state = system.initial(self.time, self.setting, moved is not None)
        self.system, self.stages = system, self._stages_of(system)
        if not self.steps:
            self._arrive()

    def _arrive(self) -> None:
        """Applies the impulses at a breakpoint, and mollifies any jump in space that arises there."""
        self._since, self.stages.restarted = self.time, True
        if (loads := self.schedule.impulses.get(self.time)) and self.time != self.schedule.end:
            self.state = self.system.kicked(self.time, self.state, loads, self.setting, self.schedule.sign)
        if self.time == self.schedule.end:
            return
        after = self.time + self.schedule.sign * _AFTER * (self.span + abs(self.time))
        if finer := self.system.graded(after, self._all_rows(), self.setting):
            self._switch(*finer)
            if not self.steps:
                return  # the switch began again, and came here
        values = self.system.mollified(after, self._all_rows(), self.setting)
        self.state = self.state._replace(values=values[: len(self.state.values)])

    def _all_rows(self) -> np.ndarray:
        """The state, with every row that the system reads."""
        return self.state.values

    def _give_up(self, guess: str) -> Integrator:
        undefined, name = self.stages.undefined, self.setting.model.coordinates[self.schedule.axis].name
        if undefined and guess and not self.steps:
            raise Undefined(undefined.cause, undefined.span, "check the initial conditions")
        cause = f"; {undefined.cause}" if undefined and guess else guess
        self.trouble = f"the solution could not be continued past {name} = {self.time:.6g}{cause}"
        return self

    @property
    def reach(self) -> float:
        """The share of the span that is done."""
        return (self.time - self.schedule.start) / (self.schedule.end - self.schedule.start)

    def fields(self) -> SolvedFields:
        """The dense output. Past the last step the state is held, so that what was solved can be read."""
        steps = list(self.steps)
        if self.time != self.schedule.end:
            first = np.eye(self.tableau.stages + 1)[0, :, None]
            values, moved = self.state
            held = None if moved is None else first * moved[0, :, None]
            steps.append(Step(self.time, self.schedule.end, self.system, first * values[0], held, values, math.inf))
        return self.first_system.dense_output(steps, self.setting, self.schedule.axis)
