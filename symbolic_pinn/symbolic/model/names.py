"""What the names of a problem stand for: fields, unknowns and functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import sympy

from symbolic_pinn.errors import Span
from symbolic_pinn.symbolic.expr.atoms import variable
from symbolic_pinn.symbolic.model.domain import Coordinate


@dataclass(frozen=True)
class History:
    """A field's `value` before the time `start`, as an expression of coordinates and unknowns."""

    value: sympy.Expr
    start: float
    span: Span | None = None


@dataclass(frozen=True)
class Field:
    """A real field of the coordinates `axes`. A complex field h is two, named "re(h)" and "im(h)"."""

    name: str
    axes: tuple[int, ...]
    guess: sympy.Expr | None = None
    exact: sympy.Expr | None = None
    history: History | None = None


@dataclass(frozen=True)
class Unknown:
    """A scalar to be fitted. `inferred` marks a name that no line declares.

    With a `deviation`, `guess` is the mean of a Gaussian prior. `above` and `below` name unknowns that bound this one.
    With the `axes` of listed parameters, each combination of their values has a scalar of its own.
    """

    name: str
    guess: float | None = None
    low: float = -math.inf
    high: float = math.inf
    inferred: bool = False
    span: Span | None = None
    deviation: float | None = None
    above: str | None = None
    below: str | None = None
    axes: tuple[int, ...] = ()

    @property
    def symbol(self) -> sympy.Symbol:
        return variable(self.name)


@dataclass(frozen=True, eq=False)
class Table:
    """A column as a function. `knots` increase strictly. `values` has an axis for each argument."""

    name: str
    knots: np.ndarray
    values: np.ndarray
    kind: Literal["cubic", "linear", "step"]
    span: Span | None = None
    further_knots: tuple[np.ndarray, ...] = ()

    @property
    def grid(self) -> tuple[np.ndarray, ...]:
        """The knots of each argument."""
        return (self.knots, *self.further_knots)


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedTable(Table):
    """A table of its other arguments for each value of those that are `listed` parameters. It has no rows itself."""

    listed: Mapping[int, Coordinate]  # by their position among the arguments
    entries: Mapping[tuple[float, ...], Table]

    def entry(self, numbers: Any) -> Table:
        return self.entries[tuple(c.values[c.nearest(n)] for c, n in zip(self.listed.values(), numbers, strict=True))]


@dataclass(frozen=True)
class UnknownFunction:
    """A function to be fitted. `arguments` are as declared: coordinate symbols, or the jets of fields."""

    name: str
    arguments: tuple[sympy.Expr, ...]
    guess: float | None = None
    low: float = -math.inf
    high: float = math.inf
    span: Span | None = None


@dataclass(frozen=True, eq=False)
class UserFunction:
    """A torch function or module given through `functions=`."""

    name: str
    function: Callable[..., Any]
