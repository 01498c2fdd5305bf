"""The fast diagonalisation method (Lynch, Rice and Thomas, 1964): inverting a sum of operators along single axes."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.tensor.space import along_axes

_STEP = 1e-5  # of a field's scale, in a difference of a nonlinear residual
_SYMMETRIC = 1e-9  # the relative asymmetry that is rounding
_WORST_CONDITION = 1e7  # of an axis's eigenvectors, which strong advection makes near parallel
_EXACT = 1e-7  # the relative error of an inverse that counts as none
_PROBES = 3e5  # unknowns in one batch of states


class SeparablePart:
    """For each field, the sum of operators along single axes that is nearest the Jacobian at the fields' means.

    `exact` says that it is the whole Jacobian.
    """

    def __init__(
        self, operator: GalerkinOperator, time: np.ndarray, state: np.ndarray, setting: ParameterValues
    ) -> None:
        weak, space, self.operator = operator.weak, operator.space, operator
        self._shape = (space.degree + 1,) * weak.dimension
        self._inputs, self._time, self._mean = operator.inputs(time, setting), time, state * operator.unknowns.unit
        self._base = operator.residual(time, self._mean, self._inputs)
        self._steps = weak.form.scales.field_scale * (1.0 if weak.linear else _STEP)
        self._masses = np.zeros((len(state), weak.fields))
        coefficients = operator.uniform(operator.sample(state, self._inputs), {}).ravel()
        for (row, component), coefficient in zip(weak.uniform, coefficients, strict=True):
            self._masses[component.rate, row] += coefficient * space.volumes[0] * bool(component.rate)
        self._fields = [self._diagonalised(field) for field in range(weak.fields)]
        self.exact = weak.linear and self._inverts()

    def _response(self, changes: np.ndarray) -> np.ndarray:
        """The Jacobian by the values, times each of (states, size) changes."""
        states = np.repeat(self._mean, len(changes), axis=1)
        states[0] += changes
        return self.operator.residual(self._time, states, self._inputs) - self._base

    def _diagonalised(self, field: int) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
        """The matrices to and from each axis's eigenvectors, and the eigenvalues on their grid.

        A mode along one axis alone responds, in those same modes, with that axis's operator and a multiple of itself.
        """
        count, dimension, size = self._shape[0], len(self._shape), self.operator.size
        lines = field * self.operator.space.modes + np.outer(count ** np.arange(dimension)[::-1], np.arange(count))
        matrices, modes = np.empty((dimension, count, count)), np.arange(dimension * count)
        for some in np.array_split(modes, 1 + int(len(modes) * size / _PROBES)):
            (axes, degrees), changes = np.divmod(some, count), np.zeros((len(some), size))
            changes[np.arange(len(some)), lines[axes, degrees]] = self._steps[field]
            matrices[axes, :, degrees] = (
                np.take_along_axis(self._response(changes), lines[axes], 1) / self._steps[field]
            )
        constant = matrices[0, 0, 0]
        forward, backward, values = zip(*(_eigen(matrix) for matrix in matrices), strict=True)
        return list(forward), list(backward), reduce(np.add.outer, values) - (dimension - 1) * constant

    def _inverts(self) -> bool:
        rough = (
            np.random.default_rng(0).normal(size=(1, self.operator.size)) * self._steps[self.operator.unknowns.field]
        )
        shift = 1 / self.operator.form.scales.lengths[self.operator.form.time or 0]
        masses = (shift ** np.arange(len(self._masses)) @ self._masses)[self.operator.unknowns.field]
        found = self.factorise(shift)(self._response(rough) + masses * rough)
        return bool(
            np.linalg.norm((found - rough) / self._steps[self.operator.unknowns.field]) < _EXACT * np.sqrt(rough.size)
        )

    def factorise(self, shift: complex) -> Callable[[np.ndarray], np.ndarray]:
        """The solver with the sum of shift^k J_k, for right-hand sides along the last axis."""
        masses = shift ** np.arange(len(self._masses)) @ self._masses
        inverses = [1 / (values + mass) for (_, _, values), mass in zip(self._fields, masses, strict=True)]

        def solve(sides: np.ndarray) -> np.ndarray:
            parts = sides.reshape(-1, len(inverses), *self._shape)
            result = np.empty(parts.shape, np.result_type(sides, shift))
            for field, ((forward, backward, _), inverse) in enumerate(zip(self._fields, inverses, strict=True)):
                found = _transformed(_transformed(parts[:, field], forward) * inverse, backward)
                result[:, field] = found if np.iscomplexobj(result) else found.real
            return result.reshape(sides.shape)

        return solve


def _transformed(array: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Real matrices act on a complex array's two parts, at half the cost."""
    if not np.iscomplexobj(array) or any(map(np.iscomplexobj, matrices)):
        return along_axes(array, matrices)
    both = along_axes(np.concatenate([array.real, array.imag]), matrices)
    return both[: len(array)] + 1j * both[len(array) :]


def _eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if not np.isfinite(matrix).all():
        raise Unsupported
    if np.abs(matrix - matrix.T).max() <= _SYMMETRIC * np.abs(matrix).max():
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        return vectors.T, vectors, values
    values, vectors = np.linalg.eig(matrix)
    inverse = np.linalg.inv(vectors)
    if np.linalg.norm(inverse) > _WORST_CONDITION:
        raise Unsupported
    return inverse, vectors, values
