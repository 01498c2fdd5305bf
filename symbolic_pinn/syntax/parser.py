"""Text to a frozen tree."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from symbolic_pinn import limits
from symbolic_pinn.errors import LimitError, Span
from symbolic_pinn.syntax import mistakes
from symbolic_pinn.syntax.builder import Builder
from symbolic_pinn.syntax.tree import Node

_CONTINUING = {"PLUS", "MINUS", "TIMES", "SLASH", "DOT", "CROSS", "AMPERSAND", "_POWER", "_PLUS_MINUS", "RELATION"}
_CONTINUING |= {"EQUAL", "COMMA", "COLON", "AND", "OR", "_IF", "_ELSE"}


class _Statements(PostLex):
    """Drops the line ends that fall inside a statement."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth, continuing, plus_end = 0, False, None
        for token in stream:
            if token.type == "_NEWLINE" and token == "\n" and (depth > 0 or continuing):
                continue
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            continuing = token.type in _CONTINUING
            # Where no noise may follow, the lexer reads `+-` as two signs.
            yield token.update("_PLUS_MINUS", "+-") if token == "-" and token.start_pos == plus_end else token
            plus_end = token.end_pos if token == "+" else None


@cache
def build_parser(**options: Any) -> Lark:
    """The LALR tables take longer to build than most problems to solve, so they are kept beside the bytecode."""
    folder = Path(str(resources.files("symbolic_pinn.grammar")))
    with suppress(OSError):
        (folder / "__pycache__").mkdir(exist_ok=True)
    return Lark(
        (folder / "pde.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["file", "formula"],
        postlex=_Statements(),
        propagate_positions=True,
        cache=not options and str(folder / "__pycache__" / "pde.tables"),
        **options,
    )


def parse(text: str, file: str = "<text>") -> tuple[Node, ...]:
    """The statements of a problem, with one for each name that a `field` or `unknown` line declares."""
    parsed, builder = _parse(text, file, "file")
    return tuple(statement for line in parsed.children for statement in builder.build(line))


def parse_expression(text: str, file: str = "<expression>") -> Node:
    """One expression, as `evaluate` and `constants=` take it."""
    parsed, builder = _parse(text.strip(), file, "formula")
    return builder.build(parsed)


def _parse(text: str, file: str, start: str) -> tuple[Tree, Builder]:
    limits.enforce(len(text), limits.CHARACTERS, f"{file} has too many characters", "keep readings in a data file")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    builder = Builder(text, file)
    parser = build_parser().parse_interactive(text, start=start)
    seen: list[Token] = []
    opened: list[Token] = []
    try:
        for token in parser.iter_parse():
            _count(token, seen, opened, builder)
        return parser.feed_eof(), builder
    except UnexpectedToken as error:
        if seen and seen[-1] is error.token:
            seen.pop()
        raise mistakes.unexpected_token(error.token, seen, builder.span) from None
    except UnexpectedCharacters as error:
        span = Span(file, error.line, error.column, 1, text.split("\n")[error.line - 1])
        raise mistakes.unexpected_character(error.char, span) from None


def _count(token: Token, seen: list[Token], opened: list[Token], builder: Builder) -> None:
    seen.append(token)
    mistakes.track_brackets(token, opened)
    for count, limit, what, fix in (
        (len(seen), limits.TOKENS, "the text has too many tokens", "keep readings in a data file"),
        (len(opened), limits.NESTING, "brackets are nested too deeply", "name the parts in definitions"),
        (len(token) * (token.type != "STRING"), limits.NAME, "this has too many characters", "shorten it"),
    ):
        if count > limit:
            raise LimitError(f"{what}: the limit is {limit:,}", builder.span(token), fix)
