"""Jumps that unknowns move, as in `1 if t < T0 else 0`. Point by point, nothing changes with such an unknown."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import sympy

from symbolic_pinn.errors import UsageError
from symbolic_pinn.symbolic.expr.atoms import Call, Detached
from symbolic_pinn.symbolic.expr.continuity import is_continuous
from symbolic_pinn.symbolic.expr.nodes import facts, find, jets
from symbolic_pinn.symbolic.model import Context

_WIDTH = sympy.Rational(1, 20)  # of an unknown's size: wide enough that some of a few hundred points fall within it


def _jumping(context: Context, expr: sympy.Basic) -> list[sympy.Basic]:
    steps = {index for index, entry in enumerate(context.functions) if getattr(entry, "kind", None) == "step"}
    return [*(call for call in find(expr, Call) if call.index in steps), *facts(expr).switches]


def jumps_in(context: Context, expr: sympy.Basic) -> list[sympy.Basic]:
    """The nodes that jump at places which no field decides."""
    return [node for node in _jumping(context, expr) if not jets(node)]


def follows_fields(context: Context, expr: sympy.Basic, nonlocal_symbols: Collection[sympy.Symbol]) -> bool:
    """Whether an expression jumps at a place that the fields decide, and that every unknown therefore moves."""
    nodes = [
        node for node in _jumping(context, expr) if jets(node) or not facts(node).symbols.isdisjoint(nonlocal_symbols)
    ]
    return bool(nodes) and not (set(nodes) <= facts(expr).switches and is_continuous(expr, nodes))


def refuse_fitted_jumps(context: Context, exprs: Iterable[sympy.Basic]) -> None:
    """For the network solver, whose points and windows follow the jumps, and would hold them where they start."""
    symbols = {symbol for expr in exprs for node in jumps_in(context, expr) for symbol in node.free_symbols}
    for unknown in (unknown for unknown in context.unknowns if unknown.symbol in symbols):
        fix = 'pass method="spectral", or smooth the jump, as in `(1 + tanh((t - a)/width))/2`'
        raise UsageError(f"`{unknown.name}` moves a jump, which the network solver cannot fit", unknown.span, fix)


def with_jump_gradients(context: Context, expr: sympy.Expr, sizes: Mapping[sympy.Symbol, float]) -> sympy.Expr:
    """The same value, whose derivative by each unknown of `sizes` is a central difference across the jumps it moves.

    This is a straight-through estimator. For a mean of squares over points it tends to the true gradient, which is the
    difference of the squares on the two sides of the jump.
    """
    nodes = [node for node in jumps_in(context, expr) if node.free_symbols & sizes.keys()]
    held = {symbol: Detached(symbol) for symbol in sizes}

    def moved(shifts: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
        return expr.xreplace({node: node.xreplace({**held, **shifts}) for node in nodes})

    total = moved({})
    for symbol, size in sizes.items():
        if any(node.has(symbol) for node in nodes):
            step = _WIDTH * sympy.Max(abs(held[symbol]), sympy.Rational(size) / 10)
            rise = moved({symbol: held[symbol] + step}) - moved({symbol: held[symbol] - step})
            total += Detached(rise / (2 * step)) * (symbol - held[symbol])
    return total
