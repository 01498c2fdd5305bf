"""Finds the planes in which a problem is its own mirror image, with each field even or odd."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from symbolic_pinn.geometry.symmetry import Asymmetric, Reflection
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.spectral.space.folding import Mirror
from symbolic_pinn.solver.spectral.symmetry.fingerprint import Fingerprint, arbitrary, unsigned
from symbolic_pinn.solver.spectral.symmetry.statement import deciding_blocks, may_fold
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.nodes import Inside
from symbolic_pinn.symbolic.model import Place

_MOST_SIGNED = 4  # fields, up to which every choice of odd ones is tried


@lru_cache(maxsize=8)
def mirrors_of(form: Form) -> tuple[Mirror, ...]:
    """At most one for each axis of space, in its middle."""
    found = []
    for axis in form.space if may_fold(form) else ():
        with suppress(Asymmetric):
            found.append(_mirror(form, axis))
    return tuple(found)


def _mirror(form: Form, axis: int) -> Mirror:
    count, blocks = len(form.fields), deciding_blocks(form)
    choices = list(product((1, -1), repeat=count)) if count <= _MOST_SIGNED else [(1,) * count]
    own, images = _View(form, axis, 1, choices[0]), [_View(form, axis, -1, signs) for signs in choices]
    shapes = [shape for shape in (form.shape, *form.regions) if shape is not None]
    if form.system != "cartesian" and axis in form.directions[: 1 + (form.system == "spherical")]:
        raise Asymmetric
    if any(own.reflection.image(shape) != images[0].reflection.image(shape) for shape in shapes):
        raise Asymmetric
    places = [{view.place(block.place) for block in blocks} for view in (own, images[0])]
    for image in images if places[0] == places[1] else ():
        # An equation that became another would tie two fields together, and leave neither even or odd.
        equations = (expr for block in form.of_kind("equation") for expr in block.residuals)
        if all(unsigned(own.value(expr)) == unsigned(image.value(expr)) for expr in equations):
            first, second = (
                {(b.kind, view.place(b.place), unsigned(view.value(expr))) for b in blocks for expr in b.residuals}
                for view in (own, image)
            )
            if first == second:
                return Mirror(axis, (form.low[axis] + form.high[axis]) / 2, image.signs)
    raise Asymmetric


class _View:
    """The problem as it stands if `side` is 1, and reflected with the fields times their `signs` if it is -1."""

    def __init__(self, form: Form, axis: int, side: int, signs: tuple[int, ...]) -> None:
        self.form, self.axis, self.side, self.signs = form, axis, side, signs
        space, self._coordinate = form.space, form.coordinates[axis]
        self.reflection = Reflection(form.low[space], form.high[space], np.where(np.equal(space, axis), side, 1))
        self.value = Fingerprint(self._known)

    def _known(self, node: Any) -> int | None:
        if isinstance(node, Inside):
            if list(node.operands) != [self.form.coordinates[axis].symbol for axis in self.form.space]:
                raise Asymmetric
            return hash(self.reflection.image(node.args[0].value))
        if not node.is_Symbol:
            return None
        if node == self._coordinate.symbol:
            middle = (rounded(self._coordinate.low) + rounded(self._coordinate.high)) / 2
            return self.value(middle) + self.side * arbitrary(node.name)
        if jet := atoms.jet_of(node):
            return self.signs[jet.field] * self.side ** jet.orders[self.axis] * arbitrary(node.name)
        return self.side * arbitrary(node.name) if node == atoms.normal(self.axis) else None

    def place(self, place: Place) -> Hashable:
        def pin(axis: int, value: float) -> Hashable:
            if axis not in self.form.space:
                return axis, value
            return axis, self.reflection.position(np.full(len(self.form.space), value))[self.form.space.index(axis)]

        return (
            frozenset(pin(*each) for each in place.pinned),
            place.boundary,
            place.on and self.reflection.image(place.on),
            self.value(place.where),
            frozenset(map(self.place, place.without)),
        )
