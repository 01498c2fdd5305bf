"""Algebra on vectors and tensors, with checked ranks.

Where a curved frame has directions without a coordinate, a vector may leave them out; a tensor never does.
"""

from collections.abc import Sequence

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand.frames import Frame
from symbolic_pinn.symbolic.expand.values import (
    Value,
    check_size,
    components,
    describe,
    numeric,
    shape_of,
    stack,
    tensor,
)
from symbolic_pinn.symbolic.expr.algebra import bounded, multiply, power
from symbolic_pinn.symbolic.expr.complexes import modulus, squared_modulus


class Gradient(np.ndarray):
    """The gradient of a vector or a tensor, whose index order books disagree on."""


def padded(frame: Frame, value: Value) -> Value:
    """A vector with zeros for the directions that it leaves out."""
    if frame.system == "cylindrical" and frame.named == [0] and shape_of(value) == (2,):
        return stack([*value, S.Zero])
    if shape_of(value) != (len(frame.named),) or len(frame.named) == len(frame.axes):
        return value
    given = dict(zip(frame.named, value, strict=True))
    return stack([given.get(direction, S.Zero) for direction in range(len(frame.axes))])


def trimmed(frame: Frame, value: Value) -> Value:
    """A vector without the directions that have no coordinate, if it is zero along them."""
    if shape_of(value) != (len(frame.axes),):
        return value
    zero = all(part == 0 for part, axis in zip(value, frame.axes, strict=True) if axis is None)
    return value[frame.named] if zero else value


def matched(frame: Frame, values: Sequence[Value], what: str) -> list[Value]:
    """Values of one shape. A literal 0 stands for zero of any rank."""
    shapes = {shape_of(numeric(value)) for value in values if value is not S.Zero}
    if len(shapes) > 1:
        values = [padded(frame, value) for value in values]
    first = next((value for value in values if value is not S.Zero), S.Zero)
    for value in values:
        if value is not S.Zero and shape_of(value) != shape_of(first):
            fix = "give both the same rank: `dot`, `div` and `norm` make a scalar of a vector"
            raise CompileError(f"{what} {describe(first)} and {describe(value)}", fix=fix)
    zero = tensor([S.Zero] * len(components(first)), shape_of(first))
    return [zero if value is S.Zero else value for value in values]


def identity(frame: Frame) -> Value:
    """The identity tensor over the frame's directions."""
    frame.require()
    size = len(frame.axes)
    return tensor([S(int(i == j)) for i in range(size) for j in range(size)], (size, size))


def dot(frame: Frame, left: Value, right: Value) -> Value:
    """Contracts the last index of the left with the first of the right."""
    if not (shape_of(numeric(left)) and shape_of(numeric(right))):
        cause = f"`dot` needs vectors or tensors, but has {describe(left)} and {describe(right)}"
        raise CompileError(cause, fix="multiply by a scalar with `*`")
    if isinstance(left, Gradient) and right.ndim == 1:
        fix = "write `dot(V, grad(U))` for (V·∇)U, or `dot(V, transpose(grad(U)))` for the other"
        raise CompileError("books disagree on `dot(grad(U), V)` for a vector U", fix=fix)
    if left.shape[-1] != right.shape[0]:
        left, right = padded(frame, left), padded(frame, right)
    if left.shape[-1] != right.shape[0]:
        raise CompileError(f"`dot` cannot join {describe(left)} and {describe(right)}", fix="give both the same size")
    check_size((*left.shape, *right.shape[1:])[-4:])
    rows, columns = left.reshape(-1, len(right)), right.reshape(len(right), -1).T
    sums = [bounded(sympy.Add(*map(multiply, row, column))) for row in rows for column in columns]
    return trimmed(frame, tensor(sums, (*left.shape[:-1], *right.shape[1:])))


def outer(frame: Frame, left: Value, right: Value) -> Value:
    """The tensor product."""
    left, right = padded(frame, left), padded(frame, right)
    check_size(shape := (*shape_of(left), *shape_of(right)))
    return tensor([multiply(a, b) for a in components(left) for b in components(right)], shape)


def cross(frame: Frame, left: Value, right: Value) -> Value:
    """In the plane, a scalar stands for a vector that points out of it."""
    a, b = padded(frame, numeric(left)), padded(frame, numeric(right))
    match shape_of(a), shape_of(b):
        case (3,), (3,):
            return trimmed(frame, stack([bounded(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2]) for i in range(3)]))
        case (2,), (2,):
            return bounded(a[0] * b[1] - a[1] * b[0])
        case (), (2,):
            return stack([multiply(-a, b[1]), multiply(a, b[0])])
        case (2,), ():
            return cross(frame, -b, a)
    cause = f"`cross` cannot join {describe(left)} and {describe(right)}"
    raise CompileError(cause, fix="give it two vectors of 2 or of 3 components")


def _matrix(value: Value, name: str, square: bool = True) -> np.ndarray:
    shape = shape_of(numeric(value))
    if len(shape) != 2 or (square and shape[0] != shape[1]):
        raise CompileError(
            f"`{name}` needs a square tensor, but has {describe(value)}", fix="give it one, as `grad(U)`"
        )
    return np.asarray(value)


def transpose(value: Value) -> Value:
    """The transpose of a tensor of rank 2."""
    return _matrix(value, "transpose", square=False).T


def trace(value: Value) -> Value:
    """The sum of a square tensor's diagonal."""
    return bounded(sympy.Add(*_matrix(value, "trace").diagonal()))


def sym(value: Value) -> Value:
    """The symmetric part of a square tensor."""
    matrix = _matrix(value, "sym")
    return tensor([bounded((a + b) / 2) for a, b in zip(matrix.flat, matrix.T.flat, strict=True)], matrix.shape)


def norm(value: Value) -> Value:
    """The Euclidean norm of a vector, or the Frobenius norm of a tensor."""
    parts = components(value)
    return modulus(parts[0]) if len(parts) == 1 else power(sympy.Add(*map(squared_modulus, parts)), S.Half)
