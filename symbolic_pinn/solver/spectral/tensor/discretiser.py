"""The operators of a separable form on a box: the first, and how the degree along each axis rises."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.discretiser import ENRICHMENT, PER_HALF_WAVE, Discretiser
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Inputs
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.solver.spectral.tensor.axes import axis_basis
from symbolic_pinn.solver.spectral.tensor.space import TensorSpace
from symbolic_pinn.solver.spectral.tensor.structure import SeparableForm
from symbolic_pinn.solver.spectral.tensor.terms import SeparableTerms

_HIGHEST = 150, 400  # the degree past which local refinement is the better way: between walls, and if periodic
_MOST_UNKNOWNS = 3e5  # which keeps a step of the check within a few hundred megabytes
_WAVE_AIM = 0.3  # on the first target, where the steps' errors add up
_FILL = 0.85  # the share of them that a rise may aim at, before degrees are rounded up
_DEAR, _LOWERED = 5000, 0.6  # the unknowns from which a lower degree repays its set-up, if it leaves this share
_PER_HALF_PERIOD = 1.25  # degrees for each half wave of a pattern, which a Fourier series holds exactly from 1 on
_PER_FEATURE = 4.0  # the first degree, times the share of the axis that its narrowest feature spans
_RISES = 1.1, 1.6  # the least and the largest factor on a degree
_SLOWEST, _FASTEST = 0.7, 1e-3  # the range of decays over two bands that is extrapolated
_GOAL = 0.6  # of the allowed error
_SPARE_DIGITS = 2  # beyond the tolerance, in the Legendre series of the highest Fourier mode
_DEALIASING = 6  # a nonlinear form has a further point for so many degrees; the indicators see what that leaves


class TensorOperator(GalerkinOperator):
    """It has no traces, since the conditions are part of the axes' matrices."""

    space: TensorSpace

    def __init__(self, separable: SeparableForm, space: TensorSpace) -> None:
        self.separable, self.weak, self.space, self.form = separable, separable.weak, space, separable.weak.form
        self.shape, self.conditions = (1, self.weak.fields, space.modes), []
        self.size = self.distributed = math.prod(self.shape)
        self.active, self.site = np.ones(self.shape, dtype=bool), space.inside.site
        self._terms: SeparableTerms | None = None

    def terms(self, setting: ParameterValues) -> SeparableTerms:
        if self._terms is None or self._terms.setting is not setting:
            self._terms = SeparableTerms(self.separable, self.space, setting)
        return self._terms

    def residual(self, times: np.ndarray, states: np.ndarray, inputs: Inputs) -> np.ndarray:
        assert inputs.setting
        return self.terms(inputs.setting).residual(times, states)


class TensorDiscretiser(Discretiser):
    """Raises `Unsupported` for a form that is not separable, and once a degree would pass its limit."""

    def __init__(self, general: Discretiser, tol: float, system: Any) -> None:
        self.separable, self.tol = SeparableForm(general.weak), tol
        self.weak, self.breakpoints, self.geometry = general.weak, general.breakpoints, general.geometry
        self.aim = _WAVE_AIM if general.aim < 1 else 1.0
        self.system, domain = system, self.geometry.model
        self._elements = self.geometry.elements(Mesh(domain.low, domain.high))

    def first(self, setting: ParameterValues) -> TensorOperator:
        form, knots = self.weak.form, self.breakpoints.at(setting)[1]
        if any(len(knots[axis]) for axis in form.space):
            raise Unsupported
        shares = (np.ptp(self.breakpoints.features.boxes, axis=1) / form.scales.lengths)[:, form.space]
        narrowest = shares.min(axis=0, initial=1.0, where=shares > 0)
        return self._of_degrees(
            np.maximum(2 * round(2 - 1.5 * math.log10(self.tol)), _PER_FEATURE / narrowest).tolist()
        )

    def resolving(self, operator: Any) -> TensorOperator:
        degrees = [axis.degree for axis in operator.space.axes]
        wanted = np.maximum(degrees, self.pattern * np.where(self.separable.periodic, _PER_HALF_PERIOD, PER_HALF_WAVE))
        return operator if (wanted <= degrees).all() else self._of_degrees(wanted.tolist())

    def enriched(self, operator: Any) -> TensorOperator:
        return self._of_degrees([axis.degree + ENRICHMENT * axis.stride for axis in operator.space.axes], checking=True)

    def finer(self, operator: Any, indicators: Any) -> TensorOperator:
        return self.raised(operator, indicators.errors, indicators.decays)

    def raised(self, operator: TensorOperator, errors: np.ndarray, decays: np.ndarray) -> TensorOperator:
        """For each axis's error, as a multiple of what all may have together, and its decay over two bands."""
        goal, degrees = _GOAL / math.sqrt(len(errors)), []
        for axis, error, decay in zip(operator.space.axes, errors, np.clip(decays, _FASTEST, _SLOWEST), strict=True):
            rise = 2 * axis.stride * math.log(goal / max(error, goal)) / math.log(decay) / axis.degree
            degrees.append(axis.degree * (np.clip(1 + rise, *_RISES) if error > goal else 1))
        # The limit on the size is tried before it is given up at.
        present = np.array([axis.degree for axis in operator.space.axes])
        factors = np.array(degrees) / present
        excess = math.log(factors.prod() * operator.size / (_FILL * _MOST_UNKNOWNS)) / math.log(factors.prod())
        return self._of_degrees(
            (present * np.maximum(factors ** (1 - max(excess, 0)), 1 + 1e-9 * (factors > 1))).tolist()
        )

    def lowered(self, operator: TensorOperator, needed: Sequence[int]) -> TensorOperator | None:
        """The operator with a band beyond the degrees that are needed, if that saves enough."""
        axes = operator.space.axes
        degrees = [min(n + axis.stride, axis.degree) for n, axis in zip(needed, axes, strict=True)]
        share = math.prod((n + 1) / (axis.degree + 1) for n, axis in zip(degrees, axes, strict=True))
        return self._of_degrees(degrees, checking=True) if share < _LOWERED and operator.size > _DEAR else None

    def _of_degrees(self, wanted: Sequence[float], checking: bool = False) -> TensorOperator:
        separable, axes = self.separable, []
        for least, periodic, mirrored in zip(wanted, separable.periodic, separable.mirrored, strict=True):
            if not (least <= _HIGHEST[periodic] or checking):
                raise Unsupported
            degree = 2 * math.ceil(least / 2)
            points = degree + 2 + (0 if self.weak.linear else degree // _DEALIASING)
            axes.append(axis_basis(degree, points, periodic, mirrored))
        if self.weak.fields * math.prod(axis.size for axis in axes) > _MOST_UNKNOWNS and not checking:
            raise Unsupported
        digits = _SPARE_DIGITS - math.log10(self.tol)
        return TensorOperator(separable, TensorSpace(self.weak, self.geometry, self._elements, axes, digits))
