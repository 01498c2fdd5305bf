"""Whether the equations and conditions fix the fields, and what they leave open.

The analysis is structural: it counts equations against fields, and conditions against the constants of integration
along each axis. Where only the solution could tell, a problem counts as sound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import sympy

from symbolic_pinn.errors import Error, IllPosedError
from symbolic_pinn.geometry import Box
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.checks.axis_conditions import AxisCount
from symbolic_pinn.symbolic.checks.boundary_conditions import inflow_gaps, shape_gaps
from symbolic_pinn.symbolic.checks.classification import Operator
from symbolic_pinn.symbolic.checks.missing import Given, MissingCondition, location
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.model import Model, Place, Term
from symbolic_pinn.symbolic.probing import Probe
from symbolic_pinn.symbolic.structure import blocks, by_field, governing, match, with_integrands


@dataclass
class Analysis:
    """`errors` are about the count of equations; with any, the conditions are not counted.

    `spare` counts conditions on single numbers that the fields do not need, and `surplus` says whether there is such
    a condition on a whole line or face. `borrowed` says whether a field is fixed through one that it drives.
    `floating` are the fields whose level nothing fixes, each with its entry of `gaps`.
    """

    errors: list[Error] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    gaps: list[MissingCondition] = field(default_factory=list)
    floating: dict[int, MissingCondition] = field(default_factory=dict)
    spare: int = 0
    surplus: bool = False
    borrowed: bool = False


def analyse(probe: Probe) -> Analysis:
    """The structural analysis of the probe's model."""
    model = probe.model
    if model.spectrum and model.spectrum.modes:
        first = replace(model, fields=model.spectrum.own_fields(model.fields))
        return analyse(Probe(replace(first, spectrum=replace(model.spectrum, modes=()))))
    stated = [term for term in model.conditions if not model.spectrum or term.span != model.spectrum.sizing]
    distinct = {(term.residual, term.place): term for term in stated}
    givens = [Given.of(model, term) for term in distinct.values()]
    parts = _equation_sets(probe)
    for equations, where in parts:
        if error := _miscount(model, equations, givens, where):
            return Analysis([error])
    equations = min((part for part, _ in parts), key=_total_order)
    governed = governing(model, equations)
    standing_in = _standing_in(model, governed, givens)
    givens = [given for given in givens if given not in standing_in]
    analysis = Analysis(operators=[Operator(probe, block) for block in blocks(model, governed)])
    analysis.borrowed = bool(standing_in)
    analysis.spare = sum(_numbers(model, given) for given in givens) - _constants(model, governed, standing_in)
    _count_conditions(probe, analysis, givens)
    _find_levels(model, analysis, givens + standing_in)
    return analysis


def _equation_sets(probe: Probe) -> list[tuple[list[Term], str]]:
    """The equations that hold together in each part of the domain, with a point of that part."""
    model = probe.model
    if all(equation.place.where == sympy.true for equation in model.equations):
        return [(list(model.equations), "")]
    points = probe.thorough(Place()).points
    masks = np.array([places.selects(model, Place(where=e.place.where), points) for e in model.equations]).T
    parts = {mask.tobytes(): (mask, point) for mask, point in zip(masks, points, strict=True)}
    return [
        ([model.equations[i] for i in np.flatnonzero(mask)], f" near {location(model, point, range(len(point)))}")
        for mask, point in parts.values()
    ]


def _total_order(equations: Sequence[Term]) -> int:
    return sum(max((sum(jet.orders) for jet in jets_in(e.residual)), default=0) for e in equations)


def _standing_in(model: Model, governed: dict[int, Term], givens: Sequence[Given]) -> list[Given]:
    """The conditions that serve as the equation of a field of fewer coordinates, such as a tank's level m(t)."""
    reduced = [i for i, f in enumerate(model.fields) if i not in governed and len(f.axes) < len(model.coordinates)]
    options = []
    for index in reduced:
        fitting = [i for i, given in enumerate(givens) if given.free == set(model.fields[index].axes)]
        ends = _ends_of(model, index)  # one that no condition names is placed by a second condition there
        options.append(sorted(fitting, key=lambda i: (-_order_in(givens[i], index), ends.isdisjoint(_pins(givens[i])))))
    return [givens[i] for i in match(options)]


def _pins(given: Given) -> Iterator[tuple[int, float]]:
    return ((axis, at) for axis, positions in given.positions.items() for at in positions)


def _ends_of(model: Model, index: int) -> set[tuple[int, float]]:
    """The ends of intervals that a field moves, each as its axis and its position."""
    return {
        (axis, at)
        for axis, c in enumerate(model.coordinates)
        for at, end in zip((c.low, c.high), c.ends, strict=True)
        if end is not None and any(jet.field == index for jet in jets_in(end))
    }


def _constants(model: Model, governed: dict[int, Term], standing_in: Sequence[Given]) -> int:
    """The initial values that fields without an equation of their own take. A moving end takes at least one."""
    lone = (index for index, field in enumerate(model.fields) if index not in governed and len(field.axes) == 1)
    return sum(
        max([int(bool(_ends_of(model, index))), *(_order_in(each, index) for each in standing_in)]) for index in lone
    )


def _order_in(given: Given, index: int) -> int:
    """The order of a field's highest derivative in a condition; -1 if it lacks the field."""
    return max((sum(jet.orders) for jet in given.jets if jet.field == index), default=-1)


