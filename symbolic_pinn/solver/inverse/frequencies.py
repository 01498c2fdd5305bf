"""Starts for an unknown that sets the frequency of a sine. Its likelihood is a comb, which no descent can cross."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import sympy

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Observation

_PEAKS = 2
_READINGS = 1000


def tuned_starts(
    exprs: Sequence[sympy.Basic], observations: Sequence[Observation], setting: ParameterValues
) -> list[np.ndarray]:
    """The parameters with one unknown moved so that a sine matches a strong frequency in the readings."""
    model, layout, starts = setting.model, setting.layout, {}
    for axis, rate in _rates(exprs, setting):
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


def _rates(exprs: Sequence[sympy.Basic], setting: ParameterValues) -> Iterator[tuple[int, sympy.Expr]]:
    """Each sine's angular frequency along an axis, where unknowns alone set it."""
    phases = {node.args[0] for expr in exprs for node in expr.atoms(sympy.sin, sympy.cos)}
    for phase in sorted(phases, key=sympy.default_sort_key):
        for axis, coordinate in enumerate(setting.model.coordinates):
            rate = partial_derivative(phase, coordinate.symbol)
            if rate.free_symbols and rate.free_symbols <= setting.scalars.keys():
                yield axis, rate


def _peaks(observation: Observation, axis: int) -> np.ndarray:
    """The strongest angular frequencies of a periodogram, with the trend taken out."""
    step = 1 + len(observation.values) // _READINGS
    x, y = observation.points[::step, axis], observation.values[::step]
    if len(np.unique(x)) < 6:
        return np.zeros(0)
    unit = (x - x.min()) / np.ptp(x)
    y = y - np.polyval(np.polyfit(unit, y, 2), unit)
    grid = np.arange(4, 4 * len(np.unique(x))) * np.pi / 4
    power = np.abs(np.exp(1j * np.outer(grid, unit)) @ y)
    tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    return grid[tops[np.argsort(-power[tops])[:_PEAKS]]] / np.ptp(x)
