"""A problem that no rotation changes, rewritten in the distance from its axis or its centre."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.geometry import Box
from symbolic_pinn.geometry.symmetry import Asymmetric, Revolution
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.spectral.space.folding import Rotation, radial_terms
from symbolic_pinn.solver.spectral.symmetry.fingerprint import PRIME, Fingerprint, arbitrary
from symbolic_pinn.solver.spectral.symmetry.statement import may_fold
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import rounded, substitute
from symbolic_pinn.symbolic.expr.nodes import Held, Inside
from symbolic_pinn.symbolic.model import Coordinate, Place


@dataclass(frozen=True, eq=False, kw_only=True)
class RadialForm(Form):
    """The first axis of `rotation` is the radius, and its others are held. The readings are left as they were."""

    rotation: Rotation


def radial(form: Form) -> Form:
    """The form in as few dimensions as its rotational symmetry leaves."""
    if form.shape is not None and form.system == "cartesian" and may_fold(form):
        for axes in (axes for count in (3, 2) for axes in combinations(form.space, count)):
            with suppress(Asymmetric):
                return _Meridian(form, axes).form()
    return form


class _Meridian:
    """Reads a problem on a half-plane or a ray, where the symmetry gives the derivatives that lead off it."""

    def __init__(self, form: Form, axes: tuple[int, ...]) -> None:
        self._form, self._axes, space = form, axes, form.space
        self._revolution = Revolution(form.low[space], form.high[space], [space.index(axis) for axis in axes])
        assert form.shape is not None
        self._section = self._revolution.section(form.shape)
        self._centre = {form.coordinates[a].symbol: (rounded(form.low[a]) + rounded(form.high[a])) / 2 for a in axes}
        self._name = "distance from the " + ("centre" if len(axes) == len(space) else "axis")
        self._radius = atoms.variable(self._name)
        self._views = [Fingerprint(partial(self._at, each)) for each in (_direction(len(axes)), (1, 0, 0))]

    def form(self) -> RadialForm:
        form, axes, kept = self._form, self._axes, self._revolution.kept
        blocks = tuple(block if block.kind == "data" else self._block(block) for block in form.blocks)
        low, high = (np.array(corner) for corner in self._section.bounds)
        low[kept.index(form.space.index(axes[0]))] = 0.0
        shape = self._section & Box(low, high)
        low, high = shape.bounds
        coordinates = list(form.coordinates)
        for axis in axes:
            coordinates[axis] = replace(coordinates[axis], role="parameter", values=(coordinates[axis].middle,))
        column = kept.index(form.space.index(axes[0]))
        coordinates[axes[0]] = Coordinate(self._name, float(low[column]), float(high[column]))
        changes = dict(
            coordinates=tuple(coordinates),
            fields=tuple(replace(f, guess=f.guess if f.guess is None else self._read(f.guess)) for f in form.fields),
            shape=None if shape.classify(low, high) == "inside" else shape,
            regions=tuple(map(self._revolution.section, form.regions)),
            system="spherical" if len(axes) == 3 else "cylindrical",
            directions=(axes[0], None, None),
            volume=self._radius ** (len(axes) - 1),
            blocks=blocks,
        )
        own = {name: getattr(form, name) for name in Form.__dataclass_fields__}
        return RadialForm(**own | changes, rotation=Rotation(axes, tuple(map(float, self._centre.values()))))

    def _block(self, block: Block) -> Block:
        residuals, opposite = (tuple(map(self._read, each or ())) for each in (block.residuals, block.opposite))
        place = self._place(block.place)
        return replace(block, residuals=residuals, opposite=opposite or None, place=place, divisors=None, stated=None)

    def _place(self, place: Place) -> Place:
        if any(axis in self._axes for axis, _ in place.pinned):
            raise Asymmetric
        on, without = place.on and self._revolution.section(place.on), tuple(map(self._place, place.without))
        return replace(place, on=on, where=self._read(place.where), without=without)

    def _read(self, expr: sympy.Basic) -> Any:
        if self._views[0](expr) != self._views[1](expr):
            raise Asymmetric
        return substitute(expr, self._on_meridian)

    def _on_meridian(self, node: Any) -> sympy.Basic | None:
        form, axes = self._form, self._axes
        if isinstance(node, Inside):
            point = [
                self._radius if a == axes[0] else form.coordinates[a].symbol for a in form.space if a not in axes[1:]
            ]
            return Inside(Held(self._revolution.section(node.args[0].value), node.args[0].text), *point)
        if not node.is_Symbol:
            return None
        if node in self._centre:
            return self._centre[node] + self._radius * int(node == form.coordinates[axes[0]].symbol)
        if jet := atoms.jet_of(node):
            terms = radial_terms(jet, axes, (1, 0, 0))
            return sympy.Add(*(factor * self._radius**power * own.symbol for own, factor, power in terms))
        return sympy.S.Zero if node in map(atoms.normal, axes[1:]) else None

    def _at(self, direction: tuple[int, ...], node: Any) -> int | None:
        """A leaf's residue for symmetric fields, at a point in one direction from the centre."""
        form, axes, radius = self._form, self._axes, arbitrary("radius")
        if isinstance(node, Inside):
            if list(node.operands) != [form.coordinates[axis].symbol for axis in form.space]:
                raise Asymmetric
            return arbitrary(self._revolution.section(node.args[0].value))
        for axis, along in zip(axes, direction, strict=False):
            if node == form.coordinates[axis].symbol:
                return self._views[0](self._centre[node]) + radius * along
            if node == atoms.normal(axis):
                return arbitrary("normal") * along
        if node.is_Symbol and (jet := atoms.jet_of(node)):
            terms = radial_terms(jet, axes, direction)
            return sum(factor * pow(radius, power, PRIME) * arbitrary(own) for own, factor, power in terms)
        return None


def _direction(count: int) -> tuple[int, ...]:
    """Arbitrary residues whose squares add up to 1, by stereographic projection."""
    plane = [arbitrary("direction", index) for index in range(count - 1)]
    square = sum(each**2 for each in plane)
    return tuple(each * pow(square + 1, -1, PRIME) % PRIME for each in (square - 1, *(2 * each for each in plane)))
