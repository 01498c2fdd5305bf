"""The weight of each constraint's rows, and how the readings' weight falls until the physics is a constraint."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.inference import Fit
from symbolic_pinn.ir.blocks import GROUPS
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.batch import FormulaInputs
from symbolic_pinn.lowering.collocation import BlockTensors
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.weights import Weights, weights_by_expression
from symbolic_pinn.networks.channels import ChannelPlan
from symbolic_pinn.networks.derivatives import Slots
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.coefficients import MANY_AXES
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.rows import Sheet

_CONDITIONS = 10.0  # the weight of conditions, and of readings at first, beside equations of weight 1
FINE = 1e-4  # a tolerance that is never lowered for the sake of the standard errors
_NUDGE = 1e-5  # of a finite difference
_USUAL_NOISE = 0.05  # as a share of the signal
_FAINT = 1e-4  # a weight of the readings at which their noise no longer bends the fields, at tol = 1e-4


@torch.no_grad()
def group_losses(sheets: Sequence[Sheet], iterate: Trainable) -> dict[str, float]:
    """Each group's sum of squared rows, over all processes."""
    state, sums = iterate.state(), iterate.vector.new_zeros(len(GROUPS))
    for sheet in sheets:
        sums[GROUPS.index(sheet.block.constraint.group)] += sheet.rows(state).square().sum()
    return {group: loss for group, loss in zip(GROUPS, distributed.total(sums).tolist(), strict=True) if loss}


def term_sizes(block: BlockTensors, state: FormulaInputs, model: Form) -> np.ndarray:
    """How much each residual changes, linearly, when the fields and their derivatives change by their scales."""
    generator, scales = torch.Generator().manual_seed(0), model.scales

    def nudged(points: Tensor, plan: ChannelPlan, slots: Slots, pieces: Tensor | None) -> list[Tensor]:
        found = []
        for (field, channel), value in zip(slots, state.read(points, plan, slots, pieces), strict=True):
            size = sum(abs(weight) / scales.lengths[list(axes)].prod() for axes, weight in plan.channels[channel])
            noise = torch.randn(value.shape, generator=generator, dtype=value.dtype).to(value)
            found.append(value + _NUDGE * scales.field_scale[field] * size * noise)
        return found

    change = (block.values(state._replace(read=nudged)) - block.values(state)) / _NUDGE
    return on_host(change.square().nanmean(0).sqrt())


def _overcounted(constraint: Constraint) -> float:
    """An equation's size lets a field vary in full along every axis, but many axes share its variation."""
    axes = len(constraint.model.coordinates)
    return axes if constraint.group == "pde" and axes >= MANY_AXES else 1


