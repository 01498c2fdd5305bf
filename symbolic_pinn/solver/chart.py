"""The reference problem that is solved in place of one with mapped coordinates or with modes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symbolic_pinn.ir.form import Form
from symbolic_pinn.symbolic.families.members import Members
from symbolic_pinn.symbolic.families.points import groups
from symbolic_pinn.symbolic.model import Integral, Model, Observation, Quantity
from symbolic_pinn.symbolic.passes.mapping import rewindowed
from symbolic_pinn.symbolic.passes.modes import ModeSelector, all_modes, of_mode
from symbolic_pinn.symbolic.passes.pullback import pulled_back, pulled_quantity
from symbolic_pinn.symbolic.passes.thin_start import with_thin_start


@dataclass(frozen=True, eq=False)
class Chart:
    """`model` has the windows of the solve, whose fields are those of `reference`.

    A `modal` reference has all modes at once. `views` are the intervals, by axis, in which the solution varies, and
    `growing` is as for `Pullback`.
    """

    model: Model
    modal: bool = False
    views: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    growing: frozenset[tuple[int, int]] = frozenset()

    @cached_property
    def reference(self) -> Model:
        model = self.model
        reference = with_thin_start(model, pulled_back(model)) if model.mapped else model
        reference = all_modes(reference) if self.modal else reference
        if not model.members:
            return reference
        windows = {c.name: c for c in model.coordinates}

        def related(other: Any) -> Model:
            other = rewindowed(other, [windows[c.name] for c in other.coordinates]) if model.mapped else other
            return Chart(other, self.modal).reference

        members = Members([*map(related, model.members.models)])
        return replace(reference, members=members, variants=tuple(map(related, model.variants)))

    @cached_property
    def shown(self) -> Model:
        """The model over its views: what plots and grids span."""
        coordinates = list(self.model.coordinates)
        for axis, (low, high) in self.views.items():
            coordinates[axis] = replace(coordinates[axis], low=low, high=high)
        return rewindowed(self.model, coordinates) if self.views else self.model

    def parts(
        self, quantity: Quantity, points: np.ndarray, kept: Sequence[Integral] = ()
    ) -> Iterator[tuple[np.ndarray, Quantity, np.ndarray]]:
        """A quantity of `shown` over the reference fields: some rows of the points, its form there, and their points.

        `kept` are integrals that extend those of `reference`, and keep their indices.
        """
        if self.model.mapped:
            quantity = pulled_quantity(self.model, quantity, self.growing, self.shown.coordinates, kept)
        elif kept:
            quantity = replace(quantity, integrals=tuple(kept))
        if not self.modal:
            yield np.arange(len(points)), quantity, points
            return
        select = ModeSelector(self.model, ())
        for number, rows in groups(select.numbers_at(points)):
            yield rows, of_mode(self.model, quantity, number), select.merged(points[rows])

    def with_reading(self, form: Form, reading: Observation) -> tuple[Form, Observation]:
        """A form of `reference`, and an expression of `shown` at one point as one over that form."""
        axes = tuple(range(len(form.coordinates)))
        quantity = Quantity((reading.expr,), (), False, axes, self.shown.integrals, form.functions)
        ((_, own, points),) = self.parts(quantity, reading.points, form.integrals)
        return replace(form, integrals=own.integrals), replace(reading, expr=own.components[0], points=points)

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "windows": np.array([(c.low, c.high, *c.tails, c.gap) for c in self.model.coordinates]),
            "modal": np.array([self.modal]),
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
        model = rewindowed(model, coordinates) if model.mapped else model
        return cls(model, bool(arrays["modal"][0]), views, frozenset(map(tuple, arrays["growing"].tolist())))
