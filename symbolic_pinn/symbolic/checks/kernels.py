"""Checks on integrals along a coordinate."""

from collections.abc import Iterator

import numpy as np

from symbolic_pinn.errors import Error, IllPosedError
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.expr.atoms import integral
from symbolic_pinn.symbolic.kernel_shape import KernelShape
from symbolic_pinn.symbolic.model import Context, FractionalDerivative, LineIntegral
from symbolic_pinn.symbolic.structure import all_jets

_STRONGEST = 0.995  # the power of a singularity up to which its integral can be computed


def kernel_faults(context: Context, only: LineIntegral | None = None) -> Iterator[Error]:
    """The faults of the context's integrals, or of one."""
    for index, entry in enumerate(context.integrals):
        if only not in (None, entry) or not isinstance(entry, LineIntegral) or isinstance(entry, FractionalDerivative):
            continue
        terms = (*getattr(context, "equations", ()), *getattr(context, "conditions", ()))
        span = next((term.span for term in terms if term.residual.has(integral(index))), None)
        shape, c = KernelShape(context, entry), context.coordinates[entry.axis]
        for position, strength in shape.marks:
            if (strength or 0.0) > _STRONGEST:
                yield IllPosedError(
                    f"this kernel cannot be integrated: it grows like the distance to the power -{strength:.3g} "
                    f"where its variable reaches {printing.text(context, position)}",
                    span,
                    "a singularity must be weaker than 1/distance; take a principal value out by hand",
                )
        if entry.axis == context.time:  # its limits are a matter of causality
            continue
        limits = np.array([shape.values(end) for end in (entry.low, entry.high) if end not in c.ends])
        slack, (low, high) = ROUND_OFF * (c.high - c.low), c.bounds
        known = not any(end.has(*(u.symbol for u in context.unknowns)) for end in (entry.low, entry.high))
        outside = ((limits < low - slack) | (limits > high + slack)).any()
        if outside and known and not c.periodic and all_jets(context, entry.integrand):
            yield IllPosedError(
                f"this integral reads a field outside the domain, where {c.name} is in [{low:g}, {high:g}]",
                span,
                f"keep the limits inside, as `max({c.name} - 1, {low:g})` does, or make `{c.name}` periodic",
            )
