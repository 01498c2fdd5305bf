"""The weak form, derived from the equations by Green's formula.

Each equation is tested on each element as it stands. Integrating its linearisation by parts and back again adds a
term on the element's boundary for every derivative that a field lacks there beside its numerical trace: the mean of
both sides within the domain, and on the boundary the nearest value that meets the conditions. This is the
weighted-residual form of discontinuous Galerkin methods (Brezzi, Cockburn, Marini and Süli, 2006). Even orders get
the symmetric interior penalty (Arnold, 1982), and odd ones Rusanov's dissipation, so a divergence is conserved.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement, permutations, product
from typing import NamedTuple

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues, site_values
from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Integrand, Orders
from symbolic_pinn.solver.spectral.galerkin.structure import Line, jet_symbol, structure_of
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import apply, power
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Place

PENALTY = sympy.Symbol("@penalty", real=True)  # the constant of the element's inverse trace inequality, per length
VISCOSITY = sympy.Symbol("@viscosity", real=True)  # the vanishing diffusivity that spreads a shock
_SAFETY, _MIXED_SAFETY = (
    1,
    4,
)  # on the penalty, for a Laplacian and for mixed derivatives; more would stiffen a pressure
_HIGHEST_ORDER = 6


class FaceTerm(NamedTuple):
    """`coefficient` times the defect of `component`, against the derivative `test` of an equation's test function.

    A `shared` coefficient is averaged over the two sides of a face.
    """

    equation: int
    test: Orders
    component: Component
    shared: bool


class WeakForm:
    """`uniform` are terms whose coefficient is the same all over space, and `volume` is the rest of each equation.

    `cauchy` lists the (field, order in time, order along the normal) that conditions may act on.
    """

    def __init__(self, form: Form) -> None:
        self.form, self.structure = form, structure_of(form)
        self.symbols = symbols = self.structure.symbols
        self.dimension, self.fields = len(form.space), len(symbols.distributed)
        self._coordinates = [coordinate.symbol for coordinate in form.coordinates]
        self.stated = self.operator = Integrand(symbols, [form.volume * line.expr for line in self.structure.equations])
        self._coefficients = {(row, component): expr for row, component, expr in self.operator.partials}
        self.conditions = list(self.structure.conditions)
        self.viscous, self._speeds = self._forms_shocks(), Program([])
        self._fastest: tuple[ParameterValues | None, float] = (None, 0.0)
        if self.viscous:
            self._add_viscosity()
        self._coefficients = {(row, component): expr for row, component, expr in self.operator.partials}
        if max(sum(component.orders) for _, component in self._coefficients) > _HIGHEST_ORDER:
            raise Unsupported
        self.cauchy = sorted({(c.field, c.rate, q) for _, c in self._coefficients for q in range(sum(c.orders))})
        plain = all(sum(c.orders) == max(c.orders) <= 2 for _, c in self._coefficients)
        self.safety = _SAFETY if plain else _MIXED_SAFETY
        self._split_volume()
        self._gather_faces()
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
    def elliptic(self) -> bool:
        """Whether each field but a multiplier has a derivative of even order along every axis, and none higher."""

        def has_even_order(field: int) -> bool:
            own = [c.orders for row, c in self._coefficients if row == c.field == field]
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
            for (row, component), expr in self._coefficients.items()
            if varying.isdisjoint(expr.free_symbols)
            and not self.symbols.has_unknowns(expr)
            and self.operator.components[component] not in switched
        ]
        self.uniform_coefficients = Integrand(self.symbols, [self._coefficients[key] for key in self.uniform])
        zeros: list[dict[sympy.Symbol, sympy.Expr]] = [{} for _ in range(self.fields)]
        for row, component in self.uniform:
            zeros[row][self.operator.components[component]] = S.Zero
        rest = {(row, self._orders(())): self.operator.exprs[row].xreplace(zero) for row, zero in enumerate(zeros)}
        rest = {test: expr for test, expr in rest.items() if expr != 0} | self._degenerate()
        self.volume_tests, self.volume = list(rest), Integrand(self.symbols, list(rest.values()))

    def _gather_faces(self) -> None:
        parts: dict[FaceTerm, list[sympy.Expr]] = defaultdict(list)
        for term, expr in (*self._green(), *self._penalties(), *self._upwinding()):
            parts[term].append(expr)
        sums = {term: total for term, exprs in parts.items() if (total := sympy.Add(*exprs)) != 0}
        self.face_terms, self.face = list(sums), Integrand(self.symbols, list(sums.values()))

    def _normal(self, axis: int) -> sympy.Symbol:
        return atoms.normal(self.form.space[axis])

    def _orders(self, axes: tuple[int, ...]) -> Orders:
        return tuple(axes.count(axis) for axis in range(self.dimension))

    def _along(self, expr: sympy.Expr, axis: int) -> sympy.Expr:
        """The derivative along an axis of space, over which scalars do not vary."""
        found = total_derivative(expr, self.form.space[axis], self._coordinates)
        jets = [
            jet
            for jet in atoms.jets_in(found)
            if jet.field in self.symbols.lumped and jet.orders[self.form.space[axis]]
        ]
        return found.xreplace({jet.symbol: S.Zero for jet in jets}) if jets else found

    def _green(self) -> Iterator[tuple[FaceTerm, sympy.Expr]]:
        """Moves one derivative after another from the field to the test function, in every order alike."""
        for (row, component), coefficient in self._coefficients.items():
            axes = tuple(axis for axis, order in enumerate(component.orders) for _ in range(order))
            sequences = sorted(set(permutations(axes)))
            for sequence in sequences:
                tests: dict[tuple[int, ...], sympy.Expr] = {(): coefficient / len(sequences)}
                for position, axis in enumerate(sequence, 1):
                    defect = component._replace(orders=self._orders(sequence[position:]))
                    for moved, expr in tests.items():
                        yield FaceTerm(row, self._orders(moved), defect, False), self._normal(axis) * expr
                    if position < len(sequence):
                        following: dict[tuple[int, ...], sympy.Expr] = defaultdict(lambda: S.Zero)
                        for moved, expr in tests.items():
                            following[moved] -= self._along(expr, axis)
                            following[tuple(sorted((*moved, axis)))] -= expr
                        tests = {moved: expr for moved, expr in following.items() if expr != 0}

    def _principal(self, row: int, field: int, rate: int, order: int) -> sympy.Expr:
        """The coefficient of the derivative of this order along the normal."""
        return sympy.Add(
            *(
                self._coefficients[key] * sympy.Mul(*map(self._normal, axes))
                for axes in combinations_with_replacement(range(self.dimension), order)
                if (key := (row, Component(field, rate, self._orders(axes)))) in self._coefficients
            )
        )

    def _on_jumps(
        self, row: int, field: int, rate: int, order: int, size: sympy.Expr
    ) -> Iterator[tuple[FaceTerm, sympy.Expr]]:
        """Penalises the jumps of the derivatives below half of an order. A jump is minus twice a defect."""
        for lower in range((order + 1) // 2):
            for axes in combinations_with_replacement(range(self.dimension), lower):
                term = FaceTerm(row, self._orders(axes), Component(field, rate, self._orders(axes)), True)
                yield term, -2 * size * PENALTY ** (order - 2 * lower - 1)

    def _penalties(self) -> Iterator[tuple[FaceTerm, sympy.Expr]]:
        evens: dict[tuple[int, int, int], set[int]] = defaultdict(set)
        for row, (field, rate, by_axis) in self._coefficients:
            if any(by_axis) and sum(by_axis) % 2 == 0:
                evens[row, field, rate].add(sum(by_axis))
        for key, orders in evens.items():
            top = (-1) ** (max(orders) // 2) * self._principal(*key, max(orders))
            if key == (key[0], key[0], 0) and any(row == key[0] and any(test) for row, test in self.volume_tests):
                top = _sign(self._mass(key[0], key[0])) * _abs(top)
            for order in sorted(orders):
                size = top if order == max(orders) else _sign(top) * _abs(self._principal(*key, order))
                yield from self._on_jumps(*key, order, self.safety * size)

    def _mass(self, row: int, field: int) -> sympy.Expr:
        return self._coefficients.get((row, Component(field, 1, (0,) * self.dimension)), S.Zero)

    def _is_first_order(self, field: int) -> bool:
        return self._mass(field, field) != 0 and not any(
            c.field == field and self.symbols.order(c.rate) > 1 for _, c in self._coefficients
        )

    def _speed(self, field: int) -> sympy.Expr:
        """A bound on the speeds of the waves that carry a field, which no change of the fields' units alters."""
        squares = [
            _abs(coupling / (self._mass(field, field) * self._mass(other, other)))
            for other in range(self.fields)
            if other != field and self._is_first_order(other)
            if (coupling := self._principal(field, other, 0, 1) * self._principal(other, field, 0, 1)) != 0
        ]
        own = self._principal(field, field, 0, 1) / self._mass(field, field)
        return power(sympy.Add(own**2, *squares), S.Half) if squares else _abs(own)

    def _upwinding(self) -> Iterator[tuple[FaceTerm, sympy.Expr]]:
        speeds = {field: self._speed(field) for field in range(self.fields) if self._is_first_order(field)}
        for row in range(self.fields):
            if row not in speeds:
                if (diffusion := self._principal(row, row, 0, 2)) != 0 and not any(
                    self.structure.symbols.rate(j) for j in atoms.jets_in(self.operator.exprs[row])
                ):
                    yield from self._on_jumps(
                        row, row, 0, 1, -_sign(diffusion) * _abs(self._principal(row, row, 0, 1)) / 2
                    )
                continue
            for field, speed in speeds.items():
                yield from self._on_jumps(row, field, 0, 1, self._mass(row, field) * speed / 2)
            for order in range(3, _HIGHEST_ORDER, 2):
                if (dispersion := self._principal(row, row, 0, order)) != 0:
                    yield from self._on_jumps(row, row, 0, order, _sign(self._mass(row, row)) * _abs(dispersion) / 2)
            for flux in range(self.fields):  # diffusion written as a first-order system
                law = self._coefficients.get((flux, Component(flux, 0, (0,) * self.dimension)))
                if law is not None and flux not in speeds and flux not in self.structure.multipliers:
                    coupling = self._principal(row, flux, 0, 1) * self._principal(flux, row, 0, 1)
                    yield from self._on_jumps(row, row, 0, 2, _sign(self._mass(row, row)) * _abs(coupling / law))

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
        moving = [field for field in range(self.fields) if self._speed(field) != 0]
        self._speeds = Program([self._speed(field).xreplace({self._normal(0): S.One}) for field in moving])
        exprs = list(self.operator.exprs)
        for row in moving:
            gradient = sympy.Add(*(self._mass(row, field) * slope for field, slope in enumerate(slopes)))
            exprs[row] -= VISCOSITY * self._along(gradient, 0)
        self.operator = Integrand(self.symbols, exprs)
        if not self.form.coordinates[self.form.space[0]].periodic:
            self.conditions += [Line(slopes[field], Place(boundary=True)) for field in moving]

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
            value, slope = (jet_symbol(self.symbols, row, 0, self._orders((axis,) * order)) for order in (0, 1))
            diffusion = self._coefficients.get((row, Component(row, 0, self._orders((axis, axis)))), S.Zero)
            mass = self._mass(row, row)
            if value in diffusion.free_symbols and mass != 0 and diffusion.xreplace({value: S.Zero}) == 0:
                excess = apply(sympy.Max, _sign(mass) * diffusion, S.Zero)
                fluxes[row, self._orders((axis,))] = 2 * _sign(mass) * excess * slope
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


def _abs(expr: sympy.Expr) -> sympy.Expr:
    return abs(expr) if expr.is_Number else apply(sympy.Abs, expr)


def _sign(expr: sympy.Expr) -> sympy.Expr:
    return sympy.sign(expr) if expr.is_Number else apply(sympy.sign, expr)
