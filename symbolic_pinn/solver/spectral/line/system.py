"""A line of elements as a semi-discrete system: it is cut where a step needs that, and moves and merges after one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem, Transfer
from symbolic_pinn.solver.spectral.line import jumps, motion
from symbolic_pinn.solver.spectral.line.adaptivity import (
    LineIndicators,
    merged_edges,
    tail_emphasis,
    weights_of,
)
from symbolic_pinn.solver.spectral.line.bands import monitors_of
from symbolic_pinn.solver.spectral.line.discretiser import LineDiscretiser
from symbolic_pinn.solver.spectral.line.fields import LineFields
from symbolic_pinn.solver.spectral.line.jacobian import LineJacobian
from symbolic_pinn.solver.spectral.line.mesh import LineMesh, modes_at
from symbolic_pinn.solver.spectral.line.operator import LineOperator
from symbolic_pinn.solver.spectral.space.basis import gauss
from symbolic_pinn.solver.spectral.time.radau import radau
from symbolic_pinn.solver.spectral.time.system import Gaps, Step

_POINTWISE = 0.02  # of its scale: a nonlinear field's error in any one element, however small that is
_CARRIED, _LEAST_CARRIED = 4.0, 1e-4  # the same without diffusion, as a multiple of the allowed error; and its least
_CROWDED, _PILED = (
    20,
    1.3,
)  # a mesh at rest merges above so many elements, and again when they have grown by this factor
_MONITORED = 0.2  # a monitor's error over the cube root of the target, since quadrature has three times the degree
_SWEPT = 0.05  # a monitor's highest mode in time: a band passes only a few of its widths in a step
_MASS = 4.0  # makes the mass that the stage equations may miss a small part of what the width's shock holds
_FEEDS = 1.0  # the same for the errors of smooth parts, which run into the shock
_TOP = 0.3  # a step's error, as a share of its highest mode in time
_FINEST = 0.3  # times the width and the degree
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
        self._monitors = np.zeros(0)  # at the stages of the last attempt
        self._judged: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray] | None = None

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
        operator, width = (
            self.discretiser.resolving(start.operator),
            jumps.width_for(self.weak, target, self.discretiser.mobile),
        )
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
            own = (carry(other._distributed(y)) * self.operator.active).reshape(*y.shape[:-1], -1)
            return np.concatenate([own, y[..., old.distributed :]], axis=-1)

        return transfer

    def _distributed(self, y: np.ndarray) -> np.ndarray:
        return y[..., : self.operator.distributed].reshape(*y.shape[:-1], *self.operator.shape)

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
        if not (self._tails or self.weak.viscous):
            return 1.0
        found = self._emphasis(state[0])[..., None].repeat(self.space.modes, axis=2)
        if self.weak.viscous:  # any mass that is lost moves a shock, whose error is the root of that
            widths = self.space.volumes.sum() / self.operator.width
            found[..., 0] = np.maximum(found[..., 0], _MASS * math.sqrt(widths) * self.space.shares[:, None] ** 0.7)
        return np.append(found, np.ones(len(self.weak.lumped)))

    def _emphasis(self, y: np.ndarray) -> np.ndarray:
        """(elements, fields)."""
        found = np.ones(self.operator.shape[:2])
        if tails := self._tails:
            found[:, tails.fields] = tail_emphasis(self.space.mesh, self._distributed(y)[:, tails.fields], tails)
        return found

    def pointwise_error(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, top: np.ndarray
    ) -> float:
        errors, allowed, y = [0.0], allowed[self.weak.symbols.distributed], jets[0, len(times) // 2]
        if len(monitors_of(self.weak)):
            self._monitors = self.operator.monitored(times, jets, setting)
            highest = np.tensordot(radau(len(times)).stages_to_modes[-2], self._monitors, 1)
            errors.append(np.linalg.norm(highest, axis=2).max() / _SWEPT)
        if not self.forgets and (self._origin or self.weak.viscous):
            errors.append((np.linalg.norm(self._distributed(top), axis=2) / self._pointwise(y, allowed)).max())
        if self._tails:
            squares = (self._distributed(_TOP * top) ** 2).sum(axis=2) * self._emphasis(y) ** 2
            errors.append((np.sqrt(self.space.shares @ squares) / allowed).max())
        return float(max(errors))

    def _pointwise(self, y: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The error that each field may have in one element. What a wave carries along must be resolved throughout."""
        scales = self.form.scales.field_scale[self.weak.symbols.distributed]
        sizes = np.maximum(scales, np.ptp(self._distributed(y)[..., 0], axis=0) / 2)
        carried = np.inf if self.forgets else np.maximum(_CARRIED * allowed, _LEAST_CARRIED * sizes)
        return np.minimum(_POINTWISE * sizes, carried)

    def refined(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, allowed: np.ndarray, adapt: bool
    ) -> tuple[float, tuple[LineSystem, Transfer] | None]:
        some, operator, mesh = [len(times) // 2, len(times) - 1], self.operator, self.space.mesh
        allowed = allowed[self.weak.symbols.distributed]
        floors = np.zeros(operator.shape[:2])
        if not (self.linear and (self.forgets or not self._origin)):
            floors += (allowed / self._pointwise(jets[0, -1], allowed)).max() ** 2
        scaled, sizes = self._distributed(jets[0]) / allowed[:, None], operator.placed(times).sizes[-1, :, 0]
        # A polynomial's own jumps are carried along too, so nothing much narrower than the width is asked for.
        floors *= np.minimum(sizes / (_FINEST * operator.width * self.space.degree + 1e-300), 1.0)[:, None] ** 2
        shares = self.space.shares * sizes / mesh.sizes
        if self.weak.viscous:
            floors = np.maximum(floors, (_FEEDS * shares[:, None]) ** 2 * sizes.sum() / operator.width)
        if self._tails:
            floors = np.maximum(floors, shares[:, None] * self._emphasis(jets[0, -1]) ** 2)
        defects = self._defects(times, jets, setting) / allowed[:, None] ** 2
        if count := len(monitors_of(self.weak)):  # as further fields, which count in full in every element
            relative = (allowed / self.form.scales.field_scale[self.weak.symbols.distributed]).min()
            monitors = self._monitors / (_MONITORED * min(relative, 0.1) ** (1 / 3))
            scaled, defects = np.concatenate([scaled, monitors], axis=2), np.pad(defects, [(0, 0), (0, count), (0, 0)])
            floors = np.hstack([floors, np.ones((len(mesh), count))])
        weights = weights_of(shares, floors)
        found = LineIndicators(scaled[some], defects, weights)
        adapt = adapt or self._origin is not None
        cuts = found.cuts(mesh, self.discretiser.knots) if found.total > 1 and adapt else []
        if cuts and (finer := self.discretiser.cut(operator, cuts)):
            return found.total, (system := self._remeshed(finer), system.transfer_from(self))
        self._judged = (times, scaled, weights, floors) if adapt else None
        return found.total, None

    def _defects(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        """(elements, fields, 2): the part of an element's mean square that the defects at each end stand for."""
        operator, (count, fields, modes) = self.operator, self.operator.shape
        defects = operator.defects_at(times, jets, operator.sample(jets, operator.inputs(times, setting)))[1]
        squares = (defects**2).reshape(-1, len(times), count, 2)
        lengths, found = operator.placed(times).sizes / modes**2, np.zeros((count, fields, 2))
        for (field, rate, (order,)), square in zip(operator.terms.defects, squares, strict=True):
            if not rate and order <= (not self.weak.viscous):
                found[:, field] += (square * lengths ** (2 * order)).sum(axis=0)
        return found / (len(times) * modes**2)

    def following(self, time: float) -> tuple[LineSystem, Transfer] | None:
        judged, self._judged, operator, old = self._judged, None, self.operator, self.space.mesh
        if judged is None or self.weak.symbols.channels:  # the past lives on the same mesh, and is read again
            return None
        (times, scaled, weights, floors), mesh = judged, old
        if self.discretiser.mobile:
            evolving = np.flatnonzero([*self.weak.rates, *[1] * len(monitors_of(self.weak))])
            span = self.form.scales.lengths[self.form.time]
            mesh = motion.following(old, times, scaled[:, :, evolving], weights[:, evolving], time, span)
        edges = mesh.edges
        # Linear waves fill the domain sooner or later, and a mesh that stays keeps its factors.
        wasteful = len(mesh) > self._crowded and (self.forgets or self._origin or not self.linear)
        if mesh is not old or wasteful:
            shares, states = self.space.shares * mesh.sizes / old.sizes, scaled[-1:] if mesh.moves else scaled[[0, -1]]
            edges = merged_edges(mesh, shares, states, floors, self.discretiser.longest(operator))
            self._crowded = self._crowded if len(edges) < 0.9 * len(mesh) else max(_CROWDED, int(_PILED * len(edges)))
        if mesh is old and len(edges) > len(old):
            return None
        operator.forget()
        operator = self.discretiser.on(operator.frame, mesh.with_edges(edges), self.space.degree, operator.width)
        return (system := self._remeshed(self.discretiser.resolving(operator), roams=True)), system._transfer(
            self, mesh
        )

    def gaps_from(self, other: Any) -> Gaps:
        """Between the edges of both meshes the difference is a polynomial, however far apart their fronts lie."""
        degree, symbols, meshes = self.space.degree, self.weak.symbols, (self.space.mesh, other.space.mesh)
        if not (meshes[0].moves or meshes[1].moves) and np.array_equal(meshes[0].edges, meshes[1].edges):
            return super().gaps_from(other)
        nodes, rule = gauss(degree + 1)

        def gaps(times: np.ndarray, weights: np.ndarray, own: np.ndarray, theirs: np.ndarray) -> Any:
            at = times if meshes[0].moves or meshes[1].moves else times[:1]
            edges = [mesh.edges_at(at) for mesh in meshes]
            order = (both := np.hstack(edges)).argsort(axis=1, kind="stable")
            rows = np.arange(len(at))[:, None]
            union = both[rows, order]
            sizes, difference = np.diff(union), 0.0
            for system, y, marks, sign in zip((self, other), (own, theirs), edges, (1, -1), strict=True):
                owners = (np.cumsum((order < edges[0].shape[1]) == (sign > 0), axis=1)[:, :-1] - 1).clip(
                    0, system.space.count - 1
                )
                offsets = (union[:, :-1] - marks[rows, owners])[..., None] + sizes[..., None] * (nodes + 1) / 2
                table = modes_at(2 * offsets / np.diff(marks)[rows, owners, None] - 1, system.space.degree)
                difference += sign * system._distributed(y)[np.arange(len(times))[:, None], owners] @ table.mT
            measure = (
                sizes[..., None] * rule * (union[:, :-1, None] + sizes[..., None] * (nodes + 1) / 2) ** self.space.power
            )
            parts = np.tensordot(weights, np.vecdot(difference**2, measure[:, :, None]), 1) / measure[0].sum()
            scalars = [
                y[:, s.operator.distributed :][:, : len(symbols.lumped)] for s, y in ((self, own), (other, theirs))
            ]
            squares, places = np.zeros(len(self.form.fields)), np.full((len(self.form.fields), 1), union[0, 0])
            squares[symbols.distributed], squares[symbols.lumped] = (
                parts.sum(axis=0),
                weights @ np.subtract(*scalars) ** 2,
            )
            places[symbols.distributed, 0] = (union[-1, :-1] + sizes[-1] / 2)[parts.argmax(axis=0)]
            return squares, places

        return gaps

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
