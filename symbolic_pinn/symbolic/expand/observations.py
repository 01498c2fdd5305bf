"""Data lines, to readings of expressions at points."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError, DataError, Span
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.columns import (
    KEPT,
    Arrays,
    Columns,
    WordColumn,
    compute,
    parameter_column,
    read,
    row_test,
)
from symbolic_pinn.symbolic.expand.expansion import Expander
from symbolic_pinn.symbolic.expand.noise import NoiseClause, noise_of, read_clause, undeclared
from symbolic_pinn.symbolic.expand.point_evaluation import Pins, places_of, unpinned
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.serial_dates import refuse_serial_dates
from symbolic_pinn.symbolic.expand.sites import snapped
from symbolic_pinn.symbolic.expand.tensors import matched
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.complexes import split
from symbolic_pinn.symbolic.expr.nodes import Over, has, is_complex, jets
from symbolic_pinn.symbolic.model import Coordinate, Observation
from symbolic_pinn.syntax import tree


@dataclass(frozen=True)
class _Reading:
    """An observed expression, and its value and noise as expressions of the columns."""

    expr: sympy.Expr
    label: str
    value: sympy.Expr
    noise: NoiseClause
    span: Span
    pins: Pins = ()


def read_observations(scope: Scope, lines: list[tree.Data]) -> list[Observation]:
    """One observation for each expression that a `data` line binds to a column."""
    observations: list[Observation] = []
    labels: dict[sympy.Expr, str] = {}
    for line in lines:
        with located(line.span):
            found = list(_observations(scope, line))
            if not any(len(observation.values) for observation in found) and (found or not line.may_be_empty):
                raise DataError(f"{line.path} has no reading for this line", fix="check the columns for empty cells")
        observations += [replace(one, label=labels.setdefault(one.expr, one.label)) for one in found if len(one.values)]
    return observations


def _observations(scope: Scope, line: tree.Data) -> Iterator[Observation]:
    columns: Columns = {}
    expand = Expander(scope).reading(columns)
    mapped, kept = _mapped_coordinates(expand, line), row_test(expand, line.where)
    noise = read_clause(expand, line, NoiseClause())
    observed = [binding for binding in line.bindings if _axis(scope, binding) is None]
    readings = [reading for binding in observed for reading in _readings(expand, binding, noise)]
    optional = [] if observed else [field.name for field in scope.fields if field.name not in columns]
    if not observed:
        orders = (0,) * len(scope.symbols)
        for index, field in enumerate(scope.fields):
            readings.append(
                _Reading(Jet(index, orders).symbol, field.name, expand.column(field.name), noise, line.span)
            )
    needs = [_needed_axes(scope, reading) - mapped.keys() for reading in readings]
    for axis in sorted(set().union(*needs)):
        name, words = scope.names.coordinates[axis], scope.coordinates[axis].words
        if not observed and name not in columns and not all(axis in axes for axes in needs):
            optional.append(name)  # only some of the fields depend on it
        mapped[axis] = expand.column(WordColumn(name, words) if words else name), line.span
    bare = [n for n in dict.fromkeys(n for r in readings for n in undeclared(scope, r.noise)) if n not in columns]
    suspects = {name: expand.column(name) for name in bare}
    arrays = read(scope, line.path, columns, [*optional, *suspects], kept, required=not line.may_be_empty)
    if line.may_be_empty and not arrays[KEPT].any():
        return
    for name in (name for name, symbol in suspects.items() if symbol in arrays):
        fix = f'for the column, write `"{name}"` in quotes; to fit the noise, declare `unknown {name} > 0`'
        raise CompileError(f"`{name}` is not declared, and {line.path} has a column of that name", fix=fix)
    if not observed:
        readings = [reading for reading in readings if reading.value in arrays]
        if not readings:
            names = ", ".join(field.name for field in scope.fields)
            fix = f'map one, as in `data "{line.path}": {scope.fields[0].name} = "Column"`'
            raise DataError(f"{line.path} has no column named like a field ({names})", fix=fix)
    positions = _positions(scope, mapped, arrays, line.path)
    refuse_serial_dates(scope, line, positions)
    for reading in readings:
        with located(reading.span):
            yield _observation(scope, reading, positions, {**arrays, **positions}, line)


def _axis(scope: Scope, binding: tree.Binding) -> int | None:
    name, coordinates = binding.left.name if isinstance(binding.left, tree.Name) else None, scope.names.coordinates
    return coordinates.index(name) if name in coordinates else None


def _mapped_coordinates(expand: Expander, line: tree.Data) -> dict[int, tuple[sympy.Expr, Span]]:
    mapped = {}
    for binding in line.bindings:
        if (axis := _axis(expand.scope, binding)) is None:
            continue
        if axis in mapped:
            raise CompileError(
                f"`{binding.left.source}` is mapped twice", binding.span, "write one line for each sensor"
            )
        if binding.noise or binding.family:
            raise CompileError("a coordinate cannot have noise", binding.span, "put `+-` after the observed value")
        mapped[axis] = parameter_column(expand, expand.scope.coordinates[axis], binding.right), binding.right.span
    return mapped


def _readings(expand: Expander, binding: tree.Binding, noise: NoiseClause) -> Iterator[_Reading]:
    scope = expand.scope
    noise = read_clause(expand, binding, noise)
    with located(binding.span):
        sides = matched(scope.frame, [Expander(scope)(binding.left), expand(binding.right)], "the two sides are")
        pairs = list(zip(*map(values.components, sides), strict=True))
        for index, (expr, value) in enumerate(pairs):
            label = binding.left.source + (f"[{index + 1}]" if len(pairs) > 1 else "")
            if is_complex(expr) != is_complex(value):
                raise CompileError("only one side is complex", fix="observe its `re`, `im` or `abs`")
            labels = (f"re({label})", f"im({label})") if is_complex(expr) else (label,)
            for name, part, number in zip(labels, split(expr), split(value), strict=False):
                yield _placed(scope, _Reading(part, name, number, noise, binding.span))


def _placed(scope: Scope, reading: _Reading) -> _Reading:
    """A reading such as u(0.5, t), as one of u at that place."""
    expr = reading.expr
    if not (jets(expr) or has(expr, Over) or set(scope.unknowns_in(expr)) & set(scope.names.unknowns)):
        fix = f"the left side is a coordinate ({', '.join(scope.names.coordinates)}) or an expression of the fields"
        raise CompileError(f"`{reading.label}` does not depend on a field", fix=fix)
    places = places_of([expr])
    if len(places) == 1 and scope.axes_of(expr).isdisjoint(dict(places[0])) and np.isfinite(places).all():
        return replace(reading, expr=unpinned(expr, places[0]), pins=snapped(scope, places[0]))
    return reading


def _needed_axes(scope: Scope, reading: _Reading) -> set[int]:
    exprs = [reading.expr, reading.value, *reading.noise.exprs]
    fixed = set(map(scope.names.coordinates.index, scope.names.fixed))
    return fixed.union(*map(scope.inputs_of, exprs)) - set(dict(reading.pins))


def _positions(
    scope: Scope, mapped: Mapping[int, tuple[sympy.Expr, Span]], arrays: Arrays, path: str
) -> dict[sympy.Symbol, np.ndarray]:
    positions = {}
    for axis, (expr, span) in mapped.items():
        if expr.is_Symbol and expr.name.startswith("@c") and expr not in arrays:
            continue  # an optional column that the file lacks
        with located(span):
            positions[scope.symbols[axis]] = compute(scope, expr, arrays, path)
    return positions


def _observation(scope: Scope, reading: _Reading, positions: Arrays, arrays: Arrays, line: tree.Data) -> Observation:
    numbers = compute(scope, reading.value, arrays, line.path)
    points = np.tile(_any_point(scope), (len(numbers), 1))
    for axis in _needed_axes(scope, reading):
        if scope.symbols[axis] not in positions:
            name = scope.symbols[axis].name
            raise DataError(
                f"{line.path} has no column `{name}`", fix=f'map it, as in `{name} = "Column"` or `{name} = 0`'
            )
        points[:, axis] = positions[scope.symbols[axis]]
    for axis, value in reading.pins:
        points[:, axis] = value
    for axis in scope.parameters:
        points[:, axis] = _experiments(scope.coordinates[axis], points[:, axis], ~np.isnan(numbers), line.path)
    present = ~(np.isnan(numbers) | np.isnan(points).any(axis=1))
    sigma, noise = noise_of(scope, reading.noise, arrays, numbers, present, line.path)
    missing = int((arrays[KEPT] & ~present).sum())
    return Observation(
        reading.expr,
        reading.label,
        points[present],
        numbers[present],
        sigma,
        missing,
        line.path,
        line.span,
        noise,
        reading.span,
        rows=np.flatnonzero(present),
    )


def _experiments(c: Coordinate, given: np.ndarray, taken: np.ndarray, path: str) -> np.ndarray:
    """The parameter's value in each row. A reading must belong to one of the listed experiments."""
    if not c.values:
        return given
    if (stray := np.flatnonzero(taken & ~c.lists(given))).size:
        row, value = f"reading {stray[0] + 1} of {path}", given[stray[0]]
        if np.isnan(value):
            raise DataError(f"{row} has no `{c.name}`", fix="fill in that column in every row")
        which = f"a `{c.name}` that" if c.words else f"{c.name} = {value:.15g}, which"
        fix = f"`{c.name}` takes {c.choices}; list it too, or leave such rows out with `where`"
        raise DataError(f"{row} is for {which} is not listed", fix=fix)
    return np.array(c.values)[c.nearest(given)]


def _any_point(scope: Scope) -> np.ndarray:
    point = np.array([0.0 if math.isnan(c.low) else c.middle for c in scope.coordinates])
    if scope.shape is not None and not scope.shape.contains(point[None, list(scope.space)])[0]:
        point[list(scope.space)] = scope.shape.sample(16, np.random.default_rng(0)).points[0]
    return point
