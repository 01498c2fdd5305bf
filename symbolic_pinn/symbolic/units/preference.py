"""The units in which a text's author thinks, for the axes of pictures."""

from collections.abc import Iterable, Iterator

from symbolic_pinn.symbolic.units.dimensions import TEMPERATURE, Dimension
from symbolic_pinn.symbolic.units.measures import TEMPERATURE_ONLY, Measure
from symbolic_pinn.symbolic.units.registry import Unit, read_unit
from symbolic_pinn.symbolic.units.state import UnitState
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node


def preferred(state: UnitState, name: str, value: Measure, dimension: Dimension) -> Unit | None:
    """The first unit of that dimension on the lines that set the name, else in the files, else anywhere in the text."""
    names = state.names
    own = [
        line
        for line in names.statements
        if _subject(line) == name or isinstance(line, tree.RegionLine) and name in state.space
    ]
    columns = [use.unit for use in state.columns.uses.values() if use.unit]
    everywhere = _units(state, [*names.statements, *(one.body for one in names.definitions.values())])
    declared = [state.declared[name]] if name in state.declared else []
    found = [u for u in (*declared, *_units(state, own), *columns, *everywhere) if not u.dimension / dimension]
    if not dimension / TEMPERATURE:  # on a scale such as °C only what is certainly no difference
        found = [unit for unit in found if bool(unit.offset) == (value.shifts == TEMPERATURE_ONLY)]
    return next(iter(found), None)


def _subject(line: Node) -> str:
    match line:
        case tree.IntervalLine(coordinate=name) | tree.ParameterLine(coordinate=name):
            return name.name
        case tree.Equation(left=tree.Name(name=name)):
            return name
        case tree.Equation(left=tree.Application(function=tree.Name(name=name))):
            return name
    return ""


def _units(state: UnitState, nodes: Iterable[Node]) -> Iterator[Unit]:
    """Those in the nodes, and then in the definitions that they use."""
    pending, seen = list(nodes), set()
    for node in pending:
        for part in tree.walk(node):
            if isinstance(part, tree.Measured):
                yield read_unit(part.unit)
            elif isinstance(part, tree.Name) and part.name in state.names.definitions and part.name not in seen:
                seen.add(part.name)
                pending.append(state.names.definitions[part.name].body)
