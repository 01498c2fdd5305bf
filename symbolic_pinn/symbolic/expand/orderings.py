"""Bounds that are other unknowns, as in `unknown ka > ke`."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.model import Unknown


def dependency_order(unknowns: Sequence[Unknown]) -> list[str]:
    """The names that take part in an ordering, each after the unknowns that bound it."""
    graph = {u.name: [name for name in (u.above, u.below) if name] for u in unknowns if u.above or u.below}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        names = error.args[1][1:]
        span = next(unknown.span for unknown in unknowns if unknown.name == names[0])
        cause = f"`{names[0]}` is its own bound" if len(names) == 1 else f"{' and '.join(names)} bound one another"
        raise CompileError(cause, span, "state each ordering once, as in `unknown ka > ke`") from None


def with_implied_bounds(unknowns: Sequence[Unknown]) -> tuple[Unknown, ...]:
    """Where a < b, b inherits the lower bound of a, and a the upper bound of b."""
    if not (order := dependency_order(unknowns)):
        return tuple(unknowns)
    found = {unknown.name: unknown for unknown in unknowns}
    pairs = [(u.above, u.name) for u in unknowns if u.above] + [(u.name, u.below) for u in unknowns if u.below]
    for lower, upper in pairs * len(order):
        found[upper] = replace(found[upper], low=max(found[lower].low, found[upper].low))
        found[lower] = replace(found[lower], high=min(found[lower].high, found[upper].high))
    for names in pairs:
        small, large = (found[name] for name in names)
        guesses = [u.guess for u in (small, large) if u.guess is not None]
        span = (large if large.above == small.name else small).span
        if not (small.low < small.high and large.low < large.high):
            raise CompileError(f"the bounds leave no room for {small.name} < {large.name}", span, "change one of them")
        if guesses != sorted(guesses) or any(
            u.guess is not None and not u.low <= u.guess <= u.high for u in (small, large)
        ):
            raise CompileError(f"the guesses do not keep {small.name} < {large.name}", span, "change one of them")
    return tuple(found.values())
