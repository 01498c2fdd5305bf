"""The modes of an ODE's switches in one run, and the events that their changes set off."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from symbolic_pinn.ir.surfaces import PileUp, mode_above
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, Values
from symbolic_pinn.solver.spectral.time.switching.frozen import Switches
from symbolic_pinn.solver.spectral.time.system import row_of
from symbolic_pinn.symbolic.expr.atoms import jet_of, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative

_CROWDED = 1e-7  # an event whose gaps have twice been below this share of its longest one is piling up
_MOST_CASCADES = 100  # events that set one another off at one instant
_ROUNDING = 2e-14  # the relative error of a level's terms


class Instant(NamedTuple):
    """The (rows, size) jets at one time, with their (rows, parameters, size) total derivatives.

    Those follow the instant as the parameters move it, by `speeds`.
    """

    time: float
    values: np.ndarray
    moved: np.ndarray | None
    speeds: np.ndarray


@lru_cache(maxsize=64)
def _rates(kernel: Kernel) -> Kernel:
    """The expressions' derivatives by time, with the fields held."""
    return Kernel(kernel.model, [partial_derivative(expr, kernel.model.coordinates[0].symbol) for expr in kernel.exprs])


class Modes:
    """`values` maps each mode's symbol to its value. `sliding` lists the surfaces on which the solution stays."""

    def __init__(self, switches: Switches, setting: ParameterValues, start: float) -> None:
        self.switches, self.setting, self.surfaces = switches, setting, switches.surfaces
        self.values: Values = {surface.mode: 0.0 for surface in self.surfaces}
        self.sliding: tuple[int, ...] = ()
        self.slack = np.zeros(len(self.surfaces))  # how far outside its bounds a level may start
        self.fired = self._latest = 0
        self._holding = [True] * len(switches.resets)
        self._times = [[start] for _ in switches.resets]
        self._longest = [0.0] * len(switches.resets)
        self._left: dict[int, set[tuple[float, bool]]] = {}  # the bounds passed at this instant, with their direction
        system, self._form = switches.system, switches.system.form
        self._order, orders = system.order, system.unknowns.order
        self.of_state = np.array(
            [all(not j.past and j.orders[0] < orders[j.field] for j in jets_in(s.level)) for s in self.surfaces],
            dtype=bool,
        )

    def bounds(self) -> np.ndarray:
        """(2, surfaces): the levels between which the modes hold."""
        return np.array([surface.bounds(self.values[surface.mode]) for surface in self.surfaces]).reshape(-1, 2).T

    def inputs(self, kernel: Kernel, jets: np.ndarray) -> np.ndarray:
        """From (rows, ..., size) jets to a kernel's (inputs, ...) values."""
        return jets[[row_of(jet, 0, self._order) for jet in kernel.jets], ..., [jet.field for jet in kernel.jets]]

    def bound(self, kernel: Kernel, times: np.ndarray, jets: np.ndarray) -> Values:
        site = {self._form.coordinates[0].symbol: times, **self.values}
        return kernel.bind(self.setting, site, self.inputs(kernel, jets))

    def levels(
        self, times: np.ndarray, jets: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The switches' kernel at (rows, times, size) jets, its rounding, and what the jets' errors add to it."""
        kernel = self.switches.kernel
        values, slopes = kernel.linearised(self.setting, self.bound(kernel, times, jets), len(times))
        rows, columns = np.array([entry[:2] for entry in kernel.by_input], dtype=int).reshape(-1, 2).T
        slopes = np.abs(np.where(np.isfinite(slopes), slopes, 0.0))
        terms = (slopes * np.abs(self.inputs(kernel, jets))[columns]).max(axis=1, initial=0.0)
        sizes = np.bincount(rows, terms, len(kernel)) + np.abs(np.where(np.isfinite(values), values, 0.0)).max(axis=1)
        spread = slopes.max(axis=1, initial=0.0) * self.inputs(kernel, errors)[columns]
        return values, _ROUNDING * sizes, np.bincount(rows, spread, len(kernel))

    def total_slopes(self, kernel: Kernel, instant: Instant) -> np.ndarray:
        """(expressions, parameters) derivatives at an instant that moves."""
        assert instant.moved is not None
        bound = self.bound(kernel, np.array([instant.time]), instant.values[:, None])
        slopes = kernel.total_slopes(self.setting, bound, self.inputs(kernel, instant.moved)[None])[:, 0]
        if instant.speeds.any():
            slopes = slopes + _rates(kernel).values(self.setting, bound, 1) * instant.speeds
        return np.where(np.isfinite(slopes), slopes, 0.0)

    def advance(self) -> None:
        """Time has gone on."""
        self._left.clear()

    def release(self) -> None:
        """Ends all sliding, since a change elsewhere may have. Where it has not, the next step finds that out."""
        for index in self.sliding:
            surface = self.surfaces[index]
            self.values[surface.mode] = 0.0 if surface.signed else self.values[surface.mode]
        self.sliding = ()

    def cross(self, index: int, upwards: bool) -> None:
        """Moves a mode past a bound. A bound that is passed both ways at one instant attracts from both sides."""
        surface = self.surfaces[index]
        mode, left = self.values[surface.mode], self._left.setdefault(index, set())
        if index in self.sliding:
            self.values[surface.mode] = self.values[mode_above(surface)] if upwards else mode
            self.sliding = tuple(other for other in self.sliding if other != index)
            left.clear()
            return
        bound, beyond = surface.bounds(mode)[upwards], surface.beyond(mode, upwards)
        self.values[surface.mode] = beyond
        if (bound, not upwards) in left and index < self.switches.active and surface.jumps:
            self.values[surface.mode], self.values[mode_above(surface)] = sorted((mode, beyond))
            self.sliding = tuple(sorted((*self.sliding, index)))
        if mode or not surface.signed:
            left.add((bound, upwards))

    def settle(self, instant: Instant, first: bool = False) -> Instant:
        """Gives each surface that the state decides its mode, and fires the events whose tests have turned true."""
        for _ in range(_MOST_CASCADES):
            self._follow(instant, first)
            turned = self.turned(first)
            if not turned:
                return instant
            instant, first = self._fire(turned, instant), False
        raise PileUp("events set one another off without end there. Let each make its own test false")

    def turned(self, silent: bool = False) -> list[int]:
        """The events whose tests hold, and did not when last asked."""
        before, self._holding = (
            self._holding,
            [bool(test) for test in self.switches.tests(self.values, self.setting.functions)],
        )
        return [index for index, now in enumerate(self._holding) if now and not before[index] and not silent]

    def _follow(self, instant: Instant, first: bool) -> None:
        count, jets = len(self.surfaces), instant.values[:, None]
        for _ in range(count):  # an inner mode changes an outer level
            levels, rounding, _ = (
                each[:count] for each in self.levels(np.array([instant.time]), jets, 0 * instant.values)
            )
            low, high = self.bounds()
            slack = np.maximum(self.slack, rounding) * (not first)
            outside = (levels[:, 0] < low - slack) | (levels[:, 0] > high + slack)
            outside[list(self.sliding)] = False
            if not (wrong := np.flatnonzero(outside & (self.of_state | first))).size:
                return
            for index in wrong:
                self.values[self.surfaces[index].mode] = self.surfaces[index].mode_at(levels[index, 0])

    def _fire(self, events: list[int], before: Instant) -> Instant:
        self.release()
        values, moved = before.values.copy(), None if before.moved is None else before.moved.copy()
        for index in events:
            self._note(index, before.time)
            kernel, event = self.switches.resets[index], self._form.events[index]
            bound = self.bound(kernel, np.array([before.time]), before.values[:, None])
            orders, fields = zip(*((j.orders[0], j.field) for j in map(jet_of, event.targets) if j), strict=True)
            values[orders, fields] = found = kernel.values(self.setting, bound, 1)[:, 0]
            if not np.isfinite(found).all():
                raise PileUp(f"the event `when {event.text}` gives a value that is not finite. Check its values")
            if moved is not None:
                moved[orders, :, fields] = self.total_slopes(kernel, before)
        return before._replace(values=values, moved=moved)

    def _note(self, index: int, time: float) -> None:
        self.fired, self._latest = self.fired + 1, index
        times = self._times[index] = [*self._times[index][-2:], time]
        gaps = np.abs(np.diff(times))
        self._longest[index] = max(self._longest[index], gaps[-1])
        if (
            len(gaps) == 2
            and self.fired > 2
            and gaps.max() <= max(_CROWDED * self._longest[index], 100 * math.ulp(time))
        ):
            raise self.piled_up()

    def piled_up(self) -> PileUp:
        fix = "End the time span before that, or let an event bring the motion to rest"
        return PileUp(f"the events `when {self._form.events[self._latest].text}` pile up there. {fix}")
