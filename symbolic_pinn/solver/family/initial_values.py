"""The initial values that the readings of a family of ODEs must supply, as hidden unknowns of each experiment."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.initial_values import missing_initial_values, with_initial_unknowns
from symbolic_pinn.ir.members import MemberForms
from symbolic_pinn.solver.kernels import given_functions
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.families.members import Members
from symbolic_pinn.symbolic.model import Context, Model, Place, Term, Unknown


def completed(form: Form) -> Form:
    """The form with such unknowns, if every experiment has readings and lacks the same values; else as it is."""
    members, forms = form.members, MemberForms(form.members, given_functions)
    if form.determined or form.variants or set(members.measured) != set(members.experiments):
        return form
    own = [forms(values) for values in members.experiments]
    jets = missing_initial_values(own[0])
    if not jets or not all(c.values for c in members.parameters) or any(missing_initial_values(f) != jets for f in own):
        return form
    found = [with_initial_unknowns(each, jets).unknowns[len(form.unknowns) :] for each in own]
    hidden, starts = [Unknown(each.name) for each in found[0]], np.array([[u.guess for u in row] for row in found]).T
    sizes = np.repeat(np.abs(starts).max(axis=1), len(own))
    blocks = [Block("initial", (t.residual,), t.place, name=t.label or "") for t in _conditions(form, jets, hidden)]
    return replace(
        form,
        unknowns=_with_hidden(form, hidden),
        blocks=(*form.blocks, *blocks),
        vector=form.vector.with_hidden(hidden, sizes, starts.ravel()),
        members=Members([_model_with(model, jets, hidden) for model in members.models]),
        determined=True,
    )


def _with_hidden(context: Context, hidden: list[Unknown]) -> tuple[Unknown, ...]:
    return (*context.unknowns, *(replace(each, axes=tuple(context.parameters)) for each in hidden))


def _model_with(model: Model, jets: list[Jet], hidden: list[Unknown]) -> Model:
    conditions = (*model.conditions, *_conditions(model, jets, hidden))
    return replace(model, unknowns=_with_hidden(model, hidden), conditions=conditions)


def _conditions(context: Context, jets: list[Jet], hidden: list[Unknown]) -> list[Term]:
    (axis,) = set(range(len(context.coordinates))) - set(context.parameters)
    along, unit = context.coordinates[axis], np.arange(len(context.coordinates)) == axis
    values = (Jet(jet.field, tuple((jet.orders[0] * unit).tolist())).symbol for jet in jets)
    return [
        Term(value - unknown.symbol, Place(((axis, along.low),)), "initial" if along.time else "boundary", unknown.name)
        for value, unknown in zip(values, hidden, strict=True)
    ]
