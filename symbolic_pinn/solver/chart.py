"""The coordinate map on which a problem with infinite, moving or unknown ends was solved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from symbolic_pinn.ir.form import Form
from symbolic_pinn.symbolic.families.members import Members
from symbolic_pinn.symbolic.model import Model, Observation, Quantity
from symbolic_pinn.symbolic.passes.mapping import rewindowed
from symbolic_pinn.symbolic.passes.pullback import pulled_back, pulled_quantity
from symbolic_pinn.symbolic.passes.thin_start import with_thin_start


@dataclass(frozen=True, eq=False)
class Chart:
    """`model` has the windows of the solve, whose fields are those of `reference`.

    `views` are the intervals, by axis, in which the solution varies. `growing` is as for `Pullback`.
    """

    model: Model
    views: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    growing: frozenset[tuple[int, int]] = frozenset()

    @cached_property
    def reference(self) -> Model:
        reference = with_thin_start(self.model, pulled_back(self.model))
        if not self.model.members:
            return reference
        windows, (family,) = {c.name: c for c in self.model.coordinates}, self.model.members.models
        family = rewindowed(family, [windows[c.name] for c in family.coordinates])
        return replace(reference, members=Members([Chart(family).reference]))

    @cached_property
    def shown(self) -> Model:
        """The model over its views: what plots and grids span."""
        coordinates = list(self.model.coordinates)
        for axis, (low, high) in self.views.items():
            coordinates[axis] = replace(coordinates[axis], low=low, high=high)
        return rewindowed(self.model, coordinates)

    def quantity(self, quantity: Quantity, form: Form | None = None) -> Quantity:
        """A quantity of `shown`, over the reference fields. The integrals of a `form` keep their indices."""
        kept = form.integrals if form else ()
        return pulled_quantity(self.model, quantity, self.growing, self.shown.coordinates, kept)

    def with_reading(self, form: Form, reading: Observation) -> tuple[Form, Observation]:
        """A form of `reference`, and an expression of `shown` at some points as one over that form."""
        axes = tuple(range(len(form.coordinates)))
        pulled = self.quantity(Quantity((reading.expr,), (), False, axes, self.shown.integrals, form.functions), form)
        return replace(form, integrals=pulled.integrals), replace(reading, expr=pulled.components[0])

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "windows": np.array([(c.low, c.high, *c.tails, c.gap) for c in self.model.coordinates]),
            "views": np.array([(axis, *view) for axis, view in self.views.items()]).reshape(-1, 3),
            "growing": np.array(sorted(self.growing), dtype=int).reshape(-1, 2),
        }

    @classmethod
    def restore(cls, model: Model, arrays: Mapping[str, np.ndarray]) -> Chart:
        coordinates = [
            replace(c, low=low, high=high, tails=(below, above), gap=gap) if c.mapped else c
            for c, (low, high, below, above, gap) in zip(model.coordinates, arrays["windows"].tolist(), strict=True)
        ]
        views = {int(axis): (low, high) for axis, low, high in arrays["views"].tolist()}
        return cls(rewindowed(model, coordinates), views, frozenset(map(tuple, arrays["growing"].tolist())))
