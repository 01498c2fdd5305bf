"""How far the fields pass an obstacle between the points at which the penalty holds them."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.space import Space
from symbolic_pinn.solver.spectral.galerkin.tables import BasisTable
from symbolic_pinn.solver.spectral.space.collocation import CollocationPoints
from symbolic_pinn.symbolic import places

_GRID = {1: 15, 2: 7, 3: 5}  # points along each axis of one round of the search, by the dimension
_ROUNDS = 2
_REACH = 2.0  # of the first round, in an element's size over its degree


def least_gaps(space: Space, gap_at: Callable[[BasisTable], np.ndarray]) -> np.ndarray:
    """Each element's least gap, by a search on ever finer grids about its closest Gauss point."""
    elements, model, count = space.elements, space.geometry.model, _GRID[space.basis.dimension]
    offsets = np.array(list(itertools.product(np.linspace(-1, 1, count), repeat=space.basis.dimension)))
    gaps, points = _least(space.inside, gap_at(space.inside), space.count)
    low, high = elements.mesh.lows[elements.cell, None], elements.mesh.highs[elements.cell, None]
    reach, owners = (high - low) * _REACH / space.degree, np.repeat(np.arange(space.count), len(offsets))
    for _ in range(_ROUNDS):
        tried = np.clip(points[:, None] + reach * offsets, low, high).reshape(len(owners), -1)
        if (cut := elements.cut[owners]).any():
            stray = ~places.contains(model, tried[cut], 0.0)
            stray |= places.region_of(model, tried[cut]) != elements.region[owners[cut]]
            tried[np.flatnonzero(cut)[stray]] = points[owners[cut][stray]]
        table = space.table(CollocationPoints(tried, owners, np.ones(len(owners)), np.zeros_like(tried), owners))
        (gaps, points), reach = _least(table, gap_at(table), space.count), reach * 2 / (count - 1)
    return gaps


def _least(table: BasisTable, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The least value in each element, and its point."""
    order = np.lexsort((values, table.elements))
    rows = order[np.searchsorted(table.elements[order], np.arange(count))]
    return values[rows], table.points[rows]
