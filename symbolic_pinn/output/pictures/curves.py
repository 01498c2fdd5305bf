"""Where to sample a curve, so that its polyline misses nothing, and whether it needs a logarithmic axis."""

from collections.abc import Callable

import numpy as np

_END_NODES = 60
_NEAREST = 1e-12  # to an end, as a share of the interval
_MISS = 1e-3  # of the curve's range
_ROUNDS = 10
_MOST_NODES = 6000


def sample(function: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and values, from `nodes` with more towards both ends and wherever a segment misses its midpoint."""
    steps = np.geomspace(_NEAREST, 1e-3, _END_NODES) * (nodes[-1] - nodes[0])
    x = np.unique(np.concatenate([nodes, nodes[0] + steps, nodes[-1] - steps]))
    y = function(x)
    doubtful = np.arange(len(x) - 1)
    for _ in range(_ROUNDS):
        if not len(doubtful) or len(x) > _MOST_NODES or np.isnan(y).all():
            break
        middles = (x[doubtful] + x[doubtful + 1]) / 2
        values = function(middles)
        missed = abs(values - (y[doubtful] + y[doubtful + 1]) / 2) > _MISS * (np.nanmax(y) - np.nanmin(y))
        at = doubtful[missed] + 1
        x, y = np.insert(x, at, middles[missed]), np.insert(y, at, values[missed])
        added = at + np.arange(len(at))
        doubtful = np.sort(np.concatenate([added - 1, added]))
    return x, y


def logarithmic_start(x: np.ndarray, y: np.ndarray) -> float | None:
    """Where a logarithmic axis should begin, if a linear one from 0 would hide much of the curve in its margin."""
    if x[0] != 0 or np.isnan(y).any() or np.ptp(y) <= 1e-3 * abs(y).max():
        return None
    travelled = np.cumsum(abs(np.diff(y)))
    first, third = x[1:][np.searchsorted(travelled, np.array([0.01, 0.3]) * travelled[-1])]
    # A curve that has moved by the very first node has a jump at 0, which no axis shows better.
    return float(10 ** np.floor(np.log10(first))) if first > x[1] and third < 3e-3 * x[-1] else None
