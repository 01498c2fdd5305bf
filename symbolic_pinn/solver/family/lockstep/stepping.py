"""Radau collocation with sensitivities for all lanes together. A lane that runs into trouble is dropped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from symbolic_pinn.solver.family.lockstep.system import Lanes, LockstepSystem, solved
from symbolic_pinn.solver.spectral.time.growth import largest_rate
from symbolic_pinn.solver.spectral.time.radau import Tableau

_FIRST, _SHORTEST = 0.05, 1e-12  # steps, as shares of the span
_SAFETY, _MOST_GROWTH, _MOST_SHRINKING, _STRETCH = 0.85, 5.0, 0.1, 1.15  # as for a single run
_NEXT_MODE = 0.1  # the weight of the second highest mode, since by symmetry the highest alone may vanish
_NEWTON = 7  # iterations; a shorter step is cheaper than more
_FROM_ZERO, _DEPTH = 1e-6, 1e-12  # of its scale: where a field starts to be followed; of its peak: how far down
_ROUNDING = 1e-13
_INSIDE = 8  # units in the last place by which the last stage stays inside its step, on its own side of a switch


@dataclass(frozen=True, eq=False)
class Paths:
    """The steps of the lanes, lane by lane. `modes` is (steps, modes, fields), and `sensitivities` adds the entries.

    A lane that is not `whole` stopped short. One that `leapt` took a step that may have damped a growing mode.
    """

    lanes: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    modes: np.ndarray
    sensitivities: np.ndarray
    whole: np.ndarray
    leapt: np.ndarray
    attempts: int

    def _keys(self, lanes: np.ndarray, times: np.ndarray) -> np.ndarray:
        return lanes + (times - self._span[0]) / (self._span[1] - self._span[0]) / 2

    @cached_property
    def _span(self) -> tuple[float, float]:
        return self.starts.min(), self.ends.max()

    def at(self, lanes: np.ndarray, times: np.ndarray, order: int, sensitivities: bool = False) -> np.ndarray:
        """(points, fields) derivatives or, with a further axis, their sensitivities. A jump's instant is after it."""
        keys = self._keys(lanes, np.clip(times, *self._span))
        steps = np.maximum(self._keys(self.lanes, self.starts).searchsorted(keys, side="right") - 1, 0)
        stretch, count = 2 / (self.ends - self.starts)[steps], self.modes.shape[1]
        series = legendre.legder(np.diag(np.sqrt(2 * np.arange(count) + 1.0)), order)
        basis = legendre.legvander((times - self.starts[steps]) * stretch - 1, len(series) - 1) @ series
        table = self.sensitivities if sensitivities else self.modes
        return np.einsum("pm,pm...->p...", basis * stretch[:, None] ** order, table[steps])


