"""Conditions on the unknowns alone, such as k(0) = 1 or `a = a0 on boundary`, as readings with next to no noise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.evaluation import Reader
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.space.fields import SpectralFields
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Observation

_POINTS = 1000  # several for each coefficient of the largest expansion, so that it cannot stray between them
_NOISE = 0.1  # of the tolerance


def conditions_as_readings(form: Form, setting: ParameterValues, tol: float) -> Form:
    readings = []
    for block, residual, points, _, size in _sampled(form, setting, seed=0):
        zeros, label = np.zeros(len(points)), f"the condition on line {block.span.line if block.span else 0}"
        sigma = zeros + _NOISE * tol * size
        observation = Observation(residual, label, points, zeros, sigma, span=block.span, role="condition")
        readings.append(Block("data", (residual,), span=block.span, observation=observation))
    return replace(form, blocks=(*(block for block in form.blocks if block.kind != "constraint"), *readings))


def with_conditions_checked(form: Form, result: SolveResult, tol: float) -> SolveResult:
    """The result, which has not converged if a condition on the unknowns fails at fresh points."""
    if not (result.converged and form.of_kind("constraint")):
        return result
    start, fitted = (ParameterValues(form, result.layout, p) for p in (result.layout.start(), result.parameters))
    for (block, _, _, values, size), (*_, first) in zip(
        _sampled(form, fitted, 1), _sampled(form, start, 1), strict=True
    ):
        if (miss := float(np.sqrt(np.mean(values**2))) / max(size, first)) > 3 * tol:
            message = (
                f"not converged: the condition on line {block.span.line if block.span else 0} is missed by {miss:.1e}. "
                "It contradicts another, or is too rough for an unknown function: build it into the text, "
                "as in `a = a0 + x*(1 - x)*b` with `b` unknown."
            )
            return replace(result, converged=False, message=message)
    return result


def _sampled(
    form: Form, setting: ParameterValues, seed: int
) -> list[tuple[Block, sympy.Expr, np.ndarray, np.ndarray, float]]:
    """Each scalar condition with points of its place, its values there, and the size of its largest term."""
    found = []
    for block in form.of_kind("constraint"):
        for residual in block.residuals:
            varies = any(c.symbol in residual.free_symbols for c in form.coordinates)
            points = places.sample(form, block.place, _POINTS if varies else 1, np.random.default_rng(seed)).points
            points = np.unique(points, axis=0)
            terms = Reader(SpectralFields(form, []), setting, 1e-6).read(sympy.Add.make_args(residual), points, False)
            found.append((block, residual, points, terms.sum(axis=(1, 2)), float(abs(terms).max() or 1.0)))
    return found
