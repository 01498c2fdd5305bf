"""What each statement says about dimensions."""

from collections.abc import Iterator
from dataclasses import replace

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand.scope import located
from symbolic_pinn.symbolic.resolve.definitions import Definition
from symbolic_pinn.symbolic.units.columns import column_key
from symbolic_pinn.symbolic.units.dimensions import PURE, Dimension
from symbolic_pinn.symbolic.units.expressions import DimensionAnalysis
from symbolic_pinn.symbolic.units.measures import ANYTHING, DIFFERENCE_ONLY, Measure, each, quoted
from symbolic_pinn.symbolic.units.state import UnitState
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node

_LOGARITHMS = ("log", "ln", "log10")
_COUNTS = ("poisson", "negative_binomial")
RESTRICTIONS = ("guess", "low", "high", "deviation")


def analyse(state: UnitState, replaced: list[Definition]) -> None:
    """Reads the whole text once. What states dimensions comes first, so that a conflict is found where it arises.

    `replaced` are the text's own definitions of the names that the caller overrides.
    """
    read, names = DimensionAnalysis(state), state.names
    state.values, state.work = {}, 0
    for name, unit in state.declared.items():
        state.algebra.solver.equate(Dimension.variable(name), unit.dimension)
    for axis, scale in zip(state.frame.axes, state.frame.scales, strict=True):
        if axis is not None and scale != 1:  # an angle
            state.algebra.solver.equate(Dimension.variable(names.coordinates[axis]), PURE)
    for original in replaced:
        _override(read, original)
    for statement in sorted(names.statements, key=_rank):
        with located(statement.span):
            _statement(read, statement)
    for name, definition in names.definitions.items():  # a table is read even if nothing uses it
        if not definition.parameters or any(isinstance(part, tree.Text) for part in tree.walk(definition.body)):
            with located(definition.span):
                read(tree.Name(definition.span, name))


def normalise_modes(state: UnitState) -> None:
    """The fields of an eigenproblem have a squared integral of 1, where nothing else gives them a dimension."""
    solver, modes = (
        state.algebra.solver,
        [line.name for line in state.names.unknowns.values() if line.eigen is not None],
    )
    for name in modes[1:]:  # its imaginary part
        solver.equate(Dimension.variable(name), Dimension.variable(modes[0]))
    for name in state.names.fields if modes else ():
        solver.equate(Dimension.variable(name) ** 2 * state.extent(None), PURE)


def _rank(statement: Node) -> int:
    if isinstance(statement, tree.IntervalLine | tree.RegionLine | tree.ParameterLine):
        return 0
    if isinstance(statement, tree.Equation):
        return (
            1 if statement.place or isinstance(statement.left, tree.Application) and _is_field_value(statement) else 3
        )
    return 2 if isinstance(statement, tree.HistoryLine) else 5 if isinstance(statement, tree.UnknownLine) else 4


def _is_field_value(equation: tree.Equation) -> bool:
    """Whether it looks like u(0, t) = ... or y'(0) = ..."""
    return any(isinstance(part, tree.Number | tree.Measured) for part in tree.children(equation.left))


def _statement(read: DimensionAnalysis, line: Node) -> None:
    match line:
        case tree.IntervalLine(coordinate=name, low=low, high=high):
            for end in (high, low):
                read.expect(name.name, end)
        case tree.RegionLine(shape=shape):
            read(shape)
        case tree.ParameterLine():
            _parameter(read, line)
        case tree.Equation(left=left, right=right, place=place):
            read.place(place)
            _equal(read, left, read, right)
        case tree.HistoryLine(left=left, right=right, start=start):
            read.site(start)
            _equal(read, left, read, right)
        case tree.Hint(left=left, right=right):
            _equal(read, left, read, right)
        case tree.EventLine(test=test, resets=resets):
            read(test)
            for reset in resets:
                _equal(read, reset.left, read, reset.right)
        case tree.Data():
            _data(read, line)
        case tree.UnknownLine():
            _restrictions(read, line)


def _equal(read: DimensionAnalysis, left: Node, other: DimensionAnalysis, right: Node) -> None:
    value = other(right)
    read.state.algebra.equal(read(left), value, left, right)
    subject = left.function if isinstance(left, tree.Application) else left
    if isinstance(subject, tree.Name) and subject.name in (*read.state.names.fields, *read.state.names.coordinates):
        read.state.note_temperature(subject.name, value)


