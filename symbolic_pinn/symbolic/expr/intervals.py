"""Interval arithmetic on arrays (Moore, "Interval Analysis", 1966).

Each rule encloses the values that its operation takes where it is defined, up to rounding. A test has the bounds
(surely true, possibly true). An end that is NaN is unknown, and `known` makes it infinite.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np


class Interval(NamedTuple):
    """The two ends, as arrays or numbers. A single value has one object for both."""

    low: Any
    high: Any


Rule = Callable[..., Interval]
UNBOUNDED = Interval(np.float64(-math.inf), np.float64(math.inf))
_GAMMA_LEAST_AT = 1.4616321449683623


def known(x: Interval) -> Interval:
    """The interval with its unknown ends made infinite."""
    return x if x.low is x.high else Interval(np.fmax(x.low, -math.inf), np.fmin(x.high, math.inf))


def hull(*values: Any) -> Interval:
    """NaNs, such as 0*inf, are passed over."""
    return Interval(reduce(np.fmin, values), reduce(np.fmax, values))


def either(test: Any, first: Interval, second: Interval) -> Interval:
    """The first interval where the test holds, and else the second."""
    return Interval(np.where(test, first.low, second.low), np.where(test, first.high, second.high))


def absolute(x: Interval) -> Interval:
    """The rule of the absolute value: the mignitude and the magnitude."""
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0.0), np.maximum(-x.low, x.high))


def rising(function: Callable[..., Any], least: float | None = None, most: float | None = None) -> Rule:
    """The rule of a function that rises with each argument, and is defined from `least` to `most`."""
    if least is None:
        return lambda *xs: Interval(function(*[x.low for x in xs]), function(*[x.high for x in xs]))
    return lambda x: Interval(function(np.clip(x.low, least, most)), function(np.clip(x.high, least, most)))


def falling(function: Callable[..., Any], least: float | None = None, most: float | None = None) -> Rule:
    """The same as `rising`, for a function that falls."""
    rule = rising(function, least, most)
    return lambda x: Interval(*rule(x)[::-1])


def even(rule: Rule) -> Rule:
    """The rule of an even function, from its rule for positive arguments."""
    return lambda x: rule(absolute(x))


def product(*factors: Interval) -> Interval:
    """The rule of a product."""
    return reduce(_times, factors)


def _times(a: Interval, b: Interval) -> Interval:
    if a.low is a.high:
        return hull(a.low * b.low, a.low * b.high)
    return hull(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high)


def power(base: Interval, exponent: Interval) -> Interval:
    """The rule of a power. A negative base counts only for a whole exponent."""
    if exponent.low is not exponent.high or np.ndim(exponent.low):
        ends = [np.power(end, order) for end in absolute(base) for order in exponent]
        low, high = hull(*ends)
        return Interval(np.where(base.low < 0, -high, low), high)
    order = exponent.low
    if order % 2 == 0:
        base = absolute(base)
    elif order % 1:
        base = Interval(np.maximum(base.low, 0.0), np.maximum(base.high, 0.0))
    low, high = base.low**order, base.high**order
    if order >= 0:
        return Interval(low, high)
    return Interval(
        np.where((base.low < 0) & (base.high >= 0), -math.inf, high),
        np.where((base.low <= 0) & (base.high >= 0), math.inf, low),
    )


def _reaches(x: Interval, phase: float, period: float) -> Any:
    return np.floor((x.high - phase) / period) * period + phase >= x.low


def wave(function: Callable[[Any], Any], crest: float) -> Rule:
    """The rule of the sine or the cosine, which is 1 at `crest`."""

    def rule(x: Interval) -> Interval:
        low, high = hull(function(x.low), function(x.high))
        return Interval(
            np.where(_reaches(x, crest + math.pi, math.tau), -1.0, low),
            np.where(_reaches(x, crest, math.tau), 1.0, high),
        )

    return rule


def tangent(x: Interval) -> Interval:
    """The rule of the tangent, which is unbounded across a pole."""
    return either(_reaches(x, math.pi / 2, math.pi), UNBOUNDED, rising(np.tan)(x))


def angle(y: Interval, x: Interval) -> Interval:
    """The rule of atan2, which takes every value across its branch cut."""
    corners = hull(*[np.arctan2(up + 0.0, along + 0.0) for up in y for along in x])
    return either((x.low < 0) & (y.low < 0) & (y.high >= 0), Interval(-math.pi, math.pi), corners)


def remainder(a: Interval, b: Interval) -> Interval:
    """The rule of `mod`."""
    low, high = _times(a, power(b, Interval(*[np.float64(-1)] * 2)))
    whole = np.floor(low)
    taken = _times(Interval(whole, whole), b)
    return either(whole == np.floor(high), Interval(a.low - taken.high, a.high - taken.low), hull(*b, 0.0))


def less(a: Interval, b: Interval) -> Interval:
    """The rule of a < b."""
    return Interval(a.high < b.low, a.low < b.high)


def at_most(a: Interval, b: Interval) -> Interval:
    """The rule of a <= b."""
    return Interval(a.high <= b.low, a.low <= b.high)


def equal(a: Interval, b: Interval) -> Interval:
    """The rule of a == b."""
    return Interval((a.high <= b.low) & (b.high <= a.low), (a.low <= b.high) & (b.low <= a.high))


def negation(test: Interval) -> Interval:
    """The rule of `not`."""
    return Interval(np.logical_not(test.high), np.logical_not(test.low))


def choice(*operands: Interval) -> Interval:
    """Of values and tests in turn: the hull of the branches that may be taken."""
    result = operands[-2]
    for value, test in zip(operands[-4::-2], operands[-3::-2], strict=True):
        both = Interval(np.minimum(value.low, result.low), np.maximum(value.high, result.high))
        result = either(test.low, value, either(test.high, both, result))
    return result


def special(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is slow to import and rarely needed."""

    def run(*arguments: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arguments)

    return run


