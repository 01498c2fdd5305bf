"""Readings over the fit with its band, and beside them what the fit leaves unexplained."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symbolic_pinn.output.pictures import canvas, slices
from symbolic_pinn.output.pictures.panels import axes_of
from symbolic_pinn.output.points import inside
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic.model import Observation

_MOST_ROWS = 6
_MOST_SERIES = 12
_MOST_MARKS = 4000
_MOST_BARS = 200


def draw(result: Result) -> Figure:
    groups: dict[str, list[Observation]] = {}
    for observation in result.model.observations:
        groups.setdefault(observation.label, []).append(observation)
    shown = list(groups.values())[:_MOST_ROWS]
    figure, rows = canvas.sheet([2] * len(shown), [canvas.graph_height(2)] * len(shown))
    for (left, right), group in zip(rows, shown, strict=True):
        _Group(result, group).draw(left, right)
    if len(groups) > len(shown):
        canvas.caption(figure, f"the first {len(shown)} of {len(groups)} observed expressions")
    return figure


class _Group:
    """The readings of one expression, in series along the coordinate that they sample most finely."""

    def __init__(self, result: Result, observations: Sequence[Observation]) -> None:
        self.result, self.model = result, result.model
        self.name: str = observations[0].label
        self.expr: sympy.Expr = observations[0].expr
        shown = canvas.thinned(sum(len(each.values) for each in observations), _MOST_MARKS)
        self.points = np.concatenate([each.points for each in observations])[shown]
        self.values = np.concatenate([each.values for each in observations])[shown]
        sigmas = [np.broadcast_to(np.nan if o.sigma is None else o.sigma, o.values.shape) for o in observations]
        self.sigma = np.concatenate(sigmas)[shown]
        self.fitted = result.columns([self.expr], self.points)[:, 0]
        self.axes = axes_of(self.model, self.expr)
        self.along = max(self.axes, key=lambda axis: len(np.unique(self.points[:, axis])))
        self.others = [axis for axis in self.axes if axis != self.along]

    def draw(self, left: Axes, right: Axes) -> None:
        keys, series = np.unique(self.points[:, self.others], axis=0, return_inverse=True)
        name = self.model.coordinates[self.along].name
        misfit = self.values - self.fitted
        if len(keys) > _MOST_SERIES or 2 * len(keys) > len(self.values):
            self._parity(left)
            right.plot(self.points[:, self.along], misfit, **canvas.marks(len(misfit), canvas.COLOURS[0]))
        else:
            entries = []
            for index, colour in enumerate(canvas.ordered_colours(len(keys))):
                rows = np.flatnonzero(series.ravel() == index)
                entries += self._series(left, rows, colour)
                right.plot(self.points[rows, self.along], misfit[rows], **canvas.marks(len(misfit), colour))
            canvas.label(left, name, self.name)
            canvas.legend_above(left, entries)
            self._scale(left)
        right.axhline(0.0, color=canvas.INK, linewidth=0.7)
        canvas.label(right, name, "reading − fit")
        self._scale(right)
        canvas.as_graph(left)
        canvas.as_graph(right)

    def _series(self, ax: Axes, rows: np.ndarray, colour: Any) -> list[tuple[object, str]]:
        x = self.points[rows, self.along]
        everywhere = self.points[:, self.along]
        spacing = np.geomspace if self._logarithmic else np.linspace
        points = slices.line(self.points[rows[0]], self.along, spacing(everywhere.min(), everywhere.max(), 500))
        within = inside(self.model, points, self.axes)
        values, stderr = np.full((2, len(points)), np.nan)
        values[within] = self.result.columns([self.expr], points[within])[:, 0]
        stderr[within] = self.result.columns([self.expr], points[within], stderr=True)[:, 0]
        if len(self.values) <= _MOST_BARS and np.isfinite(self.sigma[rows]).all():
            ax.errorbar(x, self.values[rows], self.sigma[rows], fmt="none", ecolor=colour, elinewidth=0.7)
        ink = colour if self.others else canvas.INK
        (dots,) = ax.plot(x, self.values[rows], **canvas.marks(len(self.values), ink))
        (curve,) = ax.plot(points[:, self.along], values, color=colour, linewidth=1.3)
        shade = canvas.band(ax, points[:, self.along], values, stderr, colour)
        if self.others:
            return [((dots, curve), slices.position(self.model, points[0], self.others))]
        return [(dots, "readings"), (curve, "fit"), *([(shade, canvas.BAND)] if shade else [])]

    def _parity(self, ax: Axes) -> None:
        """Scattered readings lie on no common curve, so each is set against the fit at its own point."""
        ax.plot(self.fitted, self.values, **canvas.marks(len(self.values), canvas.COLOURS[0]))
        ax.axline((self.fitted[0], self.fitted[0]), slope=1, color=canvas.INK, linewidth=0.7)
        canvas.label(ax, f"{self.name}, fitted", f"{self.name}, read")

    @property
    def _logarithmic(self) -> bool:
        """Whether the readings are spread evenly over decades, as in a pumping test."""
        x = self.points[:, self.along]
        return bool(0 < 100 * x.min() < x.max() and np.median(x) < x.max() / 10)

    def _scale(self, ax: Axes) -> None:
        if self._logarithmic:
            ax.set_xscale("log")
