"""Nonlocal terms: symbols whose value at a point is a weighted sum of an operand at other points."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import sympy

from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.model import Context, Place


@dataclass(frozen=True)
class NonlocalTerm:
    """`symbol` stands for `operand` read on `place`, and varies along `axes` alone. The subclass says how."""

    symbol: sympy.Symbol
    operand: sympy.Expr
    place: Place
    axes: tuple[int, ...]


class PointValue(NonlocalTerm):
    """The operand with the coordinates that the place pins moved there, as in u(0, t)."""


class SpaceIntegral(NonlocalTerm):
    """The operand's integral over the place's extent in space."""


def nonlocal_terms(context: Context, exprs: Iterable[sympy.Basic]) -> tuple[NonlocalTerm, ...]:
    """The terms that the expressions need, each after those that its own operand needs."""
    integrals = {atoms.integral(index): entry for index, entry in enumerate(context.integrals)}
    found: dict[sympy.Symbol, NonlocalTerm] = {}

    def visit(expr: sympy.Basic) -> None:
        for symbol in sorted(expr.free_symbols - found.keys(), key=lambda symbol: symbol.name):
            if entry := integrals.get(symbol):
                visit(entry.integrand)
                gone = {*context.space, *dict(entry.place.pinned)}
                axes = tuple(axis for axis in range(len(context.coordinates)) if axis not in gone)
                found[symbol] = SpaceIntegral(symbol, entry.integrand, entry.place, axes)
            elif (jet := atoms.jet_of(symbol)) and jet.pinned:
                axes = tuple(axis for axis in context.fields[jet.field].axes if axis not in dict(jet.pinned))
                found[symbol] = PointValue(symbol, jet._replace(pinned=()).symbol, Place(pinned=jet.pinned), axes)

    for expr in exprs:
        visit(expr)
    return tuple(found.values())
