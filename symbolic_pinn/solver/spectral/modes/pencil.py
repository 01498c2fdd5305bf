"""The matrices of an eigenproblem on one discrete space, and their lowest eigenpairs."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.newton import NO_TIME
from symbolic_pinn.solver.spectral.galerkin.sampling import Inputs
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.linalg.pencil import Pencil
from symbolic_pinn.solver.spectral.modes import krylov
from symbolic_pinn.solver.spectral.modes.krylov import EigenPairs
from symbolic_pinn.symbolic.expr.atoms import variable

_POWER = 0.75  # see Indicators; the error of a corner reaches across the domain
_SPURIOUS = 0.02  # the share of a vector that lies in its jumps, beyond which it belongs to the penalty


def _with_slope(rest: Pencil, above: Pencil, below: Pencil, step: float) -> Pencil:
    pencil = copy.copy(rest)
    pencil.blocks, pencil.order = [rest.blocks[0], (above.blocks[0] - below.blocks[0]) / step], 1
    pencil.columns = np.concatenate([rest.columns, (above.columns - below.columns) / step])
    pencil.rows = np.concatenate([rest.rows, (above.rows - below.rows) / step])
    return pencil


class ModePencil:
    """A + value*B, where `size` is of the order of the wanted eigenvalues.

    Vectors are weighted so that their norm is that of the fields, and hold a complex field as complex numbers.
    """

    def __init__(self, system: GalerkinSystem, setting: ParameterValues, size: float) -> None:
        spectrum = setting.model.spectrum
        assert spectrum
        own = len(spectrum.own_fields(setting.model.fields))
        self.system, self.setting, self._symbols = system, setting, [*map(variable, spectrum.names)]
        self.complex, self.dtype = len(self._symbols) > 1, complex if len(self._symbols) > 1 else float
        # A central difference leaves out the penalties that depend on the eigenvalue's modulus.
        rest, above, below = (self._jacobian(value) for value in (0.0, size, -size))
        self.pencil = _with_slope(rest, above, below, 2 * size)
        unknowns, operator = system.unknowns, system.operator
        self.weights = np.where(unknowns.share > 0, np.sqrt(unknowns.share), 1.0) / system.jacobian.sizes
        entries = np.arange(operator.distributed).reshape(operator.shape)
        self._real, self._imaginary = entries[:, :own:2].ravel(), entries[:, 1:own:2].ravel()
        if self.complex:
            self.weights[self._imaginary] = self.weights[self._real]
        self.size = len(self._real) if self.complex else operator.size

    def _jacobian(self, value: float) -> Pencil:
        setting = self.setting.at(self.setting.parameters)
        setting.scalars |= dict.fromkeys(self._symbols, 0.0) | {self._symbols[0]: value}
        return self.system.jacobian(NO_TIME, np.zeros((1, 1, self.system.operator.size)), setting)

    def packed(self, states: np.ndarray) -> np.ndarray:
        weighted = states * self.weights
        return weighted[:, self._real] + 1j * weighted[:, self._imaginary] if self.complex else weighted

    def states(self, vectors: np.ndarray) -> np.ndarray:
        """The states of vectors. Those of complex fields lack their scalars."""
        if not self.complex:
            return vectors / self.weights
        states = np.zeros((len(vectors), len(self.weights)))
        states[:, self._real], states[:, self._imaginary] = vectors.real, vectors.imag
        return states / self.weights

    def shifted(self, shift: float) -> None:
        self.shift, self._solve = shift, self.pencil.factorise(shift)

    def _images(self, vectors: np.ndarray) -> np.ndarray:
        return -self._solve(self.pencil.times(1, self.states(vectors)))

    def inverse(self, vectors: np.ndarray) -> np.ndarray:
        return self.packed(self._images(vectors))

    def whole(self) -> EigenPairs:
        return krylov.whole(self.inverse, self.shift, self.size, self.dtype)

    def complete(self, pairs: EigenPairs) -> np.ndarray:
        """Real states for eigenpairs: of a complex pair of a real problem, the real and the imaginary part."""
        if self.complex:
            return self._images(pairs.vectors * (pairs.values - self.shift)[:, None])
        return self.states(np.where(pairs.values.imag[:, None] < 0, pairs.vectors.imag, pairs.vectors.real))

    def indicators(self, values: np.ndarray, states: np.ndarray, allowed: np.ndarray) -> Indicators:
        """The root mean square over the modes."""
        inputs = self.system.operator.inputs(NO_TIME, self.setting)
        parts = zip(self._symbols, (values.real[:, None], values.imag[:, None]), strict=False)
        inputs = Inputs({**inputs.values, **dict(parts)}, inputs.functions, None)
        return Indicators(
            self.system.operator, np.zeros(len(states)), states[None], inputs, allowed, _POWER, states[-1]
        )

    @cached_property
    def has_spurious(self) -> bool:
        """Where the eigenvalue multiplies a derivative, jumps between elements make modes of their own."""
        partials = self.system.weak.operator.partials
        return any(any(c.orders) and slope.has(self._symbols[0]) for _, c, slope in partials)

    def genuine(self, pairs: EigenPairs, count: int) -> EigenPairs:
        """The first `count` of the pairs that are not spurious."""
        kept: list[int] = []
        for index in range(len(pairs.values) if self.has_spurious else 0):
            one = pairs.take(slice(index, index + 1))
            states = self.complete(one._replace(vectors=one.vectors / np.linalg.norm(one.vectors)))
            if len(kept) < count and (one.values.real > 0 or self._jumps(one.values, states) < _SPURIOUS):
                kept.append(index)
        return pairs.take(np.array(kept, dtype=int) if self.has_spurious else slice(count))

    def _jumps(self, values: np.ndarray, states: np.ndarray) -> float:
        found = self.indicators(values, states, self.system.weak.form.scales.field_scale)
        return float(np.sqrt(found._defects.sum(axis=1) @ found.shares))
