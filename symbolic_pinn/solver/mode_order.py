"""Modes on a network, whose loss vanishes for any eigenpairs: a start near the lowest, and a check that they are.

The n-th mode of a self-adjoint equation of second order changes sign n - 1 times along a line, and in any dimension
only the first keeps its sign.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.ir.orthogonality import mode_axis, orthogonality_weight
from symbolic_pinn.solver.evaluation import evaluate
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.algebra import apply, rounded
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.families.points import groups
from symbolic_pinn.symbolic.model import Model, Place, Quantity

_SAMPLES = 400  # for each mode, and each sign change that it may have
_NOISE = 0.03  # of its peak: where a mode is smaller, its sign does not count


def with_mode_guesses(model: Model) -> Model:
    """The model with a sine of the right number of zeros as the guess of a single field on a line."""
    axis = mode_axis(model)
    if axis is None or len(model.space) != 1 or len(model.fields) != 1 or model.fields[0].guess is not None:
        return model
    line = model.coordinates[model.space[0]]
    length = line.high - line.low
    phase = model.coordinates[axis].symbol * rounded(np.pi / length) * (line.symbol - rounded(line.low))
    guess = rounded((2 / length) ** 0.5) * apply(sympy.sin, phase)
    return replace(model, fields=(replace(model.fields[0], guess=guess),))


def with_order_checked(model: Model, outcome: SolveResult) -> SolveResult:
    """The outcome, converged only if each mode is shown to be the one that its number asks for."""
    doubt = _doubt(model, outcome) if outcome.converged else ""
    return replace(outcome, converged=False, message=f"not converged: {doubt}") if doubt else outcome


def _doubt(model: Model, outcome: SolveResult) -> str:
    axis, still = mode_axis(model), (0,) * len(model.coordinates)
    highest = 1 if axis is None else int(max(model.coordinates[axis].values))
    line = len(model.space) == 1 and not model.coordinates[model.space[0]].periodic
    order = max(sum(jet.orders) for term in model.equations for jet in jets(term.residual))
    if order != 2 or orthogonality_weight(model) is None or not (line or highest == 1):
        return 'the network found modes, but cannot show that none lower was skipped. method="spectral" can.'
    members = int(np.prod([len(model.coordinates[a].values) for a in model.parameters]))
    points = places.sample(model, Place(), _SAMPLES * members * highest, np.random.default_rng(0)).points
    points = points[np.argsort(points[:, model.space[0]])]
    field = Quantity((Jet(0, still).symbol,), (), False, tuple(range(len(still))), model.integrals, model.functions)
    values = evaluate(model, outcome, field, points)[:, 0]
    member = np.unique(points[:, list(model.parameters)], axis=0, return_inverse=True)[1].ravel()
    for _, rows in groups(member):
        own, wanted = values[rows], 1 if axis is None else int(points[rows[0], axis])
        if np.count_nonzero(np.diff(own[np.abs(own) > _NOISE * np.abs(own).max()] > 0)) != wanted - 1:
            return f"for mode {wanted} the network found another mode. A `guess` line can choose it."
    return ""
