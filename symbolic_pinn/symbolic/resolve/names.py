"""Which name is what: a coordinate, a field, a definition or an unknown."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError, Span, UsageError
from symbolic_pinn.symbolic.resolve.definitions import Definition, Sorter, candidate
from symbolic_pinn.symbolic.resolve.derivative_notation import read_derivatives
from symbolic_pinn.symbolic.resolve.eigenvalues import with_eigenvalue
from symbolic_pinn.symbolic.resolve.mentions import Mention, implied_coordinates, mentions
from symbolic_pinn.symbolic.resolve.set_parameters import set_parameters
from symbolic_pinn.symbolic.resolve.suffixes import LAPLACIAN, USUAL, split_name
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import AnyNode, Node


@dataclass(frozen=True)
class Names:
    """`statements` are all but the definitions, with their quotients such as du/dt read as derivatives.

    `parameters` are among the coordinates. Those that are `fixed` are read as numbers. `per_experiment` has the listed
    parameters of each unknown such as ka(subject), which counts as a scalar.
    """

    coordinates: tuple[str, ...]
    fields: Mapping[str, tree.FieldLine]
    fields_inferred: bool
    definitions: Mapping[str, Definition]
    unknowns: Mapping[str, tree.UnknownLine]
    unused: Mapping[str, Span]  # the definitions and declared unknowns that nothing mentions
    statements: tuple[Node, ...]
    parameters: tuple[str, ...] = ()
    per_experiment: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    units: Any = None  # for a text that has them, the `units.Units` that its analysis gave

    def lines(self, kind: type[AnyNode]) -> list[AnyNode]:
        return [statement for statement in self.statements if isinstance(statement, kind)]


def resolve(
    statements: Sequence[Node],
    coordinates: Sequence[str] | None,
    fields: Sequence[tree.FieldLine] | None,
    constants: Mapping[str, Node],
    functions: Collection[str],
) -> Names:
    """The arguments after the statements are what the caller gave beside the text."""
    statements, set_aside = set_parameters(statements, constants)
    lines = {line.coordinate.name: line for line in statements if isinstance(line, tree.ParameterLine)}
    declared_fields = _declared_fields(statements, fields)
    unknowns = {line.name: line for line in statements if isinstance(line, tree.UnknownLine)}
    ordered = _stated_coordinates(statements, coordinates)
    _check_distinct(statements, ordered, declared_fields, constants, functions)
    stated = tuple(name for name in ordered if name not in lines)
    declared = {*declared_fields, *unknowns, *constants, *functions, *lines}
    lefts = {one.name for one in map(candidate, statements) if one}
    axes = stated or _possible_coordinates(statements, declared | lefts)
    statements = [read_derivatives(statement, (*axes, *lines), declared | lefts) for statement in statements]
    if not stated:
        uses = [use for statement in statements for use in mentions(statement, axes, declared)]
        axes = tuple(name for name in axes if not any(use.base == name and use.carries for use in uses))
    found = Sorter(statements, axes, declared_fields, {*declared, *axes}, constants).definitions()
    definitions = {one.name: one for one in found.values()}
    others = tuple(statement for index, statement in enumerate(statements) if index not in found)
    if not stated:
        axes = implied_coordinates(_without_parameters(definitions, others), axes, {*declared, *definitions})
    uses = list(_uses(definitions, others, axes, {*declared, *definitions, *axes}))
    used = {name for use in uses for name in (use.name, use.base)} | set_aside
    definitions |= _constants(constants, definitions, unknowns, used)
    unknowns = {name: line for name, line in unknowns.items() if name not in constants}
    inferred = declared_fields or _infer_fields(uses, definitions, {*declared, *axes}, others)
    unused = {name: one.span for name, one in (definitions | unknowns).items() if name not in used}
    unknowns = with_eigenvalue(unknowns, lines, inferred)
    names = Names(axes, inferred, not declared_fields, definitions, unknowns, unused, others)
    _check_complete(names, uses)
    return _with_parameters(names, ordered if stated else (*axes, *ordered), lines) if lines else names


def _with_parameters(names: Names, coordinates: tuple[str, ...], lines: Mapping[str, tree.ParameterLine]) -> Names:
    per_experiment, unknowns = {}, dict(names.unknowns)
    for name, line in names.unknowns.items():
        listed = tuple(p.name for p in line.parameters if p.name in lines and not lines[p.name].ends)
        if listed and len(set(listed)) < len(line.parameters):
            fix = f"write it as a shared function times an unknown of each, as in `size({listed[0]})*shape(x)`"
            raise CompileError(f"the function `{name}` cannot be fitted anew for each `{listed[0]}`", line.span, fix)
        if listed:
            per_experiment[name], unknowns[name] = listed, replace(line, parameters=())
    parameters = tuple(name for name in coordinates if name in lines)
    return replace(
        names, coordinates=coordinates, unknowns=unknowns, parameters=parameters, per_experiment=per_experiment
    )


def _declared_fields(statements: Sequence[Node], given: Sequence[tree.FieldLine] | None) -> dict[str, tree.FieldLine]:
    written = {line.name: line for line in statements if isinstance(line, tree.FieldLine)}
    if given is None:
        return written
    if written and set(written) != {field.name for field in given}:
        raise UsageError("`fields` differs from the text's `field` line", fix="list the same names, or drop one")
    return {field.name: written.get(field.name, field) for field in given}


def _coordinate_names(statements: Sequence[Node]) -> list[tree.Name]:
    groups = (
        line.coordinates if isinstance(line, tree.RegionLine) else (line.coordinate,)
        for line in statements
        if isinstance(line, tree.IntervalLine | tree.RegionLine | tree.ParameterLine)
    )
    return [name for group in groups for name in group]


def _stated_coordinates(statements: Sequence[Node], given: Sequence[str] | None) -> tuple[str, ...]:
    written = _coordinate_names(statements)
    for name in written:
        if given is not None and name.name not in given:
            raise UsageError(f"`coordinates` lacks `{name.name}`", name.span, "list it too, or drop `coordinates`")
    stated = tuple(name.name for name in written) if given is None else tuple(given)
    limits.enforce(len(stated), limits.DIMENSION, "there are too many coordinates", "use fewer")
    return stated


def _possible_coordinates(statements: Sequence[Node], taken: Collection[str]) -> tuple[str, ...]:
    curved = [name for line in statements if isinstance(line, tree.SystemLine) for name in line.coordinates]
    slots = [name for line in statements if isinstance(line, tree.FieldLine) for name in line.parameters]
    unusual = [name.name for name in curved + slots if name.name not in USUAL]
    return tuple(name for name in dict.fromkeys([*unusual, *USUAL]) if name not in taken)


def _check_distinct(
    statements: Sequence[Node],
    coordinates: Sequence[str],
    fields: Collection[str],
    constants: Collection[str],
    functions: Collection[str],
) -> None:
    written = [line for line in statements if isinstance(line, tree.FieldLine | tree.UnknownLine)]
    lines: dict[str, Span] = {}
    for line in [*_coordinate_names(statements), *written]:
        if line.name in lines:
            raise CompileError(
                f"`{line.name}` is already declared on line {lines[line.name].line}", line.span, "keep one"
            )
        lines[line.name] = line.span
    unknowns = [line.name for line in written if isinstance(line, tree.UnknownLine) and line.name not in constants]
    everything = [*coordinates, *fields, *unknowns, *constants, *functions]
    if len(set(everything)) < len(everything):
        twice = next(name for name in everything if everything.count(name) > 1)
        fix = "a name is one of: a coordinate, a field, a constant, an unknown, a function"
        raise UsageError(f"`{twice}` is given two meanings", lines.get(twice), fix)


def _without_parameters(definitions: Mapping[str, Definition], others: Sequence[Node]) -> list[Node]:
    """The text in which a name such as `x` is a coordinate, not a function's own argument."""
    return [*others, *(one.body for one in definitions.values() if not one.parameters), *_free_names(definitions)]


