"""Bounds of what is no operation: tables, functions that are not known, and `inside(shape)`."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from symbolic_pinn.geometry import Box, Shape
from symbolic_pinn.geometry.shape import Composed, Difference, Union
from symbolic_pinn.geometry.surfaces import Quadric, Surface
from symbolic_pinn.symbolic import tables
from symbolic_pinn.symbolic.expr import intervals
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.intervals import UNBOUNDED, Interval
from symbolic_pinn.symbolic.model import ListedTable, Table, UnknownFunction


def call_bounds(entry: Any, orders: Sequence[int], arguments: Sequence[Interval]) -> Interval:
    """Of an entry of `Context.functions`. Only its declared bounds are known of a function that is no table."""
    if isinstance(entry, Table) and all(x.low is x.high for x in arguments):
        value = tables.table_function(entry)(orders, *(x.low for x in arguments))
        return Interval(value, value)
    if isinstance(entry, Table) and len(arguments) == 1 and len(entry.knots) > 1 and not isinstance(entry, ListedTable):
        return _table_range(entry, orders[0])(arguments[0])
    if isinstance(entry, Table) and not any(orders) and (entry.kind != "cubic" or len(_columns(entry)[0].grid) == 1):
        values = np.concatenate([each.values.ravel() for each in _columns(entry)])
        return Interval(values.min(), values.max())
    if isinstance(entry, UnknownFunction) and not any(orders):
        return Interval(np.float64(entry.low), np.float64(entry.high))
    return UNBOUNDED


def _columns(table: Table) -> list[Table]:
    return list(table.entries.values()) if isinstance(table, ListedTable) else [table]


def sections(call: Call, table: Table) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each argument along which a table has rows: its slot, the knots, and the (knots, lines) values."""
    slots = [slot for slot in range(len(call.arguments)) if slot not in getattr(table, "listed", ())]
    for each in _columns(table):
        for axis, (slot, knots) in enumerate(zip(slots, each.grid, strict=False)):
            if len(knots) > 1:
                yield slot, knots, np.moveaxis(each.values, axis, 0).reshape(len(knots), -1)


class _TableRange:
    """The extremes of a table's derivative over any interval, from a segment tree of its critical values."""

    def __init__(self, table: Table, order: int) -> None:
        function, (knots, coefficients) = tables.table_function(table), tables.pieces(table)
        self._function = lambda x: function([order], x)
        critical = [knots, np.nextafter(knots, -np.inf)] if order else [knots]  # each piece is monotone
        if order == 1 and coefficients.shape[1] == 4:
            turns = knots - coefficients[:, 2] / (3 * coefficients[:, 3])
            critical.append(turns[np.isfinite(turns)])
        self._positions = np.sort(np.concatenate(critical))
        values = self._function(self._positions)
        self._levels = [np.stack([values, -values])]  # the least values, and minus the greatest
        while (count := (level := self._levels[-1]).shape[1]) > 1:
            self._levels.append(np.minimum(level[:, : count - 1 : 2], level[:, 1::2]))

    def __call__(self, x: Interval) -> Interval:
        low, high = np.broadcast_arrays(*x)
        ends = intervals.hull(self._function(low), self._function(high))
        least = np.stack([ends.low, -ends.high])
        first, last = self._positions.searchsorted(low), self._positions.searchsorted(high, side="right")
        for level in self._levels:
            if not (open_ := first < last).any():
                break
            for index in (first, last - 1):
                least = np.where(open_, np.minimum(least, level.take(index, axis=1, mode="clip")), least)
            first, last = (first + 1) // 2, last // 2
        return Interval(least[0], -least[1])


_table_range = lru_cache(maxsize=32)(_TableRange)


def shape_bounds(shape: Shape, low: np.ndarray, high: np.ndarray) -> Interval:
    """Whether each of the (N, dimension) boxes is surely inside the shape, and whether it may reach it."""
    if isinstance(shape, Box):
        start, stop = shape.hull
        return Interval(((low > start) & (high < stop)).all(axis=1), ((low <= stop) & (high >= start)).all(axis=1))
    if isinstance(shape, Composed):
        parts = [shape_bounds(part, low, high) for part in shape.parts]
        if isinstance(shape, Difference):
            parts[1] = intervals.negation(parts[1])
        join = np.logical_or if isinstance(shape, Union) else np.logical_and
        return Interval(*(reduce(join, ends) for ends in zip(*parts, strict=True)))
    cut = reduce(np.logical_or, (_may_cut(surface, low, high) for surface in shape.surfaces))
    inside = shape.level((low + high) / 2) < 0
    return Interval(inside & ~cut, inside | cut)


def _may_cut(surface: Surface, low: np.ndarray, high: np.ndarray) -> Any:
    near = ((low <= surface.high) & (high >= surface.low)).all(axis=1)
    if not isinstance(surface, Quadric) or not near.any():
        return near
    offsets = [*map(Interval, (low - surface.origin).T, (high - surface.origin).T), Interval(1.0, 1.0)]
    least = most = 0.0
    for i, j in np.argwhere(surface.matrix):
        factors = [intervals.absolute(offsets[i])] * 2 if i == j else [offsets[i], offsets[j]]
        term = intervals.product(Interval(*[surface.matrix[i, j]] * 2), *factors)
        least, most = least + term.low, most + term.high
    return near & (least <= 0) & (most >= 0)
