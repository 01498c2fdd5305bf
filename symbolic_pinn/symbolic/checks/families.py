"""The checks of a problem with parameters, which are made on one of each kind of its members."""

import math
from collections.abc import Callable
from dataclasses import replace

from symbolic_pinn.errors import Error, IllPosedError
from symbolic_pinn.symbolic.checks.domain import stray_readings
from symbolic_pinn.symbolic.checks.posedness import Analysis
from symbolic_pinn.symbolic.checks.unknowns import undetermined
from symbolic_pinn.symbolic.model import Model

Examine = Callable[[Model], tuple[list[Error], Analysis]]


def examined(model: Model, examine: Examine, whole: bool) -> tuple[list[Error], Analysis]:
    """`examine` checks the fields of a model without parameters. With `whole`, unknowns and readings count too."""
    family, results, unsought = model.members, [], []
    # A member's unknowns may rest on the readings of the others.
    readings = family.all_readings()
    for values, member in family.representatives().items():
        member = replace(member, observations=readings)
        found, analysis = examine(member)
        results.append((values, found, analysis))
        unsought.append([] if found or not whole else list(undetermined(member, analysis)))
    everywhere = set.intersection(*({error.cause for error in found} for _, found, _ in results))
    errors = [e if e.cause in everywhere else family.error_for(at, e) for at, found, _ in results for e in found]
    errors += [e for e in unsought[0] if all(e.cause in {other.cause for other in found} for found in unsought)]
    analysis = results[0][2]
    return errors if errors or not whole else [*_too_few_readings(model, analysis), *stray_readings(model)], analysis


def _too_few_readings(model: Model, analysis: Analysis) -> list[Error]:
    fitted = [u for u in model.unknowns if not model.spectrum or u.name not in model.spectrum.names]
    sought = sum(math.prod(len(model.coordinates[axis].values) for axis in u.axes) for u in fitted)
    readings = sum(len(each.values) for each in model.observations)
    if analysis.surplus or readings + analysis.spare * len(model.members.experiments) >= sought:
        return []
    cause = f"the experiments have {sought} unknowns in all, and only {readings} readings"
    return [IllPosedError(cause, model.unknowns[0].span, "let the experiments share an unknown, or add readings")]
