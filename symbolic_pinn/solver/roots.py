"""Fractional powers of a quantity that runs out, as the level of a draining tank does.

An approximation of zero dips below it, where the power is undefined. So the base is clipped at zero, and the result
stands if the base nowhere lies further below zero than its error allows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import sympy

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.solver.evaluation import evaluate
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import substitute
from symbolic_pinn.symbolic.expr.nodes import facts, jets
from symbolic_pinn.symbolic.families.members import Members
from symbolic_pinn.symbolic.model import Model, Place, Quantity, Term

_PROBES = 4096  # points at which a base is read
_UNDERSHOOT = 3.0  # times the tolerance and a base's size

Roots = list[tuple[sympy.Pow, Place]]


def _clipped(model: Model) -> tuple[Model, Roots]:
    """The model with each base that might turn negative clipped, and those powers with the places where they stand."""
    roots: Roots = []
    normals = {atoms.normal(axis) for axis in range(len(model.coordinates))}

    def clip(place: Place, node: sympy.Basic) -> sympy.Basic | None:
        if not jets(node) or (isinstance(node, sympy.Piecewise) and any(jets(test) for _, test in node.args)):
            return node  # a choice on the fields is the user's own guard
        if not node.is_Pow or node.exp.is_integer or node.exp.is_negative or not jets(node.base):
            return None
        if node.base.is_nonnegative or not normals.isdisjoint(facts(node).symbols):
            return None
        roots.append((node, place))
        return sympy.Max(node.base, 0) ** node.exp

    def each(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(replace(term, residual=substitute(term.residual, partial(clip, term.place))) for term in terms)

    equations, conditions = each(model.equations), each(model.conditions)
    if not roots or model.variants or model.spectrum:
        return model, []
    members = model.members and Members([_clipped(own)[0] for own in model.members.models])
    return replace(model, equations=equations, conditions=conditions, members=members), roots


def allowing_exhaustion(
    model: Model, request: SolveOptions, solve: Callable[[Model], SolveResult], network: bool = False
) -> SolveResult:
    """`solve(model)`, or the solution with clipped bases where that solves the model too."""
    safe, roots = _clipped(model)
    if not roots:
        return solve(model)

    def attempt() -> SolveResult | None:
        best = request.best
        try:
            found = solve(safe)
        except NonFiniteError:
            found = None
        if found and _stands(model, found, roots, request.tol):
            return found
        request.best = best
        return None

    # Only a power below 1 empties anything in a finite time, and the kink costs an ODE or a network next to nothing.
    if (network or len(model.coordinates) == 1) and not all((root.exp - 1).is_positive for root, _ in roots):
        first = attempt()
        if first and (first.converged or request.expired):
            return first
        return solve(model)
    try:
        plain = solve(model)
    except NonFiniteError:
        if found := attempt():
            return found
        raise
    found = None if plain.converged or request.expired else attempt()
    return found if found and (found.converged or request.expired) else plain


def as_solved(model: Model, outcome: SolveResult) -> Model:
    """The model for further solves near an outcome: clipped, unless a base is truly negative there."""
    safe, roots = _clipped(model)
    return safe if _stands(model, replace(outcome, chart=None), roots, outcome.tol) else model


def _stands(model: Model, found: SolveResult, roots: Roots, tol: float) -> bool:
    return not any(_is_negative(model, found, root.base, place, tol) for root, place in roots)


def _is_negative(model: Model, found: SolveResult, base: sympy.Expr, place: Place, tol: float) -> bool:
    points = places.sample(model, place, _PROBES, np.random.default_rng(0)).points
    quantity = Quantity((base,), (), False, tuple(range(len(model.coordinates))), model.integrals, model.functions)
    values = np.nan_to_num(evaluate(model, found, quantity, points))
    return bool(values.min(initial=0.0) < -_UNDERSHOOT * tol * abs(values).max(initial=0.0))
