"""Integrals along a coordinate, on solved fields, with their derivatives by the fitted parameters."""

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
_FIRST_CELLS = (2, 16)  # of each piece, in space and in time, where a solution may have many more features
_MOST_CELLS = 2048  # that are still being halved, for each point
_SHORTEST = 1e-14
_SHARE = 0.005  # of the tolerance, for one cell
_PAIRS = 2**18  # of points and nodes at a time


def summed(context: Context, stencil: Stencil, read: Read, points: np.ndarray, width: int, tol: float) -> np.ndarray:
    """(points, width): the sums, with each cell halved until it changes by much less than `tol`."""
    assert isinstance(stencil.rule, Pieces)
    (nodes, weights), count = gauss(_ORDER), stencil.rule.count * _FIRST_CELLS[stencil.moved[0][0] == context.time]

    def sums(rows: np.ndarray, starts: np.ndarray, length: float) -> tuple[np.ndarray, ...]:
        chunks = np.array_split(np.arange(len(rows)), -(-len(rows) * _ORDER * width // _PAIRS))
        at = ((points[rows[some]], starts[some, None] + length * nodes) for some in chunks if len(some))
        terms = (length * _summands(context, stencil, read, *pair, width) for pair in at)
        return tuple(
            map(np.concatenate, zip(*((weights @ t, np.abs(t[..., 0]) @ weights) for t in terms), strict=True))
        )

    totals, length = np.zeros((len(points), width)), 1 / count
    if not len(points):
        return totals
    rows, starts = np.repeat(np.arange(len(points)), count), np.tile(np.arange(count) / count, len(points))
    whole, sizes = sums(rows, starts, length)[0], np.zeros(len(points))
    while len(rows):
        rows, starts, length = np.repeat(rows, 2), (starts[:, None] + [0, length / 2]).ravel(), length / 2
        halves, own = sums(rows, starts, length)
        sizes = np.maximum(sizes, np.bincount(rows, own, len(points)))
        unsettled = np.abs(halves[::2, 0] + halves[1::2, 0] - whole[:, 0]) > _SHARE * tol * sizes[rows[::2]]
        open_ = np.repeat(unsettled & (length > _SHORTEST and unsettled.sum() <= _MOST_CELLS * len(points)), 2)
        np.add.at(totals, rows[~open_], halves[~open_])
        rows, starts, whole = rows[open_], starts[open_], halves[open_]
    return totals


def _summands(
    context: Context, stencil: Stencil, read: Read, points: np.ndarray, nodes: np.ndarray, width: int
) -> np.ndarray:
    """(points, nodes, width), for each point's own row of nodes."""
    ((axis, position),), outer = stencil.moved, np.repeat(points, nodes.shape[1], axis=0)
    mapped = read([position, stencil.weight], outer, width > 1, {node(0): nodes.ravel()})
    at, weight, inner = mapped[:, 0], mapped[:, 1], outer.copy()
    inner[:, axis] = at[:, 0]
    carried = {symbol: outer[:, axis] for symbol, _ in stencil.carried}
    values = read([stencil.operand], inner, width > 1, carried)[:, 0]
    if at[:, 1:].any():
        slope = total_derivative(stencil.operand, axis, [c.symbol for c in context.coordinates])
        values[:, 1:] += read([slope], inner, False, carried)[:, 0] * at[:, 1:]
    products = weight[:, :1] * values
    products[:, 1:] += weight[:, 1:] * values[:, :1]
    return products.reshape(*nodes.shape, width)
