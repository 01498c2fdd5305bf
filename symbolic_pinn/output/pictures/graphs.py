"""One scalar along one coordinate: a curve with its band and readings, or one curve for each experiment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from symbolic_pinn.output.pictures import canvas, curves, slices
from symbolic_pinn.output.pictures.canvas import Entries
from symbolic_pinn.output.pictures.observed import observed
from symbolic_pinn.output.pictures.panels import Panel
from symbolic_pinn.output.points import inside
from symbolic_pinn.symbolic.model import Model

MOST_CURVES = 60
_MOST_NAMED = 16  # curves; more than this get no entries in the legend
_MOST_DETAILED = 4  # curves; the bands and readings of more would hide each other
_CURVE_NODES = 1201
_FEWEST_NODES = 201
_MOST_MARKS = 600
_MOST_TICKS = 12
_PLAIN_RATIO = 300  # a logarithmic axis that spans less is marked 1, 2, 5, 10 and not by powers of ten
_DECADES = 1e-2  # a logarithmic axis reaches this far below the least reading


def along(
    panel: Panel, through: np.ndarray, axis: int, nodes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Points of a line through the domain, and the panel's values there; NaN outside."""
    model = panel.result.model

    def function(x: np.ndarray) -> np.ndarray:
        points = slices.line(through, axis, x)
        within = inside(model, points, panel.quantity.axes)
        values = np.full(len(points), np.nan)
        if within.any():
            values[within] = panel.values(points[within])[:, 0]
        return np.where(np.isfinite(values), values, np.nan)

    x, values = curves.sample(function, slices.spaced(model, axis, _CURVE_NODES) if nodes is None else nodes)
    return slices.line(through, axis, x), values


