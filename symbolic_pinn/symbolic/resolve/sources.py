"""The columns that a problem reads, recorded so that it can be compiled again without its files."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symbolic_pinn.data import read_columns, read_units
from symbolic_pinn.errors import DataError

Columns = dict[str | int, np.ndarray]


class Sources:
    """`reads` is JSON data: for each request, the columns found and their keys in `arrays`; and under
    "zeros", which instant is 0 in each column of times.

    Without a `folder`, no file is opened.
    """

    def __init__(
        self,
        folder: Path | None,
        reads: Mapping[str, Any] | None = None,
        arrays: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.folder, self.reads, self.arrays = folder, dict(reads or {}), dict(arrays or {})
        self.replaced: dict[str, Any] = {}  # tables given from Python, by the path that they stand in for
        self.units: dict[tuple[str, str | int], str] = {}  # what the headers state, by path and column
        self.conversions: dict[tuple[str, str | int], tuple[float, float]] = {}  # the scale and offset to SI

    def columns(
        self, path: str, wanted: Sequence[str | int], optional: Sequence[str], names: Collection[str]
    ) -> Columns:
        request = json.dumps([path, wanted, optional])
        if request not in self.reads and self.folder is None:
            held = self._held(path)
            if all(column in held for column in wanted):
                return {column: held[column] for column in (*wanted, *optional) if column in held}
        if request not in self.reads:
            zeros: list[str] = []
            units: dict[str | int, str] = {}
            found = read_columns(self._source(path), wanted, optional, names, zeros, units=units)
            self.units |= {(path, column): unit for column, unit in units.items()}
            if zeros:
                self.reads["zeros"] = list(dict.fromkeys([*self.reads.get("zeros", []), *zeros]))
            self.reads[request] = [[key, self._keep(self._in_si(path, key, found[key]))] for key in found]
        return {column: self.arrays[key] for column, key in self.reads[request]}

    def _held(self, path: str) -> Columns:
        """Every column of this file that some request has read."""
        asked = {request: json.loads(request) for request in self.reads if request != "zeros"}
        requests = [
            request for request, (source, wanted, _) in asked.items() if source == path and isinstance(wanted, list)
        ]
        return {column: self.arrays[key] for request in requests for column, key in self.reads[request]}

    def words(self, path: str, column: str | int, names: Collection[str]) -> tuple[list[str], np.ndarray]:
        """A column's distinct texts, and the index of each row's among them, or NaN for an empty cell."""
        request = json.dumps([path, "words", column])
        if request not in self.reads:
            cells = read_columns(self._source(path), [column], (), names, words=[column])[column]
            distinct, index = np.unique(np.append(cells, ""), return_inverse=True)
            self.reads[request] = [distinct[1:].tolist(), self._keep(np.where(index > 0, index - 1, np.nan)[:-1])]
        return self.reads[request][0], self.arrays[self.reads[request][1]]

    def stated_units(self, path: str, columns: Sequence[str | int], names: Collection[str]) -> dict[str | int, str]:
        """What the header states as the unit of each of these columns that the file has."""
        requests = {column: json.dumps([path, "unit", column]) for column in columns}
        if new := [column for column in columns if requests[column] not in self.reads]:
            found = read_units(self._source(path), new, names) if self.folder else {}
            self.reads |= {requests[column]: found.get(column) for column in new}
        return {column: self.reads[request] for column, request in requests.items() if self.reads[request] is not None}

    def _in_si(self, path: str, column: str | int, values: np.ndarray) -> np.ndarray:
        """Rounded as the text's numbers are, so that a test such as `"T" >= 20[degC]` holds where it should."""
        scale, offset = self.conversions.get((path, column), (1, 0))
        return values if (scale, offset) == (1, 0) else np.array([f"{v:.15g}" for v in scale * values + offset], float)

    def _source(self, path: str) -> Any:
        if self.folder is None:
            raise DataError(f"the saved problem does not hold these columns of {path}", fix="compile it anew")
        source = self.replaced.get(path, self.folder / path)
        return Path(source) if isinstance(source, str | os.PathLike) else source

    def _keep(self, values: np.ndarray) -> str:
        key = f"column{len(self.arrays)}"
        self.arrays[key] = np.array(values, dtype=float)  # a copy, which the caller cannot change later
        return key

    def copy(self) -> "Sources":
        return Sources(self.folder, self.reads, self.arrays)
