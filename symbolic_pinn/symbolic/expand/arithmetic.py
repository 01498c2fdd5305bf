"""Sums, products and choices of values of any kind."""

from collections.abc import Sequence

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import tensors
from symbolic_pinn.symbolic.expand.frames import Frame
from symbolic_pinn.symbolic.expand.values import Value, describe, each, is_shape, numeric, shape_of
from symbolic_pinn.symbolic.expr import algebra


def negative(value: Value) -> Value:
    """Minus a scalar or a tensor."""
    return _like(value, each(lambda part: -part, value))


def total(frame: Frame, values: Sequence[Value], signs: Sequence[str]) -> Value:
    """A sum of scalars or of tensors, or the union, difference or intersection of shapes."""
    if any(map(is_shape, values)):
        return _joined(values, signs)
    if "&" in signs:
        raise CompileError("`&` joins shapes", fix="join tests with `and`")
    terms = [values[0], *(negative(v) if sign == "-" else v for sign, v in zip(signs, values[1:], strict=True))]
    result = each(lambda *parts: algebra.bounded(sympy.Add(*parts)), *tensors.matched(frame, terms, "cannot add"))
    oriented = any(isinstance(term, tensors.Gradient) for term in terms) and not np.array_equal(result, result.T)
    return result.view(tensors.Gradient) if oriented else result


def _joined(shapes: Sequence[Value], signs: Sequence[str]) -> Value:
    if "&" in signs and len(set(signs)) > 1:
        raise CompileError("`&` beside `+` or `-` has two readings", fix="write `(a - b) & c` or `a - (b & c)`")
    for shape in shapes:
        if not is_shape(shape):
            fix = "define each part as a shape, as in `hole = disk((0, 0), 0.1)`"
            raise CompileError(f"cannot join a shape and {describe(shape)}", fix=fix)
    result = shapes[0]
    for sign, shape in zip(signs, shapes[1:], strict=True):
        result = result + shape if sign == "+" else result - shape if sign == "-" else result & shape
    return result


def product(frame: Frame, values: Sequence[Value], signs: Sequence[str]) -> Value:
    """Left to right, but with the scalars multiplied once: that is quicker, and the same however they are grouped."""
    scalars: list[sympy.Expr] = []
    carried = None
    for sign, value in zip(("*", *signs), map(numeric, values), strict=True):
        if not shape_of(value):
            scalars.append(algebra.power(value, S.NegativeOne) if sign == "/" else value)
        elif sign == "/":
            raise CompileError(f"cannot divide by {describe(value)}", fix="divide by its `norm` or by a component")
        elif carried is None:
            carried = value
        elif sign == "*":
            cause = f"`*` between {describe(carried)} and {describe(value)} has several readings"
            raise CompileError(cause, fix="write `dot(a, b)`, `cross(a, b)` or `outer(a, b)`")
        else:
            carried = (tensors.dot if sign == "·" else tensors.cross)(frame, carried, value)
            if not shape_of(carried):
                scalars.append(carried)
                carried = None
    while len(scalars) > 8:  # in groups, so that a long product of large numbers stops early
        scalars = [algebra.multiply(*scalars[start : start + 8]) for start in range(0, len(scalars), 8)]
    if carried is None:
        return algebra.multiply(*scalars)
    return _like(carried, each(lambda part: algebra.multiply(*scalars, part), carried))


def choice(frame: Frame, values: Sequence[Value], tests: Sequence[sympy.Basic]) -> Value:
    """The first value whose test holds, component by component."""
    branches = tensors.matched(frame, values, "cannot choose between")
    return each(lambda *parts: algebra.choose(list(zip(parts, (*tests, S.true), strict=True))), *branches)


def _like(original: Value, scaled: Value) -> Value:
    return scaled.view(tensors.Gradient) if isinstance(original, tensors.Gradient) else scaled
