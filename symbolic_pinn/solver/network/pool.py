"""Choosing a step's points from a large pool on the device, more of them where the solution is sharp.

The points are weighted back to the pool's measure and chosen by systematic sampling along a space-filling curve. So
the loss is a good quadrature of the true one, on which the position of a front depends.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.sampling import Counts, Drawn, PointSampler

_BITS = 10  # of a coordinate, in the order along the curve
_MOST_POINTS = 60_000  # but always twice what a step takes
_FEW_AXES = 3  # in more, a pool cannot resolve a front, and may be smaller
# Beside 1 for the even points: the shares by residual (Wu et al., 2023), and by the highest derivative.
_BY_RESIDUAL, _BY_CURVATURE = 0.5, 0.7


class PointPool:
    """`factor` is how many points it holds for each of `counts`."""

    def __init__(self, sampler: PointSampler, counts: Counts, factor: int) -> None:
        few = len(sampler.model.coordinates) <= _FEW_AXES
        factor = factor if few else math.ceil(factor / 2)
        factor = min(factor, max(_MOST_POINTS // counts.interior, 2))
        self.counts, self.drawn = counts, sampler.even(Counts(factor * counts.interior, factor * counts.boundary))
        self.drawn = [f.take(_along_curve(f.draw.points)) if few and f.draw.readings is None else f for f in self.drawn]
        self.odds = [torch.ones_like(found.importance) for found in self.drawn]

    def weigh(self, sampler: PointSampler, iterate: Trainable) -> None:
        """Finds where this iterate needs its points."""
        keeping, iterate.passes.keeping = iterate.passes.keeping, False
        for index, found in enumerate(self.drawn):
            if found.draw.readings is None and len(found.importance) > self.counts.of(found.draw.constraint):
                sizes = _sizes(sampler, found, iterate)
                shares = (sizes / (sizes.nanmean(0) + 1e-300)) @ sizes.new_tensor([_BY_RESIDUAL, _BY_CURVATURE])
                self.odds[index] = (1 + shares).nan_to_num(1e-300)
        iterate.passes.keeping = keeping

    def choose(self, sampler: PointSampler, counts: Counts) -> list[Drawn]:
        chosen = []
        for found, odds in zip(self.drawn, self.odds, strict=True):
            if len(odds) > (wanted := counts.of(found.draw.constraint)):
                chances = (odds * (wanted / odds.sum())).clamp(max=1)
                passed = (chances.cumsum(0) + sampler.rng.random()).floor()
                rows = torch.nonzero(passed.diff(prepend=passed.new_zeros(1)))[:, 0]
                found = found._replace(importance=found.importance / chances).take(rows)
            chosen.append(found)
        return chosen


def _along_curve(points: Tensor) -> Tensor:
    """Morton's order."""
    low, high = points.aminmax(dim=0)
    cells = ((points - low) / (high - low + 1e-300) * (2**_BITS - 1)).long()
    axes, places = points.shape[1], torch.arange(points.shape[1], device=points.device)
    keys = torch.zeros_like(cells[:, 0])
    for bit in range(_BITS):
        keys += ((cells >> bit & 1) << (bit * axes + places)).sum(1)
    return keys.argsort(stable=True)


def _sizes(sampler: PointSampler, found: Drawn, iterate: Trainable) -> Tensor:
    """(N, 2) sizes of the residuals, and of the highest derivatives that they read. NaN marks a point of no use."""
    highest: list[Tensor] = []

    def read(points: Tensor, plan: Any, slots: Any, pieces: Any) -> list[Tensor]:
        values = iterate.passes(points, plan, slots, pieces)
        for (field, channel), value in zip(slots, values, strict=True):
            if max(len(derivative) for derivative, _ in plan.channels[channel]) == plan.order:
                highest.append(value.abs() / sampler.model.scales.field_scale[field])
        return values

    state, parts = iterate.state()._replace(read=read), [found.importance.new_zeros(0, 2)]
    for sheet in sampler.sheets([found], iterate):
        highest.clear()
        residuals = sheet.rows(state).norm(dim=1)
        curvature = sum((each for each in highest if each.shape == residuals.shape), torch.zeros_like(residuals))
        parts.append(torch.stack([residuals, curvature * (found.draw.constraint.group == "pde")], 1))
    sizes = found.importance.new_zeros(len(found.importance), 2)
    sizes[distributed.share(len(sizes))] = torch.cat(parts).nan_to_num(math.nan, math.nan)
    sizes[:, 1] *= found.taper**2 * found.importance
    return distributed.total(sizes)
