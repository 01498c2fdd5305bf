"""Vector calculus in an orthonormal frame. The first index of a gradient is the direction of the derivative."""

from collections.abc import Sequence

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand.derivatives import derive
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expand.tensors import Gradient, padded, trimmed
from symbolic_pinn.symbolic.expand.values import Value, check_size, describe, each, numeric, shape_of, stack, tensor
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import bounded, multiply
from symbolic_pinn.symbolic.expr.calculus import partial_derivative

Index = tuple[int, ...]


def grad(scope: Scope, value: Value) -> Value:
    """The covariant gradient, one rank higher."""
    value = _operand(scope, value)
    check_size(shape := (len(scope.frame.axes), *shape_of(value)))
    result = tensor([_along(scope, value, index[0], index[1:]) for index in np.ndindex(shape)], shape)
    return result.view(Gradient) if len(shape) > 1 else trimmed(scope.frame, result)


def div(scope: Scope, value: Value) -> Value:
    """The divergence, which contracts the first index."""
    value, size = _operand(scope, value), len(scope.frame.axes)
    if shape_of(value)[:1] != (size,):
        cause = f"`div` needs a vector of {len(scope.frame.named)} or a tensor, but has {describe(value)}"
        raise CompileError(cause, fix="give it one component for each direction, as in `div(k*grad(u))`")
    shape = value.shape[1:]
    sums = [_total([_along(scope, value, j, (j, *index)) for j in range(size)]) for index in np.ndindex(shape)]
    return trimmed(scope.frame, tensor(sums, shape))


def laplace(scope: Scope, value: Value) -> Value:
    """The divergence of the gradient."""
    return div(scope, grad(scope, value))


def curl(scope: Scope, value: Value) -> Value:
    """In the plane, a scalar stands for a vector that points out of it."""
    value, size = _operand(scope, value), len(scope.frame.axes)

    def turn(i: int, j: int) -> sympy.Expr:
        return _total([_along(scope, value, i, (j,)), -_along(scope, value, j, (i,))])

    match size, shape_of(value):
        case 3, (3,):
            return trimmed(scope.frame, stack([turn(1, 2), turn(2, 0), turn(0, 1)]))
        case 2, (2,):
            return turn(0, 1)
        case 2, ():
            return stack([_along(scope, value, 1, ()), -_along(scope, value, 0, ())])
    fix = "give it a vector with one component for each direction, or in the plane a scalar"
    raise CompileError(f"`curl` in {size} dimensions cannot act on {describe(value)}", fix=fix)


def normal(scope: Scope) -> Value:
    """The outward unit normal."""
    scope.frame.require()
    return stack([atoms.normal(axis) for axis in scope.frame.axes if axis is not None])


def dn(scope: Scope, value: Value) -> Value:
    """The derivative along the outward normal."""
    if scope.frame.misnamed and len(scope.space) == 1:  # along a single line, any system has the same outward slope
        (axis,) = scope.space
        return each(lambda part: atoms.normal(axis) * derive(scope, part, axis, normal=True), value)
    value, outward = _operand(scope, value), padded(scope.frame, normal(scope))
    sums = [
        _total([outward[j] * _along(scope, value, j, index, outward=True) for j in scope.frame.named])
        for index in np.ndindex(shape_of(value))
    ]
    return trimmed(scope.frame, tensor(sums, shape_of(value)))


def _operand(scope: Scope, value: Value) -> Value:
    frame = scope.frame
    frame.require()
    value = padded(frame, numeric(value))
    if frame.system != "cartesian" and any(size != len(frame.axes) for size in shape_of(value)):
        cause = f"{describe(value)} does not fit these {frame.system} coordinates"
        raise CompileError(
            cause, fix=f"give a vector {len(frame.named)} components, and a tensor {len(frame.axes)} rows"
        )
    return value


def _total(terms: Sequence[sympy.Expr]) -> sympy.Expr:
    return bounded(sympy.Add(*terms))


def _along(scope: Scope, value: Value, direction: int, index: Index, outward: bool = False) -> sympy.Expr:
    """One component of the derivative per unit length along a direction, with the turning of the frame."""
    frame = scope.frame
    axis = frame.axes[direction]
    scope.spend()
    terms = []
    if axis is not None:
        terms.append(derive(scope, value[index] if index else value, axis, outward) / frame.scales[direction])
    if frame.system != "cartesian":
        for slot, i in enumerate(index):
            for k in range(len(frame.axes)):
                turning = _curvature(scope, k, i) * int(i == direction) - _curvature(scope, i, k) * int(k == direction)
                terms.append(multiply(turning, value[(*index[:slot], k, *index[slot + 1 :])]))
    return _total(terms)


def _curvature(scope: Scope, across: int, along: int) -> sympy.Expr:
    """How fast the direction `across` turns towards `along`, per unit length along the latter."""
    scales, axis = scope.frame.scales, scope.frame.axes[across]
    if axis is None or across == along:
        return S.Zero
    return partial_derivative(scales[along], scope.symbols[axis]) / (scales[across] * scales[along])
