"""Checks that something could determine each unknown."""

from collections.abc import Iterator

import sympy

from symbolic_pinn.errors import Error, IllPosedError
from symbolic_pinn.symbolic.checks.posedness import Analysis
from symbolic_pinn.symbolic.expr.atoms import Call, variable
from symbolic_pinn.symbolic.model import Model, Unknown
from symbolic_pinn.symbolic.structure import Sought, fields_in, sought, with_integrands


def observed_fields(model: Model) -> set[int]:
    """The indices of the fields that some reading depends on."""
    """An eigenvalue tells of all the fields."""
    values = [variable(name) for name in model.spectrum.names] if model.spectrum else []
    if any(observation.expr.has(*values) for observation in model.observations):
        return set(range(len(model.fields)))
    return {index for observation in model.observations for index in fields_in(model, observation.expr)}


def undetermined(model: Model, analysis: Analysis) -> Iterator[Error]:
    """An error for each unknown that no reading or spare condition depends on."""
    used = [
        unknown for unknown in sought(model) if _moved(model, analysis, unknown) is not None or _read(model, unknown)
    ]
    for unknown in sought(model):
        if unknown not in used:
            yield IllPosedError(
                f"nothing can determine {unknown.name}: no equation, condition or data line uses it",
                unknown.span,
                "use it or remove it",
            )
    used = [unknown for unknown in used if getattr(unknown, "deviation", None) is None]  # a prior determines it
    used = [unknown for unknown in used if not model.spectrum or unknown.name not in model.spectrum.names]
    if not used or analysis.surplus:
        return
    readings = sum(len(observation.values) for observation in model.observations)
    if readings + analysis.spare < len(used):
        yield _too_many(used, readings, analysis.spare)
    elif not analysis.spare and not analysis.borrowed:
        for unknown in used:
            moved = _moved(model, analysis, unknown) or set()
            if not _read(model, unknown) and moved.isdisjoint(observed_fields(model)):
                names = ", ".join(model.fields[index].name for index in sorted(moved))
                yield IllPosedError(
                    f"nothing can determine {unknown.name}: it affects only {names}, of which there are no readings",
                    unknown.span,
                    f"give {unknown.name} a value, or add readings of {names}",
                )


def _too_many(used: list[Sought], readings: int, spare: int) -> Error:
    names, first = ", ".join(unknown.name for unknown in used), used[0]
    if readings + spare:
        cause = f"{len(used)} unknowns ({names}) need as many readings or spare conditions, and there are only "
        cause += str(readings + spare)
    else:
        cause = f"nothing can determine {names}: there are no data and no spare condition"
    return IllPosedError(
        cause, first.span, f"if {first.name} is known, define it (or correct its spelling); otherwise add a `data` line"
    )


def _uses(model: Model, expr: sympy.Expr, unknown: Sought) -> bool:
    parts = with_integrands(model, expr)
    if isinstance(unknown, Unknown):
        return any(part.has(unknown.symbol) for part in parts)
    return any(model.functions[call.index] is unknown for part in parts for call in part.atoms(Call))


def _read(model: Model, unknown: Sought) -> bool:
    return any(_uses(model, expr, unknown) for observation in model.observations for expr in observation.outputs)


def _moved(model: Model, analysis: Analysis, unknown: Sought) -> set[int] | None:
    """The fields that change with the unknown; None if no term has it."""
    interfaces = [*model.continuous, *(expr for load in model.loads for expr in (load.position, *load.jumps))]
    interfaces += [end for c in model.coordinates for end in c.ends if end is not None]
    interfaces += [part for event in model.events for part in event.parts]
    interfaces += [field.history.value for field in model.fields if field.history]
    terms = [term for term in (*model.equations, *model.conditions) if _uses(model, term.residual, unknown)]
    if any(_uses(model, expr, unknown) for expr in interfaces):
        return set(range(len(model.fields)))
    if not terms:
        return None
    blocks = [operator.block for operator in analysis.operators]
    owners = {equation: block.fields for block in blocks for equation in block.equations}
    moved = {index for term in terms for index in owners.get(term) or fields_in(model, term.residual)}
    ties = [(fields, fields) for term in model.conditions if len(fields := fields_in(model, term.residual)) > 1]
    links = [(set(block.fields), set(block.reach)) for block in blocks] + ties
    while reached := {index for sources, targets in links if sources & moved for index in targets} - moved:
        moved |= reached
    return moved
