"""The weak form on a space: the residual of the square discrete system.

A state holds each element's coefficients, field by field, and then the scalars.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues, Values
from symbolic_pinn.solver.spectral.galerkin.fluxes import PENALTY
from symbolic_pinn.solver.spectral.galerkin.geometry import BOUNDARY, TRANSMISSION, in_space
from symbolic_pinn.solver.spectral.galerkin.integrand import Integrand
from symbolic_pinn.solver.spectral.galerkin.sampling import Components, Inputs, Remembered, Sample
from symbolic_pinn.solver.spectral.galerkin.space import Space
from symbolic_pinn.solver.spectral.galerkin.structure import Line, Lumped
from symbolic_pinn.solver.spectral.galerkin.tables import BasisTable
from symbolic_pinn.solver.spectral.galerkin.traces import (
    BoundaryConditions,
    Conditions,
    Jets,
    TransmissionConditions,
    full_points,
    site_of,
)
from symbolic_pinn.solver.spectral.galerkin.weak_form import VISCOSITY, WeakForm
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.space.collocation import CollocationPoints
from symbolic_pinn.solver.spectral.time.system import Unknowns
from symbolic_pinn.solver.spectral.undefined import Undefined, undefined_in
from symbolic_pinn.symbolic import places


class Rule(NamedTuple):
    """The points of a scalar's equation, with their weights."""

    table: BasisTable
    site: Values
    weights: np.ndarray


