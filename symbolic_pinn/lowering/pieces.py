"""The subdomains within which fields are smooth: the materials, cut by the loads."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from symbolic_pinn.lowering import level_sets
from symbolic_pinn.lowering.experiments import UnknownColumns
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.lowering.host import hosted
from symbolic_pinn.lowering.tables import Interpolated
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Context, Table


class Subdomains:
    """Numbers the subdomains. `unknowns` gives the present values of the scalar unknowns, which may move the loads."""

    def __init__(self, model: Context, unknowns: Callable[[], Sequence[float | Tensor]]) -> None:
        self.model, self.unknowns = model, unknowns
        self._axes, self._time = [load.axis for load in model.loads], model.time  # an impulse's instant is after it
        self._columns, self._positions = UnknownColumns(model), Formula([load.position for load in model.loads])
        self._tables = [Interpolated(f) if isinstance(f, Table) else None for f in model.functions]
        self._parameters = {model.coordinates[axis].name: axis for axis in model.parameters}
        self._middle = [c.middle for c in model.coordinates]
        self.moving = bool(set(self._positions.names) - set(self._parameters))
        self.count = max(len(model.regions), 1) * math.prod(self._axes.count(axis) + 1 for axis in set(self._axes))

    def positions(self, points: Tensor) -> list[Tensor]:
        """Where each load is now, for the parameters of each point, with no gradient."""
        known = {name: points[:, axis].detach() for name, axis in self._parameters.items()}
        if self.moving:
            values = [
                v.detach().to(points) if isinstance(v, Tensor) else points.new_full((), v) for v in self.unknowns()
            ]
            known |= self._columns(values, points)
        held = self._positions.trace(known, self._tables, points.new_zeros(()))  # type: ignore[arg-type]
        return [held[index] for index in self._positions.outputs]

    def loads(self) -> list[float]:
        """The same as numbers, for one experiment."""
        return [float(each) for each in self.positions(torch.tensor([self._middle], dtype=torch.float64, device="cpu"))]

    def regions(self, points: Tensor) -> Tensor:
        """Each point's material."""
        if not self.model.regions:
            return points.new_zeros(points.shape[0], dtype=torch.long)
        if torch.compiler.is_exporting() or torch.jit.is_tracing():  # such a graph cannot call NumPy
            return level_sets.nearest(places.materials(self.model), points.detach()[:, self.model.space])
        return hosted(places.region_of, self.model, points, 1)[:, 0].long()

    def __call__(self, points: Tensor, regions: Tensor | None = None) -> Tensor:
        found, positions = self.regions(points) if regions is None else regions, self.positions(points)
        for axis in sorted(set(self._axes)):
            cuts = [position for along, position in zip(self._axes, positions, strict=True) if along == axis]
            found = found * (len(cuts) + 1)
            for cut in cuts:
                found = found + (points[:, axis] >= cut if axis == self._time else points[:, axis] > cut)
        return found

    def __getstate__(self) -> dict[str, Any]:
        """A form's scales hold closures, and only its context is needed."""
        return vars(self) | {
            "model": Context(**{each.name: getattr(self.model, each.name) for each in fields(Context)})
        }

    def __deepcopy__(self, memo: Any) -> Subdomains:
        """A copy of a network belongs to the same problem, unless that has been copied along with it."""
        owner = memo.get(id(getattr(self.unknowns, "__self__", self)))
        return self if owner is None else Subdomains(self.model, getattr(owner, self.unknowns.__name__))
