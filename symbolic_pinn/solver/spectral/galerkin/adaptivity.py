"""Error indicators from each element's modal decay and defects, and the finer space that they ask for."""

from __future__ import annotations

import math

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Inputs
from symbolic_pinn.solver.spectral.space.mesh import Cutter, snapped

_NEXT_DEGREE = 0.4  # the weight of the second highest degree, since by symmetry the highest alone may vanish
# What two more degrees leave of an element's indicator, as a multiple of its decay over the last two, and in range.
_LEFT, _LEFT_RANGE = 2.5, (0.3, 1.5)
_WIDESPREAD = 0.45  # the share of the domain that is flagged when a higher degree beats more elements
_SLOW = 0.2  # the decay over two degrees, above which an element may hold a singularity
_ALSO = 0.3  # an axis is cut too if it has this share of the worst axis's indicator
_LEANS = 0.6  # how one-sided the unresolved part must be for a cut off the middle
_NEAR = 0.22  # and where that cut lies, as in a geometric mesh
_SMALLEST = 1e-11  # an element's size, relative to its position


class Indicators:
    """For states (orders + 1, states, size) and an `allowed` error for each of the form's fields.

    `squares` is each element's part of the squared error, as a multiple of what is allowed. An element counts with
    its share of the domain to the `power`: 1 gives the L2 norm, and less allows for errors that spread. No
    element counts with less than `floor`.
    """

    def __init__(
        self,
        operator: GalerkinOperator,
        times: np.ndarray,
        states: np.ndarray,
        inputs: Inputs,
        allowed: np.ndarray,
        power: float,
        floor: float = 0.0,
    ) -> None:
        self.operator, self.space, weak = operator, operator.space, operator.weak
        space, allowed = self.space, allowed[weak.symbols.distributed]
        self._scaled = states[0, :, : operator.distributed].reshape(-1, *operator.shape) / allowed[:, None]
        self._energy = (self._scaled**2).mean(axis=0)
        self._depth = (
            (operator.active * space.mode_degrees).max(axis=2, keepdims=True) - space.mode_degrees
        ) // space.stride
        self._tails = (
            self._energy
            * np.where(self._depth == 0, 1.0, _NEXT_DEGREE**2 * (self._depth == 1))
            * (space.mode_degrees > 0)
        )
        self._on_faces = self._face_part(times, states, inputs, allowed)
        self._defects = np.array([np.bincount(space.traces.elements, each, space.count) for each in self._on_faces]).T
        self.shares, mesh = space.volumes / space.volumes.sum(), space.elements.mesh
        cells = np.prod((mesh.highs - mesh.lows) / (mesh.high - mesh.low), axis=1)[space.elements.cell]
        powers = np.where(np.isin(np.arange(weak.fields), weak.structure.multipliers), 1.0, power)
        weights = self.shares[:, None] * np.maximum(cells, self.shares)[:, None] ** (powers - 1)
        weights = np.maximum(weights, floor)
        top, before = ((self._energy * (self._depth // 2 == n)).sum(axis=(1, 2)) for n in (0, 1))
        self._decay = np.sqrt(top / (before + 1e-300))
        left = np.clip(_LEFT * self._decay, *_LEFT_RANGE) ** 2
        self._local = self._tails.sum(axis=2) + self._defects
        self.squares = (self._local * weights).sum(axis=1) * left
        self.total = math.sqrt(self.squares.sum())

    def _face_part(self, times: np.ndarray, states: np.ndarray, inputs: Inputs, allowed: np.ndarray) -> np.ndarray:
        """(fields, points): the part of an element's mean square that the defect at each point of a face stands for."""
        operator, space, traces = self.operator, self.space, self.space.traces
        squares, lengths = np.zeros((operator.weak.fields, traces.size)), 1 / space.penalty
        defects = operator.face_defects(operator.sample(states, inputs), times)[1] if operator.defects else ()
        for (field, rate, orders), defect in zip(operator.defects, defects, strict=True):
            if not rate and sum(orders) <= (not operator.weak.viscous):
                squares[field] += (defect**2).mean(axis=0) * lengths ** (2 * sum(orders)) / allowed[field] ** 2
        return squares * (traces.weights * lengths / space.volumes[traces.elements])

    def _leanings(self) -> np.ndarray:
        """(elements, axes): 1 or -1 where the defects gather at the high or low end, as at a corner or in a layer."""
        space, traces, mass = self.space, self.space.traces, self._on_faces.sum(axis=0)
        local = (traces.points - space.elements.low[traces.elements]) * space.stretch[traces.elements] - 1
        moments = np.array([np.bincount(traces.elements, mass * column, space.count) for column in local.T]).T
        centres = moments / (self._defects.sum(axis=1, keepdims=True) + 1e-300)
        return np.sign(centres) * (np.abs(centres) > _LEANS) * (~space.elements.cut & (self._decay > _SLOW))[:, None]

    def flagged(self, goal: float) -> np.ndarray:
        """The fewest elements without which the total would be below `goal` (Dörfler, 1996)."""
        order = np.argsort(self.squares)
        chosen = np.zeros(len(order), dtype=bool)
        chosen[order[np.cumsum(self.squares[order]) > max(goal**2, 1e-3 * self.total**2)]] = True
        return chosen

    def widespread(self, flagged: np.ndarray) -> bool:
        return bool(self.shares[flagged].sum() > _WIDESPREAD)

    def decay(self, flagged: np.ndarray) -> float:
        """The factor by which two more degrees are expected to lower the total."""
        return math.sqrt(np.average(np.minimum(self._decay[flagged], 1.0) ** 2, weights=self.squares[flagged]))

    def cutters(self, flagged: np.ndarray, knots: list[np.ndarray]) -> dict[int, Cutter]:
        """How to cut the flagged elements' cells: along the axes on which their modes have not decayed."""
        elements, mesh, modes = self.space.elements, self.space.elements.mesh, self.space.basis.modes
        parts = modes**2 / np.maximum((modes**2).sum(axis=1, keepdims=True), 1)
        along, sizes = (
            self._tails.sum(axis=1) @ parts + self._defects.sum(axis=1, keepdims=True) / parts.shape[1] / 4,
            (mesh.highs - mesh.lows)[elements.cell],
        )
        along[elements.cut] = (sizes > 0.6 * sizes.max(axis=1, keepdims=True))[elements.cut]
        along *= sizes > _SMALLEST * np.maximum(-mesh.lows, mesh.highs)[elements.cell] + 1e-3 * _SMALLEST * (
            mesh.high - mesh.low
        )
        wanted = flagged[:, None] & (along > _ALSO**2 * along.max(axis=1, keepdims=True))
        sides = self._leanings()
        return {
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
