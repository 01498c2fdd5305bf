"""Adaptive quadrature over the lag t - s, in its logarithm, which makes a singularity at lag 0 a smooth tail."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy

from symbolic_pinn.solver.spectral.space.basis import gauss
from symbolic_pinn.solver.spectral.time.dense import values_at
from symbolic_pinn.symbolic.expr.algebra import substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET
from symbolic_pinn.symbolic.expr.nodes import facts

LAG = sympy.Symbol("@lag", real=True)
POINTS = 16  # of a Gauss rule; on a panel as long as its distance from a singularity, this gives 12 digits
NODES = (gauss(POINTS)[0] + 1) / 2
WEIGHTS = gauss(POINTS)[1] / gauss(POINTS)[1].sum()
TO_MODES = WEIGHTS[:, None] * values_at(NODES, POINTS)

_DROPS = np.array([0.0, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 100.0, 250.0, 700.0])  # of the logarithm, for the first cuts
_LEAST = 1e-280  # a lag, so that its inverse powers stay finite
_LOST = 1e-10  # the share of the time below which a kernel that is no convolution loses the lag to rounding
_ROUNDS, _MOST_PIECES = 45, 2**15
_SHORT_SUM = 40  # nodes of a sum that is multiplied out, so that t^2 - s^2 keeps a small lag


def in_lag(expr: sympy.Expr, time: sympy.Symbol) -> sympy.Expr:
    """An integrand along time, over `TARGET` and `LAG`."""

    def cancelled(node: sympy.Basic) -> sympy.Basic | None:
        plain = node.is_Add and facts(node).size < _SHORT_SUM and node.is_polynomial(TARGET, LAG)
        small = plain and all(power.exp.is_number and abs(power.exp) < 4 for power in node.atoms(sympy.Pow))
        return node.expand() if small and node.has(TARGET) else None

    return substitute(substitute(expr, {time: TARGET - LAG}.get), cancelled)


class LagRule(NamedTuple):
    """A composite rule: for each piece its interval's index, and (pieces, POINTS) lags, weights and values."""

    owners: np.ndarray
    lags: np.ndarray
    weights: np.ndarray
    values: np.ndarray


def least_lag(integrand: sympy.Expr, times: np.ndarray) -> np.ndarray:
    return np.maximum(_LOST * np.abs(times) * integrand.has(TARGET), _LEAST)


def subdivided(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    low: np.ndarray,
    high: np.ndarray,
    edges: np.ndarray,
    accuracy: float,
) -> LagRule:
    """A rule on each interval of lags, cut at `edges`, for `function(interval indices, lags)` times a polynomial.

    A function that cannot be resolved gets values that are not finite.
    """
    ranges = np.log1p((high - low) / low)[:, None]
    drops = np.concatenate([_DROPS + 0 * ranges, np.log(high[:, None] / edges)], axis=1)
    drops = np.sort(np.clip(drops, 0.0, ranges), axis=1)
    owners, columns = np.nonzero(np.diff(drops) > 0)
    starts, widths = drops[owners, columns], np.diff(drops)[owners, columns]
    done: list[LagRule] = []
    totals = np.zeros(len(low))
    for index in range(_ROUNDS):
        lags = high[owners, None] * np.exp(-(starts[:, None] + widths[:, None] * NODES))
        values = np.broadcast_to(function(owners[:, None], lags), lags.shape)
        modes = np.abs((values * lags) @ TO_MODES) * widths[:, None]
        totals = np.maximum(totals, np.bincount(owners, modes.max(axis=1), len(low)))
        rough = (modes[:, -2:].sum(axis=1) > accuracy * totals[owners]) & (index < _ROUNDS - 1)
        if rough.sum() > _MOST_PIECES + len(low):
            values, rough = values + np.nan, rough & False
        done.append(LagRule(*(part[~rough] for part in (owners, lags, widths[:, None] * WEIGHTS * lags, values))))
        if not rough.any():
            break
        owners, widths = np.tile(owners[rough], 2), np.tile(widths[rough] / 2, 2)
        starts = np.concatenate([starts[rough], starts[rough] + widths[: rough.sum()]])
    return done[0] if len(done) == 1 else LagRule(*map(np.concatenate, zip(*done, strict=True)))


def remainder(least: np.ndarray, near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """The integral from lag 0 to `least` of the power law through the kernel's values there and at e times that.

    `near` and `far` hold the values in their first row, and derivatives by parameters in any others.
    """
    with np.errstate(all="ignore"):
        power, ratios = 1 + np.log(far[0] / near[0]), near / near[0]
        slopes = ratios - (far / far[0] - ratios) / power
        found = least * near[0] / power * slopes
    return np.where(np.isfinite(found), np.where(power > 0, found, np.nan), 0.0)
