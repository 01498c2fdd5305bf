"""The pass itself: a text's names in, the same names with their `Units` out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from symbolic_pinn.errors import CompileError, Span
from symbolic_pinn.symbolic.expand.declarations import declared_coordinates
from symbolic_pinn.symbolic.expand.frames import read_frame
from symbolic_pinn.symbolic.resolve.definitions import Definition, candidate
from symbolic_pinn.symbolic.resolve.derivative_notation import read_derivatives
from symbolic_pinn.symbolic.resolve.names import Names
from symbolic_pinn.symbolic.resolve.sources import Sources
from symbolic_pinn.symbolic.units.columns import ColumnUnits
from symbolic_pinn.symbolic.units.dimensions import DimensionSolver
from symbolic_pinn.symbolic.units.expressions import DimensionAnalysis
from symbolic_pinn.symbolic.units.measures import MeasureAlgebra
from symbolic_pinn.symbolic.units.registry import NO_UNIT, read_unit
from symbolic_pinn.symbolic.units.state import UnitState
from symbolic_pinn.symbolic.units.statements import RESTRICTIONS, analyse, normalise_modes
from symbolic_pinn.symbolic.units.system import Units
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node


def check_units(
    names: Names,
    statements: Sequence[Node],
    constants: Mapping[str, Node],
    functions: Collection[str],
    sources: Sources,
) -> Names:
    """Checks a text that has units, and puts what is given for its unknowns into their own units."""
    lines = [line for line in (*statements, *names.unknowns.values()) if isinstance(line, tree.UnknownLine)]
    coordinates = declared_coordinates(names)
    replaced = [one for one in map(candidate, statements) if one and one.name in constants]
    replaced += [
        Definition(line.coordinate.name, (), (*line.items, *line.ends)[-1], line.span)
        for line in statements
        if isinstance(line, tree.ParameterLine) and line.coordinate.name in constants and not line.column
    ]
    state = UnitState(
        names,
        read_frame(names.lines(tree.SystemLine), coordinates),
        [c.name for c in coordinates if c.role == "space"],
        MeasureAlgebra(DimensionSolver(), judged=False),
        ColumnUnits(sources, [*names.coordinates, *names.fields]),
        tuple(functions),
        {line.name: read_unit(line.unit, line.span) for line in lines if line.unit is not None},
        constants.keys() - {one.name for one in replaced},
    )
    replaced = [
        replace(one, body=read_derivatives(one.body, names.coordinates, DimensionAnalysis(state))) for one in replaced
    ]
    analyse(state, replaced)
    state.columns.settle(state.algebra.solver)
    normalise_modes(state)
    state.algebra.judged = True
    for _ in range(2):  # the first finds which fields are temperatures
        analyse(state, replaced)
    return replace(_in_declared_units(state), units=Units(state))


def _in_declared_units(state: UnitState) -> Names:
    """The names, with bounds and guesses in their unknowns' units, and bare overrides of unknowns in SI."""
    names, read = state.names, DimensionAnalysis(state)
    definitions, unknowns = dict(names.definitions), dict(names.unknowns)
    for name, unit in state.declared.items():
        if name in state.bare:
            body = definitions[name].body
            scaled = tree.Product(body.span, (body, _number(body.span, unit.scale)), ("*",))
            body = tree.Sum(body.span, (scaled, _number(body.span, unit.offset)), ("+",))
            definitions[name] = replace(definitions[name], body=body)
    for name, line in names.unknowns.items():
        unit, changes = state.declared.get(name, NO_UNIT), {}
        for kind, node in ((kind, getattr(line, kind)) for kind in RESTRICTIONS if getattr(line, kind)):
            if node.source in names.unknowns and state.declared.get(node.source, NO_UNIT)[2:] != unit[2:]:
                cause = f"`{name}` and its bound `{node.source}` are in different units"
                raise CompileError(cause, node.span, "declare both in one unit")
            if name in state.declared and not state.is_bare(name, read(node), node):
                offset = _number(node.span, 0.0 if kind == "deviation" else unit.offset)
                shifted = tree.Sum(node.span, (node, offset), ("-",))
                changes[kind] = tree.Product(node.span, (shifted, _number(node.span, unit.scale)), ("/",))
        unknowns[name] = replace(line, **changes)  # type: ignore[arg-type]
    return replace(names, definitions=definitions, unknowns=unknowns)


def _number(span: Span, value: float) -> tree.Number:
    return tree.Number(span, repr(value))
