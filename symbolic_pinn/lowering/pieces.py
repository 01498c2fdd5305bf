"""The subdomains within which fields are smooth: the materials, cut by the loads."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.lowering import level_sets
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.lowering.host import hosted
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Context


class Subdomains:
    """Numbers the subdomains. `unknowns` gives the present values of the scalar unknowns, which may move the loads."""

    def __init__(self, model: Context, unknowns: Callable[[], Sequence[float | Tensor]]) -> None:
        self.model, self.unknowns = model, unknowns
        self._axes = [load.axis for load in model.loads]
        self._names = [unknown.symbol.name for unknown in model.unknowns]
        self._positions = Formula([load.position for load in model.loads])
        self.moving = bool(self._positions.names)
        self.count = max(len(model.regions), 1) * math.prod(self._axes.count(axis) + 1 for axis in set(self._axes))

    def positions(self, like: Tensor) -> list[Tensor]:
        """Where each load is now, with no gradient."""
        values = zip(self._names, self.unknowns() if self.moving else (), strict=False)
        known = {name: v.detach().to(like) if isinstance(v, Tensor) else like.new_full((), v) for name, v in values}
        held = self._positions.trace(known, (), like.new_zeros(()))
        return [held[index] for index in self._positions.outputs]

    def loads(self) -> list[float]:
        """The same as numbers."""
        return [float(each) for each in self.positions(torch.empty(0, dtype=torch.float64, device="cpu"))]

    def regions(self, points: Tensor) -> Tensor:
        """Each point's material."""
        if not self.model.regions:
            return points.new_zeros(points.shape[0], dtype=torch.long)
        if torch.compiler.is_exporting() or torch.jit.is_tracing():  # such a graph cannot call NumPy
            return level_sets.nearest(places.materials(self.model), points.detach()[:, self.model.space])
        return hosted(places.region_of, self.model, points, 1)[:, 0].long()

    def of(self, points: np.ndarray, regions: np.ndarray | None = None) -> np.ndarray:
        return self(torch.from_numpy(points), None if regions is None else torch.from_numpy(regions)).numpy()

    def __call__(self, points: Tensor, regions: Tensor | None = None) -> Tensor:
        found, positions = self.regions(points) if regions is None else regions, self.positions(points)
        for axis in sorted(set(self._axes)):
            cuts = [position for along, position in zip(self._axes, positions, strict=True) if along == axis]
            found = found * (len(cuts) + 1)
            for cut in cuts:
                found = found + (points[:, axis] > cut)
        return found

    def __deepcopy__(self, memo: Any) -> Subdomains:
        return self  # a copy of a network belongs to the same problem
