"""Arranges panels by the coordinates that they vary along: curves, space-time maps, planes, snapshots, slices."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output.pictures import canvas, graphs, maps, slices
from symbolic_pinn.output.pictures.canvas import Entries
from symbolic_pinn.output.pictures.panels import Panel
from symbolic_pinn.output.pictures.slices import Plane

_MOST_AXES = 48
_MOST_EXPERIMENTS = 12  # that get a map each
_CURVES, _MAPS = 5, 3  # drawn from the range of a parameter or of time
_COARSE = 41  # nodes along a map of residuals that take an integral at every point
_WIDE = 0.4  # maps flatter than this get a row each


@dataclass(frozen=True)
class Room:
    """One panel's `count` axes. `ratio` is a map's height over its width, and None for graphs."""

    count: int = 1
    ratio: float | None = None
    note: str = ""  # on what had to be left out


View = tuple[Callable[[Sequence[Axes]], Entries], Room]


def draw(panels: Sequence[Panel], at: Mapping[int, float]) -> Figure:
    views = [_view(panel, at) for panel in panels[:_MOST_AXES]]
    views = views[: max(1, int(np.searchsorted(np.cumsum([room.count for _, room in views]), _MOST_AXES, "right")))]
    figure, axes = arrange([room for _, room in views])
    canvas.legend_below(figure, [entry for (paint, _), own in zip(views, axes, strict=True) for entry in paint(own)])
    model = panels[0].result.model
    notes = [slices.position(model, slices.centre(model, at), sorted(at))] if at else []
    if not panels[0].result.converged:
        notes.append("not converged")
    if len(panels) > len(views):
        notes.append(f"the first {len(views)} of {len(panels)}; name others to see them")
    if notes := [*notes, *dict.fromkeys(room.note for _, room in views if room.note)]:
        canvas.caption(figure, "; ".join(notes))
    return figure


def arrange(rooms: Sequence[Room]) -> tuple[Figure, list[list[Axes]]]:
    """Rooms of one axes share rows, and each of the others fills rows of its own."""
    across = canvas.per_row(sum(room.count == 1 for room in rooms), roomy=any(room.ratio for room in rooms))
    rows: list[tuple[int, list[Room]]] = []  # the row's axes, and the room that each belongs to
    for room in rooms:
        if room.ratio is not None and room.ratio < _WIDE:
            rows += [(1, [room])] * room.count
        elif room.count > 1:
            wide = min(room.count, 4 if room.count % 4 == 0 else 3)
            rows += [(wide, [room] * min(wide, room.count - done)) for done in range(0, room.count, wide)]
        elif rows and len(rows[-1][1]) < rows[-1][0] and rows[-1][1][0].count == 1:
            rows[-1][1].append(room)
        else:
            rows.append((across, [room]))
    alone = len(rows) == rows[0][0] == 1 and (rooms[0].ratio or 1.0) >= _WIDE
    width = 5.0 if alone else canvas.WIDTH
    heights = [max(_height(room, width, count, len(rows) > 2) for room in owners) for count, owners in rows]
    figure, grid = canvas.sheet([count for count, _ in rows], heights, width)
    pairs = [pair for (_, owners), row in zip(rows, grid, strict=True) for pair in itertools.zip_longest(owners, row)]
    for owner, ax in pairs:
        if owner is None:
            ax.remove()
    return figure, [[ax for owner, ax in pairs if owner is room] for room in rooms]


def _height(room: Room, width: float, across: int, crowded: bool) -> float:
    if room.ratio is None:
        return canvas.graph_height(across + (crowded and across == 2))
    margins = 0.8 + 0.45 * across if room.count > 1 else 1.35 * across  # labels and colour bars, in inches
    return min(4.5, room.ratio * (width - margins) / across) + 0.8


def _view(panel: Panel, at: Mapping[int, float]) -> View:
    model = panel.result.model
    free = [axis for axis in panel.quantity.axes if axis not in at]
    parameters = [axis for axis in free if axis in model.parameters]
    own = [axis for axis in free if axis not in parameters]
    if not free:
        raise UsageError(f"{panel.name} is one number here, so there is nothing to draw", fix="evaluate it instead")
    if len(own) > 1:
        return _over_planes(panel, at, own, slices.settings(model, parameters, _MAPS))
    axis = own[0] if own else min(free, key=lambda axis: -(len(model.coordinates[axis].values) or math.inf))
    settings = slices.settings(model, [other for other in free if other != axis], _CURVES)
    paint = graphs.points_of if model.coordinates[axis].values else graphs.curves_of
    return partial(paint, panel, axis, at, settings), Room(note=_left_out(len(settings), graphs.MOST_CURVES))


def _left_out(count: int, most: int) -> str:
    return f"the first {most} of {count} experiments" if count > most else ""


def _over_planes(panel: Panel, at: Mapping[int, float], own: list[int], settings: list[dict[int, float]]) -> View:
    """`own` are the coordinates of space and time that vary."""
    model, through = panel.result.model, slices.centre(panel.result.model, at)
    space = [axis for axis in own if axis != model.time]
    across, up = space[:2] if len(space) > 1 else (space[0], own[1 - own.index(space[0])])
    if settings[0]:
        planes = [Plane(model, across, up, slices.moved(through, each)) for each in settings[:_MOST_EXPERIMENTS]]
        return _maps(panel, planes, at, [*settings[0], *own], _left_out(len(settings), _MOST_EXPERIMENTS))
    if len(space) == 1 and not panel.deviation:
        return partial(_space_time, panel, Plane(model, across, up, through), at), Room(2)
    if len(space) > 2:
        return _maps(panel, [Plane(model, *pair, through) for pair in itertools.combinations(space[:3], 2)], at, own)
    if len(space) == 2 and model.time in own:
        times = np.linspace(model.low[model.time], model.high[model.time], 11)[[1, 5, 10]]
        return _maps(panel, [Plane(model, across, up, slices.moved(through, {model.time: t})) for t in times], at, own)
    return _maps(panel, [Plane(model, across, up, through)], at, own)


def _maps(panel: Panel, planes: list[Plane], at: Mapping[int, float], free: list[int], note: str = "") -> View:
    def draw(axes: Sequence[Axes]) -> Entries:
        coarse = panel.deviation and panel.reads_elsewhere
        found = [maps.Map.of(panel, replace(plane, nodes=_COARSE) if coarse else plane) for plane in planes]
        scale = maps.colouring([each.grids[0] for each in found], panel.deviation)
        for ax, each in zip(axes, found, strict=True):
            plane = each.plane
            fixed = [axis for axis in free if axis not in (plane.across, plane.up)]
            where = slices.position(plane.model, plane.through, fixed) if len(fixed) < 3 else "through the middle"
            maps.paint(ax, each, scale, panel.deviation)
            maps.streamlines(ax, each)
            maps.frame(ax, plane, where or panel.title)
            if not panel.deviation:
                _mark_readings(ax, panel, plane, {axis: plane.through[axis] for axis in (*at, *fixed)}, scale)
            spec = ax.get_subplotspec()
            if ax is axes[-1] or (spec and spec.is_last_col()):
                canvas.colour_bar(scale, ax, panel.title if len(planes) > 1 or fixed else "")
        return []

    return draw, Room(len(planes), max(map(maps.proportions, planes)), note)


def _space_time(panel: Panel, plane: Plane, at: Mapping[int, float], axes: Sequence[Axes]) -> Entries:
    found = maps.Map.of(panel, plane)
    scale = maps.colouring(found.grids[:1])
    maps.paint(axes[0], found, scale)
    maps.frame(axes[0], plane, panel.title)
    axes[0].set_box_aspect(None)
    canvas.colour_bar(scale, axes[0])
    _mark_readings(axes[0], panel, plane, at, scale)
    model, entries = plane.model, Entries()
    times = np.linspace(model.low[plane.up], model.high[plane.up], _CURVES)
    for time, colour in zip(times, canvas.ordered_colours(len(times)), strict=True):
        through = slices.moved(plane.through, {plane.up: time})
        points, values = graphs.along(panel, through, plane.across)
        x = slices.unit_of(model, plane.across).from_si(points[:, plane.across])
        (curve,) = axes[1].plot(x, values, color=colour, linewidth=1.4)
        entries.append((curve, slices.position(model, through, [plane.up])))
    graphs.frame(axes[1], model, plane.across, panel.title)
    return entries


def _mark_readings(ax: Axes, panel: Panel, plane: Plane, at: Mapping[int, float], scale: ScalarMappable) -> None:
    points, values, _ = graphs.readings_of(panel, at)
    if len(values):
        x, y = plane.on_page(points[:, plane.across], points[:, plane.up])
        size = 9 if len(values) < 250 else 4
        ax.scatter(x, y, size, scale.to_rgba(values), edgecolors="white", linewidths=0.35, zorder=4)
