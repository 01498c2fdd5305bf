"""Where the integrand of an integral along a coordinate has kinks and singularities, and how strong those are."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import sympy
from sympy import S
from sympy.core.relational import Relational

from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic.expr.algebra import apply, is_constant, substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import find
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Context, LineIntegral
from symbolic_pinn.symbolic.probing import SiteEvaluator, Sites

DISTANCE = sympy.Symbol("@d", real=True)
_SAMPLES = 17
_NEAR = np.array([1e-40, 1e-80])  # distances, in lengths of the interval, at which only the leading power matters
_MOST_BRANCHES = 3  # of `abs` within one test


class KernelShape:
    """Positions are expressions at the outer point, as the limits are."""

    def __init__(self, context: Context, entry: LineIntegral, split: bool = False) -> None:
        self._split = split and entry.integrand.has(TARGET)
        self.context, self.entry, self.c = context, entry, context.coordinates[entry.axis]
        low, high = np.nan_to_num(context.low, nan=0.0), np.nan_to_num(context.high, nan=1.0)
        share = (np.arange(_SAMPLES) + 0.37) / _SAMPLES
        self._probe, self._sites = SiteEvaluator(context), Sites(context, low + (high - low) * share[:, None])
        self._length = high[entry.axis] - low[entry.axis]

    def values(self, expr: sympy.Expr, distance: float = 0.0) -> np.ndarray:
        """At sample points, with each unknown at its guess and arbitrary values for all else."""
        return self.along(expr, np.array([[distance]]))[0]

    def along(self, expr: sympy.Expr, distances: np.ndarray) -> np.ndarray:
        """The same for each row of values of `DISTANCE`."""
        middles = ((u, (u.low + u.high) / 2 if u.guess is None else u.guess) for u in self.context.unknowns)
        known, program = {u.symbol: np.float64(at) for u, at in middles if math.isfinite(at)}, Program([expr])
        return np.array([self._probe.run(program, self._sites, {**known, DISTANCE: row})[0] for row in distances])

    @cached_property
    def kinks(self) -> list[sympy.Expr]:
        """The places at which a test, a step, `abs`, a root or a logarithm of something linear changes."""
        variable, found = self.c.symbol, [self.c.symbol] * self._split
        for level in dict.fromkeys(_levels(self.entry.integrand, variable)):
            slope = partial_derivative(level, variable)
            if not slope.has(variable, TARGET) and slope != 0 and not jets_in(level):
                root = sympy.expand_mul(-substitute(level, {variable: S.Zero}.get) / slope)
                found.append(substitute(root, {TARGET: variable}.get))
        return list(dict.fromkeys(found))

    @cached_property
    def marks(self) -> list[tuple[sympy.Expr, float | None]]:
        """The limits and, in order between them, the kinks, each with its `strength`."""
        low, high = self.entry.low, self.entry.high
        first, last = self.values(low), self.values(high)
        inner: list[tuple[sympy.Expr, float | None, bool]] = []
        for kink in sorted(self.kinks, key=lambda kink: (not kink.has(self.c.symbol), self.values(kink).mean())):
            at = self.values(kink)
            # Kinks that move with the point keep their order among themselves, and so do those that rest.
            alike = not inner or kink.has(self.c.symbol) == inner[0][2]
            if alike and ((first < at) & (at < last)).any():
                sure = kink.is_number or (kink == self.c.symbol and (low, high) == self.whole())
                sure = sure and ((first <= at) & (at <= last)).all()
                clipped = kink if sure else apply(sympy.Min, apply(sympy.Max, kink, low), high)
                inner.append((clipped, self.strength(kink, 1, -1), kink.has(self.c.symbol)))
        return [(low, self.strength(low, 1)), *(mark[:2] for mark in inner), (high, self.strength(high, -1))]

    def whole(self) -> tuple[sympy.Expr | None, ...]:
        """The limits, where they are the ends of the interval."""
        ends = zip((self.entry.low, self.entry.high), (self.c.low, self.c.high), strict=True)
        return tuple(e if is_constant(e) and abs(float(e) - at) <= ROUND_OFF * self._length else None for e, at in ends)

    def strength(self, position: sympy.Expr, *sides: int) -> float | None:
        """The alpha of a factor |s - position|^-alpha; 0 for a logarithm or a root, and None where all is smooth."""
        if position.is_infinite or not any((kink - position).is_zero for kink in self.kinks):
            return None
        near = substitute(self.entry.integrand, {self.c.symbol: position + DISTANCE, TARGET: self.c.symbol}.get)
        found = []
        with np.errstate(all="ignore"):
            for side in sides:
                far, close = (np.abs(self.values(near, side * self._length * d)) for d in _NEAR)
                powers = np.log(close / far) / math.log(_NEAR[0] / _NEAR[1])
                found += np.where(np.isinf(close), 1.0, powers)[far > 0].tolist()
        power = max((each for each in found if not math.isnan(each)), default=0.0)
        if abs(power - round(power)) < 1e-6 and power < 0.5:
            return None
        return 0.0 if power < 0.02 else power


def _levels(expr: sympy.Basic, variable: sympy.Symbol) -> Iterator[sympy.Expr]:
    for part in sympy.preorder_traversal(expr):
        if isinstance(part, Relational | sympy.Min | sympy.Max):
            levels = [a - b for a, b in itertools.combinations(part.args, 2)]
        elif isinstance(part, sympy.Abs | sympy.sign | sympy.Heaviside | sympy.log):
            levels = [part.args[0]]
        elif part.is_Pow and not (part.exp.is_Integer and part.exp > 0):
            levels = [part.base]
        else:
            continue
        for level in (level for level in levels if level.has(variable)):
            for branch in _branches(level):
                yield from (factor.as_base_exp()[0] for factor in _factors(branch, variable))


def _branches(level: sympy.Expr) -> list[sympy.Expr]:
    """The level with each `abs` in it as either of its two branches."""
    inner = find(level, sympy.Abs)[:_MOST_BRANCHES]
    signs = itertools.product((1, -1), repeat=len(inner))
    return [substitute(level, {a: s * a.args[0] for a, s in zip(inner, each, strict=True)}.get) for each in signs]


def _factors(level: sympy.Expr, variable: sympy.Symbol) -> list[sympy.Expr]:
    """The factors of a level, where a difference of squares such as x^2 - s^2 has two, and a sine is its argument."""
    if isinstance(level, sympy.sin):
        return [level.args[0]]
    terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(level)]
    if len(terms) == 2 and terms[0][0] * terms[1][0] < 0:
        roots = [sympy.sqrt(abs(c)) * (rest.base if rest.is_Pow and rest.exp == 2 else 1) for c, rest in terms]
        if all(rest == 1 or (rest.is_Pow and rest.exp == 2) for _, rest in terms):
            return [roots[0] - roots[1], roots[0] + roots[1]]
    return [
        each
        for factor in sympy.Mul.make_args(level)
        for each in ([factor] if factor == level else _factors(factor, variable))
    ]
