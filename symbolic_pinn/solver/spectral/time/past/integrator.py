"""The time stepper for equations that read their past."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq

from symbolic_pinn.solver.spectral.budget import SECOND
from symbolic_pinn.solver.spectral.time import dense
from symbolic_pinn.solver.spectral.time.integrate import Integrator
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm
from symbolic_pinn.solver.spectral.time.past.recall import Past, Recalling
from symbolic_pinn.solver.spectral.time.stages import Stages
from symbolic_pinn.solver.spectral.time.system import SemiDiscrete

_GRID = np.linspace(0.0, 1.0, 17)
_MOST_TRIES = 6  # to end a step on a discontinuity whose arrival depends on the fields
_TOGETHER = 4  # breaks that may coincide
_UNTRACKED = 2  # a jump in one of this many highest derivatives of a step's polynomial is left to the step control
_CHANNEL, _VALUE = 2e-4 * SECOND, 5e-8 * SECOND  # the work of a channel in a step, and of a kernel's value
_OSCILLATES = 0.5  # a delay can destabilise only where it is this long, in units of the time of its feedback


class PastIntegrator(Integrator):
    """Steps end where a delay brings back a jump in a low derivative.

    See Bellen and Zennaro, "Numerical Methods for Delay Differential Equations", 2003, chapter 4.
    """

    def _begin(self) -> None:
        form, order = self.system.form, int(self.system.unknowns.order.max())
        self.past: Past | None = None
        self._deepest = max(self.tableau.stages - _UNTRACKED, 2)
        # For each order: the times at which a derivative up to it may jump, with the lowest such order.
        self._breaks: list[list[tuple[float, int]]] = [[] for _ in range(self._deepest + 1)]
        self._echo: tuple[float, int] | None = None
        self._gains: list[np.ndarray] = []
        if isinstance(form, ChannelForm):
            self.past = Past(form, self.setting, self.tableau, self.control.accuracy.target, order)
            own = self.past.finder(self.setting.scalars, self.setting.given).cuts(self.schedule.axis)
            self._stops = sorted({*self._stops, *own.tolist()}, reverse=True)
        super()._begin()

    def _stages_of(self, system: Any) -> Stages:
        return super()._stages_of(Recalling(system, self.past) if self.past else system)

    def _solve(self, end: float, tolerance: np.ndarray) -> tuple[float, np.ndarray | None]:
        if not (past := self.past):
            return super()._solve(end, tolerance)
        end = self._first_echo(end, None)
        for _ in range(_MOST_TRIES):
            past.begin(self.time, end)
            memories = [memory for memory in past.memories if memory]
            self.stages.work += _CHANNEL * (len(past.orders) + 5 * len(memories))
            for memory in memories:
                self.stages.work, memory.work = self.stages.work + _VALUE * memory.work, 0
            end, jets = super()._solve(end, tolerance)
            jets = None if jets is None else past.filled(jets)
            if error := past.ahead(jets):
                self.stages.undefined, jets = error, None
            if jets is None or not past.follows_fields or (sooner := self._first_echo(end, jets)) == end:
                return end, jets
            end = sooner
        return end, None

    def _first_echo(self, end: float, jets: np.ndarray | None) -> float:
        """The end, or an earlier time at which a channel reads a break. Without jets, only given moments count."""
        assert (past := self.past)
        start, tableau, found = self.time, self.tableau, []
        for index, channel in enumerate(past.form.channels):
            if jets is None and past.moments[index].jets:
                continue
            gain = past.form.smoothing[index]
            times = tableau.times(start, end)
            gains = [gain] * len(channel.moments)
            moments = list(past.moments_at(index, times, jets)) if channel.moments else []
            if memory := past.memories[index]:  # a narrow or jumping kernel answers a break much as a delay does
                moments += [times - edge for edge in memory.cuts]
                gains += [gain + 1] * len(memory.cuts)
            for own, gain in zip(moments, gains, strict=True):
                breaks = self._breaks[self._deepest - gain] if gain <= self._deepest else []
                found += [(share, order + gain) for share, order in self._crossed(breaks, own, times, past.near)]
        if not found:
            self._echo = None
            return end
        first = min(found)[0]
        end = end if first > 1 - past.near else start + first * (end - start)
        self._echo = end, min(order for share, order in found if share <= first + past.near)
        return end

    def _crossed(
        self, breaks: list[tuple[float, int]], moments: np.ndarray, times: np.ndarray, near: float
    ) -> list[tuple[float, int]]:
        """The first breaks that a moment passes, as shares of the step with their orders."""
        if np.abs(moments - times).max() <= 8 * np.spacing(np.abs(times).max()):
            return []
        if np.ptp(lags := times - moments) <= 8 * np.spacing(np.abs(times).max() + abs(lags[0])):  # a constant delay
            start, length = self.time - lags[0], (times[-2] - self.time) / self.tableau.nodes[-2]
            first = bisect.bisect(breaks, (start + near * length + 64 * math.ulp(abs(start) + lags[0]), math.inf))
            soon = (((time - start) / length, order) for time, order in breaks[first : first + _TOGETHER])
            return [(share, order) for share, order in soon if share <= 1 + near]
        origin, count = moments[-1], self.tableau.stages + 1
        modes, shares = self.tableau.stages_to_modes @ (moments - origin), near + _GRID
        values = origin + dense.values_at(shares, count) @ modes
        slack = 64 * np.spacing(abs(origin) + abs(times[-1]))
        first, last = (bisect.bisect(breaks, (at, 0)) for at in (values.min() + slack, values.max() + slack))
        found = []
        for time, order in breaks[first:last] if np.ptp(values) > slack else ():
            if len(parts := np.flatnonzero(np.diff(values > time))):
                gap = lambda share, at=time - origin: float(dense.values_at(share, count)[0] @ modes - at)  # noqa: E731
                low, high = shares[parts[0] : parts[0] + 2]
                found.append((brentq(gap, low, high, xtol=1e-15) if gap(low) * gap(high) < 0 else high, order))
                if len(found) > 1 and values[-1] > values[0] and found[-1][0] > found[0][0] + near:
                    break
        return found

    def _sensitivities(self, end: float, jets: np.ndarray) -> np.ndarray | None:
        found = super()._sensitivities(end, jets)
        return self.past.tangent(jets)(found) if self.past and found is not None and self.past.form.events else found

    def _record(self, end: float, jets: np.ndarray, found: np.ndarray | None, modes: np.ndarray, size: float) -> None:
        if past := self.past:
            rows, (state, moved) = slice(past.order + 1), self.state
            state, both = state[:, None], jets[rows, None]
            if found is not None and moved is not None:
                state, both = np.concatenate([state, moved], axis=1), np.concatenate([both, found[rows]], axis=1)
            polynomials = dense.modes_of(self.tableau, self.system.unknowns.order, state, both)
            for order, record in past.records.items():
                record.append(end, polynomials[order].swapaxes(0, 1))
            self._gains.append(self._gains_of(past, jets))
            if self._echo and self._echo[0] == end:
                self._note_break(*self._echo)
        super()._record(end, jets, found, modes, size)

    def _gains_of(self, past: Past, jets: np.ndarray) -> np.ndarray:
        """For each channel the weight of the present in it, and for a delay its length."""
        lags = [
            0.0 if m else past.times[-1] - past.moments_at(i, past.times, jets)[0, -1]
            for i, m in enumerate(past.memories)
        ]
        return np.array(
            [[local[-1].sum() if m else 1.0 for local, m in zip(past.local, past.memories, strict=True)], lags]
        )

    def _note_break(self, time: float, order: int) -> None:
        for breaks in self._breaks[order:] if self.past else ():
            lowest = min(order, breaks.pop()[1]) if breaks and breaks[-1][0] == time else order
            breaks.append((time, lowest))

    def _arrive(self) -> None:
        self._note_break(self.time, int(bool(self.steps) and self.time not in self.schedule.impulses))
        super()._arrive()

    def _all_rows(self) -> np.ndarray:
        return np.pad(self.state.values, [(0, len(self.past.orders) if self.past else 0), (0, 0)])

    def _switch(self, system: SemiDiscrete, transfer: Callable[[np.ndarray], np.ndarray]) -> None:
        for record in self.past.records.values() if self.past else ():
            record.transfer(transfer)
        super()._switch(system, transfer)

    def growth(self, steps: slice, times: np.ndarray, states: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """A memory acts as its part within the step does. A long delay may return a perturbation with either sign."""
        if not self.past:
            return super().growth(steps, times, states, rates)
        system, (gains, lags) = self.steps[steps][0].system, np.transpose(self._gains[steps], (1, 2, 0))

        def rate(sign: float) -> np.ndarray:
            return system.growth(times, states, rates, self.setting, np.where(lags > 0, sign * gains, gains))

        if not (lags > 0).any() or not np.isfinite(along := rate(1.0)).all():
            return rate(1.0)
        present, opposed = (np.nan_to_num(rate(sign), posinf=0.0) for sign in (0.0, -1.0))
        shortest = np.where(lags > 0, lags, lags.max()).min(axis=0)
        opposed = np.where((opposed - present) * lags.max(axis=0) > _OSCILLATES, opposed, 0.0)
        added = np.maximum(along, opposed) - present
        # What a delay adds is found by a root of rate*exp(rate*delay) = feedback, which lies below this.
        return present + np.where(added > 0, np.log1p(np.abs(added) * shortest) / shortest, added)
