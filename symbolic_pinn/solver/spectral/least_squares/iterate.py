"""One slab on its way to a solution: its targets, its scales, and the factors of its linearisation."""

from __future__ import annotations

from functools import partial

import numpy as np

from symbolic_pinn.solver.spectral.least_squares.assembly import Linearisation, PartAtPoints
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions
from symbolic_pinn.solver.spectral.linalg.cholesky import GramFactor
from symbolic_pinn.solver.spectral.linalg.frontal_qr import Factor
from symbolic_pinn.solver.spectral.space.fields import Slab

_LARGE = 1e8  # operations of a factorisation, above which normal equations pay


def rest_state(disc: Discretisation, slab: Slab) -> np.ndarray:
    """Weights that hold every field at its typical value."""
    weights = np.zeros_like(slab.weights)
    weights[:, : len(disc.model.fields), 0] = disc.scales.field_shift
    return weights


class Iterate:
    """The current weights and parameters, with the scales that they imply."""

    def __init__(self, disc: Discretisation, guess: Slab, task: NewtonOptions) -> None:
        self.disc, self.task, self.guess = disc, task, guess
        self.stage = disc.stage(guess, task.setting, task.prior)
        self.system, self.setting = self.stage.system, task.setting
        self.weights = guess.weights * self.system.free
        self.scales = disc.first_scales if task.scales is None else task.scales
        self.targets = self._targets()
        self.damping = 0.0

    def _targets(self) -> np.ndarray:
        task, system = self.task, self.system
        targets = np.zeros((system.plain_rows, 1 + (task.slopes or task.free) * task.setting.layout.size))
        readings = iter(self.disc.model.observations)
        for block, run in zip(system.blocks, system.runs, strict=True):
            if block.kind == "data":
                targets[run, 0] = next(readings).values
            elif block.kind == "start" and task.before:
                self._take_over(next(site for site in system.sites if site.block is block), task.before, targets[run])
        return targets

    def _take_over(self, site: PartAtPoints, before: Slab, targets: np.ndarray) -> None:
        points, regions = site.nodes.points, self.guess.elements.region[site.nodes.elements]
        owners, found = (
            before.elements.find(points, regions),
            np.zeros((len(site.kernel), site.count, targets.shape[1])),
        )
        for kernel, sign in [(site.kernel, 1), *site.block.kicks]:
            bound = kernel.bind(self.setting, site.values, before.values(points, owners, kernel.jets).T)
            found[:, site.rows, 0] += sign * kernel.values(self.setting, bound, site.count)
            if targets.shape[1] > 1:
                through = before.values(points, owners, kernel.jets, slopes=True)
                found[:, site.rows, 1:] += sign * kernel.total_slopes(self.setting, bound, through)
        targets[:] = found.reshape(len(targets), -1)

    def measure(self) -> None:
        """Takes the scales from the current fields. One that is round-off beside its last scale keeps that."""
        self.spread = spread = self.task.spread.plus(self.stage.values(self.weights), self.stage.inside.weights)
        found = np.maximum(spread.deviation, (spread.high - spread.low) / 10)
        rounding = 1e-13 * np.abs(spread.mean)
        self.scales = np.where(found > np.maximum(1e-11 * self.scales, rounding), found, self.scales)
        least = np.maximum(rounding / self.task.target, np.maximum(self.task.least, self.disc.least_scales))
        self.scales = np.maximum(np.minimum(self.scales, self.task.most), least)

    def weigh(self, state: Linearisation) -> None:
        self.local = self.system.local_scales(state.sizes, self.scales)
        self.groups = self.system.group_weights(state, self.local)
        if self.task.trust is not None:
            self.groups[self.system.soft] = self.task.trust
        self.rows = self.system.row_weights(self.groups)

    def factorise(self, state: Linearisation, sides: np.ndarray, smooth: float = 0.0) -> Factor:
        """The least damping only pins features that no row can see. `smooth` adds more, to all but the mean."""
        stage, roughness = self.stage, self.stage.basis.roughness
        large = stage.work > _LARGE and (len(stage.elements) > 1 or stage.basis.dimension > 2)
        gram = large and self.disc.gram > 0 and self.task.target > 1e-9
        least = (
            np.where(stage.elements.cut, (1e-9 if self.disc.gram > 1 else 1e-7) if gram else 1e-12, 1e-14)[:, None]
            * roughness
        )
        damping = least + self.damping * np.sqrt(roughness) + smooth * (roughness**2 - 0.99)
        damping = (damping[:, None] / self.local[..., None])[:, self.system.free]
        self.disc.budget.spent += stage.work / (4 if gram else 1)
        slots = partial(self.system.weighted, state, self.rows, sides)
        try:
            return (GramFactor if gram else Factor)(self.system.plan, slots, sides.shape[1], damping)
        except np.linalg.LinAlgError:
            self.disc.gram -= 1
            return self.factorise(state, sides, smooth)

    def linearised(self) -> Linearisation:
        state = self.system.linearised(self.weights, self.setting, self.targets)
        if not np.isfinite(state.residual).all():
            raise self.system.undefined(self.weights, self.setting)
        self.measure()
        self.weigh(state)
        return state

    def meet_conditions(self) -> np.ndarray:
        """The smoothest change that meets the conditions and readings, whatever the equations say."""
        state = self.linearised()
        self.groups[self.system.group_kind == "pde"] = 0.0
        self.rows = self.system.row_weights(self.groups)
        factor = self.factorise(state, state.residual[:, None], smooth=1e-4)
        return self.weights + self.system.unpacked(factor.solve(np.ones((1, 1))))[..., 0]