class Stepper:
    """`stops` has, for each lane, the times at which a step must end. With `wary`, growing modes are watched for."""

    def __init__(
        self,
        system: LockstepSystem,
        lanes: Lanes,
        stops: Sequence[np.ndarray],
        tableau: Tableau,
        target: float,
        wary: bool = False,
    ) -> None:
        self.system, self.lanes, self.tableau, self.target, self.wary = system, lanes, tableau, target, wary
        self.low, self.high = system.form.low[system.axis], system.form.high[system.axis]
        self._stops, self._loads = self._schedule(stops)
        self._next, count = np.zeros(len(stops), int), len(stops)
        self.time, self.length = np.full(count, self.low), np.full(count, _FIRST * (self.high - self.low))
        self.state, self.moved = system.initial(lanes)
        self._rates = np.zeros((system.fields, count))  # the highest derivatives at the end of the last step
        self._least, self._most = self.state.copy(), self.state.copy()
        self._alive, self._leapt = np.isfinite(self.state).all(axis=0), np.zeros(count, bool)
        self._powers = [np.linalg.matrix_power(tableau.integral, depth) for depth in range(max(system.depths) + 1)]
        self._slots = system.slots_of(system.equations)
        self._steps: list[tuple[np.ndarray, ...]] = []

    @property
    def stops(self) -> int:
        return self._stops.shape[1]

    def _schedule(self, stops: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """(lanes, stops) times in order, and the load at each, or -1."""
        loads = self.system.load_times(self.lanes).T
        times = np.full((len(stops), 1 + max(map(len, stops))), self.high)
        for row, own in zip(times, stops, strict=True):
            row[: len(own)] = own
        times = np.hstack([np.minimum(loads, self.high), times])
        order = np.argsort(times, axis=1, kind="stable")
        return np.take_along_axis(times, order, 1), np.where(order < loads.shape[1], order, -1)

    def run(self, most: int) -> Paths | None:
        """After at most this many attempts at a step; None if no lane took one."""
        attempts = 0
        while len(active := np.flatnonzero(self._alive & (self.time < self.high))) and attempts < most:
            self._arrive(active)
            self._attempt(active)
            attempts += 1
        if not self._steps:
            return None
        columns = [np.concatenate(parts) for parts in zip(*self._steps, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        whole = self._alive & (self.time == self.high)
        lanes, starts, ends, modes, slopes = (column[order] for column in columns)
        return Paths(lanes, starts, ends, modes, slopes, whole, self._leapt, attempts)

    def _arrive(self, active: np.ndarray) -> None:
        """Passes the stops that have been reached, and applies their impulses."""
        slack = _SHORTEST * (self.high - self.low)
        while len(
            due := active[
                self._stops[active, self._next[active]]
                <= np.minimum(self.time[active] + slack, np.nextafter(self.high, self.low))
            ]
        ):
            loads = self._loads[due, self._next[due]]
            for load in np.unique(loads[loads >= 0]):
                own = due[loads == load]
                before = self.time[own], self.state[:, own], self.moved[:, own]
                self.state[:, own], self.moved[:, own] = self.system.kicked(load, self.lanes.take(own), *before)
            self._rates[:, due], self._next[due] = 0.0, self._next[due] + 1

    def _attempt(self, active: np.ndarray) -> None:
        start, stop, length = self.time[active], self._stops[active, self._next[active]], self.length[active]
        end = np.where(stop - start <= _STRETCH * length, stop, start + np.minimum(length, (stop - start) / 2))
        h, stages = end - start, self.tableau.stages
        times = start[:, None] + h[:, None] * self.tableau.nodes
        times[:, -1] = end - np.minimum(_INSIDE * np.spacing(abs(end)), 1e-3 * h)
        jets, allowed, settled = self._newton(active, times, h)
        modes = self._modes(self.state[:, active], jets)
        error = (np.hypot(modes[..., -1], _NEXT_MODE * modes[..., -2]) / allowed).max(axis=0)
        settled &= ~self.system.hides(self.lanes.take(active), times, jets)
        error = np.where(settled & np.isfinite(error), error, np.inf)
        factor = np.clip(_SAFETY * np.maximum(error, 1e-300) ** (-1 / stages), _MOST_SHRINKING, _MOST_GROWTH)
        taken, factor = error <= 1, np.where(np.isfinite(error), factor, 0.25)
        self.length[active] = np.where(taken & (factor > 1), np.maximum(h * factor, length), h * factor)
        self._alive[active] &= self.length[active] > _SHORTEST * (self.high - self.low)
        self._rates[:, active[~np.isfinite(error)]] = 0.0
        if taken.any():
            self._accept(active[taken], times[taken], end[taken], jets[:, taken], modes[:, taken])

    def _newton(self, active: np.ndarray, times: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, ...]:
        """The (slots, lanes, stages) jets of a step, the error that each of the state may have, and which settled."""
        system, lanes, state = self.system, self.lanes.take(active), self.state[:, active]
        jets = self._integrated(state, np.repeat(self._rates[:, active, None], self.tableau.stages, axis=2), h)
        allowed, settled, open_ = np.empty_like(state), np.zeros(len(active), bool), np.arange(len(active))
        for _ in range(_NEWTON):
            old = jets[:, open_]
            residuals, matrix, *_ = self._linearised(lanes.take(open_), times[open_], old, h[open_])
            rates = old[system.size :] - self._solved(matrix, residuals[:, :, None])[:, :, 0]
            jets[:, open_] = new = self._integrated(state[:, open_], rates, h[open_])
            allowed[:, open_] = self._allowed(active[open_], new[: system.size])
            change = (abs(new - old)[: system.size].max(axis=2) / allowed[:, open_]).max(axis=0)
            settled[open_] = system.equations.linear | (change <= 1)  # the next change would be about its square
            if not len(open_ := open_[~settled[open_] & np.isfinite(change)]):
                break
        return jets, allowed, settled

    def _allowed(self, own: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Errors count against a field's present size, or against how much it has varied if that is less."""
        least, most = self._least[:, own], self._most[:, own]
        sizes, peaks = np.maximum(abs(values).max(axis=2), abs(self.state[:, own])), np.maximum(most, -least)
        varied = np.maximum(most, values.max(axis=2)) - np.minimum(least, values.min(axis=2))
        starting = _FROM_ZERO * self.system.scales[: self.system.size, None]
        floors = np.where((peaks < 1e3 * starting) & (least <= 0) & (most >= 0), starting, _DEPTH * peaks)
        return self.target * np.maximum(np.minimum(sizes, varied), floors) + _ROUNDING * sizes

    def _integrated(self, state: np.ndarray, rates: np.ndarray, h: np.ndarray) -> np.ndarray:
        """The jets at the stages, from the highest derivatives there. Further axes may follow that of the lanes."""
        system, jets = self.system, np.concatenate([np.empty((len(state), *rates.shape[1:])), rates])
        for slot in reversed(range(system.size)):
            above = slot + 1 if system.depths[slot] > 1 else system.size + system.slots[slot][0]
            jets[slot] = state[slot][..., None] + (h * (jets[above] @ self.tableau.integral.T).T).T
        return jets

    def _linearised(self, lanes: Lanes, times: np.ndarray, jets: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, ...]:
        """The residuals, their matrices by the highest derivatives over their scales, and the kernel's own slopes."""
        system, kernel, (count, stages) = self.system, self.system.equations, times.shape
        bound = system.bound(kernel, lanes, times, jets[self._slots])
        residuals, entries = (a.reshape(-1, count, stages) for a in kernel.linearised(lanes.setting, bound, times.size))
        matrix = np.zeros((count, system.fields, stages, system.fields, stages))
        for (row, column, _), entry in zip(kernel.by_input, entries, strict=True):
            field, depth = system.slots[self._slots[column]][0], system.depths[self._slots[column]]
            factor = np.where(np.isfinite(entry), entry, 0.0) * (system.scales[system.size + field] * h**depth)[:, None]
            matrix[:, row, :, field] += factor[:, :, None] * self._powers[depth]
        return residuals, matrix.reshape(count, -1, system.fields * stages), entries, bound  # type: ignore[return-value]

    def _solved(self, matrix: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """The change of the highest derivatives that makes these (fields, lanes, columns, stages) residuals."""
        fields, count, columns, stages = sides.shape
        found = solved(matrix, sides.transpose(1, 0, 3, 2).reshape(count, fields * stages, columns))
        found = found.reshape(count, fields, stages, columns).transpose(1, 0, 3, 2)
        return found * self.system.scales[self.system.size :, None, None, None]

    def _modes(self, state: np.ndarray, jets: np.ndarray) -> np.ndarray:
        modes = (jets[: len(state)] - state[..., None]) @ self.tableau.to_modes[:, 1:].T
        modes[..., 0] += state
        return modes

    def _accept(self, own: np.ndarray, times: np.ndarray, end: np.ndarray, jets: np.ndarray, modes: np.ndarray) -> None:
        system, start, before = self.system, self.time[own], self.moved[:, own]
        moved = self._sensitivities(own, times, jets, end - start)
        slopes = self._modes(before, moved)[system.values].transpose(1, 3, 0, 2)
        self._steps.append((own, start, end, modes[system.values].transpose(1, 2, 0), slopes))
        self.time[own], self.moved[:, own] = end, moved[: system.size, ..., -1]
        self.state[:, own], self._rates[:, own] = np.split(jets[..., -1], [system.size])
        self._least[:, own] = np.minimum(self._least[:, own], jets[: system.size].min(axis=2))
        self._most[:, own] = np.maximum(self._most[:, own], jets[: system.size].max(axis=2))

    def _sensitivities(self, own: np.ndarray, times: np.ndarray, jets: np.ndarray, h: np.ndarray) -> np.ndarray:
        system, kernel, lanes, state = self.system, self.system.equations, self.lanes.take(own), self.moved[:, own]
        sides = np.zeros((system.fields, *lanes.unknowns.shape, self.tableau.stages))
        held = self._integrated(state, sides, h)
        if not (sides.size or self.wary):
            return held
        _, matrix, entries, bound = self._linearised(lanes, times, jets, h)
        entries = np.where(np.isfinite(entries), entries, 0.0)
        if self.wary:
            self._leapt[own] |= self._growth(entries, h) > self.tableau.stages / 2
        if (slopes := kernel.parameter_slopes(lanes.setting, bound, times.size)) is not None:  # type: ignore[arg-type]
            sides += np.where(np.isfinite(slopes), slopes, 0.0).reshape(system.fields, *times.shape, -1).swapaxes(2, 3)
        for (row, column, _), entry in zip(kernel.by_input, entries, strict=True):
            sides[row] += entry[:, None] * held[self._slots[column]]
        return self._integrated(state, -self._solved(matrix, sides), h) if sides.size else held

    def _growth(self, entries: np.ndarray, h: np.ndarray) -> np.ndarray:
        """The logarithm of the factor by which a perturbation may grow in the step."""
        system = self.system
        pencils = np.zeros((len(h), max(system.depths) + 1, system.fields, system.fields))
        for (row, column, _), entry in zip(system.equations.by_input, entries, strict=True):
            field, order = system.slots[self._slots[column]]
            pencils[:, order, row, field] = entry[:, self.tableau.stages // 2] * system.scales[system.values[field]]
        return largest_rate(pencils, 1 / h) * h
