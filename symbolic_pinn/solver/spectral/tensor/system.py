"""The tensor-product discretisation: which problems suit it, its systems, and how its degree rises."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.discretiser import ENRICHMENT, Discretiser
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.tensor.diagonalisation import SeparablePart
from symbolic_pinn.solver.spectral.tensor.space import TensorSpace
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.stage_solvers import Diagonalised
from symbolic_pinn.solver.spectral.time.system import StageSolver
from symbolic_pinn.symbolic.expr.nodes import facts

_HIGHEST = {2: 150, 3: 44}  # the degree past which local refinement is the better way
_PER_FEATURE = 4.0  # the first degree, times the share of the box that its narrowest feature spans
_RISES = 1.2, 1.8  # the least and the largest factor on the degree
_GOAL = 0.6  # of the allowed error


def is_separable(weak: WeakForm) -> bool:
    """Whether the stiff part of the equations is a sum of operators along the axes of a box, field by field.

    Terms without derivatives may be anything where there is time, since a short enough step makes them small.
    """
    form, axes = weak.form, {weak.form.coordinates[axis].symbol for axis in weak.form.space}
    if (
        weak.dimension < 2
        or form.shape is not None
        or form.regions
        or form.loads
        or weak.lumped
        or weak.symbols.channels
    ):
        return False
    derivatives = [(row, c) for row, c, _ in weak.operator.partials if c.rate or any(c.orders)]
    stiff = all(
        key in weak.uniform and key[0] == (c := key[1]).field and sum(c.orders) == max(c.orders) <= 2 * (not c.rate)
        for key in derivatives
    )
    plain = all(line.place.where is sympy.true for line in weak.conditions) and weak.boundary.derivatives.fixed
    switches = (node for expr in form.expressions for node in facts(expr).switches)
    smooth = axes.isdisjoint(symbol for node in switches for symbol in node.free_symbols)
    stepped = all(weak.rates) and weak.uniform_coefficients.steady if form.time is not None else weak.linear
    return stiff and plain and smooth and stepped and axes.isdisjoint(weak.boundary.derivatives.program.inputs)


class TensorSystem(GalerkinSystem):
    factor_sizes = (0.0, 0.0)
    _part: tuple[ParameterValues, SeparablePart] | None = None

    @cached_property
    def work(self) -> float:
        return 1e7 + 300.0 * self.operator.size * self.space.degree

    @cached_property
    def jacobian(self) -> Any:
        return _SeparableJacobian(self.operator, self._separable)

    def _separable(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues) -> SeparablePart:
        if self._part is None or self._part[0] is not setting:
            self._part = setting, SeparablePart(self.operator, time, state, setting)
        if self.form.time is None and not self._part[1].exact:
            raise Unsupported
        return self._part[1]

    def stage_solver(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, tableau: Tableau, length: float
    ) -> StageSolver:
        part = self._separable(times[:1], jets[:, :1], setting)
        return Diagonalised(part.factorise, tableau, length, part.exact and self.constant, cost=0.0)


class _SeparableJacobian:
    def __init__(self, operator: GalerkinOperator, linearise: Callable[..., SeparablePart]) -> None:
        self.operator, self._linearise = operator, linearise

    def __call__(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues) -> SeparablePart:
        return self._linearise(time, state, setting)


class TensorDiscretiser(Discretiser):
    """Raises `Unsupported` once the degree would pass its limit."""

    def __init__(self, weak: WeakForm, breakpoints: Breakpoints, tol: float) -> None:
        super().__init__(weak, breakpoints, tol, TensorSystem)
        self._first = 2 * round(2 - 1.5 * math.log10(tol))

    def first(self, setting: ParameterValues) -> GalerkinOperator:
        form, knots = self.weak.form, self.breakpoints.at(setting)[1]
        shares = (np.ptp(self.breakpoints.features.boxes, axis=1) / form.scales.lengths)[:, form.space]
        if any(len(knots[axis]) for axis in form.space):
            raise Unsupported
        return self._of_degree(max(self._first, math.ceil(_PER_FEATURE / shares[shares > 0].min(initial=1.0))))

    def enriched(self, operator: GalerkinOperator) -> GalerkinOperator:
        return self._of_degree(operator.space.degree + ENRICHMENT * operator.space.stride, checking=True)

    def finer(self, operator: GalerkinOperator, indicators: Indicators, *_: Any, **__: Any) -> GalerkinOperator:
        space, decay = operator.space, min(indicators.decay(np.ones(1, dtype=bool)), 0.7)
        rise = 2 * space.stride * math.log(_GOAL / indicators.total) / math.log(max(decay, 1e-3)) / space.degree
        return self._of_degree(math.ceil(space.degree * min(max(1 + rise, _RISES[0]), _RISES[1])))

    def _of_degree(self, degree: int, checking: bool = False) -> GalerkinOperator:
        if degree > _HIGHEST[self.weak.dimension] and not checking:
            raise Unsupported
        points = degree + (2 if self.weak.linear else 2 + degree // 6)
        return GalerkinOperator(self.weak, TensorSpace(self.geometry, degree, points))
