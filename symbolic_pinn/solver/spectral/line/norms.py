"""How much an error counts in each element of a line.

The L2 norm alone would overlook a front, which is narrow, and whatever grows or moves a shock later on.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.seeds import FAINT, Tails
from symbolic_pinn.solver.spectral.line.bands import monitors_of
from symbolic_pinn.solver.spectral.line.operator import LineOperator
from symbolic_pinn.solver.spectral.time.radau import radau

_POINTWISE = 0.02  # of its scale: a nonlinear field's error in any one element, however small that is
_CARRIED, _LEAST_CARRIED = 4.0, 1e-4  # the same without diffusion, as a multiple of the allowed error; and its least
_FINEST = 0.3  # times the width and the degree: smaller elements count less, or a polynomial's own jumps would
_MONITORED = 0.2  # a monitor's error over the cube root of the target, since quadrature has three times the degree
_LOOSEST = 0.01  # target, at which Newton's method still copes with what is left unresolved
_SWEPT = 0.05  # a monitor's highest mode in time, so that a band passes only a few of its widths in a step
_MASS, _MASS_POWER = 4.0, 0.7  # on a mean and on its share, so that Newton's method loses less than a shock holds
_TOP = 0.3  # a step's error, as a share of its highest mode in time
_STEEPER, _STEEPEST = 2.0, 1e4  # tails are followed this many times as steep as a leading edge, up to so many e-folds
_DEEPEST = 250.0  # e-folds, so that squares stay finite


class Weighed(NamedTuple):
    """A step's fields and, after them, the monitors of its bands, each over the error that it is allowed.

    `scaled` is (stages, elements, fields, modes). `defects` (elements, fields, 2) are the mean squares that the defects
    at an element's ends stand for. An element counts with its entry of `shares`, and at least with that of `floors`.
    """

    scaled: np.ndarray
    defects: np.ndarray
    shares: np.ndarray
    floors: np.ndarray


class LineNorms:
    """For one attempt at a step. With `fronts`, each element must be resolved, however small it is."""

    def __init__(self, operator: LineOperator, tails: Tails | None, fronts: bool) -> None:
        self.operator, self.weak, self.space = operator, operator.weak, operator.space
        self._tails, self._fronts, self._monitors = tails, fronts, np.zeros(0)
        self._scales = operator.form.scales.field_scale[self.weak.symbols.distributed]

    def in_iteration(self, y: np.ndarray) -> np.ndarray | float:
        """The factor on each entry's error in the stage equations."""
        if not (self._tails or self.weak.viscous):
            return 1.0
        found = self._emphasis(y)[..., None].repeat(self.space.modes, axis=2)
        if self.weak.viscous:
            found[..., 0] = np.maximum(found[..., 0], _MASS * self._by_mass * self.space.shares[:, None] ** _MASS_POWER)
        return np.append(found, np.ones(len(self.weak.lumped)))

    def in_time(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, top: np.ndarray
    ) -> float:
        """The step's error from its highest mode `top`, as a multiple of what is allowed. `in_space` follows it."""
        errors, y, squares = [0.0], jets[0, len(times) // 2], (self.operator.by_element(top) ** 2).sum(axis=2)
        if len(monitors_of(self.weak)):
            self._monitors = self.operator.monitored(times, jets, setting)
            highest = np.tensordot(radau(len(times)).stages_to_modes[-2], self._monitors, 1)
            errors.append(np.linalg.norm(highest, axis=2).max() / _SWEPT)
        if self._fronts and not self.weak.parabolic:
            errors.append((np.sqrt(squares) / self._pointwise(y, allowed)).max())
        if self._tails:
            errors.append((_TOP * np.sqrt(self.space.shares @ (squares * self._emphasis(y) ** 2)) / allowed).max())
        return float(max(errors))

    def in_space(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray) -> Weighed:
        operator, space, y = self.operator, self.space, jets[0, -1]
        sizes, floors = operator.placed(times).sizes[-1], np.zeros(operator.shape[:2])
        shares = space.shares * sizes[:, 0] / space.volumes
        if not self.weak.linear or (self._fronts and not self.weak.parabolic):
            narrow = 1.0 if self.weak.parabolic else np.minimum(sizes / (_FINEST * operator.width * space.degree), 1.0)
            floors += (narrow * (allowed / self._pointwise(y, allowed)).max()) ** 2
        if self.weak.viscous:
            floors = np.maximum(floors, (self._by_mass * shares[:, None]) ** 2)
        if self._tails:
            floors = np.maximum(floors, shares[:, None] * self._emphasis(y) ** 2)
        scaled = operator.by_element(jets[0]) / allowed[:, None]
        defects = self._defects(times, jets, setting) / allowed[:, None] ** 2
        if count := len(monitors_of(self.weak)):
            monitors = self._monitors / (_MONITORED * min((allowed / self._scales).min(), _LOOSEST) ** (1 / 3))
            scaled, defects = np.concatenate([scaled, monitors], axis=2), np.pad(defects, [(0, 0), (0, count), (0, 0)])
            floors = np.hstack([floors, np.ones((space.count, count))])
        return Weighed(scaled, defects, shares, floors)

    @property
    def _by_mass(self) -> float:
        """An error that runs into a shock moves it by its mass, which costs the root of that in the L2 norm."""
        return math.sqrt(self.space.volumes.sum() / self.operator.width)

    def _pointwise(self, y: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The error that each field may have in one element. What a wave carries along must be resolved throughout."""
        sizes = np.maximum(self._scales, np.ptp(self.operator.by_element(y)[..., 0], axis=0) / 2)
        carried = np.inf if self.weak.parabolic else np.maximum(_CARRIED * allowed, _LEAST_CARRIED * sizes)
        return np.minimum(_POINTWISE * sizes, carried)

    def _emphasis(self, y: np.ndarray) -> np.ndarray:
        """(elements, fields) factors that make errors relative in a tail that will grow.

        What lies far below a leading edge is overrun by that edge before it has grown.
        """
        found, mesh = np.ones(self.operator.shape[:2]), self.space.mesh
        if tails := self._tails:
            ends = abs(self.operator.by_element(y)[:, tails.fields] @ self.space.ends.table((0,))[0].T)
            lows, highs = np.log(ends + 1e-300).transpose(2, 0, 1)
            logs = np.vstack([lows[:1], np.minimum(lows[1:], highs[:-1]), highs[-1:]])
            slopes = np.minimum(_STEEPER * tails.decay, _STEEPEST / mesh.sizes.sum())
            depths = (mesh.edges - mesh.edges[0])[:, None] * slopes
            rising, falling = np.maximum.accumulate((logs - depths)[::-1])[::-1], np.maximum.accumulate(logs + depths)
            envelope = np.maximum(rising + depths, falling - depths)
            below = np.log(FAINT * tails.scales) - np.minimum(envelope[:-1], envelope[1:])
            found[:, tails.fields] = np.exp(below.clip(0.0, np.minimum(tails.growth, _DEEPEST)))
        return found

    def _defects(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        operator, (count, fields, modes) = self.operator, self.operator.shape
        defects = operator.defects_at(times, jets, operator.sample(jets, operator.inputs(times, setting)))[1]
        squares = (defects**2).reshape(-1, len(times), count, 2)
        lengths, found = operator.placed(times).sizes / modes**2, np.zeros((count, fields, 2))
        for (field, rate, (order,)), square in zip(operator.terms.defects, squares, strict=True):
            if not rate and order <= (not self.weak.viscous):
                found[:, field] += (square * lengths ** (2 * order)).sum(axis=0)
        return found / (len(times) * modes**2)
