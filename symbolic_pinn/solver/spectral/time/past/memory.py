"""A memory integral at the stages of a step, by product integration: the kernel against the steps' own polynomials.

See Brunner, "Collocation Methods for Volterra Integral and Related Functional Equations", 2004.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import Kernel, ParameterValues
from symbolic_pinn.solver.spectral.time import dense
from symbolic_pinn.solver.spectral.time.past import lags
from symbolic_pinn.solver.spectral.time.past.channels import Channel
from symbolic_pinn.solver.spectral.time.past.lags import LAG, NODES, TO_MODES
from symbolic_pinn.solver.spectral.time.past.record import BRANCHES, Archive
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.symbolic.expr.atoms import TARGET
from symbolic_pinn.symbolic.features.finder import FeatureFinder
from symbolic_pinn.symbolic.model import Context, Coordinate

_REGULAR = 1e-17  # of an interval of lags: below this a bounded kernel adds nothing


class MemoryWeights(NamedTuple):
    """For each level of a record its panels and their (rows, stages, panels, modes) weights, then the step's own.

    The first row is for the value, and the others for its derivatives by the parameters.
    """

    past: list[tuple[int, np.ndarray, np.ndarray]]
    own: np.ndarray


class MemoryKernel:
    """What all runs share: the kernel as a function of the lag, and where that is hard to see."""

    def __init__(self, form: Form, channel: Channel) -> None:
        assert channel.kernel is not None and channel.low is not None
        time = form.coordinates[form.time or 0]
        self.expr = lags.in_lag(channel.kernel, time.symbol)
        self.kernel = Kernel(form, [self.expr])
        windows = [sympy.oo if end.is_infinite else time.symbol - end for end in (channel.high, channel.low)]
        self.window, self.time = Kernel(form, windows), time.symbol
        self.moves = any(end.has(*(unknown.symbol for unknown in form.unknowns)) for end in windows)
        span = time.high - time.low
        line = Context(coordinates=(Coordinate(LAG.name, 0.0, span),), functions=form.functions, unknowns=form.unknowns)
        self._finder = FeatureFinder(line, [self.expr])

    def edges(self, setting: ParameterValues) -> tuple[np.ndarray, np.ndarray]:
        """The lags at which the kernel jumps or bends, or a narrow peak of it ends; and those with a table's rows."""
        found = self._finder(setting.scalars, setting.given)
        cuts = found.cuts(0)
        return cuts, np.union1d(cuts, found.knots[0])

    def __call__(self, setting: ParameterValues, times: np.ndarray, at: np.ndarray, slopes: bool = False) -> np.ndarray:
        """(rows, ...) values, and with `slopes` their derivatives by the parameters."""
        times, at = np.broadcast_arrays(times, at)
        bound = {TARGET: times.ravel(), LAG: at.ravel(), **setting.scalars}
        rows = self.kernel.values(setting, bound, at.size)
        if slopes and (own := self.kernel.parameter_slopes(setting, bound, at.size)) is not None:
            rows = np.concatenate([rows, own[0].T])
        return rows.reshape(len(rows), *at.shape)


