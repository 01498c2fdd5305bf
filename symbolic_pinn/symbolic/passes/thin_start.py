"""Moving intervals that start from no thickness, where the coordinate map is singular."""

from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Model, Place, Term
from symbolic_pinn.symbolic.probing import Probe


def initial_value(model: Model, symbol: sympy.Symbol) -> float | None:
    """The number that a condition of its own gives a field at the start."""
    for term in model.conditions:
        own = term.group == "initial" and term.residual.free_symbols == {symbol}
        if own and (slope := partial_derivative(term.residual, symbol)).is_number:
            return float(-term.residual.xreplace({symbol: 0}) / slope)
    return None


def first_width(model: Model, axis: int) -> float | None:
    """The width of a moving interval at the start, in windows, where the text gives it."""
    c, time = model.coordinates[axis], model.time
    if time in (None, axis) or c.infinite or not c.moving:
        return None
    low, high = (rounded(at) if end is None else end for at, end in zip((c.low, c.high), c.ends, strict=True))
    given = {jet.symbol: initial_value(model, jet.symbol) for jet in jets(high - low)}
    if None in given.values() or (high - low).has(*(unknown.symbol for unknown in model.unknowns)):
        return None
    probe = Probe(model)
    start = probe.sites(Place(((time, model.coordinates[time].low),)))
    widths = probe.run(Program([high - low]), start, {symbol: np.float64(at) for symbol, at in given.items()})
    return float(widths.min() / (c.high - c.low))


def thin_axes(model: Model) -> list[int]:
    widths = (first_width(model, axis) for axis in range(len(model.coordinates)))
    return [axis for axis, width in enumerate(widths) if width is not None and abs(width) < 1e-12]


def with_thin_start(model: Model, reference: Model) -> Model:
    """The reference problem, with each field of a layer that has no thickness yet starting from its end values.

    What the text gives it there holds at no point, and a clash with the ends would only cost steps.
    """
    conditions = list(reference.conditions)
    for axis in (axis for axis, c in enumerate(model.coordinates) if c.gap):
        for index, term in enumerate(conditions):
            own = jets(term.residual)
            plain = term.group == "initial" and len(own) == 1 and not any(own[0].orders)
            if plain and (profile := _profile(reference, axis, own[0])) is not None:
                conditions[index] = replace(term, residual=own[0].symbol - profile)
    return replace(reference, conditions=tuple(conditions))


def _profile(reference: Model, axis: int, jet: Jet) -> sympy.Expr | None:
    """The straight line between the values that the conditions give a field at the ends."""
    c = reference.coordinates[axis]
    values = [_end_value(reference, (axis, end), jet) for end in (c.low, c.high)]
    known = [value for value in values if value is not None]
    if axis not in reference.fields[jet.field].axes or not known:
        return None
    return known[0] + (known[-1] - known[0]) * (c.symbol - rounded(c.low)) / rounded(c.high - c.low)


def _end_value(reference: Model, pin: tuple[int, float], jet: Jet) -> sympy.Expr | None:
    def gives(term: Term) -> bool:
        there = term.group == "boundary" and (term.place.pinned == (pin,) or term.place == Place(boundary=True))
        return there and jets(term.residual) == [jet] and partial_derivative(term.residual, jet.symbol).is_number

    term = next(filter(gives, reference.conditions), None)
    if term is None:
        return None
    there = {jet.symbol: sympy.S.Zero, reference.coordinates[pin[0]].symbol: rounded(pin[1])}
    return -term.residual.xreplace(there) / partial_derivative(term.residual, jet.symbol)
