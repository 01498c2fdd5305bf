"""Readings over the fit with its band, for each observed expression and each experiment, and their residuals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output.pictures import canvas, graphs, slices
from symbolic_pinn.output.pictures.canvas import Entries
from symbolic_pinn.output.pictures.observed import Observed, observed
from symbolic_pinn.output.result import Result

_MOST_CELLS = 64
_MOST_STRIPS = 9  # with more experiments than this in all, each expression's residuals share one panel
_MOST_SERIES = 12
_MOST_BARS = 100  # in one panel
_NODES = 301
_ALIKE = 4  # experiments whose ranges differ by less than this factor get one scale
_OUTLYING = 15  # beyond this many standard deviations, a linear axis would flatten the ordinary residuals
_STRIP = 0.38  # the height of the residuals, relative to the fit above them


def draw(result: Result, at: Mapping[int, float]) -> Figure:
    """`at` picks experiments."""
    model, groups = result.model, observed(result)
    if others := [model.coordinates[axis].name for axis in at if axis not in model.parameters]:
        raise UsageError("the 'readings' picture holds only parameters fixed", fix=f"leave out {', '.join(others)}")
    every = [[_Cell(group, rows) for rows in _experiments(group, at)] for group in groups]
    if not any(every):
        raise UsageError("there are no readings of that experiment", fix="choose another")
    strips = sum(map(len, every)) <= _MOST_STRIPS or all(len(own) == 1 for own in every)
    cells = [cell for own in every for cell in own[: max(1, _MOST_CELLS // len(every))]]
    pooled = [] if strips else [_Cell(own[0].group, np.concatenate([c.rows for c in own])) for own in every if own]
    figure, places = _sheet(len(cells), len(pooled), strips)
    names = list(dict.fromkeys(name for cell in cells for name in cell.series))
    colours = dict(zip(names, canvas.ordered_colours(len(names)), strict=True)) | {"": canvas.COLOURS[0]}
    entries = [entry for cell, axes in zip(cells, places, strict=False) for entry in cell.draw(axes, colours)]
    for cell in pooled:
        _align([axes[0] for other, axes in zip(cells, places, strict=False) if other.group is cell.group])
    for cell, (ax,) in zip(pooled, places[len(cells) :], strict=True):
        cell.residuals(ax, {}, f"{cell.group.name}, all experiments")
    canvas.legend_below(figure, entries)
    notes = ["not converged"] * (not result.converged)
    notes += [f"the first {len(cells)} of {sum(map(len, every))} panels"] * (len(cells) < sum(map(len, every)))
    if notes:
        canvas.caption(figure, "; ".join(notes))
    return figure


def _align(axes: list[Axes]) -> None:
    """One expression's experiments name their vertical axis once a row, and share its range unless they differ much."""
    lows, highs = np.transpose([ax.get_ylim() for ax in axes])
    shared = axes[0].get_yscale() == "log" or highs.max() - lows.min() < _ALIKE * (highs - lows).min()
    for ax in axes:
        if shared:
            ax.set_ylim(lows.min(), highs.max())
        if ax is not axes[0] and (spec := ax.get_subplotspec()) and not spec.is_first_col():
            ax.set_ylabel("")
            ax.tick_params(labelleft=not shared)


def _experiments(group: Observed, at: Mapping[int, float]) -> list[np.ndarray]:
    """The rows of each experiment. Readings that are scattered over a parameter's range count as one."""
    model = group.result.model
    kept = np.flatnonzero(np.isclose(group.points[:, list(at)], list(at.values()), rtol=1e-9, atol=0).all(axis=1))
    axes = [axis for axis in model.parameters if model.coordinates[axis].values]
    if not set(group.panel.quantity.axes) - set(axes):  # one number for each
        axes = []
    index = np.unique(group.points[kept][:, axes], axis=0, return_inverse=True)[1].ravel()
    return [kept[index == number] for number in range(index.max(initial=-1) + 1)]


