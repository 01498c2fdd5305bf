"""A perceptron with a problem's scales, periodicity and materials built in."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.activations import MODULES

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

    def scaled(self, points: Tensor) -> Tensor:
        return (points - points.new_tensor(self.centre)) / points.new_tensor(self.radius)

    def encode(self, points: Tensor) -> Tensor:
        scaled = self.scaled(points)
        if not self.periodic:
            return scaled
        straight = [axis for axis in range(len(self.centre)) if axis not in self.periodic]
        angles = math.pi * scaled[:, list(self.periodic)]
        return torch.cat([*([scaled[:, straight]] if straight else []), torch.sin(angles), torch.cos(angles)], 1)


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


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    activation: str | None


def plain_layers(net: nn.Module) -> list[Layer] | None:
    """The layers of a `Sequential` of linear maps and named activations, or None for anything else."""
    names = {repr(kind()): name for name, kind in MODULES.items()}  # a repr shows the settings too
    layers: list[Layer] = []
    for _, module in net.named_modules(remove_duplicate=False):
        if type(module) is nn.Linear:
            layers.append(Layer(module.weight, module.bias, None))
        elif type(module) in MODULES.values() and repr(module) in names and layers and not layers[-1].activation:
            layers[-1] = layers[-1]._replace(activation=names[repr(module)])
        elif type(module) not in (nn.Sequential, nn.Identity) and (type(module) is not nn.Dropout or module.training):
            return None
    return layers or None


class Piecewise(nn.Module):
    """A network with its own outputs on each piece of the domain, so that fields may have kinks between materials.

    It is called as net(points, pieces=None). `locate` names the piece of each point, unless `pieces` does.
    """

    locate: Callable[[Tensor], Tensor] | None = None

    def pieces_of(self, points: Tensor) -> Tensor | None:
        return None if self.locate is None else self.locate(points)


class FieldNetwork(Piecewise):
    """Maps (N, coordinates) points to (N, fields) values, both in the user's units.

    `pins` holds, for each field, the coordinates that it does not depend on. `additive`, if there is one, is
    (axes, degree, outputs): Legendre series in one coordinate each, added to the body's output.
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

    def forward(self, points: Tensor, pieces: Tensor | None = None) -> Tensor:
        found = {pins: self._fields(pinned(points, pins), pieces) for pins in dict.fromkeys(self.pins)}
        if len(found) == 1:
            return found[self.pins[0]]
        return torch.stack([found[pins][:, field] for field, pins in enumerate(self.pins)], 1)

    def _fields(self, points: Tensor, pieces: Tensor | None) -> Tensor:
        raw = self.body(self.inputs(points))
        if self.additive is not None:
            raw = raw + self._polynomials(self.frame.scaled(points))
        if self.locate is not None:
            heads = raw.unflatten(1, (-1, len(self.frame.scale)))
            pieces = self.locate(points) if pieces is None else pieces
            raw = (heads * (pieces[:, None] == torch.arange(heads.shape[1], device=pieces.device))[..., None]).sum(1)
        return self.outputs(raw, points)

    def inputs(self, points: Tensor) -> Tensor:
        """What the body gets."""
        return self.frame.encode(points)

    def outputs(self, raw: Tensor, points: Tensor) -> Tensor:
        """The fields, from what the body gives."""
        return raw * raw.new_tensor(self.frame.scale) + raw.new_tensor(self.frame.shift)

    def _polynomials(self, scaled: Tensor) -> Tensor:
        assert self.additive is not None
        straight = scaled.new_tensor([axis not in self.frame.periodic for axis in range(scaled.shape[1])])
        before, now, total = torch.ones_like(scaled), scaled, self.additive.new_zeros(())
        for n, weights in enumerate(self.additive.unbind(1), 1):
            total = total + now @ (weights * straight[:, None])
            before, now = now, ((2 * n + 1) * scaled * now - n * before) / (n + 1)
        return total


def trained_weights(net: nn.Module) -> list[Tensor]:
    """The parameters that are not frozen. Saved files rely on `additive` coming last."""
    named = sorted(net.named_parameters(), key=lambda pair: pair[0] == "additive")
    return [parameter for _, parameter in named if parameter.requires_grad]


def pinned(points: Tensor, pins: Pins) -> Tensor:
    """The points with some coordinates replaced."""
    if not pins:
        return points
    points = points.clone()
    for axis, value in pins:
        points[:, axis] = value
    return points
