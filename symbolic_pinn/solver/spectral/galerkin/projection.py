"""States from values at points: the L2 projection of the initial conditions, and of the state after an impulse."""

from __future__ import annotations

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.jacobian import Jacobian
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.tangent import tangent_of
from symbolic_pinn.solver.spectral.galerkin.traces import full_points
from symbolic_pinn.solver.spectral.time.initial import InitialValues, PointState
from symbolic_pinn.solver.spectral.time.system import State

_MOST_STEPS = 20
_SETTLED = 1e-10


def initial_state(
    jacobian: Jacobian, initial: InitialValues, time: float, setting: ParameterValues, sensitivities: bool
) -> State:
    operator = jacobian.operator
    weak, inside = operator.weak, operator.space.inside
    points, regions = full_points(weak, inside.points, time), operator.space.elements.region[inside.elements]
    state = _projected(
        operator, initial.at(points, regions, weak.order + weak.symbols.channels, setting, sensitivities)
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
    return State(*(None if each is None else each[: weak.order + 1] for each in state))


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


def _projected(operator: GalerkinOperator, found: PointState) -> State:
    values, moved = found
    return State(project(operator, values), None if moved is None else project(operator, moved))


def project(operator: GalerkinOperator, values: np.ndarray) -> np.ndarray:
    """From (..., fields, points) values at the space's own points to (..., size)."""
    symbols, space, lead = operator.weak.symbols, operator.space, values.shape[:-2]
    own = values[..., symbols.distributed, :].reshape(-1, space.inside.size)
    level = own[:, :1]  # a constant is kept exactly
    tested = space.inside.tested((own - level) * space.inside.weights) / space.volumes[:, None]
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
