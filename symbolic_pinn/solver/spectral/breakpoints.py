"""Where the given functions jump, bend or peak, so that cells end there and no narrow feature slips between points."""

from dataclasses import replace

import numpy as np

from symbolic_pinn.ir.features import features_of
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.integrands import resolving_boxes
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features.found import Features


class Breakpoints:
    """The features of a form, at the present values of its unknowns. `features` and `latest` are those last found."""

    def __init__(self, model: Form) -> None:
        self.model, self._finder = model, features_of(model)
        self.features = Features.of(np.array([model.low, model.high]))
        self.latest = list(self.features.breaks)

    @property
    def moving(self) -> list[int]:
        return self.model.moving

    def loads(self, setting: ParameterValues) -> list[float]:
        return [float(position) for position in Program([load.position for load in self.model.loads])(setting.scalars)]

    def at(self, setting: ParameterValues) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each axis, the breaks at which cells must end, and the knots at which they had better.

        In time, and along a single coordinate, the ends of narrow features are breaks too.
        """
        found = self._finder(setting.scalars, setting.given)
        found = self.features = replace(
            found, boxes=np.concatenate([found.boxes, resolving_boxes(self.model, found, setting)])
        )
        line = 0 if len(found.breaks) == 1 else self.model.time
        self.latest = [found.cuts(axis) if axis == line else breaks for axis, breaks in enumerate(found.breaks)]
        return self.latest, list(found.knots)
