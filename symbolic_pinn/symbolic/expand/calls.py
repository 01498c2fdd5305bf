"""Definitions, the user's functions, and fields called at a place."""

from __future__ import annotations

import difflib
from collections.abc import Sequence

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.derivatives import check_table_slope
from symbolic_pinn.symbolic.expand.ends import position
from symbolic_pinn.symbolic.expand.parameters import arguments_of, own_unknown
from symbolic_pinn.symbolic.expand.point_evaluation import relocate, value_at
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.values import Value
from symbolic_pinn.symbolic.expr.atoms import Call, variable
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.continuity import is_continuous
from symbolic_pinn.symbolic.expr.nodes import Impulse, Over, Slope, facts, find, has, jets
from symbolic_pinn.symbolic.model import UserFunction
from symbolic_pinn.symbolic.resolve.definitions import Definition
from symbolic_pinn.symbolic.resolve.eigenvalues import imaginary_name
from symbolic_pinn.symbolic.resolve.suffixes import split_name
from symbolic_pinn.symbolic.resolve.vocabulary import FUNCTIONS
from symbolic_pinn.syntax import lacking, tree


def named(expand: Expand, node: tree.Name) -> Value:
    """A name on its own. A function then stands for its value at its own arguments, as `k` for `k(x)`."""
    names = expand.scope.names
    parameters = _parameters(expand, node.name)
    if parameters is None:
        if node.name in names.definitions:
            return _expanded(expand, names.definitions[node.name], {})
        if (twin := names.unknowns.get(imaginary_name(node.name))) and twin.eigen is not None:
            return variable(node.name) + sympy.I * variable(twin.name)
        return expand.scope.in_si(node.name, variable(node.name))
    if not parameters or not all(name in names.coordinates or name in names.fields for name in parameters):
        raise CompileError(f"`{node.name}` is a function", fix=f"give it its arguments: `{node.name}(...)`")
    return _applied(expand, node.name, [expand(tree.Name(node.span, name)) for name in parameters])


def called(expand: Expand, node: tree.Application) -> Value:
    """The value of `f(...)`, for a function of the text or the caller, or for a field at a place."""
    function, scope = node.function, expand.scope
    if isinstance(function, tree.Name):
        line = scope.names.unknowns.get(function.name)
        if line and line.eigen and tuple(argument.source for argument in node.arguments) == line.eigen:
            return expand(function)
        if function.name in scope.names.per_experiment and function.name not in expand.bound:
            return scope.in_si(function.name, own_unknown(expand, function.name, node.arguments))
        if _parameters(expand, function.name) is not None:
            return _applied(expand, function.name, arguments_of(expand, function.name, node.arguments))
        if split_name(function.name, scope.names.coordinates, expand)[0].removeprefix("Δ") not in expand:
            raise _no_such_function(function)
    if isinstance(function, tree.Prime) and (name := _function_of_one(expand, function.operand)):
        return _slope(expand, name, function.order, [expand(argument) for argument in node.arguments])
    base = _base_name(expand, function)
    value = expand(function)
    if base in scope.names.fields:
        axes = sorted(scope.axes_of(scope.field_value(base)))
    elif parameters := _parameters(expand, base):
        axes = [scope.names.coordinates.index(name) for name in parameters if name in scope.names.coordinates]
    elif (base or _is_derivative(function)) and values.is_numeric(value) and any(map(jets, values.components(value))):
        axes = list(scope.axes)
    else:
        factor = function.source if isinstance(function, tree.Name | tree.Number) else f"({function.source})"
        fix = f"write a product with `*`, as in `{factor}*(...)`; define a function as `f(x) = ...`"
        raise CompileError(f"`{function.source}` is not a function", function.span, fix)
    arguments = [position(expand, argument) for argument in node.arguments]
    if base not in scope.names.fields and _parameters(expand, base) and len(axes) == len(arguments):
        return _moved(expand, value, dict(zip((scope.symbols[axis] for axis in axes), arguments, strict=True)))
    return value_at(scope, value, function.source, axes, arguments)


def primed(expand: Expand, node: tree.Prime) -> Value:
    """The derivative by the one coordinate that the operand depends on."""
    scope = expand.scope
    name = _function_of_one(expand, node.operand)
    if name and (_parameters(expand, name) or ("",))[0] not in scope.names.coordinates:
        raise CompileError("this prime has two readings", fix=f"write `{name}'(u)` or `diff({name}(u), x)`")
    value = expand(node.operand)
    axes = {axis for part in values.components(value) for axis in scope.axes_of(part)} or scope.axes
    if len(axes) > 1:
        over = ", ".join(scope.symbols[axis].name for axis in sorted(axes))
        raise CompileError(f"a prime needs a function of one coordinate, not of {over}", fix="name it, as in `u_x`")
    return expand.derivative(value, [scope.symbols[axis].name for axis in axes] * node.order)


def _parameters(expand: Expand, name: str) -> tuple[str, ...] | None:
    """The declared arguments of a function: none for one given from Python, and None for any other name."""
    names = expand.scope.names
    if name in expand.bound:
        return None
    if name in names.definitions:
        return names.definitions[name].parameters or None
    if name in names.unknowns:
        return tuple(parameter.name for parameter in names.unknowns[name].parameters) or None
    return () if any(isinstance(f, UserFunction) and f.name == name for f in expand.scope.functions) else None


