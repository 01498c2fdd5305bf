"""Checks that places and readings agree with the domain."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError, DataError, Error, IllPosedError
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.checks.missing import location
from symbolic_pinn.symbolic.model import Model, Term
from symbolic_pinn.symbolic.passes.pullback import pulled_back
from symbolic_pinn.symbolic.passes.thin_start import first_width
from symbolic_pinn.symbolic.probing import Probe

_ROUNDED = 1e-6  # files hold few digits, so a reading on the boundary may be written just beyond it


def undeclared_domain(model: Model) -> Iterator[Error]:
    """An error if a coordinate has no range."""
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
    """An error for each place that selects no point."""
    model = probe.model
    for term in (*model.equations, *model.conditions):
        if not len(probe.sites(term.place)):
            yield _empty(model, term)
    for entry in model.integrals:
        if not len(probe.sites(entry.place)):
            yield IllPosedError(f"an integral is taken over nothing: `{entry.place.text}` selects no point")


def stray_ends(model: Model) -> Iterator[Error]:
    """Moving ends that start the wrong way round, and terms that the coordinate map cannot carry."""
    for axis, c in enumerate(model.coordinates):
        if (first_width(model, axis) or 0.0) < -1e-12:
            yield IllPosedError(f"the ends of {c.name} cross at the start", c.span, "put the lower end first")
    if any(c.moving for c in model.coordinates):
        try:
            pulled_back(replace(model, regions=()))
        except CompileError as error:
            yield error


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


def without_stray_readings(model: Model) -> Model:
    """The model of a prediction, whose domain may have left readings behind."""
    inside = [places.contains(model, each.points, _ROUNDED) for each in model.observations]
    if all(rows.all() for rows in inside):
        return model
    kept = (each.take(rows) for each, rows in zip(model.observations, inside, strict=True) if rows.any())
    return replace(model, observations=tuple(kept))


def stray_readings(model: Model) -> Iterator[Error]:
    """An error for each data line that is empty or has readings outside the domain."""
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
