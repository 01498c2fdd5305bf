"""The magnitudes of unknowns: each is taken to make its term as large as the others in the same sum."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.atoms import jet_of, jets_in
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.probing import Sites
from symbolic_pinn.symbolic.scaling.state import Linearized, StandIn


class TermBalance(NamedTuple):
    """`part` holds the unknowns `symbols`, and is to be as large as `rest`."""

    symbols: frozenset[sympy.Symbol]
    part: sympy.Expr
    rest: sympy.Expr


def settle_unknowns(state: StandIn, terms: Sequence[Linearized]) -> bool:
    """Gives magnitudes to the unknowns that can have them now, and says whether there were any.

    Several unknowns in one term, as in (k1 + k2)*y, are taken to be equal, but only once no other way is left.
    """
    balances = [(balance, term.sites) for term in terms for balance in _balances(state, term.expr)]
    for tied in (False, True):
        found: dict[sympy.Symbol, list[float]] = {}
        for balance, sites in balances:
            if (len(balance.symbols) > 1) == tied and (logarithm := _solve(state, balance, sites)) is not None:
                for symbol in balance.symbols:
                    found.setdefault(symbol, []).append(logarithm)
        if found:
            state.unknowns |= {symbol: math.exp(np.mean(logs)) for symbol, logs in found.items()}
            return True
    return False


def _balances(state: StandIn, expr: sympy.Basic) -> Iterator[TermBalance]:
    """The innermost balances, so that the b of a*(1 + b*u) is settled before its a."""
    if expr.is_Atom or not (symbols := state.unsettled(expr)):
        return
    inner = [balance for child in expr.args for balance in _balances(state, child)]
    yield from inner
    claimed = {symbol for balance in inner for symbol in balance.symbols}
    if expr.is_Add or expr.is_Relational:
        groups: dict[frozenset[sympy.Symbol], list[sympy.Expr]] = {}
        for child in expr.args:
            if all(state.scale[jet.field] or state.shift[jet.field] for jet in jets_in(child)):
                groups.setdefault(frozenset(state.unsettled(child)), []).append(child)
        rest = groups.pop(frozenset(), [])
        if state.model.spectrum:  # low modes avoid a high potential
            rest = [part for part in rest if any(any(jet.orders) for jet in jets_in(part))] or rest
        for held, parts in groups.items():
            if rest and not held & claimed:
                yield TermBalance(held, sympy.Add(*parts), sympy.Add(*rest))
    elif not symbols & claimed and (pure := _dimensionless(expr)) is not None and state.unsettled(pure):
        yield TermBalance(frozenset(state.unsettled(pure)), pure, sympy.S.One)


def _dimensionless(expr: sympy.Basic) -> sympy.Expr | None:
    """An exponent, or the argument of a function such as exp or sin: a pure number, presumably near 1."""
    if expr.is_Pow:
        return expr.exp
    scale_free = (sympy.Abs, sympy.log, sympy.sign)
    single = isinstance(expr, sympy.Function) and len(expr.args) == 1 and not isinstance(expr, scale_free)
    return expr.args[0] if single else None


def _solve(state: StandIn, balance: TermBalance, sites: Sites) -> float | None:
    """The logarithm of the unknowns' value, supposing that the part is a power of it."""
    program = Program([balance.part, balance.rest])
    given = _steepened(state, state.values(program, sites), sites)
    (part, rest), (doubled, _) = (
        np.abs(state.probe.run(program, sites, given | dict.fromkeys(balance.symbols, np.float64(value))))
        for value in (1.0, 2.0)
    )
    usable = np.isfinite(part + rest + doubled)
    part, rest, doubled = (float(row[usable].sum()) for row in (part, rest, doubled))
    if not (part and rest and doubled) or abs(power := math.log2(doubled / part)) < 0.1:
        return None
    return float(np.clip((math.log(rest) - math.log(part)) / power, -200, 200))


def _steepened(state: StandIn, given: dict, sites: Sites) -> dict:
    """Along a radius that spans decades, a field varies over the radius itself rather than over the domain."""
    low, high = state.probe.low, state.probe.high
    for axis in np.flatnonzero((low > 0) & (high > 100 * low)):
        for symbol in given:
            if (jet := jet_of(symbol)) and axis != state.model.time:
                steepness = np.maximum(1, 1 / (sites.points[:, axis] * state.rates[jet.field, axis]))
                given[symbol] = given[symbol] * steepness ** jet.orders[axis]
    return given
