"""Whether an expression is continuous across its switches, as `1 if h >= 0 else exp(h)` is."""

from collections.abc import Collection, Sequence

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import Error
from symbolic_pinn.symbolic.expr.algebra import is_constant, substitute
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import Impulse, Inside, Moved, Over, Slope, facts, has
from symbolic_pinn.symbolic.expr.operations import OPERATIONS
from symbolic_pinn.symbolic.expr.program import Program

_AGREE = 1e-12  # relative: the two sides differ by rounding alone
_SAMPLES = 16
_MOST_SWITCHES = 32  # each is tried against the whole expression
_NOT_ANALYTIC = (*(each.node for each in OPERATIONS.values() if each.levels), Call, Inside, Impulse, Over, Slope, Moved)


def is_continuous(expr: sympy.Expr, switches: Collection[sympy.Basic]) -> bool:
    """True only if that is shown: on each switch, the formulas of its two sides must agree."""
    levels = {switch: _level(switch) for switch in facts(expr).switches}
    if len(switches) > _MOST_SWITCHES or any(levels[switch] is None for switch in switches):
        return False
    try:
        return all(_agrees(expr, level, levels) for level in {levels[switch] for switch in switches})
    except Error:  # a side has no value there
        return False


def _level(switch: sympy.Basic) -> sympy.Expr | None:
    if isinstance(switch, sympy.Heaviside | sympy.sign):
        return switch.args[0]
    return switch.lhs - switch.rhs if hasattr(switch, "lts") else None


def _agrees(expr: sympy.Expr, level: sympy.Expr, levels: dict[sympy.Basic, sympy.Expr | None]) -> bool:
    if (root := _root(level)) is None:
        return False
    same = {switch: 1 if own == level else -1 for switch, own in levels.items() if own in (level, -level)}
    sides = [substitute(expr, {s: _value(s, side * sign) for s, sign in same.items()}.get) for side in (-1, 1)]

    def on_switch(node: sympy.Basic) -> sympy.Basic | None:
        if node.is_Pow and not is_constant(node.exp) and substitute(node.base, on_switch) == 0:
            return S.Zero  # an exponent that is fitted, as van Genuchten's is, must be positive to have a value here
        return root.get(node)

    return _equal([substitute(side, on_switch) for side in sides])


def _value(switch: sympy.Basic, sign: int) -> sympy.Basic:
    """On the side where its level has this sign."""
    if switch.is_Relational:
        return S(isinstance(switch, sympy.Gt | sympy.Ge) == (sign > 0))
    return S(sign if isinstance(switch, sympy.sign) else int(sign > 0))


def _root(level: sympy.Expr) -> dict[sympy.Expr, sympy.Expr] | None:
    """A symbol or a subexpression in which the level is linear, and its value where the level is 0."""
    cores = [term.as_coeff_Mul()[1] for term in sympy.Add.make_args(level) if not is_constant(term)]
    for part in (*sorted(facts(level).symbols, key=str), *cores):
        stand_in = sympy.Dummy(real=True)
        linear = substitute(level, {part: stand_in}.get)
        slope = partial_derivative(linear, stand_in)
        if slope != 0 and stand_in not in facts(slope).symbols and not facts(linear).switches:
            return {part: -substitute(linear, {stand_in: S.Zero}.get) / slope}
    return None


def _equal(sides: Sequence[sympy.Expr]) -> bool:
    """The same term for term, or else analytic and the same at random points."""
    below, above = sides
    if (difference := below - above) == 0:
        return True
    terms = sympy.Add.make_args(difference)
    shared = set.intersection(*(set(sympy.Mul.make_args(term)) for term in terms))
    terms = tuple(term / sympy.Mul(*shared) for term in terms) if len(terms) > 1 else terms
    if any(has(term, *_NOT_ANALYTIC) for term in terms):
        return False
    sizes = [side for side in sides if is_constant(difference) and is_constant(side)]
    program, rng = Program([*terms, *sizes]), np.random.default_rng(0)
    found = np.array(
        np.broadcast_arrays(*program({symbol: rng.uniform(0.5, 1, _SAMPLES) for symbol in program.inputs}))
    )
    return bool((np.abs(found[: len(terms)].sum(axis=0)) <= _AGREE * np.abs(found).sum(axis=0)).all())
