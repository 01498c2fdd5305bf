"""Starts for an unknown delay or threshold. Far from its true value, the likelihood gives no hint of where that is."""

from collections.abc import Iterator

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import ShiftedValue
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import facts

_DELAYS = np.append(0.7 ** np.arange(8, 0, -1) / 25, np.linspace(1 / 25, 2 / 3, 28))  # as shares of the time span
_RANKS = 1 - np.append(np.geomspace(0.005, 0.2, 8), np.linspace(0.35, 0.95, 5))  # for a bound that readings rise to
_TRANSIENT = 0.25  # the share of the readings that may come before the first switch


def scanned_starts(form: Form, setting: ParameterValues) -> list[np.ndarray]:
    """The parameters with each delay in turn across the time span, and all thresholds across the readings."""
    layout, starts = setting.layout, []
    for moves in (*([delay] for delay in _delays(form)), list(_thresholds(form))):
        scan = np.tile(setting.parameters, (len(moves[0][1]) if moves else 0, 1))
        for expr, values in moves:
            for index, unknown in enumerate(form.unknowns):
                if (
                    expr.free_symbols == {unknown.symbol}
                    and (slope := partial_derivative(expr, unknown.symbol)).is_number
                ):
                    scan[:, index] = (values - float(expr.xreplace({unknown.symbol: 0}))) / float(slope)
        starts += [p for p in scan if (p != setting.parameters).any() and (layout.feasible(p) == p).all()]
    return starts


def _delays(form: Form) -> Iterator[tuple[sympy.Expr, np.ndarray]]:
    """Each lag, and the values to try."""
    shifted = (term for term in form.nonlocal_terms if isinstance(term, ShiftedValue) and term.axis == form.time)
    for lag in dict.fromkeys(form.coordinates[term.axis].symbol - term.position for term in shifted):
        yield lag, _DELAYS * form.scales.lengths[form.time]


def _thresholds(form: Form) -> Iterator[tuple[sympy.Expr, np.ndarray]]:
    """The same for what a measured field is compared with. An upper and a lower bound close in from both sides."""
    parts = (*form.expressions, *(event.test for event in form.events))
    tests = {
        test
        for part in parts
        for test in facts(part).switches
        if isinstance(test, sympy.Lt | sympy.Le | sympy.Gt | sympy.Ge)
    }
    for test in sorted(tests, key=sympy.default_sort_key):
        level = test.gts - test.lts
        for each in form.observations if len(jets := jets_in(level)) == 1 else ():
            if each.expr == jets[0].symbol and (slope := partial_derivative(level, each.expr)).is_number:
                times = each.points[:, form.time or 0]
                settled = each.values[times >= np.quantile(times, _TRANSIENT)]
                bound = -level.xreplace({each.expr: 0}) / slope
                yield bound, np.quantile(settled, _RANKS if slope > 0 else 1 - _RANKS)
                break
