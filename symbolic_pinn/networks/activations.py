"""The activations of the networks that we make, by name."""

import torch
from torch import Tensor, nn


class Sine(nn.Module):
    """The sine as an activation, which torch lacks."""

    def forward(self, z: Tensor) -> Tensor:
        return torch.sin(z)


MODULES: dict[str, type[nn.Module]] = {
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "sin": Sine,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "softplus": nn.Softplus,
}
