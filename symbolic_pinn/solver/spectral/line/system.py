"""A line of elements as a semi-discrete system: it is cut where a step needs that, and moves and merges after one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem, Transfer
from symbolic_pinn.solver.spectral.line import jumps, motion
from symbolic_pinn.solver.spectral.line.adaptivity import LineIndicators, merged_edges, weights_of
from symbolic_pinn.solver.spectral.line.bands import monitors_of
from symbolic_pinn.solver.spectral.line.comparison import gaps_between
from symbolic_pinn.solver.spectral.line.discretiser import LineDiscretiser
from symbolic_pinn.solver.spectral.line.fields import LineFields
from symbolic_pinn.solver.spectral.line.jacobian import LineJacobian
from symbolic_pinn.solver.spectral.line.mesh import LineMesh
from symbolic_pinn.solver.spectral.line.norms import LineNorms, Weighed
from symbolic_pinn.solver.spectral.line.operator import LineOperator
from symbolic_pinn.solver.spectral.time.system import Gaps, Step

_CROWDED = 20  # elements, above which a mesh at rest merges them
_PILED = 1.3  # the factor by which they must pile up after that has failed
_SHOCK_RATIO = 0.45  # of the check's error to this one's, where both are the root of a width


class LineSystem(GalerkinSystem):
    discretiser: LineDiscretiser
    operator: LineOperator
    space: Any

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.constant = self.constant and not self.space.mesh.moves
        self.hold = 1.0 if self.space.mesh.moves else self.hold
        self.least_ratio = _SHOCK_RATIO if self.operator.width and not self.forgets else 0.0
        self._crowded = _CROWDED
        self._norms: LineNorms | None = None  # of the present attempt
        self._judged: tuple[np.ndarray, Weighed] | None = None

    @cached_property
    def jacobian(self) -> LineJacobian:
        return LineJacobian(self.operator)

    @property
    def points(self) -> int:
        return self.space.count * (len(self.space.nodes.shares) + 2)

    def _remeshed(self, operator: LineOperator, roams: bool = False) -> LineSystem:
        """With `roams`, the mesh is no longer a refinement of the first, so other runs must find their own."""
        system = LineSystem(self.discretiser, operator, self._initial)
        system._origin, system._crowded = self._origin or (self if roams else None), self._crowded
        return system

    def restarted(self, target: float) -> Any:
        start: Any = self._origin or self
        operator, mobile = self.discretiser.resolving(start.operator), self.discretiser.mobile
        width = jumps.width_for(self.weak, target, mobile)
        if width != operator.width:
            operator = self.discretiser.on(operator.frame, operator.space.mesh, operator.space.degree, width)
        return start if operator is start.operator else self.on(operator)

    @cached_property
    def _enriched(self) -> Any:
        system = self.on(self.discretiser.enriched((self._origin or self).operator))
        system._origin = system if self._origin or self.weak.viscous else None
        return system

    def transfer_from(self, other: Any) -> Transfer:
        return self._transfer(other, other.space.mesh)

    def _transfer(self, other: LineSystem, mesh: LineMesh) -> Transfer:
        """From another system's vectors, whose elements are now those of `mesh`."""
        carry, old = self.space.mesh.transfer(self.space.degree, mesh, other.space.degree), other.operator

        def transfer(y: np.ndarray) -> np.ndarray:
            own = (carry(old.by_element(y)) * self.operator.active).reshape(*y.shape[:-1], -1)
            return np.concatenate([own, y[..., old.distributed :]], axis=-1)

        return transfer

    def graded(self, time: float, state: np.ndarray, setting: ParameterValues) -> tuple[LineSystem, Transfer] | None:
        cuts = jumps.graded_cuts(self.operator, jumps.jumps_in(self.operator, time, state, setting))
        if not cuts or not (operator := self.discretiser.cut(self.operator, cuts)):
            return None
        return (system := self._remeshed(operator, roams=True)), system.transfer_from(self)

    def mollified(self, time: float, state: np.ndarray, setting: ParameterValues) -> np.ndarray:
        if found := jumps.jumps_in(self.operator, time, state, setting):
            return np.vstack([state[0] + jumps.layers(self.operator, found), state[1:]])
        return state

    def longest(self, sign: float) -> float:
        mesh = self.space.mesh
        return min(super().longest(sign), motion.longest_step(mesh, sign) if mesh.moves else math.inf)

    def emphasis(
        self, times: tuple[float, float], state: np.ndarray, setting: ParameterValues, scales: np.ndarray
    ) -> np.ndarray | float:
        super().emphasis(times, state, setting, scales)
        self._norms = LineNorms(self.operator, self._tails, bool(self._origin) or self.weak.viscous)
        return self._norms.in_iteration(state[0])

    def pointwise_error(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, top: np.ndarray
    ) -> float:
        assert self._norms
        return self._norms.in_time(times, jets, setting, allowed[self.weak.symbols.distributed], top)

    def refined(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, adapt: bool
    ) -> tuple[float, tuple[LineSystem, Transfer] | None]:
        assert self._norms
        step = self._norms.in_space(times, jets, setting, allowed[self.weak.symbols.distributed])
        found = LineIndicators(step.scaled[[len(times) // 2, -1]], step.defects, weights_of(step.shares, step.floors))
        adapt, self._norms = adapt or self._origin is not None, None
        cuts = found.cuts(self.space.mesh, self.discretiser.knots) if found.total > 1 and adapt else []
        if cuts and (finer := self.discretiser.cut(self.operator, cuts)):
            self.operator.forget()
            return found.total, (system := self._remeshed(finer), system.transfer_from(self))
        self._judged = (times, step) if adapt else None
        return found.total, None

    def following(self, time: float) -> tuple[LineSystem, Transfer] | None:
        judged, self._judged, discretiser, operator = self._judged, None, self.discretiser, self.operator
        if judged is None or self.weak.symbols.channels:  # the past lives on the same mesh, and is read again
            return None
        (times, (scaled, _, shares, floors)), old = judged, self.space.mesh
        mesh, edges = old, old.edges
        if discretiser.mobile:
            evolving = np.flatnonzero([*self.weak.rates, *[1] * len(monitors_of(self.weak))])
            weights, span = weights_of(shares, floors)[:, evolving], self.form.scales.lengths[self.form.time].item()
            mesh = motion.following(old, times, scaled[:, :, evolving], weights, time, span)
        # Linear waves fill the domain sooner or later, and a mesh that stays keeps its factors.
        wasteful = len(mesh) > self._crowded and (self.forgets or self._origin or not self.linear)
        if mesh is not old or wasteful:
            states = scaled[-1:] if mesh.moves else scaled[[0, -1]]
            edges = merged_edges(mesh, shares, states, floors, discretiser.longest(operator))
            self._crowded = self._crowded if len(edges) < 0.9 * len(mesh) else max(_CROWDED, int(_PILED * len(edges)))
        if mesh is old and len(edges) == len(old.edges):
            return None
        operator.forget()
        moved = discretiser.on(operator.frame, mesh.with_edges(edges), self.space.degree, operator.width)
        system = self._remeshed(discretiser.resolving(moved), roams=True)
        return system, system._transfer(self, mesh)

    def gaps_from(self, other: Any) -> Gaps:
        own, theirs = self.space.mesh, other.space.mesh
        if not (own.moves or theirs.moves) and np.array_equal(own.edges, theirs.edges):
            return super().gaps_from(other)
        return partial(gaps_between, self.operator, other.operator)

    def dense_output(self, steps: Sequence[Step], setting: ParameterValues, axis: int) -> LineFields:
        fields, paths, values, moved = len(setting.model.fields), [], [], []
        systems: list[Any] = [step.system for step in steps]
        for step, system in zip(steps, systems, strict=True):
            own = system.space.mesh.paths.copy()
            own[1:] *= math.isfinite(step.error)  # past the last step that was solved, the mesh rests
            paths.append(np.stack([own[:, :-1], np.diff(own)]).transpose(2, 0, 1))
            values.append(system.coefficients(step.modes)[:, :, :fields].transpose(1, 2, 0, 3))
            if step.sensitivities is not None:
                moved.append(system.coefficients(step.sensitivities)[:, :, :, :fields].transpose(2, 3, 1, 4, 0))
        table = np.concatenate(values)
        return LineFields(
            setting.model,
            np.array([steps[0].start, *(step.end for step in steps)]),
            np.cumsum([0, *map(len, paths)]),
            np.concatenate(paths),
            np.concatenate([system.space.elements.region for system in systems]).astype(np.int64),
            table,
            np.concatenate(moved) if moved else np.zeros((*table.shape, 0)),
            self.partition.folding,
        )
