"""A form with mapped coordinates, for networks that take the user's own coordinates.

Points are drawn in the windows, and the fields are read where the coordinate map takes them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import rounded, substitute
from symbolic_pinn.symbolic.expr.atoms import jet_of
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.model import Context, Integral, LineIntegral, Place, Quantity, Shifted
from symbolic_pinn.symbolic.passes.mapping import area_factor, fixed_place_error, maps_of, rewritten


class Pushforward:
    """`integrals` has the given ones at their old indices, and then the values at mapped places."""

    def __init__(self, context: Context, integrals: Sequence[Integral]) -> None:
        self.context, self.integrals = context, list(integrals)
        self.maps = {a: one for a, one in maps_of(context).items() if one.coordinate.moving or any(one.spans)}

    def rewrite_integrals(self) -> None:
        for index, entry in enumerate(self.integrals[:]):
            self.integrals[index] = self._integral(entry)

    def at_ends(self, expr: sympy.Expr) -> sympy.Expr:
        """The expression with its values at a window's end read at the true end."""
        found = {}
        for jet in jets(expr):
            coordinates = self.context.coordinates
            ends = [(a, at) for a, at in jet.pinned if a in self.maps and coordinates[a].end_at(at) is not None]
            value = jet._replace(pinned=tuple(pin for pin in jet.pinned if pin not in ends)).symbol
            for axis, at in ends:
                found[jet.symbol] = value = self._shifted(
                    value, axis, self.maps[axis].end(int(at == coordinates[axis].high))
                )
        return substitute(expr, found.get) if found else expr

    def stretched(self, expr: sympy.Expr, axes: Collection[int]) -> sympy.Expr:
        """The expression as a point of the windows sees it, when those are stretched over the whole intervals."""
        for axis in sorted(axes, key=lambda axis: axis == self.context.time):
            position, own = self.maps[axis].across()[0], self.context.coordinates[axis].symbol

            def rule(node: sympy.Basic, axis: int = axis, position: sympy.Expr = position) -> sympy.Expr | None:
                jet = jet_of(node) if node.is_Symbol else None
                reads = jet and axis in self.context.fields[jet.field].axes and axis not in dict(jet.pinned)
                nonlocal_ = node.is_Symbol and node.name.startswith("@i")
                return self._shifted(node, axis, position) if reads or nonlocal_ else None

            expr = substitute(substitute(expr, rule), {own: position}.get)
        return expr

    def _shifted(self, operand: sympy.Expr, axis: int, position: sympy.Expr) -> sympy.Expr:
        if (entry := Shifted(operand, axis=axis, position=position)) not in self.integrals:
            self.integrals.append(entry)
        return atoms.integral(self.integrals.index(entry))

    def _integral(self, entry: Integral) -> Integral:
        entry, place = rewritten(entry, self.at_ends), entry.place
        if isinstance(entry, LineIntegral):
            c = self.context.coordinates[entry.axis]
            window = {-sympy.oo: c.low, sympy.oo: c.high}
            low, high = (rounded(window[end]) if end in window else end for end in (entry.low, entry.high))
            return replace(entry, low=low, high=high)
        if type(entry) is not Integral:
            return entry
        pins = dict(place.pinned)
        axes = [axis for axis in self.maps if axis in self.context.space and self._spans(axis, place)]
        slopes = {axis: self.maps[axis].across()[1] for axis in axes if axis not in pins}
        return replace(entry, integrand=self.stretched(entry.integrand, axes) * area_factor(place, slopes))

    def _spans(self, axis: int, place: Place) -> bool:
        """Whether a place is all of an interval or an end of it, and no part that the text gives in numbers."""
        c, pins = self.context.coordinates[axis], dict(place.pinned)
        spans = not place.where.has(c.symbol) and (axis not in pins or pins[axis] in (c.low, c.high))
        if c.moving and not spans:
            raise fixed_place_error(c, place)
        return spans

    def blocks(self, block: Block) -> list[Block]:
        """The block over its true place and, where that runs into a tail, one more block for the tail."""
        axes = [axis for axis in self.maps if self._spans(axis, block.place)]
        pins = dict(block.place.pinned)
        tails = [a for a in axes if any(self.maps[a].spans) and a not in pins and not block.place.boundary]

        def over(axes: Collection[int]) -> Block:
            residuals = tuple(self.stretched(expr, axes) for expr in block.residuals)
            opposite = block.opposite and tuple(self.stretched(expr, axes) for expr in block.opposite)
            return replace(block, residuals=residuals, opposite=opposite, stated=block.stated or block)

        if not tails or block.kind not in ("equation", "initial", "boundary") or not any(map(jets, block.residuals)):
            return [over(axes if not tails else [axis for axis in axes if axis not in tails])]
        near = over([axis for axis in axes if self.maps[axis].coordinate.moving or axis not in tails])
        return [near, replace(over(axes), name=f"{block.name} far")]


def with_true_ends(form: Form) -> Form:
    """The form with integrals that span the true intervals, and values at their true ends."""
    push = Pushforward(form, form.integrals)
    push.rewrite_integrals()
    blocks = tuple(
        replace(block, residuals=tuple(map(push.at_ends, block.residuals)), stated=block) for block in form.blocks
    )
    return replace(form, blocks=blocks, integrals=tuple(push.integrals))


def quantity_with_true_ends(form: Form, quantity: Quantity) -> Quantity:
    push = Pushforward(form, quantity.integrals)
    push.rewrite_integrals()
    components = tuple(map(push.at_ends, quantity.components))
    return replace(quantity, components=components, integrals=tuple(push.integrals))


def over_true_places(form: Form) -> Form:
    """A form with true ends, whose blocks take points in the windows. An interval without thickness has no start."""
    push, blocks = Pushforward(form, form.integrals), list[Block]()
    for block in form.blocks:
        read = {axis for expr in block.residuals for jet in jets(expr) for axis in form.fields[jet.field].axes}
        if block.kind == "data":
            blocks.append(block)
        elif block.kind != "initial" or read.isdisjoint(form.thin):
            blocks += push.blocks(block)
    return replace(form, blocks=tuple(blocks), integrals=tuple(push.integrals))
