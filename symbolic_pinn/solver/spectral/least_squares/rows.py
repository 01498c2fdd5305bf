"""The rows of one slab's least-squares problem: equations, conditions, facets between elements, and readings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from symbolic_pinn.errors import Span
from symbolic_pinn.solver.kernels import Kernel
from symbolic_pinn.solver.spectral.least_squares.statement import Requirement, Statement, Total
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.collocation import CollocationPoints, Collocator
from symbolic_pinn.solver.spectral.space.fields import Elements
from symbolic_pinn.symbolic.model import Context


class Part(NamedTuple):
    """Adds `factor` times the kernel's value at each node to that node's row."""

    kernel: Kernel
    nodes: CollocationPoints
    factor: np.ndarray | float = 1.0
    rows: np.ndarray | None = None  # one row a node, if None


@dataclass(eq=False)
class RowBlock:
    """A row for each expression of the parts' kernels and each of `weights`. Rows of a `group` are scaled alike.

    `kind` is a term's group, "facet", "start" (the state that a slab takes over) "data" or "prior".
    """

    kind: str
    parts: list[Part]
    weights: np.ndarray
    group: np.ndarray
    spans: list[Span | None] = field(default_factory=list)
    kicks: list[tuple[Kernel, int]] = field(default_factory=list)  # what loads add to a start, and with which sign

    def __post_init__(self) -> None:
        self.group = np.unique(self.group, return_inverse=True)[1]
        self.groups = int(self.group.max(initial=-1)) + 1
        self.weights = self.weights / np.maximum(np.bincount(self.group, self.weights), 1e-300)[self.group]
        self.outputs = len(self.parts[0].kernel)


def _block(kind: str, *parts: Part) -> RowBlock:
    return RowBlock(kind, list(parts), parts[0].nodes.weights, parts[0].nodes.group)


def blocks(
    statement: Statement, sampler: Collocator, elements: Elements, basis: Basis, loads: list[float]
) -> list[RowBlock]:
    """`loads` are the positions of the model's loads. A slab that begins late in the march gets a "start" block."""
    found = [_required(requirement, sampler, elements, basis) for requirement in statement.requirements]
    found += [_total(statement, total, sampler, elements, basis) for total in statement.totals]
    found += [*_facets(statement, sampler, elements, basis, loads), *_start(statement, sampler, elements, basis, loads)]
    return [block for block in found if len(block.weights) and block.outputs]


def reading_blocks(statement: Statement, sampler: Collocator, elements: Elements) -> Iterator[RowBlock]:
    """One block, of one group, for each observation."""
    for kernel, observation in zip(statement.readings, statement.model.observations, strict=False):
        points, zeros = observation.points, np.zeros(len(observation.points), dtype=int)
        weights = np.ones(len(points)) if observation.sigma is None else observation.sigma**-2.0
        owners = elements.find(points, sampler.regions(points))
        yield _block("data", Part(kernel, CollocationPoints(points, owners, weights, np.zeros_like(points), zeros)))


def prior_block(statement: Statement, inside: CollocationPoints) -> RowBlock:
    """The slope of every field along every axis, as one group each."""
    return _block("prior", Part(statement.slopes, inside._replace(group=0 * inside.group)))


def _required(requirement: Requirement, sampler: Collocator, elements: Elements, basis: Basis) -> RowBlock:
    block = _block(requirement.group, Part(requirement.kernel, sampler.on(elements, basis, requirement.place)))
    block.spans = [term.span for term in requirement.terms]
    return block


def _total(statement: Statement, total: Total, sampler: Collocator, elements: Elements, basis: Basis) -> RowBlock:
    nodes, shares = sampler.slices(elements, basis, total.place)
    mean = nodes.weights / np.bincount(nodes.group, nodes.weights)[nodes.group]
    value = statement.kernel([statement.plain(total.field)])
    parts = [Part(total.integrand, nodes, nodes.weights, nodes.group), Part(value, nodes, -mean, nodes.group)]
    return RowBlock("facet", parts, shares, np.zeros(len(shares), dtype=int))


def _at_loads(model: Context, loads: list[float], axis: int, positions: np.ndarray) -> np.ndarray:
    """(loads, positions): which load lies at which position along an axis."""
    low, high = model.coordinates[axis].low, model.coordinates[axis].high
    reach = 1e-11 * (high - low) + 1e-14 * max(-low, high)
    near = [(abs(positions - at) <= reach) & (load.axis == axis) for load, at in zip(model.loads, loads, strict=True)]
    return np.array(near, dtype=bool).reshape(len(loads), len(positions))


def _facets(
    statement: Statement, sampler: Collocator, elements: Elements, basis: Basis, loads: list[float]
) -> Iterator[RowBlock]:
    model = statement.model
    at_loads = partial(_at_loads, model, loads)

    def plain(axis: int, positions: np.ndarray, same: np.ndarray) -> np.ndarray:
        return same & ~loaded(axis, positions, same)

    def loaded(axis: int, positions: np.ndarray, same: np.ndarray) -> np.ndarray:
        return at_loads(axis, positions).sum(axis=0) > 0

    for axis in range(statement.dimension):
        if len(elements) == 1 and not model.coordinates[axis].periodic:
            continue
        if sides := sampler.faces(elements, basis, axis, partial(plain, axis)):
            yield _block(
                "facet", Part(statement.carried(axis), sides[1]), Part(statement.carried(axis), sides[0], -1.0)
            )
        if loads and (sides := sampler.faces(elements, basis, axis, partial(loaded, axis))):
            present = at_loads(axis, sides[0].points[:, axis])
            # A coefficient may jump at a load too, so each side reads it from just within.
            c = model.coordinates[axis]
            inward = (3e-11 * (c.high - c.low) + 3e-14 * max(-c.low, c.high)) * np.eye(statement.dimension)[axis]
            near, far = (
                side._replace(points=side.points + sign * inward) for side, sign in zip(sides, (-1, 1), strict=True)
            )
            jumps = [Part(kernel, near, -1.0 * on) for kernel, on in zip(statement.jumps, present, strict=True)]
            yield _block("facet", Part(statement.interface, far), Part(statement.interface, near, -1.0), *jumps)
    if model.regions:
        near, far = sampler.interfaces(elements, basis)
        free = np.ones(len(near.points), dtype=bool)
        for axis in model.space:
            free &= ~at_loads(axis, near.points[:, axis]).any(axis=0)
        yield _block(
            "facet", Part(statement.interface, far.take(free)), Part(statement.interface, near.take(free), -1.0)
        )


def _start(
    statement: Statement, sampler: Collocator, elements: Elements, basis: Basis, loads: list[float]
) -> Iterator[RowBlock]:
    mesh, model = elements.mesh, statement.model
    if not statement.march:
        return
    axis, sign = statement.march
    start, first = (mesh.low[axis], model.low[axis]) if sign > 0 else (mesh.high[axis], model.high[axis])
    if start != first:
        nodes, present = (
            sampler.flat(elements, basis, [(axis, start)]),
            _at_loads(model, loads, axis, np.array([start])),
        )
        nodes.normals[:, axis] = 1.0
        block = _block("start", Part(statement.interface if present.any() else statement.carried(axis), nodes))
        block.kicks = [(kernel, sign) for kernel, on in zip(statement.jumps, present, strict=True) if on]
        yield block
