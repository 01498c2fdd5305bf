"""Figures, their grids of axes, and labels that stay plain text."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from symbolic_pinn.output.files import MARK

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
INK = "#222222"
SPREAD = 2  # standard deviations each way, in bars and bands alike
BAND, BARS = f"± {SPREAD} standard errors", f"readings ± {SPREAD} standard deviations"
WIDTH = 7.2  # inches: the text width of a two-column paper
DPI = 150
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST = 56
_SIZE = 9  # points
_SHADE = 0.22  # the opacity of a band
_LETTERS = 17  # of a legend, to the inch
_HANDLE = 7  # the width of a legend's handle and gaps, in letters
_LEGEND_ROW = 0.16  # inches

Entries = list[tuple[Any, str]]  # of a legend: a handle or a tuple of them, and its name


class Picture(Figure):
    """A figure that a notebook shows even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return encode(self)


def sheet(columns: Sequence[int], heights: Sequence[float], width: float = WIDTH) -> tuple[Figure, list[list[Axes]]]:
    """A figure with `columns[i]` axes in row i."""
    figure = blank(width, sum(heights))
    if len(set(columns)) == 1:
        rows: Any = figure.subplots(len(columns), columns[0], squeeze=False, height_ratios=heights)
    else:
        strips = figure.subfigures(len(columns), 1, squeeze=False, height_ratios=heights)[:, 0]
        rows = [strip.subplots(1, count, squeeze=False)[0] for strip, count in zip(strips, columns, strict=True)]
    for ax in figure.axes:
        style(ax)
    return figure, [list(row) for row in rows]


def blank(width: float, height: float) -> Figure:
    figure = Picture(figsize=(width, height), layout=ConstrainedLayoutEngine(compress=True, wspace=0.05))
    FigureCanvasAgg(figure)
    return figure


