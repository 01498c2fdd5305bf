"""A system together with its past, as the stage equations of one step see it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import Kernel, ParameterValues
from symbolic_pinn.solver.spectral.time import dense
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm
from symbolic_pinn.solver.spectral.time.past.memory import Memory, MemoryKernel
from symbolic_pinn.solver.spectral.time.past.record import Archive
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.system import SemiDiscrete, StageSolver, row_of
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.features.finder import FeatureFinder

_QUADRATURE = (1e-13, 1e-7)  # the range of a memory's relative error, which is otherwise a share of the target
_SHARE = 0.03


@lru_cache(maxsize=8)
def _kernels(form: ChannelForm) -> tuple[list[Kernel], list[MemoryKernel | None], FeatureFinder]:
    """For each channel its moments, and its kernel if it has one. Then the search for jumps in the moments."""
    moments = [Kernel(form, channel.moments) for channel in form.channels]
    kernels = [None if channel.kernel is None else MemoryKernel(form, channel) for channel in form.channels]
    return moments, kernels, FeatureFinder(form, [moment for channel in form.channels for moment in channel.moments])


class Past:
    """The channels of one run. In a step, each is `known + local @ jets[order]`.

    `near` is the share of a step within which a discontinuity counts as lying on its end.
    """

    def __init__(self, form: ChannelForm, setting: ParameterValues, tableau: Tableau, target: float, order: int):
        self.form, self.setting, self.tableau, self.order = form, setting, tableau, order
        self.time = form.coordinates[form.time or 0]
        self.orders = [channel.order for channel in form.channels]
        remembered = {channel.order for channel in form.channels if channel.kernel is not None}
        self.records = {order: Archive(self.time.low, order in remembered) for order in self.orders}
        self.moments, kernels, self.finder = _kernels(form)
        accuracy = float(np.clip(_SHARE * target, *_QUADRATURE))
        self.memories = [
            kernel and Memory(kernel, self.records[order], setting, tableau, accuracy)
            for kernel, order in zip(kernels, self.orders, strict=True)
        ]
        self.near = float(np.clip(target, 1e-12, 1e-6))
        self.follows_fields = any(kernel.jets for kernel in self.moments)
        self.local = np.zeros((len(self.orders), tableau.stages, tableau.stages))
        self.start = self.length = 0.0
        self.times = np.zeros(0)
        self._known: list[Any] = [0.0] * len(self.orders)
        self._weights: list[Any] = [None] * len(self.orders)

    def begin(self, start: float, end: float) -> None:
        self.start, self.length, self.times = start, end - start, self.tableau.times(start, end)
        for index, memory in enumerate(self.memories):
            if memory:
                self._weights[index] = weights = memory.weights(start, end - start)
                self._known[index], self.local[index] = memory.known(weights, slopes=False), weights.own[0]
            elif not self.moments[index].jets:
                self._look_back(index, self.moments_at(index, self.times)[0])

    def moments_at(self, index: int, times: np.ndarray, jets: np.ndarray | None = None) -> np.ndarray:
        kernel = self.moments[index]
        return kernel.values(self.setting, self._bound(kernel, times, jets), len(times))

    def filled(self, jets: np.ndarray) -> np.ndarray:
        """The jets of the step, followed by a row for each channel."""
        rows = np.zeros((self.order + 1 + len(self.orders), *jets.shape[1:]))
        rows[: self.order + 1] = jets[: self.order + 1]
        for index, order in enumerate(self.orders):
            if self.moments[index].jets:
                self._look_back(index, self.moments_at(index, self.times, rows)[0])
            _add(rows[self.order + 1 + index], self.local[index] @ rows[order], self._known[index])
        return rows

    def tangent(self, jets: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """The same for the (orders + 1, parameters, stages, size) sensitivities of filled jets."""
        parts = [
            self._memory_tangent(i, jets) if m else self._delay_tangent(i, jets) for i, m in enumerate(self.memories)
        ]

        def filled(moved: np.ndarray) -> np.ndarray:
            rows = np.zeros((len(jets), *moved.shape[1:]))
            rows[: self.order + 1] = moved[: self.order + 1]
            for index, (order, part) in enumerate(zip(self.orders, parts, strict=True)):
                _add(rows[self.order + 1 + index], self.local[index] @ rows[order], *part(rows))
            return rows

        return filled

    def ahead(self, jets: np.ndarray | None) -> Undefined | None:
        """The error for a channel that would read the future."""
        for index, channel in enumerate(self.form.channels):
            if channel.moments and (jets is not None or not self.moments[index].jets):
                leads = (self.moments_at(index, self.times, jets) - self.times).max(axis=0)
                if leads.max() > self.near * (self.time.high - self.time.low):
                    where = f"{self.time.name} = {self.times[leads.argmax()]:.6g}"
                    written = printing.text(self.setting.model, channel.high)
                    return Undefined(f"the time {written} lies ahead at {where}", fix="a delay must not be negative")
        return None

    def _bound(self, kernel: Kernel, times: np.ndarray, jets: np.ndarray | None) -> dict[Any, Any]:
        inputs = [] if jets is None else [jets[row_of(jet, 0, self.order), :, jet.field] for jet in kernel.jets]
        return kernel.bind(self.setting, {self.time.symbol: times}, inputs)

    def _split(self, order: int, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which moments lie in earlier steps, and in which. One on a discontinuity takes the side of the others."""
        pulled = moments + 2 * self.near * (moments[len(moments) // 2] - moments)
        earlier = (pulled < self.start) & bool(self.records[order].levels[0].count)
        return earlier, self.records[order].step_of(pulled[earlier])

    def _read(self, order: int, moments: np.ndarray, slopes: bool = False) -> tuple[Any, np.ndarray]:
        """The (stages, 1 + parameters, size) values in earlier steps, and the weights on this step's stages."""
        (earlier, steps), count = self._split(order, moments), self.tableau.stages
        known: Any = np.zeros((1, 1, 1))
        local = np.zeros((count, count))
        if earlier.any():
            values = self.records[order].at(moments[earlier], steps, slopes)
            known = np.zeros((count, *values.shape[1:]))
            known[earlier] = values
        if not earlier.all():
            shares = np.clip((moments[~earlier] - self.start) / self.length, 0.0, 1.0)
            table = dense.slopes_at(shares, count + 1) / self.length if slopes else dense.values_at(shares, count + 1)
            local[~earlier] = table @ self.tableau.stages_to_modes
        return known, local

    def _look_back(self, index: int, moments: np.ndarray) -> None:
        known, self.local[index] = self._read(self.orders[index], moments)
        self._known[index], self._weights[index] = known[:, 0] if known.size > 1 else 0.0, (moments, known)

    def _values(self, order: int, moments: np.ndarray, jets: np.ndarray, slopes: bool = False) -> np.ndarray:
        known, local = self._read(order, moments, slopes)
        values = np.zeros(jets.shape[1:])
        _add(values, local @ jets[order], known[:, 0] if known.size > 1 else 0.0)
        return values

    def _delay_tangent(self, index: int, jets: np.ndarray) -> Callable[[np.ndarray], tuple[Any, ...]]:
        kernel, (moments, known) = self.moments[index], self._weights[index]
        earlier = known[:, 1:].swapaxes(0, 1) if known.size > 1 else 0.0
        bound = self._bound(kernel, self.times, jets)
        if not kernel.jets and kernel.parameter_slopes(self.setting, bound, len(moments)) is None:
            return lambda moved: (earlier,)
        rates = self._values(self.orders[index], moments, jets, slopes=True)

        def parts(moved: np.ndarray) -> tuple[Any, ...]:
            through = np.zeros((len(moments), len(kernel.jets), moved.shape[1]))
            for column, jet in enumerate(kernel.jets):
                through[:, column] = moved[row_of(jet, 0, self.order), :, :, jet.field].T
            return earlier, kernel.total_slopes(self.setting, bound, through)[0].T[..., None] * rates

        return parts

    def _memory_tangent(self, index: int, jets: np.ndarray) -> Callable[[np.ndarray], tuple[Any, ...]]:
        memory, order, weights = self.memories[index], self.orders[index], self._weights[index]
        assert memory
        if len(memory.kernel(self.setting, self.times[:1], np.array([self.length]), slopes=True)) > 1:
            weights = memory.weights(self.start, self.length, slopes=True)
        found = [memory.known(weights, slopes=True), weights.own[1:] @ jets[order] if len(weights.own) > 1 else 0.0]
        found += [factor[..., None] * self._values(order, at, jets) for at, factor in memory.moving_limits(self.times)]
        return lambda moved: tuple(found)


def _add(target: np.ndarray, *parts: Any) -> None:
    """A system may have entries after those that are recorded."""
    for part in parts:
        target[..., : np.shape(part)[-1] if np.ndim(part) else None] += part


class Recalling:
    """What `Stages` needs of a system, with the channels filled in."""

    constant = False

    def __init__(self, system: SemiDiscrete, past: Past) -> None:
        self.system, self.past = system, past
        self.unknowns, self.work = system.unknowns, system.work

    @property
    def linear(self) -> bool:
        past, own = self.past, len(self.unknowns.field) == len(self.past.form.fields)
        return not past.follows_fields and (
            self.system.linear or (own and past.form.linear_now and not past.local.any())
        )

    def residual(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        return self.system.residual(times, self.past.filled(jets), setting)

    def stage_solver(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, tableau: Tableau, length: float
    ) -> StageSolver:
        past, jets = self.past, self.past.filled(jets)
        powers = tableau.powers(length, past.order)
        extended = tableau.extended(length, past.order, past.local @ powers[past.orders])
        solver = self.system.stage_solver(times, jets, setting, extended if past.local.any() else tableau, length)
        solver.exact = solver.exact and not past.follows_fields
        return solver

    def tangent(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues
    ) -> Callable[[np.ndarray], np.ndarray]:
        jets = self.past.filled(jets)
        own, filled = self.system.tangent(times, jets, setting), self.past.tangent(jets)
        return lambda moved: own(filled(moved))

    def undefined(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> Undefined | None:
        finite = np.isfinite(jets).all()
        return self.system.undefined(times, self.past.filled(jets), setting) if finite else None
