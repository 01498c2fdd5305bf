"""Names with their units, for tables and axes."""

import re

from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic.units import expression_unit, units_of


def labelled(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit else name


def label_unit(result: Result, label: str) -> str:
    """The SI unit of an expression, or of a component such as U[1] or |U|."""
    if not units_of(result.model):
        return ""
    whole, index = re.fullmatch(r"\|?(.*?)\|?(?:\[(\d)[\d,]*\])?", label, re.DOTALL).groups()  # type: ignore[union-attr]
    return expression_unit(result.model, whole, int(index) - 1 if index else None)