class Memory:
    """One channel in one run. `accuracy` is the relative error of its quadrature."""

    def __init__(
        self, kernel: MemoryKernel, record: Archive, setting: ParameterValues, tableau: Tableau, accuracy: float
    ) -> None:
        self.kernel, self.record, self.setting, self.tableau, self.accuracy = kernel, record, setting, tableau, accuracy
        self.cuts, self.edges = kernel.edges(setting)
        self.work = 0  # the kernel's evaluations

    def weights(self, start: float, length: float, slopes: bool = False) -> MemoryWeights:
        ahead = length * self.tableau.nodes
        times, window = start + ahead, self._window(start + ahead)
        signs, window = np.sign(window[1] - window[0]), np.sort(window, axis=0)
        past, rough = self._smooth_panels(start, ahead, window, slopes)
        edges = self.record.levels[0].edges
        nearest = np.append(start - edges[rough + 1], -length) + ahead[:, None]
        lengths = np.append(edges[rough + 1] - edges[rough], length)
        oldest = np.append(start - edges[rough], 0.0) + ahead[:, None]
        fine = self._resolved(times, nearest, oldest, lengths, window, slopes)
        past.append((0, rough, fine[:, :, :-1]))
        own = fine[:, :, -1] @ self.tableau.stages_to_modes
        return MemoryWeights([(a, b, w * signs[:, None, None]) for a, b, w in past if len(b)], own * signs[:, None])

    def known(self, weights: MemoryWeights, slopes: bool) -> np.ndarray | float:
        """What the earlier steps add: (stages, size) values, or (parameters, stages, size) derivatives."""
        total: np.ndarray | float = 0.0
        for level, panels, table in weights.past:
            modes = self.record.levels[level].modes[panels, : table.shape[-1]]
            table = table[..., : modes.shape[1]]
            if not slopes:
                total = total + np.tensordot(table[0], modes[:, :, 0], 2)
                continue
            total = total + np.tensordot(table[0], modes[:, :, 1:], 2).swapaxes(0, 1)
            if len(table) > 1:
                total = total + np.tensordot(table[1:], modes[:, :, 0], 2)
        return total

    def moving_limits(self, times: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each limit that unknowns move: its times, and the (parameters, stages) factors on the operand there."""
        if not self.kernel.moves:
            return []
        bound = {self.kernel.time: times, **self.setting.scalars}
        speeds = self.kernel.window.parameter_slopes(self.setting, bound, len(times))
        assert speeds is not None
        return [
            (
                np.maximum(times - lag, self._start),
                sign * speed.T * np.where(times - lag > self._start, self.kernel(self.setting, times, lag)[0], 0.0),
            )
            for lag, speed, sign in zip(self._window(times), speeds, (-1, 1), strict=True)
            if speed.any()
        ]

    @property
    def _start(self) -> float:
        return float(self.record.levels[0].edges[0])

    def _window(self, times: np.ndarray) -> np.ndarray:
        """The lags of the upper and of the lower limit. A limit at the start is given room for rounding."""
        found = self.kernel.window.values(self.setting, {self.kernel.time: times, **self.setting.scalars}, len(times))
        found[1, np.abs(times - found[1] - self._start) <= 4 * np.spacing(np.abs(times) + abs(self._start))] = np.inf
        return found

    def _smooth_panels(
        self, start: float, ahead: np.ndarray, window: np.ndarray, slopes: bool
    ) -> tuple[list[tuple[int, np.ndarray, np.ndarray]], np.ndarray]:
        """The longest panels on which a Gauss rule serves, with their weights, and the steps on which none does."""
        found, rough, total = [], np.zeros(0, dtype=int), 0.0
        levels = self.record.levels
        for depth in reversed(range(len(levels))):
            level, joined = levels[depth], BRANCHES * levels[depth + 1].count if depth + 1 < len(levels) else 0
            panels = np.append(BRANCHES * rough[:, None] + np.arange(BRANCHES), np.arange(joined, level.count))
            nearest, oldest = (start - level.edges[panels + end] + ahead[:, None] for end in (1, 0))
            needed = ((nearest < window[1, :, None]) & (oldest > window[0, :, None])).any(axis=0)
            whole = ((nearest >= window[0, :, None]) & (oldest <= window[1, :, None])).all(axis=0)
            tried = needed & whole & (self.edges.searchsorted(nearest[0]) == self.edges.searchsorted(oldest[-1]))
            smooth = np.zeros(len(panels), bool)
            if tried.any():
                lengths = level.edges[panels[tried] + 1] - level.edges[panels[tried]]
                at = nearest[:, tried, None] + lengths[:, None] * (1 - NODES)
                modes = self.kernel(self.setting, start + ahead[:, None, None], at, slopes) @ TO_MODES
                self.work += at.size
                sizes = np.abs(modes[0]).max(axis=0) * level.masses[panels[tried], None]
                tails = sizes[:, -2:].sum(axis=1)
                total += sizes[tails <= self.accuracy * sizes.max(axis=1), 0].sum()
                smooth[tried] = good = tails <= self.accuracy * np.maximum(sizes.max(axis=1), total)
                found.append((depth, panels[smooth], (modes * lengths[:, None])[:, :, good]))
            rough = panels[needed & ~smooth]
        return found, rough

    def _resolved(
        self,
        times: np.ndarray,
        nearest: np.ndarray,
        oldest: np.ndarray,
        lengths: np.ndarray,
        window: np.ndarray,
        slopes: bool,
    ) -> np.ndarray:
        """(rows, stages, steps, modes) weights for steps that lie between two (stages, steps) lags."""
        low, high = np.maximum(nearest, np.maximum(window[0], 0.0)[:, None]), np.minimum(oldest, window[1, :, None])
        stages, steps = np.nonzero(high > low)
        low, high, when, count = low[stages, steps], high[stages, steps], times[stages], self.tableau.stages + 1
        least = np.minimum(lags.least_lag(self.kernel.expr, when), 1e-3 * high)
        ends = self.kernel(self.setting, when, np.array([least, np.e * least]), slopes)
        if (np.abs(ends[0, 0] - ends[0, 1]) <= 1e-6 * np.abs(ends[0, 0]) + np.finfo(float).tiny ** 0.5).all():
            least, ends = _REGULAR * high, 0 * ends

        def values(owners: np.ndarray, at: np.ndarray) -> np.ndarray:
            self.work += at.size
            return self.kernel(self.setting, when[owners], at)[0]

        rule = lags.subdivided(values, np.maximum(low, least), high, self.edges, self.accuracy)
        rows = self.kernel(self.setting, when[rule.owners, None], rule.lags, True) if slopes else rule.values[None]
        stage, step = stages[rule.owners], steps[rule.owners]
        table = dense.values_at((oldest[stage, step, None] - rule.lags) / lengths[step, None], count)
        weights = np.zeros((len(rows), *nearest.shape, count))
        np.add.at(np.moveaxis(weights, 0, 2), (stage, step), np.einsum("rpq,pqm->prm", rows * rule.weights, table))
        tails = lags.remainder(least, ends[:, 0], ends[:, 1]) * (low == 0)
        weights[:, stages, steps] += tails[..., None] * dense.values_at(oldest[stages, steps] / lengths[steps], count)
        return weights
