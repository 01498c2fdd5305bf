"""A separable form on a tensor-product space at one value of the parameters: its axes' matrices and its residual."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.integrand import Integrand
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.tensor.diagonalisation import Eigenbasis, SeparablePencil, is_diagonal
from symbolic_pinn.solver.spectral.tensor.space import GridTable, TensorSpace, along, along_axes
from symbolic_pinn.solver.spectral.tensor.structure import FaceCondition, SeparableForm


class Wall(NamedTuple):
    """A condition's misfit is `trace` times the modes across its face, plus its data, and is tested with `test`."""

    condition: FaceCondition
    value: float
    slope: float
    trace: np.ndarray
    test: np.ndarray


class SeparableTerms:
    """`masses[k]` couples the fields' k-th time derivatives, and `matrices[field][axis]` holds the rest of the
    uniform terms, with a value imposed by Nitsche's method and a flux naturally. Residuals are per unit volume.
    """

    def __init__(self, separable: SeparableForm, space: TensorSpace, setting: ParameterValues) -> None:
        self.separable, self.space, self.setting, self.weak = separable, space, setting, separable.weak
        weak, stretch = self.weak, space.stretch[0]
        self.masses = np.zeros((weak.order + 1, weak.fields, weak.fields))
        self.factors = np.zeros((weak.fields, weak.dimension, max(separable.orders.max(), 2) + 1))  # by order
        self.matrices = [[np.zeros((axis.size, axis.size)) for axis in space.axes] for _ in range(weak.fields)]
        uniform = weak.uniform_coefficients.program(setting.scalars, setting.functions)
        for (row, (field, rate, orders)), factor in zip(weak.uniform, uniform, strict=True):
            if order := max(orders):
                self.factors[row, axis := orders.index(order), order] = factor
                self.matrices[row][axis] += factor * stretch[axis] ** order * space.axes[axis].derivative(order)
            else:
                self.masses[rate, row, field] = factor
        pairs = np.reshape(separable.face_coefficients(setting.scalars, setting.functions), (-1, 2)).tolist()
        self.walls = [self._wall(face, *pair) for face, pair in zip(separable.faces, pairs, strict=True)]
        for wall in self.walls:
            self.matrices[wall.condition.field][wall.condition.axis] += np.outer(wall.test, wall.trace)
        self._loaded = [wall for wall in self.walls if wall.condition.data]
        given = [wall.condition.data for wall in self._loaded] + [weak.volume] * (not weak.volume.components)
        self._steady = all(each.steady for each in given if each)
        self.relaxes = self._steady and separable.exact and weak.parabolic  # so that no new detail ever arises
        self._rows = slice(None) if len(separable.rows) == weak.fields else separable.rows  # a slice adds in place
        self._load: tuple[bytes | None, np.ndarray | None] = (None, None)

    def _wall(self, face: FaceCondition, value: float, slope: float) -> Wall:
        basis, stretch, end = self.space.axes[face.axis], self.space.stretch[0, face.axis], np.array([face.end])
        at, rising = basis.table(end)[0], basis.table(end, 1)[0] * stretch
        advection, diffusion = self.factors[face.field, face.axis, 1:3]
        if slope:
            test = -diffusion * face.end * at / slope
        else:
            inflow = advection * face.end * (advection * face.end * diffusion > 0)
            penalty = (basis.degree + 1) ** 2 * stretch
            test = (diffusion * face.end * rising - (inflow + diffusion * penalty) * at) / value
        return Wall(face, value, slope, value * at + slope * rising, test * stretch / 2 * (1 + basis.mirrored))

    @cached_property
    def eigenbasis(self) -> Eigenbasis:
        return Eigenbasis(self.matrices)

    def evaluate(
        self, integrand: Integrand, grid: GridTable, times: np.ndarray, y: np.ndarray | None = None
    ) -> np.ndarray:
        """(times, expressions, points), for (times, size) states if the expressions read the fields."""
        values = {**grid.site, **self.setting.scalars}
        if not integrand.steady:
            values[self.weak.form.coordinates[self.weak.form.time or 0].symbol] = times[:, None]
        for (field, _, orders), symbol in integrand.components.items():
            assert y is not None
            values[symbol] = grid.values(y.reshape(len(y), self.weak.fields, -1)[:, field], orders)
        found = np.empty((len(times), len(integrand), grid.size))
        for index, result in enumerate(integrand.program(values, self.setting.functions)):
            found[:, index] = result
        return found

    def data(self, wall: Wall, times: np.ndarray) -> np.ndarray:
        """The coefficients of a condition's data along its face, which is an axis of length 1."""
        face = wall.condition
        assert face.data
        values = self.evaluate(face.data, grid := self.space.grid((face.axis, face.end)), times)
        if not np.isfinite(values).all():
            raise Unsupported  # the general mesh names the term
        projectors = [None if axis == face.axis else matrix for axis, matrix in enumerate(grid.projectors)]
        return along_axes(values.reshape(-1, *grid.shape), projectors)

    def _pointwise(self, times: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        grid = self.space.inside
        values = self.evaluate(self.weak.volume, grid, times, y).reshape(-1, *grid.shape)
        return along_axes(values, grid.projectors).reshape(len(times), -1, *self.space.shape)

    def _given(self, times: np.ndarray) -> np.ndarray | None:
        """The terms that are free of the fields, which a step's iterations share."""
        times, sources = times[:1] if self._steady else times, self.separable.rows and not self.weak.volume.components
        if self._load[0] != (key := b"" if self._steady else times.tobytes()) and (sources or self._loaded):
            load = np.zeros((len(times), self.weak.fields, *self.space.shape))
            if sources:
                load[:, self.separable.rows] = self._pointwise(times, None)
            for wall in self._loaded:
                load[:, wall.condition.field] += along(self.data(wall, times), wall.test[:, None], wall.condition.axis)
            self._load = key, load
        return self._load[1]

    @cached_property
    def _parts(self) -> tuple[np.ndarray, list[tuple[int, int]], list[tuple[int, int, float]]]:
        """The uniform terms: each row's (size,) diagonal, the (field, axis) of full matrices, and the couplings."""
        own, full = np.diagonal(self.masses, axis1=1, axis2=2), []
        diagonal = np.multiply.outer(own, np.ones(self.space.shape))
        for field, axis in np.ndindex(self.separable.orders.shape):
            if is_diagonal(matrix := self.matrices[field][axis]):
                np.moveaxis(diagonal[0, field], axis, -1)[...] += np.diagonal(matrix)
            else:
                full.append((field, axis))
        couplings = [(i, j, self.masses[0, i, j]) for i, j in np.argwhere(self.masses[0]).tolist() if i != j]
        return diagonal.reshape(len(own), -1), full, couplings

    def residual(self, times: np.ndarray, jets: np.ndarray) -> np.ndarray:
        """(times, size) for jets (orders + 1, times, size)."""
        diagonal, full, couplings = self._parts
        y = jets[0].reshape(len(times), self.weak.fields, *self.space.shape)
        total = np.einsum("ks,kts->ts", diagonal, jets).reshape(y.shape)
        for field, axis in full:
            total[:, field] += along(y[:, field], self.matrices[field][axis], axis)
        for row, field, factor in couplings:
            total[:, row] += factor * y[:, field]
        if self.weak.volume.components:
            total[:, self._rows] += self._pointwise(times, jets[0])
        if (given := self._given(times)) is not None:
            total += given
        return total.reshape(len(times), -1)

    def pencil(self, time: np.ndarray, y: np.ndarray) -> SeparablePencil:
        """The separable part of the Jacobian at a (1, size) state, with each field's mean slope by its own value."""
        masses, volume, grid = np.diagonal(self.masses, axis1=1, axis2=2).copy(), self.weak.volume, self.space.inside
        omitted = np.abs(self.masses[0] - np.diag(masses[0]))
        slopes = self.evaluate(volume.derivatives, grid, time, y)[0] if volume.components else ()
        for (index, c, _), values in zip(volume.partials, slopes, strict=True):
            row, order = self.separable.rows[index], sum(c.orders)
            if np.isfinite(mean := values @ grid.shares):
                masses[0, row] += (kept := mean * (row == c.field and not order))
                slope = np.abs(values - kept).max()
                omitted[row, c.field] += slope * (self._crossover(row, slope, order) ** order if order else 1.0)
        return SeparablePencil(self.eigenbasis, masses, omitted)

    def _crossover(self, row: int, slope: float, order: int) -> float:
        """The wavenumber beyond which an equation's highest derivatives outweigh a term of lower order."""
        tops = self.separable.orders[row]
        leading = np.abs(self.factors[row, np.arange(len(tops)), tops])
        return float(
            np.minimum((slope / leading) ** (1 / (tops - order)), self.space.degree * self.space.stretch).max()
        )
