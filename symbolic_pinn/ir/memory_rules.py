"""Quadrature for memory integrals and fractional derivatives, on a function that is known at all times."""

from __future__ import annotations

from dataclasses import replace

import sympy
from sympy import S

from symbolic_pinn.ir import kernels
from symbolic_pinn.ir.kernels import Piece, Pieces
from symbolic_pinn.ir.stencils import Stencil, node
from symbolic_pinn.symbolic.expr.algebra import apply, choose, compare, power, rounded
from symbolic_pinn.symbolic.expr.atoms import TARGET
from symbolic_pinn.symbolic.model import Context, LineIntegral

_RECENT = 3.0  # the least power that crowds nodes toward the present, where a short memory has all its weight
_FARTHEST, _FAR_POWER = 1e9, 12.0  # an infinite past ends this many spans of time back, and its nodes thin out so
_SMOOTHING = 3  # the power of q that is left of a fractional kernel, unless a lower one is smooth as well
_START = 6.0  # the power that crowds nodes toward the start, for an unknown order


def memory_stencil(context: Context, entry: LineIntegral, kernel: sympy.Expr, operand: sympy.Expr) -> Stencil:
    time, parts = context.coordinates[entry.axis], []
    entry = replace(entry, integrand=kernel * operand)
    if entry.low.is_infinite:
        end = apply(sympy.Min, entry.high, rounded(time.low))
        parts.append(Piece(end, -rounded(_FARTHEST * (time.high - time.low)), -1, _FAR_POWER))
        entry = replace(entry, low=end)
    parts += kernels.pieces(context, entry)
    if kernel.has(TARGET) and parts[-1].power == 1:
        parts[-1] = Piece(parts[-1].anchor + parts[-1].length, -parts[-1].length, -1, _RECENT)
    return kernels.stencil_in_space(context, entry, kernel, operand, parts)


def caputo_stencil(context: Context, axis: int, fraction: sympy.Expr, operand: sympy.Expr) -> Stencil:
    """The operand's integral against lag^-fraction, in two halves.

    In the later half a substitution removes the singularity exactly, for any value of an unknown order. In the earlier
    one the nodes crowd toward the start, where a solution goes like time^fraction.
    """
    time, rest = context.coordinates[axis], 1 - fraction
    half, early = (time.symbol - rounded(time.low)) / 2, compare(node(0), "<", S.Half)
    a, b = 2 * node(0), apply(sympy.Abs, 2 * node(0) - 1)
    start = rounded(kernels.grading(float(rest)) if fraction.is_number else _START)
    k = S.One if fraction.is_number and ((1 / rest).is_integer or 1 / rest > _SMOOTHING) else S(_SMOOTHING)
    position = choose([(rounded(time.low) + half * a**start, early), (time.symbol - half * b ** (k / rest), S.true)])
    older = start * a ** (start - 1) * power(apply(sympy.Abs, 2 - a**start), -fraction)
    weight = 2 * choose([(older, early), (k / rest * b ** (k - 1), S.true)])
    size = choose([(power(half, rest), compare(half, ">", S.Zero)), (S.Zero, S.true)])
    return Stencil(operand, ((axis, position),), size * weight, Pieces(2))
