"""Tables as piecewise polynomials, and as functions on arrays."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from symbolic_pinn.errors import Span
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic.expr.program import Function
from symbolic_pinn.symbolic.families.points import combination_of, groups
from symbolic_pinn.symbolic.grid_tables import grid_function
from symbolic_pinn.symbolic.model import Context, Coordinate, ListedTable, Table


@lru_cache(maxsize=64)
def pieces(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The knots, and a row of coefficients for each: from knot i on, the value is sum_k c[i, k]*(x - knots[i])^k.

    There are as many rows as knots. The last holds the final value and continues the last piece.
    """
    knots, values = table.knots, table.values
    if table.kind == "step" or len(knots) < 2:
        return knots, values[:, None]
    if table.kind == "linear" or len(knots) == 2:
        chords = np.diff(values) / np.diff(knots)
        return knots, np.column_stack([values, np.append(chords, chords[-1])])
    from scipy.interpolate import PchipInterpolator  # slow to import

    cubic = PchipInterpolator(knots, values)
    last = [values[-1], *(cubic(knots[-1], order) / math.factorial(order) for order in (1, 2, 3))]
    return knots, np.vstack([cubic.c[::-1].T, last])


def constant_table(name: str, value: float) -> Table:
    """A table of one row, which has that value everywhere."""
    return Table(name, np.zeros(1), np.array([value]), "step")


def listed_constants(name: str, listed: Sequence[Coordinate], numbers: Sequence[float], span: Span | None) -> Table:
    """A number for each combination of the listed values, in the order of `combinations`."""
    first, *further = (np.sort(c.values) for c in listed)
    values = np.reshape(numbers, [len(c.values) for c in listed])[np.ix_(*(np.argsort(c.values) for c in listed))]
    return Table(name, first, values, "step", span, tuple(further))


def _listed_function(table: ListedTable) -> Function:
    entries = list(table.entries.values())
    entry_function = cache(lambda index: table_function(entries[index]))

    def function(orders: Sequence[int], *arguments: Any) -> np.ndarray:
        points = np.stack(np.broadcast_arrays(*arguments), axis=-1)
        flat, free = points.reshape(-1, len(arguments)), [i for i in range(len(arguments)) if i not in table.listed]
        result = np.zeros(len(flat))
        if not any(orders[slot] for slot in table.listed):
            for index, rows in groups(combination_of(list(table.listed.values()), flat[:, list(table.listed)])):
                result[rows] = entry_function(index)([orders[slot] for slot in free], *flat[rows][:, free].T)
        return result.reshape(points.shape[:-1])

    return function


def table_function(table: Table) -> Function:
    """function(orders, x): the table or one of its derivatives.

    Beyond the rows it holds the end values, so that an iterate may stray there; the passes refuse a problem whose
    domain needs such values.
    """
    if isinstance(table, ListedTable):
        return _listed_function(table)
    if table.further_knots:
        return grid_function(table)
    if len(table.knots) == 1:
        value = table.values[0]
        return lambda orders, x: np.full(np.shape(x), 0.0 if orders[0] else value)[()]
    knots, coefficients = pieces(table)
    degree = coefficients.shape[1] - 1
    derived = [
        [coefficients[:, power] * math.perm(power, order) for power in range(degree, order - 1, -1)]
        for order in range(degree + 1)
    ]
    slack = ROUND_OFF * (knots[-1] - knots[0])

    def function(orders: Sequence[int], x: Any) -> np.ndarray:
        if orders[0] > degree:
            return np.zeros(np.shape(x))
        inside = np.minimum(np.maximum(x, knots[0]), knots[-1])
        index = knots.searchsorted(inside, side="right") - 1
        offset = inside - knots[index]
        leading, *rest = derived[orders[0]]
        result = leading[index]
        for column in rest:
            result = result * offset + column[index]
        return np.where(np.abs(x - inside) > slack, 0.0, result) if orders[0] else result

    return function


def known_functions(model: Context) -> list[Any]:
    """`Context.functions` as Program takes them, with None for those that are not tables."""
    return [table_function(entry) if isinstance(entry, Table) else None for entry in model.functions]
