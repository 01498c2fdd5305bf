"""Any network's derivatives: propagated forward where its layers are plain, else by autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.automatic import differentiate
from symbolic_pinn.networks.channels import ChannelPlan
from symbolic_pinn.networks.field import FieldNetwork
from symbolic_pinn.networks.inspection import plain_layers, refuse_random_or_mixing, unaltered
from symbolic_pinn.networks.propagation import Inputs, Layer, propagate

T = TypeVar("T")


def eagerly(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that torch.compile must not trace. A decorator would import the compiler for everyone."""
    return (torch.compiler.disable(function) if torch.compiler.is_compiling() else function)(*arguments)


def first_weight(net: Any) -> Tensor | None:
    """A tensor that shows the network's dtype and device, if it has one."""
    owner = getattr(net, "__self__", net)
    for tensor in owner.parameters() if isinstance(owner, nn.Module) else ():
        if tensor.is_floating_point():
            return tensor
    return None


class Derivatives:
    """A network, looked into once for one evaluation of a residual or a loss."""

    def __init__(self, net: Any, coordinates: Sequence[str], fields: Sequence[str]) -> None:
        if not callable(net) or isinstance(net, type):
            raise UsageError(f"the network is a {type(net).__name__}", fix="pass a torch module or a function")
        self.net, self.coordinates, self.fields = net, coordinates, fields
        self.own = isinstance(net, FieldNetwork) and unaltered(net, FieldNetwork)
        self.layers = plain_layers(net.body if self.own else net)
        self.weight = first_weight(net)
        if self.layers is None:
            eagerly(refuse_random_or_mixing, net)
        elif not self.own:
            self._check_widths(self.layers)

    def _check_widths(self, layers: Sequence[Layer]) -> None:
        inputs, outputs = layers[0].weight.shape[1], layers[-1].weight.shape[0]
        if (inputs, outputs) != (len(self.coordinates), len(self.fields)):
            raise UsageError(
                f"the network maps {inputs} inputs to {outputs} outputs, but the problem maps "
                f"({', '.join(self.coordinates)}) to ({', '.join(self.fields)})",
                fix="resize its first and last layers, or name every input with coordinates=",
            )

    def __call__(
        self, points: Tensor, plan: ChannelPlan, slots: Sequence[tuple[int, int]], pieces: Tensor | None = None
    ) -> list[Tensor]:
        """The (N,) values of each (field, index of a channel), in the dtype of the points."""
        given = points if self.weight is None else points.to(self.weight)
        if self.layers is None:
            wanted = [(field, plan.channels[channel]) for field, channel in slots]
            values = eagerly(differentiate, self.net, given, wanted, self.coordinates, self.fields)
            return [value.to(points) for value in values]
        if self.own:
            channels = self.net.channels(self.layers, given, plan, pieces)
        else:
            channels = propagate(self.layers, Inputs(given, plan.pure(given)[1, 1:, None]), plan)
        return select(channels.to(points), slots)


def select(channels: Tensor, slots: Sequence[tuple[int, int]]) -> list[Tensor]:
    """Columns of (channels, N, fields). One unbind has a cheaper gradient than an index for each."""
    columns = channels.transpose(1, 2).flatten(0, 1).unbind()
    return [columns[channel * channels.shape[2] + field] for field, channel in slots]
