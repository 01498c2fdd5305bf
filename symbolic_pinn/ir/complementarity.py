"""Residuals of the form `min(a, b)` or `max(a, b)`, where `a` is a differential equation and `b` a constraint."""

from __future__ import annotations

from typing import NamedTuple

import sympy
from sympy import S

from symbolic_pinn.symbolic.expr.algebra import apply, rounded
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.model import Context, Place
from symbolic_pinn.symbolic.scaling.scales import Scales


class OneSidedGap(NamedTuple):
    """`gap` may not be negative (`kind` is Min) or positive (Max)."""

    kind: type
    gap: sympy.Expr

    @property
    def violation(self) -> sympy.Expr:
        return apply(self.kind, self.gap, S.Zero)


def _order(form: Context, expr: sympy.Expr) -> int:
    """The highest derivative, with one in time counted as two in space."""
    orders = (sum(jet.orders) + (form.time is not None and jet.orders[form.time]) for jet in jets(expr))
    return max(orders, default=-1)


def split(form: Context, residual: sympy.Expr) -> tuple[sympy.Expr, list[OneSidedGap]]:
    """The equation that holds away from the obstacles, and those. There are none in a residual of another form."""
    for term in sympy.Add.make_args(residual):
        factor, choice = term.as_coeff_Mul()
        if not isinstance(choice, sympy.Min | sympy.Max):
            continue
        *gaps, equation = sorted(
            (part + (residual - term) / factor for part in choice.args), key=lambda e: _order(form, e)
        )
        order = _order(form, equation)
        if order > 0 and all(0 <= _order(form, gap) < min(order, 2) for gap in gaps):
            free, inner = split(form, equation)
            return free, [*inner, *(OneSidedGap(type(choice), gap) for gap in gaps)]
    return residual, []


def in_one_unit(form: Context, scales: Scales, residual: sympy.Expr, place: Place) -> sympy.Expr:
    """A residual with the same zeros, in which each constraint has the size of the equation."""
    found, constraints = split(form, residual)
    size = scales.size(found, place) if constraints else 1.0
    for kind, gap in constraints:
        found = apply(kind, found, rounded(size / scales.size(gap, place)) * gap)
    return found
