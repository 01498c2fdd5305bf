"""The units of a compiled problem, as results and further expressions need them."""

from dataclasses import dataclass, replace
from typing import Any

import sympy

from symbolic_pinn.errors import CompileError, Error, UsageError
from symbolic_pinn.symbolic.expr import algebra
from symbolic_pinn.symbolic.resolve.derivative_notation import read_derivatives
from symbolic_pinn.symbolic.units.columns import column_key, spelled_column
from symbolic_pinn.symbolic.units.dimensions import PURE, Dimension, DimensionSolver
from symbolic_pinn.symbolic.units.expressions import DimensionAnalysis
from symbolic_pinn.symbolic.units.measures import DIFFERENCE_ONLY, Measure, MeasureAlgebra
from symbolic_pinn.symbolic.units.preference import preferred
from symbolic_pinn.symbolic.units.registry import NO_UNIT, Unit, header_units, read_unit
from symbolic_pinn.symbolic.units.state import UnitState
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.parser import parse_expression
from symbolic_pinn.syntax.tree import Node


@dataclass(frozen=True, eq=False)
class Units:
    """The dimensions of a text's names. A unit is "" for a pure number, and where the text leaves it open."""

    state: UnitState

    def literal(self, node: tree.Measured, value: sympy.Expr) -> sympy.Expr:
        """A number with its unit, in SI. A column is converted as it is read."""
        unit = read_unit(node.unit, node.span)
        if value.is_Rational:
            return algebra.rounded(unit.to_si(float(value)))
        return value * algebra.rounded(unit.scale) if algebra.is_constant(value) else value

    def in_si(self, name: str, unknown: sympy.Expr) -> sympy.Expr:
        unit = self.state.declared.get(name)
        return unknown * algebra.rounded(unit.scale) + algebra.rounded(unit.offset) if unit else unknown

    def of_name(self, name: str) -> str:
        """The unit of a coordinate, a field or an unknown, such as one experiment's ka(3)."""
        name = name.partition("(")[0]
        declared = self.state.declared.get(name)
        return declared.text if declared else self._spelled(Dimension.variable(name))

    def in_declared(self, name: str, value: Any) -> Any:
        """The inverse of `in_si`, for an expression or a number."""
        unit = self.state.declared.get(name)
        return (value - algebra.rounded(unit.offset)) / algebra.rounded(unit.scale) if unit else value

    def described(self) -> list[str]:
        """A line on the units of the coordinates, fields and unknowns, and one for each file's columns."""
        names, solved = self.state.names, self.state.algebra.solver.solved
        inferred = sorted(name[1:-1] for name in solved if name[1:-1].isidentifier())
        own = dict.fromkeys([*names.coordinates, *names.fields, *names.unknowns, *inferred])
        units = [f"{name} in {unit}" for name in own if name not in names.definitions and (unit := self.of_name(name))]
        files: dict[str, list[str]] = {}
        for (path, key), use in self.state.columns.uses.items():
            if use.unit and use.unit.text:
                files.setdefault(path, []).append(f"{spelled_column(key)} in {use.unit.text}")
        converted = [f"converted from {path}: {', '.join(columns)}" for path, columns in files.items()]
        return [f"{', '.join(units)}; other numbers are in SI".removeprefix("; other "), *converted]

    def of_expression(self, text: str, component: int | None = None) -> str:
        """The SI unit of what `evaluate` gives, or "" if its components differ."""
        try:
            return self._spelled(self._scalar(text, component).dimension)
        except Error:
            return ""

    def for_picture(self, text: str, component: int | None = None, difference: bool = False) -> Unit:
        """The author's own unit for an expression, or else SI's."""
        try:
            value = self._scalar(text, component)
        except Error:
            return NO_UNIT
        dimension = self.state.algebra.solver.reduced(value.dimension or PURE)
        value = replace(value, shifts=DIFFERENCE_ONLY) if difference else value
        own = preferred(self.state, text, value, dimension) if dimension else None
        return own or Unit(self._spelled(dimension), dimension)

    def check(self, node: Node) -> Measure:
        """Refuses a further expression whose dimensions do not fit."""
        read = self._trial()
        value = read(node := read_derivatives(node, self.state.names.coordinates, read))
        for item in value.items or (value,):
            read.state.algebra.judge(item, node)
        return value

    def value_of(self, name: str, text: str) -> float:
        """In SI, a value such as "10[min]" that is given for a coordinate or an unknown."""
        read, node = self._trial(), parse_expression(text, f"<{name}>")
        if not isinstance(node, tree.Measured) or column_key(node) is not None:
            raise UsageError(f"{name}={text} is not a number with a unit", fix="write it like 10[min]")
        read.expect(name, node)
        return read(node).sample

    def column_in_si(self, name: str, values: Any, header: str) -> Any:
        dimension, stated = self.state.algebra.solver.reduced(Dimension.variable(name)), header_units(header)
        fitting = [unit for unit in stated if not unit.dimension / dimension]
        if stated and not fitting:
            raise UsageError(f"dimension mismatch: the column of {name} is in {header}", fix=f"give it in {dimension}")
        return fitting[0].scale * values + fitting[0].offset if fitting else values

    def _trial(self) -> DimensionAnalysis:
        """An analysis that leaves no trace in this one."""
        known = MeasureAlgebra(DimensionSolver(dict(self.state.algebra.solver.solved)), judged=True)
        copies: dict[str, Any] = {name: getattr(self.state, name).copy() for name in ("values", "temperatures")}
        return DimensionAnalysis(replace(self.state, algebra=known, work=0, **copies))

    def conversion(self, text: str, wanted: str, difference: bool) -> Unit:
        try:
            unit = read_unit(wanted)
        except CompileError as error:
            raise UsageError(error.cause, fix=error.fix) from None
        value, solver = self._scalar(text), self.state.algebra.solver
        found = unit.dimension if value.dimension is None else solver.reduced(value.dimension)
        if found.variables:
            fix = "state a unit in one of its conditions or guesses"
            raise UsageError(f"the text leaves the dimension of `{text}` open, so it cannot be converted", fix=fix)
        if found / unit.dimension:
            kind = self.state.algebra.describe(found)
            cause = f"dimension mismatch: `{text}` is {kind}, which {wanted} does not measure"
            raise UsageError(cause, fix=f"ask for a unit like {found}" if found else "leave the unit out")
        if unit.offset and not difference and value.shifts == DIFFERENCE_ONLY:
            raise UsageError(
                f"`{text}` is a difference, and {wanted} is for temperatures", fix="ask for K or delta_degF"
            )
        return unit._replace(offset=0.0) if difference else unit

    def _scalar(self, text: str, component: int | None = None) -> Measure:
        node = parse_expression(text)
        trial = self._trial().state.algebra
        value = self.check(node)
        return trial.scalar(
            value.items[component % len(value.items)] if value.items and component is not None else value, node
        )

    def _spelled(self, dimension: Dimension | None) -> str:
        reduced = self.state.algebra.solver.reduced(dimension or PURE)
        return "" if reduced.variables else "SI" if "…" in str(reduced) else str(reduced)
