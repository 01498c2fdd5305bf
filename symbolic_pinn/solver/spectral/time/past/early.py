"""The part of a memory integral that lies before the start, where the histories are its operand."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.spectral.time.past import lags
from symbolic_pinn.solver.spectral.time.past.lags import LAG
from symbolic_pinn.symbolic.expr.algebra import apply, choose, compare, rounded, substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET, Call, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import Held, facts, find
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features.finder import FeatureFinder
from symbolic_pinn.symbolic.memory import history_of
from symbolic_pinn.symbolic.model import Context, Coordinate, LineIntegral, Table
from symbolic_pinn.symbolic.tables import known_functions

_ACCURACY = 1e-11
_FARTHEST = 1e40  # spans of time, where an infinite past is cut off
_SPAN_EDGES = 4.0 ** np.arange(-12, 13)  # lags, in spans of time, between which a kernel's bulk cannot hide
_REACHES = np.array([4.0, 1e3, 1e6])  # spans of time, within each of which features are looked for


def early_integral(form: Form, entry: LineIntegral) -> sympy.Expr:
    time = form.coordinates[entry.axis]
    integrand = entry.integrand.xreplace({jet.symbol: history_of(form, jet) for jet in jets_in(entry.integrand)})
    fitted = any(not isinstance(form.functions[call.index], Table) for call in find(integrand, Call))
    if fitted or any(symbol.name.startswith("@i") for symbol in facts(integrand).symbols):
        cause = "a memory that reaches before the start cannot hold an integral, nor a function other than a table"
        raise UsageError(cause, fix='solve with method="network"')
    now = {time.symbol: TARGET}
    since, farthest = TARGET - rounded(time.low), rounded(_FARTHEST * (time.high - time.low))
    ends = [farthest if end.is_infinite else TARGET - end.xreplace(now) for end in (entry.high, entry.low)]
    nearest, oldest = (apply(sympy.Max, end, since) if (end - since).free_symbols else end for end in ends)
    nearest = since if ends[0] == 0 else nearest
    return _Quadrature(form, lags.in_lag(integrand, time.symbol), nearest, oldest).node()


class _Quadrature:
    """The integral over `LAG` between two lags. `TARGET` is the time."""

    def __init__(self, form: Form, integrand: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> None:
        self.form, self.integrand, self.limits = form, integrand, (low, high)
        self.time = form.coordinates[form.time or 0]
        self.symbols = sorted({TARGET, *facts(sympy.Tuple(integrand, low, high)).symbols} - {LAG}, key=str)
        self._programs, self._functions = (Program([integrand]), Program(self.limits)), known_functions(form)
        self._last: tuple[bytes, np.ndarray] = (b"", np.zeros(0))
        self._finders = cache(self._finders_within)

    def node(self) -> sympy.Expr:
        operands = [self.time.symbol if symbol == TARGET else symbol for symbol in self.symbols]
        return EarlyIntegral(Held(self, "history"), *operands) if self.integrand != 0 else S.Zero

    def slope(self, index: int) -> sympy.Expr:
        """Leibniz's rule."""
        symbol, (low, high) = self.symbols[index], self.limits
        ends = S.Zero
        for end, sign in ((low, -1), (high, 1)):
            if (speed := partial_derivative(end, symbol)) != 0:
                ends += sign * speed * substitute(self.integrand, {LAG: end}.get)
        ends = choose([(ends, compare(low, "<", high)), (S.Zero, S.true)]).xreplace({TARGET: self.time.symbol})
        return ends + _Quadrature(self.form, partial_derivative(self.integrand, symbol), low, high).node()

    def __call__(self, *arrays: Any) -> np.ndarray:
        columns = np.broadcast_arrays(*arrays)
        table = np.array(columns, dtype=float).reshape(len(columns), -1)
        if self._last[0] != (key := table.tobytes()):
            self._last = key, self._values(dict(zip(self.symbols, table, strict=True)))
        return self._last[1].reshape(columns[0].shape)

    def _edges(self, given: dict[sympy.Symbol, np.ndarray], oldest: float) -> np.ndarray:
        """(rows, edges): lags between which no jump or peak of the kernel or of the history hides."""
        times, span = given[TARGET][:, None], self.time.high - self.time.low
        scalars = {key: float(column[0]) for key, column in given.items() if key != TARGET and not np.ptp(column)}
        edges = [_SPAN_EDGES * span + 0 * times]
        for reach in _REACHES[: 1 + _REACHES.searchsorted(oldest / span)] * span:
            of_kernel, of_history = (finder(scalars, self._functions).cuts(0) for finder in self._finders(reach))
            edges += [of_kernel + 0 * times, np.maximum(times - of_history, span * _SPAN_EDGES[0])]
        return np.concatenate(edges, axis=1)

    def _finders_within(self, reach: float) -> tuple[FeatureFinder, FeatureFinder]:
        """Of the features along the lag, and along the time before the start."""
        form, time = self.form, self.time
        along_lag, before = (
            Context(coordinates=(line,), functions=form.functions, unknowns=form.unknowns)
            for line in (Coordinate(LAG.name, 0.0, reach), Coordinate(time.name, time.low - reach, time.low))
        )
        in_time = substitute(self.integrand, {LAG: TARGET - time.symbol}.get)
        return FeatureFinder(along_lag, [self.integrand]), FeatureFinder(before, [in_time])

    def _values(self, given: dict[sympy.Symbol, np.ndarray]) -> np.ndarray:
        times = given[TARGET]
        low, high = (end + 0 * times for end in self._programs[1](given, self._functions))
        signs, low, high = np.sign(high - low), np.minimum(low, high), np.maximum(low, high)
        low = np.maximum(low, lags.least_lag(S.One, times))
        if not len(rows := np.flatnonzero(high > low)):
            return np.zeros(len(times))

        def function(owners: np.ndarray, at: np.ndarray) -> np.ndarray:
            some = {symbol: column[rows[owners]] for symbol, column in given.items()}
            return self._programs[0](some | {LAG: at}, self._functions)[0]

        edges = self._edges({symbol: column[rows] for symbol, column in given.items()}, float(high.max()))
        rule = lags.subdivided(function, low[rows], high[rows], edges, _ACCURACY)
        return signs * np.bincount(rows[rule.owners], (rule.weights * rule.values).sum(axis=1), len(times))


class EarlyIntegral(sympy.Function):
    """EarlyIntegral(Held(quadrature), *operands): a node that a `Program` computes by its own rule."""

    is_real = True

    @property
    def operands(self) -> tuple[sympy.Expr, ...]:
        return self.args[1:]

    def on_arrays(self, *arrays: np.ndarray) -> np.ndarray:
        return self.args[0].value(*arrays)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self.args[0].value.slope(argindex - 2) if argindex > 1 else S.Zero

    def _eval_evalf(self, prec: int) -> None:
        return None
