"""Drawing each constraint's points, and evaluating it on them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.lowering.batch import Batch, Inputs, Quadratures
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Place

_TIMES = 48  # distinct times among the points of a constraint with an integral, each of which costs a whole rule
_ULPS = 8  # how far to each side of an interface its points lie, so that a piecewise network takes that side


class Draw(NamedTuple):
    """A constraint's points. `regions` is (N, 2) on interfaces; `readings` is (N, 2) values and relative weights."""

    constraint: Constraint
    points: np.ndarray
    normals: np.ndarray | None = None
    regions: np.ndarray | None = None
    readings: np.ndarray | None = None

    def take(self, rows: slice | np.ndarray) -> Draw:
        extras = (None if array is None else array[rows] for array in self[2:])
        return Draw(self.constraint, self.points[rows], *extras)  # type: ignore[index]


def draw(constraint: Constraint, count: int, rng: np.random.Generator) -> Draw:
    """About `count` even points of the constraint's place, or all of its readings."""
    if constraint.kind == "data":
        observation = constraint.observation
        precision = np.ones(len(observation.values)) if observation.sigma is None else 1 / observation.sigma
        weights = np.broadcast_to(precision / np.sqrt(np.mean(precision**2)), len(observation.values))
        return Draw(constraint, observation.points, readings=np.column_stack([observation.values, weights]))
    found, model = _sites(constraint, count, rng), constraint.model
    time = model.time
    if time is not None and constraint.lowered[0].integrals and len(found.points) > _TIMES:
        order = np.argsort(found.points[:, time])
        for group in np.array_split(order, _TIMES):
            found.points[group, time] = found.points[rng.choice(group), time]
        return found.take(order)
    return found


def _sites(constraint: Constraint, count: int, rng: np.random.Generator) -> Draw:
    model = constraint.model
    if constraint.kind == "interface":
        found = places.sample_interfaces(model, count, rng)
        empty = np.empty((0, len(model.coordinates)))
        return Draw(
            constraint,
            np.concatenate([empty, *(samples.points for _, _, samples in found)]),
            np.concatenate([empty, *(samples.normals for _, _, samples in found)]),  # type: ignore[misc]
            np.array([(a, b) for a, b, samples in found for _ in samples.points], dtype=int).reshape(-1, 2),
        )
    if constraint.kind == "jump":
        load = model.loads[constraint.index]
        along = model.coordinates[load.axis]
        position = float(load.position) if load.position.is_number else (along.low + along.high) / 2
        points = places.sample(model, Place(((load.axis, position),)), count, rng).points
        return Draw(constraint, points, np.tile(np.eye(points.shape[1])[load.axis], (len(points), 1)))
    samples = places.sample(model, constraint.place, count, rng)
    return Draw(constraint, samples.points, samples.normals)


class BlockTensors:
    """A draw as tensors in the dtype and on the device of `like`."""

    def __init__(self, found: Draw, setting: Quadratures, like: Tensor) -> None:
        self.constraint, self.count = found.constraint, len(found.points)
        self.readings = None if found.readings is None else like.new_tensor(found.readings)
        self.batches = []
        for side, lowered in enumerate(found.constraint.lowered):
            points = _side(found, side, setting, torch.finfo(like.dtype).eps)
            regions = None if found.regions is None else found.regions[:, side]
            self.batches.append(Batch(lowered, setting, like.new_tensor(points), points, found.normals, regions))

    def values(self, state: Inputs) -> Tensor:
        """(N, expressions) residuals in the user's units, with readings weighted by their relative precision."""
        return self.residuals([batch.values(state) for batch in self.batches])

    def residuals(self, sides: list[Tensor]) -> Tensor:
        if self.readings is not None:
            return (sides[0] - self.readings[:, :1]) * self.readings[:, 1:]
        return sides[0] - sides[1] if len(sides) > 1 else sides[0]

    def explain(self, state: Inputs) -> NonFiniteError | None:
        errors = (batch.explain(state, self.constraint.spans) for batch in self.batches)
        return next((error for error in errors if error), None)


def _side(found: Draw, side: int, setting: Quadratures, eps: float) -> np.ndarray:
    constraint, model, points = found.constraint, setting.model, found.points.copy()
    if constraint.kind == "periodic" and side:
        points[:, constraint.index] = model.coordinates[constraint.index].high
    if constraint.kind == "jump":
        points[:, model.loads[constraint.index].axis] = setting.pieces.positions()[constraint.index]
    if constraint.kind in ("jump", "interface") and found.normals is not None:
        ahead = bool(side) == (constraint.kind == "interface")
        points += (1 if ahead else -1) * _ULPS * eps * np.maximum(abs(model.low), abs(model.high)) * found.normals
    return points
