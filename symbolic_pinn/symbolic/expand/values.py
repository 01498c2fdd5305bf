"""The values of expressions: scalars, tensors (arrays of scalars), tests and shapes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.algebra import compare, is_constant, value_of
from symbolic_pinn.symbolic.expr.nodes import Inside, facts, is_complex

Value = Any


def is_numeric(value: Value) -> bool:
    """Whether it is a scalar or a tensor."""
    return isinstance(value, sympy.Expr | np.ndarray)


def is_test(value: Value) -> bool:
    """Whether it is a Boolean expression."""
    return isinstance(value, sympy.Basic) and not isinstance(value, sympy.Expr)


def is_shape(value: Value) -> bool:
    """Whether it is a geometric shape."""
    return not isinstance(value, sympy.Basic | np.ndarray)


def shape_of(value: Value) -> tuple[int, ...]:
    """A tensor's sizes, and () for anything else."""
    return value.shape if isinstance(value, np.ndarray) else ()


def components(value: Value) -> list[sympy.Expr]:
    """The scalars of a value, in row-major order."""
    return list(numeric(value).flat) if not isinstance(value, sympy.Expr) else [value]


def tensor(items: Sequence[sympy.Expr], shape: tuple[int, ...]) -> Value:
    """The inverse of `components`."""
    if not shape:
        return items[0]
    array = np.empty(len(items), dtype=object)
    array[:] = items
    return array.reshape(shape)


def check_size(shape: tuple[int, ...]) -> None:
    """Raises for a tensor that is past the limits."""
    limits.enforce(len(shape), limits.RANK, "this tensor's rank is too high", "contract it sooner")
    limits.enforce(math.prod(shape), limits.SIZE, "this tensor has too many components", "contract it sooner")


def stack(items: Sequence[Value]) -> np.ndarray:
    """Values of one rank as the rows of a tensor."""
    shape = (len(items), *shape_of(items[0]))
    check_size(shape)
    for item in items:
        if shape_of(numeric(item)) != shape[1:]:
            raise CompileError(f"this holds both {describe(items[0])} and {describe(item)}", fix="give all one rank")
    return tensor([part for item in items for part in components(item)], shape)


def each(function: Callable[..., sympy.Expr], *values: Value) -> Value:
    """A function of scalars, applied component by component to values of one shape."""
    return tensor([function(*parts) for parts in zip(*map(components, values), strict=True)], shape_of(values[0]))


def describe(value: Value) -> str:
    """The kind of a value, for a message."""
    if not is_numeric(value):
        return "a test" if is_test(value) else "a shape"
    shape = shape_of(value)
    if len(shape) == 1:
        return f"a vector of {shape[0]} component{'s' * (shape[0] > 1)}"
    return f"a {' by '.join(map(str, shape))} tensor" if shape else "a scalar"


def numeric(value: Value) -> Value:
    """The value, which must be a scalar or a tensor."""
    if not is_numeric(value):
        fix = "write `1 if test else 0`" if is_test(value) else "a shape goes after `in` or `on`, or into `inside(...)`"
        raise CompileError(f"expected a value, but this is {describe(value)}", fix=fix)
    return value


def scalar(value: Value) -> sympy.Expr:
    """The value, which must be a scalar."""
    if not isinstance(numeric(value), sympy.Expr):
        fix = "use a component, `norm(...)` or `dot(...)`"
        raise CompileError(f"expected a scalar, but this is {describe(value)}", fix=fix)
    return value


def real(value: Value) -> sympy.Expr:
    """The value, which must be a real scalar."""
    if is_complex(scalar(value)):
        raise CompileError("expected a real value, but this is complex", fix="take its `re`, `im` or `abs`")
    return value


def test(value: Value) -> sympy.Basic:
    """`inside(shape)` is both a test and a number."""
    if isinstance(value, Inside):
        return compare(value, ">", sympy.S.Half)
    if not is_test(value):
        raise CompileError(f"expected a test, but this is {describe(value)}", fix="compare, as in `x < 0.5`")
    return value


def constant(value: Value, what: str) -> float:
    """The value as a finite number. `what` names it in a message."""
    if not is_constant(real(value)):
        names = sorted(s.name for s in facts(value).symbols if not s.is_Dummy and not s.name.startswith("@"))
        cause = f"{what} must be a known number" + (f", but depends on `{names[0]}`" if names else "")
        raise CompileError(cause, fix="define its value; an unknown cannot move the domain or a place")
    result = value_of(value)
    if not np.isfinite(result):
        raise CompileError(f"{what} is not a finite number", fix="check its value")
    return result
