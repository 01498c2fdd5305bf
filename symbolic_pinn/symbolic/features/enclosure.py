"""Bounds of expressions over many boxes at once: the natural interval extension of a `Program`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.intervals import UNBOUNDED, Interval, known
from symbolic_pinn.symbolic.expr.nodes import Inside
from symbolic_pinn.symbolic.expr.operations import OPERATIONS
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features import bands
from symbolic_pinn.symbolic.features.leaves import call_bounds, shape_bounds
from symbolic_pinn.symbolic.features.switches import Switch, switches_of

# A (low, high) tuple or a single value for each symbol, as numbers or (N,) arrays. One that is left out is unbounded.
Ranges = Mapping[sympy.Basic, Any]


class Enclosure:
    """`functions` are a context's. Bounds hold every value that the expression takes, and may hold more."""

    def __init__(self, exprs: Sequence[sympy.Basic], functions: Sequence[Any] = ()) -> None:
        self.program, self.functions = Program(exprs), functions

    def __call__(self, ranges: Ranges) -> list[Interval]:
        """Each expression's bounds. Those of a test say whether it surely holds, and whether it may."""
        held: list[Interval] = []
        with np.errstate(all="ignore"):
            for kind, operands, node, number in self.program.steps:
                parts = [held[i] for i in operands]
                if kind == "input":
                    held.append(_interval(ranges.get(node, UNBOUNDED)))
                elif kind == "number":
                    held.append(_interval(number))
                elif kind == "call":
                    held.append(call_bounds(self.functions[node.index], node.orders, parts))
                elif kind == "own":
                    held.append(_inside(node, parts) if isinstance(node, Inside) else UNBOUNDED)
                else:
                    found = OPERATIONS[kind].bounds(*parts)
                    held.append(known(found) if isinstance(node, sympy.Expr) else found)
        return [held[i] for i in self.program.outputs]

    @cached_property
    def switches(self) -> list[Switch]:
        """The tests, steps, kinks and rows of tables, inner ones first."""
        return [switch for step in self.program.steps for switch in switches_of(step.node, self.functions)]

    def switching(self, ranges: Ranges) -> list[Any]:
        """For each of `switches`, whether it may change within each box. One that only touches a face does not."""
        return [switch.crossed(level) for switch, level in zip(self.switches, self._levels(ranges), strict=True)]

    def hiding(self, ranges: Ranges) -> Any:
        """Whether a smooth peak or edge may be too narrow for a few points in each box to see, as in c(T)."""
        found = np.False_
        for function, argument in zip(self._watched, self._arguments(ranges), strict=True):
            with np.errstate(all="ignore"):
                found = found | bands.hides(function, *argument)
        return found

    @cached_property
    def _levels(self) -> "Enclosure":
        return Enclosure([switch.level for switch in self.switches], self.functions)

    @cached_property
    def _watched(self) -> list[bands.Watched]:
        return [function for step in self.program.steps if (function := bands.watched(step.node))]

    @cached_property
    def _arguments(self) -> "Enclosure":
        return Enclosure([function.argument for function in self._watched], self.functions)


def _interval(given: Any) -> Interval:
    if isinstance(given, tuple):
        return Interval(np.float64(given[0]), np.float64(given[1]))
    value = np.float64(given)
    return Interval(value, value)


def _inside(node: Inside, point: Sequence[Interval]) -> Interval:
    ends = np.broadcast_arrays(*(end for x in point for end in x))
    low, high = (np.stack(ends[side::2], axis=-1).reshape(-1, len(point)) for side in (0, 1))
    return Interval(*(end.reshape(ends[0].shape).astype(float) for end in shape_bounds(node.args[0].value, low, high)))
