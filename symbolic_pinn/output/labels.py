"""Names with their units, for tables and axes."""

import re
from functools import lru_cache
from typing import Any

from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic.model import Model
from symbolic_pinn.symbolic.units import expression_unit, units_of
from symbolic_pinn.symbolic.units.registry import NO_UNIT, Unit

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def labelled(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit else name


def label_unit(result: Result, label: str) -> str:
    """The SI unit of an expression, or of a component such as U[1] or |U|."""
    return expression_unit(result.model, *_component(label))


def shown_unit(model: Model, label: str, difference: bool = False) -> Unit:
    """The unit in which a picture shows the same: the text's own, as it would be printed."""
    return _shown(units, label, difference) if (units := units_of(model)) else NO_UNIT


def printed(unit: str) -> str:
    unit = re.sub(r"\^(-?\d+)(?![\d.])", lambda match: match[1].translate(_RAISED), unit.replace("**", "^"))
    return re.sub(r"\bdeg([CF])\b", r"°\1", unit).replace("*", "·")


@lru_cache(maxsize=256)
def _shown(units: Any, label: str, difference: bool) -> Unit:
    unit = units.for_picture(*_component(label), difference)
    return unit._replace(
        text=printed({"C": "degC", "F": "degF"}.get(unit.text, unit.text) if unit.offset else unit.text)
    )


def _component(label: str) -> tuple[str, int | None]:
    indexed = re.fullmatch(r"(.*)\[(\d)[\d,]*\]", label, re.DOTALL)
    return (indexed[1], int(indexed[2]) - 1) if indexed else (label.strip("|"), None)
