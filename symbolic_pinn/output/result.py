"""A solved problem as numbers: its verdict, its estimates and the value of any expression."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import sympy

from symbolic_pinn import compiler
from symbolic_pinn.errors import UsageError
from symbolic_pinn.inference import Estimate, Optimum
from symbolic_pinn.output.points import SLACK, assemble, refuse_outside
from symbolic_pinn.solver import evaluation
from symbolic_pinn.solver import solve as solver
from symbolic_pinn.solver.branches import branch_notes
from symbolic_pinn.solver.result import Record, SolveResult
from symbolic_pinn.symbolic import places, units
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.families.points import combinations
from symbolic_pinn.symbolic.model import Model, Observation, Place, Quantity, entry_name

_GRADIENT_ENTRIES = 1 << 22  # of the (points, components, parameters) array that is held at one time
_ERROR_POINTS = 4096


def component_names(expr: str, quantity: Quantity) -> list[str]:
    """A name for each real component: U[1] and U[2], or re(h) and im(h)."""
    expr = " ".join(expr.split())
    names = [
        f"{expr}[{','.join(str(i + 1) for i in index)}]" if index else expr for index in np.ndindex(quantity.shape)
    ]
    return [f"{part}({name})" for name in names for part in ("re", "im")] if quantity.complex else names


class Result:
    def __init__(self, model: Model, outcome: SolveResult) -> None:
        model = outcome.chart.shown if outcome.chart else model
        self.model, self.outcome = model, outcome
        self._quantity: Callable[[str], Quantity] = lru_cache(maxsize=256)(partial(compiler.quantity, model))

    def __reduce__(self) -> tuple[type, tuple[Model, SolveResult]]:
        return type(self), (self.model, self.outcome)

    @property
    def coordinates(self) -> tuple[str, ...]:
        return tuple(coordinate.name for coordinate in self.model.coordinates)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.model.fields)

    @property
    def method(self) -> str:
        """The solver that was used: "spectral" or "network"."""
        return self.outcome.method

    @property
    def converged(self) -> bool:
        """Whether the tolerance is believed to be met."""
        return bool(self.outcome.converged)

    @property
    def message(self) -> str:
        return self.outcome.message

    @property
    def error_estimate(self) -> float:
        """The estimated L2 error of the worst field, relative to its standard deviation over the domain."""
        return float(self.outcome.error_estimate)

    @property
    def seconds(self) -> float:
        return float(self.outcome.seconds)

    @property
    def history(self) -> list[Record]:
        return list(self.outcome.history)

    @property
    def unknowns(self) -> dict[str, Estimate]:
        """Each scalar unknown's `value`, `stderr`, `interval(level)`, `identifiable` and `unit`."""
        if self.model.spectrum and self.outcome.fit is None:
            return {
                name: Estimate(name, value, 0.0, unit=units.unit_of(self.model, name))
                for name, value in self.eigenvalues.items()
            }
        return dict(self._estimates)

    @cached_property
    def eigenvalues(self) -> dict[str, float]:
        """The eigenvalue of each mode, by a name such as "E(2)". Over a range of a parameter, evaluate it instead."""
        model, found = self.model, dict[str, float]()
        listed = all(model.coordinates[axis].values for axis in model.parameters)
        for unknown in model.unknowns if model.spectrum and listed else ():
            if model.spectrum and unknown.name in model.spectrum.names:
                parameters = [model.coordinates[axis] for axis in unknown.axes]
                points = np.tile((model.low + model.high) / 2, (len(each := combinations(parameters)), 1))
                points[:, unknown.axes] = each
                names = (entry_name(unknown.name, parameters, values) if values else unknown.name for values in each)
                found |= dict(zip(names, self.columns([unknown.symbol], points)[:, 0].tolist(), strict=True))
        return found

    @cached_property
    def _estimates(self) -> dict[str, Estimate]:
        estimates = self.outcome.fit.estimates if self.outcome.fit else {}
        return {name: replace(each, unit=units.unit_of(self.model, name)) for name, each in estimates.items()}

    @property
    def correlation(self) -> np.ndarray:
        """The correlation matrix of the estimates, in the order of `unknowns`."""
        count = len(self.unknowns)
        return np.array(self.outcome.fit.correlation[:count, :count]) if self.outcome.fit else np.eye(count)

    @property
    def notes(self) -> list[str]:
        """What to know before quoting it: tangled unknowns, bounds that bind, a poor fit, a trivial solution."""
        return [*(self.outcome.fit.notes if self.outcome.fit else ()), *self._branch_notes]

    @cached_property
    def _branch_notes(self) -> list[str]:
        return branch_notes(self.model, self.columns) if self.converged else []

    @property
    def log_likelihood(self) -> float:
        """Of the readings at the estimates, with all constants of the density. It is NaN without readings."""
        return self.outcome.fit.log_likelihood if self.outcome.fit else math.nan

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Each estimated noise counts as a parameter."""
        return self.outcome.fit.aic if self.outcome.fit else math.nan

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion."""
        return self.outcome.fit.bic if self.outcome.fit else math.nan

    @property
    def optima(self) -> list[Optimum]:
        """The distinct optima that the search met, best first, each with `log_likelihood` and `values`."""
        return self.outcome.fit.optima if self.outcome.fit and self.outcome.fit.residuals.size else []

    @cached_property
    def errors(self) -> dict[str, float]:
        """The true error of each field that has an `exact` line, measured as `error_estimate` is."""
        known = {index: field for index, field in enumerate(self.model.fields) if field.exact is not None}
        if not known:
            return {}
        points = places.sample(self.model, Place(), _ERROR_POINTS, np.random.default_rng(0)).points
        points, errors = points[self.within_ends(points)], {}
        for index, field in known.items():
            found, exact = self.columns([self.field(index), field.exact], points).T
            size = np.sqrt(np.mean(exact**2))
            spread = exact.std() if exact.std() > 1e-12 * size else size or 1.0
            errors[field.name] = float(np.sqrt(np.mean((found - exact) ** 2)) / spread)
        return errors

    def evaluate(self, expr: str, /, *, extrapolate: bool = False, **coordinates: Any) -> np.ndarray:
        """An expression of the language at the given coordinates, which broadcast against each other.

        Only the coordinates that it depends on are needed. A vector or matrix adds its own axes at the end.
        In a text with units, coordinates and values are in SI, and `unit="mm"` converts the values.
        """
        return self._shaped(expr, False, extrapolate, coordinates)

    def stderr(self, expr: str, /, *, extrapolate: bool = False, **coordinates: Any) -> np.ndarray:
        """The standard error that the readings' noise gives to `evaluate`; for complex values, to each part."""
        return self._shaped(expr, True, extrapolate, coordinates)

    def profile(self, name: str, level: float = 0.95, **coordinates: float) -> tuple[float, float]:
        """The profile-likelihood interval of an unknown, or of any expression at one point.

        It refits the unknowns at each trial value. An end is a bound, or infinite, where the data set no limit.
        """
        if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
            raise UsageError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
        quantity = self.quantity(name)
        points = assemble(self.model, coordinates, quantity.axes)[0]
        if len(points) * len(quantity.components) != 1:
            raise UsageError(f"{name!r} is not one real number here", fix="profile one component, at one point")
        refuse_outside(self.model, points, quantity.axes)
        model = replace(self.model, integrals=quantity.integrals, functions=quantity.functions)
        expr, known = quantity.components[0], units.units_of(self.model)
        if known and (match := re.fullmatch(r"\s*(\w+)(?:\([^()]*\))?\s*", name)):  # an unknown keeps its own unit
            expr = known.in_declared(match[1], expr)
        return solver.profile(model, self.outcome, Observation(expr, name, points, points[:, 0]), level)

    def unit(self, expr: str) -> str:
        """The SI unit of what `evaluate` gives, or "" for a pure number and in a text without units."""
        self.quantity(expr)
        return units.expression_unit(self.model, expr)

    def quantity(self, expr: str) -> Quantity:
        if not isinstance(expr, str):
            raise UsageError(f"the expression must be text, not {type(expr).__name__}", fix='write it like "u_x"')
        return self._quantity(expr)

    def field(self, index: int) -> sympy.Expr:
        """A field as a canonical expression."""
        return Jet(index, (0,) * len(self.model.coordinates)).symbol

    def columns(self, exprs: Sequence[sympy.Expr], points: np.ndarray, stderr: bool = False) -> np.ndarray:
        """(N, exprs) values, or standard errors, of canonical expressions at full points."""
        model = self.model
        axes = tuple(range(len(model.coordinates)))
        quantity = Quantity(tuple(exprs), (len(exprs),), False, axes, model.integrals, model.functions)
        return self.components(quantity, points, stderr)

    def components(self, quantity: Quantity, points: np.ndarray, stderr: bool = False) -> np.ndarray:
        """(N, components) values, or standard errors, at full points."""
        if not len(points) or (stderr and self.outcome.fit is None):
            return np.zeros((len(points), len(quantity.components)))
        if not stderr:
            return evaluation.evaluate(self.model, self.outcome, quantity, points)
        rows = max(1, _GRADIENT_ENTRIES // max(1, len(quantity.components) * len(self.outcome.parameters)))
        parts = (points[at : at + rows] for at in range(0, len(points), rows))
        return np.concatenate([evaluation.stderr(self.model, self.outcome, quantity, part) for part in parts])

    def within_ends(self, points: np.ndarray, axes: Sequence[int] | None = None) -> np.ndarray:
        """Which points lie between the ends that move or were fitted, judged by the coordinates `axes`."""
        within = np.ones(len(points), dtype=bool)
        for axis, c in enumerate(self.model.coordinates):
            for sign, end in zip((-1, 1), c.ends, strict=True):
                if end is not None and not end.is_infinite and (axes is None or axis in axes):
                    slack = max(SLACK, 3 * self.outcome.tol) * (c.high - c.low)
                    within &= sign * (points[:, axis] - self.columns([end], points)[:, 0]) <= slack
        return within

    def _shaped(self, expr: str, stderr: bool, extrapolate: bool, coordinates: dict[str, Any]) -> np.ndarray:
        quantity = self.quantity(expr)
        wanted = None if "unit" in self.coordinates else coordinates.pop("unit", None)
        unit = None if wanted is None else units.conversion(self.model, expr, wanted, stderr)
        points, shape = assemble(self.model, coordinates, quantity.axes)
        if not extrapolate:
            refuse_outside(self.model, points, quantity.axes, within=self.within_ends(points, quantity.axes))
        values = self.components(quantity, points, stderr)
        if quantity.complex:
            values = np.ascontiguousarray(values, dtype=float).view(complex)
        return (unit.from_si(values) if unit else values).reshape(shape + quantity.shape)[()]
