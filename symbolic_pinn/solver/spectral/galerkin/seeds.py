"""Fields for which zero is an unstable state, so that their faintest tails grow, as ahead of a Fisher front.

Such a front is pulled along by its leading edge (van Saarloos, 2003), whose relative error therefore matters.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from sympy import S

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Integrand
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Components, Sample
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm

_AHEAD = np.linspace(0.0, 1.0, 5)  # shares of the remaining time, at which the rates are taken
_GROWS = 5.0  # the logarithm of a growth from which on tails matter
FAINT = 0.02  # of a field's scale: below this a tail begins
_WIDE = 1.5  # decay lengths of a leading edge: diffusion holds back the growth in a narrower tail


class Tails(NamedTuple):
    """For each of the `fields`: its scale, the logarithm of what a faint value may yet grow by, and the rate at which
    a leading edge decays along space. `rate` is the fastest of their growth at present.
    """

    fields: list[int]
    scales: np.ndarray
    growth: np.ndarray
    decay: np.ndarray
    rate: float


class Seeds:
    """`fields` are those whose own equation, linearised about zero, may make them grow."""

    def __init__(self, weak: WeakForm) -> None:
        slopes = {(row, c): expr for row, c, expr in weak.posed.partials if row == c.field}
        self.fields, exprs, none = list[int](), [], (0,) * weak.dimension
        for field in (field for field in range(weak.fields) if weak.rates[field] == 1):
            zeros = {s: S.Zero for c, s in weak.posed.components.items() if c.field == field or c.rate or any(c.orders)}
            if weak.symbols.has_unknowns(weak.posed.exprs[field].xreplace(zeros)):
                continue  # other fields drive it, and so do their errors
            own = (Component(field, 1, none), Component(field, 0, none), Component(field, 0, (2, *none[1:])))
            mass, reaction, diffusion = (slopes.get((field, c), S.Zero).xreplace(zeros) for c in own)
            if mass == 0 or any(each.has(S.NaN, S.ComplexInfinity) for each in (mass, reaction, diffusion)):
                continue
            # Where all of a linear field grows at one rate, its errors keep their share.
            if not (rate := -reaction / mass).is_nonpositive and (rate.free_symbols or not weak.linear):
                self.fields.append(field)
                exprs += [rate, -diffusion / mass]
        self._integrand = Integrand(weak.symbols, exprs)

    def tails(
        self,
        operator: GalerkinOperator,
        times: tuple[float, float],
        state: np.ndarray,
        setting: ParameterValues,
        scales: np.ndarray | None = None,
    ) -> Tails | None:
        """Those of a state that may grow much between two times. By default a field's scale is its largest value."""
        if not self.fields:
            return None
        inside, integrand, (start, end) = operator.space.inside, self._integrand, times
        sizes = abs(inside.values(state[0, : operator.distributed].reshape(operator.shape).swapaxes(0, 1)[self.fields]))
        own = sizes.max(axis=1) if scales is None else scales[operator.weak.symbols.distributed][self.fields]
        if not (faint := sizes < FAINT * own[:, None]).any():
            return None
        states, wanted = state[:, None].repeat(len(_AHEAD), axis=1), Components(list(integrand.components))
        inputs = operator.inputs(start + (end - start) * _AHEAD, setting)
        sample = Sample(operator.space, operator.weak.fields, states, inputs, wanted)
        values = sample.evaluate(integrand, operator.site, operator.jets(sample, inside, integrand), inside.size)
        values = np.nan_to_num(values * np.sign(end - start), posinf=0.0).clip(min=0.0)
        rates, diffusivities = values[::2] * faint[:, None], values[1::2].min(axis=(1, 2)) + 1e-300
        widths = (rates.any(axis=1) @ inside.weights) ** (1 / operator.weak.dimension)
        decay, growth = (
            np.sqrt(rates.max(axis=(1, 2)) / diffusivities),
            rates.max(axis=2).mean(axis=1) * abs(end - start),
        )
        if not (matters := (growth > _GROWS) & (widths * decay > _WIDE)).any():
            return None
        return Tails(self.fields, own, growth * matters, decay, float(rates[matters, 0].max()))


seeds_of = lru_cache(maxsize=16)(Seeds)
