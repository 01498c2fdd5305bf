"""Initial values that readings must supply, as unknowns. They make an ODE without conditions an ordinary fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in
from symbolic_pinn.symbolic.memory import instantaneous
from symbolic_pinn.symbolic.model import Place, Unknown
from symbolic_pinn.symbolic.structure import match


def missing_initial_values(form: Form) -> list[Jet]:
    """The derivatives that an ODE's conditions leave open, where giving them would make it an initial-value problem."""
    plain = len(form.coordinates) == 1 and form.system == "cartesian" and not form.coordinates[0].periodic
    if form.determined or not plain or form.regions:
        return []
    if any(getattr(term, "axis", -1) != form.time for term in form.nonlocal_terms):
        return []
    equations = [instantaneous(form, expr) for block in form.of_kind("equation") for expr in block.residuals]
    conditions = form.of_kind("boundary", "initial")
    if len(equations) != len(form.fields) or any(b.place.pinned != ((0, form.low[0]),) for b in conditions):
        return []
    tops = {jet.field: jet for jet in jets_in(*equations)}
    if len(match([[jet.field for jet in jets_in(expr) if jet == tops[jet.field]] for expr in equations])) < len(tops):
        return []  # a constraint ties the initial values together
    state = [Jet(field, (order,)) for field, top in tops.items() for order in range(top.orders[0])]
    options = [
        [state.index(j) for j in jets_in(expr) if j in state] for block in conditions for expr in block.residuals
    ]
    given = match(options)
    return [jet for index, jet in enumerate(state) if index not in given] if len(given) == len(options) else []


def with_initial_unknowns(form: Form, jets: list[Jet]) -> Form:
    """The form with a hidden unknown for each of the jets' initial values."""
    scales, axis = form.scales, form.coordinates[0]
    hidden, sizes = [], []
    for jet in jets:
        (order,), name = jet.orders, form.fields[jet.field].name
        size = float(scales.field_scale[jet.field] / scales.lengths[0] ** order)
        primes = "'" * order
        hidden.append(Unknown(f"{name}{primes} at {axis.name} = {axis.low:g}", guess=_first_value(form, jet) or size))
        sizes.append(max(size, abs(hidden[-1].guess or 0.0)))
    place = Place(((0, axis.low),))
    blocks = [
        Block("initial" if axis.time else "boundary", (jet.symbol - unknown.symbol,), place, name=unknown.name)
        for jet, unknown in zip(jets, hidden, strict=True)
    ]
    vector = form.vector.with_hidden(hidden, sizes)
    return replace(
        form, unknowns=(*form.unknowns, *hidden), blocks=(*form.blocks, *blocks), vector=vector, determined=True
    )


def _first_value(form: Form, jet: Jet) -> float:
    """The earliest reading of a field, or else its typical value."""
    if any(jet.orders):
        return 0.0
    for observation in form.observations:
        if observation.expr == jet.symbol:
            return float(observation.values[np.argmin(observation.points[:, 0])])
    return float(form.scales.field_shift[jet.field])
