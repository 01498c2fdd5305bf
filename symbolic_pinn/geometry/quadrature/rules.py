"""Quadrature rules on the part of a shape, or of its boundary, that lies in a box of up to three dimensions."""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from symbolic_pinn.geometry.crossings import crossings, overlapping, shadow
from symbolic_pinn.geometry.protocol import Solid, SweepWindow
from symbolic_pinn.geometry.quadrature import sweep
from symbolic_pinn.geometry.quadrature.sweep import Intervals, Spacing
from symbolic_pinn.geometry.samples import Samples, gauss
from symbolic_pinn.geometry.surfaces import Surface, with_column

SWEPT = 3  # the most dimensions that are swept exactly; more are sampled
_CROWDED = 16  # with more surfaces than this in a cell, narrow intervals get fewer nodes
_PROBE_NODES = 3  # an interval, to find how far a piece reaches
_INSET = 0.001  # of the points that look for both sides of a boundary, as a share of the box
# Nodes for the cosine map over a half turn, found on random cuts of balls: a share of the others, and a fixed number.
_BEND_SHARE, _BEND_NODES = 0.5, 4
# The same for an error of 1e-10 in every polynomial: on any curve, and for each radian of the map.
_CURVE_SHARE, _CURVE_NODES, _TURN_SHARE, _TURN_NODES = 1.15, 4, 0.18, 1.5
_FEWEST = 7  # for each axis that moves: branch points near an interval limit the rate at low orders
_FEW_BEND_NODES = 2.5  # on a narrow interval, for each square root of a radian


def constant(n: int, bend: bool = False) -> Spacing:
    return Spacing(lambda axis, widths, turns: n, gauss, bend)


def _gaussian(order: int, probe: np.ndarray | None) -> Spacing:
    """`order` nodes an interval, and more round a bend. A probe of the piece lets its narrow intervals have fewer."""

    def count(axis: int, widths: np.ndarray, turns: Any) -> Any:
        if probe is None:
            return np.ceil(order + (_BEND_SHARE * order + _BEND_NODES) * np.sqrt(turns / np.pi)).astype(int)
        part = np.sqrt(widths / np.maximum(np.ptp(probe[:, axis]), widths))
        least = min(order, _PROBE_NODES) + _FEW_BEND_NODES * np.sqrt(turns)
        return np.ceil(np.maximum(order * part, least)).astype(int)

    return Spacing(count, gauss)


def _exact(order: int, surfaces: Sequence[Surface], axes: Sequence[int]) -> Spacing:
    """Nodes enough for a total degree of 2*order - 1. `axes` run from the outermost to the innermost.

    Each inner axis whose limits move with an axis adds 1 to the degree along that.
    """
    slanted = [surface for surface in surfaces if len(surface.axes) > 1]
    linked, curved = {axis for s in slanted for axis in s.axes}, not all(s.flat for s in slanted)
    moving = {axis: len(linked & {*axes[i:]}) if axis in linked else 1 for i, axis in enumerate(axes)}

    def count(axis: int, widths: np.ndarray, turns: Any) -> Any:
        degrees = order + moving[axis] // 2
        if moving[axis] == 1 or not curved:
            return degrees
        wanted = degrees * (_CURVE_SHARE + _TURN_SHARE * turns) + _CURVE_NODES + _TURN_NODES * turns
        return np.ceil(np.maximum(wanted, _FEWEST * moving[axis])).astype(int)

    return Spacing(count, gauss)


def steepness(surface: Surface, window: SweepWindow) -> list[float]:
    """How squarely each axis meets the surface in the window."""
    starts, stops = map(max, window.low, surface.low), map(min, window.high, surface.high)
    centre = np.array([[(start + stop) / 2 for start, stop in zip(starts, stops, strict=True)]])
    slopes = [0.0 if math.isnan(slope) else min(abs(slope), 1e300) for slope in surface.gradient(centre)[0].tolist()]
    most = max(slopes) or 1.0
    # At its centre a ball has no slope, yet its own axes must come first.
    return [slope / most + 1e-9 * (axis in surface.axes) for axis, slope in enumerate(slopes)]


@cache
def _lattice(dimension: int) -> np.ndarray:
    return np.array(list(itertools.product((_INSET, 0.5, 1 - _INSET), repeat=dimension)))


def filling(shape: Solid, low: np.ndarray, high: np.ndarray) -> list[bool]:
    """Whether each of some parts of the box is in the shape. Both answers occur if both hold somewhere."""
    window = shape.window(low, high)
    if all(map(window.is_side, shape.surfaces_in(window))):
        return shape.near(window).contains(window.centre).tolist()
    if len(low) <= SWEPT:  # a few points spare most cut cells the sweep
        levels = shape.near(window).level(low + (high - low) * _lattice(len(low))).tolist()
        if min(levels) < -max(window.blur) and max(levels) > max(window.blur):
            return [True, False]
    return Region(shape, low, high).filling().tolist()


