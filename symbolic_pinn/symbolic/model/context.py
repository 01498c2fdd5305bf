"""A whole problem, and an expression to be read from its solution."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import sympy

from symbolic_pinn.symbolic.model.domain import Coordinate
from symbolic_pinn.symbolic.model.names import (
    Field,
    Table,
    Unknown,
    UnknownFunction,
    UserFunction,
)
from symbolic_pinn.symbolic.model.readings import Observation
from symbolic_pinn.symbolic.model.terms import (
    Event,
    Integral,
    Load,
    Spectrum,
    Term,
)

if TYPE_CHECKING:
    from symbolic_pinn.geometry import Shape


@dataclass(frozen=True)
class Quantity:
    """An expression for `evaluate`, as real components in row-major order; a complex one alternates re and im.

    `integrals` and `functions` extend the model's own. `axes` are the coordinates that the value depends on.
    """

    components: tuple[sympy.Expr, ...]
    shape: tuple[int, ...]
    complex: bool
    axes: tuple[int, ...]
    integrals: tuple[Integral, ...]
    functions: tuple[Table | UnknownFunction | UserFunction, ...]
    variants: tuple[Quantity, ...] = ()  # one for each of the model's


@dataclass(frozen=True, eq=False)
class Source:
    """All that is needed to compile the model again once its files are gone. `options` is JSON data."""

    text: str
    file: str = "<text>"
    options: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def time_zeros(self) -> list[str]:
        """A sentence for each column of times, on which instant is 0."""
        return list(self.options.get("reads", {}).get("zeros", []))


@dataclass(frozen=True, eq=False, kw_only=True)
class Context:
    """What the symbols of an expression refer to, and the domain on which it is read.

    `shape` lies over the axes `space`, in order. It is None where the coordinates' own intervals are the domain.
    `regions` partition space into materials, over the same axes, and is empty for one material; expressions tell
    them apart through `atoms.REGION`. `directions` holds the axis of each direction of a vector, where it has one,
    and `volume` is the volume element of curved coordinates.

    Where listed parameters change the geometry, `variants` has a context for each of their combinations, in which they
    are `fixed` as (axis, value) pairs. `places` reads those; the domain here only encloses theirs.
    """

    coordinates: tuple[Coordinate, ...]
    fields: tuple[Field, ...] = ()
    unknowns: tuple[Unknown, ...] = ()
    functions: tuple[Table | UnknownFunction | UserFunction, ...] = ()
    integrals: tuple[Integral, ...] = ()
    shape: Shape | None = None
    regions: tuple[Shape, ...] = ()
    loads: tuple[Load, ...] = ()
    events: tuple[Event, ...] = ()
    spectrum: Spectrum | None = None
    system: Literal["cartesian", "cylindrical", "spherical"] = "cartesian"
    directions: tuple[int | None, ...] = ()
    volume: sympy.Expr = sympy.S.One
    vectors: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # U = (u, v), as field indices
    variants: tuple[Context, ...] = ()
    fixed: tuple[tuple[int, float], ...] = ()
    unjoined: tuple[str, ...] = ()  # what differs between the variants so much that this has only the first one's

    @property
    def time(self) -> int | None:
        return next((axis for axis, c in enumerate(self.coordinates) if c.time), None)

    @property
    def space(self) -> list[int]:
        return [axis for axis, c in enumerate(self.coordinates) if c.role == "space"]

    @property
    def parameters(self) -> list[int]:
        return [axis for axis, c in enumerate(self.coordinates) if c.role == "parameter"]

    @property
    def mapped(self) -> bool:
        """Whether an interval has an end that is infinite, moves, or is unknown."""
        return any(c.mapped for c in self.coordinates)

    @property
    def low(self) -> np.ndarray:
        return np.array([c.low for c in self.coordinates])

    @property
    def high(self) -> np.ndarray:
        return np.array([c.high for c in self.coordinates])


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(Context):
    """A whole problem, or a bare equation, as its text states it.

    Between materials and across loads, each of `continuous` (over jets, REGION and the normal) has one value from
    both sides, apart from a load's jump.
    """

    source: Source
    equations: tuple[Term, ...]
    conditions: tuple[Term, ...] = ()
    observations: tuple[Observation, ...] = ()
    continuous: tuple[sympy.Expr, ...] = ()
    scope: Any = None  # what `compiler.quantity` needs to read further expressions
    members: Any = None  # the `families.members.Members` of a problem with parameters
