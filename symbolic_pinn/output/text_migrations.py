"""Rewrites the problem text of a format-1 file, so that today's compiler gives it the meaning that it had."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

_QUOTED = re.compile(r'(["“])[^"”\n]*["”]|#[^\n]*')
_CONTINUED = re.compile(r"([-+−–*∗/·⋅∙×&^±<>=≤≥≠,:]|\b(and|or|if|else))\s*$")
_DATA = re.compile(r'\s*data[ \t]*["“]')


def split_plus_minus(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Outside `data` lines, `+-` was a plus and a minus."""
    source = header["source"]
    source["text"] = _split_signs(source["text"])
    constants = source["options"]["constants"]
    constants.update({name: _split_signs(text) for name, text in constants.items()})


def _split_signs(text: str) -> str:
    code = _code(text)
    for start, stop in reversed(list(_statements(code))):
        if not _DATA.match(code, start):
            for sign in reversed(list(re.compile(r"\+-").finditer(code, start, stop))):
                text = f"{text[: sign.start()]}+ -{text[sign.end() :]}"
    return text


def _code(text: str) -> str:
    """The text, character for character, with blanks for its comments and for what lies between its quotes."""
    blanked = _QUOTED.sub(lambda found: f'"{" " * (len(found[0]) - 2)}"' if found[1] else " " * len(found[0]), text)
    return re.sub("\r(?!\n)", "\n", blanked.replace("\ufeff", " "))


def _statements(code: str) -> Iterator[tuple[int, int]]:
    """Where each statement starts and stops."""
    start = depth = 0
    for mark in re.finditer(r"[][();\n]|\Z", code):
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
        if mark[0] in (";", "") or (mark[0] == "\n" and not depth and not _CONTINUED.search(code, start, mark.start())):
            yield start, mark.start()
            start = mark.end()
