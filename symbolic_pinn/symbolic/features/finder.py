"""Finds the switches and the narrow features of given expressions, from their bounds rather than by luck."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy
from sympy import And, Or

from symbolic_pinn.geometry import Box, Ellipse
from symbolic_pinn.symbolic.expr.atoms import REGION, Call
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import Inside, facts, find, has
from symbolic_pinn.symbolic.expr.program import Function, Program
from symbolic_pinn.symbolic.features import bands
from symbolic_pinn.symbolic.features.covering import MANY_AXES, Cover
from symbolic_pinn.symbolic.features.found import APART, NARROW, Features, overlaps, shares, slabs
from symbolic_pinn.symbolic.features.leaves import sections
from symbolic_pinn.symbolic.features.switches import Switch, crossings, switches_of
from symbolic_pinn.symbolic.features.window import Window
from symbolic_pinn.symbolic.model import Context, Place, Table, UserFunction
from symbolic_pinn.symbolic.tables import known_functions

_SMALL = 1 / 3  # of the domain, for a set in several coordinates, which fewer points land on
_SPARSE = 1 / 32  # of the domain's volume: a smaller peak is narrow too, though none of its sides may be
_GRADING = 4.0  # a nested box is kept if it is this many times smaller than the one around it
_MOST_LEVELS = 8  # of a switch in several coordinates, such as the steps of a floor, that are each searched
_PROBES = {1: 2**14, 2: 2**8, 3: 2**5}  # points along each axis of a Python function, which has no bounds
_KEPT = 4096  # results, for the values that a fit has tried


def tests_of(place: Place) -> list[sympy.Basic]:
    """The `where` tests that decide which points a place selects."""
    return [*[place.where] * (place.where is not sympy.true), *(t for other in place.without for t in tests_of(other))]


def window_on(
    context: Context,
    place: Place,
    scalars: Mapping[sympy.Basic, float] | None = None,
    functions: Sequence[Function | None] | None = None,
) -> Window:
    """The domain's box, flat where the place pins it. A bare equation gets the unit box."""
    extent = np.array([np.nan_to_num(context.low, nan=0.0), np.nan_to_num(context.high, nan=1.0)])
    for axis, value in place.pinned:
        extent[:, axis] = value
    values = {**(scalars or {}), **{context.coordinates[axis].symbol: value for axis, value in place.pinned}}
    shape = context.shape
    if any(axis in context.space for axis, _ in place.pinned):
        shape = None
    elif shape is None and place.boundary and context.space:
        shape = Box(*extent[:, context.space])
    return Window(context, extent, values, functions or known_functions(context), shape, place.boundary)


class FeatureFinder:
    """The features of expressions on a place, and of the place's own tests. Parts that need a field are passed over.

    Each node's features are kept for the values of the unknowns in it, so a fit repeats only what has moved.
    """

    def __init__(self, context: Context, exprs: Sequence[sympy.Basic], place: Place | None = None) -> None:
        self.context, self.place = context, place or Place()
        self.exprs = [*exprs, *tests_of(self.place)]
        self._found: dict[tuple[object, ...], Features] = {}

    @cached_property
    def _nodes(self) -> list["_Node"]:
        nodes = [step.node for step in Program(self.exprs).steps if step.operands]
        divisors = [node.base for node in nodes if node.is_Pow and node.exp.is_number and node.exp < 0]
        below = {step.node for step in Program(divisors).steps}
        users: dict[sympy.Basic, list[sympy.Basic]] = {expr: [expr] for expr in self.exprs}
        for node in nodes:
            for part in [test for _, test in node.args] if node.is_Piecewise else node.args:
                users.setdefault(part, []).append(node)
        found = (
            _Node(
                node, bands.watched(node, node in below), switches_of(node, self.context.functions), users.get(node, [])
            )
            for node in nodes
        )
        return [each for each in found if each.function or each.switches or isinstance(each.node, Call | And | Or)]

    def moves_along(self, axis: int) -> bool:
        """Whether a switch or a peak may lie elsewhere in space at another value of a coordinate, such as time."""
        own = self.context.coordinates[axis].symbol
        space = {self.context.coordinates[other].symbol for other in self.context.space}
        levels = [switch.level for each in self._nodes for switch in each.switches]
        levels += [each.function.argument for each in self._nodes if each.function]
        moving = any(own in (symbols := facts(level).symbols) and symbols & space for level in levels)
        return moving or any(own in facts(test).symbols for test in tests_of(self.place))

    def __call__(
        self, scalars: Mapping[sympy.Basic, float] | None = None, functions: Sequence[Function | None] | None = None
    ) -> Features:
        """`scalars` hold the unknowns' values. `functions` evaluate `context.functions`; by default only tables do."""
        window, parts = window_on(self.context, self.place, scalars, functions), []
        if len(self._found) > _KEPT:
            self._found.clear()
        regions = range(len(self.context.regions))
        materials = [replace(window, values={**window.values, REGION: region}) for region in regions]
        for each in self._nodes:
            for own in materials if each.function and REGION in facts(each.node).symbols else [window]:
                key = (each.node, functions is None, *map(own.values.get, facts(each.node).symbols))
                if key not in self._found:
                    self._found[key] = _Search(own, each).run()
                parts.append(self._found[key])
        return _arranged(Features.joined(window.extent, parts))


