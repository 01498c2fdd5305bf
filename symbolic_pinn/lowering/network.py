"""A network made for a problem."""

from collections.abc import Sequence

import torch

from symbolic_pinn.errors import UsageError
from symbolic_pinn.lowering.lowered import idle_pins
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.networks.field import FieldNetwork, Normalization, perceptron
from symbolic_pinn.symbolic.model import Context
from symbolic_pinn.symbolic.scaling.scales import Scales


def frame_of(model: Context, scales: Scales) -> Normalization:
    return Normalization(
        tuple(((model.low + model.high) / 2).tolist()),
        tuple(((model.high - model.low) / 2).tolist()),
        tuple(axis for axis, coordinate in enumerate(model.coordinates) if coordinate.periodic),
        tuple(scales.field_shift.tolist()),
        tuple(scales.field_scale.tolist()),
    )


def dressed(
    body: torch.nn.Module, frame: Normalization, pieces: Subdomains, additive: torch.Tensor | None = None
) -> FieldNetwork:
    pins = [idle_pins(pieces.model, field) for field in range(len(frame.scale))]
    return FieldNetwork(body, frame, pins, pieces if pieces.count > 1 else None, additive)


def build(
    frame: Normalization,
    pieces: Subdomains,
    hidden: Sequence[int],
    activation: str = "tanh",
    seed: int = 0,
    first: float = 1.0,
    degree: int = 0,
) -> FieldNetwork:
    """A float64 network with hidden layers of these widths, and additive polynomials of `degree` along each axis."""
    if not isinstance(hidden, Sequence) or not all(isinstance(width, int) and width > 0 for width in hidden):
        raise UsageError(f"the hidden layers are {hidden!r}", fix="list their widths, such as [32, 32, 32]")
    axes, outputs = len(frame.centre), len(frame.scale) * pieces.count
    body = perceptron([axes + len(frame.periodic), *hidden, outputs], activation, seed, first)
    return dressed(body, frame, pieces, torch.zeros(axes, degree, outputs, dtype=torch.float64) if degree else None)
