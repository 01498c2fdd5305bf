"""Where a text table's header and rows are, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from symbolic_pinn.data.cells import is_missing, is_numeral
from symbolic_pinn.data.names import ColumnRequest
from symbolic_pinn.data.times import CLOCK, DATE, is_time
from symbolic_pinn.errors import DataError

HEAD = 1000  # lines within which the rows must start
COMMENT = re.compile(r"\s*(?:#(?![A-Z/0]+[!?]|N/A)|%|!|//|```)+")  # but not a spreadsheet's #N/A or #DIV/0!

_SEPARATORS = ["\t", ";", "|", ",", " ", ":"]
_SAMPLE = 20  # the last rows of the head, which are the surest to be readings
_KEPT = 200  # rows, enough to show the decimal mark


@dataclass(frozen=True)
class TableLayout:
    """`start` is the index of the first line of readings, and `sample` holds the first rows from there."""

    separator: str
    header: list[str]
    start: int
    narrowest: int
    widest: int
    sample: list[list[str]]
    units: list[str]  # a row of them below the header


def find_layout(origin: str, lines: Sequence[str], request: ColumnRequest, separator: str | None = None) -> TableLayout:
    content = {i: line for i, line in enumerate(lines) if line.strip() and not COMMENT.match(line)}
    separator = separator or _separator(list(content.values()))
    rows = {i: split(line, separator) for i, line in content.items()}
    numeric = [row for row in rows.values() if any(map(is_value, row))]
    if not numeric:
        where = f" in its first {HEAD} lines" if len(lines) >= HEAD else ""
        raise DataError(f"{origin} has no rows of numbers{where}", fix="check that the export finished")
    typical = numeric[-_SAMPLE:]
    width = Counter(map(len, reversed(typical))).most_common(1)[0][0]
    labelled = 2 * sum(_is_text(row[0]) for row in typical) > len(typical)
    first = _first_readings(rows, width, labelled)
    clocks = clocks_after_dates(typical[-1]) if separator == " " else []
    above, header = _header(lines, rows, first, separator, width, request)
    if clocks and len(header) < width:  # one name stands over both halves of a timestamp
        above, header = _header(lines, rows, first, separator, width - len(clocks), request)
        for index in clocks if header else ():
            header.insert(index - 1, "")
    start = next((i for i, row in rows.items() if i > above and not _is_units(row)), len(lines))
    sample = [row for i, row in rows.items() if i >= start]
    if not sample:
        raise DataError(f"{origin} has a header but no rows of numbers", fix="check that the export finished")
    named = max((i + 1 for i, cell in enumerate(header) if cell), default=0)
    by_name = bool(named and request.named)
    narrowest = named if by_name and separator == " " else min(named or width, width)
    units = next((row for i, row in rows.items() if above < i < start and any(row)), [])
    widest = len(header) if by_name else width
    return TableLayout(separator, header, start, narrowest, widest, sample[:_KEPT], units)


def split(line: str, separator: str) -> list[str]:
    line = strip_comment(line)
    row = next(csv.reader([spaced(line) if separator == " " else line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in row] or [""]


def spaced(line: str) -> str:
    """A line of a whitespace table, with spaces only, and AM or PM joined to its clock."""
    line = line.replace("\t", " ").strip()
    return re.sub(r"(?<=:\d\d) (?=[AP]M\b)", "", line) if "M" in line else line


def strip_comment(line: str) -> str:
    return line if '"' in line else re.sub(r"(?<=\d)\s+#(?![A-Z/0]+[!?]|N/A).*", "", line)


def clocks_after_dates(row: Sequence[str]) -> list[int]:
    """Loggers often put the date and the time of day in neighbouring columns."""
    return [i for i in range(1, len(row)) if CLOCK.fullmatch(row[i]) and DATE.fullmatch(row[i - 1])]


def is_value(cell: str) -> bool:
    return is_numeral(cell) or is_time(cell)


def _is_text(cell: str) -> bool:
    return not is_missing(cell) and not is_value(cell)


def _is_units(row: Sequence[str]) -> bool:
    """Whether a row below the header holds units or more titles. A row of NaN is readings, all missing."""
    blank = all(cell.casefold() in ("", "nan") for cell in row)
    return not any(row) or not (blank or any(is_value(cell) for cell in row))


def _first_readings(rows: dict[int, list[str]], width: int, labelled: bool) -> int:
    """Export details such as "Rate,100" hold numbers too, but after a word; a date alone is a title."""
    valued = {i: row for i, row in rows.items() if any(map(is_value, row)) and (len(row) > 1 or width == 1)}
    first = next((i for i, row in valued.items() if labelled or not _is_text(row[0])), min(valued, default=HEAD))
    above = [i for i in reversed(rows) if i < first]
    # Full rows between the header and the first sound one are damaged readings, which must not be skipped.
    damaged = list(takewhile(lambda i: len(valued.get(i, ())) == width and all(rows[i][1:2]), above))
    if damaged and all(len(rows[i]) < width or i in valued for i in above[len(damaged) :][:1]):
        top = rows[damaged[-1]]
        if re.match(r"(?!inf)[^\W\d]\D*$", top[0], re.IGNORECASE):  # a header such as "time,0.1,0.2"
            damaged.pop()
    return damaged[-1] if damaged else first


def _separator(lines: Sequence[str]) -> str:
    # Only the separators are to be judged, so padding is dropped and what is plainly one value becomes a digit.
    body = [_skeleton(line) for line in lines[-_SAMPLE:]]
    body = [line for line in body if re.search(r"(?<![^\W\d])0(?![^\W\d])", line)] or body
    if any(re.fullmatch(r"0( 0)+", line) for line in body[-3:]):  # so any tabs are mere white space
        body = [line.replace("\t", " ") for line in body]
    offered = [mark for mark in _SEPARATORS if 2 * sum(mark in line for line in body) > len(body)]
    if not offered:
        return ";"  # one column
    beside_values = [m for m in offered if m in "\t;|" and any(f"0{m}" in line or f"{m}0" in line for line in body)]
    if beside_values:  # commas and spaces then belong to the cells
        offered = beside_values
    elif offered[:2] == [",", " "] and all(re.fullmatch(r"0(,0)?( 0(,0)?)+", line) for line in body[-3:]):
        offered = [" "]  # decimal commas
    if len(offered) == 1:
        return offered[0]
    from clevercsv import Detector  # slower to import than most fits are to run

    sample = [line for line in body if offered[0] in line]
    dialect = Detector().detect("\n".join(sample), delimiters=offered)
    return dialect.delimiter if dialect and dialect.delimiter else offered[0]


def _skeleton(line: str) -> str:
    line = re.sub(r'"[^"]*"', "0", strip_comment(line)[:2000])
    line = re.sub(rf"(?:(?:{DATE.pattern})[ T]?)?\d+(?::\d\d)+(?: [AP]M)?", "0", line, flags=re.IGNORECASE)
    line = DATE.sub("0", line)
    line = re.sub(r"[-+−]?\.?\d[\d.]*(?:[eEdD][-+]?\d+)?", "0", line)
    return re.sub(r" *([\t;|,]) *", r"\1", re.sub(" +", " ", line)).strip(" ")


def _header(
    lines: Sequence[str], rows: dict[int, list[str]], first: int, separator: str, width: int, request: ColumnRequest
) -> tuple[int, list[str]]:
    """The index of the last line that is not readings, and the names of the columns."""
    # Text below rows of numbers is a header only if it has the wanted names: export details may look like readings.
    plain = [i for i, row in rows.items() if i <= first or not any(map(is_value, row))]
    comments = takewhile(lambda i: i not in rows, range(min(first, len(lines)) - 1, -1, -1))
    options = [(i, _titles(lines[i], separator, width)) for i in plain]
    for i in [i for i in comments if lines[i].strip()][:3]:
        if len(cells := _titles(COMMENT.sub("", lines[i], count=1), separator, width, loose=True)) == width:
            options.append((i, cells))

    def score(option: tuple[int, list[str]]) -> tuple[int, bool]:
        return sum(bool(request.candidates(name, option[1])) for name in request.named), len(option[1]) >= width

    best = max(options, key=score, default=None)
    if best and score(best)[0]:
        return best
    fullest = max((o for o in options if o[0] < first), key=lambda o: (sum(map(bool, o[1])), o[0]), default=None)
    return first - 1, fullest[1] if fullest and len(fullest[1]) >= width else []


def _titles(line: str, separator: str, width: int, loose: bool = False) -> list[str]:
    """A header's cells. Names hold spaces, and a comment need not use the separator of the rows."""
    cells = split(line, separator)
    if len(cells) == width or not (loose or separator == " "):
        return cells
    for pattern in (r"\s{2,}|\t", r"[,;]", r"\s+(?![\s(\[])"):
        if len(parts := re.split(pattern, line.strip())) == width:
            return [part.strip().strip('"') for part in parts]
    return cells
