"""Initial conditions and impulses, which are small systems of equations for the state at each point."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symbolic_pinn.errors import Span
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, Values
from symbolic_pinn.solver.spectral.undefined import Undefined, undefined_in

_MOST_STEPS = 50
_HALVINGS = 30
_SOLVED = 1e-13  # a step this small, relative to the values, is the last
_UNMET = 1e-8  # a scaled residual above this is a contradiction


class Pointwise:
    """The equations `kernel = targets` for the kernel's inputs, at `count` points.

    Values are (inputs, points), and `sizes` are their rough sizes. Rows marked False in `active` are left out.
    """

    def __init__(
        self,
        kernel: Kernel,
        setting: ParameterValues,
        site: Values,
        sizes: np.ndarray,
        active: np.ndarray | bool = True,
        spans: Sequence[Span | None] = (),
    ) -> None:
        self.kernel, self.setting, self.site, self.sizes, self.active = kernel, setting, site, sizes, active
        self.spans = spans

    def solve(self, values: np.ndarray, targets: np.ndarray | float = 0.0) -> np.ndarray:
        """Damped Gauss-Newton steps of least norm from `values`, so that what no equation fixes keeps its value."""
        for _ in range(_MOST_STEPS):
            residual, jacobian = self._linearised(values)
            if error := undefined_in(self.kernel, self.setting, self._bound(values), residual, self.spans):
                raise error
            scaled, rows = self._scaled(jacobian)
            misfit = (residual - targets) / rows.T
            step = -self._least_norm(scaled, misfit.T[..., None])[..., 0].T
            if self.kernel.linear or (np.abs(step) <= _SOLVED * (np.abs(values) + self.sizes[:, None])).all():
                values = values + step
                break
            for _ in range(_HALVINGS):
                worse = ~(
                    np.linalg.norm((self.residual(values + step) - targets) / rows.T, axis=0)
                    <= np.linalg.norm(misfit, axis=0) + _SOLVED
                )
                if not worse.any():
                    break
                step[:, worse] /= 2
            values = values + step
        size = 1 + np.abs(values / self.sizes[:, None]).max(axis=0, initial=0.0)
        if not (np.abs((self.residual(values) - targets) / rows.T) <= _UNMET * size).all():
            raise Undefined("no state meets the initial conditions", fix="check them, or add a `guess` line")
        return values

    def sensitivities(self, values: np.ndarray, targets: np.ndarray | float = 0.0) -> np.ndarray:
        """(inputs, points, parameters) derivatives of a solution, given those of the targets."""
        count = values.shape[1]
        own = self.kernel.parameter_slopes(self.setting, self._bound(values), count)
        pushes = np.zeros((len(self.kernel), count, self.setting.layout.size)) + targets
        pushes -= 0.0 if own is None else np.where(np.isfinite(own), own, 0.0) * np.asarray(self.active)[..., None]
        scaled, rows = self._scaled(self._linearised(values)[1])
        return self._least_norm(scaled, pushes.transpose(1, 0, 2) / rows[..., None]).transpose(1, 0, 2)

    def residual(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.active, self.kernel.values(self.setting, self._bound(values), values.shape[1]), 0.0)

    def _bound(self, values: np.ndarray) -> Values:
        return self.kernel.bind(self.setting, self.site, values)

    def _linearised(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual, entries = self.kernel.linearised(self.setting, self._bound(values), values.shape[1])
        jacobian = np.zeros((len(residual), len(values), values.shape[1]))
        for (row, column, _), entry in zip(self.kernel.by_input, entries, strict=True):
            jacobian[row, column] = entry
        active = np.broadcast_to(self.active, residual.shape)
        return np.where(active, residual, 0.0), np.where(np.isfinite(jacobian) & active[:, None], jacobian, 0.0)

    def _scaled(self, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(points, equations, inputs) with rows of length 1, and the rows' former lengths."""
        scaled = jacobian.transpose(2, 0, 1) * self.sizes
        rows = np.linalg.norm(scaled, axis=2)
        rows[rows == 0] = 1.0
        return scaled / rows[..., None], rows

    def _least_norm(self, scaled: np.ndarray, sides: np.ndarray) -> np.ndarray:
        if (np.count_nonzero(scaled, axis=2) <= 1).all():  # each equation gives one value, as is usual
            found = scaled.mT @ sides / np.maximum((scaled**2).sum(axis=1), 1.0)[..., None]
        else:
            found = np.linalg.pinv(scaled, rtol=_SOLVED) @ sides
        return found * self.sizes[:, None]
