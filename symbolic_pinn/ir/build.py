"""From the symbolic `Model` to the `Form`. Every decision on what a problem means is taken here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import sympy

from symbolic_pinn.ir.blocks import Block, blocks_of, named
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.kernels import simplest
from symbolic_pinn.ir.likelihood import noise_sizes
from symbolic_pinn.ir.orthogonality import orthogonality
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.checks.posedness import Analysis, analyse
from symbolic_pinn.symbolic.checks.unknowns import observed_fields
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.program import Function
from symbolic_pinn.symbolic.model import Context, Integral, Model, Place, UnknownFunction
from symbolic_pinn.symbolic.passes.thin_start import thin_axes
from symbolic_pinn.symbolic.probing import Probe
from symbolic_pinn.symbolic.scaling.scales import Scales, estimate
from symbolic_pinn.symbolic.structure import all_jets, sought

_MEASURE_ORDER = 4  # of the rule for a domain's measure, which only scales a gauge


def analysis_of(model: Model, known: Analysis | None = None) -> Analysis:
    """Of the conditions on the fields. `known` is that of all conditions."""
    plain = model.members.member(model.members.experiments[0]) if model.members else model
    on_fields = tuple(term for term in plain.conditions if all_jets(plain, term.residual))
    if not np.isfinite(model.high - model.low).all():
        return Analysis()
    return (
        known
        if known and len(on_fields) == len(plain.conditions)
        else analyse(Probe(replace(plain, conditions=on_fields)))
    )


def build(model: Model, functions: Sequence[Function | None] | None = None, analysis: Analysis | None = None) -> Form:
    """`functions` evaluate `model.functions` on arrays, for the scales. `analysis` is the model's, if it is known."""
    return assembled(model, analysis_of(model, analysis), estimate(model, functions))


def assembled(model: Model, analysis: Analysis, scales: Scales) -> Form:
    gauged, blocks = _gauged(model, analysis), blocks_of(model)
    integrals = tuple(simplest(model, entry) for entry in model.integrals)
    if gauged:
        blocks.append(Block("gauge", tuple(atoms.integral(len(integrals) + i) for i in range(len(gauged)))))
        integrals += _means(model, gauged)
    readings = any(block.kind in ("data", "constraint") for block in blocks)
    incomplete = readings and len(analysis.gaps) > len(gauged)
    overdetermined = bool(sought(model)) and (analysis.spare > 0 or analysis.surplus or not readings)
    overdetermined |= bool(model.spectrum and not model.spectrum.modes)  # the size of the fields fixes the eigenvalue
    context = {field.name: getattr(model, field.name) for field in fields(Context)}
    extended = list(integrals)
    blocks += orthogonality(model, extended)
    context["integrals"] = tuple(extended)
    return Form(
        **context,
        blocks=named(blocks),
        scales=scales,
        vector=ParameterVector.of(model, _argument_ranges(model, scales), {**scales.unknowns, **noise_sizes(model)}),
        determined=not (incomplete or overdetermined),
        gauged=gauged,
        members=model.members,
        thin=tuple(thin_axes(model)) if model.mapped and np.isfinite(model.low).all() else (),
    )


def _gauged(model: Model, analysis: Analysis) -> tuple[int, ...]:
    """Fields, such as a pressure, whose level has no effect on the others or on the readings."""
    read = {jet.field for each in model.observations for jet in atoms.jets_in(each.expr) if not any(jet.orders)}
    observed = observed_fields(model)
    # A level that matters is a missing condition, which the user of a loss may supply in a term of their own.
    return tuple(
        field
        for field, gap in analysis.floating.items()
        if field not in read and not (gap.certain and gap.reach.isdisjoint(observed))
    )


def _means(model: Model, gauged: Sequence[int]) -> tuple[Integral, ...]:
    measure = sympy.Rational(float(places.spatial_rule(model, Place(), _MEASURE_ORDER).weights.sum()))
    still = (0,) * len(model.coordinates)
    return tuple(Integral(atoms.Jet(field, still).symbol / measure) for field in gauged)


def _argument_ranges(model: Model, scales: Scales) -> dict[str, list[tuple[float, float]]]:
    """The interval that each argument of each unknown function is expected to span."""
    domain = {c.symbol: (c.low, c.high) for c in model.coordinates}

    def interval(argument: sympy.Expr) -> tuple[float, float]:
        if argument.is_Symbol and (jet := atoms.jet_of(argument)):
            shift = 0.0 if any(jet.orders) else scales.field_shift[jet.field]
            scale = scales.size(argument) if any(jet.orders) else scales.field_scale[jet.field]
            low, high = float(shift - scale), float(shift + scale)
        else:
            low, high = domain.get(argument, (math.nan, math.nan))
        return (low, high) if math.isfinite(high - low) else (-1.0, 1.0)

    functions = (entry for entry in model.functions if isinstance(entry, UnknownFunction))
    return {function.name: [interval(argument) for argument in function.arguments] for function in functions}
