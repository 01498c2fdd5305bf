"""Numerical traces on the boundary and on interfaces: the least change of a field's normal derivatives that meets the
conditions there. For a value this gives Nitsche's method, and for a flux the natural condition.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np

from symbolic_pinn.solver.kernels import Values, site_values
from symbolic_pinn.solver.spectral.galerkin.geometry import BOUNDARY, TRANSMISSION
from symbolic_pinn.solver.spectral.galerkin.integrand import Component, Integrand
from symbolic_pinn.solver.spectral.galerkin.sampling import Remembered, Sample
from symbolic_pinn.solver.spectral.galerkin.space import Space
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import variable

_PREFERENCE = 1e3  # how much rather a condition is met through a higher derivative, beyond their natural ratio
_REGULAR = 1e-14  # lets a condition be stated twice

Jets = dict[Component, np.ndarray]


def full_points(weak: WeakForm, columns: np.ndarray, time: float = 0.0) -> np.ndarray:
    """Points or normals over space, with a column for every coordinate."""
    full = np.full((len(columns), len(weak.form.coordinates)), time)
    full[:, weak.form.space] = columns
    return full


def site_of(weak: WeakForm, space: Space, points: np.ndarray, owners: np.ndarray, normals: np.ndarray | None) -> Values:
    normals = None if normals is None else full_points(weak, normals)
    return site_values(weak.form, full_points(weak, points), space.elements.region[owners], normals)


class Conditions:
    """The conditions `integrand` at the `rows` of a space's traces, as defects of the components `defects`."""

    def __init__(
        self,
        weak: WeakForm,
        space: Space,
        integrand: Integrand,
        rows: np.ndarray,
        defects: list[Component],
        lowest: list[int],
    ) -> None:
        self.weak, self.space, self.integrand, self.rows, traces = weak, space, integrand, rows, space.traces
        self.normals = normals = traces.normals[rows]
        self.site = site_of(weak, space, traces.points[rows], traces.elements[rows], normals * space.side[rows, None])
        cauchy, scales = {key: index for index, key in enumerate(weak.cauchy)}, weak.form.scales
        self._spread = np.zeros((len(rows), len(defects), len(cauchy)))
        for index, (field, rate, orders) in enumerate(defects):
            self._spread[:, index, cauchy[field, rate, sum(orders)]] = (normals**orders).prod(axis=1)
        self._acting = [
            (index, row, cauchy[key], (normals**c.orders).prod(axis=1))
            for index, (row, c, _) in enumerate(integrand.partials)
            if (key := (c.field, c.rate, sum(c.orders))) in cauchy and c.rate >= lowest[row]
        ]
        if spectrum := weak.form.spectrum:  # the traces must stay linear in the eigenvalue
            plain = [
                each for each in self._acting if not integrand.partials[each[0]][2].has(*map(variable, spectrum.names))
            ]
            self._acting = plain + [each for each in self._acting if all(each[1] != row for _, row, *_ in plain)]
        fields, rates, orders = np.array(weak.cauchy, dtype=int).reshape(-1, 3).T
        duration = 1.0 if weak.form.time is None else scales.lengths[weak.form.time]
        self._typical, self._orders = scales.field_scale[weak.symbols.distributed][fields] / duration**rates, orders
        self._penalty = space.penalty[rows, None]
        self._values = Remembered(integrand, self.site, len(rows))
        self._partials = Remembered(integrand.derivatives, self.site, len(rows))
        self._penalised: list[tuple[int, int]] = []
        self._kept: tuple[object, object, np.ndarray] = (None, None, np.zeros(0))

    def with_penalty(self, penalty: np.ndarray) -> Conditions:
        """The same beside elements of other sizes."""
        other = copy.copy(self)
        other._penalty, other._kept = penalty[self.rows, None], (None, None, np.zeros(0))
        return other

    def defects(self, sample: Sample, jets: Jets, times: np.ndarray) -> np.ndarray:
        """(defects, *batch, rows). `jets` are at all the traces."""
        own = {component: jets[component][..., self.rows] for component in self.integrand.components}
        active = self.active(times)
        misfit = np.where(np.moveaxis(active, 0, -1), np.moveaxis(self._misfit(sample, jets, own), 0, -1), 0.0)
        return np.moveaxis((self._response(self._partials(sample, own), active) @ misfit[..., None])[..., 0], -1, 0)

    def linearised(self, sample: Sample, jets: Jets, times: np.ndarray) -> Iterator[tuple[Component, bool, np.ndarray]]:
        """For one state: a component, whether it is the other side's, and the (defects, rows) derivatives by it."""
        own = {component: jets[component][..., self.rows] for component in self.integrand.components}
        partials, active = self._partials(sample, own), self.active(times)
        response = self._response(partials, active).reshape(len(self.rows), -1, len(self.integrand))
        for row, component, other, values in self._misfit_partials(sample, jets, partials[:, 0]):
            yield component, other, response[..., row].T * np.where(np.isfinite(values), values, 0.0)

    def active(self, times: np.ndarray) -> np.ndarray:
        """(conditions, times or 1, rows)."""
        raise NotImplementedError

    def _misfit(self, sample: Sample, jets: Jets, own: Jets) -> np.ndarray:
        return self._values(sample, own)

    def _misfit_partials(
        self, sample: Sample, jets: Jets, partials: np.ndarray
    ) -> Iterator[tuple[int, Component, bool, np.ndarray]]:
        return ((row, c, False, values) for (row, c, _), values in zip(self.integrand.partials, partials, strict=True))

    def _response(self, partials: np.ndarray, active: np.ndarray) -> np.ndarray:
        """(*batch, rows, defects, conditions): the defects of least weighted norm that undo a misfit."""
        if self._kept[0] is not partials or self._kept[1] is not active:
            batch = np.broadcast_shapes(partials.shape[1:], active.shape[1:])
            sizes = (self._typical * (_PREFERENCE * self._penalty) ** self._orders)[:, None]
            matrix = np.zeros((*batch, len(self.integrand), len(self._orders)))
            for index, row, column, along in self._acting:
                matrix[..., row, column] += np.where(
                    active[row] & np.isfinite(partials[index]), partials[index] * along, 0.0
                )
            for value, slope in self._penalised:
                matrix[..., value] += 2 * self.weak.safety * self._penalty * matrix[..., slope]
            matrix *= sizes
            lengths = np.sqrt((matrix**2).sum(axis=-1, keepdims=True))
            lengths[lengths == 0] = np.inf
            matrix /= lengths
            gram = matrix @ matrix.mT + np.eye(matrix.shape[-2]) * np.where(np.isinf(lengths), 1.0, _REGULAR)
            inverse = np.linalg.solve(gram, matrix) / lengths
            self._kept = partials, active, -(self._spread * sizes) @ inverse.mT
        return self._kept[2]


