"""Starts for an unknown that sets a frequency. Its likelihood is a comb, which no descent can cross."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Observation

_PEAKS = 2
_READINGS = 1000
_MOST_FIELDS = 8  # among which pairs that oscillate are looked for
_CYCLES = 2  # a peak with fewer over the readings is a trend


def tuned_starts(form: Form, setting: ParameterValues) -> list[np.ndarray]:
    """The parameters with one unknown moved so that a sine or an oscillator has a frequency of the readings."""
    model, layout, starts, observations = setting.model, setting.layout, {}, form.observations
    for axis, rate in (*_forced(form), *_natural(form)):
        if not (rate.free_symbols and rate.free_symbols <= setting.scalars.keys()) or rate.has(Call):
            continue
        program = Program([rate])
        for index in (i for i, u in enumerate(model.unknowns) if u.symbol in rate.free_symbols):
            doubled = setting.parameters * (1 + (np.arange(layout.size) == index))
            now, then = (abs(float(program(layout.scalars(p))[0])) for p in (setting.parameters, doubled))
            if not (0 < now < math.inf and 0 < then < math.inf) or now == then:
                continue
            for frequency in _peaks(max(observations, key=lambda each: np.ptp(each.points[:, axis])), axis):
                start = setting.parameters.copy()
                start[index] *= (frequency / now) ** (1 / math.log2(then / now))
                starts[start.tobytes()] = np.clip(start, layout.low, layout.high)
    return list(starts.values())


def _forced(form: Form) -> Iterator[tuple[int, sympy.Expr]]:
    """Each sine's angular frequency along each axis."""
    phases = {node.args[0] for expr in form.expressions for node in expr.atoms(sympy.sin, sympy.cos)}
    for phase in sorted(phases, key=sympy.default_sort_key):
        yield from ((axis, partial_derivative(phase, c.symbol)) for axis, c in enumerate(form.coordinates))


def _natural(form: Form) -> Iterator[tuple[int, sympy.Expr]]:
    """The undamped frequencies of an ODE at its typical state: of one second-order equation, or two first-order."""
    if len(form.coordinates) > 1 or len(form.fields) > _MOST_FIELDS:
        return
    gains: dict[int, dict[int, sympy.Expr]] = {}  # of each first-order equation, by field
    for expr in (expr for block in form.of_kind("equation") for expr in block.residuals):
        jets = jets_in(expr)
        typical = {j.symbol: sympy.Float(0 if j.orders[0] else form.scales.field_shift[j.field]) for j in jets}
        slopes = {jet: partial_derivative(expr, jet.symbol).xreplace(typical) for jet in jets if not jet.pinned}
        top = max(slopes, key=lambda jet: jet.orders, default=None)
        if top is None or slopes[top] == 0:
            continue
        own = {field: slopes.get(Jet(field, (0,)), sympy.S.Zero) / slopes[top] for field in range(len(form.fields))}
        if top.orders == (2,):
            yield 0, sympy.sqrt(abs(own[top.field]))
        elif top.orders == (1,):
            gains[top.field] = own
    yield from ((0, sympy.sqrt(abs(gains[i][j] * gains[j][i]))) for i, j in combinations(gains, 2))


def _peaks(observation: Observation, axis: int) -> np.ndarray:
    """The strongest angular frequencies of a periodogram, with the trend taken out."""
    step = 1 + len(observation.values) // _READINGS
    x, y = observation.points[::step, axis], observation.values[::step]
    if len(np.unique(x)) < 6:
        return np.zeros(0)
    unit = (x - x.min()) / np.ptp(x)
    y = y - np.polyval(np.polyfit(unit, y, 2), unit)
    grid = np.arange(8 * _CYCLES, 4 * len(np.unique(x))) * np.pi / 4
    power = np.abs(np.exp(1j * np.outer(grid, unit)) @ y)
    tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    return grid[tops[np.argsort(-power[tops])[:_PEAKS]]] / np.ptp(x)