class Region:
    """A shape within a box, which may be flat along some axes. `outermost` chooses the first axis of the sweep."""

    def __init__(self, shape: Solid, low: np.ndarray, high: np.ndarray, outermost: int | None = None) -> None:
        self.window = window = shape.window(low, high)
        self.shape, self.axes = shape.near(window), window.free
        surfaces = [surface for surface in shape.surfaces_in(window) if not window.is_side(surface)]
        if len(self.axes) > 1:
            slopes = [steepness(surface, window) for surface in surfaces if len(surface.axes) > 1]
            self.axes.sort(key=lambda axis: (axis != outermost, sum(each[axis] for each in slopes)))
        for axis in sorted({*range(len(low))} - {*self.axes}):
            surfaces = [s.fixed(axis, window.low[axis]) if axis in s.axes else s for s in surfaces]
        self.surfaces, self.stages = surfaces, sweep.stages(surfaces, self.axes, window)

    def lines(self, spacing: Spacing) -> tuple[Samples, Intervals, np.ndarray]:
        """Lines along the innermost axis, their intervals, and which of those are in the shape."""
        points, weights = sweep.march(self.stages[:-1], self.window, spacing)
        spans = sweep.intervals(self.stages[-1], points, self.window)
        inside = self.shape.contains(with_column(points[spans.row], self.axes[-1], (spans.start + spans.stop) / 2))
        return Samples(points, weights), spans, inside

    def chords(self, spacing: Spacing) -> tuple[Samples, Intervals]:
        """The lines and their unbroken stretches in the shape."""
        lines, spans, inside = self.lines(spacing)
        row, start, stop = spans.row[inside], spans.start[inside], spans.stop[inside]
        broken = np.ones(len(row) + 1, bool)
        broken[1:-1] = (row[1:] != row[:-1]) | (start[1:] - stop[:-1] > self.window.blur[self.axes[-1]])
        return lines, Intervals(row[broken[:-1]], start[broken[:-1]], stop[broken[1:]])

    def _filled(self, spacing: Spacing) -> Samples:
        lines, chords = self.chords(spacing)
        row, positions, weights = sweep.nodes(chords, self.axes[-1], spacing)
        points = lines.points.take(row, axis=0)
        points[:, self.axes[-1]] = positions
        return Samples(points, lines.weights[row] * weights)

    def rule(self, order: int, exact: bool = False) -> Samples:
        if not self.axes:
            point = Samples(np.array([self.window.low]), np.ones(1))
            return point.take(self.shape.contains(point.points))
        if exact:
            return self._filled(_exact(order, self.surfaces, self.axes))
        if len(self.surfaces) <= (_CROWDED if len(self.axes) < SWEPT else 0):
            return self._filled(_gaussian(order, None))
        probe = self._filled(constant(_PROBE_NODES))
        return self._filled(_gaussian(order, probe.points)) if len(probe.points) else probe

    def filling(self) -> np.ndarray:
        """For each of the pieces that the surfaces cut the box into, whether it is in the shape."""
        return self.lines(constant(1))[2] if self.axes else self.shape.contains([self.window.low])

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

    def __init__(self, shape: Solid, surface: Surface, others: list[Surface], window: SweepWindow) -> None:
        self.shape, self.surface, self.others, self.window = shape, surface, others, window
        *self.axes, self.height = sorted(range(len(window.low)), key=steepness(surface, window).__getitem__)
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

    def rule(self, order: int, exact: bool = False) -> Samples:
        if exact:
            own = [*self.axes, self.height] if len(self.surface.axes) > 1 else self.axes
            return self.filled(_exact(order, [self.surface, *self.others], own))
        if len(self.axes) < 2:
            return self.filled(_gaussian(order, None))
        probe = self.filled(constant(_PROBE_NODES))
        return self.filled(_gaussian(order, probe.points)) if len(probe.points) else probe


def lifted(shape: Solid, surface: Surface, axis: int, lines: Samples, window: SweepWindow) -> Samples:
    """Where weighted lines along the axis cross the shape's boundary on a surface."""
    low, high, blur = (each[axis] for each in window)
    roots = sweep.hits(surface, axis, lines.points, window).T
    sheet, row = ((roots >= low - blur) & (roots <= high + blur)).nonzero()
    points = lines.points[row]
    points[:, axis] = np.minimum(np.maximum(roots[sheet, row], low), high)
    gradients = surface.gradient(points)
    with np.errstate(all="ignore"):
        normals = gradients / np.sqrt(np.einsum("ij,ij->i", gradients, gradients))[:, None]
        found = Samples(points, lines.weights[row] / np.abs(normals[:, axis]), normals)
    return shape.oriented(found if math.isfinite(found.weights.sum()) else found.take(np.isfinite(found.weights)))


def faces(shape: Solid, low: np.ndarray, high: np.ndarray) -> list[Face]:
    window = shape.window(low, high)
    surfaces, local = shape.surfaces_in(window), shape.near(window)
    touching: list[list[Surface]] = [[] for _ in surfaces]
    for i, j in overlapping(surfaces):
        touching[i].append(surfaces[j])
        touching[j].append(surfaces[i])
    others = [[surface for surface in group if not window.is_side(surface)] for group in touching]
    return [Face(local, surface, group, window) for surface, group in zip(surfaces, others, strict=True)]
