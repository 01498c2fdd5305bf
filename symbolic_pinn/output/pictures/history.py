"""How the solve went: each loss term, the error estimate and each unknown, against time."""

import itertools
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symbolic_pinn.output.labels import labelled, printed
from symbolic_pinn.output.pictures import canvas
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic.units import unit_of

Series = dict[str, list[tuple[float, float]]]

_MOST_UNKNOWNS = 8


def series(result: Result) -> tuple[Series, Series]:
    """(seconds, value) pairs of the losses with the error estimate, and of the unknowns."""
    losses: Series = {}
    unknowns: Series = {}
    for record in result.history:
        named = {f"{name} loss": value for name, value in record.losses.items()} | {"error estimate": record.error}
        for name, value in named.items():
            if 0 < value < math.inf:
                losses.setdefault(name, []).append((record.seconds, value))
        for name, value in record.unknowns.items():
            unknowns.setdefault(name, []).append((record.seconds, value))
    return losses, dict(itertools.islice(unknowns.items(), _MOST_UNKNOWNS))


def worth_drawing(result: Result) -> bool:
    return any(len(pairs) > 1 for group in series(result) for pairs in group.values())


def draw(result: Result) -> Figure:
    losses, unknowns = series(result)
    figure, axes = canvas.flowing(bool(losses) + len(unknowns), roomy=True)
    if losses:
        ax = axes.pop(0)
        colours = itertools.cycle(canvas.COLOURS)
        entries = [(_trace(ax, pairs, next(colours), ""), name) for name, pairs in losses.items()]
        if "error estimate" in losses and result.outcome.tol > 0:
            entries.append((ax.axhline(result.outcome.tol, color="0.4", linewidth=0.8, dashes=(4, 3)), "tolerance"))
        ax.set_yscale("log")
        canvas.legend_below(figure, entries)
        ax.set_ylabel("" if len(entries) > 1 else entries[0][1], fontsize=ax.xaxis.label.get_fontsize())
    for ax, (name, pairs) in zip(axes, unknowns.items(), strict=True):
        _trace(ax, pairs, canvas.COLOURS[0], labelled(name, printed(unit_of(result.model, name))))
        values = [value for _, value in pairs]
        if 0 < 100 * min(values) < max(values):
            ax.set_yscale("log")
    return figure


def _trace(ax: Axes, pairs: list[tuple[float, float]], colour: str, name: str) -> object:
    (curve,) = ax.plot(*np.transpose(pairs), color=colour, linewidth=1.2, marker="o" if len(pairs) < 40 else "", ms=3)
    canvas.label(ax, "seconds", name)
    canvas.as_graph(ax)
    return curve
