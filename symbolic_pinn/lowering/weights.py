"""A user's weights for the terms of a loss: numbers, or tensors with an entry for each point."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import GROUPS
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.host import as_tensor, is_traced, on_host

Weights = Mapping[str, Any] | str | None


def _keys(name: str, group: str) -> list[str]:
    """What a weight may be given for: the term, the label that several lines may share, and the entry."""
    return list(dict.fromkeys([group, name.partition(" ")[0], name]))


def checked(weights: Weights, names: Iterable[str]) -> dict[str, float | Tensor]:
    """The weights as floats and tensors. `names` are those of the problem's entries."""
    if not isinstance(weights, Mapping):
        if weights is not None and not (isinstance(weights, str) and weights == "auto"):
            raise UsageError(f"weights is {weights!r}", fix='pass a dict such as {"data": 10}')
        return {}
    known = list(dict.fromkeys([*GROUPS, *[key for name in names for key in _keys(name, GROUPS[0])]]))
    found: dict[str, float | Tensor] = {}
    for name, weight in weights.items():
        if name not in known:
            raise UsageError(f"there is no term {name!r} to weight", fix=f"choose from {', '.join(known)}")
        if isinstance(weight, Tensor) or (hasattr(weight, "__array__") and not isinstance(weight, numbers.Real)):
            found[name] = tensor = as_tensor(weight)
            valid = is_traced() or bool(((seen := on_host(tensor)) >= 0).all() & (seen < math.inf).all())
        else:
            valid = isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf
            found[name] = float(weight) if valid else math.nan
        if not valid:
            shown = "negative or not finite somewhere" if isinstance(found[name], Tensor) else repr(weight)
            raise UsageError(f"the weight of {name!r} is {shown}", fix="pass a number or a tensor, 0 or more")
    return found


def weights_of(given: Mapping[str, float | Tensor], name: str, group: str) -> tuple[float, list[Tensor]]:
    """The product of the numbers that weight an entry, and the tensors that do."""
    number, tensors = 1.0, []
    for weight in [given[key] for key in _keys(name, group) if key in given]:
        if isinstance(weight, Tensor):
            tensors.append(weight)
        else:
            number = number * weight
    return number, tensors


def fitted(weight: Tensor, name: str, squares: Tensor) -> Tensor:
    """The weight, shaped to multiply (..., N, components) squares."""
    rows, shape = squares.shape[-2], tuple(weight.shape)
    if shape in ((rows,), tuple(squares.shape[:-1])):
        return weight[..., None].to(squares)
    if shape in ((), (1,), (rows, 1), tuple(squares.shape[-2:]), (*squares.shape[:-1], 1), tuple(squares.shape)):
        return weight.to(squares)
    raise UsageError(
        f"a weight of {name!r} has shape {shape}, but that entry has {rows} points",
        fix=f"pass a number or a tensor of shape ({rows},), and the same `batch=` that the weights were made for",
    )


def weights_by_expression(constraints: Sequence[Constraint], weights: Weights) -> list[list[float]]:
    """The weight of each expression of each constraint, where all are numbers."""
    given = checked(weights, [name for constraint in constraints for name in constraint.names])
    return [[weights_of(given, name, c.group)[0] for name in c.names] for c in constraints]
