"""Checks that places, readings and tables agree with the domain."""

from collections.abc import Iterator

import numpy as np
import sympy

from symbolic_pinn.errors import DataError, Error, IllPosedError, Span
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.atoms import Call, jets_in
from symbolic_pinn.symbolic.model import Model, Place, Table, Term
from symbolic_pinn.symbolic.posedness_gaps import location
from symbolic_pinn.symbolic.probing import Probe, Sites
from symbolic_pinn.symbolic.program import Program

_SLACK = 1e-9
_ROUNDED = 1e-6  # files hold few digits, so a reading on the boundary may be written just beyond it


def undeclared_domain(model: Model) -> Iterator[Error]:
    span = model.equations[0].span if model.equations else None
    if not model.coordinates:
        yield IllPosedError("the problem has no coordinates", span, "add a line such as `x in [0, 1]`")
    elif names := [c.name for c in model.coordinates if np.isnan(c.low)]:
        yield IllPosedError(
            f"the domain is not declared: nothing gives the range of {', '.join(names)}",
            span,
            f"add a line such as `{names[0]} in [0, 1]`" + " for each" * (len(names) > 1),
        )


def stray_places(probe: Probe) -> Iterator[Error]:
    model = probe.model
    for term in (*model.equations, *model.conditions):
        pins = [*term.place.pinned, *(pin for jet in jets_in(term.residual) for pin in jet.pinned)]
        if outside := [error for axis, value in pins if (error := _beyond(model, axis, value, term.span))]:
            yield outside[0]
        elif not len(probe.sites(term.place)):
            yield _empty(model, term)
    for load in model.loads:
        if load.position.is_number and (error := _beyond(model, load.axis, float(load.position), load.span)):
            yield error
    for entry in model.integrals:
        if not len(probe.sites(entry.place)):
            yield IllPosedError(f"an integral is taken over nothing: `{entry.place.text}` selects no point")


def _beyond(model: Model, axis: int, value: float, span: Span | None) -> Error | None:
    c = model.coordinates[axis]
    if abs(value - np.clip(value, c.low, c.high)) <= _SLACK * (c.high - c.low):
        return None
    return IllPosedError(
        f"{c.name} = {value:.10g} is outside the domain, where {c.name} runs from {c.low:.10g} to {c.high:.10g}",
        span,
        f"move the place, or widen the range of {c.name}",
    )


def _empty(model: Model, term: Term) -> Error:
    place = term.place
    if place.boundary and all(model.coordinates[axis].periodic for axis in model.space):
        why = "periodic faces are not boundary" if model.space else "time has no boundary"
        return IllPosedError(f"the domain has no boundary: {why}", term.span, "remove the line, or place it with `at`")
    if place.without:
        cause = "`elsewhere` selects nothing: other conditions cover the whole boundary"
    elif place.where != sympy.true:
        cause = "the place selects nothing: its `where` holds at none of its points"
    elif place.on is not None:
        cause = "the place selects nothing: the shape contributes no part of the boundary"
    else:
        cause = "the place selects nothing: it lies outside the domain's shape"
    return IllPosedError(cause, term.span, "correct the place, or remove the line")


def stray_readings(model: Model) -> Iterator[Error]:
    for observation in model.observations:
        points, origin = observation.points, observation.origin or "the data"
        if not len(points):
            yield DataError(f"{origin} has no readings of {observation.label}: all are missing", observation.span)
        elif (outside := ~places.contains(model, points, _ROUNDED)).any():
            point = points[outside.argmax()]
            axes = np.flatnonzero((point < model.low) | (point > model.high)).tolist()
            ranges = ", ".join(
                f"{c.name} in [{c.low:.6g}, {c.high:.6g}]" for c in map(model.coordinates.__getitem__, axes)
            )
            yield DataError(
                f"{outside.sum()} of {len(points)} readings in {origin} lie outside the domain, "
                f"the first at {location(model, point, axes or model.space)}" + f" ({ranges})" * bool(axes),
                observation.span,
                "check the units of the coordinates, widen the domain, or remove those rows",
            )


def short_tables(probe: Probe) -> Iterator[Error]:
    """A table of the coordinates must cover every place where it is used."""
    model = probe.model
    if not any(isinstance(function, Table) for function in model.functions):
        return
    uses = [(term.residual, _with_ends(probe, term.place)) for term in (*model.equations, *model.conditions)]
    uses += [(entry.integrand, _with_ends(probe, entry.place)) for entry in model.integrals]
    uses += [(observation.expr, Sites(model, observation.points)) for observation in model.observations]
    for expr, sites in uses:
        for call, guard in _guarded_calls(expr, sympy.true):
            table, argument = model.functions[call.index], call.arguments[0]
            if isinstance(table, Table) and argument.free_symbols | guard.free_symbols <= sites.values.keys():
                values, used = probe.run(Program([argument, guard]), sites)
                yield from _extrapolation(table, values[(used > 0) & np.isfinite(values)])


def _guarded_calls(expr: sympy.Basic, guard: sympy.Basic) -> Iterator[tuple[Call, sympy.Basic]]:
    """Each call, with the test under which its branch is taken."""
    if isinstance(expr, Call):
        yield expr, guard
    if isinstance(expr, sympy.Piecewise):
        for value, test in expr.args:
            yield from _guarded_calls(value, guard & test)
            guard = guard & ~test
    elif expr.has(Call):
        for child in expr.args:
            yield from _guarded_calls(child, guard)


def _with_ends(probe: Probe, place: Place) -> Sites:
    """A place's samples, and their copies at the ends of each axis, which samples never quite reach."""
    model, points = probe.model, probe.sites(place).points
    moved = []
    for axis, coordinate in enumerate(model.coordinates):
        for end in (coordinate.low, coordinate.high):
            moved.append(np.where(np.arange(points.shape[1]) == axis, end, points[:8]))
    ends = np.concatenate(moved)
    return Sites(
        model, np.concatenate([points, ends[places.contains(model, ends) & places.selects(model, place, ends)]])
    )


def _extrapolation(table: Table, needed: np.ndarray) -> Iterator[Error]:
    first, last = table.knots[0], table.knots[-1]
    slack = _ROUNDED * (last - first)
    if len(needed) and (needed.min() < first - slack or needed.max() > last + slack):
        yield DataError(
            f"the table {table.name} runs from {first:.6g} to {last:.6g}, but is needed from {needed.min():.6g} "
            f"to {needed.max():.6g}, and a table does not extrapolate",
            table.span,
            "check the units of its first column, add rows, or narrow the domain",
        )
