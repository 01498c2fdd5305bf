"""Which of a table's columns the problem names."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from symbolic_pinn.errors import DataError

Key = str | int

_UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\]|@.*)$")  # "T (K)", "T [K]", and COMSOL's "u @ t=1"
_LISTED = 12


@dataclass(frozen=True)
class Request:
    """Columns by name or by number from 1. `names` are the problem's own, which case folding keeps apart."""

    wanted: Sequence[Key]
    optional: Sequence[str] = ()
    names: Collection[str] = ()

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

    def locate(self, origin: str, header: Sequence[str], width: int) -> dict[Key, int]:
        """The index of each column. Optional ones that are absent are left out."""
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
        return found


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").split())


def _absent(origin: str, name: str, header: Sequence[str]) -> DataError:
    cells = [cell for cell in header if cell]
    if not cells:
        return DataError(
            f'{origin} has no column "{name}": no header names its columns', fix="pick them by number, as column(1)"
        )
    listed = ", ".join(repr(cell[:60]) for cell in cells[:_LISTED]) + (", …" if len(cells) > _LISTED else "")
    close = difflib.get_close_matches(name, cells, n=1)
    return DataError(
        f'{origin} has no column "{name}"; its columns are {listed}',
        fix=f"did you mean {close[0]!r}?" if close else 'name the column in the data line, as in t = "Time"',
    )
