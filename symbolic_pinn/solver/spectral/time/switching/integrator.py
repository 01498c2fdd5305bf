"""The time stepper for an ODE with events, or with switches and narrow features that depend on its fields.

A step is solved with its modes held, and is then cut where a level first crosses a bound. Sensitivities jump there by
the saltation rule (Hiskens and Pai, "Trajectory sensitivity analysis of hybrid systems", 2000).
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.ir.surfaces import PileUp
from symbolic_pinn.solver.spectral.budget import SECOND
from symbolic_pinn.solver.spectral.time import dense
from symbolic_pinn.solver.spectral.time.integrate import Integrator
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.past.integrator import PastIntegrator
from symbolic_pinn.solver.spectral.time.stages import Stages
from symbolic_pinn.solver.spectral.time.switching.crossings import SHARES, Series
from symbolic_pinn.solver.spectral.time.switching.frozen import SlidingStages, Switches
from symbolic_pinn.solver.spectral.time.switching.modes import Instant, Modes
from symbolic_pinn.solver.spectral.time.system import State

_DOUBT = 10.0  # a level's error is taken to be at most this many times that of its step's highest mode
_NOISY = 300.0  # a level that varies by less than this many errors is itself mostly error
_LEAST_DOUBTED = 1e-8  # of the span: in a shorter step, a level that arrives at rest has arrived
_AT_REST = 1e-30  # of its range: a level that has come to rest on its surface may still wander this far
_EARLY = 0.01  # a crossing in this first share of a step is found again in a shorter one, with less rounding
_STOPPED = 1e-6  # an event that leaves a level this share of its speed has stopped it on the surface
_CHANGES = 20  # of each mode at one instant, after which no choice of modes is consistent
_SCAN, _CHANGE = 2e-4 * SECOND, 1e-3 * SECOND  # the work of searching a step, and of a change of mode
_RETRY = 0.8  # the most of its length that a refused step keeps

switches_of = lru_cache(maxsize=16)(Switches)


class Crossing(NamedTuple):
    """`speed` is the level's rate of change, or None where an event has turned the level back."""

    share: float
    surface: int
    upwards: bool
    speed: float | None


