"""States from values at points: the L2 projection of the initial conditions, and of the state after an impulse."""

from __future__ import annotations

import numpy as np
import sympy

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.jacobian import Jacobian
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.tables import BasisTable
from symbolic_pinn.solver.spectral.galerkin.tangent import tangent_of
from symbolic_pinn.solver.spectral.galerkin.traces import full_points
from symbolic_pinn.solver.spectral.space.collocation import CollocationPoints
from symbolic_pinn.solver.spectral.time.initial import InitialValues, PointState
from symbolic_pinn.solver.spectral.time.system import State
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.algebra import choose
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.model import Place

_MOST_STEPS = 20
_SETTLED = 1e-10


def initial_state(
    jacobian: Jacobian, initial: InitialValues, time: float, setting: ParameterValues, sensitivities: bool
) -> State:
    operator = jacobian.operator
    weak, inside = operator.weak, _table_for(operator, initial)
    points, regions = full_points(weak, inside.points, time), operator.space.elements.region[inside.elements]
    state = _projected(
        operator, initial.at(points, regions, weak.order + weak.symbols.channels, setting, sensitivities), inside
    )
    times, values = np.array([time]), state.values[:, None]
    for index, each in enumerate(weak.structure.lumped, operator.distributed):
        if each.own is not None:
            values[0, 0, index] += operator.residual(times, values, operator.inputs(times, setting))[0, index]
    given = {jet.field for jet in initial.kernel.jets}
    open_ = [
        field
        for field, own in enumerate(weak.symbols.distributed)
        if own not in given and field not in weak.structure.multipliers
    ]
    if any(weak.rates[field] for field in open_):
        _constrain(jacobian, times, state, setting, open_)
    rows, moved = weak.order + 1, state.sensitivities
    return State(state.values[:rows], None if moved is None else moved[:rows])


def kicked_state(
    operator: GalerkinOperator,
    initial: InitialValues,
    time: float,
    state: State,
    loads: list[int],
    setting: ParameterValues,
    sign: float,
) -> State:
    inside = operator.space.inside
    points, regions = full_points(operator.weak, inside.points, time), operator.space.elements.region[inside.elements]
    before = (
        _at_points(operator, state.values),
        None if state.sensitivities is None else _at_points(operator, state.sensitivities),
    )
    after = _projected(operator, initial.kicked(points, regions, before, loads, setting, sign))
    auxiliary = slice(operator.distributed + len(operator.weak.symbols.lumped), None)
    after.values[:, auxiliary] = state.values[:, auxiliary]
    return after


def _table_for(operator: GalerkinOperator, initial: InitialValues) -> BasisTable:
    """The space's own points, or a rule that is broken where an initial value jumps across the elements."""
    space, form = operator.space, operator.form
    tests = [node for expr in initial.kernel.exprs for node in facts(expr).switches]
    tests += [block.place.where for block in initial.conditions]
    axes = {form.coordinates[axis].symbol for axis in form.space}
    if all(len(test.free_symbols & axes) < 2 for test in tests):
        return space.inside
    mesh = space.elements.mesh
    boxes, place = np.stack([mesh.lows, mesh.highs], axis=1), Place(initial.conditions[0].place.pinned)
    choices = [choose([(sympy.S.One, test), (sympy.S.Zero, sympy.true)]) for test in tests[-len(initial.conditions) :]]
    rule = places.rule_on_cells(form, place, space.basis.order(0) + 2, list(boxes), [*initial.kernel.exprs, *choices])
    points = rule.points[:, form.space]
    owners = space.elements.find(points, places.region_of(form, rule.points))
    return space.table(CollocationPoints(points, owners, rule.weights, np.zeros_like(points), owners))


def _at_points(operator: GalerkinOperator, y: np.ndarray) -> np.ndarray:
    """From (..., size) to (..., fields, points)."""
    symbols, inside = operator.weak.symbols, operator.space.inside
    own = y[..., : operator.distributed].reshape(-1, *operator.shape).swapaxes(1, 2)
    values = np.empty((*y.shape[:-1], len(operator.form.fields), inside.size))
    values[..., symbols.distributed, :] = inside.values(own.reshape(-1, *own.shape[2:])).reshape(
        *y.shape[:-1], -1, inside.size
    )
    values[..., symbols.lumped, :] = y[..., operator.distributed : operator.distributed + len(symbols.lumped), None]
    return values


def _projected(operator: GalerkinOperator, found: PointState, table: BasisTable | None = None) -> State:
    values, moved = found
    return State(project(operator, values, table), None if moved is None else project(operator, moved, table))


def project(operator: GalerkinOperator, values: np.ndarray, table: BasisTable | None = None) -> np.ndarray:
    """From (..., fields, points) values at a table's points, by default the space's own, to (..., size)."""
    symbols, space, lead = operator.weak.symbols, operator.space, values.shape[:-2]
    table = table or space.inside
    own = values[..., symbols.distributed, :].reshape(-1, table.size)
    level = np.take_along_axis(own, abs(own).argmin(axis=1)[:, None], 1)  # a constant is kept exactly, and so is a tail
    tested = table.tested((own - level) * table.weights) / space.volumes[:, None]
    # The highest modes of a cut element are orthogonal only roughly, and would pick up the others.
    if operator.weak.dimension > 1 and space.elements.cut.any():
        tested += table.tested((own - level - table.values(tested)) * table.weights) / space.volumes[:, None]
    tested[..., 0] += level
    y = np.zeros((*lead, operator.size))
    y[..., : operator.distributed] = (
        tested.reshape(*lead, -1, space.count, space.modes).swapaxes(-3, -2) * operator.active
    ).reshape(*lead, -1)
    y[..., operator.distributed : operator.distributed + len(symbols.lumped)] = values[..., symbols.lumped, 0]
    return y


def _constrain(
    jacobian: Jacobian, times: np.ndarray, state: State, setting: ParameterValues, fields: list[int]
) -> None:
    """Solves the fields' own equations for them, in place: they need no initial value, yet their rates appear."""
    operator, values = jacobian.operator, state.values[:, None]
    free = np.zeros(operator.size, dtype=bool)
    free[: operator.distributed].reshape(operator.shape)[:, fields] = True
    for _ in range(_MOST_STEPS):
        solve = jacobian(times, values, setting).restricted(free).factorise(0.0)
        step = solve(operator.residual(times, values, operator.inputs(times, setting)) * free)
        values[0] -= step
        if operator.weak.linear or not np.abs(step / jacobian.sizes).max() > _SETTLED:
            break
    if state.sensitivities is not None:
        state.sensitivities[0] -= solve(
            tangent_of(operator, times, values, setting)(state.sensitivities[:, :, None]) * free
        )[:, 0]
