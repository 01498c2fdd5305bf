"""The measure of an expression, from its syntax tree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.resolve.suffixes import LAPLACIAN, split_letters, split_name
from symbolic_pinn.symbolic.resolve.vocabulary import FUNCTIONS, INFINITY
from symbolic_pinn.symbolic.units.columns import column_key
from symbolic_pinn.symbolic.units.dimensions import PURE, THERMAL_ENERGIES, Dimension
from symbolic_pinn.symbolic.units.functions import builtin
from symbolic_pinn.symbolic.units.measures import ANYTHING, Measure, derived, each, quoted, two_readings, vector
from symbolic_pinn.symbolic.units.registry import read_unit
from symbolic_pinn.symbolic.units.state import UnitState
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node


@dataclass(frozen=True)
class DimensionAnalysis:
    """`bound` holds the arguments of the function being read, `active` the definitions on the way to it, and `path`
    the file whose columns may be named."""

    state: UnitState
    bound: Mapping[str, Measure] = field(default_factory=dict)
    active: tuple[str, ...] = ()
    path: str | None = None

    def __call__(self, node: Node) -> Measure:
        state, algebra = self.state, self.state.algebra
        state.spend(node.span)
        if (key := column_key(node)) is not None:
            return ANYTHING if self.path is None else state.columns.measure(self.path, key, node)
        match node:
            case tree.Number(digits=digits):
                size = abs(complex(digits))
                return Measure(PURE, size) if size else ANYTHING
            case tree.Measured(operand=operand, unit=text):
                unit = read_unit(text, node.span)
                return state.in_unit(unit, unit.to_si(_literal(operand).real))
            case tree.Name():
                return self._name(node)
            case tree.Vector(items=items):
                return vector([self(item) for item in items])
            case tree.Sum(operands=(first, *rest), operators=signs):
                total = self(first)
                for sign, operand in zip(signs, rest, strict=True):
                    total = algebra.total(total, self(operand), -1 if sign == "-" else 1, first, operand)
                return total
            case tree.Product():
                return self._product(node)
            case tree.Negative(operand=operand):
                zero = replace(ANYTHING, shifts=frozenset({0.0}))
                return algebra.total(zero, self(operand), -1, operand, operand)
            case tree.Power(base=base, exponent=exponent):
                return algebra.power(self.scalar(base), self.pure(exponent, "an exponent").sample)
            case tree.Choice(values=values, tests=tests):
                axes = derived(None, "if", [self(test) for test in tests]).axes
                chosen = algebra.either([self(value) for value in values], values)
                return replace(chosen, axes=chosen.axes | axes)
            case tree.Comparison(operands=operands):
                sides = [self(operand) for operand in operands]
                for i in range(1, len(sides)):
                    algebra.equal(sides[i - 1], sides[i], operands[i - 1], operands[i])
                return derived(PURE, "<", sides)
            case tree.Logic() | tree.Not():
                return derived(PURE, "and", [self(part) for part in tree.children(node)])
            case tree.Application():
                return self._call(node)
            case tree.Suffix(operand=operand, letters=letters):
                return self.derivative(self(operand), split_letters(letters, state.names.coordinates) or ())
            case tree.Derivative(operand=operand, by=names):
                return self.derivative(self(operand), [name.name for name in names])
            case tree.Prime(operand=operand, order=order):
                value = self(operand)
                along = list(value.axes.difference(state.names.parameters) or state.axes)
                return self.derivative(value, along * order) if len(along) == 1 else ANYTHING
        return ANYTHING  # a test on words, or what the expansion will refuse

    def scalar(self, node: Node) -> Measure:
        """For an operand whose temperatures go no further."""
        return self.state.algebra.judge(self.state.algebra.scalar(self(node), node), node)

    def pure(self, node: Node, what: str) -> Measure:
        value, algebra = self.scalar(node), self.state.algebra
        if value.dimension is not None and not algebra.solver.equate(value.dimension, PURE):
            cause = f"{what} has no dimension, but {quoted(node)} is {algebra.describe(value.dimension)}"
            fix = f"divide it by a value of its kind, such as `1[{algebra.solver.reduced(value.dimension)}]`"
            raise CompileError(cause, node.span, fix + "; a power of ten is written `1e-3[m]`" * ("exponent" in what))
        return value

    def expect(self, name: str, node: Node) -> None:
        """The node is a value of the coordinate, field or unknown."""
        self.state.equate(name, self(node), node)

    def place(self, node: tree.PlaceClause | None) -> None:
        for site in node.sites if node else ():
            self.site(site)
        if node and node.where:
            self(node.where)

    def site(self, site: tree.SiteClause) -> None:
        if site.value is None:
            self(site.subject)
        elif site.subject.source in self.state.names.coordinates:
            self.expect(site.subject.source, site.value)

    def derivative(self, value: Measure, by: Sequence[str], order: float = 1.0) -> Measure:
        step = PURE
        for name in by:
            step = step * Dimension.variable(name)
        return each(lambda part: _divided(part, step**order, f"d{by}"), value)

    def within(self, **changes: object) -> DimensionAnalysis:
        return replace(self, **changes)  # type: ignore[arg-type]

    def __contains__(self, name: object) -> bool:
        names = self.state.names
        groups = (self.bound, names.fields, names.definitions, names.unknowns, names.coordinates, self.state.given)
        return any(name in group for group in groups)

    def _product(self, node: tree.Product) -> Measure:
        algebra, powers = self.state.algebra, [1, *(-1 if sign == "/" else 1 for sign in node.operators)]
        factors = [self(operand) for operand in node.operands]
        if {"·", "×"} & set(node.operators):
            factors = [algebra.scalar(*pair) for pair in zip(factors, node.operands, strict=True)]
        result = each(lambda *parts: algebra.product(parts, powers, node.operands), *factors)
        for factor, power, operand in zip(factors, powers, node.operands, strict=True):
            literal = isinstance(operand, tree.Measured) and column_key(operand) is None
            if literal and factor.celsius and power > 0 and algebra.judged and not result.celsius:
                made = algebra.solver.reduced(result.dimension or PURE)
                if all(made / energy for energy in THERMAL_ENERGIES):  # R*25[degC] is plain, 2[degC]/1[min] is not
                    raise two_readings(operand)
        return result

    def _name(self, node: tree.Name) -> Measure:
        name, names = node.name, self.state.names
        if name in self.bound:
            return self.bound[name]
        if name in names.definitions:
            parameters = names.definitions[name].parameters
            return self.applied(name, [self.state.variable(p) if p in self else ANYTHING for p in parameters])
        if name in self:
            return self.state.variable(name)
        if name in ("pi", "normal", "identity"):
            return derived(PURE, name, [])
        if name in (*INFINITY, "boundary"):
            return ANYTHING
        base, by = split_name(name, names.coordinates, self)
        if base.startswith(LAPLACIAN) and base not in self and base[1:] in self:
            value = self(tree.Name(node.span, base[1:]))
            if value.axes and base[1:] not in names.coordinates:
                return self.derivative(self.state.over_space(value, 2, node), by)
        elif by and base in self and base not in names.coordinates:
            value = self(tree.Name(node.span, base))
            if value.axes or base not in names.unknowns:
                return self.derivative(value, by)
        return self.state.variable(name)

    def applied(self, name: str, arguments: Sequence[Measure]) -> Measure:
        """A definition. A function is read anew for each kind of argument, so that `square(a) = a^2` serves all."""
        state, definition = self.state, self.state.names.definitions[name]
        if name in self.active or len(arguments) != len(definition.parameters):
            return ANYTHING
        if (key := (name, *arguments)) not in state.values:
            limits.enforce(len(self.active), limits.DEPTH, "definitions are nested too deeply", "use fewer")
            bound = dict(zip(definition.parameters, arguments, strict=True))
            value = DimensionAnalysis(state, bound, (*self.active, name))(definition.body)
            state.values[key] = state.overridden(name, value) if name in state.fixed else value
        return state.values[key]

    def _call(self, node: tree.Application) -> Measure:
        function, names = node.function, self.state.names
        name = function.name if isinstance(function, tree.Name | tree.OperatorName) else ""
        if isinstance(function, tree.OperatorName) or (name in FUNCTIONS and name not in self):
            fewest, most = FUNCTIONS[name]
            return builtin(self, name, node) if fewest <= len(node.arguments) <= most else ANYTHING
        if self._parameters(name) is not None:
            return self._function(name, node)
        if isinstance(function, tree.Prime) and len(self._parameters(function.operand.source) or ()) == 1:
            (parameter,) = self._parameters(function.operand.source) or ()
            step = self.scalar(node.arguments[0]).dimension
            step = Dimension.variable(parameter) if step is None else step
            slope = self._function(function.operand.source, node)
            return each(lambda part: _divided(part, step**function.order, "'"), slope)
        value = self(function)
        slots = [name for name in self.state.axes if name in value.axes]
        slots = slots if len(slots) == len(node.arguments) else self.state.axes
        for slot, argument in zip(slots, node.arguments, strict=False) if len(slots) == len(node.arguments) else ():
            self.expect(slot, argument)
        varying = derived(None, "at", [self(argument) for argument in node.arguments]).axes
        return replace(value, axes=varying.union(value.axes.intersection(names.parameters)))

    def _parameters(self, name: str) -> tuple[str, ...] | None:
        """None for what is not a function. One that is given from Python declares none."""
        names = self.state.names
        if name in self.bound:
            return None
        if name in names.definitions:
            return names.definitions[name].parameters or None
        if name in names.unknowns:
            return names.per_experiment.get(name) or tuple(p.name for p in names.unknowns[name].parameters) or None
        return () if name in self.state.given else None

    def _function(self, name: str, node: tree.Application) -> Measure:
        state, arguments = self.state, [self(argument) for argument in node.arguments]
        definition = state.names.definitions.get(name)
        named = {p.name for p in tree.walk(definition.body) if isinstance(p, tree.Name)} if definition else set()
        for parameter, value, argument in zip(self._parameters(name) or (), arguments, node.arguments, strict=False):
            if parameter in (*state.names.coordinates, *state.names.fields) and parameter not in named:
                state.equate(parameter, value, argument)  # the body reaches it through a field or a table, if at all
        if definition:
            return self.applied(name, arguments)
        return replace(state.variable(name), axes=derived(None, name, arguments).axes)


def _divided(value: Measure, step: Dimension, operation: str) -> Measure:
    return derived(None if value.dimension is None else value.dimension / step, operation, [value])


def _literal(node: Node) -> complex:
    return -_literal(node.operand) if isinstance(node, tree.Negative) else complex(getattr(node, "digits", "0"))
