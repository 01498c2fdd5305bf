"""An eigenproblem as one problem for all of its modes, which have to be found together.

Each listed mode gets a copy of the fields, followed by its eigenvalue as a field that is uniform in space. The
equations are stated once, over the first copy, and are linear in the eigenvalue's symbol, which stands for its power.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import rounded, substitute
from symbolic_pinn.symbolic.expr.atoms import Jet, jet_of
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.families.points import combinations
from symbolic_pinn.symbolic.model import Context, Field, Integral, Model, Observation, Quantity, entry_name
from symbolic_pinn.symbolic.passes.mapping import rewritten, with_terms

_MOST_RUNS = 200  # of consecutive readings of one mode; beyond that, readings are sorted by mode


def mode_axis(context: Context) -> int | None:
    name = context.spectrum and context.spectrum.mode
    return next((axis for axis, c in enumerate(context.coordinates) if c.name == name), None)


def mode_numbers(context: Context) -> tuple[int, ...]:
    axis = mode_axis(context)
    return (1,) if axis is None else tuple(sorted(map(int, context.coordinates[axis].values)))


class ModeSelector:
    """Rewrites expressions of an eigenproblem as those of one mode. `integrals` gains that mode's own."""

    def __init__(self, model: Context, integrals: Sequence[Integral]) -> None:
        assert model.spectrum
        self.model, self.integrals, self.axis = model, list(integrals), mode_axis(model)
        self._numbers, self._stride = mode_numbers(model), len(model.fields) + len(model.spectrum.names)
        self._values: dict[sympy.Basic, Jet] = {}
        for index, name in enumerate(model.spectrum.names, len(model.fields)):
            self._values[atoms.variable(name)] = jet = Jet(index, (0,) * len(model.coordinates))
            axes = next(unknown.axes for unknown in model.unknowns if unknown.name == name)
            listed = [model.coordinates[axis] for axis in axes]
            for values in combinations(listed) if axes else ():
                pinned = tuple(sorted(zip(axes, values, strict=True)))
                self._values[atoms.variable(entry_name(name, listed, values))] = jet._replace(pinned=pinned)

    def __call__(self, expr: sympy.Expr, number: int) -> sympy.Expr:
        def rule(node: sympy.Basic) -> sympy.Expr | None:
            if not node.is_Symbol:
                return None
            if jet := jet_of(node) or self._values.get(node):
                pins = dict(jet.pinned)
                copy = self._numbers.index(int(pins.pop(self.axis, number)))  # type: ignore[arg-type]
                return Jet(jet.field + copy * self._stride, jet.orders, tuple(pins.items())).symbol
            if node.name.startswith("@i"):
                entry = rewritten(self.integrals[int(node.name[2:])], lambda part: self(part, number))
                if entry not in self.integrals:
                    self.integrals.append(entry)
                return atoms.integral(self.integrals.index(entry))
            is_mode = self.axis is not None and node == self.model.coordinates[self.axis].symbol
            return rounded(number) if is_mode else None

        return substitute(expr, rule)

    def readings(self, observation: Observation) -> list[Observation]:
        if self.axis is None:
            return [observation.mapped(lambda expr: self(expr, 1))]
        numbers = self.numbers_at(observation.points)
        rows = np.arange(len(numbers))
        if np.count_nonzero(np.diff(numbers)) > _MOST_RUNS:
            rows = np.argsort(numbers, kind="stable")
        found = []
        for run in np.split(rows, np.flatnonzero(np.diff(numbers[rows])) + 1):
            own = observation.take(run).mapped(partial(self, number=int(numbers[run[0]])))
            found.append(replace(own, points=self.merged(own.points)))
        return found

    def numbers_at(self, points: np.ndarray) -> np.ndarray:
        """The mode of each point."""
        if self.axis is None:
            return np.ones(len(points), dtype=int)
        c = self.model.coordinates[self.axis]
        return np.array(c.values, dtype=int)[c.nearest(points[:, self.axis])]

    def merged(self, points: np.ndarray) -> np.ndarray:
        """The points in the model of all modes, whose mode parameter has one value."""
        return np.where(np.arange(points.shape[1]) == self.axis, 0.0, points)


def all_modes(model: Model) -> Model:
    """The model of all modes, without its members and variants."""
    spectrum, numbers, select = model.spectrum, mode_numbers(model), ModeSelector(model, model.integrals)
    assert spectrum
    values = [Field(name, tuple(model.parameters)) for name in spectrum.names]
    suffixes = [f" of mode {number}" * (len(numbers) > 1) for number in numbers]
    fields = [Field(field.name + suffix, field.axes) for suffix in suffixes for field in (*model.fields, *values)]
    observations = tuple(part for each in model.observations for part in select.readings(each))
    coordinates = list(model.coordinates)
    if select.axis is not None:
        c = coordinates[select.axis]
        coordinates[select.axis] = replace(c, low=-0.5, high=0.5, values=(0.0,), words=(c.choices,))

    def linear(expr: sympy.Expr) -> sympy.Expr:
        symbol = atoms.variable(spectrum.names[0])
        if spectrum.power == 1 or not expr.has(symbol):
            return expr
        slope = substitute(partial_derivative(expr, symbol), {symbol: sympy.S.One}.get) / spectrum.power
        return substitute(expr, {symbol: sympy.S.Zero}.get) + symbol * slope

    own = len(model.integrals)
    return replace(
        with_terms(model, linear, lambda place: place),
        coordinates=tuple(coordinates),
        fields=tuple(fields),
        unknowns=tuple(unknown for unknown in model.unknowns if unknown.name not in spectrum.names),
        integrals=(*(rewritten(entry, linear) for entry in model.integrals), *select.integrals[own:]),
        observations=observations,
        spectrum=replace(spectrum, modes=numbers),
    )


def of_mode(model: Context, quantity: Quantity, number: int) -> Quantity:
    """A quantity for one mode, over the fields of `all_modes(model)`."""
    select = ModeSelector(model, quantity.integrals)
    components = tuple(select(part, number) for part in quantity.components)
    return replace(quantity, components=components, integrals=tuple(select.integrals))
