"""A solution on a line: in each step and each moving element, a polynomial in time times one in the element."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from symbolic_pinn.solver.spectral.line.mesh import derivative, modes_at
from symbolic_pinn.solver.spectral.space.fields import wrapped
from symbolic_pinn.solver.spectral.space.folding import Folding
from symbolic_pinn.solver.spectral.space.solution import AT_CENTRE
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context

_ENTRIES = 2**19  # of the coefficients that are gathered at a time
_ARRAYS = ("times", "starts", "paths", "regions", "values", "derivatives")

Series = list[Any]  # the first Taylor coefficients in time, at each point


@dataclass(frozen=True, eq=False)
class LineFields:
    """Step i lies between `times[i]` and the next, and has the elements from `starts[i]` up to the next.

    `paths` (elements, 2, terms) holds an element's low end and its size, as polynomials in the time since its step
    began. `values` is (elements, fields, modes in time, modes in space), and `derivatives` adds the parameters.
    """

    model: Context
    times: np.ndarray
    starts: np.ndarray
    paths: np.ndarray
    regions: np.ndarray
    values: np.ndarray
    derivatives: np.ndarray
    folding: Folding

    kind = "line"

    def jets(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        return self._read(points, jets, self.values[..., None])[..., 0]

    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        return self._read(points, jets, self.derivatives)

    def module(self) -> Any:
        from symbolic_pinn.solver.spectral.space.module import FieldsModule  # torch is slow to import

        return FieldsModule(self.model, self)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _ARRAYS} | self.folding.arrays()

    @classmethod
    def restore(cls, model: Context, arrays: Mapping[str, np.ndarray]) -> LineFields:
        return cls(model, **{name: arrays[name] for name in _ARRAYS}, folding=Folding.restore(arrays))

    def _read(self, points: np.ndarray, jets: Sequence[Jet], table: np.ndarray) -> np.ndarray:
        if not len(points) * len(jets) * table.shape[-1]:
            return np.zeros((len(points), len(jets), table.shape[-1]))
        points = wrapped(self.model, points)
        solved = partial(self._solved, table, places.region_of(self.model, points))
        return self.folding.unfolded(solved, AT_CENTRE * self.paths[self.starts[:-1], 1, 0].min())(points, jets)

    def _solved(self, table: np.ndarray, regions: np.ndarray, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        """At points of the line that was solved."""
        result, chunk = np.empty((len(points), len(jets), table.shape[-1])), max(64, _ENTRIES // table[0, 0].size)
        axes = [self.model.space[0], self.model.time or 0]
        for start in range(0, len(points), chunk):
            x, times = points[start : start + chunk, axes].T
            steps, owners = self._locate(x, times, regions[start : start + chunk])
            bases = self._bases(x, times, steps, owners)
            for field in {jet.field for jet in jets}:
                own = table[owners, field].reshape(len(x), table.shape[2], -1)
                for column, jet in ((column, jet) for column, jet in enumerate(jets) if jet.field == field):
                    result[start : start + chunk, column] = sum(
                        np.vecdot(spatial[:, None], (temporal[:, None] @ own).reshape(len(x), table.shape[3], -1).mT)
                        for temporal, spatial in bases(*(jet.orders[axis] for axis in axes))
                    )
        return result

    def _locate(self, x: np.ndarray, times: np.ndarray, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's step, and by bisection its element; on an interface, that of the point's own material."""
        sign = np.sign(self.times[-1] - self.times[0])
        steps = np.searchsorted(sign * self.times[1:-1], sign * times, side="right")
        first, last = low, high = self.starts[steps], self.starts[steps + 1]
        powers = (times - self.times[steps])[:, None] ** np.arange(self.paths.shape[2])
        for _ in range(int(np.diff(self.starts).max() - 1).bit_length()):
            middle = (low + high) // 2
            above = x >= np.vecdot(self.paths[middle, 0], powers)
            low, high = np.where(above, middle, low), np.where(above, high, middle)
        if self.model.regions:
            start, size = self.paths[low, :, 0].T
            beside = (low + np.where(x > start + size / 2, 1, -1)).clip(first, last - 1)
            low = np.where((self.regions[low] != regions) & (self.regions[beside] == regions), beside, low)
        return steps, low

    def _bases(
        self, x: np.ndarray, times: np.ndarray, steps: np.ndarray, owners: np.ndarray
    ) -> Callable[[int, int], list[tuple[np.ndarray, np.ndarray]]]:
        """For orders in space and time, the derivative of the basis as a sum of products, by Taylor arithmetic.

        The factors are (points, modes in time) and (points, modes in space).
        """
        since, lengths, paths = times - self.times[steps], np.diff(self.times)[steps], self.paths[owners]
        (low,), (size,) = (_shifted(paths[:, part].T, since, 0) for part in range(2))
        in_time, in_space = (n - 1 for n in self.values.shape[2:])
        when, where = modes_at(2 * since / lengths - 1, in_time), modes_at(2 * (x - low) / size - 1, in_space)

        @cache
        def products(across: int, rate: int) -> list[tuple[np.ndarray, np.ndarray]]:
            low, size = (_shifted(paths[:, part].T, since, rate) for part in range(2))
            stretch = [2 / size[0]]
            for k in range(1, rate + 1):
                stretch.append(-sum(size[j] * stretch[k - j] for j in range(1, k + 1)) / size[0])
            local, found = _product([x - low[0], *(-each for each in low[1:])], stretch), []
            factor: Series = [np.full(len(x), float(math.factorial(rate))), *[np.zeros(len(x))] * rate]
            for _ in range(across):
                factor = _product(factor, stretch)
            for j in range(rate + 1):  # the term with the j-th power of the change of the local coordinate
                temporal: Any = sum(
                    when @ derivative(in_time, k) * (factor[rate - k] * (2 / lengths) ** k / math.factorial(k))[:, None]
                    for k in range(rate + 1 - j)
                )
                found.append((temporal, where @ (derivative(in_space, across + j) / math.factorial(j))))
                factor = _product(factor, [0.0, *local[1:]])
            return found

        return products


def _shifted(polynomial: np.ndarray, at: np.ndarray, order: int) -> Series:
    return [
        sum((math.comb(n, k) * each * at ** (n - k) for n, each in enumerate(polynomial) if n >= k), np.zeros(len(at)))
        for k in range(order + 1)
    ]


def _product(first: Series, second: Series) -> Series:
    return [sum(first[j] * second[k - j] for j in range(k + 1)) for k in range(len(first))]
