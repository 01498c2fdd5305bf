"""The density of each kind of noise, written once for the fits and for the torch loss."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.families.points import combinations
from symbolic_pinn.symbolic.model import Context, Family, Model, Noise, Observation

READING, MEAN, SCALE, SHAPE, LEVEL = (
    sympy.Symbol(f"@{name}", real=True) for name in ("reading", "mean", "scale", "shape", "level")
)
_SIGMA, _FLOOR = sympy.Symbol("@sigma", real=True), sympy.Symbol("@floor", real=True)

LEAST_COUNT = sympy.Rational(1, 10**6)  # the mean count that stands in for a prediction of 0
_ZERO_FLOOR = 1e-4  # the least noise of a reading of 0, as a share of the smallest other reading
_FIRST_NOISE, _FIRST_SHAPE = 0.1, 5.0  # where unknowns of the noise start: a share of the readings, and a pure number


@cache
def deviance(family: Family) -> sympy.Expr:
    """Minus twice the log-density of READING, with all its constants."""
    y, log, gamma = READING, sympy.log, sympy.loggamma
    squared = ((y - MEAN) / SCALE) ** 2
    if family == "gaussian":
        return squared + 2 * log(SCALE) + log(2 * sympy.pi)
    if family == "student":
        constant = 2 * gamma(SHAPE / 2) - 2 * gamma((SHAPE + 1) / 2) + log(sympy.pi * SHAPE)
        return (SHAPE + 1) * log(1 + squared / SHAPE) + 2 * log(SCALE) + constant
    # A prediction below 0 has no density, so it is given a tiny mean and is pushed back up.
    mean = sympy.Max(MEAN, 0) + LEAST_COUNT**2 / (LEAST_COUNT + abs(MEAN))
    common = 2 * gamma(y + 1) - 2 * y * log(mean) + sympy.Min(MEAN, 0) ** 2
    if family == "poisson":
        return common + 2 * mean
    return common + 2 * (gamma(SHAPE) - gamma(y + SHAPE) + y * log(SHAPE) + (y + SHAPE) * log(1 + mean / SHAPE))


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The distribution of an observation's readings.

    `parameters` gives MEAN and, where the family has them, SCALE and SHAPE. They are expressions of the observation's
    outputs, of `columns`, which have an entry for each reading, and of LEVEL, a noise that is to be estimated.
    """

    family: Family
    parameters: dict[sympy.Symbol, sympy.Expr]
    columns: dict[sympy.Symbol, np.ndarray]

    @classmethod
    def of(cls, observation: Observation) -> Likelihood:
        noise, values = observation.noise or Noise(), observation.values
        parameters, columns = {MEAN: atoms.output(0)}, {READING: values, **noise.columns}
        if noise.scale is not None:
            # A noise in proportion to the signal vanishes with it, which would make a reading of 0 infinitely likely.
            smallest = abs(values[values != 0]).min() if values.any() else 1.0
            columns[_FLOOR] = np.where(values == 0, _ZERO_FLOOR * smallest, 1e-12 * abs(values))
            parameters[SCALE] = sympy.sqrt(noise.scale**2 + _FLOOR**2)
        elif observation.sigma is not None:
            parameters[SCALE], columns[_SIGMA] = _SIGMA, observation.sigma
        elif noise.family in ("gaussian", "student"):
            parameters[SCALE] = LEVEL
        if noise.shape is not None:
            parameters[SHAPE] = noise.shape
        return cls(noise.family, parameters, columns)

    @property
    def deviance(self) -> sympy.Expr:
        return deviance(self.family).xreplace(self.parameters)


def nominal_noise(observation: Observation) -> np.ndarray:
    """Each reading's noise as far as it is known before a fit, by which a loss weighs lines against each other."""
    values, noise = observation.values, observation.noise or Noise()
    if observation.sigma is not None:
        return observation.sigma
    if noise.family in ("poisson", "negative_binomial"):
        return np.full(len(values), math.sqrt(max(values.mean(), 1.0)))
    return np.full(len(values), _FIRST_NOISE * float(values.std() or abs(values).max() or 1.0))


def priors(context: Context) -> Iterator[Observation]:
    """A Gaussian prior is one reading of its unknown, in each experiment that has its own."""
    for unknown in context.unknowns:
        if unknown.deviation is not None:
            experiments = combinations([context.coordinates[axis] for axis in unknown.axes])
            point = np.tile(np.nan_to_num([c.middle for c in context.coordinates]), (len(experiments), 1))
            point[:, list(unknown.axes)] = experiments
            mean, deviation = np.outer([unknown.guess, unknown.deviation], np.ones(len(point)))  # type: ignore[list-item]
            label = f"the prior of {unknown.name}"
            yield Observation(unknown.symbol, label, point, mean, deviation, span=unknown.span, role="prior")


def noise_sizes(model: Model) -> dict[str, float]:
    """Rough sizes of the unknowns that only a noise holds."""
    exprs = [term.residual for term in (*model.equations, *model.conditions)] + [o.expr for o in model.observations]
    sizes: dict[str, float] = {}
    for each in model.observations:
        if not each.noise:
            continue
        spread = float(each.values.std() or abs(each.values).max() or 1.0)
        for index, operand in enumerate(each.noise.operands, 1):
            shape = each.noise.shape is not None and each.noise.shape.has(atoms.output(index))
            at_rest = operand.xreplace({jet.symbol: sympy.S.Zero for jet in atoms.jets_in(operand)})
            for unknown in model.unknowns:
                if operand.has(unknown.symbol) and not any(expr.has(unknown.symbol) for expr in exprs):
                    absolute = at_rest.has(unknown.symbol) and not each.noise.columns
                    size = _FIRST_SHAPE if shape else _FIRST_NOISE * (spread if absolute else 1.0)
                    sizes[unknown.name] = min(size, sizes.get(unknown.name, math.inf))
    return sizes
