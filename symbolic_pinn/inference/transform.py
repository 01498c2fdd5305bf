"""Local coordinates for a step, in which length 1 is a large change whatever the units."""

from __future__ import annotations

import numpy as np

from symbolic_pinn.ir.unknowns import ParameterVector

_FARTHEST = 1e60


class ParameterTransform:
    """Steps multiply a parameter, which crosses decades and straightens valleys such as a*b = constant.

    A parameter seen to act linearly is added to instead, so that it can leap, change sign or land on a bound.
    """

    def __init__(self, layout: ParameterVector) -> None:
        self.layout = layout
        self.scalable = np.arange(layout.size) < len(layout.names)
        for index, where in layout.slices.items():
            self.scalable[where.start] = layout.bases[index].link.linear
        self.additive = ~self.scalable
        self.unreachable = np.zeros(layout.size, dtype=bool)  # bounds on which the forward model fails
        self.p, self.widths = layout.start(), np.ones(layout.size)

    def centre(self, p: np.ndarray, slopes: np.ndarray, misfit: float) -> None:
        """Moves to `p`. `slopes` are the lengths of the Jacobian's columns, and `misfit` that of the residuals."""
        self.p = p
        self.additive |= p == 0
        sizes = self.layout.sizes(p)
        needed = np.divide(misfit, slopes, out=sizes.copy(), where=slopes > misfit / _FARTHEST)
        self.widths = np.where(self.additive, np.maximum(abs(p), np.minimum(needed, 1e12 * sizes)), abs(p))
        for index, where in self.layout.slices.items():
            basis = self.layout.bases[index]
            scale = max(abs(p[where]).max(), self.widths[where.start]) if basis.link.linear else 1.0
            widths = scale / (1 + np.linalg.norm(basis.frequencies, axis=1) / 3)
            self.widths[where] = np.where(self.scalable[where], self.widths[where], widths)

    def learn(self, q: np.ndarray, slopes: np.ndarray, new_slopes: np.ndarray, misfit: float) -> None:
        """Judges, from how the slopes changed on the way to `q`, which parameters act linearly."""
        with np.errstate(all="ignore"):
            change = np.log(abs(q / self.p))
            power = np.log(new_slopes / slopes) / change
        moved = self.scalable & np.isfinite(power) & (abs(change) > 0.05)
        fading = (change < 0) & (power > -0.5) & (abs(q) * new_slopes < misfit)
        self.additive = np.where(moved, (abs(power) < 0.15) | fading, self.additive)

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds, as steps."""
        return self._step_to(self.layout.low), self._step_to(self.layout.high)

    def _step_to(self, bound: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            target = np.where(self.unreachable & np.isfinite(bound), bound + 0.01 * (self.p - bound), bound)
            multiplied = np.sign(self.p) * np.sinh(np.log(np.maximum(target / self.p, 0.0)))
            return np.where(self.additive, (target - self.p) / self.widths, multiplied)

    def move(self, step: np.ndarray, stretch: float = 1.0) -> np.ndarray:
        """The parameters after `stretch` such steps."""
        # asinh follows the logarithm for short steps, and keeps long ones near what the linear model asked for.
        exponent = np.clip(stretch * np.arcsinh(step) * np.sign(self.p), -50, 50)
        moved = np.where(self.additive, self.p + stretch * step * self.widths, self.p * np.exp(exponent))
        for bound in (self.layout.low, self.layout.high):
            moved = np.where(abs(moved - bound) <= 1e-12 * abs(moved - self.p), bound, moved)
        return np.clip(moved, np.maximum(self.layout.low, -_FARTHEST), np.minimum(self.layout.high, _FARTHEST))

    def avoid(self, q: np.ndarray) -> None:
        """Notes that the forward model failed at `q`."""
        self.unreachable |= ((q == self.layout.low) | (q == self.layout.high)) & (q != self.p)
