"""What dimensional analysis knows of a value, and arithmetic on that."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.units.dimensions import PURE, TEMPERATURE, Dimension, DimensionSolver
from symbolic_pinn.syntax.tree import Node

TEMPERATURE_ONLY, DIFFERENCE_ONLY = frozenset({1.0}), frozenset({0.0})
EITHER = TEMPERATURE_ONLY | DIFFERENCE_ONLY
_MOST_SHIFTS = 256  # beyond this a sum is not judged
_QUOTED = 48  # characters of a term in a message


@dataclass(frozen=True)
class Measure:
    """`dimension` is None for 0, which fits every one. A vector that is written out has `items`.

    `sample` is the value if that is a known constant, and else a stand-in that equal expressions share: it makes
    m^n * m^(1 - n) a length. `axes` are the coordinates that the value varies along.

    `shifts` holds by how much the value could move if the zero of temperature moved by 1: by 1 for a temperature and
    by 0 for a difference. Where a `celsius` value takes part, anything else depends on the choice of that zero.
    """

    dimension: Dimension | None = PURE
    sample: float = 1.0
    axes: frozenset[str] = frozenset()
    shifts: frozenset[float] = EITHER
    celsius: bool = False
    items: tuple[Measure, ...] = ()


ANYTHING = Measure(None, 0.0)


def stand_in(*identity: object) -> float:
    """A number between 0.5 and 1.5 that is the same in every run."""
    return 0.5 + zlib.crc32(repr(identity).encode()) / 2**32


def derived(dimension: Dimension | None, operation: str, parts: Sequence[Measure]) -> Measure:
    """The result of an operation that does not keep track of values or of temperatures."""
    samples = [float(f"{part.sample:.12g}") for part in parts]
    return Measure(dimension, stand_in(operation, samples), frozenset().union(*(part.axes for part in parts)))


def each(function: Callable[..., Measure], *parts: Measure) -> Measure:
    """Component by component, so that a vector may hold a position and a speed."""
    if not (count := max(len(part.items) for part in parts)):
        return function(*parts)
    columns = [[part.items[i % len(part.items)] if part.items else part for part in parts] for i in range(count)]
    return vector([each(function, *column) for column in columns])


def vector(items: Sequence[Measure]) -> Measure:
    return replace(derived(None, "vector", items), items=tuple(items))


def quoted(node: Node) -> str:
    return f"`{node.source[:_QUOTED]}{'…' * (len(node.source) > _QUOTED)}`"


class MeasureAlgebra:
    """Combines measures, and refuses those that do not fit. Temperatures are `judged` once dimensions are known."""

    def __init__(self, solver: DimensionSolver, judged: bool) -> None:
        self.solver, self.judged = solver, judged

    def describe(self, dimension: Dimension) -> str:
        reduced = self.solver.reduced(dimension)
        return f"in {reduced}" if reduced else "a pure number"

    def same(self, first: Measure, second: Measure, about: Node | str, node: Node) -> Dimension | None:
        """The dimension that two scalars must share. `about` names the first, and `node` is the second."""
        if first.dimension is None or second.dimension is None:
            return second.dimension if first.dimension is None else first.dimension
        if not self.solver.equate(first.dimension, second.dimension):
            subject, kinds = about if isinstance(about, str) else quoted(about), (first.dimension, second.dimension)
            one, other = map(self.describe, kinds)
            fix = f"check the unit of each constant: the two differ by {self.solver.reduced(kinds[0] / kinds[1])}"
            if not all(map(self.solver.reduced, kinds)):
                fix = "in a text with units a bare number is a pure number: give it its unit, as in `20[cm]`"
            raise CompileError(f"dimension mismatch: {subject} is {one}, but {quoted(node)} is {other}", node.span, fix)
        return first.dimension

    def scalar(self, measure: Measure, node: Node) -> Measure:
        """The measure that all of a vector's components share."""
        dimension = measure.dimension
        for item in measure.items:
            dimension = self.same(Measure(dimension), self.scalar(item, node), "one component", node)
        return replace(measure, dimension=dimension, items=()) if measure.items else measure

    def total(self, first: Measure, second: Measure, sign: int, about: Node | str, node: Node) -> Measure:
        def add(a: Measure, b: Measure) -> Measure:
            dimension = self.same(a, b, about, node)
            shifts = _shifts(p + sign * q for p in a.shifts for q in b.shifts)
            known = len(shifts) <= _MOST_SHIFTS
            sample = _finite(a.sample + sign * b.sample)
            return Measure(
                dimension, sample, a.axes | b.axes, shifts if known else EITHER, known and (a.celsius or b.celsius)
            )

        return each(add, first, second)

    def equal(self, first: Measure, second: Measure, about: Node | str, node: Node) -> None:
        """The two sides of an equation or a test."""
        each(lambda part: self.judge(part, node, DIFFERENCE_ONLY), self.total(first, second, -1, about, node))

    def product(self, factors: Sequence[Measure], powers: Sequence[int], nodes: Sequence[Node]) -> Measure:
        """Each of the scalar factors has the power 1 or -1."""
        dimension: Dimension | None = PURE
        for factor, power in zip(factors, powers, strict=True):
            dimension = None if dimension is None or factor.dimension is None else dimension * factor.dimension**power
        terms = [(f.sample if power > 0 else 1 / (f.sample or 1.0)) for f, power in zip(factors, powers, strict=True)]
        result = replace(derived(dimension, "*", factors), sample=_finite(math.prod(terms)))
        hot = [i for i, factor in enumerate(factors) if powers[i] > 0 and self.is_temperature(factor)]
        carrier = max(hot, key=lambda i: factors[i].celsius) if hot and self.is_temperature(result) else None
        for index, factor in enumerate(factors):
            if index != carrier:
                self.judge(factor, nodes[index])
        if carrier is None:
            return result
        weight = _finite(math.prod(terms[:carrier] + terms[carrier + 1 :]))
        shifts = _shifts(shift * weight for shift in factors[carrier].shifts)
        return replace(result, shifts=shifts, celsius=factors[carrier].celsius)

    def power(self, base: Measure, exponent: float) -> Measure:
        dimension = None if base.dimension is None else base.dimension**exponent
        try:
            return Measure(dimension, math.pow(base.sample, exponent), base.axes)
        except (OverflowError, ValueError):
            return derived(dimension, f"^{exponent}", [base])

    def either(self, options: Sequence[Measure], nodes: Sequence[Node]) -> Measure:
        """One of several values, as a choice or `max` gives."""

        def merged(*parts: Measure) -> Measure:
            dimension = None
            for part, node in zip(parts, nodes, strict=True):
                dimension = self.same(Measure(dimension), self.judge(part, node), nodes[0], node)
            shifts = frozenset.intersection(*(part.shifts for part in parts)) or EITHER
            return replace(derived(dimension, "if", parts), shifts=shifts, celsius=any(p.celsius for p in parts))

        return each(merged, *options)

    def is_temperature(self, measure: Measure) -> bool:
        return (
            self.judged and measure.dimension is not None and not self.solver.reduced(measure.dimension / TEMPERATURE)
        )

    def judge(self, measure: Measure, node: Node, allowed: frozenset[float] = EITHER) -> Measure:
        if self.judged and measure.celsius and allowed.isdisjoint(map(abs, measure.shifts)):
            raise two_readings(node)
        return measure


def two_readings(node: Node) -> CompileError:
    cause = f"{quoted(node)} has two readings: its degrees may be a temperature or a difference"
    fix = "write a difference in kelvins, as in `20[degC] + 5[K]`, and also a temperature that is scaled: `293.15[K]`"
    return CompileError(cause, node.span, fix)


def _shifts(values: Iterable[float]) -> frozenset[float]:
    return frozenset(round(value, 9) for value in values)


def _finite(value: float) -> float:
    return value if math.isfinite(value) else stand_in(value)
