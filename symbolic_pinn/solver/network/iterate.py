"""All that is being fitted, as views of one vector."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from symbolic_pinn.inference import ParameterVector
from symbolic_pinn.ir.expansion import CosineExpansion
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.batch import FormulaInputs
from symbolic_pinn.lowering.formula import Function
from symbolic_pinn.lowering.functions import Called, in_double, trainable
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.tables import Interpolated
from symbolic_pinn.lowering.unknowns import assign, parameters_of
from symbolic_pinn.networks.field import trained_weights
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.passes import Passes
from symbolic_pinn.symbolic.model import Table, UserFunction


class _Expansion(torch.autograd.Function):
    """An unknown function's basis. Every row of `coefficients` is the same, and gets its own point's gradient."""

    @staticmethod
    def forward(
        ctx: Any, basis: CosineExpansion, orders: Sequence[int], coefficients: Tensor, *arguments: Tensor
    ) -> Tensor:
        ctx.basis, ctx.orders = basis, orders
        ctx.coefficients, ctx.arrays = on_host(coefficients[0]).copy(), [on_host(x) for x in arguments]
        return coefficients.new_tensor(basis.values(ctx.coefficients, orders, *ctx.arrays))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        def on_device(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=gradient.device)

        found: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if ctx.needs_input_grad[2]:
            found[2] = gradient[:, None] * on_device(ctx.basis.jacobian(ctx.coefficients, ctx.orders, *ctx.arrays))
        for slot in np.flatnonzero(ctx.needs_input_grad[3:]):
            raised = [order + (axis == slot) for axis, order in enumerate(ctx.orders)]
            found[3 + slot] = gradient * on_device(ctx.basis.values(ctx.coefficients, raised, *ctx.arrays))
        return tuple(found)


def _expanded(basis: CosineExpansion, coefficients: Tensor, orders: Sequence[int], *arguments: Tensor) -> Tensor:
    return _Expansion.apply(basis, orders, coefficients.expand(len(arguments[0]), -1), *arguments)


class Trainable:
    """The network, then the users' modules, then the unknowns, in float64 on one device.

    `net` is taken over; the modules in the model are copied. With `fixed`, the unknowns are left out of the vector.
    """

    def __init__(
        self, model: Form, layout: ParameterVector, net: nn.Module, start: np.ndarray, device: torch.device, fixed: bool
    ) -> None:
        self.model, self.layout, self.net = model, layout, net.to(device=device, dtype=torch.float64).eval()
        self.given = {
            i: in_double(f.function, device) for i, f in enumerate(model.functions) if isinstance(f, UserFunction)
        }
        self.modules = {
            i: f for i, f in self.given.items() if trainable(model.functions[i]) and isinstance(f, nn.Module)
        }
        for module in (self.net, *self.given.values()) if distributed.size() > 1 else ():
            if isinstance(module, nn.Module):  # each process may have drawn its own first weights
                module.load_state_dict(distributed.gather({k: v.cpu() for k, v in module.state_dict().items()})[0])
        self._scalars = [scalar.double() for scalar in parameters_of(layout)[0]]
        self._coefficients = torch.zeros(layout.size - len(self._scalars), dtype=torch.float64)
        self.passes = Passes(self.net, model)
        self.passes.try_tracing(torch.tensor(np.linspace(model.low, model.high, 7), device=device))
        self.extras = [parameter for module in self.modules.values() for parameter in trained_weights(module)]
        unknowns = [*(scalar.raw for scalar in self._scalars), self._coefficients]
        for tensor in unknowns:
            tensor.data = tensor.data.to(device)
        self.tensors, self.unknowns = (
            [*self.passes.weights, *self.extras, *unknowns * (not fixed)],
            layout.size * (not fixed),
        )
        self.vector = torch.cat([tensor.detach().flatten().to(device) for tensor in self.tensors])
        for tensor, part in zip(self.tensors, self.vector.split([t.numel() for t in self.tensors]), strict=True):
            tensor.data = part.view(tensor.shape)
        self.assign(start)
        self._known: dict[int, Function] = {i: Called(model.functions[i].name, f) for i, f in self.given.items()}
        self._known |= {i: Interpolated(entry) for i, entry in enumerate(model.functions) if isinstance(entry, Table)}

    def assign(self, parameters: np.ndarray) -> None:
        """Sets the vector that the layout describes."""
        count, parameters = len(self._scalars), self.layout.feasible(parameters)
        if not np.array_equal(parameters[:count], self.layout.start()[:count]):  # a start on a bound lies just inside
            assign(self._scalars, dict(zip(self.layout.names, parameters.tolist(), strict=False)))
        with torch.no_grad():
            self._coefficients.copy_(torch.from_numpy(parameters[count:]))

    def physical(self) -> Tensor:
        """The vector that the layout describes."""
        return torch.cat([*(scalar(self.vector)[None] for scalar in self._scalars), self._coefficients])

    def parameters(self) -> np.ndarray:
        return on_host(self.physical())

    def slopes(self) -> Tensor:
        """The square matrix of the derivatives of `physical` by the last entries of the vector."""
        slopes, raws = torch.eye(self.layout.size).to(self.vector), [scalar.raw for scalar in self._scalars]
        with torch.enable_grad():
            for row, scalar in enumerate(self._scalars):
                slopes[row, : len(raws)] = torch.stack(torch.autograd.grad(scalar.tensor, raws, materialize_grads=True))
        return slopes

    def state(self, physical: Tensor | None = None) -> FormulaInputs:
        """`physical` may have a row for each point."""
        physical = self.physical() if physical is None else physical
        fitted = {
            i: partial(_expanded, basis, physical[..., self.layout.slices[i]]) for i, basis in self.layout.bases.items()
        }
        functions = [self._known.get(index) or fitted[index] for index in range(len(self.model.functions))]
        return FormulaInputs(self.passes, physical[..., : len(self._scalars)].unbind(-1), functions)
