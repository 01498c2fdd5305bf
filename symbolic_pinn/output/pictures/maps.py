"""One scalar over a plane, in colour, clipped to the domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import PathPatch
from matplotlib.ticker import MaxNLocator

from symbolic_pinn.output.labels import labelled
from symbolic_pinn.output.pictures import canvas, slices
from symbolic_pinn.output.pictures.panels import Panel
from symbolic_pinn.output.pictures.slices import Plane, logarithmic, unit_of

_LEVELS = 40
_SATURATED = 97  # the percentile of a residual or an error at which its colours end
_SLENDEREST = 8.0  # beyond this ratio of sides, true proportions would leave nothing to see


@dataclass(frozen=True, eq=False)
class Map:
    """`grids` holds the scalar, then any vector components."""

    plane: Plane
    grids: list[np.ndarray]

    @classmethod
    def of(cls, panel: Panel, plane: Plane) -> "Map":
        return cls(plane, [plane.spread(column) for column in panel.values(plane.points[plane.mask.ravel()]).T])


def colouring(grids: Sequence[np.ndarray], deviation: bool = False) -> ScalarMappable:
    """One scale for all the grids: around zero where the sign matters, else from least to greatest."""
    values = np.concatenate([grid[np.isfinite(grid)] for grid in grids])
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    if deviation and len(values):
        high = np.percentile(np.abs(values), _SATURATED)  # a singular corner or edge would leave the rest blank
        low = -high
    if high - low <= 1e-10 * abs(high):
        low, high = low - (abs(low) * 0.1 or 1.0), high + (abs(high) * 0.1 or 1.0)
    if min(-low, high) > 0.2 * max(-low, high):
        return ScalarMappable(Normalize(-max(-low, high), max(-low, high)), "RdBu_r")
    return ScalarMappable(Normalize(low, high), "viridis")


def proportions(plane: Plane) -> float:
    """Height over width on the page."""
    if not plane.spatial or any(logarithmic(plane.model, axis) for axis in (plane.across, plane.up)):
        return 0.8
    x, y = plane.on_page(*np.meshgrid(*plane.ticks)) if plane.polar else plane.ticks  # in one unit
    return float(np.clip(np.ptp(y) / np.ptp(x), 1 / _SLENDEREST, _SLENDEREST))


def frame(ax: Axes, plane: Plane, title: str = "") -> None:
    """Labels, limits and the domain's outline."""
    first, second = (plane.model.coordinates[axis].name for axis in (plane.across, plane.up))
    turned = [labelled(f"{first} {part} {second}", unit_of(plane.model, plane.across).text) for part in ("cos", "sin")]
    names = turned if plane.polar else [slices.title(plane.model, axis) for axis in (plane.across, plane.up)]
    canvas.label(ax, names[0], names[1], title)
    for axis, set_scale in ((plane.across, ax.set_xscale), (plane.up, ax.set_yscale)):
        if logarithmic(plane.model, axis) and not plane.polar:
            set_scale("log")
    x, y = plane.on_page(*np.meshgrid(*plane.ticks))
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), box_aspect=proportions(plane))
    if plane.outline is not None:
        ax.add_artist(
            PathPatch(plane.outline, fill=False, edgecolor=canvas.INK, linewidth=0.7, clip_on=False, zorder=3)
        )
    if plane.outline is not None or plane.polar:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set(position=("outward", 4), color="0.5")


def paint(ax: Axes, map_: Map, scale: ScalarMappable, rough: bool = False) -> Any:
    """Filled contours, or for a `rough` scalar, whose contours would be countless, a cell for each node."""
    plane = map_.plane
    x, y = plane.on_page(*np.meshgrid(*plane.ticks))
    low, high = scale.get_clim()
    values = np.ma.masked_invalid(np.clip(map_.grids[0], low, high))
    style: dict[str, Any] = {"cmap": scale.cmap, "norm": Normalize(low, high)}
    if rough:
        artist: Any = ax.pcolormesh(x, y, values[:-1, :-1], rasterized=True, **style)
    else:
        levels = MaxNLocator(_LEVELS).tick_values(low, high)
        artist = ax.contourf(x, y, values, levels, extend="both", **style)
        artist.set(edgecolor="face", linewidth=0.2)  # hides the seams that PDF viewers show between levels
    if plane.outline is not None:
        artist.set_clip_path(plane.outline, ax.transData)
    return artist


def streamlines(ax: Axes, map_: Map) -> None:
    plane = map_.plane
    axes = (plane.across, plane.up)
    if len(map_.grids) == 1 or not plane.spatial or plane.polar or any(logarithmic(plane.model, a) for a in axes):
        return
    u, v = (np.ma.masked_where(~plane.mask, map_.grids[1 + plane.model.space.index(axis)]) for axis in axes)
    u, v = u / unit_of(plane.model, plane.across).scale, v / unit_of(plane.model, plane.up).scale
    ratio = proportions(plane)
    density = (0.9 * min(1.0, 2 / ratio), 0.9 * min(1.0, 2 * ratio))
    ax.streamplot(*plane.on_page(*plane.ticks), u, v, density=density, color="white", linewidth=0.6, arrowsize=0.6)
