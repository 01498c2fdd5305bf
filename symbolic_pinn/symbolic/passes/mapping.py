"""Coordinate maps: a problem on intervals with infinite, moving or unknown ends, as one on a fixed and finite box.

A finite interval is stretched evenly, which is Landau's transformation (Quart. Appl. Math. 8, 1950). An infinite one
is cut off. Its window keeps its coordinate, and any tail beyond that is compressed by a sinh (Boyd, "Chebyshev and
Fourier Spectral Methods", 2001, chapter 17).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import apply, choose, compare, rounded, substitute
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.model import Context, Coordinate, Integral, Model, Place
from symbolic_pinn.symbolic.passes.materials import regions_within

Pins = tuple[tuple[int, float], ...]
Rewrite = Callable[[sympy.Expr], sympy.Expr]

_BEYOND = 1e-3  # of an interval's present length


class AxisMap:
    """The map between a coordinate and its reference coordinate, which has the same symbol."""

    def __init__(self, coordinate: Coordinate) -> None:
        self.coordinate = c = coordinate
        self.low, self.high = low, high = rounded(c.low), rounded(c.high)
        first, last = (
            own if end is None or end.is_infinite else end for end, own in zip(c.ends, (low, high), strict=True)
        )
        first, last = (first - rounded(c.gap), last) if c.ends[1] is None else (first, last + rounded(c.gap))
        self.stretch = S.One if c.infinite else (last - first) / (high - low)
        self.offset = last - high if c.ends[0] is S.NegativeInfinity else first - low * self.stretch
        self.unit = (high - low) / 2  # over which a tail is compressed by a factor e
        self.spans = [float(self.unit) * math.asinh(tail / float(self.unit)) for tail in c.tails]

    @cached_property
    def reference(self) -> Coordinate:
        c = self.coordinate
        low, high = c.low - self.spans[0], c.high + self.spans[1]
        return replace(c, low=low, high=high, ends=(None, None), tails=(0.0, 0.0), gap=0.0)

    def forward(self, xi: sympy.Expr) -> sympy.Expr:
        """The user's coordinate at a reference position."""
        return self.offset + self.stretch * self._tailed(xi, sympy.sinh)

    def inverse(self, x: sympy.Expr, extrapolate: bool = False) -> sympy.Expr:
        """The reference position of a point. One outside is taken to the nearest end, unless it is to `extrapolate`.

        Past an end that a field moves, that goes only a little way: the interval may be far thinner than the step.
        """
        xi, c = self._tailed((x - self.offset) / self.stretch, sympy.asinh), self.reference
        beyond = extrapolate and not self.coordinate.infinite
        if beyond and not jets(self.stretch):
            return xi
        margin = _BEYOND * (c.high - c.low) * beyond
        return apply(sympy.Min, apply(sympy.Max, xi, rounded(c.low - margin)), rounded(c.high + margin))

    @cached_property
    def slope(self) -> sympy.Expr:
        """The derivative of `forward`."""
        past = sympy.Add(*(past for _, past in self._past(self.coordinate.symbol)))
        return self.stretch * apply(sympy.cosh, past)

    def across(self) -> tuple[sympy.Expr, sympy.Expr]:
        """The user's coordinate, and its slope, when the window is stretched evenly over the reference interval."""
        own, c = self.coordinate.symbol, self.reference
        ratio = rounded((c.high - c.low) / (self.coordinate.high - self.coordinate.low))
        xi = rounded(c.low) + ratio * (own - self.low)
        return self.forward(xi), ratio * substitute(self.slope, {own: xi}.get)

    def end(self, side: int) -> sympy.Expr:
        """The user's coordinate at an end, or where an infinite interval is cut off."""
        tail = rounded(self.coordinate.tails[side])
        return self.offset + self.stretch * (self.high + tail if side else self.low - tail)

    def _past(self, xi: sympy.Expr) -> list[tuple[int, sympy.Expr]]:
        """For each tail, its direction and how many units into it a position lies."""
        sides = zip((-1, 1), (self.low, self.high), self.spans, strict=True)
        return [(sign, apply(sympy.Max, sign * (xi - end) / self.unit, S.Zero)) for sign, end, span in sides if span]

    def _tailed(self, xi: sympy.Expr, function: type) -> sympy.Expr:
        return xi + sympy.Add(*(sign * self.unit * (apply(function, past) - past) for sign, past in self._past(xi)))


