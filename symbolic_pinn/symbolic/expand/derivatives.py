"""Derivatives as the user writes them, which never turn a jump into zero."""

import math

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr.algebra import substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET, Call, jet_of
from symbolic_pinn.symbolic.expr.calculus import differentiate, partial_derivative
from symbolic_pinn.symbolic.expr.continuity import is_continuous
from symbolic_pinn.symbolic.expr.nodes import Caputo, Impulse, Moved, Over, Slope, Sweep, facts, has, jets
from symbolic_pinn.symbolic.model import Table
from symbolic_pinn.syntax.builder import checked_order

_SMOOTH_TABLE = {"step": 0, "linear": 1, "cubic": 2}  # the derivatives that exist


def is_fixed(scope: Scope, switch: sympy.Basic) -> bool:
    """Whether a jump lies at a known place in space."""
    axes = scope.axes_of(switch)
    return bool(axes) and scope.time not in axes and scope.is_given(switch) and not scope.parameters_of(switch)


def fitted_plane(scope: Scope, switch: sympy.Basic) -> tuple[int, sympy.Expr] | None:
    """The axis and the position of a jump across a plane in space that scalar unknowns place, as in `x < depth`."""
    axes, unknowns = scope.axes_of(switch), scope.unknowns_in(switch)
    kind = switch.is_Relational or isinstance(switch, sympy.Heaviside | sympy.sign)
    if not (kind and unknowns and len(axes) == 1) or scope.time in axes or scope.parameters_of(switch):
        return None
    level, (axis,) = switch.lhs - switch.rhs if switch.is_Relational else switch.args[0], axes
    if jets(level) or has(level, Over, Call, Slope) or facts(level).switches or scope.coordinates[axis].mapped:
        return None
    slope = partial_derivative(level, scope.symbols[axis])
    return None if scope.axes_of(slope) else (axis, -level.xreplace({scope.symbols[axis]: S.Zero}) / slope)


def derive(scope: Scope, expr: sympy.Expr, axis: int, normal: bool = False) -> sympy.Expr:
    """The derivative along an axis. With `normal` it is part of dn, along which the normal is constant."""
    switches = facts(expr).switches
    fixed = {switch for switch in switches if is_fixed(scope, switch)}
    moving = [switch for switch in switches - fixed if axis in scope.inputs_of(switch)]
    if moving and not is_continuous(expr, moving):
        if all(fitted_plane(scope, switch) for switch in moving) and not has(expr, Impulse):
            return Slope(expr, axis)
        cause = "this differentiates a jump whose place moves, depends on a field, or is unknown and not a plane"
        raise CompileError(cause, fix="smooth the jump, as in `(1 + tanh((x - a)/width))/2`")
    if fixed and axis in scope.space and not has(expr, Impulse):
        return Slope(expr, axis)
    if fixed and axis in scope.space:
        raise CompileError("a `delta` cannot be differentiated", fix="write the load outside the derivative")
    return _pointwise(scope, expr, axis, normal)


def resolved(scope: Scope, expr: sympy.Basic) -> sympy.Basic:
    """The expression with its slopes carried out on each side of the jumps."""

    def rule(node: sympy.Basic) -> sympy.Basic | None:
        if isinstance(node, Slope):
            return _pointwise(scope, resolved(scope, node.args[0]), int(node.args[1]), normal=True)
        return None if has(node, Slope) else node

    return substitute(expr, rule)


