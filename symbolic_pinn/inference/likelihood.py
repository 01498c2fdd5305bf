"""Readings grouped by their noise, and the quadratic model of their likelihood at one parameter vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy

from symbolic_pinn.inference.linalg import Matrix, compress, dense, diagonal, is_sparse, stack
from symbolic_pinn.inference.scoring import score
from symbolic_pinn.ir.likelihood import LEVEL, SCALE, Likelihood
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic.model import Noise, Observation

Prediction = tuple[np.ndarray, Matrix]  # the value of each output of each observation, and their Jacobian

_CHUNK = 1 << 13
_HUGE = 1e100  # squares of anything larger may overflow, and of its reciprocal underflow
_MOST_DENSE = 64  # parameters, up to which dense algebra is faster
_TAIL = 3.0  # scales, beyond which a residual under Student's distribution says no more about the misfit


@dataclass(frozen=True, eq=False)
class Group:
    """Readings that share one noise. `rows` is (outputs, readings), and indexes a prediction."""

    observation: Observation
    rows: np.ndarray
    fitted: bool  # whether anything about the noise is estimated

    @cached_property
    def likelihood(self) -> Likelihood | None:
        """None for Gaussian noise that is stated or has one level, where the fit is one of least squares."""
        return Likelihood.of(self.observation) if self.observation.noise else None

    @property
    def has_level(self) -> bool:
        """Whether the noise is one standard deviation that `Weights.levels` holds."""
        return self.fitted and self.likelihood is None

    @cached_property
    def spread(self) -> float:
        """The readings' variation, in their units."""
        values, noise = self.observation.values, self.observation.noise
        size = float(np.sqrt(np.mean(values**2))) or 1.0
        spread = float(np.ptp(np.percentile(values, [25, 75]))) if noise and noise.family == "student" else 0.0
        spread = spread or float(values.std())
        return spread if spread > 1e-12 * size else size


@dataclass(frozen=True, eq=False)
class GroupModel:
    """One group at one point: the cost after a step is about |matrix @ step + offset|², over the group's level².

    `residuals` and `spread` are divided by `noise`, which is 1 for a group with a level.
    """

    matrix: Matrix
    offset: np.ndarray
    residuals: np.ndarray
    noise: np.ndarray
    spread: float
    squares: float
    deviance: float | None  # minus twice the log-likelihood, where `squares` does not give it


@dataclass(frozen=True, eq=False)
class Weights:
    """Each group's noise level, and for each parameter the reciprocal of its smoothness prior's deviation.

    With `floors`, levels are profiled out: they take their most likely value at each point, but not a lower one.
    """

    levels: np.ndarray
    prior: np.ndarray
    floors: np.ndarray | None = None

    def at(self, point: Point) -> Weights:
        if self.floors is None:
            return self
        likeliest = np.sqrt(point.squares / point.counts + self.floors**2)
        return replace(self, levels=np.where(self.floors > 0, likeliest, self.levels))


@dataclass(frozen=True, eq=False)
class Point:
    """The likelihood linearised at `p`."""

    readings: Readings
    p: np.ndarray
    parts: tuple[GroupModel, ...]
    prediction: Prediction

    @cached_property
    def squares(self) -> np.ndarray:
        return np.array([part.squares for part in self.parts])

    @cached_property
    def counts(self) -> np.ndarray:
        return np.array([len(part.residuals) for part in self.parts], dtype=float)

    @cached_property
    def spreads(self) -> np.ndarray:
        return np.array([part.spread for part in self.parts])

    def cost(self, weights: Weights) -> float:
        """Minus twice the logarithm of the likelihood times the priors, up to a constant."""
        levels = weights.at(self).levels
        squares = self.squares + (0.0 if weights.floors is None else self.counts * weights.floors**2)
        costs = squares / levels**2 + 2 * self.counts * np.log(levels)
        data = sum(
            cost if part.deviance is None else part.deviance for cost, part in zip(costs, self.parts, strict=True)
        )
        return float(data + np.sum((weights.prior * self.p) ** 2))

    def chi_squared(self, weights: Weights) -> float:
        return float(self.squares @ weights.at(self).levels ** -2.0)

    def system(self, weights: Weights) -> tuple[Matrix, np.ndarray]:
        """A and b such that a step changes the cost by about |A step + b|² - |b|²."""
        pairs = list(zip(self.parts, weights.at(self).levels, strict=True))
        matrices, offsets = (
            [part.matrix / level for part, level in pairs],
            [part.offset / level for part, level in pairs],
        )
        if (held := weights.prior > 0).any():
            matrices.append(np.diag(weights.prior)[held])
            offsets.append((weights.prior * self.p)[held])
        return stack(matrices), np.concatenate(offsets)


