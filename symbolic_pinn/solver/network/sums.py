"""The sums over many coordinates that a problem's text holds, such as a squared radius or a basket's price.

In many dimensions the data reach the solution through these, so they are tried as a network's only inputs.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import sympy
import torch

from symbolic_pinn.ir.form import Form
from symbolic_pinn.networks.field import Normalization
from symbolic_pinn.solver.network.ansatz import series
from symbolic_pinn.solver.network.coefficients import MANY_AXES, MOST_INPUTS, evaluated
from symbolic_pinn.symbolic.expr import nodes
from symbolic_pinn.symbolic.expr.program import Program

_MOST_DEGREE = 16
_NODES = 3 * _MOST_DEGREE  # along each axis, at which a term is fitted
_EXACT = 1e-7  # of a sum's spread: a misfit that ends the search for the degree
_DISTINCT = 1e-5  # of a sum's spread: the least part that the others lack, for it to be an input
_TIMES = (0.13, 0.47, 0.89)  # shares of the span, at which a sum that moves is read
_DEVIATIONS = 3.0  # of a sum, that make an input of 1


class GivenSums(NamedTuple):
    """A linear layer on the `series` of this degree. Its outputs are uncorrelated, and span the sums."""

    degree: int
    weight: np.ndarray

    def at_degree(self, frame: Normalization, degree: int) -> np.ndarray:
        """The weights for a shorter or a longer series."""
        weight, shared = np.zeros((len(self.weight), degree * len(frame.centre))), min(degree, self.degree)
        weight[:, _columns(frame, degree)[:, :shared]] = self.weight[:, _columns(frame, self.degree)[:, :shared]]
        return weight


def _written(form: Form) -> list[sympy.Expr]:
    """Of each sum, the terms that are given functions of one coordinate and of time, if half of the axes have one."""
    symbols = {c.symbol for axis, c in enumerate(form.coordinates) if axis != form.time}
    found = []
    for step in Program([expr for block in form.blocks for expr in block.residuals]).steps:
        if step.node.is_Add and 2 * len(step.node.args) >= len(symbols):
            terms = [t for t in step.node.args if len(nodes.facts(t).symbols & symbols) == 1 and not nodes.jets(t)]
            if 2 * len(nodes.facts(total := sympy.Add(*terms)).symbols & symbols) >= len(symbols):
                found.append(total)
    return list(dict.fromkeys(found))


def _profiles(form: Form, frame: Normalization, scaled: np.ndarray) -> np.ndarray:
    """(sums, axes, nodes): how each sum varies along each axis. Time is a sum of its own."""
    axes, found = len(frame.centre), []
    points = (frame.centre + np.eye(axes)[:, None] * scaled[:, None] * frame.radius).reshape(-1, axes)
    for total in _written(form):
        moves = form.time is not None and form.coordinates[form.time].symbol in nodes.facts(total).symbols
        for share in _TIMES if moves else _TIMES[:1]:
            if form.time is not None:
                points[:, form.time] = np.interp(share, (0, 1), (form.low[form.time], form.high[form.time]))
            values = evaluated(form, total, points).reshape(axes, -1)
            found.append(values - values.mean(axis=1, keepdims=True))
    found = [values for values in found if np.isfinite(values).all() and values.any()]
    if found and form.time is not None:
        found.append(np.eye(axes)[form.time, :, None] * scaled)
    return np.array([values / np.linalg.norm(values) for values in found])


def given_sums(form: Form, frame: Normalization) -> GivenSums | None:
    axes, scaled = len(frame.centre), (2 * np.arange(_NODES) + 1) / _NODES - 1
    if axes < MANY_AXES or not len(profiles := _profiles(form, frame, scaled)):
        return None
    _, sizes, directions = np.linalg.svd(profiles.reshape(len(profiles), -1), full_matrices=False)
    if (distinct := sizes > _DISTINCT).sum() > MOST_INPUTS:
        return None
    targets = directions[distinct].reshape(-1, axes, _NODES).transpose(1, 2, 0)
    along = torch.from_numpy(np.tile(scaled[:, None], axes))
    for degree in range(2, _MOST_DEGREE + 1, 2):
        columns = _columns(frame, degree)
        basis = series(frame, along, degree).numpy()[:, columns].transpose(1, 0, 2)
        basis = basis - basis.mean(axis=1, keepdims=True)
        coefficients = np.linalg.pinv(basis) @ targets
        if np.linalg.norm((basis @ coefficients - targets) * sizes[distinct]) < _EXACT:
            break
    weight = np.zeros((distinct.sum(), degree * axes))
    weight[:, columns] = coefficients.transpose(2, 0, 1) * math.sqrt(_NODES) / _DEVIATIONS
    return GivenSums(degree, weight)


def _columns(frame: Normalization, degree: int) -> np.ndarray:
    """(axes, degree): where each axis has its functions in the series."""
    found, first = np.zeros((len(frame.centre), degree), int), 0
    for group in (list(frame.periodic), [axis for axis in range(len(found)) if axis not in frame.periodic]):
        found[group] = first + np.arange(degree * len(group)).reshape(degree, len(group)).T
        first += degree * len(group)
    return found
