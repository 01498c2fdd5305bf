"""What the rules for each kind of node need from the recursive expansion that calls them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import sympy

from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expand.values import Value
from symbolic_pinn.syntax.tree import Node


class Expand(Protocol):
    """Expands a node of the syntax tree to its value. `expansion.Expander` implements it, and documents each part."""

    scope: Scope
    bound: Mapping[str, Value]
    active: tuple[str, ...]

    def __call__(self, node: Node) -> Value: ...

    def __contains__(self, name: object) -> bool: ...

    def checked(self, node: Node, check: Any, *details: str) -> Any: ...

    def binding(self, bound: Mapping[str, Value], active: tuple[str, ...]) -> "Expand": ...

    def reading(self, columns: dict[Any, sympy.Symbol]) -> "Expand": ...

    def column(self, name: Any) -> sympy.Symbol: ...

    def derivative(self, value: Value, by: Sequence[str]) -> Value: ...
