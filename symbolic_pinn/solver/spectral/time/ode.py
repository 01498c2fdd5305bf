"""Ordinary differential and algebraic equations: the semi-discrete system with no space."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, Values
from symbolic_pinn.solver.spectral.budget import SECOND
from symbolic_pinn.solver.spectral.linalg.dense import DenseLU
from symbolic_pinn.solver.spectral.space.solution import Partition
from symbolic_pinn.solver.spectral.time.growth import largest_rate
from symbolic_pinn.solver.spectral.time.initial import InitialValues
from symbolic_pinn.solver.spectral.time.past.channels import at_start, folded
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.stage_solvers import Coupled, Diagonalised
from symbolic_pinn.solver.spectral.time.system import SemiDiscrete, StageSolver, State, Unknowns, row_of
from symbolic_pinn.solver.spectral.undefined import Undefined, undefined_in
from symbolic_pinn.symbolic.expr import atoms

_MOST_COUPLED = 130  # unknowns of all stages, up to which one LU of them all costs less than an evaluation
_CALL, _CALLS = 1.5e-6 * SECOND, 70  # the work of a NumPy call, and the calls of an iteration beside the kernel's
_LEAST_SIZE = 1e-120
_EIGEN_WORK = 3e6  # the cubes of the sizes of all eigenproblems for growth rates, in one run


class OdeSystem(SemiDiscrete):
    """One unknown for each field. `conditions` all hold at the start of the form's only axis."""

    partition = Partition.none()

    def __init__(self, form: Form, conditions: Sequence[Block]) -> None:
        equations, size = form.of_kind("equation"), len(form.fields)
        self.form, self.spans = form, [block.span for block in equations for _ in block.residuals]
        self.kernel = kernel = Kernel(form, [expr for block in equations for expr in block.residuals])
        orders = np.zeros(size, dtype=int)
        np.maximum.at(orders, [jet.field for jet in kernel.jets], [jet.orders[0] for jet in kernel.jets])
        self._slots = np.array([(row_of(jet, 0, orders.max()), jet.field) for jet in kernel.jets]).T
        self._rows, columns = np.array([entry[:2] for entry in kernel.by_input], dtype=int).reshape(-1, 2).T
        self._entries = self._slots[:, columns]
        self.unknowns = Unknowns(np.arange(size), orders, np.ones(size), np.ones(size))
        self.order, self.linear = int(orders.max()), kernel.linear
        self.constant = self.linear and not any(
            form.coordinates[0].symbol in e.free_symbols for _, _, e in kernel.by_input
        )
        given = {(jet.orders[0], jet.field) for block in conditions for jet in atoms.jets_in(*block.residuals)}
        plain = orders.all() and given == {(k, f) for f in range(size) for k in range(orders[f])}
        self._initial = InitialValues(form, 0, conditions, () if plain else [at_start(form, e) for e in kernel.exprs])
        self._ratios = form.scales.field_scale

    @cached_property
    def work(self) -> float:
        return _CALL * (_CALLS + 2 * len(self.kernel.program.steps))

    def initial(self, time: float, setting: ParameterValues, sensitivities: bool) -> State:
        values, moved = self._initial.at(np.array([[time]]), 0, self.order, setting, sensitivities)
        return State(values[..., 0], None if moved is None else moved[..., 0])

    def kicked(self, time: float, state: State, loads: list[int], setting: ParameterValues, sign: float) -> State:
        before = state.values[..., None], None if state.sensitivities is None else state.sensitivities[..., None]
        values, moved = self._initial.kicked(np.array([[time]]), 0, before, loads, setting, sign)
        return State(values[..., 0], None if moved is None else moved[..., 0])

    def bound(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> Values:
        site = {self.form.coordinates[0].symbol: times, atoms.REGION: 0}
        return self.kernel.bind(setting, site, jets[self._slots[0], :, self._slots[1]])

    def residual(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        return self.kernel.values(setting, self.bound(times, jets, setting), len(times)).T

    def jacobians(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        """(orders + 1, times, size, size) derivatives of the residual by each order of the jets."""
        entries = self.kernel.linearised(setting, self.bound(times, jets, setting), len(times))[1]
        size = jets.shape[-1]
        matrices = np.zeros((len(jets), len(times), size, size))
        matrices[self._entries[0], :, self._rows, self._entries[1]] = np.where(np.isfinite(entries), entries, 0.0)
        return matrices

    def stage_solver(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, tableau: Tableau, length: float
    ) -> StageSolver:
        # Pivots must suit the present sizes, or a tiny field takes on the rounding errors of a large one.
        sizes = self._ratios if self.constant else np.abs(jets[0]).max(axis=0) + _LEAST_SIZE * self._ratios
        if jets[0].size <= _MOST_COUPLED or tableau.rows is not None:
            rows = self.order + 1 if tableau.rows is None else len(jets)
            return Coupled(self.jacobians(times, jets, setting)[:rows], tableau, length, sizes, self.constant)
        middle = slice(tableau.stages // 2, tableau.stages // 2 + 1)
        matrices = self.jacobians(times[middle], jets[:, middle], setting)[: self.order + 1, 0]

        def factorise(shift: complex) -> DenseLU:
            return DenseLU(np.tensordot(shift ** np.arange(len(matrices)), matrices, 1), sizes)

        return Diagonalised(factorise, tableau, length, self.constant)

    def tangent(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues
    ) -> Callable[[np.ndarray], np.ndarray]:
        own = self.kernel.parameter_slopes(setting, self.bound(times, jets, setting), len(times))
        pushes = 0.0 if own is None else np.where(np.isfinite(own), own, 0.0).T
        matrices = self.jacobians(times, jets, setting)
        return lambda moved: pushes + (matrices @ moved.transpose(0, 2, 3, 1)).sum(axis=0).transpose(2, 0, 1)

    def growth(
        self,
        times: np.ndarray,
        states: np.ndarray,
        rates: np.ndarray,
        setting: ParameterValues,
        gains: np.ndarray | None = None,
    ) -> np.ndarray:
        size = max(self.order, 1) * states.shape[-1]
        count = 1 if self.constant and gains is None else min(len(times), 1 + int(_EIGEN_WORK / size**3))
        some = (
            np.linspace(0, len(times) - 1, 2 * count + 1).round().astype(int)[1::2]
            if count < len(times)
            else np.arange(count)
        )
        pencils = self.jacobians(times[some], states[:, some], setting).swapaxes(0, 1) * self._ratios
        if gains is not None:
            pencils = folded(self.form, pencils, gains[:, some].T[..., None, None], axis=1)
        return np.interp(np.arange(len(times)), some, np.maximum(largest_rate(pencils, rates[some]), 0.0))

    def coefficients(self, y: np.ndarray) -> np.ndarray:
        return y[..., None, :, None]

    def undefined(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> Undefined | None:
        if not np.isfinite(jets).all():
            return None
        bound = self.bound(times, jets, setting)
        return undefined_in(self.kernel, setting, bound, self.kernel.values(setting, bound, len(times)), self.spans)