class SwitchingIntegrator(PastIntegrator):
    def _begin(self) -> None:
        assert isinstance(self.system, OdeSystem)
        self.modes = Modes(switches_of(self.system), self.setting, self.time)
        self._crossing: Crossing | None = None
        self._pending: Instant | None = None  # the last switch, until the rates after it are known
        self._struck: Crossing | None = None  # the crossing that has just set off an event
        self._returned: int | None = None  # the surface that such an event has turned back from
        self._changes, self._ranges = 0, np.zeros(len(self.modes.surfaces))
        self._leaps = np.array([s.jumps for s in self.modes.surfaces] + [False] * len(self.modes.switches.narrow))
        self._dense = dense.values_at(SHARES, self.tableau.stages + 1)
        super()._begin()

    def run(self) -> Integrator:
        try:
            return super().run()
        except PileUp as error:
            self.final = True
            return self._give_up(f", since {error}")

    def _stages_of(self, system: Any) -> Stages:
        modes = self.modes
        stages = super()._stages_of(
            modes.switches.frozen(modes.values, modes.sliding) if modes.switches.active else system
        )
        return (
            SlidingStages(stages, len(modes.sliding), 0.02 * self.control.accuracy.target) if modes.sliding else stages
        )

    def _arrive(self) -> None:
        super()._arrive()
        self.modes.release()
        if self.time != self.schedule.end:
            self._restart(self._instant(), first=not self.steps)

    def _instant(self) -> Instant:
        if self._pending and np.array_equal(self._pending.values[: len(self.state.values)], self.state.values):
            return self._pending
        values, moved = self.state
        rows = [(0, len(self.past.orders) if self.past else 0), (0, 0)]
        moved = None if moved is None else np.pad(moved, [*rows, (0, 0)])
        return Instant(self.time, np.pad(values, rows), moved, np.zeros(self.setting.layout.size))

    def _restart(self, instant: Instant, first: bool = False) -> None:
        """Goes on from an instant at which modes may have changed."""
        fired, rows = self.modes.fired, len(self.state.values)
        self._pending = instant = self.modes.settle(instant, first)
        self.state = State(instant.values[:rows], None if instant.moved is None else instant.moved[:rows])
        work, self.stages = self.stages.work + _CHANGE, self._stages_of(self.system)
        self.stages.work, self._since = work, self.time
        self._note_break(self.time, int(fired == self.modes.fired))
        if self.steps and (not self.jumps or self.jumps[-1] != self.time):
            self.jumps.append(self.time)

    def _solve(self, end: float, tolerance: np.ndarray) -> tuple[float, np.ndarray | None]:
        end, jets = super()._solve(end, tolerance)
        if jets is None and self.modes.sliding and self.stages.undefined:  # as sign(h)*sqrt(abs(h)), which only rests
            self.modes.release()
            self._restart(self._instant())
        return end, jets

    def _admits(self, end: float, jets: np.ndarray) -> bool:
        """Searches the step. It is refused if it must be shorter, or if it was taken in the wrong modes."""
        self.stages.work += _SCAN
        length, count = abs(end - self.time), len(self.modes.surfaces)
        self._polynomials = dense.modes_of(self.tableau, self.system.unknowns.order, self.state.values, jets)
        while True:
            series, noise, share = self._sampled(end)
            for row, (function, stretches) in enumerate(self.modes.switches.narrow, count):
                share = min(share, series.clear_share(row, function, stretches))
            crossing = self._crossing = self._first_crossing(series, noise, end - self.time) if share == 1 else None
            if crossing and length > _LEAST_DOUBTED * self.span and self._is_doubtful(crossing, series):
                crossing, share = None, 0.5
            if crossing and self.time + crossing.share * (end - self.time) == self.time:
                row = crossing.surface  # its level may be this far on the old side still
                self.modes.slack[row] = max(self.modes.slack[row], 2 * noise[row])
                if self._change_at_once(crossing, series, end - self.time):
                    return False
                continue
            if crossing and crossing.share < _EARLY and length * crossing.share > 1e4 * math.ulp(self.time):
                share = 2 * crossing.share
            if share < 1:
                self.length = length * min(share, _RETRY)
                return False
            self.modes.slack = noise[:count]
            self.modes.slack[list(self.modes.sliding)] = self._drift
            self._ranges = np.fmax(self._ranges, np.ptp(series.samples[:count], axis=1))
            return True

    def _sampled(self, end: float) -> tuple[Series, np.ndarray, float]:
        """The levels, arguments and shares, how far each may be wrong, and the factor on a step that blurs them."""
        modes, length, target = self.modes, end - self.time, self.control.accuracy.target
        times = self.time + SHARES * length
        times[[0, -1]] += np.array([1, -1]) * (end - self.tableau.times(self.time, end)[-1])
        whole = np.arange(len(self._polynomials))[:, None] < self.system.unknowns.order
        tops = np.abs(np.where(whole, self._polynomials[:, -1], self._polynomials[:, -2]))
        samples, rounding, errors = modes.levels(times, self._dense @ self._polynomials, tops)
        count, exact, (low, high) = len(modes.surfaces), np.ones(len(samples), bool), modes.bounds()
        exact[:count], rows = modes.of_state, list(modes.sliding)
        self._drift = 2 * np.abs(samples[rows] - high[rows, None]).max(axis=1) + rounding[rows]
        if isinstance(self.stages, SlidingStages):  # a surface's share takes the place of its level
            shares = self.tableau.stages_to_modes @ self.stages.shares
            samples[rows], errors[rows], rounding[rows] = (self._dense @ shares).T, np.abs(shares[-2]), 0.1 * target
            exact[rows] = False
        series, self._bounds, self._errors = Series(samples), (low, high), errors * exact * self._leaps
        spans = np.ptp(samples, axis=1)
        rounding = rounding + spans / abs(length) * 16 * math.ulp(end)
        rounding[: modes.switches.active] += _AT_REST * self._ranges[: modes.switches.active]
        noise = rounding + _DOUBT * errors * (~exact | (spans < _NOISY * errors) & ~self._leaps)
        low[rows], high[rows] = -2 * noise[rows], 1 + 2 * noise[rows]  # late, so that the level surely leaves
        blur = (series.tails + errors * ~exact)[:count]
        margins = np.minimum(series.low[:count] - low, high - series.high[:count])
        ranges = np.fmax(self._ranges, spans[:count])
        ranges[rows] = 1.0
        blurred = (margins < _DOUBT * blur) & (blur > target * ranges + _DOUBT * rounding[:count])
        blurred[rows] |= blur[rows] > math.sqrt(target)
        broken = ~np.isfinite(spans[:count]) & (
            (low - noise[:count] > samples[:count].T) | (high + noise[:count] < samples[:count].T)
        ).any(axis=0)
        shorter = (blurred | broken).any() and self._may_shrink(end)
        return series, noise, 0.5 if shorter else 1.0

    def _first_crossing(self, series: Series, noise: np.ndarray, length: float) -> Crossing | None:
        (low, high), count, found = self._bounds, len(self.modes.surfaces), []
        if (struck := self._struck) and (turned := self._turned_back(struck, series, noise, length)):
            return turned
        for upwards, near in ((False, series.low[:count] < low), (True, series.high[:count] > high)):
            for row in np.flatnonzero(near).tolist():
                slack = max(noise[row], self.modes.slack[row] * (row not in self.modes.sliding))
                share = series.exit(row, (low, high)[upwards][row], upwards, noise[row], slack)
                if share <= 1:
                    found.append(Crossing(share, row, upwards, series.slope(row, share) / length))
        return min(found, default=None)

    def _may_shrink(self, end: float) -> bool:
        return abs(end - self.time) > 1e4 * math.ulp(end) + 1e-14 * self.span

    def _is_doubtful(self, crossing: Crossing, series: Series) -> bool:
        """Whether the level passes its bound by no more than its error, as a field that decays towards it may."""
        row, sign = crossing.surface, 2 * crossing.upwards - 1
        if crossing.speed is None or not self._errors[row]:
            return False
        return (sign * (series.outline(row)[1] - self._bounds[crossing.upwards][row])).max() < _DOUBT * self._errors[
            row
        ]

    def _turned_back(self, struck: Crossing, series: Series, noise: np.ndarray, length: float) -> Crossing | None:
        """An event that has left its level on the surface, but no longer going through it, may fire again at once."""
        row = struck.surface
        slack = max(noise[row], self.modes.slack[row])
        on_surface = abs(series.samples[row, 0] - self._bounds[not struck.upwards][row]) <= slack
        if on_surface and struck.speed and series.slope(row, 0.0) / length / struck.speed < _STOPPED:
            return Crossing(0.0, row, not struck.upwards, None)
        return None

    def _change_at_once(self, crossing: Crossing, series: Series, length: float) -> bool:
        """Changes a mode at the start of the step, and says whether the step must be solved again."""
        modes, row = self.modes, crossing.surface
        self._changes, returned, self._struck = self._changes + 1, self._returned, None
        self._returned = row if crossing.speed is None else returned
        if self._changes > _CHANGES * (1 + len(modes.surfaces)):
            raise PileUp("its switches change without end there. Give the jumps a small width, as `tanh(v/width)` has")
        level, bound = series.samples[row, 0], self._bounds[crossing.upwards][row]
        leapt = (
            row not in modes.sliding
            and not modes.of_state[row]
            and abs(level - bound) > 1e-6 * np.ptp(series.samples[row])
        )
        instant, fired, stages, state = self._instant(), modes.fired, self.stages, self.state
        free = np.arange(len(instant.values))[:, None] >= self.system.unknowns.order
        now = instant._replace(values=np.where(free, self._dense[0] @ self._polynomials, instant.values))
        if self.steps and not (leapt or self._pending):  # the last step ended right on the surface
            now = self._with_crossing(now, crossing, length)
        modes.cross(row, crossing.upwards)
        if leapt and not self.steps:  # the test held from the start
            modes.turned()
        self._restart(now)
        if modes.fired > fired:
            if row == returned:
                raise modes.piled_up()
            self._struck = crossing
        elif row >= modes.switches.active:
            self.stages, self.state = stages, state
            self._pending = instant
            return False
        return True

    def _with_crossing(self, instant: Instant, crossing: Crossing, length: float) -> Instant:
        """The instant with its own derivatives by the parameters, which those of the state then include."""
        if instant.moved is None or not crossing.speed or crossing.surface in self.modes.sliding:
            return instant
        speeds = -self.modes.total_slopes(self.modes.switches.kernel, instant)[crossing.surface] / crossing.speed
        rates = dense.slopes_at(crossing.share, self.tableau.stages + 1)[0] @ self._polynomials / length
        return instant._replace(moved=instant.moved + rates[:, None] * speeds[:, None], speeds=speeds)

    def _sensitivities(self, end: float, jets: np.ndarray) -> np.ndarray | None:
        values, moved = self.state
        if moved is not None and self._pending and self._pending.speeds.any():
            rates = dense.slopes_at(0.0, self.tableau.stages + 1)[0] @ self._polynomials / (end - self.time)
            self.state = State(values, moved - rates[: len(moved), None] * self._pending.speeds[:, None])
        return super()._sensitivities(end, jets)

    def _accept(self, end: float, jets: np.ndarray, modes: np.ndarray, size: float) -> None:
        start, crossing, before = self.time, self._crossing, self._polynomials
        found = self._sensitivities(end, jets)
        self._pending, self._struck, self._returned, self._changes = None, None, None, 0
        self.modes.advance()
        if crossing is None:
            return self._record(end, jets, found, modes, size)
        count, length, orders = self.tableau.stages + 1, end - start, self.system.unknowns.order
        table = dense.values_at(crossing.share * self.tableau.nodes, count)
        end, jets, moved = start + crossing.share * length, table @ before, self.state.sensitivities
        if found is not None and moved is not None:
            found = table @ dense.modes_of(self.tableau, orders, moved, found)
        if self.past and crossing.share < 1:
            self._echo = None
        self._record(end, jets, found, self._modes(self.state.values, jets), size)
        instant = Instant(end, jets[:, -1], None, np.zeros(self.setting.layout.size))
        if found is not None:
            moved = np.pad(found[:, :, -1], [(0, len(jets) - len(found)), (0, 0), (0, 0)])
            instant = self._with_crossing(instant._replace(moved=moved), crossing, length)
        self._pending, fired, sliding = instant, self.modes.fired, crossing.surface in self.modes.sliding
        if not sliding and crossing.surface < self.modes.switches.active:
            self.modes.release()
        self.modes.cross(crossing.surface, crossing.upwards)
        self.length = min(self.length, abs(length) * max(10 * crossing.share, 0.3))
        if end != self.schedule.end:
            self._restart(instant)
        self._struck = crossing if self.modes.fired > fired else None
        return None
