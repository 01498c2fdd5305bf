"""Calling a user's network, whichever way it takes the coordinates and returns the fields."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def unwrapped(net: Any) -> Any:
    """The module inside a wrapper for data parallelism."""
    return net.module if isinstance(net, nn.parallel.DistributedDataParallel | nn.DataParallel) else net


def required_arguments(function: Callable[..., Any]) -> list[str]:
    """The names of the positional parameters that have no default."""
    function = unwrapped(function)
    if torch.compiler.is_compiling() and inspect.isfunction(function) and function.__name__ == "<lambda>":
        code = function.__code__  # a lambda that is made inside a compiled step has no signature
        return list(code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())])
    try:
        signature = inspect.signature(function.forward if isinstance(function, nn.Module) else function)
    except ValueError:  # a built-in function, such as torch.sin
        return []
    parameters = signature.parameters.values()
    if isinstance(function, nn.Module) and any(p.kind is p.VAR_POSITIONAL for p in parameters):
        inner = list(function.children())  # a wrapper, as torch.compile makes, passes its arguments on
        return required_arguments(inner[0]) if len(inner) == 1 and hasattr(function.forward, "__wrapped__") else []
    return [p.name for p in parameters if p.kind in _POSITIONAL and p.default is p.empty]


def argument_axes(net: Callable[..., Any], names: Sequence[str]) -> list[int] | None:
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


def as_fields(output: Any, rows: int, fields: Sequence[str]) -> Tensor:
    """A network's output as (N, fields), or (B, N, fields) for a batch of solutions."""
    if isinstance(output, tuple | list) and output and all(isinstance(part, Tensor) for part in output):
        parts = [part[:, None] if part.dim() == 1 else part for part in output]
        output = torch.cat(parts, -1) if len({part.shape[:-1] for part in parts}) == 1 else output
    if isinstance(output, Tensor):
        output = output[:, None] if output.dim() == 1 else output
        output = torch.view_as_real(output).flatten(-2) if output.is_complex() else output
        if output.dim() <= 3 and output.shape[-2:] == (rows, len(fields)):
            return output
    found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
    raise UsageError(
        f"the network returned {found} for {rows} points",
        fix=f"return a tensor of shape ({rows}, {len(fields)}), with the columns {', '.join(fields)}, "
        f"or (B, {rows}, {len(fields)}) for B solutions",
    )


def check_width(net: Any, coordinates: Sequence[str], fields: Sequence[str]) -> None:
    """Says in the problem's terms what torch would report as matrices that cannot be multiplied."""
    while isinstance(net, nn.Sequential) and len(net) and type(net).forward is nn.Sequential.forward:
        net = net[0]
    if type(net) is nn.Linear and net.in_features != len(coordinates):
        raise UsageError(
            f"the network takes {net.in_features} inputs, but the problem maps "
            f"({', '.join(coordinates)}) to ({', '.join(fields)})",
            fix="resize its first layer, or name every input with coordinates=",
        )
