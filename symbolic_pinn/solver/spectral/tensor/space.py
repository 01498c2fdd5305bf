"""Products of the axes' bases over a whole box, evaluated by sum factorisation (Orszag, 1980)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import Values
from symbolic_pinn.solver.spectral.galerkin.geometry import Geometry
from symbolic_pinn.solver.spectral.galerkin.integrand import Orders
from symbolic_pinn.solver.spectral.galerkin.space import Space
from symbolic_pinn.solver.spectral.galerkin.traces import site_of
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.space.fields import Elements
from symbolic_pinn.solver.spectral.space.solution import Partition
from symbolic_pinn.solver.spectral.tensor.axes import LegendreAxis, Rule1D


def along(array: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
    """A (states, n1, n2, ...) array with an (m, n) matrix applied along one axis of space."""
    if array.ndim == 2:
        return array @ matrix.T
    shape, inner = array.shape, math.prod(array.shape[axis + 2 :])
    found = (
        array.reshape(-1, shape[axis + 1]) @ matrix.T
        if inner == 1
        else matrix @ array.reshape(-1, shape[axis + 1], inner)
    )
    return found.reshape(*shape[: axis + 1], len(matrix), *shape[axis + 2 :])


def along_axes(array: np.ndarray, matrices: Sequence[np.ndarray | None]) -> np.ndarray:
    """The same along every axis; None leaves an axis alone."""
    for axis, matrix in enumerate(matrices):
        if matrix is not None:
            array = along(array, matrix, axis)
    return array


class GridTable:
    """The product of one rule for each axis, with the interface of a `BasisTable`."""

    def __init__(self, space: TensorSpace, rules: Sequence[Rule1D]) -> None:
        self._axes, self._stretch, self._modes, self.rules = space.axes, space.stretch[0], space.shape, rules
        self.shape = tuple(len(x) for x, _ in rules)
        ends = zip(space.elements.low[0], space.elements.high[0], rules, strict=True)
        lines = [low * (1 - x) / 2 + high * (1 + x) / 2 for low, high, (x, _) in ends]
        self.points = np.stack(np.meshgrid(*lines, indexing="ij", copy=False), axis=-1).reshape(-1, len(rules))
        self.shares = np.ravel(reduce(np.multiply.outer, [w for _, w in rules]))
        self.size, self.weights = len(self.points), self.shares * space.volumes[0]
        self.elements = np.zeros(self.size, dtype=int)
        self.site: Values = site_of(space.weak, space, self.points, self.elements, None)
        self._matrices: dict[Orders, list[np.ndarray]] = {}

    def matrices(self, orders: Orders = ()) -> list[np.ndarray]:
        if orders not in self._matrices:
            each = zip(self._axes, self.rules, self._stretch, orders or [0] * len(self.rules), strict=True)
            self._matrices[orders] = [axis.table(x, n) * stretch**n for axis, (x, _), stretch, n in each]
        return self._matrices[orders]

    @cached_property
    def projectors(self) -> list[np.ndarray]:
        """For each axis, the matrix from values to coefficients."""
        return [matrix.T * weights for matrix, (_, weights) in zip(self.matrices(), self.rules, strict=True)]

    def values(self, coefficients: np.ndarray, orders: Orders = ()) -> np.ndarray:
        return along_axes(coefficients.reshape(-1, *self._modes), self.matrices(orders)).reshape(-1, self.size)

    def tested(self, weighted: np.ndarray) -> np.ndarray:
        found = along_axes(weighted.reshape(-1, *self.shape), [matrix.T for matrix in self.matrices()])
        return found.reshape(len(weighted), 1, -1)


class TensorSpace(Space):
    """All products of the axes' modes. Its Legendre coefficients hold them to so many `digits`."""

    inside: Any

    def __init__(
        self, weak: WeakForm, geometry: Geometry, elements: Elements, axes: Sequence[LegendreAxis], digits: float
    ) -> None:
        self.weak, self.geometry, self.elements, self.axes, self._digits = weak, geometry, elements, axes, digits
        self.shape, self.degree = tuple(axis.size for axis in axes), max(axis.degree for axis in axes)
        self.count, self.modes, self.degrees = 1, math.prod(self.shape), np.array([self.degree])
        self.shares = np.ones(1)
        self.mode_degrees = np.ravel(reduce(np.maximum.outer, [axis.degrees for axis in axes]))
        self.stretch, self.volumes = 2 / (elements.high - elements.low), (elements.high - elements.low).prod(axis=1)
        kept = np.meshgrid(*(axis.legendre_degrees(digits) for axis in axes), indexing="ij", copy=False)
        self.partition = Partition(elements, np.stack(kept, axis=-1).reshape(-1, len(axes)))
        self._grids: dict[tuple[tuple[int, float] | None, int | None], GridTable] = {}
        self.inside = self.grid()

    def grid(self, face: tuple[int, float] | None = None, probed: int | None = None) -> GridTable:
        """The quadrature grid of the box or of a `face` (an axis and its end), with probes along the axis `probed`."""
        if (face, probed) not in self._grids:
            rules = [axis.probes if index == probed else axis.rule for index, axis in enumerate(self.axes)]
            if face:
                rules[face[0]] = np.array([face[1]]), np.ones(1)
            self._grids[face, probed] = GridTable(self, rules)
        return self._grids[face, probed]

    def unresolved(
        self, function: Callable[[GridTable], np.ndarray], face: tuple[int, float] | None = None
    ) -> np.ndarray:
        """(axes, ...): the mean squares that the modes along each axis miss of a function's (..., points) values.

        They are measured off the grid, where neither aliasing nor a gap in the spectrum can hide them.
        """
        own = function(grid := self.grid(face))
        squares = np.zeros((len(self.axes), *own.shape[:-1]))
        for index, axis in enumerate(self.axes):
            if not face or face[0] != index:
                probes, kept = self.grid(face, index), along(own.reshape(-1, *grid.shape), axis.to_probes, index)
                squares[index] = (function(probes) - kept.reshape(*own.shape[:-1], -1)) ** 2 @ probes.shares
        return squares

    def differentiated(self, coefficients: np.ndarray, orders: Orders, transposed: bool = False) -> np.ndarray:
        each = zip(self.axes, orders, self.stretch[0], strict=True)
        matrices = [axis.derivative(n) * stretch**n if n else None for axis, n, stretch in each]
        matrices = [matrix.T if transposed and matrix is not None else matrix for matrix in matrices]
        return along_axes(coefficients.reshape(-1, *self.shape), matrices).reshape(coefficients.shape)

    @cached_property
    def _conversions(self) -> list[np.ndarray | None]:
        matrices = {axis: axis.to_legendre(self._digits) for axis in set(self.axes)}
        return [matrices[axis] for axis in self.axes]

    def legendre_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        found = along_axes(coefficients.reshape(-1, *self.shape), self._conversions)
        return found.reshape(*coefficients.shape[:-1], len(self.partition.modes))

    def transfer_from(self, other: Any) -> Callable[[np.ndarray], np.ndarray]:
        shared = (slice(None), *map(slice, np.minimum(self.shape, other.shape)))

        def transfer(coefficients: np.ndarray) -> np.ndarray:
            result = np.zeros((*coefficients.shape[:-1], self.modes))
            result.reshape(-1, *self.shape)[shared] = coefficients.reshape(-1, *other.shape)[shared]
            return result

        return transfer
