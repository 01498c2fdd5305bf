"""Given terms that oscillate in time, which a step may pass over only if they are too faint to add up.

A step over many periods samples such a load at random and damps any response to it. Its own error then looks small,
yet the errors of all steps may add, and a resonance would have grown for the whole span.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues, site_values
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program

_PARTS, _PLACES = 64, 8  # of the span, and points of space, at which frequencies are taken
_HARMONICS = 3  # that any other function of an oscillation is taken to have
_KEPT, _SUMMED = 0.8, 1.8  # radians a stage, up to which a step keeps an oscillation's phase, and its integral
_SAMPLING = 7.0  # times the stages: what an undersampled step misses of a load's integral, over its highest mode


class Oscillations:
    """The highest frequency in each part of the span. With `resonant`, the system may have that frequency too.

    `rows` are the times of a table's rows, which count as an oscillation that turns at each.
    """

    def __init__(self, form: Form, axis: int, setting: ParameterValues, resonant: bool, rows: np.ndarray) -> None:
        self._edges = np.linspace(form.low[axis], form.high[axis], _PARTS + 1)
        self._span, self._resonant = float(np.ptp(self._edges)), resonant
        self._rates = np.histogram(rows, self._edges)[0] * (np.pi * _PARTS / self._span) * (len(rows) > _PARTS)
        if program := _frequency(form, axis):
            points = np.random.default_rng(0).uniform(form.low, form.high, (_PARTS * _PLACES, len(form.low)))
            points[:, axis] = np.linspace(form.low[axis], form.high[axis], len(points))
            values = dict.fromkeys(program.inputs, 0.0) | site_values(form, points, 0, None) | setting.scalars
            found = np.nan_to_num(program(values, setting.functions)[0] + 0 * points[:, 0], posinf=0.0)
            self._rates = np.maximum(self._rates, found.reshape(_PARTS, -1).max(axis=1))

    def __bool__(self) -> bool:
        return bool(self._rates.any())

    def over(self, start: float, end: float, stages: int) -> tuple[float, float]:
        """The longest step that resolves them, and the factor by which the error of a longer one may add up."""
        first, last = self._edges[1:-1].searchsorted(sorted((start, end)))
        if not (rate := float(self._rates[first : last + 1].max())):
            return math.inf, 1.0
        resolved = (_KEPT if self._resonant else _SUMMED) * stages / rate
        return resolved, self._span * max(_SAMPLING * stages / abs(end - start), rate)

    @property
    def periods(self) -> float:
        return float(self._rates.mean() * self._span / (2 * np.pi))


@lru_cache(maxsize=16)
def _frequency(form: Form, axis: int) -> Program | None:
    """A bound on the angular frequency of the equations' and conditions' own dependence on time."""
    time = form.coordinates[axis].symbol

    @cache
    def bound(node: sympy.Basic) -> sympy.Expr:
        if node.is_Atom or time not in node.free_symbols:
            return sympy.S.Zero
        inner = [each for each in map(bound, node.args) if each != 0]
        if isinstance(node, sympy.sin | sympy.cos) and not jets_in(node):
            inner.append(sympy.Abs(partial_derivative(node.args[0], time), evaluate=False))
        if not inner or node.is_Mul or isinstance(node, sympy.sin | sympy.cos):
            return sympy.Add(*inner, evaluate=False)
        factor = node.exp if node.is_Pow and node.exp.is_Integer and node.exp > 0 else _HARMONICS
        return sympy.Mul(1 if node.is_Add else factor, highest(inner), evaluate=False)

    def highest(bounds: list[sympy.Expr]) -> sympy.Expr:
        distinct = list(dict.fromkeys(bounds))
        return sympy.Max(*distinct, evaluate=False) if len(distinct) > 1 else distinct[0]

    blocks = [block for block in form.of_kind("equation", "boundary") if axis not in dict(block.place.pinned)]
    bounds = [found for block in blocks for expr in block.residuals if (found := bound(expr)) != 0]
    return Program([highest(bounds)]) if bounds else None
