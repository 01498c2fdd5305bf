"""The elements' basis functions at groups of points, as the linear map from coefficients to values."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from symbolic_pinn.solver.spectral.space.collocation import CollocationPoints

_WASTE = 1.3  # groups share a bucket, padded to one size, while their sizes are within this ratio


class Bucket(NamedTuple):
    """Groups of equally many points: `rows` of the table. `values` is (groups, points, modes), or one for all."""

    rows: slice
    groups: slice
    values: np.ndarray


class BasisTable:
    """Points in groups that each lie in one element. Padding repeats a group's last point, with weight 0.

    `source` is each row's index among the points given, and `owners` each group's element. Groups marked in `alike`
    have the same values, as whole elements do on their Gauss points. `values_at(points, elements)` gives the basis.
    """

    def __init__(
        self,
        nodes: CollocationPoints,
        elements: int,
        values_at: Callable[[np.ndarray, np.ndarray], np.ndarray],
        alike: np.ndarray | None = None,
    ) -> None:
        order = np.argsort(nodes.group, kind="stable")
        starts = np.flatnonzero(np.diff(nodes.group[order], prepend=-1))
        counts, owners = np.diff(starts, append=len(order)), nodes.elements[order[starts]]
        keys = np.ceil(np.log(counts) / np.log(_WASTE))
        keys = keys if alike is None else np.where(alike[owners], -1, keys)
        members = [np.flatnonzero(keys == key) for key in np.unique(keys)]
        sources, real, self.buckets, row, group = [np.zeros(0, int)], [np.zeros(0, bool)], list[Bucket](), 0, 0
        for some in members:
            offsets = np.arange(counts[some].max())
            source = order[starts[some, None] + np.minimum(offsets, counts[some, None] - 1)]
            shown = source[:1] if keys[some[0]] < 0 else source
            values = values_at(nodes.points[shown], owners[some[: len(shown)]])
            self.buckets.append(Bucket(slice(row, row + source.size), slice(group, group + len(some)), values))
            sources.append(source.ravel())
            real.append((offsets < counts[some, None]).ravel())
            row, group = row + source.size, group + len(some)
        self.source, self.owners = np.concatenate(sources), owners[np.concatenate([sources[0], *members])]
        self.points, self.elements, self.normals = (
            each[self.source] for each in (nodes.points, nodes.elements, nodes.normals)
        )
        self.real = np.concatenate(real)
        self.weights = nodes.weights[self.source] * self.real
        self.size, self._count = len(self.source), elements
        self._in_order = np.array_equal(self.owners, np.arange(elements))
        self._summing = None if self._in_order else summing(self.owners, elements)

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        """From (states, elements, modes) to (states, rows)."""
        states = len(coefficients)
        own = coefficients if self._in_order else coefficients[:, self.owners]
        result = np.empty((states, self.size))
        for rows, groups, values in self.buckets:
            if len(values) == 1:
                result[:, rows] = (own[:, groups].reshape(-1, values.shape[2]) @ values[0].T).reshape(states, -1)
            elif values.shape[1] == 1:
                result[:, rows] = np.vecdot(own[:, groups], values[:, 0])
            else:
                np.matmul(
                    own[:, groups].swapaxes(0, 1),
                    values.mT,
                    out=result[:, rows].reshape(states, len(values), -1).swapaxes(0, 1),
                )
        return result

    def tested(self, weighted: np.ndarray) -> np.ndarray:
        """The transpose of `values`: from (states, rows) to the sums against each basis function."""
        states, modes = len(weighted), self.buckets[0].values.shape[2]
        result = np.empty((len(self.owners), states, modes))
        for rows, groups, values in self.buckets:
            part = weighted[:, rows].reshape(states, -1, values.shape[1])
            if len(values) == 1:
                result[groups] = (
                    (part.reshape(-1, values.shape[1]) @ values[0]).reshape(states, -1, modes).swapaxes(0, 1)
                )
            elif values.shape[1] == 1:
                result[groups] = part.swapaxes(0, 1) * values
            else:
                np.matmul(part.swapaxes(0, 1), values, out=result[groups])
        if self._summing is not None:
            result = (self._summing @ result.reshape(len(result), -1)).reshape(self._count, states, modes)
        return result.swapaxes(0, 1)


def summing(targets: np.ndarray, count: int) -> sparse.csr_array:
    """The matrix that adds each row into its target."""
    order = np.argsort(targets, kind="stable")
    pointers = np.searchsorted(targets[order], np.arange(count + 1))
    return sparse.csr_array((np.ones(len(targets)), order, pointers), shape=(count, len(targets)))
