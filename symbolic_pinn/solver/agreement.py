"""What the processes of one solve must have in common."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from symbolic_pinn.solver.result import SolveOptions
from symbolic_pinn.symbolic.model import Model

_SETTINGS = ("tol", "seed", "max_time", "method", "network", "optimizer", "steps", "points", "weights")


def _digest(arrays: Iterable[np.ndarray]) -> str:
    return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()


def facts_of(model: Model, request: SolveOptions) -> dict[str, Any]:
    """Values that compare equal, by the names that a message gives them."""
    readings = (array for each in model.observations for array in (each.points, each.values))
    return {
        "the problem's text": model.source.text,
        "the constants": repr([term.residual for term in (*model.equations, *model.conditions)]),
        "the domain": _digest([model.low, model.high]),
        "the data": _digest([*readings, *model.source.arrays.values()]),
        **{f"{name}=": repr(getattr(request, name)) for name in _SETTINGS},
        "the solution to resume from": request.start and (request.start.method, request.start.error_estimate),
    }
