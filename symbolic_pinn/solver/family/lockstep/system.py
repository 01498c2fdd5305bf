"""A family of initial-value ODEs, evaluated for many members together. Each member is a lane of every array."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, Values, site_values
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features import bands


class Lanes(NamedTuple):
    """(lanes, coordinates) `points` with the members' parameters, and their (lanes, entries) vectors of unknowns.

    `setting` has the layout of one such vector, and the functions, which all members share.
    """

    points: np.ndarray
    unknowns: np.ndarray
    setting: ParameterValues

    def take(self, lanes: np.ndarray) -> Lanes:
        return Lanes(self.points[lanes], self.unknowns[lanes], self.setting)


class LockstepSystem:
    """The state is each field with its derivatives below the highest. `slots` lists it, and then the highest ones.

    Arrays of a state are (state, lanes), and of its sensitivities (state, lanes, entries).
    """

    def __init__(self, form: Form) -> None:
        self.form, (self.axis,) = form, set(range(len(form.coordinates))) - set(form.parameters)
        self.equations = Kernel(form, [expr for block in form.of_kind("equation") for expr in block.residuals])
        self.conditions = Kernel(form, [e for block in form.of_kind("boundary", "initial") for e in block.residuals])
        across = {atoms.normal(axis): sympy.Integer(axis == self.axis) for axis in range(len(form.coordinates))}
        self.continuous = Kernel(form, [expr.xreplace(across) for expr in form.continuous])
        self.jumps = [Kernel(form, load.jumps) for load in form.loads]
        nodes = (step.node for step in self.equations.program.steps if step.operands and jets(step.node))
        self._watched = [function for node in nodes if (function := bands.watched(node))]
        self._arguments = Kernel(form, [function.argument for function in self._watched])
        orders = dict.fromkeys(range(len(form.fields)), 0) | {j.field: j.orders[self.axis] for j in self.equations.jets}
        self.slots = [(f, k) for f, order in orders.items() for k in range(order)] + list(orders.items())
        self.size, self.fields = len(self.slots) - len(orders), len(orders)
        self.depths = [orders[field] - order for field, order in self.slots]  # how often the highest is integrated
        self.values = [self.slots.index((field, 0)) for field in orders]
        span = form.high[self.axis] - form.low[self.axis]
        self.scales = np.array([form.scales.field_scale[field] / span**order for field, order in self.slots])

    @property
    def explicit(self) -> bool:
        """Whether linear conditions give the whole state, at the start and after each impulse."""
        state = set(self.slots[: self.size])
        givens = [self.conditions, *[self.continuous] * bool(self.jumps)]
        inside = all((j.field, j.orders[self.axis]) in state for k in (*givens, *self.jumps) for j in k.jets)
        whole = all(len(kernel) == len(kernel.jets) == self.size and kernel.linear for kernel in givens)
        return inside and whole and all(self.depths[slot] for slot in self.values)

    def slots_of(self, kernel: Kernel) -> list[int]:
        return [self.slots.index((jet.field, jet.orders[self.axis])) for jet in kernel.jets]

    def bound(self, kernel: Kernel, lanes: Lanes, times: np.ndarray, values: Any) -> Values:
        """The kernel's inputs, for (lanes, ...) times and such an array for each of its jets."""
        each = times.size // len(times)
        points, unknowns = (np.repeat(array, each, axis=0) for array in lanes[:2])
        points[:, self.axis] = times.ravel()
        own = {unknown.symbol: unknowns[:, index] for index, unknown in enumerate(self.form.unknowns)}
        return kernel.bind(lanes.setting, site_values(self.form, points, 0, None), map(np.ravel, values)) | own

    def hides(self, lanes: Lanes, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Whether a narrow peak in a function of the fields may lie between the (slots, lanes, stages) values."""
        found, kernel = np.zeros(len(times), bool), self._arguments
        if self._watched:
            bound = self.bound(kernel, lanes, times, values[self.slots_of(kernel)])
            arguments = kernel.values(lanes.setting, bound, times.size).reshape(-1, *times.shape)
            for function, argument in zip(self._watched, arguments, strict=True):
                found |= bands.hides(function, argument.min(axis=1), argument.max(axis=1))
        return found

    def load_times(self, lanes: Lanes) -> np.ndarray:
        """(loads, lanes)."""
        site = site_values(self.form, lanes.points, 0, None)
        positions = Program([load.position for load in self.form.loads])(site, lanes.setting.functions)
        return np.array([np.broadcast_to(at, len(lanes.points)) for at in positions]).reshape(-1, len(lanes.points))

    def initial(self, lanes: Lanes) -> tuple[np.ndarray, np.ndarray]:
        times = np.full(len(lanes.points), self.form.low[self.axis])
        return self._matching(self.conditions, lanes, times, 0.0, 0.0)

    def kicked(
        self, load: int, lanes: Lanes, times: np.ndarray, state: np.ndarray, moved: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The state and its sensitivities after an impulse."""
        (before, slopes), (jump, pushes) = (
            self._evaluated(kernel, lanes, times, state, moved) for kernel in (self.continuous, self.jumps[load])
        )
        return self._matching(self.continuous, lanes, times, before + jump, slopes + pushes)

    def _evaluated(
        self, kernel: Kernel, lanes: Lanes, times: np.ndarray, state: np.ndarray, moved: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        slots = self.slots_of(kernel)
        bound = self.bound(kernel, lanes, times, state[slots])
        slopes = kernel.total_slopes(lanes.setting, bound, moved[slots].transpose(1, 0, 2))
        return kernel.values(lanes.setting, bound, len(times)), slopes

    def _matching(
        self, kernel: Kernel, lanes: Lanes, times: np.ndarray, targets: np.ndarray | float, pushes: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The state at which linear expressions take these values, whose sensitivities are `pushes`."""
        slots, count = self.slots_of(kernel), len(times)
        zero, matrix = np.zeros((self.size, count)), np.zeros((count, self.size, self.size))
        values, entries = kernel.linearised(lanes.setting, self.bound(kernel, lanes, times, zero), count)
        for (row, column, _), entry in zip(kernel.by_input, entries, strict=True):
            matrix[:, row, slots[column]] = entry
        state = solved(matrix, (targets - values).T[..., None])[..., 0].T
        own = self._evaluated(kernel, lanes, times, state, np.zeros((self.size, *lanes.unknowns.shape)))[1]
        return state, solved(matrix, (pushes - own).transpose(1, 0, 2)).transpose(1, 0, 2)


def solved(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The solution for each lane, which is NaN where its matrix is singular or not finite."""
    sizes = np.abs(matrices).max(axis=2, keepdims=True)
    matrices, sides = matrices / sizes, sides / sizes
    try:
        return np.linalg.solve(matrices, sides)
    except np.linalg.LinAlgError:
        singular = ~(np.abs(np.linalg.det(matrices)) > 0)
        matrices[singular], sides[singular] = np.eye(matrices.shape[1]), np.nan
        return np.linalg.solve(matrices, sides)
