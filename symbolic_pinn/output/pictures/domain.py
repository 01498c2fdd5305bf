"""The domain with each boundary coloured by its conditions. It needs no solution."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output.pictures import canvas, maps, slices
from symbolic_pinn.output.points import inside
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Model, Place
from symbolic_pinn.syntax import tree

_FILLS = ("#ececec", "#d9e6f2", "#f5e6d3", "#dcefe4", "#efdde8")
_POINTS = 3000
_MOST_PLACES = 14


def draw(model: Model) -> Figure:
    if not np.isfinite(model.high - model.low).all():
        raise UsageError("the problem has no domain to draw", fix="give each coordinate a range, as in x in [0, 1]")
    axes = model.space[:3] if len(model.space) > 1 else [*model.space, *([] if model.time is None else [model.time])]
    conditions = _conditions(model)
    lines = sum(map(len, conditions.values())) + bool(model.observations)
    figure, ((ax,),) = canvas.sheet([1], [(1.2 if len(axes) == 1 else 4.0) + 0.17 * lines], 5.5)
    ax = _backdrop(figure, ax, model, axes)
    _name_ends(ax, model, axes)
    entries: list[tuple[Any, str]] = []
    colours = itertools.cycle(canvas.COLOURS)
    for place, texts in conditions.items():
        handle = Line2D([], [], linestyle="")
        if place.boundary or any(axis in axes for axis, _ in place.pinned) or place.where is not Place().where:
            points = places.sample(model, place, _POINTS, np.random.default_rng(0)).points
            handle = _scatter(ax, model, axes, points, next(colours))
        entries.append((handle, "\n".join(texts)))
    if model.observations:
        points = np.concatenate([each.points for each in model.observations])
        shown = _on_page(model, axes, points[canvas.thinned(len(points), _POINTS)])
        entries.append((ax.plot(*shown, "+", color="0.3", markersize=3.5, markeredgewidth=0.6)[0], "readings"))
    if entries:
        canvas.legend(figure, entries, loc="outside lower center")
    return figure


def _name_ends(ax: Axes, model: Model, axes: list[int]) -> None:
    """Where an end is infinite or not known yet, the drawn extent is nominal, so only the ends are marked."""
    for line in model.scope.names.lines(tree.IntervalLine):
        axis = model.scope.names.coordinates.index(line.coordinate.name)
        if model.coordinates[axis].mapped and axis in axes[:2]:
            ends = slices.unit_of(model, axis).from_si(np.array([model.low[axis], model.high[axis]]))
            (ax.xaxis, ax.yaxis)[axes.index(axis)].set_ticks(
                ends, [line.low.source, line.high.source], parse_math=False
            )


def _conditions(model: Model) -> dict[Place, list[str]]:
    """The lines that hold at each place."""
    texts: dict[Place, list[str]] = {}
    for term in model.conditions:
        text = " ".join(term.span.text.partition("#")[0].split()) if term.span else term.place.text
        own = texts.setdefault(replace(term.place, text=""), [])
        if text not in own:
            own.append(text)
    return dict(itertools.islice(texts.items(), _MOST_PLACES))


def _backdrop(figure: Figure, ax: Axes, model: Model, axes: list[int]) -> Any:
    names = [slices.title(model, axis) for axis in axes]
    if len(axes) == 1:
        ax.plot(*_on_page(model, axes, np.array([model.low, model.high])), color="0.8", linewidth=4)
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.set_yticks([])
        canvas.label(ax, names[0])
        return ax
    if len(axes) == 3:
        ax.remove()
        solid: Any = figure.add_subplot(projection="3d")
        canvas.label(solid, *names[:2])
        solid.set_zlabel(names[2], parse_math=False)
        solid.tick_params(labelsize=7)
        solid.locator_params(nbins=4)
        solid.set_box_aspect((model.high - model.low)[axes], zoom=0.95)
        return solid
    plane = slices.Plane(model, axes[0], axes[1], slices.centre(model, {}), nodes=301)
    within = plane.points[inside(model, plane.points)]
    materials = plane.spread(places.region_of(model, within) % len(_FILLS))
    x, y = plane.on_page(*np.meshgrid(*plane.ticks))
    fill = ax.contourf(x, y, materials, np.arange(len(_FILLS) + 1) - 0.5, colors=_FILLS)
    if plane.outline is not None:
        fill.set_clip_path(plane.outline, ax.transData)
    maps.frame(ax, plane)
    return ax


def _on_page(model: Model, axes: list[int], points: np.ndarray) -> list[np.ndarray]:
    if len(axes) == 2:
        return list(slices.Plane(model, axes[0], axes[1], model.low).on_page(*points[:, axes].T))
    columns = [slices.unit_of(model, axis).from_si(points[:, axis]) for axis in axes]
    return columns + [np.zeros(len(points))] * (len(axes) == 1)


def _scatter(ax: Axes, model: Model, axes: list[int], points: np.ndarray, colour: str) -> Line2D:
    _, distinct = np.unique(points[:, axes], axis=0, return_index=True)
    shown = _on_page(model, axes, points[distinct])
    few = len(shown[0]) <= 8
    size = 9 if few else 1.2 if len(axes) == 3 else 3.5
    ax.plot(
        *shown, "o", color=colour, markersize=size, markeredgewidth=0, clip_on=False, in_layout=False, zorder=5 + few
    )
    return Line2D([], [], color=colour, linewidth=3.5, marker="o" if few else "", linestyle="" if few else "-")
