"""Expressions evaluated on a grid or at a file's points, ready to be exported."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from symbolic_pinn import data
from symbolic_pinn.errors import LimitError, UsageError
from symbolic_pinn.output.points import assemble, axis_of, inside, refuse_outside
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic.model import Coordinate, Model, Quantity

MOST_POINTS = 20_000_000
_DEFAULT_COUNTS = {1: 101, 2: 101, 3: 31}  # by the number of coordinates
_FORMS = "x=101 is a count, x=0:0.5:11 a range with a count, x=0.5 one value and x=0.1,0.2 a list"


@dataclass(frozen=True, eq=False)
class Sampled:
    """`shape` is the grid's, along `axes`, or (N,) for scattered points. Points not `kept` lie outside, and are NaN."""

    model: Model
    axes: list[int]
    shape: tuple[int, ...]
    gridded: bool
    points: np.ndarray
    kept: np.ndarray
    quantities: dict[str, Quantity]
    values: dict[str, np.ndarray]

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        return {self.model.coordinates[axis].name: self.points[:, axis] for axis in self.axes}


def on_grid(result: Result, exprs: Sequence[str], specs: Mapping[str, str], extrapolate: bool = False) -> Sampled:
    """`specs` gives each coordinate's values. With none, every coordinate that is needed gets a default count."""
    model, quantities = result.model, _quantities(result, exprs)
    needed = _needed(quantities)
    if not specs:
        count = _DEFAULT_COUNTS.get(len(needed), 11)
        specs = {model.coordinates[axis].name: str(count) for axis in needed}
    axes = [axis_of(model, name) for name in specs]
    ticks = [_ticks(model.coordinates[axis], spec) for axis, spec in zip(axes, specs.values(), strict=True)]
    _refuse_huge(math.prod(map(len, ticks)))
    points, shape = assemble(model, dict(zip(specs, np.ix_(*ticks), strict=True)), sorted({*needed, *axes}))
    kept = np.ones(len(points), dtype=bool)
    if not extrapolate:
        refuse_outside(model, points, axes, hollow=False)
        kept = inside(model, points, axes) & result.within_ends(points, axes)
    if not kept.any():
        raise UsageError("no point of the grid lies in the domain", fix="use more points, or other values")
    return Sampled(model, axes, shape, True, points, kept, quantities, _values(result, quantities, points, kept))


def at_points(result: Result, exprs: Sequence[str], table: Path, extrapolate: bool = False) -> Sampled:
    """`table` has a column for each coordinate that is needed."""
    model, quantities = result.model, _quantities(result, exprs)
    needed = [model.coordinates[axis].name for axis in _needed(quantities)] or [model.coordinates[0].name]
    others = [name for name in result.coordinates if name not in needed]
    columns = data.read_columns(table, needed, others, [*result.coordinates, *result.fields])
    given = {name: columns[name] for name in result.coordinates if name in columns}
    axes = [axis_of(model, name) for name in given]
    points, shape = assemble(model, given, axes)
    if not extrapolate:
        refuse_outside(model, points, axes, within=result.within_ends(points, axes))
    kept = np.ones(len(points), dtype=bool)
    return Sampled(model, axes, shape, False, points, kept, quantities, _values(result, quantities, points, kept))


def _quantities(result: Result, exprs: Sequence[str]) -> dict[str, Quantity]:
    return {expr.strip(): result.quantity(expr.strip()) for expr in exprs or result.fields}


def _needed(quantities: Mapping[str, Quantity]) -> list[int]:
    return sorted({axis for quantity in quantities.values() for axis in quantity.axes})


def _values(
    result: Result, quantities: Mapping[str, Quantity], points: np.ndarray, kept: np.ndarray
) -> dict[str, np.ndarray]:
    values = {expr: np.full((len(points), len(quantity.components)), np.nan) for expr, quantity in quantities.items()}
    for expr, quantity in quantities.items():
        values[expr][kept] = result.components(quantity, points[kept])
    return values


def _ticks(coordinate: Coordinate, spec: str) -> np.ndarray:
    name, parts = coordinate.name, spec.split(":")
    if spec in ("0", "1"):
        raise UsageError(f"{name}={spec} would be a count of points", fix=f"for the value, write {name}={spec}.0")
    try:
        if len(parts) == 1 and not spec.isdecimal():
            return np.array([float(value) for value in spec.split(",")])
        low, high, count = parts if len(parts) > 1 else (coordinate.low, coordinate.high, spec)
        _refuse_huge(int(count))
        return np.linspace(float(low), float(high), int(count))
    except ValueError:
        raise UsageError(f"cannot read the grid {name}={spec}", fix=_FORMS) from None


def _refuse_huge(count: int) -> None:
    if count > MOST_POINTS:
        raise LimitError(f"the grid has more than {MOST_POINTS:,} points", fix="use fewer, or export it in parts")
