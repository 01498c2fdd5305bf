"""Every expression of a model, whichever record holds it."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import sympy

from symbolic_pinn.errors import Span
from symbolic_pinn.geometry import Shape
from symbolic_pinn.symbolic.model import Source, Table, UserFunction

Held = TypeVar("Held")

_OPAQUE = (Span, Shape, Source, Table, UserFunction)
NOT_STATED = (
    "scope",
    "members",
    "variants",
    "fixed",
    "unjoined",
)  # attributes of a model that are no part of what it states


def parts(record: Any) -> dict[str, Any]:
    """The attributes of a record that may hold expressions; none for anything else."""
    if not dataclasses.is_dataclass(record) or isinstance(record, _OPAQUE):
        return {}
    return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if f.name not in NOT_STATED}


def rewritten(item: Held, change: Callable[[Any], sympy.Basic]) -> Held:
    """The item with `change` applied to each expression in it. What stays the same is not copied."""
    if isinstance(item, sympy.Basic):
        return change(item)
    if isinstance(item, tuple):
        new = [rewritten(part, change) for part in item]
        return item if all(map(operator.is_, new, item)) else getattr(item, "_make", tuple)(new)  # type: ignore[return-value]
    changed = {name: new for name, old in parts(item).items() if (new := rewritten(old, change)) is not old}
    return dataclasses.replace(item, **changed) if changed else item  # type: ignore[type-var]


def expressions(item: Any) -> list[sympy.Basic]:
    found: dict[sympy.Basic, None] = {}

    def note(expr: sympy.Basic) -> sympy.Basic:
        found[expr] = None
        return expr

    rewritten(item, note)
    return list(found)
