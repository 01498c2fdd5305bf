"""Multifrontal LU factorisation of a block matrix, by nested dissection along the mesh's tree (George, 1973)."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

_LEAF = 160  # unknowns, below which a front's arithmetic costs less than its calls


class Separator(NamedTuple):
    """A front: it eliminates the elements `own`, which couples the elements `rest`.

    `blocks` of the matrix enter at (`rows`, `columns`) of the front. Each of `children` is a front, and where the
    elements of its own `rest` stand in this one.
    """

    own: np.ndarray
    rest: np.ndarray
    blocks: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    children: list[tuple[int, np.ndarray]]


class Dissection:
    """The fronts in order of elimination, for blocks at (`rows`, `columns`) of one `width`."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, depths: np.ndarray, width: int) -> None:
        self.width, self.count, self._depths = width, len(depths) + 1, depths
        self._tree: list[tuple[np.ndarray, list[int]]] = []
        self._divide(np.arange(self.count), rows, columns)
        rank = np.empty(self.count, dtype=int)
        rank[np.concatenate([own for own, _ in self._tree])] = np.arange(self.count)
        order, first = np.argsort(rank), np.minimum(rank[rows], rank[columns])
        by_first = np.argsort(first, kind="stable")
        self.fronts: list[Separator] = []
        done = 0
        for own, children in self._tree:
            blocks = by_first[slice(*np.searchsorted(first[by_first], (done, done + len(own))))]
            reached = [
                rank[own],
                rank[rows[blocks]],
                rank[columns[blocks]],
                *(rank[self.fronts[c].rest] for c in children),
            ]
            members, done = np.unique(np.concatenate(reached)), done + len(own)
            at_rows, at_columns = (np.searchsorted(members, rank[each[blocks]]) for each in (rows, columns))
            below = [(child, np.searchsorted(members, rank[self.fronts[child].rest])) for child in children]
            self.fronts.append(Separator(own, order[members[len(own) :]], blocks, at_rows, at_columns, below))
        own, rest = (width * np.array([len(front[i]) for front in self.fronts], dtype=float) for i in (0, 1))
        self.work = float((2 / 3 * own**3 + 2 * own**2 * rest + 2 * own * rest**2).sum())
        self.entries = float((own**2 + 2 * own * rest).sum())

    def _divide(self, members: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> list[int]:
        """Adds the fronts of some elements, which the given blocks join, and returns those that have no parent yet."""
        children: list[int] = []
        if len(members) > 1 and len(members) * self.width > _LEAF:
            separator, middle = min(
                (self._separator(middle, rows, columns) for middle in self._middles(members)), key=lambda s: len(s[0])
            )
            free = ~np.isin(rows, separator) & ~np.isin(columns, separator)
            for side in (np.less, np.greater_equal):
                if len(part := np.setdiff1d(members[side(members, middle)], separator)):
                    kept = free & side(rows, middle)
                    children += self._divide(part, rows[kept], columns[kept])
            members = separator
        if not len(members):
            return children
        self._tree.append((members, children))
        return [len(self._tree) - 1]

    def _middles(self, members: np.ndarray) -> list[int]:
        """The first element past the tree's shallowest cut, and past the shallowest that splits about evenly."""
        count = len(members)
        ranges = {(members[0], members[-1]), (members[(count - 1) // 3], members[count - 1 - (count - 1) // 3])}
        return [start + 1 + int(self._depths[start:stop].argmin()) for start, stop in sorted(ranges)[-1:]]

    def _separator(self, middle: int, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, int]:
        """Few elements that touch every block across a cut: of each such block, the one that has more of them."""
        crossing = (rows < middle) & (columns >= middle)
        lower, upper = rows[crossing], columns[crossing]
        counts = np.bincount(np.append(lower, upper), minlength=self.count)
        choices = (lower, upper, np.where(counts[lower] >= counts[upper], lower, upper))
        return min(map(np.unique, choices), key=len), middle


class FrontalLU:
    """Pivots are chosen within each front."""

    def __init__(self, plan: Dissection, blocks: np.ndarray) -> None:
        self._plan, width = plan, plan.width
        factorise, self._solve = lapack.get_lapack_funcs(("getrf", "getrs"), dtype=blocks.dtype)
        multiply = blas.get_blas_funcs("gemm", dtype=blocks.dtype)
        self._factors = []
        updates: dict[int, np.ndarray] = {}
        for index, front in enumerate(plan.fronts):
            sizes = (len(front.own), len(front.rest))
            # Each part is kept transposed, which is the column-major order that LAPACK works on in place.
            parts = [[np.zeros((n, width, m, width), blocks.dtype) for n in sizes] for m in sizes]
            for i, j in np.ndindex(2, 2):
                here = ((front.rows >= sizes[0]) == i) & ((front.columns >= sizes[0]) == j)
                parts[i][j][front.columns[here] - j * sizes[0], :, front.rows[here] - i * sizes[0]] = blocks[
                    front.blocks[here]
                ].mT
            for child, positions in front.children:
                _extend_add(parts, updates.pop(child), positions, sizes[0])
            (own, upper), (lower, rest) = (
                [p.reshape(p.shape[0] * width, p.shape[2] * width).T for p in row] for row in parts
            )
            lu, pivots, _ = factorise(own, overwrite_a=True)
            if sizes[1]:
                upper = self._solve(lu, pivots, upper, overwrite_b=True)[0]
                rest = multiply(-1.0, lower, upper, 1.0, rest, overwrite_c=True)
            updates[index] = rest.T.reshape(sizes[1], width, sizes[1], width)
            self._factors.append((lu, pivots, lower.T, upper.T))

    def __call__(self, sides: np.ndarray) -> np.ndarray:
        """Solves for (count, elements, width) right-hand sides, in place."""
        count, pairs = len(sides), list(zip(self._plan.fronts, self._factors, strict=True))
        for front, (lu, pivots, lower, _) in pairs:
            own = self._solve(lu, pivots, sides[:, front.own].reshape(count, -1).T, overwrite_b=True)[0].T
            sides[:, front.own] = own.reshape(count, len(front.own), -1)
            if len(front.rest):
                sides[:, front.rest] -= (own @ lower).reshape(count, len(front.rest), -1)
        for front, (_, _, _, upper) in pairs[::-1]:
            if len(front.rest):
                sides[:, front.own] -= (sides[:, front.rest].reshape(count, -1) @ upper).reshape(
                    count, len(front.own), -1
                )
        return sides


def _extend_add(parts: list[list[np.ndarray]], update: np.ndarray, positions: np.ndarray, own: int) -> None:
    """Adds a child's update at its positions. They come in runs, and slices beat fancy indices."""
    edges = [0, *(np.flatnonzero((np.diff(positions) != 1) | (positions[1:] == own)) + 1).tolist(), len(positions)]
    runs = []
    for start, stop in pairwise(edges if len(positions) else []):
        part = int(positions[start] >= own)
        first = int(positions[start]) - part * own
        runs.append((slice(start, stop), part, slice(first, first + stop - start)))
    for rows, i, at_rows in runs:
        for columns, j, at_columns in runs:
            parts[i][j][at_columns, :, at_rows] += update[columns, :, rows]
