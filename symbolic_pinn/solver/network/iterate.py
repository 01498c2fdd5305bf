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
from symbolic_pinn.lowering.batch import Inputs
from symbolic_pinn.lowering.formula import Function
from symbolic_pinn.lowering.functions import Called, in_double, trainable
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.tables import Interpolated
from symbolic_pinn.lowering.unknowns import Scalar
from symbolic_pinn.networks.derivatives import Derivatives
from symbolic_pinn.networks.field import FieldNetwork, plain_layers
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


def is_open(net: nn.Module) -> bool:
    """Whether the network gives its own rows of the Jacobian: it is plain, with no frozen or shared weights."""
    if not (isinstance(net, FieldNetwork) and plain_layers(net.body)):
        return False
    return len(net.weights()) == sum(parameter.requires_grad for parameter in net.parameters())


def _trained(module: nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


class Trainable:
    """The network, then the users' modules, then the unknowns, in float64 on one device.

    `net` is taken over; the modules in the model are copied.
    """

    def __init__(
        self, model: Form, layout: ParameterVector, net: nn.Module, start: np.ndarray, device: torch.device
    ) -> None:
        self.model, self.layout, self.net = model, layout, net.to(device=device, dtype=torch.float64).eval()
        self.given = {
            i: in_double(f.function, device) for i, f in enumerate(model.functions) if isinstance(f, UserFunction)
        }
        self.modules = {
            i: f for i, f in self.given.items() if trainable(model.functions[i]) and isinstance(f, nn.Module)
        }
        self._scalars = [
            Scalar(unknown, float(value), torch.float64) for unknown, value in zip(model.unknowns, start, strict=False)
        ]
        self._coefficients = torch.tensor(start[len(self._scalars) :], dtype=torch.float64)
        self.tangent = net if isinstance(net, FieldNetwork) and is_open(net) else None
        self.hidden = [] if self.tangent else _trained(net)
        self.extras = [parameter for module in self.modules.values() for parameter in _trained(module)]
        self.tensors = [*(self.tangent.weights() if self.tangent else self.hidden), *self.extras]
        self.tensors += [*(scalar.raw for scalar in self._scalars), self._coefficients]
        self.vector = torch.cat([tensor.detach().flatten().to(device) for tensor in self.tensors])
        for tensor, part in zip(self.tensors, self.vector.split([t.numel() for t in self.tensors]), strict=True):
            tensor.data = part.view(tensor.shape)
        self.read = Derivatives(net, [c.name for c in model.coordinates], [field.name for field in model.fields])
        self._known: dict[int, Function] = {i: Called(model.functions[i].name, f) for i, f in self.given.items()}
        self._known |= {i: Interpolated(entry) for i, entry in enumerate(model.functions) if isinstance(entry, Table)}

    def physical(self) -> Tensor:
        """The vector that the layout describes."""
        return torch.cat([*(scalar(self.vector)[None] for scalar in self._scalars), self._coefficients])

    def parameters(self) -> np.ndarray:
        return on_host(self.physical())

    def slopes(self) -> Tensor:
        """The derivative of each entry of `physical` by its entry of the vector."""
        with torch.enable_grad():
            slopes = [torch.autograd.grad(scalar.tensor, scalar.raw)[0][None] for scalar in self._scalars]
        return torch.cat([*slopes, torch.ones_like(self._coefficients)])

    def state(self, physical: Tensor | None = None) -> Inputs:
        """`physical` may have a row for each point."""
        physical = self.physical() if physical is None else physical
        fitted = {
            i: partial(_expanded, basis, physical[..., self.layout.slices[i]]) for i, basis in self.layout.bases.items()
        }
        functions = [self._known.get(index) or fitted[index] for index in range(len(self.model.functions))]
        return Inputs(self.read, physical[..., : len(self._scalars)].unbind(-1), functions)
