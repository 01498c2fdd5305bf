"""What a caller gives beside the text, checked, and kept as JSON data so that a saved problem compiles again."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from fractions import Fraction
from typing import Any

from symbolic_pinn.errors import Error, Span, UsageError
from symbolic_pinn.symbolic.resolve.sources import Sources
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.parser import parse_expression

Functions = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Options:
    """`constants` are expressions of the language. `data` names the table given from Python, if there is one.

    `omitted` names the classes of statement that are to be passed over.
    """

    coordinates: list[str] | None = None
    fields: list[str] | None = None
    constants: dict[str, str] = field(default_factory=dict)
    functions: list[str] = field(default_factory=list)
    data: str | None = None
    omitted: tuple[str, ...] = ()

    @classmethod
    def given(cls, text: Any, coordinates: Any, fields: Any, constants: Any, functions: Any, data: Any) -> "Options":
        if not isinstance(text, str):
            raise UsageError(
                f"expected the problem's text, not {type(text).__name__}", fix="for a path, use `compile_file`"
            )
        for label, mapping in (("constants", constants), ("functions", functions)):
            if mapping is not None and not isinstance(mapping, Mapping):
                raise UsageError(f"`{label}` must be a dict", fix=f"write {label}={{name: value}}")
        for name, function in (functions or {}).items():
            if not callable(function):
                raise UsageError(f"the function `{name}` cannot be called", fix="give numbers through `constants`")
        return cls(
            _names(coordinates, "coordinates"),
            _names(fields, "fields"),
            {_name(name, "constants"): literal(name, value) for name, value in (constants or {}).items()},
            [_name(name, "functions") for name in functions or {}],
            None if data is None else os.fspath(data) if isinstance(data, str | os.PathLike) else "the given data",
        )

    @classmethod
    def stored(cls, saved: Mapping[str, Any], functions: Functions) -> tuple["Options", Mapping[str, Any]]:
        """The options of `as_json`, and the reads kept with them."""
        options = cls(**{key: value for key, value in saved.items() if key != "reads"})
        for name in options.functions:
            if name not in functions:
                cause = f"this problem calls the Python function `{name}`, which no file can hold"
                raise UsageError(cause, fix=f"give it again: functions={{{name!r}: ...}}")
        return options, saved.get("reads", {})

    def as_json(self, reads: Mapping[str, Any]) -> dict[str, Any]:
        return {**{key: value for key, value in asdict(self).items() if value != ()}, "reads": dict(reads)}

    def field_lines(self) -> list[tree.FieldLine] | None:
        return (
            None if self.fields is None else [tree.FieldLine(_span("fields", name), name, ()) for name in self.fields]
        )

    def constant_trees(self) -> dict[str, tree.Node]:
        return {name: parse_expression(text, f"<{name}>") for name, text in self.constants.items()}

    def with_data(self, statements: Sequence[tree.Node], sources: Sources, data: Any) -> list[tree.Node]:
        """The statements, with the given table in place of their one data file, or in a line of its own."""
        statements = [line for line in statements if type(line).__name__ not in self.omitted]
        if self.data is None or tree.Data.__name__ in self.omitted:
            return list(statements)
        lines = [line for line in statements if isinstance(line, tree.Data)]
        if len({line.path for line in lines}) > 1:
            cause = "`data` cannot stand in for several data files"
            raise UsageError(cause, lines[-1].span, "change the paths in the text, or leave `data` out")
        sources.replaced = dict.fromkeys([self.data, *(line.path for line in lines)], data)
        if not lines:
            return [*statements, tree.Data(_span("data", self.data), self.data, None, ())]
        return [replace(line, path=self.data) if isinstance(line, tree.Data) else line for line in statements]


def _span(argument: str, text: str) -> Span:
    return Span(f"<{argument}>", 1, 1, len(text), text)


def _name(name: Any, argument: str) -> str:
    try:
        node = parse_expression(name) if isinstance(name, str) else None
    except Error:
        node = None
    if not isinstance(node, tree.Name):
        raise UsageError(f"{name!r} in `{argument}` is not a name", fix="use letters, digits and underscores")
    return node.name


def _names(given: Any, argument: str) -> list[str] | None:
    if given is None:
        return None
    items = given.replace(",", " ").split() if isinstance(given, str) else given
    names = [_name(name, argument) for name in items] if isinstance(items, Sequence) else []
    if not names or len(set(names)) < len(names):
        raise UsageError(f"`{argument}` must list distinct names", fix=f'write {argument}="a b"')
    return names


def literal(name: str, value: Any) -> str:
    """A constant from Python, as text in the language."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and value:
        return f"({', '.join(literal(name, item) for item in value)})"
    if (
        isinstance(value, int | float | complex | Fraction)
        and -1e300 < value.real < 1e300
        and math.isfinite(value.imag)
    ):
        number = complex(value)
        return f"{number.real!r} + {number.imag!r}j" if number.imag else repr(number.real)
    raise UsageError(f"the constant `{name}` is not a finite number", fix="give a number, a tuple or an expression")
