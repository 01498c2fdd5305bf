"""Quadrature rules on the part of a shape, or of its boundary, that lies in a box of up to three dimensions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from symbolic_pinn.geometry.quadrature import sweep
from symbolic_pinn.geometry.quadrature.sweep import Intervals, Spacing, SweepWindow
from symbolic_pinn.geometry.samples import Samples, gauss
from symbolic_pinn.geometry.surfaces import Quadric, Surface, crossings, shadow, with_column

if TYPE_CHECKING:
    from symbolic_pinn.geometry.shape import Shape

SWEPT = 3  # the most dimensions that are swept exactly; more are sampled
_CROWDED = 16  # with more surfaces than this in a cell, narrow intervals get fewer nodes


def constant(n: int, bend: bool = False) -> Spacing:
    return Spacing(lambda axis, widths, turns: np.full(len(widths), n), gauss, bend)


def _gaussian(order: int, probe: np.ndarray | None) -> Spacing:
    """`order` nodes an interval, and more round a bend. A probe of the piece lets its narrow intervals have fewer."""

    def count(axis: int, widths: np.ndarray, turns: np.ndarray) -> np.ndarray:
        if probe is None:
            return order + np.ceil((order / 2 + 4) * np.sqrt(turns / np.pi)).astype(int)
        part = np.sqrt(widths / np.maximum(np.ptp(probe[:, axis]), widths))
        return np.ceil(np.maximum(order * part, min(order, 3) + 2.5 * np.sqrt(turns))).astype(int)

    return Spacing(count, gauss)


def steepness(surface: Surface, window: SweepWindow) -> np.ndarray:
    """How squarely each axis meets the surface in the window."""
    centre = (np.maximum(window.low, surface.low) + np.minimum(window.high, surface.high)) / 2
    slopes = np.minimum(np.nan_to_num(np.abs(surface.gradient(centre[None])[0])), 1e300)  # room for the sum below
    slopes[surface.axes] += 1e-9 * slopes.max() + 1e-300
    return slopes / slopes.max()


class Region:
    """A shape within a box, which may be flat along some axes. `outermost` chooses the first axis of the sweep."""

    def __init__(self, shape: Shape, low: np.ndarray, high: np.ndarray, outermost: int | None = None) -> None:
        self.window = window = shape.window(low, high)
        self.shape = shape.near(low, high)
        surfaces = shape.surfaces_in(window)
        flat = high - low <= window.blur
        slopes = sum((steepness(s, window) * (len(s.axes) > 1) for s in surfaces), np.zeros(len(low)))
        self.axes = sorted(np.flatnonzero(~flat).tolist(), key=lambda axis: (axis != outermost, slopes[axis]))
        for axis in np.flatnonzero(flat).tolist():
            surfaces = [s.fixed(axis, low[axis]) if axis in s.axes else s for s in surfaces]
        self.crowded = bool(surfaces) and (len(self.axes) > 2 or len(surfaces) > _CROWDED)
        self.stages = sweep.stages(surfaces, self.axes, window)

    def lines(self, spacing: Spacing) -> tuple[Samples, Intervals, np.ndarray]:
        """Lines along the innermost axis, their intervals, and which of those are in the shape."""
        points, weights = sweep.march(self.stages[:-1], self.window, spacing)
        spans = sweep.intervals(self.stages[-1], points, self.window)
        inside = self.shape.contains(with_column(points[spans.row], self.axes[-1], (spans.start + spans.stop) / 2))
        return Samples(points, weights), spans, inside

    def chords(self, spacing: Spacing) -> tuple[Samples, Intervals]:
        """The lines and their unbroken stretches in the shape."""
        lines, spans, inside = self.lines(spacing)
        joined = inside[1:] & inside[:-1] & (spans.row[1:] == spans.row[:-1])
        first, last = inside.copy(), inside.copy()
        first[1:] &= ~joined
        last[:-1] &= ~joined
        return lines, Intervals(spans.row[first], spans.start[first], spans.stop[last])

    def _filled(self, spacing: Spacing) -> Samples:
        lines, chords = self.chords(spacing)
        row, positions, weights = sweep.nodes(chords, self.axes[-1], spacing)
        return Samples(with_column(lines.points[row], self.axes[-1], positions), lines.weights[row] * weights)

    def rule(self, order: int) -> Samples:
        if not self.axes:
            point = Samples(self.window.low[None].copy(), np.ones(1))
            return point.take(self.shape.contains(point.points))
        probe = self._filled(constant(3)) if self.crowded else None
        if probe is not None and not len(probe.points):
            return probe
        return self._filled(_gaussian(order, None if probe is None else probe.points))

    def filling(self) -> np.ndarray:
        """For each of the pieces that the surfaces cut the box into, whether it is in the shape."""
        return self.lines(constant(1))[2] if self.axes else self.shape.contains(self.window.low[None])

    def extent(self) -> tuple[float, float] | None:
        """How far the shape reaches along the outermost axis."""
        lines, chords = self.chords(constant(1))
        if not len(chords.row):
            return None
        if len(self.axes) == 1:
            return chords.start.min(), chords.stop.max()
        spans = sweep.intervals(self.stages[0], lines.points[:1], self.window)
        reached = lines.points[chords.row, self.axes[0]]
        return spans.start[spans.start < reached.min()].max(), spans.stop[spans.stop > reached.max()].min()


class Face:
    """The part of a shape's boundary that lies on one surface within a box, as a graph over the other axes."""

    def __init__(self, shape: Shape, surface: Surface, others: list[Surface], window: SweepWindow) -> None:
        self.shape, self.surface, self.window = shape, surface, window
        *self.axes, self.height = np.argsort(steepness(surface, window), kind="stable").tolist()
        below = sweep.outlines(surface, self.height, window)
        for other in others:
            if self.height not in other.axes:
                below.append(shadow(other, self.height))
            elif len(surface.axes) + len(other.axes) > 2:
                below += crossings(surface, other, self.height, window.low, window.high)
        self.stages = sweep.stages(below, self.axes, window)

    def filled(self, spacing: Spacing) -> Samples:
        """Nodes in the order of the sweep, one sheet after the other."""
        axis, (low, high, blur) = self.height, self.window
        found = lifted(
            self.shape, self.surface, axis, Samples(*sweep.march(self.stages, self.window, spacing)), self.window
        )
        if self.surface.axes == [axis] and high[axis] - low[axis] > blur[axis] and found.normals is not None:
            behind = np.where(found.normals[:, axis] > 0, low[axis], high[axis])
            return found.take(np.abs(found.points[:, axis] - behind) > blur[axis])
        return found

    def rule(self, order: int) -> Samples:
        if len(self.axes) < 2:
            return self.filled(_gaussian(order, None))
        probe = self.filled(constant(3))
        return self.filled(_gaussian(order, probe.points)) if len(probe.points) else probe


