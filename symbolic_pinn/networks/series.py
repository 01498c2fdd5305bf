"""Functions of one variable with their derivatives of every order."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

_SIZEABLE = 0.02  # beside which an absolute error of one rounding is a relative error of a few dozen

# series(z, n) is [f(z), f'(z), ...] up to order n at least. None stands for zero.
Series = Callable[[Tensor, int], Sequence[Tensor | None]]


def _riccati(value: Tensor, constant: float, linear: float, square: float, order: int) -> list[Tensor]:
    """The derivatives of an f with f' = constant + linear f + square f², by Leibniz's rule."""
    found = [value]
    if order:
        found.append(torch.addcmul(value if linear else value.new_full((), constant), value, value, value=square))
    if order > 1:
        factor = torch.add(value.new_full((), linear), value, alpha=2 * square)
    for n in range(1, order):
        term = factor * found[n]
        for k in range(1, n // 2 + 1):
            term = torch.addcmul(term, found[k], found[n - k], value=square * math.comb(n, k) * (1 + (2 * k < n)))
        found.append(term)
    return found


def tanh(z: Tensor, order: int) -> list[Tensor]:
    return _riccati(torch.tanh(z), 1.0, 0.0, -1.0, order)


def tanh_of_layer(z: Tensor, order: int) -> list[Tensor]:
    """The same for a (points, units) layer, by routes that on some CPUs are five to ten times as fast as torch's.

    NumPy's has one thread, so it takes small layers. The sigmoid has only absolute accuracy, which does for a wide
    layer in which no unit and no point is small throughout.
    """
    if not z.is_cpu or z.dim() != 2 or z.element_size() < 4 or type(z) is not Tensor:
        return tanh(z, order)
    if z.shape[1] < 32 or z.numel() < 32_768:
        return _riccati(torch.from_numpy(np.tanh(z.detach().numpy())), 1.0, 0.0, -1.0, order)
    work = z.abs()
    if not min(work.amax(0).min(), work.amax(1).min()) > _SIZEABLE:
        return tanh(z, order)
    torch.add(z, z, out=work).sigmoid_()
    return _riccati(torch.add(z.new_full((), -1.0), work, alpha=2, out=work), 1.0, 0.0, -1.0, order)


def tan(z: Tensor, order: int) -> list[Tensor]:
    return _riccati(torch.tan(z), 1.0, 0.0, 1.0, order)


def sigmoid(z: Tensor, order: int) -> list[Tensor]:
    return _riccati(torch.sigmoid(z), 0.0, 1.0, -1.0, order)


def _cyclic(function: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor], sign: int) -> Series:
    """For f'' = sign f."""

    def series(z: Tensor, order: int) -> list[Tensor]:
        found = [function(z), slope(z)] if order else [function(z)]
        for n in range(2, order + 1):
            found.append(found[n - 4] if n > 3 else -found[n - 2] if sign < 0 else found[n - 2])
        return found

    return series


def exp(z: Tensor, order: int) -> list[Tensor]:
    return [torch.exp(z)] * (order + 1)


def power(exponent: float | Tensor) -> Series:
    def series(z: Tensor, order: int) -> list[Tensor | None]:
        found, factor = list[Tensor | None]([z**exponent]), 1.0 + 0 * exponent
        for n in range(1, order + 1):
            factor = factor * (exponent - n + 1)
            if isinstance(factor, Tensor):  # where the factor is 0, a negative power would make NaN at z = 0
                found.append(factor * z ** ((exponent - n) * (factor != 0)))
            else:
                found.append(factor * (z if exponent == n + 1 else z ** (exponent - n)) if factor else None)
        return found

    return series


def _primitive(function: Callable[[Tensor], Tensor], slope: Series) -> Series:
    return lambda z, order: [function(z), *(slope(z, order - 1) if order else ())]


def _quadratic_power(factor: float, constant: float, square: float, exponent: float) -> Series:
    """g = factor q^exponent with q = constant + square z², from q g' = exponent q' g."""

    def series(z: Tensor, order: int) -> list[Tensor]:
        q = constant + square * z * z
        found = [factor * q**exponent]
        for n in range(order):
            term = 2 * (exponent - n) * z * found[n]
            found.append(square * (term + n * (2 * exponent - n + 1) * found[n - 1] if n else term) / q)
        return found

    return series


def _gaussian(factor: float, rate: float) -> Series:
    """factor exp(-rate z²/2), by Hermite's recurrence."""

    def series(z: Tensor, order: int) -> list[Tensor]:
        slope = -rate * z
        found = [torch.exp(torch.addcmul(z.new_zeros(()), slope, z, value=0.5)) * factor]
        for n in range(order):
            found.append(torch.add(slope * found[n], found[n - 1], alpha=-rate * n) if n else slope * found[0])
        return found

    return series