class Weighting:
    """A user's weights multiply the solver's own, and a weight given for "data" is kept as it is."""

    def __init__(self, constraints: Sequence[Constraint], given: Weights, tol: float) -> None:
        factors = weights_by_expression(constraints, given)
        self.sizes = {c: np.array(c.sizes()) / _overcounted(c) for c in constraints}
        self._factors = {c: np.array(found, dtype=float) for c, found in zip(constraints, factors, strict=True)}
        self.data, self.faint = _CONDITIONS, _FAINT * min(tol / 1e-4, 10.0)
        self.faintest = 1e-4 * self.faint  # for readings that the equations fit badly
        self._held = isinstance(given, Mapping) and "data" in given
        self._noise = {c: self._precision(c, None) for c in constraints if c.kind == "data"}
        self._prior: np.ndarray | None = None
        self.eased: Mapping[Constraint, np.ndarray] = {}  # further divisors of some residuals

    def copied(self, renamed: Mapping[Constraint, Constraint] | None = None) -> Weighting:
        """With `renamed`, for only those constraints, under their new names."""
        other, renamed = copy.copy(self), {c: c for c in self.sizes} if renamed is None else renamed
        other.sizes = {new: self.sizes[old].copy() for old, new in renamed.items()}
        other._factors = {new: self._factors[old] for old, new in renamed.items()}
        return other

    def add(self, constraint: Constraint, sizes: np.ndarray) -> None:
        self.sizes[constraint], self._factors[constraint] = sizes, np.ones(len(sizes))

    def roots(self, judging: bool = False) -> dict[Constraint, np.ndarray]:
        """For a PointSampler. Judging ignores the user's weights, and takes the physics as a constraint."""
        roots = {}
        for constraint, sizes in self.sizes.items():
            factors = np.ones(len(sizes)) if judging else self._factors[constraint]
            if constraint.kind == "data":
                found = np.sqrt(factors) * self._unit(judging) / self._noise[constraint]
            else:
                found = np.sqrt(factors * (1.0 if constraint.group == "pde" else _CONDITIONS)) / sizes
                found /= self.eased.get(constraint, 1.0)
            if found.any():
                roots[constraint] = found
        return roots

    def _unit(self, judging: bool) -> float:
        """The root of the weight of a misfit of one standard deviation.

        Readings that stand in for conditions are judged at a weight that rises as their noise falls: they bend the
        fields by no more than that noise, and at a faint weight the fields could drift from them unseen.
        """
        noises = [noise / self.sizes[c][0] for c, noise in self._noise.items()]
        weight = min(self.data, self.faint) / 10 if judging else self.data
        if judging and not next(iter(self._noise)).model.determined:
            weight = min(self.data, weight * max(1.0, _USUAL_NOISE / max(noises)) ** 2)
        return math.sqrt(weight) * min(noises)

    def _precision(self, constraint: Constraint, fit: Fit | None) -> float:
        """The noise of a reading whose relative weight is 1. Until it is known, it is a share of the signal."""
        observation, size = constraint.observation, float(self.sizes[constraint][0])
        if observation.sigma is not None:
            return float(np.mean(observation.sigma**-2.0) ** -0.5)
        noise = fit.noise[observation.label] if fit else math.nan
        return max(noise, 1e-4 * size) if math.isfinite(noise) else _USUAL_NOISE * size

    def prior(self, iterate: Trainable, judging: bool = False) -> Tensor:
        """The weight of each parameter against 0: mild, until the readings have chosen the smoothness."""
        if self._prior is None or not self._noise:
            return iterate.vector.new_tensor(np.linalg.norm(iterate.layout.penalty(iterate.parameters())[1], axis=0))
        readings = sum(len(constraint.observation.values) for constraint in self._noise)
        return iterate.vector.new_tensor(self._prior * self._unit(judging) / math.sqrt(readings))

    def learn(self, fit: Fit) -> bool:
        """Takes the noise levels and the smoothness from a fit, and says whether they were already about right."""
        noise = {constraint: self._precision(constraint, fit) for constraint in self._noise}
        ratios = [noise[constraint] / self._noise[constraint] for constraint in noise]
        steady = max(ratios, default=1.0) <= 1.05 * min(ratios, default=1.0)
        if fit.prior.any():
            steady &= self._prior is not None and np.allclose(self._prior, fit.prior, rtol=0.5, atol=0.0)
            self._prior = fit.prior
        self._noise = noise
        return steady

    def tolerance(self, tol: float, band: float = 0.0) -> float:
        """The tolerance, lowered to the standard error of the readings' mean, or to half of a wider `band`."""
        errors = [noise / self.sizes[c][0] / math.sqrt(len(c.observation.values)) for c, noise in self._noise.items()]
        return min(tol, max(min(errors, default=math.inf), band / 2, FINE))

    def relax(self, losses: Mapping[str, float], before: Mapping[str, float], stalled: bool) -> bool:
        """Lowers the readings' weight once their misfit has stopped falling and still pulls on the physics.

        Readings that the equation fits badly pull harder, so a `stalled` training may go below the usual floor.
        """
        misfit, total = losses.get("data", 0.0), sum(losses.values())
        floor = self.faintest if stalled and misfit > 0.9 * total else self.faint
        if self._held or self.data <= floor or misfit <= max(0.8 * before.get("data", math.inf), 0.2 * total):
            return False
        self.data = max(self.data / (100 if stalled else 10), floor)
        return True
