"""The coordinates of a descent, in which bounds are a box and length 1 is a large change whatever the units."""

from __future__ import annotations

import numpy as np

from symbolic_pinn.inference.linalg import Matrix, diagonal, is_sparse, norms
from symbolic_pinn.ir.unknowns import ParameterVector

_FARTHEST = 1e60


class ParameterTransform:
    """Maps x to parameters, with x = 0 at `p`.

    An unknown that another bounds is first replaced by its distance from that bound, or by its place between its two
    bounds. A scalar q is then width*sinh(x + x0): far from 0 a step multiplies it, which crosses decades and
    straightens valleys such as a*b = constant; near 0 a step adds to it, so that it can change sign or reach a bound.
    `matrix` is the Jacobian of residuals whose length is `misfit`. It tells how near 0 is near.
    """

    def __init__(self, layout: ParameterVector, p: np.ndarray, matrix: Matrix, misfit: float, free: np.ndarray) -> None:
        self.layout, self.centre = layout, p
        q, low, high, sizes = p.copy(), layout.low.copy(), layout.high.copy(), layout.sizes(p)
        for entry in layout.orderings:
            origin, span = self._frame(entry, p)[:2]
            q[entry] = (p[entry] - origin) / span if span else 0.5
            boxed = np.isfinite(np.subtract(*layout.limits(entry, p)))
            low[entry], high[entry], sizes[entry] = 0.0, 1.0 if boxed else np.inf, 1.0 if boxed else sizes[entry]
        self._low, self._high = np.maximum(low, -_FARTHEST), np.minimum(high, _FARTHEST)
        slopes = norms(self._by_box(matrix, p, q), 0)
        needed = np.divide(misfit, slopes, out=sizes.copy(), where=slopes * sizes > misfit)
        away = np.maximum(np.maximum(low, -high), 0.0)  # bounds that exclude 0 ask for the logarithm
        self.widths = np.maximum(np.where(away > 0, np.minimum(away, needed), needed), 1e-8 * abs(q) + 1e-100)
        self.curved = layout.scalable.copy()
        for index, where in layout.slices.items():
            basis = layout.bases[index]
            self.curved[where] &= not free[where].all()  # a function's constant trades linearly with its shape
            wanted = misfit / max(slopes[where].max(), misfit / (1e12 * sizes[where.start]), 1e-300)
            scale = max(abs(p[where]).max(), wanted) if basis.link.linear else 1.0
            widths = scale / (1 + np.linalg.norm(basis.frequencies, axis=1) / 3)
            self.widths[where] = np.where(self.curved[where], self.widths[where], widths)
        self._origin = self._stretched(q)
        self.low, self.high = self._stretched(low) - self._origin, self._stretched(high) - self._origin

    def _stretched(self, q: np.ndarray) -> np.ndarray:
        return np.where(self.curved, np.arcsinh(q / self.widths), q / self.widths)

    def _box(self, x: np.ndarray) -> np.ndarray:
        z = self._origin + x
        q = self.widths * np.where(self.curved, np.sinh(np.clip(z, -400, 400)), z)
        return np.clip(np.where(x <= self.low, -np.inf, np.where(x >= self.high, np.inf, q)), self._low, self._high)

    def _frame(self, entry: int, p: np.ndarray) -> tuple[float, float, tuple[float, float], tuple[float, float]]:
        """p[entry] = origin + span*q. Then the derivatives of each by the lower and the upper bound."""
        low, high = self.layout.limits(entry, p)
        if np.isinf(low):
            return high, -1.0, (0, 1), (0, 0)
        return (low, 1.0, (1, 0), (0, 0)) if np.isinf(high) else (low, high - low, (1, 0), (-1, 1))

    def parameters(self, x: np.ndarray) -> np.ndarray:
        p = self._box(x)
        for entry in self.layout.orderings:
            origin, span = self._frame(entry, p)[:2]
            p[entry] = origin + span * p[entry]
        return np.where(x == 0, self.centre, p) if not self.layout.orderings else p

    def jacobian(self, matrix: Matrix, x: np.ndarray) -> Matrix:
        """Derivatives by the parameters at x, as derivatives by x."""
        q = self._box(x)
        return self._by_box(matrix, self.parameters(x), q) * np.where(
            self.curved, np.hypot(q, self.widths), self.widths
        )

    def _by_box(self, matrix: Matrix, p: np.ndarray, q: np.ndarray) -> Matrix:
        if not self.layout.orderings:
            return matrix
        chain = diagonal(np.ones(len(p)), matrix)
        chain = chain.tolil() if is_sparse(chain) else chain
        for entry, bounds in self.layout.orderings.items():
            _, span, by_origin, by_span = self._frame(entry, p)
            chain[entry, entry] = span
            for other, first, second in zip(bounds, by_origin, by_span, strict=True):
                if other is not None:
                    chain[[entry]] = chain[[entry]] + (first + second * q[entry]) * chain[[other]]
        return matrix @ chain
