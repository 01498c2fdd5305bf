"""Fisher scoring: any likelihood of the IR as a least-squares problem in the step (Green, 1984).

The rows A and offsets b satisfy AᵀA = the expected information, and Aᵀb = the gradient of minus the log-likelihood.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.inference.linalg import Matrix, stack
from symbolic_pinn.ir.likelihood import LEAST_COUNT, LEVEL, MEAN, READING, SCALE, SHAPE, Likelihood, deviance
from symbolic_pinn.symbolic.expr.atoms import output
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Family

_PARAMETERS = (MEAN, SCALE, SHAPE)
_NODES, _SPACING = np.exp(np.arange(-14, 4, 0.4)), 0.4  # a trapezoid rule in log(s), for integrals against exp(-s)
_FEW_COUNTS = 1e-2  # the information of a smaller mean count is capped, since solvers do not resolve it


class Scored(NamedTuple):
    """`noise` is each reading's standard deviation, or Student's scale."""

    matrix: Matrix
    offset: np.ndarray
    deviance: float
    noise: np.ndarray


def score(likelihood: Likelihood, outputs: np.ndarray, jacobians: list[Matrix], floor: float, fitted: bool) -> Scored:
    """`outputs` is (outputs, readings), with a Jacobian for each. An estimated scale is at least `floor`.

    `fitted` says that the noise has unknowns of its own.
    """
    count, family = outputs.shape[1], likelihood.family
    exprs = tuple(likelihood.parameters.get(name, sympy.S.One) for name in _PARAMETERS)
    program, pairs = _parameter_program(exprs, len(outputs))
    given = {**likelihood.columns, **{output(i): row for i, row in enumerate(outputs)}, LEVEL: 1.0}
    mean, scale, shape, *slopes = (np.broadcast_to(value, count) for value in program(given))
    residuals = mean - likelihood.columns[READING]
    if exprs[1] == LEVEL:
        scale = np.full(count, student_scale(residuals, shape, floor))
    values = {READING: likelihood.columns[READING], MEAN: mean, SCALE: scale, SHAPE: shape}
    deviances, *gradient = (np.broadcast_to(value, count) for value in _deviance_program(family)(values))
    factor, noise = _information_factor(family, mean, scale, shape)
    if fitted and family == "gaussian":
        factor[1, 1] = factor[1, 1] * _secant(float(np.mean((residuals / scale) ** 2)))
    matrices, offsets = [], dict[int, np.ndarray]()
    for column in sorted({column for _, column in factor}):
        earlier = sum(factor.get((column, before), 0.0) * offset for before, offset in offsets.items())
        offsets[column] = (gradient[column] / 2 - earlier) / factor[column, column]
        terms = [
            jacobians[index] * (factor[row, column] * slope)[:, None]
            for (row, index), slope in zip(pairs, slopes, strict=True)
            if (row, column) in factor and not (column == 1 and exprs[1] == LEVEL)  # that scale follows the shape
        ]
        if terms:
            matrices.append((sum(terms[1:], terms[0]), offsets[column]))
    valid = (shape > 0).all()
    rows, offset = zip(*matrices, strict=True)
    return Scored(stack(rows), np.concatenate(offset), float(deviances.sum()) if valid else math.nan, noise)


def working_noise(likelihood: Likelihood, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The deviations with which least squares has the likelihood's gradient in the means."""
    if likelihood.family != "student":
        return noise
    given = {**likelihood.columns, **{output(i): row for i, row in enumerate(outputs)}}
    (freedom,) = Program([likelihood.parameters[SHAPE]])(given)
    return np.sqrt((freedom * noise**2 + (outputs[0] - likelihood.columns[READING]) ** 2) / (freedom + 1))


def student_scale(residuals: np.ndarray, freedom: Any, floor: float) -> float:
    """The most likely scale of Student's distribution, by the iteration of Kent, Tyler and Vardi (1994)."""
    squares = residuals**2
    variance = float(np.median(squares)) + floor**2
    for _ in range(200):
        weights = (freedom + 1) / (freedom + squares / variance)
        before, variance = variance, float(weights @ squares / weights.sum()) + floor**2
        if not abs(variance - before) > 1e-10 * variance:
            break
    return math.sqrt(abs(variance))


@lru_cache(maxsize=256)
def _parameter_program(exprs: tuple[sympy.Expr, ...], outputs: int) -> tuple[Program, list[tuple[int, int]]]:
    """The parameters, then their derivatives for each (parameter, output) pair that has one."""
    pairs = [(row, index) for row, expr in enumerate(exprs) for index in range(outputs) if expr.has(output(index))]
    return Program([*exprs, *(partial_derivative(exprs[row], output(index)) for row, index in pairs)]), pairs


@cache
def _deviance_program(family: Family) -> Program:
    return Program([deviance(family), *(partial_derivative(deviance(family), name) for name in _PARAMETERS)])


def _information_factor(
    family: Family, mean: np.ndarray, scale: np.ndarray, shape: np.ndarray
) -> tuple[dict[tuple[int, int], np.ndarray], np.ndarray]:
    """The Cholesky factor of one reading's information about (mean, scale, shape), by entry, and its noise."""
    if family == "gaussian":
        return {(0, 0): 1 / scale, (1, 1): math.sqrt(2) / scale}, scale
    if family == "student":
        return _student_factor(scale, shape), scale
    mean = np.maximum(mean, 0) + float(LEAST_COUNT)
    noise = np.sqrt(np.maximum(mean, _FEW_COUNTS) * (1 if family == "poisson" else 1 + mean / shape))
    if family == "poisson":
        return {(0, 0): 1 / noise}, noise
    return {(0, 0): 1 / noise, (2, 2): np.sqrt(_dispersion_information(mean, shape))}, noise


def _student_factor(scale: np.ndarray, nu: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """From the information given by Lange, Little and Taylor (1989)."""
    from scipy.special import polygamma

    own = np.sqrt(2 * nu / (nu + 3)) / scale
    mixed = -2 / (scale * (nu + 1) * (nu + 3)) / own
    distinct, back = np.unique(nu, return_inverse=True)
    trigammas = (polygamma(1, distinct / 2) - polygamma(1, (distinct + 1) / 2))[back]
    rest = trigammas / 4 - (nu + 5) / (2 * nu * (nu + 1) * (nu + 3)) - mixed**2
    rest = np.where(nu < 1e3, rest, 1.5 / nu**4)  # the difference is lost in round-off
    return {(0, 0): np.sqrt((nu + 1) / (nu + 3)) / scale, (1, 1): own, (2, 1): mixed, (2, 2): np.sqrt(rest)}


def _dispersion_information(mean: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Of the negative binomial: its expected trigamma function is an integral of the generating function."""
    total = np.zeros(len(mean))
    for node in _NODES:
        t = node / phi
        rise = -np.expm1(-t)
        integrand = -t / rise * np.expm1(-phi * np.log1p(mean * rise / phi)) + np.expm1(-mean * t)
        total += _SPACING * math.exp(-node) * t * integrand
    return np.maximum(total, 0.1 * (mean / (phi + mean) / (1 + phi)) ** 2)  # a lower bound, against round-off


def _secant(ratio: float) -> float:
    """Scales the curvature so that one step in its logarithm corrects a variance that is off by `ratio`."""
    return math.sqrt((ratio - 1) / math.log(ratio)) if 0 < ratio < math.inf and abs(ratio - 1) > 1e-6 else 1.0
