"""Sparse least squares by QR along the tree of cells.

A row that touches several elements is split into one slot per element, chained by link variables: minimising
(a + l)² + (b - l)² over l leaves (a + b)²/2. Each element then eliminates its own weights, and only links, which are
far fewer, go up the tree. Orthogonal factors keep the accuracy that normal equations would square away.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from symbolic_pinn.solver.spectral.linalg import deadline

_SMALL = 40  # fronts with fewer links are left to their parent, since a call costs more than their arithmetic

Slots = Callable[[range], Iterator[tuple[np.ndarray, np.ndarray]]]
Parts = tuple[np.ndarray, np.ndarray, np.ndarray]  # a front's own triangle, its coupling to the rest, and what is left


@dataclass
class Front:
    """Eliminates the variables `own`, leaving a triangle over `rest`. A leaf has `slots` and no children."""

    elements: range
    own: np.ndarray
    rest: np.ndarray
    slots: slice | None = None
    links: np.ndarray | None = None  # the slot of each of `rest`, with its sign
    signs: np.ndarray | None = None
    children: list[tuple[int, np.ndarray]] = field(default_factory=list)  # a front, and the columns of its rest


class EliminationTree:
    """The order of elimination. Slots are sorted by element; `facets[i]` is the depth of the cut after element i."""

    def __init__(self, slot_element: np.ndarray, slot_row: np.ndarray, facets: np.ndarray, width: int) -> None:
        self.width, self.count = width, len(facets) + 1
        order = np.argsort(slot_row, kind="stable")
        chained = slot_row[order[1:]] == slot_row[order[:-1]]
        first, second = order[:-1][chained], order[1:][chained]
        # Links between the same two elements are numbered together, so they stay together in every front.
        order = np.lexsort((slot_element[second], slot_element[first]))
        first, second = first[order], second[order]
        self.first_link = self.count * width
        self.variables = self.first_link + len(first)
        self._ends = slot_element[first], slot_element[second]
        self.edges = np.searchsorted(slot_element, np.arange(self.count + 1))
        self._leaves = self._element_fronts(first, second)
        self.fronts: list[Front] = []
        self._merge(self._subtree(0, self.count, facets), 0, self.count)

    def _element_fronts(self, first: np.ndarray, second: np.ndarray) -> list[Front]:
        slots = np.concatenate([first, second])
        owners = np.concatenate(self._ends)
        order = np.lexsort((np.tile(np.arange(len(first)), 2), owners))
        links, signs = order % max(1, len(first)) + self.first_link, np.where(order < len(first), 1.0, -1.0)
        slots = slots[order]
        bounds, edges, fronts = (
            np.searchsorted(owners[order], np.arange(self.count + 1)).tolist(),
            self.edges.tolist(),
            [],
        )
        for element in range(self.count):
            a, b = bounds[element : element + 2]
            own = np.arange(element * self.width, (element + 1) * self.width)
            run = slice(edges[element], edges[element + 1])
            fronts.append(Front(range(element, element + 1), own, links[a:b], run, slots[a:b] - run.start, signs[a:b]))
        return fronts

    def _subtree(self, start: int, stop: int, facets: np.ndarray) -> list[int]:
        """The fronts of these elements that no other front has taken in yet."""
        if stop - start == 1:
            self.fronts.append(self._leaves[start])  # in this order, few fronts wait for their parent at once
            return [len(self.fronts) - 1]
        middle = start + 1 + int(facets[start : stop - 1].argmin())
        waiting = self._subtree(start, middle, facets) + self._subtree(middle, stop, facets)
        if sum(len(self.fronts[child].rest) for child in waiting) < _SMALL:
            return waiting
        return self._merge(waiting, start, stop)

    def _merge(self, waiting: list[int], start: int, stop: int) -> list[int]:
        if len(waiting) == 1:
            return waiting
        links = np.unique(np.concatenate([self.fronts[child].rest for child in waiting]))
        closed = (self._ends[0][links - self.first_link] >= start) & (self._ends[1][links - self.first_link] < stop)
        column = np.empty(len(links), dtype=int)
        column[np.argsort(~closed, kind="stable")] = np.arange(len(links))
        children = [(child, column[np.searchsorted(links, self.fronts[child].rest)]) for child in waiting]
        self.fronts.append(Front(range(start, stop), links[closed], links[~closed], children=children))
        return [len(self.fronts) - 1]

    def work(self) -> float:
        """Floating-point operations of one factorisation."""
        total = 0.0
        for front in self.fronts:
            rows = front.slots.stop - front.slots.start if front.slots else sum(len(c) for _, c in front.children)
            total += 2.0 * rows * (len(front.own) + len(front.rest)) ** 2
        return total


def triangle_of(matrix: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """R of the matrix stacked under a diagonal, which keeps R square and regular."""
    size = matrix.shape[1]
    top = np.zeros((size, size), order="F")
    top.T.reshape(-1)[: len(diagonal) * (size + 1) : size + 1] = diagonal
    if not len(matrix):
        return top
    block = min(size, 8 if size < 200 else 16 if size < 600 else 32)
    return lapack.dtpqrt(0, block, top, matrix, overwrite_a=True, overwrite_b=True)[0]


def parted(triangle: np.ndarray, own: int) -> Parts:
    return np.asfortranarray(triangle[:own, :own]), triangle[:own, own:].copy(), triangle[own:, own:]


class Factor:
    """The factors of min |matrix x + sides y|² + |damping x|² over x, for any y.

    `slots(elements)` yields each element's rows of the matrix and of the k `sides`, and `damping` is (elements, width).
    `root` is a (k, k) matrix with
    |root y| the residual that is left.
    """

    def __init__(self, plan: EliminationTree, slots: Slots, sides: int, damping: np.ndarray) -> None:
        self.plan, self.sides = plan, sides
        rows, parts, left = slots(range(plan.count)), [], dict[int, np.ndarray]()
        for index, front in enumerate(plan.fronts):
            deadline.check()
            if front.slots:
                own, coupling, left[index] = self._element(front, *next(rows), damping[front.elements.start])
            else:
                own, coupling, left[index] = self._merge(
                    front, [(left.pop(c), columns) for c, columns in front.children]
                )
            parts.append((own, coupling))
        self._own, self._coupling = zip(*parts, strict=True)
        self.root = self._root(left[len(parts) - 1])

    def _element(self, front: Front, matrix: np.ndarray, sides: np.ndarray, damping: np.ndarray) -> Parts:
        own, size = len(front.own), len(front.own) + len(front.rest)
        dense = np.zeros((len(matrix), size + self.sides), order="F")
        dense[:, :own], dense[:, size:] = matrix, sides
        dense[front.links, np.arange(own, size)] = front.signs
        return parted(triangle_of(dense, damping), own)

    def _merge(self, front: Front, blocks: list[tuple[np.ndarray, np.ndarray]]) -> Parts:
        own, size, row = len(front.own), len(front.own) + len(front.rest), 0
        dense = np.zeros((sum(len(block) for block, _ in blocks), size + self.sides), order="F")
        for block, columns in blocks:
            dense[row : row + len(block), columns] = block[:, : len(columns)]
            dense[row : row + len(block), size:] = block[:, len(columns) :]
            row += len(block)
        return parted(triangle_of(dense, np.full(own, 1e-30)), own)

    def _root(self, left: np.ndarray) -> np.ndarray:
        return left

    def solve(self, y: np.ndarray) -> np.ndarray:
        """The (elements, width, m) minimisers for the m columns of y."""
        x = np.zeros((self.plan.variables, y.shape[1]))
        for front, own, coupling in zip(self.plan.fronts[::-1], self._own[::-1], self._coupling[::-1], strict=True):
            if len(own):
                x[front.own] = lapack.dtrtrs(own, -coupling @ np.concatenate([x[front.rest], y]))[0]
        return x[: self.plan.first_link].reshape(self.plan.count, self.plan.width, -1)

    def descend(self, gradient: np.ndarray) -> np.ndarray:
        """The step for another residual, from its (elements, width) gradient, without a new factorisation."""
        x = np.zeros(self.plan.variables)
        x[: self.plan.first_link] = -gradient.ravel()
        fronts = [each for each in zip(self.plan.fronts, self._own, self._coupling, strict=True) if len(each[1])]
        for front, own, coupling in fronts:
            x[front.own] = part = lapack.dtrtrs(own, x[front.own], trans=1)[0]
            x[front.rest] -= part @ coupling[:, : len(front.rest)]
        for front, own, coupling in fronts[::-1]:
            x[front.own] = lapack.dtrtrs(own, x[front.own] - coupling[:, : len(front.rest)] @ x[front.rest])[0]
        return x[: self.plan.first_link].reshape(gradient.shape)
