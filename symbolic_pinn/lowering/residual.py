"""The equations' residuals at a user's own points."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy
import torch
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.batch import Batch, Inputs, Quadratures
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.networks.derivatives import eagerly
from symbolic_pinn.symbolic.expr.algebra import choose


def as_points(points: Any, names: Sequence[str]) -> Tensor:
    """An (N, coordinates) floating-point tensor, from one or from a dict of columns."""
    if isinstance(points, Mapping):
        points = _stacked(points, names)
    if not isinstance(points, Tensor | np.ndarray):
        raise UsageError(f"the points are a {type(points).__name__}", fix="pass a tensor, or a dict of columns")
    points = torch.as_tensor(points)
    points = points if points.is_floating_point() else points.to(torch.get_default_dtype())
    points = points[:, None] if points.dim() == 1 and len(names) == 1 else points
    if points.dim() != 2 or points.shape[1] != len(names) or not len(points):
        raise UsageError(
            f"the points have shape {tuple(points.shape)}, but the coordinates are ({', '.join(names)})",
            fix=f'pass an (N, {len(names)}) tensor, or name every column when compiling, as in coordinates="x y t"',
        )
    return points


def _stacked(columns: Mapping[str, Any], names: Sequence[str]) -> Tensor:
    if set(columns) != set(names):
        raise UsageError(
            f"the points have columns ({', '.join(map(str, columns))}), not the coordinates ({', '.join(names)})",
            fix="give one column for each coordinate, or name the coordinates with coordinates= when compiling",
        )
    arrays = {name: torch.as_tensor(column) for name, column in columns.items() if not isinstance(column, int | float)}
    floating = [array for array in arrays.values() if array.is_floating_point()]
    like = max(floating, key=lambda array: array.element_size(), default=torch.empty(0))
    flat = [(arrays[name].to(like) if name in arrays else like.new_tensor(columns[name])).reshape(-1) for name in names]
    if len({len(column) for column in flat} - {1}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in zip(names, flat, strict=True))
        raise UsageError(f"the columns differ in length: {lengths}", fix="give each the same number of values, or one")
    return torch.stack(torch.broadcast_tensors(*flat), 1)


def narrowed_equations(model: Form) -> list[sympy.Expr]:
    """An equation narrowed by `where` has residual 0 outside its part of the domain."""
    return [
        expr if block.place.where is sympy.true else choose([(expr, block.place.where), (sympy.S.Zero, sympy.true)])
        for block in model.of_kind("equation")
        for expr in block.residuals
    ]


class Residual:
    def __init__(self, form: Form, setting: Quadratures) -> None:
        self.setting, self.lowered = setting, Lowered(form, narrowed_equations(form))
        self.spans = [block.span for block in form.of_kind("equation") for _ in block.residuals]

    def __call__(self, state: Inputs, points: Tensor) -> Tensor:
        batch = eagerly(Batch, self.lowered, self.setting, points)
        values = batch.values(state)
        faulty = not torch.compiler.is_compiling() and not torch.isfinite(values.detach().sum())
        if faulty and (error := batch.explain(state, self.spans)):
            raise error
        return values
