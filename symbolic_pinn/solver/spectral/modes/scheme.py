"""Eigenproblems as a scheme: the lowest modes on one mesh, which is refined for all of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symbolic_pinn.errors import IllPosedError, UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.modes import krylov
from symbolic_pinn.solver.spectral.modes.krylov import EigenPairs
from symbolic_pinn.solver.spectral.modes.pencil import ModePencil
from symbolic_pinn.solver.spectral.modes.shapes import clusters, mode_fields
from symbolic_pinn.solver.spectral.scheme import ErrorEstimate, Pair, far_apart, finer_error
from symbolic_pinn.solver.spectral.space.mesh import Cutter, Mesh
from symbolic_pinn.solver.spectral.space.solution import GalerkinFields

_SPARE = 3  # modes beyond the last that are followed, since one of them may turn out to be lower
_ROUGHLY = 0.01  # the error that those may have
_SMALL, _SMALL_IF_COMPLEX, _FIRST = 130, 600, 450  # sizes up to which a pencil is decomposed whole
_MOST_MESHES = 60
_MOST_SHIFTS = 12
_BELOW = 0.3  # the shift lies this share of the wanted eigenvalues' range below the lowest
_FALLING, _MOST_FALLS = 1.25, 4  # the lowest eigenvalue has no bound if it falls by this factor on so many meshes
_EXACT = 1e-8  # the target of the solves for a finite difference
_ITERATION = 0.003  # the Krylov iteration's share of the target


@dataclass(frozen=True, eq=False)
class ModeSet:
    """The lowest eigenpairs, spare ones included. `shaken` are the same with each parameter moved by `steps`."""

    form: Form
    pencil: ModePencil
    pairs: EigenPairs
    score: float
    width: float  # the relative distance within which eigenvalues count as equal
    trouble: str = ""
    shaken: tuple[ModeSet, ...] = ()
    reach: float = 1.0

    @property
    def setting(self) -> ParameterValues:
        return self.pencil.setting

    @property
    def losses(self) -> Mapping[str, float]:
        return {"pde": self.score**2}

    def fields(self) -> GalerkinFields:
        return self._fields

    @cached_property
    def _fields(self) -> GalerkinFields:
        others = [(each.pencil, each.pairs) for each in self.shaken]
        return mode_fields(self.form, self.pencil, self.pairs, self.width, others)


class LowestModes:
    """For a form that `all_modes` made. The `discretiser` is that of one mode's fields."""

    evolves = False

    def __init__(self, form: Form, discretiser: Discretiser, budget: Budget) -> None:
        assert form.spectrum
        self.form, self.budget, self.spectrum, self.discretiser = form, budget, form.spectrum, discretiser
        self.wanted = max(form.spectrum.modes)
        self.count = self.wanted + _SPARE + self.wanted // 4
        self.moving = form.moving
        self._last: ModeSet | None = None

    def first_target(self, tol: float) -> float:
        return tol

    def solve(self, setting: ParameterValues, target: float, sensitivities: bool = False) -> ModeSet:
        last = self._last if self._last and not far_apart(self._last.setting, setting, self.moving) else None
        system, falls = (
            last.pencil.system if last else self._roomy(GalerkinSystem.first(self.discretiser, None, setting)),
            0,
        )
        for _ in range(_MOST_MESHES):
            found, indicators = self._on(system, setting, target, last)
            lowest = found.pairs.values.real[:1]
            falls = (falls + 1) * bool(last and lowest < _FALLING * last.pairs.values.real[0] < 0)
            if falls >= _MOST_FALLS and found.score > _ROUGHLY:
                raise IllPosedError(
                    f"{self.spectrum.names[0]} has no lowest value: finer and finer modes have ever lower ones",
                    self.form.of_kind("equation")[0].span,
                    f"change the sign of its term, as in `-u'' = {self.spectrum.names[0]}*u`",
                )
            last = found
            if indicators.total <= 1 or self.budget.exhausted:
                break
            if (operator := system.discretiser.finer(system.operator, indicators)) is None:
                break
            if not self.budget.trial:
                self.budget.request.report("refining", error=found.score, losses=found.losses)
            system = system.on(operator)
        self._last = found
        return self._shaken(found, target) if sensitivities else found

    def enriched(self, coarse: ModeSet, target: float, sensitivities: bool = False) -> ModeSet | None:
        if self.budget.exhausted or coarse.trouble:
            return None
        fine = self._on(coarse.pencil.system.enriched(), coarse.setting, target / 10, coarse)[0]
        fine = replace(fine, width=coarse.width)
        return None if fine.trouble else self._shaken(fine, target) if sensitivities else fine

    def moved(self, fine: ModeSet, setting: ParameterValues, target: float) -> ModeSet:
        if (setting.parameters != fine.setting.parameters)[self.moving].any():
            coarse = self.solve(setting, target)
            return self.enriched(coarse, target, sensitivities=True) or replace(coarse, reach=0.0)
        return self._shaken(self._on(fine.pencil.system, setting, target / 10, fine)[0], target)

    def tightened(self, target: float, coarse: ModeSet, factor: float) -> float:
        return min(target, coarse.score) * max(1.5 * factor, 0.02)

    def estimate(self, pair: Pair) -> ErrorEstimate:
        """The change of each eigenvalue, and the distance of each mode from those of its eigenvalue before."""
        coarse, fine, system = pair.coarse, pair.fine, pair.fine.pencil.system
        before = fine.pencil.packed(system.transfer_from(coarse.pencil.system)(coarse.pencil.complete(coarse.pairs)))
        after, values = fine.pencil.packed(fine.pencil.complete(fine.pairs)), fine.pairs.values
        gaps = np.zeros_like(after[: self.wanted])
        for members in clusters(values[: len(before)], fine.width):
            basis, own = np.linalg.qr(before[members].T)[0], members[members < self.wanted]
            gaps[own] = (after[own] - after[own] @ basis.conj() @ basis.T) / np.linalg.norm(after[own], axis=1)[:, None]
        rows = np.array(self.spectrum.modes) - 1
        sizes = np.maximum(np.abs(values), 0.01 * np.ptp(values.real) / len(values))
        changes = np.abs(values[rows] - coarse.pairs.values[rows]) / sizes[rows]
        errors = np.maximum(2 * np.linalg.norm(gaps[rows], axis=1), changes)  # a mode's spread is about half its norm
        error, worst = finer_error(float(errors.max()), coarse.score, fine.score), int(errors.argmax())
        squares = (fine.pencil.states(gaps[rows[worst], None]) * fine.pencil.weights)[0] ** 2
        name = f"mode {self.spectrum.modes[worst]}"
        return ErrorEstimate(error, error / self.budget.request.tol, name, system.largest(squares)[0])

    def _roomy(self, system: GalerkinSystem) -> GalerkinSystem:
        """A system with enough unknowns for all the modes."""
        discretiser = system.discretiser
        while system.space.count * system.space.modes < 2 * self.count:
            space = system.space
            elements = discretiser.geometry.elements(_halved(space.elements.mesh))
            system = system.on(discretiser.operator(elements, space.degree, space.loads))
        return system

    def _on(
        self, system: GalerkinSystem, setting: ParameterValues, target: float, last: ModeSet | None
    ) -> tuple[ModeSet, Indicators]:
        pencil, pairs = self._lowest(system, setting, target, last)
        if len(pairs.values) < self.wanted:
            cause = f"mode {self.wanted} is asked for, but only {len(pairs.values)} eigenvalues can be found"
            raise UsageError(cause, fix="ask for fewer modes, and check that the conditions leave the fields free")
        states = pencil.complete(pairs)
        states /= np.linalg.norm(pencil.packed(states), axis=1)[:, None]
        width = max(3 * self.budget.request.tol, 1e-9)
        tied = next(members for members in clusters(pairs.values, width) if self.wanted - 1 in members)
        states[tied.max() + 1 :] *= min(1.0, target / _ROUGHLY)
        allowed = system.weak.form.scales.field_scale * target / math.sqrt(len(states))
        indicators = pencil.indicators(pairs.values, states, allowed)
        trouble = "" if pairs.settled else "the iteration for the eigenvalues did not settle"
        return ModeSet(self.form, pencil, pairs, target * indicators.total, width, trouble), indicators

    def _lowest(
        self, system: GalerkinSystem, setting: ParameterValues, target: float, last: ModeSet | None
    ) -> tuple[ModePencil, EigenPairs]:
        """Moves the shift until it lies below the eigenvalues that it finds, and not far below."""
        values = last.pairs.values if last else None
        size = float(np.abs(values).max()) if values is not None else self._size(system, setting)
        pencil = ModePencil(system, setting, size or 1.0)
        spread = values is not None and np.abs(values.imag).max() > 1e-6 * size
        small = pencil.size <= max(_SMALL_IF_COMPLEX if spread else _SMALL if last else _FIRST, 5 * self.count)
        shift, block = -size if values is None else _shift_for(values), self._block(pencil, last)
        for _ in range(_MOST_SHIFTS):
            pencil.shifted(shift)
            self.budget.spent += system.factor_sizes[0] + (
                10 * pencil.size**3 if small else 8 * len(block) * system.work
            )
            if small:
                pairs = pencil.whole()
            else:
                pairs = krylov.nearest(pencil.inverse, shift, block, self.wanted, max(_ITERATION * target, 1e-12))
            pairs = pencil.genuine(pairs, self.count)
            if not len(pairs.values):
                shift = 3 * shift - size
                continue
            better = _shift_for(pairs.values)
            lowest, reach = pairs.values[0].real, pairs.values[0].real - better
            if (small or shift < lowest) and 1e-3 * reach < np.abs(pairs.values - shift).min() < (
                1e3 if small or pairs.settled else 3
            ) * reach:
                break
            shift = better
            block = self._filled(pencil, pencil.packed(pencil.complete(pairs)))
        return pencil, pairs

    def _size(self, system: GalerkinSystem, setting: ParameterValues) -> float:
        """The ratio of the two matrices on the smoothest fields, which is of the order of the low eigenvalues."""
        size, operator = 1.0, system.operator
        smooth = np.zeros(operator.size)
        low = operator.active * (operator.space.mode_degrees <= 4)
        smooth[: operator.distributed] = (low * np.random.default_rng(0).normal(size=operator.shape)).ravel()
        for _ in range(8):  # a first difference may be lost to rounding
            pencil = ModePencil(system, setting, size).pencil
            rest, slope = (np.abs(pencil.times(k, smooth * system.jacobian.sizes)).sum() for k in (0, 1))
            size, tried = rest / slope / 100 if slope else 1e12 * size, size
            if 1e-6 < size / tried < 1e6:
                break
        return float(size)

    def _block(self, pencil: ModePencil, last: ModeSet | None) -> np.ndarray:
        if last is None:
            return self._filled(pencil, np.zeros((0, pencil.size), pencil.dtype))
        states = last.pencil.complete(last.pairs)
        carry = pencil.system.transfer_from(last.pencil.system) if pencil.system is not last.pencil.system else None
        return self._filled(pencil, pencil.packed(carry(states) if carry else states))

    def _filled(self, pencil: ModePencil, known: np.ndarray) -> np.ndarray:
        """The known vectors, and random ones in which a mode that they lack can grow."""
        return np.concatenate([known, np.random.default_rng(0).normal(size=(self.count + 2 - len(known), pencil.size))])

    def _shaken(self, found: ModeSet, target: float) -> ModeSet:
        """With solves on the same mesh for finite differences, which also serve where eigenvalues repeat."""
        setting, system = found.setting, found.pencil.system
        layout, parameters = setting.layout, setting.parameters
        steps = 1e-6 * np.maximum(np.abs(parameters), 1e-3 * layout.sizes(parameters))
        steps[len(layout.names) :] = 1e-6 * layout.sizes(parameters)[len(layout.names) :]
        base, *others = (
            self._on(system, setting.at(parameters + step), _EXACT, found)[0] for step in (0 * steps, *np.diag(steps))
        )
        return replace(found, pencil=base.pencil, pairs=base.pairs, shaken=tuple(others))


def _halved(mesh: Mesh) -> Mesh:
    def cutter(cell: int) -> Cutter:
        axis = int(((mesh.highs[cell] - mesh.lows[cell]) / (mesh.high - mesh.low)).argmax())
        middle = (mesh.lows[cell, axis] + mesh.highs[cell, axis]) / 2
        return lambda low, high: (axis, middle, False) if low[axis] < middle < high[axis] else None

    return mesh.refined({cell: cutter(cell) for cell in range(len(mesh))})


def _shift_for(values: np.ndarray) -> float:
    reach = np.abs(values - values[0]).max() or abs(values[0]) or 1.0
    return float(values[0].real - _BELOW * reach)
