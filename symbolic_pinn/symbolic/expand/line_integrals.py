"""Integrals with a variable, as in `integral(K(x - s)*u(s) for s in [0, 1])`.

A change of variable makes the variable the coordinate along which the fields are read. In the integrand of a `Sweep`
that coordinate is therefore the variable, and `TARGET` is its value at the point where the integral is wanted.
"""

from __future__ import annotations

import itertools

import sympy
from sympy import S

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.derivatives import resolved
from symbolic_pinn.symbolic.expand.ends import real_position
from symbolic_pinn.symbolic.expand.point_evaluation import end_pin
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr.algebra import is_constant, multiply, power, substitute, value_of
from symbolic_pinn.symbolic.expr.atoms import TARGET, VARIABLE, jet_of
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.complexes import split
from symbolic_pinn.symbolic.expr.nodes import Caputo, Held, Impulse, Moved, Over, Slope, Sweep, facts, find, has, jets
from symbolic_pinn.symbolic.model import Place
from symbolic_pinn.syntax import tree

_MOST_TERMS = 64  # into which an integrand is multiplied out


def integrate_along(expand: Expand, node: tree.Ranged, mean: bool) -> values.Value:
    scope, name = expand.scope, node.variable.name
    low, high = (_limit(expand, end) for end in (node.low, node.high))
    if mean and (low.is_infinite or high.is_infinite):
        raise CompileError("an infinite interval has no mean", fix="write `integral`")
    own = name in scope.names.coordinates and name not in expand.bound  # as in `integral(u for x in [0, 1])`
    inner = expand if own else expand.binding({**expand.bound, name: VARIABLE}, expand.active)

    def over(integrand: sympy.Expr) -> sympy.Expr:
        if has(integrand, Impulse, Slope):
            raise CompileError("this integrates a `delta`, or the derivative of a jump", fix="write the result out")
        if has(integrand, Sweep) or (own and has(integrand, Moved, Caputo)):
            fix = "make the inner integral a field of its own, with an equation that defines it"
            raise CompileError("an integral with a variable cannot hold another, nor a delay", fix=fix)
        real, imaginary = (
            _sweep(scope, part, scope.names.coordinates.index(name), low, high)
            if own
            else _along(scope, part, low, high)
            for part in map(_factored, split(resolved(scope, integrand)))
        )
        return multiply(real + sympy.I * imaginary, power(high - low, S.NegativeOne) if mean else S.One)

    return values.each(over, inner(node.body))


def _factored(integrand: sympy.Expr) -> sympy.Expr:
    """With each root of a difference of squares, as in Abel's kernel, in factors that keep a small distance."""

    def factored(node: sympy.Basic) -> sympy.Expr | None:
        if node.is_Pow and not node.exp.is_Integer and len(terms := sympy.Add.make_args(node.base)) == 2:
            (first, a), (second, b) = (term.as_coeff_Mul() for term in terms)
            if first == -second and all(each.is_Pow and each.exp == 2 and each.base.is_Symbol for each in (a, b)):
                return sympy.Pow(first * (a.base - b.base) * (a.base + b.base), node.exp)
        return None

    return substitute(integrand, factored)


def _limit(expand: Expand, node: tree.Node) -> sympy.Expr:
    limit = real_position(expand, node)
    if any(limit in c.ends for c in expand.scope.coordinates):
        return limit
    if limit.is_infinite and expand.scope.names.lines(tree.HistoryLine):
        return limit
    if limit.is_infinite:
        fix = "declare one, as in `x in [0, inf]`; an infinite past needs a history, as in `y = 1 before t = 0`"
        raise CompileError("no interval reaches this limit", node.span, fix)
    if jets(limit) or has(limit, Over, Impulse, Slope) or facts(limit).switches or VARIABLE in facts(limit).symbols:
        fix = "a limit is made of numbers, coordinates and unknowns"
        raise CompileError(f"`{node.source}` cannot be the limit of an integral", node.span, fix)
    return limit


def _sweep(scope: Scope, integrand: sympy.Expr, axis: int, low: sympy.Expr, high: sympy.Expr) -> sympy.Expr:
    for end in (high,) if axis == scope.time and low == -S.Infinity else (low, high):
        end_pin(scope, axis, end)  # refuses an infinity that this interval does not reach
    return Sweep(integrand, Held(Place(), ""), axis, low, high) if integrand != 0 and low != high else S.Zero


