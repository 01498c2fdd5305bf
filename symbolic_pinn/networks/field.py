"""A perceptron dressed in a problem's scales, periodicity and materials."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.polynomial import legendre
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.activations import MODULES
from symbolic_pinn.networks.channels import VALUES, ChannelPlan
from symbolic_pinn.networks.inspection import plain_layers
from symbolic_pinn.networks.propagation import Inputs, Layer, Trace, forward, point_gradients, propagate

Pins = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Normalization:
    """Inputs are (x - centre)/radius, or a cosine and a sine of pi times that. Outputs are shift + scale*y.

    These are plain floats, so that they keep every digit whichever dtype the weights pass through.
    """

    centre: tuple[float, ...]
    radius: tuple[float, ...]
    periodic: tuple[int, ...]  # axes
    shift: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def neutral(cls, axes: int, fields: int) -> Normalization:
        return cls((0.0,) * axes, (1.0,) * axes, (), (0.0,) * fields, (1.0,) * fields)

    def encode(self, points: Tensor, plan: ChannelPlan) -> Inputs:
        radius, pure = points.new_tensor(self.radius), plan.pure(points)[1:, 1:]
        values, slopes = (points - points.new_tensor(self.centre)) / radius, (pure[0] / radius)[:, None]
        if not self.periodic:
            return Inputs(values, slopes)
        turning = [*self.periodic, *self.periodic]
        straight = [axis for axis in range(len(self.centre)) if axis not in self.periodic]
        phases = points.new_tensor([0.0] * len(self.periodic) + [math.pi / 2] * len(self.periodic))
        angles, rate = math.pi * values[:, turning] + phases, math.pi / radius[turning]
        waves = sum(
            pure[k - 1][:, None, turning] * (rate**k * torch.sin(angles + k * math.pi / 2))
            for k in range(1, len(pure) + 1)
        )
        assert isinstance(waves, Tensor)
        slopes = slopes[:, :, straight].expand(-1, len(points), -1)
        return Inputs(torch.cat([values[:, straight], torch.sin(angles)], 1), torch.cat([slopes, waves], 2))


def perceptron(sizes: Sequence[int], activation: str, seed: int, first: float = 1.0) -> nn.Sequential:
    """A float64 stack with its own random numbers. `first` sets how sharply the first layer varies."""
    if activation not in MODULES:
        raise UsageError(f"there is no activation {activation!r}", fix=f"choose from {', '.join(MODULES)}")
    generator = torch.Generator().manual_seed(seed)
    body = nn.Sequential()
    for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        last = depth == len(sizes) - 2
        spread = (0.1 if last else 1) * (math.sqrt(2 / (inputs + outputs)) if depth else first / math.sqrt(inputs))
        layer = nn.Linear(inputs, outputs, device="meta")  # a real one would draw from the global generator
        weight = torch.randn(outputs, inputs, generator=generator, dtype=torch.float64, device="cpu")
        bias = 2 * torch.rand(outputs, generator=generator, dtype=torch.float64, device="cpu") - 1
        layer.weight = nn.Parameter(spread * weight)
        layer.bias = nn.Parameter(bias * (0 if last else 0.1 if depth else first))
        body.extend([layer] if last else [layer, MODULES[activation]()])
    return body


class FieldNetwork(nn.Module):
    """Maps (N, coordinates) points to (N, fields) values, both in the user's units.

    The body has one set of outputs for each piece of the domain, and `locate` names the piece of each point, so
    fields may have kinks between materials. `pins` holds, for each field, the coordinates that it does not depend on.
    `additive`, if there is one, is (axes, degree, outputs): polynomials in one coordinate each, added to the output. In
    many dimensions they hold what would otherwise take a wide layer.
    """

    def __init__(
        self,
        body: nn.Module,
        frame: Normalization,
        pins: Sequence[Pins],
        locate: Callable[[Tensor], Tensor] | None = None,
        additive: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.body, self.frame, self.pins, self.locate = body, frame, tuple(pins), locate
        self.additive = None if additive is None else nn.Parameter(additive)

    def forward(self, points: Tensor) -> Tensor:
        found = {}
        for pins in dict.fromkeys(self.pins):
            moved = pinned(points, pins)
            raw = self.body(self.frame.encode(moved, VALUES).values)[None]
            found[pins] = self._dressed(raw, moved, VALUES, None)[0]
        return torch.stack([found[pins][:, field] for field, pins in enumerate(self.pins)], 1)

    def channels(
        self, layers: Sequence[Layer], points: Tensor, plan: ChannelPlan, pieces: Tensor | None = None
    ) -> Tensor:
        """(channels, N, fields), given the body's plain layers. `pieces` overrides `locate`."""
        return self._dressed(propagate(layers, self.frame.encode(points, plan), plan), points, plan, pieces)

    def linearised(
        self, points: Tensor, plan: ChannelPlan, pieces: Tensor | None
    ) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
        """The channels, and a function from a gradient at them to each point's gradient, in `weights` order."""
        layers, tape = self._layers(), list[Trace]()
        raw = forward(layers, self.frame.encode(points, plan), plan, tape)

        def pull(gradient: Tensor) -> list[Tensor]:
            g = gradient * points.new_tensor(self.frame.scale)
            if self.locate is not None and pieces is not None:
                heads = nn.functional.one_hot(pieces, raw.shape[2] // g.shape[2])
                g = (heads[:, :, None] * g[:, :, None, :]).flatten(2)
            blocks = point_gradients(layers, tape, g, plan)
            if self.additive is not None:
                pure, table, powers = self._polynomials(points, plan)
                along, features = torch.einsum("kca,cno->koan", pure, g), torch.tensordot(table, powers, ([1], [0]))
                blocks.append((features[:, :, None] * along[:, None]).sum(0).permute(3, 2, 0, 1).flatten(1))
            return blocks

        return self._dressed(raw, points, plan, pieces), pull

    def weights(self) -> list[Tensor]:
        tensors = [tensor for layer in self._layers() for tensor in (layer.weight, layer.bias)]
        return [tensor for tensor in (*tensors, self.additive) if tensor is not None]

    def _layers(self) -> list[Layer]:
        layers = plain_layers(self.body)
        assert layers is not None
        return layers

    def _polynomials(self, points: Tensor, plan: ChannelPlan) -> tuple[Tensor, Tensor, Tensor]:
        """The additive part's factors: `plan.pure` in scaled coordinates, `_legendre`, and (powers, axes, N) powers."""
        assert self.additive is not None
        degree, radius = self.additive.shape[1], points.new_tensor(self.frame.radius)
        straight = points.new_tensor([axis not in self.frame.periodic for axis in range(len(radius))])
        scaled = ((points - points.new_tensor(self.frame.centre)) / radius).T.contiguous()
        powers = [torch.ones_like(scaled)]
        for _ in range(degree):
            powers.append(powers[-1] * scaled)
        rates = torch.stack([straight / radius**k for k in range(plan.order + 1)])
        pure = plan.pure(points)[: plan.order + 1] * rates[:, None]
        return pure, points.new_tensor(_legendre(degree, plan.order)), torch.stack(powers)

    def _dressed(self, raw: Tensor, points: Tensor, plan: ChannelPlan, pieces: Tensor | None) -> Tensor:
        if self.additive is not None:
            pure, table, powers = self._polynomials(points, plan)
            along = torch.einsum("akop,pan->akon", torch.einsum("kpj,ajo->akop", table, self.additive), powers)
            raw = raw + torch.einsum("kca,akon->cno", pure, along)
        if self.locate is not None:
            pieces = self.locate(points) if pieces is None else pieces
            heads = raw.unflatten(2, (-1, len(self.frame.scale)))
            raw = heads[:, torch.arange(len(points), device=points.device), pieces]
        values = raw * raw.new_tensor(self.frame.scale)
        return torch.cat([values[:1] + raw.new_tensor(self.frame.shift), values[1:]])


@cache
def _legendre(degree: int, order: int) -> np.ndarray:
    """(order + 1, powers, degree): the derivatives of Legendre's polynomials from the first on, over powers of x."""
    table = np.zeros((order + 1, degree + 1, degree))
    for k, n in itertools.product(range(order + 1), range(degree)):
        coefficients = legendre.leg2poly(legendre.legder(np.eye(degree + 1)[n + 1], k))
        table[k, : len(coefficients), n] = coefficients
    return table


def pinned(points: Tensor, pins: Pins) -> Tensor:
    """The points with some coordinates replaced."""
    if not pins:
        return points
    points = points.clone()
    for axis, value in pins:
        points[:, axis] = value
    return points
