"""The polynomials of one degree on a line of elements, and where their Gauss points and ends lie at given times."""

from __future__ import annotations

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.space import Space
from symbolic_pinn.solver.spectral.line.mesh import LineMesh, derivative, modes_at
from symbolic_pinn.solver.spectral.space.basis import gauss

ENDS = np.array([-1.0, 1.0])


class ReferencePoints:
    """Points of the reference element, with the weights of a mean over it or, at its ends, of a sum."""

    def __init__(self, degree: int, local: np.ndarray, weights: np.ndarray) -> None:
        self.degree, self.shares, self.weights = degree, (local + 1) / 2, weights
        self._values = modes_at(local, degree)

    @cache  # noqa: B019 - there is one instance for each degree, which lives on anyway
    def table(self, orders: tuple[int, ...]) -> np.ndarray:
        """(orders, points, modes) derivatives of the modes."""
        tables = [self._values @ derivative(self.degree, order) for order in orders]
        return np.reshape(tables, (len(orders), *self._values.shape))

    @cache  # noqa: B019
    def products(self, tests: tuple[int, ...], trials: tuple[int, ...]) -> np.ndarray:
        """(pairs, points, modes^2) weighted products of derivatives of two modes."""
        both = self.table(tests)[..., None] * self.table(trials)[..., None, :] * self.weights[:, None, None]
        return both.reshape(len(tests), len(self.weights), (self.degree + 1) ** 2)


@cache
def gauss_nodes(degree: int, count: int) -> ReferencePoints:
    return ReferencePoints(degree, *gauss(count))


@cache
def end_nodes(degree: int) -> ReferencePoints:
    return ReferencePoints(degree, ENDS, np.ones(2))


def along(nodes: ReferencePoints, at_edges: np.ndarray) -> np.ndarray:
    """From (..., edges) values to (..., points) ones, linearly within each element."""
    between = at_edges[..., :-1, None] * (1 - nodes.shares) + at_edges[..., 1:, None] * nodes.shares
    return between.reshape(*at_edges.shape[:-1], -1)


class LineTable:
    """The `picks` among the points of all elements, at the mesh's origin of time, as `galerkin` reads a table."""

    def __init__(self, mesh: LineMesh, nodes: ReferencePoints, picks: np.ndarray | slice = slice(None)) -> None:
        self._values, self._picks = nodes.table((0,))[0], picks
        self.points = along(nodes, mesh.edges)[picks, None]
        self.weights = np.outer(mesh.sizes, nodes.weights).ravel()[picks]
        self.elements, self.size = np.arange(len(mesh)).repeat(len(nodes.weights))[picks], len(self.weights)

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return (coefficients @ self._values.T).reshape(len(coefficients), -1)[:, self._picks]

    def tested(self, weighted: np.ndarray) -> np.ndarray:
        return weighted.reshape(len(weighted), -1, len(self._values)) @ self._values


class Labels(NamedTuple):
    """Each element's material and centre."""

    region: np.ndarray
    anchor: np.ndarray


class LineSpace:
    """It stands in for a `galerkin` space at the mesh's origin of time.

    `pinned` is a general space with one element between each two of the mesh's pins. The ends of element e are the
    traces 2e and 2e + 1, and `joints` are those that are the traces of `pinned`. A radius weights the `shares` by its
    `power`.
    """

    def __init__(self, mesh: LineMesh, nodes: ReferencePoints, pinned: Space) -> None:
        self.mesh, self.nodes, self.ends = mesh, nodes, end_nodes(nodes.degree)
        self.count, self.degree, self.modes = len(mesh), nodes.degree, nodes.degree + 1
        self.volumes, self.mode_degrees = mesh.sizes, np.arange(self.modes)
        self.partition, self.power = pinned.partition, int(pinned.geometry.powers[0])
        self.elements = Labels(
            pinned.elements.region.repeat(np.diff(mesh.pinned)), (mesh.edges[:-1] + mesh.sizes / 2)[:, None]
        )
        highs = pinned.traces.normals[:, 0] > 0
        self.joints = 2 * mesh.pinned[pinned.traces.elements + highs] - highs
        sizes = mesh.sizes * (
            self.inside.points.reshape(self.count, -1) ** self.power @ nodes.weights if self.power else 1
        )
        self.shares = sizes / sizes.sum()

    @cached_property
    def inside(self) -> LineTable:
        return LineTable(self.mesh, self.nodes)

    @cached_property
    def traces(self) -> LineTable:
        return LineTable(self.mesh, self.ends, self.joints)

    def differentiated(self, coefficients: np.ndarray, orders: tuple[int, ...]) -> np.ndarray:
        return coefficients @ derivative(self.degree, orders[0]).T * (2 / self.volumes[:, None]) ** orders[0]

    def legendre_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients
