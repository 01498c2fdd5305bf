"""Error indicators from each element's modal decay and defects, and the finer space that they ask for."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Inputs
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.mesh import Cutter, Mesh, snapped

_NEXT_DEGREE = 0.4  # the weight of the second highest degree, since by symmetry the highest alone may vanish
_DEFECTS = 1.0  # the weight of the defects on the faces beside the modal decay
_WIDESPREAD = 0.45  # the share of the domain that is flagged when a higher degree beats more elements
_FAST = 0.5  # the ratio of the two highest degrees to the two before, below which the solution is smooth
_ALSO = 0.3  # an axis is cut too if it has this share of the worst axis's indicator
_LEANS = 0.75  # how one-sided the unresolved part must be for a cut off the middle
_NEAR = 0.22  # and where that cut lies, as in a geometric mesh
_SMALLEST = 1e-11  # an element's size, relative to its position


class Indicators:
    """For states (orders + 1, states, size) and an `allowed` error for each of the form's fields.

    `squares` is each element's part of the squared error, as a multiple of what is allowed. An element counts with
    its share of the domain to the `power`: 1 gives the L2 norm, and less allows for errors that spread.
    """

    def __init__(
        self,
        operator: GalerkinOperator,
        times: np.ndarray,
        states: np.ndarray,
        inputs: Inputs,
        allowed: np.ndarray,
        power: float,
    ) -> None:
        self.operator, self.space, weak = operator, operator.space, operator.weak
        space, allowed = self.space, allowed[weak.symbols.distributed]
        self._scaled = states[0, :, : operator.distributed].reshape(-1, *operator.shape) / allowed[:, None]
        self._energy = (self._scaled**2).mean(axis=0)
        self._depth = (operator.active * space.mode_degrees).max(axis=2, keepdims=True) - space.mode_degrees
        self._tails = (
            self._energy
            * np.where(self._depth == 0, 1.0, _NEXT_DEGREE**2 * (self._depth == 1))
            * (space.mode_degrees > 0)
        )
        self._defects = self._face_part(times, states, inputs, allowed)
        self.shares = space.volumes / space.volumes.sum()
        cells = np.prod(
            (space.elements.mesh.highs - space.elements.mesh.lows)
            / (space.elements.mesh.high - space.elements.mesh.low),
            axis=1,
        )
        weights = self.shares * np.maximum(cells[space.elements.cell], self.shares) ** (power - 1)
        self.squares = (self._tails.sum(axis=(1, 2)) + self._defects.sum(axis=1)) * weights
        self.total = math.sqrt(self.squares.sum())

    def _face_part(self, times: np.ndarray, states: np.ndarray, inputs: Inputs, allowed: np.ndarray) -> np.ndarray:
        """(elements, axes): the mean square that the defects stand for, shared out among the axes along their faces."""
        operator, space, traces = self.operator, self.space, self.space.traces
        found = np.zeros((space.count, operator.weak.dimension))
        if not operator.defects:
            return found
        defects = operator.face_defects(operator.sample(states, inputs), times)[1]
        lengths, squares = 1 / space.penalty, np.zeros(traces.size)
        for (field, rate, orders), defect in zip(operator.defects, defects, strict=True):
            if not rate and sum(orders) <= (not operator.weak.viscous):
                squares += (defect**2).mean(axis=0) * lengths ** (2 * sum(orders)) / allowed[field] ** 2
        squares *= _DEFECTS * traces.weights * lengths / space.volumes[traces.elements]
        for axis in range(found.shape[1]):
            found[:, axis] = np.bincount(traces.elements, squares / found.shape[1], space.count)
        return found

    def flagged(self, goal: float) -> np.ndarray:
        """The fewest elements without which the total would be below `goal` (Dörfler, 1996)."""
        order = np.argsort(self.squares)
        chosen = np.zeros(len(order), dtype=bool)
        chosen[order[np.cumsum(self.squares[order]) > max(goal**2, 1e-3 * self.total**2)]] = True
        return chosen

    def _decay(self) -> np.ndarray:
        top, before = ((self._energy * ((self._depth >= n) & (self._depth < n + 2))).sum(axis=(1, 2)) for n in (0, 2))
        return np.sqrt(top / (before + 1e-300))

    def widespread(self, flagged: np.ndarray) -> bool:
        return bool(self.shares[flagged].sum() > _WIDESPREAD)

    def smooth(self, flagged: np.ndarray) -> bool:
        return bool(self.squares[flagged & (self._decay() < _FAST)].sum() > 0.7 * self.squares[flagged].sum())

    def refined(self, flagged: np.ndarray, knots: list[np.ndarray]) -> Mesh:
        """The mesh with the flagged elements cut along the axes on which their modes have not decayed."""
        elements, mesh, modes = self.space.elements, self.space.elements.mesh, self.space.basis.modes
        parts = modes**2 / np.maximum((modes**2).sum(axis=1, keepdims=True), 1)
        along, sizes = self._tails.sum(axis=1) @ parts + self._defects, (mesh.highs - mesh.lows)[elements.cell]
        along[elements.cut] = (sizes > 0.6 * sizes.max(axis=1, keepdims=True))[elements.cut]
        along *= sizes > _SMALLEST * np.maximum(-mesh.lows, mesh.highs)[elements.cell] + 1e-3 * _SMALLEST * (
            mesh.high - mesh.low
        )
        wanted = flagged[:, None] & (along > _ALSO**2 * along.max(axis=1, keepdims=True))
        sides = self._leanings() * (~elements.cut & (self._decay() > _FAST / 2))[:, None]
        cutters = {
            int(elements.cell[element]): _cutter(
                mesh.lows[elements.cell[element]],
                mesh.highs[elements.cell[element]],
                np.flatnonzero(wanted[element]),
                sides[element],
                knots,
            )
            for element in np.argsort(self.squares)
            if wanted[element].any()
        }
        return mesh.refined(cutters)

    def _leanings(self) -> np.ndarray:
        """(elements, axes): 1 or -1 where the unresolved part lies at the high or low end, whose modes agree in sign."""
        found = np.zeros((self.space.count, self.space.basis.dimension))
        for axis in range(found.shape[1]):
            first, second = (self._scaled[..., index] for index in _neighbours(self.space.basis, axis))
            lean = 2 * (first * second).sum(axis=(0, 2, 3)) / ((first**2 + second**2).sum(axis=(0, 2, 3)) + 1e-300)
            found[:, axis] = np.sign(lean) * (np.abs(lean) > _LEANS)
        return found


@cache
def _neighbours(basis: Basis, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of high modes whose degrees differ by one along an axis."""
    index = {tuple(mode): i for i, mode in enumerate(basis.modes.tolist())}
    raised = (basis.modes + np.eye(basis.dimension, dtype=int)[axis]).tolist()
    pairs = [
        (i, index[tuple(m)])
        for i, m in enumerate(raised)
        if tuple(m) in index and m[axis] > max(basis.degrees[axis] - 3, 1)
    ]
    return np.array([first for first, _ in pairs]), np.array([second for _, second in pairs])


def _cutter(low: np.ndarray, high: np.ndarray, axes: np.ndarray, sides: np.ndarray, knots: list[np.ndarray]) -> Cutter:
    def cutter(bottom: np.ndarray, top: np.ndarray) -> tuple[int, float, bool] | None:
        whole = [axis for axis in axes if bottom[axis] == low[axis] and top[axis] == high[axis]]
        if not whole:
            return None
        axis = max(whole, key=lambda axis: high[axis] - low[axis])
        size, share = high[axis] - low[axis], _NEAR if sides[axis] else 0.5
        return (
            axis,
            snapped(low[axis] + size * (0.5 + sides[axis] * (0.5 - share)), size * share / 2, knots[axis]),
            False,
        )

    return cutter
