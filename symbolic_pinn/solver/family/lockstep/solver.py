"""Predictions and judged fields for many members of a family of plain initial-value ODEs.

A single run spends its time in Python, so that hundreds together cost little more. Members that this cannot finish,
or whose two runs disagree, are left to the ordinary solver.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import sympy

from symbolic_pinn.inference.optimize import ROUGH
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.members import MemberForms
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.solver.family.fields import Member
from symbolic_pinn.solver.family.lockstep.stepping import Paths, Stepper
from symbolic_pinn.solver.family.lockstep.system import Lanes, LockstepSystem
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, given_functions
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.scheme import relative_gaps
from symbolic_pinn.solver.spectral.space.solution import GalerkinFields, Partition, Segment
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.radau import radau
from symbolic_pinn.solver.spectral.time.switching.integrator import switches_of
from symbolic_pinn.symbolic.families.members import Values
from symbolic_pinn.symbolic.model import Observation

Prediction = tuple[np.ndarray, np.ndarray]

FEWEST = 3  # members; fewer are as quick one by one
_STAGES, _MORE_STAGES = 7, 2
_MOST_FIELDS = 12  # beyond this, the dense stage equations cost more than Python's overhead
_ENTRIES = 2**21  # of all stage matrices in one batch
_TARGET, _FINER = 0.3, 10.0  # a step's error as a share of the tolerance, and how much tighter the check's is
_MOST_ATTEMPTS, _DEARER = 1500, 6  # beside three for each stop; a trial may take this many times the dearest so far


class Lockstep:
    def __init__(self, system: LockstepSystem, forms: MemberForms) -> None:
        self.system, self.form, self._forms = system, system.form, forms
        self._given, self._dearest = given_functions(self.form), 0
        time = self.form.coordinates[system.axis].symbol
        self._forced = any(time in expr.free_symbols for expr in system.equations.exprs)
        self._breakpoints: dict[Values, Breakpoints] = {}

    @classmethod
    def of(cls, form: Form, forms: MemberForms) -> Lockstep | None:
        """None unless every member is an ODE from the low end, with no delay, event, or switch that a field sets."""
        own = [axis for axis in range(len(form.coordinates)) if axis not in form.parameters]
        if len(own) > 1 or form.coordinates[own[0]].periodic or len(form.fields) > _MOST_FIELDS or not form.determined:
            return None
        if form.variants or form.regions or form.nonlocal_terms or form.events or form.moving or form.spectrum:
            return None
        equations, start = form.of_kind("equation"), ((own[0], form.low[own[0]]),)
        conditions = form.of_kind("boundary", "initial")
        if any(b.place.where is not sympy.true for b in (*equations, *conditions)) or {
            b.place.pinned for b in conditions
        } != {start}:
            return None
        system = LockstepSystem(form)
        if len(system.equations) != len(form.fields) or not system.explicit:
            return None
        members = map(forms, form.members.representatives())
        switches = (switches_of(OdeSystem(each, each.of_kind("boundary", "initial"))) for each in members)
        rough = any(each.surfaces or any(stretches for _, stretches in each.narrow) for each in switches)
        return None if rough else cls(system, forms)

    def batches(self, count: int) -> list[slice]:
        size = max(FEWEST, _ENTRIES // (self.system.fields * (_STAGES + _MORE_STAGES)) ** 2)
        return [slice(start, start + size) for start in range(0, count, size)]

    def lanes(self, members: Sequence[Values], layout: ParameterVector, unknowns: np.ndarray) -> Lanes:
        """`unknowns` has a vector of `layout` for each member."""
        points = np.zeros((len(members), len(self.form.coordinates)))
        points[:, self.form.parameters] = members
        return Lanes(points, unknowns, ParameterValues(self.form, layout, unknowns[0], self._given))

    def paths(self, lanes: Lanes, tol: float, rough: bool) -> Paths | None:
        stepper = Stepper(self.system, lanes, self._stops(lanes), radau(_STAGES), _TARGET * (ROUGH if rough else tol))
        most = _DEARER * self._dearest if rough and self._dearest else _MOST_ATTEMPTS
        paths = stepper.run(min(most, _MOST_ATTEMPTS) + 3 * stepper.stops)
        if paths and paths.whole.all():
            self._dearest = max(self._dearest, paths.attempts)
        return paths

    def read(self, paths: Paths, lanes: Lanes, observation: Observation, owners: np.ndarray) -> tuple[np.ndarray, ...]:
        """(outputs, rows) values and (outputs, rows, entries) slopes of readings, each in the lane `owners`."""
        system, kernel = self.system, Kernel(self.form, observation.outputs)
        times, orders = observation.points[:, system.axis], {jet.orders[system.axis] for jet in kernel.jets}
        values, moved = ({k: paths.at(owners, times, k, slopes) for k in orders} for slopes in (False, True))
        bound = system.bound(
            kernel, lanes.take(owners), times, [values[j.orders[system.axis]][:, j.field] for j in kernel.jets]
        )
        through = np.zeros((len(times), len(kernel.jets), lanes.unknowns.shape[1]))
        for column, jet in enumerate(kernel.jets):
            through[:, column] = moved[jet.orders[system.axis]][:, jet.field]
        return kernel.values(lanes.setting, bound, len(times)), kernel.total_slopes(lanes.setting, bound, through)

    def judged(self, members: Sequence[Values], lanes: Lanes, tol: float) -> dict[int, tuple[Member, Prediction]]:
        """The members on which two runs agree to the tolerance, by lane, with the finer one's fields and readings."""
        stops, richer = self._stops(lanes), radau(_STAGES + _MORE_STAGES)
        first = Stepper(self.system, lanes, stops, radau(_STAGES), _TARGET * tol)
        most = _MOST_ATTEMPTS + 3 * first.stops
        coarse = first.run(most)
        fine = coarse and Stepper(self.system, lanes, stops, richer, _TARGET * tol / _FINER, wary=True).run(most)
        if not (coarse and fine):
            return {}
        errors = self._errors(coarse, fine, len(members))
        edges = fine.lanes.searchsorted(np.arange(len(members) + 1))
        predictions, found = self._readings(members, fine, lanes), {}
        seen = [not self._forced or self._breakpoints[values].features.complete for values in members]
        for i in np.flatnonzero(coarse.whole & fine.whole & ~fine.leapt & (errors <= tol) & seen).tolist():
            fields = self._fields(members[i], fine, slice(edges[i], edges[i + 1]))
            found[i] = Member(members[i], fields, lanes.unknowns[i], True, errors[i], "converged", {}), predictions[i]
        return found

    def _readings(self, members: Sequence[Values], paths: Paths, lanes: Lanes) -> list[Prediction]:
        """Each member's own, in the order of its observations."""
        own, width = [self.form.members.rows(values) for values in members], lanes.unknowns.shape[1]
        parts = [[(np.empty(0), np.empty((0, width)))] for _ in members]
        for index, observation in enumerate(each for each in self.form.observations if each.role == "reading"):
            if rows := {lane: rows[index] for lane, rows in enumerate(own) if index in rows}:
                counts = [len(each) for each in rows.values()]
                kept, owners = observation.take(np.concatenate(list(rows.values()))), np.repeat(list(rows), counts)
                pieces = (np.split(a, np.cumsum(counts)[:-1], axis=1) for a in self.read(paths, lanes, kept, owners))
                for lane, values, slopes in zip(rows, *pieces, strict=True):
                    parts[lane].append((values.ravel(), slopes.reshape(values.size, width)))
        return [tuple(map(np.concatenate, zip(*each, strict=True))) for each in parts]  # type: ignore[misc]

    def _errors(self, coarse: Paths, fine: Paths, count: int) -> np.ndarray:
        """For each lane, the worst field's L2 gap over its standard deviation. That is the coarser run's error."""
        tableau, lengths = radau(_STAGES + _MORE_STAGES), fine.ends - fine.starts
        times = (fine.ends[:, None] - lengths[:, None] * tableau.nodes).ravel()  # mirrored, to stay before a jump
        lanes, weights = np.repeat(fine.lanes, tableau.stages), np.outer(lengths, tableau.weights).ravel()
        times = np.maximum(times, np.repeat(fine.starts, tableau.stages))

        def means(values: np.ndarray) -> np.ndarray:
            totals = [np.bincount(lanes, weights * column, count) for column in values.T]
            return np.column_stack(totals) / np.bincount(lanes, weights, count)[:, None]

        rich, poor = (paths.at(lanes, times, 0) for paths in (fine, coarse))
        mean = means(rich)
        deviation, gaps = (np.sqrt(means(difference**2)) for difference in (rich - mean[lanes], rich - poor))
        return np.maximum(relative_gaps(gaps, deviation, abs(mean) + 1e-300, self.form.scales).max(axis=1), 1e-15)

    def _fields(self, values: Values, paths: Paths, steps: slice) -> GalerkinFields:
        times, moved = np.append(paths.starts[steps], paths.ends[steps][-1]), paths.sensitivities[steps]
        moved = moved[:, :, None, :, None] if moved.size else None  # type: ignore[assignment]
        segment = Segment(Partition.none(), times, paths.modes[steps][:, :, None, :, None], moved)
        return GalerkinFields(self.form.members.member(values), 0, [segment])

    def _stops(self, lanes: Lanes) -> list[np.ndarray]:
        """For each lane, where its given functions of time jump, bend or peak."""
        if not self._forced:
            return [np.empty(0)] * len(lanes.points)
        stops = []
        for point, unknowns in zip(lanes.points, lanes.unknowns, strict=True):
            values = tuple(point[self.form.parameters].tolist())
            if values not in self._breakpoints:
                self._breakpoints[values] = Breakpoints(self._forms(values))
            own = self._breakpoints[values]
            breaks, knots = own.at(ParameterValues(own.model, lanes.setting.layout, unknowns))
            stops.append(np.concatenate([breaks[0], knots[0]]))
        return stops
