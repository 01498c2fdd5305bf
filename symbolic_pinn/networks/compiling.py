"""Running a check while `torch.compile` traces. Importing this imports the compiler, so it waits for a trace."""

from collections.abc import Callable
from typing import Any

import torch


@torch.compiler.assume_constant_result
def at_compile_time(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
