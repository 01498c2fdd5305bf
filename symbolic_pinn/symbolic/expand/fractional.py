"""Caputo's fractional derivative in time, as in `diff(u, t, 0.5)`."""

import math
from collections.abc import Sequence

import sympy
from sympy import S

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.derivatives import derive, resolved
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr.algebra import is_constant, value_of
from symbolic_pinn.symbolic.expr.atoms import TARGET
from symbolic_pinn.symbolic.expr.complexes import split
from symbolic_pinn.symbolic.expr.nodes import Caputo, Impulse, Moved, Sweep, facts, has
from symbolic_pinn.symbolic.memory import affine
from symbolic_pinn.symbolic.model import Unknown


def is_fractional(scope: Scope, order: sympy.Expr, name: str) -> bool:
    """Whether this is an order that is not a whole number: a constant, or an expression of unknowns."""
    if is_constant(order):
        return not values.constant(order, "the order").is_integer()
    roles = {scope.coordinates[axis].role for axis in scope.axes_of(order)}
    if roles == {"parameter"} and scope.coordinates[scope.names.coordinates.index(name)].time:
        fix = f"a mixed derivative is `diff(diff(u, {name}), p)`; an order is a constant or an unknown"
        raise CompileError("a parameter here could be a fractional order or a mixed derivative", fix=fix)
    return not roles and all(symbol.name in scope.names.unknowns for symbol in facts(order).symbols)


def caputo(scope: Scope, value: values.Value, name: str, order: sympy.Expr) -> values.Value:
    if scope.time is None or name != scope.symbols[scope.time].name:
        fix = f"give a whole order; if `{name}` is time, declare it as in `{name} in [0, 1] time`"
        raise CompileError(f"a fractional derivative is taken in time, and `{name}` is not time", fix=fix)
    if is_constant(order) and not 0 < value_of(order) < limits.ORDER:
        fix = "write a fractional integral out, as in `integral(y(s)/sqrt(t - s) for s in [0, t])`"
        raise CompileError(f"a fractional order lies between 0 and {limits.ORDER}", fix=fix)
    if not is_constant(order) and affine(order) is None:
        raise CompileError("an unknown order must be linear in one unknown", fix="write `diff(u, t, alpha)`")

    def of(part: sympy.Expr) -> sympy.Expr:
        if has(part, Caputo, Sweep, Moved, Impulse):
            fix = "make the inner part a field of its own, with an equation that defines it"
            raise CompileError("a fractional derivative cannot hold another, a memory, a delay or a `delta`", fix=fix)
        return Caputo(part, order) if scope.time in scope.axes_of(part) else S.Zero

    return values.each(
        lambda expr: sum(of(part) * unit for part, unit in zip(split(expr), (1, sympy.I), strict=True)), value
    )


def whole_order(order: sympy.Expr, unknowns: Sequence[Unknown]) -> int:
    """The whole number above the order. That many initial values are needed, so a fit may not cross one."""
    if (line := affine(order)) is None:
        return math.ceil(value_of(order))
    symbol, slope, offset = line
    unknown = next(unknown for unknown in unknowns if unknown.symbol == symbol)
    low, high = sorted(offset + slope * end for end in (unknown.low, unknown.high))
    whole = math.floor(max(low, 0)) + 1
    if unknown.guess is not None:
        whole = max(whole, math.ceil(offset + slope * unknown.guess))
    if high <= 0 or whole > limits.ORDER or (math.isfinite(high - low) and (high > whole or max(low, 0) < whole - 1)):
        cause = f"the order may range from {low:g} to {high:g}, but it must stay between two whole numbers"
        fix = f"bound `{symbol}` so that it stays in [0, 1], or in [1, 2] with one more initial condition"
        raise CompileError(cause, unknown.span, fix)
    return whole


def as_memory(scope: Scope, node: Caputo, whole: int) -> sympy.Expr:
    """The integrand of Caputo's integral."""
    assert scope.time is not None
    time, (function, order) = scope.coordinates[scope.time], node.args
    if math.isnan(time.low):
        raise CompileError("a fractional derivative needs the start of time", fix=f"declare `{time.name} in [0, 1]`")
    rate = resolved(scope, function)
    for _ in range(whole):
        rate = derive(scope, rate, scope.time)
    gamma = sympy.gamma(whole - order, evaluate=False)
    factor = sympy.Rational(repr(1 / math.gamma(whole - value_of(order)))) if is_constant(order) else 1 / gamma
    return factor * (TARGET - time.symbol) ** (whole - 1 - order) * rate
