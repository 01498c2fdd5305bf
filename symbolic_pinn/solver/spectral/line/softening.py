"""Smooths what would make a front singular: steps in a capacity, and a diffusivity that vanishes with its field.

The softness goes with the target and shrinks in the check, so its effect is part of the error estimate.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import sympy
from sympy import S

from symbolic_pinn.solver.spectral.galerkin.structure import jet_symbol
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.symbolic.expr.algebra import apply, power, rounded
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative

SOFTNESS = sympy.Symbol("@softness", positive=True)  # the width of mollified jumps, as a share of the domain
_OF_SCALE, _OF_BAND = 20, 600  # times that: a step is smoothed over at most these shares of its field and of its band
_WIDEST = 0.3  # of its band, so that two steps keep what lies between them
_SAME = 1e-9  # of a field's scale: thresholds that are closer are one
_FLOOR = (
    0.4  # times the softness: the square of the share of its scale at which a diffusivity u levels off; u^m, m times
)
_NEAR_ZERO = 1.5  # scales: a field whose typical value is further from zero does not vanish


def softened(weak: WeakForm) -> WeakForm:
    """The same object if there is nothing to smooth."""
    lines, steps = weak.structure.equations, _smoothed_steps(weak)
    equations = [line._replace(expr=_floored(weak, row, line.expr).xreplace(steps)) for row, line in enumerate(lines)]
    if equations == lines:
        return weak
    found = WeakForm(weak.form, replace(weak.structure, equations=equations))
    found.posed = weak.posed
    return found


def _floored(weak: WeakForm, field: int, expr: sympy.Expr) -> sympy.Expr:
    """Where a diffusivity D(u) vanishes with u, it becomes D(hypot(u, floor)), and a divergence stays one."""
    value, slope, bend = (jet_symbol(weak.symbols, field, 0, (order,)) for order in range(3))
    diffusion, scales, own = partial_derivative(expr, bend), weak.form.scales, weak.symbols.distributed[field]
    vanishes = value in diffusion.free_symbols and diffusion.xreplace({value: S.Zero}) == 0
    if not (vanishes and weak.parabolic and 0 <= scales.field_shift[own] <= _NEAR_ZERO * scales.field_scale[own]):
        return expr
    exponent = max(
        (float(node.exp) for node in diffusion.atoms(sympy.Pow) if node.base == value and node.exp.is_number),
        default=1.0,
    )
    size = power(value**2 + rounded(_FLOOR * (exponent * scales.field_scale[own]) ** 2) * SOFTNESS, S.Half)
    level = expr.xreplace({slope: S.Zero, bend: S.Zero})
    missing = partial_derivative(diffusion, value).xreplace({value: size}) * (value / size - 1) * slope**2
    return level + (expr - level).xreplace({value: size}) + missing


def _smoothed_steps(weak: WeakForm) -> dict[sympy.Basic, sympy.Expr]:
    """For the choices and steps in the capacities, smooth ones that hold the same latent heat."""
    capacities = [expr for _, component, expr in weak.stated.partials if component.rate]
    kinds = sympy.Piecewise, sympy.Heaviside, sympy.sign
    nodes = {node for expr in capacities for node in expr.atoms(*kinds) if _levels(node)}
    levels = {level for node in nodes for level in _levels(node)}
    branches = [value for node in nodes if node.is_Piecewise for value, _ in node.args]
    plain = (value.xreplace(dict.fromkeys(nodes, S.One)) for value in branches)  # which are finite on both sides
    if not nodes or any(jets_in(value) and not value.is_polynomial() for value in plain):
        return {}
    if (steepness := _steepness(weak, levels)) is None:
        return {}

    def step(level: sympy.Expr) -> sympy.Expr:
        return (1 + apply(sympy.tanh, level * steepness[level])) / 2

    def share(test: sympy.Basic) -> sympy.Expr:
        if not jets_in(test):
            return S.One if test is sympy.true else sympy.Piecewise((1, test), (0, True))
        if isinstance(test, sympy.And):
            return sympy.Mul(*map(share, test.args))
        if isinstance(test, sympy.Not):
            return 1 - share(test.args[0])
        if isinstance(test, sympy.Or):
            return 1 - sympy.Mul(*(1 - share(each) for each in test.args))
        return step(test.gts - test.lts)

    def smooth(node: sympy.Basic) -> sympy.Expr:
        if not node.is_Piecewise:
            return step(node.args[0]) if isinstance(node, sympy.Heaviside) else 2 * step(node.args[0]) - 1
        total = S.Zero
        for value, test in reversed(node.args):
            total = (
                share(test) * value.xreplace({n: smooth(n) for n in nodes if value.has(n)}) + (1 - share(test)) * total
            )
        return total

    return {node: smooth(node) for node in nodes}


def _levels(node: sympy.Basic) -> list[sympy.Expr]:
    """The expressions of the fields that change sign where a node jumps; not a number for a test of equality."""
    if not node.is_Piecewise:
        return [node.args[0]] if jets_in(node.args[0]) else []
    tests = (each for _, test in node.args for each in test.atoms(sympy.Rel) if jets_in(each))
    return [S.NaN if isinstance(test, sympy.Eq | sympy.Ne) else test.gts - test.lts for test in tests]


def _steepness(weak: WeakForm, levels: set[sympy.Expr]) -> dict[sympy.Expr, sympy.Expr] | None:
    """The inverse of each level's width; None unless all are piecewise linear in one field's value."""
    form, slopes, roots = weak.form, dict[sympy.Expr, float](), list[float]()
    known = {symbol: S(value) for symbol, value in form.vector.scalars(form.vector.start()).items()}
    if len(jets := jets_in(*levels)) != 1 or any(jets[0].orders) or S.NaN in levels:
        return None
    for level in levels:
        for piece in _pieces(level.xreplace(known)):
            slope, offset = partial_derivative(piece, jets[0].symbol), piece.xreplace({jets[0].symbol: S.Zero})
            if not (slope.is_number and offset.is_number):
                return None
            slopes[level] = max(slopes.get(level, 0.0), abs(float(slope)))
            roots += [-float(offset / slope)] if slope != 0 else []
    scale = form.scales.field_scale[jets[0].field]
    gaps = [high - low for low, high in pairwise(sorted(roots)) if high - low > _SAME * scale]
    band = min(gaps, default=scale)
    inverse = rounded(1 / min(_OF_SCALE * scale, _OF_BAND * band)) / SOFTNESS + rounded(1 / (_WIDEST * band))
    return {level: inverse / rounded(slope) for level, slope in slopes.items()}


def _pieces(expr: sympy.Expr) -> Iterator[sympy.Expr]:
    """An expression with each choice of a branch of its absolute values, maxima and minima."""
    if (node := next(iter(expr.atoms(sympy.Abs, sympy.Max, sympy.Min)), None)) is None:
        yield expr
        return
    for branch in (node.args[0], -node.args[0]) if isinstance(node, sympy.Abs) else node.args:
        yield from _pieces(expr.xreplace({node: branch}))
