"""Whether residuals look like noise, and what to say when they do not."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from symbolic_pinn.inference import linalg
from symbolic_pinn.inference.likelihood import Group, GroupModel, Point, Readings
from symbolic_pinn.symbolic.model import Observation

_MOST = 20_000  # residuals examined in a group
_ALARM = 3.3  # standard normal deviates: about one false alarm in 2,000 for each order tried
_UNEXPLAINED = 0.7  # misfit over the readings' size
_FAR = 1.5  # misfit over stated noise
_NAMED = 10  # outliers that a note lists
_GROSS = 8.0  # an outlier is this many times the median residual, which is 5.4 standard deviations of a Gaussian
_HEAVY = 3.5  # the root mean square of residuals over their median size, which is 1.5 for a Gaussian
_FEW = 15  # readings whose median is so uncertain that the bar is doubled
_NEIGHBOURS = 11  # the readings that show how large residuals are near one of them


def varying_axes(points: np.ndarray) -> list[int]:
    return [axis for axis in range(points.shape[1]) if len(points) and np.ptp(points[:, axis]) > 0]


def autocorrelation(points: np.ndarray, residuals: np.ndarray) -> tuple[float, float]:
    """The largest correlation between neighbouring residuals, and its size in standard deviations of chance."""
    stride = -(-len(residuals) // _MOST)
    values, points = residuals[::stride], points[::stride]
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
    labels = np.repeat([each.label for each in observations], [len(each.values) for each in observations])
    for label in {each.label for each in observations if each.role == "reading"}:
        members = [each for each in observations if each.label == label]
        noise = np.concatenate([np.ones(len(o.values)) if o.sigma is None else o.sigma for o in members])
        own, points = residuals[labels == label] / noise, np.concatenate([each.points for each in members])
        if np.mean(own**4) > 6 * np.mean(own**2) ** 2 or autocorrelation(points, own)[1] > 2.5:
            return False
    return True


def _measured(readings: Readings, point: Point) -> list[tuple[Group, GroupModel]]:
    return [pair for pair in zip(readings.groups, point.parts, strict=True) if pair[0].observation.role == "reading"]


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


def has_heavy_tails(readings: Readings, point: Point) -> bool:
    """Whether outliers are suspected, so that a robust fit is worth its cost."""
    parts = ((group, part) for group, part in _gaussian(readings, point) if group.likelihood is None)
    undragged = (_undragged(group, part, point) for group, part in parts)
    return any(np.sqrt(np.mean(each**2)) > _HEAVY * np.median(abs(each)) for each in undragged)


def has_spikes(readings: Readings, point: Point) -> bool:
    """Whether outliers carry the misfit and stand alone, unlike the readings of a narrow peak that was missed."""
    for group, part in _gaussian(readings, point):
        ordered = (part.residuals - np.median(part.residuals))[next(_orders(group.observation.points))]
        if ordered[1:] @ ordered[:-1] > 0.3 * ordered @ ordered:
            return False
    return bool(glitch_notes(readings, point))


def glitch_notes(readings: Readings, point: Point, robust: Point | None = None) -> dict[str, str]:
    """By label, the outliers that carry the misfit. `robust` is a fit that they have not dragged."""
    notes = {}
    for group, part in _gaussian(readings, point):
        observation = group.observation
        if robust:
            residuals = (robust.prediction[0][group.rows[0]] - observation.values) / part.noise
        else:
            residuals = _undragged(group, part, point)
        if len(outliers := _outliers(group, abs(residuals))):
            notes[observation.label] = _outlier_note(observation, outliers, readings.layout.coordinates)
    return notes


def _gaussian(readings: Readings, point: Point) -> Iterator[tuple[Group, GroupModel]]:
    """The Gaussian groups that are large enough to judge, and whose misfit is more than the forward model's error."""
    for group, part in _measured(readings, point):
        gaussian = group.likelihood is None or group.likelihood.family == "gaussian"
        if gaussian and len(part.residuals) >= 10 and not _explained(readings, part):
            yield group, part


def _explained(readings: Readings, part: GroupModel) -> bool:
    return part.squares <= len(part.residuals) * (3 * readings.tol * part.spread) ** 2


