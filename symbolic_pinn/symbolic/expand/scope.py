"""What the passes share while they read expressions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn import limits
from symbolic_pinn.errors import Error, LimitError, Span
from symbolic_pinn.symbolic.expand.frames import Frame
from symbolic_pinn.symbolic.expr.algebra import substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET, Call, Jet, jet_of, variable
from symbolic_pinn.symbolic.expr.nodes import Impulse, Over, Sweep, facts, find, has
from symbolic_pinn.symbolic.model import Coordinate, Field, Table, UnknownFunction, UserFunction
from symbolic_pinn.symbolic.resolve.names import Names
from symbolic_pinn.symbolic.resolve.sources import Sources
from symbolic_pinn.symbolic.tables import table_function


class Train(NamedTuple):
    """A table of impulses: for each experiment, their positions and sizes. Two symbols stand for those of any one."""

    name: str
    path: str
    slot: int  # of the argument along which they lie
    listed: tuple[Coordinate, ...]
    impulses: Mapping[tuple[float, ...], tuple[np.ndarray, np.ndarray]]
    position: sympy.Symbol
    size: sympy.Symbol


@dataclass(eq=False)
class Scope:
    """`coordinates` gain their bounds, and `shape` its value, once the domain is read."""

    names: Names
    sources: Sources
    coordinates: tuple[Coordinate, ...]
    fields: tuple[Field, ...]
    frame: Frame
    functions: list[Table | UnknownFunction | UserFunction] = field(default_factory=list)
    shape: Any = None
    values: dict[Any, Any] = field(default_factory=dict)  # expanded definitions, by name and arguments
    inferred: dict[str, Span] = field(default_factory=dict)
    materials: dict[sympy.Basic, sympy.Basic] = field(default_factory=dict)  # tests in space, as tests on REGION
    trains: tuple[Train, ...] = ()
    work: int = 0

    def __post_init__(self) -> None:
        self.symbols = tuple(variable(name) for name in self.names.coordinates)
        self.axis_of = {symbol: axis for axis, symbol in enumerate(self.symbols)}
        self.time = next((axis for axis, c in enumerate(self.coordinates) if c.time), None)
        self.space = tuple(axis for axis, c in enumerate(self.coordinates) if c.role == "space")
        self.parameters = tuple(axis for axis, c in enumerate(self.coordinates) if c.role == "parameter")
        self.axes = tuple(axis for axis in range(len(self.symbols)) if axis not in self.parameters)
        self.field_index = {one.name: index for index, one in enumerate(self.fields)}

    def fork(self) -> "Scope":
        """A scope in which further text can be read without changing this one."""
        copies = {name: getattr(self, name).copy() for name in ("sources", "functions", "values", "inferred")}
        return replace(self, work=0, **copies)

    def spend(self, steps: int = 1) -> None:
        self.work += steps
        limits.enforce(self.work, limits.WORK, "expanding this takes too many steps", "make a part of it a field")

    def in_si(self, name: str, unknown: sympy.Expr) -> sympy.Expr:
        """The value of an unknown, whose own symbol is in its declared unit."""
        return self.names.units.in_si(name, unknown) if self.names.units else unknown

    def field_value(self, name: str) -> sympy.Expr:
        orders = (0,) * len(self.symbols)
        if name in self.field_index:
            return Jet(self.field_index[name], orders).symbol
        real = self.field_index[f"re({name})"]
        return Jet(real, orders).symbol + sympy.I * Jet(real + 1, orders).symbol

    def axes_of(self, expr: sympy.Basic) -> set[int]:
        """The coordinates in space and time that a value varies along."""
        axes: set[int] = set()
        for symbol in facts(expr).symbols:
            if jet := jet_of(symbol):
                axes.update(set(self.fields[jet.field].axes).difference(dict(jet.pinned)))
            elif symbol in self.axis_of:
                axes.add(self.axis_of[symbol])
            elif symbol.name.startswith(("@n", "@region")):
                axes.update(self.space)
        for over in find(expr, Over):
            if not isinstance(over, Sweep):
                inner = self.axes_of(over.args[0]) | self.axes_of(over.args[1].value.where)
                axes.update(inner.difference(self.space))
        for sweep in _outer_sweeps(expr):
            integrand, _, axis, low, high = sweep.args
            axes |= self.axes_of(integrand) - {int(axis)} | self.axes_of(low) | self.axes_of(high)
            axes.update([int(axis)] * (TARGET in facts(integrand).symbols))
        return axes.difference(self.parameters)

    def parameters_of(self, expr: sympy.Basic) -> set[int]:
        """The axes of the parameters that a value varies with."""
        axes = set(self.parameters) if self.parameters and find(expr, Over) else set()
        for symbol in facts(expr).symbols if self.parameters else ():
            if jet := jet_of(symbol):
                axes.update(set(self.parameters).difference(dict(jet.pinned)))
            elif (line := self.names.unknowns.get(symbol.name)) and line.eigen is not None:
                axes.update(self.parameters)
            else:
                names = self.names.per_experiment.get(symbol.name, [symbol.name])
                axes.update(axis for axis in self.parameters if self.symbols[axis].name in names)
        return axes

    def inputs_of(self, expr: sympy.Basic) -> set[int]:
        """All the coordinates that a value needs."""
        return self.axes_of(expr) | self.parameters_of(expr)

    def parameter(self, name: str) -> Coordinate | None:
        return self.coordinates[self.names.coordinates.index(name)] if name in self.names.parameters else None

    def parameter_value(self, name: str) -> sympy.Expr:
        fixed = self.names.fixed
        return sympy.Rational(repr(fixed[name])) if name in fixed else variable(name)

    def unknowns_in(self, expr: sympy.Basic) -> list[str]:
        """The scalar unknowns and the unknown functions that an expression uses, inside its integrals too."""
        parts = [expr, *(part for over in find(expr, Over) for part in over.args)]
        symbols = {symbol for part in parts for symbol in facts(part).symbols if symbol not in self.axis_of}
        scalars = [symbol.name for symbol in symbols if not symbol.is_Dummy and not symbol.name.startswith("@")]
        called = [self.functions[call.index] for call in find(expr, Call)]
        return sorted({*scalars, *(function.name for function in called if isinstance(function, UnknownFunction))})

    def is_given(self, expr: sympy.Basic) -> bool:
        """Whether the value follows from the coordinates and the tables alone."""
        tables = all(isinstance(self.functions[call.index], Table) for call in find(expr, Call))
        return tables and not has(expr, Over, Impulse) and all(s in self.axis_of for s in facts(expr).symbols)

    def table_functions(self) -> list[Any]:
        return [table_function(entry) if isinstance(entry, Table) else None for entry in self.functions]


def _outer_sweeps(expr: sympy.Basic) -> list[Sweep]:
    """The integrals along a coordinate that no integral over space holds."""
    sweeps = find(expr, Sweep)
    if not sweeps:
        return []
    return find(substitute(expr, lambda node: sympy.Dummy() if type(node) is Over else None), Sweep)


@contextmanager
def located(span: Span | None) -> Iterator[None]:
    """Give this place to the errors that have none."""
    try:
        yield
    except RecursionError:
        raise LimitError("this is nested too deeply", span, "make a part of it a field of its own") from None
    except Error as error:
        if error.span is not None:
            raise
        raise type(error)(error.cause, span, error.fix) from None
