"""Values at another place: u(0, t), and functions of coordinates called with other arguments."""

import math
from collections.abc import Mapping, Sequence

import sympy

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand.derivatives import resolved
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expand.values import Value, constant, each, real
from symbolic_pinn.symbolic.expr.algebra import is_constant, substitute, value_of
from symbolic_pinn.symbolic.expr.atoms import VARIABLE, jet_of
from symbolic_pinn.symbolic.expr.nodes import Caputo, Impulse, Moved, Over, Slope, has, jets

Pins = tuple[tuple[int, float], ...]


def value_at(scope: Scope, value: Value, name: str, axes: Sequence[int], arguments: Sequence[Value]) -> Value:
    """An argument that is neither its slot's coordinate nor a constant gives a `Moved`, for a later pass to judge."""
    slots = ", ".join(scope.symbols[axis].name for axis in axes)
    fix = f"`{name}({slots})` takes each coordinate itself or a number; write a product as `{name}*(...)`"
    if len(arguments) != len(axes):
        raise CompileError(f"`{name}` depends on {len(axes)} coordinates, not {len(arguments)}", fix=fix)
    moves = {}
    for axis, argument in zip(axes, map(real, arguments), strict=True):
        if argument == scope.symbols[axis]:
            continue
        listed = any(scope.coordinates[parameter].values for parameter in scope.parameters_of(argument))
        varies = scope.axes_of(argument) or argument.has(VARIABLE) or end_pin(scope, axis, argument)
        if not varies and (listed or axis != scope.time):
            constant(argument, "a place")
        moves[scope.symbols[axis]] = argument
    return each(lambda part: relocate(scope, part, moves), value)


def end_pin(scope: Scope, axis: int, position: sympy.Expr) -> float | None:
    """-inf or inf, for a position that is an end of the axis and no number."""
    c = scope.coordinates[axis]
    if position in c.ends:
        return math.inf if position == c.ends[1] else -math.inf
    if position.is_number and position.is_infinite:
        fix = f"declare `{c.name} in [0, inf]` or `{c.name} in [-inf, inf]`"
        raise CompileError(f"the interval of `{c.name}` does not reach {float(position)}", fix=fix)
    return None


def relocate(scope: Scope, expr: sympy.Basic, moves: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Basic:
    """Replace symbols all at once. Where one is a coordinate, the fields are read at its new value."""
    targets = {scope.axis_of[symbol]: value for symbol, value in moves.items() if symbol in scope.axis_of}
    pins = {axis: end for axis, value in targets.items() if (end := end_pin(scope, axis, value))}
    pins = {axis: value_of(value) for axis, value in targets.items() if is_constant(value) and axis not in pins} | pins
    if has(expr, Slope) and set(targets) & set(scope.space):
        if len(pins) < len(targets):
            raise CompileError("the derivative of a jump cannot be moved", fix="call this with its own coordinates")
        expr = resolved(scope, expr)

    def rule(node: sympy.Basic) -> sympy.Basic | None:
        if node in moves:
            if moves[node].is_infinite:
                raise CompileError("a formula has no value at infinity", fix="write the condition as `... at x = inf`")
            return moves[node]
        if isinstance(node, Caputo) and scope.time in targets:
            fix = "make it a field of its own, with an equation that defines it"
            raise CompileError("a fractional derivative can be read only at the present time", fix=fix)
        if isinstance(node, Moved):
            position = {scope.symbols[int(node.args[1])]: relocate(scope, node.args[2], moves)}
            return relocate(scope, node.args[0], {**moves, **position})
        jet = jet_of(node) if node.is_Symbol else None
        if (jet or isinstance(node, Over)) and (moved := scope.inputs_of(node) & set(targets)):
            varying = [axis for axis in moved - set(pins) if targets[axis] != scope.symbols[axis]]
            if not jet or len(varying) > 1:
                cause = "a field can be read only at its own coordinates or at numbers, and an integral only at its own"
                raise CompileError(cause, fix="state the time after the condition, as in `at t = 0`")
            fixed = ((axis, pins[axis]) for axis in moved & set(pins))
            symbol = jet._replace(pinned=tuple(sorted([*jet.pinned, *fixed]))).symbol
            return Moved(symbol, varying[0], targets[varying[0]]) if varying else symbol
        if isinstance(node, Over):
            inner = {symbol: value for symbol, value in moves.items() if symbol not in scope.axis_of}
            return node.func(*(relocate(scope, part, inner) for part in node.args))
        if isinstance(node, Impulse) and scope.axes_of(node) & set(pins):
            raise CompileError("a `delta` has no value at a point", fix="use it in an equation only")
        return None

    return substitute(expr, rule) if moves else expr


def places_of(exprs: Sequence[sympy.Expr]) -> list[Pins]:
    """The places at which the expressions read fields, other than their own."""
    return sorted({jet.pinned for expr in exprs for jet in jets(expr) if jet.pinned})


def unpinned(expr: sympy.Expr, pins: Pins) -> sympy.Expr:
    """The expression for use at the place `pins`, where what is pinned there needs no pins."""
    here = {jet.symbol: jet._replace(pinned=()).symbol for jet in jets(expr) if jet.pinned and {*jet.pinned} <= {*pins}}
    return substitute(expr, lambda node: node if isinstance(node, Over | Moved) else here.get(node)) if here else expr
