"""The difference of two states on a line, whose meshes may move apart."""

from __future__ import annotations

import numpy as np

from symbolic_pinn.solver.spectral.line.mesh import modes_at
from symbolic_pinn.solver.spectral.line.operator import LineOperator
from symbolic_pinn.solver.spectral.space.basis import gauss


def gaps_between(
    fine: LineOperator,
    coarse: LineOperator,
    times: np.ndarray,
    weights: np.ndarray,
    own: np.ndarray,
    theirs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each field's mean squared difference, and a point near which it is largest.

    Between the edges of both meshes the difference is a polynomial, however far apart their fronts lie.
    """
    at = times if fine.space.mesh.moves or coarse.space.mesh.moves else times[:1]
    edges, (nodes, rule) = [each.space.mesh.edges_at(at) for each in (fine, coarse)], gauss(fine.space.modes)
    order, rows = np.hstack(edges).argsort(axis=1, kind="stable"), np.arange(len(at))[:, None]
    union, is_fine = np.hstack(edges)[rows, order], order <= fine.space.count
    sizes = np.diff(union)[..., None]
    within = sizes * (nodes + 1) / 2

    def values(operator: LineOperator, y: np.ndarray, marks: np.ndarray, passed: np.ndarray) -> np.ndarray:
        owners = (np.cumsum(passed, axis=1)[:, :-1] - 1).clip(0, operator.space.count - 1)
        offsets = (union[:, :-1] - marks[rows, owners])[..., None] + within
        table = modes_at(2 * offsets / np.diff(marks)[rows, owners, None] - 1, operator.space.degree)
        return operator.by_element(y)[np.arange(len(times))[:, None], owners] @ table.mT

    difference = values(fine, own, edges[0], is_fine) - values(coarse, theirs, edges[1], ~is_fine)
    measure = sizes * rule * (union[:, :-1, None] + within) ** fine.space.power
    parts = np.tensordot(weights, np.vecdot(difference**2, measure[:, :, None]), 1) / measure[0].sum()
    symbols, count = fine.weak.symbols, len(fine.form.fields)
    scalars = (own[:, fine.distributed :] - theirs[:, coarse.distributed :])[:, : len(symbols.lumped)]
    squares, places = np.zeros(count), np.full((count, 1), union[0, 0])
    squares[symbols.distributed], squares[symbols.lumped] = parts.sum(axis=0), weights @ scalars**2
    places[symbols.distributed] = (union[-1, :-1, None] + sizes[-1] / 2)[parts.argmax(axis=0)]
    return squares, places
