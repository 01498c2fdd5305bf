"""Shapes, as the text builds and names them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sympy

from symbolic_pinn import geometry
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic import values
from symbolic_pinn.symbolic.nodes import Held, Inside
from symbolic_pinn.symbolic.scope import located
from symbolic_pinn.syntax import tree

if TYPE_CHECKING:
    from symbolic_pinn.symbolic.expansion import Expander

_FORMS = {
    "box": "box((0, 0), (1, 1))",
    "disk": "disk((0, 0), 1)",
    "ball": "ball((0, 0, 0), 1)",
    "ellipse": "ellipse((0, 0), (2, 1))",
    "cylinder": "cylinder((0, 0, 0), (0, 0, 1), 0.5)",
    "polygon": "polygon((0, 0), (1, 0), (0, 1))",
}


def build_shape(expand: Expander, kind: str, nodes: Sequence[tree.Node]) -> geometry.Shape:
    has_radius = kind in ("disk", "ball", "cylinder")
    points = [_point(expand, node, kind) for node in nodes[: len(nodes) - has_radius]]
    sizes = {len(point) for point in points}
    if len(sizes) > 1 or sizes != {{"disk": 2, "polygon": 2, "cylinder": 3}.get(kind, len(points[0]))}:
        raise CompileError(f"the points of this {kind} have the wrong size", fix=f"write it like `{_FORMS[kind]}`")
    if has_radius:
        radius = expand.checked(nodes[-1], values.constant, "a radius")
        return (geometry.Cylinder if kind == "cylinder" else geometry.Ball)(*points, radius)
    if kind == "polygon":
        return geometry.Polygon(tuple(points))
    return (geometry.Box if kind == "box" else geometry.Ellipse)(*points)


def _point(expand: Expander, node: tree.Node, kind: str) -> tuple[float, ...]:
    value = expand(node)
    with located(node.span):
        if len(values.shape_of(value)) > 1:
            raise CompileError(f"expected a point, not {values.describe(value)}", fix=f"write `{_FORMS[kind]}`")
        return tuple(values.constant(part, "a shape's point") for part in values.components(value))


def shape_value(expand: Expander, node: tree.Node, dimension: int) -> geometry.Shape:
    if isinstance(node, tree.Name) and node.name not in expand:
        fix = f"define it, as in `{node.name} = {_FORMS['disk']}`; other places are `on boundary` and `at x = 0`"
        raise CompileError(f"there is no shape `{node.name}`", node.span, fix)
    shape = expand(node)
    if not values.is_shape(shape):
        fix = f"write a shape such as `{_FORMS['disk']}`; a face is `at x = 0`"
        raise CompileError(f"expected a shape, but this is {values.describe(shape)}", node.span, fix)
    if shape.dimension != dimension:
        cause = f"this shape has {shape.dimension} dimensions, where there are {dimension} coordinates"
        raise CompileError(cause, node.span, "give its points one number for each coordinate in space")
    return shape


def inside(expand: Expander, node: tree.Call) -> sympy.Expr:
    scope, (argument,) = expand.scope, node.arguments
    shape = shape_value(expand, argument, len(scope.space))
    return Inside(Held(shape, argument.source), *[scope.symbols[axis] for axis in scope.space])
