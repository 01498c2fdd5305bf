"""The domain: the coordinates' intervals, or a shape."""

import math
from collections.abc import Mapping
from dataclasses import replace

from symbolic_pinn import geometry
from symbolic_pinn.errors import CompileError
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.expansion import Expander
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.shapes import section_axes, shape_value
from symbolic_pinn.syntax import tree


def read_domain(scope: Scope) -> None:
    """Give the scope's coordinates their bounds, and the scope its shape."""
    expand = Expander(scope)
    _set_bounds(scope, {line.coordinate.name: _interval(expand, line) for line in scope.names.lines(tree.IntervalLine)})
    for line in scope.names.lines(tree.RegionLine):
        with located(line.span):
            shape = _region(expand, line)
            low, high = (corner.tolist() for corner in shape.bounds)
        _set_bounds(scope, {scope.names.coordinates[axis]: (low[i], high[i]) for i, axis in enumerate(scope.space)})
        scope.shape = None if isinstance(shape, geometry.Box) else shape
    _check_curved(scope)


def _set_bounds(scope: Scope, bounds: Mapping[str, tuple[float, float]]) -> None:
    scope.coordinates = tuple(
        replace(c, low=bounds[c.name][0], high=bounds[c.name][1]) if c.name in bounds else c for c in scope.coordinates
    )


def _interval(expand: Expander, line: tree.IntervalLine) -> tuple[float, float]:
    """An end that is no number is infinitely far, until its coordinate has a window."""
    ends = expand.scope.coordinates[expand.scope.names.coordinates.index(line.coordinate.name)].ends
    low, high = (
        expand.checked(node, values.constant, "an interval's end") if end is None else far
        for node, end, far in zip((line.low, line.high), ends, (-math.inf, math.inf), strict=True)
    )
    if not low < high:
        raise CompileError(f"the interval [{low:g}, {high:g}] is empty", line.span, "put the lower end first")
    return low, high


def _region(expand: Expander, line: tree.RegionLine) -> geometry.Shape:
    scope = expand.scope
    space = [scope.names.coordinates[axis] for axis in scope.space]
    if [name.name for name in line.coordinates] != space and not (section_axes(scope) and len(line.coordinates) == 2):
        fix = f"write `({', '.join(space)}) in shape`, and give time an interval"
        raise CompileError("a shape spans the coordinates in space, in their order", fix=fix)
    return shape_value(expand, line.shape, reach=0.0)


def _check_curved(scope: Scope) -> None:
    if scope.frame.system == "cartesian":
        return
    radius, angle = (None if axis is None else scope.coordinates[axis] for axis in scope.frame.axes[:2])
    if radius and radius.low < 0 and (radius.ends[0] is None or radius.ends[0].is_infinite):
        raise CompileError(
            f"the radius `{radius.name}` is negative in the domain", radius.span, "start it at 0 or more"
        )
    if angle and scope.frame.system == "spherical" and (angle.low < 0 or angle.high > math.pi + ROUND_OFF):
        raise CompileError(f"the polar angle `{angle.name}` leaves [0, pi]", angle.span, "measure it from the pole")


def space_shape(scope: Scope) -> geometry.Shape:
    """The domain in space, once every coordinate there has bounds."""
    space = [scope.coordinates[axis] for axis in scope.space]
    return scope.shape or geometry.Box(tuple(c.low for c in space), tuple(c.high for c in space))
