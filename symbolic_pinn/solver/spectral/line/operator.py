"""The residual of the weak form on a line of elements, which may move during a step."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues, Values
from symbolic_pinn.solver.spectral.galerkin.fluxes import PENALTY
from symbolic_pinn.solver.spectral.galerkin.integrand import Integrand
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Components, Inputs, Remembered, Sample
from symbolic_pinn.solver.spectral.galerkin.traces import Conditions, Jets, full_points
from symbolic_pinn.solver.spectral.line.bands import monitors_of
from symbolic_pinn.solver.spectral.line.frame import PinnedFrame, opposite_traces
from symbolic_pinn.solver.spectral.line.softening import SOFTNESS
from symbolic_pinn.solver.spectral.line.space import ENDS, LineSpace, ReferencePoints, along
from symbolic_pinn.solver.spectral.line.terms import DRIFT, LineTerms, Selection
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms

_NOTHING = Components([])
_ORDERS = np.arange(7)[:, None, None]  # of derivatives in space, up to the highest that a weak form may have


class Placement(NamedTuple):
    """The mesh at some times, or for all times if it rests.

    `sizes` is (times, elements, 1), and `stretch[k]` of that shape is the factor on a reference element's derivative
    of order k. `inside` and `ends` are what expressions read at the Gauss points and at the traces.
    """

    sizes: np.ndarray
    stretch: np.ndarray
    inside: Values
    ends: Values


class LineOperator(GalerkinOperator):
    """`width` is that of mollified jumps and of viscous shocks."""

    space: Any  # a LineSpace, which has the part of a general space that the inherited methods read

    def __init__(self, frame: PinnedFrame, terms: LineTerms, space: LineSpace, width: float) -> None:
        self.frame, self.terms, self.space, self.width = frame, terms, space, width
        self.form, weak = frame.weak.form, frame.weak
        self.weak = weak
        self.shape = (space.count, weak.fields, space.modes)
        self.distributed = space.count * weak.fields * space.modes
        self.size = self.distributed + len(weak.lumped)
        lower = [field in weak.structure.multipliers for field in range(weak.fields)]
        self.active = space.mode_degrees <= space.degree - np.array(lower)[:, None]
        self.opposite = opposite_traces(space.count, frame.periodic)
        self._placed: tuple[np.ndarray | None, Placement | None] = (None, None)
        self._face: Remembered | None = None

    @cached_property
    def conditions(self) -> list[Conditions]:  # type: ignore[override]
        penalty = self.space.modes**2 / self.space.volumes[self.space.joints // 2]
        return [each.with_penalty(penalty) for each in self.frame.operator.conditions]

    @cached_property
    def site(self) -> Values:  # type: ignore[override]
        return self._site(self.space.nodes, self.space.mesh.edges)

    @cached_property
    def rules(self) -> list[tuple[bool, np.ndarray]]:  # type: ignore[override]
        """For each scalar: whether its equation is summed over the Gauss points or the traces, and the weights."""
        space, found = self.space, []
        for each, at_joints in zip(self.weak.structure.lumped, self.frame.joint_weights, strict=True):
            if at_joints is None:
                chosen = places.selects(self.form, each.place, full_points(self.weak, space.inside.points), None)
                found.append((True, 1.0 * chosen))
            else:
                found.append((False, np.bincount(space.joints, at_joints, 2 * space.count)))
        return found

    def by_element(self, y: np.ndarray) -> np.ndarray:
        """From (..., size) to (..., elements, fields, modes)."""
        return y[..., : self.distributed].reshape(*y.shape[:-1], *self.shape)

    def _site(self, nodes: ReferencePoints, edges: np.ndarray) -> Values:
        regions = self.space.elements.region.repeat(len(nodes.shares))
        return {self.form.coordinates[self.form.space[0]].symbol: along(nodes, edges), atoms.REGION: regions}

    def placed(self, times: np.ndarray) -> Placement:
        space, (kept, found) = self.space, self._placed
        if found and (kept is times or not space.mesh.moves):
            return found
        mesh, at = space.mesh, times if space.mesh.moves else times[:1]
        edges, sizes = mesh.edges_at(at), mesh.sizes_at(at)
        inside, ends = self._site(space.nodes, edges), self._site(space.ends, edges)
        ends[atoms.normal(self.form.space[0])] = np.resize(ENDS, 2 * space.count)
        ends[PENALTY] = (space.modes**2 / sizes).repeat(2, axis=1)
        if mesh.moves:
            velocities = mesh.velocities_at(at)
            inside[DRIFT], ends[DRIFT] = along(space.nodes, velocities), along(space.ends, velocities)
        found = Placement(sizes[..., None], ((2 / sizes) ** _ORDERS)[..., None], inside, ends)
        self._placed = times, found
        return found

    def forget(self) -> None:
        """Frees what only a step needs, since a run keeps the operators of all its steps."""
        self._placed, self._face = (None, None), None
        vars(self).pop("conditions", None)

    def inputs(self, times: np.ndarray, setting: ParameterValues) -> Inputs:
        inputs = super().inputs(times, setting)
        inputs.values[SOFTNESS] = self.width / (self.frame.pins[-1] - self.frame.pins[0])
        return inputs

    def monitored(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        """The (times, elements, monitors, modes) coefficients of the bands' monitors."""
        monitors, nodes, placed = monitors_of(self.weak), self.space.nodes, self.placed(times)
        wanted, sample = Selection(monitors.components), self.sample(jets, self.inputs(times, setting))
        inside = dict(zip(wanted.components, self.read(jets, placed, nodes, wanted), strict=True))
        values = self.evaluated(sample, monitors, placed.inside, inside, self.space.count * len(nodes.weights))
        values = np.where(np.isfinite(values), values, 0.0).reshape(
            -1, len(times), self.space.count, len(nodes.weights)
        )
        return (values * nodes.weights @ nodes.table((0,))[0]).transpose(1, 2, 0, 3)

    def sample(self, states: np.ndarray, inputs: Inputs) -> Sample:
        """It holds the scalars and the inputs. The fields are read by `read`."""
        return Sample(self.space, self.weak.fields, states, inputs, _NOTHING)

    def read(self, states: np.ndarray, placed: Placement, nodes: ReferencePoints, wanted: Selection) -> np.ndarray:
        """(components, *batch, points)."""
        batch, count = states.shape[1:-1], len(wanted.orders)
        own = states[..., : self.distributed].reshape(len(states), -1, *self.shape)[wanted.rates, :, :, wanted.fields]
        values = own.reshape(count, own.shape[1] * own.shape[2], self.space.modes) @ nodes.table(wanted.orders).mT
        points = (self.space.count, len(nodes.shares))
        values = values.reshape(count, own.shape[1] // batch[-1], batch[-1], *points)
        values *= placed.stretch[wanted.orders, None]
        return values.reshape(count, *batch, points[0] * points[1])

    def _tested(
        self, values: np.ndarray, placed: Placement, nodes: ReferencePoints, orders: tuple[int, ...]
    ) -> np.ndarray:
        """From (tests, *batch, points) to the (tests, *batch, elements, modes) sums against the modes' derivatives."""
        tables = nodes.table(orders) * nodes.weights[:, None]
        found = (values.reshape(len(orders), -1, len(nodes.shares)) @ tables).reshape(
            len(orders), -1, values.shape[-2], self.space.count, self.space.modes
        )
        found *= placed.stretch[orders, None] * (placed.sizes if nodes is self.space.nodes else 1.0)
        return found.reshape(len(orders), -1)

    def evaluated(self, sample: Sample, integrand: Integrand, site: Values, jets: Jets, count: int) -> np.ndarray:
        """(expressions, *batch, points)."""
        stacked = np.empty((len(integrand), *sample.batch, count))
        results = integrand.program(sample.bound(integrand, site, jets), sample.inputs.functions)
        for index, result in enumerate(results):
            stacked[index] = result
        return stacked

    def residual(self, times: np.ndarray, states: np.ndarray, inputs: Inputs) -> np.ndarray:
        terms, space, placed, sample = self.terms, self.space, self.placed(times), self.sample(states, inputs)
        batch, count = sample.batch, space.count * len(space.nodes.shares)
        inside = dict(zip(terms.inside.components, self.read(states, placed, space.nodes, terms.inside), strict=True))
        values = self.evaluated(sample, terms.volume, placed.inside, inside, count)
        total = terms.volume_tests.rows @ self._tested(values, placed, space.nodes, terms.volume_tests.orders)
        ends, defects = self.defects_at(times, states, sample)
        if terms.defects:
            parts = self.face_coefficients(sample, placed, ends) * defects[terms.term_defects]
            parts = (terms.to_tests @ parts.reshape(len(parts), -1)).reshape(-1, *parts.shape[1:])
            total += terms.face_tests.rows @ self._tested(parts, placed, space.ends, terms.face_tests.orders)
        total = total.reshape(self.weak.fields, -1, space.count, space.modes).transpose(1, 2, 0, 3)
        result = np.empty((*batch, self.size))
        np.multiply(total, self.active, out=result.reshape(-1, self.size)[:, : self.distributed].reshape(total.shape))
        for index, (integrand, each) in enumerate(zip(terms.lumped, self.weak.structure.lumped, strict=True)):
            within, weights = self.rule_weights(index, placed)
            site, jets = (placed.inside, inside) if within else (placed.ends, ends)
            values = self.evaluated(sample, integrand, site, jets, weights.shape[-1])[0]
            result[..., self.distributed + index] = np.vecdot(np.where(weights != 0, values, 0.0), weights)
            if each.own is not None:
                result[..., self.distributed + index] -= states[0, ..., self.distributed + each.own]
        for mean, scalar, coupling in self.gauges:
            result[..., mean] += coupling * (states[0, ..., mean] - states[0, ..., scalar])
        return result

    def rule_weights(self, index: int, placed: Placement) -> tuple[bool, np.ndarray]:
        """A scalar's entry of `rules`, with the elements' sizes in the weights."""
        within, weights = self.rules[index]
        return within, weights * (placed.sizes * self.space.nodes.weights).reshape(
            -1, len(weights)
        ) if within else weights

    def defects_at(self, times: np.ndarray, states: np.ndarray, sample: Sample) -> tuple[Jets, np.ndarray]:
        """The jets at the traces, and the (defects, *batch, traces) differences of the numerical traces from them."""
        terms, joints = self.terms, self.space.joints
        values = self.read(states, self.placed(times), self.space.ends, terms.at_ends)
        own = values[: len(terms.defects)]
        defects = (own[..., self.opposite] - own) / 2
        at_joints = dict(zip(terms.at_ends.components, values[..., joints], strict=True))
        for conditions in self.conditions:
            defects[: len(terms.met), ..., joints[conditions.rows]] = conditions.defects(sample, at_joints, times)
        return dict(zip(terms.at_ends.components, values, strict=True)), defects

    def face_coefficients(self, sample: Sample, placed: Placement, jets: Jets) -> np.ndarray:
        """(terms, *batch, traces)."""
        face, count = self.terms.face, 2 * self.space.count
        if self.space.mesh.moves:
            return self._averaged(self.evaluated(sample, face, placed.ends, jets, count))
        self._face = self._face or Remembered(face, placed.ends, count, self._averaged)
        return self._face(sample, jets)

    def _averaged(self, values: np.ndarray) -> np.ndarray:
        """A coefficient may be undefined on the boundary itself, as 1/r is on an axis, where it multiplies nothing."""
        values[~np.isfinite(values)] = 0.0
        shared = values[self.terms.shared]
        values[self.terms.shared] = (shared + shared[..., self.opposite]) / 2
        return values