def stderr_along(panel: Panel, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    stderr = np.full(len(points), np.nan)
    stderr[np.isfinite(values)] = panel.stderr(points[np.isfinite(values)])
    return stderr


def frame(ax: Axes, model: Model, axis: int, name: str) -> None:
    canvas.label(ax, slices.title(model, axis), name)
    canvas.as_graph(ax)
    if slices.logarithmic(model, axis):
        ax.set_xscale("log")
    ax.set_xlim(*slices.unit_of(model, axis).from_si(np.array([model.low[axis], model.high[axis]])))


def readings_of(panel: Panel, at: Mapping[int, float]) -> tuple[np.ndarray, np.ndarray, bool]:
    """The points and values of the readings of just this scalar that lie at `at`, and whether they are logarithms."""
    model = panel.result.model
    own = [each for each in observed(panel.result) if each.subject == panel.expr]
    points = np.concatenate([np.empty((0, len(model.coordinates))), *(each.points for each in own)])
    values = np.concatenate([np.empty(0), *(each.shown(each.values) for each in own)])
    held = [axis for axis in at if axis in panel.quantity.axes]
    rows = np.flatnonzero(np.isclose(points[:, held], [at[axis] for axis in held], rtol=1e-9, atol=0).all(axis=1))
    rows = rows[canvas.thinned(len(rows), _MOST_MARKS)]
    return points[rows], values[rows], any(each.logarithmic for each in own)


def curves_of(
    panel: Panel, axis: int, at: Mapping[int, float], settings: Sequence[Mapping[int, float]], axes: Sequence[Axes]
) -> Entries:
    """A curve for each of the `settings` of further coordinates; [{}] gives a single one."""
    (ax,), model, settings = axes, panel.result.model, settings[:MOST_CURVES]
    entries: Entries = []
    least, starts, to_page = np.inf, [], slices.unit_of(model, axis).from_si
    nodes = slices.spaced(model, axis, max(_FEWEST_NODES, _CURVE_NODES // len(settings)))
    for setting, colour in zip(settings, canvas.ordered_colours(len(settings)), strict=True):
        through = slices.centre(model, {**at, **setting})
        points, values = along(panel, through, axis, nodes)
        x, width = to_page(points[:, axis]), 0.8 if panel.deviation or len(settings) > _MOST_NAMED else 1.4
        (curve,) = ax.plot(x, values, color=colour, linewidth=width, zorder=3)
        if len(settings) <= _MOST_NAMED:
            entries.append((curve, slices.position(model, through, list(setting)) or "solution"))
        detailed = len(settings) <= _MOST_DETAILED and not panel.deviation
        entries += _beside(ax, panel, points, x, values, colour) if detailed else []
        where, readings, logarithmic = readings_of(panel, {**at, **setting})
        least = readings.min(initial=least) if logarithmic else least
        if len(readings) and detailed:
            style = canvas.marks(len(readings) * len(settings), colour if setting else canvas.INK)
            entries.append((ax.plot(to_page(where[:, axis]), readings, **style)[0], "readings"))
        starts.append(curves.logarithmic_start(x, values))
    frame(ax, model, axis, panel.title)
    if axis == model.time and not panel.deviation and all(starts):
        ax.set_xlim(left=min(filter(None, starts)))
        ax.set_xscale("log")
    if 0 < least < np.inf:
        logarithmic_values(ax, least)
    return entries


def logarithmic_values(ax: Axes, least: float) -> None:
    """A curve that starts from 0 must not stretch the axis over all decades."""
    ax.set_yscale("log")
    low, high = ax.dataLim.intervaly
    low = low if low > _DECADES * least else least / 3
    margin = (high / low) ** 0.05
    ax.set_ylim(low / margin, min(high, ax.get_ylim()[1]) * margin)
    if high < _PLAIN_RATIO * low:
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def _beside(ax: Axes, panel: Panel, points: np.ndarray, x: np.ndarray, values: np.ndarray, colour: Any) -> Entries:
    """The band, and the `exact` line."""
    entries: Entries = []
    if shade := canvas.band(ax, x, values, stderr_along(panel, points, values), colour):
        entries.append((shade, canvas.BAND))
    if panel.exact is not None:
        exact = panel.unit.from_si(panel.result.columns([panel.exact], points)[:, 0])
        exact[np.isnan(values)] = np.nan
        entries.append((ax.plot(x, exact, color=canvas.COLOURS[1], linewidth=1.2, dashes=(3, 3), zorder=4)[0], "exact"))
    return entries


def points_of(
    panel: Panel, axis: int, at: Mapping[int, float], settings: Sequence[Mapping[int, float]], axes: Sequence[Axes]
) -> Entries:
    """One point with its bar for each value of a listed parameter."""
    (ax,), model, settings = axes, panel.result.model, settings[:_MOST_NAMED]
    c, entries = model.coordinates[axis], Entries()
    x = slices.unit_of(model, axis).from_si(np.array(c.values))
    for setting, colour in zip(settings, canvas.ordered_colours(len(settings)), strict=True):
        points = slices.line(slices.centre(model, {**at, **setting}), axis, np.array(c.values))
        values, stderr = panel.values(points)[:, 0], panel.stderr(points)
        (dots,) = ax.plot(x, values, **canvas.marks(len(x), colour))
        entries.append((dots, slices.position(model, points[0], list(setting)) or "solution"))
        if (stderr > 0).any():
            half = canvas.SPREAD * np.where(np.isfinite(stderr), stderr, np.nan)
            entries.append((ax.errorbar(x, values, half, fmt="none", ecolor=colour, elinewidth=0.9), canvas.BAND))
    canvas.label(ax, slices.title(model, axis), panel.title)
    canvas.as_graph(ax)
    if len(x) <= _MOST_TICKS and (c.words or len(set(np.diff(x).tolist())) <= 1):
        names = [canvas.shortened(word, 14) for word in c.words] or [f"{value:g}" for value in x]
        ax.set_xticks(x, names, parse_math=False, rotation=45 * (sum(map(len, names)) > 30))
    return entries