class GalerkinOperator:
    width = 0.0  # of viscous shocks, which only a line of moving elements follows

    def __init__(self, weak: WeakForm, space: Space) -> None:
        self.weak, self.space, self.form = weak, space, weak.form
        self.shape = (space.count, weak.fields, space.modes)
        self.distributed = space.count * weak.fields * space.modes
        self.size = self.distributed + len(weak.lumped)
        lower = np.isin(np.arange(weak.fields), weak.structure.multipliers)  # the inf-sup condition needs a degree less
        self.active = space.mode_degrees <= np.maximum(space.degrees[:, None] - lower, 0)[..., None]
        inside, traces = space.inside, space.traces
        self.site = site_of(weak, space, inside.points, inside.elements, None)
        trace_site = site_of(weak, space, traces.points, traces.elements, traces.normals) | {PENALTY: space.penalty}
        self.uniform = Remembered(weak.uniform_coefficients, {}, 1)
        self._volume = Remembered(weak.volume, self.site, inside.size, self._tested_inside)
        self.face = Remembered(weak.face, trace_site, traces.size, self._weighted_on_faces)
        self._shared = np.array([term.shared for term in weak.face_terms], dtype=bool)
        self.defects = sorted({term.component for term in weak.face_terms})
        self.tests = sorted({(term.test, term.equation) for term in weak.face_terms})
        self.term_defects = [self.defects.index(term.component) for term in weak.face_terms]
        self.term_tests = [self.tests.index((term.test, term.equation)) for term in weak.face_terms]
        self._to_tests = np.equal.outer(np.arange(len(self.tests)), self.term_tests).astype(float)
        self._to_rows = np.equal.outer(np.arange(weak.fields), [row for row, _ in weak.uniform]).astype(float)
        self.conditions: list[Conditions] = []
        if len(weak.boundary) and (space.kind == BOUNDARY).any():
            self.conditions.append(BoundaryConditions(weak, space, self.defects))
        if (space.kind == TRANSMISSION).any():
            self.conditions.append(TransmissionConditions(weak, space, self.defects))
        self.rules = [
            self._rule(each, integrand) for each, integrand in zip(weak.structure.lumped, weak.lumped, strict=True)
        ]
        on_faces = [weak.face, weak.boundary, weak.continuous, *weak.jumps]
        self.on_faces = [*self.defects, *sorted({c for each in on_faces for c in each.components} - set(self.defects))]
        within = [c for each in (weak.volume, *weak.lumped) for c in each.components]
        self._wanted = Components([*self.on_faces, *within, *(component for _, component in weak.uniform)])
        self._uniform_rows = [self._wanted.position[component] for _, component in weak.uniform]

    @cached_property
    def reflected(self) -> np.ndarray:
        """(defects, points or 1): the sign of the neighbour's component, which on a mirror is the element's image."""
        space = self.space
        signs = np.ones((len(self.defects), space.traces.size if space.mirrored.any() else 1))
        for mirror, on in zip(space.partition.folding.mirrors, space.mirrored, strict=True):
            for row, (field, _, orders) in zip(signs, self.defects, strict=True):
                row[np.flatnonzero(on)] = mirror.signs[field] * (-1) ** orders[self.form.space.index(mirror.axis)]
        return signs

    @cached_property
    def unknowns(self) -> Unknowns:
        weak, space, symbols = self.weak, self.space, self.weak.symbols

        def spread(values: np.ndarray, scalars: list[int] | list[float]) -> np.ndarray:
            extra = [0] * (len(weak.lumped) - len(scalars))
            return np.append(np.broadcast_to(values, self.shape), np.array([*scalars, *extra], dtype=values.dtype))

        even = np.ones(weak.fields)  # an odd field has no mean
        for mirror in space.partition.folding.mirrors:
            even *= np.greater(mirror.signs, 0)
        return Unknowns(
            field=spread(np.array(symbols.distributed)[:, None], symbols.lumped),
            order=spread(np.array(weak.rates)[:, None], weak.scalar_rates),
            share=spread(space.shares[:, None, None], [1.0] * len(symbols.lumped)),
            unit=spread(np.outer(even, space.mode_degrees == 0), [1.0] * len(symbols.lumped)),
        )

    @cached_property
    def gauges(self) -> list[tuple[int, int, float]]:
        """For each gauged field: the entry of its mean on the largest element, its scalar's entry, and their coupling.

        Their difference is the multiplier of the gauge condition, which vanishes where sources and fluxes balance.
        """
        element, scales, weak = int(self.space.volumes.argmax()), self.form.scales, self.weak
        return [
            (
                int(np.ravel_multi_index((element, field, 0), self.shape)),
                self.distributed + weak.symbols.scalars + index,
                self.space.volumes[element]
                * weak.gauge_sizes[index]
                / scales.field_scale[weak.symbols.distributed[field]],
            )
            for index, field in enumerate(weak.structure.gauged)
        ]

    def inputs(self, times: np.ndarray, setting: ParameterValues) -> Inputs:
        values: Values = {**setting.scalars, VISCOSITY: self.width and self.width * self.weak.speed(setting)}
        if self.form.time is not None:
            values[self.form.coordinates[self.form.time].symbol] = times[:, None]
        return Inputs(values, setting.functions, setting)

    def sample(self, states: np.ndarray, inputs: Inputs) -> Sample:
        return Sample(self.space, self.weak.fields, states, inputs, self._wanted)

    def jets(self, sample: Sample, table: BasisTable, integrand: Integrand) -> Jets:
        return dict(zip(integrand.components, sample.at(table, list(integrand.components)), strict=True))

    def residual(self, times: np.ndarray, states: np.ndarray, inputs: Inputs) -> np.ndarray:
        """(*batch, size) for states (orders + 1, *batch, size), whose last axis of the batch is that of `times`."""
        weak, space, sample = self.weak, self.space, self.sample(states, inputs)
        batch, own = sample.batch, (space.count, space.modes)
        terms = self.uniform(sample, {})[..., None] * sample.coefficients[self._uniform_rows].reshape(-1, *batch, *own)
        total = (self._to_rows @ terms.reshape(len(terms), sample.coefficients[0].size)).reshape(-1, *batch, *own)
        total *= space.volumes[:, None]
        if weak.volume_tests:
            tested = self._volume(sample, self.jets(sample, space.inside, weak.volume))
            for (equation, orders), part in zip(weak.volume_tests, tested, strict=True):
                total[equation] += space.differentiated(part.reshape(-1, *own), orders, transposed=True).reshape(
                    part.shape
                )
        if weak.face_terms:
            jets, defects = self.face_defects(sample, times)
            terms = self.face(sample, jets) * defects[self.term_defects]
            tested = space.traces.tested(
                (self._to_tests @ terms.reshape(len(terms), -1)).reshape(-1, space.traces.size)
            )
            tested = tested.reshape(len(self.tests), -1, *own)
            for (orders, equation), part in zip(self.tests, tested, strict=True):
                total[equation] += space.differentiated(part, orders, transposed=True).reshape(*batch, *own)
        result = np.empty((*batch, self.size))
        np.multiply(
            np.moveaxis(total, 0, -2), self.active, out=result[..., : self.distributed].reshape(*batch, *self.shape)
        )
        for index, (rule, integrand, each) in enumerate(
            zip(self.rules, weak.lumped, weak.structure.lumped, strict=True)
        ):
            values = sample.evaluate(integrand, rule.site, self.jets(sample, rule.table, integrand), rule.table.size)[0]
            result[..., self.distributed + index] = np.where(rule.weights != 0, values, 0.0) @ rule.weights
            if each.own is not None:
                result[..., self.distributed + index] -= states[0, ..., self.distributed + each.own]
        for mean, scalar, coupling in self.gauges:
            result[..., mean] += coupling * (states[0, ..., mean] - states[0, ..., scalar])
        return result

    def face_defects(self, sample: Sample, times: np.ndarray) -> tuple[Jets, np.ndarray]:
        """The jets on the faces, and the (defects, *batch, points) differences of their numerical traces from them."""
        values = sample.at(self.space.traces, self.on_faces)
        jets, own = dict(zip(self.on_faces, values, strict=True)), values[: len(self.defects)]
        signs = np.expand_dims(self.reflected, tuple(range(1, own.ndim - 1)))
        defects = (signs * own[..., self.space.opposite] - own) / 2
        for conditions in self.conditions:
            defects[..., conditions.rows] = conditions.defects(sample, jets, times)
        return jets, defects

    def _tested_inside(self, values: np.ndarray) -> np.ndarray:
        inside = self.space.inside
        return inside.tested((values * inside.weights).reshape(-1, inside.size)).reshape(
            *values.shape[:-1], self.space.count, -1
        )

    def _weighted_on_faces(self, values: np.ndarray) -> np.ndarray:
        """A coefficient may be undefined on the boundary itself, as 1/r is on an axis, where it multiplies nothing."""
        values[~np.isfinite(values)] = 0.0
        values[self._shared] = (values[self._shared] + values[self._shared][..., self.space.opposite]) / 2
        return values * self.space.traces.weights

    def _rule(self, each: Lumped, integrand: Integrand) -> Rule:
        weak, space, place = self.weak, self.space, each.place
        pins = dict(in_space(self.form, place).pinned)
        if len(pins) == weak.dimension or not each.summed:
            point = np.array([[pins.get(axis, at) for axis, at in enumerate(space.elements.anchor[0])]])
            owner = space.elements.find(point, space.geometry.regions(point))
            normals = places.normals_at(space.geometry.model, point) if pins else np.zeros_like(point)
            table = space.table(CollocationPoints(point, owner, np.ones(1), normals, np.zeros(1, int)))
            return Rule(table, site_of(weak, space, point, owner, normals), np.ones(1))
        table = space.traces if place.boundary or pins else space.inside
        outward = None if table is space.inside else full_points(weak, table.normals)
        chosen = places.selects(self.form, place, full_points(weak, table.points), outward)
        chosen &= True if table is space.inside else space.kind == BOUNDARY
        if pins and not chosen.any():
            raise Unsupported
        return Rule(table, site_of(weak, space, table.points, table.elements, table.normals), table.weights * chosen)

    def undefined(self, times: np.ndarray, states: np.ndarray, setting: ParameterValues) -> Undefined | None:
        """The error that names a term of the equations or conditions that is not finite, if there is one."""
        weak, space = self.weak, self.space
        if not np.isfinite(states).all():
            return None
        wanted = Components([*weak.operator.components, *weak.boundary.components])
        for index, time in enumerate(times[:, None]):
            sample = Sample(space, weak.fields, states[:, index, None], self.inputs(time, setting), wanted)
            parts: list[tuple[Integrand, Values, BasisTable, slice | np.ndarray, bool | np.ndarray, list[Line]]] = [
                (weak.operator, self.site, space.inside, slice(None), True, weak.structure.equations)
            ]
            for each in self.conditions:
                if isinstance(each, BoundaryConditions):
                    parts.append(
                        (weak.boundary, each.site, space.traces, each.rows, each.active(time)[:, 0], weak.conditions)
                    )
            for integrand, site, table, rows, active, lines in parts:
                jets = {c: values[..., rows] for c, values in self.jets(sample, table, integrand).items()}
                values = np.where(active, sample.evaluate(integrand, site, jets, len(table.points[rows]))[:, 0], 0.0)
                bound = {symbol: np.ravel(value) for symbol, value in sample.bound(integrand, site, jets).items()}
                if error := undefined_in(integrand.kernel, setting, bound, values, [line.span for line in lines]):
                    return error
        return None
