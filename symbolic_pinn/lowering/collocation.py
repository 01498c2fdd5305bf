"""Drawing each constraint's points, and evaluating it on them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.geometry import Samples
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.batch import Batch, FormulaInputs
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.host import as_tensor
from symbolic_pinn.lowering.quadrature import QuadratureGoal, Quadratures
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Observation, Place
from symbolic_pinn.symbolic.tables import known_functions

_SITES = 48  # distinct times among the points of a constraint with an integral, each of which costs a whole rule
_SHARE = 0.25  # of a place's points, which go to its narrow features
_FEWEST = 4  # points for such a feature; with more features than that allows, each draw takes some of them
_ULPS = 8  # how far to each side of an interface its points lie, so that a piecewise network takes that side


class Draw(NamedTuple):
    """A constraint's points, as arrays or as tensors.

    `regions` is (N, 2) on interfaces. `readings` is (N, 2): the values, and the roots of their relative weights.
    For a constraint with a `term`, it has that term's columns instead.
    """

    constraint: Constraint
    points: Any
    normals: Any = None
    regions: Any = None
    readings: Any = None

    def take(self, rows: Any) -> Draw:
        return Draw(self.constraint, *[None if array is None else array[rows] for array in self[1:]])

    def as_tensors(self) -> Draw:
        return Draw(self.constraint, *[None if array is None else as_tensor(array) for array in self[1:]])


def precision(observation: Observation) -> float:
    """The root mean square of 1 over the stated noise, or 1 where none is stated."""
    return 1.0 if observation.sigma is None else float(np.sqrt(np.mean(observation.sigma**-2.0)))


def draw(
    constraint: Constraint, count: int, rng: np.random.Generator, interpolated: bool = False, boxes: Any = ()
) -> Draw:
    """About `count` even points of the constraint's place, or all of its readings.

    Integrals cost a whole rule at each distinct time, so the points get few times, unless those are `interpolated`.
    A share of the points goes to the (K, 2, coordinates) `boxes`, if there are any.
    """
    if constraint.kind == "data":
        observation = constraint.observation
        if constraint.term:
            return Draw(constraint, observation.points, readings=np.column_stack([*constraint.term.columns.values()]))
        weights = 1.0 if observation.sigma is None else 1 / (observation.sigma * precision(observation))
        readings = np.column_stack(np.broadcast_arrays(observation.values, weights))
        return Draw(constraint, observation.points, readings=readings)
    found, model = _sites(constraint, count, rng, boxes), constraint.model
    costly = [term for term in constraint.lowered[0].sums if term.rule and not (interpolated and term.smooth)]
    axes = sorted({axis for term in costly for axis in term.shared or () if axis not in model.space})
    if axes and len(found.points) > _SITES:
        order = np.argsort(found.points[:, axes[0]])
        for group in np.array_split(order, _SITES):
            found.points[group[:, None], axes] = found.points[rng.choice(group), axes]
        return found.take(order[places.selects(model, Place(where=constraint.place.where), found.points[order])])
    return found


def _sites(constraint: Constraint, count: int, rng: np.random.Generator, boxes: Any) -> Draw:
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
        position = float(load.position) if load.position.is_number else sum(constraint.ends) / 2
        points = places.sample(model, Place(((load.axis, position),)), count, rng).points
        given = {model.coordinates[axis].symbol: points[:, axis] for axis in model.parameters}
        if load.position.free_symbols and load.position.free_symbols <= given.keys():  # some experiments may lack it
            points[:, load.axis] = Program([load.position])(given, known_functions(model))[0]
            points = points[places.contains(model, points)]
        return Draw(constraint, points, np.tile(np.eye(points.shape[1])[load.axis], (len(points), 1)))
    samples = places.sample(model, constraint.place, count, rng)
    samples = _crowded(model, constraint.place, samples, boxes, rng) if len(boxes) else samples
    return Draw(constraint, samples.points, samples.normals)


def _crowded(form: Form, place: Place, even: Samples, boxes: np.ndarray, rng: np.random.Generator) -> Samples:
    """The samples, with some of them drawn again inside the boxes. Their weights no longer mean anything."""
    count = int(_SHARE * len(even.points))
    chosen = rng.permutation(boxes)[: max(1, count // _FEWEST)]
    parts = [places.sample(form, place, count // len(chosen), rng, box) for box in chosen]
    parts = [part.thinned(count // len(chosen)) for part in parts if len(part.points)]
    parts = [part for part in parts if (part.normals is None) == (even.normals is None)]
    if not parts:
        return even
    kept = len(even.points) - sum(len(part.points) for part in parts)
    return even.take(np.sort(rng.permutation(len(even.points))[:kept])).join(parts)


class BlockTensors:
    """A draw in the dtype and on the device of `like`, with a batch for each side of its constraint."""

    def __init__(self, found: Draw, setting: Quadratures, like: Tensor) -> None:
        found = found.as_tensors()
        self.constraint, self.count = found.constraint, found.points.shape[0]
        self.readings = None if found.readings is None else found.readings.to(like)
        self.batches, term = [], found.constraint.term
        given = (
            dict(zip(term.columns, self.readings.unbind(1), strict=True))
            if term and self.readings is not None
            else None
        )
        for side, lowered in enumerate(found.constraint.lowered):
            points = _side(found, side, setting, torch.finfo(like.dtype).eps)
            regions = None if found.regions is None else found.regions[:, side]
            self.batches.append(Batch(lowered, setting, points.to(like), points, found.normals, regions, given))

    def values(self, state: FormulaInputs) -> Tensor:
        """(..., N, expressions) residuals in the user's units, with readings weighted by their relative precision."""
        return self.residuals([batch.values(state) for batch in self.batches])

    def residuals(self, sides: list[Tensor]) -> Tensor:
        if self.readings is not None and self.constraint.term:
            return self.constraint.term.residuals(sides[0], self.readings)
        if self.readings is not None:
            return (sides[0] - self.readings[:, :1]) * self.readings[:, 1:]
        return sides[0] - sides[1] if len(sides) > 1 else sides[0]

    def refine(self, state: FormulaInputs, goal: QuadratureGoal) -> None:
        for batch in self.batches:
            batch.refine(state, goal)

    def explain(self, state: FormulaInputs) -> NonFiniteError | None:
        errors = (batch.explain(state, self.constraint.spans) for batch in self.batches)
        return next((error for error in errors if error), None)


def _side(found: Draw, side: int, setting: Quadratures, eps: float) -> Tensor:
    """The points at which one side of a constraint is read."""
    constraint, points = found.constraint, found.points
    if constraint.kind in ("periodic", "jump"):
        columns = list(points.unbind(1))
        if constraint.kind == "jump":
            columns[constraint.axis] = setting.pieces.positions(points)[constraint.index].expand(points.shape[0])
        else:
            columns[constraint.axis] = points.new_full(points.shape[:1], constraint.ends[side])
        points = torch.stack(columns, 1)
    if constraint.kind in ("jump", "interface"):
        ahead = bool(side) == (constraint.kind == "interface")
        steps = [max(_ULPS * eps * size, constraint.blur) for size in constraint.magnitudes]
        points = points + (1 if ahead else -1) * points.new_tensor(steps) * found.normals
    return points
