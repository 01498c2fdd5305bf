"""Where surfaces overlap, cross or coincide."""

from dataclasses import replace

import numpy as np

from symbolic_pinn.geometry.surfaces import Contour, Corner, Quadric, Surface, cleaned, freed, traced

_DOUBLE_ROOT = 1e-6  # an imaginary part this small comes from rounding, whose square root it is
_SAME_FORM = 1e-11  # the relative difference below which two quadrics' coefficients agree


def shadow(surface: Surface, axis: int) -> Surface:
    """A surface that is parallel to the axis, seen along it."""
    low, high = freed(surface.low, surface.high, axis)
    return replace(surface, low=low, high=high)


def crossings(first: Surface, second: Surface, axis: int, low: Corner, high: Corner) -> list[Surface]:
    """Where two surfaces that depend on the axis cross, seen along it."""
    if isinstance(first, Quadric) and isinstance(second, Quadric):
        found = _quadric_crossings(first, second, axis, low, high)
    else:
        guide, other = (first, second) if isinstance(first, Quadric) else (second, first)
        found = traced(guide, other, axis, low, high)
    extent = freed([*map(max, first.low, second.low)], [*map(min, first.high, second.high)], axis)
    return [replace(each, low=extent[0], high=extent[1]) for each in found]


def _quadric_crossings(first: Quadric, second: Quadric, axis: int, low: Corner, high: Corner) -> list[Surface]:
    first, second = sorted((first, second), key=lambda q: (q.flat, max(q.high[k] - q.low[k] for k in q.axes)))
    second = second.about(first.origin)
    if not second.flat:  # a combination of the two passes through the same crossing, and may be simpler
        if second.branch:
            first, second = second, first
        lead = second.matrix[axis, axis]  # on `second`, the combination has the sign of `first`
        one, two = abs(lead) * first.matrix, np.copysign(1, lead) * first.matrix[axis, axis] * second.matrix
        pencil = replace(first, rows=cleaned(one - two, np.abs(one) + np.abs(two)).tolist())
        if axis not in pencil.axes:
            return [pencil]
        if not pencil.flat:
            single = len({*first.axes, *second.axes}) == 2
            return _conic_crossings(first, second, axis) if single else [_resultant(first, second, axis)]
        second = pencil
    row = -second.matrix[-1] / second.matrix[-1, axis]
    row[axis], row[-1] = 0, row[-1] / 2
    return [first.substituted(axis, row)]


def _resultant(first: Quadric, second: Quadric, axis: int) -> Contour:
    """Zero where two quadrics with one origin share a root along the axis."""

    def value(points: np.ndarray) -> np.ndarray:
        (a, b, c), (d, e, f) = first.along(axis, points), second.along(axis, points)
        return (a * f - d * c) ** 2 - 4 * (a * e - d * b) * (b * f - e * c)

    return Contour(value, sorted({*first.axes, *second.axes} - {axis}), first.low, first.high)


def _conic_crossings(first: Quadric, second: Quadric, axis: int) -> list[Surface]:
    """The real roots of the resultant of two conics with one origin."""
    (other,) = {*first.axes, *second.axes} - {axis}
    (a, b, c), (d, e, f) = (
        (m[axis, axis], 2 * m[axis, [other, -1]], np.array([m[other, other], 2 * m[other, -1], m[-1, -1]]))
        for m in (first.matrix, second.matrix)
    )
    outer = a * f - d * c
    roots = np.roots(np.convolve(outer, outer) - np.convolve(a * e - d * b, np.convolve(b, f) - np.convolve(e, c)))
    unit = np.eye(len(first.origin))[other]
    real = roots[np.abs(roots.imag) <= _DOUBLE_ROOT * np.abs(roots).max(initial=0)].real
    return [Quadric.plane(unit, first.origin + root * unit, first.low, first.high) for root in real]


def overlapping(surfaces: list[Surface]) -> list[list[int]]:
    """The (i, j), i < j, of the surfaces whose extents overlap."""
    if len(surfaces) < 2:
        return []
    lows, highs = np.array([s.low for s in surfaces]), np.array([s.high for s in surfaces])
    below = (lows[:, None] <= highs).all(axis=2)
    return [pair for pair in np.argwhere(below & below.T).tolist() if pair[0] < pair[1]]


def merged(surfaces: list[Surface], tolerance: float) -> list[Surface]:
    """One surface for each set that coincide, so that a shared face is counted once."""
    group = np.arange(len(surfaces))
    for i, j in overlapping(surfaces):
        if group[i] != group[j] and _coincide(surfaces[i], surfaces[j], tolerance):
            group[group == group[j]] = group[i]
    sets = [[surfaces[i] for i in np.flatnonzero(group == label)] for label in sorted(set(group.tolist()))]
    extents = [(np.min([f.low for f in s], 0).tolist(), np.max([f.high for f in s], 0).tolist()) for s in sets]
    return [replace(s[0], low=low, high=high) for s, (low, high) in zip(sets, extents, strict=True)]


def _coincide(first: Surface, second: Surface, tolerance: float) -> bool:
    if isinstance(first, Contour) or isinstance(second, Contour):
        return first.value == second.value
    if first.axes != second.axes or first.flat != second.flat:
        return False
    mine, theirs = first.matrix, second.about(first.origin).matrix
    allowed = np.full(mine.shape, _SAME_FORM)
    allowed[:-1, :-1], allowed[-1, -1] = _SAME_FORM * np.abs(mine[:-1, :-1]).max(), tolerance
    return any((np.abs(mine - sign * theirs) <= allowed).all() for sign in (1, -1))
