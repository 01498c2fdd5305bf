"""Directional derivatives of the discrete residual along the parameters, by differences over one batch of states."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Inputs

_STEP = 1e-6  # of a parameter's size
_LEAST = 1e-3  # that size is its value, or this share of its typical value
_ENTRIES = 3e5  # points times states in one batch


def parameter_steps(setting: ParameterValues) -> np.ndarray:
    """The step of each parameter in a difference."""
    sizes, scalars = setting.layout.sizes(setting.parameters), len(setting.layout.names)
    sizes[:scalars] = np.maximum(np.abs(setting.parameters), _LEAST * sizes)[:scalars]
    return _STEP * sizes


def tangent_of(
    operator: GalerkinOperator, times: np.ndarray, states: np.ndarray, setting: ParameterValues
) -> Callable[[np.ndarray], np.ndarray]:
    """From the (orders + 1, parameters, times, size) sensitivities of the states to those of the residual."""
    layout, inputs, steps = setting.layout, operator.inputs(times, setting), parameter_steps(setting)
    base = operator.residual(times, states, inputs)
    count = max(1, int(_ENTRIES / (len(times) * operator.space.inside.size)))
    batches = [np.arange(start, min(start + count, layout.size)) for start in range(0, layout.size, count)]
    shaken = [_shaken(inputs, setting, batch, steps) for batch in batches]

    def tangent(moved: np.ndarray) -> np.ndarray:
        parts = (
            operator.residual(times, states[:, None] + moved[:, batch] * steps[batch, None, None], each)
            for batch, each in zip(batches, shaken, strict=True)
        )
        return (np.concatenate(list(parts)) - base) / steps[:, None, None]

    return tangent


def _shaken(inputs: Inputs, setting: ParameterValues, batch: np.ndarray, steps: np.ndarray) -> Inputs:
    """Inputs over a batch whose member i has the parameter `batch[i]` raised by its step."""
    values, functions = dict(inputs.values), list(inputs.functions)
    for index, symbol in enumerate(setting.scalars):
        if index in batch:
            values[symbol] = (values[symbol] + steps[index] * (batch == index))[:, None, None]
    for index, where in setting.layout.slices.items():
        if len(members := np.flatnonzero((batch >= where.start) & (batch < where.stop))):
            functions[index] = partial(_shaken_function, setting, index, len(batch), members, batch[members], steps)
    return Inputs(values, functions, None)


def _shaken_function(
    setting: ParameterValues,
    index: int,
    count: int,
    members: np.ndarray,
    entries: np.ndarray,
    steps: np.ndarray,
    orders: Sequence[int],
    *arguments: np.ndarray,
) -> np.ndarray:
    arrays = np.broadcast_arrays(*(np.reshape(each, (1,) * (3 - np.ndim(each)) + np.shape(each)) for each in arguments))
    where, jacobian = setting.layout.function_jacobian(index, setting.parameters, orders, *(each[0] for each in arrays))
    values = np.repeat(setting.functions[index](orders, *arrays), count // len(arrays[0]), axis=0)
    values[members] += (jacobian[:, entries - where.start] * steps[entries]).T.reshape(-1, *values.shape[1:])
    return values
