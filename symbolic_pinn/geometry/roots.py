"""Roots of many functions of one variable at once.

The searches nest, one for each axis of a level set, and `check` runs them: SciPy's `find_root` costs too much a call.
"""

from collections.abc import Callable

import numpy as np

_PROBES = 17  # a level set crosses one line of a cell only a few times
_STEPS = 40  # superlinear convergence needs about ten
_LAST_STEP = 1e-10  # relative to the interval

Along = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (which functions, positions) -> values


def bracketed_roots(function: Along, count: int, low: float, high: float) -> np.ndarray:
    """(count, k) roots in [low, high], in order and padded with NaN."""
    with np.errstate(all="ignore"):
        positions, values = _probed(function, count, low, high)
        below = values <= 0
        change = (below[:, :-1] != below[:, 1:]) & np.isfinite(values[:, :-1] + values[:, 1:])
        rows, left = change.nonzero()
        ends = positions[rows, left], positions[rows, left + 1], values[rows, left], values[rows, left + 1]
        slots = change.cumsum(axis=1)[rows, left] - 1
        roots = np.full((count, slots.max(initial=0) + 1), np.nan)
        roots[rows, slots] = _refined(function, rows, *ends, tolerance=_LAST_STEP * (high - low))
    return roots


def _probed(function: Along, count: int, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Values on a grid whose points move to nearby turning points, where a close pair of roots would hide."""
    positions = np.tile(np.linspace(low, high, _PROBES), (count, 1))
    values = np.array(function(np.repeat(np.arange(count), _PROBES), positions.ravel())).reshape(positions.shape)
    before, here, after = values[:, :-2], values[:, 1:-1], values[:, 2:]
    bend = before - 2 * here + after
    shift = (before - after) / (2 * bend)
    rows, index = ((np.abs(shift) <= 0.5) & (bend * here > 0)).nonzero()
    if len(rows):
        positions[rows, index + 1] += shift[rows, index] * (high - low) / (_PROBES - 1)
        values[rows, index + 1] = function(rows, positions[rows, index + 1])
    return positions, values


def _refined(
    function: Along, rows: np.ndarray, a: np.ndarray, b: np.ndarray, fa: np.ndarray, fb: np.ndarray, tolerance: float
) -> np.ndarray:
    """The Anderson-Björck variant of false position. The error is far below the last step, `tolerance`."""
    roots, active = b.copy(), np.arange(len(rows))
    for _ in range(_STEPS):
        x = b - fb * (b - a) / (fb - fa)
        roots[active] = np.where(fa == fb, b, x)
        going = np.abs(x - b) > tolerance
        if not going.any():
            break
        active, a, b, fa, fb, x = (array[going] for array in (active, a, b, fa, fb, x))
        fx = function(rows[active], x)
        crossed, damping = fx * fb < 0, 1 - fx / fb
        a, fa = np.where(crossed, b, a), np.where(crossed, fb, fa * np.where(damping > 0, damping, 0.5))
        b, fb = x, fx
    return roots
