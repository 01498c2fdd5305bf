"""Whether residuals look like noise, and what to say when they do not."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from symbolic_pinn.inference.readings import Group, Readings
from symbolic_pinn.symbolic.model import Observation

_MOST = 20_000  # residuals examined in a group
_ALARM = 3.3  # standard normal deviates: about one false alarm in 2,000 for each order tried
_NAMED = 5  # outliers
_UNEXPLAINED = 0.7  # misfit over the readings' size
_FAR = 1.5  # misfit over stated noise


def varying_axes(points: np.ndarray) -> list[int]:
    return [axis for axis in range(points.shape[1]) if np.ptp(points[:, axis]) > 0]


def likeness(group: Group, residuals: np.ndarray) -> tuple[float, float]:
    """The largest correlation between neighbouring residuals, and its size in standard deviations of chance."""
    stride = -(-len(group.rows) // _MOST)
    values, points = group.in_units(residuals)[::stride], group.points[::stride]
    # Clipping keeps a few large residuals, as where the noise grows with the signal, from deciding the matter.
    limit = 2 * np.median(abs(values))
    if len(values) < 4 or limit == 0:
        return 0.0, 0.0
    values = np.clip(values / limit, -1, 1)
    steps = min(float(np.sum(np.diff(values[order]) ** 2)) for order in _orders(points))
    correlation = 1 - steps / (len(values) - 1) / (2 * float(np.mean(values**2)))  # from von Neumann's ratio
    return correlation, correlation * math.sqrt(len(values) + 2)


def looks_like_noise(observations: Sequence[Observation], residuals: np.ndarray) -> bool:
    """Whether residuals are unlike their neighbours and no few of them stand far out."""
    for group in Readings.of(observations).groups:
        squares = group.in_units(residuals) ** 2
        if likeness(group, residuals)[1] > 2.5 or np.mean(squares**2) > 6 * np.mean(squares) ** 2:
            return False
    return True


def _orders(points: np.ndarray) -> Iterator[np.ndarray]:
    """Ways through the points on which consecutive ones are near each other."""
    columns = [points[:, axis] for axis in varying_axes(points)]
    if not columns:
        yield np.arange(len(points))
    for i in range(len(columns)):
        yield np.lexsort(columns[i:] + columns[:i])
    if len(columns) > 1:  # scattered points: along one axis, within strips of the others
        strips = len(points) ** (1 / len(columns)) / 2
        yield np.lexsort([columns[-1], *(np.floor((c - c.min()) / np.ptp(c) * strips) for c in columns[:-1])])


def misfit_notes(
    readings: Readings, residuals: np.ndarray, freedoms: np.ndarray, tol: float, coordinates: Sequence[str]
) -> list[str]:
    notes = []
    for group, freedom in zip(readings.groups, freedoms, strict=True):
        squares = float(np.sum(group.in_units(residuals) ** 2))
        if squares <= len(group.rows) * (3 * tol * group.spread) ** 2:
            continue  # the forward model's own error could account for it
        if len(outliers := _outliers(group, residuals)):
            notes.append(_outlier_note(group, outliers, readings.values, residuals, coordinates))
            continue  # they drag the fit, which makes the other residuals look structured
        if group.sigma is not None and freedom >= 0.5 and _excessive(squares / freedom, freedom):
            notes.append(
                f"the misfit of {group.label} is {math.sqrt(squares / freedom):.3g} times its stated noise: "
                "the equation does not describe the data, or the noise is understated; "
                "the standard errors are too small"
            )
        correlation, deviates = likeness(group, residuals)
        if correlation > 0.1 and deviates > _ALARM:
            notes.append(
                f"the residuals of {group.label} are structured (neighbours correlate by {correlation:.2f}): "
                "the equation may not describe the data, or the noise is correlated; "
                "the standard errors may be too small"
            )
        if squares > len(group.rows) * max(_UNEXPLAINED * group.size, 1.2 * group.spread) ** 2:
            notes.append(
                f"the misfit of {group.label} is about as large as the readings themselves: "
                "check that the columns are in the units of the equation"
            )
    return notes


def _outliers(group: Group, residuals: np.ndarray) -> np.ndarray:
    """The few readings, if any, that lie far beyond all others and make up most of the misfit."""
    sizes = abs(group.in_units(residuals))
    worst = np.argsort(-sizes)[: _NAMED + 1]
    for count in range(min(_NAMED, len(sizes) // 10), 0, -1):
        rest = float(np.sum(sizes**2) - np.sum(sizes[worst[:count]] ** 2))
        least = sizes[worst[count - 1]]
        gross = least > 3 * sizes[worst[count]] and least**2 > max(rest, 64 * rest / (len(sizes) - count))
        if gross and (group.sigma is None or least > 5):
            return worst[:count]
    return worst[:0]


def _outlier_note(
    group: Group, outliers: np.ndarray, values: np.ndarray, residuals: np.ndarray, coordinates: Sequence[str]
) -> str:
    described = []
    for index, row in zip(outliers, group.rows[outliers], strict=True):
        place = ", ".join(f"{coordinates[a]} = {group.points[index, a]:.6g}" for a in varying_axes(group.points))
        where = f"at {place}" if place else f"in reading {index + 1}"
        described.append(f"{values[row]:.6g} {where} (fitted {values[row] + residuals[row]:.4g})")
    subject = "an outlier dominates" if len(outliers) == 1 else f"{len(outliers)} outliers dominate"
    return (
        f"{subject} the misfit of {group.label}: {' and '.join(described)}; "
        "if that is a fault or a logger's error code, empty the cell and solve again"
    )


def _excessive(variance: float, freedom: float) -> bool:
    """A chi-squared test, through Wilson and Hilferty's cube root."""
    width = 2 / (9 * freedom)
    return variance > _FAR**2 and variance ** (1 / 3) - 1 + width > _ALARM * math.sqrt(width)
