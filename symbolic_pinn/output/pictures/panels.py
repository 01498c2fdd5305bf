"""What is drawn: each field, a user's expression, a residual or an error, as one scalar over some axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import sympy

from symbolic_pinn.output.labels import labelled, shown_unit
from symbolic_pinn.output.result import Result, component_names
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import integral, jets_in
from symbolic_pinn.symbolic.model import Model, Place, Quantity
from symbolic_pinn.symbolic.units.registry import NO_UNIT, Unit


@dataclass(frozen=True)
class Panel:
    """`quantity` has the scalar first, then for a vector the components that streamlines follow.

    A `deviation` is ideally zero, and is drawn around zero. `place` narrows where the scalar means something.
    Values are in `unit`.
    """

    result: Result
    name: str
    quantity: Quantity
    exact: sympy.Expr | None = None
    deviation: bool = False
    place: Place = Place()
    unit: Unit = NO_UNIT

    @property
    def title(self) -> str:
        return labelled(self.name, self.unit.text)

    @property
    def expr(self) -> sympy.Expr:
        return self.quantity.components[0]

    @property
    def reads_elsewhere(self) -> bool:
        """Whether it holds an integral, a delay or a memory."""
        return any(integral(index) in self.expr.free_symbols for index in range(len(self.quantity.integrals)))

    def values(self, points: np.ndarray) -> np.ndarray:
        values = self.unit.from_si(self.result.components(self.quantity, points))
        values[~self.result.within_ends(points, self.quantity.axes)] = np.nan
        if self.place.where == sympy.true:
            return values
        return np.where(places.selects(self.result.model, self.place, points)[:, None], values, np.nan)

    def stderr(self, points: np.ndarray) -> np.ndarray:
        return (
            self.result.components(_only(self.quantity, lambda parts: parts[:1]), points, True)[:, 0] / self.unit.scale
        )


def axes_of(model: Model, expr: sympy.Expr) -> tuple[int, ...]:
    """The coordinates that a field's expression varies along."""
    axes = {axis for axis, coordinate in enumerate(model.coordinates) if coordinate.symbol in expr.free_symbols}
    for jet in jets_in(expr):
        axes |= set(model.fields[jet.field].axes) - {axis for axis, _ in jet.pinned}
    if not axes - {*model.parameters} and not jets_in(expr):  # an integral over space, say
        axes |= {
            *model.parameters,
            *([model.time] if model.time is not None else [] if model.parameters else model.space),
        }
    return tuple(sorted(axes or ([model.time] if model.time is not None else model.space)))


def of_fields(result: Result) -> list[Panel]:
    model = result.model
    panels = []
    for name, members in model.vectors.items():
        if len(members) == len(model.space) > 1:
            parts = [result.field(index) for index in members]
            panels.append(of_formula(result, f"|{name}|", _length(parts), *parts))
    for index, field in enumerate(model.fields):
        if field.name.startswith("re("):
            modulus = _length([result.field(index), result.field(index + 1)])
            panels.append(of_formula(result, f"|{field.name[3:-1]}|", modulus))
        panels.append(replace(of_formula(result, field.name, result.field(index)), exact=field.exact))
    return [_in_unit(panel) for panel in panels]


def of_expressions(result: Result, texts: Sequence[str]) -> list[Panel]:
    panels = []
    for text in texts:
        quantity = result.quantity(text)
        parts = quantity.components
        if quantity.shape == (len(result.model.space),) and len(parts) > 1 and not quantity.complex:
            panels.append(Panel(result, f"|{text}|", _only(quantity, lambda own: (_length(own), *own))))
            continue
        for index, name in enumerate(component_names(text, quantity)):
            panels.append(Panel(result, name, _only(quantity, itemgetter(slice(index, index + 1)))))
    return [_in_unit(panel) for panel in panels]


def of_residuals(result: Result) -> list[Panel]:
    panels = []
    equations = result.model.equations
    for index, term in enumerate(equations):
        name = term.label or (f"line {term.span.line}" if term.span else f"equation {index + 1}")
        siblings = [i for i, other in enumerate(equations) if term.span and other.span == term.span]
        part = f" [{siblings.index(index) + 1}]" if len(siblings) > 1 else ""
        panel = of_formula(result, "residual" if len(equations) == 1 else f"residual, {name}{part}", term.residual)
        panels.append(replace(panel, deviation=True, place=term.place))
    return panels


def of_errors(result: Result) -> list[Panel]:
    return [
        replace(
            of_formula(result, f"{field.name} − exact", result.field(index) - field.exact),
            deviation=True,
            unit=shown_unit(result.model, field.name, difference=True),
        )
        for index, field in enumerate(result.model.fields)
        if field.exact is not None
    ]


def of_formula(result: Result, name: str, *exprs: sympy.Expr) -> Panel:
    model = result.model
    quantity = Quantity(exprs, (len(exprs),), False, axes_of(model, exprs[0]), model.integrals, model.functions)
    return Panel(result, name, quantity)


def _length(parts: Sequence[sympy.Expr]) -> sympy.Expr:
    return sympy.sqrt(sympy.Add(*(part**2 for part in parts)))


def _in_unit(panel: Panel) -> Panel:
    return replace(panel, unit=shown_unit(panel.result.model, panel.name))


def _only(quantity: Quantity, pick: Callable[[tuple[sympy.Expr, ...]], tuple[sympy.Expr, ...]]) -> Quantity:
    """The quantity with other components, for each geometry that a parameter gives."""
    variants = tuple(_only(variant, pick) for variant in quantity.variants)
    return replace(quantity, components=pick(quantity.components), variants=variants)
