"""`parameter` lines, tests on words, and the unknowns that each experiment has for itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy
from sympy import S

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.columns import distinct_values, word_column
from symbolic_pinn.symbolic.expand.protocol import Expand
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expr.algebra import compare, is_constant, value_of
from symbolic_pinn.symbolic.expr.atoms import variable
from symbolic_pinn.symbolic.model import Coordinate, entry_name
from symbolic_pinn.syntax import tree


def read_parameters(expand: Expand) -> None:
    """Give the scope's parameters their ranges and their lists."""
    scope, experiments = expand.scope, 1
    for line in scope.names.lines(tree.ParameterLine):
        axis = scope.names.coordinates.index(line.coordinate.name)
        with located(line.span):
            c = (_ranged if line.ends else _listed)(expand, line, replace(scope.coordinates[axis], span=line.span))
            experiments *= len(c.values) or 1
            limits.enforce(experiments, limits.EXPERIMENTS, "there are too many experiments", "list fewer values")
        scope.coordinates = (*scope.coordinates[:axis], c, *scope.coordinates[axis + 1 :])
        for use in _misuses(scope, c) if c.values else _in_derivatives(scope, c):
            raise use


def _ranged(expand: Expand, line: tree.ParameterLine, c: Coordinate) -> Coordinate:
    low, high = (expand.checked(end, values.constant, "a parameter's end") for end in line.ends)
    if not low < high:
        fix = f"put the lower end first; single values go in braces, as in `{{{low:g}}}`"
        raise CompileError(f"the interval [{low:g}, {high:g}] is empty", fix=fix)
    return replace(c, low=low, high=high)


def _listed(expand: Expand, line: tree.ParameterLine, c: Coordinate) -> Coordinate:
    items: Sequence[str | float]
    if line.column:
        items = distinct_values(expand, line.column)
    else:
        items = [
            item.value.strip()
            if isinstance(item, tree.Text)
            else expand.checked(item, values.constant, "a listed value")
            for item in line.items
        ]
    words = tuple(item for item in items if isinstance(item, str))
    if 0 < len(words) < len(items):
        raise CompileError("this lists both numbers and words", fix="put all of them in quotes, or none")
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise CompileError(f"{repeated[0]!r} is listed twice", fix="list each value once")
    numbers = tuple(map(float, range(len(words)) if words else items))
    margin = 0.0 if len(numbers) > 1 else abs(numbers[0]) / 2 or 0.5  # a network needs a range to scale its input by
    return replace(c, low=min(numbers) - margin, high=max(numbers) + margin, values=numbers, words=words)


def _misuses(scope: Scope, c: Coordinate) -> Iterator[CompileError]:
    """Derivatives by a listed parameter, and uses of a word as a number."""
    names = scope.names
    roots = [
        line
        for line in names.statements
        if not isinstance(line, tree.ParameterLine | tree.FieldLine | tree.UnknownLine)
    ]
    for node in (part for root in (*roots, *(d.body for d in names.definitions.values())) for part in tree.walk(root)):
        uses = [child for child in tree.children(node) if isinstance(child, tree.Name) and child.name == c.name]
        called = (
            node.function.name if isinstance(node, tree.Application) and isinstance(node.function, tree.Name) else ""
        )
        if uses and called == "diff" and uses[-1] is not node.arguments[0]:  # type: ignore[attr-defined]
            yield not_differentiable(c, uses[-1])
        takes_words = isinstance(node, tree.WordTest | tree.Binding | tree.SiteClause) or called in names.definitions
        if uses and c.words and not (takes_words or called in names.per_experiment):
            fix = f'test it, as in `2 if {c.name} is "{c.words[0]}" else 3`, or read numbers for it with `table`'
            yield CompileError(f"`{c.name}` is a word, not a number", uses[0].span, fix)