def maps_of(model: Context) -> dict[int, AxisMap]:
    return {axis: AxisMap(c) for axis, c in enumerate(model.coordinates) if c.mapped}


def area_factor(place: Place, slopes: Mapping[int, sympy.Expr]) -> sympy.Expr:
    """How much the maps of some axes stretch a place. A face is not stretched along its own normal."""
    if not place.boundary:
        return sympy.Mul(*slopes.values())
    tests = {axis: compare(atoms.normal(axis) ** 2, ">", S.Half) for axis in slopes}
    return sympy.Mul(*(choose([(S.One, tests[axis]), (slope, S.true)]) for axis, slope in slopes.items()))


def fixed_place_error(c: Coordinate, place: Place) -> CompileError:
    cause = f"`{place.text}` is a fixed place in an interval whose end is not a number"
    return CompileError(cause, c.span, "put conditions at the ends, and tests in the equation")


def repinned(place: Place, move: Callable[[Pins], Pins]) -> Place:
    return replace(place, pinned=move(place.pinned), without=tuple(repinned(one, move) for one in place.without))


def mover(old: Sequence[Coordinate], new: Sequence[Coordinate]) -> Callable[[Pins], Pins]:
    """Takes the pins at the ends of the old intervals to those of the new."""
    ends = [{a.low: b.low, a.high: b.high} if a.mapped else {} for a, b in zip(old, new, strict=True)]
    return lambda pins: tuple((axis, ends[axis].get(value, value)) for axis, value in pins)


def rewritten(entry: Integral, rewrite: Rewrite) -> Integral:
    parts = {field.name: getattr(entry, field.name) for field in fields(entry)}
    return replace(entry, **{name: rewrite(part) for name, part in parts.items() if isinstance(part, sympy.Expr)})


def moved_jets(move: Callable[[Pins], Pins], expr: sympy.Expr) -> sympy.Expr:
    moved = {jet.symbol: jet._replace(pinned=move(jet.pinned)).symbol for jet in jets(expr) if jet.pinned}
    return substitute(expr, moved.get) if moved else expr


def moved_integrals(move: Callable[[Pins], Pins], integrals: Sequence[Integral]) -> tuple[Integral, ...]:
    return tuple(replace(rewritten(i, partial(moved_jets, move)), place=repinned(i.place, move)) for i in integrals)


def with_terms(model: Model, rewrite: Rewrite, place: Callable[[Place], Place]) -> Model:
    return replace(
        model,
        equations=tuple(replace(t, residual=rewrite(t.residual), place=place(t.place)) for t in model.equations),
        conditions=tuple(replace(t, residual=rewrite(t.residual), place=place(t.place)) for t in model.conditions),
        continuous=tuple(map(rewrite, model.continuous)),
        loads=tuple(replace(load, jumps=tuple(map(rewrite, load.jumps))) for load in model.loads),
    )


def rewindowed(model: Model, coordinates: Sequence[Coordinate]) -> Model:
    """The same problem with other windows for its mapped coordinates."""
    move, scope = mover(model.coordinates, coordinates), model.scope.fork()
    scope.coordinates, rewrite = tuple(coordinates), partial(moved_jets, move)
    return replace(
        with_terms(model, rewrite, lambda place: repinned(place, move)),
        coordinates=scope.coordinates,
        integrals=moved_integrals(move, model.integrals),
        observations=tuple(each.mapped(rewrite) for each in model.observations),
        regions=regions_within(scope, len(model.regions), scope.coordinates),
        scope=scope,
    )
