"""The solved network: slabs in time, each a tree of cells with a polynomial on every element."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symbolic_pinn.solver.spectral.space.basis import Basis, BasisValues, basis_of
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context

_CHUNK = 16384  # points at a time, to stay in cache


@dataclass(frozen=True, eq=False)
class Elements:
    """An element is the part of a cell that one material fills. `low` and `high` frame it; `anchor` lies inside it."""

    mesh: Mesh
    cell: np.ndarray
    region: np.ndarray
    low: np.ndarray
    high: np.ndarray
    anchor: np.ndarray
    cut: np.ndarray

    def __len__(self) -> int:
        return len(self.cell)

    @cached_property
    def _index(self) -> np.ndarray:
        index = np.full((len(self.mesh), self.region.max() + 2), -1)
        index[self.cell, self.region] = np.arange(len(self))
        return index

    @cached_property
    def depths(self) -> np.ndarray:
        """The depth in the mesh's tree of the cut after each element but the last; within a cell, below all."""
        cuts = np.array([*self.mesh.facets, 0])
        return np.where(self.cell[1:] > self.cell[:-1], np.minimum.reduceat(cuts, self.cell)[:-1], len(cuts) + 99)

    def find(self, points: np.ndarray, regions: np.ndarray | int = 0) -> np.ndarray:
        """The element of each point; the nearest where round-off puts a point in a cell that its material misses."""
        regions = np.broadcast_to(np.minimum(regions, self._index.shape[1] - 1), len(points))
        found = self._index[self.mesh.locate(points), regions]
        lost = np.flatnonzero(found < 0)
        for start in range(0, len(lost), 512):
            some = lost[start : start + 512]
            gap = np.maximum(self.low - points[some, None], points[some, None] - self.high).clip(min=0)
            distance = (gap / (self.mesh.high - self.mesh.low)).sum(axis=2)
            found[some] = (distance + 1e-6 * (self.region != regions[some, None])).argmin(axis=1)
        return found

    def features(self, basis: Basis, points: np.ndarray, elements: np.ndarray) -> BasisValues:
        low = self.low[elements]
        stretch = 2 / (self.high[elements] - low)
        return BasisValues(basis, (points - low) * stretch - 1, stretch)

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "box": np.array([self.mesh.low, self.mesh.high]),
            "cuts": self.mesh.table,
            "labels": np.array([self.cell, self.region, self.cut], dtype=np.int64),
            "frames": np.array([self.low, self.high, self.anchor]),
        }

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> Elements:
        (cell, region, cut), (low, high, anchor) = arrays["labels"], arrays["frames"]
        mesh = Mesh.from_table(arrays["box"][0], arrays["box"][1], arrays["cuts"])
        return cls(mesh, cell, region, low, high, anchor, cut.astype(bool))

    def grid(self, basis: Basis) -> np.ndarray:
        """(elements, points, axes): the full rule on every frame."""
        local, _ = basis.rule(tuple(range(basis.dimension)))
        return self.low[:, None] + (local + 1) / 2 * (self.high - self.low)[:, None]


