"""A column of text cells as numbers."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from symbolic_pinn.errors import DataError

MISSING = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "<na>", "nat", "-", "--", "---", "—", "–"})

_EXPONENT = r"(?:[eEdD][+-]?\d+)?"
_NUMERAL = re.compile(rf"[+-]?[.,]?\d[\d.,' ]*{_EXPONENT}")
_SPELLING = {
    mark: re.compile(rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}")
    for mark, group in (".,", ",.")
}
_PLAIN = str.maketrans("−–’dD", "--'ee")


@dataclass(frozen=True)
class Column:
    """Cells with the row that each came from."""

    origin: str
    title: str
    cells: Sequence[str]
    rows: Sequence[int]

    def error(self, index: int, cause: str, fix: str) -> DataError:
        shown = self.cells[index].strip()[:40]
        return DataError(f"{self.origin}, row {self.rows[index]}, column {self.title}: {shown!r} {cause}", fix=fix)


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING


def is_numeral(cell: str) -> bool:
    return bool(_NUMERAL.fullmatch(_plain(cell)))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that the cells prove. "1,234" proves neither."""
    return {marks for cell in cells if len(marks := _possible_marks(_plain(cell))) == 1}


def numbers(column: Column, file_marks: Collection[str] = ()) -> np.ndarray:
    """NaN stands for a missing reading. `file_marks` are the decimal marks that the rest of the file proves."""
    joined = "\n".join(column.cells)
    suspect = "," in joined or ("," in file_marks and "." in joined)
    mark = _decimal_mark(column, file_marks) if suspect else "."
    values = _quickly(column.cells, joined, mark)
    if values is None:
        values = np.array([_number(column, index, mark) for index in range(len(column.cells))])
    if np.isinf(values).any():
        raise column.error(int(np.isinf(values).argmax()), "is infinite", "correct it, or leave the cell empty")
    return values


def _plain(cell: str) -> str:
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip().translate(_PLAIN)


def _possible_marks(cell: str) -> str:
    return "".join(mark for mark, spelling in _SPELLING.items() if spelling.fullmatch(cell))


def _decimal_mark(column: Column, file_marks: Collection[str]) -> str:
    doubtful = None
    for index, cell in enumerate(column.cells):
        if "," in cell or "." in cell:
            marks = _possible_marks(_plain(cell))
            if len(marks) == 1:
                return marks
            if marks and doubtful is None:
                doubtful = index
    if doubtful is None:
        return "."
    if set(file_marks) == {","} and "," in column.cells[doubtful]:
        return ","
    if set(file_marks) == {"."}:
        return "."
    raise column.error(
        doubtful, "is ambiguous: its mark may be decimal or separate thousands", "save it with decimal points only"
    )


def _quickly(cells: Sequence[str], joined: str, mark: str) -> np.ndarray | None:
    """The values of a column of plain numbers and gaps; None for any other."""
    if "_" in joined or (mark == "," and "." in joined):  # float() accepts 1_000
        return None
    texts = (cell.replace(",", ".") for cell in cells) if mark == "," else cells
    try:
        return np.array([float(text or "nan") for text in texts])
    except ValueError:
        return None


def _number(column: Column, index: int, mark: str) -> float:
    if is_missing(column.cells[index]):
        return np.nan
    cell = _plain(column.cells[index])
    if _SPELLING[mark].fullmatch(cell):
        return float(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(",", "."))
    if _possible_marks(cell):
        raise column.error(index, f"does not use the decimal mark {mark!r} of its column", "use one mark throughout")
    raise column.error(index, "is not a number", "correct it, or leave the cell empty for a missing reading")
