"""The coefficients of the linearised equations, and the principal parts and wave speeds that they imply."""

from __future__ import annotations

from itertools import combinations_with_replacement

import sympy
from sympy import S

from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Integrand, Orders
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import apply, power
from symbolic_pinn.symbolic.expr.calculus import total_derivative


class Coefficients:
    """`table` holds each equation's derivative by each component in it.

    `direction` is -1 where the conditions stand at the end of time, so that dissipation must act backwards.
    """

    def __init__(self, operator: Integrand) -> None:
        self.operator, self.symbols, self.form = operator, operator.symbols, operator.symbols.form
        self.dimension, self.fields = len(self.form.space), len(self.symbols.distributed)
        self._coordinates = [coordinate.symbol for coordinate in self.form.coordinates]
        pins = [dict(block.place.pinned).get(self.form.time or 0) for block in self.form.of_kind("initial")]
        self.direction = -1 if pins and all(at == self.form.high[self.form.time] for at in pins) else 1
        self.table = {(row, component): expr for row, component, expr in operator.partials}

    def normal(self, axis: int) -> sympy.Symbol:
        return atoms.normal(self.form.space[axis])

    def orders(self, axes: tuple[int, ...]) -> Orders:
        return tuple(axes.count(axis) for axis in range(self.dimension))

    def along(self, expr: sympy.Expr, axis: int) -> sympy.Expr:
        """The derivative along an axis of space, over which scalars do not vary."""
        found = total_derivative(expr, self.form.space[axis], self._coordinates)
        jets = [
            jet
            for jet in atoms.jets_in(found)
            if jet.field in self.symbols.lumped and jet.orders[self.form.space[axis]]
        ]
        return found.xreplace({jet.symbol: S.Zero for jet in jets}) if jets else found

    def principal(self, row: int, field: int, rate: int, order: int) -> sympy.Expr:
        """The coefficient of the derivative of this order along the normal."""
        return sympy.Add(
            *(
                self.table[key] * sympy.Mul(*map(self.normal, axes))
                for axes in combinations_with_replacement(range(self.dimension), order)
                if (key := (row, Component(field, rate, self.orders(axes)))) in self.table
            )
        )

    def mass(self, row: int, field: int) -> sympy.Expr:
        return self.table.get((row, Component(field, 1, (0,) * self.dimension)), S.Zero)

    def forward(self, field: int) -> sympy.Expr:
        """The sign that a dissipative term has in a field's own equation."""
        return self.direction * sign_of(self.mass(field, field))

    def is_first_order(self, field: int) -> bool:
        return self.mass(field, field) != 0 and not any(
            c.field == field and self.symbols.order(c.rate) > 1 for _, c in self.table
        )

    def speed(self, field: int) -> sympy.Expr:
        """A bound on the speeds of the waves that carry a field, which no change of the fields' units alters."""
        squares = [
            magnitude(coupling / (self.mass(field, field) * self.mass(other, other)))
            for other in range(self.fields)
            if other != field and self.is_first_order(other)
            if (coupling := self.principal(field, other, 0, 1) * self.principal(other, field, 0, 1)) != 0
        ]
        own = self.principal(field, field, 0, 1) / self.mass(field, field)
        return power(sympy.Add(own**2, *squares), S.Half) if squares else magnitude(own)


def magnitude(expr: sympy.Expr) -> sympy.Expr:
    return abs(expr) if expr.is_Number else apply(sympy.Abs, expr)


def sign_of(expr: sympy.Expr) -> sympy.Expr:
    return sympy.sign(expr) if expr.is_Number else apply(sympy.sign, expr)
