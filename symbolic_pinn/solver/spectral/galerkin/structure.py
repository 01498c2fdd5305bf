"""Which equation governs which field, and what part each condition plays in a Galerkin method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import sympy

from symbolic_pinn.errors import Span
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import PointValue, SpaceIntegral, nonlocal_terms
from symbolic_pinn.solver.spectral.galerkin.integrand import Symbols
from symbolic_pinn.solver.spectral.measures import is_measure, measure
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.algebra import choose
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Place

_PROBES = 32  # points that tell whether a pinned place lies on the boundary


class Line(NamedTuple):
    """A scalar residual and where it holds."""

    expr: sympy.Expr
    place: Place
    span: Span | None = None


class Lumped(NamedTuple):
    """The equation of a scalar: `expr` summed over a rule on `place` equals the scalar `own`, or else zero.

    `summed` says that the rule is the place's measure, and not one point of it.
    """

    expr: sympy.Expr
    place: Place
    own: int | None = None
    summed: bool = False


@dataclass(frozen=True)
class Structure:
    """`equations[i]` governs the distributed field i, and `lumped[i]` the scalar i.

    `multipliers` are fields, such as a pressure, that enforce a constraint. `gauged` are fields whose level a condition
    alone fixes; each has one more scalar, after the others, and that condition as its equation.
    """

    symbols: Symbols
    equations: list[Line]
    conditions: list[Line]
    lumped: list[Lumped]
    multipliers: list[int]
    gauged: list[int]
    measures: dict[sympy.Symbol, sympy.Expr]


def structure_of(form: Form) -> Structure:
    """Raises `Unsupported` for a problem that this method cannot take."""
    measures, stated = _measures(form), [e for block in form.blocks if block.kind != "data" for e in block.residuals]
    terms = [term for term in nonlocal_terms(form, stated) if term.symbol not in measures]
    symbols = Symbols(form, [term.symbol for term in terms])
    partial = [field for field in form.fields if 0 < len(set(field.axes) & set(form.space)) < len(form.space)]
    axes = [field.axes for field in form.fields] + [term.axes for term in terms]
    timeless = form.time is not None and any(form.time not in own for own in axes)
    if (
        partial
        or timeless
        or any(type(t) not in (PointValue, SpaceIntegral) or set(t.axes) & set(form.space) for t in terms)
    ):
        raise Unsupported

    def lines(*kinds: str) -> list[Line]:
        blocks = [block for block in form.blocks if block.kind in kinds]
        return [Line(expr.xreplace(measures), block.place, block.span) for block in blocks for expr in block.residuals]

    equations, others = _whole(lines("equation")), lines("boundary", "gauge")
    local = [line for line in equations if symbols.components_in(line.expr)]
    if len(local) != len(symbols.distributed):
        raise Unsupported
    governing = [Lumped(line.expr, Place()) for line in equations if line not in local]
    while len(governing) < len(symbols.lumped):
        others.remove(line := _standing_in(symbols, others, governing))
        governing.append(Lumped(line.expr, line.place))
    for index, term in enumerate(terms, len(symbols.lumped)):
        governing.append(Lumped(term.operand.xreplace(measures), term.place, index, isinstance(term, SpaceIntegral)))
    conditions = [line for line in others if _on_boundary(form, line.place) and symbols.components_in(line.expr)]
    levels = [line for line in others if line not in conditions]
    felt = {c.field for c in symbols.components_in(*(line.expr for line in local + conditions)) if not any(c.orders)}
    floating = [field for field in range(len(local)) if field not in felt]
    if (
        len(levels) != len(floating)
        or len(governing) != symbols.scalars
        or not all(_is_point(symbols, each) for each in levels)
    ):
        raise Unsupported
    local, multipliers = _paired(symbols, local)
    lumped = governing + [Lumped(line.expr, line.place) for line in levels]
    return Structure(symbols, local, conditions, lumped, multipliers, floating, measures)


def _measures(form: Form) -> dict[sympy.Symbol, sympy.Expr]:
    """The values of integrals that hold no field, such as the volume under a mean."""
    integrals = (term for term in form.nonlocal_terms if isinstance(term, SpaceIntegral))
    return {t.symbol: measure(form, t.operand, t.place) for t in integrals if is_measure(form, t.operand)}


def _whole(equations: Sequence[Line]) -> list[Line]:
    """Equations over the whole domain, with those that each hold on a part joined into one choice."""
    whole = [line for line in equations if line.place.where is sympy.true]
    parts: dict[sympy.Basic, list[Line]] = {}
    for line in equations:
        if line not in whole:
            parts.setdefault(line.place.where, []).append(line)
    if len({len(lines) for lines in parts.values()}) > 1:
        raise Unsupported
    for same in zip(*parts.values(), strict=True):
        branches = [*((line.expr, line.place.where) for line in same[:-1]), (same[-1].expr, sympy.true)]
        whole.append(Line(choose(branches), Place(), same[0].span))
    return whole


def _standing_in(symbols: Symbols, conditions: Sequence[Line], taken: Sequence[Lumped]) -> Line:
    """The condition that serves as the equation of a field of time alone, such as a tank's level."""

    def rank(line: Line) -> int:
        slots = (symbols.scalar(symbol) for symbol in line.expr.free_symbols)
        return max((symbols.order(slot[0]) for slot in slots if slot and slot[1] < len(symbols.lumped)), default=-1)

    candidates = [line for line in conditions if _is_point(symbols, line)]
    if not candidates or rank(best := max(candidates, key=rank)) < 0:
        raise Unsupported
    return best


