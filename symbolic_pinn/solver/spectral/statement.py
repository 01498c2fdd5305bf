"""The problem as the cells need it: local expressions only, and what must carry over from cell to cell.

A value from elsewhere (an integral, or a field at a fixed place) becomes one more field, constant along the axes
that it does not depend on, with a condition that defines it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from symbolic_pinn.solver.kernels import Kernel, site_values
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in
from symbolic_pinn.symbolic.model import Model, Place, Term


@dataclass(frozen=True)
class Requirement:
    """The terms that hold on one place."""

    kernel: Kernel
    place: Place
    group: str
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Total:
    """The field `field` equals the integral of `integrand` over `place`."""

    field: int
    integrand: Kernel
    place: Place


def _is_measure(expr: sympy.Expr) -> bool:
    """Whether an integrand is smooth enough to be summed once and for all, as the volume under a mean is."""
    return all(
        node.is_Atom or node.is_Mul or isinstance(node, sympy.sin) or (node.is_Pow and node.exp == 2)
        for node in sympy.preorder_traversal(expr)
    )


class Statement:
    """`orders[f, a]` counts the derivatives of field f that are continuous along axis a, its value included."""

    def __init__(self, model: Model, with_data: bool = False) -> None:
        self.model, self.dimension = model, len(model.coordinates)
        self.axes = [field.axes for field in model.fields]
        self.totals: list[Total] = []
        self.added: list[tuple[sympy.Expr, Place | None]] = []  # what each added field stands for, and over what place
        self._stand_ins: dict[sympy.Symbol, sympy.Expr] = {}
        self._definitions: list[Term] = []
        self._kernels: dict[tuple[sympy.Expr, ...], Kernel] = {}
        terms = [(term, self._local(term.residual)) for term in (*model.equations, *model.conditions)]
        self.readings = [self.kernel([self._local(each.expr)]) for each in model.observations if with_data]
        self.interface = self.kernel([self._local(expr) for expr in model.continuous])
        self.jumps = [self.kernel([self._local(sympy.S(jump)) for jump in load.jumps]) for load in model.loads]
        self.requirements = self._grouped(terms + [(term, term.residual) for term in self._definitions])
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
        integrals = {atoms.integral(index): entry for index, entry in enumerate(self.model.integrals)}
        for symbol in sorted(expr.free_symbols - self._stand_ins.keys(), key=lambda symbol: symbol.name):
            if symbol in integrals:
                place, time = integrals[symbol].place, self.model.time
                integrand = self.kernel([self._local(integrals[symbol].integrand)])
                if integrand.exprs[0].free_symbols <= {
                    self.model.coordinates[a].symbol for a in self.model.space
                } and _is_measure(integrand.exprs[0]):
                    rule = places.spatial_rule(self.model, place, 16, 2)
                    values = integrand.program(site_values(self.model, rule.points, 0, None))[0]
                    self._stand_ins[symbol] = sympy.Rational(float((rule.weights * values).sum()))
                    continue
                self.added.append((integrals[symbol].integrand, place))
                field = self._add_field(symbol, () if time is None or time in dict(place.pinned) else (time,))
                self.totals.append(Total(field, integrand, place))
            elif (jet := atoms.jet_of(symbol)) and jet.pinned:
                field = self._add_field(symbol, tuple(a for a in self.axes[jet.field] if a not in dict(jet.pinned)))
                self.added.append((jet._replace(pinned=()).symbol, None))
                residual = self.plain(field) - jet._replace(pinned=()).symbol
                self._definitions.append(Term(residual, Place(pinned=jet.pinned), "boundary"))
        return expr.xreplace(self._stand_ins) if self._stand_ins else expr

    def _add_field(self, symbol: sympy.Symbol, axes: tuple[int, ...]) -> int:
        self._stand_ins[symbol] = self.plain(len(self.axes))
        self.axes.append(axes)
        return len(self.axes) - 1

    def _grouped(self, terms: Sequence[tuple[Term, sympy.Expr]]) -> list[Requirement]:
        groups: dict[tuple[Place, str], list[tuple[Term, sympy.Expr]]] = {}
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
    def expressions(self) -> list[sympy.Basic]:
        """Everything that the equations and conditions evaluate."""

        def tests(place: Place) -> list[sympy.Basic]:
            return [place.where, *(test for other in place.without for test in tests(other))]

        found = [part for each in self.requirements for part in (*each.kernel.exprs, *tests(each.place))]
        return found + [part for total in self.totals for part in (*total.integrand.exprs, *tests(total.place))]

    @cached_property
    def march(self) -> tuple[int, int] | None:
        """The axis along which the conditions let the solution be built up step by step, and the direction."""
        model = self.model
        axis = 0 if self.dimension == 1 else model.time
        if axis is None or model.coordinates[axis].periodic or not self.orders[: len(model.fields), axis].any():
            return None
        if any(axis not in axes for axes in self.axes) or (model.regions and axis != model.time):
            return None
        pins = [dict(term.place.pinned).get(axis) for term in model.conditions]
        starts = {pin for pin in pins if pin is not None}
        if len(starts) != 1 or (self.dimension == 1 and (None in pins or len(pins) < self.orders.sum())):
            return None
        return {model.low[axis]: (axis, 1), model.high[axis]: (axis, -1)}.get(starts.pop())
