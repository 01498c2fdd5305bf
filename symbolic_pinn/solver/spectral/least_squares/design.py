"""The features at a fixed set of points, as the linear map from weights to derivatives there."""

import numpy as np

from symbolic_pinn.solver.spectral.space.basis import GRIDDED, Basis
from symbolic_pinn.solver.spectral.space.fields import Elements

_LARGE = 20_000  # values of one derivative on one element, above which forming them anew beats storing them

Orders = tuple[int, ...]


class Design:
    """Points come sorted by element. Weights are one field's, (elements, features)."""

    def __init__(self, elements: Elements, basis: Basis, points: np.ndarray, owners: np.ndarray) -> None:
        self._owners, self._features = owners, elements.features(basis, points, owners)
        self._starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._elements, edges = owners[self._starts], [*self._starts.tolist(), len(owners)]
        self._runs = [slice(a, b) for a, b in zip(edges, edges[1:], strict=False)]
        self._large = basis.dimension <= GRIDDED and len(points) * basis.size > _LARGE * len(self._runs)
        self._stored: dict[Orders, np.ndarray] = {}

    def rows(self, orders: Orders, rows: slice = slice(None)) -> np.ndarray:
        if self._large:
            return self._features.matrix(orders, rows)
        if orders not in self._stored:
            self._stored[orders] = self._features.matrix(orders)
        return self._stored[orders][rows]

    def values(self, orders: Orders, weights: np.ndarray) -> np.ndarray:
        pairs = zip(self._runs, self._elements, strict=True)
        if self._large:
            return np.concatenate([self._features.combine(orders, run, weights[p, :, None])[:, 0] for run, p in pairs])
        matrix = self.rows(orders)
        if len(self._runs) == 1:
            return matrix @ weights[self._elements[0]]
        if matrix.size > 2000 * len(self._runs):
            return np.concatenate([matrix[run] @ weights[element] for run, element in pairs])
        return np.vecdot(matrix, weights[self._owners])

    def add_transposed(self, orders: Orders, values: np.ndarray, total: np.ndarray) -> None:
        if self._large:
            total[self._elements] += [self._features.spread(orders, run, values[run]) for run in self._runs]
        elif (matrix := self.rows(orders)).size > 1000 * len(self._runs):
            total[self._elements] += [values[run] @ matrix[run] for run in self._runs]
        else:
            total[self._elements] += np.add.reduceat(values[:, None] * matrix, self._starts)
