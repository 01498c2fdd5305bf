"""Derivatives of values on a regular grid: by FFT along a periodic axis, and by finite differences along the others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.geometry import Box
from symbolic_pinn.lowering.host import as_tensor, is_constant, untraced
from symbolic_pinn.networks.channels import ChannelPlan, Derivative
from symbolic_pinn.symbolic.model import Context

_ACCURACY = 4  # the order of the differences
_NEIGHBOURS = 6  # grid values along each axis in an interpolation, which nonlocal terms need
_ON_NODE = 1e-4  # a point this near to a grid line, in steps, is on it


class GridAxis(NamedTuple):
    name: str
    low: float
    high: float
    periodic: bool


def grid_axes(model: Context) -> list[GridAxis]:
    if not (model.shape is None or isinstance(model.shape, Box)):
        raise UsageError("a regular grid needs a box, and this domain has a shape", fix="use residual() at points")
    for c in (c for c in model.coordinates if c.values):
        if model.variants or not np.allclose(c.values, np.linspace(c.low, c.high, len(c.values)), rtol=1e-9, atol=0):
            raise UsageError(
                f"the listed values of {c.name} do not make a regular grid", fix="use residual() at points"
            )
    return [GridAxis(c.name, c.low, c.high, c.periodic) for c in model.coordinates]


@lru_cache(maxsize=64)
def _differences(count: int, order: int) -> tuple[Tensor, Tensor]:
    """(width, count) neighbours and their weights for a step of 1: central where they fit, one-sided at the ends."""
    width, reach = order + _ACCURACY, (order + 1) // 2 + _ACCURACY // 2 - 1
    rows = np.arange(count)
    offsets = np.clip(rows - reach, 0, count - width)[:, None] + np.arange(width) - rows[:, None]
    weights = np.zeros((count, width))
    for pattern in np.unique(offsets, axis=0):
        used = np.abs(pattern) <= reach if pattern[0] <= -reach and pattern[-1] >= reach else np.full(width, True)
        moments = pattern[used].astype(float) ** np.arange(used.sum())[:, None]
        found = np.linalg.solve(moments, math.factorial(order) * np.eye(used.sum())[order])
        weights[np.ix_((offsets == pattern).all(axis=1), used)] = found
    with torch.inference_mode(False):
        return as_tensor((offsets + rows[:, None]).T), as_tensor(weights.T)


def _kept_differences(count: int, order: int) -> tuple[Tensor, Tensor]:
    return _differences(count, order)  # `untraced` takes only a plain function


class GridValues:
    """Stands where a network would, for (B, fields, n1, n2, ...) values. `points` is the grid, last axis fastest."""

    def __init__(self, values: Any, axes: Sequence[GridAxis], fields: Sequence[str]) -> None:
        if isinstance(values, Tensor) and values.is_complex() and values.dim() > 1:
            values = torch.stack([values.real, values.imag], 2).flatten(1, 2)
        fits = isinstance(values, Tensor) and values.dim() == 2 + len(axes) and values.shape[1] == len(fields)
        if not (fits and values.is_floating_point() and min(values.shape[2:]) > 1):
            found = f"{values.dtype} of shape {tuple(values.shape)}" if isinstance(values, Tensor) else "not a tensor"
            sizes = ", ".join(f"points along {axis.name}" for axis in axes)
            raise UsageError(f"the grid's values are {found}", fix=f"pass floats of shape (B, {len(fields)}, {sizes})")
        self.values, self.axes, self.counts = values, axes, values.shape[2:]
        self.steps = [(a.high - a.low) / (n if a.periodic else n - 1) for a, n in zip(axes, self.counts, strict=True)]
        lines = [
            (axis.low + step * torch.arange(count, dtype=torch.float64, device="cpu")).to(values)
            for axis, step, count in zip(axes, self.steps, self.counts, strict=True)
        ]
        self.points = torch.stack(torch.meshgrid(*lines, indexing="ij"), -1).flatten(0, -2)

    def __call__(
        self, points: Tensor, plan: ChannelPlan, slots: Sequence[tuple[int, int]], pieces: Tensor | None = None
    ) -> list[Tensor]:
        """The (B, N) values of each (field, index of a channel)."""
        found = []
        for field, channel in slots:
            terms = [weight * self._derivative(field, derivative) for derivative, weight in plan.channels[channel]]
            found.append(sum(terms[1:], terms[0]).flatten(1))
        if points is self.points:
            return found
        index, weights = self._interpolation(points)
        return [(values[:, index] * weights).sum(-1) for values in found]

    def _derivative(self, field: int, derivative: Derivative) -> Tensor:
        values = self.values[:, field]
        for axis in sorted(set(derivative)):
            along = self._by_fft if self.axes[axis].periodic else self._by_differences
            values = along(values.movedim(1 + axis, -1), axis, derivative.count(axis)).movedim(-1, 1 + axis)
        return values

    def _by_fft(self, values: Tensor, axis: int, order: int) -> Tensor:
        count = self.counts[axis]
        waves = torch.arange(count // 2 + 1, device=values.device).to(values)
        if order % 2:  # the shortest wave is a cosine, whose slope is 0 at every grid point
            waves = waves * (2 * waves < count)
        rates = (2 * math.pi / (count * self.steps[axis]) * waves) ** order
        return torch.fft.irfft(torch.fft.rfft(values) * rates * 1j**order, count)

    def _by_differences(self, values: Tensor, axis: int, order: int) -> Tensor:
        if self.counts[axis] < order + _ACCURACY:
            raise UsageError(
                f"the grid has {self.counts[axis]} points along {self.axes[axis].name}",
                fix=f"a derivative of order {order} needs at least {order + _ACCURACY}",
            )
        neighbours, weights = untraced(_kept_differences, int(self.counts[axis]), order)
        pairs = zip(neighbours.to(values.device), (weights / self.steps[axis] ** order).to(values), strict=True)
        # The weights add up to 0, so taking differences first keeps the digits of a field with a large offset.
        terms = [weight * (values.index_select(-1, rows) - values) for rows, weight in pairs]
        return sum(terms[1:], terms[0])

    def _interpolation(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(N, neighbours) flat indices and Lagrange weights."""
        index, weights = torch.zeros_like(points[:, :1], dtype=torch.long), torch.ones_like(points[:, :1])
        for axis, step, count, column in zip(self.axes, self.steps, self.counts, points.unbind(1), strict=True):
            at = (column - axis.low) / step
            on_lines = is_constant(at) and bool(((at - at.round()).abs() < _ON_NODE).all())
            width = 1 if on_lines else min(_NEIGHBOURS, count)
            first = (at.detach() - (width - 1) / 2).round()
            first = first if axis.periodic else first.clamp(0, count - width)
            lagrange = [
                math.prod([(at - first - j) / (i - j) for j in range(width) if j != i], start=torch.ones_like(at))  # type: ignore[call-overload]
                for i in range(width)
            ]
            rows = (first.long()[:, None] + torch.arange(width, device=points.device)) % count
            index = (index[:, :, None] * count + rows[:, None]).flatten(1)
            weights = (weights[:, :, None] * torch.stack(lagrange, 1)[:, None]).flatten(1)
        return index, weights
