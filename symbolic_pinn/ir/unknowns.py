"""The flat vector of fitted parameters: the scalar unknowns, then each unknown function's coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.ir import experiments
from symbolic_pinn.ir.expansion import CosineExpansion, Link
from symbolic_pinn.symbolic.expand.orderings import dependency_order
from symbolic_pinn.symbolic.model import Context, Unknown, UnknownFunction

_MILD = 1e-6  # weight of the default penalty, beside rows of size 1


class ParameterVector:
    """Names the entries of a parameter vector. Scalars are in physical units.

    `bases` and `slices` are keyed by position in `Context.functions`. `low` and `high` bound the vector; a function's
    own bounds are held by its link, so its coefficients are free.
    """

    def __init__(
        self,
        model: Context,
        bases: Mapping[int, CosineExpansion],
        start: np.ndarray,
        magnitudes: np.ndarray,
        hidden: Sequence[Unknown] = (),
    ) -> None:
        self._stated, self._hidden = model, [replace(each, axes=tuple(model.parameters)) for each in hidden]
        self._model = replace(model, unknowns=(*model.unknowns, *self._hidden)) if hidden else model
        self.unknowns = tuple(experiments.entries(self._model))
        self.names = tuple(unknown.name for unknown in self.unknowns)
        self.function_names = {index: model.functions[index].name for index in bases}
        self.bases = dict(bases)
        self.coordinates = tuple(coordinate.name for coordinate in model.coordinates)
        self.time, self.dimension = model.time, len(model.coordinates) - len(model.parameters)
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
        # The entries that have a size, unlike the logarithm of a positive function.
        self.scalable = np.arange(self.size) < len(self.unknowns)
        self.scalable[[where.start for index, where in self.slices.items() if bases[index].link.linear]] = True
        stems = [name.partition("(")[0] for name in self.names] + [f"@{i}" for i in range(len(free))]
        self.families = np.unique(np.array(stems, dtype=str), return_inverse=True)[1]  # as ka(1) and ka(2) are one
        self.shown = sum(experiments.counts(model))  # the scalars that the user named
        entry = {name: index for index, name in enumerate(self.names)}
        ordered = (self.unknowns[entry[name]] for name in dependency_order(self.unknowns))
        # For each entry that other entries bound, those below and above it; each comes after its bounds.
        self.orderings = {
            entry[u.name]: (entry.get(u.above or ""), entry.get(u.below or "")) for u in ordered if u.above or u.below
        }

    @classmethod
    def of(
        cls,
        model: Context,
        ranges: Mapping[str, Sequence[tuple[float, float]]] | None = None,
        magnitudes: Mapping[str, float] | None = None,
    ) -> ParameterVector:
        """`ranges` holds the interval of each argument of each unknown function; `magnitudes` are rough sizes."""
        sizes = {name: abs(size) for name, size in (magnitudes or {}).items() if 0 < abs(size) < math.inf}
        start = _first_values(model.unknowns, sizes)
        scales = [abs(value) or sizes.get(u.name, 1.0) for u, value in zip(model.unknowns, start, strict=True)]
        start, scales = (np.repeat(each, experiments.counts(model)).tolist() for each in (start, scales))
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
                int(arrays[f"doublings{index}"][0]) if f"doublings{index}" in arrays else 0,
            )
            for index, function in _unknown_functions(model).items()
        }
        hidden = [Unknown(name) for name in bytes(arrays.get("hidden", b"")).decode().splitlines()]
        return cls(model, bases, np.array(arrays["start"]), np.array(arrays["magnitudes"]), hidden)

    def with_hidden(self, hidden: Sequence[Unknown], sizes: Any, starts: Any = None) -> ParameterVector:
        """The vector with more scalars, which start at their guesses. In a family each experiment has its own."""
        start = np.insert(self._start, self.shown, [u.guess or 0.0 for u in hidden] if starts is None else starts)
        return ParameterVector(self._stated, self.bases, start, np.append(self.magnitudes, sizes), hidden)

    def refined(self, indices: Sequence[int], p: np.ndarray) -> tuple[ParameterVector, np.ndarray]:
        """The vector with twice the terms in some functions, and `p` as such a vector."""
        bases = {i: replace(basis, doublings=basis.doublings + (i in indices)) for i, basis in self.bases.items()}
        ends = [self.slices[index].stop for index in indices for _ in range(self.bases[index].size)]
        start = np.insert(self._start, ends, 0.0)
        return ParameterVector(self._stated, bases, start, self.magnitudes, self._hidden), np.insert(p, ends, 0.0)

    @cached_property
    def ties(self) -> np.ndarray:
        """For each entry, the entry of `of_one()` that it is one experiment's copy of."""
        counts = experiments.counts(self._model)
        counts += [1] * (self.size - sum(counts))
        return np.repeat(np.arange(len(counts)), counts)

    def of_one(self) -> ParameterVector:
        """The vector of one member of a family."""
        first, unknowns = np.unique(self.ties, return_index=True)[1], self._model.unknowns
        model = replace(self._model, unknowns=tuple(replace(unknown, axes=()) for unknown in unknowns))
        return ParameterVector(model, self.bases, self._start[first], self.magnitudes[first[: len(unknowns)]])

    def of_member(self, values: Sequence[float]) -> np.ndarray:
        """The entries that make up `of_one()` at these values of the parameters."""
        model, point = self._model, np.zeros((1, len(self.coordinates)))
        point[0, model.parameters] = values
        own = [experiments.entry_at(model, index, point)[0] for index in range(len(model.unknowns))]
        return np.array([*own, *range(len(self.unknowns), self.size)], dtype=int)

    def part(self, entries: np.ndarray, p: np.ndarray) -> ParameterVector:
        """Some scalars, with all of the functions or none. The others stay as in `p`, and bound them there."""
        scalars = entries[entries < len(self.unknowns)]
        names, unknowns = {self.names[entry] for entry in scalars}, []
        for entry in scalars:
            u, (low, high) = self.unknowns[entry], self.limits(entry, p)
            u = u if u.above in names else replace(u, above=None, low=low)
            unknowns.append(u if u.below in names else replace(u, below=None, high=high))
        bases = self.bases if len(scalars) < len(entries) else {}
        return ParameterVector(
            replace(self._model, unknowns=tuple(unknowns)), bases, p[entries], self.magnitudes[scalars]
        )

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"start": self._start, "magnitudes": self.magnitudes}
        arrays["hidden"] = np.frombuffer("\n".join(each.name for each in self._hidden).encode(), dtype=np.uint8)
        for index, basis in self.bases.items():
            arrays[f"doublings{index}"] = np.array([basis.doublings])
            arrays |= {f"scale{index}": np.array([basis.link.scale]), f"ranges{index}": basis.ranges}
        return arrays

    def start(self) -> np.ndarray:
        """The guesses, else the magnitudes, within the bounds. Functions start constant."""
        return self._start.copy()

    def limits(self, entry: int, p: np.ndarray) -> tuple[float, float]:
        """The bounds of one entry, given the others."""
        below, above = self.orderings.get(entry, (None, None))
        low = self.low[entry] if below is None else max(self.low[entry], p[below])
        return float(low), float(self.high[entry] if above is None else min(self.high[entry], p[above]))

    def feasible(self, p: np.ndarray) -> np.ndarray:
        """`p` within the bounds. An entry on the wrong side of another is reflected in it."""
        p = np.clip(p, self.low, self.high)
        for entry in self.orderings:
            low, high = self.limits(entry, p)
            p[entry] = min(max(p[entry] + 2 * max(low - p[entry], 0) - 2 * max(p[entry] - high, 0), low), high)
        return p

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


def _first_values(unknowns: Sequence[Unknown], sizes: Mapping[str, float]) -> list[float]:
    """Each unknown starts strictly between the values that its neighbours in an ordering already have."""
    pairs = [(u.above, u.name) for u in unknowns if u.above] + [(u.name, u.below) for u in unknowns if u.below]
    smaller, larger = ({name: [] for pair in pairs for name in pair} for _ in range(2))  # type: ignore[var-annotated]
    for small, large in pairs:
        smaller[large].append(small)
        larger[small].append(large)
    values = {u.name: u.guess for u in unknowns if u.guess is not None}

    def nearest(name: str, graph: Mapping[str, list[str]]) -> list[float]:
        others = graph.get(name, [])
        return [v for other in others for v in ([values[other]] if other in values else nearest(other, graph))]

    for u in unknowns:
        low, high = max([u.low, *nearest(u.name, smaller)]), min([u.high, *nearest(u.name, larger)])
        values[u.name] = _first_value(replace(u, low=low, high=high), sizes.get(u.name, 1.0))
    return [values[u.name] for u in unknowns]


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