def _arranged(found: Features) -> Features:
    """With boxes between cuts that are close together, as the two edges of a pulse are, and where boxes cross."""
    extent, boxes = found.extent, [found.boxes]
    if not len(found.boxes) and not any(map(len, found.breaks)):
        return found
    narrowed = shares(found.boxes, extent) < 1
    for axis in np.flatnonzero(extent[1] > extent[0]).tolist():
        alone = replace(found, boxes=found.boxes[narrowed[:, axis] & (narrowed.sum(axis=1) == 1)])
        if len(cuts := alone.cuts(axis)):
            boxes.append(slabs(extent, axis, np.append(extent[0, axis], cuts), np.append(cuts, extent[1, axis])))
    joined = np.concatenate(boxes)
    return replace(found, boxes=np.unique(np.concatenate([joined, overlaps(joined, extent)]), axis=0))


class _Node(NamedTuple):
    """A subexpression that may make a feature, and those that have it as an operand."""

    node: sympy.Basic
    function: bands.Watched | None
    switches: list[Switch]
    users: list[sympy.Basic]


class _Search:
    """Collects the features of one node."""

    def __init__(self, window: Window, subject: _Node) -> None:
        self.window, self.extent, self.subject = window, window.extent, subject
        self.breaks: list[tuple[int, np.ndarray]] = []
        self.knots: list[tuple[int, np.ndarray]] = []
        self.boxes: list[np.ndarray] = []
        self.complete = True

    def run(self) -> Features:
        node, function, switches, _ = self.subject
        if function:
            self._peaks(function)
        for switch in switches:
            self._switch(switch)
        axes = self.window.axes(node) or []
        if axes and isinstance(node, Call):
            self._call(node, axes)
        if len(axes) > 1 and isinstance(node, And | Or) and self._is_slanted(node):
            self._sides(node, [0.5])
        if axes and isinstance(node, Inside):
            self._leaves(node)
        if any(switch.order == 0 for switch in switches) and not isinstance(node, Call):
            self.breaks += [(axis, np.array([at])) for axis, at in self.window.patch_ends(node)]
        return Features.of(self.extent, self.breaks, self.knots, self.boxes, self.complete)

    def _is_slanted(self, test: sympy.Basic) -> bool:
        """Whether a compound test has an edge that is no break."""
        return any(len(self.window.axes(switch) or ()) > 1 for switch in facts(test).switches)

    def _switch(self, switch: Switch) -> None:
        window, level = self.window, switch.level
        axes = window.axes(level)
        soft = isinstance(switch.node, Call) and switch.order > 0
        if axes and len(axes) == 1:
            (self.knots if soft else self.breaks).append((axes[0], positions(window, switch, axes[0])))
        elif axes and not soft and not isinstance(switch.node, sympy.Eq | sympy.Ne):
            low, high = window.range(level, axes)
            few = switch.values is not None or high - low < _MOST_LEVELS
            if few and 0 < len(values := switch.between(low, high)) <= _MOST_LEVELS:
                for part in _alternatives(level):
                    self._sides(part, values)

    def _sides(self, level: sympy.Basic, values: Sequence[float] | np.ndarray) -> None:
        """The small parts into which some values of a level divide the domain."""
        for band in zip([-np.inf, *values], [*values, np.inf], strict=True):
            if self.window.axes(level) and not self._is_narrowed(above=band[1] == np.inf):
                found = self.window.band(level, *band)
                if self._size(found) < _SMALL:
                    self.boxes.append(found.boxes[shares(found.boxes, self.extent).min(axis=1) < _SMALL])
                self.complete &= found.complete

    def _is_narrowed(self, above: bool) -> bool:
        """Whether one side of a comparison counts only where it meets other tests, so that their search finds it."""
        node, _, _, users = self.subject
        kind = And if above == isinstance(node, sympy.Gt | sympy.Ge) else Or
        return node.is_Relational and all(isinstance(user, kind) and self.window.axes(user) for user in users)

    def _leaves(self, inside: Inside) -> None:
        """Each part of a shape is a feature of its own, however large the others are."""
        axes = [self.window.axes(operand) if operand.is_Symbol else None for operand in inside.operands]
        for leaf in inside.args[0].value.leaves if None not in axes else ():
            box = self.extent.copy()
            planes = [[]] * len(axes) if isinstance(leaf, Ellipse) else leaf.planes()
            for column, (axis,) in ((i, own) for i, own in enumerate(axes) if own):
                box[:, axis] = np.clip([end[column] for end in leaf.hull], *box[:, axis])
                self.breaks.append((axis, np.array(planes[column])))
            if 0 < shares(box[None], self.extent).min() < _SMALL:
                self.boxes.append(box[None])

    def _peaks(self, function: bands.Watched) -> None:
        window, argument = self.window, function.argument
        if function.profile == "exponential" and argument.is_Add:  # the terms with a field are another factor
            argument = sympy.Add(*[term for term in argument.args if window.axes(term) is not None])
        if not (axes := window.axes(argument)):
            return
        if len(axes) >= MANY_AXES and not any(bands.chains(function, *window.usual_range(argument, axes))):
            return
        low, high = window.range(argument, axes)
        singular = function.profile == "pole" and low <= 0 <= high
        if singular and not window.repeats(argument):
            return
        for chain in bands.chains(function, low, high):
            self._nested(argument, chain, singular)

    def _nested(self, argument: sympy.Expr, chain: list[bands.Band], singular: bool = False) -> None:
        """The boxes of nested bands, if the innermost is narrow. A singularity is no feature: its tails show it."""
        levels: list[Cover] = []
        for band in chain:
            found = self.window.band(argument, *band, levels[-1].boxes if levels else None)
            levels += [found] * bool(len(found.boxes))
            if not found.complete or not len(found.boxes):
                break
        self.complete &= singular or bool(levels) or not chain or found.complete
        if singular and levels and not levels[-1].complete:  # it may be a thin ridge, so its wider bands are kept
            levels.pop()
        if not levels or (singular and self._size(levels[-1]) < APART):
            return
        core = levels[-1]
        volumes = shares(core.boxes[~core.fringe], self.extent).prod(axis=1)
        if self._size(core) >= NARROW and volumes.min(initial=1.0) >= _SPARSE:
            return
        self.complete &= core.complete
        around, kept = _GRADING / 2, []  # so that the first box is at most half of the domain
        for level in levels:
            if (size := self._size(level)) * _GRADING <= around:
                kept.append(level.boxes[shares(level.boxes, self.extent).min(axis=1) < 1 / 2])
                around = size
        self.boxes += kept or [core.boxes]

    def _size(self, found: Cover) -> float:
        """The thinnest part of a set, as a share of the domain."""
        return float(shares(found.boxes[~found.fringe], self.extent).min(initial=1.0))

    def _call(self, call: Call, axes: list[int]) -> None:
        entry = self.window.context.functions[call.index]
        if isinstance(entry, Table):
            for slot, knots, values in sections(call, entry):
                rises = np.abs(np.diff(values, axis=0)).max(axis=1)
                self._rows(call.arguments[slot], bands.steep_stretches(knots, rises), entry.kind == "step")
        elif isinstance(entry, UserFunction) and len(axes) in _PROBES:
            grids = [np.linspace(self.extent[0, axis], self.extent[1, axis], _PROBES[len(axes)]) for axis in axes]
            values = self.window.at(call, axes, np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1))
            for column, (axis, grid) in enumerate(zip(axes, grids, strict=True)):
                rises = np.abs(np.diff(np.moveaxis(values, column, 0), axis=0)).reshape(len(grid) - 1, -1).max(axis=1)
                self.boxes.append(slabs(self.extent, axis, *bands.steep_stretches(grid, rises).T))

    def _rows(self, argument: sympy.Expr, stretches: np.ndarray, steps: bool) -> None:
        """The boxes in which a table's argument lies in some stretches. Along one axis, steps are breaks already."""
        axes = self.window.axes(argument) or []
        if len(axes) > 1:
            for start, stop in stretches:
                self._nested(argument, [(start, stop)])
        elif axes and len(stretches) and not steps:
            ends = positions(self.window, Switch(argument, argument, 1, stretches.ravel()), axes[0])
            ends = np.unique(np.append(ends, self.extent[:, axes[0]]))
            self.boxes.append(slabs(self.extent, axes[0], ends[:-1], ends[1:]))


def _alternatives(level: sympy.Expr) -> Iterator[sympy.Expr]:
    """The level, and the level with each argument in place of a `min` or a `max`, which may hide a small part."""
    yield level
    for extremum in (*find(level, sympy.Min), *find(level, sympy.Max)):
        yield from (level.xreplace({extremum: part}) for part in extremum.args)


def positions(window: Window, switch: Switch, axis: int) -> np.ndarray:
    """Where a switch that varies along one axis crosses: in closed form if its level is linear."""
    level, symbol, ends = switch.level, window.context.coordinates[axis].symbol, window.extent[:, axis]
    if not has(level, Call, Inside, sympy.Piecewise) and not facts(level).switches:
        slope = partial_derivative(level, symbol)
        if window.axes(slope) == [] and (rate := window.at(slope, [axis], np.zeros(1))):
            offset = window.at(level, [axis], np.zeros(1))
            return (switch.between(*np.sort(offset + rate * ends)) - offset) / rate
    return crossings(
        switch,
        lambda low, high: window.bounds(level, [axis], low[:, None], high[:, None]),
        lambda x: window.at(level, [axis], x[:, None]),
        ends.tolist(),
    )
