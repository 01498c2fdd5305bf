"""Units: dimensional analysis of the syntax tree, before it is expanded. Every later stage sees plain numbers in SI.

An unknown's symbol stays in its declared unit, and expressions hold it times that unit's size. The functions here serve
any model; only a text with units imports the analysis.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from symbolic_pinn.errors import UsageError
from symbolic_pinn.symbolic.model import Model
from symbolic_pinn.symbolic.resolve.names import Names
from symbolic_pinn.symbolic.resolve.sources import Sources
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node

if TYPE_CHECKING:
    from symbolic_pinn.symbolic.units.registry import Unit
    from symbolic_pinn.symbolic.units.system import Units


def with_units(
    names: Names,
    statements: Sequence[Node],
    constants: Mapping[str, Node],
    functions: Collection[str],
    sources: Sources,
) -> Names:
    """The names as they are, or for a text with units as `checking.check_units` gives them."""
    parts = (part for node in (*statements, *constants.values()) for part in tree.walk(node))
    if not any(isinstance(part, tree.Measured | tree.UnknownLine) and part.unit is not None for part in parts):
        return names
    from symbolic_pinn.symbolic.units.checking import check_units

    return check_units(names, statements, constants, functions, sources)


def units_of(model: Model) -> Units | None:
    """None for a text without units."""
    return model.scope.names.units


def unit_of(model: Model, name: str) -> str:
    return units.of_name(name) if (units := units_of(model)) else ""


def declared_unit(model: Model, name: str) -> str:
    """What follows the name on its `unknown` line, such as "[1/h]", if anything."""
    units = units_of(model)
    return f"[{units.state.declared[name].text}]" if units and name in units.state.declared else ""


def expression_unit(model: Model, text: str, component: int | None = None) -> str:
    return units.of_expression(text, component) if (units := units_of(model)) else ""


def conversion(model: Model, text: str, wanted: str, difference: bool = False) -> Unit:
    """The unit `wanted`, if the expression's values can be given in it. A standard error is a `difference`."""
    if not isinstance(wanted, str):
        raise UsageError(f"a unit is text, not {type(wanted).__name__}", fix='write it like "mm"')
    if not (units := units_of(model)):
        fix = "give its numbers their units, as in `x in [0, 20[cm]]`"
        raise UsageError(f"this problem's text has no units, so nothing can be converted to {wanted}", fix=fix)
    return units.conversion(text, wanted, difference)


def in_si(model: Model, name: str, value: Any) -> Any:
    """A coordinate's value as it was given, unless that is a text such as "10[min]"."""
    units = units_of(model)
    return units.value_of(name, value) if units and isinstance(value, str) and value.endswith("]") else value


def column_in_si(model: Model, name: str, values: Any, header: str) -> Any:
    """A table's values of a coordinate, from the unit that its header states."""
    return units.column_in_si(name, values, header) if header and (units := units_of(model)) else values
