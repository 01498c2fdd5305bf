"""What a symmetry must leave unchanged, and the problems whose solution then shares it."""

from __future__ import annotations

import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm
from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative


def deciding_blocks(form: Form) -> list[Block]:
    """The equations and conditions, and the guesses, since those may pick one of several solutions."""
    zeros = (0,) * len(form.coordinates)
    guesses = [Jet(i, zeros).symbol - field.guess for i, field in enumerate(form.fields) if field.guess is not None]
    return [*form.of_kind("equation", "boundary", "initial", "gauge"), Block("constraint", tuple(guesses))]


def may_fold(form: Form) -> bool:
    """Whether the problem is local, and no solution of another symmetry can go unnoticed beside its own."""
    stated = [expr for block in deciding_blocks(form) for expr in block.residuals]
    return (
        not isinstance(form, ChannelForm)
        and not (form.loads or form.events or form.spectrum or form.gauged or nonlocal_terms(form, stated))
        and all(set(form.space) <= set(field.axes) for field in form.fields)
        and (form.time is not None or not (_may_resonate(form) or _may_turn(form)))
    )


def _may_resonate(form: Form) -> bool:
    """Whether a linear equation has an undifferentiated field that is not plainly a decay, as Helmholtz's has."""
    for expr in (expr for block in form.of_kind("equation") for expr in block.residuals):
        slopes = {jet: partial_derivative(expr, jet.symbol) for jet in jets_in(expr)}
        if jets_in(*slopes.values()):
            return False
        for jet, slope in slopes.items():
            second = (s for j, s in slopes.items() if j.field == jet.field and max(j.orders) == sum(j.orders) == 2)
            if not any(jet.orders) and not (slope * next(second, sympy.S.Zero)).is_negative:
                return True
    return False


def _may_turn(form: Form) -> bool:
    """Whether a body is held nowhere but at points, so that it may be free to turn about them."""
    held = (block for block in form.of_kind("boundary") if len(block.place.pinned) < len(form.space))
    return len(form.fields) > 1 and all(any(jet.orders) for block in held for jet in jets_in(*block.residuals))