def _sheet(cells: int, pooled: int, strips: bool) -> tuple[Figure, list[list[Axes]]]:
    """For each cell its axes, with those for its residuals below if there are `strips`. Then the pooled residuals."""
    across = canvas.per_row(cells)
    down, height = math.ceil(cells / across), canvas.graph_height(across) * (1 + _STRIP * strips)
    figure = canvas.blank(5.0 if cells == 1 else canvas.WIDTH, height * (down + pooled))
    ratios = [1.0, _STRIP][: 1 + strips]
    grid = figure.add_gridspec(len(ratios) * down + pooled, across, height_ratios=ratios * down + [1.0] * pooled)
    spots = [[grid[len(ratios) * (i // across) + k, i % across] for k in range(len(ratios))] for i in range(cells)]
    spots += [[grid[down + i, :]] for i in range(pooled)]
    return figure, [[canvas.style(figure.add_subplot(spot)) for spot in own] for own in spots]


@dataclass(frozen=True, eq=False)
class _Cell:
    """Some `rows` of a group's readings, drawn along the coordinate that they sample most finely."""

    group: Observed
    rows: np.ndarray

    @cached_property
    def axis(self) -> int:
        listed = [c.values != () for c in self.group.result.model.coordinates]
        return max(self.group.panel.quantity.axes, key=lambda k: (not listed[k], len(set(self.group.points[:, k]))))

    @cached_property
    def series(self) -> dict[str, np.ndarray]:
        """The rows of each sensor or moment, by its position; none for readings that lie on no common curve."""
        model, points = self.group.result.model, self.group.points[self.rows]
        others = [k for k in self.group.panel.quantity.axes if k != self.axis and not model.coordinates[k].values]
        _, firsts, index = np.unique(points[:, others], axis=0, return_index=True, return_inverse=True)
        if model.coordinates[self.axis].values or len(firsts) > min(_MOST_SERIES, max(1, len(points) / 2)):
            return {}
        return {slices.position(model, points[i], others): self.rows[index.ravel() == k] for k, i in enumerate(firsts)}

    def x(self, rows: np.ndarray) -> np.ndarray:
        return slices.unit_of(self.group.result.model, self.axis).from_si(self.group.points[rows, self.axis])

    def draw(self, axes: list[Axes], colours: Mapping[str, Any]) -> Entries:
        group, model, ax = self.group, self.group.result.model, axes[0]
        listed = [k for k in model.parameters if model.coordinates[k].values and k != self.axis]
        title = slices.position(model, group.points[self.rows[0]], listed)
        entries = [entry for name, rows in self.series.items() for entry in self._curve(ax, name, rows, colours[name])]
        if self.series:
            canvas.label(ax, "" if axes[1:] else slices.title(model, self.axis), group.title, title)
            self._scale(ax)
        else:
            self._parity(ax, title)
        if group.logarithmic:
            graphs.logarithmic_values(ax, group.shown(group.values[self.rows]).min())
        canvas.as_graph(ax)
        for strip in axes[1:]:
            self.residuals(strip, colours)
            if self.series:
                strip.sharex(ax)
                ax.tick_params(labelbottom=False)
        return entries

    def residuals(self, ax: Axes, colours: Mapping[str, Any], title: str = "") -> None:
        """Reading minus fit, over the noise where that is known."""
        group = self.group
        scaled = bool((group.noise[self.rows] > 0).all())
        misfit = (group.values - group.fitted) / (group.noise if scaled else 1)
        for name, rows in (self.series if colours and self.series else {"": self.rows}).items():
            colour = colours[name] if name else canvas.INK
            ax.plot(self.x(rows), misfit[rows], **canvas.marks(len(self.rows), colour))
        ax.axhline(0.0, color=canvas.INK, linewidth=0.7)
        if scaled:
            ax.axhspan(-canvas.SPREAD, canvas.SPREAD, color="0.5", alpha=0.13, linewidth=0)
        reach = 1.15 * max(
            np.abs(misfit[self.rows][np.isfinite(misfit[self.rows])]).max(initial=0), scaled * canvas.SPREAD
        )
        if scaled and reach > _OUTLYING:
            ax.set_yscale("symlog", linthresh=canvas.SPREAD, linscale=2)
            ticks = [-(10 ** int(math.log10(reach))), 0, 10 ** int(math.log10(reach))]
            ax.set_yticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
        ax.set_ylim(-(reach or 1), reach or 1)
        name = "residual\n/ noise" if scaled else "residual"
        canvas.label(ax, slices.title(group.result.model, self.axis), title=title)
        ax.set_ylabel(name, fontsize=ax.xaxis.label.get_fontsize())
        canvas.as_graph(ax)
        self._scale(ax)

    def _curve(self, ax: Axes, name: str, rows: np.ndarray, colour: Any) -> Entries:
        group, model, read = self.group, self.group.result.model, self.group.points[self.rows, self.axis]
        low = model.low[self.axis] if self.axis == model.time and not self._logarithmic else read.min()
        ends = (low, read.max()) if low < read.max() else (model.low[self.axis], model.high[self.axis])
        nodes = (np.geomspace if self._logarithmic else np.linspace)(*ends, _NODES)
        points, values = graphs.along(group.panel, group.points[rows[0]], self.axis, nodes)
        x, ink, shown = (
            slices.unit_of(model, self.axis).from_si(points[:, self.axis]),
            colour if name else canvas.INK,
            group.shown,
        )
        (dots,) = ax.plot(self.x(rows), shown(group.values[rows]), **canvas.marks(len(self.rows), ink))
        (curve,) = ax.plot(x, shown(values), color=colour, linewidth=1.3)
        barred = group.stated and len(self.rows) <= _MOST_BARS
        marks: Entries = [((self._bars(ax, rows, ink), dots), canvas.BARS)] if barred else []
        entries = [((dots, curve), name), *marks] if name else [*(marks or [(dots, "readings")]), (curve, "fit")]
        if shade := canvas.band(ax, x, values, graphs.stderr_along(group.panel, points, values), colour, shown):
            entries.append((shade, f"fit {canvas.BAND}"))
        return entries

    def _bars(self, ax: Axes, rows: np.ndarray, ink: Any) -> Any:
        values, half, shown = self.group.values[rows], canvas.SPREAD * self.group.noise[rows], self.group.shown
        lengths = np.abs(shown(np.array([values - half, values + half])) - shown(values))
        return ax.errorbar(self.x(rows), shown(values), lengths, fmt="none", ecolor=ink, elinewidth=0.6)

    def _parity(self, ax: Axes, title: str) -> None:
        """Scattered readings are each set against the fit at their own point."""
        fitted, read = (self.group.shown(values[self.rows]) for values in (self.group.fitted, self.group.values))
        ax.plot(fitted, read, **canvas.marks(len(read), canvas.INK))
        ax.plot(*[[np.nanmin(fitted), np.nanmax(fitted)]] * 2, color=canvas.COLOURS[0], linewidth=1.3)
        canvas.label(ax, f"{self.group.title}, fitted", f"{self.group.title}, read", title)
        if self.group.logarithmic:
            ax.set_xscale("log")

    @property
    def _logarithmic(self) -> bool:
        """Whether the readings are spread evenly over decades, as in a pumping test."""
        x = self.group.points[:, self.axis]
        return bool(0 < 100 * x.min() < x.max() and np.median(x) < x.max() / 10)

    def _scale(self, ax: Axes) -> None:
        if self._logarithmic:
            ax.set_xscale("log")