def _along(scope: Scope, integrand: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> sympy.Expr:
    """The integral over `VARIABLE`, as a sum of integrals along one coordinate."""
    total = S.Zero
    for term in _by_position(integrand):
        axis, position = _position(scope, term, low, high)
        slope = partial_derivative(position, VARIABLE)
        if not is_constant(slope) or slope == 0:
            fix = "change the variable so that the field is read at `s` or at `t - s`"
            raise CompileError("the place at which a field is read must be linear in the variable", fix=fix)
        ends = [end * slope if end.is_infinite else substitute(position, {VARIABLE: end}.get) for end in (low, high)]
        sign = 1 if value_of(slope) > 0 else -1
        offset = substitute(position, {VARIABLE: S.Zero, scope.symbols[axis]: TARGET}.get)
        change = {VARIABLE: (scope.symbols[axis] - offset) / slope, scope.symbols[axis]: TARGET}

        def rule(node: sympy.Basic, change: dict[sympy.Basic, sympy.Expr] = change) -> sympy.Basic | None:
            return node.args[0] if isinstance(node, Moved) else node if isinstance(node, Over) else change.get(node)

        for outside, inside in _separated(scope, term, axis).items():
            total += multiply(outside, sign / slope, _sweep(scope, substitute(inside, rule), axis, *ends[::sign]))
    return total


def _by_position(integrand: sympy.Expr) -> list[sympy.Expr]:
    """The terms of the integrand, added up by the places at which they read fields."""
    groups: dict[frozenset[tuple[sympy.Basic, ...]], sympy.Expr] = {}
    for term in sympy.Add.make_args(integrand):
        key = frozenset(moved.args[1:] for moved in find(term, Moved))
        groups[key] = groups.get(key, S.Zero) + term
    return list(groups.values())


def _position(scope: Scope, integrand: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> tuple[int, sympy.Expr]:
    """The axis along which the integrand reads fields, and where. Without fields any axis serves."""
    reads = list(dict.fromkeys(moved.args[1:] for moved in find(integrand, Moved)))
    if len(reads) > 1:
        fix = "one term reads its fields at one place, as `K(x - s)*u(s)*v(s)` does"
        raise CompileError("this integrand reads fields at two places that vary", fix=fix)
    if reads:
        return int(reads[0][0]), reads[0][1]
    ending = {axis for axis, c in enumerate(scope.coordinates) if low in c.ends or high in c.ends}
    return min(ending or scope.axes_of(low) | scope.axes_of(high) or scope.axes_of(integrand) or {0}), VARIABLE


def _is_outer(scope: Scope, expr: sympy.Basic, axis: int) -> bool:
    """Whether the expression reads a field or a normal at the outer point, where the variable would move it."""
    if isinstance(expr, Moved):
        return False
    if isinstance(expr, Over) or (isinstance(expr, sympy.Symbol) and (jet_of(expr) or expr.name.startswith("@n"))):
        return axis in scope.axes_of(expr)
    return any(_is_outer(scope, part, axis) for part in expr.args)


def _separated(scope: Scope, expr: sympy.Expr, axis: int) -> dict[sympy.Expr, sympy.Expr]:
    """The expression as a sum of products: a factor that stays outside the integral, times one that stays inside."""
    scope.spend(facts(expr).size // 16)
    if not _is_outer(scope, expr, axis):
        return {S.One: expr}
    if VARIABLE not in facts(expr).symbols:
        return {expr: S.One}
    if expr.is_Add:
        pairs = [pair for term in expr.args for pair in _separated(scope, term, axis).items()]
        return _collected(pairs)
    if not (expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= _MOST_TERMS)):
        fix = "write it as products, such as `sin(u(s))*cos(u) - cos(u(s))*sin(u)` for `sin(u(s) - u)`"
        raise CompileError("a function in this integrand takes a field at both of its places", fix=fix)
    product = {S.One: S.One}
    for factor in expr.args if expr.is_Mul else [expr.base] * int(expr.exp):
        terms = itertools.product(product.items(), _separated(scope, factor, axis).items())
        product = _collected([(multiply(a, c), multiply(b, d)) for (a, b), (c, d) in terms])
    return product


def _collected(pairs: list[tuple[sympy.Expr, sympy.Expr]]) -> dict[sympy.Expr, sympy.Expr]:
    sums: dict[sympy.Expr, sympy.Expr] = {}
    for outside, inside in pairs:
        sums[outside] = sums.get(outside, S.Zero) + inside
    limits.enforce(len(sums), _MOST_TERMS, "this integrand multiplies out to too many terms", "simplify it")
    return sums
