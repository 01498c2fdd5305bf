"""The members of a family: for each value of the parameters, a model that has none.

Members share their expressions, so these are checked and differentiated once. What differs between members is in
their tables, where a number is a table of one row. A number is written into the expressions only where it shapes the
problem: where it is zero, or decides a test or a place.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import CompileError, Error
from symbolic_pinn.symbolic.expr.algebra import is_constant, rounded, substitute, value_of
from symbolic_pinn.symbolic.expr.atoms import Call, jet_of
from symbolic_pinn.symbolic.expr.nodes import facts, find, jets
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.families.points import combination_of, combinations, described, groups
from symbolic_pinn.symbolic.families.rewriting import expressions, rewritten
from symbolic_pinn.symbolic.model import ListedTable, Load, Model, Observation, Table, Term
from symbolic_pinn.symbolic.tables import constant_table, known_functions

Values = tuple[float, ...]  # one for each parameter, in the order of their declaration

_ALIKE = 8.0  # members whose numbers are within about this factor share their checks and their scales
_EDGE = 1e-9  # of a coordinate's extent


class Members:
    """`models` are the variants, compiled with the parameters as their last coordinates."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = models
        self._templates = [_Template(model) for model in models]
        self.parameters = models[0].coordinates[self._templates[0].size :]
        self._fixed = [axis - self._templates[0].size for axis, _ in models[0].fixed]

    def __reduce__(self) -> tuple[type, tuple[Sequence[Model]]]:
        return Members, (self.models,)

    @cached_property
    def experiments(self) -> list[Values]:
        """Every combination of the listed values, with each continuous parameter in the middle of its range."""
        return combinations([replace(c, values=c.values or (c.middle,)) for c in self.parameters])

    @cached_property
    def measured(self) -> list[Values]:
        """The values at which there are readings."""
        return sorted({values for each in self._templates for rows in each.rows for values in rows})

    def member(self, values: Values) -> Model:
        try:
            return self._template(values).member(values)
        except Error as error:
            raise self.error_for(values, error) from None

    def rows(self, values: Values) -> dict[int, np.ndarray]:
        """The rows that a member has of each observation that it has any of."""
        return {index: rows[values] for index, rows in enumerate(self._template(values).rows) if values in rows}

    def all_readings(self) -> tuple[Observation, ...]:
        """The readings of all members, as if they were of the first."""
        first = self._templates[0]
        return tuple(replace(each, points=each.points[:, : first.size]) for each in first.model.observations)

    def kind(self, values: Values, member: Model) -> Hashable:
        """Equal for members of one structure whose numbers have the same signs and about the same sizes."""
        template = self._template(values)
        terms = tuple((term.place, *jets(term.residual)) for term in (*member.equations, *member.conditions))
        sizes = tuple(_size_class(member.functions[call.index]) for call in template.varying)
        return id(template), terms, sizes, bool(member.loads)

    def representatives(self) -> dict[Values, Model]:
        """One member of each kind."""
        found: dict[Hashable, tuple[Values, Model]] = {}
        for values in self.experiments:
            member = self.member(values)
            found.setdefault(self.kind(values, member), (values, member))
        return dict(found.values())

    def error_for(self, values: Values, error: Error) -> Error:
        """The error of one member, saying which."""
        return type(error)(f"for {described(self.parameters, values)}: {error.cause}", error.span, error.fix)

    def _template(self, values: Values) -> "_Template":
        if not self._fixed:
            return self._templates[0]
        fixed = [self.parameters[slot] for slot in self._fixed]
        return self._templates[combination_of(fixed, np.array([values])[:, self._fixed])[0]]


