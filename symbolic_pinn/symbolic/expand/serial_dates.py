"""Refuse a spreadsheet's serial dates where they would be read as times."""

from collections.abc import Mapping

import numpy as np
import sympy

from symbolic_pinn.errors import DataError
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.syntax import tree

_CENTURY = (36526, 73051)  # 2000-01-01 and 2100-01-01, in days from the spreadsheets' epoch
_EPOCH = np.datetime64("1899-12-30")
_DURATIONS = {"s", "sec", "secs", "seconds", "ms", "us", "µs", "min", "minutes", "h", "hours"}  # as headers state them
_FAR_BELOW = 0.5  # a time axis that starts below this share of the first reading was not written for serial dates


def refuse_serial_dates(scope: Scope, line: tree.Data, positions: Mapping[sympy.Symbol, np.ndarray]) -> None:
    """`positions` are the line's values of the coordinates. A saved problem opens as it was solved."""
    time = next((c for c in scope.coordinates if c.time and c.symbol in positions), None)
    if time is None or scope.sources.folder is None:
        return
    name, times = time.name, positions[time.symbol]
    node = next((binding.right for binding in line.bindings if binding.left.source == name), None)
    column, first, last = _bare_column(node, name), float(np.fmin.reduce(times)), np.fmax.reduce(times)
    dated = _CENTURY[0] <= first and last < _CENTURY[1] and time.low < _FAR_BELOW * first
    if dated and column and scope.sources.units.get((line.path, column), "").casefold() not in _DURATIONS:
        spelled = f'"{column}"' if isinstance(column, str) else f"column({column})"
        cause = (
            f"{spelled} in {line.path} looks like a spreadsheet's serial dates, which count days: {first:.12g} is "
            f"{_EPOCH + int(first)}, and {name} starts at {time.low:g}"
        )
        fix = (
            f"for seconds from the first reading, write `{name} = ({spelled} - {first!r})*86400`, or leave out *86400 "
            f"for days; to keep the numbers as they are, write `{name} = {spelled} + 0`"
        )
        raise DataError(cause, (node or line).span, fix)


def _bare_column(node: tree.Node | None, default: str) -> str | int | None:
    match node:
        case None:
            return default
        case tree.Text(value=name):
            return name
        case tree.Application(function=tree.Name(name="column"), arguments=(tree.Number(digits=digits),)):
            return int(float(digits))
    return None
