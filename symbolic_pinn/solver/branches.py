"""Notes on a solution of a nonlinear boundary-value problem that is probably not the one that was wanted."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import sympy

from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.model import Model, Place
from symbolic_pinn.symbolic.scaling.scales import estimate

_POINTS = 400
_FLAT = 1e-5  # of a field's expected scale
_OUTER, _LARGE = 0.25, 0.2  # the share of an interval at each end, and of the peak that counts as reaching it

Read = Callable[[Sequence[sympy.Expr], np.ndarray], np.ndarray]


def branch_notes(model: Model, read: Read) -> list[str]:
    """`read(exprs, points)` gives the solution's (points, exprs) values."""
    if model.observations or model.spectrum or model.parameters or model.mapped or not _may_branch(model):
        return []
    points = places.sample(model, Place(), _POINTS, np.random.default_rng(0)).points
    points = points[np.argsort(points[:, 0])]
    values = read([Jet(field, (0,) * points.shape[1]).symbol for field in range(len(model.fields))], points)
    choose = "a nonlinear problem may have others, which a `guess` line looks for"
    peaks = abs(values).max(axis=0)
    if (np.ptp(values, axis=0) <= _FLAT * estimate(model).field_scale).all():
        levels = ", ".join(
            f"{f.name} = {round(v, 9) + 0.0:.6g}" for f, v in zip(model.fields, values.mean(0), strict=True)
        )
        return [f"this is the trivial, constant solution {levels}; {choose}"]
    if model.unknowns and points.shape[1] == 1:
        count = int(_OUTER * len(points))
        for field, column, peak in zip(model.fields, values.T, peaks, strict=True):
            if any(min(end.max(), -end.min()) > _LARGE * peak for end in (column[:count], column[-count:])):
                state = "an excited or unbound state, which depends on where that end is"
                return [f"{field.name} oscillates out to an end of the interval, so it may be {state}; {choose}"]
    return []


def _may_branch(model: Model) -> bool:
    """Whether the equations are nonlinear in the fields and unknowns, and not those of an initial-value problem."""
    if model.time is not None and (len(model.coordinates) > 1 or len({t.place.pinned for t in model.conditions}) < 2):
        return False
    unknowns = {unknown.symbol for unknown in model.unknowns}
    exprs = [term.residual for term in (*model.equations, *model.conditions)]
    slopes = (partial_derivative(expr, jet.symbol) for expr in exprs for jet in jets_in(expr))
    return any(jets_in(slope) or slope.free_symbols & unknowns for slope in slopes)
