"""Tables of several arguments on arrays, as tensor-product splines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic.expr.program import Function
from symbolic_pinn.symbolic.model import Table


def grid_function(table: Table) -> Function:
    """function(orders, *arguments). Along each line of the grid it is the table of one argument with those rows."""
    if table.kind == "step":
        return lambda orders, *arguments: _steps(table, arguments) * (not any(orders))
    from scipy.interpolate import NdBSpline  # slow to import

    degree, coefficients = 1 if table.kind == "linear" else 3, table.values
    if degree == 3:
        coefficients = _hermite(table)
    knots = tuple(np.pad(np.repeat(k, (degree + 1) // 2), (degree + 1) // 2, "edge") for k in table.grid)
    spline = NdBSpline(knots, coefficients, degree)
    low, high = np.array([(k[0], k[-1]) for k in table.grid]).T

    def function(orders: Sequence[int], *arguments: Any) -> np.ndarray:
        points = np.stack(np.broadcast_arrays(*arguments), axis=-1).astype(float)
        inside = np.clip(points, low, high)
        held = ((abs(points - inside) > ROUND_OFF * (high - low)) & (np.array(orders) > 0)).any(axis=-1)
        if max(orders) > degree:
            return np.zeros(held.shape)
        return np.where(held, 0.0, spline(inside.reshape(-1, len(low)), nu=orders).reshape(held.shape))

    return function


def _steps(table: Table, arguments: Sequence[Any]) -> np.ndarray:
    rows = (np.maximum(k.searchsorted(x, side="right") - 1, 0) for k, x in zip(table.grid, arguments, strict=True))
    return table.values[tuple(rows)]


def _hermite(table: Table) -> np.ndarray:
    """The coefficients, on double knots, of the cubic Hermite spline with Fritsch and Butland's monotone slopes."""
    from scipy.interpolate import PchipInterpolator

    jets = table.values
    for axis, knots in enumerate(table.grid):  # a value and a slope at each knot, in turn
        slopes = PchipInterpolator(knots, jets, axis=axis)(knots, nu=1)
        jets = np.stack([jets, slopes], axis=axis + 1).reshape(*jets.shape[:axis], -1, *jets.shape[axis + 1 :])
    for axis, knots in enumerate(table.grid):
        pairs = np.moveaxis(jets, axis, -1)
        values, slopes, thirds = pairs[..., ::2], pairs[..., 1::2], np.pad(np.diff(knots) / 3, 1)
        around = np.stack([values - thirds[:-1] * slopes, values + thirds[1:] * slopes], axis=-1)
        jets = np.moveaxis(around.reshape(pairs.shape), -1, axis)
    return np.ascontiguousarray(jets)
