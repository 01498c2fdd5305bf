"""The `+-` and `as` clauses of a data line, to a `Noise`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError, DataError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.columns import Arrays, compute
from symbolic_pinn.symbolic.expand.expansion import Expander
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.nodes import Over, facts, has, jets
from symbolic_pinn.symbolic.model import Family, Noise
from symbolic_pinn.syntax import tree

# How each family is written, and the meaning of its argument.
_FAMILIES = {
    "poisson": ("poisson", ""),
    "negative_binomial": ("negative_binomial(phi)", "dispersion"),
    "student": ("student(4)", "degrees of freedom"),
}
_WHOLE = 1e-6  # a count may miss a whole number by this much, as after a change of units


@dataclass(frozen=True)
class NoiseClause:
    """The clauses as expressions of columns, unknowns and fields."""

    family: Family = "gaussian"
    scale: sympy.Expr | None = None
    shape: sympy.Expr | None = None

    @property
    def exprs(self) -> list[sympy.Expr]:
        return [expr for expr in (self.scale, self.shape) if expr is not None]

    @property
    def counts(self) -> bool:
        return self.family in ("poisson", "negative_binomial")


def read_clause(expand: Expander, node: tree.Data | tree.Binding, default: NoiseClause) -> NoiseClause:
    """What the node leaves out comes from `default`, which is its line's clause."""
    scale = expand.checked(node.noise, values.real) if node.noise else None
    clause = _family(expand, node.family) if node.family else default
    if clause.counts and node.noise:
        cause = f"counts that are `{clause.family}` have a noise of their own"
        raise CompileError(cause, node.noise.span, "leave out `+-`; `negative_binomial(phi)` allows for more scatter")
    return NoiseClause(
        clause.family, None if clause.counts else default.scale if scale is None else scale, clause.shape
    )


def _family(expand: Expander, node: tree.Distribution) -> NoiseClause:
    if node.name not in _FAMILIES:
        fix = f"write one of {', '.join(f'`as {form}`' for form, _ in _FAMILIES.values())}; without `as` it is Gaussian"
        raise CompileError(f"`{node.name}` is not a kind of noise", node.span, fix)
    form, meaning = _FAMILIES[node.name]
    if bool(meaning) != bool(node.argument):
        cause = f"`{node.name}` needs its {meaning}" if meaning else f"`{node.name}` takes no argument"
        raise CompileError(cause, node.span, f"write `as {form}`")
    shape = expand.checked(node.argument, values.real) if node.argument else None
    return NoiseClause(cast(Family, node.name), None, shape)


def noise_of(
    scope: Scope, clause: NoiseClause, arrays: Arrays, readings: np.ndarray, present: np.ndarray, path: str
) -> tuple[np.ndarray | None, Noise | None]:
    """`Observation.sigma` and `Observation.noise`, for the rows `present`."""
    if clause.counts:
        wrong = (readings < 0) | (abs(readings - np.round(readings)) > _WHOLE)
        if (bad := np.flatnonzero(present & wrong)).size:
            cause = f"a count is a whole number, 0 or more, but reading {bad[0] + 1} of {path} is {readings[bad[0]]:g}"
            raise DataError(cause, fix="empty that cell, or give readings that are not counts a noise with `+-`")
    operands: list[sympy.Expr] = []
    columns: dict[sympy.Symbol, np.ndarray] = {}

    def known(expr: sympy.Expr, what: str, positive: bool = True) -> np.ndarray:
        numbers = compute(scope, expr, arrays, path)
        if (bad := np.flatnonzero(present & ~(numbers > 0 if positive else np.isfinite(numbers)))).size:
            need = "positive" if positive else "a number"
            cause = f"{what} must be {need}, but is {numbers[bad[0]]:g} for reading {bad[0] + 1} of {path}"
            raise DataError(cause, fix="correct it, or leave out `+-` to have the noise estimated")
        return numbers[present]

    def separated(expr: sympy.Basic) -> sympy.Basic:
        """The expression over operands, which a solver evaluates, and over arrays with an entry for each reading."""
        if expr.is_number or expr in (sympy.true, sympy.false):
            return expr
        if isinstance(expr, sympy.Expr) and not any(map(_is_column, facts(expr).symbols)):
            operands.extend([expr] * (expr not in operands))
            return atoms.output(1 + operands.index(expr))
        if isinstance(expr, sympy.Expr) and not _is_fitted(scope, expr):
            symbol = sympy.Symbol(f"@c{len(columns)}", real=True)
            columns[symbol] = known(expr, "each part of the noise", positive=False)
            return symbol
        if has(expr, atoms.Call, Over) and not isinstance(expr, sympy.Add | sympy.Mul | sympy.Pow):
            raise CompileError("this noise is too involved", fix="keep columns out of the functions that it calls")
        return expr.func(*map(separated, expr.args))

    stated = clause.scale is not None and not _is_fitted(scope, clause.scale)
    sigma = known(clause.scale, "the noise") if stated else None
    if clause.shape is not None and not _is_fitted(scope, clause.shape):
        known(clause.shape, f"the {_FAMILIES[clause.family][1]} of `{clause.family}`")
    scale, shape = (None if e is None else separated(e) for e in (None if stated else clause.scale, clause.shape))
    if clause.family == "gaussian" and scale is None:
        return sigma, None
    return sigma, Noise(clause.family, scale, shape, tuple(operands), columns)


def undeclared(scope: Scope, clause: NoiseClause) -> list[str]:
    """The names in the noise that no line declares. One that is also a column has probably lost its quotes."""
    return [name for expr in clause.exprs for name in scope.unknowns_in(expr) if name not in scope.names.unknowns]


def _is_column(symbol: sympy.Symbol) -> bool:
    return symbol.name.startswith("@c")


def _is_fitted(scope: Scope, expr: sympy.Expr) -> bool:
    return bool(jets(expr) or has(expr, Over) or scope.unknowns_in(expr))