def _function_of_one(expand: Expand, node: tree.Node) -> str | None:
    parameters = _parameters(expand, node.name) if isinstance(node, tree.Name) else None
    return node.name if isinstance(node, tree.Name) and parameters is not None and len(parameters) <= 1 else None


def _is_derivative(node: tree.Node) -> bool:
    if isinstance(node, tree.Application):
        return isinstance(node.function, tree.Name) and node.function.name == "diff"
    return isinstance(node, tree.Prime | tree.Suffix | tree.Derivative)


def _base_name(expand: Expand, node: tree.Node) -> str:
    while isinstance(node, tree.Prime | tree.Suffix | tree.Derivative):
        node = node.operand
    return split_name(node.name, expand.scope.names.coordinates, expand)[0] if isinstance(node, tree.Name) else ""


def _no_such_function(function: tree.Name) -> CompileError:
    name = function.name
    if lack := lacking.CALLS.get(name.lower()):
        return CompileError(f"there is no function `{name}`: {lack.cause}", function.span, lack.way)
    if spelling := lacking.SPELLINGS.get(name.lower()):
        return CompileError(f"there is no function `{name}`", function.span, f"write it like `{spelling}`")
    close = difflib.get_close_matches(name.lower(), list(FUNCTIONS), n=1, cutoff=0.75)
    fix = (
        f"write `{close[0]}`"
        if close
        else f"define `{name}(x) = ...`, declare `unknown {name}(x)`, or write `{name}*(...)`"
    )
    return CompileError(f"there is no function `{name}`", function.span, fix)


def _applied(expand: Expand, name: str, arguments: Sequence[Value]) -> Value:
    scope, parameters = expand.scope, _parameters(expand, name)
    if parameters and len(parameters) != len(arguments):
        raise CompileError(
            f"`{name}` is given {len(arguments)} arguments", fix=f"it is `{name}({', '.join(parameters)})`"
        )
    if name not in scope.names.definitions:
        index = next((index for index, entry in enumerate(scope.functions) if entry.name == name), None)
        if index is None:  # parameters are read before any function is set up
            raise CompileError(f"`{name}` has no value where parameters are declared", fix="use numbers and columns")
        return scope.in_si(name, Call.of(index, [values.real(argument) for argument in arguments]))
    definition = scope.names.definitions[name]
    bound = dict(zip(definition.parameters, arguments, strict=True))
    own = {name: variable(name) for name in bound if name in scope.names.coordinates and name not in scope.names.fixed}
    moves = {symbol: bound[name] for name, symbol in own.items() if not _same(bound[name], symbol)}
    if not moves or any(values.shape_of(value) or not values.is_numeric(value) for value in moves.values()):
        return _expanded(expand, definition, bound)
    # The body may reach its coordinates through fields, derivatives and other definitions, so they move afterwards.
    for name, value in bound.items():
        if name in own or not values.is_numeric(value):
            continue
        bound[name] = values.each(lambda part: _stand_in(part, moves), value)
    return _moved(expand, _expanded(expand, definition, bound | own), moves)


def _same(value: Value, symbol: sympy.Symbol) -> bool:
    return isinstance(value, sympy.Expr) and value == symbol


def _stand_in(part: sympy.Expr, moves: dict[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    if not facts(part).symbols:
        return part
    moves[dummy := sympy.Dummy(real=True)] = values.real(part)
    return dummy


def _moved(expand: Expand, value: Value, moves: dict[sympy.Symbol, Value]) -> Value:
    moves = {symbol: values.real(target) for symbol, target in moves.items() if not _same(target, symbol)}
    if values.is_shape(value):
        return value
    if values.is_test(value):
        return relocate(expand.scope, value, moves)
    return values.each(lambda part: relocate(expand.scope, part, moves), value)


def _expanded(expand: Expand, definition: Definition, bound: dict[str, Value]) -> Value:
    name, scope = definition.name, expand.scope
    if name in expand.active:
        fix = f"if this is an equation, declare `field {name}`"
        raise CompileError(f"the definition of `{name}` depends on itself", definition.span, fix)
    key = (name, *((value.shape, *value.flat) if isinstance(value, np.ndarray) else value for value in bound.values()))
    if key not in scope.values:
        scope.spend(16 * len(bound))
        scope.values[key] = expand.binding(bound, (*expand.active, name))(definition.body)
    return scope.values[key]


def _slope(expand: Expand, name: str, order: int, arguments: Sequence[Value]) -> Value:
    """`k'(u)`: the derivative of a function by its own argument."""
    if len(arguments) > 1:
        raise CompileError("a prime needs a function of one argument", fix="write `diff(expr, x)`")
    parameter = (_parameters(expand, name) or ("",))[0]
    if parameter in expand.scope.names.coordinates:
        symbol = variable(parameter)
        return _moved(
            expand, expand.derivative(_applied(expand, name, [symbol]), [parameter] * order), {symbol: arguments[0]}
        )
    symbol = sympy.Dummy(real=True)
    value = values.scalar(_applied(expand, name, [symbol]))
    for _ in range(order):
        moving = [switch for switch in facts(value).switches if symbol in facts(switch).symbols]
        if has(value, Slope, Impulse, Over) or not is_continuous(value, moving):
            raise CompileError(f"this differentiates a jump in `{name}`", fix="smooth it, or write its slope out")
        for call in find(value, Call):
            check_table_slope(expand.scope, call)
        value = partial_derivative(value, symbol)
    return _moved(expand, value, {symbol: arguments[0]})
