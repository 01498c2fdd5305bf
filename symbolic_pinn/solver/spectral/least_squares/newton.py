"""Damped Gauss-Newton on one slab, with its factors reused for as long as they keep the steps shrinking."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.least_squares import indicators
from symbolic_pinn.solver.spectral.least_squares.iterate import Iterate
from symbolic_pinn.solver.spectral.least_squares.options import Solved
from symbolic_pinn.solver.spectral.linalg.cholesky import GramFactor
from symbolic_pinn.solver.spectral.undefined import Undefined

_SHARES = (1, 0.5, 0.25, 0.1, 0.02)  # of a step, which are tried in turn
_PATIENCE = {True: 6, False: 3}  # steps that may barely help, by whether they are damped or move the parameters
_BARELY = {True: 0.999, False: 0.9}  # the factor on the cost that such a step leaves, by whether it moves those
_TO_BOUND = 0.9  # the share of the way to its bound that a parameter may go
_LEAST_DAMPING, _EASING = 1e-7, 30.0  # after a good step the damping falls by this factor, and below this it ends
_AFTER_SHORT, _AFTER_NONE = (1e-6, 10.0), (1e-5, 30.0)  # its least, and its factor, after a short step and after none
_SMALL, _NEGLIGIBLE = 0.01, 0.03  # of the target: a step that is taken untested, and one that ends the iteration
_AT_FLOOR, _BESIDE_MISFIT = 1.5, 0.1  # within this factor of its least cost, a step below this share of the misfit does
_BENDS, _BEND_HELPS = 5, 0.7  # the most second-order corrections, each of which must lower the cost by this factor
_POLISHES, _CONTRACTS, _FAST = 8, 0.5, 0.15  # corrections with old factors, which must shrink so to count and to go on


class Newton(Iterate):
    undefined: Undefined | None = None
    smooth = True

    def run(self) -> Solved:
        gains: list[float] = []
        for _ in range(self.task.steps):
            self.state = self.linearised()
            self.residual, start, local = self.state.residual, self.weights, self.local
            self.factor = self.factorise(self.state, np.column_stack([self.state.slopes, self.residual]))
            if not self.damping:  # damping hides a singular operator
                self._undamped = self.factor, local
            response = self.system.unpacked(self.factor.solve(np.eye(self.factor.sides)))
            step, slopes, cost = response[..., -1], response[..., :-1], self._cost(self.residual, self.setting)
            change = self._parameter_step(self.factor.root) if self.task.free else np.zeros(slopes.shape[-1])
            settled = self._advance(step + slopes @ change, change)
            moved = self.stage.norm(self.weights - start, local)
            gains.append(self._cost(self.residual, self.setting) / max(cost, 1e-300))
            self.measure()
            self.weigh(self.state)
            # Rows were weighed, and slopes taken, at the start of the step.
            fresh = np.ptp(np.log10(self.local / local)) < 1 and not (slopes.size and moved > 1e-3)
            if self.disc.statement.linear and len(gains) > 1 and not (settled or self.task.free):
                self.disc.gram *= not isinstance(self.factor, GramFactor)  # exact factors would have been done by now
            if (settled and fresh) or self._stalled(gains) or self.disc.exhausted:
                break
        return self._result(settled, slopes if slopes.size else None)

    def _result(self, settled: bool, slopes: np.ndarray | None) -> Solved:
        disc, stage, system = self.disc, self.stage, self.system
        misfits, losses = system.misfits(self.residual, self.groups)
        first = self.task.before is None and self.task.trust is None
        steady = first and not disc.statement.march
        for unseen in (indicators.crossed_poles, indicators.hidden_terms):
            misfits = np.maximum(misfits, unseen(disc, stage, self.weights, self.setting))
        return Solved(
            slab=replace(self.guess, weights=self.weights, slopes=slopes),
            stage=stage,
            setting=self.setting,
            misfits=misfits,
            importance=stage.importance,
            losses=losses,
            scales=self.scales,
            local=self.local,
            spread=self.spread,
            settled=settled,
            smooth=self.smooth,
            undefined=self.undefined,
            slack=indicators.slack(stage, *self._undamped) if first else 0.0,
            leak=indicators.leak(system, self.state, self.residual, self.scales) if steady else 0.0,
            backward=indicators.runs_backward(system, self.state),
        )

    def _stalled(self, gains: list[float]) -> bool:
        """Steps that barely help mean that the cells are too coarse, or that the start was too far."""
        patience = _PATIENCE[bool(self.task.free or self.damping)]
        return len(gains) > patience and min(gains[-patience:]) > _BARELY[bool(self.task.free)]

    def _cost(self, residual: np.ndarray, setting: ParameterValues) -> float:
        with np.errstate(all="ignore"):
            cost = float(np.linalg.norm(np.append(self.rows * residual, self.task.smoothing * setting.parameters)))
        return cost if math.isfinite(cost) else math.inf

    def _parameter_step(self, root: np.ndarray) -> np.ndarray:
        """The parameters' step with the fields eliminated. None goes more than most of the way to its bound."""
        layout, now = self.setting.layout, self.setting.parameters
        smoothing = self.task.smoothing * np.ones(layout.size)
        matrix, side = np.vstack([root[:, :-1], np.diag(smoothing)]), -np.append(root[:, -1], smoothing * now)
        sizes = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
        low, high = _TO_BOUND * (layout.low - now), _TO_BOUND * (layout.high - now)
        change, loose = np.zeros(layout.size), np.ones(layout.size, dtype=bool)
        while loose.any():
            damped = np.vstack([(matrix / sizes)[:, loose], (1e-6 + 10 * self.damping) * np.eye(loose.sum())])
            wanted = np.append(side - matrix[:, ~loose] @ change[~loose], np.zeros(loose.sum()))
            change[loose] = np.linalg.lstsq(damped, wanted)[0] / sizes[loose]
            if not (beyond := (change < low) | (change > high)).any():
                break
            change, loose = np.clip(change, low, high), loose & ~beyond
        return change

    def _advance(self, step: np.ndarray, change: np.ndarray) -> bool:
        """Takes as much of the step as helps, then corrects it with the same factors. True once nothing is left."""
        cost, size = self._cost(self.residual, self.setting), self.stage.norm(step, self.local)
        gain = cost**2 - float(np.sum((self.factor.root @ np.append(change, 1.0)) ** 2))
        small = size <= _SMALL * self.task.target and not self.damping and not change.any()
        if small or (self.task.enough and gain < self.task.enough and self.damping < 1e-5):
            self._accept(*self._trial(self.weights + step, self._moved(change)), (2 if small else 1) * cost)
            return True
        share = next((share for share in _SHARES if self._take(share, step, change, cost)), 0)
        if not share and self._negligible(size):
            return True
        damped, self.smooth = bool(self.damping), self.smooth and share == 1
        if share >= 0.5:
            self.damping = self.damping / _EASING if self.damping > _LEAST_DAMPING else 0.0
        elif share < 0.1:
            least, factor = _AFTER_SHORT if share else _AFTER_NONE
            self.damping = max(least, factor * self.damping)
        if damped or not share:
            return False
        if self._negligible(size):
            return True
        # Corrections hold the parameters fixed, so they cannot tell that those have settled.
        return share == 1 and self._polish(size) and not self.task.free

    def _take(self, share: float, step: np.ndarray, change: np.ndarray, cost: float) -> bool:
        weights, residual, setting = self._trial(self.weights + share * step, self._moved(share * change))
        if self._accept(weights, residual, setting, cost * (1 + 1e-9)):
            return True
        if not np.isfinite(residual).all():
            return False
        # The second-order correction of geodesic acceleration (Transtrum and Sethna, 2012).
        bend = self._correction(residual - (1 - share) * self.residual)
        # Weak readings make a narrow, curved valley, and one correction does not reach its floor.
        for _ in range(1 if self.task.trust is None else _BENDS):
            last, (weights, residual, _) = self._cost(residual, setting), self._trial(weights + bend, setting)
            if self._accept(weights, residual, setting, cost):
                return True
            if not self._cost(residual, setting) < _BEND_HELPS * last:
                break
            bend = self._correction(residual - (1 - share) * self.residual)
        return False

    def _moved(self, change: np.ndarray) -> ParameterValues:
        return (
            self.setting.at(self.setting.layout.feasible(self.setting.parameters + change))
            if change.any()
            else self.setting
        )

    def _polish(self, size: float) -> bool:
        for _ in range(_POLISHES):
            step = self._correction(self.residual)
            last, size = size, self.stage.norm(step, self.local)
            limit = 1.05 * self._cost(self.residual, self.setting)
            if size > _CONTRACTS * last or not self._accept(*self._trial(self.weights + step, self.setting), limit):
                return self._negligible(size)
            if self._negligible(size * min(1.0, 3 * size / last)):
                return True
            if size > _FAST * last:
                break
        return False

    def _negligible(self, size: float) -> bool:
        """Whether a step is small beside the target, or beside a residual that no step on these cells can remove."""
        if size <= _NEGLIGIBLE * self.task.target:
            return True
        if self._cost(self.residual, self.setting) > _AT_FLOOR * np.linalg.norm(self.factor.root[:, -1]):
            return False
        misfits, _ = self.system.misfits(self.residual, self.groups)
        return size <= _BESIDE_MISFIT * np.linalg.norm(misfits * self.stage.importance)

    def _correction(self, residual: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.system.unpacked(self.factor.descend(self.system.gradient(self.state, self.rows, residual)))

    def _trial(self, weights: np.ndarray, setting: ParameterValues) -> tuple[np.ndarray, np.ndarray, ParameterValues]:
        residual = self.system.residual(weights, setting, self.targets)
        if self.undefined is None and np.isfinite(weights).all() and np.isnan(residual).any():
            self.undefined = self.system.undefined(weights, setting)
        return weights, residual, setting

    def _accept(self, weights: np.ndarray, residual: np.ndarray, setting: ParameterValues, limit: float) -> bool:
        if accepted := self._cost(residual, setting) <= limit:
            self.weights, self.residual, self.setting = weights, residual, setting
        return accepted
