"""Compiling a problem with parameters.

A parameter is a symbol wherever it can be. One that stands where only a number can, as in a shape, is compiled once
for each of its listed values. These variants are then joined into one model for the loss.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import sympy
from sympy import S

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError, Error, UsageError
from symbolic_pinn.symbolic.expr.algebra import choose, compare, logic, rounded
from symbolic_pinn.symbolic.families import rules
from symbolic_pinn.symbolic.families.members import Members
from symbolic_pinn.symbolic.families.points import combinations, described
from symbolic_pinn.symbolic.families.rewriting import parts
from symbolic_pinn.symbolic.model import Context, Coordinate, Model, Quantity, Term
from symbolic_pinn.symbolic.resolve.names import Names

Compile = Callable[[Names], Model]

_GEOMETRY = ("coordinates", "shape", "regions")  # what `places` reads from each variant
_SAME = ("source", "functions", "unknowns")


class _Differ(Exception):
    """The variants differ in more than expressions."""


def compile_family(names: Names, parameters: Sequence[Coordinate], compiled: Compile) -> Model:
    try:
        variants = _variants(names, [c for c in parameters if c.values], compiled)
    except CompileError as error:
        raise _advised(error, names, parameters, compiled) from None
    order = tuple(sorted(names.coordinates, key=names.parameters.__contains__))
    last = [compiled(replace(each.scope.names, coordinates=order)) for each in variants if order != names.coordinates]
    model = _joined(variants) if variants[0].fixed else variants[0]
    return replace(model, members=Members(last or variants))


def _advised(error: CompileError, names: Names, parameters: Sequence[Coordinate], compiled: Compile) -> CompileError:
    """The error with a better fix, if it goes away once a continuous parameter is a number."""
    listed = {c.name: c.middle for c in parameters if c.values}
    for c in (c for c in parameters if not c.values):
        with suppress(Error):
            rules.check(compiled(replace(names, fixed={**listed, c.name: c.middle})), readings=False)
            fix = f"a range cannot stand here; list the values, as in `parameter {c.name} in {{{c.low:g}, {c.high:g}}}`"
            return CompileError(error.cause, error.span, fix)
    return error


def _variants(names: Names, listed: list[Coordinate], compiled: Compile) -> list[Model]:
    """The models with as few parameters written as numbers as will do: none, one, or all that are listed."""
    failure: Error | None = None
    for fixed in [[], *([c] for c in listed), *[listed] * (len(listed) > 1)]:
        found: list[Model] = []
        for values in combinations(fixed):
            try:
                found.append(compiled(replace(names, fixed={c.name: v for c, v in zip(fixed, values, strict=True)})))
                rules.check(found[-1])
            except Error as error:
                if not fixed and not isinstance(error, CompileError):
                    raise
                own = bool(found) and values != combinations(fixed)[0]
                cause = f"for {described(fixed, values)}: " * own + error.cause
                failure = type(error)(cause, error.span, error.fix)
                break
            cause, fix = "too many values each need a geometry of their own", "solve them in several runs"
            limits.enforce(math.prod(len(c.values) for c in fixed), limits.VARIANTS, cause, fix)
        else:
            return found
    assert failure is not None
    raise failure


def _joined(variants: Sequence[Model]) -> Model:
    """One model over all the variants. `unjoined` names what it could take from the first alone."""
    first, tests = variants[0], [_test(each) for each in variants]
    joined, unjoined = dict[str, Any](), []
    for name in parts(first).keys() - {*_GEOMETRY, *_SAME}:
        items = [getattr(each, name) for each in variants]
        try:
            joined[name] = (_terms if name in ("equations", "conditions") else _choice)(items, tests)
        except _Differ:
            unjoined.append(name)
    coordinates = tuple(
        replace(same[0], low=min(c.low for c in same), high=max(c.high for c in same))
        for same in zip(*(each.coordinates for each in variants), strict=True)
    )
    if any(c.periodic and c != own for each in variants for c, own in zip(coordinates, each.coordinates, strict=True)):
        unjoined.append("periods")
    if len({len(each.regions) for each in variants}) > 1:
        unjoined.append("materials")
    shapes: list[Any] = list(dict.fromkeys(each.shape for each in variants))
    shape = None if None in shapes else reduce(lambda a, b: a + b, shapes) if len(shapes) <= limits.MATERIALS else None
    own: dict[str, Any] = {"variants": tuple(variants), "fixed": (), "unjoined": tuple(sorted(unjoined))}
    return replace(first, **(joined | own), coordinates=coordinates, shape=shape)


def joined_quantity(context: Context, quantity: Quantity) -> Quantity:
    """One quantity for all the variants, as the loss needs it."""
    if not quantity.variants:
        return quantity
    tests = [_test(each) for each in context.variants]
    try:
        joined = {
            name: _choice([getattr(q, name) for q in quantity.variants], tests) for name in ("components", "integrals")
        }
    except _Differ:
        cause = "this expression names a place that moves with a parameter, which a loss cannot follow"
        raise UsageError(cause, fix="evaluate it on the result of solve(), or compile for one value") from None
    return replace(quantity, **joined, variants=())


def _test(variant: Context) -> sympy.Basic:
    return logic(sympy.And, *(compare(variant.coordinates[a].symbol, "==", rounded(v)) for a, v in variant.fixed))


def _terms(lists: Sequence[Sequence[Term]], tests: Sequence[sympy.Basic]) -> tuple[Term, ...]:
    """A line whose place is the same in all variants stays one line. Any other holds for its own variant only."""
    lines: dict[Any, list[list[Term]]] = {}
    for index, terms in enumerate(lists):
        for term in terms:
            lines.setdefault(term.span, [[] for _ in lists])[index].append(term)
    joined: list[Term] = []
    for versions in lines.values():
        try:
            joined += _choice([tuple(terms) for terms in versions], tests)
        except _Differ:
            for terms, test in zip(versions, tests, strict=True):
                live = [term for term in terms if term.place.where is not S.false]
                joined += [
                    replace(t, place=replace(t.place, where=logic(sympy.And, t.place.where, test))) for t in live
                ]
    return tuple(joined)


def _choice(items: Sequence[Any], tests: Sequence[sympy.Basic]) -> Any:
    """One item in which each expression that differs is a choice among the variants."""
    first = items[0]
    if any(type(item) is not type(first) for item in items) and not all(isinstance(i, sympy.Expr) for i in items):
        raise _Differ
    if isinstance(first, sympy.Expr):
        return choose(list(zip(items, [*tests[:-1], S.true], strict=True)))
    if isinstance(first, tuple) and all(len(item) == len(first) for item in items):
        return getattr(first, "_make", tuple)(_choice(same, tests) for same in zip(*items, strict=True))
    if names := parts(first):
        return dataclasses.replace(first, **{n: _choice([getattr(item, n) for item in items], tests) for n in names})
    same = np.array_equal if isinstance(first, np.ndarray) else lambda a, b: a == b or (a != a and b != b)
    if all(same(item, first) for item in items):
        return first
    raise _Differ
