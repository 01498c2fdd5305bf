"""A place as written, to a `Place`; and the outward normal on a face."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.ends import real_position
from symbolic_pinn.symbolic.expand.faces import with_faces
from symbolic_pinn.symbolic.expand.parameters import listed_value
from symbolic_pinn.symbolic.expand.point_evaluation import Pins, end_pin
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.shapes import shape_value
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import compare, logic, substitute
from symbolic_pinn.symbolic.expr.nodes import Impulse, Over, Slope, facts, has
from symbolic_pinn.symbolic.model import Place
from symbolic_pinn.syntax import tree

_STEP = 1e-6  # of a coordinate's extent: far enough off a plane to tell which side the domain is on


def read_place(expand: Expand, node: tree.PlaceClause | None) -> Place:
    """`elsewhere` is read as the whole boundary: what it leaves out is known only once all conditions are."""
    if node is None:
        return Place()
    scope = expand.scope
    pins: dict[int, float] = {}
    boundary, on, experiments = node.elsewhere, None, []
    for site in node.sites:
        subject = site.subject
        if site.value is not None and (c := scope.parameter(subject.source)):
            if not c.values:
                fix = f"list its values in braces, or hold the line on a part of them with `where {c.name} < ...`"
                raise CompileError(f"one value of the parameter `{c.name}` is not a place", site.span, fix)
            experiments.append(compare(scope.parameter_value(c.name), "==", listed_value(expand, c, site.value)))
            continue
        if site.value is not None:
            axis = _pinned_axis(scope, subject, pins)
            with located(site.value.span):
                value = real_position(expand, site.value)
                pins[axis] = end_pin(scope, axis, value) or values.constant(value, "a place")
            continue
        boundary = True
        if not (isinstance(subject, tree.Name) and subject.name == "boundary" and subject.name not in expand):
            if on is not None:
                raise CompileError("a place names one shape", site.span, "write a line for each, or `on a + b`")
            on = shape_value(expand, subject)
    if boundary and all(scope.coordinates[axis].periodic for axis in scope.space):
        fix = "time and periodic faces are not boundary: write a place such as `at t = 0`"
        raise CompileError("this problem has no boundary", node.span, fix)
    where = expand.checked(node.where, values.test) if node.where else S.true
    if node.where and not (
        facts(where).symbols <= scope.axis_of.keys() and not has(where, atoms.Call, Over, Slope, Impulse)
    ):
        fix = "a test on a field or an unknown goes into the equation, as `a if u > 0 else b`"
        raise CompileError("`where` may depend only on the coordinates", node.where.span, fix)
    where = logic(sympy.And, where, *experiments) if experiments else where
    if where is S.false and not scope.names.fixed:  # it may hold for another value
        raise CompileError("this test never holds, so the place is empty", node.span, "correct the test")
    place = Place(tuple(sorted(pins.items())), boundary, on, where, text=node.source)
    return place if node.elsewhere else with_faces(scope, place)


def _pinned_axis(scope: Scope, subject: tree.Node, pins: dict[int, float]) -> int:
    coordinates = scope.names.coordinates
    if not isinstance(subject, tree.Name) or subject.name not in coordinates:
        fix = f"the coordinates are {', '.join(coordinates)}; for a curved boundary, name its shape"
        raise CompileError(f"`{subject.source}` is not a coordinate", subject.span, fix)
    if coordinates.index(subject.name) in pins:
        raise CompileError(f"`{subject.name}` is fixed twice", subject.span, "write one line for each face")
    return coordinates.index(subject.name)


def snapped(scope: Scope, pins: Iterable[tuple[int, float]]) -> Pins:
    """The pins, checked against the domain, and exactly on its ends where they are within round-off."""
    result = []
    for axis, value in pins:
        c = scope.coordinates[axis]
        if c.mapped and c.bounds[0] <= value <= c.bounds[1]:
            result.append((axis, {-math.inf: c.low, math.inf: c.high}.get(value, value)))
            continue
        slack = max(ROUND_OFF * (c.high - c.low) if not c.mapped else 0.0, 4 * math.ulp(value))
        if value < c.low - slack or value > c.high + slack:
            cause = (
                f"{c.name} = {value:g} lies outside the domain, where {c.name} is in [{c.bounds[0]:g}, {c.bounds[1]:g}]"
            )
            raise CompileError(cause, fix="move the place, or widen the domain")
        result.append((axis, next((end for end in (c.low, c.high) if abs(value - end) <= slack), value)))
    return tuple(result)


def position_text(scope: Scope, axis: int, value: float) -> str:
    """A position along an axis; an end that is no number is as the text writes it."""
    c = scope.coordinates[axis]
    for line in (line for line in scope.names.lines(tree.IntervalLine) if line.coordinate.name == c.name and c.mapped):
        for end, node, at in zip(c.ends, (line.low, line.high), (c.low, c.high), strict=True):
            if end is not None and value == at:
                return node.source
    return f"{value:.6g}"


def pins_text(scope: Scope, pins: Pins) -> str:
    """Pinned coordinates as the language writes them."""
    return "at " + ", ".join(
        f"{scope.coordinates[axis].name} = {position_text(scope, axis, value)}" for axis, value in pins
    )


def uses_normal(expr: sympy.Basic) -> bool:
    """Whether a component of the normal occurs in the expression."""
    return any(symbol.name.startswith("@n") for symbol in facts(expr).symbols)


def with_normal(scope: Scope, expr: sympy.Expr, place: Place) -> sympy.Expr:
    """The expression with the normal filled in where it is the same all over the place."""
    if not uses_normal(expr) or place.boundary:
        return expr
    faces = [(axis, sides) for axis, value in place.pinned if (sides := _sides(scope, axis, value))]
    if len(faces) != 1:
        cause = "a corner has no single normal" if faces else "`normal` and `dn` have a meaning only on the boundary"
        raise CompileError(cause, fix="write a derivative such as `u_x`, or use a place such as `on boundary`")
    ((face, sides),) = faces
    if len(sides) > 1:
        return expr
    known = {atoms.normal(axis): S(min(sides) * (axis == face)) for axis in scope.space}
    return substitute(expr, lambda node: node if isinstance(node, Over) else known.get(node))


def _sides(scope: Scope, axis: int, value: float) -> set[int]:
    """The directions in which the domain ends on a plane."""
    c = scope.coordinates[axis]
    if c.role != "space" or c.periodic:
        return set()
    if math.isnan(c.low):
        raise CompileError("the normal is not known without a domain", fix=f"declare `{c.name} in [low, high]`")
    if math.isinf(value):
        return {1 if value > 0 else -1}
    if scope.shape is None or value in (c.low, c.high):
        return {side for side, end in ((-1, c.low), (1, c.high)) if value == end}
    column = scope.space.index(axis)
    low, high = (np.array(corner, dtype=float) for corner in scope.shape.bounds)
    low[column] = high[column] = value
    points = scope.shape.rule(low, high, 16).points
    step = np.eye(len(low))[column] * _STEP * (c.high - c.low)
    behind, ahead = scope.shape.contains(points - step), scope.shape.contains(points + step)
    return {side for side, ends in ((-1, ahead & ~behind), (1, behind & ~ahead)) if ends.any()}
