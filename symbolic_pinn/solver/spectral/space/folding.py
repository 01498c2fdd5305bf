"""Reads symmetric fields everywhere from the part of the domain on which they were solved."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.symbolic.expr.atoms import Jet

# From points and jets to (points, jets, columns).
Read = Callable[[np.ndarray, Sequence[Jet]], np.ndarray]


class Mirror(NamedTuple):
    """Below `centre` along `axis`, each field is its mirror image times its entry of `signs`."""

    axis: int
    centre: float
    signs: tuple[int, ...]

    def read(self, solved: Read, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        folded, below = points.copy(), points[:, self.axis] < self.centre
        folded[below, self.axis] = 2 * self.centre - points[below, self.axis]
        signs = [self.signs[jet.field] * (-1) ** jet.orders[self.axis] for jet in jets]
        return solved(folded, jets) * np.where(below[:, None], signs, 1)[..., None]


class Rotation(NamedTuple):
    """The fields depend on `axes` only through the distance from `centre`, which takes the place of the first."""

    axes: tuple[int, ...]
    centre: tuple[float, ...]

    def read(self, solved: Read, near: float, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        """Within `near` of the centre, a quotient by a power of the radius is taken by l'Hôpital's rule."""
        offsets, folded = (points[:, self.axes] - self.centre).T, points.copy()
        folded[:, self.axes[0]] = radii = np.linalg.norm(offsets, axis=0)
        direction = np.where(radii > 0, offsets / np.maximum(radii, 1e-300), np.eye(len(offsets), 1))
        terms = [list(radial_terms(jet, self.axes, direction)) for jet in jets]
        wanted = sorted({own for each in terms for own, _, _ in each})
        values = dict(zip(wanted, solved(folded, wanted).swapaxes(0, 1), strict=True))
        close, far = radii[:, None] < near, np.maximum(radii, near)[:, None]

        def total(parts: list[tuple[Jet, Any, int]]) -> np.ndarray:
            top = values[max(own for own, _, _ in parts)]
            quotients = (np.where(close, top / math.factorial(-n), values[own] * far**n) for own, _, n in parts)
            return np.sum(
                [np.reshape(part[1], (-1, 1)) * each for part, each in zip(parts, quotients, strict=True)], axis=0
            )

        return np.stack([*map(total, terms)], axis=1)


def radial_terms(jet: Jet, axes: Sequence[int], direction: Any) -> Iterator[tuple[Jet, Any, int]]:
    """A derivative of a radial field in a unit `direction`: radial jets, their factors and their powers of the radius.

    It follows from d/dx = x * D with D = (d/dr)/r, whose powers have the coefficients of Bessel polynomials.
    """
    orders, factors = [jet.orders[axis] for axis in axes], defaultdict[int, Any](int)
    for pairs in product(*(range(order // 2 + 1) for order in orders)):
        factor = math.prod(
            _pairings(order, count) * along ** (order - 2 * count)
            for order, count, along in zip(orders, pairs, direction, strict=False)
        )
        times = sum(orders) - sum(pairs)
        for lacking in range(max(times, 1)):
            factors[times - lacking] += (-1) ** lacking * _pairings(max(times - 1 + lacking, 0), lacking) * factor
    for order, factor in factors.items():
        own = tuple(order * (axis == axes[0]) if axis in axes else n for axis, n in enumerate(jet.orders))
        yield jet._replace(orders=own), factor, order - sum(orders)


def _pairings(items: int, pairs: int) -> int:
    """The ways to choose so many disjoint pairs."""
    return math.comb(items, 2 * pairs) * math.prod(range(1, 2 * pairs, 2))


@dataclass(frozen=True)
class Folding:
    """The mirrors are those of the problem that the rotation leaves."""

    rotation: Rotation | None = None
    mirrors: tuple[Mirror, ...] = ()

    @property
    def dropped(self) -> tuple[int, ...]:
        return self.rotation.axes[1:] if self.rotation else ()

    def unfolded(self, solved: Read, near: float) -> Read:
        for mirror in self.mirrors:
            solved = partial(mirror.read, solved)
        return partial(self.rotation.read, solved, near) if self.rotation else solved

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"rotation": np.array(self.rotation, dtype=float)} if self.rotation else {}
        mirrors = [(axis, centre, *signs) for axis, centre, signs in self.mirrors]
        return arrays | ({"mirrors": np.array(mirrors, dtype=float)} if mirrors else {})

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> Folding:
        rotation = None
        if "rotation" in arrays:
            axes, centre = arrays["rotation"].tolist()
            rotation = Rotation(tuple(map(int, axes)), tuple(centre))
        rows = arrays["mirrors"].tolist() if "mirrors" in arrays else []
        return cls(rotation, tuple(Mirror(int(axis), at, tuple(map(int, signs))) for axis, at, *signs in rows))
