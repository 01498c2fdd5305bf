"""Where a line of elements is cut and where it is merged, from the decay of each element's modes.

Coefficients here are `scaled`: (states, elements, fields, modes), over the error that each field is allowed.
"""

from __future__ import annotations

import math

import numpy as np

from symbolic_pinn.solver.spectral.line.mesh import LineMesh, modes_at
from symbolic_pinn.solver.spectral.space.basis import gauss
from symbolic_pinn.solver.spectral.space.mesh import snapped

_NEXT_DEGREE = 0.4  # the weight of the second highest mode, since by symmetry the highest alone may vanish
_LEFT, _LEFT_RANGE = 2.5, (0.15, 1.5)  # what two more degrees leave of an error, as a multiple of its decay over two
_SPREADS = 0.85  # an element counts with its share of the domain to this power, since errors spread
_GOAL = 0.4  # cuts aim at this share of the allowed error, so that the next are some way off
_SLOW, _LEANS = 0.15, 0.7  # a decay that shows a singularity, and the correlation of signs that puts it at one end
_NEAR = 0.22  # where a cut towards that end lies, as in a geometric mesh
_LAYER_GAIN, _MOST_LAYERS = 4.0, 4  # by how much such a cut lowers the error, and how many are made at once
_SMALLEST = 1e-12  # an element's size, relative to its position or to the domain
_CALM = 0.06  # of the allowed error: what a merged element's may be
_AT_A_POINT = 0.3  # the weight of a misfit at one point, beside that of a mode
_GRADING = 10.0  # a merged element is at most this many times as long as the shorter of its two neighbours


def weights_of(shares: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """(elements, fields): how much an element's mean squared error counts. `floors` bound it in the smallest too."""
    return np.maximum(shares[:, None] ** _SPREADS, floors)


class LineIndicators:
    """`defects` (elements, fields, 2) are the mean squares that the defects at the elements' ends stand for."""

    def __init__(self, scaled: np.ndarray, defects: np.ndarray, weights: np.ndarray) -> None:
        roots = np.sqrt(weights)[..., None]
        self._top, self._defects = scaled[..., -4:] * roots, (defects * weights[..., None]).sum(axis=1)
        energy = (self._top**2).sum(axis=(0, 2)) / len(scaled)
        self._decay = np.sqrt((energy[:, 2] + energy[:, 3]) / (energy[:, 0] + energy[:, 1] + 1e-300))
        own = energy[:, 3] + _NEXT_DEGREE**2 * energy[:, 2] + self._defects.sum(axis=1)
        self.squares = own * (_LEFT * self._decay).clip(*_LEFT_RANGE) ** 2
        self.total = math.sqrt(self.squares.sum())

    def cuts(self, mesh: LineMesh, knots: np.ndarray) -> list[float]:
        """In the fewest elements without which the total would meet the goal (Dörfler, 1996)."""
        order, edges, found = np.argsort(self.squares), mesh.edges, []
        flagged = order[np.cumsum(self.squares[order]) > max(_GOAL**2, 1e-3 * self.total**2)]
        sides, sizes = self._leanings(), np.concatenate([[np.inf], mesh.sizes, [np.inf]])
        for index in flagged.tolist():
            low, high, side = edges[index], edges[index + 1], sides[index]
            smallest = _SMALLEST * (max(-low, high) + 1e-2 * (edges[-1] - edges[0]))
            # A front that comes from a much smaller neighbour is met by layers down to that one's size.
            beside = math.log(sizes[index + 1] / min(sizes[index + 1 + side], sizes[index + 1])) / -math.log(_NEAR)
            wanted = min(math.log(self.squares[index]) / math.log(_LAYER_GAIN**2), _MOST_LAYERS)
            for layer in range(1, 1 + (max(int(beside), int(wanted), 1) if side else 1)):
                if (depth := (high - low) * (_NEAR**layer if side else 0.5)) > smallest:
                    found.append(snapped(high - depth if side > 0 else low + depth, depth / 2, knots))
        return found

    def _leanings(self) -> np.ndarray:
        """1 or -1 where the trouble lies at an element's high or low end: there its modes keep or flip their signs."""
        upper, lower = self._top[..., 2:], self._top[..., 1:3]
        both, first, second = ((a * b).sum(axis=(0, 2, 3)) for a, b in ((upper, lower), (upper, upper), (lower, lower)))
        correlations = both / (np.sqrt(first * second) + 1e-300)
        centres = self._defects @ [-1, 1] / (self._defects.sum(axis=1) + 1e-300)
        sides = np.where(abs(correlations) > _LEANS, correlations, centres * (abs(centres) > _LEANS))
        return np.sign(sides).astype(int) * (self._decay > _SLOW)


def merged_edges(
    mesh: LineMesh, shares: np.ndarray, scaled: np.ndarray, floors: np.ndarray, longest: float
) -> np.ndarray:
    """The edges that are left when pairs of elements merge where one polynomial would do for both."""
    sizes, degree = mesh.sizes, scaled.shape[-1] - 1
    both, outer = sizes[:-1] + sizes[1:], np.concatenate([[np.inf], sizes, [np.inf]])
    weights = np.maximum(weights_of(shares[:-1] + shares[1:], floors[1:]), floors[:-1])
    tails = (scaled[..., -1] ** 2).max(axis=0)
    hopeful = ((tails[1:] + tails[:-1]) * weights).sum(axis=1) < _CALM**2
    hopeful &= both < np.maximum(_GRADING * np.minimum(outer[:-3], outer[3:]), 1.3 * np.maximum(sizes[:-1], sizes[1:]))
    hopeful &= both < longest
    hopeful[mesh.pinned[1:-1] - 1] = False
    if not len(pairs := np.flatnonzero(hopeful)):
        return mesh.edges
    (nodes, rule), split = gauss(degree + 1), (sizes[pairs] / both[pairs])[:, None]
    table = modes_at(np.hstack([split * (nodes + 1) - 1, 1 + (1 - split) * (nodes - 1)]), degree)
    own = scaled @ modes_at(nodes, degree).T
    values = np.concatenate([own[:, pairs], own[:, pairs + 1]], axis=-1)
    merged = (values * np.hstack([split * rule, (1 - split) * rule])[:, None]) @ table
    misfits = (_AT_A_POINT * abs(merged @ table.mT - values).max(axis=-1)) ** 2
    squares = (np.maximum((merged[..., -2:] ** 2).sum(axis=-1), misfits).max(axis=0) * weights[pairs]).sum(axis=1)
    dropped: set[int] = set()
    for edge in (pairs + 1)[squares.argsort()[: (squares < _CALM**2).sum()]].tolist():
        if dropped.isdisjoint((edge - 1, edge + 1)):
            dropped.add(edge)
    return np.delete(mesh.edges, list(dropped))