class BoundaryConditions(Conditions):
    def __init__(self, weak: WeakForm, space: Space, defects: list[Component]) -> None:
        super().__init__(weak, space, weak.boundary, np.flatnonzero(space.kind == BOUNDARY), defects, weak.lowest_rates)
        # The penalty on one field's value is part of the flux that a condition on another field may prescribe.
        second = [key[:2] for key in weak.cauchy if key[2] == 1 and (*key[:2], 2) not in weak.cauchy]
        self._penalised = [(weak.cauchy.index((*key, 0)), weak.cauchy.index((*key, 1))) for key in second]
        self._active = None if weak.switching else self._selected(0.0)[:, None]

    def active(self, times: np.ndarray) -> np.ndarray:
        return np.stack([self._selected(time) for time in times], axis=1) if self._active is None else self._active

    def _selected(self, time: float) -> np.ndarray:
        points = full_points(self.weak, self.space.traces.points[self.rows], time)
        normals, wanted = full_points(self.weak, self.normals), [line.place for line in self.weak.conditions]
        chosen = {place: places.selects(self.weak.form, place, points, normals) for place in set(wanted)}
        return np.array([chosen[place] for place in wanted])


class TransmissionConditions(Conditions):
    """Each side undoes half of the difference in what is continuous, less any load's jump."""

    def __init__(self, weak: WeakForm, space: Space, defects: list[Component]) -> None:
        rows = np.flatnonzero(space.kind == TRANSMISSION)
        super().__init__(weak, space, weak.continuous, rows, defects, [0] * len(weak.continuous))
        self._partner = np.searchsorted(rows, space.opposite[rows])
        self._loads = [
            (jump, on[rows] * space.side[rows] / 2)
            for jump, on in zip(weak.jumps, space.loaded, strict=True)
            if on.any()
        ]
        self._active = np.ones((len(weak.continuous), 1, len(rows)), dtype=bool)

    def active(self, times: np.ndarray) -> np.ndarray:
        return self._active

    def _misfit(self, sample: Sample, jets: Jets, own: Jets) -> np.ndarray:
        values = self._values(sample, own)
        misfit = (values - values[..., self._partner]) / 2
        for jump, share in self._loads:
            found = sample.evaluate(
                jump, self.site, {c: jets[c][..., self.rows] for c in jump.components}, len(self.rows)
            )
            misfit = misfit + share * (found + found[..., self._partner]) / 2
        return misfit

    def _misfit_partials(
        self, sample: Sample, jets: Jets, partials: np.ndarray
    ) -> Iterator[tuple[int, Component, bool, np.ndarray]]:
        for (row, component, _), values in zip(self.integrand.partials, partials, strict=True):
            yield row, component, False, values / 2
            yield row, component, True, -values[self._partner] / 2
        for jump, share in self._loads:
            found = sample.evaluate(
                jump.derivatives, self.site, {c: jets[c][..., self.rows] for c in jump.components}, len(self.rows)
            )
            for (row, component, _), values in zip(jump.partials, found[:, 0], strict=True):
                yield row, component, False, share * values / 2
                yield row, component, True, share * values[self._partner] / 2
