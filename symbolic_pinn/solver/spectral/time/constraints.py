"""Index reduction for an ODE whose constraints bind its state, as a pendulum's length binds its position."""

from __future__ import annotations

from dataclasses import replace

import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative, total_derivative
from symbolic_pinn.symbolic.expr.nodes import facts, has
from symbolic_pinn.symbolic.model import Place


def index_reduced(form: Form, start: float) -> Form:
    """Each such constraint is differentiated until it has a derivative or a force. What it was holds at the start.

    Only a smooth one follows from that again, and only while no event moves the state.
    """
    equations = [expr for block in form.of_kind("equation") for expr in block.residuals]
    orders = {jet.field: jet.orders[0] for jet in sorted(jets_in(*equations), key=lambda jet: jet.orders)}

    def beyond_state(expr: sympy.Expr) -> list[Jet]:
        return [jet for jet in jets_in(expr) if jet.past or jet.orders[0] >= orders[jet.field]]

    if form.events or all(map(beyond_state, equations)):
        return form
    rates = {}  # that the state gives outright, as x' = u does
    for expr in equations:
        if len(own := beyond_state(expr)) == 1 and (slope := partial_derivative(expr, own[0].symbol)).is_number:
            rates[own[0].symbol] = -expr.xreplace({own[0].symbol: 0}) / slope
    blocks, starts = [], []
    for block in form.blocks:
        residuals = list(block.residuals)
        for index, expr in enumerate(residuals) if block.kind == "equation" else ():
            for _ in range(sum(orders.values())):
                if beyond_state(expr) or not jets_in(expr) or facts(expr).switches or has(expr, Call):
                    break
                starts.append(Block("initial", (expr,), Place(((0, start),)), span=block.span))
                expr = residuals[index] = total_derivative(expr, 0, [form.coordinates[0].symbol]).xreplace(rates)
        blocks.append(replace(block, residuals=tuple(residuals)))
    return replace(form, blocks=(*blocks, *starts)) if starts else form