@dataclass(frozen=True, eq=False)
class Slab:
    """`weights` is (elements, fields, features); `slopes` adds an axis for their derivatives by each parameter.

    Any further entries of that axis are draws of what the readings leave open, whose squares sum to its variance.
    """

    elements: Elements
    basis: Basis
    weights: np.ndarray
    slopes: np.ndarray | None = None

    def values(self, points: np.ndarray, elements: np.ndarray, jets: Sequence[Jet], slopes: bool = False) -> np.ndarray:
        """(points, jets) derivatives, or with `slopes` their (points, jets, parameters) sensitivities."""
        weights = self.slopes if slopes and self.slopes is not None else self.weights[..., None]
        result = np.empty((len(points), len(jets), weights.shape[3]))
        by_orders: dict[tuple[int, ...], list[int]] = {}
        for column, jet in enumerate(jets):
            by_orders.setdefault(jet.orders, []).append(column)
        order = np.argsort(elements, kind="stable")
        for start in range(0, len(order), chunk := max(256, min(_CHUNK, 2**22 // self.basis.size))):
            some = order[start : start + chunk]
            result[some] = self._sorted_values(points[some], elements[some], jets, by_orders, weights)
        return result if slopes else result[..., 0]

    def _sorted_values(
        self,
        points: np.ndarray,
        elements: np.ndarray,
        jets: Sequence[Jet],
        by_orders: Mapping[tuple[int, ...], list[int]],
        weights: np.ndarray,
    ) -> np.ndarray:
        features = self.elements.features(self.basis, points, elements)
        edges = [0, *(np.flatnonzero(elements[1:] != elements[:-1]) + 1).tolist(), len(elements)]
        runs = [slice(a, b) for a, b in zip(edges, edges[1:], strict=False)]
        result = np.empty((len(points), len(jets), weights.shape[3]))
        for orders, columns in by_orders.items():
            chosen = weights[elements[edges[:-1]]][:, [jets[column].field for column in columns]]
            chosen = chosen.transpose(0, 2, 1, 3).reshape(len(runs), self.basis.size, -1)
            if len(points) > 400 * len(runs):
                found = [features.combine(orders, run, w) for run, w in zip(runs, chosen, strict=True)]
            else:
                matrix = features.matrix(orders)
                found = [matrix[run] @ w for run, w in zip(runs, chosen, strict=True)]
            result[:, columns] = np.concatenate(found).reshape(len(points), len(columns), -1)
        return result

    @property
    def plain(self) -> list[Jet]:
        """Every field, undifferentiated."""
        return [Jet(field, (0,) * self.basis.dimension) for field in range(self.weights.shape[1])]

    def raised(self, basis: Basis) -> Slab:
        """The same function over features that include these."""
        weights = np.zeros((*self.weights.shape[:2], basis.size))
        weights[..., basis.positions(self.basis)] = self.weights
        return Slab(self.elements, basis, weights)

    def onto(self, elements: Elements, basis: Basis, move: Callable[[np.ndarray], np.ndarray] | None = None) -> Slab:
        """The nearest function on other elements and features. `move` says where each point reads its value."""
        grid, anchors = elements.grid(basis), elements.anchor
        points = grid.reshape(-1, basis.dimension)
        if move:
            points, anchors = move(points), move(anchors)
        # A cut element reads one polynomial, because its frame reaches outside the material.
        source = np.repeat(self.elements.find(anchors, elements.region), grid.shape[1])
        whole = np.repeat(~elements.cut, grid.shape[1])
        source[whole] = self.elements.find(points[whole], np.repeat(elements.region, grid.shape[1])[whole])
        values = self.values(points, source, self.plain).reshape(*grid.shape[:2], -1)
        return Slab(elements, basis, values.mT @ basis.projector)


class SpectralFields:
    """Slabs in order of time. A problem that is not marched has one."""

    kind = "cells"

    def __init__(self, model: Context, slabs: Sequence[Slab]) -> None:
        self.model = model
        self.slabs = sorted(slabs, key=lambda slab: slab.elements.mesh.low[model.time or 0])
        self._facets = [slab.elements.mesh.low[model.time or 0] for slab in self.slabs[1:]]

    def located(self, points: np.ndarray) -> Iterator[tuple[Slab, np.ndarray, np.ndarray]]:
        """Each slab with the rows of the points in it, and their elements."""
        regions = places.region_of(self.model, points) if self.model.regions else np.zeros(len(points), dtype=int)
        index = np.searchsorted(self._facets, points[:, self.model.time or 0], side="right")
        order = np.argsort(index, kind="stable")
        edges = np.searchsorted(index[order], np.arange(len(self.slabs) + 1))
        for slab, start, stop in zip(self.slabs, edges, edges[1:], strict=False):
            if stop > start:
                rows = order[start:stop]
                yield slab, rows, slab.elements.find(points[rows], regions[rows])

    def _read(self, points: np.ndarray, jets: Sequence[Jet], *parameters: int) -> np.ndarray:
        points = wrapped(self.model, points)
        result = np.zeros((len(points), len(jets), *parameters))
        if result.size:
            for slab, rows, elements in self.located(points):
                if not parameters or slab.slopes is not None:
                    result[rows] = slab.values(points[rows], elements, jets, slopes=bool(parameters))
        return result

    def jets(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        return self._read(points, jets)

    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        return self._read(points, jets, max(0 if w.slopes is None else w.slopes.shape[3] for w in self.slabs))

    def shifted(self, change: np.ndarray) -> SpectralFields:
        """The first-order prediction after a change of the parameters."""
        moved = [
            w if w.slopes is None else replace(w, weights=w.weights + w.slopes[..., : len(change)] @ change)
            for w in self.slabs
        ]
        return SpectralFields(self.model, moved)

    def module(self) -> Any:
        from symbolic_pinn.solver.spectral.space.module import FieldsModule  # torch is slow to import

        return FieldsModule(self.model, self)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = [
            {
                **slab.elements.arrays(),
                "degrees": np.array(slab.basis.degrees, dtype=np.int64),
                "weights": slab.weights,
                "slopes": np.zeros((*slab.weights.shape, 0)) if slab.slopes is None else slab.slopes,
            }
            for slab in self.slabs
        ]
        return joined(parts)

    @classmethod
    def restore(cls, model: Context, arrays: Mapping[str, np.ndarray]) -> SpectralFields:
        def slab(part: Mapping[str, np.ndarray]) -> Slab:
            basis, slopes = basis_of(tuple(part["degrees"].tolist())), part["slopes"]
            return Slab(Elements.restore(part), basis, part["weights"], slopes if slopes.size else None)

        return cls(model, [slab(part) for part in split(arrays)])


def wrapped(model: Context, points: np.ndarray) -> np.ndarray:
    """The points with periodic coordinates brought into their ranges."""
    for axis, c in enumerate(model.coordinates):
        if c.periodic and ((points[:, axis] < c.low) | (points[:, axis] > c.high)).any():
            points = points.copy()
            points[:, axis] = c.low + (points[:, axis] - c.low) % (c.high - c.low)
    return points


def joined(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each named array of all parts end to end, with the shapes that `split` needs."""
    shapes = {f"{name}.shapes": np.array([part[name].shape for part in parts]) for name in parts[0]}
    return {name: np.concatenate([part[name].ravel() for part in parts]) for name in parts[0]} | shapes


def split(arrays: Mapping[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    columns = {}
    for name in (name for name in arrays if f"{name}.shapes" in arrays):
        shapes = arrays[f"{name}.shapes"]
        runs = np.split(arrays[name], np.cumsum(shapes.prod(axis=1))[:-1])
        columns[name] = [run.reshape(shape) for run, shape in zip(runs, shapes, strict=True)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
