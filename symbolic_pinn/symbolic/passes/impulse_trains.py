"""Tables of impulses, such as doses, to one load for each row.

The equations hold one `delta` for the whole table, at a symbolic position and of a symbolic size, so that its jump is
derived once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy
from sympy import S

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError, DataError
from symbolic_pinn.symbolic.expand.scope import Scope, Train, located
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import rounded, substitute
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import Over, facts, has, jets
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.families.points import combinations, described
from symbolic_pinn.symbolic.model import Load, Term
from symbolic_pinn.symbolic.tables import listed_constants

_EDGE = 1e-9  # of a coordinate's extent

Impulses = tuple[np.ndarray, np.ndarray]  # positions and sizes


def expand_trains(
    scope: Scope, loads: Sequence[Load], continuous: Sequence[sympy.Expr], conditions: list[Term]
) -> tuple[list[Load], list[Term]]:
    """The loads, and the conditions with the impulses at the start taken into them."""
    if not scope.trains:
        return list(loads), conditions
    merged: dict[tuple[int, sympy.Expr], Load] = {}
    for load in loads:
        train = next((t for t in scope.trains if t.position in facts(load.position).symbols), None)
        with located(load.span):
            first, rest = _rows(scope, train, load) if train else (None, [load])
            if first:
                conditions = list(_after_impulse(scope, first, continuous, conditions))
        for one in rest:
            if other := merged.get(key := (one.axis, one.position)):
                one = replace(one, jumps=tuple(a + b for a, b in zip(other.jumps, one.jumps, strict=True)))
            merged[key] = one
    return list(merged.values()), conditions


def _rows(scope: Scope, train: Train, load: Load) -> tuple[Load | None, list[Load]]:
    """The load at the start, if any, and the later ones. The j-th of these is the j-th of each experiment."""
    c, fixed = scope.coordinates[load.axis], scope.names.fixed
    listed = [replace(p, values=(fixed[p.name],)) if p.name in fixed else p for p in train.listed]
    split = [_split(scope, train, load, key) for key in combinations(listed)]
    count = max(len(later[0]) for _, later in split)
    limits.enforce(count, limits.IMPULSES, f"`{train.name}` has too many impulses", "write it as a rate, with `step`")

    def number(what: str, numbers: list[float]) -> sympy.Expr:
        if len(set(numbers)) == 1:
            return rounded(numbers[0])
        scope.functions.append(listed_constants(f"{train.name}_{what}", listed, numbers, None))
        return atoms.Call.of(len(scope.functions) - 1, [scope.parameter_value(p.name) for p in listed])

    def nth(j: int, impulses: list[Impulses], absent: float) -> Load:
        positions = [float(at[j]) if j < len(at) else absent for at, _ in impulses]
        sizes = [float(size[j]) if j < len(size) else 0.0 for _, size in impulses]
        known = {train.position: number("position", positions), train.size: number("size", sizes)}
        position, *jumps = (substitute(expr, known.get) for expr in (load.position, *load.jumps))
        return replace(load, position=position, jumps=tuple(jumps))

    starts = [float(first[0][0]) for first, _ in split if len(first[0])]
    first = nth(0, [first for first, _ in split], starts[0]) if starts else None
    return first, [nth(j, [later for _, later in split], 2 * c.high - c.low) for j in range(count)]


def _split(scope: Scope, train: Train, load: Load, key: tuple[float, ...]) -> tuple[Impulses, Impulses]:
    """One experiment's impulse at the start, and those inside the domain."""
    c = scope.coordinates[load.axis]
    given, sizes = train.impulses.get(key, (np.empty(0), np.empty(0)))
    given, sizes = given[sizes != 0], sizes[sizes != 0]
    if facts(load.position).symbols != {train.position} or has(load.position, atoms.Call):
        return (given[:0], sizes[:0]), (given, sizes)
    at, slope = Program([load.position, partial_derivative(load.position, train.position)])({train.position: given})
    slack = _EDGE * (c.high - c.low)
    stray = at < c.low - slack if c.time else (at < c.low + slack) | (at > c.high - slack)
    if stray.any():
        whose = f" for {described(train.listed, key)}" * bool(key)
        cause = f"{train.path} has an impulse at {c.name} = {at[stray][0]:g}{whose}, "
        cause += f"before the start at {c.low:g}" if c.time else "on the edge of the domain or outside it"
        raise DataError(cause, fix="widen the domain, or leave that row out with `where`")
    first, last = at <= c.low + slack, abs(at - c.high) <= slack
    given = np.where(last, given + (c.high - 2 * slack - at) / slope, given)  # a reading at the end still follows it
    later = ~first & (at <= c.high + slack)
    return (given[first][:1], sizes[first].sum(keepdims=True)[: first.sum()]), (given[later], sizes[later])


def _after_impulse(scope: Scope, load: Load, continuous: Sequence[sympy.Expr], terms: list[Term]) -> Iterator[Term]:
    """The initial conditions state the values before the impulse, which are those after it less its jump."""
    along, before = {atoms.normal(load.axis): S.One}, {}
    for quantity, jump in zip(continuous, load.jumps, strict=True):
        if jump != 0:
            quantity = substitute(quantity, along.get)
            (jet, *others), slope = jets(quantity), partial_derivative(quantity, jets(quantity)[0].symbol)
            if others or jets(slope):
                raise _start_by_hand()
            before[jet] = jet.symbol - jump / slope
    jumping, rule = {(jet.field, jet.orders[load.axis]) for jet in before}, {j.symbol: e for j, e in before.items()}
    for term in terms:
        if (load.axis, scope.coordinates[load.axis].low) not in term.place.pinned:
            yield term
            continue
        read = {(jet.field, jet.orders[load.axis]) for jet in jets(term.residual) if jet not in before}
        if read & jumping or has(term.residual, Over):
            raise _start_by_hand()
        yield replace(term, residual=substitute(term.residual, rule.get))


def _start_by_hand() -> CompileError:
    fix = "leave that row out with `where`, and put its effect into the initial condition"
    return CompileError("cannot derive the state just after the impulse at the start", fix=fix)
