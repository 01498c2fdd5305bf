"""The features of one cell: products of Legendre polynomials, orthonormal on [-1, 1] along each axis."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.polynomial import legendre

GRIDDED = 4  # the most dimensions in which points form a full grid


@cache
def derivative_matrix(degree: int, order: int) -> np.ndarray:
    """Column j holds the Legendre series of the derivative of the j-th orthonormal polynomial."""
    series = legendre.legder(np.diag(np.sqrt(2 * np.arange(degree + 1) + 1.0)), order)
    return np.vstack([series, np.zeros((degree + 1 - len(series), degree + 1))])


def _vander(x: np.ndarray, degree: int) -> np.ndarray:
    table = np.empty((degree + 1, *x.shape))
    table[0] = 1
    table[1:2] = x
    for n in range(2, degree + 1):
        np.multiply(table[n - 1], x, out=table[n])
        table[n] *= (2 * n - 1) / n
        table[n] -= (n - 1) / n * table[n - 2]
    return table


def _modes(degrees: Sequence[int], power: int) -> np.ndarray:
    """Multi-indices in a ball. The Euclidean one resolves every direction alike (Trefethen, 2017)."""
    modes, reach = np.zeros((1, 0), dtype=int), np.zeros(1)
    for degree in degrees:
        grown = reach[:, None] + (np.arange(degree + 1) / (degree + (0.5 if power == 2 else 0.01))) ** power
        old, new = np.nonzero(grown <= 1)
        modes, reach = np.column_stack([modes[old], new]), grown[old, new]
    return modes


class Basis:
    """`modes[i]` holds the degree of feature i along each axis; feature 0 is the constant."""

    def __init__(self, degrees: tuple[int, ...], modes: np.ndarray | None = None, points: int = 0) -> None:
        self._points = points
        self.degrees, self.dimension = degrees, len(degrees)
        self._power = 2 if self.dimension <= GRIDDED else 1
        self.modes = _modes(degrees, self._power) if modes is None else modes
        self.size = len(self.modes)
        self.roughness = 1.0 + (self.modes**2).sum(axis=1)
        reach = ((self.modes / np.maximum(degrees, 1)) ** self._power).sum(axis=1) ** (1 / self._power)
        depth = (1 - reach) * min(degrees)
        self.shell = depth < 1.5
        self.inner_shell = ~self.shell & (depth < 3.5)
        self._columns: dict[tuple[int, int], np.ndarray] = {}
        self._rules: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}

    def raised(self, step: int) -> "Basis":
        return basis_of(tuple(degree + step for degree in self.degrees))

    def richer(self) -> "Basis":
        """Two degrees more, since a symmetric field may lack every other one; one where that would cost too much."""
        return self.raised(2 if self.dimension <= 3 else 1)

    def positions(self, other: "Basis") -> np.ndarray:
        """Where the features of a poorer basis stand in this one."""
        keys = (np.ravel_multi_index(basis.modes.T, np.add(self.degrees, 1)) for basis in (self, other))
        return np.searchsorted(*keys)

    def order(self, axis: int) -> int:
        """Collocation points along an axis."""
        return self._points or self.degrees[axis] + (2 if self.dimension <= 2 else 1)

    def rule(self, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Points in [-1, 1] along `axes` and 0 along the others, with weights that sum to 1."""
        if axes not in self._rules:
            free, weights = self._gauss(axes) if len(axes) <= 2 or self.dimension <= GRIDDED else self._scattered(axes)
            points = np.zeros((len(weights), self.dimension))
            points[:, list(axes)] = free
            self._rules[axes] = points, weights / weights.sum()
        return self._rules[axes]

    def _gauss(self, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        points, weights = np.zeros((1, 0)), np.ones(1)
        for axis in axes:
            x, w = gauss(self.order(axis))
            points = np.column_stack([np.repeat(points, len(x), axis=0), np.tile(x, len(points))])
            weights = np.outer(weights, w).ravel()
        return points, weights

    def _scattered(self, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """A full grid outgrows the features in many dimensions, so keep a share of it, drawn by a fixed seed."""
        count = (
            int(
                (2 if len(axes) == self.dimension else 1.15) * len(_modes([self.degrees[a] for a in axes], self._power))
            )
            + 10
        )
        rng = np.random.default_rng(len(axes))
        columns = [np.resize(gauss(self.order(axis) + 1)[0], count) for axis in axes]
        return np.column_stack([rng.permutation(column) for column in columns]), np.ones(count)

    def unisolvent(self, local: np.ndarray, weights: np.ndarray, flat: int) -> tuple[np.ndarray, np.ndarray]:
        """The fewest of some points on a face that fix a polynomial on it, by pivoted QR, and their new weights."""
        from scipy.linalg import qr

        values = BasisValues(self, local, np.ones_like(local)).matrix((0,) * self.dimension)[
            :, self.modes[:, flat] == 0
        ]
        if len(values) <= values.shape[1]:
            return np.arange(len(values)), weights
        root = np.sqrt(weights)
        orthonormal = np.linalg.qr(values * root[:, None])[0]
        kept = np.sort(qr((orthonormal / np.sqrt(root)[:, None]).T, mode="r", pivoting=True)[1][: values.shape[1]])
        exact = np.linalg.lstsq((orthonormal[kept] / root[kept, None]).T, root @ orthonormal)[0]
        return kept, np.maximum(exact, 0.05 * weights.sum() / len(kept))

    @cached_property
    def projector(self) -> np.ndarray:
        """(points, features): from values at the points of the full rule to the features' weights."""
        points, weights = self.rule(tuple(range(self.dimension)))
        values = BasisValues(self, points, np.ones_like(points)).matrix((0,) * self.dimension)
        if self.dimension <= GRIDDED:
            return values * weights[:, None]
        return np.linalg.solve(values.T @ values, values.T).T

    def columns(self, axis: int, order: int) -> np.ndarray:
        if (axis, order) not in self._columns:
            self._columns[axis, order] = derivative_matrix(self.degrees[axis], order)[:, self.modes[:, axis]].copy()
        return self._columns[axis, order]


@lru_cache(maxsize=64)
def basis_of(degrees: tuple[int, ...]) -> Basis:
    return Basis(degrees)


@cache
def gauss(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points on [-1, 1], with weights that sum to 1."""
    points, weights = legendre.leggauss(order)
    return points, weights / 2


class BasisValues:
    """A basis at points given in their cells' own coordinates. `stretch` is d(local)/d(physical) for each point."""

    def __init__(self, basis: Basis, local: np.ndarray, stretch: np.ndarray) -> None:
        self.basis, self.stretch = basis, stretch
        self._table = _vander(local.T, max(basis.degrees))

    def _along(self, axis: int, order: int, rows: slice) -> np.ndarray:
        table = self._table[: self.basis.degrees[axis] + 1, axis, rows]
        return (table * self.stretch[rows, axis] ** order if order else table).T

    def matrix(self, orders: Sequence[int], rows: slice = slice(None)) -> np.ndarray:
        """(points, features) values of one derivative."""
        result = self._along(0, orders[0], rows) @ self.basis.columns(0, orders[0])
        for axis in range(1, len(orders)):
            result *= self._along(axis, orders[axis], rows) @ self.basis.columns(axis, orders[axis])
        return result

    def _plain(self, axis: int, order: int, rows: slice) -> np.ndarray:
        return self._along(axis, order, rows) @ derivative_matrix(self.basis.degrees[axis], order)

    def _others(self, orders: Sequence[int], rows: slice) -> np.ndarray:
        """The products of the polynomials along all axes but the first."""
        result = self._plain(1, orders[1], rows)
        for axis in range(2, len(orders)):
            result = (result[:, :, None] * self._plain(axis, orders[axis], rows)[:, None]).reshape(len(result), -1)
        return result

    def combine(self, orders: Sequence[int], rows: slice, weights: np.ndarray) -> np.ndarray:
        """`matrix(orders, rows) @ weights`, one axis at a time where that saves forming the matrix."""
        basis = self.basis
        if not 2 <= basis.dimension <= GRIDDED or weights.shape[1] > max(4, basis.size // 25):
            return self.matrix(orders, rows) @ weights
        grid = np.zeros((weights.shape[1], *np.add(basis.degrees, 1)))
        grid[:, *basis.modes.T] = weights.T
        partial = self._plain(0, orders[0], rows) @ grid.reshape(*grid.shape[:2], -1)
        return np.vecdot(partial, self._others(orders, rows)).T

    def spread(self, orders: Sequence[int], rows: slice, values: np.ndarray) -> np.ndarray:
        """`values @ matrix(orders, rows)`, likewise."""
        if not 2 <= self.basis.dimension <= GRIDDED:
            return values @ self.matrix(orders, rows)
        grid = (self._plain(0, orders[0], rows).T * values) @ self._others(orders, rows)
        return grid.reshape(np.add(self.basis.degrees, 1))[*self.basis.modes.T]
