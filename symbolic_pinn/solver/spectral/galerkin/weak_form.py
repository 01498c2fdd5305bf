"""The weak form, derived from the equations: their terms within the elements, on faces and on the boundary."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from itertools import product

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues, site_values
from symbolic_pinn.solver.spectral.galerkin.coefficients import Coefficients
from symbolic_pinn.solver.spectral.galerkin.fluxes import HIGHEST_ORDER, FaceTerm, green, penalties, upwinding
from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Integrand, Orders
from symbolic_pinn.solver.spectral.galerkin.structure import Line, Structure, jet_symbol, structure_of
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import apply
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Place

_MANY = 3  # fields, from which on it pays to factorise them one by one
VISCOSITY = sympy.Symbol("@viscosity", real=True)  # the vanishing diffusivity that spreads a shock
_SAFETY, _MIXED_SAFETY = (
    1,
    4,
)  # on the penalty, for a Laplacian and for mixed derivatives; more would stiffen a pressure


class WeakForm:
    """`uniform` are terms whose coefficient is the same all over space, and `volume` is the rest of each equation.

    `cauchy` lists the (field, order in time, order along the normal) that conditions may act on.
    `stated` are the equations without a shock's viscosity, and `posed` those without any smoothing either.
    """

    def __init__(self, form: Form, structure: Structure | None = None) -> None:
        self.form, self.structure = form, structure or structure_of(form)
        self.symbols = symbols = self.structure.symbols
        self.dimension, self.fields = len(form.space), len(symbols.distributed)
        self._coordinates = [coordinate.symbol for coordinate in form.coordinates]
        self.posed = self.stated = self.operator = Integrand(
            symbols, [form.volume * line.expr for line in self.structure.equations]
        )
        self._linear = Coefficients(self.operator)
        self.conditions = list(self.structure.conditions)
        self.viscous, self._speeds = self._forms_shocks(), Program([])
        self._fastest: tuple[ParameterValues | None, float] = (None, 0.0)
        if self.viscous:
            self._add_viscosity()
        self._linear = Coefficients(self.operator)
        if max(sum(component.orders) for _, component in self._linear.table) > HIGHEST_ORDER:
            raise Unsupported
        self.cauchy = sorted({(c.field, c.rate, q) for _, c in self._linear.table for q in range(sum(c.orders))})
        plain = all(sum(c.orders) == max(c.orders) <= 2 for _, c in self._linear.table)
        self.safety = _SAFETY if plain else _MIXED_SAFETY
        self._split_volume()
        self.face_terms, self.face = self.faces_of(self._linear)
        self.boundary, self.lowest_rates = self._boundary()
        self.continuous = Integrand(symbols, [expr.xreplace(self.structure.measures) for expr in form.continuous])
        self.jumps = [
            Integrand(symbols, [S(jump).xreplace(self.structure.measures) for jump in load.jumps])
            for load in form.loads
        ]
        self.lumped = [Integrand(symbols, [each.expr]) for each in self.structure.lumped]
        everything = [self.operator, self.boundary, self.continuous, *self.jumps, *self.lumped]
        coefficients = [expr for integrand in everything for expr in integrand.coefficients()]
        self.linear = not any(map(symbols.has_unknowns, coefficients))
        time = None if form.time is None else self._coordinates[form.time]
        self.switching = any(time in test.free_symbols for line in self.conditions for test in _tests(line.place))
        self.constant = self.linear and not self.switching and not any(time in e.free_symbols for e in coefficients)
        self.rates = [
            max((symbols.order(c.rate) for each in everything for c in each.components if c.field == f), default=0)
            for f in range(self.fields)
        ]
        slots = [slot for each in everything for slot in each.scalars]
        self.scalar_rates = [
            max((symbols.order(k) for k, i in slots if i == index), default=0) for index in range(len(self.lumped))
        ]
        self.past_slots = sorted({(k, i) for k, i in slots if k > symbols.order(k)})
        self.order = max(*self.rates, *self.scalar_rates, 0)

    @cached_property
    def parabolic(self) -> bool:
        """Whether jumps are smoothed out: every field that evolves is of first order in time, and diffuses."""
        spatial = {(row, c.field) for row, c, _ in self.stated.partials if any(c.orders)}
        diffusing = {row for row, c, _ in self.stated.partials if row == c.field and sum(c.orders) in (2, 4)}
        evolving = {row for row, _ in spatial if self.rates[row]}
        return max(self.rates) == 1 and evolving <= diffusing

    @cached_property
    def separate(self) -> bool:
        """Whether there are many fields, which meet only through their values at one point, as in reactions."""
        crossing = (c for row, c, _ in self.stated.partials if row != c.field)
        joined = ({c.field for c in self.symbols.components_in(expr)} for expr in self.continuous.exprs)
        return (
            self.fields >= _MANY
            and min(self.rates) == self.order
            and not (self.lumped or self.form.loads or self.symbols.channels)
            and not any(c.rate or any(c.orders) for c in crossing)
            and all(len(fields) == 1 for fields in joined)
        )

    @cached_property
    def elliptic(self) -> bool:
        """Whether each field but a multiplier has a derivative of even order along every axis, and none higher."""

        def has_even_order(field: int) -> bool:
            own = [c.orders for row, c in self._linear.table if row == c.field == field]
            top = max(map(sum, own), default=0)
            return (
                top > 0
                and top % 2 == 0
                and all(any(orders[axis] == top for orders in own) for axis in range(self.dimension))
            )

        return all(field in self.structure.multipliers or has_even_order(field) for field in range(self.fields))

    @cached_property
    def scalar_sizes(self) -> np.ndarray:
        """The rough size of each scalar."""
        form, structure = self.form, self.structure
        sizes = form.scales.field_scale[self.symbols.lumped].tolist()
        for each in (each for each in structure.lumped if each.own is not None):
            measure = places.spatial_rule(form, each.place, 2).weights.sum() if each.summed else 1.0
            sizes.append(measure * form.scales.size(each.expr, each.place))
        return np.append(sizes, form.scales.field_scale[self.symbols.distributed][structure.gauged])

    @cached_property
    def gauge_sizes(self) -> list[float]:
        """The rough size of each gauged field's equation."""
        return [
            self.form.scales.size(self.form.volume * self.structure.equations[f].expr) for f in self.structure.gauged
        ]

    def _split_volume(self) -> None:
        varying = {*(self._coordinates[axis] for axis in self.form.space), atoms.REGION}
        switched = {
            symbol
            for expr in self.operator.exprs
            for node in expr.atoms(sympy.Rel, sympy.Heaviside, sympy.sign)
            for symbol in node.free_symbols
        }
        self.uniform = [
            (row, component)
            for (row, component), expr in self._linear.table.items()
            if varying.isdisjoint(expr.free_symbols)
            and not self.symbols.has_unknowns(expr)
            and self.operator.components[component] not in switched
        ]
        self.uniform_coefficients = Integrand(self.symbols, [self._linear.table[key] for key in self.uniform])
        zeros: list[dict[sympy.Symbol, sympy.Expr]] = [{} for _ in range(self.fields)]
        for row, component in self.uniform:
            zeros[row][self.operator.components[component]] = S.Zero
        rest = {
            (row, self._linear.orders(())): self.operator.exprs[row].xreplace(zero) for row, zero in enumerate(zeros)
        }
        rest = {test: expr for test, expr in rest.items() if expr != 0} | self._degenerate()
        self.volume_tests, self.volume = list(rest), Integrand(self.symbols, list(rest.values()))

    def faces_of(self, linear: Coefficients) -> tuple[list[FaceTerm], Integrand]:
        """The terms on faces, with their coefficients, for these equations or the same on a moving mesh."""
        parts: dict[FaceTerm, list[sympy.Expr]] = defaultdict(list)
        for term, expr in (
            *green(linear),
            *penalties(linear, self.safety, self.volume_tests),
            *upwinding(linear, self.structure.multipliers),
        ):
            parts[term].append(expr)
        sums = {term: total for term, exprs in parts.items() if (total := sympy.Add(*exprs)) != 0}
        return list(sums), Integrand(self.symbols, list(sums.values()))

    def _forms_shocks(self) -> bool:
        """Whether the equations are a nonlinear first-order system on a line, whose solution may not stay smooth."""
        partials = self.operator.partials
        first = [expr for _, c, expr in partials if any(c.orders) or c.rate]
        return (
            self.dimension == 1
            and self.form.time is not None
            and all(sum(c.orders) + c.rate <= 1 for _, c, _ in partials)
            and {row for row, c, _ in partials if c.rate and c.field == row} == set(range(self.fields))
            and any(any(c.orders) for _, c, _ in partials)
            and any(self.symbols.components_in(expr) for expr in first)
        )

    def _add_viscosity(self) -> None:
        """Diffuses the conserved quantities, which selects the entropy solution."""
        slopes = [jet_symbol(self.symbols, field, 0, (1,)) for field in range(self.fields)]
        moving = [field for field in range(self.fields) if self._linear.speed(field) != 0]
        self._speeds = Program(
            [self._linear.speed(field).xreplace({self._linear.normal(0): S.One}) for field in moving]
        )
        exprs = list(self.operator.exprs)
        for row in moving:
            gradient = sympy.Add(*(self._linear.mass(row, field) * slope for field, slope in enumerate(slopes)))
            exprs[row] -= self._linear.direction * VISCOSITY * self._linear.along(gradient, 0)
        self.operator = Integrand(self.symbols, exprs)
        if not self.form.coordinates[self.form.space[0]].periodic:
            self.conditions += [Line(slopes[field], place) for field, place in self._left_open(moving).items()]

    def _left_open(self, fields: list[int]) -> dict[int, Place]:
        """The boundary at which no stated condition stands for each field, so that its viscosity needs one."""
        taken: dict[int, list[Place]] = {field: [] for field in fields}
        for line in self.conditions:
            own = (c.field for c in self.symbols.components_in(line.expr) if c.field in taken)
            if free := [field for field in own if line.place not in taken[field]]:
                taken[free[-1]].append(line.place)
        return {field: Place(boundary=True, without=tuple(stated)) for field, stated in taken.items()}

    def speed(self, setting: ParameterValues) -> float:
        """The speed of the fastest wave, over the fields' expected ranges."""
        if self._speeds.outputs and setting is not self._fastest[0]:
            form, scales = self.form, self.form.scales
            unit = np.random.default_rng(0).uniform(-1, 1, (len(form.coordinates) + len(form.fields), 64))
            values = site_values(
                form, ((form.high + form.low) + (form.high - form.low) * unit[: len(form.low)].T) / 2, 0, None
            )
            fields = scales.field_shift[:, None] + scales.field_scale[:, None] * unit[len(form.low) :]
            for symbol in set(self._speeds.inputs) - values.keys():
                values[symbol] = fields[jet.field] if (jet := atoms.jet_of(symbol)) else 0.0
            speeds = np.hstack(self._speeds(values | setting.scalars, setting.functions))
            fastest = speeds[np.isfinite(speeds)].max(initial=0.0)
            self._fastest = setting, float(fastest or scales.lengths[form.space[0]] / scales.lengths[form.time])
        return self._fastest[1]

    def _degenerate(self) -> dict[tuple[int, Orders], sympy.Expr]:
        """Fluxes that turn a negative diffusivity positive within each element, by equation and test derivative.

        They are for a diffusivity that vanishes with its field, which errors may take below 0, and are conservative.
        """
        fluxes = {}
        for row, axis in product(range(self.fields), range(self.dimension)):
            value, slope = (jet_symbol(self.symbols, row, 0, self._linear.orders((axis,) * order)) for order in (0, 1))
            diffusion = self._linear.table.get((row, Component(row, 0, self._linear.orders((axis, axis)))), S.Zero)
            mass = self._linear.mass(row, row)
            if value in diffusion.free_symbols and mass != 0 and diffusion.xreplace({value: S.Zero}) == 0:
                excess = apply(sympy.Max, self._linear.forward(row) * diffusion, S.Zero)
                fluxes[row, self._linear.orders((axis,))] = 2 * self._linear.forward(row) * excess * slope
        return fluxes

    def _boundary(self) -> tuple[Integrand, list[int]]:
        """The conditions, with the time derivatives of those whose field is also differentiated in space and time."""

        def acts(expr: sympy.Expr, lowest: int) -> bool:
            return any(
                (c.field, c.rate, sum(c.orders)) in self.cauchy
                for c in self.symbols.components_in(expr)
                if c.rate >= lowest
            )

        if not all(acts(line.expr, 0) for line in self.conditions):
            raise Unsupported
        lowest = [0] * len(self.conditions)
        for line in list(self.conditions):
            if any(c.rate for c in self.symbols.components_in(line.expr)):
                continue
            for rate in range(1, max((k for _, k, _ in self.cauchy), default=0) + 1):
                assert self.form.time is not None
                line = line._replace(expr=total_derivative(line.expr, self.form.time, self._coordinates))
                if acts(line.expr, rate):
                    if any(jet.pinned for jet in atoms.jets_in(line.expr)):
                        raise Unsupported
                    self.conditions.append(line)
                    lowest.append(rate)
        return Integrand(self.symbols, [line.expr for line in self.conditions]), lowest


def _tests(place: Place) -> list[sympy.Basic]:
    return [place.where, *(test for other in place.without for test in _tests(other))]
