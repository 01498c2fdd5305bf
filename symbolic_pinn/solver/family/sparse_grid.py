"""Interpolation on a box of parameters, by Smolyak's (1963) combination of nested Chebyshev grids."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import chebyshev

FINEST = 5  # level n has 2^n + 1 nodes along an axis, and level 0 has the centre alone

Levels = tuple[int, ...]
Node = tuple[int, ...]  # along each axis, an index into the nodes of the finest level

_NODES = np.sin(np.pi * (np.arange(2**FINEST + 1) / 2**FINEST - 0.5))


def _indices(level: int) -> range:
    return range(0, 2**FINEST + 1, 2 ** (FINEST - level)) if level else range(2 ** (FINEST - 1), 2 ** (FINEST - 1) + 1)


def new_nodes(levels: Levels) -> list[Node]:
    """The nodes of a tensor grid that no coarser one has."""
    added = ([i for i in _indices(n) if not n or i not in _indices(n - 1)] for n in levels)
    return list(itertools.product(*added))


@cache
def _cardinal(level: int) -> np.ndarray:
    """The Chebyshev coefficients of each node's Lagrange polynomial, as columns."""
    nodes = _NODES[list(_indices(level))]
    return np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1))


@dataclass(frozen=True, eq=False)
class SparseGrid:
    """The tensor grids of `levels`, a set that holds every coarser one too.

    Along a `logarithmic` axis the nodes and the polynomials are those of the parameter's logarithm.
    """

    low: np.ndarray
    high: np.ndarray
    logarithmic: np.ndarray
    levels: tuple[Levels, ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        return [node for levels in self.levels for node in new_nodes(levels)]

    def at(self, local: np.ndarray) -> np.ndarray:
        """The parameters at a point of [-1, 1]^n. Its faces are met exactly, so that neighbours share their nodes."""
        low, high = self._mapped(self.low), self._mapped(self.high)
        inner = low + (high - low) * (local + 1) / 2
        inner = np.exp(inner, out=inner, where=self.logarithmic)
        return np.where(local == -1, self.low, np.where(local == 1, self.high, inner))

    def position(self, node: Node) -> np.ndarray:
        return self.at(_NODES[list(node)])

    def halves(self, axis: int) -> list[SparseGrid]:
        along, middle = np.arange(len(self.low)) == axis, self.at(np.zeros(len(self.low)))
        ends = ((self.low, np.where(along, middle, self.high)), (np.where(along, middle, self.low), self.high))
        return [SparseGrid(low, high, self.logarithmic) for low, high in ends]

    def weights(self, points: np.ndarray, orders: Sequence[int]) -> np.ndarray:
        """(points, nodes): what each node's value counts for in a derivative of the interpolant."""
        result, basis = (
            np.zeros((len(points), len(self.nodes))),
            cache(lambda a, n: self._basis(points, a, n, orders[a])),
        )
        for levels, factor, columns in self._combination:
            product = np.full((len(points), 1), float(factor))
            for axis, level in enumerate(levels):
                product = (product[:, :, None] * basis(axis, level)[:, None]).reshape(len(points), -1)
            result[:, columns] += product
        return result

    @cached_property
    def _combination(self) -> list[tuple[Levels, int, list[int]]]:
        """The tensor grids that count, each with its factor and its nodes."""
        factors = dict.fromkeys(self.levels, 0)
        for levels in self.levels:
            for steps in itertools.product(*((0, 1) if level else (0,) for level in levels)):
                factors[tuple(n - step for n, step in zip(levels, steps, strict=True))] += (-1) ** sum(steps)
        column = {node: index for index, node in enumerate(self.nodes)}
        return [
            (levels, factor, [column[node] for node in itertools.product(*map(_indices, levels))])
            for levels, factor in factors.items()
            if factor
        ]

    def _mapped(self, values: np.ndarray) -> np.ndarray:
        return np.log(values, out=np.array(values, dtype=float), where=self.logarithmic)

    def _basis(self, points: np.ndarray, axis: int, level: int, order: int) -> np.ndarray:
        low, high, logarithmic = self._mapped(self.low)[axis], self._mapped(self.high)[axis], self.logarithmic[axis]
        coefficients, column = _cardinal(level), points[:, axis]
        for done in range(order):  # the derivative of P(log k)/k^n is (P' - nP)/k^(n + 1)
            slope = chebyshev.chebder(np.pad(coefficients, ((0, 1), (0, 0))), scl=2 / (high - low))
            coefficients = slope - done * logarithmic * coefficients
        local = 2 * ((np.log(column) if logarithmic else column) - low) / (high - low) - 1
        values = chebyshev.chebvander(local, len(coefficients) - 1) @ coefficients
        return values / column[:, None] ** order if logarithmic else values