def _pointwise(scope: Scope, expr: sympy.Expr, axis: int, normal: bool) -> sympy.Expr:
    def rule(node: sympy.Expr) -> sympy.Expr | None:
        if node.is_Symbol:
            return _of_symbol(scope, node, axis, normal)
        if not node.args:
            return S.Zero
        scope.spend(2 + len(node.args) ** (2 if node.is_Mul else 1) // 4)
        if isinstance(node, Slope):
            return Slope(derive(scope, node.args[0], axis), node.args[1])
        if isinstance(node, Caputo):
            return _of_caputo(scope, node, axis)
        if isinstance(node, Moved):
            return _of_moved(scope, node, axis)
        if isinstance(node, Sweep):
            return _of_sweep(scope, node, axis)
        if isinstance(node, Over):
            return _of_integral(scope, node, axis)
        if isinstance(node, Impulse) and axis in scope.axes_of(node):
            raise CompileError("a `delta` cannot be differentiated", fix="write the load outside the derivative")
        if isinstance(node, Call) and axis in scope.inputs_of(node):
            check_table_slope(scope, node)
        return None

    return differentiate(expr, rule)


def check_table_slope(scope: Scope, call: Call) -> None:
    """Raises if a table's next derivative would be that of a jump."""
    table = scope.functions[call.index]
    if isinstance(table, Table) and max(call.orders) >= _SMOOTH_TABLE[table.kind]:
        fix = "use the default interpolation, or write layers as `a if x < 0.5 else b`"
        raise CompileError(f"this differentiates the jumps of the {table.kind} table `{table.name}`", fix=fix)


def _of_symbol(scope: Scope, symbol: sympy.Symbol, axis: int, normal: bool) -> sympy.Expr:
    if jet := jet_of(symbol):
        if axis in dict(jet.pinned):
            cause = "the derivative of a value at a fixed place has two readings"
            raise CompileError(cause, fix="differentiate first, as in `u_x(0, t)`; the other reading is 0")
        if axis not in scope.fields[jet.field].axes:
            return S.Zero
        scope.spend(len(jet.orders) // 12)
        checked_order(sum(jet.orders) + 1)
        ends = ((along, scope.coordinates[along].ends[at > 0]) for along, at in jet.pinned if math.isinf(at))
        drift = (derive(scope, end, axis) * jet.raised(along).symbol for along, end in ends if end is not None)
        return jet.raised(axis).symbol + sympy.Add(*drift)
    if axis in scope.parameters and (line := scope.names.unknowns.get(symbol.name)) and line.eigen is not None:
        cause = f"the eigenvalue `{symbol.name}` cannot be differentiated by a parameter"
        raise CompileError(cause, fix="evaluate it at two values, and take their difference")
    if symbol.is_Dummy:
        cause = "this function differentiates an argument, and is called at another place"
        raise CompileError(cause, fix="call it with its own coordinates")
    if symbol.name.startswith("@n") and not normal and axis in scope.space:
        raise CompileError("`normal` cannot be differentiated", fix="apply `dn` or `normal` last")
    return S.One if symbol == scope.symbols[axis] else S.Zero


def _of_caputo(scope: Scope, node: Caputo, axis: int) -> sympy.Expr:
    if axis == scope.time:
        fix = "Caputo's derivative of a higher order is `diff(u, t, 1.5)`, and that of a rate `diff(u_t, t, 0.5)`"
        raise CompileError("a fractional derivative cannot be differentiated in time", fix=fix)
    slope = derive(scope, node.args[0], axis)
    return Caputo(slope, node.args[1]) if scope.time in scope.axes_of(slope) else S.Zero


def _of_moved(scope: Scope, moved: Moved, axis: int) -> sympy.Expr:
    jet, along, position = moved.args

    def read(by: int) -> sympy.Expr:
        slope = _of_symbol(scope, jet, by, normal=False)
        return Moved(slope, along, position) if slope != 0 else S.Zero

    return read(int(along)) * derive(scope, position, axis) + (read(axis) if axis != along else S.Zero)


def _of_sweep(scope: Scope, sweep: Sweep, axis: int) -> sympy.Expr:
    """Leibniz's rule."""
    integrand, place, along, low, high = sweep.args
    variable = scope.symbols[int(along)]
    if any(TARGET in facts(switch).symbols for switch in facts(integrand).switches) and axis == along:
        raise CompileError("this differentiates an integral whose kernel jumps", fix="write the derivative out")
    inner = partial_derivative(integrand, TARGET) if axis == along else derive(scope, integrand, axis)
    total = Sweep(inner, place, along, low, high) if inner != 0 else S.Zero
    for end, sign in ((low, -1), (high, 1)):
        if (speed := derive(scope, end, axis)) != 0:
            if end != variable or has(integrand, Over):
                cause = f"this differentiates an integral with a limit that varies and is not `{variable}`"
                raise CompileError(cause, fix="write the derivative out")
            try:
                total += sign * speed * substitute(integrand, {TARGET: variable}.get)
            except CompileError:
                fix = "integrate by parts first, or write a fractional derivative as `diff(u, t, 0.5)`"
                raise CompileError("this differentiates an integral whose kernel is singular", fix=fix) from None
    return total


def _of_integral(scope: Scope, over: Over, axis: int) -> sympy.Expr:
    integrand, place = over.args
    if axis in scope.space:
        return S.Zero
    ends = [end for c in scope.coordinates for end in c.ends if end is not None]
    if any(axis in scope.axes_of(part) for part in (place.value.where, *ends)):
        raise CompileError("this differentiates an integral over a moving part", fix="weight the integrand smoothly")
    slope = derive(scope, integrand, axis)
    return Over(slope, place) if slope != 0 else S.Zero