class Readings:
    """The groups of a fit: those of the observations, then one for the priors of scalar unknowns."""

    def __init__(self, layout: ParameterVector, groups: Sequence[Group], tol: float) -> None:
        self.layout, self.groups, self.tol = layout, tuple(groups), tol
        self.counts = np.array([group.rows.shape[1] for group in groups], dtype=float)
        self.count = int(self.counts.sum())
        self.has_level = np.array([group.has_level for group in groups], dtype=bool)
        self.fitted = np.array([group.fitted for group in groups], dtype=bool)
        self.measured = np.array([group.observation.role == "reading" for group in groups], dtype=bool)
        # An estimated noise is at least this share of the readings' spread. A function would bend to follow the
        # forward model's own error, so it is held further above that.
        self.floor = max(tol * (0.1 if layout.bases else 1e-3), 1e-14)

    @classmethod
    def of(cls, layout: ParameterVector, observations: Sequence[Observation], tol: float) -> Readings:
        members: dict[tuple[object, ...], list[tuple[Observation, np.ndarray]]] = {}
        offset = 0
        for each in observations:
            shape, noise = (len(each.outputs), len(each.values)), each.noise
            rows = offset + np.arange(math.prod(shape)).reshape(shape)
            offset += rows.size
            if rows.size and each.role != "prior":  # several experiments repeat a prior, so it is read from `layout`
                key = (each.label, each.sigma is None, noise and (noise.family, noise.scale, noise.shape, shape[0]))
                members.setdefault(key, []).append((each, rows))
        groups = [_group(layout, *zip(*parts, strict=True)) for parts in members.values()]
        return cls(layout, groups + _priors(layout), tol)

    def least_squares(self) -> Readings:
        """The same with a common level for counts and for noise that follows the fields: a safer fit from afar."""

        def plain(group: Group) -> Group:
            noise = group.observation.noise
            if noise is None or noise.family == "student":
                return group
            return Group(replace(group.observation, noise=None), group.rows[:1], True)

        groups = tuple(map(plain, self.groups))
        return self if groups == self.groups else Readings(self.layout, groups, self.tol)

    def robust(self) -> Readings:
        """The same with Cauchy's distribution in place of plain Gaussian noise, which outliers do not drag."""
        cauchy = Noise("student", shape=sympy.S.One)
        groups = [
            Group(replace(group.observation, noise=cauchy, sigma=None), group.rows, True)
            if group.observation.role == "reading" and group.likelihood is None
            else group
            for group in self.groups
        ]
        return Readings(self.layout, groups, self.tol)

    def earliest(self, axis: int, count: int) -> Readings:
        """About `count` readings, those lowest along a coordinate."""
        last = np.partition(self.points[:, axis], count - 1)[count - 1]
        kept = [(g.observation.points[:, axis] <= last) | (g.observation.role != "reading") for g in self.groups]
        pairs = ((group, rows) for group, rows in zip(self.groups, kept, strict=True) if rows.any())
        return Readings(self.layout, [Group(g.observation.take(r), g.rows[:, r], g.fitted) for g, r in pairs], self.tol)

    @cached_property
    def points(self) -> np.ndarray:
        measured = [group.observation.points for group in self.groups if group.observation.role == "reading"]
        return np.concatenate(measured or [np.zeros((0, len(self.layout.coordinates)))])

    def profiled(self, floor: float | np.ndarray) -> Weights:
        """Weights whose levels follow the point, down to `floor` times the readings' spread."""
        floors = floor * self.has_level * np.array([group.spread for group in self.groups])
        return Weights(np.ones(len(self.groups)), np.zeros(self.layout.size), floors)

    def balanced(self, point: Point) -> Weights:
        """Weights under which explaining nothing costs about 1 a reading. Stated noises keep their ratios."""
        levels, stated = point.spreads.copy(), ~self.has_level & self.measured
        if stated.any():
            levels[stated] = np.sqrt(np.average(levels[stated] ** 2, weights=self.counts[stated]))
        return Weights(levels, np.zeros(self.layout.size))

    def unexplained(self, point: Point) -> float:
        """The mean squared residual, as a share of the readings' variance."""
        shares = point.squares / self.balanced(point).levels ** 2
        return float(shares[self.measured].sum() / max(self.counts[self.measured].sum(), 1))

    def linearise(self, p: np.ndarray, prediction: Prediction | None) -> Point | None:
        """None where the prediction is missing, or the likelihood is not finite."""
        if prediction is None:
            return None
        values, jacobian = prediction
        if is_sparse(jacobian):
            from scipy import sparse

            jacobian = sparse.csr_array(jacobian)
        for array in (values, jacobian.data if is_sparse(jacobian) else jacobian):
            if not -_HUGE < array.min(initial=0.0) <= array.max(initial=0.0) < _HUGE:
                return None
        with np.errstate(all="ignore"):
            parts = tuple(self._part(group, p, values, jacobian) for group in self.groups)
            finite = all(
                np.isfinite([part.deviance or 0.0, abs(part.matrix).sum(), part.squares]).all() for part in parts
            )
        return Point(self, np.array(p, dtype=float), parts, (values, jacobian)) if finite else None

    def _part(self, group: Group, p: np.ndarray, values: np.ndarray, jacobian: Matrix) -> GroupModel:
        observation, deviance = group.observation, None
        if observation.role == "prior":
            values, jacobian = p, diagonal(np.ones(len(p)), jacobian)
        outputs, slopes = values[group.rows], [jacobian[rows] for rows in group.rows]
        if group.likelihood:
            matrix, offset, deviance, noise = score(
                group.likelihood, outputs, slopes, self.floor * group.spread, group.fitted
            )
            residuals = (outputs[0] - observation.values) / noise
        else:
            noise = np.broadcast_to(1.0 if observation.sigma is None else observation.sigma, outputs[0].shape)
            offset = residuals = (outputs[0] - observation.values) / noise
            matrix = slopes[0] if observation.sigma is None else slopes[0] * (1 / noise[:, None])
        if is_sparse(matrix) and len(p) > _MOST_DENSE and not self.layout.bases:
            matrix = matrix.tocsr()
        else:
            matrix, offset = _compressed(matrix, offset)
        tail = _TAIL if group.likelihood and group.likelihood.family == "student" else math.inf
        squares = float(np.sum(np.minimum(residuals**2, tail**2)))
        # A condition's noise is the tolerance, and it has no readings that could vary.
        spread = 1 / self.tol if observation.role == "condition" else group.spread / math.sqrt(np.mean(noise**2))
        return GroupModel(matrix, offset, residuals, noise, spread, squares, deviance)

    def log_likelihood(self, point: Point) -> float:
        """Of the readings, with all constants, and with each estimated level at its most likely value."""
        total = 0.0
        for group, part, count in zip(self.groups, point.parts, self.counts, strict=True):
            if group.observation.role != "reading":
                continue
            if part.deviance is not None:
                total += part.deviance
                continue
            variance = max(part.squares / count, (1e-16 * group.spread) ** 2) if group.has_level else 1.0
            total += part.squares / variance + count * math.log(2 * math.pi * variance) + 2 * np.log(part.noise).sum()
        return -float(total) / 2

    @property
    def estimated_levels(self) -> int:
        """How many noises are estimated without being among the unknowns."""
        scales = (group.likelihood and group.likelihood.parameters.get(SCALE) for group in self.groups)
        return int(self.has_level.sum()) + sum(scale == LEVEL for scale in scales)