def _gated(gate: Series) -> Series:
    """z times a gate."""

    def series(z: Tensor, order: int) -> list[Tensor]:
        g: list[Tensor] = gate(z, order)  # type: ignore[assignment]
        return [z * g[0], *(torch.add(z * g[n], g[n - 1], alpha=n) for n in range(1, order + 1))]

    return series


def piecewise_linear(function: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor] | None) -> Series:
    return lambda z, order: [function(z), slope(z).to(z.dtype) if slope and order else None, *[None] * order]


def exponential_linear(alpha: float, scale: float, rate: float) -> Series:
    """scale z above 0, and scale alpha (exp(rate z) - 1) below."""

    def series(z: Tensor, order: int) -> list[Tensor]:
        above, below = z > 0, torch.expm1(rate * z.clamp(max=0)) * (scale * alpha)
        found, tail = [torch.where(above, scale * z, below)], below + scale * alpha
        return found + [torch.where(above, scale * (n == 1), rate**n * tail) for n in range(1, order + 1)]

    return series


def softplus(threshold: float) -> Series:
    """As torch's, which is linear above the threshold."""

    def slope(z: Tensor, order: int) -> list[Tensor]:
        return sigmoid(z.masked_fill(z > threshold, math.inf), order)

    return _primitive(lambda z: nn.functional.softplus(z, 1.0, threshold), slope)


SMOOTH: dict[str, Series] = {
    "tanh": tanh,
    "tan": tan,
    "sigmoid": sigmoid,
    "sin": _cyclic(torch.sin, torch.cos, -1),
    "cos": _cyclic(torch.cos, lambda z: -torch.sin(z), -1),
    "sinh": _cyclic(torch.sinh, torch.cosh, 1),
    "cosh": _cyclic(torch.cosh, torch.sinh, 1),
    "exp": exp,
    "expm1": _primitive(torch.expm1, exp),
    "log": _primitive(torch.log, power(-1.0)),
    "log1p": _primitive(torch.log1p, lambda z, order: power(-1.0)(1 + z, order)),
    "sqrt": power(0.5),
    "rsqrt": power(-0.5),
    "reciprocal": power(-1.0),
    "atan": _primitive(torch.atan, _quadratic_power(1.0, 1.0, 1.0, -1.0)),
    "asin": _primitive(torch.asin, _quadratic_power(1.0, 1.0, -1.0, -0.5)),
    "acos": _primitive(torch.acos, _quadratic_power(-1.0, 1.0, -1.0, -0.5)),
    "atanh": _primitive(torch.atanh, _quadratic_power(1.0, 1.0, -1.0, -1.0)),
    "asinh": _primitive(torch.asinh, _quadratic_power(1.0, 1.0, 1.0, -0.5)),
    "acosh": _primitive(torch.acosh, _quadratic_power(1.0, -1.0, 1.0, -0.5)),
    "erf": _primitive(torch.erf, _gaussian(2 / math.sqrt(math.pi), 2.0)),
    "erfc": _primitive(torch.erfc, _gaussian(-2 / math.sqrt(math.pi), 2.0)),
    "silu": _gated(sigmoid),
    "gelu": _gated(_primitive(torch.special.ndtr, _gaussian(1 / math.sqrt(2 * math.pi), 1.0))),
}
