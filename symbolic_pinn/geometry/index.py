"""Finds which of many boxes meet another, by sorting them along one axis (sweep and prune)."""

from bisect import bisect_left, bisect_right
from operator import ge, le

import numpy as np
from numpy.typing import ArrayLike

from symbolic_pinn.geometry.protocol import SweepWindow

_LONG = 4  # a box this many times the median width is always tried, so that it does not widen every search


class BoxIndex:
    def __init__(self, lows: ArrayLike, highs: ArrayLike) -> None:
        lows, highs = np.asarray(lows), np.asarray(highs)
        self._boxes = list(zip(lows.tolist(), highs.tolist(), strict=True))
        self._axis = max(range(lows.shape[1]), key=lambda axis: len(set(lows[:, axis].tolist())))
        starts, widths = lows[:, self._axis], (highs - lows)[:, self._axis]
        short = np.isfinite(widths) & (widths <= _LONG * np.sort(widths)[len(widths) // 2])
        order = np.flatnonzero(short)[np.argsort(starts[short])]
        self._order, self._starts = order.tolist(), starts[order].tolist()
        self._long, self._reach = np.flatnonzero(~short).tolist(), 1.01 * float(widths[short].max(initial=0))

    def meeting(self, window: SweepWindow) -> list[int]:
        """The indices, in order, of the boxes that meet the closed window."""
        low, high, _ = window
        first = bisect_left(self._starts, low[self._axis] - self._reach)
        last = bisect_right(self._starts, high[self._axis])
        return [
            i
            for i in sorted(self._long + self._order[first:last])
            if all(map(le, self._boxes[i][0], high)) and all(map(ge, self._boxes[i][1], low))
        ]
