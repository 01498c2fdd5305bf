"""The data term for readings whose noise is not a stated or a common Gaussian deviation."""

from __future__ import annotations

import math

import numpy as np
import sympy
import torch
from torch import Tensor

from symbolic_pinn.ir.likelihood import LEVEL, MEAN, READING, SCALE, SHAPE, Likelihood, deviance, nominal_noise
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.symbolic.expr.atoms import output
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Observation

_NEAREST = sympy.Rational(1, 3)  # of its reading: a smaller prediction counts as this in a noise that follows it
_SWEEPS = 25  # of the iteration for Student's scale


class DataTerm:
    """Minus twice the log-likelihood of each reading, in units that make it the squared misfit for Gaussian noise.

    `exprs` are the mean, the scale and the shape, over the symbols of `columns`.
    """

    def __init__(self, observation: Observation) -> None:
        likelihood = Likelihood.of(observation)
        self.family, self.estimated = likelihood.family, likelihood.parameters.get(SCALE) == LEVEL
        # An untrained network's output may pass through 0, where a noise in proportion to it would be a barrier.
        sign, mean = sympy.sign(READING), observation.expr
        guarded = {mean: sign * sympy.Max(sign * mean, _NEAREST * abs(READING))}
        outputs = {output(i): e.xreplace(guarded) if i else e for i, e in enumerate(observation.outputs)}
        parameters = (likelihood.parameters.get(name, LEVEL) for name in (MEAN, SCALE, SHAPE))
        self.exprs = tuple(expr.xreplace({**outputs, LEVEL: sympy.S.One}) for expr in parameters)
        self.unit = float(np.mean(nominal_noise(observation) ** -2.0) ** -1)
        self.columns = {symbol.name: column for symbol, column in likelihood.columns.items()}
        self.columns["@least"] = self._least(observation)
        self._deviance = Formula([deviance(self.family)])

    def _least(self, observation: Observation) -> np.ndarray:
        """The deviance of an exact prediction at the nominal noise. It is subtracted, so that a good fit is near 0."""
        shape = self.exprs[2] if self.exprs[2].is_number else math.inf
        family = "poisson" if self.family == "negative_binomial" else self.family
        given = {READING: observation.values, MEAN: observation.values, SCALE: nominal_noise(observation)}
        return np.asarray(Program([deviance(family)])({**given, SHAPE: min(float(shape), 1e6)})[0])

    def residuals(self, parameters: Tensor, readings: Tensor) -> Tensor:
        """(..., N, 1) misfits over their noise, unless that is left to be estimated."""
        mean, scale, shape = parameters.split(1, -1)
        if self.family in ("poisson", "negative_binomial"):
            count = mean.abs().clamp(min=1e-2)
            scale = (count if self.family == "poisson" else count + count.square() / shape).sqrt()
        return (mean - readings[:, :1]) / scale

    def losses(self, parameters: Tensor, readings: Tensor, present: Tensor | None, factor: float) -> Tensor:
        """(..., N, 1), times factor². `readings` is (N, columns), and `present` marks the rows that count."""
        wide = parameters if parameters.device.type == "mps" else parameters.double()  # large terms cancel
        (mean, scale, shape), values = wide.unbind(-1), readings[:, 0].to(wide)
        counted = torch.ones_like(values) if present is None else present[:, 0].to(wide)
        if self.estimated:
            scale = _student_scale((mean - values).detach(), shape.detach(), counted)
        inputs = {READING.name: values, MEAN.name: mean, SCALE.name: scale, SHAPE.name: shape}
        deviances = self._deviance.stacked(self._deviance.trace(inputs, (), values), values)[..., 0]
        if self.estimated:  # the entropy power, which for Gaussian noise of unknown level is the mean squared misfit
            typical = ((deviances * counted).sum(-1, keepdim=True) / counted.sum().clamp(min=1)).detach()
            losses = typical.exp() / (2 * math.pi * math.e) * (1 + deviances - typical)
        else:
            losses = self.unit * (deviances - readings[:, -1].to(wide))
        return (factor**2 * losses * counted)[..., None].to(parameters)


def _student_scale(residuals: Tensor, freedom: Tensor, counted: Tensor) -> Tensor:
    """The most likely scale, by the iteration of Kent, Tyler and Vardi (1994)."""
    squares, tiny = residuals.square(), torch.finfo(residuals.dtype).tiny ** 0.5
    variance = squares.mean(-1, keepdim=True) + tiny
    for _ in range(_SWEEPS):
        weights = counted / (freedom + squares / variance)
        variance = (weights * squares).sum(-1, keepdim=True) / (weights.sum(-1, keepdim=True) + tiny) + tiny
    return variance.sqrt()