def gamma(x: Interval) -> Interval:
    """Between its poles the function keeps its sign, and its size is convex."""
    ends = [special("gamma")(end + 0.0) for end in x]
    positive = hull(*ends, special("gamma")(np.clip(_GAMMA_LEAST_AT, *x)))
    return either(x.low >= 0, positive, either(np.ceil(x.low) > x.high, hull(*ends, 0.0), UNBOUNDED))


def polygamma(order: Interval, x: Interval) -> Interval:
    """The rule of a derivative of log gamma, which is monotone for positive arguments."""
    return either(x.low > 0, hull(*[special("polygamma")(order.low, end) for end in x]), UNBOUNDED)


def oscillating_bessel(name: str) -> Rule:
    """The rule of "jv" or "yv", from the value at the centre and a bound on the slope.

    The modulus sqrt(J² + Y²) falls as its argument grows (DLMF 10.18), and |J| <= 1 for orders from 0 (10.14.1).
    """

    def size(order: Any, start: Any) -> Any:
        where: Any = ...
        if np.ndim(order) == 0 and np.ndim(start) == 1:  # these are slow, so nearby arguments share a lower one's bound
            mantissa, exponent = np.frexp(start)
            start, where = np.unique(np.ldexp(np.floor(64 * mantissa) / 64, exponent), return_inverse=True)
        modulus = np.fmin(np.hypot(special("jv")(order, start), special("yv")(order, start)), math.inf)[where]
        return np.where((name == "jv") & ((order >= 0) | (order % 1 == 0)), np.minimum(modulus, 1.0), modulus)

    def rule(order: Interval, x: Interval) -> Interval:
        n, start = order.low, np.maximum(x.low, 0.0)
        middle, most = special(name)(n, (x.low + x.high) / 2), size(n, start)
        reach = (size(n - 1, start) + size(n + 1, start)) * (x.high - x.low) / 4
        found = Interval(np.fmax(middle - reach, -most), np.fmin(middle + reach, most))
        return either(order.low == order.high, found, UNBOUNDED)

    return rule


def modified_bessel(name: str) -> Rule:
    """The rule of "iv" or "kv", which are monotone on each side of 0, but for I of a negative fractional order."""

    def rule(order: Interval, x: Interval) -> Interval:
        n = order.low
        found = hull(*[special(name)(n, end) for end in (*x, np.clip(0.0, *x))])
        return either((n == order.high) & ((name == "kv") | (n >= 0) | (n % 1 == 0)), found, UNBOUNDED)

    return rule
