"""Which equation governs which field, and which fields must be solved together."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.atoms import Jet, integral, jets_in
from symbolic_pinn.symbolic.model import Context, Term, Unknown, UnknownFunction

Sought = Unknown | UnknownFunction


@dataclass(frozen=True)
class CoupledSystem:
    """Fields that depend on one another, each with its equation. `reach` adds the fields that they drive."""

    fields: tuple[int, ...]
    equations: tuple[Term, ...]
    reach: frozenset[int]


def sought(model: Context) -> list[Sought]:
    """Everything that is to be fitted."""
    return [*model.unknowns, *(f for f in model.functions if isinstance(f, UnknownFunction))]


def with_integrands(model: Context, expr: sympy.Expr) -> list[sympy.Expr]:
    """The expression, and the integrands and limits of the integrals in it."""
    used = [part for i, entry in enumerate(model.integrals) if expr.has(integral(i)) for part in entry.parts]
    return [expr, *(part for integrand in used for part in with_integrands(model, integrand))]


def all_jets(model: Context, expr: sympy.Expr) -> list[Jet]:
    """The derivatives that an expression uses, inside its integrals too."""
    return jets_in(*with_integrands(model, expr))


def fields_in(model: Context, expr: sympy.Expr) -> set[int]:
    """The indices of the fields that an expression uses, inside its integrals too."""
    return {jet.field for jet in all_jets(model, expr)}


def by_field(model: Context, terms: Sequence[Term]) -> list[list[Term]]:
    """For each field, the terms that have it."""
    found: list[list[Term]] = [[] for _ in model.fields]
    for term in terms:
        for index in fields_in(model, term.residual):
            found[index].append(term)
    return found


def match(options: Sequence[Iterable[int]]) -> dict[int, int]:
    """A largest pairing of rows with their options, as {option: row}, by augmenting paths.

    Earlier rows and options are preferred. A row's options are read only as far as its first free one.
    """
    owner: dict[int, int] = {}
    for start in range(len(options)):
        pending, before = deque([start]), dict[int, int]()  # the row from which each option was reached
        held = {start: -1}  # the option that each row on a path gives up
        while pending:
            row = pending.popleft()
            if (free := next((option for option in options[row] if option not in owner), None)) is not None:
                while free >= 0:
                    owner[free], free = row, held[row]
                    row = before.get(free, row)
                break
            for option in options[row]:
                if option not in before:
                    before[option], held[owner[option]] = row, option
                    pending.append(owner[option])
    return owner


def governing(model: Context, equations: Sequence[Term]) -> dict[int, Term]:
    """The equation of each field that can have one of its own, preferring where it is differentiated in time."""

    def rank(jet: Jet) -> tuple[int, int]:
        return -(jet.orders[model.time] if model.time is not None else 0), -sum(jet.orders)

    options = [dict.fromkeys(j.field for j in sorted(all_jets(model, e.residual), key=rank)) for e in equations]
    return {field: equations[row] for field, row in sorted(match(options).items())}


def blocks(model: Context, governed: dict[int, Term]) -> list[CoupledSystem]:
    """The strongly connected groups of fields, each before those that it drives."""
    drives = np.eye(len(model.fields), dtype=bool)
    for field, equation in governed.items():
        drives[list(fields_in(model, equation.residual)), field] = True
    rows = np.packbits(drives, axis=1)
    for middle in range(len(drives)):  # Warshall's closure
        rows[np.flatnonzero(rows[:, middle // 8] & (128 >> middle % 8))] |= rows[middle]
    drives = np.unpackbits(rows, axis=1, count=len(drives)).astype(bool)
    mutual = drives & drives.T
    groups = [tuple(np.flatnonzero(mutual[f]).tolist()) for f in dict.fromkeys(mutual.argmax(axis=1)[list(governed)])]
    found = [
        CoupledSystem(group, tuple(governed[f] for f in group), frozenset(np.flatnonzero(drives[group[0]]).tolist()))
        for group in groups
    ]
    return sorted(found, key=lambda block: -len(block.reach))


def heaviest_pairing(weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The greatest total weight of a pairing of rows with columns, and a mask of the entries that are tight for it.

    This is the Hungarian method. With the orders of derivatives as weights the total is the system's order, and the
    tight entries make up its system Jacobian (Pryce, "A simple structural analysis method for DAEs", 2001).
    """
    size, best = len(weights), weights.argmax(axis=1)
    if len(set(best.tolist())) == size:  # no two rows compete
        return float(weights.max(axis=1).sum()), weights == weights.max(axis=1, keepdims=True)
    rows, columns, owner = weights.max(axis=1), np.zeros(size), np.full(size, -1)
    for start in range(size):
        slack, before, seen = np.full(size, np.inf), np.full(size, -1), np.zeros(size, dtype=bool)
        row, column = start, -1
        while row >= 0:
            gaps = rows[row] + columns - weights[row]
            closer = ~seen & (gaps < slack)
            slack[closer], before[closer] = gaps[closer], column
            column = int(np.where(seen, np.inf, slack).argmin())
            step = slack[column]
            rows[[start, *owner[seen]]] -= step
            columns[seen] += step
            slack[~seen] -= step
            seen[column], row = True, owner[column]
        while column >= 0:
            owner[column] = owner[before[column]] if before[column] >= 0 else start
            column = before[column]
    return float(rows.sum() + columns.sum()), rows[:, None] + columns == weights
