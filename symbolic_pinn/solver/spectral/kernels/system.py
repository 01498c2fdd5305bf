"""A Galerkin system with integral operators, whose dense blocks are added to the local residual and Jacobian."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.galerkin.jacobian import Jacobian
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.kernels.fields import IntegralOperator, with_kernel_fields
from symbolic_pinn.solver.spectral.kernels.matrix import KernelRule
from symbolic_pinn.solver.spectral.linalg.dense import DenseLU
from symbolic_pinn.solver.spectral.linalg.pencil import Pencil
from symbolic_pinn.solver.spectral.time.initial import InitialValues
from symbolic_pinn.symbolic.expr.program import Program

_DENSE = {True: 500, False: 4000}  # with and without time: the size beyond which only the local part is factorised
_STEP = 1e-6  # of a parameter's size, in a finite difference
_KEPT = 24  # matrices, for the stages of a step or the parameters of a fit

Coupling = list[tuple[np.ndarray, np.ndarray, np.ndarray]]  # the rows, the columns and the entries of dense blocks


def _applied(coupling: Coupling, vectors: np.ndarray) -> np.ndarray:
    result = np.zeros_like(vectors)
    for rows, columns, block in coupling:
        result[..., rows] += vectors[..., columns] @ block.T
    return result


class DensePencil(Pencil):
    """A pencil with dense blocks in its constant term."""

    def __init__(self, local: Pencil, coupling: Coupling) -> None:
        super().__init__(local.pattern, local.blocks, local.columns, local.rows, local.sizes)
        self.coupling = coupling

    def truncated(self, order: int) -> Pencil:
        return DensePencil(super().truncated(order), self.coupling)

    def times(self, order: int, vectors: np.ndarray) -> np.ndarray:
        return super().times(order, vectors) + (0 if order else _applied(self.coupling, vectors))

    def preconditioner(self, shift: float = 0.0) -> Callable[[np.ndarray], np.ndarray]:
        return self.factorise(shift)

    def factorise(self, shift: complex) -> Callable[[np.ndarray], np.ndarray]:
        if "_matrices" not in vars(self):
            self._matrices = [self.times(order, np.eye(len(self.sizes))).T for order in range(len(self.blocks))]
        return DenseLU(np.asarray(sum(shift**order * each for order, each in enumerate(self._matrices))), self.sizes)


class KernelSystem(GalerkinSystem):
    def __init__(
        self,
        discretiser: Discretiser,
        operator: GalerkinOperator,
        initial: InitialValues | None,
        kernels: Sequence[tuple[IntegralOperator, KernelRule]],
    ) -> None:
        super().__init__(discretiser, operator, initial)
        form, self.kernels = operator.form, kernels
        time = None if form.time is None else form.coordinates[form.time].symbol
        self._timed = any(time in rule.symbols for _, rule in kernels)
        self.dense = operator.size <= _DENSE[time is not None] or form.spectrum is not None
        # A stage solver may leave out the dense blocks, so its answer is always checked against the residual.
        self.constant, self.linear = False, self.linear and self.dense and time is None
        self._couplings: dict[tuple[bytes, float], Coupling] = {}

    @cached_property
    def jacobian(self) -> Jacobian:
        return _KernelJacobian(self)

    @cached_property
    def factor_sizes(self) -> tuple[float, float]:
        size = float(self.operator.size)
        return (size**3 if self.dense else 100 * size**2), size**2 / 10

    def _entering(self, setting: ParameterValues) -> np.ndarray:
        """The parameters that the kernels depend on."""
        mask, layout = np.zeros(setting.layout.size, dtype=bool), setting.layout
        for _, rule in self.kernels:
            mask[[entry for entry, unknown in enumerate(layout.unknowns) if unknown.symbol in rule.symbols]] = True
            for index in rule.calls & layout.slices.keys():
                mask[layout.slices[index]] = True
        return np.flatnonzero(mask)

    def coupling(self, setting: ParameterValues, time: float) -> Coupling:
        key = setting.parameters[self._entering(setting)].tobytes(), time * self._timed
        if key not in self._couplings:
            if len(self._couplings) >= _KEPT:
                del self._couplings[next(iter(self._couplings))]
            self._couplings[key] = [self._block(each, rule, setting, time) for each, rule in self.kernels]
        return self._couplings[key]

    def _block(
        self, kernel: IntegralOperator, rule: KernelRule, setting: ParameterValues, time: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        operator, inside = self.operator, self.space.inside
        entries = np.arange(operator.distributed).reshape(operator.shape)
        row = [line.expr for line in self.weak.structure.equations].index(kernel.stand_in)
        volume = Program([operator.form.volume])(operator.site)[0]
        count = self.space.count * self.space.modes
        basis = inside.values(np.eye(count).reshape(count, self.space.count, -1))
        mass = inside.tested(basis * (inside.weights * volume)).reshape(count, count)
        block = kernel.gain * mass - rule.matrix(operator, setting, time)
        source = self.weak.symbols.distributed.index(kernel.source)
        return entries[:, row].ravel(), entries[:, source].ravel(), block * operator.active[:, row].reshape(-1, 1)

    def _nonlocal(self, times: np.ndarray, states: np.ndarray, setting: ParameterValues) -> np.ndarray:
        """For (..., times, size) states."""
        if not self._timed:
            return _applied(self.coupling(setting, 0.0), states)
        return np.stack([_applied(self.coupling(setting, t), states[..., i, :]) for i, t in enumerate(times)], axis=-2)

    def residual(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        return super().residual(times, jets, setting) + self._nonlocal(times, jets[0], setting)

    def tangent(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues
    ) -> Callable[[np.ndarray], np.ndarray]:
        local, parameters = super().tangent(times, jets, setting), setting.parameters
        own, base = np.zeros((len(parameters), *jets.shape[1:])), self._nonlocal(times, jets[0], setting)
        steps = _STEP * np.maximum(np.abs(parameters), 1e-3 * setting.layout.sizes(parameters))
        for entry in self._entering(setting):
            moved = setting.at(parameters + steps * (np.arange(len(steps)) == entry))
            own[entry] = (self._nonlocal(times, jets[0], moved) - base) / steps[entry]
        return lambda moved: local(moved) + own + self._nonlocal(times, moved[0], setting)


def with_kernels(form: Form) -> tuple[Form, Callable[..., KernelSystem]]:
    """The form with a field for each integral, and what makes its systems."""
    extended, operators = with_kernel_fields(form)
    return extended, partial(KernelSystem, kernels=[(each, KernelRule(form, each.entry)) for each in operators])


class _KernelJacobian(Jacobian):
    def __init__(self, system: KernelSystem) -> None:
        super().__init__(system.operator)
        self._system = system

    def __call__(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues) -> Pencil:
        local, system = super().__call__(time, state, setting), self._system
        return DensePencil(local, system.coupling(setting, float(time[0]))) if system.dense else local
