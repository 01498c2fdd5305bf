"""Progress as one line of text, for terminals, notebooks and logs."""

import math
import sys
from typing import TextIO

from symbolic_pinn.solver.result import Record

_SHOWN_UNKNOWNS = 3


def describe(record: Record) -> str:
    parts = [record.stage]
    if math.isfinite(record.error):
        parts.append(f"error {record.error:.1e}")
    elif record.losses:
        parts.append(f"loss {sum(record.losses.values()):.1e}")
    parts += [f"{name} = {value:.5g}" for name, value in list(record.unknowns.items())[:_SHOWN_UNKNOWNS]]
    return ", ".join(parts)


def watched() -> bool:
    """Whether standard error is a terminal or a notebook cell, where a line can be redrawn."""
    return sys.stderr is not None and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))


class ProgressLine:
    """Shows the latest record, from `delay` seconds on. Where nobody watches, it adds a line now and then."""

    def __init__(self, stream: TextIO, redraw: bool, delay: float = 0.0) -> None:
        self._stream, self._redraw, self._due, self._width = stream, redraw, delay, 0

    def __call__(self, record: Record) -> None:
        if record.seconds < self._due:
            return
        self._due = record.seconds + (0.2 if self._redraw else max(2.0, record.seconds / 10))
        line = f"{record.seconds:6.1f} s  {describe(record)}"
        if self._redraw:
            self._width = 79  # a wrapped line could not be redrawn
            self._write(f"\r{line:{self._width}.{self._width}}")
        else:
            self._write(line + "\n")

    def close(self) -> None:
        if self._width:
            self._write(f"\r{'':{self._width}}\r")

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
