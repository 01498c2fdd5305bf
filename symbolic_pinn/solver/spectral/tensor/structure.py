"""Which problems are separable on a box, with their conditions face by face and their mirror symmetries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.solver.spectral.galerkin.integrand import Integrand
from symbolic_pinn.solver.spectral.galerkin.traces import full_points
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.symmetry.mirrors import mirrors_of
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.expr.program import Program

_OFF_CENTRE = 0.3819660  # of a face's sides: a point that no condition singles out


class FaceCondition(NamedTuple):
    """`value * u + slope * du/dx + data = 0` for one field, at the `end` (-1 or 1) of an axis."""

    axis: int
    end: float
    field: int
    value: sympy.Expr
    slope: sympy.Expr
    data: Integrand | None


class SeparableForm:
    """A weak form whose stiff part is, field by field, a sum of operators with constant coefficients along the axes.

    Where there is time, the other terms may be anything of lower order, since a short step makes them small.
    Raises `Unsupported` for any other form. Along a `mirrored` axis the solution is even about the middle.
    """

    def __init__(self, weak: WeakForm) -> None:
        self.weak, form = weak, weak.form
        self._coordinates = [form.coordinates[axis] for axis in form.space]
        self.periodic = [coordinate.periodic for coordinate in self._coordinates]
        self.orders = np.zeros((weak.fields, weak.dimension), dtype=int)  # the highest, of each field along each axis
        for row, component in weak.uniform:
            self.orders[row] = np.maximum(self.orders[row], component.orders)
        if not (self._is_smooth_box() and self._is_separable()):
            raise Unsupported
        stated = dict(self._stated())
        even = {mirror.axis for mirror in mirrors_of(form) if min(mirror.signs) > 0}
        self.mirrored = [axis in even for axis in form.space]
        self.faces = [
            face
            for (axis, end), exprs in stated.items()
            if end > 0 or not self.mirrored[axis]
            for face in self._conditions(axis, end, exprs)
        ]
        self.face_coefficients = Program([expr for face in self.faces for expr in (face.value, face.slope)])
        self.rows = [row for row, _ in weak.volume_tests]
        couples = any(row != component.field for row, component in weak.uniform)
        self.exact = not (couples or weak.volume.components)  # the separable part is the whole Jacobian
        if form.time is None and not self.exact:
            raise Unsupported

    def _is_smooth_box(self) -> bool:
        weak, form, axes = self.weak, self.weak.form, {coordinate.symbol for coordinate in self._coordinates}
        switches = (node for expr in form.expressions for node in facts(expr).switches)
        return (
            (weak.dimension > 1 or all(self.periodic))
            and form.shape is None
            and not (form.regions or form.loads or weak.lumped or weak.symbols.channels)
            and all(block.place.where is sympy.true for block in form.blocks if block.kind != "data")
            and axes.isdisjoint(symbol for node in switches for symbol in node.free_symbols)
            and weak.boundary.derivatives.fixed
            and axes.isdisjoint(weak.boundary.derivatives.program.inputs)
        )

    def _is_separable(self) -> bool:
        weak, walls = self.weak, self.orders[:, ~np.array(self.periodic)]
        alone = all(
            row == c.field and sum(c.orders) == max(c.orders) and not (c.rate and any(c.orders))
            for row, c in weak.uniform
            if c.rate or any(c.orders)
        )
        # A derivative among the other terms would need an upwind flux at a wall, and a diffusion that outweighs it.
        mild = all(
            not c.rate and (not any(c.orders) or (all(self.periodic) and sum(c.orders) == 1 < self.orders[row].min()))
            for index, c, _ in weak.volume.partials
            for row, _ in [weak.volume_tests[index]]
        )
        return (
            alone
            and mild
            and bool(np.isin(walls, (0, 2)).all())
            and not any(any(test) for _, test in weak.volume_tests)
            and (weak.form.time is None or (all(weak.rates) and weak.uniform_coefficients.steady))
        )

    def _stated(self) -> Iterator[tuple[tuple[int, float], list[sympy.Expr]]]:
        """The conditions on each face, with its normal put in."""
        weak, form, used = self.weak, self.weak.form, set()
        low, high = form.low[form.space], form.high[form.space]
        for axis in (axis for axis, periodic in enumerate(self.periodic) if not periodic):
            for end in (-1.0, 1.0):
                normal = end * np.eye(weak.dimension)[[axis]]
                point = np.where(normal, high if end > 0 else low, low + _OFF_CENTRE * (high - low))
                at = full_points(weak, point), full_points(weak, normal)
                lines = [line for line in weak.conditions if places.selects(form, line.place, *at)[0]]
                known = {atoms.normal(other): sympy.Integer(int(n)) for other, n in enumerate(at[1][0])}
                used.update(lines)
                yield (axis, end), [line.expr.xreplace(known) for line in lines]
        if used != set(weak.conditions):
            raise Unsupported

    def _conditions(self, axis: int, end: float, exprs: list[sympy.Expr]) -> list[FaceCondition]:
        """One for each field that diffuses across the face, on that field's value and normal slope alone."""
        symbols, found = self.weak.symbols, []
        for expr in exprs:
            stated = Integrand(symbols, [expr])
            fields = {c.field for _, c, _ in stated.partials}
            if len(fields) != 1 or any(
                c.rate or not sum(c.orders) == c.orders[axis] < 2 for _, c, _ in stated.partials
            ):
                raise Unsupported
            factors = {c.orders[axis]: factor for _, c, factor in stated.partials}
            rest = expr.xreplace(dict.fromkeys(stated.components.values(), S.Zero))
            data = Integrand(symbols, [rest]) if rest != 0 else None
            found.append(FaceCondition(axis, end, fields.pop(), factors.get(0, S.Zero), factors.get(1, S.Zero), data))
        if sorted(face.field for face in found) != np.flatnonzero(self.orders[:, axis]).tolist():
            raise Unsupported
        return found
