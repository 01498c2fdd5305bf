"""The terms of a weak form as index tables, which no mesh changes.

On a moving mesh the unknowns' rates are taken along the paths of its points, so u_t becomes u_t - w*u_x for the mesh's
velocity w: the arbitrary Lagrangian-Eulerian form (Donea, Huerta, Ponthot and Rodríguez-Ferran, 2004).
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import sympy

from symbolic_pinn.solver.spectral.galerkin.coefficients import Coefficients
from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Integrand, Orders
from symbolic_pinn.solver.spectral.galerkin.structure import jet_symbol
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm

DRIFT = sympy.Symbol("@drift", real=True)  # the velocity of the mesh


class Selection:
    """Components, with the arrays that pick them from a state."""

    def __init__(self, components: Iterable[Component]) -> None:
        self.components = list(dict.fromkeys(components))
        self.rates = np.array([c.rate for c in self.components], dtype=int)
        self.fields = np.array([c.field for c in self.components], dtype=int)
        self.orders = tuple(c.orders[0] for c in self.components)


class Tests:
    """Pairs of an equation and a derivative of its test function. `rows` adds them up by equation."""

    def __init__(self, pairs: list[tuple[int, Orders]], fields: int) -> None:
        self.pairs, self.orders = pairs, tuple(orders[0] for _, orders in pairs)
        self.rows = _summing([equation for equation, _ in pairs], fields)


class LineTerms:
    """`volume` is tested within the elements, and `face` times the `defects` at their ends.

    `met` are the defects on which conditions act; a field that only the mesh's motion carries has none there.
    """

    def __init__(self, weak: WeakForm, moving: bool) -> None:
        symbols, fields = weak.symbols, weak.fields
        rates = {
            (rate := jet_symbol(symbols, field, 1, (0,))): rate - DRIFT * jet_symbol(symbols, field, 0, (1,))
            for field in range(fields * moving)
        }

        def carried(integrand: Integrand) -> Integrand:
            return Integrand(symbols, [expr.xreplace(rates) for expr in integrand.exprs]) if moving else integrand

        equations = carried(weak.operator)
        fluxes = [pair for pair in zip(weak.volume_tests, weak.volume.exprs, strict=True) if any(pair[0][1])]
        self.volume = Integrand(symbols, [*equations.exprs, *(e for _, e in fluxes)]) if fluxes else equations
        self.volume_tests = Tests([*((row, (0,)) for row in range(fields)), *(test for test, _ in fluxes)], fields)
        self.lumped = [carried(each) for each in weak.lumped]
        terms, self.face = weak.faces_of(Coefficients(equations)) if moving else (weak.face_terms, weak.face)
        self.shared = np.flatnonzero([term.shared for term in terms])
        self.met = sorted({term.component for term in weak.face_terms})
        self.defects = [*self.met, *sorted({term.component for term in terms} - set(self.met))]
        self.face_tests = Tests(sorted({(term.equation, term.test) for term in terms}), fields)
        self.term_defects = np.array([self.defects.index(term.component) for term in terms], dtype=int)
        tests = [self.face_tests.pairs.index((term.equation, term.test)) for term in terms]
        self.to_tests = _summing(tests, len(self.face_tests.pairs))
        at_ends = [self.face, weak.boundary, weak.continuous, *weak.jumps, *self.lumped]
        self.at_ends = Selection([*self.defects, *(c for each in at_ends for c in each.components)])
        self.inside = Selection(c for each in (self.volume, *self.lumped) for c in each.components)


def can_move(weak: WeakForm) -> bool:
    """Whether the equations may hold a travelling front, and have the plain rates that a moving mesh needs."""
    rates = {(c.rate, c.orders) for c in weak.operator.components if c.rate}
    spreads = weak.parabolic and weak.form.volume != 1  # the slope in a radial Laplacian carries nothing along
    carries = any(c.orders[0] % 2 for c in weak.operator.components) and not spreads
    return (carries or not weak.linear) and rates == {(1, (0,))} and not weak.symbols.channels


def _summing(targets: list[int], count: int) -> np.ndarray:
    return np.equal.outer(np.arange(count), targets).astype(float)
