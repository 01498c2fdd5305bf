"""The choice between steady solutions of opposite sign, where no `guess` line makes it.

Newton's method can leap to a root with a negative absolute temperature or concentration. Two structures show that it
may have: zero solves the field's equations and its given values are positive, or no term has a slope at the start, as
with T^4 at 0. Other starts are then tried, and a solution that is not negative is preferred.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.errors import Error
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.model import Place

_PROBES = 512  # points at which the signs are read
_UNDERSHOOT = 10.0  # times the tolerance and the field's size: an approximation of zero may dip this far below it


def preferring_positive(form: Form, budget: Budget, solve: Callable[[Form], SolveResult]) -> SolveResult:
    """`solve(form)`, or a solution from other starts where that may be a spurious negative root."""
    bounded, flat = _at_risk(form)
    if not (bounded or flat):
        return solve(form)
    jets = _values(form)
    points = places.sample(form, Place(), _PROBES, np.random.default_rng(0)).points

    def negative(result: SolveResult, jet: Jet) -> bool:
        values = result.fields.jets(points, [jet])
        return bool(values.min() < -_UNDERSHOOT * budget.request.tol * abs(values).max())

    def positive(starts: Mapping[Jet, float], extended: list[Jet]) -> SolveResult | None:
        with suppress(Undefined, Error):
            found = solve(_extended(_started(form, starts), extended))
            if (found.converged or budget.exhausted) and not any(negative(found, jet) for jet in (*starts, *extended)):
                return found
        return None

    typical, saturating = _first_try(form, bounded, flat)
    if (saturating or typical) and (found := positive(typical, saturating)):
        return found
    first = solve(form)
    levels = dict(zip(jets, first.fields.jets(points, jets).mean(axis=0).tolist(), strict=True))
    starts = {
        jet: abs(levels[jet]) for jet in flat if (levels[jet] < 0 or not first.converged) and np.isfinite(levels[jet])
    }
    below = [jet for jet in bounded if negative(first, jet)]
    if budget.exhausted or not (starts or below):
        return first
    found = positive(dict.fromkeys(below, 0.0) | starts, below)
    return found if found and found.converged else first


def steered_positive(form: Form) -> Form:
    """The form that `preferring_positive` tries first, for the many solves of a fit that are not judged one by one."""
    typical, saturating = _first_try(form, *_at_risk(form))
    return _extended(_started(form, typical), saturating) if typical or saturating else form


def _values(form: Form) -> list[Jet]:
    return [Jet(index, (0,) * len(form.coordinates)) for index in range(len(form.fields))]


def _at_risk(form: Form) -> tuple[list[Jet], list[Jet]]:
    """The fields that zero bounds, and those that are flat there."""
    if form.time is not None or form.spectrum or any(field.guess is not None for field in form.fields):
        return [], []
    jets = _values(form)
    return [jet for jet in jets if _is_bounded_by_zero(form, jet)], [jet for jet in jets if _is_flat(form, jet)]


def _first_try(form: Form, bounded: list[Jet], flat: list[Jet]) -> tuple[dict[Jet, float], list[Jet]]:
    """Newton's first step has no direction where all is flat, and usually leaps over the pole of a saturating rate."""
    typical = {jet: abs(form.scales.field_shift[jet.field]) + form.scales.field_scale[jet.field] for jet in flat}
    return typical, [jet for jet in bounded if _divides(form, jet)]


def _started(form: Form, starts: Mapping[Jet, float]) -> Form:
    fields = list(form.fields)
    for jet, level in starts.items():
        fields[jet.field] = replace(fields[jet.field], guess=rounded(level))
    return replace(form, fields=tuple(fields))


def _extended(form: Form, jets: list[Jet]) -> Form:
    """With the reactions of some fields continued below zero along their tangents, where they then have no roots.

    A solution that is not negative solves the original form too.
    """

    def continued(expr: sympy.Expr) -> sympy.Expr:
        for jet in [jet for jet in jets if expr in _nonlinear(form, jet, "equation", "boundary")]:
            slope = partial_derivative(expr, jet.symbol).xreplace({jet.symbol: sympy.S.Zero})
            below = slope * sympy.Min(jet.symbol, 0) if not slope.has(sympy.zoo, sympy.nan) else 0
            expr = expr.xreplace({jet.symbol: sympy.Max(jet.symbol, 0)}) + below
        return expr

    return replace(form, blocks=tuple(replace(b, residuals=tuple(map(continued, b.residuals))) for b in form.blocks))


def _nonlinear(form: Form, jet: Jet, *kinds: str) -> list[sympy.Expr]:
    """The residuals whose slope against a field's value depends on that value."""
    residuals = (expr for block in form.of_kind(*kinds) for expr in block.residuals)  # type: ignore[arg-type]
    return [expr for expr in residuals if jet in jets_in(expr) and jet in jets_in(partial_derivative(expr, jet.symbol))]


def _is_bounded_by_zero(form: Form, jet: Jet) -> bool:
    """Whether the field is given positive values, and takes part in a reaction that stops when it runs out."""
    if form.scales.field_shift[jet.field] <= 0:
        return False
    return any(_vanishes(expr, jet) for expr in _nonlinear(form, jet, "equation", "boundary"))


def _divides(form: Form, jet: Jet) -> bool:
    """Whether the field stands in a denominator, as in Michaelis-Menten kinetics."""
    powers = (node for expr in _nonlinear(form, jet, "equation", "boundary") for node in expr.atoms(sympy.Pow))
    return any(node.exp.is_negative and {*jets_in(node.base)} == {jet} for node in powers)


def _is_flat(form: Form, jet: Jet) -> bool:
    """Whether the field's level is set only by terms without a slope at zero, so that its sign is left to chance."""
    if not _nonlinear(form, jet, "equation", "boundary"):
        return False
    residuals = (expr for block in form.of_kind("equation", "boundary") for expr in block.residuals)
    return all(_vanishes(partial_derivative(expr, jet.symbol), jet) for expr in residuals)


def _vanishes(expr: sympy.Expr, jet: Jet) -> bool:
    """Whether an expression is zero wherever a field is zero throughout."""
    return bool(expr.xreplace({own.symbol: sympy.S.Zero for own in jets_in(expr) if own.field == jet.field}) == 0)
