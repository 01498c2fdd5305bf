"""A model, or a quantity, rewritten in the reference coordinates of `mapping.py`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import apply, rounded, substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET, Jet, jet_of
from symbolic_pinn.symbolic.expr.calculus import differentiate
from symbolic_pinn.symbolic.expr.nodes import facts, jets
from symbolic_pinn.symbolic.model import Coordinate, Integral, LineIntegral, Model, Place, Quantity, Shifted
from symbolic_pinn.symbolic.passes.mapping import (
    Pins,
    area_factor,
    fixed_place_error,
    maps_of,
    moved_integrals,
    moved_jets,
    mover,
    repinned,
    rewritten,
    with_terms,
)
from symbolic_pinn.symbolic.passes.materials import regions_within


class Pullback:
    """Rewrites a model's expressions in the reference coordinates, by the chain rule.

    `integrals` has the given ones at their old indices, and then the values at other places that the map calls for.
    `growing` are the (field, axis) pairs that go on as straight lines beyond the cut, where others stay constant.
    """

    def __init__(self, model: Model, integrals: Sequence[Integral], growing: Collection[tuple[int, int]] = ()) -> None:
        self.model, self.maps, self.growing = model, maps_of(model), growing
        self.coordinates = tuple(self.maps[a].reference if c.mapped else c for a, c in enumerate(model.coordinates))
        self._move = mover(model.coordinates, self.coordinates)
        self._symbols = [c.symbol for c in model.coordinates]
        self._forward = {self._symbols[axis]: one.forward(self._symbols[axis]) for axis, one in self.maps.items()}
        self._jets: dict[Jet, sympy.Expr] = {}
        self.integrals = list(integrals)
        for index, entry in enumerate(integrals):
            self.integrals[index] = self._integral(entry)

    def __call__(self, expr: sympy.Expr) -> sympy.Expr:
        """The expression at a reference point."""

        def rule(node: sympy.Basic) -> sympy.Expr | None:
            if not node.is_Symbol:
                return None
            return self._jet(jet) if (jet := jet_of(node)) else self._forward.get(node)

        return substitute(expr, rule)

    def at_point(self, expr: sympy.Expr, axes: Collection[int], extrapolate: bool = False) -> sympy.Expr:
        """The expression at a point that is given in the user's own coordinates along `axes`."""
        axes = [axis for axis in self.maps if axis in axes]

        def read(operand: sympy.Expr) -> sympy.Expr:
            for axis in sorted(axes, key=lambda axis: axis == self.model.time):
                if self._varies(operand, axis):
                    operand = self._shifted(operand, axis, self.maps[axis].inverse(self._symbols[axis], extrapolate))
            return operand

        def rule(node: sympy.Basic) -> sympy.Expr | None:
            if not node.is_Symbol or not node.name.startswith(("@u", "@i")):
                return None
            value, jet = read(self(node)), jet_of(node)
            for axis in axes if jet else ():
                if jet and (jet.field, axis) in self.growing and not jet.orders[axis] and axis not in dict(jet.pinned):
                    x, one = self._symbols[axis], self.maps[axis]
                    beyond = x - apply(sympy.Min, apply(sympy.Max, x, one.end(0)), one.end(1))
                    value += beyond * read(self._jet(jet.raised(axis)))
            return value

        return substitute(expr, rule)

    def balanced(self, residual: sympy.Expr, place: Place) -> sympy.Expr:
        """The residual times what the tails divide its highest derivatives by, which spans many decades."""
        there = {self._symbols[axis]: rounded(value) for axis, value in place.pinned}
        for axis, one in self.maps.items():
            if any(one.spans):
                factor = one.slope ** max((jet.orders[axis] for jet in jets(residual) if not jet.pinned), default=0)
                residual = sympy.Add(*(factor * term for term in sympy.Add.make_args(residual)))
        return (
            substitute(residual, there.get)
            if there and any(map(any, (m.spans for m in self.maps.values())))
            else residual
        )

    def place(self, place: Place) -> Place:
        for axis, one in self.maps.items():
            inner = [at for a, at in place.pinned if a == axis and at not in (one.coordinate.low, one.coordinate.high)]
            if one.coordinate.moving and (inner or place.on is not None or place.where.has(self._symbols[axis])):
                raise fixed_place_error(one.coordinate, place)
        return repinned(place, self._move)

    def _varies(self, expr: sympy.Expr, axis: int) -> bool:
        reads = (axis in self.model.fields[jet.field].axes and axis not in dict(jet.pinned) for jet in jets(expr))
        return any(reads) or any(s == self._symbols[axis] or s.name.startswith("@i") for s in facts(expr).symbols)

    def _shifted(self, operand: sympy.Expr, axis: int, position: sympy.Expr) -> sympy.Expr:
        if (entry := Shifted(operand, axis=axis, position=position)) not in self.integrals:
            self.integrals.append(entry)
        return atoms.integral(self.integrals.index(entry))

    def _jet(self, jet: Jet) -> sympy.Expr:
        if jet not in self._jets:
            axis = next((axis for axis, order in enumerate(jet.orders) if order), None)
            if jet.pinned:
                self._jets[jet] = self._pinned(self._jet(jet._replace(pinned=())), jet.pinned)
            elif axis is None:
                self._jets[jet] = jet.symbol
            else:
                lower = jet._replace(orders=tuple(n - (a == axis) for a, n in enumerate(jet.orders)))
                self._jets[jet] = self._derivative(self._jet(lower), axis)
        return self._jets[jet]

    def _derivative(self, expr: sympy.Expr, axis: int) -> sympy.Expr:
        """Along one of the user's coordinates, with the user's others held fixed."""
        rate = self.maps[axis].slope if axis in self.maps else S.One
        own = self._partial(expr, axis) / rate
        for other, one in self.maps.items():
            if other != axis and one.coordinate.moving:
                speed = self._partial(self._forward[self._symbols[other]], axis) / rate
                own -= speed * self._partial(expr, other) / one.slope if speed != 0 else 0
        return own

    def _partial(self, expr: sympy.Expr, axis: int) -> sympy.Expr:
        def rule(node: sympy.Expr) -> sympy.Expr | None:
            if not node.is_Symbol:
                return None
            if jet := jet_of(node):
                return jet.raised(axis).symbol if axis in self.model.fields[jet.field].axes else S.Zero
            return S.One if node == self._symbols[axis] else S.Zero

        return differentiate(expr, rule)

    def _pinned(self, expr: sympy.Expr, pins: Pins) -> sympy.Expr:
        """The expression read at a place. A number on a moving interval lies at a position that moves."""
        fixed = {}
        for (axis, value), (_, moved) in zip(pins, self._move(pins), strict=True):
            c = self.model.coordinates[axis]
            if (c.moving and value not in (c.low, c.high)) or (c.infinite and not c.low <= value <= c.high):
                expr = self._shifted(expr, axis, self.maps[axis].inverse(rounded(value)))
            else:
                self._check_still(expr, axis)
                fixed[axis] = moved
        there = {self._symbols[axis]: rounded(value) for axis, value in fixed.items()}
        for jet in jets(expr):
            own = tuple(pin for pin in sorted(fixed.items()) if pin[0] in self.model.fields[jet.field].axes)
            there[jet.symbol] = jet._replace(pinned=own).symbol
        if fixed and any(symbol.name.startswith("@i") for symbol in facts(expr).symbols):
            for axis, value in fixed.items():
                expr = self._shifted(expr, axis, rounded(value))
            return expr
        return substitute(expr, there.get)

    def _check_still(self, expr: sympy.Expr, axis: int) -> None:
        """Along time, or along a parameter, a point of the reference interval is not a fixed point in space."""
        for other, one in self.maps.items():
            ends = [end for end in one.coordinate.ends if end is not None]
            drifts = other != axis and any(self._varies(end, axis) for end in ends)
            if drifts and any(other in self.model.fields[jet.field].axes for jet in jets(expr)):
                cause = f"a field on the moving interval of `{one.coordinate.name}` is read at another time"
                raise CompileError(cause, one.coordinate.span, "state the time after the condition, as in `at t = 0`")

    def _integral(self, entry: Integral) -> Integral:
        if isinstance(entry, LineIntegral | Shifted):
            self._check_still(entry.integrand, entry.axis)
        pulled = replace(rewritten(entry, self), place=self.place(entry.place))
        if isinstance(entry, LineIntegral) and (one := self.maps.get(entry.axis)):
            integrand = substitute(pulled.integrand, {TARGET: one.forward(TARGET)}.get) * one.slope
            low, high = (self._position(end, entry.axis) for end in (entry.low, entry.high))
            return replace(entry, integrand=integrand, low=low, high=high)
        if isinstance(entry, Shifted) and entry.axis in self.maps:
            return replace(entry, integrand=pulled.integrand, position=self._position(entry.position, entry.axis))
        if type(entry) is not Integral:
            return pulled
        across = [axis for axis in self.maps if axis in self.model.space and axis not in dict(entry.place.pinned)]
        factor = area_factor(entry.place, {axis: self.maps[axis].slope for axis in across})
        return replace(pulled, integrand=pulled.integrand * factor)

    def _position(self, expr: sympy.Expr, axis: int) -> sympy.Expr:
        """A position along a mapped axis, such as an integral's limit, in the reference coordinate."""
        one = self.maps[axis]
        if expr in one.coordinate.ends:
            return rounded(one.reference.high if expr == one.coordinate.ends[1] else one.reference.low)
        if expr == self._symbols[axis] or not (one.coordinate.moving or any(one.spans) or facts(expr).symbols):
            return expr
        return one.inverse(self(expr))


