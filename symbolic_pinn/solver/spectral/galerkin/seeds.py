"""Fields for which zero is an unstable state, so that their faintest tails grow, as ahead of a Fisher front.

Such a front is pulled along by its leading edge (van Saarloos, 2003), whose relative error therefore matters.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Integrand
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Components, Sample
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.symbolic.expr.algebra import rounded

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
    """`fields` are those that may grow from zero, alone or all together."""

    def __init__(self, weak: WeakForm) -> None:
        self.fields, exprs, evolving = list[int](), [], [f for f in range(weak.fields) if weak.rates[f] == 1]
        together = _rate(weak, evolving) if len(evolving) > 1 else None
        for field in evolving:
            rate = _rate(weak, [field])
            rate = together if rate is None else rate
            # Where all of a linear field grows at one rate, its errors keep their share.
            if rate is not None and not rate.is_nonpositive and (rate.free_symbols or not weak.linear):
                diffusion = _coefficient(weak, field, Component(field, 0, (2, 0, 0)[: weak.dimension]), [field])
                self.fields.append(field)
                exprs += [rate, diffusion]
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
        diffusivities = np.where(diffusivities > 1e-299, diffusivities, diffusivities.max())  # others spread it
        widths = (rates.any(axis=1) @ inside.weights) ** (1 / operator.weak.dimension)
        decay, growth = (
            np.sqrt(rates.max(axis=(1, 2)) / diffusivities),
            rates.max(axis=2).mean(axis=1) * abs(end - start),
        )
        if not (matters := (growth > _GROWS) & (widths * decay > _WIDE)).any():
            return None
        return Tails(self.fields, own, growth * matters, decay, float(rates[matters, 0].max()))


def _rate(weak: WeakForm, fields: list[int]) -> sympy.Expr | None:
    """The rate at which small, uniform values of the fields grow. None if others drive them, and so do their errors.

    Several fields have one only if their coefficients are numbers.
    """
    if any(weak.symbols.has_unknowns(weak.posed.exprs[field].xreplace(_zeros(weak, fields))) for field in fields):
        return None
    values = [Component(field, 0, (0,) * weak.dimension) for field in fields]
    if len(fields) == 1:
        return _coefficient(weak, fields[0], values[0], fields)
    slopes = {(row, c) for row, c, _ in weak.posed.partials}
    matrix = [[_coefficient(weak, row, c, fields) if (row, c) in slopes else S.Zero for c in values] for row in fields]
    if not all(entry.is_number and entry.is_finite for row in matrix for entry in row):
        return None
    return rounded(float(np.linalg.eigvals(np.array(matrix, dtype=float)).real.max()))


def _coefficient(weak: WeakForm, row: int, component: Component, fields: list[int]) -> sympy.Expr:
    """Of a component in the rate of a field, where the `fields` vanish; 0 if it has none there."""
    slopes, zeros = {c: expr for own, c, expr in weak.posed.partials if own == row}, _zeros(weak, fields)
    mass, slope = (slopes.get(c, S.Zero).xreplace(zeros) for c in (Component(row, 1, (0,) * weak.dimension), component))
    return S.Zero if mass == 0 or (found := -slope / mass).has(S.NaN, S.ComplexInfinity) else found


def _zeros(weak: WeakForm, fields: list[int]) -> dict[sympy.Symbol, sympy.Expr]:
    return {s: S.Zero for c, s in weak.posed.components.items() if c.field in fields or c.rate or any(c.orders)}


seeds_of = lru_cache(maxsize=16)(Seeds)
