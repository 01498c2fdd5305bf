"""Finds which part of which equation went non-finite, and where."""

from collections.abc import Sequence

import numpy as np
import sympy

from symbolic_pinn.errors import NonFiniteError, Span
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, Values
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.checks.missing import location
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.model import Context


class Undefined(NonFiniteError):
    """`certain` marks a part that is undefined whatever the fields and unknowns are."""

    certain = False


def point_text(model: Context, point: np.ndarray) -> str:
    return location(model, point, [axis for axis in range(len(point)) if axis not in model.parameters])


def undefined_in(
    kernel: Kernel, setting: ParameterValues, bound: Values, values: np.ndarray, spans: Sequence[Span | None] = ()
) -> Undefined | None:
    """The error for the first of a kernel's (expressions, points) values that is not finite, if there is one."""
    if np.isfinite(values).all():
        return None
    model, (row, point) = setting.model, np.argwhere(~np.isfinite(values))[0]
    node = kernel.culprit(setting, bound, row, point)
    own = all(jet.field < len(model.fields) for jet in jets_in(node)) and isinstance(node, sympy.Expr)
    place = np.array([np.broadcast_to(bound[c.symbol], values.shape[1])[point] for c in model.coordinates])
    certain = node.free_symbols <= {c.symbol for c in model.coordinates}
    error = Undefined(
        f"{printing.text(model, node) if own else 'a term'} is not finite at {point_text(model, place)}",
        spans[row] if row < len(spans) else None,
        "keep the domain to where it is defined"
        if certain
        else "add a `guess` line with values at which it is defined",
    )
    error.certain = certain
    return error