class _Template:
    """A model without its parameter axes. Each number and each curve that varies with them is a table of its own."""

    def __init__(self, family: Model) -> None:
        self.size = size = len(family.coordinates) - len(family.parameters)
        self._family = family
        self._symbols = [c.symbol for c in family.coordinates[size:]]
        self._slots: dict[Hashable, int] = {}
        self._sources: list[tuple[Any, tuple[sympy.Expr, ...]]] = []  # a listed table or None, and the numbers it needs
        self.model = replace(
            rewritten(family, lambda expr: substitute(expr, self._without_parameters)),
            coordinates=family.coordinates[:size],
            fixed=(),
            scope=None,
        )
        fields = tuple(replace(f, axes=tuple(axis for axis in f.axes if axis < size)) for f in self.model.fields)
        self.model = replace(
            self.model, fields=fields, unknowns=tuple(replace(u, axes=()) for u in self.model.unknowns)
        )
        stated = expressions(replace(self.model, loads=()))
        self.varying = self._calls(stated)
        self._deciding = set(self._calls([switch for expr in stated for switch in facts(expr).switches]))
        self._numbers = Program([expr for _, exprs in self._sources for expr in exprs])
        self._written: dict[tuple[tuple[Call, float], ...], Model] = {(): self.model}
        self.rows = [_rows_by_values(each.points[:, size:]) for each in self.model.observations]

    @cached_property
    def _functions(self) -> list[Any]:
        return known_functions(self._family)

    def _without_parameters(self, node: sympy.Basic) -> sympy.Basic | None:
        if node.is_Symbol and (jet := jet_of(node)):
            return jet._replace(orders=jet.orders[: self.size]).symbol
        if node in self._symbols:
            return self._slot(None, (node,), [S.Zero])
        if not isinstance(node, Call) or not isinstance(table := self._family.functions[node.index], Table):
            return None
        if self._is_number(node):
            return self._slot(None, (node,), [S.Zero]) if facts(node).symbols or _is_listed(table) else node
        if not isinstance(table, ListedTable):
            return None
        free = [slot for slot in range(len(node.arguments)) if slot not in table.listed]
        arguments = [substitute(node.arguments[slot], self._without_parameters) for slot in free]
        keys = tuple(node.arguments[slot] for slot in table.listed)
        return self._slot(table, keys, arguments, [node.orders[slot] for slot in free])

    def _is_number(self, call: Call) -> bool:
        """Whether the call is of tables and parameters alone."""
        tables = all(isinstance(self._family.functions[inner.index], Table) for inner in find(call, Call))
        return tables and facts(call).symbols <= set(self._symbols)

    def _slot(self, table: Any, needs: tuple[sympy.Expr, ...], arguments: list[Any], orders: Any = None) -> Call:
        if (table, needs) not in self._slots:
            self._slots[table, needs] = len(self._family.functions) + len(self._sources)
            self._sources.append((table, needs))
        return Call.of(self._slots[table, needs], arguments, orders)

    def _calls(self, exprs: Sequence[sympy.Basic]) -> list[Call]:
        first = len(self._family.functions)
        return list(dict.fromkeys(call for expr in exprs for call in find(expr, Call) if call.index >= first))

    def member(self, values: Values) -> Model:
        numbers = iter(self._numbers(dict(zip(self._symbols, values, strict=True)), self._functions))
        functions = [constant_table(f.name, 0.0) if _is_listed(f) else f for f in self.model.functions]
        constants: dict[Call, float] = {}
        for table, needs in self._sources:
            found = tuple(float(next(numbers)) for _ in needs)
            if table is None:
                constants[Call.of(len(functions), [S.Zero])] = found[0]
            functions.append(table.entry(found) if table else constant_table(self._name(needs[0]), found[0]))
        written = [
            call for call in self.varying if call in constants and (call in self._deciding or not constants[call])
        ]
        key = tuple((call, constants[call]) for call in written)
        if key not in self._written:
            self._written[key] = _pruned(_with_numbers(self.model, dict(key)))
        model = self._written[key]
        observations = [
            self._own(each, rows[values])
            for each, rows in zip(model.observations, self.rows, strict=True)
            if values in rows
        ]
        loads = _placed(model, _with_numbers(model.loads, constants))
        return replace(model, functions=tuple(functions), loads=loads, observations=tuple(observations))

    def _name(self, expr: sympy.Expr) -> str:
        return expr.name if expr.is_Symbol else self._family.functions[expr.index].name

    def _own(self, observation: Observation, rows: np.ndarray) -> Observation:
        own = observation.take(rows)
        return replace(own, points=own.points[:, : self.size])


def _is_listed(function: object) -> bool:
    return isinstance(function, ListedTable)


def _rows_by_values(columns: np.ndarray) -> dict[Values, np.ndarray]:
    distinct, index = np.unique(columns, axis=0, return_inverse=True)
    return {tuple(distinct[entry].tolist()): rows for entry, rows in groups(index.ravel())}


def _with_numbers(item: Any, numbers: Mapping[Call, float]) -> Any:
    def number(node: sympy.Basic) -> sympy.Basic | None:
        return rounded(numbers[node]) if isinstance(node, Call) and node in numbers else None

    return rewritten(item, lambda expr: substitute(expr, number))


def _pruned(model: Model) -> Model:
    """The model without the lines that hold for other members only."""

    def kept(terms: Sequence[Term]) -> tuple[Term, ...]:
        return tuple(
            replace(t, place=replace(t.place, without=tuple(p for p in t.place.without if p.where is not S.false)))
            for t in terms
            if t.place.where is not S.false
        )

    return replace(model, equations=kept(model.equations), conditions=kept(model.conditions))


def _placed(model: Model, loads: Sequence[Load]) -> tuple[Load, ...]:
    """One load at each position. Those after the last instant have no effect."""
    merged: dict[tuple[int, sympy.Expr], Load] = {}
    for load in loads:
        c = model.coordinates[load.axis]
        if not any(jump != 0 for jump in load.jumps):
            continue
        if is_constant(load.position):
            position, slack = value_of(load.position), _EDGE * (c.high - c.low)
            if c.time and position > c.high + slack:
                continue
            if not c.low + slack < position < c.high - slack:
                cause = f"the load at {c.name} = {position:g} lies on the edge of the domain, or outside it"
                raise CompileError(
                    cause, load.span, "move it inside; a load on the edge belongs in the condition there"
                )
        if other := merged.get(key := (load.axis, load.position)):
            load = replace(load, jumps=tuple(a + b for a, b in zip(other.jumps, load.jumps, strict=True)))
        merged[key] = load
    return tuple(merged.values())


def _size_class(table: Any) -> tuple[float, int]:
    extreme = table.values.flat[np.abs(table.values).argmax()]
    return float(np.sign(extreme)), round(math.log(abs(extreme), _ALIKE)) if extreme else 0
