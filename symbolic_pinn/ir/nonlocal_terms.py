"""Nonlocal terms: symbols whose value at a point is a weighted sum of an operand at other points."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import sympy

from symbolic_pinn.ir.kernels import stencil_in_space
from symbolic_pinn.ir.memory_rules import caputo_stencil, memory_stencil
from symbolic_pinn.ir.stencils import Stencil, node, over
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import choose, logic
from symbolic_pinn.symbolic.memory import with_histories
from symbolic_pinn.symbolic.model import Context, FractionalDerivative, Integral, LineIntegral, Place, Shifted
from symbolic_pinn.symbolic.structure import all_jets


@dataclass(frozen=True)
class NonlocalTerm:
    """`symbol` stands for `operand` read on `place`, and varies along `axes` alone. The subclass says how."""

    symbol: sympy.Symbol
    operand: sympy.Expr
    place: Place
    axes: tuple[int, ...]

    def stencil(self, context: Context) -> Stencil:
        """How the term is computed at a point, from values at other points."""
        raise NotImplementedError


class PointValue(NonlocalTerm):
    """The operand with the coordinates that the place pins moved there, as in u(0, t)."""

    def stencil(self, context: Context) -> Stencil:
        return Stencil(self.operand, tuple((axis, sympy.Rational(value)) for axis, value in self.place.pinned))


class SpaceIntegral(NonlocalTerm):
    """The operand's integral over the place's extent in space."""

    def stencil(self, context: Context) -> Stencil:
        moved = {axis: sympy.Rational(value) for axis, value in self.place.pinned}
        moved |= {axis: node(axis) for axis in context.space}
        fixed = [axis for variant in context.variants[:1] for axis, _ in variant.fixed]
        moved |= {axis: node(axis) for axis in fixed}
        own = sympy.And(*(sympy.Eq(context.coordinates[axis].symbol, node(axis)) for axis in fixed))
        weight = sympy.Piecewise((1, own), (0, True))  # each point takes the nodes of its own geometry
        return Stencil(self.operand, tuple(sorted(moved.items())), weight, rule=over(context, self.place))


@dataclass(frozen=True)
class KernelIntegral(NonlocalTerm):
    """The integral of `kernel*operand` along the coordinate `axis`, from `low` to `high`.

    In both factors that coordinate is the variable, and `atoms.TARGET` is its value at the point where the term is
    wanted, at which the limits are read too. `kernel` holds the factors with `TARGET` and no field. So `operand` lacks
    `TARGET`, unless one function takes it together with a field, as in Urysohn's equation.
    """

    axis: int
    low: sympy.Expr
    high: sympy.Expr
    kernel: sympy.Expr

    @property
    def integrand(self) -> sympy.Expr:
        return self.kernel * self.operand


@dataclass(frozen=True)
class SpaceKernel(KernelIntegral):
    """A kernel along a coordinate of space. `entry` is the integral that it stands for."""

    entry: LineIntegral

    def stencil(self, context: Context) -> Stencil:
        factors = sympy.Mul.make_args(self.integrand)
        given = [factor for factor in factors if not all_jets(context, factor) and not factor.has(atoms.REGION)]
        operand = sympy.Mul(*(factor for factor in factors if factor not in given))
        return stencil_in_space(context, self.entry, sympy.Mul(*given), operand)


@dataclass(frozen=True)
class MemoryIntegral(KernelIntegral):
    """An integral along time. `entry` is the integral that it stands for."""

    entry: LineIntegral

    def stencil(self, context: Context) -> Stencil:
        return memory_stencil(context, self.entry, self.kernel, self.operand)


@dataclass(frozen=True)
class CaputoIntegral(KernelIntegral):
    """A fractional derivative, whose kernel is the lag to the power `-fraction`."""

    fraction: sympy.Expr

    def stencil(self, context: Context) -> Stencil:
        return caputo_stencil(context, self.axis, self.fraction, self.operand)


@dataclass(frozen=True)
class ShiftedValue(NonlocalTerm):
    """The operand with the coordinate `axis` moved to `position`, which is read at the point where the term is wanted.

    Here and in an integral along time, the operand chooses a field's history before the start.
    """

    axis: int
    position: sympy.Expr

    def stencil(self, context: Context) -> Stencil:
        return Stencil(self.operand, ((self.axis, self.position),))


def nonlocal_terms(context: Context, exprs: Iterable[sympy.Basic]) -> tuple[NonlocalTerm, ...]:
    """The terms that the expressions need, each after those that its own operand needs."""
    integrals = {atoms.integral(index): entry for index, entry in enumerate(context.integrals)}
    found: dict[sympy.Symbol, NonlocalTerm] = {}

    def visit(expr: sympy.Basic) -> None:
        for symbol in sorted(expr.free_symbols - found.keys(), key=lambda symbol: symbol.name):
            if entry := integrals.get(symbol):
                for part in entry.parts:
                    visit(part)
                if isinstance(entry, Shifted):
                    operand = (
                        with_histories(context, entry.integrand) if entry.axis == context.time else entry.integrand
                    )
                    axes = tuple(range(len(context.coordinates)))
                    found[symbol] = ShiftedValue(symbol, operand, Place(), axes, entry.axis, entry.position)
                    continue
                if isinstance(entry, LineIntegral):
                    found[symbol] = _kernel_integral(context, symbol, entry)
                    continue
                gone = {*context.space, *dict(entry.place.pinned)}
                axes = tuple(axis for axis in range(len(context.coordinates)) if axis not in gone)
                found[symbol] = SpaceIntegral(symbol, *_on_fixed_place(context, entry), axes)
            elif (jet := atoms.jet_of(symbol)) and jet.pinned:
                axes = tuple(axis for axis in context.fields[jet.field].axes if axis not in dict(jet.pinned))
                found[symbol] = PointValue(symbol, jet._replace(pinned=()).symbol, Place(pinned=jet.pinned), axes)

    for expr in exprs:
        visit(expr)
    return tuple(found.values())


def _on_fixed_place(context: Context, entry: Integral) -> tuple[sympy.Expr, Place]:
    """The integrand and the place, with the tests that move in time or with a parameter taken into the integrand."""
    space = {context.coordinates[axis].symbol for axis in context.space}
    tests = sympy.And.make_args(entry.place.where)
    moving = logic(sympy.And, *(test for test in tests if not test.free_symbols <= space))
    fixed = logic(sympy.And, *(test for test in tests if test.free_symbols <= space))
    return choose([(entry.integrand, moving), (sympy.S.Zero, sympy.true)]), replace(entry.place, where=fixed)


def _kernel_integral(context: Context, symbol: sympy.Symbol, entry: LineIntegral) -> KernelIntegral:
    factors = sympy.Mul.make_args(entry.integrand)
    kernel = [factor for factor in factors if factor.has(atoms.TARGET) and not all_jets(context, factor)]
    operand = sympy.Mul(*(factor for factor in factors if factor not in kernel))
    own = context.coordinates[entry.axis].symbol
    fixed = not (entry.integrand.has(atoms.TARGET) or entry.low.has(own) or entry.high.has(own))
    axes = tuple(axis for axis in range(len(context.coordinates)) if not (fixed and axis == entry.axis))
    if entry.axis == context.time and not (entry.low.is_number and entry.low >= context.low[entry.axis]):
        operand = with_histories(context, operand)
    parts = (symbol, operand, Place(), axes, entry.axis, entry.low, entry.high, sympy.Mul(*kernel))
    if isinstance(entry, FractionalDerivative):
        return CaputoIntegral(*parts, entry.order - (entry.whole - 1))
    return (MemoryIntegral if entry.axis == context.time else SpaceKernel)(*parts, entry)
