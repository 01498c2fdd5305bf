"""Lines and planes through the domain, as points to evaluate and an outline to clip to."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import contourpy
import numpy as np
from matplotlib.path import Path

from symbolic_pinn.output.labels import labelled, shown_unit
from symbolic_pinn.output.points import inside
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Model, Place
from symbolic_pinn.symbolic.units.registry import Unit

_DECADES = 1e3  # a positive coordinate that spans this ratio is drawn on a logarithmic axis
_OUTLINE_NODES = 400
_BISECTIONS = 8
_MOST_SETTINGS = 100_000


def logarithmic(model: Model, axis: int) -> bool:
    coordinate = model.coordinates[axis]
    return 0 < coordinate.low * _DECADES <= coordinate.high


def spaced(model: Model, axis: int, count: int) -> np.ndarray:
    coordinate = model.coordinates[axis]
    return (np.geomspace if logarithmic(model, axis) else np.linspace)(coordinate.low, coordinate.high, count)


def centre(model: Model, at: Mapping[int, float]) -> np.ndarray:
    """The point that slices pass through unless told otherwise: the middle of space, at the last time."""
    point = np.array([c.middle for c in model.coordinates])
    if model.time is not None:
        point[model.time] = model.high[model.time]
    if len(model.space) > 3 and not inside(model, point[None])[0]:  # slices through an empty middle may all miss
        point[model.space] = places.sample(model, Place(), 64, np.random.default_rng(0)).points[0, model.space]
    return moved(point, at)


def moved(point: np.ndarray, at: Mapping[int, float]) -> np.ndarray:
    return np.array([at.get(axis, value) for axis, value in enumerate(point)], dtype=float)


def line(through: np.ndarray, axis: int, values: np.ndarray) -> np.ndarray:
    points = np.tile(through, (len(values), 1))
    points[:, axis] = values
    return points


def position(model: Model, point: np.ndarray, axes: Sequence[int]) -> str:
    return ", ".join(f"{model.coordinates[axis].name} = {value_text(model, axis, point[axis])}" for axis in axes)


def value_text(model: Model, axis: int, value: float) -> str:
    c, unit = model.coordinates[axis], unit_of(model, axis)
    return c.label(value) if c.words else f"{unit.from_si(value) + 0.0:.{7 if c.values else 4}g} {unit.text}".rstrip()


def unit_of(model: Model, axis: int) -> Unit:
    return shown_unit(model, model.coordinates[axis].name)


def title(model: Model, axis: int) -> str:
    return labelled(model.coordinates[axis].name, unit_of(model, axis).text)


def settings(model: Model, axes: Sequence[int], count: int) -> list[dict[int, float]]:
    """The combinations of these parameters' listed values, with `count` values from each range."""
    values = [model.coordinates[axis].values or spaced(model, axis, count).tolist() for axis in axes]
    return [
        dict(zip(axes, chosen, strict=True)) for chosen in itertools.islice(itertools.product(*values), _MOST_SETTINGS)
    ]


@dataclass(frozen=True, eq=False)
class Plane:
    """A grid over the axes `across` and `up`, with the others as in `through`. Arrays are (up, across)."""

    model: Model
    across: int
    up: int
    through: np.ndarray
    nodes: int = 161

    @cached_property
    def ticks(self) -> tuple[np.ndarray, np.ndarray]:
        return spaced(self.model, self.across, self.nodes), spaced(self.model, self.up, self.nodes)

    @cached_property
    def points(self) -> np.ndarray:
        return self.lifted(np.stack(np.meshgrid(*self.ticks), axis=-1).reshape(-1, 2))

    @cached_property
    def mask(self) -> np.ndarray:
        return inside(self.model, self.points).reshape(self.nodes, self.nodes)

    @property
    def polar(self) -> bool:
        names = [self.model.coordinates[axis].name for axis in (self.across, self.up)]
        return self.model.system != "cartesian" and names[0] == "r" and names[1] in ("theta", "θ", "phi", "φ")

    @property
    def spatial(self) -> bool:
        return {self.across, self.up} <= {*self.model.space}

    def lifted(self, pairs: np.ndarray) -> np.ndarray:
        points = np.tile(self.through, (len(pairs), 1))
        points[:, [self.across, self.up]] = pairs
        return points

    def on_page(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b = unit_of(self.model, self.across).from_si(a), unit_of(self.model, self.up).from_si(b)
        return (a * np.cos(b), a * np.sin(b)) if self.polar else (a, b)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values at the inner nodes as a whole grid. Outer nodes repeat the nearest, so colour reaches the outline."""
        grid = np.full(self.mask.shape, np.nan)
        grid[self.mask] = np.where(np.isfinite(values), values, np.nan)
        if self.mask.all() or not self.mask.any():
            return grid
        from scipy.ndimage import distance_transform_edt

        return grid[tuple(distance_transform_edt(~self.mask, return_distances=False, return_indices=True))]

    @cached_property
    def outline(self) -> Path | None:
        """The domain's edge on the page; None where the domain fills the plane's rectangle, or misses it."""
        if self.mask.all() or not self.mask.any():
            return None
        fine = Plane(self.model, self.across, self.up, self.through, _OUTLINE_NODES)
        generator: Any = contourpy.contour_generator(z=fine.mask.astype(float), fill_type="ChunkCombinedCode")
        (vertices,), (codes,) = generator.filled(0.5, 2.0)
        return Path(np.column_stack(self.on_page(*fine._snapped(vertices).T)), codes)

    def _snapped(self, vertices: np.ndarray) -> np.ndarray:
        """Moves vertices, which are in node numbers and halfway between two nodes, onto the true edge."""
        first, second = (
            np.column_stack([ticks[nodes[:, i].astype(int)] for i, ticks in enumerate(self.ticks)])
            for nodes in (np.floor(vertices), np.ceil(vertices))
        )
        starts_inside = inside(self.model, self.lifted(first))
        for _ in range(_BISECTIONS):
            middle = (first + second) / 2
            same = (inside(self.model, self.lifted(middle)) == starts_inside)[:, None]
            first, second = np.where(same, middle, first), np.where(same, second, middle)
        return first
