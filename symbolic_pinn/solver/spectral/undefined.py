"""Finds which part of which equation went non-finite, and where."""

import numpy as np
import sympy

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.assembly import Assembly
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.checks.missing import location
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.model import Context


class Undefined(NonFiniteError):
    """`certain` marks a part that is undefined whatever the fields and unknowns are."""

    certain = False


def point_text(model: Context, point: np.ndarray) -> str:
    return location(model, point, range(len(point)))


def diagnose(system: Assembly, weights: np.ndarray, setting: ParameterValues) -> Undefined:
    model = setting.model
    for site in system.sites:
        bound = site.bound(weights, setting)
        bad = np.argwhere(~np.isfinite(site.kernel.values(setting, bound, site.count)))
        if not len(bad):
            continue
        row, point = bad[0]
        node = site.kernel.culprit(setting, bound, row, point)
        certain = node.free_symbols <= {c.symbol for c in model.coordinates}
        own = all(jet.field < len(model.fields) for jet in jets_in(node)) and isinstance(node, sympy.Expr)
        part, place = printing.text(model, node) if own else "a term", point_text(model, site.nodes.points[point])
        error = Undefined(
            f"{part} is not finite at {place}",
            site.block.spans[row] if site.block.spans else None,
            "keep the domain to where it is defined"
            if certain
            else "add a `guess` line with values at which it is defined",
        )
        error.certain = certain
        return error
    return Undefined("the fields grew past the range of floating-point numbers")
