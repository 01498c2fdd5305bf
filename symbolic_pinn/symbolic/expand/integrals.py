"""`integral` and `mean`."""

from __future__ import annotations

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.derivatives import resolved
from symbolic_pinn.symbolic.expand.frames import Frame
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.sites import read_place
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import multiply, power
from symbolic_pinn.symbolic.expr.complexes import split
from symbolic_pinn.symbolic.expr.nodes import Held, Impulse, Over, Slope, has
from symbolic_pinn.symbolic.model import Place
from symbolic_pinn.syntax import tree


def integrate(expand: Expand, node: tree.Application, mean: bool) -> values.Value:
    """The integral or the mean over space, with the frame's volume element."""
    scope = expand.scope
    place = read_place(expand, node.place)
    if not scope.space or scope.time in dict(place.pinned) or (node.place and node.place.elsewhere):
        fix = "name a part of space, as in `integral(u on hole)`; over time, write `integral(u(s) for s in [0, t])`"
        raise CompileError("an integral runs over space, or over a named part of it", fix=fix)
    if scope.parameters_of(place.where):
        raise CompileError("a parameter moves the part over which this integrates", fix="weight the integrand instead")
    across = [scope.coordinates[axis] for axis in scope.space if axis not in dict(place.pinned)]
    if mean and place.where is S.true and any(c.infinite for c in across) and not (place.boundary and len(across) == 1):
        raise CompileError("an infinite domain has no mean", fix="write `integral`, or narrow it with `where`")
    held, measure = Held(place, place.text), _measure(scope.frame, place)

    def over(integrand: sympy.Expr) -> sympy.Expr:
        if has(integrand, Impulse) or (has(integrand, Slope) and not (place.boundary or place.pinned)):
            fix = "integrate the flux over the boundary instead, as in `integral(k*dn(u) on boundary)`"
            raise CompileError("this integrates a `delta`, or the derivative of a jump", fix=fix)
        parts = split(resolved(scope, integrand))
        real, imaginary = (Over(multiply(part, measure), held) if part != 0 else S.Zero for part in parts)
        return (real + sympy.I * imaginary) / (Over(measure, held) if mean else 1)

    return values.each(over, expand(node.arguments[0]))


def _measure(frame: Frame, place: Place) -> sympy.Expr:
    """The volume, area or length per unit of the coordinates that vary over the place."""
    scales = {axis: scale for axis, scale in zip(frame.axes, frame.scales, strict=True) if axis is not None}
    measure = frame.volume / sympy.Mul(*[scales.get(axis, S.One) for axis, _ in place.pinned])
    if place.boundary and set(scales.values()) - {S.One}:
        return measure * power(
            sympy.Add(*[(atoms.normal(axis) / scale) ** 2 for axis, scale in scales.items()]), S.Half
        )
    return measure
