"""Users' coordinate arguments as full points of the domain."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symbolic_pinn.errors import UsageError
from symbolic_pinn.symbolic import places, units
from symbolic_pinn.symbolic.model import Coordinate, Model

SLACK = 1e-6  # round-off, relative to the domain; coordinates that passed through float32 still count as inside


def assemble(model: Model, given: Mapping[str, Any], needed: Sequence[int]) -> tuple[np.ndarray, tuple[int, ...]]:
    """(N, coordinates) points, and the shape that the arguments broadcast to. Axes not needed hold their middle."""
    columns = {}
    for name, value in given.items():
        c = model.coordinates[axis := axis_of(model, name)]
        columns[axis] = column_of(c, value if c.words else units.in_si(model, c.name, value))
    if absent := [model.coordinates[axis].name for axis in needed if axis not in columns]:
        raise UsageError(
            f"the expression depends on {', '.join(absent)}, for which no values are given",
            fix="add " + ", ".join(f"{name}=..." for name in absent),
        )
    try:
        shape = np.broadcast_shapes(*(column.shape for column in columns.values()))
    except ValueError:
        shapes = ", ".join(f"{model.coordinates[axis].name} {column.shape}" for axis, column in columns.items())
        fix = "for every combination of two, pass the first as a column: xs[:, None]"
        raise UsageError(f"the coordinates' shapes do not broadcast: {shapes}", fix=fix) from None
    points = np.empty((*shape, len(model.coordinates)))
    for axis, middle in enumerate(c.middle for c in model.coordinates):
        points[..., axis] = columns[axis] if axis in needed else middle
    return points.reshape(-1, len(model.coordinates)), shape


def axis_of(model: Model, name: str) -> int:
    names = [coordinate.name for coordinate in model.coordinates]
    for spellings in (names, [unicodedata.normalize("NFKC", own) for own in names]):  # Python folds keywords so
        if name in spellings:
            return spellings.index(name)
    raise UsageError(f"{name!r} is not a coordinate of this problem", fix=f"use {', '.join(names)}")


def inside(model: Model, points: np.ndarray, axes: Sequence[int] | None = None) -> np.ndarray:
    """Which points lie in the domain, judged by the coordinates `axes`."""
    if axes is None or set(model.space) <= set(axes):
        return places.contains(model, points, slack=SLACK)
    return _within_ranges(model, points)


def _within_ranges(model: Model, points: np.ndarray) -> np.ndarray:
    margin = SLACK * (model.high - model.low)
    low, high = np.array([c.bounds for c in model.coordinates]).T
    return ((points >= low - margin) & (points <= high + margin)).all(axis=1)


def refuse_outside(
    model: Model, points: np.ndarray, axes: Sequence[int], hollow: bool = True, within: np.ndarray | bool = True
) -> None:
    """Without `hollow`, points in a shape's holes pass, as long as each coordinate is within its range."""
    outside = np.flatnonzero(~(within & (inside(model, points, axes) if hollow else _within_ranges(model, points))))
    if axes and len(outside):
        first = ", ".join(f"{model.coordinates[axis].name} = {points[outside[0], axis]:.8g}" for axis in axes)
        more = f", and so do {len(outside) - 1} more of the {len(points)} points" if len(outside) > 1 else ""
        raise UsageError(
            f"{first} lies outside the domain{more}",
            fix="keep to the domain, or ask to extrapolate (extrapolate=True, or --extrapolate); "
            "the equation was not enforced out there",
        )


def column_of(c: Coordinate, value: Any) -> np.ndarray:
    """A coordinate's values as numbers. Those of a listed parameter must be listed; a word is given as itself."""
    words = np.asarray(value) if c.words and not hasattr(value, "detach") else None
    if words is not None and words.dtype.kind in "UOT":
        index = {word: number for number, word in enumerate(c.words)}
        for word in (word for word in words.ravel().tolist() if str(word) not in index):
            raise UsageError(f"{word!r} is not a listed value of {c.name}", fix=f"it takes {c.choices}")
        return np.reshape([index[str(word)] for word in words.ravel().tolist()], words.shape).astype(float)
    column = _column(c.name, value)
    if not c.values:
        return column
    for number in column[~c.lists(column)]:
        ranged = f"; for values between, write `parameter {c.name} in [low, high]`" * (not c.words)
        raise UsageError(f"{number:.8g} is not a listed value of {c.name}", fix=f"it takes {c.choices}{ranged}")
    return np.array(c.values)[c.nearest(column)]


def _column(name: str, value: Any) -> np.ndarray:
    try:
        column = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except ValueError as error:
        raise UsageError(f"{name} is not an array of numbers: {error}") from None
    if column.dtype.kind not in "fiu":
        raise UsageError(f"{name} must hold real numbers, not {column.dtype.name}")
    if not np.isfinite(column).all():
        raise UsageError(f"{name} holds NaN or infinity", fix="leave those points out")
    return column
