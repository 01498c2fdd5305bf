"""The surfaces on which an ODE changes its formula, and the equations with each formula held fixed.

A step sees only smooth equations, since each switch keeps its mode until a crossing has been located. On a surface that
attracts from both sides, the equations are Filippov's convex combination of the two (Filippov, "Differential Equations
with Discontinuous Righthand Sides", 1988).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.symbolic.expr.algebra import choose, compare, substitute
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.expr.nodes import Inside, facts
from symbolic_pinn.symbolic.features.switches import Switch, switches_of
from symbolic_pinn.symbolic.model import Context

_SIGNS = np.zeros(1)


class PileUp(Exception):
    """Infinitely many events or switches fall within a finite time, so the solution ends there."""


@dataclass(eq=False)
class Surface:
    """Where `level` crosses one of `values`, or any integer if they are None. `jumps` is False for a mere kink.

    The `mode` stands for the level in the frozen equations. It lies between the same two values, or on the value 0.
    """

    level: sympy.Expr
    values: np.ndarray | None
    mode: sympy.Symbol
    jumps: bool
    node: sympy.Basic

    @property
    def signed(self) -> bool:
        return self.values is _SIGNS

    def mode_at(self, level: float) -> float:
        if self.signed:
            return float(np.sign(np.nan_to_num(level)))
        low, high = self._around(level)
        return (low + high) / 2 if math.isfinite(high - low) else level

    def bounds(self, mode: float) -> tuple[float, float]:
        """The levels between which a mode holds."""
        return (0.0, 0.0) if self.signed and not mode else self._around(mode)

    def beyond(self, mode: float, upwards: bool) -> float:
        """The mode on the other side of a bound."""
        bound = self.bounds(mode)[upwards]
        return self.mode_at(
            bound if upwards and not self.signed else math.nextafter(bound, (2 * upwards - 1) * math.inf)
        )

    def _around(self, level: float) -> tuple[float, float]:
        if self.values is None:
            return float(np.floor(level)), float(np.floor(level)) + 1
        index = int(self.values.searchsorted(level, side="right"))
        low = self.values[index - 1] if index else -math.inf
        return float(low), float(self.values[index] if index < len(self.values) else math.inf)


class Surfaces:
    """Freezes expressions, and collects their surfaces, inner ones first."""

    def __init__(self, context: Context, name: str) -> None:
        self.context, self._name = context, name
        self.found: list[Surface] = []
        self._by_level: dict[tuple[sympy.Expr, object], Surface] = {}

    def frozen(self, expr: sympy.Basic, given: bool = False) -> sympy.Basic:
        """With `given`, switches in time alone are frozen too; in the equations, steps end at them anyway."""

        def rule(node: sympy.Basic) -> sympy.Basic | None:
            if not node.args or not (given or jets_in(node)):
                return node
            switches = switches_of(node, self.context.functions)
            if (
                not switches
                or isinstance(node, sympy.Eq | sympy.Ne | Inside)
                or (isinstance(node, Call) and switches[0].order)
            ):
                return None
            if not all(given or jets_in(switch.level) for switch in switches):
                return None if len(switches) == 1 else self.frozen(node, given=True)
            return self._held(node, switches, given)

        return substitute(expr, rule)

    def _held(self, node: sympy.Basic, switches: Sequence[Switch], given: bool) -> sympy.Basic:
        if isinstance(node, sympy.Min | sympy.Max):
            best, relation = self.frozen(node.args[0], given), ">" if isinstance(node, sympy.Max) else "<"
            rest = node.func(*node.args[1:], evaluate=False) if len(node.args) > 2 else node.args[1]
            lead = self._mode(Switch(node, node.args[0] - rest, 1))
            return choose([(best, compare(lead, relation, S.Zero)), (self.frozen(rest, given), S.true)])
        mode = self._mode(switches[0])
        if node.is_Relational:
            return compare(mode, node.rel_op, S.Zero)
        if isinstance(node, sympy.Abs):
            return mode * self.frozen(node.args[0], given)
        if isinstance(node, sympy.Mod):
            dividend, divisor = (self.frozen(part, given) for part in node.args)
            return dividend - divisor * sympy.floor(mode, evaluate=False)
        if isinstance(node, Call):
            return Call.of(node.index, [mode], node.orders)
        return node.func(mode, evaluate=False)

    def _mode(self, switch: Switch) -> sympy.Expr:
        """What stands for the level. Levels that differ by a constant factor, as in T < 20 and 20 - T > 0, share it."""
        level, sign, values = self.frozen(switch.level, given=True), 1, switch.values
        if values is not None and np.array_equal(values, _SIGNS) and not isinstance(switch.node, Call):
            level, values = level.as_content_primitive()[1], _SIGNS
            level, sign = (-level, -1) if level.could_extract_minus_sign() else (level, 1)
        key = (level, None if values is None else (values is _SIGNS, values.tobytes()))
        if key not in self._by_level:
            mode = sympy.Symbol(f"@{self._name}{len(self.found)}", real=True)
            self._by_level[key] = Surface(level, values, mode, False, switch.node)
            self.found.append(self._by_level[key])
        self._by_level[key].jumps |= switch.order == 0
        return sign * self._by_level[key].mode


def sliding_equations(
    equations: Sequence[sympy.Expr], surfaces: Sequence[Surface], orders: Sequence[int], time: sympy.Symbol
) -> list[sympy.Expr]:
    """The equations on all the surfaces at once, then one more for each.

    That fixes a further field: the share of the time that is spent above the surface. The surface's own mode is the one
    below it, and `mode_above` the other.
    """
    blended = [*equations, *(_rate(surface.level, orders, time) for surface in surfaces)]
    for index, surface in enumerate(surfaces):
        share, above = Jet(len(orders) + index, (0,)).symbol, {surface.mode: mode_above(surface)}

        def blend(term: sympy.Expr, share: sympy.Symbol = share, above: dict = above) -> sympy.Expr:
            return (
                term
                if facts(term).symbols.isdisjoint(above)
                else (1 - share) * term + share * substitute(term, above.get)
            )

        blended = [sympy.Add(*map(blend, sympy.Add.make_args(expr))) for expr in blended]
    return blended


def mode_above(surface: Surface) -> sympy.Symbol:
    return sympy.Symbol(f"{surface.mode.name}+", real=True)


def _rate(level: sympy.Expr, orders: Sequence[int], time: sympy.Symbol) -> sympy.Expr:
    """The lowest derivative of a level that the equations act on directly, which keeps the system's index at 1."""
    for _ in range(max(orders)):
        if any(jet.orders[0] >= orders[jet.field] and not jet.past for jet in jets_in(level)):
            break
        if any(jet.past for jet in jets_in(level)):
            raise PileUp("the solution would slide along a switch that depends on its past. Smooth the switch")
        level = total_derivative(level, 0, [time])
    return level
