"""A compiled problem as a torch module."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from torch import nn

from symbolic_pinn import compiler
from symbolic_pinn.symbolic.model import Model

if TYPE_CHECKING:
    from symbolic_pinn.solution import Solution


class Problem(nn.Module):
    """Equations, with whatever domain, conditions and data the text gives."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def solve(self, **settings: Any) -> Solution:
        """Solve the problem, leaving it unchanged."""
        from symbolic_pinn import solution

        return solution.solve(self.model, **settings)


def compile(text: str, **options: Any) -> Problem:
    """Compile an equation or a whole problem."""
    return Problem(compiler.compile_model(text, **options))


def compile_file(path: str | os.PathLike[str], **options: Any) -> Problem:
    """Compile a `.pde` file."""
    return Problem(compiler.compile_path(path, **options))
