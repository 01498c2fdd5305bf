"""Finding the sums of derivatives, such as a Laplacian, that expressions use only as a whole."""

import math
from collections import defaultdict
from collections.abc import Sequence

import sympy

from symbolic_pinn.networks.channels import Channel, derivative_of, lower_derivatives, single
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.nodes import facts

# For each symbol, its coefficient: a sum of numbers times products of other factors.
_Form = dict[sympy.Symbol, dict[tuple[sympy.Basic, ...], float]]


class _LinearForms:
    """Reads the coefficients of some symbols, and notes which of them also enter in other ways."""

    def __init__(self, symbols: frozenset[sympy.Symbol]) -> None:
        self.symbols = symbols
        self.tangled: set[sympy.Symbol] = set()
        self._known: dict[sympy.Basic, _Form] = {}

    def of(self, expr: sympy.Basic) -> _Form:
        if expr not in self._known:
            self._known[expr] = self._read(expr)
        return self._known[expr]

    def _read(self, expr: sympy.Basic) -> _Form:
        if expr in self.symbols:
            return {expr: {(): 1.0}}
        holders = [part for part in expr.args if not self.symbols.isdisjoint(facts(part).symbols)]
        if expr.is_Add:
            total: _Form = defaultdict(lambda: defaultdict(float))
            for part in holders:
                for symbol, coefficient in self.of(part).items():
                    for factors, number in coefficient.items():
                        total[symbol][factors] += number
            return total
        if expr.is_Mul and len(holders) == 1:
            others = [part for part in expr.args if part is not holders[0]]
            scale = math.prod(float(part) for part in others if part.is_Number or part.is_NumberSymbol)
            extra = tuple(part for part in others if not (part.is_Number or part.is_NumberSymbol))
            return {
                symbol: {(*factors, *extra): number * scale for factors, number in coefficient.items()}
                for symbol, coefficient in self.of(holders[0]).items()
            }
        self.tangled |= self.symbols & facts(expr).symbols
        return {}


def _groups(exprs: Sequence[sympy.Expr], tops: Sequence[Jet]) -> list[dict[Jet, float]]:
    """Derivatives of one field whose coefficients are in the same ratio everywhere, with those ratios."""
    forms = _LinearForms(frozenset(jet.symbol for jet in tops))
    found = [forms.of(expr) for expr in exprs]
    groups: dict[object, dict[Jet, float]] = defaultdict(dict)
    for jet in tops:
        symbol = jet.symbol
        entries = {(i, key): n for i, form in enumerate(found) for key, n in form.get(symbol, {}).items()}
        pivot = next(iter(entries.values()), 0.0)
        if symbol in forms.tangled or not 0 < abs(pivot) < math.inf:
            groups[jet][jet] = 1.0
        else:
            shape = frozenset((key, f"{number / pivot:.14e}") for key, number in entries.items())
            groups[jet.field, shape][jet] = pivot
    return list(groups.values())


def collapse(exprs: Sequence[sympy.Expr], jets: Sequence[Jet]) -> tuple[list[sympy.Expr], dict[Jet, Channel]]:
    """Equal expressions in which one derivative stands for each such sum, and the channel to read for each left."""
    channels = {jet: single(derivative_of(jet.orders)) for jet in jets}
    needed = {(), *(lower for jet in jets for lower in lower_derivatives(derivative_of(jet.orders)))}
    tops = [jet for jet in jets if derivative_of(jet.orders) not in needed]
    merged: dict[Jet, Channel] = {}
    for group in _groups(exprs, tops) if len(tops) > 1 else ():
        largest = max(group, key=lambda jet: abs(group[jet]))
        merged[largest] = tuple(sorted((derivative_of(jet.orders), n / group[largest]) for jet, n in group.items()))
    # Fields share their channels, so different sums for different fields can cost more than they save.
    if not merged or len(set(merged.values())) >= len({jet.orders for jet in tops}):
        return list(exprs), channels
    absorbed = {jet.symbol: sympy.S.Zero for jet in tops if jet not in merged}
    kept = {jet: merged.get(jet, channel) for jet, channel in channels.items() if jet.symbol not in absorbed}
    return [expr.xreplace(absorbed) for expr in exprs], kept
