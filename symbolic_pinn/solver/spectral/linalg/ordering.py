"""The order in which the elements are eliminated: minimum degree (Liu, 1985), with small fronts amalgamated."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

_CALLS = 4e6  # the operations that a front's calls are worth
_MOVE = 60.0  # and those that passing one entry of an update to the parent is worth


class Stretch(NamedTuple):
    """Consecutive elements of a child's update, and their place among the parent's own (0) or other (1) elements."""

    source: slice
    part: int
    target: slice


class Separator(NamedTuple):
    """It eliminates the ranks `own`, which couples the ranks `rest`.

    Each of `entries` is (i, j, blocks of the matrix, their rows, their columns), where i and j are as `Stretch.part`.
    """

    own: slice
    rest: np.ndarray
    entries: list[tuple[int, int, np.ndarray, np.ndarray, np.ndarray]]
    children: list[tuple[int, list[Stretch]]]


def _operations(own: float, rest: float) -> float:
    return 2 * own * (own / 3 * own + own * rest + rest * rest)


class Ordering:
    """The fronts for blocks of one `width` at (`rows`, `columns`). `order` lists the elements by rank."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, width: int) -> None:
        self.width, self._rows, self._columns = width, rows, columns
        self._tree = tree = _amalgamated(*_eliminated(rows, columns), width)
        self.order = np.array([element for own, _, _ in tree for element in own])
        sizes = [(width * len(own), width * len(rest)) for own, rest, _ in tree]
        self.work = float(sum(_operations(*each) for each in sizes))
        self.entries = float(sum(own * (own + 2 * rest) for own, rest in sizes))
        self._fronts: list[Separator] = []

    @property
    def fronts(self) -> list[Separator]:
        self._fronts = self._fronts or self._laid_out()
        return self._fronts

    def _laid_out(self) -> list[Separator]:
        rank = np.argsort(self.order)
        rows, columns = rank[self._rows], rank[self._columns]
        edges = np.cumsum([0, *(len(own) for own, _, _ in self._tree)])
        owner = np.searchsorted(edges, np.minimum(rows, columns), side="right") - 1
        keys = 3 * owner + (rows >= edges[owner + 1]) + 2 * (columns >= edges[owner + 1])
        by_key = np.argsort(keys, kind="stable")
        bounds = np.searchsorted(keys[by_key], np.arange(3 * len(self._tree) + 1)).tolist()
        fronts, place = list[Separator](), np.zeros(len(rank), dtype=int)
        for index, ((start, stop), (_, others, children)) in enumerate(
            zip(pairwise(edges.tolist()), self._tree, strict=True)
        ):
            rest = np.sort(rank[others])
            place[start:stop], place[rest] = np.arange(stop - start), np.arange(len(rest))
            entries = []
            for key in range(3):
                if len(blocks := by_key[bounds[3 * index + key] : bounds[3 * index + key + 1]]):
                    entries.append((key % 2, key // 2, blocks, place[rows[blocks]], place[columns[blocks]]))
            below = [(child, _runs(fronts[child].rest, place, stop)) for child in children]
            fronts.append(Separator(slice(start, stop), rest, entries, below))
        return fronts


def _eliminated(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The elements in order, and the later ranks that each couples. SuperLU finds both on a matrix of that graph."""
    graph = sparse.csc_array((np.where(rows == columns, 1.0 + np.bincount(rows)[rows], -1.0), (rows, columns)))
    factors = splu(graph, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    lower = factors.L
    lower.eliminate_zeros()
    lower.sort_indices()
    return np.argsort(factors.perm_c), [lower.indices[start + 1 : stop] for start, stop in pairwise(lower.indptr)]


def _amalgamated(
    order: np.ndarray, coupled: list[np.ndarray], width: int
) -> list[tuple[list[int], np.ndarray, list[int]]]:
    """Each front's own elements, its other elements and its children, in postorder (Ashcraft and Grimes, 1989)."""
    own, roots = [[element] for element in order.tolist()], list[int]()
    children: list[list[int]] = [[] for _ in own]
    for node, later in enumerate(coupled):
        rest, kept = width * len(later), []
        for child in sorted(children[node], key=lambda child: -len(coupled[child])):
            mine, theirs, update = width * len(own[node]), width * len(own[child]), width * len(coupled[child])
            added = _operations(mine + theirs, rest) - _operations(mine, rest) - _operations(theirs, update)
            if added < _CALLS + _MOVE * update**2:
                own[node] = own[child] + own[node]
                kept += children[child]
            else:
                kept.append(child)
        children[node] = kept
        (children[later[0]] if len(later) else roots).append(node)
    backwards = []
    while roots:
        backwards.append(node := roots.pop())
        roots += children[node]
    position = {node: index for index, node in enumerate(backwards[::-1])}
    return [(own[node], order[coupled[node]], [position[child] for child in children[node]]) for node in position]


def _runs(ranks: np.ndarray, place: np.ndarray, stop: int) -> list[Stretch]:
    """Slices move blocks faster than fancy indices do. Ranks below `stop` are the parent's own."""
    parts, places = (ranks >= stop).tolist(), place[ranks].tolist()
    starts = [i for i in range(len(places)) if not i or places[i] != places[i - 1] + 1 or parts[i] != parts[i - 1]]
    return [
        Stretch(slice(start, end), int(parts[start]), slice(places[start], places[start] + end - start))
        for start, end in pairwise([*starts, len(places)])
    ]
