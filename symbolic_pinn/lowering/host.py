"""NumPy work on tensors, in a way that holds under `torch.func`'s transforms and `torch.compile`."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

T = TypeVar("T")


def is_traced() -> bool:
    """Whether tensors have no values. Unlike `is_compiling`, this is false inside `untraced`."""
    return torch.compiler.is_dynamo_compiling() or torch.compiler.is_exporting()


def on_host(tensor: Tensor) -> np.ndarray:
    """The values in float64. Under `vmap`, the dimensions that it maps over come first."""
    tensor = tensor.detach()
    if torch.func.debug_unwrap(tensor) is tensor:
        return tensor.cpu().double().numpy()
    seen: list[np.ndarray] = []
    _Unwrapped.apply(lambda array: seen.append(array) or array, tensor)  # type: ignore[func-returns-value]
    return seen[0]


def hosted(function: Callable[[Any, np.ndarray], np.ndarray], owner: Any, points: Tensor, width: int) -> Tensor:
    """`function(owner, rows)`, from (N, columns) to (N, width), as a tensor like the points and with no gradient."""
    if is_traced():
        from symbolic_pinn.lowering import compiled

        return compiled.call_on_host(points.detach(), compiled.keep(function, owner), width)

    def by_rows(array: np.ndarray) -> np.ndarray:
        return np.reshape(function(owner, array.reshape(-1, array.shape[-1])), (*array.shape[:-1], width))

    return _Unwrapped.apply(by_rows, points.detach())


def untraced(function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function of no tensors. `torch.compile` runs it once, while it traces, and keeps the result."""
    if not is_traced():
        # What it makes may be kept, and must then serve in training too.
        with torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext():
            return function(*arguments)
    from symbolic_pinn.lowering import compiled

    return getattr(compiled.MADE, compiled.make(function, *arguments))


def is_constant(tensor: Tensor) -> bool:
    """Whether nothing differentiates by the tensor, maps over it or traces it."""
    if is_traced() or tensor.requires_grad:
        return False
    return torch.func.debug_unwrap(tensor) is tensor and forward_ad.unpack_dual(tensor).tangent is None


def as_tensor(values: Any) -> Tensor:
    """A tensor as it is, or a copy of an array of any strides, or of a pandas column with any index."""
    if is_traced():
        return torch.as_tensor(values)
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))


class _Unwrapped(torch.autograd.Function):
    """`forward` runs outside every transform, where a tensor has storage that NumPy can read."""

    @staticmethod
    def forward(function: Callable[[np.ndarray], np.ndarray], tensor: Tensor) -> Tensor:
        return as_tensor(function(tensor.cpu().double().numpy())).to(tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> None:
        return None

    @staticmethod
    def vmap(info: Any, dims: tuple[None, int], function: Any, tensor: Tensor) -> tuple[Tensor, int]:
        return _Unwrapped.apply(function, tensor.movedim(dims[1], 0)), 0
