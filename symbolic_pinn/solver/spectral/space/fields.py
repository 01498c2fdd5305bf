"""The solved network: windows in time, each a tree of cells with a polynomial on every piece."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symbolic_pinn.solver.spectral.space.basis import Basis, Features, basis_of
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Model

_CHUNK = 16384  # points at a time, to stay in cache


@dataclass(frozen=True, eq=False)
class Pieces:
    """A piece is the part of a cell that one material fills. `low` and `high` frame it; `anchor` lies inside it."""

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

    def find(self, points: np.ndarray, regions: np.ndarray | int = 0) -> np.ndarray:
        """The piece of each point; the nearest where round-off puts a point in a cell that its material misses."""
        regions = np.broadcast_to(np.minimum(regions, self._index.shape[1] - 1), len(points))
        found = self._index[self.mesh.locate(points), regions]
        lost = np.flatnonzero(found < 0)
        for start in range(0, len(lost), 512):
            some = lost[start : start + 512]
            gap = np.maximum(self.low - points[some, None], points[some, None] - self.high).clip(min=0)
            distance = (gap / (self.mesh.high - self.mesh.low)).sum(axis=2)
            found[some] = (distance + 1e-6 * (self.region != regions[some, None])).argmin(axis=1)
        return found

    def features(self, basis: Basis, points: np.ndarray, pieces: np.ndarray) -> Features:
        low = self.low[pieces]
        stretch = 2 / (self.high[pieces] - low)
        return Features(basis, (points - low) * stretch - 1, stretch)

    def grid(self, basis: Basis) -> np.ndarray:
        """(pieces, points, axes): the full rule on every frame."""
        local, _ = basis.rule(tuple(range(basis.dimension)))
        return self.low[:, None] + (local + 1) / 2 * (self.high - self.low)[:, None]


@dataclass(frozen=True, eq=False)
class Window:
    """`weights` is (pieces, fields, features); `slopes` adds an axis for their derivatives by each parameter.

    Any further entries of that axis are draws of what the readings leave open, whose squares sum to its variance.
    """

    pieces: Pieces
    basis: Basis
    weights: np.ndarray
    slopes: np.ndarray | None = None

    def values(self, points: np.ndarray, pieces: np.ndarray, jets: Sequence[Jet], slopes: bool = False) -> np.ndarray:
        """(points, jets) derivatives, or with `slopes` their (points, jets, parameters) sensitivities."""
        weights = self.slopes if slopes and self.slopes is not None else self.weights[..., None]
        result = np.empty((len(points), len(jets), weights.shape[3]))
        by_orders: dict[tuple[int, ...], list[int]] = {}
        for column, jet in enumerate(jets):
            by_orders.setdefault(jet.orders, []).append(column)
        order = np.argsort(pieces, kind="stable")
        for start in range(0, len(order), chunk := max(256, min(_CHUNK, 2**22 // self.basis.size))):
            some = order[start : start + chunk]
            result[some] = self._sorted_values(points[some], pieces[some], jets, by_orders, weights)
        return result if slopes else result[..., 0]

    def _sorted_values(
        self,
        points: np.ndarray,
        pieces: np.ndarray,
        jets: Sequence[Jet],
        by_orders: Mapping[tuple[int, ...], list[int]],
        weights: np.ndarray,
    ) -> np.ndarray:
        features = self.pieces.features(self.basis, points, pieces)
        edges = [0, *(np.flatnonzero(pieces[1:] != pieces[:-1]) + 1).tolist(), len(pieces)]
        runs = [slice(a, b) for a, b in zip(edges, edges[1:], strict=False)]
        result = np.empty((len(points), len(jets), weights.shape[3]))
        for orders, columns in by_orders.items():
            chosen = weights[pieces[edges[:-1]]][:, [jets[column].field for column in columns]]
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

    def raised(self, basis: Basis) -> Window:
        """The same function over features that include these."""
        weights = np.zeros((*self.weights.shape[:2], basis.size))
        weights[..., basis.positions(self.basis)] = self.weights
        return Window(self.pieces, basis, weights)

    def onto(self, pieces: Pieces, basis: Basis, move: Callable[[np.ndarray], np.ndarray] | None = None) -> Window:
        """The nearest function on other pieces and features. `move` says where each point reads its value."""
        grid, anchors = pieces.grid(basis), pieces.anchor
        points = grid.reshape(-1, basis.dimension)
        if move:
            points, anchors = move(points), move(anchors)
        # A cut piece reads one polynomial, because its frame reaches outside the material.
        source = np.repeat(self.pieces.find(anchors, pieces.region), grid.shape[1])
        whole = np.repeat(~pieces.cut, grid.shape[1])
        source[whole] = self.pieces.find(points[whole], np.repeat(pieces.region, grid.shape[1])[whole])
        values = self.values(points, source, self.plain).reshape(*grid.shape[:2], -1)
        return Window(pieces, basis, values.mT @ basis.projector)


class CellNetwork:
    """Windows in order of time. A problem that is not marched has one."""

    kind = "cells"

    def __init__(self, model: Model, windows: Sequence[Window]) -> None:
        self.model = model
        self.windows = sorted(windows, key=lambda window: window.pieces.mesh.low[model.time or 0])
        self._seams = [window.pieces.mesh.low[model.time or 0] for window in self.windows[1:]]

    def wrapped(self, points: np.ndarray) -> np.ndarray:
        for axis, c in enumerate(self.model.coordinates):
            if c.periodic and ((points[:, axis] < c.low) | (points[:, axis] > c.high)).any():
                points = points.copy()
                points[:, axis] = c.low + (points[:, axis] - c.low) % (c.high - c.low)
        return points

    def located(self, points: np.ndarray) -> Iterator[tuple[Window, np.ndarray, np.ndarray]]:
        """Each window with the rows of the points in it, and their pieces."""
        regions = places.region_of(self.model, points) if self.model.regions else np.zeros(len(points), dtype=int)
        index = np.searchsorted(self._seams, points[:, self.model.time or 0], side="right")
        order = np.argsort(index, kind="stable")
        edges = np.searchsorted(index[order], np.arange(len(self.windows) + 1))
        for window, start, stop in zip(self.windows, edges, edges[1:], strict=False):
            if stop > start:
                rows = order[start:stop]
                yield window, rows, window.pieces.find(points[rows], regions[rows])

    def _read(self, points: np.ndarray, jets: Sequence[Jet], *parameters: int) -> np.ndarray:
        points = self.wrapped(points)
        result = np.zeros((len(points), len(jets), *parameters))
        if result.size:
            for window, rows, pieces in self.located(points):
                if not parameters or window.slopes is not None:
                    result[rows] = window.values(points[rows], pieces, jets, slopes=bool(parameters))
        return result

    def jets(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        return self._read(points, jets)

    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        return self._read(points, jets, max(0 if w.slopes is None else w.slopes.shape[3] for w in self.windows))

    def shifted(self, change: np.ndarray) -> CellNetwork:
        """The first-order prediction after a change of the parameters."""
        moved = [
            w if w.slopes is None else replace(w, weights=w.weights + w.slopes[..., : len(change)] @ change)
            for w in self.windows
        ]
        return CellNetwork(self.model, moved)

    def module(self) -> Any:
        from symbolic_pinn.solver.spectral.space.module import CellModule  # torch is slow to import

        return CellModule(self)

    def arrays(self) -> dict[str, np.ndarray]:
        """Each attribute of all windows end to end, with the shapes that part them again."""
        stored: dict[str, list[np.ndarray]] = {}
        for window in self.windows:
            pieces, slopes = window.pieces, window.slopes
            parts = {
                "box": np.array([pieces.mesh.low, pieces.mesh.high]),
                "cuts": pieces.mesh.table,
                "labels": np.array([pieces.cell, pieces.region, pieces.cut], dtype=np.int64),
                "frames": np.array([pieces.low, pieces.high, pieces.anchor]),
                "degrees": np.array(window.basis.degrees, dtype=np.int64),
                "weights": window.weights,
                "slopes": np.zeros((*window.weights.shape, 0)) if slopes is None else slopes,
            }
            for name, array in parts.items():
                stored.setdefault(name, []).append(array)
        shapes = {f"{name}.shapes": np.array([a.shape for a in arrays]) for name, arrays in stored.items()}
        return {name: np.concatenate([a.ravel() for a in arrays]) for name, arrays in stored.items()} | shapes

    @classmethod
    def restore(cls, model: Model, arrays: Mapping[str, np.ndarray]) -> CellNetwork:
        def parted(name: str) -> list[np.ndarray]:
            shapes = arrays[f"{name}.shapes"]
            runs = np.split(arrays[name], np.cumsum(shapes.prod(axis=1))[:-1])
            return [run.reshape(shape) for run, shape in zip(runs, shapes, strict=True)]

        windows = []
        names = ("box", "cuts", "labels", "frames", "degrees", "weights", "slopes")
        for box, cuts, labels, frames, degrees, weights, slopes in zip(*map(parted, names), strict=True):
            mesh = Mesh.from_table(box[0], box[1], cuts)
            pieces = Pieces(mesh, labels[0], labels[1], frames[0], frames[1], frames[2], labels[2].astype(bool))
            windows.append(Window(pieces, basis_of(tuple(degrees.tolist())), weights, slopes if slopes.size else None))
        return cls(model, windows)
