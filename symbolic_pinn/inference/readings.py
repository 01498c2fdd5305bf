"""Readings grouped by their noise, and a linearisation compressed to a size that does not depend on their number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symbolic_pinn.inference.algebra import compress
from symbolic_pinn.symbolic.model import Observation

_CHUNK = 1 << 13
_HUGE = 1e100  # squares of anything larger may overflow, and of its reciprocal underflow


@dataclass(frozen=True, eq=False)
class Group:
    """Readings that share a noise level. `sigma` is the stated noise, if any; "units" divide by it."""

    label: str
    rows: np.ndarray
    points: np.ndarray
    sigma: np.ndarray | None
    spread: float  # the readings' variation, in units
    size: float  # their root mean square, in units

    def in_units(self, residuals: np.ndarray) -> np.ndarray:
        return residuals[self.rows] if self.sigma is None else residuals[self.rows] / self.sigma

    def only(self, kept: np.ndarray) -> Group:
        sigma = None if self.sigma is None else self.sigma[kept]
        return replace(self, rows=self.rows[kept], points=self.points[kept], sigma=sigma)


@dataclass(frozen=True, eq=False)
class Weights:
    """Each group's noise level in its units, and for each parameter the reciprocal of its prior deviation."""

    levels: np.ndarray
    prior: np.ndarray


@dataclass(frozen=True, eq=False)
class Point:
    """The model linearised at `p`. Each of `factors` is the R of one group's [Jacobian, residuals], in units.

    `extra` holds further rows of the same form, which are already weighted.
    """

    p: np.ndarray
    residuals: np.ndarray
    factors: tuple[np.ndarray, ...]
    extra: np.ndarray

    @cached_property
    def squares(self) -> np.ndarray:
        return np.array([factor[:, -1] @ factor[:, -1] for factor in self.factors])

    def cost(self, weights: Weights) -> float:
        return float(self.squares @ weights.levels**-2.0 + np.sum((weights.prior * self.p) ** 2))

    def system(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """A and b such that the cost at p + step is about |A step + b|²."""
        prior = np.column_stack([np.diag(weights.prior), weights.prior * self.p])[weights.prior > 0]
        data = [factor / level for factor, level in zip(self.factors, weights.levels, strict=True)]
        rows = np.vstack([*data, self.extra, prior])
        return rows[:, :-1], rows[:, -1]


class Readings:
    """All readings in the order of their observations, and the groups that take part in a fit."""

    def __init__(self, values: np.ndarray, groups: Sequence[Group]) -> None:
        self.values, self.groups = values, tuple(groups)
        self.counts = np.array([len(group.rows) for group in groups], dtype=float)
        self.count = int(self.counts.sum())
        self.spreads = np.array([group.spread for group in groups])
        self.sizes = np.array([group.size for group in groups])
        self.stated = np.array([group.sigma is not None for group in groups], dtype=bool)

    @classmethod
    def of(cls, observations: Sequence[Observation]) -> Readings:
        members: dict[tuple[str, bool], list[tuple[int, Observation]]] = {}
        offset = 0
        for observation in observations:
            if len(observation.values):
                members.setdefault((observation.label, observation.sigma is None), []).append((offset, observation))
            offset += len(observation.values)
        values = np.concatenate([np.zeros(0), *(observation.values for observation in observations)])
        return cls(values, [_group(parts, values) for parts in members.values()])

    def earliest(self, axis: int, count: int) -> Readings:
        """About `count` readings, those lowest along a coordinate."""
        last = np.partition(np.concatenate([group.points[:, axis] for group in self.groups]), count - 1)[count - 1]
        groups = [group.only(group.points[:, axis] <= last) for group in self.groups]
        return Readings(self.values, [group for group in groups if len(group.rows)])

    def balanced(self, size: int) -> Weights:
        """Weights under which explaining nothing costs about 1 a reading. Stated noises keep their ratios."""
        levels = self.spreads.copy()
        if self.stated.any():
            levels[self.stated] = np.sqrt(np.average(levels[self.stated] ** 2, weights=self.counts[self.stated]))
        return Weights(levels, np.zeros(size))

    def linearise(self, p: np.ndarray, residuals: np.ndarray, jacobian: np.ndarray) -> Point:
        factors = tuple(_factor(group, residuals, jacobian) for group in self.groups)
        return Point(np.array(p, dtype=float), residuals, factors, np.zeros((0, len(p) + 1)))

    def accept(self, p: np.ndarray, prediction: tuple[np.ndarray, np.ndarray] | None) -> Point | None:
        """The linearisation for a forward model's answer, unless that is missing or not finite."""
        if prediction is None:
            return None
        if not all(part.min(initial=0.0) > -_HUGE and part.max(initial=0.0) < _HUGE for part in prediction):
            return None
        return self.linearise(p, prediction[0] - self.values, prediction[1])

    def per_reading(self, levels: np.ndarray) -> np.ndarray:
        sigma = np.empty(len(self.values))
        for group, level in zip(self.groups, levels, strict=True):
            sigma[group.rows] = level if group.sigma is None else group.sigma
        return sigma


def _group(parts: Sequence[tuple[int, Observation]], values: np.ndarray) -> Group:
    rows = np.concatenate([offset + np.arange(len(o.values)) for offset, o in parts])
    stated = [np.broadcast_to(o.sigma, o.values.shape) for _, o in parts if o.sigma is not None]
    sigma = np.concatenate(stated) if stated else None
    unit = 1.0 if sigma is None else sigma
    centre = np.average(values[rows], weights=None if sigma is None else (sigma.min() / sigma) ** 2)
    size = float(np.sqrt(np.mean((values[rows] / unit) ** 2))) or 1.0
    spread = float(np.sqrt(np.mean(((values[rows] - centre) / unit) ** 2)))
    points = np.concatenate([o.points for _, o in parts])
    return Group(parts[0][1].label, rows, points, sigma, spread if spread > 1e-12 * size else size, size)


def _factor(group: Group, residuals: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    factor = np.zeros((0, jacobian.shape[1] + 1))
    for at in range(0, len(group.rows), _CHUNK):
        rows = group.rows[at : at + _CHUNK]
        block = np.column_stack([jacobian[rows], residuals[rows]])
        if group.sigma is not None:
            block /= group.sigma[at : at + _CHUNK, None]
        factor = compress(np.vstack([factor, block]))
    return np.where(abs(factor) > 1 / _HUGE, factor, 0.0)
