"""Given terms that oscillate in time, which a step may pass over only if they are too faint to add up.

A step over many periods samples such a load at random and damps any response to it. Its own error then looks small,
yet the errors of all steps may add, and a resonance would have grown for the whole span.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.frequencies import frequencies
from symbolic_pinn.solver.kernels import ParameterValues

_PARTS, _PLACES = 64, 8  # of the span, and points of space, at which frequencies are taken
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
        found = frequencies(form, axis, _probes(form, axis), setting)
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
def _probes(form: Form, axis: int) -> np.ndarray:
    points = np.random.default_rng(0).uniform(form.low, form.high, (_PARTS * _PLACES, len(form.low)))
    points[:, axis] = np.linspace(form.low[axis], form.high[axis], len(points))
    return points
