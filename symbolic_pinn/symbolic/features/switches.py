"""Switches: where an expression changes its formula, and their positions along one coordinate."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy

from symbolic_pinn import limits
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.intervals import Interval
from symbolic_pinn.symbolic.expr.nodes import Inside
from symbolic_pinn.symbolic.expr.operations import operation_of
from symbolic_pinn.symbolic.features.leaves import sections
from symbolic_pinn.symbolic.model import Table

_PARTS = 32  # into which an interval that may hold a switch is cut, in each round
_MOST_IDLE = 2**14  # parts, in all, that are kept for their bounds alone; beyond this, bounds do not help
_SHORT = 1e-4  # of the axis: parts so short are taken to hold one jump of a level at most
_MOST_BOUNDED = 2**18  # parts, in all, whose bounds are taken; later rounds only close in on what has been found


@dataclass(frozen=True, eq=False)
class Switch:
    """`node` changes its formula where `level` crosses one of `values`, or any integer if they are None.

    `order` is that of the lowest derivative that jumps there: 0 for a test or a step, and 1 for a kink.
    """

    node: sympy.Basic
    level: sympy.Expr
    order: int
    values: np.ndarray | None = field(default_factory=lambda: np.zeros(1))

    def branch(self, level: Any) -> Any:
        """A number that is the same between two crossings."""
        if self.values is None:
            return np.floor(level)
        return self.values.searchsorted(level, side="left" if isinstance(self.node, sympy.Gt | sympy.Le) else "right")

    def crossed(self, level: Interval) -> Any:
        """Whether a crossing lies strictly between the bounds of the level."""
        return self.branch(np.nextafter(level.low, math.inf)) < self.branch(np.nextafter(level.high, -math.inf))

    def between(self, low: float, high: float) -> np.ndarray:
        """The crossings in a range of the level."""
        if self.values is not None:
            return self.values[(self.values >= low) & (self.values <= high)]
        _enforce_count(high - low)
        return np.arange(math.ceil(low), math.floor(high) + 1, dtype=float)


def _enforce_count(count: float) -> None:
    limits.enforce(count, limits.SWITCHES, "an expression switches too often", "replace it by its average")


def switches_of(node: sympy.Basic, functions: Sequence[Any]) -> list[Switch]:
    """Those of the node itself, not of its arguments. `functions` are a context's."""
    if isinstance(node, Inside):
        return [Switch(node, node, 0, np.array([0.5]))]
    if isinstance(node, Call):
        table = functions[node.index]
        return list(_of_table(node, table)) if isinstance(table, Table) else []
    operation = operation_of(node)
    if operation is None or operation.levels is None or (node.is_Relational and isinstance(node.args[0], Inside)):
        return []
    values = None if operation.whole else np.zeros(1)
    return [Switch(node, level, int(not operation.jumps), values) for level in operation.levels(*node.args)]


def _of_table(call: Call, table: Table) -> Iterator[Switch]:
    """The rows at which its pieces change."""
    order = {"step": 0, "linear": 1, "cubic": 2}[table.kind]
    for slot, knots, values in sections(call, table):
        changes = np.diff(values, axis=0, prepend=values[:1])
        if order == 1:
            changes = np.diff(changes / np.diff(knots, prepend=-math.inf)[:, None], axis=0, append=0)
        rows = knots if order == 2 else knots[changes.any(axis=1)]
        yield Switch(call, call.arguments[slot], max(order - call.orders[slot], 0), rows)


def crossings(
    switch: Switch,
    bounds: Callable[[np.ndarray, np.ndarray], Interval],
    level: Callable[..., Any],
    ends: Sequence[float],
) -> np.ndarray:
    """Every position between the ends at which a level that depends on one coordinate crosses, to rounding.

    An interval is cut for as long as its bounds allow a crossing, so two that are close together are both found.
    """
    low, high = np.array(ends, dtype=float)[:, None]
    finest, idle, bounded = np.spacing(max(np.abs(ends))), 0, 0
    outer = np.broadcast_to(level(np.append(low, high)), (1, 2))  # the level at both ends of each interval
    while len(low):
        edges = np.linspace(low, high, (_PARTS if len(low) < _MOST_IDLE // 8 else 2) + 1, axis=1)
        inner = np.broadcast_to(level(edges[:, 1:-1].ravel()), edges[:, 1:-1].size).reshape(len(low), -1)
        values = np.column_stack([outer[:, 0], inner, outer[:, 1]])
        low, high, branches = edges[:, :-1].ravel(), edges[:, 1:].ravel(), switch.branch(values)
        defined = ~np.isnan(values)
        kept = ((branches[:, 1:] != branches[:, :-1]) & defined[:, 1:] & defined[:, :-1]).ravel()
        _enforce_count(max(kept.sum(), _passed(branches) if high[0] - low[0] < _SHORT * np.ptp(ends) else 0))
        if high[0] - low[0] <= finest:
            return high[kept]
        if idle <= _MOST_IDLE and (bounded := bounded + len(low)) <= _MOST_BOUNDED:
            least, most = bounds(low, high)
            possible = ~kept & (switch.branch(least) != switch.branch(most))
            idle += possible.sum()
            kept |= possible & (idle <= _MOST_IDLE)
        low, high = low[kept], high[kept]
        outer = np.column_stack([values[:, :-1].ravel()[kept], values[:, 1:].ravel()[kept]])
    return low


def _passed(branches: np.ndarray) -> float:
    """The crossings between (intervals, edges) branches. Each interval's largest leap may be one jump of the level."""
    leaps = np.nan_to_num(abs(np.diff(branches, axis=1).astype(float)), posinf=0.0)
    return float(np.sort(leaps, axis=1)[:, :-1].sum())
