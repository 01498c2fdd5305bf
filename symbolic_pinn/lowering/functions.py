"""Tables and users' functions as `function(orders, *arguments)` on tensors."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.lowering.operations import piecewise_polynomial
from symbolic_pinn.networks.automatic import Nested, required_arguments, tracked
from symbolic_pinn.networks.channels import derivative_of
from symbolic_pinn.networks.derivatives import eagerly, first_weight
from symbolic_pinn.networks.inspection import refuse_random_or_mixing, refuse_wrong_derivatives
from symbolic_pinn.symbolic import tables
from symbolic_pinn.symbolic.model import Table, UserFunction


class Interpolated:
    """A table, with its pieces kept on each device that asks."""

    def __init__(self, table: Table) -> None:
        self._arrays = tables.pieces(table)
        self._tensors: dict[tuple[torch.dtype, torch.device], list[Tensor]] = {}

    def __call__(self, orders: Sequence[int], x: Tensor) -> Tensor:
        if (x.dtype, x.device) not in self._tensors:
            with torch.inference_mode(False):
                self._tensors[x.dtype, x.device] = [x.new_tensor(array) for array in self._arrays]
        knots, coefficients = self._tensors[x.dtype, x.device]
        return piecewise_polynomial(knots, coefficients, orders[0], x)


class Called:
    """A torch function or module. It gets an (N, 1) tensor for each argument, or one (N, arguments) if it takes one."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        self._required = required_arguments(function)

    def __call__(self, orders: Sequence[int], *arguments: Tensor) -> Tensor:
        return eagerly(self._derivative, orders, arguments)

    def _derivative(self, orders: Sequence[int], arguments: Sequence[Tensor]) -> Tensor:
        refuse_random_or_mixing(self.function)
        if not any(orders):
            return self._value(arguments)
        recording = torch.is_grad_enabled()
        with torch.enable_grad():
            inputs = [tracked(argument) for argument in arguments]
            value = self._value(inputs)
            refuse_wrong_derivatives(value, inputs, sum(orders))
            result = Nested(value, inputs)[derivative_of(orders)]
        return result if recording else result.detach()

    def _value(self, arguments: Sequence[Tensor]) -> Tensor:
        like, weight = arguments[0], first_weight(self.function)
        columns = [(argument if weight is None else argument.to(weight))[:, None] for argument in arguments]
        if len(self._required) > len(columns) or 1 < len(self._required) < len(columns):
            raise UsageError(
                f"the text calls {self.name} with {len(columns)} arguments, but it takes {len(self._required)}",
                fix="give the function one parameter for each argument",
            )
        try:
            value = self.function(*([torch.cat(columns, 1)] if len(self._required) == 1 else columns))
        except (RuntimeError, TypeError, ValueError) as error:
            raise UsageError(
                f"the function {self.name} failed on a torch tensor: {error}",
                fix="write it with torch operations, since NumPy, SciPy and math cannot be differentiated; "
                'for tabulated values, write `f(x) = table("file", "x", "f")`',
            ) from error
        if not isinstance(value, Tensor) or value.shape not in ((), (1,), (len(like),), (len(like), 1)):
            found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
            raise UsageError(
                f"{self.name} returned {found} for {len(like)} points",
                fix="return a tensor with one value a point, from torch operations and not NumPy or SciPy",
            )
        return value.reshape(-1).to(like).expand_as(like)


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
        spread = np.broadcast_arrays(*arrays)
        with torch.no_grad():
            value = called(orders, *(torch.tensor(array.ravel(), dtype=torch.float64) for array in spread))
        return value.numpy().reshape(spread[0].shape)

    return function
