"""The terms on the faces of elements, derived from the equations by Green's formula.

Each equation is tested on each element as it stands. Integrating its linearisation by parts and back again adds a
term on the element's boundary for every derivative that a field lacks there beside its numerical trace: the mean of
both sides within the domain, and on the boundary the nearest value that meets the conditions. This is the
weighted-residual form of discontinuous Galerkin methods (Brezzi, Cockburn, Marini and Süli, 2006). Even orders get
the symmetric interior penalty (Arnold, 1982), and odd ones Rusanov's dissipation, so a divergence is conserved.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, permutations
from typing import NamedTuple

import sympy
from sympy import S

from symbolic_pinn.solver.spectral.galerkin.coefficients import Coefficients, magnitude, sign_of
from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Orders
from symbolic_pinn.symbolic.expr import atoms

PENALTY = sympy.Symbol("@penalty", real=True)  # the constant of the element's inverse trace inequality, per length
HIGHEST_ORDER = 6


class FaceTerm(NamedTuple):
    """`coefficient` times the defect of `component`, against the derivative `test` of an equation's test function.

    A `shared` coefficient is averaged over the two sides of a face.
    """

    equation: int
    test: Orders
    component: Component
    shared: bool


def green(linear: Coefficients) -> Iterator[tuple[FaceTerm, sympy.Expr]]:
    """Moves one derivative after another from the field to the test function, in every order alike."""
    for (row, component), coefficient in linear.table.items():
        axes = tuple(axis for axis, order in enumerate(component.orders) for _ in range(order))
        sequences = sorted(set(permutations(axes)))
        for sequence in sequences:
            tests: dict[tuple[int, ...], sympy.Expr] = {(): coefficient / len(sequences)}
            for position, axis in enumerate(sequence, 1):
                defect = component._replace(orders=linear.orders(sequence[position:]))
                for moved, expr in tests.items():
                    yield FaceTerm(row, linear.orders(moved), defect, False), linear.normal(axis) * expr
                if position < len(sequence):
                    following: dict[tuple[int, ...], sympy.Expr] = defaultdict(lambda: S.Zero)
                    for moved, expr in tests.items():
                        following[moved] -= linear.along(expr, axis)
                        following[tuple(sorted((*moved, axis)))] -= expr
                    tests = {moved: expr for moved, expr in following.items() if expr != 0}


def _on_jumps(
    linear: Coefficients, row: int, field: int, rate: int, order: int, size: sympy.Expr
) -> Iterator[tuple[FaceTerm, sympy.Expr]]:
    """Penalises the jumps of the derivatives below half of an order. A jump is minus twice a defect."""
    for lower in range((order + 1) // 2):
        for axes in combinations_with_replacement(range(linear.dimension), lower):
            term = FaceTerm(row, linear.orders(axes), Component(field, rate, linear.orders(axes)), True)
            yield term, -2 * size * PENALTY ** (order - 2 * lower - 1)


def penalties(
    linear: Coefficients, safety: int, tests: Sequence[tuple[int, Orders]]
) -> Iterator[tuple[FaceTerm, sympy.Expr]]:
    evens: dict[tuple[int, int, int], set[int]] = defaultdict(set)
    for row, (field, rate, by_axis) in linear.table:
        if any(by_axis) and sum(by_axis) % 2 == 0:
            evens[row, field, rate].add(sum(by_axis))
    for key, orders in evens.items():
        top = (-1) ** (max(orders) // 2) * linear.principal(*key, max(orders))
        if key == (key[0], key[0], 0) and any(row == key[0] and any(test) for row, test in tests):
            top = linear.forward(key[0]) * magnitude(top)
        for order in sorted(orders):
            size = top if order == max(orders) else sign_of(top) * magnitude(linear.principal(*key, order))
            yield from _on_jumps(linear, *key, order, safety * size)


def upwinding(linear: Coefficients, multipliers: Sequence[int]) -> Iterator[tuple[FaceTerm, sympy.Expr]]:
    speeds = {field: linear.speed(field) for field in range(linear.fields) if linear.is_first_order(field)}
    for row in range(linear.fields):
        if row not in speeds:
            if (diffusion := linear.principal(row, row, 0, 2)) != 0 and not any(
                linear.symbols.rate(j) for j in atoms.jets_in(linear.operator.exprs[row])
            ):
                yield from _on_jumps(
                    linear, row, row, 0, 1, -sign_of(diffusion) * magnitude(linear.principal(row, row, 0, 1)) / 2
                )
            continue
        for field, speed in speeds.items():
            yield from _on_jumps(linear, row, field, 0, 1, linear.direction * linear.mass(row, field) * speed / 2)
        for order in range(3, HIGHEST_ORDER, 2):
            if (dispersion := linear.principal(row, row, 0, order)) != 0:
                yield from _on_jumps(linear, row, row, 0, order, linear.forward(row) * magnitude(dispersion) / 2)
        for flux in range(linear.fields):  # diffusion written as a first-order system
            law = linear.table.get((flux, Component(flux, 0, (0,) * linear.dimension)))
            if law is not None and flux not in speeds and flux not in multipliers:
                coupling = linear.principal(row, flux, 0, 1) * linear.principal(flux, row, 0, 1)
                yield from _on_jumps(linear, row, row, 0, 2, linear.forward(row) * magnitude(coupling / law))
