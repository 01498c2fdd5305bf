"""Terms that read the past: delays, memory integrals and fractional derivatives."""

from collections.abc import Iterator

import sympy
from sympy import S

from symbolic_pinn.symbolic.expr.algebra import choose, compare, is_constant, rounded, substitute, value_of
from symbolic_pinn.symbolic.expr.atoms import Jet, integral, jet_of, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative, total_derivative
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.model import Context, Integral, LineIntegral, Model, Shifted
from symbolic_pinn.symbolic.structure import all_jets

_UNLIKE = sympy.Rational(1097, 1000)  # so that a delayed term does not cancel a present one


def reads_the_past(context: Context, entry: Integral) -> bool:
    return isinstance(entry, Shifted | LineIntegral) and entry.axis == context.time


def past_terms(context: Context, expr: sympy.Basic) -> Iterator[Shifted | LineIntegral]:
    """The delays and the integrals along time that an expression uses, inside other integrals too."""
    for index, entry in enumerate(context.integrals):
        if integral(index) in facts(expr).symbols:
            if isinstance(entry, Shifted | LineIntegral) and reads_the_past(context, entry):
                yield entry
            for part in entry.parts:
                yield from past_terms(context, part)


def instantaneous(context: Context, expr: sympy.Expr) -> sympy.Expr:
    """The expression with each delay and memory as a multiple of what it reads now, so that orders can be counted.

    A delay reads what is known by then, so it asks for boundary conditions but for no initial one.
    """
    local = {}
    for index, entry in enumerate(context.integrals):
        if integral(index) in facts(expr).symbols and reads_the_past(context, entry):
            operand = sympy.Mul(*(f for f in sympy.Mul.make_args(entry.integrand) if all_jets(context, f)))
            if isinstance(entry, Shifted) and (jet := jet_of(operand)):
                orders = tuple(0 if axis == context.time else order for axis, order in enumerate(jet.orders))
                operand = jet._replace(orders=orders).symbol
            local[integral(index)] = operand / (_UNLIKE + index)
    return substitute(expr, local.get) if local else expr  # type: ignore[no-any-return]


def time_orders(model: Model) -> list[int]:
    """The highest derivative in time of each field. That of a fractional one is the whole number above it."""
    orders = [0] * len(model.fields)
    for term in (*model.equations, *(term for term in model.conditions if term.group == "boundary")):
        for jet in jets_in(instantaneous(model, term.residual)) if model.time is not None else ():
            orders[jet.field] = max(orders[jet.field], jet.orders[model.time or 0])
    return orders


def history_of(context: Context, jet: Jet) -> sympy.Expr:
    """What a derivative of a field with a history is before the start."""
    history, symbols = context.fields[jet.field].history, [c.symbol for c in context.coordinates]
    assert history is not None
    expr = history.value
    for axis, order in enumerate(jet.orders):
        for _ in range(order):
            expr = total_derivative(expr, axis, symbols)
    return substitute(expr, {symbols[axis]: rounded(value) for axis, value in jet.pinned}.get)


def with_histories(context: Context, expr: sympy.Expr) -> sympy.Expr:
    """The expression in which each field with a history is that history before the start."""

    def rule(node: sympy.Basic) -> sympy.Basic | None:
        jet = jet_of(node) if node.is_Symbol else None
        if not jet or not (history := context.fields[jet.field].history) or context.time in dict(jet.pinned):
            return None
        before = compare(context.coordinates[context.time or 0].symbol, "<", rounded(history.start))
        return choose([(history_of(context, jet), before), (node, S.true)])

    return substitute(expr, rule)


def affine(expr: sympy.Expr) -> tuple[sympy.Symbol, float, float] | None:
    """The symbol, the slope and the offset of an expression that is linear in its only symbol."""
    if len(facts(expr).symbols) != 1 or facts(expr).switches:
        return None
    (symbol,) = facts(expr).symbols
    slope = partial_derivative(expr, symbol)
    if not is_constant(slope) or slope == 0 or not is_constant(offset := substitute(expr, {symbol: S.Zero}.get)):
        return None
    return symbol, value_of(slope), value_of(offset)
