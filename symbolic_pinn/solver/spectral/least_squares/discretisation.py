"""What all steps of one solve share: the statement, the sampler, the budget, and the stages built so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.least_squares import rows
from symbolic_pinn.solver.spectral.least_squares.assembly import Assembly
from symbolic_pinn.solver.spectral.least_squares.design import Design
from symbolic_pinn.solver.spectral.least_squares.statement import Statement
from symbolic_pinn.solver.spectral.space.basis import Basis, basis_of
from symbolic_pinn.solver.spectral.space.collocation import Collocator
from symbolic_pinn.solver.spectral.space.fields import Elements, Slab, SpectralFields
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Place

_CALL = 2e7  # the operations that the overhead of a factorisation is worth, and a twentieth of that for each element
_MOST_ENTRIES = 2.5e8  # of one factorisation, which keeps a solve under 2 GB
_KEPT_ENTRIES = 8e6  # of the stages kept for reuse


class Stage:
    """The system on some elements, with the points inside them at which fields are measured."""

    def __init__(self, disc: Discretisation, elements: Elements, basis: Basis, loads: list[float], prior: bool) -> None:
        statement = disc.statement
        inside = disc.sampler.on(elements, basis, Place())
        self.elements, self.basis, self.inside = (
            elements,
            basis,
            inside.take(np.argsort(inside.elements, kind="stable")),
        )
        blocks = rows.blocks(statement, disc.sampler, elements, basis, loads)
        blocks += rows.reading_blocks(statement, disc.sampler, elements)
        self.system = Assembly(statement, elements, basis, blocks + [rows.prior_block(statement, self.inside)] * prior)
        self.design = Design(elements, basis, self.inside.points, self.inside.elements)
        self.volumes = np.bincount(self.inside.elements, self.inside.weights, len(elements))
        self.importance = disc.importance(elements)
        self.work = self.system.plan.work() + _CALL * (1 + len(elements) / 20)
        self.entries = self.system.rows * (20 + min(basis.size, 200))

    def values(self, weights: np.ndarray) -> np.ndarray:
        """(fields, points)."""
        return np.array([self.design.values((0,) * self.basis.dimension, own) for own in weights.transpose(1, 0, 2)])

    def norm(self, weights: np.ndarray, scales: np.ndarray) -> float:
        """The size of a change, on the same footing as a score of misfits."""
        squares = ((self.values(weights) / scales[self.inside.elements].T) ** 2).sum(axis=0) * self.inside.weights
        return math.sqrt(np.bincount(self.inside.elements, squares) / self.volumes @ self.importance**2)


class Discretisation:
    def __init__(self, statement: Statement, budget: Budget) -> None:
        self.statement, self.model, self.scales = statement, statement.model, statement.model.scales
        self.budget, self.request = budget, budget.request
        self.sampler, self.breakpoints = Collocator(self.model), Breakpoints(self.model)
        self.outgrown, self.raising = False, True
        self.gram = 2  # how many more times normal equations may fail before QR takes over
        self.raised: tuple[Basis, Basis, float] | None = None  # the last rise in degree, and the score before it
        self.expected = 0.3 * self.first_scales
        self._stages: dict[tuple[object, ...], Stage] = {}
        self._kept = 0.0

    @property
    def exhausted(self) -> bool:
        return self.budget.exhausted

    def note(self, slabs: Callable[[], Sequence[Slab]], setting: ParameterValues) -> None:
        self.budget.note(lambda: SpectralFields(self.model, slabs()), setting)

    def stage(self, slab: Slab, setting: ParameterValues, prior: bool = False) -> Stage:
        loads = self.breakpoints.loads(setting)
        if (key := (slab.elements, slab.basis, *loads, prior)) not in self._stages:
            stage = Stage(self, slab.elements, slab.basis, loads, prior)
            self._kept += stage.entries + 2e4
            if self._kept > _KEPT_ENTRIES:
                self._stages, self._kept = {}, stage.entries
            self._stages[key] = stage
        return self._stages[key]

    def affordable(self, elements: Elements, basis: Basis) -> bool:
        """Whether the check with richer features, which follows every solve, would fit in memory."""
        richer, count = basis.richer(), len(elements)
        width, dimension = richer.size * len(self.model.fields), richer.dimension
        # The factors hold a triangle and a coupling for each element, and the fronts grow with the faces' size.
        face = width * self.statement.orders.mean() / np.mean(richer.degrees) * (1.2 + dimension / 10)
        fronts = (
            0.0 if count == 1 else 20 * (face * count ** (1 - 1 / max(dimension - bool(self.statement.march), 1))) ** 2
        )
        stored = 3 * width**2 * dimension if dimension > 3 else 6 * min(richer.size, 140) ** 2
        fits = count * (width**2 + 2 * dimension * face * width + stored) + fronts < _MOST_ENTRIES and count < 4000
        self.outgrown |= not fits
        return fits

    def importance(self, elements: Elements) -> np.ndarray:
        """The share of an element's residual in the error. Errors travel, so it falls slower than its L2 share."""
        model, mesh = self.model, elements.mesh
        power = {1: 0.2, 2: 0.4}.get(len(model.low), 0.5)
        lows, highs = mesh.lows.copy(), mesh.highs.copy()
        if self.statement.march and len(model.low) > 1:  # errors pile up from slab to slab, since the last break
            axis, sign = self.statement.march
            marks = np.sort(np.append(self.breakpoints.latest[axis], [model.low[axis], model.high[axis]]))
            after = np.searchsorted(marks, (lows[:, axis] + highs[:, axis]) / 2)
            (lows if sign > 0 else highs)[:, axis] = marks[after - (sign > 0)]
        shares = (highs - lows) / (model.high - model.low)
        for axis, (positions, ranks) in enumerate(self._crowding):
            crowd = np.interp(highs[:, axis], positions, ranks) - np.interp(lows[:, axis], positions, ranks)
            shares[:, axis] = np.maximum(shares[:, axis], crowd)
        return (shares.prod(axis=1) ** power)[elements.cell]

    @cached_property
    def _crowding(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """How readings are spread along each axis. A fit needs accuracy where they are, however small that part is."""
        model, found = self.model, []
        for axis in range(len(model.coordinates) * bool(model.observations)):
            seen = np.concatenate([each.points[:: 1 + len(each.points) // 1000, axis] for each in model.observations])
            inner = np.unique(np.quantile(seen, [0.05, 0.25, 0.5, 0.75, 0.95], method="nearest"))
            positions = np.unique([model.low[axis], *inner, model.high[axis]])
            found.append((positions, np.linspace(0, 1, len(positions))))
        return found

    @cached_property
    def first_scales(self) -> np.ndarray:
        return np.append(self.scales.field_scale, self._added_scales)

    @cached_property
    def least_scales(self) -> np.ndarray:
        """An added field may be zero through cancellation, so it is judged against the size of what it stands for."""
        return np.append(np.zeros(len(self.model.fields)), 0.1 * self._added_scales)

    @cached_property
    def _added_scales(self) -> np.ndarray:
        sizes = []
        for expr, place in self.statement.added:
            measure = 1.0 if place is None else places.spatial_rule(self.model, place, 2).weights.sum()
            sizes.append(measure * self.scales.size(expr, place))
        return np.array(sizes)

    def first_basis(self, tol: float) -> Basis:
        digits, dimension = -math.log10(tol), self.statement.dimension
        degree = {1: 10 + digits, 2: 5 + digits, 3: 3.6 + 0.7 * digits}.get(dimension, 3)
        extra = np.maximum(self.statement.orders.max(axis=0) - 2, 0)
        return basis_of(tuple((min(max(round(degree), 3), 20) + extra).tolist()))

    def first_mesh(self, low: np.ndarray, high: np.ndarray, breaks: list[np.ndarray]) -> Mesh:
        return self.sampler.first_mesh(low, high, breaks, self.breakpoints.features.without(self.model.time).cut)
