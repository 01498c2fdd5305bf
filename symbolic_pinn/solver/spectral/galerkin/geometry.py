"""Quadrature points in the elements of a mesh over space, and on their faces."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.spectral.galerkin.landmarks import Landmarks
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.collocation import CollocationPoints, Collocator, joined_points
from symbolic_pinn.solver.spectral.space.fields import Elements
from symbolic_pinn.solver.spectral.space.folding import Folding
from symbolic_pinn.solver.spectral.symmetry.mirrors import mirrors_of
from symbolic_pinn.solver.spectral.symmetry.rotation import RadialForm
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Context, Place

INNER, BOUNDARY, TRANSMISSION = range(3)  # the kinds of face; fields may kink across the last
_CONDITION, _WORST_CONDITION = (
    3e12,
    1e11,
)  # rounding errors are about the square of a condition over ten times the first
_COVERED = 1e-11  # of a side: a smaller gap is rounding error


class Faces(NamedTuple):
    """Points on every element's boundary, with outward normals. A face between elements has its points twice.

    `opposite` is the index of the same point on the other side, or its own. `side` is 1 on the first side, else -1.
    `loads` is (loads, points): which loads act at each point. `mirrored` is the same for the mirrors, on which an
    element is its own neighbour.
    """

    nodes: CollocationPoints
    opposite: np.ndarray
    kind: np.ndarray
    side: np.ndarray
    loads: np.ndarray
    mirrored: np.ndarray


class Geometry(Collocator):
    """Rules that integrate products of polynomials, over the axes of space alone.

    With `folded`, meshes begin at `low`, on the form's mirrors. `condition` is the most that the Legendre basis may
    have on a cut element.
    """

    def __init__(self, form: Form, tol: float, folded: bool) -> None:
        self.condition = min(_CONDITION * math.sqrt(tol), _WORST_CONDITION)
        coordinates = tuple(form.coordinates[axis] for axis in form.space)
        super().__init__(Context(coordinates=coordinates, shape=form.shape, regions=form.regions), exact=True)
        self._load_axes = [form.space.index(load.axis) if load.axis in form.space else None for load in form.loads]
        mirrors = [m for m in mirrors_of(form) if not form.coordinates[m.axis].periodic] if folded else []
        self.folding = Folding(form.rotation if isinstance(form, RadialForm) else None, tuple(mirrors))
        self._mirrors, self.low = [(form.space.index(m.axis), m.centre) for m in mirrors], self.model.low
        for column, centre in self._mirrors:
            self.low[column] = centre
        # Distances from an axis stand for rings and spheres, whose sizes weight the error.
        self.powers = np.array(
            [sympy.degree(form.volume, c.symbol) if self.folding.rotation else 0 for c in coordinates], int
        )
        self.bases: dict[tuple[Any, ...], Any] = {}  # the orthonormal bases of cut elements, which outlive a mesh

    @cached_property
    def landmarks(self) -> Landmarks:
        return Landmarks(self.materials if self.dimension > 1 else (), self._planes)

    def _ask(self, question: str, region: int, low: np.ndarray, high: np.ndarray, *order: int) -> Any:
        # Exact rules in a curved solid have ten times the points, and the penalty covers what the plain ones miss.
        exact = (True,) if order and order[0] > 4 and self.dimension < 3 else ()
        return super()._ask(question, region, low, high, *order, *exact)

    def _order(self, basis: Basis) -> int:
        return basis.order(0) * (5 if self.dimension == 3 else 4) // 4

    def _surface_order(self, basis: Basis) -> int:
        return basis.order(0) * (3 if self.dimension == 3 else 2) // 2 + 1

    def _unisolvent(self, face: CollocationPoints, *_: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(face.points)), face.weights

    def _open_sides(self, elements: Elements, basis: Basis, joined: list[CollocationPoints]) -> list[CollocationPoints]:
        """Rules on the edges of the materials. Where a whole element's side has no `joined` points, it is an edge."""
        low, high = elements.mesh.lows[elements.cell], elements.mesh.highs[elements.cell]
        covered = np.zeros((len(elements), self.dimension, 2))
        for side in joined:
            ways = np.abs(side.normals).argmax(axis=1), (side.normals.sum(axis=1) > 0).astype(int)
            np.add.at(covered, (side.elements, *ways), side.weights)
        covered *= ((high - low) / (high - low).prod(axis=1, keepdims=True))[..., None]
        intricate = elements.cut | ((covered > 0) & (covered < 1 - _COVERED)).any(axis=(1, 2))
        parts = self._surface_rules(elements, basis, np.flatnonzero(intricate), low[intricate], high[intricate])
        for axis, end in np.ndindex(self.dimension, 2):
            owners = np.flatnonzero(~intricate & (covered[:, axis, end] == 0))
            corners = np.array([low[owners], high[owners]])
            corners[..., axis] = corners[end, :, axis]
            side = self._boxes(elements, basis, owners, corners[0], corners[1], [axis], intricate[owners])
            side.normals[:, axis] = 2 * end - 1
            parts.append(side._replace(group=side.elements))
        return parts

    def element_faces(self, elements: Elements, basis: Basis, positions: list[float]) -> Faces:
        """`positions` are those of the form's loads."""
        pairs: list[tuple[CollocationPoints, CollocationPoints, int]] = []
        for axis in range(self.dimension):
            if sides := self.faces(elements, basis, axis, lambda _, same: same):
                pairs.append((*sides, INNER))
        mirrors = [self.flat(elements, basis, [pin]) for pin in self._mirrors]
        if self.materials:
            joined = [side for near, far, _ in pairs for side in (near, far._replace(normals=-near.normals))]
            edge, beyond = self._patches(elements, self._open_sides(elements, basis, joined + mirrors))
            outer = [edge.take(~places.contains(self.model, beyond, 0.0))]
            if self.model.regions:
                pairs.append((*self._two_sided(elements, edge, beyond), TRANSMISSION))
        else:
            closed = all(coordinate.periodic for coordinate in self.model.coordinates)
            outer = [] if closed else [self.on(elements, basis, Place(boundary=True))]
        far = [second._replace(normals=-first.normals) for first, second, _ in pairs]
        nodes = joined_points([*(first for first, _, _ in pairs), *far, *outer, *mirrors], renumber=True)
        kinds = np.concatenate([np.zeros(0, int), *(np.full(len(first.points), kind) for first, _, kind in pairs)])
        count, index = len(kinds), np.arange(len(nodes.points))
        opposite = np.concatenate([index[count : 2 * count], index[:count], index[2 * count :]])
        kinds = np.concatenate([kinds, kinds, np.full(len(index) - 2 * count, BOUNDARY)])
        ends = len(index) - np.cumsum([0, *(len(each.points) for each in mirrors[::-1])])[::-1, None]
        mirrored = (index >= ends[:-1]) & (index < ends[1:])
        kinds[mirrored.any(axis=0)] = INNER
        side = np.where((index >= count) & (index < 2 * count), -1.0, 1.0)
        loads = np.zeros((len(positions), len(index)), dtype=bool)
        for row, along, position in zip(loads, self._load_axes, positions, strict=True):
            if along is not None:
                reach = 1e-10 * (self.model.high - self.model.low)[along] + 1e-14 * abs(position)
                row[:] = (
                    (abs(nodes.points[:, along] - position) <= reach)
                    & (abs(nodes.normals[:, along]) > 0.5)
                    & (kinds != BOUNDARY)
                )
                side[row], kinds[row] = np.sign(nodes.normals[row, axis]), TRANSMISSION
        return Faces(nodes, opposite, kinds, side, loads, mirrored)


def in_space(form: Form, place: Place) -> Place:
    """A place's pins, renumbered over the axes of space."""
    return replace(place, pinned=tuple((form.space.index(axis), at) for axis, at in place.pinned if axis in form.space))
