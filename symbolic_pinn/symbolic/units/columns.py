"""The units of the columns that a text reads: those that it states, and those in the files' headers."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from symbolic_pinn.errors import DataError
from symbolic_pinn.symbolic.resolve.sources import Sources
from symbolic_pinn.symbolic.units.dimensions import PURE, Dimension, DimensionSolver
from symbolic_pinn.symbolic.units.measures import EITHER, TEMPERATURE_ONLY, Measure, stand_in
from symbolic_pinn.symbolic.units.registry import Unit, header_units, read_unit
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node

Key = str | int


def column_key(node: Node) -> Key | None:
    """The name or number of the column that a node is, with or without a unit."""
    match node:
        case tree.Measured(operand=operand):
            return column_key(operand)
        case tree.Text(value=name):
            return name
        case tree.Application(function=tree.Name(name="column"), arguments=(tree.Number(digits=digits),)):
            return int(digits) if digits.isdigit() else None
    return None


@dataclass
class _Use:
    """`header` is what the file states, and `written` the unit in the text. A noise is a `difference`."""

    node: Node
    header: str
    written: Unit | None = None
    difference: bool = False
    unit: Unit | None = None


@dataclass
class ColumnUnits:
    """`names` are the problem's, as `data.read_columns` takes them."""

    sources: Sources
    names: Collection[str]
    headers: dict[tuple[str, Key], str] = field(default_factory=dict)
    uses: dict[tuple[str, Key], _Use] = field(default_factory=dict)

    def look_at(self, path: str, nodes: Iterable[Node], implied: Sequence[str] = ()) -> None:
        """Reads the headers of all the columns that the nodes name, and of the `implied` ones, in one go."""
        named = [key for node in nodes for part in tree.walk(node) if (key := column_key(part)) is not None]
        found = self.sources.stated_units(path, list(dict.fromkeys([*named, *implied])), self.names)
        self.headers |= {(path, key): unit for key, unit in found.items()}

    def measure(self, path: str, key: Key, node: Node) -> Measure:
        if (path, key) not in self.headers:  # a word of a parameter, or a column whose absence will be reported
            return Measure(None)
        use = self.uses.setdefault((path, key), _Use(node, self.headers[path, key]))
        if isinstance(node, tree.Measured):
            unit = read_unit(node.unit, node.span)
            if use.written and use.written[1:] != unit[1:]:
                cause = f"{_title(path, key)} is given both in {use.written.text} and in {unit.text}"
                raise DataError(cause, node.span, "give it one unit")
            use.written, use.node = unit, node
        celsius = bool(use.unit and use.unit.offset)
        dimension = use.written.dimension if use.written else _variable(path, key)
        return Measure(dimension, stand_in(path, key), shifts=TEMPERATURE_ONLY if celsius else EITHER, celsius=celsius)

    def settle(self, solver: DimensionSolver) -> None:
        """Gives each column its unit, once the text has said what it can, and has `sources` convert it."""
        for (path, key), use in sorted(self.uses.items(), key=lambda item: not (item[1].written or item[1].header)):
            unit = _unit(solver, path, key, use)
            use.unit = unit._replace(offset=0.0) if use.difference else unit
            self.sources.conversions[path, key] = use.unit.scale, use.unit.offset


def _unit(solver: DimensionSolver, path: str, key: Key, use: _Use) -> Unit:
    stated, variable = header_units(use.header) if use.header else [], _variable(path, key)
    if written := use.written:
        alike = [unit for unit in stated if unit.dimension == written.dimension]
        # A column in °C may hold differences, which the text then states in K.
        if alike and not any(u.scale == written.scale and written.offset in (0, u.offset) for u in alike):
            cause = f"{_title(path, key)} is in {use.header} by the file, but in {written.text} here"
            raise DataError(cause, use.node.span, "leave the unit out here, or correct the file")
    for unit in [written] if written else stated or [Unit("", PURE)]:
        if solver.equate(variable, unit.dimension):
            if not written and any(u.dimension == unit.dimension and u.scale != unit.scale for u in stated):
                cause = f"the unit {use.header} of {_title(path, key)} has two readings, since its case may be lost"
                raise DataError(cause, use.node.span, f"state it, as in `{spelled_column(key)}[{use.header.lower()}]`")
            return unit
    needed, spelled = solver.reduced(variable), spelled_column(key)
    fix = f"state its unit in the data line, as in `{spelled}[{needed}]`, or in the header, as in `{key} ({needed})`"
    if not (written or stated):
        unread = f" (`{use.header}` is not a known one)" * bool(use.header)
        cause = f"{_title(path, key)} has no unit{unread}, but its dimension must be that of {needed}"
    else:
        wanted = f"a quantity in {needed}" if needed else "a pure number"
        cause = f"dimension mismatch: {_title(path, key)} is in {(written or stated[0]).text}, but stands for {wanted}"
        fix = fix if needed else f"give the numbers beside it their units, or take it as pure: `{spelled}[1]`"
    raise DataError(cause, use.node.span, fix)


def _variable(path: str, key: Key) -> Dimension:
    return Dimension.variable(_title(path, key))


def _title(path: str, key: Key) -> str:
    return f'column "{key}" of {path}' if isinstance(key, str) else f"column({key}) of {path}"


def spelled_column(key: Key) -> str:
    return f'"{key}"' if isinstance(key, str) else f"column({key})"
