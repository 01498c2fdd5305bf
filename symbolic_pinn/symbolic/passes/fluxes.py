"""What is continuous across an interface or a load.

A derivative of something that jumps holds a delta on the interface: the jump times the normal. An equation holds only
if its deltas cancel, which makes its flux continuous; and whatever is differentiated again must hold no delta itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand.derivatives import fitted_plane, is_fixed
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import Impulse, Slope, facts, has, jets

_DIVERGENCE = "write the equation in divergence form, with each jump inside the derivative: `div(k*grad(u))`"


@dataclass(frozen=True)
class Flux:
    """The equation's own delta is `factor` times the jump of `expr`."""

    expr: sympy.Expr
    factor: sympy.Expr


class FluxBalance:
    """The continuous quantities of a system, across surfaces whose normal lies along `axes`."""

    def __init__(self, scope: Scope, residuals: Sequence[sympy.Expr], axes: Sequence[int]) -> None:
        self._scope, self._axes = scope, axes
        self._smooth: dict[int, int] = {}  # by field, how many of its lowest derivatives are continuous
        self._whole: dict[sympy.Expr, None] = {}  # continuous operands of slopes
        self._inner: dict[sympy.Expr, None] = {}
        for residual in residuals:
            self._note_orders(residual, spare=1)

    def prepare(self, residual: sympy.Expr) -> None:
        """Note what the residual differentiates twice. Call this for every residual before `flux`."""
        for slope in _slopes(residual):
            self._differentiated(slope.args[0], outermost=True)

    def below_fluxes(self) -> list[sympy.Expr]:
        """The fields, their lower derivatives along the normal, and moments such as EI*w''."""
        fields = [self._along_normal(f, order) for f, count in sorted(self._smooth.items()) for order in range(count)]
        return [*fields, *self._whole, *self._inner]

    def flux(self, expr: sympy.Expr) -> Flux | None:
        """None where the expression holds no delta as long as the other quantities are continuous."""
        terms = self._jumping_terms(expr)
        if not terms:
            return None
        coefficients = [coefficient for coefficient, _, _ in terms]
        operands = {operand for _, operand, _ in terms}
        if len(operands) == 1 and {axis for _, _, axis in terms} == set(self._axes):
            factor = sympy.Add(*[coefficient * atoms.normal(axis) for coefficient, _, axis in terms])
            return Flux(operands.pop(), factor if len(terms) > 1 else coefficients[0])
        factor = _common_factor(coefficients)
        if not all(self.is_continuous(coefficient / factor) for coefficient in coefficients):
            raise CompileError("cannot tell what is continuous where this equation's terms jump", fix=_DIVERGENCE)
        normals = {axis: atoms.normal(axis) if len(self._axes) > 1 else S.One for axis in self._axes}
        return Flux(sympy.Add(*[c / factor * operand * normals[axis] for c, operand, axis in terms]), factor)

    def is_continuous(self, expr: sympy.Expr, materials: bool = True) -> bool:
        if (
            materials
            and self._scope.time not in self._axes
            and any(is_fixed(self._scope, s) or fitted_plane(self._scope, s) for s in facts(expr).switches)
        ):
            return False
        return not has(expr, Slope, Impulse) and all(self._is_smooth(jet) for jet in jets(expr))

    def _order(self, jet: Jet) -> int:
        return 0 if jet.pinned else sum(jet.orders[axis] for axis in self._axes)

    def _is_smooth(self, jet: Jet) -> bool:
        constant = self._scope.axes_of(jet.symbol).isdisjoint(self._axes)
        return constant or self._order(jet) < self._smooth.get(jet.field, 0)

    def _note_orders(self, expr: sympy.Expr, spare: int) -> None:
        """A derivative of order n is a plain function only if the n below it are continuous."""
        for jet in jets(expr):
            if (count := self._order(jet) - spare) > self._smooth.get(jet.field, 0):
                self._smooth[jet.field] = count
        for slope in _slopes(expr):
            self._note_orders(slope.args[0], spare=0)

    def _differentiated(self, operand: sympy.Expr, outermost: bool) -> None:
        for slope in _slopes(operand):
            self._differentiated(slope.args[0], outermost=False)
        if flux := self.flux(operand):
            if not jets(flux.expr):
                raise CompileError(
                    "this differentiates a given jump twice", fix="write the derivative out, piece by piece"
                )
            normal = any(atoms.normal(axis) in facts(flux.expr).symbols for axis in self._axes)
            if outermost and normal and len(self._jumping_terms(operand)) > 1:
                fix = "split it into second-order equations, with the moments as fields"
                raise CompileError("cannot derive the interface conditions of this equation", fix=fix)
            terms = self._jumping_terms(operand)
            if len(terms) == 1:
                self._whole[terms[0][1]] = None
            else:
                self._inner[flux.expr] = None

    def _jumping_terms(self, expr: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr, int]]:
        """(coefficient, operand, axis) for each derivative in the expression whose operand may jump."""
        carriers = [(slope, slope.args[0], int(slope.args[1])) for slope in _slopes(expr)]
        carriers = [carrier for carrier in carriers if carrier[1] not in self._whole]
        for jet in jets(expr):
            if self._order(jet) > self._smooth.get(jet.field, 0):
                axis = next(axis for axis in self._axes if jet.orders[axis])
                lowered = jet._replace(orders=tuple(n - (i == axis) for i, n in enumerate(jet.orders)))
                carriers.append((jet.symbol, lowered.symbol, axis))
        terms = [(partial_derivative(expr, carrier), operand, axis) for carrier, operand, axis in carriers]
        return [term for term in terms if term[0] != 0]

    def _along_normal(self, field: int, order: int) -> sympy.Expr:
        axes = [axis for axis in self._axes if axis in self._scope.fields[field].axes]
        terms = []
        for chosen in combinations_with_replacement(axes, order):
            orders = tuple(chosen.count(axis) for axis in range(len(self._scope.symbols)))
            weight = sympy.factorial(order) / sympy.Mul(*map(sympy.factorial, orders))
            normals = map(atoms.normal, chosen) if len(self._axes) > 1 else ()
            terms.append(sympy.Mul(weight, Jet(field, orders).symbol, *normals))
        return sympy.Add(*terms)


def _slopes(expr: sympy.Basic) -> list[Slope]:
    """The slopes that no other slope holds."""
    if isinstance(expr, Slope):
        return [expr]
    return list(dict.fromkeys(slope for part in expr.args if has(part, Slope) for slope in _slopes(part)))


def _common_factor(coefficients: Sequence[sympy.Expr]) -> sympy.Expr:
    """The factors that all the coefficients share, with the first one's number."""
    factors = [set(sympy.Mul.make_args(coefficient.as_coeff_Mul()[1])) for coefficient in coefficients]
    return sympy.Mul(coefficients[0].as_coeff_Mul()[0], *set.intersection(*factors))
