"""Step-size control from the decay of a step's Legendre coefficients, which bounds the error of the dense output."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.system import Unknowns

_SAFETY = 0.85
_MOST_GROWTH, _MOST_SHRINKING = 5.0, 0.1  # of the step, at one time
_NEXT_MODE = 0.1  # the weight of the second highest mode, since by symmetry the highest alone may vanish
_LEFT = 0.3  # the error as a share of that highest mode; an ODE is cheap enough to count all of it
_ROUNDING = 2e-14  # the relative error of a coefficient
_FROM_ZERO = 1e-6  # a field that starts at 0 has no relative error until it passes this share of its scale
_DEPTH = 1e-12  # the share of its scale down to which a decaying field is followed, where no growth is known
_NEWTON = 0.02  # the stage equations' share of the tolerance; their errors add up from step to step
_ROUGHEST = 1e-2  # of its scale: the most that a field's stage equations are relaxed to, early on
_TRUSTED = 0.05  # of a guessed scale: a smaller spread at the start is a mere perturbation
_KINK = 1e-3  # near a zero a field counts as large as its change over this share of the longest step


@dataclass(frozen=True)
class Accuracy:
    """What a run aims at: an error of `target` times each field's scale, which is at least its entry of `scales`.

    With `relative`, a field is followed relative to its own size too, since what is small may grow again.
    `growth` holds times and the logarithm of the amplification up to each, which no step may leap over.
    `adapt` lets the run refine in space, and `guessed` scales come from no earlier run.
    Until `settling` after a start or a jump, errors may be larger, since a layer in time adds little to an L2 norm.
    """

    target: float
    scales: np.ndarray
    relative: bool = False
    growth: tuple[np.ndarray, np.ndarray] | None = None
    settling: float = 0.0
    adapt: bool = True
    guessed: bool = False


class Controller:
    """Judges steps. `derivatives` says whether time derivatives of the state are controlled as well as its values."""

    def __init__(self, accuracy: Accuracy, tableau: Tableau, span: float, derivatives: bool) -> None:
        self.accuracy, self.tableau, self.span, self.derivatives = accuracy, tableau, span, derivatives
        self.scales = self.assumed = self.present = accuracy.scales.copy()
        self._origin: np.ndarray | None = None
        self._floors = np.zeros(len(self.scales))
        self._peaks: dict[int, np.ndarray] = {}
        self._longest, self._rejections = 0.0, 0

    def allowed(self, unknowns: Unknowns, state: np.ndarray, time: float, elapsed: float) -> np.ndarray:
        """The error that each field may have in a step from this state and time, `elapsed` after the last jump."""
        sizes = self._sizes = np.sqrt(unknowns.totals(state[0] ** 2))
        if self._origin is None:
            self._origin = unknowns.totals(unknowns.unit * state[0])
            if self.accuracy.guessed:  # a field that varies at the start is unlikely to vary much more later
                spread = np.sqrt(unknowns.totals((state[0] - self._origin[unknowns.field] * unknowns.unit) ** 2))
                self.scales = np.where(
                    spread > _TRUSTED * self.scales, np.minimum(self.scales, spread / 2), self.scales
                )
            self.assumed = self.scales
            self._floors = _FROM_ZERO * self.scales * (sizes == 0)
        scales = self.scales
        if self.accuracy.relative:
            rates = np.sqrt(unknowns.totals((state[min(1, len(state) - 1)] * (unknowns.order > 0)) ** 2))
            scales = np.minimum(scales, np.maximum(sizes + _KINK * self._longest * rates, self._floors))
            scales = np.maximum(scales, self.scales * self._depth(time))
        self.present = scales
        early = math.sqrt(max(self.accuracy.settling / elapsed, 1.0))
        return np.maximum(self.accuracy.target * early * scales, _ROUNDING * sizes + np.finfo(float).tiny ** 0.45)

    def _depth(self, time: float) -> float:
        """The share of its scale below which a field cannot matter, whatever growth is still to come."""
        if self.accuracy.growth is None:
            return _DEPTH
        times, logs = self.accuracy.growth
        sign = math.copysign(1.0, times[-1] - times[0])
        return _DEPTH * math.exp(np.interp(sign * time, sign * times, logs) - logs[-1])

    def newton_tolerance(self, allowed: np.ndarray) -> np.ndarray:
        return _NEWTON * np.minimum(
            allowed, max(self.accuracy.target, _ROUGHEST) * self.scales + _ROUNDING / _NEWTON * self._sizes
        )

    def error(self, unknowns: Unknowns, modes: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Each field's error in a step, as a multiple of what is allowed. `modes` are of the jets."""
        algebraic, squares = unknowns.order == 0, modes[0] ** 2
        top = np.where(algebraic, squares[-2] * self.derivatives, squares[-1] + _NEXT_MODE**2 * squares[-2])
        top *= 1.0 if self.derivatives else _LEFT**2
        moved = unknowns.totals(squares[1:].sum(axis=0))
        errors = np.sqrt(unknowns.totals(top)) / np.maximum(allowed, 0.1 * self.accuracy.target * np.sqrt(moved))
        for order in range(1, len(modes) if self.derivatives else 1):
            squares = modes[order] ** 2 * (unknowns.order > order)
            sizes = np.maximum(np.sqrt(unknowns.totals(squares.sum(axis=0))), self._peaks.get(order, 0.0))
            scales = np.maximum(sizes / self.scales, self.span**-order) * allowed
            errors = np.maximum(errors, np.sqrt(unknowns.totals(squares[-1] + _NEXT_MODE**2 * squares[-2])) / scales)
        return errors

    def raise_floors(self, noise: np.ndarray) -> None:
        """No field is followed below the rounding errors of the terms that drive it."""
        self._floors = np.maximum(self._floors, noise / self.accuracy.target)

    def rejected(self, error: float) -> float:
        """The factor on a step that was too long. Repeated failures mean a kink, where the order is low."""
        self._rejections += 1
        order = self.tableau.stages if self._rejections == 1 else 2
        return min(max(_SAFETY * error ** (-1 / order), _MOST_SHRINKING), 0.7)

    def accepted(self, unknowns: Unknowns, modes: np.ndarray, length: float, error: float) -> float:
        """Notes a step, and gives the factor on the next."""
        assert self._origin is not None
        about = modes[0, 0] - self._origin[unknowns.field] * unknowns.unit
        spread = np.sqrt(unknowns.totals(about**2 + (modes[0, 1:] ** 2).sum(axis=0)))
        self._floors *= spread < 1e3 * self._floors
        self.scales = np.maximum(self.scales, spread * math.sqrt(length / self.span))
        for order in range(1, len(modes) if self.derivatives else 1):
            sizes = np.sqrt(unknowns.totals((modes[order] ** 2).sum(axis=0) * (unknowns.order > order)))
            self._peaks[order] = np.maximum(self._peaks.get(order, 0.0), sizes * math.sqrt(length / self.span))
        most, self._rejections = 1.2 if self._rejections == 1 else _MOST_GROWTH, 0
        self._longest = max(self._longest, length)
        return min(self.ideal(error), most)

    def ideal(self, error: float) -> float:
        """The factor on a step with this error at which it would be safely within what is allowed."""
        return _SAFETY * max(error, 1e-300) ** (-1 / self.tableau.stages)

    def longest(self, time: float, sign: float) -> float:
        """The longest step from a time that still resolves growth, which an implicit method would otherwise damp."""
        if self.accuracy.growth is None:
            return math.inf
        times, logs = self.accuracy.growth
        reached = np.interp(sign * time, sign * times, logs) + self.tableau.stages / 2
        return abs(np.interp(reached, logs, times) - time) if reached < logs[-1] else math.inf
