"""A batch of discrete states, read at the points of a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues, Values
from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Integrand
from symbolic_pinn.solver.spectral.galerkin.space import Space


class Inputs(NamedTuple):
    """What expressions read beside the fields. Values broadcast against (*batch, points)."""

    values: Values
    functions: Sequence[Callable[..., Any]]
    setting: ParameterValues | None  # None where the batch's states differ in their parameters


class Sample:
    """States (orders + 1, *batch, size), with the coefficients of the `wanted` components of their fields."""

    def __init__(self, space: Space, fields: int, states: np.ndarray, inputs: Inputs, wanted: Components) -> None:
        self.batch, self.inputs, self.position = states.shape[1:-1], inputs, wanted.position
        count = space.count * fields * space.modes
        self.scalars = states[..., count:, None]
        own = states[..., :count].reshape(len(states), -1, space.count, fields, space.modes)
        self.coefficients = np.empty((len(wanted.position), own.shape[1], space.count, space.modes))
        for orders, rows, rates, members in wanted.groups:
            chosen = own[rates, :, :, members].reshape(-1, space.count, space.modes)
            self.coefficients[rows] = space.differentiated(chosen, orders).reshape(-1, *self.coefficients.shape[1:])

    def at(self, table: Any, components: Sequence[Component]) -> np.ndarray:
        """(components, *batch, points)."""
        if not len(components):
            return np.zeros((0, *self.batch, table.size))
        chosen = self.coefficients[[self.position[component] for component in components]]
        return table.values(chosen.reshape(-1, *chosen.shape[2:])).reshape(len(components), *self.batch, -1)

    def bound(self, integrand: Integrand, site: Values, jets: dict[Component, np.ndarray]) -> Values:
        values = {**site, **self.inputs.values}
        values.update((symbol, jets[component]) for component, symbol in integrand.components.items())
        values.update(
            (symbol, self.scalars[rate, ..., index, :]) for (rate, index), symbol in integrand.scalars.items()
        )
        return values

    def evaluate(self, integrand: Integrand, site: Values, jets: dict[Component, np.ndarray], count: int) -> np.ndarray:
        """(expressions, *batch, points), where an axis of the batch along which nothing varies has length 1."""
        results = integrand.program(self.bound(integrand, site, jets), self.inputs.functions)
        varying = integrand.components or integrand.scalars or not integrand.steady or self.inputs.setting is None
        stacked = np.empty((len(results), *(self.batch if varying else [1] * len(self.batch)), count))
        for row, result in zip(stacked, results, strict=True):
            row[...] = result
        return stacked


class Components:
    """A list of components, grouped by their orders in space so that each derivative is taken once."""

    def __init__(self, components: Sequence[Component]) -> None:
        ordered = sorted(set(components), key=lambda component: (component.orders, component))
        self.position = {component: index for index, component in enumerate(ordered)}
        self.groups = []
        for orders in dict.fromkeys(component.orders for component in ordered):
            members = [component for component in ordered if component.orders == orders]
            rows = slice(self.position[members[0]], self.position[members[-1]] + 1)
            self.groups.append(
                (orders, rows, np.array([c.rate for c in members]), np.array([c.field for c in members]))
            )


class Remembered:
    """An integrand's values, which are computed once for each set of parameters if nothing else enters them."""

    def __init__(
        self, integrand: Integrand, site: Values, count: int, finish: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        self.integrand, self.site, self.count, self._finish = integrand, site, count, finish
        self._kept: tuple[ParameterValues | None, np.ndarray] = (None, np.zeros(0))

    def __call__(self, sample: Sample, jets: dict[Component, np.ndarray]) -> np.ndarray:
        setting = sample.inputs.setting if self.integrand.fixed else None
        if setting is not None and setting is self._kept[0]:
            return self._kept[1]
        found = sample.evaluate(self.integrand, self.site, jets, self.count)
        found = self._finish(found) if self._finish else found
        if setting is not None:
            self._kept = setting, found
        return found
