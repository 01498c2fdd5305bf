"""Derivatives of any callable by nested autograd, each computed once."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.channels import Channel, Derivative
from symbolic_pinn.networks.inspection import refuse_wrong_derivatives

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def tracked(tensor: Tensor) -> Tensor:
    """An alias to differentiate with respect to. Gradients still reach whatever the tensor came from."""
    return (tensor if tensor.requires_grad else tensor.detach().requires_grad_()).view_as(tensor)


class Nested:
    """The derivatives of one (N,) output along the columns of its inputs: one (N, axes) tensor, or one an axis."""

    def __init__(self, output: Tensor, inputs: Sequence[Tensor]) -> None:
        self.inputs = inputs
        self._known: dict[Derivative, Tensor] = {(): output}
        self._gradients: dict[Derivative, Sequence[Tensor]] = {}

    def __getitem__(self, derivative: Derivative) -> Tensor:
        if derivative not in self._known:
            lower, axis = derivative[:-1], derivative[-1]
            if lower not in self._gradients:
                self._gradients[lower] = self._gradient(self[lower])
            found = self._gradients[lower]
            self._known[derivative] = found[axis] if len(found) > 1 else found[0].reshape(len(found[0]), -1)[:, axis]
        return self._known[derivative].view_as(self._known[()])

    def _gradient(self, value: Tensor) -> Sequence[Tensor]:
        if not value.requires_grad:  # the slope of something linear
            return [torch.zeros_like(tensor) for tensor in self.inputs]
        return torch.autograd.grad(value.sum(), self.inputs, create_graph=True, materialize_grads=True)

    def channel(self, channel: Channel) -> Tensor:
        (first, weight), *rest = channel
        total = self[first] if weight == 1 else weight * self[first]
        for derivative, weight in rest:
            total = torch.add(total, self[derivative], alpha=weight)
        return total


def required_arguments(function: Callable[..., Any]) -> list[str]:
    """The names of the positional parameters that have no default."""
    try:
        signature = inspect.signature(function.forward if isinstance(function, nn.Module) else function)
    except ValueError:  # a built-in function, such as torch.sin
        return []
    return [p.name for p in signature.parameters.values() if p.kind in _POSITIONAL and p.default is p.empty]


def _argument_axes(net: Callable[..., Any], names: Sequence[str]) -> list[int] | None:
    """The coordinate of each argument, or None for a network that takes them all in one tensor."""
    required = required_arguments(net)
    if len(required) <= 1:
        return None
    if sorted(required) == sorted(names):
        return [names.index(name) for name in required]
    if len(required) != len(names):
        raise UsageError(
            f"the network takes ({', '.join(required)}), but the coordinates are ({', '.join(names)})",
            fix="take one tensor of points, or one column for each coordinate",
        )
    return list(range(len(names)))


def _as_fields(output: Any, rows: int, fields: Sequence[str]) -> Tensor:
    if isinstance(output, tuple | list) and output and all(isinstance(part, Tensor) for part in output):
        output = torch.column_stack(list(output))
    if isinstance(output, Tensor):
        output = output[:, None] if output.dim() == 1 else output
        output = torch.view_as_real(output).flatten(1) if output.is_complex() else output
        if output.shape == (rows, len(fields)):
            return output
    found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
    raise UsageError(
        f"the network returned {found} for {rows} points",
        fix=f"return a tensor of shape ({rows}, {len(fields)}), with the columns {', '.join(fields)}",
    )


def differentiate(
    net: Callable[..., Any],
    points: Tensor,
    slots: Sequence[tuple[int, Channel]],
    names: Sequence[str],
    fields: Sequence[str],
) -> list[Tensor]:
    """For each (field, channel) its (N,) values. `names` are the coordinates."""
    axes = _argument_axes(net, names)
    order = max(len(derivative) for _, channel in slots for derivative, _ in channel)
    if order and torch.is_inference_mode_enabled():
        raise UsageError("this network's derivatives need autograd", fix="use torch.no_grad(), not inference_mode()")
    recording = torch.is_grad_enabled()
    with torch.set_grad_enabled(recording or order > 0):
        inputs = [points] if axes is None else list(points.split(1, 1))
        inputs = [tracked(tensor) for tensor in inputs] if order else inputs
        output = _as_fields(net(*(inputs if axes is None else [inputs[a] for a in axes])), len(points), fields)
        if order:
            refuse_wrong_derivatives(output, inputs, order)
        nested = {field: Nested(output[:, field], inputs) for field in dict.fromkeys(field for field, _ in slots)}
        values = [nested[field].channel(channel) for field, channel in slots]
    return values if recording else [value.detach() for value in values]
