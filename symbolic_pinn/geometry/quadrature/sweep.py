"""Integration over a box cut by surfaces, one axis at a time (Saye, J. Comput. Phys. 448, 2022).

Each axis is broken wherever the picture along the later axes changes, so that every integrand is smooth between
breaks, apart from square roots at tangents. A cosine change of variable removes those.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symbolic_pinn.geometry.surfaces import Surface, crossings, overlapping, shadow

_FAR = 4.0  # a branch point this many widths from an interval does not slow Gauss's rule


class SweepWindow(NamedTuple):
    """A box, and per axis the distance below which two positions are the same."""

    low: np.ndarray
    high: np.ndarray
    blur: np.ndarray

    def overlaps(self, surface: Surface) -> bool:
        return bool(((surface.low <= self.high) & (surface.high >= self.low)).all())

    def meets(self, surface: Surface) -> bool:
        return self.overlaps(surface) and surface.meets(self.low - self.blur, self.high + self.blur)


class SweepStage(NamedTuple):
    axis: int
    surfaces: list[Surface]


class Intervals(NamedTuple):
    """Stretches of the lines through points `row`, with the nearest branch points on both sides if there are any."""

    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    branches: tuple[np.ndarray, np.ndarray] | None = None


class Spacing(NamedTuple):
    """`number(axis, widths, angles turned)` gives each interval's number of nodes, and `unit(n)` a rule on [0, 1]."""

    number: Callable[[int, np.ndarray, np.ndarray], np.ndarray]
    unit: Callable[[int], tuple[np.ndarray, np.ndarray]]
    bend: bool = True


def outlines(surface: Surface, axis: int, window: SweepWindow) -> list[Surface]:
    """Where a surface leaves the window or turns back, seen along the axis."""
    ends = [end for end in (window.low[axis], window.high[axis]) if surface.low[axis] <= end <= surface.high[axis]]
    if surface.axes == [axis]:
        return []
    return [surface.fixed(axis, end) for end in ends] + surface.folds(axis, window.low, window.high)


def stages(surfaces: list[Surface], axes: Sequence[int], window: SweepWindow) -> list[SweepStage]:
    """The surfaces that break each axis, from the outermost axis to the innermost."""
    if not axes:
        return []
    *outer, axis = axes
    own = [s for s in surfaces if axis in s.axes]
    if not outer:
        return [SweepStage(axis, own)]
    cutting = [s for s in own if window.meets(s)]
    below = [shadow(s, axis) for s in surfaces if axis not in s.axes]
    for surface in cutting:
        below += outlines(surface, axis, window)
    for i, j in overlapping(cutting):
        if cutting[i].axes != [axis] or cutting[j].axes != [axis]:
            below += crossings(cutting[i], cutting[j], axis, window.low, window.high)
    return [*stages(below, outer, window), SweepStage(axis, [s for s in own if s.branch or s in cutting])]


def hits(surface: Surface, axis: int, points: np.ndarray, window: SweepWindow) -> np.ndarray:
    """A surface's roots along the axis, NaN beyond its extent."""
    low, high = window.low[axis], window.high[axis]
    margin = (high - low) * (0.5 if surface.branch else 1e-3)
    roots = surface.roots(axis, points, low - margin, high + margin)
    within = (points >= surface.low) & (points <= surface.high)
    within[:, axis] = True
    return np.where(
        within.all(axis=1, keepdims=True) & (roots >= surface.low[axis]) & (roots <= surface.high[axis]), roots, np.nan
    )


def _graded(branches: np.ndarray, width: float) -> np.ndarray:
    """Breaks that close in on pairs of branch points, as at a thin ring's ends. The cosine cures only one."""
    branches = np.sort(branches, axis=1)
    steps = np.diff(branches, axis=1)[..., None] * 16.0 ** np.arange(1, 6)
    steps = np.where((steps < width / 8) & (steps[..., :1] > 1e-9 * width), steps, np.nan)
    return np.hstack([branches[:, :-1, None] - steps, branches[:, 1:, None] + steps]).reshape(len(branches), -1)


def intervals(stage: SweepStage, points: np.ndarray, window: SweepWindow) -> Intervals:
    """The line through each point, cut at the stage's surfaces."""
    axis, low, high = stage.axis, window.low[stage.axis], window.high[stage.axis]
    roots = [hits(surface, axis, points, window) for surface in stage.surfaces]
    branching = [(s, found) for s, found in zip(stage.surfaces, roots, strict=True) if s.branch]
    if len(branching) > 1:
        roots.append(_graded(np.hstack([found for _, found in branching]), high - low))
    breaks = np.concatenate([np.full((len(points), 2), (low, high)), *roots], axis=1)
    breaks = np.sort(np.fmin(np.maximum(breaks, low), high), axis=1)
    row, index = (breaks[:, 1:] - breaks[:, :-1] > window.blur[axis]).nonzero()
    start, stop = breaks[row, index], breaks[row, index + 1]
    if not branching:
        return Intervals(row, start, stop)
    middles = points[row]
    middles[:, axis] = middle = (start + stop) / 2
    real = np.hstack([np.where(s.value(middles)[:, None] > 0, found[row], np.nan) for s, found in branching])
    left = np.where(real < middle[:, None], real, -np.inf).max(axis=1)
    right = np.where(real > middle[:, None], real, np.inf).min(axis=1)
    blur = window.blur[axis]  # a square root would magnify a rounding error between a branch point and its break
    return Intervals(
        row, np.where(left > start - blur, left, start), np.where(right < stop + blur, right, stop), (left, right)
    )


def nodes(spans: Intervals, axis: int, spacing: Spacing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the position and the weight of each node."""
    start, width = spans.start, spans.stop - spans.start
    turn = first = reach = np.zeros(len(start))
    if spans.branches is not None and spacing.bend:
        before, after = start - spans.branches[0], spans.branches[1] - spans.stop
        near = np.minimum(before, after) < _FAR * width
        before, after = np.minimum(before, _FAR * width), np.minimum(after, _FAR * width)
        first, reach = 2 * np.arctan2(np.sqrt(before), np.sqrt(width + after)), before + width + after
        turn = near * (2 * np.arctan2(np.sqrt(before + width), np.sqrt(after)) - first)
    counts = spacing.number(axis, width, turn)
    which, t, w = _unit_nodes(counts, spacing)
    offsets, weights = width[which] * t, width[which] * w
    if turn.any():
        turn, first, reach = turn[which], first[which], reach[which]
        offsets = np.where(turn > 0, reach * np.sin(first + turn * t / 2) * np.sin(turn * t / 2), offsets)
        weights = np.where(turn > 0, reach / 2 * np.sin(first + turn * t) * turn * w, weights)
    return spans.row[which], start[which] + offsets, weights


def _unit_nodes(counts: np.ndarray, spacing: Spacing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    which = np.repeat(np.arange(len(counts)), counts)
    t, w = np.empty(len(which)), np.empty(len(which))
    for n in set(counts.tolist()):
        slots = (counts[which] == n).nonzero()[0].reshape(-1, n)
        t[slots], w[slots] = spacing.unit(n)
    return which, t, w


def march(outer: Sequence[SweepStage], window: SweepWindow, spacing: Spacing) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights over the stages' axes. The other coordinates are the window's centre."""
    points, weights = ((window.low + window.high) / 2)[None], np.ones(1)
    for stage in outer:
        row, positions, factors = nodes(intervals(stage, points, window), stage.axis, spacing)
        points, weights = points[row], weights[row] * factors
        points[:, stage.axis] = positions
    return points, weights
