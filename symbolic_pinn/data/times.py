"""A column of timestamps as seconds from the earliest, and one of durations as seconds."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from symbolic_pinn.data import zones
from symbolic_pinn.data.cells import Column, is_missing

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1(?:\d{{4}}|\d{{1,2}})(?!\d)|\d{{8}}T"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d{{1,2}}[- /]?{_MONTH}[- /,]*\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}})"
    rf"|[a-z]{{3}} {_MONTH} +\d{{1,2}}(?= \d\d:.* \d{{4}}$)",  # as `date` prints it, with the year last
    re.IGNORECASE,
)
CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?([AP])M)?", re.IGNORECASE)

# After a date: its time of day, a time zone, and the year where that comes last.
_REST = re.compile(r"(?:(?:[, T:_]*| at | - )(\d[\d:.,]*(?: ?[AaPp]\.?[Mm]\b\.?)?))? *(.*?) ?((?<= )\d{4})?")

_HOUR = 3600
_ISO = "write timestamps as 2024-03-14 15:30:00"


def is_time(cell: str) -> bool:
    return bool(DATE.match(cell.strip()) or CLOCK.fullmatch(cell.strip()))


def seconds(column: Column, zeros: list[str]) -> np.ndarray:
    """NaN stands for a missing timestamp. A sentence on which instant became 0 is added to `zeros`."""
    present = [index for index, cell in enumerate(column.cells) if not is_missing(cell)]
    cells, rows = [column.cells[i].strip() for i in present], [column.rows[i] for i in present]
    filled = Column(column.origin, column.title, cells, rows)
    values = np.full(len(column.cells), np.nan)
    dated = DATE.match(cells[0])
    values[present] = found = _dated(filled) if dated else _clocked(filled)
    first, offset = cells[int(found.argmin())], float(found.min())
    if dated:
        zeros.append(zero_at(column.origin, column.title, first))
    elif first[-1] not in "mM" and (offset < _HOUR or found.max() >= 24 * _HOUR):
        if offset:
            meaning = f"is read as a stopwatch, so {first} is {offset:.10g} s; to count from that row, subtract it"
            zeros.append(f"{column.origin}, column {column.title} {meaning}")
    else:
        zeros.append(f"{zero_at(column.origin, column.title, first)}; if it is a stopwatch, add {offset:.10g}")
        values -= offset
    return values


def zero_at(origin: str, title: str, instant: object) -> str:
    return f"{origin}, column {title} is read as seconds, with 0 at {instant}"


def _clocked(column: Column) -> np.ndarray:
    values = np.empty(len(column.cells))
    for index, cell in enumerate(column.cells):
        if not (match := CLOCK.fullmatch(cell)):
            raise column.error(index, "is not a time like those above it", "write times as 15:30:00")
        hour, minute, second, half = match.groups()
        if not second and not half:
            raise column.error(index, "may be hours:minutes or minutes:seconds", "write times as 15:30:00")
        hours = float(hour) % 12 + 12 * (half in "pP") if half else float(hour)
        values[index] = _HOUR * hours + 60 * int(minute) + float((second or "0").replace(",", "."))
    if (back := np.diff(values) < 0).any():
        raise column.error(int(back.argmax()) + 1, "is earlier than the row above, and no date says which day", _ISO)
    return values


def _dated(column: Column) -> np.ndarray:
    local, named = zip(*map(_without_zone, column.cells), strict=True)
    readings = []
    for form in _formats(column.cells[0]):
        stamps = _parsed(local, form)
        elapsed = (stamps - stamps.min()).dt.total_seconds().to_numpy(float)
        if not np.isnan(elapsed).any():
            elapsed = elapsed - zones.offsets(column, named, stamps)
            elapsed -= elapsed.min()
        readings.append(elapsed)
    whole = [values for values in readings if not np.isnan(values).any()]
    if not whole:
        index = max((int(np.isnan(values).argmax()) for values in readings), default=0)
        raise column.error(index, "is not a timestamp" + (" like those above it" if index else ""), _ISO)
    for other in whole[1:]:
        if (differs := other != whole[0]).any():
            raise column.error(int(differs.argmax()), "is ambiguous: the day or the month may come first", _ISO)
    return whole[0]


def _formats(first: str) -> list[str]:
    """Every order of day, month and year that the first timestamp's spelling allows."""
    if re.match(r"\d{4}-\d\d-|\d{8}T", first):
        return ["ISO8601"]
    numeric = re.match(r"(\d+)([-/.])\d+\2(\d+)(,? *T?)", first)
    if not numeric:
        return ["mixed"]  # the month is named
    head, mark, tail, _ = numeric.groups()
    year = "Y" if len(tail) == 4 else "y"
    orders = ["Ymd"] if len(head) == 4 else [f"dm{year}"] if mark == "." else [f"dm{year}", f"md{year}"]
    if len(head) == len(tail) == 2 and mark == "-":
        orders.append("ymd")
    return [mark.join(f"%{part}" for part in order) for order in orders]


def _without_zone(cell: str) -> tuple[str, str]:
    """A timestamp's local time, and its zone. Both are empty for what has no date: pandas reads "now" too."""
    if not (date := DATE.match(cell)) or not (rest := _REST.fullmatch(cell, date.end())):
        return "", ""
    clock, zone, year = rest.groups("")
    gap = "" if date[0].endswith("T") else " "  # 20240314T153000
    return f"{date[0]}{gap}{clock} {year}".strip(), zone


def _parsed(local: Sequence[str], form: str) -> Any:
    """A pandas series, with NaT for what does not have the form."""
    import pandas as pd

    cells: Any = pd.Series(local, dtype=object)
    if "," in local[0]:
        cells = cells.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    if "%" in form:  # only the date's order is in doubt, so put it into ISO order and leave the clock as it is
        parts = cells.str.extract(r"^([\d./-]+)[,T ]*(.*)$")
        days = pd.to_datetime(parts[0], format=form, errors="coerce").dt.strftime("%Y-%m-%d ")
        cells, form = (days + parts[1]).str.strip(), "mixed" if local[0][-1] in "mM." else "ISO8601"
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(cells, format=form, errors="coerce")
