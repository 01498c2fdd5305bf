"""Products of Legendre polynomials over a whole box, evaluated by sum factorisation (Orszag, 1980)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from symbolic_pinn.solver.spectral.galerkin.geometry import BOUNDARY, INNER, Geometry
from symbolic_pinn.solver.spectral.galerkin.integrand import Orders
from symbolic_pinn.solver.spectral.galerkin.space import Space
from symbolic_pinn.solver.spectral.space.basis import Basis, derivative_matrix, gauss
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.solver.spectral.space.solution import Partition

_STRIDES = 10  # bands of modes, so that a high degree is judged and enriched in proportion


def along_axes(array: np.ndarray, matrices: Sequence[np.ndarray | None]) -> np.ndarray:
    """A (states, n1, n2, ...) array with each (m, n) matrix applied along its axis; None leaves an axis alone."""
    for axis, matrix in enumerate(matrices, 1):
        if matrix is None:
            continue
        shape = (*array.shape[:axis], len(matrix), *array.shape[axis + 1 :])
        if axis == array.ndim - 1:
            array = (array.reshape(-1, matrix.shape[1]) @ matrix.T).reshape(shape)
        else:
            array = (matrix @ array.reshape(-1, matrix.shape[1], int(np.prod(array.shape[axis + 1 :])))).reshape(shape)
    return array


class GridTable:
    """Tensor grids in one element, with the interface of a `BasisTable`.

    Each grid has, for each axis, local positions and their weights; one of a single position lies on a face.
    """

    def __init__(
        self, low: np.ndarray, high: np.ndarray, degree: int, grids: Sequence[Sequence[tuple[np.ndarray, np.ndarray]]]
    ) -> None:
        norms, points, weights, normals = np.sqrt(2 * np.arange(degree + 1) + 1.0), [], [], []
        self._shape = (degree + 1,) * len(low)
        self._grids = [[legendre.legvander(x, degree) * norms for x, _ in grid] for grid in grids]
        for grid in grids:
            local = np.stack(np.meshgrid(*(x for x, _ in grid), indexing="ij"), axis=-1).reshape(-1, len(low))
            flat = np.array([len(x) == 1 for x, _ in grid])
            points.append(np.where(local == 1, high, low + (local + 1) / 2 * (high - low)))
            weights.append(reduce(np.outer, (w for _, w in grid)).ravel() * (high - low)[~flat].prod())
            normals.append(local * flat)
        self.points, self.weights, self.normals = map(np.concatenate, (points, weights, normals))
        self.size, self.elements = len(self.points), np.zeros(len(self.points), dtype=int)

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        parts = []
        for grid in self._grids:
            array = along_axes(coefficients.reshape(-1, *self._shape), [m if len(m) == 1 else None for m in grid])
            parts.append(along_axes(array, [m if len(m) > 1 else None for m in grid]).reshape(len(array), -1))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def tested(self, weighted: np.ndarray) -> np.ndarray:
        parts = weighted.reshape(len(weighted), len(self._grids), -1)
        if len(self._grids) == 1:
            array = parts.reshape(-1, *map(len, self._grids[0]))
            return along_axes(array, [matrix.T for matrix in self._grids[0]]).reshape(len(weighted), 1, -1)
        total = np.zeros((len(weighted), *self._shape))
        for axis, (lower, upper) in enumerate(zip(self._grids[::2], self._grids[1::2], strict=True)):
            both = parts[:, 2 * axis : 2 * axis + 2].reshape(-1, 2, *(len(m) for m in lower if len(m) > 1))
            both = along_axes(np.moveaxis(both, 1, 1 + axis), [m.T if len(m) > 1 else None for m in lower])
            total += along_axes(
                both, [np.vstack([a, b]).T if len(a) == 1 else None for a, b in zip(lower, upper, strict=True)]
            )
        return total.reshape(len(weighted), 1, -1)


class TensorSpace(Space):
    """All products up to `degree` along each axis, with `points` Gauss points along each."""

    inside: Any
    traces: Any

    def __init__(self, geometry: Geometry, degree: int, points: int) -> None:
        domain, dimension = geometry.model, geometry.dimension
        self.geometry, self.elements, self.loads = geometry, geometry.elements(Mesh(domain.low, domain.high)), []
        self.shape = (degree + 1,) * dimension
        modes = np.indices(self.shape).reshape(dimension, -1).T
        self.basis, self.partition = Basis((degree,) * dimension, modes, points), Partition(self.elements, modes)
        self.count, self.modes, self.degree, self.degrees = 1, len(modes), degree, np.array([degree])
        self.mode_degrees, self.stride = modes.max(axis=1), max(1, round(degree / _STRIDES))
        self.stretch, self.volumes = 2 / (domain.high - domain.low)[None], (domain.high - domain.low).prod()[None]
        self.cut, rule = np.zeros(0, dtype=int), gauss(points)
        self.inside = GridTable(domain.low, domain.high, degree, [[rule] * dimension])
        faces = [
            [(np.array([end]), np.ones(1)) if other == axis else rule for other in range(dimension)]
            for axis in range(dimension)
            for end in (-1.0, 1.0)
        ]
        self.traces = GridTable(domain.low, domain.high, degree, faces)
        index = np.arange(self.traces.size).reshape(dimension, 2, -1)
        periodic = np.array([coordinate.periodic for coordinate in domain.coordinates])[:, None, None]
        self.opposite = np.where(periodic, index[:, ::-1], index).ravel()
        self.kind = np.broadcast_to(np.where(periodic, INNER, BOUNDARY), index.shape).ravel()
        self.side, self.loaded = np.ones(index.size), np.zeros((0, index.size), dtype=bool)

    def differentiated(self, coefficients: np.ndarray, orders: Orders, transposed: bool = False) -> np.ndarray:
        if not any(orders):
            return coefficients
        norms = np.sqrt(2 * np.arange(self.degree + 1) + 1.0)[:, None]
        matrices = [
            derivative_matrix(self.degree, n) * (s**n / norms) if n else None
            for n, s in zip(orders, self.stretch[0], strict=True)
        ]
        matrices = [matrix.T if transposed and matrix is not None else matrix for matrix in matrices]
        return along_axes(coefficients.reshape(-1, *self.shape), matrices).reshape(coefficients.shape)

    def transfer_from(self, other: Space) -> Callable[[np.ndarray], np.ndarray]:
        positions = np.ravel_multi_index(tuple(other.basis.modes.T), self.shape)

        def transfer(coefficients: np.ndarray) -> np.ndarray:
            result = np.zeros((*coefficients.shape[:-1], self.modes))
            result[..., positions] = coefficients
            return result

        return transfer