def lifted(shape: Shape, surface: Surface, axis: int, lines: Samples, window: SweepWindow) -> Samples:
    """Where weighted lines along the axis cross the shape's boundary on a surface."""
    low, high, blur = (each[axis] for each in window)
    roots = sweep.hits(surface, axis, lines.points, window).T
    sheet, row = ((roots >= low - blur) & (roots <= high + blur)).nonzero()
    points = with_column(lines.points[row], axis, np.clip(roots[sheet, row], low, high))
    gradients = surface.gradient(points)
    with np.errstate(all="ignore"):
        normals = gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
        found = Samples(points, lines.weights[row] / np.abs(normals[:, axis]), normals)
    return shape.oriented(found.take(np.isfinite(found.weights)))


def faces(shape: Shape, low: np.ndarray, high: np.ndarray) -> list[Face]:
    window, local = shape.window(low, high), shape.near(low, high)
    surfaces = shape.surfaces_in(window)
    lows, highs = np.array([s.low for s in surfaces]), np.array([s.high for s in surfaces])
    found = []
    for surface in surfaces:
        touching = np.flatnonzero(((lows <= surface.high) & (highs >= surface.low)).all(axis=1))
        found.append(Face(local, surface, [surfaces[i] for i in touching if surfaces[i] is not surface], window))
    return found


def axis_position(surface: Surface) -> tuple[int, float] | None:
    """The axis that a plane is square to, and its position there."""
    if isinstance(surface, Quadric) and surface.flat and len(surface.axes) == 1:
        return surface.axes[0], float(surface.origin[surface.axes[0]])
    return None
