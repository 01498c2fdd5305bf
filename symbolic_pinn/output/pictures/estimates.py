"""How well the readings fix the unknowns: their correlations, and their profiles (Bates and Watts, 1988)."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symbolic_pinn.inference import Estimate
from symbolic_pinn.output.labels import labelled, printed
from symbolic_pinn.output.pictures import canvas
from symbolic_pinn.output.pictures.canvas import Entries
from symbolic_pinn.output.result import Result

_MOST_CORRELATED = 40
_MOST_WRITTEN = 12  # unknowns whose correlations are also given in figures
_MOST_PROFILES = 12
_HEIGHTS = np.array([1.0, 2.0, 3.0])  # the levels of a profile, in standard deviations of a normal distribution
_LEVELS = [math.erf(height / math.sqrt(2)) for height in _HEIGHTS]
_FITS = 2  # the time that one profile takes, roughly, in whole fits


def can_profile(result: Result) -> bool:
    return bool(result.model.observations and result.unknowns) and result.method == "spectral"


def seconds_to_profile(result: Result) -> float:
    """A rough forecast. There is none for a doubtful fit, or where a profile may have no end."""
    sound = result.converged and all(estimate.identifiable for estimate in result.unknowns.values())
    return _FITS * result.seconds * min(len(result.unknowns), _MOST_PROFILES) if sound else math.inf


def correlations(result: Result) -> Figure:
    names = _shared_first(result)[:_MOST_CORRELATED]
    order = [list(result.unknowns).index(name) for name in names]
    matrix, size = result.correlation[np.ix_(order, order)], min(canvas.WIDTH, 2.0 + 0.4 * len(names))
    figure, ((ax,),) = canvas.sheet([1], [size - 0.9], size)
    below = np.ma.masked_where(np.triu(np.ones_like(matrix)), matrix)[1:, :-1]
    canvas.colour_bar(ax.imshow(below, cmap="RdBu_r", vmin=-1, vmax=1), ax, "correlation")
    ticks, shown = range(len(below)), [canvas.shortened(name, 18) for name in names]
    upright = max(map(len, shown)) > 4 and len(names) > 2 or len(names) > _MOST_WRITTEN
    ax.set_xticks(ticks, shown[:-1], parse_math=False, rotation=90 * upright)
    ax.set_yticks(ticks, shown[1:], parse_math=False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    for i, j in zip(*np.tril_indices(len(names), -1), strict=True) if len(names) <= _MOST_WRITTEN else ():
        digits, ink = 3 if abs(matrix[i, j]) > 0.99 else 2, "white" if abs(matrix[i, j]) > 0.6 else canvas.INK
        ax.text(
            float(j),
            float(i - 1),
            f"{matrix[i, j]:.{digits}f}".replace("-", "−"),
            ha="center",
            va="center",
            size=7,
            color=ink,
        )
    if len(names) < len(result.unknowns):
        canvas.caption(figure, f"the first {len(names)} of {len(result.unknowns)} unknowns")
    return figure


def profiles(result: Result) -> Figure:
    """Where the fit is linear, a profile is the two straight lines that the standard error gives."""
    names = _shared_first(result)[:_MOST_PROFILES]
    figure, axes = canvas.flowing(len(names))
    entries = [
        entry for ax, name in zip(axes, names, strict=True) for entry in _profile(ax, result, result.unknowns[name])
    ]
    canvas.legend_below(figure, entries)
    if len(names) < len(result.unknowns):
        canvas.caption(figure, f"the first {len(names)} of {len(result.unknowns)} unknowns")
    return figure


def _profile(ax: Axes, result: Result, estimate: Estimate) -> Entries:
    entries: Entries = []
    heights = np.concatenate([_HEIGHTS[::-1], [0.0], _HEIGHTS])

    def through(intervals: list[tuple[float, float]]) -> np.ndarray:
        lows, highs = np.transpose(intervals)
        ends = np.concatenate([lows[::-1], [estimate.value], highs])
        return np.where(
            np.isfinite(ends) & (ends > estimate.low) & (ends < estimate.high) | (heights == 0), ends, np.nan
        )

    ends = through([result.profile(estimate.name, level) for level in _LEVELS])
    entries.append(
        (ax.plot(ends, heights, "o-", color=canvas.COLOURS[0], linewidth=1.4, ms=3)[0], "profile likelihood")
    )
    linear = through([estimate.interval(level) for level in _LEVELS])
    entries.append((ax.plot(linear, heights, color=canvas.COLOURS[1], linewidth=1, dashes=(3, 2))[0], "standard error"))
    entries.append((ax.axhline(1.96, color="0.4", linewidth=0.7, dashes=(1, 2)), "95% interval"))
    open_ends = [side for side, end in (("below", ends[1]), ("above", ends[-2])) if np.isnan(end)]
    title = f"the readings set no limit {' or '.join(open_ends)}" if open_ends else ""
    canvas.label(ax, labelled(estimate.name, printed(estimate.unit)), "standard deviations", title)
    canvas.as_graph(ax)
    ax.set(ylim=(-0.1, _HEIGHTS[-1] + 0.1), yticks=[0, *_HEIGHTS])
    if 0 < 30 * np.nanmin(ends) < np.nanmax(ends):
        ax.set_xscale("log")
    return entries


def _shared_first(result: Result) -> list[str]:
    return sorted(result.unknowns, key=lambda name: "(" in name)