def _group(layout: ParameterVector, members: Sequence[Observation], rows: Sequence[np.ndarray]) -> Group:
    first, noise = members[0], members[0].noise
    if noise:
        columns = {
            symbol: np.concatenate([o.noise.columns[symbol] for o in members if o.noise]) for symbol in noise.columns
        }
        noise = replace(noise, columns=columns)
    joined = replace(
        first,
        points=np.concatenate([each.points for each in members]),
        values=np.concatenate([each.values for each in members]),
        sigma=None if first.sigma is None else np.concatenate([each.sigma for each in members]),
        noise=noise,
        rows=None,
    )
    names = {symbol.name for operand in first.outputs[1:] for symbol in operand.free_symbols}
    unknown = any(not name.startswith("@") and name not in layout.coordinates for name in names)
    estimated = Likelihood.of(first).parameters.get(SCALE) == LEVEL
    return Group(joined, np.concatenate(rows, axis=1), unknown or estimated)


def _priors(layout: ParameterVector) -> list[Group]:
    entries = [i for i, unknown in enumerate(layout.unknowns) if unknown.deviation is not None]
    if not entries:
        return []
    means, deviations = np.array([(layout.unknowns[i].guess, layout.unknowns[i].deviation) for i in entries]).T
    points = np.zeros((len(entries), len(layout.coordinates)))
    return [
        Group(Observation(LEVEL, "the priors", points, means, deviations, role="prior"), np.array([entries]), False)
    ]


def _compressed(matrix: Matrix, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An equivalent system whose size does not depend on the number of readings."""
    factor = np.zeros((0, matrix.shape[1] + 1))
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    for at in range(0, len(offset), _CHUNK):
        block = np.column_stack([dense(matrix[at : at + _CHUNK]), offset[at : at + _CHUNK]])
        factor = compress(np.vstack([factor, block]))
    factor = np.where(abs(factor) < 1 / _HUGE, 0.0, factor)
    return factor[:, :-1], factor[:, -1]
