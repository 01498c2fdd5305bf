"""Tables as `function(orders, *arguments)` on tensors."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.lowering.host import as_tensor, hosted, is_constant, untraced
from symbolic_pinn.lowering.operations import piecewise_polynomial
from symbolic_pinn.symbolic import tables
from symbolic_pinn.symbolic.model import ListedTable, Table

_CARRIED = 4  # the order up to which autograd can differentiate a table of several arguments


class Interpolated:
    """A table. One of a single argument keeps its pieces on each device that asks; NumPy evaluates any other."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._tensors: dict[tuple[torch.dtype, torch.device], list[Tensor]] = {}
        self._derivatives: dict[tuple[int, ...], _Derivative] = {}

    def __call__(self, orders: Sequence[int], *arguments: Tensor) -> Tensor:
        if len(arguments) > 1:
            return self._of_several(tuple(orders), torch.broadcast_tensors(*arguments))
        (x,) = arguments
        knots, coefficients = untraced(Interpolated._pieces, self, x.dtype, x.device)
        return piecewise_polynomial(knots, coefficients, orders[0], x)

    def _pieces(self, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
        if (dtype, device) not in self._tensors:
            with torch.inference_mode(False):
                self._tensors[dtype, device] = [
                    as_tensor(array).to(device, dtype) for array in tables.pieces(self._table)
                ]
        return self._tensors[dtype, device]

    @cached_property
    def _function(self) -> Any:
        return tables.table_function(self._table)

    def _derivative(self, orders: tuple[int, ...]) -> "_Derivative":
        return self._derivatives.setdefault(orders, _Derivative(self._function, orders, self._table))

    def _of_several(self, orders: tuple[int, ...], arguments: Sequence[Tensor]) -> Tensor:
        """The value, plus the terms of its Taylor series about the same point, which are 0 and carry the slopes."""
        points = torch.stack(list(arguments), -1)
        listed = self._table.listed if isinstance(self._table, ListedTable) else ()
        moving = [slot for slot, x in enumerate(arguments) if slot not in listed and not is_constant(x)]
        terms: list[tuple[tuple[int, ...], Any]] = [(orders, 1.0)]
        for slot in moving if self._table.kind != "step" else ():
            step = arguments[slot] - arguments[slot].detach()
            for own, factor in list(terms):
                for power in range(1, min(4 - own[slot], _CARRIED + 1 - sum(own) + sum(orders))):
                    factor = factor * step / power
                    terms.append(((*own[:slot], own[slot] + power, *own[slot + 1 :]), factor))
        values = (
            hosted(_on_rows, untraced(Interpolated._derivative, self, own), points, 1)[..., 0] for own, _ in terms
        )
        return sum(value * factor for value, (_, factor) in zip(values, terms, strict=True))  # type: ignore[return-value]


class _Derivative:
    def __init__(self, function: Any, orders: tuple[int, ...], table: Table) -> None:
        # A point on a step must stay on it when it is rounded to single precision.
        self.function, self.orders, self.nudge = function, orders, 1e-7 * (table.kind == "step")


def _on_rows(derivative: _Derivative, rows: np.ndarray) -> np.ndarray:
    return derivative.function(derivative.orders, *(rows + derivative.nudge * abs(rows)).T)
