"""Calls of the built-in functions."""

from __future__ import annotations

from collections.abc import Callable

import sympy
from sympy import S

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import fractional, operators, tensors, values
from symbolic_pinn.symbolic.expand.integrals import integrate
from symbolic_pinn.symbolic.expand.line_integrals import integrate_along
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expand.shapes import build_shape, inside
from symbolic_pinn.symbolic.expand.table_calls import table
from symbolic_pinn.symbolic.expand.values import Value
from symbolic_pinn.symbolic.expr import algebra, complexes
from symbolic_pinn.symbolic.expr.nodes import Impulse, is_complex, jets
from symbolic_pinn.symbolic.expr.operations import NAMED
from symbolic_pinn.symbolic.resolve.vocabulary import FUNCTIONS, SHAPES
from symbolic_pinn.syntax import lacking, tree

_OF_SCALAR: dict[str, Callable[[sympy.Expr], sympy.Expr]] = {
    "log10": lambda x: algebra.apply(sympy.log, x) / sympy.log(10),
    "sqrt": lambda x: algebra.power(x, S.Half),
    "cot": lambda x: algebra.apply(sympy.cos, x) * algebra.power(algebra.apply(sympy.sin, x), S.NegativeOne),
    "coth": lambda x: algebra.power(algebra.apply(sympy.tanh, x), S.NegativeOne),
    "abs": complexes.modulus,
    "delta": lambda x: Impulse(values.real(x)),
}
_OF_PARTS: dict[str, Callable[[sympy.Expr], sympy.Expr]] = {
    "re": lambda x: complexes.split(x)[0],
    "im": lambda x: complexes.split(x)[1],
    "conj": complexes.conjugate,
}
_OF_TENSOR = {"transpose": tensors.transpose, "trace": tensors.trace, "sym": tensors.sym, "norm": tensors.norm}
_OF_PAIR = {"dot": tensors.dot, "cross": tensors.cross, "outer": tensors.outer}
_OVER_SPACE = {"grad": operators.grad, "div": operators.div, "curl": operators.curl, "dn": operators.dn}
_OVER_SPACE |= {"laplace": operators.laplace, "Δ": operators.laplace}
_NO_NEGATIVE_ORDER = "the language has no derivative of negative order: write `integral(u(s) for s in [0, t])`"


def call(expand: Expand, name: str, node: tree.Application) -> Value:
    """The value of a call of the built-in function `name`."""
    _check_call(name, node)
    scope, first = expand.scope, node.arguments[0]
    if name in _OF_SCALAR:
        return _OF_SCALAR[name](expand.checked(first, values.scalar))
    if name in NAMED:
        return _elementary(scope, name, [expand.checked(argument, values.scalar) for argument in node.arguments])
    if name in _OF_PARTS:
        return values.each(_OF_PARTS[name], expand(first))
    if name in _OF_TENSOR:
        return _OF_TENSOR[name](expand(first))
    if name in _OF_PAIR:
        return _OF_PAIR[name](scope.frame, *map(expand, node.arguments))
    if name in _OVER_SPACE:
        return _OVER_SPACE[name](scope, expand(first))
    if name in SHAPES:
        return build_shape(expand, name, node.arguments)
    if name in ("integral", "mean") and isinstance(first, tree.Ranged):
        return integrate_along(expand, first, mean=name == "mean")
    if name in ("integral", "mean"):
        return integrate(expand, node, mean=name == "mean")
    return {"diff": _diff, "column": _column, "table": table, "inside": inside}[name](expand, node)


def _check_call(name: str, node: tree.Application) -> None:
    fewest, most = FUNCTIONS[name]
    if not fewest <= len(node.arguments) <= most:
        count = f"{fewest} argument{'s' * (fewest > 1)}" + (" or more" if most > fewest else "")
        fix = lacking.ARGUMENTS.get(name, "a point or a vector has its own brackets, as in `(0, 1)`")
        raise CompileError(f"`{name}` takes {count}, not {len(node.arguments)}", fix=fix)
    if (
        node.place
        and name not in ("integral", "mean")
        and (name != "table" or node.place.sites or node.place.elsewhere)
    ):
        raise CompileError("only `integral` and `mean` take a place", node.place.span, "move it after the equation")


def _elementary(scope: Scope, name: str, arguments: list[sympy.Expr]) -> sympy.Expr:
    if len(arguments) > 1:
        limits.enforce(len(arguments), limits.DIMENSION, f"`{name}` has too many arguments", "use a table")
        arguments = [values.real(argument) for argument in arguments]
    if name.startswith("bessel") and (jets(arguments[0]) or scope.unknowns_in(arguments[0])):
        raise CompileError(f"the order of `{name}` must be known", fix=f"write the order first, as in `{name}(0, x)`")
    if name == "mod" and arguments[1] == 0:
        raise CompileError("this divides by zero", fix="check the value of the divisor")
    result = algebra.apply(NAMED[name].node, *arguments)
    if is_complex(result):
        complexes.split(result)  # refuses, here rather than later, a function that takes only real arguments
    return algebra.bounded(result)


def _whole_number(expand: Expand, node: tree.Node, what: str, lowest: int, fix: str) -> int:
    number = expand.checked(node, values.constant, what)
    if number < lowest or not number.is_integer():
        raise CompileError(f"{what} must be a whole number from {lowest}", node.span, fix)
    return int(number)


def _column(expand: Expand, node: tree.Application) -> Value:
    return expand.column(_whole_number(expand, node.arguments[0], "a column's position", 1, 'or name it, as in "Time"'))


def _diff(expand: Expand, node: tree.Application) -> Value:
    by: list[str] = []
    repeatable = False
    for argument in node.arguments[1:]:
        value = expand(argument) if not _is_free(expand, argument) else None
        if repeatable and isinstance(value, sympy.Expr) and fractional.is_fractional(expand.scope, value, by[-1]):
            if argument is not node.arguments[-1]:
                raise CompileError("a fractional order comes last", argument.span, "write `diff(u, x, t, 0.5)`")
            return fractional.caputo(expand.scope, expand.derivative(expand(node.arguments[0]), by[:-1]), by[-1], value)
        if isinstance(value, sympy.Symbol) and value in expand.scope.axis_of:
            by.append(value.name)
            repeatable = True
        elif repeatable and isinstance(value, sympy.Expr) and algebra.is_constant(value):
            order = _whole_number(expand, argument, "the order", 0, _NO_NEGATIVE_ORDER)
            by[-1:] = by[-1:] * min(order, limits.ORDER + 1)
            repeatable = False
        else:
            fix = "write `diff(expr, x)`, `diff(expr, x, 2)` or `diff(expr, x, y)`; the slope of a function is `k'(u)`"
            fix += f"; to fit a fractional order, declare `unknown {argument.source}`" * (repeatable and value is None)
            raise CompileError(f"`{argument.source}` is not a coordinate", argument.span, fix)
    return expand.derivative(expand(node.arguments[0]), by)


def _is_free(expand: Expand, node: tree.Node) -> bool:
    return isinstance(node, tree.Name) and node.name not in expand