def _in_derivatives(scope: Scope, c: Coordinate) -> Iterator[CompileError]:
    """`diff(u, t, a)` could mean a mixed derivative or a fractional one, and an equation can hold neither."""
    for call in (part for line in scope.names.lines(tree.Equation) for part in tree.walk(line)):
        if isinstance(call, tree.Application) and call.function.source == "diff":
            for node in (node for node in call.arguments[1:] if node.source == c.name):
                cause = f"an equation cannot have the parameter `{c.name}` as a derivative's variable or order"
                fix = "`evaluate` gives sensitivities; a fractional order is a constant or an unknown"
                yield CompileError(cause, node.span, fix)


def not_differentiable(c: Coordinate, node: tree.Node | None = None) -> CompileError:
    cause = f"`{c.name}` has listed values only, so it can be neither the variable nor the order of a derivative"
    return CompileError(
        cause, node.span if node else None, f"for a sensitivity, write `parameter {c.name} in [low, high]`"
    )


def listed_value(expand: Expand, c: Coordinate, node: tree.Node) -> sympy.Expr:
    """One of a parameter's values, as the text names it: a word stands for its index."""
    if isinstance(node, tree.Text) and c.words:
        index = c.words.index(node.value.strip()) if node.value.strip() in c.words else None
    else:
        number = [expand.checked(node, values.constant, "a listed value")]
        index = int(c.nearest(number)[0]) if c.lists(number)[0] and not c.words else None
    if index is None:
        raise CompileError(f"{node.source} is not a listed value of `{c.name}`", node.span, f"it takes {c.choices}")
    return sympy.Rational(repr(c.values[index]))


def word_test(expand: Expand, node: tree.WordTest) -> sympy.Basic:
    """`site is "north"`, of a parameter or of a column."""
    subject, relation = node.subject, "!=" if node.negated else "=="
    if isinstance(subject, tree.Name) and (c := expand.scope.parameter(subject.name)) and c.words:
        return compare(values.scalar(expand(subject)), relation, listed_value(expand, c, node.word))
    if (column := word_column(expand, subject, (node.word.value.strip(),))) is None:
        fix = 'write `"site" is "north"` for a column, and compare numbers with `==`'
        raise CompileError(f"`{subject.source}` is neither a column nor a parameter of words", subject.span, fix)
    return compare(column, relation, S.Zero)


def table_calls(body: tree.Node) -> list[tree.Application]:
    calls = (part for part in tree.walk(body) if isinstance(part, tree.Application))
    return [call for call in calls if isinstance(call.arguments[0], tree.Text) and call.function.source == "table"]


def arguments_of(expand: Expand, name: str, nodes: Sequence[tree.Node]) -> list[values.Value]:
    """The arguments of a call. Where the function looks up an experiment, it is given the parameter or one value."""
    definition = expand.scope.names.definitions.get(name)
    if not expand.scope.parameters or definition is None or len(definition.parameters) != len(nodes):
        return [expand(node) for node in nodes]
    exact = any(len(nodes) > 1 or len(call.arguments) == 3 for call in table_calls(definition.body))
    found = []
    for formal, node in zip(definition.parameters, nodes, strict=True):
        c = expand.scope.parameter(formal)
        looks_up = c and c.values and (exact or c.words) and getattr(node, "name", None) != formal
        found.append(listed_value(expand, c, node) if c and looks_up else expand(node))
    return found


def own_unknown(expand: Expand, name: str, arguments: Sequence[tree.Node]) -> sympy.Symbol:
    """`ka(subject)`, the unknown of whichever experiment, or `ka(3)`, that of one."""
    listed = [
        expand.scope.coordinates[expand.scope.names.coordinates.index(p)]
        for p in expand.scope.names.per_experiment[name]
    ]
    own = [expand.scope.parameter_value(c.name) for c in listed]
    if len(arguments) == len(listed):
        given = [None if isinstance(argument, tree.Text) else values.scalar(expand(argument)) for argument in arguments]
        if given == own:
            return variable(name)
        if all(value is None or is_constant(value) for value in given):
            chosen = [value_of(listed_value(expand, c, node)) for c, node in zip(listed, arguments, strict=True)]
            return variable(entry_name(name, listed, chosen))
    fix = f"write `{name}`, or `{name}({', '.join(c.name for c in listed)})`"
    raise CompileError(f"`{name}` has one value for each experiment, and is no function of anything else", fix=fix)
