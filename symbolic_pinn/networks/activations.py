"""Smooth activations with their derivatives of every order."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

# activation(z, n) is [f(z), f'(z), ...] up to order n.
Activation = Callable[[Tensor, int], list[Tensor]]


class Sine(nn.Module):
    """The sine as an activation, which torch lacks."""

    def forward(self, z: Tensor) -> Tensor:
        return torch.sin(z)


def _riccati(value: Tensor, slope: Tensor, second: Callable[[], Tensor], order: int, rate: float) -> list[Tensor]:
    """Higher derivatives of an f with f' = a + b f + rate f²/2, by Leibniz's rule. `second` gives b + rate f."""
    found = [value, slope]
    if order > 1:
        factor = second()
        for n in range(1, order):
            term = factor * found[n]
            for k in range(1, n // 2 + 1):
                term = torch.addcmul(term, found[k], found[n - k], value=rate * math.comb(n, k) / (1 + (2 * k == n)))
            found.append(term)
    return found[: order + 1]


def _tanh(z: Tensor, order: int) -> list[Tensor]:
    one = z.new_ones(())
    # On a CPU the sigmoid is up to ten times as fast as tanh, and has the same absolute error.
    value = torch.add(-one, (z + z).sigmoid_(), alpha=2) if z.is_cpu and z.element_size() >= 4 else torch.tanh(z)
    if not order:
        return [value]
    return _riccati(value, torch.addcmul(one, value, value, value=-1), lambda: -2 * value, order, -2.0)


def _sigmoid(z: Tensor, order: int) -> list[Tensor]:
    value = torch.sigmoid(z)
    return _riccati(value, value * (1 - value), lambda: 1 - 2 * value, order, -2.0)


def _sine(z: Tensor, order: int) -> list[Tensor]:
    found = [torch.sin(z), torch.cos(z)] if order else [torch.sin(z)]
    while len(found) <= order:
        found.append(-found[-2])
    return found


def _gated(z: Tensor, gate: list[Tensor]) -> list[Tensor]:
    """The derivatives of z times a gate, from those of the gate."""
    return [z * gate[0], *(z * gate[n] + n * gate[n - 1] for n in range(1, len(gate)))]


def _silu(z: Tensor, order: int) -> list[Tensor]:
    return _gated(z, _sigmoid(z, order))


def _gelu(z: Tensor, order: int) -> list[Tensor]:
    gate = [(1 + torch.erf(z / math.sqrt(2))) / 2, torch.exp(-z * z / 2) / math.sqrt(2 * math.pi)]
    for n in range(1, order):
        gate.append(-z * gate[n] - (n - 1) * gate[n - 1])
    return _gated(z, gate[: order + 1])


def _softplus(z: Tensor, order: int) -> list[Tensor]:
    return [nn.functional.softplus(z), *_sigmoid(z, max(order - 1, 0))][: order + 1]


MODULES: dict[str, type[nn.Module]] = {
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "sin": Sine,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "softplus": nn.Softplus,
}
RULES: dict[str, Activation] = {
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "sin": _sine,
    "silu": _silu,
    "gelu": _gelu,
    "softplus": _softplus,
}
_NAMES = {module: name for name, module in MODULES.items()}


def name_of(module: nn.Module) -> str | None:
    """The activation's key in RULES, if it is exactly one of them."""
    if isinstance(module, nn.GELU) and module.approximate != "none":
        return None
    if isinstance(module, nn.Softplus) and (module.beta != 1 or module.threshold < 20):
        return None
    return _NAMES.get(type(module))
