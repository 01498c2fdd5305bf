"""The problem as the cells need it: local expressions only, and what must carry over from cell to cell.

A value from elsewhere (an integral, or a field at a fixed place) becomes one more field, constant along the axes
that it does not depend on, with a condition that defines it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import NonlocalTerm, PointValue, SpaceIntegral, nonlocal_terms
from symbolic_pinn.solver.kernels import Kernel
from symbolic_pinn.solver.spectral.hidden import HiddenTerms
from symbolic_pinn.solver.spectral.measures import is_measure, measure
from symbolic_pinn.solver.spectral.time.past.channels import require_no_stepping
from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in
from symbolic_pinn.symbolic.model import Place


@dataclass(frozen=True)
class Requirement:
    """The terms that hold on one place."""

    kernel: Kernel
    place: Place
    group: str
    terms: tuple[Block, ...]


@dataclass(frozen=True)
class Total:
    """The field `field` equals the integral of `integrand` over `place`."""

    field: int
    integrand: Kernel
    place: Place


class Statement:
    """`orders[f, a]` counts the derivatives of field f that are continuous along axis a, its value included."""

    def __init__(self, model: Form, with_data: bool = False) -> None:
        require_no_stepping(model, with_data)
        self.model, self.dimension = model, len(model.coordinates)
        self.axes = [field.axes for field in model.fields]
        self.totals: list[Total] = []
        self.added: list[tuple[sympy.Expr, Place | None]] = []  # what each added field stands for, and over what place
        self._stand_ins: dict[sympy.Symbol, sympy.Expr] = {}
        self._definitions: list[Block] = []
        self._kernels: dict[tuple[sympy.Expr, ...], Kernel] = {}
        used = [e for block in model.blocks if with_data or block.kind != "data" for e in block.residuals]
        for entry in nonlocal_terms(model, used):
            self._stand_in(entry)
        stated = model.of_kind("equation", "boundary", "initial", "gauge")
        terms = [(block, self._local(residual)) for block in stated for residual in block.residuals]
        self.readings = [self.kernel([self._local(each.expr)]) for each in model.observations if with_data]
        self.interface = self.kernel([self._local(expr) for expr in model.continuous])
        self.jumps = [self.kernel([self._local(sympy.S(jump)) for jump in load.jumps]) for load in model.loads]
        self.requirements = self._grouped(terms + [(block, block.residuals[0]) for block in self._definitions])
        self.fields = len(self.axes)
        self.orders = np.array([[axis not in axes for axis in range(self.dimension)] for axes in self.axes], dtype=int)
        for jet in jets_in(*(residual for term, residual in terms if term.group == "pde")):
            self.orders[jet.field] = np.maximum(self.orders[jet.field], jet.orders)

    def kernel(self, exprs: Sequence[sympy.Expr]) -> Kernel:
        if (key := tuple(exprs)) not in self._kernels:
            self._kernels[key] = Kernel(self.model, key)
        return self._kernels[key]

    def plain(self, field: int) -> sympy.Symbol:
        return Jet(field, (0,) * self.dimension).symbol

    def _local(self, expr: sympy.Expr) -> sympy.Expr:
        return expr.xreplace(self._stand_ins) if self._stand_ins else expr

    def _stand_in(self, entry: NonlocalTerm) -> None:
        operand, place = self._local(entry.operand), entry.place
        if isinstance(entry, PointValue):
            self.added.append((operand, None))
            residual = self.plain(self._add_field(entry.symbol, entry.axes)) - operand
            self._definitions.append(Block("boundary", (residual,), place))
        elif not isinstance(entry, SpaceIntegral):
            raise UsageError(
                "a kernel, or a fixed place in an interval that moves, cannot be solved for here: the problem must be "
                "of first or even order in space, and its conditions alone must fix the fields",
                fix='make each missing condition an unknown, or pass method="network"',
            )
        elif is_measure(self.model, operand):
            self._stand_ins[entry.symbol] = measure(self.model, operand, place)
        else:
            self.added.append((entry.operand, place))
            self.totals.append(Total(self._add_field(entry.symbol, entry.axes), self.kernel([operand]), place))

    def _add_field(self, symbol: sympy.Symbol, axes: tuple[int, ...]) -> int:
        self._stand_ins[symbol] = self.plain(len(self.axes))
        self.axes.append(axes)
        return len(self.axes) - 1

    def _grouped(self, terms: Sequence[tuple[Block, sympy.Expr]]) -> list[Requirement]:
        groups: dict[tuple[Place, str], list[tuple[Block, sympy.Expr]]] = {}
        for term, residual in terms:
            groups.setdefault((term.place, term.group), []).append((term, residual))
        return [
            Requirement(self.kernel([expr for _, expr in members]), place, group, tuple(term for term, _ in members))
            for (place, group), members in groups.items()
        ]

    def carried(self, axis: int) -> Kernel:
        """The derivatives that have one value on both sides of a face across the axis."""
        steps = np.eye(self.dimension, dtype=int)[axis]
        pairs = ((field, n) for field in range(self.fields) for n in range(self.orders[field, axis]))
        return self.kernel([Jet(field, tuple((n * steps).tolist())).symbol for field, n in pairs])

    @cached_property
    def slopes(self) -> Kernel:
        """Every field's first derivatives."""
        steps = np.eye(self.dimension, dtype=int).tolist()
        return self.kernel([Jet(i, tuple(steps[a])).symbol for i, f in enumerate(self.model.fields) for a in f.axes])

    @cached_property
    def hidden(self) -> HiddenTerms:
        """The equations' terms that act only in a narrow band of the fields' values."""
        whole = [each for each in self.requirements if each.place == Place()]
        return HiddenTerms(self.model, [expr for each in whole for expr in each.kernel.exprs])

    @cached_property
    def poles(self) -> Kernel:
        """The denominators in the equations that depend on the fields."""
        powers = {
            node
            for each in self.requirements
            if each.place == Place()
            for e in each.kernel.exprs
            for node in e.atoms(sympy.Pow)
        }
        bases = {node.base for node in powers if node.exp.is_number and node.exp < 0 and jets_in(node.base)}
        return self.kernel(sorted(bases, key=sympy.default_sort_key))

    @cached_property
    def linear(self) -> bool:
        kernels = [each.kernel for each in self.requirements] + [total.integrand for total in self.totals]
        return all(kernel.linear for kernel in (*kernels, *self.readings, self.interface, *self.jumps))

    @cached_property
    def march(self) -> tuple[int, int] | None:
        """The axis along which the conditions let the solution be built up step by step, and the direction."""
        model = self.model
        axis = 0 if self.dimension == 1 else model.time
        if axis is None or model.coordinates[axis].periodic or not self.orders[: len(model.fields), axis].any():
            return None
        if any(axis not in axes for axes in self.axes) or (model.regions and axis != model.time):
            return None
        conditions = model.of_kind("boundary", "initial", "gauge")
        pins = [dict(block.place.pinned).get(axis) for block in conditions for _ in block.residuals]
        starts = {pin for pin in pins if pin is not None}
        if len(starts) != 1 or (self.dimension == 1 and (None in pins or len(pins) < self.orders.sum())):
            return None
        return {model.low[axis]: (axis, 1), model.high[axis]: (axis, -1)}.get(starts.pop())
