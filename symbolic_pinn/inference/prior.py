"""The Gaussian-process prior of each unknown function, chosen by the marginal likelihood of the linearised fit.

The prior is diagonal in the cosine features, with a Matérn spectrum (Solin and Särkkä's reduced-rank form).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from symbolic_pinn.inference.covariance import INERT, Posterior
from symbolic_pinn.inference.identifiability import redundant
from symbolic_pinn.inference.likelihood import Point, Readings, Weights
from symbolic_pinn.inference.linalg import DEPENDENT, column_norms, compress
from symbolic_pinn.ir.unknowns import ParameterVector

_ORDERS = (0.5, 1.5, 2.5, 5.0, 30.0)  # from rough to nearly the squared exponential
_LENGTHS = (0.01, 0.02, 0.05, 0.1, 0.17, 0.3, 0.5, 0.8, 1.3, 2.2, 4.0)  # the range of an argument has length 2
_SHORT = 0.1  # lengths below this must earn their place
_STRENGTHS = np.logspace(-1, 9, 161)  # the best-seen feature's prior deviation, over the deviation that data leave it
_INFORMED = 1.0  # degrees of freedom in the fastest quarter of an expansion that ask for a longer one
_MISSED = 20.0  # times a condition's noise, which is a tenth of the tolerance
_DRAWS = 16
_TEMPER = 2.0  # no kernel describes a function with jumps, so the evidence against rough ones is discounted this much
_STIFFEST = 1e4  # a prior this much stronger than the data already pins a coefficient
_STICKY = 0.5  # the gain in -2 log likelihood that justifies a change; without it the choice flickers
_ANNEAL = 0.05  # one step is trusted to shrink the residuals at most to this share


@dataclass(frozen=True)
class CovarianceKernel:
    order: float
    lengths: tuple[float, ...]

    @property
    def penalty(self) -> float:
        """Minus twice the logarithm of a prior on the lengths. Very short ones could pass noise off as detail."""
        return sum(4 * math.log(max(_SHORT / length, 1.0)) for length in self.lengths)

    def deviations(self, frequencies: np.ndarray) -> np.ndarray:
        """Each feature's prior deviation, relative to the largest."""
        squares = ((frequencies * self.lengths) ** 2).sum(axis=1)
        logs = -(self.order + len(self.lengths) / 2) / 2 * np.log1p(squares / (2 * self.order))
        return np.exp(np.maximum(logs - logs.max(), -30))


class _Scores(NamedTuple):
    """-2 log marginal likelihood at each amplitude, and the factor on the noise variance that goes with it."""

    scores: np.ndarray
    amplitudes: np.ndarray
    variances: np.ndarray


@dataclass(frozen=True)
class _Evidence:
    """Scores priors for the rows [A, b] of A @ coefficients = b, with every other parameter integrated out.

    The score is conditional on `given`, the rows of the conditions on the function, since these are not evidence.
    """

    rows: np.ndarray
    given: np.ndarray | None
    count: float
    variances: tuple[float, float]  # the range allowed to a common factor on the noise variance

    def blank(self, strengths: np.ndarray) -> bool:
        """Whether the data say nothing about the function's shape."""
        return bool(np.linalg.norm(self.rows[:, :-1]) <= 1e-12 * strengths.max())

    def scores(self, deviations: np.ndarray, amplitudes: np.ndarray | None = None) -> _Scores:
        amplitudes, volume, misfit = _marginal(self.rows, deviations, amplitudes)
        if self.given is not None and len(self.given):
            _, given_volume, given_misfit = _marginal(self.given, deviations, amplitudes)
            volume, misfit = volume - given_volume, np.maximum(misfit - given_misfit, 0.0)
        variances = np.clip(misfit / self.count, *self.variances)
        return _Scores(volume + misfit / variances + self.count * np.log(variances), amplitudes, variances)


