"""The declarations: coordinates and their domain, fields, unknowns, and the `guess` and `exact` lines."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.derivatives import resolved
from symbolic_pinn.symbolic.expand.ends import read_ends
from symbolic_pinn.symbolic.expand.expansion import Expander
from symbolic_pinn.symbolic.expand.frames import read_frame
from symbolic_pinn.symbolic.expand.orderings import with_implied_bounds
from symbolic_pinn.symbolic.expand.parameters import read_parameters, table_calls
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.tensors import matched
from symbolic_pinn.symbolic.expr.atoms import jet_of
from symbolic_pinn.symbolic.expr.complexes import split
from symbolic_pinn.symbolic.model import Coordinate, Field, Unknown, UnknownFunction, UserFunction
from symbolic_pinn.symbolic.resolve.names import Names
from symbolic_pinn.symbolic.resolve.sources import Sources
from symbolic_pinn.syntax import tree


def first_scope(names: Names, sources: Sources) -> Scope:
    """A scope that knows the values of its parameters, and has expanded nothing."""
    coordinates, fields = declared_coordinates(names), _fields(names)
    frame = read_frame(names.lines(tree.SystemLine), coordinates)
    scope = Scope(names, sources, coordinates, fields, frame)
    read_parameters(Expander(scope))
    return Scope(names, sources, scope.coordinates, fields, frame)


def open_scope(names: Names, sources: Sources, functions: Mapping[str, Callable[..., Any]]) -> Scope:
    """A scope in which every definition is expanded, the unused ones too."""
    scope = first_scope(names, sources)
    expand = Expander(scope)
    declared = [line for line in names.unknowns.values() if line.parameters]
    scope.functions += [UnknownFunction(line.name, _arguments(expand, line), span=line.span) for line in declared]
    scope.functions += [UserFunction(name, function) for name, function in functions.items()]
    read_ends(expand)
    for definition in names.definitions.values():
        if not definition.parameters:
            expand(tree.Name(definition.span, definition.name))
        elif table_calls(definition.body):  # read now, so that a saved solution holds it
            name, argument = (
                tree.Name(definition.span, definition.name),
                tree.Name(definition.span, names.coordinates[0]),
            )
            own = [replace(argument, name=p) if p in expand else argument for p in definition.parameters]
            expand(tree.Application(definition.span, name, tuple(own)))
    for index, line in enumerate(declared):
        scope.functions[index] = replace(scope.functions[index], **_restrictions(expand, line))
    return scope


def declared_coordinates(names: Names) -> tuple[Coordinate, ...]:
    lines = {line.coordinate.name: line for line in names.lines(tree.IntervalLine)}
    spans = {name.name: line.span for line in names.lines(tree.RegionLine) for name in line.coordinates}
    coordinates: list[Coordinate] = []
    lone = len(names.coordinates) - len(names.parameters) == 1
    lone_axis_of_modes = lone and any(line.eigen is not None for line in names.unknowns.values())
    for name in names.coordinates:
        flags, span = (lines[name].flags, lines[name].span) if name in lines else ((), spans.get(name))
        if name in names.parameters:
            coordinates.append(Coordinate(name, role="parameter"))
            continue
        time = (name == "t" and not lone_axis_of_modes) or "time" in flags
        if time and any(other.time for other in coordinates):
            raise CompileError("two coordinates are time", span, "keep one; `t` is time without saying so")
        coordinates.append(Coordinate(name, periodic="periodic" in flags, role="time" if time else "space", span=span))
    return tuple(coordinates)


def _fields(names: Names) -> tuple[Field, ...]:
    fields = []
    for name, line in names.fields.items():
        given = [parameter.name for parameter in line.parameters] or list(names.coordinates)
        ordered = [coordinate for coordinate in names.coordinates if coordinate in (*given, *names.parameters)]
        if [n for n in given if n not in names.parameters] != [n for n in ordered if n not in names.parameters]:
            fix = f"list some of {', '.join(names.coordinates)}, in that order"
            raise CompileError(f"the arguments of `{name}` are not the coordinates as declared", line.span, fix)
        axes = tuple(map(names.coordinates.index, ordered))
        fields += [Field(part, axes) for part in ((f"re({name})", f"im({name})") if line.complex else (name,))]
    return tuple(fields)


def _arguments(expand: Expander, line: tree.UnknownLine) -> tuple[Any, ...]:
    names = expand.scope.names
    for parameter in line.parameters:
        if parameter.name not in names.coordinates and parameter.name not in names.fields:
            cause = f"`{parameter.name}` is neither a coordinate nor a field"
            raise CompileError(cause, parameter.span, f"write `unknown {line.name}(x)` or `unknown {line.name}(u)`")
    arguments = tuple(expand.checked(parameter, values.real) for parameter in line.parameters)
    if len(set(arguments)) < len(arguments):
        raise CompileError(f"an argument of `{line.name}` is repeated", line.span, "list each once")
    return arguments


def _restrictions(expand: Expander, line: tree.UnknownLine) -> dict[str, Any]:
    guess = expand.checked(line.guess, values.constant, "a guess") if line.guess else None
    above, below = (_named_unknown(expand, node) for node in (line.low, line.high))
    low = _bound(expand, None if above else line.low, -math.inf)
    high = _bound(expand, None if below else line.high, math.inf)
    deviation = expand.checked(line.deviation, values.constant, "a prior's deviation") if line.deviation else None
    if line.deviation and not (deviation and deviation > 0):
        fix = f"for a value that is certain, write `{line.name} = ...`"
        raise CompileError("a prior's deviation must be positive", line.deviation.span, fix)
    scalar = {key: value for key, value in (("above", above), ("below", below), ("deviation", deviation)) if value}
    if scalar and any(function.name == line.name for function in expand.scope.functions):
        cause = f"the function `{line.name}` cannot have {'a prior' if deviation else 'an unknown as its bound'}"
        raise CompileError(cause, line.span, "write it with a scalar unknown as its factor, or bound it by numbers")
    if not low < high:
        raise CompileError(f"the bounds of `{line.name}` leave no room", line.span, "put the lower bound first")
    if guess is not None and not low <= guess <= high:
        raise CompileError(f"the guess for `{line.name}` lies outside its bounds", line.span, "change one of them")
    return {"guess": guess, "low": low, "high": high, **scalar}


def _named_unknown(expand: Expander, node: tree.Node | None) -> str | None:
    """The scalar unknown that a bound is, if it is one."""
    if node is None or not any(isinstance(part, tree.Name) and part.name in expand for part in tree.walk(node)):
        return None
    value = expand.checked(node, values.real)
    if not (names := expand.scope.unknowns_in(value)):
        return None
    if not value.is_Symbol or names[0] not in expand.scope.names.unknowns:
        fix = "declare both, as in `unknown a > 0` and `unknown b > a`; for b > 2*a, fit b/a instead"
        raise CompileError("a bound is a number, or one declared unknown", node.span, fix)
    return names[0]


def _bound(expand: Expander, node: tree.Node | None, default: float) -> float:
    match node:
        case None:
            return default
        case tree.Name(name="inf") | tree.Negative(operand=tree.Name(name="inf")) if "inf" not in expand:
            return math.inf if isinstance(node, tree.Name) else -math.inf
    return expand.checked(node, values.constant, "a bound")


def read_unknowns(scope: Scope, used: Collection[str]) -> tuple[Unknown, ...]:
    """The declared unknowns in their order, then those of the `used` names that no line declares."""
    expand = Expander(scope)
    lines = [line for line in scope.names.unknowns.values() if not line.parameters]
    declared = [Unknown(line.name, **_restrictions(expand, line), span=line.span) for line in lines]
    inferred = [
        Unknown(name, inferred=True, span=span) for name, span in sorted(scope.inferred.items()) if name in used
    ]
    own, axis_of = scope.names.per_experiment, scope.names.coordinates.index
    declared = [replace(unknown, axes=tuple(map(axis_of, own.get(unknown.name, ())))) for unknown in declared]
    return (*with_implied_bounds(declared), *inferred)


def read_hints(scope: Scope) -> tuple[Field, ...]:
    """The fields with their `guess` and `exact` expressions."""
    fields, expand = list(scope.fields), Expander(scope)
    for line in scope.names.lines(tree.Hint):
        with located(line.span):
            sides = matched(scope.frame, [expand(line.left), expand(line.right)], "the two sides are")
            left, right = ([half for part in values.components(side) for half in split(part)] for side in sides)
            for target, expr in zip(left, right, strict=True):
                if target == 0 and expr == 0:
                    continue
                index = _hinted_field(scope, line, target, expr)
                if getattr(fields[index], line.kind) is not None:
                    raise CompileError(f"`{fields[index].name}` already has a `{line.kind}` line", fix="keep one")
                fields[index] = replace(fields[index], **{line.kind: resolved(scope, expr)})
    return tuple(fields)


def _hinted_field(scope: Scope, line: tree.Hint, target: Any, expr: Any) -> int:
    jet = jet_of(target) if target.is_Symbol else None
    if jet is None or any(jet.orders) or jet.pinned:
        fix = f"write `{line.kind} u = ...` for a field u; an unknown starts from `unknown a ~ 1`"
        raise CompileError("the left side is not a field that can take this value", line.left.span, fix)
    if not scope.is_given(expr) or not scope.axes_of(expr) <= set(scope.fields[jet.field].axes):
        names = "".join(f", but uses `{name}`" for name in scope.unknowns_in(expr)[:1])
        raise CompileError(f"this may depend only on the field's coordinates{names}", line.right.span, "use numbers")
    return jet.field


def named_vectors(scope: Scope) -> dict[str, tuple[int, ...]]:
    """The definitions such as U = (u, v), as field indices."""
    vectors = {}
    for name in scope.names.definitions:
        value = scope.values.get((name,))
        if len(values.shape_of(value)) == 1:
            found = [jet_of(part) if part.is_Symbol else None for part in values.components(value)]
            if all(jet and not any(jet.orders) and not jet.pinned for jet in found):
                vectors[name] = tuple(jet.field for jet in found if jet)
    return vectors
