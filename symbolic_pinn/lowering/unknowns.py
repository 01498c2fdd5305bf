"""A problem's unknowns as torch parameters, for a training loop."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from symbolic_pinn.ir.expansion import Link
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.networks.field import perceptron
from symbolic_pinn.symbolic.model import Unknown, UnknownFunction

_OFF_BOUND = 1e-3  # a link reaches a bound only at infinity, so a guess on one starts this far inside


def _linked(link: Link, free: Tensor) -> Tensor:
    if link.linear:
        return link.scale * free
    if math.isinf(link.high):
        return link.low + link.scale * torch.exp(free)
    if math.isinf(link.low):
        return link.high - link.scale * torch.exp(free)
    return link.low + (link.high - link.low) * torch.sigmoid(free)


class Scalar(nn.Module):
    """An unknown number. Its parameter `raw` is of order 1 whatever the units, and cannot leave the bounds."""

    def __init__(self, unknown: Unknown, start: float, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        low, high = unknown.low, unknown.high
        if start in (low, high):
            start += _OFF_BOUND * min(high - low, abs(start) or 1.0) * (1 if start == low else -1)
        room = min(start - low, high - start)
        self.name = unknown.name
        self._link = Link(low, high, room if math.isfinite(room) else abs(start) or 1.0)
        free = self._link.inverse(start)
        self._origin = 0.0 if self._link.linear else free
        self.raw = nn.Parameter(torch.tensor(free - self._origin, dtype=dtype))

    def forward(self, like: Tensor) -> Tensor:
        """The physical value, in the dtype and on the device of `like`."""
        return _linked(self._link, self.raw.to(like) + self._origin)

    @property
    def tensor(self) -> Tensor:
        """The physical value, differentiable."""
        return self.forward(self.raw)

    @property
    def value(self) -> float:
        """The physical value."""
        return float(_linked(self._link, self.raw.detach().cpu().double() + self._origin))

    def extra_repr(self) -> str:
        return f"{self.name} = {self.value:g}"


class Curve(nn.Module):
    """An unknown function: a small network that starts constant and cannot leave the bounds."""

    def __init__(self, model: Form, index: int, link: Link, origin: float) -> None:
        super().__init__()
        function = model.functions[index]
        assert isinstance(function, UnknownFunction)
        self._ranges, self._link, self._origin = model.vector.bases[index].ranges.tolist(), link, origin
        self.body = perceptron([len(function.arguments), 20, 20, 1], "tanh", index).to(torch.get_default_dtype())
        nn.init.zeros_(self.body.get_parameter("4.weight"))

    def forward(self, *arguments: Tensor | Sequence[float] | float) -> Tensor:
        """The physical values, in the broadcast shape of the arguments."""
        weight = next(self.parameters())
        columns = torch.broadcast_tensors(*(torch.as_tensor(argument).to(weight) for argument in arguments))
        scaled = [(2 * x - (low + high)) / (high - low) for x, (low, high) in zip(columns, self._ranges, strict=True)]
        return _linked(self._link, self.body(torch.stack(scaled, -1))[..., 0] + self._origin)


def parameters_of(model: Form) -> tuple[list[Scalar], dict[int, Curve]]:
    """The scalar unknowns in order, and the unknown functions by their position in Form.functions."""
    layout = ParameterVector.of(model)
    start = layout.start()
    curves = {i: Curve(model, i, basis.link, float(start[layout.slices[i]][0])) for i, basis in layout.bases.items()}
    return [Scalar(unknown, float(value)) for unknown, value in zip(model.unknowns, start, strict=False)], curves
