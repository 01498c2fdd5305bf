"""The tree of an expression to its value, with definitions, derivatives and operators expanded."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy
from sympy import S

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError, Error
from symbolic_pinn.symbolic.expand import arithmetic, calls, functions, operators, parameters, tensors, values
from symbolic_pinn.symbolic.expand.columns import ColumnKey, Columns
from symbolic_pinn.symbolic.expand.derivatives import derive
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.values import Value
from symbolic_pinn.symbolic.expr import algebra
from symbolic_pinn.symbolic.expr.atoms import variable
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.resolve.names import missing_coordinate
from symbolic_pinn.symbolic.resolve.suffixes import LAPLACIAN, USUAL, split_letters, split_name
from symbolic_pinn.symbolic.resolve.typos import check_inferable
from symbolic_pinn.symbolic.resolve.vocabulary import FUNCTIONS
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.builder import checked_order
from symbolic_pinn.syntax.tree import Node


class Expander:
    """`bound` holds the arguments of the function being expanded, and `active` the definitions on the way to it.

    Where columns may be named, `columns` collects a symbol for each.
    """

    def __init__(
        self,
        scope: Scope,
        bound: Mapping[str, Value] | None = None,
        active: tuple[str, ...] = (),
        depth: int = 0,
        columns: Columns | None = None,
    ) -> None:
        self.scope, self.bound, self.active, self.depth, self.columns = scope, bound or {}, active, depth, columns

    def __call__(self, node: Node) -> Value:
        self.depth += 1
        try:
            limits.enforce(self.depth, limits.DEPTH, "definitions are nested too deeply", "define each before its use")
            self.scope.spend()
            return self._value(node)
        except Error:
            with located(node.span):
                raise
        finally:
            self.depth -= 1

    def checked(self, node: Node, check: Any, *details: str) -> Any:
        """The value as one of the functions of `values.py` returns it, whose complaints point at the node."""
        with located(node.span):
            return check(self(node), *details)

    def binding(self, bound: Mapping[str, Value], active: tuple[str, ...]) -> "Expander":
        """One for the body of a definition or an integral, in which some names are bound."""
        return Expander(self.scope, bound, active, self.depth)

    def reading(self, columns: Columns) -> "Expander":
        """One in which columns may be named."""
        return Expander(self.scope, {}, self.active, self.depth, columns)

    def _value(self, node: Node) -> Value:
        frame = self.scope.frame
        match node:
            case tree.Number(digits=digits):
                return algebra.number(digits)
            case tree.Measured(operand=operand):
                if self.scope.names.units is None:
                    raise CompileError("this problem's text has no units", fix="leave the unit out")
                return self.scope.names.units.literal(node, self(operand))
            case tree.Name():
                return self._name(node)
            case tree.Text(value=name):
                return self.column(name)
            case tree.Vector(items=items):
                return values.stack([self(item) for item in items])
            case tree.Sum(operands=operands, operators=signs):
                return arithmetic.total(frame, [self(operand) for operand in operands], signs)
            case tree.Product(operands=operands, operators=signs):
                return arithmetic.product(frame, [self(operand) for operand in operands], signs)
            case tree.Negative(operand=operand):
                return arithmetic.negative(self(operand))
            case tree.Power(base=base, exponent=exponent):
                return algebra.power(self.checked(base, values.scalar), self.checked(exponent, values.scalar))
            case tree.Choice():
                return self._choice(node)
            case tree.Comparison() | tree.Logic() | tree.Not():
                return self._test(node)
            case tree.WordTest():
                return parameters.word_test(self, node)
            case tree.Application():
                return self._call(node)
            case tree.Suffix(operand=operand, letters=letters):
                if (by := split_letters(letters, self.scope.names.coordinates)) is None:
                    raise CompileError(f"`{letters}` is not made of coordinates", fix=self._coordinates_fix())
                return self.derivative(self(operand), by)
            case tree.Derivative(operand=operand, by=names):
                return self.derivative(self(operand), [name.name for name in names])
            case tree.Prime():
                return calls.primed(self, node)
            case tree.Ranged():
                raise CompileError("only `integral` and `mean` take `for`", fix="write `integral(f for s in [0, 1])`")
        raise CompileError("this is only half of a derivative", fix="write `d^2u/dx^2`, with `x` a coordinate")

    def column(self, name: ColumnKey) -> sympy.Symbol:
        if self.columns is None:
            raise CompileError("a column has no meaning here", fix="name columns in a `data` line or in `table(...)`")
        return self.columns.setdefault(name, sympy.Symbol(f"@c{len(self.columns)}", real=True))

    def derivative(self, value: Value, by: Sequence[str]) -> Value:
        checked_order(len(by))
        for name in by:
            if name not in self.scope.names.coordinates:
                raise CompileError(f"`{name}` is not a coordinate", fix=self._coordinates_fix())
            axis = self.scope.names.coordinates.index(name)
            if self.scope.coordinates[axis].values:
                raise parameters.not_differentiable(self.scope.coordinates[axis])
            value = values.each(lambda part, axis=axis: derive(self.scope, part, axis), value)
        return value

    def _coordinates_fix(self) -> str:
        return f"the coordinates are {', '.join(self.scope.names.coordinates)}; declare another as `s in [0, 1]`"

    def _choice(self, node: tree.Choice) -> Value:
        """A branch that constants rule out is not expanded, since it may be undefined."""
        branches, tests = [], []
        for value, condition in zip(node.values, (*node.tests, None), strict=True):
            test = self.checked(condition, values.test) if condition else S.true
            if test is not S.false:
                branches.append(self(value))
                if test is S.true:
                    break
                tests.append(test)
        return arithmetic.choice(self.scope.frame, branches, tests) if tests else branches[0]

    def _test(self, node: tree.Comparison | tree.Logic | tree.Not) -> sympy.Basic:
        if isinstance(node, tree.Not):
            return algebra.logic(sympy.Not, self.checked(node.operand, values.test))
        if isinstance(node, tree.Logic):
            tests = [self.checked(operand, values.test) for operand in node.operands]
            return algebra.logic(sympy.And if node.operators[0] == "and" else sympy.Or, *tests)
        sides = [self.checked(operand, values.scalar) for operand in node.operands]
        return algebra.logic(sympy.And, *map(algebra.compare, sides, node.operators, sides[1:]))

    def __contains__(self, name: object) -> bool:
        """Whether the text or the caller gives the name a meaning."""
        names = self.scope.names
        known = (self.bound, names.fields, names.definitions, names.unknowns, names.coordinates)
        return any(name in group for group in known) or any(name == entry.name for entry in self.scope.functions)

    def _call(self, node: tree.Application) -> Value:
        function = node.function
        if isinstance(function, tree.OperatorName) or (
            isinstance(function, tree.Name) and self._is_builtin(function.name)
        ):
            return functions.call(self, function.name, node)
        if node.place:
            raise CompileError("only `integral` and `mean` take a place", node.place.span, "move it after the equation")
        return calls.called(self, node)

    def _is_builtin(self, name: str) -> bool:
        return name in FUNCTIONS and name not in self

    def _name(self, node: tree.Name) -> Value:
        name, scope = node.name, self.scope
        if name in self.bound:
            return self.bound[name]
        if name in scope.names.fields:
            return scope.field_value(name)
        if name in scope.names.parameters:
            return scope.parameter_value(name)
        if name in self:
            return calls.named(self, node)
        if name in ("pi", "normal", "identity"):
            return (
                S.Pi if name == "pi" else operators.normal(scope) if name == "normal" else tensors.identity(scope.frame)
            )
        if (value := self._derived_name(node)) is not None:
            return value
        check_inferable(name, scope.names)
        scope.inferred.setdefault(name, node.span)
        return variable(name)

    def _derived_name(self, node: tree.Name) -> Value | None:
        """The value of a name such as `u_xx` or `Δu`, if it is a derivative."""
        scope, names = self.scope, self.scope.names
        base, by = split_name(node.name, {*names.coordinates, *USUAL}, self)
        if base.startswith(LAPLACIAN) and base not in self and base[1:] in self and base[1:] not in names.coordinates:
            value = self(tree.Name(node.span, base[1:]))
            is_field = values.is_numeric(value) and any(map(jets, values.components(value)))
            return self.derivative(operators.laplace(scope, value), by) if is_field else None
        if not by or base not in self or base in names.coordinates:
            return None
        value = self(tree.Name(node.span, base))
        varying = {names.coordinates[axis] for part in values.components(value) for axis in scope.inputs_of(part)}
        if base in names.fields and not varying.issuperset(by):
            raise missing_coordinate(node.name, by, varying, node.span)
        if not set(by) <= set(names.coordinates) or (
            base in names.unknowns and not varying.difference(names.parameters)
        ):
            return None
        if not varying and base not in self.bound:
            fix = f"write 0, or give `{node.name}` a value or an `unknown` line"
            raise CompileError(
                f"`{node.name}` is either the derivative of the constant `{base}` or a new name", fix=fix
            )
        return self.derivative(value, by)
