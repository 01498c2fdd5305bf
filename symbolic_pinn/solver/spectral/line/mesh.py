"""Intervals whose ends may move, and the Legendre polynomials on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from symbolic_pinn.solver.spectral.space.basis import derivative_matrix, gauss

PATH_TERMS = 4  # of a cubic


def modes_at(local: np.ndarray, degree: int) -> np.ndarray:
    """(..., degree + 1) values at points of [-1, 1] of the Legendre polynomials whose mean square is 1."""
    table = np.ones((degree + 1, *local.shape))
    table[1:2] = local
    for n in range(2, degree + 1):
        np.subtract((2 - 1 / n) * local * table[n - 1], (1 - 1 / n) * table[n - 2], out=table[n])
    return table.transpose(*range(1, table.ndim), 0) * _norms(degree)


@cache
def _norms(degree: int) -> np.ndarray:
    return np.sqrt(2 * np.arange(degree + 1) + 1.0)


@cache
def derivative(degree: int, order: int) -> np.ndarray:
    """Column j holds the coefficients of a derivative of mode j, on [-1, 1]."""
    return derivative_matrix(degree, order) / _norms(degree)[:, None]


@dataclass(frozen=True, eq=False)
class LineMesh:
    """`paths` (PATH_TERMS, elements + 1) holds each edge's position as a polynomial in the time since `origin`.

    The edges at `pins`, which include both ends of the domain, neither move nor vanish. `fitted` is the time at
    which the paths' acceleration was measured.
    """

    paths: np.ndarray
    pins: np.ndarray
    origin: float = 0.0
    fitted: float = 0.0

    @classmethod
    def at_rest(cls, edges: np.ndarray, pins: np.ndarray) -> LineMesh:
        return cls(np.vstack([edges, np.zeros((PATH_TERMS - 1, len(edges)))]), pins)

    def __len__(self) -> int:
        return self.paths.shape[1] - 1

    @property
    def edges(self) -> np.ndarray:
        """At the origin of time, as are `sizes`."""
        return self.paths[0]

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.edges[1:] - self.edges[:-1]

    @cached_property
    def moves(self) -> bool:
        return bool(self.paths[1:].any())

    @cached_property
    def pinned(self) -> np.ndarray:
        """The indices of the edges at the pins."""
        return self.edges.searchsorted(self.pins)

    def _powers(self, times: np.ndarray) -> np.ndarray:
        return (times[:, None] - self.origin) ** np.arange(PATH_TERMS)

    def edges_at(self, times: np.ndarray) -> np.ndarray:
        return self._powers(times) @ self.paths

    def sizes_at(self, times: np.ndarray) -> np.ndarray:
        """They are summed from their own polynomials, so that a small one has no rounding error of its position."""
        return self._powers(times) @ (self.paths[:, 1:] - self.paths[:, :-1])

    def velocities_at(self, times: np.ndarray) -> np.ndarray:
        return self._powers(times)[:, :-1] * np.arange(1, PATH_TERMS) @ self.paths[1:]

    def with_edges(self, edges: np.ndarray) -> LineMesh:
        """Other edges, which move as the points of this mesh at their places do."""
        return replace(self, paths=np.array([edges, *(np.interp(edges, self.edges, row) for row in self.paths[1:])]))

    def transfer(self, degree: int, old: LineMesh, old_degree: int) -> Callable[[np.ndarray], np.ndarray]:
        """The L2 projection of (..., elements, fields, modes) coefficients from another mesh, at each one's origin."""
        if np.array_equal(self.edges, old.edges):
            return lambda coefficients: coefficients @ np.eye(old_degree + 1, degree + 1)
        edges, (nodes, weights) = np.union1d(self.edges, old.edges), gauss(max(degree, old_degree) + 1)
        sizes = np.diff(edges)

        def sampled(mesh: LineMesh, degree: int) -> tuple[np.ndarray, np.ndarray]:
            owners = mesh.edges.searchsorted(edges[:-1], "right") - 1
            offsets = (edges[:-1] - mesh.edges[owners])[:, None] + sizes[:, None] * (nodes + 1) / 2
            return owners, modes_at(2 * offsets / mesh.sizes[owners, None] - 1, degree)

        (owners, tests), (parents, trials) = sampled(self, degree), sampled(old, old_degree)
        matrices = trials.mT @ (tests * (weights * (sizes / self.sizes[owners])[:, None])[..., None])
        starts = edges.searchsorted(self.edges[:-1])
        return lambda coefficients: np.add.reduceat(coefficients[..., parents, :, :] @ matrices, starts, axis=-3)
