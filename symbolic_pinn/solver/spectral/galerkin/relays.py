"""Relays: switches in a PDE that depend on values which are uniform in space, as a thermostat reads one sensor."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.integrand import Integrand
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.time import dense
from symbolic_pinn.solver.spectral.time.past.integrator import PastIntegrator
from symbolic_pinn.symbolic.features.enclosure import Enclosure

_SHARES = np.linspace(0.0, 1.0, 257)  # of a step, at which the levels are read
_LATE = 0.1  # of the target: the shift in phase that all the switches of a run may add up to
_MOST_TRIES = 6  # to end a step at a switch
_LEAPS = 2  # changes of a relay's state within one iteration


class Relays:
    """False if there are none."""

    def __init__(self, weak: WeakForm) -> None:
        form, symbols = weak.form, weak.symbols
        exprs = [expr for each in (weak.stated, weak.boundary, *weak.jumps, *weak.lumped) for expr in each.exprs]
        space = {form.coordinates[axis].symbol for axis in form.space}
        self.switches = [
            switch
            for switch in Enclosure(exprs, form.functions).switches
            if not switch.order
            and symbols.has_unknowns(switch.level)
            and not symbols.components_in(switch.level)
            and space.isdisjoint(switch.level.free_symbols)
        ]
        self.levels = Integrand(symbols, [switch.level for switch in self.switches])

    def __bool__(self) -> bool:
        return bool(self.switches)


relays_of = lru_cache(maxsize=16)(Relays)


class RelayIntegrator(PastIntegrator):
    """Ends a step just before a relay switches. Radau has no stage at a step's start, so the next is wholly after."""

    system: Any

    def _begin(self) -> None:
        self._relays, self._switched = relays_of(self.system.weak), self.time
        self._found: list[float] = []  # the switches in the last attempt
        super()._begin()

    def _solve(self, end: float, tolerance: np.ndarray) -> tuple[float, np.ndarray | None]:
        self.stages.leaps = _LEAPS * bool(self._relays)
        end, jets = super()._solve(end, tolerance)
        for _ in range(_MOST_TRIES * bool(self._relays)):
            if jets is None or (sooner := self._before_switch(end, jets)) is None:
                break
            end, jets = super()._solve(sooner, tolerance)
        return end, jets

    def _before_switch(self, end: float, jets: np.ndarray) -> float | None:
        """The time just short of the step's first switch, but for one at its very start."""
        relays, scalars, length = self._relays, slice(self.system.operator.distributed, None), end - self.time
        orders, times = self.system.unknowns.order[scalars], self.time + _SHARES * length
        polynomials = dense.modes_of(self.tableau, orders, self.state.values[:, scalars], jets[..., scalars])
        along = dense.values_at(_SHARES, self.tableau.stages + 1) @ polynomials
        values = {**self.setting.scalars, self.system.form.coordinates[self.schedule.axis].symbol: times}
        values |= {symbol: along[rate, :, index] for (rate, index), symbol in relays.levels.scalars.items()}
        found = self._found = []
        for switch, level in zip(relays.switches, relays.levels.program(values, self.setting.functions), strict=True):
            for index in np.flatnonzero(np.diff(switch.branch(level))):
                before, after = level[index : index + 2]
                shares = (switch.between(*sorted([before, after])) - before) / (after - before)
                found.append(times[index] + shares.min(initial=1.0) * (times[index + 1] - times[index]))
        target, sign = self.control.accuracy.target, self.schedule.sign
        for time in sorted(found, key=lambda time: sign * time):
            period = abs(time - self._switched)
            slack = _LATE * target * max(period, abs(length)) ** 2 / self.span
            if period > target * self.span and abs(time - self.time) > slack:  # faster chatter moves nothing far
                return float(time - sign * slack / 2)
        return None

    def _accept(self, end: float, jets: np.ndarray, modes: np.ndarray, size: float) -> None:
        super()._accept(end, jets, modes, size)
        self._switched = max([self._switched, *self._found], key=lambda time: self.schedule.sign * time)