def _free_names(definitions: Mapping[str, Definition]) -> Iterable[Node]:
    for one in definitions.values():
        if one.parameters:
            yield from (p for p in tree.walk(one.body) if isinstance(p, tree.Name) and p.name not in one.parameters)


def _uses(
    definitions: Mapping[str, Definition], others: Sequence[Node], coordinates: Sequence[str], known: Collection[str]
) -> Iterable[Mention]:
    for statement in others:
        yield from mentions(statement, coordinates, known)
    for one in definitions.values():
        yield from (use for use in mentions(one.body, coordinates, known) if use.base not in one.parameters)


def _constants(
    constants: Mapping[str, Node],
    definitions: Mapping[str, Definition],
    unknowns: Mapping[str, tree.UnknownLine],
    used: Collection[str],
) -> dict[str, Definition]:
    given = {}
    for name, value in constants.items():
        if name in definitions:
            given[name] = replace(definitions[name], body=value)
        elif name in unknowns:
            given[name] = Definition(name, tuple(p.name for p in unknowns[name].parameters), value, value.span)
        elif name in used:
            given[name] = Definition(name, (), value, value.span)
        else:
            raise UsageError(f"the problem has no name `{name}` to set", fix="check its spelling and its case")
    return given


def _infer_fields(
    uses: Sequence[Mention], definitions: Mapping[str, Definition], declared: Collection[str], others: Sequence[Node]
) -> dict[str, tree.FieldLine]:
    """The undefined names that carry a derivative, themselves or as the components of a vector."""
    plain = {use.base for use in uses if not use.name.startswith(LAPLACIAN)}
    carriers = {use.base: use.span for use in reversed(uses) if use.carries and use.base in plain}
    if not carriers:  # Δ alone makes a field only where nothing else does: ΔH may be a coefficient
        carriers = {use.base: use.span for use in reversed(uses) if use.carries}
    for name in [name for name in carriers if name in definitions]:
        if isinstance(body := definitions[name].body, tree.Vector):
            carriers |= {item.name: item.span for item in body.items if isinstance(item, tree.Name)}
    free = [name for name in carriers if name not in definitions and name not in declared and name != "pi"]
    return {name: tree.FieldLine(carriers[name], name, ()) for name in sorted(free, key=lambda n: (n.casefold(), n))}


