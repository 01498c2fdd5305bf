"""Integrals along a coordinate of space, on solved fields, with their derivatives by the fitted parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import sympy

from symbolic_pinn.geometry.samples import gauss
from symbolic_pinn.ir.kernels import Pieces
from symbolic_pinn.ir.stencils import Stencil, node
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.model import Context

# (expressions, points, slopes, values of further symbols) -> (points, expressions, 1 + parameters)
Read = Callable[[Sequence[sympy.Expr], np.ndarray, bool, Mapping[sympy.Symbol, np.ndarray]], np.ndarray]

_ORDER = 12
_MOST_CELLS = 512  # of each piece
_PAIRS = 2**18  # of points and nodes at a time


def summed(context: Context, stencil: Stencil, read: Read, points: np.ndarray, width: int, tol: float) -> np.ndarray:
    """(points, width): the sums, with the rule's cells halved until they change by much less than `tol`."""
    assert isinstance(stencil.rule, Pieces)
    totals, rows, cells = np.zeros((len(points), width)), np.arange(len(points)), 1
    while len(rows) and cells <= _MOST_CELLS:
        count, (nodes, weights) = cells * stencil.rule.count, gauss(_ORDER)
        nodes, weights = ((np.arange(count)[:, None] + nodes) / count).ravel(), np.tile(weights / count, count)
        chunks = np.array_split(rows, -(-len(rows) * len(nodes) * width // _PAIRS))
        terms = (_summands(context, stencil, read, points[some], nodes, width) for some in chunks if len(some))
        finer, sizes = map(
            np.concatenate, zip(*((weights @ t, np.abs(t[..., 0]) @ weights) for t in terms), strict=True)
        )
        unsettled = np.abs(finer[:, 0] - totals[rows, 0]) > 0.02 * tol * sizes
        totals[rows] = finer
        rows, cells = rows[unsettled] if cells > 2 else rows, 2 * cells
    return totals


def _summands(
    context: Context, stencil: Stencil, read: Read, points: np.ndarray, nodes: np.ndarray, width: int
) -> np.ndarray:
    """(points, nodes, width)."""
    ((axis, position),), outer = stencil.moved, np.repeat(points, len(nodes), axis=0)
    mapped = read([position, stencil.weight], outer, width > 1, {node(0): np.tile(nodes, len(points))})
    at, weight, inner = mapped[:, 0], mapped[:, 1], outer.copy()
    inner[:, axis] = at[:, 0]
    carried = {symbol: outer[:, axis] for symbol, _ in stencil.carried}
    values = read([stencil.operand], inner, width > 1, carried)[:, 0]
    if at[:, 1:].any():
        slope = total_derivative(stencil.operand, axis, [c.symbol for c in context.coordinates])
        values[:, 1:] += read([slope], inner, False, carried)[:, 0] * at[:, 1:]
    products = weight[:, :1] * values
    products[:, 1:] += weight[:, 1:] * values[:, :1]
    return products.reshape(len(points), len(nodes), width)
