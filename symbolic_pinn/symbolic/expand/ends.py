"""Ends of intervals that are infinite, move, or are unknown.

Until a window is chosen for its coordinate, a place at such an end is pinned at -inf or inf. From then on it is
pinned at the window's end, which is never a round number.
"""

from __future__ import annotations

from dataclasses import replace

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expr.algebra import is_constant
from symbolic_pinn.symbolic.expr.nodes import Impulse, Moved, Over, Slope, facts, has, jets
from symbolic_pinn.symbolic.resolve.vocabulary import INFINITY
from symbolic_pinn.syntax import tree


def position(expand: Expand, node: tree.Node) -> values.Value:
    """The value of an expression that names a place, where `inf` and `-inf` are allowed too."""
    name, sign = (node.operand, -1) if isinstance(node, tree.Negative) else (node, 1)
    if isinstance(name, tree.Name) and name.name in INFINITY and name.name not in expand:
        return sign * S.Infinity
    return expand(node)


def real_position(expand: Expand, node: tree.Node) -> sympy.Expr:
    with located(node.span):
        return values.real(position(expand, node))


def read_ends(expand: Expand) -> None:
    """Gives the scope's coordinates those ends of their intervals that are not numbers."""
    scope = expand.scope
    for line in scope.names.lines(tree.IntervalLine):
        axis = scope.names.coordinates.index(line.coordinate.name)
        low, high = (_end(expand, axis, node) for node in (line.low, line.high))
        if low is None and high is None:
            continue
        with located(line.span):
            _check_interval(scope, axis, low, high)
        coordinates = list(scope.coordinates)
        coordinates[axis] = replace(coordinates[axis], ends=(low, high))
        scope.coordinates = tuple(coordinates)
    ends = [end for c in scope.coordinates for end in c.ends if end is not None]
    listed = {c.symbol for c in scope.coordinates if c.values}
    if ends and all(not end.is_infinite and facts(end).symbols <= listed for end in ends):
        values.constant(ends[0], "an interval's end")  # each listed value then gets an interval of its own
    if ends and scope.names.fixed:
        cause = "a listed parameter changes the geometry of a problem with an end that is not a number"
        raise CompileError(cause, next(c.span for c in scope.coordinates if c.mapped), "solve for each value in turn")


def _end(expand: Expand, axis: int, node: tree.Node) -> sympy.Expr | None:
    scope, end = expand.scope, real_position(expand, node)
    if is_constant(end):
        return end if end.is_infinite else None
    name, along = scope.symbols[axis].name, scope.axes_of(end)
    if fields := [jet.field for jet in jets(end) if {axis, *scope.space} & set(scope.fields[jet.field].axes)]:
        field = scope.fields[fields[0]].name
        fix = f"an end that moves depends on time alone: `field u, {field}(t)`; one that rests is `unknown {field}`"
        raise CompileError(f"`{field}` varies along the domain, so it cannot be an end of `{name}`", node.span, fix)
    if along & {axis, *scope.space}:
        raise CompileError(f"an end of `{name}` depends on the place", node.span, "write a shape, such as a `polygon`")
    if (
        has(end, Over, Moved, Slope, Impulse)
        or any(any(j.orders) or j.pinned for j in jets(end))
        or facts(end).switches
    ):
        fix = "make the end a field of its own, as in `field u, s(t)`"
        raise CompileError("an end cannot hold a derivative, an integral or a jump", node.span, fix)
    return end


def _check_interval(scope: Scope, axis: int, low: sympy.Expr | None, high: sympy.Expr | None) -> None:
    if low is S.Infinity or high is S.NegativeInfinity or low == high:
        raise CompileError("this interval is empty", fix="put the lower end first")
    if scope.coordinates[axis].periodic and any(end is not None and end.is_infinite for end in (low, high)):
        raise CompileError("a period cannot be infinite", fix="drop `periodic`, or give the period")
    if scope.coordinates[axis].time and low is S.NegativeInfinity:
        raise CompileError("time needs a start", fix="start it at a number, or give the coordinate another name")
    if scope.names.lines(tree.RegionLine):
        fix = "give every coordinate an interval, or numbers for these ends"
        raise CompileError("a shape cannot be combined with an end that is not a number", fix=fix)
