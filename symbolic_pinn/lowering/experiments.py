"""The values of the unknowns at points, where each experiment may have its own."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.ir import experiments
from symbolic_pinn.symbolic.model import Context, Coordinate


class UnknownColumns:
    """From the entries of the form's vector to the unknowns by name. One such as ka(subject) is a column."""

    def __init__(self, context: Context) -> None:
        ends = itertools.pairwise([0, *itertools.accumulate(experiments.counts(context))])
        self._entries = [(u.name, *pair, u.axes) for u, pair in zip(context.unknowns, ends, strict=True)]
        self._listed = {axis: _Listed(context.coordinates[axis]) for u in context.unknowns for axis in u.axes}

    def __call__(self, values: Sequence[Tensor], points: Tensor) -> dict[str, Tensor]:
        return {
            name: self._gathered(values[first:last], axes, points) if axes else values[first]
            for name, first, last, axes in self._entries
        }

    def _gathered(self, values: Sequence[Tensor], axes: Sequence[int], points: Tensor) -> Tensor:
        index = points.new_zeros(points.shape[0], dtype=torch.long)
        for axis in axes:
            index = index * len(self._listed[axis].order) + self._listed[axis].nearest(points[:, axis])
        stacked = torch.stack(torch.broadcast_tensors(*values), -1)
        return stacked[index] if stacked.ndim == 1 else stacked.expand(len(index), -1).gather(1, index[:, None])[:, 0]


class _Listed:
    def __init__(self, c: Coordinate) -> None:
        ranked = np.sort(c.values)
        self.order, self._halfway = np.argsort(c.values).tolist(), ((ranked[1:] + ranked[:-1]) / 2).tolist()

    def nearest(self, column: Tensor) -> Tensor:
        rank = torch.bucketize(column.detach().contiguous(), column.new_tensor(self._halfway))
        return rank.new_tensor(self.order)[rank]
