"""The rows of the least-squares problem: where they are, and what they weigh."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy
import torch
from torch import Tensor

from symbolic_pinn.lowering.collocation import BlockTensors, Draw, draw
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.quadrature import Quadratures
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.symbolic import places

_POOL = 4  # candidates for each point that is chosen by its residual
_NEAR = 0.1  # the share of the equations' points that are moved towards a condition
_NEAREST = 1e-4  # the least fraction of the way that is left


class Sheet(NamedTuple):
    """A block, and the factors, (N, expressions), that turn its residuals into rows."""

    block: BlockTensors
    roots: Tensor

    @property
    def is_data(self) -> bool:
        return self.block.constraint.kind == "data"


class Drawn(NamedTuple):
    """A draw, and how much each of its points counts."""

    draw: Draw
    importance: np.ndarray


class PointSampler:
    """`roots` holds, for each constraint, the root of each expression's weight over its size.

    Every process draws the same points and keeps its share, so their number does not change the answer.
    """

    def __init__(
        self, roots: dict[Constraint, np.ndarray], setting: Quadratures, iterate: Trainable, rng: np.random.Generator
    ) -> None:
        self.roots, self.setting, self.iterate, self.rng = roots, setting, iterate, rng
        self.model = setting.model
        self.horizon = 1.0  # the share of the time interval, from its start, that points are drawn in

    def even(self, interior: int, boundary: int) -> list[Drawn]:
        """Even points, some of them moved close to the conditions, where a network could otherwise hide a jump."""
        draws = [self._early(draw(c, interior if c.group == "pde" else boundary, self.rng)) for c in self.roots]
        edges = [d.points for d in draws if d.constraint.group in ("boundary", "initial") and len(d.points)]
        return [
            self._near(d, edges) if d.constraint.group == "pde" and edges else Drawn(d, np.ones(len(d.points)))
            for d in draws
            if len(d.points)
        ]

    def _early(self, found: Draw) -> Draw:
        time, place = self.model.time, found.constraint.place
        if self.horizon == 1 or time is None or not len(found.points):
            return found
        start, moments = self.model.low[time], found.points[:, time]
        if found.constraint.kind == "data" or time in dict(place.pinned) or place.where is not sympy.true:
            return found.take(moments <= start + self.horizon * (self.model.high[time] - start))
        found.points[:, time] = start + self.horizon * (moments - start)
        return found

    def _near(self, found: Draw, edges: Sequence[np.ndarray]) -> Drawn:
        count, rng = int(_NEAR * len(found.points)), self.rng
        points, importance = found.points.copy(), np.ones(len(found.points))
        if count and not any(term.rule for term in found.constraint.lowered[0].sums):
            rows = rng.choice(len(points), count, replace=False)
            targets = rng.permutation(np.concatenate([rng.choice(edge, count) for edge in edges]))[:count]
            left = _NEAREST ** rng.random(count)
            moved = targets + left[:, None] * (points[rows] - targets)
            kept = places.contains(self.model, moved, 0.0) & places.selects(self.model, found.constraint.place, moved)
            points[rows[kept]], importance[rows[kept]] = moved[kept], left[kept]
        return Drawn(found._replace(points=points), importance)

    def adapted(self, interior: int, boundary: int) -> list[Drawn]:
        """Half even, and half in proportion to the residual (Wu et al., 2023)."""
        chosen = []
        for pool in self.even(_POOL * interior, _POOL * boundary):
            wanted = interior if pool.draw.constraint.group == "pde" else boundary
            if pool.draw.constraint.kind != "data" and len(pool.importance) > wanted:
                sizes = self._sizes(pool)
                finite = np.isfinite(sizes)
                odds = np.where(finite, 1 + sizes / (np.mean(sizes[finite]) or 1.0), 1e-300) if finite.any() else 1.0
                rows = np.sort(np.argsort(self.rng.exponential(size=len(sizes)) / odds)[:wanted])
                pool = Drawn(pool.draw.take(rows), pool.importance[rows])
            chosen.append(pool)
        return chosen

    @torch.no_grad()
    def _sizes(self, pool: Drawn) -> np.ndarray:
        state = self.iterate.state()
        parts = [on_host((block.values(state) * roots).norm(dim=1)) for block, roots in self.sheets([pool], False)]
        return np.concatenate(distributed.gather(np.concatenate([np.empty(0), *parts])))

    def sheets(self, drawn: Sequence[Drawn], small: bool) -> list[Sheet]:
        """This process's share, in blocks that fit in a cache. `small` ones suit a backward pass for each row."""
        like, sheets = self.iterate.vector, []
        readings = sum(len(observation.values) for observation in self.iterate.model.observations)
        for found, importance in drawn:
            count = readings if found.constraint.kind == "data" else importance.sum()
            roots = np.sqrt(importance / count)[:, None] * self.roots[found.constraint]
            mine = distributed.share(len(importance))
            size = self._block_size(found.constraint, small)
            for start in range(mine.start, mine.stop, size):
                rows = slice(start, min(start + size, mine.stop))
                sheets.append(Sheet(BlockTensors(found.take(rows), self.setting, like), like.new_tensor(roots[rows])))
        return sheets

    def _block_size(self, constraint: Constraint, small: bool) -> int:
        lowered, roomy = constraint.lowered[0], 1 if self.iterate.vector.is_cpu else 32
        if small or any(term.rule and (term.shared != [] or not term.same_weights) for term in lowered.sums):
            return 64 * math.isqrt(roomy)
        channels = max((len(read.plan.channels) for read in lowered.reads), default=1)
        return roomy * int(np.clip(16384 // channels, 128, 1024))
