"""Damped Gauss-Newton on one window, with its factors reused for as long as they keep the steps shrinking."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from symbolic_pinn.solver.cells import hazards
from symbolic_pinn.solver.cells.elimination import Factor
from symbolic_pinn.solver.cells.gram import GramFactor
from symbolic_pinn.solver.cells.network import Window
from symbolic_pinn.solver.cells.system import Linearisation, Site
from symbolic_pinn.solver.cells.undefined import Undefined, diagnose
from symbolic_pinn.solver.cells.workshop import Spread, Stage, Workshop
from symbolic_pinn.solver.kernels import Setting

import os
_LARGE = float(os.environ.get('LARGE', 1e8))
DEBUG = int(os.environ.get("DEBUG", 0))


@dataclass(frozen=True)
class Task:
    """What one window is solved for.

    `target` is the score to reach. `before` and `spread` are what earlier windows left, and `least` is how much each
    field is expected to vary in the end. `trust` weighs the groups of
    readings and the prior, and with `free` the parameters move too, held back by `smoothing`. A `relief` from 0 to 1 takes away that share of
    whatever drives the fields from rest. A step that would lower the squared cost by less than `enough` is the last.
    """

    setting: Setting
    target: float
    slopes: bool = False
    before: Window | None = None
    spread: Spread = field(default_factory=Spread)
    scales: np.ndarray | None = None
    trust: np.ndarray | None = None
    smoothing: np.ndarray | float = 0.0
    least: np.ndarray | float = 0.0
    most: np.ndarray | float = math.inf
    prior: bool = False
    free: bool = False
    relief: float = 0.0
    enough: float = 0.0
    steps: int = 40


@dataclass(frozen=True)
class Solved:
    """`misfits` holds each piece's scaled residual, and `local` its fields' scales.

    `slack` is how far a unit of random residual moves the fields, which is huge where they are not unique.
    `leak` is the equations' imbalance over whole cells, and `backward` marks a march against diffusion.
    """

    window: Window
    stage: Stage | None
    setting: Setting
    misfits: np.ndarray
    importance: np.ndarray
    losses: dict[str, float]
    scales: np.ndarray
    local: np.ndarray
    spread: Spread
    settled: bool
    undefined: Undefined | None = None
    slack: float = 0.0
    leak: float = 0.0
    backward: bool = False

    @property
    def score(self) -> float:
        return float(np.linalg.norm(self.misfits * self.importance))


def rest_state(shop: Workshop, window: Window) -> np.ndarray:
    """Weights that hold every field at its typical value."""
    weights = np.zeros_like(window.weights)
    weights[:, : len(shop.model.fields), 0] = shop.scales.field_shift
    return weights


class Newton:
    def __init__(self, shop: Workshop, guess: Window, task: Task) -> None:
        self.shop, self.task, self.guess = shop, task, guess
        self.stage = shop.stage(guess, task.setting, task.prior)
        self.system, self.setting = self.stage.system, task.setting
        self.weights = guess.weights * self.system.free
        self.scales = shop.first_scales if task.scales is None else task.scales
        self.targets = self._targets()
        self.damping = 0.0
        self.undefined: Undefined | None = None

    def _targets(self) -> np.ndarray:
        task, system = self.task, self.system
        targets = np.zeros((system.plain_rows, 1 + (task.slopes or task.free) * task.setting.layout.size))
        readings = iter(self.shop.model.observations)
        for block, run in zip(system.blocks, system.runs, strict=True):
            if block.kind == "data":
                targets[run, 0] = next(readings).values
            elif block.kind == "start" and task.before:
                self._take_over(next(site for site in system.sites if site.block is block), task.before, targets[run])
        if task.relief:
            drive = system.unscaled(system.residual(rest_state(self.shop, self.guess), task.setting, targets))
            targets[:, 0] += task.relief * drive * (system.group_kind != "seam")[system.row_group]
        return targets

    def _take_over(self, site: Site, before: Window, targets: np.ndarray) -> None:
        points, regions = site.spots.points, self.guess.pieces.region[site.spots.pieces]
        owners, found = before.pieces.find(points, regions), np.zeros((len(site.kernel), site.count, targets.shape[1]))
        for kernel, sign in [(site.kernel, 1), *site.block.kicks]:
            bound = kernel.bind(self.setting, site.values, before.values(points, owners, kernel.jets).T)
            found[:, site.rows, 0] += sign * kernel.values(self.setting, bound, site.count)
            if targets.shape[1] > 1:
                through = before.values(points, owners, kernel.jets, slopes=True)
                found[:, site.rows, 1:] += sign * kernel.total_slopes(self.setting, bound, through)
        targets[:] = found.reshape(len(targets), -1)

    def _measure(self) -> None:
        """Takes the scales from the current fields. One that is round-off beside its last scale keeps that."""
        self.spread = spread = self.task.spread.plus(self.stage.values(self.weights), self.stage.inside.weights)
        found = np.maximum(spread.deviation, (spread.high - spread.low) / 10)
        rounding = 1e-13 * np.abs(spread.mean)
        self.scales = np.where(found > np.maximum(1e-11 * self.scales, rounding), found, self.scales)
        self.scales = np.maximum(np.maximum(np.minimum(self.scales, self.task.most), rounding / self.task.target), self.task.least)
        self.scales = np.maximum(self.scales, self.shop.least_scales)

    def _weigh(self, state: Linearisation) -> None:
        self.local = self.system.local_scales(state.sizes, self.scales)
        self.groups = self.system.group_weights(state, self.local)
        if self.task.trust is not None:
            self.groups[self.system.soft] = self.task.trust
        self.rows = self.system.row_weights(self.groups)

    def factorise(self, state: Linearisation, sides: np.ndarray, smooth: float = 0.0) -> Factor:
        """The least damping only pins features that no row can see. `smooth` adds more, to all but the mean."""
        roughness = self.stage.basis.roughness
        gram = self.shop.gram and self.stage.work > _LARGE and (len(self.stage.pieces) > 1 or self.stage.basis.dimension > 2) and self.task.target > 1e-9
        least = np.where(self.stage.pieces.cut, 1e-9 if gram else 1e-12, 1e-14)[:, None] * roughness
        damping = (least + self.damping * np.sqrt(roughness) + smooth * (roughness**2 - 0.99))[:, None] / self.local[..., None]
        self.shop.spent += self.stage.work / (4 if gram else 1)
        slots, damping = partial(self.system.weighted, state, self.rows, sides), damping[:, self.system.free]
        try:
            return (GramFactor if gram else Factor)(self.system.plan, slots, sides.shape[1], damping)
        except np.linalg.LinAlgError:
            if DEBUG: print("GRAM FAILED")
            self.shop.gram = False
            return self.factorise(state, sides, smooth)

    def linearised(self) -> Linearisation:
        state = self.system.linearised(self.weights, self.setting, self.targets)
        if not np.isfinite(state.residual).all():
            raise diagnose(self.system, self.weights, self.setting)
        self._measure()
        self._weigh(state)
        return state

    def meet_conditions(self) -> np.ndarray:
        """The smoothest change that meets the conditions and readings, whatever the equations say."""
        state = self.linearised()
        self.groups[self.system.group_kind == "pde"] = 0.0
        self.rows = self.system.row_weights(self.groups)
        factor = self.factorise(state, state.residual[:, None], smooth=1e-4)
        return self.weights + self.system.unpacked(factor.solve(np.ones((1, 1))))[..., 0]

    def run(self) -> Solved:
        settled, costs, slopes, size = False, [], None, 0.0
        for _ in range(self.task.steps):
            state = self.linearised()
            start, local = self.weights, self.local
            self.residual = state.residual
            factor = self.factorise(state, np.column_stack([state.slopes, state.residual]))
            response = self.system.unpacked(factor.solve(np.eye(factor.sides)))
            slopes = response[..., :-1]
            change = self._parameter_step(factor.root) if self.task.free else np.zeros(factor.sides - 1)
            before = self._cost(self.residual, self.setting)
            settled = self._advance(state, factor, response[..., -1] + slopes @ change, change)
            moved, size, last = self.stage.norm(self.weights - start, local), self.stage.norm(response[..., -1], local), size
            costs.append(self._cost(self.residual, self.setting) / max(before, 1e-300))
            if moved > 0.09 * size and size < 0.8 * last and not self.damping and not self.task.free:
                costs[-1] = min(costs[-1], 0.8)
            self._measure()
            self._weigh(state)
            ratios = self.local / local
            fresh = ratios.max() < 10 * ratios.min() and not (slopes.size and moved > 1e-3)
            if isinstance(factor, GramFactor) and self.shop.statement.linear and not (settled or self.task.free) and len(costs) > 1:
                if DEBUG: print("GRAM POOR")
                self.shop.gram = False
            if DEBUG > 1: print("      newton", f"{before:.2e} {costs[-1]:.2e} moved {moved:.1e} damp {self.damping:.0e}", settled, fresh, self.scales, self.setting.parameters[:4])
            if (settled and fresh) or self._stalled(costs) or self.shop.exhausted:
                break
        misfits, losses = self.system.misfits(self.residual, self.groups)
        misfits = np.maximum(misfits, hazards.crossed_poles(self.shop, self.stage, self.weights, self.setting))
        window = replace(self.guess, weights=self.weights, slopes=slopes if slopes is not None and slopes.size else None)
        importance, backward = self.stage.importance, hazards.runs_backward(self.system, state)
        slack = leak = 0.0
        if not self.shop.statement.march and self.task.trust is None:
            slack, leak = self._slack(state, factor), hazards.leak(self.system, state, self.residual, self.scales)
        return Solved(window, self.stage, self.setting, misfits, importance, losses, self.scales, self.local, self.spread, settled, self.undefined, slack, leak, backward)

    def _slack(self, state: Linearisation, factor: Factor) -> float:
        """One step of inverse iteration from a random start: about one over the least singular value."""
        stage, rng, push = self.stage, np.random.default_rng(0), np.zeros_like(self.weights)
        shares = np.sqrt(stage.inside.weights / stage.volumes[stage.inside.pieces]) * stage.importance[stage.inside.pieces]
        for index in range(push.shape[1]):
            stage.design.add_transposed((0,) * stage.basis.dimension, shares * rng.normal(size=len(shares)), push[:, index])
        moved = self.system.unpacked(factor.descend((push / self.local[..., None])[:, self.system.free]))
        return math.sqrt(self.stage.norm(moved, self.local))

    def _stalled(self, costs: list[float]) -> bool:
        """Steps that barely help mean that the cells are too coarse, or that the start was too far."""
        patience = 6 if self.task.free or self.damping else 3
        return len(costs) > patience and min(costs[-patience:]) > (0.999 if self.task.free else 0.9)

    def _cost(self, residual: np.ndarray, setting: Setting) -> float:
        with np.errstate(all="ignore"):
            cost = math.hypot(np.linalg.norm(self.rows * residual), np.linalg.norm(self.task.smoothing * setting.parameters))
        return cost if math.isfinite(cost) else math.inf

    def _parameter_step(self, root: np.ndarray) -> np.ndarray:
        """The parameters' step with the fields eliminated. None goes more than most of the way to its bound."""
        layout, now = self.setting.layout, self.setting.parameters
        smoothing = self.task.smoothing * np.ones(layout.size)
        matrix, side = np.vstack([root[:, :-1], np.diag(smoothing)]), -np.append(root[:, -1], smoothing * now)
        sizes = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
        low, high = 0.9 * (layout.low - now), 0.9 * (layout.high - now)
        change, loose = np.zeros(layout.size), np.ones(layout.size, dtype=bool)
        while loose.any():
            damped = np.vstack([(matrix / sizes)[:, loose], (1e-6 + 10 * self.damping) * np.eye(loose.sum())])
            wanted = np.append(side - matrix[:, ~loose] @ change[~loose], np.zeros(loose.sum()))
            change[loose] = np.linalg.lstsq(damped, wanted)[0] / sizes[loose]
            if not (beyond := (change < low) | (change > high)).any():
                break
            change, loose = np.clip(change, low, high), loose & ~beyond
        return change

    def _advance(self, state: Linearisation, factor: Factor, step: np.ndarray, change: np.ndarray) -> bool:
        """Takes as much of the step as helps, then corrects it with the same factors. True once nothing is left."""
        cost, size = self._cost(self.residual, self.setting), self.stage.norm(step, self.local)
        gain = cost**2 - float(np.sum((factor.root @ np.append(change, 1.0)) ** 2))
        if self.task.enough and gain < self.task.enough and self.damping < 1e-5:
            self._accept(*self._trial(self.weights + step, self.setting.at(self.setting.parameters + change)), cost)
            return True
        if size <= 0.01 * self.task.target and not self.damping and not change.any():
            self._accept(*self._trial(self.weights + step, self.setting), 2 * cost)
            return True
        for share in (1.0, 0.5, 0.25, 0.1, 0.02):
            setting = self.setting.at(self.setting.parameters + share * change) if change.any() else self.setting
            weights, residual, setting = self._trial(self.weights + share * step, setting)
            if self._accept(weights, residual, setting, cost * (1 + 1e-9)):
                break
            # The second-order correction of geodesic acceleration (Transtrum and Sethna, 2012).
            if np.isfinite(residual).all():
                bend = self._correction(state, factor, residual - (1 - share) * self.residual)
                # Heavy rows can veto a good step, so also take one that shrinks the next (Deuflhard, 2004).
                nearer = self.stage.norm(bend + (1 - share) * step, self.local) < (1 - share / 3) * size
                if nearer and not (self.task.free or self.damping):
                    self._accept(weights, residual, setting, 1e300)
                    self._accept(*self._trial(weights + bend, setting), self._cost(residual, setting))
                    break
                if self._accept(*self._trial(weights + bend, setting), cost):
                    break
        else:
            if self._negligible(size, factor):
                return True
            self.damping = max(1e-5, 30 * self.damping)
            return False
        damped, self.damping = self.damping, (self.damping / 30 if self.damping > 1e-7 else 0.0) if share >= 0.5 else self.damping
        if share < 0.1:
            self.damping = max(1e-6, 10 * self.damping)
        if damped or share < 1:
            return not damped and self._negligible(size, factor)
        if self.task.free:
            return self._negligible(size, factor) or (self._polish(state, factor, size) and False)
        return self._negligible(size, factor) or self._polish(state, factor, size)

    def _polish(self, state: Linearisation, factor: Factor, size: float) -> bool:
        for _ in range(8):
            step = self._correction(state, factor, self.residual)
            last, size = size, self.stage.norm(step, self.local)
            limit = 1.05 * self._cost(self.residual, self.setting)
            if size > 0.5 * last or not self._accept(*self._trial(self.weights + step, self.setting), limit):
                return self._negligible(size, factor)
            if self._negligible(size * min(1.0, 3 * size / last), factor):
                return True
            if size > 0.15 * last:
                break
        return False

    def _negligible(self, size: float, factor: Factor) -> bool:
        """Whether a step is small beside the target, or beside a residual that no step on these cells can remove."""
        if size <= 0.03 * self.task.target:
            return True
        if self._cost(self.residual, self.setting) > 1.5 * np.linalg.norm(factor.root[:, -1]):
            return False
        misfits, _ = self.system.misfits(self.residual, self.groups)
        return size <= 0.1 * np.linalg.norm(misfits * self.stage.importance)

    def _correction(self, state: Linearisation, factor: Factor, residual: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.system.unpacked(factor.descend(self.system.gradient(state, self.rows, residual)))

    def _trial(self, weights: np.ndarray, setting: Setting) -> tuple[np.ndarray, np.ndarray, Setting]:
        residual = self.system.residual(weights, setting, self.targets)
        if self.undefined is None and np.isfinite(weights).all() and np.isnan(residual).any():
            self.undefined = diagnose(self.system, weights, setting)
        return weights, residual, setting

    def _accept(self, weights: np.ndarray, residual: np.ndarray, setting: Setting, limit: float) -> bool:
        if accepted := self._cost(residual, setting) <= limit:
            self.weights, self.residual, self.setting = weights, residual, setting
        return accepted
