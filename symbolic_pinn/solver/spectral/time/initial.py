"""The state at a set of points, from the initial conditions or across an impulse."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, Values, site_values
from symbolic_pinn.solver.spectral.time.pointwise import Pointwise
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Place

# Values (orders + 1, fields, points), and their sensitivities (orders + 1, parameters, fields, points) if wanted.
PointState = tuple[np.ndarray, np.ndarray | None]

_LIFTS = (0.0, 0.1, 1.0, -1.0)  # starts for an iteration, as multiples of a field's scale from its typical value


class InitialValues:
    """`conditions` hold at the start of the axis. `equations` join them where they leave values of an ODE open."""

    def __init__(
        self, form: Form, axis: int, conditions: Sequence[Block], equations: Sequence[sympy.Expr] = ()
    ) -> None:
        self.form, self.axis, self.conditions, self.equations = form, axis, conditions, list(equations)
        self.kernel = Kernel(form, [expr for block in conditions for expr in block.residuals])

    def at(
        self, points: np.ndarray, regions: np.ndarray | int, order: int, setting: ParameterValues, sensitivities: bool
    ) -> PointState:
        site = site_values(self.form, points, regions, None)
        wheres = [block.place.where for block in self.conditions for _ in block.residuals]
        active = np.array([_holds(self.form, where, points) for where in wheres], dtype=bool).reshape(-1, len(points))
        values = np.zeros((order + 1, len(self.form.fields), len(points)))
        values[0] = guessed_values(self.form, site, setting, len(points))
        moved = np.zeros((order + 1, setting.layout.size, *values.shape[1:])) if sensitivities else None
        spans = [block.span for block in self.conditions for _ in block.residuals]
        self._settle(Pointwise(self.kernel, setting, site, self._sizes(self.kernel), active, spans), values, moved)
        if self.equations:
            self._settle(Pointwise(self._closed, setting, site, self._sizes(self._closed)), values, moved)
        return values, moved

    def kicked(
        self,
        points: np.ndarray,
        regions: np.ndarray | int,
        before: PointState,
        loads: list[int],
        setting: ParameterValues,
        sign: float,
    ) -> PointState:
        normals = np.broadcast_to(np.eye(points.shape[1])[self.axis], points.shape)
        site, (values, moved) = site_values(self.form, points, regions, normals), before
        targets, pushes = 0.0, 0.0
        for kernel, factor in ((self._continuous, 1.0), *((self._jumps[load], sign) for load in loads)):
            bound = kernel.bind(setting, site, values[self._slots(kernel)])
            targets = targets + factor * kernel.values(setting, bound, len(points))
            if moved is not None:
                through = moved.transpose(0, 2, 3, 1)[self._slots(kernel)].transpose(1, 0, 2)
                pushes = pushes + factor * kernel.total_slopes(setting, bound, through)
        system, slots = (
            Pointwise(self._continuous, setting, site, self._sizes(self._continuous)),
            self._slots(self._continuous),
        )
        values, moved = values.copy(), None if moved is None else moved.copy()
        values[slots] = found = system.solve(values[slots], targets)
        if moved is not None:
            moved.transpose(0, 2, 3, 1)[slots] = system.sensitivities(found, pushes)
        return values, moved

    @cached_property
    def _closed(self) -> Kernel:
        return Kernel(self.form, [*self.kernel.exprs, *self.equations])

    @cached_property
    def _continuous(self) -> Kernel:
        across = {atoms.normal(axis): sympy.Integer(axis == self.axis) for axis in range(len(self.form.coordinates))}
        return Kernel(self.form, [expr.xreplace(across) for expr in self.form.continuous])

    @cached_property
    def _jumps(self) -> list[Kernel]:
        return [Kernel(self.form, [sympy.S(jump) for jump in load.jumps]) for load in self.form.loads]

    def _slots(self, kernel: Kernel) -> tuple[list[int], list[int]]:
        return [jet.orders[self.axis] for jet in kernel.jets], [jet.field for jet in kernel.jets]

    def _sizes(self, kernel: Kernel) -> np.ndarray:
        orders, fields = self._slots(kernel)
        return self.form.scales.field_scale[fields] / self.form.scales.lengths[self.axis] ** np.array(
            orders, dtype=float
        )

    def _settle(self, system: Pointwise, values: np.ndarray, moved: np.ndarray | None) -> None:
        slots = self._slots(system.kernel)
        for lift in _LIFTS:
            # From zero, a linear condition gives a tiny value exactly.
            start = 0 * values[slots] if system.kernel.linear else values[slots] + lift * system.sizes[:, None]
            try:
                values[slots] = found = system.solve(start)
                break
            except Undefined as error:
                if error.certain or lift == _LIFTS[-1]:
                    raise
        if moved is not None:
            moved.transpose(0, 2, 3, 1)[slots] = system.sensitivities(found)


def guessed_values(form: Form, site: Values, setting: ParameterValues, count: int) -> np.ndarray:
    """(fields, points): the `guess` lines where they are defined, and else each field's typical value."""
    found = np.repeat(form.scales.field_shift[:, None], count, axis=1)
    for index, field in enumerate(form.fields):
        if field.guess is not None:
            guess = Program([field.guess])(site | setting.scalars, setting.functions)[0]
            found[index] = np.where(np.isfinite(guess), guess, found[index])
    return found


def _holds(form: Form, where: sympy.Basic, points: np.ndarray) -> np.ndarray:
    return np.ones(len(points), bool) if where is sympy.true else places.selects(form, Place(where=where), points)
