"""The ranges of its argument in which a function changes fast, so that a steep argument gives a narrow feature.

Sums and products of wide features are wide, so only single functions need watching. That also keeps the dependency
problem of interval arithmetic to their arguments.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.operations import operation_of

TAIL = 28.0  # exp(-28) is below 1e-12, the tightest tolerance that double precision serves
CORE = 4.0  # exp(-4) is 2% of a peak: a point that lands there has seen it
_OVERFLOW = 700.0  # a larger exponent can only stand in a denominator
_RATIO = 64.0  # between the nested bands of a function with algebraic tails
_DEPTH = 16  # bands, which reach from 1 to the square of rounding
_STEEP_POWER = 16  # a lower power of a wide feature is still wide
_STEEPER = 8.0  # times the usual slope of a table, for a row to be a feature
_NEAR = 1 / 64  # of a table's range: steep rows that are closer are one feature

Band = tuple[float, float]


class Watched(NamedTuple):
    """A function of `argument` with a `profile` of `Operation`; a "pole" decays like the argument to `-power`."""

    argument: sympy.Expr
    profile: str
    power: float = 1.0


def watched(node: sympy.Basic, below: bool = False) -> Watched | None:
    """`below` says that the node stands in a denominator, where growth makes no peak."""
    if node.is_Pow:
        base, exponent = node.args
        if not exponent.is_number or abs(exponent) > _STEEP_POWER:
            size = sympy.log(sympy.Abs(base, evaluate=False), evaluate=False)
            return Watched(exponent * size, "logistic" if below else "exponential")
        return Watched(base, "pole", float(-exponent)) if exponent < 0 else None
    operation = operation_of(node)
    if operation is None or operation.profile is None or (below and operation.profile == "growth"):
        return None
    return Watched(node.args[-1], "logistic" if below and operation.profile == "exponential" else operation.profile)


def chains(function: Watched, low: float, high: float) -> Iterator[list[Band]]:
    """For each kind of feature that an argument between these bounds may give: nested bands, the widest first."""
    least, most = max(low, -high, 0.0), max(-low, high)
    if function.profile == "pole":
        ladder = (CORE * least if least else most / _RATIO**_DEPTH) * _RATIO ** np.arange(_DEPTH)[::-1]
        top = least * math.exp(min(TAIL / function.power, _OVERFLOW)) if least else most
        yield [(-size, size) for size in ladder if size < min(most / 2, _RATIO * top)]
    elif function.profile == "algebraic":
        sizes = [size for k in range(_DEPTH, -1, -1) if least < (size := CORE * math.sqrt(_RATIO) ** k) < most / 2]
        yield [(-size, size) for size in sizes]
    elif high - low > 2 * CORE:
        yield from _exponential_chains(function.profile, low, high, least)


def _exponential_chains(profile: str, low: float, high: float, least: float) -> Iterator[list[Band]]:
    if profile == "edge":
        yield [(-size / 2, size / 2) for size in (TAIL, CORE)]
    if profile == "decay":
        yield [(-least - size, least + size) for size in (TAIL, CORE)]
    if profile == "logistic" or (profile == "exponential" and high > TAIL):
        yield [(-size, size) for size in (TAIL, CORE)]
    elif profile == "exponential":
        yield [(min(high, 0.0) - size, math.inf) for size in (TAIL, CORE)]
    if profile in ("exponential", "growth") and 2 * CORE < high < _OVERFLOW:
        yield [(high - size, math.inf) for size in (TAIL, CORE)]
    if profile == "growth" and 2 * CORE < -low < _OVERFLOW:
        yield [(-math.inf, low + size) for size in (TAIL, CORE)]


def hides(function: Watched, low: np.ndarray, high: np.ndarray, seen: float = 2 * TAIL) -> np.ndarray:
    """Whether the argument may pass a band that is so small a part of its range that a few samples would miss it.

    They do not miss an exponential whose argument has a range below `seen`.
    """
    least, most = np.maximum(np.maximum(low, -high), 0.0), np.maximum(-low, high)
    if function.profile == "pole":
        return (least > 0) & (most > _RATIO * least)
    if function.profile == "algebraic":
        return most > _RATIO * np.maximum(least, 1.0)
    return (least < TAIL) & (high - low > seen)


def steep_stretches(positions: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """(K, 2) runs of rows whose slope is far above what is usual. `rises` are the changes from row to row."""
    widths = np.diff(positions)
    slopes = np.abs(np.nan_to_num(rises)) / widths
    order = np.argsort(slopes)
    lengths = np.cumsum(widths[order])
    usual = slopes[order[lengths.searchsorted(lengths[-1] * (1 - 1 / _STEEPER))]]
    steep = np.flatnonzero((slopes > _STEEPER * usual) & (slopes > math.exp(-TAIL) * slopes.max()))
    starts, stops = positions[steep], positions[steep + 1]
    apart = starts[1:] - stops[:-1] > _NEAR * lengths[-1]
    return np.column_stack([np.append(starts[:1], starts[1:][apart]), np.append(stops[:-1][apart], stops[-1:])])
