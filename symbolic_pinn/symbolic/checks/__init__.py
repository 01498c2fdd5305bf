"""The checks that `check` and `solve` make before any solving."""

from collections.abc import Iterator

import sympy

from symbolic_pinn.errors import Error, IllPosedError
from symbolic_pinn.symbolic.checks import families
from symbolic_pinn.symbolic.checks.classification import Operator
from symbolic_pinn.symbolic.checks.conflicts import contradictions
from symbolic_pinn.symbolic.checks.domain import stray_ends, stray_places, stray_readings, undeclared_domain
from symbolic_pinn.symbolic.checks.kernels import kernel_faults
from symbolic_pinn.symbolic.checks.posedness import Analysis, analyse
from symbolic_pinn.symbolic.checks.unknowns import observed_fields, undetermined
from symbolic_pinn.symbolic.model import Model
from symbolic_pinn.symbolic.probing import Probe
from symbolic_pinn.symbolic.structure import fields_in


def check(model: Model, readings: bool = True) -> Analysis:
    """Raises the first of the model's problems, or returns the analysis that found none.

    A prediction fits nothing, so it passes over the `readings` and the unknowns.
    """
    found, analysis = _examined(model, readings)
    if found:
        raise found[0]
    return analysis


def problems(model: Model) -> list[Error]:
    """Every reason to refuse the model. Faults of the domain come alone, since others would only follow from them."""
    return _examined(model)[0]


def _examined(model: Model, whole: bool = True) -> tuple[list[Error], Analysis]:
    found, analysis = families.examined(model, _of_fields, whole) if model.members else _of_fields(model, whole)
    return list({str(error): error for error in found}.values()), analysis


def _of_fields(model: Model, whole: bool = False) -> tuple[list[Error], Analysis]:
    """With `whole`, the unknowns and the readings are checked too."""
    probe, analysis = Probe(model), Analysis()
    found = list(undeclared_domain(model)) or list(stray_ends(model)) or [*stray_places(probe), *kernel_faults(model)]
    if not found:
        analysis = analyse(probe)
        found = analysis.errors or [
            *contradictions(probe),
            *_enclosed_time(model, analysis),
            *_unmet(model, analysis),
            *(undetermined(model, analysis) if whole else ()),
        ]
        found += stray_readings(model) if whole else ()
    return found, analysis


def _unmet(model: Model, analysis: Analysis) -> Iterator[Error]:
    observed = observed_fields(model)
    for gap in analysis.gaps:
        if gap.certain and gap.reach.isdisjoint(observed):
            yield IllPosedError(gap.cause, gap.span, gap.fix)


def _enclosed_time(model: Model, analysis: Analysis) -> Iterator[Error]:
    """`on boundary` fixes both ends of every coordinate but time, which is wrong for one that acts like time."""
    whole = [
        term
        for term in model.conditions
        if term.place.boundary and term.place.on is None and term.place.where == sympy.true and not term.place.without
    ]
    for operator in analysis.operators if model.time is None and whole else ():
        terms = [term for term in whole if fields_in(model, term.residual) & set(operator.block.fields)]
        axes = [axis for axis in sorted(operator.axes) if terms and _acts_like_time(model, operator, axis)]
        if axes:
            c = model.coordinates[axes[-1]]
            yield IllPosedError(
                f"{c.name} acts like time here, and `on boundary` fixes both of its ends, "
                f"{c.name} = {c.low:.6g} and {c.name} = {c.high:.6g}",
                terms[0].span,
                f"declare `{c.name} in [{c.low:.6g}, {c.high:.6g}] time`, and give the start with `at {c.name} = …`",
            )


def _acts_like_time(model: Model, operator: Operator, axis: int) -> bool:
    if model.coordinates[axis].periodic:
        return False
    if not operator.partial:  # a first-order equation takes one condition, and an unknown a second
        return operator.degree(axis) == 1 and len(operator.block.reach) == 1 and not model.unknowns
    return operator.parabolic(axis) or bool(operator.hyperbolic(axis))
