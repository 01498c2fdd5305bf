"""Residual blocks: all that a solution must satisfy, one block for each line of the text or derived condition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import sympy

from symbolic_pinn.errors import Span
from symbolic_pinn.ir.likelihood import priors
from symbolic_pinn.symbolic.expr import nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.model import Load, Model, Observation, Place, Term
from symbolic_pinn.symbolic.structure import all_jets

Kind = Literal["equation", "boundary", "initial", "periodic", "interface", "jump", "gauge", "constraint", "data"]
GROUPS = ("pde", "data", "boundary", "initial")  # the terms of a loss
_GROUP_OF = {"equation": "pde", "data": "data", "initial": "initial"}


@dataclass(frozen=True, eq=False)
class Block:
    """Expressions that vanish on `place`, or, with `opposite`, that equal those expressions on the other side.

    | kind | holds |
    |---|---|
    | equation, boundary, initial | `residuals = 0` on `place` |
    | gauge | the same, to fix the level of a field such as a pressure |
    | constraint | the same, for a condition on the unknowns alone, such as k(0) = 1 |
    | periodic | `residuals` at the low end of `axis` equal `opposite` at its high end |
    | interface | `residuals` in one material equal `opposite` in the next |
    | jump | `residuals` just past `load` equal `opposite` just before it |
    | data | `residuals[0]` predicts the readings of `observation` |

    `name` is the line's label, or else a name that stays the same from one compilation to the next. A least-squares
    loss divides each residual by its entry of `divisors`, so that it cannot shrink along with the unknowns.
    """

    kind: Kind
    residuals: tuple[sympy.Expr, ...]
    place: Place = Place()
    opposite: tuple[sympy.Expr, ...] | None = None
    name: str = ""
    span: Span | None = None
    divisors: tuple[sympy.Expr, ...] | None = None
    axis: int | None = None
    load: Load | None = None
    observation: Observation | None = None

    @property
    def group(self) -> str:
        """The term of the loss that the block counts in."""
        return _GROUP_OF.get(self.kind, "boundary")


def blocks_of(model: Model) -> list[Block]:
    """The blocks that the text states or implies, without their default names."""
    lines: dict[tuple[object, ...], list[Term]] = {}
    for term in (*model.equations, *model.conditions):
        lines.setdefault((_kind(model, term), term.place, term.label, term.span), []).append(term)
    data = [Block("data", (each.expr,), span=each.span, observation=each) for each in model.observations]
    data += [Block("data", (o.expr,), name=f"prior of {o.expr}", span=o.span, observation=o) for o in priors(model)]
    return [*(_of_line(model, terms) for terms in lines.values()), *data, *_transmission(model), *_periodic(model)]


def named(blocks: Sequence[Block]) -> tuple[Block, ...]:
    """The blocks with distinct names. One without a label is named by its kind and its rank among that kind."""
    taken, counts, found = Counter(block.name for block in blocks), Counter[str](), []
    for block in blocks:
        name = block.name
        if not name or taken[name] > 1:
            counts[stem := name or block.kind] += 1
            name = f"{stem} {counts[stem]}"  # no label holds a space
        found.append(replace(block, name=name))
    return tuple(found)


def _kind(model: Model, term: Term) -> Kind:
    if term.group == "pde":
        return "equation"
    return term.group if all_jets(model, term.residual) else "constraint"


def _of_line(model: Model, terms: Sequence[Term]) -> Block:
    first, residuals = terms[0], tuple(term.residual for term in terms)
    divisors = tuple(_divisor(model, expr) for expr in residuals) if first.group == "pde" else ()
    return Block(
        _kind(model, first),
        residuals,
        first.place,
        name=first.label or "",
        span=first.span,
        divisors=divisors if any(divisor != 1 for divisor in divisors) else None,
    )


def _divisor(model: Model, expr: sympy.Expr) -> sympy.Expr:
    """The leading coefficient of an equation with an unknown on every term, as c is of c*u_t = k*u_xx; else 1."""
    unknowns = {unknown.symbol for unknown in model.unknowns}
    if not unknowns & expr.free_symbols:
        return sympy.S.One
    jets = sorted(nodes.jets(expr), key=lambda j: (model.time is not None and j.orders[model.time], sum(j.orders)))
    coefficients = [partial_derivative(expr, jet.symbol) for jet in jets]
    zeros = dict.fromkeys(unknowns, sympy.S.Zero)
    shrinks = coefficients and all(coefficient.xreplace(zeros) == 0 for coefficient in coefficients)
    return coefficients[-1] if shrinks and coefficients[-1].free_symbols <= unknowns else sympy.S.One


def _transmission(model: Model) -> Iterator[Block]:
    if model.regions and model.continuous:
        yield Block("interface", model.continuous, opposite=model.continuous)
    for load in model.loads:
        after = tuple(expr - jump for expr, jump in zip(model.continuous, load.jumps, strict=True))
        yield Block("jump", after, opposite=model.continuous, span=load.span, axis=load.axis, load=load)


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
            yield Block("periodic", exprs, Place(((axis, coordinate.low),)), exprs, span=coordinate.span, axis=axis)