def misfit_notes(readings: Readings, point: Point, freedoms: np.ndarray, glitches: Mapping[str, str]) -> list[str]:
    notes = []
    for (group, part), freedom in zip(_measured(readings, point), freedoms[readings.measured], strict=True):
        observation, count = group.observation, len(part.residuals)
        label, family = observation.label, observation.noise.family if observation.noise else "gaussian"
        if label in glitches or _explained(readings, part):  # glitches drag the fit, so its residuals look structured
            continue
        variance = part.squares / max(freedom, 0.5)
        if not group.fitted and freedom >= 0.5 and _excessive(variance / (1 + (family == "student")), freedom):
            stated = "the noise of such counts" if family in ("poisson", "negative_binomial") else "its stated noise"
            fix = "; for counts that scatter more, write `as negative_binomial(phi)`" * (family == "poisson")
            notes.append(
                f"the misfit of {label} is {math.sqrt(variance):.3g} times {stated}: "
                "the equation does not describe the data, or the noise is understated; "
                f"the standard errors are too small{fix}"
            )
        correlation, deviates = autocorrelation(observation.points, part.residuals)
        if correlation > 0.1 and deviates > _ALARM:
            notes.append(
                f"the residuals of {label} are structured (neighbours correlate by {correlation:.2f}): "
                "the equation may not describe the data, or the noise is correlated; "
                "the standard errors may be too small"
            )
        size = math.sqrt(np.mean((observation.values / part.noise) ** 2))
        if part.squares > count * max(_UNEXPLAINED * size, 1.2 * part.spread) ** 2:
            notes.append(
                f"the misfit of {label} is about as large as the readings themselves: "
                "check that the columns are in the units of the equation"
            )
    return notes


def _outliers(group: Group, sizes: np.ndarray) -> np.ndarray:
    """The readings, worst first, that lie far beyond their neighbours and make up most of the misfit."""
    none = np.zeros(0, dtype=int)
    gross = sizes > _GROSS * (1 + _FEW / len(sizes)) * np.median(sizes)
    if not gross.any():
        return none
    from scipy.ndimage import median_filter  # slow to import

    # Where the noise grows with the signal, or the equation misses a feature, the neighbours are large too.
    order = next(_orders(group.observation.points))
    kept = np.flatnonzero(~gross[order])
    nearby = np.interp(np.arange(len(order)), kept, median_filter(sizes[order][kept], _NEIGHBOURS, mode="mirror"))
    gross[order] &= sizes[order] > _GROSS * nearby
    gross &= group.fitted | (sizes > 5)
    if np.sum(sizes[gross] ** 2) < 2 * np.sum(sizes[~gross] ** 2) or np.median(sizes[gross]) < 2 * sizes[~gross].max():
        return none
    return np.flatnonzero(gross)[np.argsort(-sizes[gross])]


def _undragged(group: Group, part: GroupModel, point: Point) -> np.ndarray:
    """The residuals of the linearised fit of least absolute deviations, which outliers do not drag."""
    residuals = part.residuals / (np.sqrt(np.mean(part.residuals**2)) or 1.0)
    normal = abs(np.mean(residuals**3)) < 0.4 and abs(np.mean(residuals**4) - 3) < 0.5
    if normal or 3 * len(point.p) > len(residuals):
        return part.residuals - np.median(part.residuals)
    residuals, jacobian = part.residuals, point.prediction[1][group.rows[0]] * (1 / part.noise[:, None])
    ridge = linalg.diagonal(1e-6 * linalg.column_norms(jacobian), jacobian)
    stride, current = -(-len(residuals) // _MOST), residuals
    for _ in range(10):
        weights = 1 / np.sqrt(np.maximum(abs(current[::stride]) / (np.median(abs(current)) or 1.0), 1.0))
        target = np.pad(residuals[::stride] * weights, (0, ridge.shape[0]))
        step = linalg.solve_least_squares(linalg.stack([jacobian[::stride] * weights[:, None], ridge]), target)
        current = residuals - jacobian @ step
    return current


def _outlier_note(observation: Observation, outliers: np.ndarray, coordinates: Sequence[str]) -> str:
    described, axes = [], varying_axes(observation.points)
    for index in outliers[:_NAMED]:
        place = ", ".join(f"{coordinates[axis]} = {observation.points[index, axis]:.6g}" for axis in axes)
        where = f"at {place}" if place else f"in reading {index + 1}"
        described.append(f"{observation.values[index]:.6g} {where}")
    more = f" and {len(outliers) - _NAMED} more" * (len(outliers) > _NAMED)
    subject = "an outlier dominates" if len(outliers) == 1 else f"{len(outliers)} outliers dominate"
    return (
        f"{subject} the misfit of {observation.label}: {', '.join(described)}{more}; "
        f"for glitches or a logger's error codes, write `{_robust_line(observation)}`, or empty their cells"
    )


def _robust_line(observation: Observation) -> str:
    clause, line = observation.clause, observation.span
    if clause is None or line is None or clause.file == "<data>":
        return f'data "readings.csv": {observation.label} = "{observation.label}" as student(4)'
    end, start = clause.column - 1 + clause.length, line.column - 1 if line.line == clause.line else 0
    stop = line.column - 1 + line.length if line.line == clause.line else len(clause.text)
    return f"{clause.text[start:end]} as student(4){clause.text[end:stop]}".strip()


def _excessive(variance: float, freedom: float) -> bool:
    """A chi-squared test, through Wilson and Hilferty's cube root."""
    width = 2 / (9 * freedom)
    return variance > _FAR**2 and variance ** (1 / 3) - 1 + width > _ALARM * math.sqrt(width)