def _is_point(symbols: Symbols, line: Line) -> bool:
    """Whether a condition is one number at each time."""
    pins = dict(line.place.pinned)
    return symbols.form.time not in pins and (set(symbols.space) <= pins.keys() or not symbols.components_in(line.expr))


def _on_boundary(form: Form, place: Place) -> bool:
    if form.time in dict(place.pinned) or len(place.pinned) != 1 - place.boundary:
        return False
    if place.boundary:
        return True
    axis, value = place.pinned[0]
    if value in (form.low[axis], form.high[axis]):
        return not form.coordinates[axis].periodic
    normals = places.sample(form, replace(place, where=sympy.true), _PROBES, np.random.default_rng(0)).normals
    return normals is not None and bool(normals[:, axis].all())


def _paired(symbols: Symbols, equations: Sequence[Line]) -> tuple[list[Line], list[int]]:
    """The equations in the order of their fields, and the fields that are multipliers.

    A field takes the equation that has its plainest time derivative, or else its highest derivative in space.
    """
    components = [list(symbols.components_in(line.expr)) for line in equations]
    ranks = [
        (symbols.order(c.rate), -sum(c.orders) if symbols.order(c.rate) else sum(c.orders), -row, -c.field)
        for row, found in enumerate(components)
        for c in found
    ]
    rows: dict[int, int] = {}
    for _, _, row, field in sorted(ranks, reverse=True):
        if -field not in rows and -row not in rows.values():
            rows[-field] = -row
    spare = (row for row in range(len(equations)) if row not in rows.values())
    order = [rows[field] if field in rows else next(spare) for field in range(len(equations))]

    def highest(equation: int, field: int) -> int:
        return max((sum(c.orders) + c.rate for c in components[order[equation]] if c.field == field), default=0)

    def spatial(field: int) -> int:
        return max((sum(c.orders) for c in components[order[field]] if c.field == field), default=0)

    fields = range(len(equations))
    multipliers = [
        field
        for field in fields
        if not highest(field, field)
        and any(highest(other, field) == highest(field, other) == 1 < spatial(other) for other in fields)
    ]
    return [equations[row] for row in order], multipliers


def jet_symbol(symbols: Symbols, field: int, rate: int, orders: Sequence[int]) -> sympy.Symbol:
    """The symbol of a component."""
    by_axis = dict(zip([symbols.form.time, *symbols.space], [rate, *orders], strict=True))
    return Jet(
        symbols.distributed[field], tuple(by_axis.get(a, 0) for a in range(len(symbols.form.coordinates)))
    ).symbol