def pulled_back(model: Model) -> Model:
    """The problem in the reference coordinates. Its readings keep the user's own."""
    pull = Pullback(model, model.integrals)
    moving = [axis for axis, c in enumerate(model.coordinates) if c.moving]
    observations = tuple(each.mapped(lambda expr: pull.at_point(expr, moving)) for each in model.observations)
    pulled = with_terms(model, pull, pull.place)
    return replace(
        pulled,
        equations=tuple(replace(term, residual=pull.balanced(term.residual, term.place)) for term in pulled.equations),
        conditions=tuple(
            replace(term, residual=pull.balanced(term.residual, term.place)) for term in pulled.conditions
        ),
        coordinates=pull.coordinates,
        observations=observations,
        integrals=tuple(pull.integrals),
        regions=regions_within(model.scope, len(model.regions), pull.coordinates),
    )


def pulled_quantity(
    model: Model,
    quantity: Quantity,
    growing: Collection[tuple[int, int]],
    windows: Sequence[Coordinate],
    kept: Sequence[Integral] = (),
) -> Quantity:
    """A quantity that was read with `windows`, over the fields of `pulled_back(model)` and at the user's points."""
    move = mover(windows, model.coordinates)
    pull = Pullback(model, moved_integrals(move, quantity.integrals), growing)
    pull.integrals = list(kept or pull.integrals)
    components = tuple(
        pull.at_point(moved_jets(move, part), quantity.axes, extrapolate=True) for part in quantity.components
    )
    return replace(quantity, components=components, integrals=tuple(pull.integrals))
