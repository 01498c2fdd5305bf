"""The time zones that end timestamps, as offsets from UTC.

They are read here and not by pandas, whose parser reverses the sign in GMT+1 and whose versions differ on names.
"""

import re
import zoneinfo
from collections.abc import Sequence
from typing import Any

import numpy as np

from symbolic_pinn.data.cells import Column

_OFFSET = re.compile(r"(?:Z|UTC?|GMT)? ?(?:([+-])(\d{1,2})(?::?([0-5]\d))?)?(?: ?[(\[].*[)\]]| [A-Z]{2,5})?")
_ABBREVIATION = re.compile(r"[A-Z]{2,5}")
_SUMMER = {"GMT": "BST", "MEZ": "MESZ"}  # the names that follow neither EST, EDT nor CET, CEST
_HOUR = 3600
_FIX = "give every timestamp its offset, as in 2024-03-14 15:30:00+01:00"


def offsets(column: Column, zones: Sequence[str], local: Any) -> np.ndarray:
    """The seconds by which each of the pandas timestamps `local` is ahead of UTC, up to a constant."""
    names = list(dict.fromkeys(zones))
    if "" in names:
        if len(names) > 1:
            cause = "has no time zone, unlike those above it" if names[0] else "has a time zone, unlike those above it"
            raise column.error(zones.index("" if names[0] else names[1]), cause, _FIX)
        return np.zeros(len(zones))
    if all(map(_ABBREVIATION.fullmatch, names)) and (shifts := _one_zone(names)):
        return np.array([shifts[zone] for zone in zones], dtype=float)
    found, spelled = np.empty(len(zones)), np.array(zones)
    for name in names:
        rows = spelled == name
        found[rows] = _ahead(column, int(rows.argmax()), name, local[rows])
    if (doubtful := np.isnan(found) & local.notna().to_numpy()).any():
        raise column.error(int(doubtful.argmax()), "lies in an hour that the clocks skip or repeat", _FIX)
    return found


def _one_zone(names: Sequence[str]) -> dict[str, int]:
    """The shifts of one abbreviation, or of one and its summer time. Which zone it means does not matter then."""
    for winter in names:
        summer = _SUMMER.get(winter) or (winter[:-2] + "DT" if winter.endswith("ST") else winter[:-1] + "ST")
        if set(names) <= {winter, summer}:
            return {winter: 0, summer: _HOUR}
    return {}


def _ahead(column: Column, index: int, zone: str, local: Any) -> np.ndarray | float:
    if match := _OFFSET.fullmatch(zone.upper().replace("−", "-")):
        sign, hours, minutes = match.groups("0")
        return (-1 if sign == "-" else 1) * (_HOUR * int(hours) + 60 * int(minutes))
    if _ABBREVIATION.fullmatch(zone):
        raise column.error(index, "is among other time zones, and an abbreviation may stand for several", _FIX)
    if zone.strip("[]") not in zoneinfo.available_timezones():
        raise column.error(index, "is not a timestamp with a known time zone", _FIX)
    placed = local.dt.tz_localize(zoneinfo.ZoneInfo(zone.strip("[]")), ambiguous="NaT", nonexistent="NaT")
    return (local - placed.dt.tz_convert(None)).dt.total_seconds().to_numpy(float)
