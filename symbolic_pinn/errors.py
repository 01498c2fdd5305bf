"""Source spans, the error classes, and caret rendering."""

from dataclasses import dataclass

_SHOWN = 160  # characters of a long line that are echoed


@dataclass(frozen=True)
class Span:
    """A stretch of one source line. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    length: int
    text: str

    def render(self) -> str:
        start = max(0, self.column - 1 - _SHOWN // 2) if len(self.text) > _SHOWN else 0
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : start + _SHOWN])
        offset = self.column - 1 - start
        return f"    {shown}\n    {' ' * offset}{'^' * max(1, min(self.length, len(shown) - offset))}"


class Error(Exception):
    """A mistake in the user's input: its place, its cause and how to fix it."""

    def __init__(self, cause: str, span: Span | None = None, fix: str = "") -> None:
        super().__init__(cause, span, fix)
        self.cause, self.span, self.fix = cause, span, fix

    def __str__(self) -> str:
        span = self.span
        lines = [f"{span.file}:{span.line}:{span.column}: {self.cause}", span.render()] if span else [self.cause]
        return "\n".join([*lines, f"fix: {self.fix}"] if self.fix else lines)


class ParseError(Error):
    """The text is not in the language."""


class CompileError(Error):
    """The text parses but has no single meaning."""


class LimitError(Error):
    """The input is past a stated limit."""


class GeometryError(Error):
    """A shape is empty or malformed."""


class DataError(Error):
    """A table cannot be read, or lacks what the problem names."""


class IllPosedError(Error):
    """The equations and conditions do not fix one solution."""


class NonFiniteError(Error):
    """An expression is undefined or infinite where it is needed."""


class UsageError(Error):
    """An argument of a Python call or a command is wrong."""


class StorageError(Error):
    """A saved solution or an output folder cannot be used."""


class ConvergenceWarning(UserWarning):
    """The solver returned its best solution without meeting the tolerance."""
