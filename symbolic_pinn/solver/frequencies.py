"""Bounds on how fast the given terms of a problem oscillate."""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues, site_values
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program

_HARMONICS = 3  # that any other function of an oscillation is taken to have
_PROBES, _QUANTILE = 128, 0.9  # the highest is no guide, since an angle's sine has no bound near its centre


def frequencies(form: Form, axis: int, points: np.ndarray, setting: ParameterValues) -> np.ndarray:
    """The highest angular frequency along an axis, at each point."""
    if not (program := _frequency(form, axis)):
        return np.zeros(len(points))
    values = dict.fromkeys(program.inputs, 0.0) | site_values(form, points, 0, None) | setting.scalars
    return np.nan_to_num(program(values, setting.functions)[0] + 0 * points[:, 0], posinf=0.0)


def half_waves(form: Form, setting: ParameterValues) -> np.ndarray:
    """For each axis of space, how many the equations' given terms have across the domain."""
    if not any(_frequency(form, axis) for axis in form.space):
        return np.zeros(len(form.space))
    points = np.random.default_rng(0).uniform(form.low, form.high, (_PROBES, len(form.low)))
    found = [np.quantile(frequencies(form, axis, points, setting), _QUANTILE) for axis in form.space]
    return np.asarray(found * (form.high - form.low)[form.space] / np.pi)


@lru_cache(maxsize=32)
def _frequency(form: Form, axis: int) -> Program | None:
    """A bound on the angular frequency of the equations along an axis, and in time of the conditions too."""
    along = form.coordinates[axis].symbol

    @cache
    def bound(node: sympy.Basic) -> sympy.Expr:
        if node.is_Atom or along not in node.free_symbols:
            return sympy.S.Zero
        inner = [each for each in map(bound, node.args) if each != 0]
        if isinstance(node, sympy.sin | sympy.cos) and not jets_in(node):
            inner.append(sympy.Abs(partial_derivative(node.args[0], along), evaluate=False))
        if not inner or node.is_Mul or isinstance(node, sympy.sin | sympy.cos):
            return sympy.Add(*inner, evaluate=False)
        factor = node.exp if node.is_Pow and node.exp.is_Integer and node.exp > 0 else _HARMONICS
        return sympy.Mul(1 if node.is_Add else factor, highest(inner), evaluate=False)

    def highest(bounds: list[sympy.Expr]) -> sympy.Expr:
        distinct = list(dict.fromkeys(bounds))
        return sympy.Max(*distinct, evaluate=False) if len(distinct) > 1 else distinct[0]

    stated = form.of_kind("equation") + form.of_kind("boundary") * (axis not in form.space or len(form.low) == 1)
    blocks = [block for block in stated if axis not in dict(block.place.pinned)]
    bounds = [found for block in blocks for expr in block.residuals if (found := bound(expr)) != 0]
    return Program([highest(bounds)]) if bounds else None
