"""Derivatives of any callable by torch's own differentiation, for networks that cannot be traced."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from symbolic_pinn.networks.calling import required_arguments as required_arguments
from symbolic_pinn.networks.channels import Channel, Derivative
from symbolic_pinn.networks.tracing import composites


class SoundLayerNorm(TorchFunctionMode):
    """Writes layer normalisation out. Autograd's third derivative of torch's fused one is wrong, without an error."""

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        return (composites.RULES["layer_norm"] if function is functional.layer_norm else function)(
            *args, **kwargs or {}
        )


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
                self._gradients[lower] = _gradients(self[lower], self.inputs)
            found = self._gradients[lower]
            self._known[derivative] = found[axis] if len(found) > 1 else found[0].reshape(len(found[0]), -1)[:, axis]
        return self._known[derivative].view_as(self._known[()])


class NestedBatch:
    """The same for a (B, N) output of (N, axes) points. A gradient of a gradient keeps the B rows apart."""

    def __init__(self, output: Tensor, points: Tensor) -> None:
        self.points = points
        self._known: dict[Derivative, Tensor] = {(): output}

    def __getitem__(self, derivative: Derivative) -> Tensor:
        if derivative not in self._known:
            lower = self[derivative[:-1]]
            seed = torch.zeros_like(lower, requires_grad=True)
            pulled = Nested((lower * seed).sum(0), [self.points])[derivative[-1:]]
            self._known[derivative] = _gradients(pulled, [seed])[0]
        return self._known[derivative]


def _gradients(value: Tensor, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    if not value.requires_grad:  # the slope of something linear
        return [torch.zeros_like(tensor) for tensor in inputs]
    return torch.autograd.grad(value.sum(), inputs, create_graph=True, materialize_grads=True)


def combination(channel: Channel, derivative: Callable[[Derivative], Tensor]) -> Tensor:
    (first, weight), *rest = channel
    total = derivative(first) if weight == 1 else weight * derivative(first)
    for other, weight in rest:
        total = torch.add(total, derivative(other), alpha=weight)
    return total


def by_transforms(function: Callable[[Tensor], Tensor], points: Tensor, derivative: Derivative) -> Tensor:
    """One derivative of an (N,) or (B, N) output by nested torch.func, which vmap and torch.compile can follow."""
    if not derivative:
        return function(points)
    lower, pull, *_ = torch.func.vjp(lambda p: by_transforms(function, p, derivative[:-1]), points)
    if lower.dim() == 1:
        return pull(torch.ones_like(lower))[0][:, derivative[-1]]
    summed, push, *_ = torch.func.vjp(lambda seed: pull(seed)[0][:, derivative[-1]], torch.zeros_like(lower))
    return push(torch.ones_like(summed))[0]
