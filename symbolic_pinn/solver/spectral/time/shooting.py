"""A two-point problem whose conductivity has a narrow peak at one value of the field, by simple shooting.

Newton's method on a mesh cannot find the plateau that such a peak makes, but a time stepper watches for the band. The
one missing value at the low end is bracketed and then found by Brent's method (Keller, 1968).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, site_values
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.hidden import HiddenTerms
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.time.evolution import Evolution
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.run import Run
from symbolic_pinn.solver.spectral.time.system import State
from symbolic_pinn.symbolic import places

_AIM = 1e-4  # on the first target, since a slope leaves the band with its error magnified
_MET = 0.1  # of the tolerance: how closely the far condition must be met
_WIDER, _MOST_WIDENINGS = 4.0, 14  # of the bracket


class EndCondition:
    """The one condition at an end, as a function of the value and the slope there."""

    def __init__(self, form: Form, blocks: list[Block], position: float, normal: float) -> None:
        point, outward = np.array([[position]]), np.array([[normal]])
        own = [e for block in blocks if places.selects(form, block.place, point, outward)[0] for e in block.residuals]
        self._kernel, self._site = Kernel(form, own), site_values(form, point, 0, outward)
        self.orders = [jet.orders[0] for jet in self._kernel.jets]
        if len(own) != 1 or max(self.orders, default=2) > 1:
            raise Unsupported

    def __call__(self, values: np.ndarray, setting: ParameterValues) -> float:
        bound = self._kernel.bind(setting, self._site, values[self.orders, None])
        return float(self._kernel.values(setting, bound, 1)[0, 0])


class ShotSystem(OdeSystem):
    start = np.zeros(2)

    def initial(self, time: float, setting: ParameterValues, sensitivities: bool) -> State:
        return State(np.append(self.start, 0.0)[:, None])


class Shooting(Evolution):
    """Raises `Unsupported` for any other problem, and where no shot meets the far condition."""

    def __init__(self, form: Form, budget: Budget) -> None:
        equations, conditions = form.of_kind("equation"), form.of_kind("boundary")
        exprs = [expr for block in equations for expr in block.residuals]
        plain = len(form.coordinates) == len(form.fields) == len(exprs) == 1 and form.time is None
        others = form.regions or form.loads or form.vector.size or form.fields[0].guess is not None
        stated = [expr for block in form.blocks for expr in block.residuals]
        if not plain or others or len(stated) > 3 or nonlocal_terms(form, stated):
            raise Unsupported
        if not ((terms := HiddenTerms(form, exprs)) and terms.conducts) or (system := ShotSystem(form, [])).order != 2:
            raise Unsupported
        super().__init__(form, budget, Breakpoints(form), lambda _: system, 0, float(form.low[0]), _AIM)
        self._near, self._far = (EndCondition(form, conditions, *end) for end in ((self.start, -1.0), (self.end, 1.0)))
        self._sizes = form.scales.field_scale[0] / np.array([1.0, self.end - self.start])
        self._fixed = max(self._near.orders)
        self._shot, self._reach = (form.scales.field_shift[0] if self._fixed else 0.0), self._sizes[1 - self._fixed]

    def _run(self, system: Any, setting: ParameterValues, *arguments: Any) -> Run:
        run = super()._run

        @cache
        def shoot(free: float) -> tuple[Run, float]:
            """The run, and by what share of the field's scale it misses."""
            system.start = start = np.full(2, free)
            start[self._fixed] = self._completed(start.copy(), setting)
            if (found := run(system, setting, *arguments)).reach < 1:
                raise _Stopped(found)
            end = found.integrator.state.values[:2, 0]
            misses = [self._far(end + step, setting) for step in (np.zeros(2), *np.diag(self._sizes))]
            miss = misses[0] / np.ptp(misses)
            return found, miss * (abs(miss) > _MET * found.integrator.control.accuracy.target / _AIM)

        try:
            low, high = self._bracket(lambda free: shoot(free)[1])
            self._shot = optimize.brentq(lambda free: shoot(free)[1], low, high, xtol=1e-300, rtol=1e-14, disp=False)
        except _Stopped as stopped:
            if self.budget.exhausted:
                return stopped.args[0]
            raise Unsupported from None
        found, miss = shoot(self._shot)
        if abs(miss) > _MET * self.budget.request.tol:
            raise Unsupported
        self._reach = self._sizes[1 - self._fixed] * self.budget.request.tol
        return found

    def _completed(self, values: np.ndarray, setting: ParameterValues) -> float:
        """The value or slope that the near condition gives."""

        def misfit(fixed: float) -> float:
            values[self._fixed] = fixed
            return self._near(values, setting)

        size = self._sizes[self._fixed]
        found = optimize.root_scalar(misfit, x0=0.0, x1=size, xtol=1e-14 * size, rtol=1e-14)
        return found.root

    def _bracket(self, miss: Callable[[float], float]) -> tuple[float, float]:
        for reach in self._reach * _WIDER ** np.arange(_MOST_WIDENINGS):
            for other in (self._shot + reach, self._shot - reach):
                if miss(self._shot) * miss(other) <= 0:
                    return self._shot, other
        raise Unsupported


class _Stopped(Exception):
    """A shot did not reach the far end."""