def style(ax: Axes) -> Axes:
    ax.tick_params(which="both", labelsize=_SIZE - 1)
    ax.tick_params(length=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    ax.ticklabel_format(scilimits=(-3, 4))
    return ax


def flowing(count: int, roomy: bool = False) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes in reading order."""
    across = per_row(count, roomy)
    down = -(-count // across)
    figure, rows = sheet([across] * down, [graph_height(across)] * down, 5.0 if count == 1 else WIDTH)
    axes = [ax for row in rows for ax in row]
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def per_row(count: int, roomy: bool = False) -> int:
    """`roomy` is for axes with a colour bar or a long legend."""
    return min(count, 2 if count == 4 or (roomy and count <= 6) else 3 if roomy or count <= 9 else 4)


def graph_height(across: int) -> float:
    return {1: 3.2, 2: 2.6, 3: 1.9}.get(across, 1.55)


def label(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    ax.set_xlabel(shortened(x), fontsize=_SIZE, **_PLAIN)
    ax.set_ylabel(shortened(y, 36), fontsize=_SIZE, **_PLAIN)
    ax.set_title(shortened(title, 44), fontsize=_SIZE, **_PLAIN)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(_SIZE - 1)


def as_graph(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)


def legend(owner: Axes | Figure, entries: Sequence[tuple[Any, str]], **where: Any) -> None:
    handles, names = zip(*entries, strict=True)
    box = owner.legend(
        handles, [""] * len(names), fontsize=_SIZE - 1.5, framealpha=0.85, edgecolor="none", handlelength=1.4, **where
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text="\n".join(map(shortened, name.splitlines())), **_PLAIN)


def legend_below(figure: Figure, entries: Entries) -> None:
    """One legend for all the axes, with each name once. The figure grows by its height, so that no axes shrink."""
    distinct = {name: handle for handle, name in entries}
    if len(distinct) < 2:
        return
    if any(" = " in name for name in distinct):  # colours tell positions apart, so what all share has none
        neutral: dict[str, Any] = {
            name: Patch(color="0.5", alpha=_SHADE, linewidth=0) for name in distinct if name.endswith(BAND)
        }
        neutral |= {"readings": Line2D([], [], **marks(1, INK))} if "readings" in distinct else {}
        distinct = {name: handle for name, handle in (distinct | neutral).items() if name != "solution"}
        distinct = dict(sorted(distinct.items(), key=lambda item: " = " not in item[0]))
    letters = _HANDLE + min(_LONGEST, max(map(len, distinct)))
    rows = math.ceil(len(distinct) / max(1, int(_LETTERS * figure.get_figwidth() / letters)))
    if sum(_HANDLE + len(name) for name in distinct) < _LETTERS * figure.get_figwidth():
        rows = 1
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW * (rows + 0.7))
    where = {"loc": "outside lower center", "ncols": math.ceil(len(distinct) / rows), "columnspacing": 1.5}
    legend(figure, [(handle, name) for name, handle in distinct.items()], **where)


def caption(figure: Figure, text: str) -> None:
    figure.suptitle(text, fontsize=_SIZE, **_PLAIN)


def colour_bar(mappable: Any, ax: Axes, name: str = "") -> None:
    """Beside the axes, and exactly as tall as they are drawn."""
    width = max(0.02, 0.05 * (ax.get_box_aspect() or 1.0))
    bar = ax.figure.colorbar(mappable, cax=ax.inset_axes((1 + width, 0.0, width, 1.0)), ticks=MaxNLocator(5))
    bar.ax.tick_params(labelsize=_SIZE - 1, length=2)
    bar.formatter.set_powerlimits((-3, 5))  # type: ignore[attr-defined]
    bar.ax.yaxis.get_offset_text().set(fontsize=_SIZE - 1, horizontalalignment="left")
    bar.outline.set_linewidth(0.5)  # type: ignore[operator]
    bar.set_label(shortened(name, 30), fontsize=_SIZE, **_PLAIN)


def band(
    ax: Axes,
    x: np.ndarray,
    values: np.ndarray,
    stderr: np.ndarray,
    colour: Any,
    shown: Callable[[Any], Any] = np.asarray,
) -> Any:
    """Shades `SPREAD` standard errors each way, without letting a very wide stretch flatten the curve.

    `shown` takes values to the axis, as `exp` does a logarithm.
    """
    known = np.isfinite(stderr) & np.isfinite(values)
    if not (known & (stderr > 0)).any():
        return None
    reach = 2 * max(np.ptp(values[known]), np.abs(values[known]).max(), SPREAD * np.median(stderr[known]))
    half = np.where(known, SPREAD * stderr, np.nan)
    limits = shown(np.array([values[known].min() - reach, values[known].max() + reach]))
    shade = ax.fill_between(x, shown(values - half), shown(values + half), color=colour, alpha=_SHADE, linewidth=0)
    if np.nanmax(half) > reach and np.isfinite(limits).all():
        ax.set_ylim(*limits)
    return shade


def marks(count: int, colour: Any) -> dict[str, Any]:
    """The style of readings, fainter as they crowd."""
    size, alpha = (3.5, 0.85) if count <= 250 else (2.5, 0.55)
    return {"marker": "o", "ls": "", "color": colour, "ms": size, "mew": 0, "alpha": alpha, "clip_on": False}


def thinned(count: int, most: int) -> np.ndarray:
    """Indices of at most `most` rows, drawn at random because a stride could skip whole sensors."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def ordered_colours(count: int) -> list[Any]:
    """For curves that follow each other, in time say."""
    return [COLOURS[0]] if count == 1 else list(colormaps["viridis"](np.linspace(0, 0.85, count)))


def shortened(text: str, longest: int = _LONGEST) -> str:
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


@contextmanager
def any_script() -> Iterator[None]:
    """A name in a script that the font lacks is drawn as boxes, which needs no warning for each letter."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def encode(figure: Figure, suffix: str = "png", dpi: float = DPI) -> bytes:
    """The figure as a png, pdf or svg file."""
    buffer = io.BytesIO()
    with any_script():
        figure.savefig(buffer, format=suffix, dpi=dpi, metadata={"Software" if suffix == "png" else "Creator": MARK})
    return buffer.getvalue()
