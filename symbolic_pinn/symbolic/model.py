"""The canonical problem: what the symbolic passes produce and every later stage reads.

Expressions are real, scalar SymPy expressions over the atoms of `atoms.py`. Definitions, operators and vectors are
expanded, and a complex field is two real ones. Points are (N, coordinates) float64 arrays in the user's units.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True)
class Term:
    """One scalar equation or condition, `residual = 0` on `place`. Components of one line share its span."""

    residual: sympy.Expr
    place: Place
    group: Literal["pde", "boundary", "initial"]
    label: str | None = None
    span: Span | None = None


@dataclass(frozen=True)
class Integral:
    """An integral over space at each time, over the domain or a part of its boundary.

    `integrand` includes the volume factor of curved coordinates. A mean is a quotient of two integrals.
    """

    integrand: sympy.Expr
    place: Place = Place()

    @property
    def parts(self) -> tuple[sympy.Expr, ...]:
        """All its expressions, the integrand first."""
        return tuple(value for value in vars(self).values() if isinstance(value, sympy.Expr))


@dataclass(frozen=True, kw_only=True)
class LineIntegral(Integral):
    """An integral along the coordinate `axis`, at fixed values of the others, with no volume factor.

    In `integrand` that coordinate is the variable, and `atoms.TARGET` is its value at the point where the integral is
    wanted. `low` and `high` are read at that point.
    """

    axis: int
    low: sympy.Expr
    high: sympy.Expr


@dataclass(frozen=True, kw_only=True)
class Shifted(Integral):
    """The value of `integrand` with the coordinate `axis` set to `position`, an expression at the outer point.

    Along time this is a delay.
    """

    axis: int
    position: sympy.Expr


@dataclass(frozen=True, kw_only=True)
class FractionalDerivative(LineIntegral):
    """Caputo's derivative of `function` in time, of an `order` between `whole - 1` and `whole`.

    The integrand holds the function's derivative of order `whole`.
    """

    function: sympy.Expr
    order: sympy.Expr
    whole: int


@dataclass(frozen=True)
class Event:
    """At each instant that `test` turns true, the jets `targets` take `values`, which are read just before it."""

    test: sympy.Basic
    targets: tuple[sympy.Symbol, ...]
    values: tuple[sympy.Expr, ...]
    text: str = ""
    span: Span | None = None

    @property
    def parts(self) -> tuple[sympy.Basic, ...]:
        return (self.test, *self.values)


@dataclass(frozen=True)
class Spectrum:
    """What makes a problem an eigenproblem: it is linear and homogeneous, and linear in a `power` of the eigenvalue.

    `names` are the unknowns that hold the eigenvalue, and its imaginary part if the fields are complex. `mode` is the
    parameter that numbers the modes. The conditions at `sizing` set their size; `normalised` says that those are the
    compiler's own, for a squared integral of 1. `modes` are listed only in the model that `all_modes` makes.
    """

    names: tuple[str, ...]
    mode: str | None
    power: int
    sizing: Span
    normalised: bool
    modes: tuple[int, ...] = ()

    def own_fields(self, fields: tuple[Field, ...]) -> tuple[Field, ...]:
        """The fields of one mode, without its eigenvalue."""
        return fields[: len(fields) // len(self.modes) - len(self.names)] if self.modes else fields


@dataclass(frozen=True)
class Load:
    """A delta load: across the plane `axis = position`, Model.continuous[i] rises by `jumps[i]` along the axis."""

    axis: int
    position: sympy.Expr  # a number, or an expression of scalar unknowns
    jumps: tuple[sympy.Expr, ...]
    span: Span | None = None


Family = Literal["gaussian", "student", "poisson", "negative_binomial"]


@dataclass(frozen=True, eq=False)
class Noise:
    """How readings scatter, where that is not Gaussian with a stated or a common deviation.

    `shape` is Student's degrees of freedom, or the negative binomial's dispersion. It and `scale` are expressions of
    `columns`, which have an entry for each reading, and of `atoms.output(1 + i)`, which stands for `operands[i]`.
    """

    family: Family = "gaussian"
    scale: sympy.Expr | None = None
    shape: sympy.Expr | None = None
    operands: tuple[sympy.Expr, ...] = ()
    columns: Mapping[sympy.Symbol, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Observation:
    """Readings of one expression. Observations with equal `label` share an estimated noise.

    Missing readings are dropped and counted. A coordinate that the expression does not depend on holds any value
    inside the domain. `sigma` is a noise that is stated in numbers. `clause` is the text that an `as` would follow.
    A prior, and a condition on an unknown function, are fitted as readings are, and differ in their `role`.
    """

    expr: sympy.Expr
    label: str
    points: np.ndarray
    values: np.ndarray
    sigma: np.ndarray | None = None
    missing: int = 0
    origin: str = ""
    span: Span | None = None
    noise: Noise | None = None
    clause: Span | None = None
    role: Literal["reading", "prior", "condition"] = "reading"
    rows: np.ndarray | None = None  # the row of its table that each reading comes from

    @property
    def outputs(self) -> tuple[sympy.Expr, ...]:
        """All that must be evaluated at the points to find the likelihood."""
        return (self.expr, *(self.noise.operands if self.noise else ()))

    def take(self, rows: np.ndarray) -> Observation:
        """Some of the readings, by their indices or by a mask."""
        sigma, noise = None if self.sigma is None else self.sigma[rows], self.noise
        noise = noise and replace(noise, columns={symbol: column[rows] for symbol, column in noise.columns.items()})
        taken = None if self.rows is None else self.rows[rows]
        return replace(self, points=self.points[rows], values=self.values[rows], sigma=sigma, noise=noise, rows=taken)

    def mapped(self, function: Callable[[sympy.Expr], sympy.Expr]) -> Observation:
        """The same readings, with each of `outputs` rewritten."""
        noise = self.noise and replace(self.noise, operands=tuple(map(function, self.noise.operands)))
        return replace(self, expr=function(self.expr), noise=noise)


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
