"""Integration over a box cut by surfaces, one axis at a time (Saye, J. Comput. Phys. 448, 2022).

Each axis is broken wherever the picture along the later axes changes, so that every integrand is smooth between
breaks, apart from square roots at tangents. A cosine change of variable removes those.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.geometry.crossings import crossings, overlapping, shadow
from symbolic_pinn.geometry.protocol import SweepWindow
from symbolic_pinn.geometry.surfaces import Surface

_FAR = 4.0  # a branch point this many widths from an interval does not slow Gauss's rule
_GRADES = 16.0 ** np.arange(1, 6)  # the distances of graded breaks, in gaps between two branch points
_COINCIDENT = 1e-9  # branch points nearer than this share of the box are one
# How far beyond the box a level set's roots are sought, as a share of it. Branch points matter from further away.
_MARGIN, _BRANCH_MARGIN = 1e-3, 0.5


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
    """`number(axis, widths, angles turned)` gives the intervals' numbers of nodes, or one for all.

    `unit(n)` is a rule on [0, 1], and `bend` asks for the cosine map.
    """

    number: Callable[[int, np.ndarray, Any], Any]
    unit: Callable[[int], tuple[np.ndarray, np.ndarray]]
    bend: bool = True


def outlines(surface: Surface, axis: int, window: SweepWindow) -> list[Surface]:
    """Where a surface leaves the window or turns back, seen along the axis."""
    if surface.axes == [axis]:
        return []
    ends = [end for end in (window.low[axis], window.high[axis]) if surface.low[axis] <= end <= surface.high[axis]]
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
    margin = (high - low) * (_BRANCH_MARGIN if surface.branch else _MARGIN)
    roots = surface.roots(axis, points, low - margin, high + margin)
    for k, (start, stop) in enumerate(zip(surface.low, surface.high, strict=True)):
        if start > window.low[k] or stop < window.high[k] or (k == axis and surface.branch):
            along = roots if k == axis else points[:, k : k + 1]
            np.copyto(roots, np.nan, where=(along < start) | (along > stop))
    return roots


def _graded(branches: np.ndarray, width: float) -> np.ndarray:
    """Breaks that close in on pairs of branch points, as at a thin ring's ends. The cosine cures only one."""
    branches = np.sort(branches, axis=1)
    steps = np.diff(branches, axis=1)[..., None] * _GRADES
    steps = np.where((steps < width / 8) & (steps[..., :1] > _COINCIDENT * width), steps, np.nan)
    return np.hstack([branches[:, :-1, None] - steps, branches[:, 1:, None] + steps]).reshape(len(branches), -1)


def intervals(stage: SweepStage, points: np.ndarray, window: SweepWindow) -> Intervals:
    """The line through each point, cut at the stage's surfaces."""
    axis, low, high = stage.axis, window.low[stage.axis], window.high[stage.axis]
    blur, breaks = window.blur[axis], np.empty((len(points), 2))
    breaks[:] = low, high
    if not stage.surfaces:
        return Intervals(np.arange(len(points)), breaks[:, 0], breaks[:, 1])
    roots = [hits(surface, axis, points, window) for surface in stage.surfaces]
    branching = [(s, found) for s, found in zip(stage.surfaces, roots, strict=True) if s.branch]
    if len(branching) > 1:
        roots.append(_graded(np.hstack([found for _, found in branching]), high - low))
    breaks = np.fmin(np.maximum(np.concatenate([breaks, *roots], axis=1), low), high)
    breaks.sort()
    kept = breaks[:, 1:] - breaks[:, :-1] > blur
    row, start, stop = kept.nonzero()[0], breaks[:, :-1][kept], breaks[:, 1:][kept]
    if not branching:
        return Intervals(row, start, stop)
    middles = points[row]
    middles[:, axis] = middle = (start + stop) / 2
    real = np.concatenate([np.where(s.value(middles) > 0, found[row].T, np.nan) for s, found in branching])
    left = np.maximum.reduce(real, initial=-np.inf, where=real < middle)
    right = np.minimum.reduce(real, initial=np.inf, where=real > middle)
    # A square root would magnify a rounding error between a branch point and its break.
    np.copyto(start, left, where=left > start - blur)
    np.copyto(stop, right, where=right < stop + blur)
    return Intervals(row, start, stop, (left, right))


def nodes(spans: Intervals, axis: int, spacing: Spacing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the position and the weight of each node."""
    start, width = spans.start, spans.stop - spans.start
    if spans.branches is None or not spacing.bend:
        which, t, w = _unit_nodes(spacing.number(axis, width, 0.0), len(width), spacing)
        width = width[which]
        return spans.row[which], start[which] + width * t, width * w
    far = _FAR * width
    before, after = np.minimum(start - spans.branches[0], far), np.minimum(spans.branches[1] - spans.stop, far)
    # Half the angles of the cosine map, at the interval's start and across it.
    first = np.arctan2(np.sqrt(before), np.sqrt(width + after))
    half = (np.arctan2(np.sqrt(before + width), np.sqrt(after)) - first) * (np.minimum(before, after) < far)
    which, t, w = _unit_nodes(spacing.number(axis, width, 2 * half), len(width), spacing)
    start, width, first, half, reach = np.array([start, width, 2 * first, half, before + width + after])[:, which]
    angle, bent = half * t, half > 0
    offsets = np.where(bent, reach * np.sin(first + angle) * np.sin(angle), width * t)
    return spans.row[which], start + offsets, np.where(bent, reach * np.sin(first + 2 * angle) * half, width) * w


def _unit_nodes(counts: np.ndarray | int, size: int, spacing: Spacing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's interval, and its position and weight on [0, 1]."""
    which = np.arange(size).repeat(counts)
    if not isinstance(counts, np.ndarray):
        t, w = np.array(spacing.unit(int(counts)))[:, None].repeat(size, axis=1).reshape(2, -1)
    else:
        t, w = map(np.concatenate, zip(*map(spacing.unit, counts.tolist() or [1]), strict=True))
    return which, t[: len(which)], w[: len(which)]


def march(outer: Sequence[SweepStage], window: SweepWindow, spacing: Spacing) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights over the stages' axes. The other coordinates are the window's centre."""
    points, weights = window.centre, np.ones(1)
    for stage in outer:
        row, positions, factors = nodes(intervals(stage, points, window), stage.axis, spacing)
        points, weights = points[row], weights[row] * factors
        points[:, stage.axis] = positions
    return points, weights
