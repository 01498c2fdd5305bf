"""Arranges panels by the coordinates that they vary along: curves, space-time maps, planes, snapshots, slices."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output.pictures import canvas, curves, maps, slices
from symbolic_pinn.output.pictures.panels import Panel
from symbolic_pinn.output.pictures.slices import Plane
from symbolic_pinn.output.points import inside

MOST_PANELS = 12
_CURVE_NODES = 1201
_MOST_MARKS = 600
_WIDE = 0.4  # maps flatter than this get a row each


@dataclass(frozen=True)
class Room:
    """One panel's `count` axes. `ratio` is a map's height over its width, and None for graphs."""

    count: int = 1
    ratio: float | None = None


View = tuple[Callable[[Sequence[Axes]], None], Room]


def draw(panels: Sequence[Panel], at: Mapping[int, float]) -> Figure:
    views = [_view(panel, at) for panel in panels[:MOST_PANELS]]
    figure, axes = arrange([room for _, room in views])
    for (paint, _), own in zip(views, axes, strict=True):
        paint(own)
    model = panels[0].result.model
    notes = [slices.position(model, slices.centre(model, at), sorted(at))] if at else []
    if not panels[0].result.converged:
        notes.append("not converged")
    if len(panels) > MOST_PANELS:
        notes.append(f"the first {MOST_PANELS} of {len(panels)}; name others to see them")
    if notes:
        canvas.caption(figure, "; ".join(notes))
    return figure


def arrange(rooms: Sequence[Room]) -> tuple[Figure, list[list[Axes]]]:
    """Rooms of one axes share rows, and each of the others fills a row."""
    across = canvas.per_row(sum(room.count == 1 for room in rooms), roomy=any(room.ratio for room in rooms))
    rows: list[tuple[int, list[Room]]] = []  # the row's axes, and the room that each belongs to
    for room in rooms:
        if room.ratio is not None and room.ratio < _WIDE:
            rows += [(1, [room])] * room.count
        elif room.count > 1:
            rows.append((room.count, [room] * room.count))
        elif rows and len(rows[-1][1]) < rows[-1][0]:
            rows[-1][1].append(room)
        else:
            rows.append((across, [room]))
    alone = len(rows) == rows[0][0] == 1 and (rooms[0].ratio or 1.0) >= _WIDE
    width = 5.0 if alone else canvas.WIDTH
    heights = [max(_height(room, width, count) for room in owners) for count, owners in rows]
    figure, grid = canvas.sheet([count for count, _ in rows], heights, width)
    pairs = [pair for (_, owners), row in zip(rows, grid, strict=True) for pair in itertools.zip_longest(owners, row)]
    for owner, ax in pairs:
        if owner is None:
            ax.remove()
    return figure, [[ax for owner, ax in pairs if owner is room] for room in rooms]


def _height(room: Room, width: float, across: int) -> float:
    if room.ratio is None:
        return canvas.graph_height(across)
    margins = 0.8 + 0.45 * across if room.count > 1 else 1.35 * across  # labels and colour bars, in inches
    return min(4.5, room.ratio * (width - margins) / across) + 0.8


def _view(panel: Panel, at: Mapping[int, float]) -> View:
    model = panel.result.model
    through = slices.centre(model, at)
    free = [axis for axis in panel.quantity.axes if axis not in at]
    space = [axis for axis in free if axis != model.time]
    if not free:
        raise UsageError(f"{panel.name} is one number here, so there is nothing to draw", fix="evaluate it instead")
    if len(free) == 1:
        return partial(_curve, panel, through, free[0], at), Room()
    if len(space) == 1:
        plane = Plane(model, space[0], model.time, through)  # type: ignore[arg-type]
        if panel.deviation:
            return _maps(panel, [plane], [])
        return partial(_space_time, panel, plane, at), Room(2)
    if len(space) > 2:
        planes = [Plane(model, *pair, through) for pair in itertools.combinations(space[:3], 2)]
        return _maps(panel, planes, free)
    across, up = space
    if model.time in free:
        times = np.linspace(model.low[model.time], model.high[model.time], 11)[[1, 5, 10]]
        return _maps(panel, [Plane(model, across, up, slices.moved(through, {model.time: t})) for t in times], free)
    return _maps(panel, [Plane(model, across, up, through)], [])


def _maps(panel: Panel, planes: list[Plane], free: list[int]) -> View:
    def draw(axes: Sequence[Axes]) -> None:
        found = [maps.Map.of(panel, plane) for plane in planes]
        scale = maps.colouring([each.grids[0] for each in found], panel.deviation)
        for ax, each in zip(axes, found, strict=True):
            plane = each.plane
            fixed = [axis for axis in free if axis not in (plane.across, plane.up)]
            where = slices.position(plane.model, plane.through, fixed) if len(fixed) < 3 else "through the middle"
            maps.paint(ax, each, scale, panel.deviation)
            maps.streamlines(ax, each)
            maps.frame(ax, plane, where or panel.name)
        if len(planes) == 1 and len(panel.quantity.axes) == 2:
            _mark_readings(axes[0], panel, planes[0], scale)
        for ax in axes if ratio < _WIDE else axes[-1:]:
            canvas.colour_bar(scale, ax, panel.name if len(planes) > 1 else "")

    ratio = max(map(maps.proportions, planes))
    return draw, Room(len(planes), ratio)


def _space_time(panel: Panel, plane: Plane, at: Mapping[int, float], axes: Sequence[Axes]) -> None:
    found = maps.Map.of(panel, plane)
    scale = maps.colouring(found.grids[:1])
    maps.paint(axes[0], found, scale)
    maps.frame(axes[0], plane, panel.name)
    axes[0].set_box_aspect(None)
    canvas.colour_bar(scale, axes[0])
    if not at:
        _mark_readings(axes[0], panel, plane, scale)
    model, entries = plane.model, []
    times = np.linspace(model.low[plane.up], model.high[plane.up], 5)
    for time, colour in zip(times, canvas.ordered_colours(len(times)), strict=True):
        through = slices.moved(plane.through, {plane.up: time})
        points, values = _along(panel, through, plane.across)
        (curve,) = axes[1].plot(points[:, plane.across], values, color=colour, linewidth=1.4)
        entries.append((curve, slices.position(model, through, [plane.up])))
    _graph(axes[1], panel, plane.across)
    canvas.legend(axes[1], entries, loc="center left", bbox_to_anchor=(1, 0.5))


def _curve(panel: Panel, through: np.ndarray, axis: int, at: Mapping[int, float], axes: Sequence[Axes]) -> None:
    (ax,) = axes
    points, values = _along(panel, through, axis)
    x = points[:, axis]
    (curve,) = ax.plot(x, values, color=canvas.COLOURS[0], linewidth=0.8 if panel.deviation else 1.5, zorder=3)
    entries = [(curve, "solution")]
    if not panel.deviation and (shade := canvas.band(ax, x, values, panel.stderr(points), canvas.COLOURS[0])):
        entries.append((shade, canvas.BAND))
    if panel.exact is not None:
        exact = panel.result.columns([panel.exact], points)[:, 0]
        entries.append((ax.plot(x, exact, color=canvas.COLOURS[1], linewidth=1.2, dashes=(3, 3), zorder=4)[0], "exact"))
    where, readings = _readings(panel)
    if len(readings) and not at:
        entries.append((ax.plot(where[:, axis], readings, **canvas.marks(len(readings), canvas.INK))[0], "readings"))
    _graph(ax, panel, axis)
    if axis == panel.result.model.time and not panel.deviation and (start := curves.logarithmic_start(x, values)):
        ax.set_xlim(left=start)
        ax.set_xscale("log")
    if len(entries) > 1:
        canvas.legend_above(ax, entries)


def _along(panel: Panel, through: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    model = panel.result.model

    def function(x: np.ndarray) -> np.ndarray:
        points = slices.line(through, axis, x)
        within = inside(model, points, panel.quantity.axes)
        values = np.full(len(points), np.nan)
        if within.any():
            values[within] = panel.values(points[within])[:, 0]
        return np.where(np.isfinite(values), values, np.nan)

    x, values = curves.sample(function, slices.spaced(model, axis, _CURVE_NODES))
    return slices.line(through, axis, x), values


def _graph(ax: Axes, panel: Panel, axis: int) -> None:
    model = panel.result.model
    canvas.label(ax, model.coordinates[axis].name, panel.name)
    canvas.as_graph(ax)
    if slices.logarithmic(model, axis):
        ax.set_xscale("log")
    ax.set_xlim(model.low[axis], model.high[axis])


def _readings(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """The points and values of the readings of just this scalar, thinned to what a picture can show."""
    model = panel.result.model
    own = [each for each in model.observations if each.expr == panel.expr]
    points = np.concatenate([np.empty((0, len(model.coordinates))), *(each.points for each in own)])
    values = np.concatenate([np.empty(0), *(each.values for each in own)])
    shown = canvas.thinned(len(values), _MOST_MARKS)
    return points[shown], values[shown]


def _mark_readings(ax: Axes, panel: Panel, plane: Plane, scale: ScalarMappable) -> None:
    points, values = _readings(panel)
    if len(values):
        x, y = plane.on_page(points[:, plane.across], points[:, plane.up])
        size = 9 if len(values) < 250 else 4
        ax.scatter(x, y, size, scale.to_rgba(values), edgecolors="white", linewidths=0.35, zorder=4)
