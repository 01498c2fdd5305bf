"""Even random points in a shape and on its boundary."""

import math
from collections.abc import Sequence

import numpy as np

from symbolic_pinn.geometry.protocol import Solid
from symbolic_pinn.geometry.quadrature import rules
from symbolic_pinn.geometry.quadrature.sweep import Spacing
from symbolic_pinn.geometry.samples import Samples, halton, hammersley, share
from symbolic_pinn.geometry.surfaces import with_column

MEASURING = 12  # the order of the rules that find volumes and areas
_THIN = 0.05  # a shape that fills less of its box is sampled along chords, not by rejection
_CANDIDATES = 12  # candidate points for each point that is picked
_SPARE, _SPARE_POINTS = 1.2, 20  # beyond the expected need, so that rejection rarely falls short


def interior(
    shape: Solid, low: np.ndarray, high: np.ndarray, measure: float, n: int, rng: np.random.Generator
) -> Samples:
    """n points of equal weight in the shape, which fills `measure` of a box with up to three axes."""
    free = high - low > shape.window(low, high).blur
    if measure == 0 or not free.any():
        return rules.Region(shape, low, high).rule(1)
    filled = measure / np.prod((high - low)[free])
    if filled > _THIN:
        points = np.tile(low, (math.ceil((_SPARE * n + _SPARE_POINTS) / filled), 1))
        points[:, free] += (high - low)[free] * halton(len(points), free.sum(), rng)
        points = points[shape.contains(points)]
        if len(points) >= n:
            return Samples.even(points[:n], measure)
    return Samples.even(_on_chords(rules.Region(shape, low, high), n, rng), measure)


def _on_chords(region: rules.Region, n: int, rng: np.random.Generator) -> np.ndarray:
    lines, chords = region.chords(_fine(n, len(region.axes) - 1, rng))
    unit, lengths = hammersley(n, len(region.axes), rng), chords.stop - chords.start
    starts = with_column(lines.points[chords.row], region.axes[-1], chords.start)
    index, along = _pick(starts[:, region.axes[:-1]], lines.weights[chords.row] * lengths, unit)
    return with_column(starts[index], region.axes[-1], chords.start[index] + along * lengths[index])


def boundary(measured: Sequence[tuple[rules.Face, float]], n: int, rng: np.random.Generator) -> Samples:
    """n points, of equal weight on each face; at least one a face."""
    faces, measures = zip(*measured, strict=True)
    parts = []
    for face, measure, count in zip(faces, measures, share(n, np.array(measures)), strict=True):
        found = face.filled(_fine(count, len(face.axes), rng))
        if len(face.axes) == 2:
            found = found.take(np.argsort(found.points[:, face.axes[0]], kind="stable"))
        if face.axes and len(found.points):
            unit = hammersley(count, len(face.axes), rng)
            found = found.take(_pick(found.points[:, face.axes[:-1]], found.weights, unit)[0])
        parts.append(Samples.even(found.points, measure, found.normals))
    return parts[0].join(parts[1:])


def _fine(n: int, dimension: int, rng: np.random.Generator) -> Spacing:
    """A shifted even grid in every interval, much finer than n points."""
    most, shift = math.ceil((_CANDIDATES * n) ** (1 / max(dimension, 1))), rng.uniform(0.1, 0.9)

    return Spacing(lambda *_: most, lambda m: ((np.arange(m) + shift) / m, np.full(m, 1 / m)))


def _pick(keys: np.ndarray, weights: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rosenblatt's map from the unit cube to weighted items, sorted by their keys: the item, and how far into it."""
    ends = np.concatenate([[0], np.cumsum(weights)])
    first, last = np.zeros(len(unit), int), np.full(len(unit), len(weights))
    for level in range(keys.shape[1] + 1):
        target = ends[first] + unit[:, level] * (ends[last] - ends[first])
        index = np.clip(np.searchsorted(ends, target, side="right") - 1, first, last - 1)
        group = np.cumsum(np.diff(keys[:, : level + 1], axis=0, prepend=np.nan).any(axis=1))
        first, last = np.searchsorted(group, group[index]), np.searchsorted(group, group[index], side="right")
    return index, np.clip((target - ends[index]) / weights[index], 0, 1)
