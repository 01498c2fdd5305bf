"""What no loss can hold: events, and switches that slide, where no function meets the equations point by point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.surfaces import Surface, Surfaces
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative, total_derivative
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.memory import instantaneous
from symbolic_pinn.symbolic.tables import known_functions

_SOLVER = "use solve() with its default method"
_STATES = 256
_NEWTON_STEPS = 6
_MET = 1e-9  # of a residual's first size


def refuse_events(form: Form) -> None:
    for event in form.events:
        raise UsageError(f"a loss cannot hold the event `{event.text}`", event.span, f"{_SOLVER}, which locates events")


def refuse_sliding(form: Form) -> None:
    if found := sliding_switch(form):
        cause = f"a loss cannot hold the sliding switch `{printing.text(form, found[1])}`, where neither side holds"
        raise UsageError(cause, found[0].span, f"{_SOLVER}, or smooth the switch, as `tanh((T - 20)/width)` is")


def sliding_switch(form: Form) -> tuple[Block, sympy.Basic] | None:
    """A switch that attracts from both sides at some state of the expected size, with its equation."""
    blocks = form.of_kind("equation")
    switches = [switch for block in blocks for expr in block.residuals for switch in facts(expr).switches]
    if form.space or form.time is None or not jets_in(*switches) or np.isnan(form.low).any():
        return None
    surfaces = Surfaces(form, "mode")
    equations = [surfaces.frozen(instantaneous(form, expr)) for block in blocks for expr in block.residuals]
    direct = {switch for switch in switches if jets_in(switch)}
    for surface in surfaces.found:
        if surface.jumps and surface.signed and _attracts(form, equations, surfaces.found, surface):
            for block in blocks:
                for switch in (s for expr in block.residuals for s in facts(expr).switches if s in direct):
                    if surfaces.frozen(switch).has(surface.mode):
                        return block, switch
    return None


def _attracts(form: Form, equations: Sequence[sympy.Expr], surfaces: Sequence[Surface], surface: Surface) -> bool:
    time, rng, scales = form.time or 0, np.random.default_rng(0), form.scales
    tops = list({jet.field: jet for jet in sorted(jets_in(*equations), key=lambda jet: jet.orders[time])}.values())
    state = [jet for jet in jets_in(surface.level) if jet not in tops]
    if len(tops) != len(equations) or not state or len(state) < len(jets_in(surface.level)):
        return False
    rate = total_derivative(surface.level, time, [c.symbol for c in form.coordinates])
    values: dict[sympy.Basic, Any] = {c.symbol: rng.uniform(c.low, c.high, _STATES) for c in form.coordinates}
    values |= {u.symbol: np.float64(u.guess or scales.unknowns.get(u.name, 1.0)) for u in form.unknowns}
    for jet in jets_in(*equations, rate, *(each.level for each in surfaces)):
        size = scales.field_scale[jet.field] / scales.lengths[time] ** jet.orders[time]
        spread = rng.uniform(-1, 1, _STATES) * 10 ** rng.uniform(-2, 0.3, _STATES)
        centres = scales.field_shift[jet.field] * (not any(jet.orders)) * rng.integers(2, size=_STATES)  # or about 0
        values[jet.symbol] = centres + size * spread
    functions = [function or (lambda orders, *at: np.float64(not any(orders))) for function in known_functions(form)]

    def run(exprs: Sequence[sympy.Expr]) -> np.ndarray:
        program = Program(exprs)
        given = {symbol: values.get(symbol, np.float64(1.0)) for symbol in program.inputs}
        return np.array([found + np.zeros(_STATES) for found in program(given, functions)]).T

    def solve(exprs: Sequence[sympy.Expr], jets: Sequence[Jet]) -> np.ndarray:
        """Newton's method in place. It says at which states the expressions now vanish."""
        slopes, first = [partial_derivative(expr, jet.symbol) for expr in exprs for jet in jets], np.abs(run(exprs))
        for _ in range(_NEWTON_STEPS):
            matrices = np.nan_to_num(run(slopes), posinf=0.0, neginf=0.0).reshape(_STATES, len(exprs), len(jets))
            steps = np.linalg.pinv(matrices) @ np.nan_to_num(run(exprs), posinf=0.0, neginf=0.0)[..., None]
            values.update({jet.symbol: values[jet.symbol] - step for jet, step in zip(jets, steps.T[0], strict=True)})
        return (np.abs(run(exprs)) <= _MET * np.nanmax(first, axis=0)).all(axis=1)

    def follow() -> None:
        for each in surfaces:
            values[each.mode] = np.array([each.mode_at(level) for level in np.nan_to_num(run([each.level])[:, 0])])

    with np.errstate(all="ignore"):
        follow()
        attracted = solve([surface.level], state)
        follow()
        for side in (-1.0, 1.0):
            values[surface.mode] = np.float64(side)
            attracted &= solve(equations, tops)
            rates = side * run([rate])[:, 0]
            attracted &= rates < -_MET * np.nanmax(np.abs(rates), initial=0.0)
    return bool(attracted.any())
