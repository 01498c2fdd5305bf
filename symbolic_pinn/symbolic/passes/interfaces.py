"""The conditions across interfaces and delta loads, derived from the equations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError, Span
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic.expand.derivatives import fitted_plane, resolved
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import apply, is_constant, multiply, power, substitute, value_of
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import Impulse, Over, Slope, facts, find, has, jets
from symbolic_pinn.symbolic.model import Load, Term
from symbolic_pinn.symbolic.passes.fluxes import Flux, FluxBalance


@dataclass(frozen=True)
class _Push:
    """A term `size*delta(coordinate - position)` of the equation with this index."""

    equation: int
    axis: int
    position: sympy.Expr
    size: sympy.Expr
    span: Span | None


def derive_interfaces(
    scope: Scope, equations: Sequence[Term], materials: bool
) -> tuple[list[Term], list[sympy.Expr], list[Load]]:
    """The equations without their deltas, the continuous quantities, and the loads."""
    pushes = []
    for index, term in enumerate(equations):
        with located(term.span):
            pushes += [_push(scope, index, term, impulse) for impulse in find(term.residual, Impulse)]
    planes = {
        plane: term.span
        for term in equations
        for slope in find(term.residual, Slope)
        for switch in sorted(facts(slope).switches, key=str)
        if (plane := fitted_plane(scope, switch))
    }
    materials |= bool(planes)
    if not pushes and not materials:
        return list(equations), [], []
    equations = [replace(term, residual=_without_impulses(term.residual)) for term in equations]
    groups = [scope.space] if materials or any(push.axis != scope.time for push in pushes) else []
    groups += [(push.axis,) for push in pushes if push.axis == scope.time][:1]
    continuous: list[sympy.Expr] = []
    jumps: dict[tuple[int, sympy.Expr], dict[int, sympy.Expr]] = {plane: {} for plane in planes}  # a load of nothing
    for axes in groups:
        quantities, rises = _balance(scope, equations, axes, [push for push in pushes if push.axis in axes])
        for push, (index, rise) in rises.items():
            load = jumps.setdefault((push.axis, push.position), {})
            load[len(continuous) + index] = load.get(len(continuous) + index, S.Zero) + rise
        continuous += [quantity * _selector(scope, axes, len(groups)) for quantity in quantities]
    spans = planes | {(push.axis, push.position): push.span for push in pushes}
    loads = [
        Load(*key, tuple(rises.get(i, S.Zero) for i in range(len(continuous))), spans[key])
        for key, rises in jumps.items()
    ]
    return equations, continuous, loads


def _selector(scope: Scope, axes: Sequence[int], groups: int) -> sympy.Expr:
    """Where there are loads in time and interfaces in space, each quantity is zero across the other kind."""
    if groups == 1 or scope.time is None:
        return S.One
    return atoms.normal(scope.time) if scope.time in axes else 1 - atoms.normal(scope.time) ** 2


def _without_impulses(expr: sympy.Expr) -> sympy.Expr:
    return substitute(expr, lambda node: S.Zero if isinstance(node, Impulse) else None if has(node, Impulse) else node)


def _balance(
    scope: Scope, equations: Sequence[Term], axes: Sequence[int], pushes: Sequence[_Push]
) -> tuple[list[sympy.Expr], dict[_Push, tuple[int, sympy.Expr]]]:
    """The continuous quantities, and for each push the index of the one that it raises and by how much."""
    residuals = [resolved(scope, term.residual) if scope.time in axes else term.residual for term in equations]
    balance = FluxBalance(scope, residuals, axes)
    for term, residual in zip(equations, residuals, strict=True):
        with located(term.span):
            _check_whole(scope, term, axes)
            balance.prepare(residual)
    quantities = balance.below_fluxes()
    rises: dict[_Push, tuple[int, sympy.Expr]] = {}
    for index, (term, residual) in enumerate(zip(equations, residuals, strict=True)):
        with located(term.span):
            flux = balance.flux(residual)
            if flux and not jets(flux.expr):
                raise CompileError("nothing balances the derivative of this jump", fix="smooth the jump")
            own = [push for push in pushes if push.equation == index]
            if flux and (flux.expr not in quantities or own):
                quantities.append(flux.expr)
            rises |= {push: (len(quantities) - 1, _rise(scope, balance, flux, push)) for push in own}
    return quantities, rises


def _check_whole(scope: Scope, term: Term, axes: Sequence[int]) -> None:
    if term.place.where is not S.true and has(term.residual, Slope):
        raise CompileError("cannot derive an interface inside a `where`", fix="write one equation for the whole domain")
    integrands = [over.args[0] for over in find(term.residual, Over)]
    if scope.time in axes and any(jet.orders[axes[0]] for integrand in integrands for jet in jets(integrand)):
        raise CompileError("cannot derive how this integral's rate answers a `delta`", fix="use a short, smooth pulse")


def _push(scope: Scope, index: int, term: Term, impulse: Impulse) -> _Push:
    level, size = impulse.args[0], partial_derivative(term.residual, impulse)
    if has(size, Impulse) or has(level, Impulse) or size == 0 or term.place.where is not S.true:
        fix = (
            "a load is a term `P*delta(x - a)` of an equation for the whole domain; for a point source use a small disk"
        )
        raise CompileError("cannot derive a product of deltas, or a delta inside a function or a `where`", fix=fix)
    axes = scope.axes_of(level)
    symbol = scope.symbols[min(axes, default=0)]
    slope = partial_derivative(level, symbol)
    plain = not (
        jets(level) or has(level, Over, Slope, atoms.Call, sympy.Abs, sympy.Min, sympy.Max) or facts(level).switches
    )
    if len(axes) != 1 or not plain or not is_constant(slope) or slope == 0:
        fix = "write `delta(x - a)`; for a moving or curved load use a narrow, smooth bump"
        raise CompileError("a `delta` must stand at a fixed value of one coordinate", fix=fix)
    position = multiply(-substitute(level, {symbol: S.Zero}.get), power(slope, S.NegativeOne))
    _check_position(scope, min(axes), position)
    return _Push(index, min(axes), position, size / apply(sympy.Abs, slope), term.span)


def _check_position(scope: Scope, axis: int, position: sympy.Expr) -> None:
    c = scope.coordinates[axis]
    if math.isnan(c.low):
        raise CompileError("a `delta` needs a domain", fix=f"declare `{c.name} in [low, high]`")
    if c.moving:
        raise CompileError("a `delta` lies in an interval whose end is not a number", fix="use a narrow, smooth bump")
    slack = ROUND_OFF * (c.high - c.low)
    if is_constant(position) and not c.low + slack < value_of(position) < c.high - slack:
        cause = f"the load at {c.name} = {value_of(position):g} lies on the edge of the domain, or outside it"
        raise CompileError(cause, fix="move it inside; a load on the edge belongs in the condition there")


def _rise(scope: Scope, balance: FluxBalance, flux: Flux | None, push: _Push) -> sympy.Expr:
    symbol = scope.symbols[push.axis]
    if flux is None:
        fix = f"a load belongs in the equation with the highest derivative along `{symbol}`"
        raise CompileError("no term of this equation can balance its `delta`", fix=fix)
    normals = {atoms.normal(axis): S(int(axis == push.axis)) for axis in range(len(scope.symbols))}
    factor = substitute(flux.factor, normals.get)
    if factor == 0 or substitute(flux.expr, normals.get) == 0:
        raise CompileError(
            "no term of this equation can balance its `delta`", fix=f"it needs a derivative along `{symbol}`"
        )
    rise = multiply(-push.size, power(factor, S.NegativeOne))
    there = {symbol: push.position}
    on_jump = any(_is_level(switch, there) for switch in facts(rise).switches)
    if on_jump or not balance.is_continuous(rise, materials=False):
        fix = "the size of a load may depend only on what is continuous there; use a narrow, smooth bump instead"
        raise CompileError("this `delta` multiplies something that jumps at the load", fix=fix)
    return substitute(rise, lambda node: node if isinstance(node, Over) else there.get(node))


def _is_level(switch: sympy.Basic, there: dict[sympy.Symbol, sympy.Expr]) -> bool:
    """Whether the switch flips exactly at the load."""
    level = switch.lhs - switch.rhs if switch.is_Relational else switch.args[0]
    return substitute(level, there.get) == 0
