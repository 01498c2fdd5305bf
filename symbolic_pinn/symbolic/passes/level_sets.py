"""The part of space in which a test holds, as a shape: exact for planes, balls and ellipses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import sympy
from sympy import S
from sympy.core.relational import Relational

from symbolic_pinn import geometry, limits
from symbolic_pinn.errors import CompileError, GeometryError
from symbolic_pinn.symbolic.expr.algebra import compare, is_constant, logic, substitute, value_of
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import Inside, facts, has
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features.enclosure import Enclosure
from symbolic_pinn.symbolic.features.switches import Switch, crossings
from symbolic_pinn.symbolic.model import Table
from symbolic_pinn.symbolic.tables import table_function

Shape = geometry.Shape
_PROBES = 256
_AREA = 0.01  # the share of the probes on which a level may vanish and still be a surface


def as_test(switch: sympy.Basic) -> sympy.Basic:
    """The test that holds where a step is high."""
    if isinstance(switch, sympy.Heaviside | sympy.sign):
        return compare(switch.args[0], ">", S.Zero)
    return compare(switch, ">", S.Half) if isinstance(switch, Inside) else switch


def is_planar(test: sympy.Basic) -> bool:
    """Whether every comparison in the test is linear in a single coordinate."""
    levels = [s.lhs - s.rhs for s in facts(test).switches if isinstance(s, Relational)]
    stairs = [s for s in facts(test).switches if isinstance(s, sympy.floor | sympy.Mod)]
    if has(test, Inside) or any(len(facts(stair).symbols) > 1 for stair in stairs):
        return False
    return all(
        len(symbols := facts(level).symbols) == 1 and is_constant(partial_derivative(level, *symbols))
        for level in levels
    )


@dataclass(frozen=True, eq=False)
class SpatialFormula:
    """Expressions of the coordinates in space, as a function of (N, dimension) points."""

    program: Program
    symbols: tuple[sympy.Symbol, ...]
    functions: list[Any]

    def columns(self, points: np.ndarray) -> np.ndarray:
        results = self.program(dict(zip(self.symbols, points.T, strict=True)), self.functions)
        return np.stack([np.broadcast_to(result, len(points)) for result in results], axis=1)

    def value(self, points: np.ndarray) -> np.ndarray:
        return self.columns(points)[:, 0]


@dataclass(frozen=True)
class _Outside:
    """All of space but a shape."""

    shape: Shape


_Side = Shape | _Outside | None  # None is the empty shape


class Sides:
    """The shapes on either side of tests of the coordinates in space. `_everywhere` is a box well past the domain."""

    def __init__(self, symbols: Sequence[sympy.Symbol], entries: Sequence[Any], domain: Shape) -> None:
        self._symbols, self._entries, self.domain = tuple(symbols), entries, domain
        self._functions: list[Any] = [table_function(entry) if isinstance(entry, Table) else None for entry in entries]
        self._low, self._high = (np.array(corner, dtype=float) for corner in domain.bounds)
        extent = self._high - self._low
        self._everywhere = _box(self._low - extent, self._high + extent)
        self._shapes: dict[tuple[sympy.Basic, bool], _Side] = {}

    def _formula(self, exprs: Sequence[sympy.Basic]) -> SpatialFormula:
        return SpatialFormula(Program(exprs), self._symbols, self._functions)

    def holds(self, tests: Sequence[sympy.Basic], points: np.ndarray) -> np.ndarray:
        return self._formula(tests).columns(points).astype(bool)

    def region(self, tests: Sequence[sympy.Basic], outcomes: Sequence[bool]) -> Shape:
        """The part of the domain in which each test has its outcome."""
        shapes = [self._shape(test, bool(outcome)) for test, outcome in zip(tests, outcomes, strict=True)]
        region = self._common([self.domain, *shapes])
        if region is None:
            raise GeometryError("a material is empty", fix="check the tests that bound it")
        return region

    def side(self, test: sympy.Basic) -> Shape | None:
        """A shape whose boundary is where the test changes, or None if it never does."""
        found = self._shape(test, True)
        return found.shape if isinstance(found, _Outside) else found

    def _shape(self, test: sympy.Basic, outcome: bool) -> _Side:
        if (test, outcome) not in self._shapes:
            self._shapes[test, outcome] = self._build(test, outcome)
        return self._shapes[test, outcome]

    def _build(self, test: sympy.Basic, outcome: bool) -> _Side:
        if test in (S.true, S.false):
            return self._everywhere if bool(test) == outcome else None
        if isinstance(test, sympy.Not):
            return self._shape(test.args[0], not outcome)
        if isinstance(test, sympy.And | sympy.Or):
            if isinstance(test, sympy.And) != outcome:
                return self._rest(self._shape(test, not outcome))
            return self._common([self._shape(part, outcome) for part in test.args])
        if test.rel_op in ("==", "!="):
            raise CompileError(
                "a material needs some thickness", fix="bound it with `<` and `>`; a line load is `delta`"
            )
        below = (test.rel_op in ("<", "<=")) == outcome
        if isinstance(test.lhs, Inside) and test.lhs.operands == self._symbols and test.rhs is S.Half:
            shape = test.lhs.args[0].value
            return self._rest(shape) if below else shape
        return self._below((test.lhs - test.rhs) * (1 if below else -1))

    def _rest(self, shape: _Side) -> _Side:
        if shape == self._everywhere:
            return None
        if isinstance(shape, _Outside):
            return shape.shape
        return self._everywhere if shape is None else _Outside(shape)

    def _common(self, shapes: Sequence[_Side]) -> Shape | None:
        """The intersection. Boxes are merged into one, and `everywhere` appears only if nothing else bounds it."""
        if any(shape is None for shape in shapes):
            return None
        corners = np.array([shape.bounds for shape in (self._everywhere, *shapes) if isinstance(shape, geometry.Box)])
        low, high = corners[:, 0].max(axis=0), corners[:, 1].min(axis=0)
        if (low >= high).any():
            return None
        kept = [shape for shape in shapes if isinstance(shape, Shape) and not isinstance(shape, geometry.Box)]
        if not kept or _box(low, high) != self._everywhere or self.domain not in kept:
            kept.insert(0, _box(low, high))
        removed = [shape.shape for shape in shapes if isinstance(shape, _Outside)]
        return reduce(lambda a, b: a - b, removed, reduce(lambda a, b: a & b, kept))

    def _below(self, level: sympy.Expr) -> _Side:
        """Where `level` is negative."""
        if facts(level).switches:
            raise CompileError("the interface's own formula has a jump", fix="join simple tests with `and` and `or`")
        if (test := _without_corner(level)) is not None:
            return self._shape(test, True) if test not in (S.true, S.false) else self._everywhere if test else None
        gradient = [partial_derivative(level, symbol) for symbol in self._symbols]
        if len(facts(level).symbols) == 1:
            return self._slabs(level, self._symbols.index(*facts(level).symbols))
        if all(map(is_constant, gradient)):
            normal = np.array([value_of(slope) for slope in gradient])
            size, offset = np.linalg.norm(normal), -self._formula([level]).value(np.zeros((1, len(normal))))[0]
            return geometry.HalfSpace(tuple((normal / size).tolist()), float(offset / size))
        bends = [partial_derivative(slope, symbol) for slope, symbol in zip(gradient, self._symbols, strict=True)]
        separable = all(facts(slope).symbols == {symbol} for slope, symbol in zip(gradient, self._symbols, strict=True))
        if separable and not has(level, sympy.Abs, sympy.Min, sympy.Max) and all(map(is_constant, bends)):
            curvatures = np.array([value_of(bend) for bend in bends])
            if (curvatures > 0).all() or (curvatures < 0).all():
                return self._ellipse(level, gradient, curvatures)
        return self._implicit(level, gradient)

    def _implicit(self, level: sympy.Expr, gradient: list[sympy.Expr]) -> Shape:
        function = self._formula([level]).value
        if np.mean(function(self.domain.sample(_PROBES, np.random.default_rng(0)).points) == 0) > _AREA:
            cause = "the two sides of a test are equal over a whole area, which leaves its interface open"
            raise CompileError(cause, fix="write a test that changes sign at the interface")
        return geometry.Implicit(function, self._formula(gradient).columns, len(self._symbols))

    def _ellipse(self, level: sympy.Expr, gradient: list[sympy.Expr], curvatures: np.ndarray) -> _Side:
        centre = -self._formula(gradient).columns(np.zeros((1, len(gradient))))[0] / curvatures + 0.0
        squares = -2 * self._formula([level]).value(centre[None])[0] / curvatures
        shape = None
        if squares[0] > 0:
            middle, radii = tuple(centre.tolist()), tuple(np.sqrt(squares).tolist())
            shape = geometry.Ball(middle, radii[0]) if len(set(radii)) == 1 else geometry.Ellipse(middle, radii)
        return shape if curvatures[0] > 0 else self._rest(shape)

    def _slabs(self, level: sympy.Expr, column: int) -> _Side:
        """Where a function of one coordinate is negative."""
        symbol, (low, high) = self._symbols[column], map(np.array, self._everywhere.bounds)
        along = SpatialFormula(Program([level]), (symbol,), self._functions)
        slope = partial_derivative(level, symbol)
        if is_constant(slope) and slope != 0 and not has(level, sympy.Abs, sympy.Min, sympy.Max):
            roots = np.array([value_of(-substitute(level, {symbol: S.Zero}.get) / slope)])
        else:
            roots = self._roots(level, symbol, (self._low[column], self._high[column]))
        limits.enforce(len(roots), limits.MATERIALS, "there are too many layers", "use a smooth coefficient")
        cuts = np.array(
            [self._low[column], *(r for r in roots if self._low[column] < r < self._high[column]), self._high[column]]
        )
        negative = along.value((cuts[:-1, None] + cuts[1:, None]) / 2) < 0
        cuts[0], cuts[-1] = low[column], high[column]
        slabs = []
        for index in np.flatnonzero(negative):
            low[column], high[column] = cuts[index : index + 2]
            slabs.append(_box(low, high))
        return reduce(lambda a, b: a + b, slabs) if slabs else None

    def _roots(self, level: sympy.Expr, symbol: sympy.Symbol, ends: tuple[float, float]) -> np.ndarray:
        bounds = Enclosure([level], self._entries)
        return crossings(
            Switch(level, level, 0),
            lambda low, high: bounds({symbol: (low, high)})[0],
            lambda x: bounds.program({symbol: x}, self._functions)[0],
            ends,
        )


def _box(low: np.ndarray, high: np.ndarray) -> Shape:
    return geometry.Box(tuple(low.tolist()), tuple(high.tolist()))


def _without_corner(level: sympy.Expr) -> sympy.Basic | None:
    """`level < 0` in simpler tests, where it compares a distance, a minimum or a maximum with a constant."""
    varying = [term for term in sympy.Add.make_args(level) if not is_constant(term)]
    if len(varying) != 1:
        return None
    cores = [factor for factor in sympy.Mul.make_args(varying[0]) if not is_constant(factor)]
    if len(cores) != 1:
        return None
    core, scale = cores[0], varying[0] / cores[0]
    bound = (varying[0] - level) / scale
    if core.is_Pow and core.exp is S.Half:
        smaller = compare(core.base, "<", bound**2) if value_of(bound) > 0 else S.false
    elif isinstance(core, sympy.Abs | sympy.Max | sympy.Min):
        parts = (core.args[0], -core.args[0]) if isinstance(core, sympy.Abs) else core.args
        smaller = logic(
            sympy.Or if isinstance(core, sympy.Min) else sympy.And, *[compare(p, "<", bound) for p in parts]
        )
    else:
        return None
    return smaller if value_of(scale) > 0 else logic(sympy.Not, smaller)
