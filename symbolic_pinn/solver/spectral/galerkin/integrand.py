"""Expressions over the Galerkin unknowns, evaluated on arrays of points for several states at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import Kernel
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm
from symbolic_pinn.solver.spectral.time.system import row_of
from symbolic_pinn.symbolic.expr.atoms import Jet, jet_of, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program

Orders = tuple[int, ...]


class Component(NamedTuple):
    """A derivative of the distributed field number `field`: `rate` times in time, and `orders` in space."""

    field: int
    rate: int
    orders: Orders


class Symbols:
    """Sorts a form's symbols into components of distributed fields, and scalars, which are uniform in space.

    The scalars are the fields of time alone, and the nonlocal terms.
    """

    def __init__(self, form: Form, nonlocal_symbols: Sequence[sympy.Symbol]) -> None:
        self.form, self.space = form, form.space
        self.distributed = [i for i, field in enumerate(form.fields) if set(field.axes) & set(self.space)]
        self.lumped = [i for i in range(len(form.fields)) if i not in self.distributed]
        self._nonlocal = {symbol: len(self.lumped) + index for index, symbol in enumerate(nonlocal_symbols)}
        self.scalars = len(self.lumped) + len(self._nonlocal)
        self._orders = form.row_orders if isinstance(form, ChannelForm) else []
        self.channels = len(form.channels) if isinstance(form, ChannelForm) else 0

    def rate(self, jet: Jet) -> int:
        """The jet's row in a state: its order in time, or a later row for a delay or a memory."""
        return 0 if self.form.time is None else row_of(jet, self.form.time, len(self._orders) - self.channels - 1)

    def order(self, rate: int) -> int:
        """The order in time that a row of a state holds."""
        return self._orders[rate] if self.channels else rate

    def component(self, symbol: sympy.Symbol) -> Component | None:
        if (jet := jet_of(symbol)) is None or jet.pinned or jet.field not in self.distributed:
            return None
        return Component(self.distributed.index(jet.field), self.rate(jet), tuple(jet.orders[a] for a in self.space))

    def scalar(self, symbol: sympy.Symbol) -> tuple[int, int] | None:
        """The order in time, and the index among the scalars."""
        if symbol in self._nonlocal:
            return 0, self._nonlocal[symbol]
        jet = jet_of(symbol)
        return (self.rate(jet), self.lumped.index(jet.field)) if jet and jet.field in self.lumped else None

    def components_in(self, *exprs: sympy.Expr) -> dict[Component, sympy.Symbol]:
        return {found: jet.symbol for jet in jets_in(*exprs) if (found := self.component(jet.symbol))}

    def has_unknowns(self, expr: sympy.Basic) -> bool:
        return any(self.component(symbol) or self.scalar(symbol) for symbol in expr.free_symbols)


class Integrand:
    """`components` and `scalars` map what the expressions read to its symbol."""

    def __init__(self, symbols: Symbols, exprs: Sequence[sympy.Expr]) -> None:
        self.symbols, self.exprs, self.program = symbols, list(exprs), Program(exprs)
        inputs = self.program.inputs
        self.components = {found: symbol for symbol in inputs if (found := symbols.component(symbol))}
        self.scalars = {slot: symbol for symbol in inputs if (slot := symbols.scalar(symbol))}
        time = symbols.form.time
        self.steady = time is None or symbols.form.coordinates[time].symbol not in inputs
        self.fixed = self.steady and not self.components and not self.scalars

    def __len__(self) -> int:
        return len(self.exprs)

    @cached_property
    def partials(self) -> list[tuple[int, Component, sympy.Expr]]:
        """(expression, component, derivative) for each derivative that is not zero."""
        found = (
            (row, component, partial_derivative(expr, symbol))
            for row, expr in enumerate(self.exprs)
            for component, symbol in self.symbols.components_in(expr).items()
        )
        return [entry for entry in found if entry[2] != 0]

    @cached_property
    def derivatives(self) -> Integrand:
        """The expressions of `partials`."""
        return Integrand(self.symbols, [expr for _, _, expr in self.partials])

    @cached_property
    def kernel(self) -> Kernel:
        """For finding what is not finite."""
        return Kernel(self.symbols.form, self.exprs)

    def coefficients(self) -> list[Any]:
        """The derivatives by every unknown, and the tests on them, which say whether the expressions are linear."""
        by_scalar = [partial_derivative(expr, symbol) for expr in self.exprs for symbol in self.scalars.values()]
        tests = (node for expr in self.exprs for node in expr.atoms(sympy.Rel, sympy.Heaviside, sympy.sign))
        return [*self.derivatives.exprs, *by_scalar, *filter(self.symbols.has_unknowns, tests)]