def _miscount(model: Model, equations: Sequence[Term], givens: Sequence[Given], where: str) -> Error | None:
    governed = governing(model, equations)
    names = ", ".join(f.name for f in model.fields)
    tally = f"{_some(len(equations), 'equation')} for {_some(len(model.fields), 'field')} ({names}){where}"
    if len(governed) + len(_standing_in(model, governed, givens)) < len(model.fields):
        lacking = [f.name for i, f in enumerate(model.fields) if i not in governed]
        for c in model.coordinates:
            for name in (model.fields[jet.field].name for jet in jets_in(*filter(None, c.ends))):
                if name in lacking:
                    fix = f"give its speed there, as in `{name}' = -u_{c.name} at {c.name} = {name}`"
                    return IllPosedError(f"nothing determines the moving end {name}", c.span, fix)
        return IllPosedError(
            f"too few equations: {tally}, and none is left for {', '.join(lacking)}",
            equations[-1].span if equations else None,
            f"add an equation; if {lacking[0]} is not a field, define it or declare it with `unknown`",
        )
    taken = set(map(id, governed.values()))
    if extra := [e for e in equations if id(e) not in taken]:
        return IllPosedError(
            f"too many equations: {tally}",
            extra[-1].span,
            "a condition needs a place, such as `on boundary`; a further field needs its name in the `field` line",
        )
    return None


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _numbers(model: Model, given: Given) -> int:
    """How many single numbers a condition gives. The boundary of an interval is two points."""
    if given.dimension or not given.term.place.boundary or not given.free:
        return int(given.dimension == 0)
    ends = np.array([model.low, model.high])
    for axis, value in given.term.place.pinned:
        ends[:, axis] = value
    return int(places.selects(model, given.term.place, ends).sum())


def _count_conditions(probe: Probe, analysis: Analysis, givens: Sequence[Given]) -> None:
    model = probe.model
    boxed = model.shape is None or isinstance(model.shape, Box)
    for axis in sorted(range(len(model.coordinates)), key=lambda axis: axis != model.time):
        if not model.coordinates[axis].periodic and (boxed or axis == model.time):
            count = AxisCount(probe, axis, analysis.operators, givens).count()
            analysis.gaps += count.gaps
            analysis.spare -= count.used
            analysis.surplus |= count.surplus
            analysis.borrowed |= count.borrowed
    for operator in analysis.operators:
        analysis.gaps += inflow_gaps(operator, givens)
        if not boxed:
            gaps, surplus = shape_gaps(operator, givens)
            analysis.gaps += gaps
            analysis.surplus |= surplus
            analysis.borrowed = True  # counting by points does not tell whose conditions serve whom
    analysis.spare = max(0, analysis.spare)


def _find_levels(model: Model, analysis: Analysis, givens: Sequence[Given]) -> None:
    equations = by_field(model, model.equations)
    for operator in analysis.operators:
        if any(other.reach == operator.block.reach for other in analysis.gaps):
            continue
        for group in _shiftable(model, operator.block.fields, equations):
            # Without a time derivative, the level is free anew at every instant.
            orders = operator.field_orders[np.isin(operator.block.fields, group)]
            static = model.time in operator.axes and not orders[:, model.time].any()
            fixing = [
                g for g in givens if not g.fields.isdisjoint(group) and _feels_level(model, g.term.residual, group)
            ]
            fixing = [g for g in fixing if not (static and model.time in g.positions)]
            if not fixing:
                analysis.floating[group[0]] = gap = _floating(model, operator, group)
                analysis.gaps.append(gap)
            elif _takes_a_number(model, operator) and all(given.dimension == 0 for given in fixing):
                analysis.spare = max(0, analysis.spare - 1)


def _shiftable(model: Model, fields: tuple[int, ...], equations: list[list[Term]]) -> list[tuple[int, ...]]:
    """The fields to which the equations let a constant be added: singly or, as in heat exchange, all together."""

    def unfelt(group: tuple[int, ...]) -> bool:
        return not any(
            _feels_level(model, equation.residual, group) for index in group for equation in equations[index]
        )

    singles: list[tuple[int, ...]] = [(index,) for index in fields if unfelt((index,))]
    return singles or [fields] * (len(fields) > 1 and unfelt(fields))


def _takes_a_number(model: Model, operator: Operator) -> bool:
    """Whether the level is a constant beyond those that were counted along the axes."""
    return operator.partial or any(model.coordinates[axis].periodic for axis in operator.axes)


def _feels_level(model: Model, expr: sympy.Expr, group: tuple[int, ...]) -> bool:
    """Whether adding a constant to the fields changes the expression. It does not change u(0) - u(1)."""
    for part in with_integrands(model, expr):
        plain = [jet.symbol for jet in jets_in(part) if jet.field in group and not any(jet.orders)]
        if len(plain) == 1 or sympy.Add(*(partial_derivative(part, symbol) for symbol in plain)) != 0:
            return True
    return False


def _floating(model: Model, operator: Operator, group: tuple[int, ...]) -> MissingCondition:
    index, names = group[0], " and ".join(model.fields[i].name for i in group)
    name = model.fields[index].name
    mean = f", or add `mean({name}) = 0`" if model.space else ""
    return MissingCondition(
        f"nothing fixes the level of {names}: adding any constant gives another solution",
        f"give the value of {name} at one place{mean}",
        operator.block.equations[operator.block.fields.index(index)].span,
        operator.block.reach,
        certain=index not in operator.multipliers,  # only a pressure's differences matter
    )