def _marginal(rows: np.ndarray, deviations: np.ndarray, amplitudes: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The amplitudes, and for each the log-determinant and the quadratic form of the marginal likelihood."""
    left, values, _ = np.linalg.svd(rows[:, :-1] * deviations, full_matrices=False)
    amplitudes = _STRENGTHS / values[0] if amplitudes is None else amplitudes
    seen, gains = left.T @ rows[:, -1], 1 + np.outer(amplitudes, values) ** 2
    misfit = np.sum((rows[:, -1] - left @ seen) ** 2) + (seen**2 / gains).sum(axis=1)
    return amplitudes, np.log(gains).sum(axis=1), misfit


def choose_prior(readings: Readings, point: Point, weights: Weights, floor: float) -> np.ndarray:
    """`Weights.prior`, given the noise levels. No noise is believed to lie below `floor` times the readings' spread."""
    layout = readings.layout
    prior, blocks = weights.prior.copy(), _blocks(layout)
    strengths = _strengths(point, weights)
    fresh = [index for index, block in blocks.items() if not prior[block].any()]
    for index in fresh:
        prior[blocks[index]] = strengths[blocks[index]].max() * (1 + layout.bases[index].frequencies[1:] ** 2).sum(1)
    for index, block in [*blocks.items()] * (2 if len(fresh) > 1 else 1):
        evidence = _evidence(readings, point, Weights(weights.levels, prior), block, floor)
        if evidence.blank(strengths[block]):
            prior[block] = 1 / layout.sizes(point.p)[block]  # the band is then wider than the value
            continue
        score, deviations = _best(evidence, layout.bases[index].frequencies[1:])
        if index in fresh or score < evidence.scores(1 / prior[block], np.ones(1)).scores[0] - _STICKY:
            prior[block] = np.minimum(1 / deviations, _STIFFEST * strengths[block].max())
    return prior


def plausible_weights(readings: Readings, point: Point, weights: Weights) -> list[Weights]:
    """Evenly spaced draws from the distribution of priors and noise levels that the data allow."""
    priors, variances = np.tile(weights.prior, (_DRAWS, 1)), np.ones(_DRAWS)
    layout, strengths = readings.layout, _strengths(point, weights)
    for index, block in _blocks(layout).items():
        evidence = _evidence(readings, point, weights, block, 0.0)
        if evidence.blank(strengths[block]):
            continue
        frequencies = layout.bases[index].frequencies[1:]
        kernels = _grid(frequencies, 1 if len(frequencies) < 100 else 2)  # larger expansions are slower to score
        shapes = [kernel.deviations(frequencies) for kernel in kernels] + [1 / weights.prior[block]]
        scores, amplitudes, factors = np.stack([evidence.scores(shape) for shape in shapes], axis=1)
        chances = np.cumsum(np.exp((scores.min() - scores) / (2 * _TEMPER)))
        picks = np.searchsorted(chances, (np.arange(_DRAWS) + 0.5) / _DRAWS * chances[-1])
        deviations = np.array(shapes)[picks // len(_STRENGTHS)] * amplitudes.ravel()[picks, None]
        priors[:, block] = np.minimum(1 / _with_tail(deviations), _STIFFEST * strengths[block].max())
        variances = np.maximum(variances, factors.ravel()[picks])
    return [Weights(weights.levels * f, prior / f) for prior, f in zip(priors, np.sqrt(variances), strict=True)]


def _with_tail(deviations: np.ndarray) -> np.ndarray:
    """(draws, terms) deviations whose fastest quarter also stands for the terms beyond the expansion's end."""
    variances, count = deviations**2, deviations.shape[1]
    decay = np.maximum(np.log2(variances[:, count // 2] / variances[:, -1]), 1.5)  # the power law that the tail follows
    variances[:, -(count // 4) :] += (4 * variances[:, -1] / (decay - 1))[:, None]
    return np.sqrt(variances)


def unresolved(point: Point, weights: Weights, posterior: Posterior, doubtful: bool) -> tuple[int, ...]:
    """The functions whose fastest terms the readings determine, so that the expansion's end acts as a prior.

    A condition that cannot be met asks for more terms too.
    """
    readings, layout = point.readings, point.readings.layout
    if not layout.bases:
        return ()
    learnt, missed = np.zeros(layout.size), False  # the diagonal of the resolution matrix
    for group, part, level in zip(readings.groups, point.parts, weights.levels, strict=True):
        if group.observation.role == "reading":
            learnt += np.sum(part.matrix @ posterior.root @ posterior.root.T * part.matrix, axis=0) / level**2
        missed |= group.observation.role == "condition" and part.squares > _MISSED**2 * len(part.residuals)
    fastest = {index: learnt[block][-layout.bases[index].size // 4 :].sum() for index, block in _blocks(layout).items()}
    enough = _INFORMED * (0.1 if doubtful else 1)
    return tuple(i for i, share in fastest.items() if layout.bases[i].can_grow and (share > enough or missed))


def _blocks(layout: ParameterVector) -> dict[int, slice]:
    """Each function's coefficients, without its constant."""
    return {index: slice(where.start + 1, where.stop) for index, where in layout.slices.items()}


def _strengths(point: Point, weights: Weights) -> np.ndarray:
    """How firmly the data alone hold each parameter."""
    return column_norms(point.system(replace(weights, prior=np.zeros_like(weights.prior)))[0])


def _evidence(readings: Readings, point: Point, weights: Weights, block: slice, floor: float) -> _Evidence:
    layout, measured = readings.layout, readings.measured
    own = np.zeros(layout.size, dtype=bool)
    own[block] = True
    matrix, offset = point.system(replace(weights, prior=np.where(own, 0.0, weights.prior)))
    effects = np.linalg.norm(matrix, axis=0) * layout.sizes(point.p)
    free = ~own & ~redundant(readings, point) & ~(layout.flat & (effects < INERT * effects.max()))

    def marginal(rows: slice | np.ndarray) -> np.ndarray:
        rest = matrix[rows][:, free]
        left, values, _ = np.linalg.svd(rest / column_norms(rest), full_matrices=False)
        others = left[:, values > DEPENDENT * (1 if len(layout.slices) == 1 else 1e-6)]
        joined = np.column_stack([matrix[rows][:, own], matrix[rows][:, own] @ point.p[own] - offset[rows]])
        return compress(joined - others @ (others.T @ joined))

    roles = np.repeat([group.observation.role for group in readings.groups], [len(p.offset) for p in point.parts])
    conditions = np.flatnonzero(roles == "condition")
    # One less is a prior uniform in the noise, without which a few readings are taken to be exact.
    count = max(int(readings.counts[measured].sum() - layout.flat.sum()) - 1, 1)
    least = _ANNEAL**2 * float((point.squares / weights.levels**2)[measured].sum()) / count
    least = max(least, float(np.max((floor * point.spreads / weights.levels)[measured], initial=0.0)) ** 2, 1e-12)
    variances = (least, math.inf) if readings.has_level[measured].all() else (max(least, 1.0),) * 2
    return _Evidence(marginal(slice(None)), marginal(conditions) if len(conditions) else None, count, variances)


def _best(evidence: _Evidence, frequencies: np.ndarray) -> tuple[float, np.ndarray]:
    """The best score over kernels and amplitudes, with its deviations."""
    tried: dict[CovarianceKernel, tuple[float, np.ndarray]] = {}

    def score(kernel: CovarianceKernel) -> float:
        if kernel not in tried:
            deviations = kernel.deviations(frequencies)
            scores, amplitudes, _ = evidence.scores(deviations)
            tried[kernel] = float(scores.min()) + kernel.penalty, deviations * amplitudes[scores.argmin()]
        return tried[kernel][0]

    return tried[_climb(min(_grid(frequencies, 2), key=score), score)]


def _grid(frequencies: np.ndarray, stride: int) -> list[CovarianceKernel]:
    """Every `stride`-th order and length."""
    lengths = [length for length in _LENGTHS[::-stride] if length * frequencies.max() > 2]  # shorter ones look alike
    return [CovarianceKernel(order, (each,) * frequencies.shape[1]) for order in _ORDERS[::stride] for each in lengths]


def _climb(kernel: CovarianceKernel, score: Callable[[CovarianceKernel], float]) -> CovarianceKernel:
    """Changes the order or one length at a time, while that helps."""
    while True:
        moves = [replace(kernel, order=order) for order in _beside(_ORDERS, kernel.order)]
        for axis, length in enumerate(kernel.lengths):
            before, after = kernel.lengths[:axis], kernel.lengths[axis + 1 :]
            moves += [replace(kernel, lengths=(*before, other, *after)) for other in _beside(_LENGTHS, length)]
        best = min(moves, key=score)
        if score(best) >= score(kernel):
            return kernel
        kernel = best


def _beside(choices: tuple[float, ...], chosen: float) -> list[float]:
    return [choice for i, choice in enumerate(choices) if abs(i - choices.index(chosen)) == 1]