def _check_complete(names: Names, uses: Sequence[Mention]) -> None:
    equations = names.lines(tree.Equation)
    for name, one in names.definitions.items():
        if name not in names.unused:
            continue
        base, by = split_name(name, {*names.coordinates, *USUAL}, names.fields)
        if by and base in names.fields and any(use.base == base for use in mentions(one.body, USUAL, names.fields)):
            raise missing_coordinate(name, by, names.coordinates, one.span)
    if not names.fields:
        for use in uses:
            if use.carries and use.base in names.definitions:
                cause = f"there is no field: this line defines `{use.base}`"
                fix = f"give a condition its place, as in `at x = 0`, or declare `field {use.base}`"
                raise CompileError(cause, names.definitions[use.base].span, fix)
        for use in uses:
            if by := split_name(use.name, {*names.coordinates, *USUAL}, names.definitions)[1]:
                raise missing_coordinate(use.name, by, names.coordinates, use.span)
    if not equations:
        raise CompileError("there is no equation", fix="write one such as `u_t = u_xx`; `field u` makes `u = ...` one")
    if not names.fields:
        raise CompileError("no name carries a derivative", equations[0].span, "declare the fields: `field u`")
    if not names.coordinates:
        raise CompileError("there is no coordinate", equations[0].span, "declare one, as in `x in [0, 1]`")


def missing_coordinate(name: str, by: Sequence[str], present: Collection[str], span: Span) -> CompileError:
    """The error for a name such as `u_y`, where the field has no `y`."""
    absent = next((letter for letter in by if letter not in present), by[0])
    cause = f"`{name}` looks like a derivative along `{absent}`, which is not a coordinate of this field"
    return CompileError(
        cause, span, f"declare `{absent} in [low, high]`, or give `{name}` a value or an `unknown` line"
    )
