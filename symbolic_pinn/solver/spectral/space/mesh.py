"""A box cut in two again and again: the tree of cells."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Cut(NamedTuple):
    """An inner node; a leaf is None. A `kept` cut follows a feature of the problem and is never merged away."""

    axis: int
    position: float
    below: Cut | None
    above: Cut | None
    kept: bool = False


# Where to cut the box (low, high) next, as (axis, position, kept), if anywhere.
Cutter = Callable[[np.ndarray, np.ndarray], tuple[int, float, bool] | None]


def _halves(low: np.ndarray, high: np.ndarray, axis: int, position: float) -> tuple[np.ndarray, np.ndarray]:
    """The high corner of the lower half and the low corner of the upper half."""
    top, bottom = high.copy(), low.copy()
    top[axis] = bottom[axis] = position
    return top, bottom


def grow(low: np.ndarray, high: np.ndarray, cutter: Cutter) -> Cut | None:
    if (found := cutter(low, high)) is None:
        return None
    axis, position, kept = found
    top, bottom = _halves(low, high, axis, position)
    return Cut(axis, position, grow(low, top, cutter), grow(bottom, high, cutter), kept)


def snapped(position: float, reach: float, knots: np.ndarray) -> float:
    """The nearest knot within reach, else the position itself."""
    if len(knots) and abs((nearest := knots[np.abs(knots - position).argmin()]) - position) <= reach:
        return float(nearest)
    return float(position)


class Mesh:
    """Cells are numbered depth first, so every subtree is a run. `facets[i]` is the depth of the cut after cell i."""

    def __init__(self, low: np.ndarray, high: np.ndarray, root: Cut | None = None) -> None:
        self.low, self.high, self.root = low, high, root
        self._boxes: list[tuple[np.ndarray, np.ndarray]] = []
        self._nodes: list[list[float]] = []
        self.facets: list[int] = []
        self.twins: list[int] = []  # cells that can merge with the next one
        self._walk(root, low, high, 0)
        self.lows, self.highs = (np.array(corners) for corners in zip(*self._boxes, strict=True))

    def __len__(self) -> int:
        return len(self._boxes)

    def _walk(self, node: Cut | None, low: np.ndarray, high: np.ndarray, depth: int) -> int:
        """Returns the node's row in the flat table, or the complement of a cell's number."""
        if node is None:
            self._boxes.append((low, high))
            return ~(len(self._boxes) - 1)
        row = len(self._nodes)
        self._nodes.append([node.axis, node.position])
        top, bottom = _halves(low, high, node.axis, node.position)
        if node.below is None and node.above is None and not node.kept:
            self.twins.append(len(self._boxes))
        below = self._walk(node.below, low, top, depth + 1)
        self.facets.append(depth)
        self._nodes[row] += [below, self._walk(node.above, bottom, high, depth + 1), node.kept]
        return row

    @cached_property
    def table(self) -> np.ndarray:
        """One row a cut: axis, position, the two children, kept."""
        return np.array(self._nodes, dtype=float).reshape(-1, 5)

    @classmethod
    def from_table(cls, low: np.ndarray, high: np.ndarray, table: np.ndarray) -> Mesh:
        def node(row: int, parent: int) -> Cut | None:
            if row <= parent:
                return None
            axis, position, below, above, kept = table[row]
            return Cut(int(axis), float(position), node(int(below), row), node(int(above), row), bool(kept))

        return cls(low, high, node(0, -1) if len(table) else None)

    def locate(self, points: np.ndarray) -> np.ndarray:
        """The cell of each point; the nearest one for a point outside."""
        if self.root is None:
            return np.zeros(len(points), dtype=int)
        axes, positions, children = self.table[:, 0].astype(int), self.table[:, 1], self.table[:, 2:4].astype(int)
        at, open_ = np.zeros(len(points), dtype=int), np.arange(len(points))
        while len(open_):
            node = at[open_]
            at[open_] = node = children[node, (points[open_, axes[node]] >= positions[node]).view(np.int8)]
            open_ = open_[node >= 0]
        return ~at

    def refined(self, cutters: Mapping[int, Cutter]) -> Mesh:
        cells = iter(range(len(self)))

        def rebuild(node: Cut | None) -> Cut | None:
            if node is not None:
                return node._replace(below=rebuild(node.below), above=rebuild(node.above))
            cell = next(cells)
            return grow(self.lows[cell], self.highs[cell], cutters[cell]) if cell in cutters else None

        return Mesh(self.low, self.high, rebuild(self.root))

    def merged(self, twins: Collection[int]) -> Mesh:
        cells = iter(range(len(self)))

        def rebuild(node: Cut | None) -> Cut | None:
            if node is None:
                next(cells)
                return None
            if node.below is None and node.above is None:
                first, _ = next(cells), next(cells)
                return None if first in twins else node
            return node._replace(below=rebuild(node.below), above=rebuild(node.above))

        return Mesh(self.low, self.high, rebuild(self.root))

    def moved(self, axis: int, ends: Sequence[float]) -> Mesh:
        """The same cuts over another interval of one axis, without those along it that fall outside."""
        low, high = self.low.copy(), self.high.copy()
        low[axis], high[axis] = sorted(ends)

        def rebuild(node: Cut | None) -> Cut | None:
            if node is None:
                return None
            if node.axis == axis and not low[axis] < node.position < high[axis]:
                return rebuild(node.above if node.position <= low[axis] else node.below)
            return node._replace(below=rebuild(node.below), above=rebuild(node.above))

        return Mesh(low, high, rebuild(self.root))
