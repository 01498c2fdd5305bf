"""A network's true error, against the `exact` lines or against the problem solved at the unknowns' present values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from symbolic_pinn.constants import fresh_names, recompiled
from symbolic_pinn.errors import IllPosedError
from symbolic_pinn.ir.build import build
from symbolic_pinn.lowering.functions import in_double
from symbolic_pinn.lowering.unknowns import Curve, Scalar
from symbolic_pinn.symbolic import places, printing
from symbolic_pinn.symbolic.expr.atoms import Jet, variable
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Model, Place, UnknownFunction, UserFunction
from symbolic_pinn.symbolic.tables import known_functions
from symbolic_pinn.syntax import tree

_POINTS = 4096
_TOLERANCE = 1e-5  # of the reference solution
_LEVEL_DEGREE = 24  # of the polynomial in time that a free level is matched by
_FLAT = 1e-12  # a field whose spread is below this share of its size is constant


class Reference:
    """(points, fields) true `values` at `points`."""

    def __init__(self, model: Model, unknowns: Mapping[str, Scalar | Curve]) -> None:
        self.names = [field.name for field in model.fields]
        self.points = places.sample(model, Place(), _POINTS, np.random.default_rng(0)).points
        solved = None if all(field.exact is not None for field in model.fields) else _solved(model, unknowns)
        at = {c.symbol: column for c, column in zip(model.coordinates, self.points.T, strict=True)}
        columns = [
            solved.columns([solved.field(index)], self.points)[:, 0]  # type: ignore[union-attr]
            if field.exact is None
            else np.broadcast_to(Program([field.exact])(at, known_functions(model))[0], len(self.points))
            for index, field in enumerate(model.fields)
        ]
        self.values = np.column_stack(columns)
        at |= {Jet(index, (0,) * len(at)).symbol: column for index, column in enumerate(columns)}
        at |= {variable(name): each.value for name, each in unknowns.items() if isinstance(each, Scalar)}
        within = np.ones(len(self.points), dtype=bool)
        for c in model.coordinates:
            for sign, end in zip((-1, 1), c.ends, strict=True):
                if end is not None and not end.is_infinite:
                    within &= sign * (at[c.symbol] - Program([end])(at, known_functions(model))[0]) <= 0
        self.points, self.values = self.points[within], self.values[within]
        unit = 2 * (self.points - model.low) / np.maximum(model.high - model.low, 1e-300) - 1
        others = (chebvander(unit[:, axis], _LEVEL_DEGREE) for axis in range(unit.shape[1]) if axis not in model.space)
        self._levels = np.column_stack([np.ones(len(unit)), *others])
        # A mode is as right with the other sign.
        members = np.unique(self.points[:, model.parameters], axis=0, return_inverse=True)[1].ravel()
        self._modes = members if model.spectrum and model.spectrum.normalised else None

    def errors(self, found: np.ndarray, gauged: Sequence[int]) -> dict[str, float]:
        """Relative to each field's standard deviation, as `solve` measures. Of a batch, the root mean square.

        The level of a `gauged` field, such as a pressure, is free at each time, and does not count.
        """
        size, spread = np.sqrt(np.mean(self.values**2, axis=0)), self.values.std(axis=0)
        scale = np.where(spread > _FLAT * size, spread, np.where(size > 0, size, 1.0))
        if self._modes is not None and found.ndim == 2:
            found = (
                found
                * np.where(np.bincount(self._modes, (found * self.values).sum(axis=1)) < 0, -1, 1)[self._modes, None]
            )
        gaps = found - self.values
        for field in gauged:
            gaps[..., field] -= (self._levels @ np.linalg.lstsq(self._levels, gaps[..., field].T)[0]).T
        misfit = np.sqrt(np.mean((gaps**2).reshape(-1, len(self.names)), axis=0))
        return dict(zip(self.names, (misfit / scale).tolist(), strict=True))


def _solved(model: Model, unknowns: Mapping[str, Scalar | Curve]) -> Any:
    from symbolic_pinn import solution  # SciPy is slow to import

    if any(unknown.axes for unknown in model.unknowns):
        return _of_experiments(model, unknowns)
    constants: dict[str, Any] = {name: each.value for name, each in unknowns.items() if isinstance(each, Scalar)}
    constants = {
        n: v for n, v in constants.items() if not model.spectrum or n.partition("(")[0] not in model.spectrum.names
    }
    functions = {f.name: _frozen(f.function) for f in model.functions if isinstance(f, UserFunction)}
    for entry in (f for f in model.functions if isinstance(f, UnknownFunction)):
        name = next(fresh_names(entry.name, model))
        functions[name] = _frozen(unknowns[entry.name])
        constants[entry.name] = f"{name}({', '.join(printing.text(model, each) for each in entry.arguments)})"
    try:
        return solution.solve(recompiled(model, constants, functions, without=(tree.Data,)), tol=_TOLERANCE)
    except IllPosedError:
        if not model.observations:
            raise
    return solution.solve(recompiled(model, constants, functions), tol=_TOLERANCE)  # readings stand in for conditions


def _of_experiments(model: Model, unknowns: Mapping[str, Scalar | Curve]) -> Any:
    """No constant can stand for an unknown that each experiment has for itself, so it stays one, at its values."""
    from symbolic_pinn import solution
    from symbolic_pinn.solver import solve
    from symbolic_pinn.solver.result import SolveOptions, SolveResult

    layout = build(model, known_functions(model)).vector
    curves = (unknowns[name].coefficients for name in layout.function_names.values())
    parameters = np.concatenate([[unknowns[name].value for name in layout.names], *curves])
    start = SolveResult(None, layout, parameters, True, 0.0, "")  # type: ignore[arg-type]
    return solution.Solution(model, solve.predict(model, SolveOptions(_TOLERANCE, start=start)))


def _frozen(function: Callable[..., Any]) -> Callable[..., Any]:
    copy = in_double(function)
    return copy.requires_grad_(False) if hasattr(copy, "requires_grad_") else copy
