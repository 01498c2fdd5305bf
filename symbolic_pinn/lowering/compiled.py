"""What a step needs under `torch.compile`. Importing this imports the compiler, so it waits for a trace."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

# What was made during traces. A graph reads it from here, as it reads any global, so that changes to it are noticed.
MADE = SimpleNamespace()


@torch.compiler.assume_constant_result
def make(function: Callable[..., Any], *arguments: Any) -> str:
    """Calls the function for real, and gives the name of its result in MADE."""
    result = function(*arguments)
    setattr(MADE, name := f"at_{id(result)}", result)
    return name


@torch.compiler.assume_constant_result
def keep(function: Callable[[Any, np.ndarray], np.ndarray], owner: Any) -> str:
    return make(lambda: (function, owner))


@torch.library.custom_op("symbolic_pinn::call_on_host", mutates_args=())
def call_on_host(points: Tensor, name: str, width: int) -> Tensor:
    function, owner = getattr(MADE, name)
    return points.new_tensor(np.array(function(owner, points.cpu().double().numpy()), float).reshape(-1, width))


@call_on_host.register_fake
def _(points: Tensor, name: str, width: int) -> Tensor:
    return points.new_empty(points.shape[0], width)
