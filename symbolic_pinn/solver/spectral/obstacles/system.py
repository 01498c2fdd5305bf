"""A Galerkin system with obstacles, which a penalty holds at the Gauss points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy

from symbolic_pinn.ir.complementarity import split
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.adaptivity import Indicators
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.galerkin.integrand import Integrand
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Components, Sample
from symbolic_pinn.solver.spectral.galerkin.system import GalerkinSystem
from symbolic_pinn.solver.spectral.galerkin.tables import BasisTable
from symbolic_pinn.solver.spectral.galerkin.traces import site_of
from symbolic_pinn.solver.spectral.linalg.pencil import Pencil
from symbolic_pinn.solver.spectral.obstacles.penetration import least_gaps
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.solver.spectral.time.initial import InitialValues
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.program import Program

_STEP = 1e-6  # of a parameter's size, in a finite difference
_LIFT = 0.4  # the error that passing an obstacle causes, as a share of the depth


class Obstacle(NamedTuple):
    """`gap` may not be negative, and is of size 1. At -1 it adds `force`, times the stiffness, to `equation`."""

    equation: sympy.Expr
    gap: sympy.Expr
    force: float


def without_obstacles(form: Form) -> tuple[Form, list[Obstacle]]:
    """The form with the equations that hold away from its obstacles, and those."""
    blocks, obstacles = [], list[Obstacle]()
    for block in form.blocks:
        parts = [split(form, expr) if block.kind == "equation" else (expr, []) for expr in block.residuals]
        blocks.append(replace(block, residuals=tuple(free for free, _ in parts)))
        for free, constraints in parts:
            for kind, gap in constraints:
                sign = 1 if kind is sympy.Min else -1
                scaled = sign * gap / rounded(form.scales.size(gap))
                obstacles.append(Obstacle(free, scaled, -sign * form.scales.size(free)))
    return replace(form, blocks=tuple(blocks)), obstacles


class ContactSystem(GalerkinSystem):
    """`free` is the system without the obstacles. The solver raises `stiffness` until they are hardly passed."""

    def __init__(
        self,
        discretiser: Discretiser,
        operator: GalerkinOperator,
        initial: InitialValues | None,
        obstacles: Sequence[Obstacle],
        free: Callable[..., GalerkinSystem],
        stages: type,
    ) -> None:
        super().__init__(discretiser, operator, initial)
        self.free, self._made = free(discretiser, operator, initial), (obstacles, free, stages)
        self.stages = stages
        self.linear = self.constant = False
        self.stiffness = 1.0
        equations, symbols = [line.expr for line in self.weak.structure.equations], self.weak.symbols
        self.gaps = Integrand(symbols, [each.gap for each in obstacles])
        if not all(each.equation in equations for each in obstacles):
            raise Unsupported
        self.rows = [equations.index(each.equation) for each in obstacles]
        volume = Program([operator.form.volume])(operator.site)[0]
        self._weights = np.array([each.force * volume * self.space.inside.weights for each in obstacles])[:, None]
        self._wanted = Components(list(self.gaps.components))
        self._pencil: tuple[ParameterValues | None, Pencil | None] = None, None

    def on(self, operator: GalerkinOperator) -> ContactSystem:
        system = ContactSystem(self.discretiser, operator, self._initial, *self._made)
        system.stiffness = self.stiffness
        return system

    def _values(
        self, integrand: Integrand, times: np.ndarray, jets: np.ndarray, setting: ParameterValues
    ) -> np.ndarray:
        """(expressions, times, points)."""
        operator, inside = self.operator, self.space.inside
        sample = Sample(self.space, self.weak.fields, jets, operator.inputs(times, setting), self._wanted)
        found = sample.evaluate(integrand, operator.site, operator.jets(sample, inside, integrand), inside.size)
        return np.broadcast_to(found, (len(integrand), len(times), inside.size))

    def depths(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        """(obstacles, times, points): how far each is passed."""
        return np.maximum(-self._values(self.gaps, times, jets, setting), 0.0)

    def indicators(
        self,
        times: np.ndarray,
        jets: np.ndarray,
        setting: ParameterValues,
        allowed: np.ndarray,
        power: float,
        response: np.ndarray | None,
    ) -> Indicators:
        """A tip that no point touches would lift the fields all around it, by up to its height."""
        found, operator = super().indicators(times, jets, setting, allowed, power, response), self.operator
        sample = Sample(self.space, self.weak.fields, jets[:, -1:], operator.inputs(times[-1:], setting), self._wanted)
        fields = np.array(self.weak.symbols.distributed)[self.rows]
        units = _LIFT * (self.form.scales.field_scale / (self.discretiser.slack * allowed))[fields, None]

        def gap_at(table: BasisTable) -> np.ndarray:
            site = site_of(self.weak, self.space, table.points, table.elements, None)
            gaps = sample.evaluate(self.gaps, site, operator.jets(sample, table, self.gaps), table.size)[:, 0]
            return np.nan_to_num(gaps * units, nan=np.inf).min(axis=0)

        squares = np.minimum(least_gaps(self.space, gap_at), 0.0) ** 2
        found.pollute(squares * squares.max() / (squares.sum() or 1.0))
        return found

    def forces(self, depths: np.ndarray) -> np.ndarray:
        """The (times, size) part of the residual that is due to the obstacles."""
        result = np.zeros((depths.shape[1], self.operator.size))
        own = result[:, : self.operator.distributed].reshape(-1, *self.operator.shape)
        for row, weighted in zip(self.rows, self.stiffness * self._weights * depths, strict=True):
            own[:, :, row] += self.space.inside.tested(weighted) * self.operator.active[:, row]
        result[:, : self.operator.distributed] = own.reshape(len(own), -1)
        return result

    def residual(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> np.ndarray:
        return self.free.residual(times, jets, setting) + self.forces(self.depths(times, jets, setting))

    def tangent(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues
    ) -> Callable[[np.ndarray], np.ndarray]:
        """With the points of contact held."""
        free, gaps = self.free.tangent(times, jets, setting), self._values(self.gaps, times, jets, setting)
        parameters = setting.parameters
        steps = _STEP * np.maximum(np.abs(parameters), 1e-3 * setting.layout.sizes(parameters))

        def tangent(moved: np.ndarray) -> np.ndarray:
            result = free(moved)
            for entry, step in enumerate(np.diag(steps)):
                shaken = self._values(
                    self.gaps, times, jets + steps[entry] * moved[:, entry], setting.at(parameters + step)
                )
                result[entry] += self.forces((gaps - shaken) * (gaps < 0)) / steps[entry]
            return result

        return tangent

    def stage_solver(
        self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, tableau: Tableau, length: float
    ) -> Any:
        return self.solver(
            self.coupled(times, jets, setting, tableau.powers(length, len(jets) - 1)), times, jets, setting
        )

    def coupled(self, times: np.ndarray, jets: np.ndarray, setting: ParameterValues, powers: np.ndarray) -> Pencil:
        """The free system's Jacobian over all stages at once, since their contacts differ."""
        if self._pencil[0] is not setting or not self.free.constant:
            middle = slice(len(times) // 2, len(times) // 2 + 1)
            self._pencil = setting, self.free.jacobian(times[middle], jets[:, middle], setting)
        pencil, stages = self._pencil[1], len(times)
        assert pencil
        count, width = pencil.pattern.count, pencil.width
        blocks = np.zeros((len(pencil.blocks[0]), stages, width, stages, width))
        for power, own in zip(powers, pencil.blocks, strict=False):
            blocks[: len(own)] += power[:, None, :, None] * own[:, None, :, None, :]
        columns, rows = (np.einsum("kst,kcn->tcsn", powers[: len(b)], b) for b in (pencil.columns, pencil.rows))
        columns = _by_element(columns.reshape(-1, stages, len(pencil.sizes)), count, width)
        rows = rows.transpose(2, 1, 0, 3).reshape(-1, stages, pencil.inner)
        sizes = _by_element(np.tile(pencil.sizes, (stages, 1)), count, width)
        joined = blocks.reshape(-1, stages * width, stages * width)
        return Pencil(pencil.pattern, [joined], columns[None], _by_element(rows, count, width)[None], sizes)

    def solver(self, coupled: Pencil, times: np.ndarray, jets: np.ndarray, setting: ParameterValues) -> CoupledSolver:
        """Newton's linear solver, for the points that are in contact."""
        space, inside, (count, fields, modes) = self.space, self.space.inside, self.operator.shape
        blocks = coupled.blocks[0].copy()
        own = blocks[:count].reshape(count, len(times), fields, modes, len(times), fields, modes)
        weights = -self.stiffness * self._weights * (self.depths(times, jets, setting) > 0)
        slopes, stages = self._values(self.gaps.derivatives, times, jets, setting), np.arange(len(times))
        for (index, component, _), slope in zip(self.gaps.partials, slopes, strict=True):
            factors, row = np.nan_to_num(weights[index] * slope), self.rows[index]
            for bucket in inside.buckets:
                part, owners = (
                    factors[:, bucket.rows].reshape(len(times), -1, bucket.values.shape[1]),
                    inside.owners[bucket.groups],
                )
                some = np.flatnonzero(part.any(axis=(0, 2)))
                tests, trials = (
                    v if len(v) == 1 else v[some]
                    for v in (
                        bucket.values,
                        space.basis_values(bucket.values, inside.owners[bucket.groups], component.orders),
                    )
                )
                added = (tests.mT * part[:, some, None]) @ trials
                own[owners[some], stages[:, None], row, :, stages[:, None], component.field] += added
        pencil = Pencil(coupled.pattern, [blocks], coupled.columns, coupled.rows, coupled.sizes)
        return CoupledSolver(pencil.factorise(0.0), count, fields * modes)


def _by_element(vectors: np.ndarray, count: int, width: int) -> np.ndarray:
    """From (..., stages, size) to one vector: the stages of each element together, and then those of the scalars."""
    *lead, stages, size = vectors.shape
    own = vectors[..., : count * width].reshape(*lead, stages, count, width).swapaxes(-3, -2)
    scalars = vectors[..., count * width :].reshape(*lead, stages * (size - count * width))
    return np.concatenate([own.reshape(*lead, stages * count * width), scalars], axis=-1)


class CoupledSolver:
    """A stage solver from one factorisation over all stages."""

    exact = disposable = True
    cost = 0.0

    def __init__(self, solve: Callable[[np.ndarray], np.ndarray], count: int, width: int) -> None:
        self._solve, self._count, self._width = solve, count, width

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        *lead, stages, size = residual.shape
        found, inner = self._solve(_by_element(residual, self._count, self._width)), self._count * self._width
        own = found[..., : stages * inner].reshape(*lead, self._count, stages, self._width).swapaxes(-3, -2)
        scalars = found[..., stages * inner :].reshape(*lead, stages, size - inner)
        return np.concatenate([own.reshape(*lead, stages, inner), scalars], axis=-1)

    def for_length(self, length: float) -> None:
        return None
