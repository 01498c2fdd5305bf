"""Any likelihood on a solver that fits fields by least squares: iteratively reweighted least squares (Green, 1984).

The result is the maximum of the likelihood, or of the quasi-likelihood where the noise follows the fields.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.inverse.predictions import Predictor
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveOptions, SolveResult

_ROUNDS = 12
_STEADY = 0.03  # the root mean square of the relative change in the readings' noises, at which they have settled


def solve_reweighted(
    form: Form, request: SolveOptions, solve: Callable[[Form, SolveOptions], SolveResult]
) -> SolveResult:
    """`solve` is given forms whose readings all have Gaussian noise that is stated or has one level."""
    observations = [each for each in form.observations if each.role != "condition"]
    if not any(each.noise for each in observations):
        return solve(form, request)
    read, start = Predictor(observations, request.tol), request.start
    sigmas = [each.sigma for each in observations]
    for _ in range(_ROUNDS):
        plain = {each: replace(each, noise=None, sigma=sigma) for each, sigma in zip(observations, sigmas, strict=True)}
        blocks = (replace(b, observation=plain[b.observation]) if b.observation in plain else b for b in form.blocks)
        result, found = _with_noise(
            form, solve(replace(form, blocks=tuple(blocks)), replace(request, start=start)), read
        )
        request.offer(result)
        pairs = [(old, new) for each, old, new in zip(observations, sigmas, found, strict=True) if each.noise]
        steady = all(old is not None and np.sqrt(np.mean(np.log(new / old) ** 2)) < _STEADY for old, new in pairs)
        if steady or request.expired or result.interrupted:
            break
        sigmas, start = (
            [new if each.noise else each.sigma for each, new in zip(observations, found, strict=True)],
            result,
        )
    if result.converged and not steady:
        return replace(result, converged=False, message="not converged: the weights of the readings had not settled.")
    return result


def _with_noise(form: Form, result: SolveResult, read: Predictor) -> tuple[SolveResult, list[np.ndarray]]:
    """The result with the unknowns of the noise fitted at its fields, and each reading's working noise."""
    layout, fit, observations = result.layout, result.fit, read.observations
    setting = ParameterValues(form, layout, result.parameters)
    exprs = [
        expr
        for block in form.blocks
        if not (block.observation and block.observation.role == "prior")
        for expr in block.residuals
    ]
    used = {symbol.name for expr in (*exprs, *form.expressions) for symbol in expr.free_symbols}
    free = np.zeros(layout.size, dtype=bool)
    free[: len(layout.names)] = [name.partition("(")[0] not in used for name in layout.names]

    def predict(p: np.ndarray, rough: bool) -> inference.Prediction:
        return read.of(result.fields, setting.at(p))

    absorbed = max(fit.complexity - layout.flat.sum() - len(fit.noise), 0.0) if fit and not layout.bases else 0.0
    found, sigmas = inference.fit_noise(predict, layout, observations, result.parameters, free, read.tol, absorbed)
    kept = [note for note in (fit.notes if fit else ()) if "leave the fields open" in note]
    found = replace(found, settled=fit.settled if fit else False, notes=[*found.notes, *kept])
    return replace(result, parameters=found.parameters, fit=found), sigmas
