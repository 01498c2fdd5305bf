"""Measurements, and their noise."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import sympy

from symbolic_pinn.errors import Span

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
