"""Looking into a user's network: can its derivatives be propagated, and would its residual be right?"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.modules import batchnorm, dropout
from torch.nn.modules import module as modules

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.activations import name_of
from symbolic_pinn.networks.propagation import Layer

_KINKED = ("ReluBackward", "LeakyReluBackward", "HardtanhBackward", "PreluKernelBackward", "ThresholdBackward")
_SMOOTHING = ("PowBackward", "MulBackward")  # relu(z)**3 does have a second derivative
_MIXES_ROWS = "the network normalises over the batch, so each point's derivatives would depend on the other points"
_UNMIX = "remove the batch normalisation, use LayerNorm, or call net.eval()"


def unaltered(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether calling the module does exactly what `kind.forward` does: no hooks and no overrides."""
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks)
    shared = (
        modules._global_forward_hooks,
        modules._global_forward_pre_hooks,
        modules._global_backward_hooks,
        modules._global_backward_pre_hooks,
    )
    return (
        isinstance(module, kind)
        and type(module).forward is kind.forward
        and type(module).__call__ is nn.Module.__call__
        and "forward" not in module.__dict__
        and not any([len(found) for found in (*hooks, *shared)])
    )


def _flattened(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, nn.Sequential) and unaltered(module, nn.Sequential):
        for child in module:
            yield from _flattened(child)
    elif not (unaltered(module, nn.Identity) or (unaltered(module, nn.Dropout) and not module.training)):
        yield module


def plain_layers(net: Any) -> list[Layer] | None:
    """The layers of a plain stack of linear maps and smooth activations, or None for anything else."""
    if not isinstance(net, nn.Module):
        return None
    layers: list[Layer] = []
    for module in _flattened(net):
        name = name_of(module)
        if isinstance(module, nn.Linear) and unaltered(module, nn.Linear):
            layers.append(Layer(module.weight, module.bias, None))
        elif name and layers and layers[-1].activation is None and unaltered(module, type(module)):
            layers[-1] = Layer(layers[-1].weight, layers[-1].bias, name)
        else:
            return None
    return layers or None


def refuse_random_or_mixing(net: Any) -> None:
    """Batch statistics and dropout give wrong derivatives without any error."""
    owner = getattr(net, "__self__", net)
    for module in owner.modules() if isinstance(owner, nn.Module) else ():
        if isinstance(module, batchnorm._BatchNorm) and (module.training or module.running_mean is None):
            raise UsageError(_MIXES_ROWS, fix=_UNMIX)
        if isinstance(module, dropout._DropoutNd) and module.training and module.p > 0:
            raise UsageError(
                "the network has dropout in training mode, so it is another function at each point",
                fix="remove the dropout, or call net.eval()",
            )


def refuse_wrong_derivatives(output: torch.Tensor, inputs: list[torch.Tensor], order: int) -> None:
    """Read the recorded graph, which also shows what a plain function or a `forward` method calls."""
    starts = {tensor.grad_fn for tensor in inputs}
    reaches: dict[Any, bool] = {None: False}  # whether a node depends on the inputs
    stack: list[Any] = [output.grad_fn]
    while stack:
        node = stack[-1]
        children = [] if node in reaches or node in starts else [child for child, _ in node.next_functions]
        waiting = [child for child in children if child not in reaches]
        stack += waiting
        if not waiting and stack.pop() not in reaches:
            live = [child for child in children if reaches[child]]
            reaches[node] = bool(live) or node in starts
            _refuse_node(node, live, order, node is output.grad_fn)
    if not reaches[output.grad_fn] and bool((output != output[:1]).any()):
        raise UsageError(
            "the network's output is cut off from its input, so every derivative would be zero",
            fix="compute it with torch operations, without detach(), no_grad() or NumPy",
        )


def _refuse_node(node: Any, live: list[Any], order: int, last: bool) -> None:
    name = node.name()
    if live and "BatchNorm" in name and getattr(node, "_saved_training", False):
        raise UsageError(_MIXES_ROWS, fix=_UNMIX)
    kinked = not name.startswith(_SMOOTHING) and any(child.name().startswith(_KINKED) for child in live)
    if order > 1 and (kinked or (last and live and name.startswith(_KINKED))):
        raise UsageError(
            f"the equation has a derivative of order {order}, but the network has a ReLU or a like activation, "
            "whose second derivative is zero",
            fix="use a smooth activation, such as nn.Tanh() or nn.SiLU()",
        )
