"""Expressions evaluated on a grid or at a file's points, ready to be exported."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from symbolic_pinn import data
from symbolic_pinn.errors import LimitError, UsageError
from symbolic_pinn.output.points import assemble, axis_of, inside, refuse_outside
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic import units
from symbolic_pinn.symbolic.model import Coordinate, Model, Quantity

MOST_POINTS = 20_000_000
_DEFAULT_COUNTS = {1: 101, 2: 101, 3: 31}  # by the number of coordinates
_FORMS = "x=101 is a count, x=0:0.5:11 a range with a count, x=0.5 one value and x=0.1,0.2 a list"


@dataclass(frozen=True, eq=False)
class Sampled:
    """`shape` is the grid's, along `axes`, or (N,) for scattered points. Points not `kept` lie outside, and are NaN.

    `units` names the unit of each coordinate and expression, in a text that has them.
    """

    model: Model
    axes: list[int]
    shape: tuple[int, ...]
    gridded: bool
    points: np.ndarray
    kept: np.ndarray
    quantities: dict[str, Quantity]
    values: dict[str, np.ndarray]
    units: dict[str, str] = field(default_factory=dict)

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        return {self.model.coordinates[axis].name: self.points[:, axis] for axis in self.axes}


def on_grid(result: Result, exprs: Sequence[str], specs: Mapping[str, str], extrapolate: bool = False) -> Sampled:
    """`specs` gives each coordinate's values. With none, every coordinate that is needed gets a default count."""
    model, quantities = result.model, _quantities(result, exprs)
    needed = _needed(quantities)
    if not specs:
        count = _DEFAULT_COUNTS.get(sum(not model.coordinates[axis].values for axis in needed), 11)
        specs = {c.name: str(count) for c in (model.coordinates[axis] for axis in needed) if not c.values}
    specs = {**{c.name: "all" for c in (model.coordinates[axis] for axis in needed) if c.values}, **specs}
    axes = [axis_of(model, name) for name in specs]
    ticks = [_ticks(model, model.coordinates[axis], spec) for axis, spec in zip(axes, specs.values(), strict=True)]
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
    words, stated = [c.name for c in model.coordinates if c.words], dict[str | int, str]()
    columns = data.read_columns(table, needed, others, [*result.coordinates, *result.fields], words=words, units=stated)
    present = [name for name in result.coordinates if name in columns]
    given = {name: units.column_in_si(model, name, columns[name], stated.get(name, "")) for name in present}
    axes = [axis_of(model, name) for name in given]
    points, shape = assemble(model, given, axes)
    if not extrapolate:
        refuse_outside(model, points, axes, within=result.within_ends(points, axes))
    kept = np.ones(len(points), dtype=bool)
    return Sampled(model, axes, shape, False, points, kept, quantities, _values(result, quantities, points, kept))


def finished(result: Result, sampled: Sampled, unit: str | None = None, stderr: bool = False) -> Sampled:
    """With the values in `unit`, the units named, and after each expression its standard error if that is wanted."""
    quantities, values = {}, {}
    named = {name: units.expression_unit(result.model, name) for name in sampled.coordinates}
    for expr, quantity in sampled.quantities.items():
        found = {expr: sampled.values[expr]}
        if stderr:
            found[f"stderr({expr})"] = errors = np.full_like(found[expr], np.nan)
            errors[sampled.kept] = result.components(quantity, sampled.points[sampled.kept], stderr=True)
        for name, numbers in found.items():
            wanted = units.conversion(result.model, expr, unit, difference=name != expr) if unit else None
            quantities[name], values[name] = quantity, wanted.from_si(numbers) if wanted else numbers
            named[name] = unit or result.unit(expr)
    return replace(sampled, quantities=quantities, values=values, units=named)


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


def _ticks(model: Model, coordinate: Coordinate, spec: str) -> np.ndarray:
    name, parts = coordinate.name, spec.split(":")
    if coordinate.values and spec == "all":
        return np.array(coordinate.words or coordinate.values)
    if coordinate.words:
        return np.array([word.strip().strip('"') for word in spec.split(",")])
    if spec in ("0", "1") and not coordinate.values:
        raise UsageError(f"{name}={spec} would be a count of points", fix=f"for the value, write {name}={spec}.0")
    try:
        if len(parts) == 1 and (coordinate.values or not spec.isdecimal()):
            return np.array([float(units.in_si(model, name, value)) for value in spec.split(",")])
        low, high, count = parts if len(parts) > 1 else (coordinate.low, coordinate.high, spec)
        _refuse_huge(int(count))
        return np.linspace(float(units.in_si(model, name, low)), float(units.in_si(model, name, high)), int(count))
    except ValueError:
        raise UsageError(f"cannot read the grid {name}={spec}", fix=_FORMS) from None


def _refuse_huge(count: int) -> None:
    if count > MOST_POINTS:
        raise LimitError(f"the grid has more than {MOST_POINTS:,} points", fix="use fewer, or export it in parts")
