"""Refuse a table that is needed beyond its rows."""

from collections.abc import Iterator

import numpy as np
import sympy

from symbolic_pinn.errors import DataError, Span
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.algebra import logic
from symbolic_pinn.symbolic.expr.atoms import REGION, Call
from symbolic_pinn.symbolic.expr.nodes import facts, find, has
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import ListedTable, Model, Place, Table
from symbolic_pinn.symbolic.tables import known_functions


def check_model(model: Model) -> None:
    """Raises if an equation, a condition or an integral needs a table beyond its rows."""
    for term in (*model.equations, *model.conditions):
        check_expression(model, term.residual, term.place, term.span)
    for integral in model.integrals:
        check_expression(model, integral.integrand, integral.place, None)


def check_expression(model: Model, expr: sympy.Expr, place: Place, span: Span | None) -> None:
    """A table of a field cannot be checked before solving, and neither can one in a problem without a domain."""
    if not has(expr, Call) or np.isnan(model.low).any():
        return
    for call, needed in dict.fromkeys(_uses(model, expr, sympy.true)):
        table, points = model.functions[call.index], _points(model, place, call)
        values = dict(zip((c.symbol for c in model.coordinates), points.T, strict=True))
        values[REGION] = places.region_of(model, points)
        *reached, holds = np.broadcast_arrays(*Program([*call.arguments, needed])(values, known_functions(model)))
        assert isinstance(table, Table)
        entries, reached = [table], [column[holds.astype(bool)] for column in reached]
        if isinstance(table, ListedTable):
            met = dict.fromkeys(map(table.entry, np.column_stack([reached[slot] for slot in table.listed])))
            entries = list(met if model.fixed or not holds.all() else table.entries.values())
            reached = [column for slot, column in enumerate(reached) if slot not in table.listed]
        for entry in entries:
            for knots, column in zip(entry.grid, reached, strict=True):
                _check_range(entry, knots, column[np.isfinite(column)], span)


def _check_range(table: Table, knots: np.ndarray, reached: np.ndarray, span: Span | None) -> None:
    first, last = knots[0], knots[-1]
    excess = np.maximum(first - reached, reached - last)
    if excess.max(initial=0) > ROUND_OFF * (last - first):
        worst = reached[excess.argmax()]
        cause = f"the table `{table.name}` covers [{first:g}, {last:g}] but is needed at {worst:g}, outside its rows"
        fix = "a table does not extrapolate: shorten the domain, add rows, or check the units"
        raise DataError(cause, span or table.span, fix)


def _is_given(model: Model, expr: sympy.Basic) -> bool:
    tables = all(isinstance(model.functions[call.index], Table) for call in find(expr, Call))
    return tables and facts(expr).symbols <= {REGION, *(c.symbol for c in model.coordinates)}


def _uses(model: Model, expr: sympy.Basic, guard: sympy.Basic) -> Iterator[tuple[Call, sympy.Basic]]:
    """Each call of a table, with a test that holds where its value is used, as far as the coordinates tell."""
    if isinstance(expr, Call) and _is_given(model, expr):
        yield expr, guard
    if isinstance(expr, sympy.Piecewise):
        for value, test in expr.args:
            known = _is_given(model, test)
            yield from _uses(model, test, guard)
            yield from _uses(model, value, logic(sympy.And, guard, test) if known else guard)
            guard = logic(sympy.And, guard, logic(sympy.Not, test)) if known else guard
        return
    for part in expr.args:
        if has(part, Call):
            yield from _uses(model, part, guard)


def _points(model: Model, place: Place, call: Call) -> np.ndarray:
    """Samples of the place, and those of their copies at the ends of the call's coordinates that are still in it."""
    inner = places.sample(model, place, 256, np.random.default_rng(0)).points
    points = [inner]
    for axis, c in enumerate(model.coordinates):
        if c.symbol in facts(call).symbols and axis not in dict((*place.pinned, *model.fixed)):
            for end in (c.low, c.high):
                moved = inner.copy()
                moved[:, axis] = end
                points.append(moved[places.contains(model, moved) & places.selects(model, place, moved)])
    return np.concatenate(points)
