"""Collocation points on the elements of a mesh: inside them, on places, on shared faces and on interfaces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.geometry import Samples
from symbolic_pinn.solver.spectral.space.basis import GRIDDED, Basis, gauss
from symbolic_pinn.solver.spectral.space.fields import Elements
from symbolic_pinn.solver.spectral.space.mesh import Mesh, grow
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Context, Place

_GOLDEN = (5**0.5 - 1) / 2

FeatureCutter = Callable[[np.ndarray, np.ndarray], tuple[int, float] | None]


class CollocationPoints(NamedTuple):
    """Points with their elements, quadrature weights and normals. Points of a `group` lie on one patch."""

    points: np.ndarray
    elements: np.ndarray
    weights: np.ndarray
    normals: np.ndarray
    group: np.ndarray

    def take(self, rows: np.ndarray) -> CollocationPoints:
        return CollocationPoints(*(column[rows] for column in self))


def joined_points(parts: Sequence[CollocationPoints], renumber: bool = False) -> CollocationPoints:
    if renumber:
        parts = [part._replace(group=part.group * len(parts) + index) for index, part in enumerate(parts)]
    return parts[0] if len(parts) == 1 else CollocationPoints(*map(np.concatenate, zip(*parts, strict=True)))


def _thinned(rule: Samples, most: float) -> Samples:
    """An even share of a rule with more points than collocation needs. It keeps the total weight, not the order."""
    if len(rule.points) <= 1.3 * most:
        return rule
    chances = np.minimum(most * np.sqrt(rule.weights) / np.sqrt(rule.weights).sum(), 1.0)
    kept = np.flatnonzero(np.arange(len(chances)) * _GOLDEN % 1 < chances)
    weights = (rule.weights / np.maximum(chances, 1e-300))[kept]
    return rule.take(kept)._replace(weights=weights * rule.weights.sum() / weights.sum())


class Collocator:
    """Remembers what the shapes said about each box, since most cells outlive a refinement.

    An `exact` sampler keeps its rules whole, for integrals.
    """

    def __init__(self, model: Context, exact: bool = False) -> None:
        self.exact = exact
        self.model, self.space, self.dimension = model, model.space, len(model.coordinates)
        self.materials = places.materials(model) if model.shape is not None or model.regions else ()
        self._answers: dict[tuple[Any, ...], Any] = {}

    def _ask(self, question: str, region: int, low: np.ndarray, high: np.ndarray, *order: int) -> Any:
        low, high = low[self.space], high[self.space]
        if (key := (question, region, low.tobytes(), high.tobytes(), *order)) not in self._answers:
            self._answers[key] = getattr(self.materials[region], question)(low, high, *order)
        return self._answers[key]

    def regions(self, points: np.ndarray) -> np.ndarray:
        return places.region_of(self.model, points)

    def is_cut(self, low: np.ndarray, high: np.ndarray) -> bool:
        return any(self._ask("classify", region, low, high) == "cut" for region in range(len(self.materials)))

    def first_mesh(
        self, low: np.ndarray, high: np.ndarray, breaks: Sequence[np.ndarray], around: FeatureCutter
    ) -> Mesh:
        """Cells that end at every break, at the flat faces of shapes that cut them, and `around` narrow features."""

        def cutter(bottom: np.ndarray, top: np.ndarray) -> tuple[int, float, bool] | None:
            for marks in (breaks, self._planes if self.is_cut(bottom, top) else []):
                for axis, positions in enumerate(marks):
                    gap = 1e-9 * (top[axis] - bottom[axis]) + 1e-13 * max(-bottom[axis], top[axis])
                    if len(inner := positions[(positions > bottom[axis] + gap) & (positions < top[axis] - gap)]):
                        return axis, float(inner[len(inner) // 2]), True
            return (*cut, True) if (cut := around(bottom, top)) else None

        return Mesh(low, high, grow(low, high, cutter))

    @cached_property
    def _planes(self) -> list[np.ndarray]:
        planes: list[list[float]] = [[] for _ in self.model.coordinates]
        for material in self.materials:
            for axis, positions in zip(self.space, material.planes(), strict=True):
                planes[axis] += positions
        return [np.unique(positions) for positions in planes]

    def elements(self, mesh: Mesh, coarser: Elements | None = None) -> Elements:
        """The parts of a whole element of a `coarser` mesh are whole too."""
        if not self.materials:
            zeros, centres = np.zeros(len(mesh), dtype=int), (mesh.lows + mesh.highs) / 2
            return Elements(mesh, np.arange(len(mesh)), zeros, mesh.lows, mesh.highs, centres, zeros.astype(bool))
        filling, centres = np.full(len(mesh), -1), (mesh.lows + mesh.highs) / 2
        if coarser:
            whole = np.full(len(coarser.mesh), -1)
            whole[coarser.cell[~coarser.cut]] = coarser.region[~coarser.cut]
            filling = whole[coarser.mesh.locate(centres)]
        found = (
            (cell, region, *frame)
            for cell, (low, high, known) in enumerate(zip(mesh.lows, mesh.highs, filling.tolist(), strict=True))
            for region in (range(len(self.materials)) if known < 0 else [known])
            if (frame := self._frame(region, low, high) if known < 0 else (low, high, centres[cell], False))
        )
        return Elements(mesh, *map(np.array, zip(*found, strict=True)))

    def _frame(self, region: int, low: np.ndarray, high: np.ndarray) -> tuple[Any, ...] | None:
        """Features on a tight frame stay distinct, however little of its cell an element fills."""
        verdict, anchor, size = self._ask("classify", region, low, high), (low + high) / 2, (high - low)[self.space]
        if verdict != "cut":
            return (low, high, anchor, False) if verdict == "inside" else None
        inner = self._ask("rule", region, low, high, 4)
        if inner.weights.sum() <= 1e-14 * size.prod():
            return None
        least, most = inner.points.min(axis=0), inner.points.max(axis=0)
        margin = 0.12 * (most - least) + 1e-7 * size
        low, high = low.copy(), high.copy()
        low[self.space], high[self.space] = (
            np.maximum(low[self.space], least - margin),
            np.minimum(high[self.space], most + margin),
        )
        anchor[self.space] = inner.points[inner.weights.argmax()]
        return low, high, anchor, True

    def _boxes(
        self,
        elements: Elements,
        basis: Basis,
        owners: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        flat: Sequence[int],
        cut: np.ndarray,
    ) -> CollocationPoints:
        """Rules on boxes that are flat along the same axes. Each is a group, numbered as given."""
        free = tuple(axis for axis in range(self.dimension) if axis not in flat)
        local, weights = basis.rule(free)
        whole = np.flatnonzero(~cut)
        size = (high - low)[whole]
        points = (low[whole, None] + (local + 1) / 2 * size[:, None]).reshape(-1, self.dimension)
        group = np.repeat(whole, len(local))
        weights = (size[:, free].prod(axis=1)[:, None] * weights).ravel()
        parts = [CollocationPoints(points, owners[group], weights, np.zeros_like(points), group)]
        for box in np.flatnonzero(cut).tolist():
            found = self._ask("rule", elements.region[owners[box]], low[box], high[box], self._order(basis))
            grid = self._order(basis) ** len(set(self.space) - set(flat))
            found = found if self.exact else _thinned(found, (2.0 if self.dimension < 3 else 1.4) * grid)
            parts.append(self._in_time(found, basis, low[box], high[box], owners[box], box))
        return joined_points(parts)

    def _order(self, basis: Basis) -> int:
        return max(basis.order(axis) for axis in self.space) + (self.dimension <= 2)

    def _surface_order(self, basis: Basis) -> int:
        """On a curved surface the degrees along the axes add up, so it needs more points than a flat face."""
        return self._order(basis) * (3 if len(self.space) == 3 else 2) // 2

    def _in_time(
        self, found: Samples, basis: Basis, low: np.ndarray, high: np.ndarray, element: int, group: int
    ) -> CollocationPoints:
        points, weights = found.points, found.weights
        normals = np.zeros_like(points) if found.normals is None else found.normals
        if (time := self.model.time) is not None:
            duration = high[time] - low[time]
            nodes, shares = gauss(basis.order(time) if duration else 1)
            times = np.tile(low[time] + (nodes + 1) / 2 * duration, len(points))
            points = np.insert(np.repeat(points, len(nodes), axis=0), time, times, axis=1)
            normals = np.insert(np.repeat(normals, len(nodes), axis=0), time, 0.0, axis=1)
            weights = np.outer(weights, shares * (duration or 1.0)).ravel()
        return CollocationPoints(points, np.full(len(points), element), weights, normals, np.full(len(points), group))

    def _pinned(
        self, elements: Elements, pins: Sequence[tuple[int, float]]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The elements whose cells reach the pinned values, and those cells made flat there."""
        low, high = elements.mesh.lows[elements.cell], elements.mesh.highs[elements.cell]
        reached = np.ones(len(elements), dtype=bool)
        for axis, value in pins:
            value = min(max(value, self.model.low[axis]), self.model.high[axis])
            reached &= (low[:, axis] <= value) & (value <= high[:, axis])
            low[:, axis] = high[:, axis] = value
        return np.flatnonzero(reached), low[reached], high[reached]

    def flat(self, elements: Elements, basis: Basis, pins: Sequence[tuple[int, float]]) -> CollocationPoints:
        owners, low, high = self._pinned(elements, pins)
        nodes = self._boxes(elements, basis, owners, low, high, [axis for axis, _ in pins], elements.cut[owners])
        for axis, value in pins:
            if axis != self.model.time:
                nodes.normals[:, axis] = np.where(value > elements.anchor[nodes.elements, axis], 1.0, -1.0)
        return nodes

    def on(self, elements: Elements, basis: Basis, place: Place) -> CollocationPoints:
        if not place.boundary or any(axis != self.model.time for axis, _ in place.pinned):
            nodes = self.flat(elements, basis, place.pinned)
        elif self.materials:
            edge, beyond = self._edges(elements, basis, place.pinned)
            nodes = edge.take(~places.contains(self.model, beyond, 0.0))
        else:
            ends = [
                (a, end)
                for a in self.space
                if not self.model.coordinates[a].periodic
                for end in (self.model.low[a], self.model.high[a])
            ]
            nodes = joined_points([self.flat(elements, basis, [*place.pinned, end]) for end in ends], renumber=True)
        curved = place.boundary and self.model.system != "cartesian"  # a centre, an axis or a pole is not boundary
        if curved or place.on is not None or place.without or place.where != True:  # noqa: E712
            nodes = nodes.take(
                places.selects(self.model, place, nodes.points, nodes.normals if place.boundary else None)
            )
        return nodes

    def _edges(
        self, elements: Elements, basis: Basis, pins: Sequence[tuple[int, float]] = ()
    ) -> tuple[CollocationPoints, np.ndarray]:
        """Points on the edge of each element's material, and points just beyond them."""
        return self._patches(elements, self._surface_rules(elements, basis, *self._pinned(elements, pins)))

    def _surface_rules(
        self, elements: Elements, basis: Basis, owners: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> list[CollocationPoints]:
        order, none = self._surface_order(basis), np.zeros(0, dtype=int)
        parts = [self._boxes(elements, basis, none, low[:0], high[:0], (), none.astype(bool))]
        for element, bottom, top in zip(owners, low, high, strict=True):
            found = self._ask("boundary_rule", elements.region[element], bottom, top, order)
            if len(found.points):
                found = found if self.exact else _thinned(found, 6 * self._order(basis) ** (len(self.space) - 1))
                parts.append(self._in_time(found, basis, bottom, top, element, element))
        return parts

    def _patches(self, elements: Elements, parts: list[CollocationPoints]) -> tuple[CollocationPoints, np.ndarray]:
        edge = joined_points(parts)
        # Sides that face different ways are different patches.
        way = np.abs(edge.normals).argmax(axis=1)
        edge = edge._replace(
            group=(edge.group * self.dimension + way) * 2 + (edge.normals[np.arange(len(way)), way] > 0)
        )
        return edge, self._wrapped(edge.points + self._step(elements, edge.elements) * edge.normals)

    def _step(self, elements: Elements, owners: np.ndarray) -> np.ndarray:
        """A distance that is past round-off but well within a cell."""
        size = (elements.mesh.highs - elements.mesh.lows)[elements.cell[owners]][:, self.space].min(axis=1)
        return np.maximum(1e-7 * size, 1e-11 * np.abs([self.model.low, self.model.high])[:, self.space].max())[:, None]

    def _wrapped(self, points: np.ndarray) -> np.ndarray:
        low, high = self.model.low, self.model.high
        periodic = np.array([c.periodic for c in self.model.coordinates])
        return points + periodic * (high - low) * ((points < low).astype(int) - (points > high))

    def interfaces(self, elements: Elements, basis: Basis) -> tuple[CollocationPoints, CollocationPoints]:
        """The two sides of the points at which materials meet."""
        return self._two_sided(elements, *self._edges(elements, basis))

    def _two_sided(
        self, elements: Elements, edge: CollocationPoints, beyond: np.ndarray
    ) -> tuple[CollocationPoints, CollocationPoints]:
        inner = places.contains(self.model, beyond, 0.0)
        edge, beyond = edge.take(inner), beyond[inner]
        other = elements.find(beyond, places.region_of(self.model, beyond))
        points = beyond - self._step(elements, edge.elements) * edge.normals
        near, far = elements.region[edge.elements], elements.region[other]
        # Both sides find each interface. The smaller cell's points suit both polynomials.
        volume = (elements.mesh.highs - elements.mesh.lows).prod(axis=1)[elements.cell]
        gain = volume[other] / volume[edge.elements]
        kept = (near != far) & ((gain > 1.01) | ((gain > 1 / 1.01) & (near < far)))
        edge = edge._replace(group=edge.group * len(elements) + other)
        return edge.take(kept), edge._replace(points=points, elements=other).take(kept)

    def faces(
        self, elements: Elements, basis: Basis, axis: int, wanted: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> tuple[CollocationPoints, CollocationPoints] | None:
        """The lower and upper sides of faces across an axis. `wanted(positions, same material)` picks among them."""
        low, high = elements.mesh.lows[elements.cell], elements.mesh.highs[elements.cell]
        starts, c = low[:, axis], self.model.coordinates[axis]
        below, above = np.nonzero(
            high[:, axis, None] == (np.where(starts == c.low, c.high, starts) if c.periodic else starts)
        )
        bottom, top = np.maximum(low[below], low[above]), np.minimum(high[below], high[above])
        bottom[:, axis] = top[:, axis] = high[below, axis]
        kept = ((top - bottom > 1e-9 * (high - low)[below]).sum(axis=1) == self.dimension - 1) & wanted(
            top[:, axis], elements.region[below] == elements.region[above]
        )
        if not kept.any():
            return None
        below, above, bottom, top = below[kept], above[kept], bottom[kept], top[kept]
        cut = elements.cut[below] & elements.cut[above] | (elements.cut[below] | elements.cut[above]) & bool(
            len(self.space) > 1
        )
        lower = self._boxes(elements, basis, below, bottom, top, [axis], cut)
        lower.normals[:, axis] = 1.0
        upper = lower._replace(points=lower.points.copy(), elements=above[lower.group])
        upper.points[:, axis] = low[upper.elements, axis]
        if cut.any() and axis != self.model.time:  # a face may run on along the edge of the material
            step = self._step(elements, lower.elements) * lower.normals
            inside = self._holds(elements, lower, -step) & self._holds(elements, upper, step)
            lower, upper = lower.take(inside), upper.take(inside)
        if 3 <= self.dimension <= GRIDDED or cut.any():
            kept, weights = self._unisolvent(lower, basis, axis, bottom, top, cut)
            lower, upper = (side.take(kept)._replace(weights=weights) for side in (lower, upper))
        return lower, upper

    def _unisolvent(
        self, face: CollocationPoints, basis: Basis, axis: int, low: np.ndarray, high: np.ndarray, cut: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every point of a face is a link in the factorisation, so keep no more than fix a polynomial there."""
        rows, weights, whole = [np.zeros(0, dtype=int)], [np.zeros(0)], None
        starts = np.flatnonzero(np.diff(face.group, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(face.group)], strict=False):
            points, total = face.points[start:stop], face.weights[start:stop].sum()
            if whole is None or cut[face.group[start]]:
                local = 2 * (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300) - 1
                found = basis.unisolvent(local, face.weights[start:stop] / total, axis)
                whole = whole if cut[face.group[start]] else found
            kept, shares = found if cut[face.group[start]] or whole is None else whole
            rows.append(start + kept)
            weights.append(total * shares)
        return np.concatenate(rows), np.concatenate(weights)

    def _holds(self, elements: Elements, nodes: CollocationPoints, step: np.ndarray) -> np.ndarray:
        held, points = ~elements.cut[nodes.elements], (nodes.points + step)[:, self.space]
        for region, material in enumerate(self.materials):
            rows = np.flatnonzero(~held & (elements.region[nodes.elements] == region))
            held[rows] = material.contains(points[rows])
        return held

    def slices(self, elements: Elements, basis: Basis, place: Place) -> tuple[CollocationPoints, np.ndarray]:
        """Rules over the place's extent in space. Each group is one instant; returns the instants' weights too."""
        if not self.exact:
            whole = copy(self)
            whole.exact = True
            return whole.slices(elements, basis, place)
        time = self.model.time
        if time is None or time in dict(place.pinned):
            nodes = self.on(elements, basis, place)
            return nodes._replace(group=0 * nodes.group), np.ones(1)
        edges = np.unique([elements.mesh.lows[:, time], elements.mesh.highs[:, time]])
        instants, shares = gauss(basis.order(time))
        parts = []
        for index, (start, stop) in enumerate(zip(edges, edges[1:], strict=False)):
            middle = Place(
                (*place.pinned, (time, (start + stop) / 2)), place.boundary, place.on, place.where, place.without
            )
            nodes = self.on(elements, basis, middle)
            for node, position in enumerate(start + (instants + 1) / 2 * (stop - start)):
                points = nodes.points.copy()
                points[:, time] = position
                parts.append(nodes._replace(points=points, group=np.full(len(points), index * len(instants) + node)))
        return joined_points(parts), np.outer(np.diff(edges), shares).ravel()
