"""Quadrature for kernels in space: pieces between the kernel's kinks, graded toward its singularities.

A substitution s = a + d*q^m makes a singularity |s - a|^-alpha at the end a of a piece smooth in q (Davis and
Rabinowitz, "Methods of Numerical Integration", 1984, section 2.12).
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.ir.stencils import Cell, Stencil, UnitInterval, node
from symbolic_pinn.symbolic.checks.kernels import kernel_faults
from symbolic_pinn.symbolic.expr.algebra import apply, choose, compare, rounded, substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET
from symbolic_pinn.symbolic.features.finder import FeatureFinder
from symbolic_pinn.symbolic.kernel_shape import DISTANCE, KernelShape
from symbolic_pinn.symbolic.model import Context, Coordinate, Integral, LineIntegral

_MOST_PEAKS = 4  # that count in a kernel's rough mass
_SMOOTH_ENOUGH = 4.0  # a power of q from which on Gauss rules hardly notice that it is no polynomial


class Piece(NamedTuple):
    """From `anchor` to `anchor + length`, either way, with its nodes crowded toward the anchor by `power`."""

    anchor: sympy.Expr
    length: sympy.Expr
    sign: int
    power: float

    def near(self, variable: sympy.Symbol, kernel: sympy.Expr) -> sympy.Expr:
        """A kernel at `DISTANCE` from the anchor, as an expression at the outer point."""
        return substitute(kernel, {variable: self.anchor + DISTANCE, TARGET: variable}.get)


@dataclass(frozen=True)
class Pieces(UnitInterval):
    """Gauss-Legendre on `count` equal parts of [0, 1], each of which stands for one piece."""

    count: int

    def cells(self, context: Context) -> list[Cell]:
        edges = np.linspace(0, 1, self.count * math.ceil(4 / self.count) + 1).tolist()
        return [((a,), (b,)) for a, b in itertools.pairwise(edges)]


def grading(strength: float | None) -> float:
    """The power that smooths a singularity |s|^-strength. A logarithm has the strength 0, and no singularity None."""
    if strength is None:
        return 1.0
    whole = (m for m in (2, 3, 4) if strength and abs(m * strength - round(m * strength)) < 1e-3)
    return float(next(whole, max(_SMOOTH_ENOUGH, math.ceil(2 / (1 - strength)))))


def pieces(context: Context, entry: LineIntegral, split: bool = False) -> list[Piece]:
    """With `split`, pieces start from the outer point too, where a smooth kernel is likely to peak."""
    shape, found = KernelShape(context, entry, split), []
    for fault in kernel_faults(context, entry):
        raise fault
    for (start, first), (stop, last) in itertools.pairwise(shape.marks):
        powers, length = (grading(first), grading(last)), stop - start
        if min(powers) > 1:
            found += [Piece(start, length / 2, 1, powers[0]), Piece(stop, -length / 2, -1, powers[1])]
        else:
            back = powers[1] > 1 or (split and powers[0] == 1 and stop == shape.c.symbol)
            found.append(Piece(stop, -length, -1, powers[1]) if back else Piece(start, length, 1, powers[0]))
    return found


def simplest(context: Context, entry: Integral) -> Integral:
    """An integral over the whole of a line, of something without a singularity, as a plain integral over space."""
    if not isinstance(entry, LineIntegral) or context.space != [entry.axis] or entry.integrand.has(TARGET):
        return entry
    shape = KernelShape(context, entry)
    plain = None not in shape.whole() and all(strength is None for _, strength in shape.marks)
    return Integral(entry.integrand) if plain and not context.mapped else entry


def finder_along_distance(context: Context, entry: LineIntegral, near: sympy.Expr) -> FeatureFinder:
    """Of the jumps and peaks of a kernel, as `Piece.near` gives it, that keep their distance from the anchor."""
    reach = float(np.nan_to_num(context.high - context.low, nan=1.0)[entry.axis])
    line = (Coordinate(DISTANCE.name, -reach, reach),)
    return FeatureFinder(Context(coordinates=line, functions=context.functions, unknowns=context.unknowns), [near])


def kernel_mass(context: Context, entry: LineIntegral) -> float:
    """Roughly, the integral of the modulus of an integrand without fields."""
    shape, edges = KernelShape(context, entry), np.geomspace(1e-6, 1, 19)
    q, total, peak = np.sqrt(edges[1:] * edges[:-1])[:, None], 0.0, 0.0
    for piece in pieces(context, entry, split=True):
        distances = shape.values(piece.length) * q**piece.power
        near = piece.near(context.coordinates[entry.axis].symbol, entry.integrand)
        total += (
            np.nanmean(np.abs(shape.along(near, distances) * distances)) * piece.power * math.log(edges[-1] / edges[0])
        )
        for low, high in finder_along_distance(context, entry, near)().boxes[:_MOST_PEAKS]:
            peak = max(peak, np.nanmean(np.abs(shape.along(near, np.linspace(low, high, len(q))))) * (high - low)[0])
    return float(max(total, peak))


def stencil_in_space(
    context: Context, entry: LineIntegral, kernel: sympy.Expr, operand: sympy.Expr, parts: list[Piece] | None = None
) -> Stencil:
    """`kernel` holds all that may be singular. It is given the distance from an anchor, which rounding would lose."""
    c, parts = context.coordinates[entry.axis], parts or pieces(context, entry)
    positions, weights = [], []
    for index, (anchor, length, sign, power) in enumerate(parts):
        q, m = len(parts) * node(0) - index, rounded(power)
        q = q if power == 1 or len(parts) == 1 else apply(sympy.Abs, q)
        near = parts[index].near(c.symbol, kernel)
        test = compare(node(0), "<", S(index + 1) / len(parts)) if index + 1 < len(parts) else S.true
        positions.append((anchor + length * q**m, test))
        weight = len(parts) * sign * length * m * q ** (m - 1) * substitute(near, {DISTANCE: length * q**m}.get)
        weights.append((choose([(S.Zero, compare(length, "==", S.Zero)), (weight, S.true)]), test))
    position = choose(positions)
    if c.periodic and not (entry.low.is_number and entry.high.is_number and c.low <= entry.low <= entry.high <= c.high):
        period = rounded(c.high - c.low)
        position -= period * apply(sympy.floor, (position - rounded(c.low)) / period)
    carried = ((TARGET, c.symbol),) if operand.has(TARGET) else ()
    return Stencil(operand, ((entry.axis, position),), choose(weights), Pieces(len(parts)), carried)
