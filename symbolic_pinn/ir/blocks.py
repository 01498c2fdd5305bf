"""Everything that a solution must satisfy, in groups that share their points."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import sympy

from symbolic_pinn.errors import Span
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.symbolic.expr import atoms, nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.model import Model, Observation, Place, Term
from symbolic_pinn.symbolic.scaling.scales import Scales

GROUPS = ("pde", "data", "boundary", "initial")


@dataclass(frozen=True, eq=False)
class Block:
    """Expressions that should vanish. With two `sides`, at two sets of points, it is their difference that should.

    `index` is the position of the load or the observation in the model, or the periodic axis.
    """

    model: Model
    kind: Literal["place", "interface", "load", "periodic", "data"]
    group: str
    sides: tuple[tuple[sympy.Expr, ...], ...]
    labels: tuple[str | None, ...]
    spans: tuple[Span | None, ...]
    place: Place = Place()
    index: int = 0

    @cached_property
    def lowered(self) -> list[Lowered]:
        made = {side: Lowered(self.model, side) for side in set(self.sides)}
        return [made[side] for side in self.sides]

    @property
    def observation(self) -> Observation:
        return self.model.observations[self.index]

    def sizes(self, scales: Scales) -> list[float]:
        """The characteristic size of each expression."""
        if self.kind == "data":
            return [float(self.observation.values.std()) or scales.size(self.sides[0][0])]
        if self.kind in ("place", "periodic"):
            return [scales.size(expr, self.place) for expr in self.sides[0]]
        axes = [self.model.loads[self.index].axis] if self.kind == "load" else self.model.space
        normal = {atoms.normal(axis): sympy.Integer(axis in axes) for axis in range(len(self.model.coordinates))}
        return [scales.size(expr.xreplace(normal)) for expr in self.model.continuous]


def constraints_of(model: Model) -> list[Block]:
    by_place: dict[tuple[str, Place], list[Term]] = {}
    for term in (*model.equations, *model.conditions):
        by_place.setdefault((term.group, term.place), []).append(term)
    found = [_of_terms(model, terms) for terms in by_place.values()]
    for index, observation in enumerate(model.observations):
        found.append(Block(model, "data", "data", ((observation.expr,),), (None,), (observation.span,), index=index))
    return [*found, *_joins(model), *_periodic(model)]


def _of_terms(model: Model, terms: Sequence[Term]) -> Block:
    exprs, labels, spans = zip(*((term.residual, term.label, term.span) for term in terms), strict=True)
    return Block(model, "place", terms[0].group, (exprs,), labels, spans, terms[0].place)


def _joins(model: Model) -> Iterator[Block]:
    unnamed = (None,) * len(model.continuous)
    if model.regions and model.continuous:
        yield Block(model, "interface", "boundary", (model.continuous,) * 2, unnamed, unnamed)
    symbols = [coordinate.symbol for coordinate in model.coordinates]
    for index, load in enumerate(model.loads):
        after = tuple(expr - jump for expr, jump in zip(model.continuous, load.jumps, strict=True))
        sides: tuple[tuple[sympy.Expr, ...], ...] = (after, model.continuous)
        if not load.position.is_number:  # the points follow the load, and this term carries the gradient of that
            moved = load.position - symbols[load.axis]
            sides = tuple(tuple(e + moved * total_derivative(e, load.axis, symbols) for e in side) for side in sides)
        yield Block(model, "load", "boundary", sides, unnamed, (load.span,) * len(unnamed), index=index)


def _periodic(model: Model) -> Iterator[Block]:
    """A field, and its derivatives below the equations' order, agree on the two faces."""
    for axis, coordinate in enumerate(model.coordinates):
        if not coordinate.periodic:
            continue
        jets = [jet for term in model.equations for jet in nodes.jets(term.residual)]
        exprs = tuple(
            Jet(field, tuple(order * (other == axis) for other in range(len(model.coordinates)))).symbol
            for field in range(len(model.fields))
            for order in range(max((jet.orders[axis] for jet in jets if jet.field == field), default=0))
        )
        if exprs:
            spans, place = (coordinate.span,) * len(exprs), Place(((axis, coordinate.low),))
            yield Block(model, "periodic", "boundary", (exprs, exprs), (None,) * len(exprs), spans, place, axis)
