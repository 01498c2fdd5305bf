"""Users' functions as `function(orders, *arguments)` on tensors."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.lowering.host import as_tensor, on_host, untraced
from symbolic_pinn.networks.automatic import Nested, tracked
from symbolic_pinn.networks.calling import required_arguments
from symbolic_pinn.networks.channels import ChannelPlan, derivative_of, single
from symbolic_pinn.networks.derivatives import Derivatives, eagerly, first_weight
from symbolic_pinn.networks.inspection import refuse_random_or_mixing, refuse_wrong_derivatives
from symbolic_pinn.symbolic.model import UserFunction


class Called:
    """A torch function or module. It gets an (N, 1) tensor for each argument, or one (N, arguments) if it takes one.

    It may return (B, N, 1) for a family of problems, and gets (B, N, 1) where its arguments differ between them.
    """

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        self._required = required_arguments(function)
        self._plans: dict[tuple[int, ...], tuple[ChannelPlan, int]] = {}

    def __call__(self, orders: Sequence[int], *arguments: Tensor) -> Tensor:
        try:
            refuse_random_or_mixing(self.function)
            if not any(orders):
                return self._value(arguments)
            if arguments[0].dim() > 1:
                return eagerly(self._by_autograd, orders, arguments)
            plan, channel = untraced(Called._plan, self, tuple(orders))
            names = [f"argument {index + 1}" for index in range(len(arguments))]
            return Derivatives(self._as_network, names, [self.name])(torch.stack(arguments, 1), plan, [(0, channel)])[0]
        except UsageError as error:
            raise UsageError(error.cause.replace("the network", f"the function {self.name}"), fix=error.fix) from error

    def _plan(self, orders: tuple[int, ...]) -> tuple[ChannelPlan, int]:
        if orders not in self._plans:
            plan = ChannelPlan([channel := single(derivative_of(orders))])
            self._plans[orders] = plan, plan.index[channel]
        return self._plans[orders]

    def _as_network(self, points: Tensor) -> Tensor:
        return self._value([points[:, axis] for axis in range(points.shape[1])])[..., None]

    def _by_autograd(self, orders: Sequence[int], arguments: Sequence[Tensor]) -> Tensor:
        recording, shape = torch.is_grad_enabled(), arguments[0].shape
        with torch.enable_grad():
            inputs = [tracked(argument.flatten()) for argument in arguments]
            value = self._value([column.view(shape) for column in inputs]).flatten()
            refuse_wrong_derivatives(value, inputs, sum(orders))
            result = Nested(value, inputs)[derivative_of(orders)].view(shape)
        return result if recording else result.detach()

    def _value(self, arguments: Sequence[Tensor]) -> Tensor:
        like, weight = arguments[0], first_weight(self.function)
        columns = [(argument if weight is None else argument.to(weight))[..., None] for argument in arguments]
        if len(self._required) > len(columns) or 1 < len(self._required) < len(columns):
            raise UsageError(
                f"the text calls {self.name} with {len(columns)} arguments, but it takes {len(self._required)}",
                fix="give the function one parameter for each argument",
            )
        try:
            value = self.function(*([torch.cat(columns, -1)] if len(self._required) == 1 else columns))
        except (RuntimeError, TypeError, ValueError) as error:
            raise UsageError(
                f"the function {self.name} failed on a torch tensor: {error}",
                fix="write it with torch operations, since NumPy, SciPy and math cannot be differentiated; "
                'for tabulated values, write `f(x) = table("file", "x", "f")`',
            ) from error
        shape, count = getattr(value, "shape", None), like.shape[-1]
        if not isinstance(value, int | float | np.ndarray | np.generic) and shape is not None:
            if shape in ((), (1,), like.shape):
                return value.to(like.device, like.dtype).expand(like.shape)
            if len(shape) in (2, 3) and shape[-2:] in ((count, 1), (1, 1)):
                column = value[..., 0].to(like.device, like.dtype)
                return column.expand(torch.broadcast_shapes(column.shape, like.shape))
        found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
        raise UsageError(
            f"{self.name} returned {found} for {count} points",
            fix="return a tensor with one value a point, from torch operations and not NumPy or SciPy",
        )


def in_double(function: Callable[..., Any], device: torch.device | str = "cpu") -> Callable[..., Any]:
    """A float64 copy of a module, in evaluation mode. Other callables come back as they are."""
    if not isinstance(function, nn.Module):
        return function
    return copy.deepcopy(function).to(device=device, dtype=torch.float64).eval()


def trainable(entry: object) -> bool:
    """Whether an entry of Model.functions is a user's module with parameters to fit."""
    module = entry.function if isinstance(entry, UserFunction) else None
    return isinstance(module, nn.Module) and any(parameter.requires_grad for parameter in module.parameters())


def on_arrays(entry: UserFunction) -> Callable[..., np.ndarray]:
    """A user's function as `Program` takes it: function(orders, *arrays)."""
    called = Called(entry.name, in_double(entry.function))

    def function(orders: Sequence[int], *arrays: Any) -> np.ndarray:
        values = _on_arrays(called, torch.empty(0, dtype=torch.float64, device="cpu"), orders, arrays)
        if len(values) > 1:
            raise UsageError(
                f"{entry.name} returns a batch of {len(values)} functions, and `solve` solves one problem",
                fix="give one of them, or train a network for all with the loss",
            )
        return values[0]

    return function


def roughly(entry: UserFunction, like: Tensor) -> Callable[..., Any]:
    """The same, only to judge sizes by: the first of a batch, and 1 where the function cannot be called."""
    called = Called(entry.name, entry.function)

    def function(orders: Sequence[int], *arrays: Any) -> Any:
        for kind in (like, like.new_empty(0, dtype=torch.float64)):
            with suppress(UsageError):
                return _on_arrays(called, kind, orders, arrays)[0]
        return np.float64(not any(orders))

    return function


def _on_arrays(called: Called, like: Tensor, orders: Sequence[int], arrays: Sequence[Any]) -> np.ndarray:
    spread = np.broadcast_arrays(*arrays)
    with torch.no_grad():
        values = on_host(called(orders, *(as_tensor(array.ravel()).to(like) for array in spread)))
    return values.reshape(math.prod(values.shape[:-1]), *spread[0].shape)
