"""Residual blocks: all that a solution must satisfy, one block for each line of the text or derived condition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import sympy

from symbolic_pinn.errors import Span
from symbolic_pinn.ir.likelihood import priors
from symbolic_pinn.symbolic.expr import nodes
from symbolic_pinn.symbolic.expr.atoms import Call, Jet
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.model import Load, Model, Observation, Place, Term, UnknownFunction
from symbolic_pinn.symbolic.structure import all_jets

Kind = Literal[
    "equation", "orthogonality", "boundary", "initial", "periodic", "interface", "jump", "gauge", "constraint", "data"
]
GROUPS = ("pde", "data", "boundary", "initial")  # the terms of a loss
_GROUP_OF = {"equation": "pde", "data": "data", "initial": "initial"}


@dataclass(frozen=True, eq=False)
class Block:
    """Expressions that vanish on `place`, or, with `opposite`, that equal those expressions on the other side.

    | kind | holds |
    |---|---|
    | equation, boundary, initial | `residuals = 0` on `place` |
    | gauge | the same, to fix the level of a field such as a pressure |
    | orthogonality | the same, to keep the modes of an eigenproblem apart |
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
    stated: Block | None = None  # the block that this one was rewritten from, which gives it its size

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
    """A name for each line: its label, or else its kind and its rank among that kind.

    Only the blocks of one `data` line, which has one for each expression, share a name.
    """
    taken, counts, names = Counter(block.name for block in blocks), Counter[str](), dict[object, str]()
    lines = [block.span if block.kind == "data" and not block.name else block for block in blocks]
    for block, line in zip(blocks, lines, strict=True):
        if block.name and taken[block.name] == 1:
            names[line] = block.name
        elif line not in names:
            counts[stem := block.name or block.kind] += 1
            names[line] = f"{stem} {counts[stem]}"  # no label holds a space
    return tuple(replace(block, name=names[line]) for block, line in zip(blocks, lines, strict=True))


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
    """The leading term's unknown factor where every term has one, as c is of c*u_t = k*u_xx; else 1."""
    fitted = {index for index, f in enumerate(model.functions) if isinstance(f, UnknownFunction) and f.guess != 0}
    scalars = {unknown.symbol for unknown in model.unknowns}
    sought = (scalars & expr.free_symbols) | {call for call in nodes.find(expr, Call) if call.index in fitted}
    if not sought:
        return sympy.S.One
    jets = sorted(nodes.jets(expr), key=lambda j: (model.time is not None and j.orders[model.time], sum(j.orders)))
    coefficients = [partial_derivative(expr, jet.symbol) for jet in jets]
    calls = {call for each in coefficients for call in nodes.find(each, Call) if call.index in fitted}
    zeros = dict.fromkeys(sought | calls, sympy.S.Zero)
    if not coefficients or any(coefficient.xreplace(zeros) != 0 for coefficient in coefficients):
        return sympy.S.One
    # Neither one that starts at 0 nor a function's slope, which does so too, can be divided by.
    usable = {u.symbol for u in model.unknowns if u.guess != 0} | {call for call in calls if not any(call.orders)}
    factors = sympy.Mul.make_args(sympy.factor_terms(coefficients[-1]))
    return sympy.Mul(*(factor for factor in factors if _is_made_of(factor, usable)))


def _is_made_of(expr: sympy.Expr, usable: Collection[sympy.Expr]) -> bool:
    """Whether the expression is a sum, product or power of these alone, with no difference that could vanish."""
    if expr.is_Pow:
        return bool(expr.exp.is_Number) and _is_made_of(expr.base, usable)
    if expr.is_Add or expr.is_Mul:
        return all(_is_made_of(part, usable) or (expr.is_Mul and part.is_Number and part > 0) for part in expr.args)
    return expr in usable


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
