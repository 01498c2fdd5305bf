"""The pieces of a domain within which fields are smooth: its materials, cut by its loads."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.networks.derivatives import eagerly
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Context
from symbolic_pinn.symbolic.places import region_of


class Subdomains:
    """Numbers the pieces. `unknowns` gives the present values of the scalar unknowns, which may move the loads."""

    def __init__(self, model: Context, unknowns: Callable[[], Sequence[float]]) -> None:
        self.model, self.unknowns = model, unknowns
        self._axes = [load.axis for load in model.loads]
        self._program = Program([load.position for load in model.loads])
        self.moving = bool(self._program.inputs)
        self.count = max(len(model.regions), 1) * math.prod(self._axes.count(axis) + 1 for axis in set(self._axes))

    def positions(self) -> tuple[float, ...]:
        """Where each load is now."""
        symbols = [unknown.symbol for unknown in self.model.unknowns]
        values = dict(zip(symbols, self.unknowns(), strict=False)) if self.moving else {}
        return tuple(float(position) for position in self._program(values))

    def of(self, points: np.ndarray, regions: np.ndarray | None = None) -> np.ndarray:
        found = region_of(self.model, points) if regions is None else regions
        positions = self.positions()
        for axis in sorted(set(self._axes)):
            cuts = sorted(position for along, position in zip(self._axes, positions, strict=True) if along == axis)
            found = found * (len(cuts) + 1) + np.searchsorted(cuts, points[:, axis])
        return found

    def __call__(self, points: Tensor) -> Tensor:
        return eagerly(lambda: torch.as_tensor(self.of(on_host(points)), device=points.device))

    def __deepcopy__(self, memo: Any) -> Subdomains:
        return self  # a copy of a network belongs to the same problem


def on_host(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()
