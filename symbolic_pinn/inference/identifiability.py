"""Unknowns that the data cannot tell apart, and the products and sums of them that the data do fix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symbolic_pinn.inference.covariance import LEAK, Posterior, unpenalised
from symbolic_pinn.inference.likelihood import Point, Readings
from symbolic_pinn.inference.linalg import column_norms, complement, null_space
from symbolic_pinn.ir.unknowns import ParameterVector

_SMALL = 1e-3  # a coefficient that is taken to be 0
_MOST = 40  # undetermined unknowns, beyond which their combinations would say nothing


@dataclass(frozen=True, eq=False)
class ParameterCombination:
    """`certain` is false where the form is only known to hold near the estimate."""

    text: str
    value: float
    gradient: np.ndarray
    certain: bool


def combinations(layout: ParameterVector, p: np.ndarray, posterior: Posterior) -> list[ParameterCombination]:
    """A basis of what is determined among the undetermined scalars, each member over as few as possible."""
    count = len(layout.names)
    tangled = np.flatnonzero(posterior.loose[:count])
    if not 2 <= len(tangled) <= _MOST:
        return []
    units = posterior.units[tangled]
    left, values, _ = np.linalg.svd(posterior.null[tangled] / units[:, None], full_matrices=False)
    found = []
    for row in _echelon(complement(left[:, values > _SMALL]).T):
        used = abs(row) > _SMALL
        found.append(_combination(layout.names, p, tangled[used], (row / units)[used]))
    return found


def redundant(readings: Readings, point: Point) -> np.ndarray:
    """Marks a scalar whose effect an unknown function can match. The prior would shrink the function as it grew."""
    layout = readings.layout
    mask, scalars, flat = np.zeros(layout.size, dtype=bool), len(layout.names), np.count_nonzero(layout.flat)
    if scalars and layout.bases and (directions := unpenalised(layout, point.p)).shape[1] > flat:
        columns = point.system(readings.balanced(point))[0] @ directions
        null = abs(null_space(columns)) * column_norms(columns)[:, None]
        shares = null[:scalars] @ null[flat:].max(axis=0)
        mask[shares.argmax()] = shares.max() > LEAK
    return mask


def _echelon(rows: np.ndarray) -> np.ndarray:
    rows, done = rows.copy(), 0
    for column in range(rows.shape[1]):
        if done == len(rows):
            break
        pivot = done + int(abs(rows[done:, column]).argmax())
        if abs(rows[pivot, column]) > _SMALL:
            rows[[done, pivot]] = rows[[pivot, done]]
            leading = rows[done] / rows[done, column]
            rows -= np.outer(rows[:, column], leading)
            rows[done], done = leading, done + 1
    return rows[:done]


def _combination(
    all_names: Sequence[str], p: np.ndarray, entries: np.ndarray, slopes: np.ndarray
) -> ParameterCombination:
    names, values = [all_names[i] for i in entries], p[entries]
    powers, factors = _integers(slopes * values) if values.all() else None, _integers(slopes)
    gradient = np.zeros(len(p))
    if powers is not None:
        value = float(np.prod(values**powers))
        gradient[entries] = value * powers / values
        return ParameterCombination(_product(names, powers), value, gradient, factors is None)
    gradient[entries] = slopes / slopes[0] if factors is None else factors
    return ParameterCombination(_sum(names, gradient[entries]), float(gradient @ p), gradient, factors is not None)


def _integers(numbers: np.ndarray) -> np.ndarray | None:
    """Small whole numbers in the same proportions, the first positive, if there are any."""
    for first in (1, 2, 3, 4):
        scaled = numbers * first / numbers[0]
        whole = np.round(scaled)
        if abs(whole).max() <= 4 and (abs(scaled - whole) < _SMALL * abs(whole)).all():
            return whole
    return None


def _product(names: Sequence[str], powers: np.ndarray) -> str:
    texts = [name if abs(power) == 1 else f"{name}^{abs(power):g}" for name, power in zip(names, powers, strict=True)]
    above, below = ([t for t, power in zip(texts, powers, strict=True) if sign * power > 0] for sign in (1, -1))
    divisor = "*".join(below)
    return "*".join(above) + (f"/({divisor})" if len(below) > 1 else f"/{divisor}" if below else "")


def _sum(names: Sequence[str], factors: np.ndarray) -> str:
    terms = (
        f" {'+' if factor > 0 else '-'} {'' if abs(factor) == 1 else f'{abs(factor):.4g}*'}{name}"
        for name, factor in zip(names, factors, strict=True)
    )
    return "".join(terms).removeprefix(" + ")
