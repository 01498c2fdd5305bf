"""A problem's unknowns as torch parameters. Each is of order 1 in any units, and cannot leave the bounds."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.expansion import CosineExpansion, Link
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.lowering.host import as_tensor, on_host
from symbolic_pinn.symbolic.model import Unknown

_OFF_BOUND = 1e-3  # a link reaches a bound only at infinity, so a guess on one starts this far inside
_NEAREST = 1e-30  # the same for a value that is set, as a share of the link's scale
_SLOW = 3.0  # the angular frequency above which a wave's coefficient moves less than its parameter


def linked(link: Link, free: Tensor, low: Any = None, high: Any = None) -> Tensor:
    """The link in torch. `low` and `high` stand in for its bounds, where those move."""
    low, high = link.low if low is None else low, link.high if high is None else high
    if link.linear:
        return link.scale * free
    if math.isinf(link.high):
        return low + link.scale * torch.exp(free)
    if math.isinf(link.low):
        return high - link.scale * torch.exp(free)
    return low + (high - low) * torch.sigmoid(free)


def _on_cpu() -> Tensor:
    return torch.empty(0, dtype=torch.float64, device="cpu")


class Scalar(nn.Module):
    """An unknown number. `bounding` holds the unknowns that it must stay above and below, if any."""

    unit = ""

    unit = ""  # of its value, in a text with units

    def __init__(
        self,
        unknown: Unknown,
        start: float,
        dtype: torch.dtype | None = None,
        bounding: tuple[Scalar | None, Scalar | None] = (None, None),
    ) -> None:
        super().__init__()
        self.name, self._own, self._bounding = unknown.name, (unknown.low, unknown.high), bounding
        free = bounding == (None, None) and math.isinf(unknown.low) and math.isinf(unknown.high)
        self._first = float(np.sign(start)) if free else 0.0
        self.raw = nn.Parameter(torch.tensor(self._first, dtype=dtype))
        self.start_at(start, 1.0)

    def start_at(self, start: float, size: float) -> None:
        """Makes the first value of `raw` stand for `start`. `size` is the scale of one that starts at 0."""
        start, (low, high) = float(start), self._limits()
        if start in (low, high):
            start += _OFF_BOUND * min(high - low, abs(start) or size) * (1 if start == low else -1)
        room = min(start - low, high - start)
        self._link = Link(low, high, room if math.isfinite(room) else abs(start) or size)
        self._origin = self._link.inverse(start) - self._first

    def _limits(self) -> tuple[float, float]:
        (low, high), (below, above) = self._own, self._bounding
        return low if below is None else max(low, below.value), high if above is None else min(high, above.value)

    def forward(self, like: Tensor) -> Tensor:
        """The physical value, in the dtype and on the device of `like`."""
        (low, high), (below, above) = self._own, self._bounding
        floor = None if below is None else below(like).clamp(min=low)
        ceiling = None if above is None else above(like).clamp(max=high)
        return linked(self._link, self.raw.to(like) + self._origin, floor, ceiling)

    @property
    def tensor(self) -> Tensor:
        """The physical value, differentiable."""
        return self.forward(self.raw)

    @property
    def value(self) -> float:
        """The physical value. It may be set."""
        return float(self.forward(_on_cpu()).detach())

    @value.setter
    def value(self, value: float) -> None:
        value = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
        low, high = self._limits()
        if not (isinstance(value, numbers.Real) and math.isfinite(value) and low <= value <= high):
            raise UsageError(f"{self.name} cannot be {value!r}", fix=f"give a finite number in [{low:g}, {high:g}]")
        link = self._link
        if link.linear:
            free = value / link.scale
        else:
            rise, fall = (max(gap, _NEAREST * link.scale) for gap in (value - low, high - value))
            free = math.log(rise / fall if math.isfinite(high - low) else min(rise, fall) / link.scale)
        with torch.no_grad():
            self.raw.fill_(free - self._origin)

    def extra_repr(self) -> str:
        return self.name


class Curve(nn.Module):
    """An unknown function, in the cosines that `solve` fits. It starts constant.

    A fast wave's coefficient is a small multiple of its parameter, so that gradient descent favours smooth functions.
    """

    unit = ""

    unit = ""  # of its values; its arguments are in SI

    def __init__(self, name: str, basis: CosineExpansion, start: np.ndarray) -> None:
        super().__init__()
        self.name, self.raw = name, nn.Parameter(torch.zeros(basis.size))
        self.start_at(basis, start)

    def start_at(self, basis: CosineExpansion, start: np.ndarray) -> None:
        """Makes `raw = 0` stand for these coefficients of this basis. Terms beyond the length of `raw` stay fixed."""
        self.basis, self._link = basis, basis.link
        centres, radii = basis.ranges.mean(axis=1), np.diff(basis.ranges)[:, 0] / 2
        self._centres, self._rates = centres.tolist(), as_tensor((basis.frequencies / radii).T)
        self._phases, self._start, self._gains = as_tensor(basis.phases.T), as_tensor(start), as_tensor(gains(basis))

    @property
    def coefficients(self) -> np.ndarray:
        return on_host(self._coefficients(self.raw.detach().cpu().double()))

    @coefficients.setter
    def coefficients(self, coefficients: np.ndarray) -> None:
        with torch.no_grad():
            self.raw.copy_(((as_tensor(coefficients) - self._start) / self._gains)[: len(self.raw)])

    def _coefficients(self, raw: Tensor) -> Tensor:
        return self._start.to(raw) + self._gains.to(raw) * nn.functional.pad(raw, (0, len(self._start) - len(raw)))

    def forward(self, *arguments: Any) -> Tensor:
        """The physical values, in the broadcast shape of the arguments."""
        raw = self.raw
        if len(arguments) != len(self._centres):
            raise UsageError(f"{self.name} takes {len(self._centres)} arguments, and was given {len(arguments)}")
        features: Any = 1.0
        for argument, centre, rates, phases in zip(arguments, self._centres, self._rates, self._phases, strict=True):
            column = argument if hasattr(argument, "__torch_function__") else as_tensor(argument)
            features = features * torch.cos((column.to(raw) - centre)[..., None] * rates.to(raw) + phases.to(raw))
        return linked(self._link, (features @ self._coefficients(raw)[:, None])[..., 0])

    def extra_repr(self) -> str:
        return self.name


def gains(basis: CosineExpansion) -> np.ndarray:
    """How far each coefficient moves with its parameter."""
    return (1 + (basis.frequencies**2).sum(axis=1) / _SLOW**2) ** -1.5


def _bounds_first(vector: ParameterVector) -> list[int]:
    """The entries of the scalars, each after those that bound it."""
    return [*(entry for entry in range(len(vector.names)) if entry not in vector.orderings), *vector.orderings]


def parameters_of(vector: ParameterVector) -> tuple[list[Scalar], dict[int, Curve]]:
    """The scalar unknowns in order, and the unknown functions by their position in Form.functions."""
    start, scalars = vector.start(), dict[int | None, Scalar]()
    for entry in _bounds_first(vector):
        below, above = vector.orderings.get(entry, (None, None))
        scalars[entry] = Scalar(vector.unknowns[entry], start[entry], None, (scalars.get(below), scalars.get(above)))
    curves = {i: Curve(vector.function_names[i], basis, start[vector.slices[i]]) for i, basis in vector.bases.items()}
    return [scalars[entry] for entry in range(len(scalars))], curves


def restart(vector: ParameterVector, scalars: Sequence[Scalar], curves: dict[int, Curve]) -> None:
    """Gives untouched unknowns the starts and the bases of a vector that knows the problem's scales."""
    start = vector.start()
    for entry in _bounds_first(vector):
        if entry < len(scalars):
            scalars[entry].start_at(float(start[entry]), float(vector.magnitudes[entry]))
    for index, curve in curves.items():
        curve.start_at(vector.bases[index], start[vector.slices[index]])


def assign(scalars: Sequence[Scalar], values: dict[str, float]) -> None:
    """Sets values by name. An unknown that another bounds moves with it, so it is set later, or set back."""
    wanted = {scalar.name: values.get(scalar.name, scalar.value) for scalar in scalars}

    def depth(scalar: Scalar | None) -> int:
        return 0 if scalar is None else 1 + max(map(depth, scalar._bounding))

    for scalar in sorted(scalars, key=depth):
        if scalar.name in values or depth(scalar) > 1:
            scalar.value = wanted[scalar.name]