def _override(read: DimensionAnalysis, original: Definition) -> None:
    state, name = read.state, original.name
    arguments = [state.variable(parameter) if parameter in read else ANYTHING for parameter in original.parameters]
    before = DimensionAnalysis(state, dict(zip(original.parameters, arguments, strict=True)), (name,))(original.body)
    after, node = read.applied(name, arguments), state.names.definitions[name].body
    try:
        each(lambda a, b: Measure(state.algebra.same(a, b, f"`{name}`", node)), before, after)
    except CompileError as error:
        units = [part.unit for part in tree.walk(original.body) if isinstance(part, tree.Measured)]
        unit = units[0] if len(units) == 1 else str(state.algebra.solver.reduced(before.dimension or PURE))
        fix = f"give it with a unit of its kind, as in `{name}=30[{unit}]`" if unit else "give it without a unit"
        raise CompileError(error.cause, error.span, fix) from None


def _parameter(read: DimensionAnalysis, line: tree.ParameterLine) -> None:
    name = line.coordinate.name
    for value in (*line.ends, *line.items):
        read.expect(name, value)
    if line.column and len(line.column.arguments) == 2 and isinstance(path := line.column.arguments[0], tree.Text):
        read.state.columns.look_at(path.value, filter(None, [line.column.arguments[1], line.column.place]))
        rows = read.within(path=path.value)
        rows.place(line.column.place)
        rows.expect(name, line.column.arguments[1])


def _restrictions(read: DimensionAnalysis, line: tree.UnknownLine) -> None:
    """Bare numbers are in the declared unit. Without one, only a guess may be bare, since it decides nothing."""
    state = read.state
    for kind, node in ((kind, getattr(line, kind)) for kind in RESTRICTIONS if getattr(line, kind)):
        value = read(node)
        if state.is_bare(line.name, value, node) and (line.name in state.declared or kind == "guess"):
            continue
        if kind == "deviation":
            state.algebra.same(state.variable(line.name), state.algebra.judge(value, node, DIFFERENCE_ONLY), line, node)
        else:
            state.equate(line.name, value, node)


def _data(read: DimensionAnalysis, line: tree.Data) -> None:
    state, names, rows = read.state, read.state.names, read.within(path=line.path)
    mapped = {binding.left.source for binding in line.bindings}
    fields = [] if mapped - {*names.coordinates} else [*_real_fields(state)]
    implied = [(name, name) for name in names.coordinates if name not in mapped] + fields
    state.columns.look_at(line.path, [line], [column for _, column in implied])
    if line.where:
        rows(line.where)
    observed: list[tuple[Node | str, Measure, Node | None, tree.Distribution | None]] = []
    axes = {*names.parameters}
    for binding in line.bindings:
        left, right = binding.left, binding.right
        value = ANYTHING if _logarithms(left, right) else read(left)
        if _logarithms(left, right):  # their difference is the logarithm of a pure number
            left, right, value = tree.children(left)[1], tree.children(right)[1], Measure()
        _equal(read, left, rows, right)
        if binding.left.source not in names.coordinates:
            axes |= read(left).axes | rows(right).axes
            observed.append((binding.left, value, binding.noise or line.noise, binding.family or line.family))
    for name, column in fields:
        if (line.path, column) in state.columns.headers:
            axes |= state.variable(name).axes
            observed.append((f"`{name}`", state.variable(name), line.noise, line.family))
    for name, column in implied:
        if name in axes or name in names.fields:
            state.equate(name, state.columns.measure(line.path, column, line), line)
    for subject, value, noise, family in observed:
        _noise(rows, subject, value, noise, family)


def _real_fields(state: UnitState) -> Iterator[tuple[str, str]]:
    """Each field, with the name of a column that would hold it."""
    for name, line in state.names.fields.items():
        yield from ((name, column) for column in ((f"re({name})", f"im({name})") if line.complex else (name,)))


def _logarithms(left: Node, right: Node) -> bool:
    names = {side.function.source if isinstance(side, tree.Application) else "" for side in (left, right)}
    return len(names) == 1 and names <= {*_LOGARITHMS}


def _noise(
    rows: DimensionAnalysis, subject: Node | str, value: Measure, noise: Node | None, family: tree.Distribution | None
) -> None:
    algebra = rows.state.algebra
    if noise is not None:
        size = rows(noise)
        if use := rows.state.columns.uses.get((rows.path or "", column_key(noise) or "")):
            use.difference = True
        certain = algebra.is_temperature(size) and 0 not in size.shifts  # as in 5% of a temperature
        size = algebra.judge(replace(size, celsius=size.celsius or certain), noise, DIFFERENCE_ONLY)
        each(lambda part: Measure(algebra.same(part, size, subject, noise)), value)
    if family and family.argument:
        rows.pure(family.argument, f"the argument of `{family.name}`")
    counted = algebra.scalar(value, family).dimension if family and family.name in _COUNTS else None
    if family and counted is not None and not algebra.solver.equate(counted, PURE):
        named = subject if isinstance(subject, str) else quoted(subject)
        cause = f"a count has no dimension, but {named} is {algebra.describe(counted)}"
        raise CompileError(cause, family.span, "observe a rate times its time, or a density times its volume")
