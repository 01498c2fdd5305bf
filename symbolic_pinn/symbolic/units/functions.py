"""The measures of the built-in functions. Any that is not listed takes pure numbers, and gives one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from symbolic_pinn.symbolic.resolve.vocabulary import SHAPES
from symbolic_pinn.symbolic.units.dimensions import PURE, Dimension
from symbolic_pinn.symbolic.units.measures import ANYTHING, Measure, derived, each
from symbolic_pinn.symbolic.units.state import UnitState
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node

_KEEPING = ("re", "im", "conj", "transpose", "sym")
_POWERS = {"abs": 1.0, "norm": 1.0, "trace": 1.0, "sqrt": 0.5, "delta": -1.0, "sign": 0.0, "heaviside": 0.0}
_ORDERS = {"grad": 1, "div": 1, "curl": 1, "dn": 1, "laplace": 2, "Δ": 2}
_TABLE_KINDS = ("cubic", "linear", "step", "impulse")


class MeasureReader(Protocol):
    """What the rules here need of `expressions.DimensionAnalysis`."""

    @property
    def state(self) -> UnitState: ...

    @property
    def bound(self) -> Mapping[str, Measure]: ...

    def __call__(self, node: Node) -> Measure: ...

    def scalar(self, node: Node) -> Measure: ...

    def pure(self, node: Node, what: str) -> Measure: ...

    def place(self, node: tree.PlaceClause | None) -> None: ...

    def derivative(self, value: Measure, by: Sequence[str], order: float = 1.0) -> Measure: ...

    def within(self, **changes: object) -> "MeasureReader": ...


def builtin(read: MeasureReader, name: str, node: tree.Application) -> Measure:
    algebra, arguments = read.state.algebra, node.arguments
    if name in _KEEPING:
        return read(arguments[0])
    if name in _POWERS:
        value = algebra.power(read.scalar(arguments[0]), _POWERS[name])
        return value if name == "sqrt" else derived(value.dimension, name, [value, read(arguments[0])])
    if name in _ORDERS:
        value = read(arguments[0])
        return read.state.over_space(
            algebra.scalar(value, node) if name in ("div", "curl") else value, _ORDERS[name], node
        )
    if name in ("dot", "cross", "outer"):
        return algebra.product([read.scalar(argument) for argument in arguments], [1, 1], arguments)
    if name in ("min", "max", "mod", "atan2"):
        value = algebra.either([read(argument) for argument in arguments], arguments)
        return derived(PURE, name, [value]) if name == "atan2" else value
    if name in SHAPES:
        return _shape(read, node)
    if name in ("integral", "mean"):
        return _integral(read, node, name == "mean")
    if name in ("diff", "table"):
        return (_diff if name == "diff" else _table)(read, node)
    return derived(PURE, name, [read.pure(argument, f"the argument of `{name}`") for argument in arguments])


def _shape(read: MeasureReader, node: tree.Application) -> Measure:
    points = [read(argument) for argument in node.arguments]
    names = read.state.spanned(len(points[0].items) or 1)
    for point, argument in zip(points, node.arguments, strict=True):
        nodes = argument.items if isinstance(argument, tree.Vector) else [argument] * len(names)
        for name, item, written in zip(names, point.items or [point] * len(names), nodes, strict=False):
            read.state.equate(name, item, written)
    return ANYTHING


def _integral(read: MeasureReader, node: tree.Application, mean: bool) -> Measure:
    state, (body,) = read.state, node.arguments
    if isinstance(body, tree.Ranged):
        name, ends = body.variable.name, [body.low, body.high]
        limit = state.algebra.either([read.scalar(end) for end in ends], ends)
        own = name in state.names.coordinates and name not in read.bound
        variable = state.variable(name if own else f"{name} at {body.span.line}:{body.span.column}")
        if limit.dimension is None or own:  # with limits such as 0 and inf, only its use tells
            state.algebra.same(variable, limit, body.variable, body.high)
        else:
            variable = replace(variable, dimension=limit.dimension)
        value = read.within(bound={**read.bound, name: variable})(body.body)
        extent, axes = variable.dimension or PURE, value.axes - {name} | limit.axes
    else:
        read.place(node.place)
        value, extent = read(body), state.extent(node.place)
        axes = value.axes.difference(state.space)
    if not mean:
        value = each(lambda part: derived(_times(part.dimension, extent), "integral", [part]), value)
    return replace(value, axes=axes)


def _times(dimension: Dimension | None, factor: Dimension) -> Dimension | None:
    return None if dimension is None else dimension * factor


def _diff(read: MeasureReader, node: tree.Application) -> Measure:
    value, by = read(node.arguments[0]), ""
    for argument in node.arguments[1:]:
        named = read(argument).axes if argument.source in read.bound else {argument.source}
        if len(named) == 1 and named <= {*read.state.names.coordinates}:
            (by,) = named
            value = read.derivative(value, [by])
        elif by:
            value = read.derivative(value, [by], read.pure(argument, "an order").sample - 1)
    return value


def _table(read: MeasureReader, node: tree.Application) -> Measure:
    state, (path, *sides) = read.state, node.arguments
    kind = sides.pop().source if sides[-1].source in _TABLE_KINDS else ""
    if not isinstance(path, tree.Text) or len(sides) != len(read.bound) + 1:
        return ANYTHING
    state.columns.look_at(path.value, [*sides, *filter(None, [node.place])])
    rows = read.within(bound={}, path=path.value)
    rows.place(node.place)
    value = state.algebra.judge(rows(sides[-1]), sides[-1])
    for (name, argument), side in zip(read.bound.items(), sides, strict=False):
        state.algebra.equal(argument, rows(side), f"`{name}`", side)
        if kind == "impulse" and name not in state.names.parameters:
            value = replace(value, dimension=_times(value.dimension, (rows(side).dimension or PURE) ** -1))
    return replace(value, axes=derived(None, "table", list(read.bound.values())).axes)
