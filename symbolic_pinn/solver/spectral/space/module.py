"""Solved fields as a torch module, which is differentiable to any order because the fields know their derivatives."""

from __future__ import annotations

from typing import Any

import torch

from symbolic_pinn.errors import UsageError
from symbolic_pinn.solver.result import Evaluable
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context


class FieldsModule(torch.nn.Module):
    """From (N, coordinates) to (N, fields)."""

    def __init__(self, model: Context, fields: Evaluable) -> None:
        super().__init__()
        self.model, self.fields = model, fields

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        if points.ndim != 2 or points.shape[1] != len(self.model.coordinates):
            names = ", ".join(c.name for c in self.model.coordinates)
            raise UsageError(f"points have shape {tuple(points.shape)}", fix=f"give one column each for {names}")
        return _FieldDerivative.apply(points, self, (0,) * points.shape[1])


class _FieldDerivative(torch.autograd.Function):
    """One derivative of every field. Its gradient is the next."""

    @staticmethod
    def forward(points: torch.Tensor, module: FieldsModule, orders: tuple[int, ...]) -> torch.Tensor:
        jets = [Jet(field, orders) for field in range(len(module.model.fields))]
        return points.new_tensor(module.fields.jets(points.detach().cpu().double().numpy(), jets))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        points, ctx.module, ctx.orders = inputs
        ctx.trusted = True  # so that the loss does not refuse the kinks between elements and materials
        ctx.save_for_backward(points)
        ctx.save_for_forward(points)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return (_gradients(ctx) * gradient[:, :, None]).sum(1), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: Any) -> torch.Tensor:
        return (_gradients(ctx) * tangent[:, None]).sum(2)

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], points: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, int]:
        points = points.movedim(dims[0], 0)
        return _FieldDerivative.apply(points.flatten(0, 1), *rest).unflatten(0, points.shape[:2]), 0


def _gradients(ctx: Any) -> torch.Tensor:
    """(N, fields, coordinates)."""
    (points,), orders = ctx.saved_tensors, ctx.orders
    raised = (tuple(n + (i == axis) for i, n in enumerate(orders)) for axis in range(len(orders)))
    return torch.stack([_FieldDerivative.apply(points, ctx.module, each) for each in raised], 2)
