"""Rewrites the problem text of a format-1 file, so that today's compiler gives it the meaning that it had."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from symbolic_pinn import compiler
from symbolic_pinn.errors import Span
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.checks import misreadings
from symbolic_pinn.symbolic.model import Model, Place, Source
from symbolic_pinn.syntax import lacking

_QUOTED = re.compile(r'(["“])[^"”\n]*["”]|#[^\n]*')
_CONTINUED = re.compile(r"([-+−–*∗/·⋅∙×&^±<>=≤≥≠,:]|\b(and|or|if|else))\s*$")
_DATA = re.compile(r'\s*data[ \t]*["“]')


def split_plus_minus(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Outside `data` lines, `+-` was a plus and a minus."""
    source = header["source"]
    source["text"] = _split_signs(source["text"])
    constants = source["options"]["constants"]
    constants.update({name: _split_signs(text) for name, text in constants.items()})


def spell_out(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Says in so many words what is now refused as a likely slip, and what was imposed at a centre or on an axis."""
    source = header["source"]
    text = source["text"].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    read = {name.removeprefix("source/"): array for name, array in arrays.items() if name.startswith("source/")}
    stand_ins = dict.fromkeys(source["options"]["functions"], abs)  # compiling calls none
    model = compiler.recompile(Source(text, source["file"], source["options"], read), stand_ins)
    added = [*_declarations(model), *(_centre_conditions(model) if header["network"] == "cells" else ())]
    for _, choice in reversed(list(misreadings.bare_choices(model))):
        start, stop = _extent(model.source.text, choice.span, until=r"(?<![<>=!])=(?!=)|\bwhere\b")
        text = f"{text[:start]}({text[start:stop]}){text[stop:]}"
    if added or text != model.source.text:
        source["text"] = "\n".join([text, *added])


def _declarations(model: Model) -> Iterator[str]:
    """All inferred unknowns are declared if one must be, so that they keep their order."""
    inferred = [unknown.name for unknown in model.unknowns if unknown.inferred]
    if any(misreadings.slips(model)) or lacking.NAMES.keys() & inferred:
        yield from (f"unknown {name}" for name in inferred)
    for index, coordinate in enumerate(misreadings.idle_coordinates(model)):
        yield f"differentiated{index} = ∂{coordinate.name}/∂{coordinate.name}"


def _centre_conditions(model: Model) -> Iterator[str]:
    """The spectral solver imposed a condition on the whole boundary at the centre, on the axis and at the poles too."""
    text = model.source.text
    faces = [
        (c.name, at)
        for axis, at in places.seams(model)
        if not (c := model.coordinates[axis]).periodic and at in (c.low, c.high)
    ]
    whole = (term for term in model.conditions if term.place == Place(term.place.pinned, True, text=term.place.text))
    for span in dict.fromkeys(term.span for term in whole if term.span):
        start, stop = _extent(text, span)
        if word := re.compile(r"\b(boundary|elsewhere)\b").search(_code(text), start, stop):
            before = text[start : word.start()] + "at " * (word[0] == "elsewhere")
            yield from (f"{before}{name} = {at!r}{text[word.end() : stop]}" for name, at in faces)


def _extent(text: str, span: Span, until: str = "") -> tuple[int, int]:
    """From the start of a span to the end of its statement, or to a pattern outside brackets."""
    code, start = _code(text), sum(len(line) + 1 for line in text.split("\n")[: span.line - 1]) + span.column - 1
    stop = next(stop for _, stop in _statements(code) if stop > start)
    for mark in re.compile(until).finditer(code, start, stop) if until else ():
        if code.count("(", start, mark.start()) == code.count(")", start, mark.start()):
            stop = min(stop, mark.start())
    return start, start + len(code[start:stop].rstrip())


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
