"""Equations and conditions, and the nonlocal terms, events and loads in them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import sympy

from symbolic_pinn.errors import Span
from symbolic_pinn.symbolic.model.domain import Place
from symbolic_pinn.symbolic.model.names import (
    Field,
)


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
