"""Expressions at a user's own points: the equations' residuals, and any quantity of the language."""

import math
from collections.abc import Sequence
from dataclasses import replace

import sympy
import torch
from torch import Tensor

from symbolic_pinn.errors import Span, UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.batch import Batch, FormulaInputs
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.lowering.quadrature import REPORTING, TRAINING, QuadratureGoal, Quadratures
from symbolic_pinn.lowering.tables import Interpolated
from symbolic_pinn.symbolic.expr.algebra import choose
from symbolic_pinn.symbolic.expr.atoms import REGION
from symbolic_pinn.symbolic.model import Quantity, Table


def narrowed_equations(model: Form) -> list[sympy.Expr]:
    """An equation narrowed by `where` has residual 0 outside its part of the domain."""
    return [
        expr if block.place.where is sympy.true else choose([(expr, block.place.where), (sympy.S.Zero, sympy.true)])
        for block in model.of_kind("equation")
        for expr in block.residuals
    ]


def transmissions(form: Form) -> list[str]:
    """The names of the blocks that hold a part of the equations which no smooth field meets by itself."""
    kinked = any(expr.has(REGION) for expr in form.continuous)
    return [block.name for block in form.of_kind("jump", "interface") if block.load or kinked]


class PointExpressions:
    """Expressions whose integrals are refined, within `budget` points, each time that they are evaluated."""

    def __init__(
        self, form: Form, pieces: Subdomains, exprs: Sequence[sympy.Expr], spans: Sequence[Span | None], budget: int
    ) -> None:
        self.lowered, self.setting, self.spans, self.budget = Lowered(form, exprs), Quadratures(pieces), spans, budget

    def __call__(self, state: FormulaInputs, points: Tensor) -> Tensor:
        batch = Batch(self.lowered, self.setting, points)
        batch.refine(state, QuadratureGoal.of(points, self.budget))
        return batch.checked(state, self.spans)


def equations(form: Form, pieces: Subdomains) -> PointExpressions:
    blocks = form.of_kind("equation")
    if names := transmissions(form):
        cause = "a `delta` load" if form.loads else "the flux between materials"
        raise UsageError(
            f"a residual at points cannot show {cause}, so a network could meet it and still be wrong",
            (form.loads[0].span if form.loads else None) or blocks[0].span,
            f"use loss(net) or residuals(net, batch), which hold it as {', '.join(map(repr, names))}; for the "
            f"equation alone, use residuals(net, {{{blocks[0].name!r}: points}})",
        )
    spans = [block.span for block in blocks for _ in block.residuals]
    return PointExpressions(form, pieces, narrowed_equations(form), spans, TRAINING)


class LoweredQuantity:
    """`needed` names the coordinates that the value depends on, and `spare` gives the others a value."""

    def __init__(self, form: Form, pieces: Subdomains, quantity: Quantity) -> None:
        extended = replace(form, integrals=quantity.integrals, functions=quantity.functions)
        spans = [None] * len(quantity.components)
        self.expressions = PointExpressions(extended, pieces, quantity.components, spans, REPORTING)
        self.shape, self.complex = quantity.shape, quantity.complex
        self.tables = [Interpolated(f) for f in quantity.functions[len(form.functions) :] if isinstance(f, Table)]
        self.needed = [form.coordinates[axis].name for axis in quantity.axes]
        self.spare = {
            c.name: c.low if math.isfinite(c.low) else 0.0 for c in form.coordinates if c.name not in self.needed
        }

    def __call__(self, state: FormulaInputs, points: Tensor) -> Tensor:
        """(..., N, *shape)."""
        values = self.expressions(FormulaInputs(state.read, state.unknowns, [*state.functions, *self.tables]), points)
        values = torch.complex(values[..., ::2], values[..., 1::2]) if self.complex else values
        return values.reshape((*values.shape[:-1], *self.shape))
