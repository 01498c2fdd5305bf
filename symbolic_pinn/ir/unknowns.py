"""The flat vector of fitted parameters: the scalar unknowns, then each unknown function's coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import sympy

from symbolic_pinn.ir.expansion import CosineExpansion, Link
from symbolic_pinn.symbolic.model import Context, Unknown, UnknownFunction

_MILD = 1e-6  # weight of the default penalty, beside rows of size 1


class ParameterVector:
    """Names the entries of a parameter vector. Scalars are in physical units.

    `bases` and `slices` are keyed by position in `Context.functions`. `low` and `high` bound the vector; a function's
    own bounds are held by its link, so its coefficients are free.
    """

    def __init__(
        self, model: Context, bases: Mapping[int, CosineExpansion], start: np.ndarray, magnitudes: np.ndarray
    ) -> None:
        self.unknowns = model.unknowns
        self.names = tuple(unknown.name for unknown in model.unknowns)
        self.function_names = {index: model.functions[index].name for index in bases}
        self.bases = dict(bases)
        self.coordinates = tuple(coordinate.name for coordinate in model.coordinates)
        self.time = model.time
        self.magnitudes = magnitudes
        self._start = start
        self.slices: dict[int, slice] = {}
        self.size = len(self.unknowns)
        for index, basis in self.bases.items():
            self.slices[index] = slice(self.size, self.size + basis.size)
            self.size += basis.size
        free = [math.inf] * (self.size - len(self.unknowns))
        self.low = -np.array([*(-unknown.low for unknown in self.unknowns), *free], dtype=float)
        self.high = np.array([*(unknown.high for unknown in self.unknowns), *free], dtype=float)
        # The scalars and each function's constant, on which the smoothness prior is silent.
        self.flat = np.arange(self.size) < len(self.unknowns)
        self.flat[[where.start for where in self.slices.values()]] = True

    @classmethod
    def of(
        cls,
        model: Context,
        ranges: Mapping[str, Sequence[tuple[float, float]]] | None = None,
        magnitudes: Mapping[str, float] | None = None,
    ) -> ParameterVector:
        """`ranges` holds the interval of each argument of each unknown function; `magnitudes` are rough sizes."""
        sizes = {name: abs(size) for name, size in (magnitudes or {}).items() if 0 < abs(size) < math.inf}
        start = [_first_value(unknown, sizes.get(unknown.name, 1.0)) for unknown in model.unknowns]
        scales = [abs(value) or sizes.get(u.name, 1.0) for u, value in zip(model.unknowns, start, strict=True)]
        bases = {}
        for index, function in _unknown_functions(model).items():
            size = sizes.get(function.name, 1.0)
            value = _first_value(function, size)
            room = min(value - function.low, function.high - value)
            link = Link(function.low, function.high, room if math.isfinite(room) else abs(value) or size)
            intervals = _intervals(model, function, (ranges or {}).get(function.name))
            bases[index] = CosineExpansion(link, intervals, _periodic(model, function))
            start += [link.inverse(value), *[0.0] * (bases[index].size - 1)]
        return cls(model, bases, np.array(start, dtype=float), np.array(scales, dtype=float))

    @classmethod
    def restore(cls, model: Context, arrays: Mapping[str, np.ndarray]) -> ParameterVector:
        bases = {
            index: CosineExpansion(
                Link(function.low, function.high, float(arrays[f"scale{index}"][0])),
                np.array(arrays[f"ranges{index}"]),
                _periodic(model, function),
            )
            for index, function in _unknown_functions(model).items()
        }
        return cls(model, bases, np.array(arrays["start"]), np.array(arrays["magnitudes"]))

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"start": self._start, "magnitudes": self.magnitudes}
        for index, basis in self.bases.items():
            arrays |= {f"scale{index}": np.array([basis.link.scale]), f"ranges{index}": basis.ranges}
        return arrays

    def start(self) -> np.ndarray:
        """The guesses, else the magnitudes, within the bounds. Functions start constant."""
        return self._start.copy()

    def scalars(self, p: np.ndarray) -> dict[sympy.Symbol, float]:
        return {unknown.symbol: float(p[i]) for i, unknown in enumerate(self.unknowns)}

    def function(self, index: int, p: np.ndarray) -> Callable[..., np.ndarray]:
        """`Context.functions[index]` as `function(orders, *arrays)`."""
        return partial(self.bases[index].values, np.array(p[self.slices[index]]))

    def function_jacobian(
        self, index: int, p: np.ndarray, orders: Sequence[int], *arrays: np.ndarray
    ) -> tuple[slice, np.ndarray]:
        """The entries of `p` that the function depends on, and its (N, entries) derivatives with respect to them."""
        where = self.slices[index]
        return where, self.bases[index].jacobian(p[where], orders, *arrays)

    def sizes(self, p: np.ndarray) -> np.ndarray:
        """A positive, natural size for each entry."""
        sizes = np.ones(self.size)
        sizes[: len(self.names)] = np.maximum(abs(p[: len(self.names)]), self.magnitudes)
        for index, where in self.slices.items():
            if self.bases[index].link.linear:
                sizes[where] = max(1.0, abs(p[where]).max())
        return sizes

    def penalty(self, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their Jacobian, that mildly prefer functions of little curvature. They suit rows of size 1."""
        weights = np.zeros(self.size)
        for index, basis in self.bases.items():
            weights[self.slices[index]] = _MILD * (basis.frequencies**2).sum(axis=1)
        jacobian = np.diag(weights)[weights > 0]
        return jacobian @ p, jacobian


def _unknown_functions(model: Context) -> dict[int, UnknownFunction]:
    return {index: f for index, f in enumerate(model.functions) if isinstance(f, UnknownFunction)}


def _first_value(unknown: Unknown | UnknownFunction, size: float) -> float:
    low, high, guess = unknown.low, unknown.high, unknown.guess
    # A link reaches a bound only at infinity, so a function cannot start on one.
    if guess is not None and (low < guess < high or (isinstance(unknown, Unknown) and guess in (low, high))):
        return guess
    for value in (size, -size):
        if low < value < high:
            return value
    if math.isinf(high):
        return low + max(size, abs(low))
    if math.isinf(low):
        return high - max(size, abs(high))
    return math.copysign(math.sqrt(low * high), low) if low * high > 0 else (low + high) / 2


def _periodic(model: Context, function: UnknownFunction) -> tuple[bool, ...]:
    periodic = {coordinate.symbol for coordinate in model.coordinates if coordinate.periodic}
    return tuple(argument in periodic for argument in function.arguments)


def _intervals(model: Context, function: UnknownFunction, given: Sequence[tuple[float, float]] | None) -> np.ndarray:
    """(arguments, 2) ranges of positive width. Without `given`, coordinates span the domain and fields [-1, 1]."""
    domain = {c.symbol: (c.low, c.high) for c in model.coordinates if math.isfinite(c.high - c.low)}
    intervals = np.array([domain.get(argument, (-1.0, 1.0)) for argument in function.arguments], dtype=float)
    for axis, periodic in enumerate(_periodic(model, function)):
        if given is not None and not periodic:
            low, high = given[axis]
            margin = 0.0 if high > low else abs(low) / 2 or 1.0
            intervals[axis] = low - margin, high + margin
    return intervals
