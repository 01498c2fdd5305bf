"""Checks on the numbers that a shape is made from."""

import numpy as np
from numpy.typing import ArrayLike

from symbolic_pinn.errors import GeometryError, LimitError

MAX_DIMENSION = 100
_LARGEST = 1e30  # surfaces are multiplied together, and must not overflow
_FINEST = 1e-10  # the least length, beside the coordinates, that doubles resolve with room to spare


def point(values: ArrayLike, what: str, dimension: int | None = None) -> tuple[float, ...]:
    array = np.atleast_1d(np.asarray(values, float))
    if array.ndim != 1 or not len(array) or dimension not in (None, len(array)):
        wanted = f"{dimension} numbers" if dimension else "a row of numbers"
        raise GeometryError(f"{what} must be {wanted}", fix="give one number for each coordinate")
    if len(array) > MAX_DIMENSION:
        raise LimitError(f"{what} has {len(array)} coordinates; the limit is {MAX_DIMENSION}", fix="use fewer")
    if not (np.abs(array) < _LARGEST).all():
        raise GeometryError(f"{what} must be finite, and below {_LARGEST:g}", fix="check its numbers and their units")
    return tuple(array.tolist())


def length(value: float, what: str, beside: ArrayLike) -> float:
    """A positive length, measured from the coordinates `beside`."""
    if not 1 / _LARGEST < value < _LARGEST:
        raise GeometryError(f"{what} is {value:g}", fix="make it a positive number")
    if value < _FINEST * np.abs(beside).max():
        raise GeometryError(f"{what} is {value:g}, too small beside its position", fix="move the origin nearer to it")
    return float(value)
