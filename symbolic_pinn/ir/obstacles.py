"""Obstacles, `min(a, b) = 0` and `max(a, b) = 0`, and the penalty by which a weak form can hold them.

With `a` the differential equation and `b` the constraint, `a + stiffness*min(b, 0) = 0` has a solution that passes
the obstacle by the contact force over the stiffness, and is nowhere further from the true one (Glowinski, "Numerical
Methods for Nonlinear Variational Problems", 1984, section I.7).
"""

from __future__ import annotations

from dataclasses import replace

import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.complementarity import OneSidedGap, split
from symbolic_pinn.ir.form import Form
from symbolic_pinn.symbolic.expr.algebra import rounded


def obstacles_of(form: Form) -> list[tuple[Block, OneSidedGap]]:
    blocks = form.of_kind("equation", "boundary")
    return [(block, each) for block in blocks for expr in block.residuals for each in split(form, expr)[1]]


def penalised(form: Form, stiffness: sympy.Expr) -> Form:
    """The form with penalties, which a force of the equation's own size passes by 1/stiffness of the gap's size."""

    def rewritten(block: Block, residual: sympy.Expr) -> sympy.Expr:
        free, constraints = split(form, residual)
        ratios = (form.scales.size(free, block.place) / form.scales.size(c.gap, block.place) for c in constraints)
        return free + stiffness * sympy.Add(
            *(rounded(r) * c.violation for r, c in zip(ratios, constraints, strict=True))
        )

    blocks = (
        replace(block, residuals=tuple(rewritten(block, expr) for expr in block.residuals))
        if block.kind in ("equation", "boundary")
        else block
        for block in form.blocks
    )
    return replace(form, blocks=tuple(blocks))
