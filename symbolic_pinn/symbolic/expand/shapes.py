"""Shapes, as the text builds and names them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import sympy

from symbolic_pinn import geometry
from symbolic_pinn.errors import CompileError
from symbolic_pinn.geometry.shape import Composed
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expr.nodes import Held, Inside
from symbolic_pinn.syntax import tree

_FORMS = {
    "box": "box((0, 0), (1, 1))",
    "disk": "disk((0, 0), 1)",
    "ball": "ball((0, 0, 0), 1)",
    "ellipse": "ellipse((0, 0), (2, 1))",
    "cylinder": "cylinder((0, 0, 0), (0, 0, 1), 0.5)",
    "polygon": "polygon((0, 0), (1, 0), (0, 1))",
}


def build_shape(expand: Expand, kind: str, nodes: Sequence[tree.Node]) -> geometry.Shape:
    """A primitive shape, from constant points and a radius."""
    has_radius = kind in ("disk", "ball", "cylinder")
    points = [_point(expand, node, kind) for node in nodes[: len(nodes) - has_radius]]
    sizes = {len(point) for point in points}
    if len(sizes) > 1 or sizes != {{"disk": 2, "polygon": 2, "cylinder": 3}.get(kind, len(points[0]))}:
        raise CompileError(f"the points of this {kind} have the wrong size", fix=f"write it like `{_FORMS[kind]}`")
    if has_radius:
        radius = expand.checked(nodes[-1], values.constant, "a radius")
        return (
            geometry.Cylinder(points[0], points[1], radius) if kind == "cylinder" else geometry.Ball(points[0], radius)
        )
    if kind == "polygon":
        return geometry.Polygon(tuple(points))
    return (geometry.Box if kind == "box" else geometry.Ellipse)(*points)


def _point(expand: Expand, node: tree.Node, kind: str) -> tuple[float, ...]:
    value = expand(node)
    with located(node.span):
        if len(values.shape_of(value)) > 1:
            raise CompileError(f"expected a point, not {values.describe(value)}", fix=f"write `{_FORMS[kind]}`")
        return tuple(values.constant(part, "a shape's point") for part in values.components(value))


def shape_value(expand: Expand, node: tree.Node, reach: float = 1.0) -> geometry.Shape:
    """A shape over all of space. One that is drawn out passes the domain's ends by `reach` times its length."""
    scope = expand.scope
    if isinstance(node, tree.Name) and node.name not in expand:
        fix = f"define it, as in `{node.name} = {_FORMS['disk']}`; other places are `on boundary` and `at x = 0`"
        raise CompileError(f"there is no shape `{node.name}`", node.span, fix)
    shape = expand(node)
    if not values.is_shape(shape):
        fix = f"write a shape such as `{_FORMS['disk']}`; a face is `at x = 0`"
        raise CompileError(f"expected a shape, but this is {values.describe(shape)}", node.span, fix)
    if shape.dimension == 2 and (section := section_axes(scope)):
        (axis,) = set(scope.space).difference(section)
        (line,) = [
            one for one in scope.names.lines(tree.IntervalLine) if one.coordinate.name == scope.symbols[axis].name
        ]
        low, high = (expand.checked(end, values.constant, "an interval's end") for end in (line.low, line.high))
        with located(node.span):
            return _drawn_out(shape, scope.space.index(axis), low - reach * (high - low), high + reach * (high - low))
    if shape.dimension != len(scope.space):
        cause = f"this shape has {shape.dimension} dimensions, where space has {len(scope.space)}"
        raise CompileError(cause, node.span, "give its points one number for each coordinate in space")
    return shape


def section_axes(scope: Scope) -> list[int]:
    """The two axes of the domain's cross-section, where the third in space has an interval of its own."""
    names = scope.names
    section = [names.coordinates.index(one.name) for line in names.lines(tree.RegionLine) for one in line.coordinates]
    rest = [scope.coordinates[axis] for axis in scope.space if axis not in section]
    fits = len(section) == 2 and section == [axis for axis in scope.space if axis in section]
    return section if fits and len(rest) == 1 and rest[0].span and not rest[0].periodic else []


def _drawn_out(shape: geometry.Shape, column: int, low: float, high: float) -> geometry.Shape:
    if isinstance(shape, geometry.Box):
        return geometry.Box(np.insert(shape.low, column, low), np.insert(shape.high, column, high))
    if isinstance(shape, geometry.Ball):
        bottom, top = (np.insert(shape.centre, column, end) for end in (low, high))
        return geometry.Cylinder(bottom, top, shape.radius)
    if isinstance(shape, Composed):
        return type(shape)(tuple(_drawn_out(part, column, low, high) for part in shape.parts))
    fix = "build the cross-section from boxes and disks"
    raise CompileError("a polygon or an ellipse cannot be drawn out along a third coordinate", fix=fix)


def inside(expand: Expand, node: tree.Application) -> sympy.Expr:
    """The indicator function of a shape."""
    scope, (argument,) = expand.scope, node.arguments
    point = [scope.symbols[axis] for axis in scope.space]
    directions = [axis for axis in scope.frame.axes if axis is not None]
    if directions != sorted(directions) and not scope.names.lines(tree.RegionLine):
        raise CompileError("the order of this shape's coordinates has two readings", fix="declare x before y and z")
    return Inside(Held(shape_value(expand, argument), argument.source), *point)
