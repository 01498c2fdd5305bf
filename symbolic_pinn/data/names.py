"""Which of a table's columns the problem names."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from symbolic_pinn.errors import DataError

Key = str | int

# "T (K)", "k (W/(m K))", "T [K]", "T / K", and COMSOL's "u @ t=1"
_BRACKETED = r"\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\]|(?<= )/ ([^@]*)"
_UNIT = re.compile(rf" *(?:(?:{_BRACKETED})(?: *@.*)?|@.*)$")
_LISTED = 12


@dataclass(frozen=True)
class ColumnRequest:
    """Columns by name or by number from 1. `names` are the problem's own, which case folding keeps apart."""

    wanted: Sequence[Key]
    optional: Sequence[str] = ()
    names: Collection[str] = ()
    zeros: list[str] = field(default_factory=list)  # filled in: which instant is 0 in each column of times
    words: Collection[Key] = ()  # those that are wanted as text
    units: dict[Key, str] = field(default_factory=dict)  # filled in: the unit that the file states for a column

    @property
    def named(self) -> list[str]:
        return [key for key in (*self.wanted, *self.optional) if isinstance(key, str)]

    def candidates(self, name: str, header: Sequence[str]) -> list[int]:
        """The columns that match best: as written, then without a unit, then the same two in any case."""
        if name in header:
            return [i for i, cell in enumerate(header) if cell == name]
        target = _tidy(name)
        others = {_tidy(other) for other in (*self.names, *self.named)} - {target}
        full = [_tidy(cell) for cell in header]
        bare = [_UNIT.sub("", cell) for cell in full]
        for fold in (str, str.casefold):
            for cells in (full, bare):
                found = [i for i, c in enumerate(cells) if fold(c) == fold(target) and c and c not in others]
                if found:
                    return found
        return []

    def locate(self, origin: str, header: Sequence[str], width: int, below: Sequence[str] = ()) -> dict[Key, int]:
        """The index of each column. Optional ones that are absent are left out. `below` is a row of units."""
        found: dict[Key, int] = {}
        for key in (*self.wanted, *self.optional):
            if isinstance(key, int):
                if not 1 <= key <= width:
                    raise DataError(f"{origin} has no column({key}): its columns are numbered from 1 to {width}")
                found[key] = key - 1
            elif len(matches := self.candidates(key, header)) > 1:
                listed = " and ".join(f'column({i + 1}) "{header[i]}"' for i in matches[:_LISTED])
                raise DataError(f'{origin} has several columns that could be "{key}": {listed}', fix="name one of them")
            elif matches:
                found[key] = matches[0]
            elif key in self.wanted:
                raise _absent(origin, key, header)
        for key, index in found.items():
            if unit := _stated_unit("".join(header[index : index + 1]), "".join(below[index : index + 1])):
                self.units[key] = unit
        return found


def _stated_unit(title: str, below: str) -> str:
    """What stands where a unit would, as in "T (K)", "T [K]" and "T / K", or else in the row below."""
    match = _UNIT.search(_tidy(title))
    return next(filter(None, match.groups()), "").strip() if match else re.sub(r"^[(\[](.*)[)\]]$", r"\1", below)


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").split())


def _absent(origin: str, name: str, header: Sequence[str]) -> DataError:
    cells = [cell for cell in header if cell]
    if not cells:
        return DataError(
            f'{origin} has no column "{name}": no header names its columns', fix="pick them by number, as column(1)"
        )
    listed = ", ".join(repr(cell[:60]) for cell in cells[:_LISTED]) + (", …" if len(cells) > _LISTED else "")
    close = _closest(name, cells)
    return DataError(
        f'{origin} has no column "{name}"; its columns are {listed}',
        fix=f"did you mean {close!r}?" if close else 'name one of them in the data line, as in t = "Time"',
    )


def _closest(name: str, cells: Sequence[str]) -> str | None:
    """The header that is spelt most alike, whatever its case and unit, or else one that abbreviates the name."""
    bare = {_UNIT.sub("", _tidy(cell)).casefold()[:60]: cell for cell in cells}
    target = name.casefold()[:60]
    close = difflib.get_close_matches(target, list(bare), n=1)
    close += [cell for cell in bare if _abbreviates(cell, target) or _abbreviates(target, cell)]
    return bare[close[0]] if close else None


def _abbreviates(short: str, long: str) -> bool:
    letters = iter(long)
    return len(short) > 1 and long.startswith(short[0]) and all(letter in letters for letter in short)
