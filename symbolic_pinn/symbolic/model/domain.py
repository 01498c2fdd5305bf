"""Coordinates, and the places that they single out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import sympy

from symbolic_pinn.errors import Span
from symbolic_pinn.symbolic.expr.atoms import variable

if TYPE_CHECKING:
    from symbolic_pinn.geometry import Shape


@dataclass(frozen=True)
class Coordinate:
    """`low` and `high` bound the domain along this axis; they are NaN for a bare equation.

    A listed parameter takes its `values` only. Those of a list of `words` are their indices.
    `ends` holds those ends that are no numbers: infinity, or an expression of time, unknowns and fields of time.
    There `low` or `high` only bounds a window of the expected size, and a pin at that value stands for the end itself.
    An infinite interval is cut off `tails` beyond its window, and a moving one is `gap` wider than its ends say.
    """

    name: str
    low: float = math.nan
    high: float = math.nan
    periodic: bool = False
    role: Literal["space", "time", "parameter"] = "space"
    span: Span | None = None
    values: tuple[float, ...] = ()
    words: tuple[str, ...] = ()
    ends: tuple[sympy.Expr | None, sympy.Expr | None] = (None, None)
    tails: tuple[float, float] = (0.0, 0.0)
    gap: float = 0.0

    @property
    def mapped(self) -> bool:
        return self.ends != (None, None)

    @property
    def infinite(self) -> bool:
        return any(end is not None and end.is_infinite for end in self.ends)

    @property
    def moving(self) -> bool:
        """Whether an end is finite and no number."""
        return any(end is not None and not end.is_infinite for end in self.ends)

    @property
    def bounds(self) -> tuple[float, float]:
        """What the coordinate is known not to leave."""
        return self.low if self.ends[0] is None else -math.inf, self.high if self.ends[1] is None else math.inf

    def end_at(self, pin: float) -> sympy.Expr | None:
        """The end that a pin stands for, if that end is no number."""
        return self.ends[0] if pin == self.low else self.ends[1] if pin == self.high else None

    @property
    def time(self) -> bool:
        return self.role == "time"

    @property
    def symbol(self) -> sympy.Symbol:
        return variable(self.name)

    @property
    def middle(self) -> float:
        """A value that the coordinate takes."""
        return self.values[0] if self.values else (self.low + self.high) / 2

    @cached_property
    def _ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """The order of the listed values, and the points halfway between them."""
        ranked = np.sort(self.values)
        return np.argsort(self.values), (ranked[1:] + ranked[:-1]) / 2

    def nearest(self, numbers: Any) -> np.ndarray:
        """The index of the listed value that is nearest to each number."""
        order, halfway = self._ranked
        return order[halfway.searchsorted(numbers)]

    def lists(self, numbers: Any) -> np.ndarray:
        """Which numbers are listed values, but for round-off in single precision."""
        near, gap = np.array(self.values)[self.nearest(numbers)], np.diff(np.sort(self.values)).min(initial=np.inf)
        return np.abs(numbers - near) <= np.minimum(2e-7 * np.abs(near), 1e-3 * gap)

    def label(self, value: float) -> str:
        return self.words[round(value)] if self.words else f"{value + 0.0:.15g}"

    @property
    def choices(self) -> str:
        """The listed values, or the first few and the last."""
        shown = self.values if len(self.values) <= 8 else (*self.values[:6], None, self.values[-1])
        return ", ".join("…" if v is None else f'"{self.label(v)}"' if self.words else self.label(v) for v in shown)


def entry_name(name: str, listed: Sequence[Coordinate], values: Sequence[float]) -> str:
    """The name of one experiment's own unknown, such as ka(3)."""
    return f"{name}({', '.join(c.label(value) for c, value in zip(listed, values, strict=True))})"


@dataclass(frozen=True)
class Place:
    """Where a term holds: the domain, or with `boundary` its spatial boundary, narrowed by the other attributes.

    `pinned` fixes coordinates as (axis, value) pairs. A face such as `at x = 0` is pinned and not `boundary`; its
    normal is substituted into the expressions where it is the same all over the face.
    `on` keeps the boundary that a named shape contributes, and `without` drops other places (`elsewhere`).
    """

    pinned: tuple[tuple[int, float], ...] = ()
    boundary: bool = False
    on: Shape | None = None
    where: sympy.Basic = sympy.true
    without: tuple[Place, ...] = ()
    text: str = ""
