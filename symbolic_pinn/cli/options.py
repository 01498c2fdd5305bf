"""Arguments that click cannot read by itself: runs of NAME=VALUE after one option, and expressions like -k*u_x."""

import math
import re
from collections.abc import Sequence

import click

_PAIR = re.compile(r"\s*(\w+)\s*=(?!=)(.*)", re.DOTALL)


class Pairs(click.Option):
    """An option that takes every NAME=VALUE that follows it, and gives them as a dict."""

    def __init__(self, declarations: Sequence[str], **settings: object) -> None:
        super().__init__(declarations, multiple=True, callback=self._as_dict, **settings)  # type: ignore[arg-type]

    def _as_dict(self, context: click.Context, _: click.Parameter, items: Sequence[str]) -> dict[str, object]:
        pairs: dict[str, object] = {}
        for item in items:
            if not (match := _PAIR.fullmatch(item)):
                raise click.BadParameter(f"{item!r} is not of the form {self.metavar}")
            if match[1] in pairs:
                raise click.BadParameter(f"{match[1]} is given twice")
            pairs[match[1]] = self.read(match[2].strip())
        return pairs

    def read(self, text: str) -> object:
        return text


class Numbers(Pairs):
    """A parameter's word, or a number with its unit, stays text."""

    def read(self, text: str) -> float | str:
        if text.strip('"')[:1].isalpha() or text.endswith(('"', "]")):
            return text.strip('"')
        number = click.FLOAT(text, self)
        if number is None or not math.isfinite(number):
            raise click.BadParameter(f"{text!r} is not a finite number")
        return number


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {name: param for param in self.get_params(ctx) for name in param.opts if name.startswith("-")}
        takes_expressions = any(param.name == "exprs" for param in self.params)
        spelled: list[str] = []
        run = None  # the Pairs option whose values are being read
        for before, word in zip(["", *args], args, strict=False):
            if before in options and not getattr(options[before], "is_flag", False):
                run = before if isinstance(options[before], Pairs) else None
            elif run and _PAIR.fullmatch(word):
                spelled.append(run)
            else:
                run = None
                if takes_expressions and re.match("-[^-]", word) and word not in options:
                    word = f" {word}"
            spelled.append(word)
        return super().parse_args(ctx, spelled)
