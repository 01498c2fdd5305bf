"""Error indicators from each element's modal decay and defects, and the finer space that they ask for."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.pollution import HighestModes, pollution
from symbolic_pinn.solver.spectral.galerkin.sampling import Inputs
from symbolic_pinn.solver.spectral.space.mesh import Cutter, snapped

_NEXT_DEGREE = 0.4  # the weight of the second highest degree, since by symmetry the highest alone may vanish
# What two more degrees leave of an element's indicator, as a multiple of its decay over the last two, and in range.
_LEFT, _LEFT_RANGE = 2.5, (0.15, 1.5)
_SLOW = 0.15  # the decay over two degrees, above which an element may hold a singularity
_SLOWEST = 0.65
_ALSO = 0.5  # an axis is cut too if it has this share of the worst axis's indicator
_LEANS = 0.7  # how one-sided the unresolved part must be for a cut off the middle
_NEAR = 0.22  # and where that cut lies, as in a geometric mesh
_LAYER_GAIN = 5.0  # by how much a layer of it lowers the error
_MOST_LAYERS = 4  # that are cut at once
_SMALLEST, _SMALLEST_AT_ZERO = 1e-11, 1e-14  # an element's size, relative to its position and to the domain
_SMALLEST_IN_MATERIALS, _SMALLEST_CUT = 2e-9, 1e-8  # and to the largest coordinate, since edges are found by probing


class Indicators:
    """For states (orders + 1, states, size) and an `allowed` error for each of the form's fields.

    `squares` is each element's part of the squared error, as a multiple of what is allowed. An element counts with
    its share of the domain to the `power`: 1 gives the L2 norm, and less allows for errors that spread.
    `total` is the error expected after enrichment, `unresolved` that before. With the `response` to a smooth load,
    pollution counts too, and is `polluted` in all.
    """

    polluted = 0.0

    def __init__(
        self,
        operator: GalerkinOperator,
        times: np.ndarray,
        states: np.ndarray,
        inputs: Inputs,
        allowed: np.ndarray,
        power: float,
        response: np.ndarray | None = None,
    ) -> None:
        self.operator, self.space, weak = operator, operator.space, operator.weak
        space, allowed = self.space, allowed[weak.symbols.distributed]
        self._scaled = states[0, :, : operator.distributed].reshape(-1, *operator.shape) / allowed[:, None]
        self._energy = (self._scaled**2).mean(axis=0)
        self._depth = (operator.active * space.mode_degrees).max(axis=2, keepdims=True) - space.mode_degrees
        highest = np.where(self._depth == 0, 1.0, _NEXT_DEGREE * (self._depth == 1)) * (space.mode_degrees > 0)
        self._tails = self._energy * highest**2
        self._on_faces = self._face_part(times, states, inputs, allowed)
        self._defects = np.array([np.bincount(space.traces.elements, each, space.count) for each in self._on_faces]).T
        self.shares, mesh = space.volumes / space.volumes.sum(), space.elements.mesh
        cells = np.prod((mesh.highs - mesh.lows) / (mesh.high - mesh.low), axis=1)[space.elements.cell]
        powers = np.where(np.isin(np.arange(weak.fields), weak.structure.multipliers), 1.0, power)
        weights = self.shares[:, None] * np.maximum(cells, self.shares)[:, None] ** (powers - 1)
        top, before = ((self._energy * (self._depth // 2 == n)).sum(axis=(1, 2)) for n in (0, 1))
        self._decay = np.sqrt(top / (before + 1e-300))
        left = np.clip(_LEFT * self._decay, *_LEFT_RANGE) ** 2
        if weak.form.time is None:  # the sum of the geometric series, since grading towards a singularity is cheap
            left /= (1 - np.minimum(self._decay, _SLOWEST)) ** 2
        self._local = self._tails.sum(axis=2) + self._defects
        own = (self._local * weights).sum(axis=1)
        self.squares, self.unresolved = own * left, math.sqrt(own.sum())
        self.total = math.sqrt(self.squares.sum())
        if response is not None and weak.dimension > 1:
            tails = HighestModes(self._scaled[-1] * highest, highest, self._decay)
            self.pollute(pollution(operator, states, inputs, tails, response))

    def add(self, squares: np.ndarray) -> None:
        """A further part of each element's squared error, which a higher degree does little for."""
        self.squares, self.unresolved = self.squares + squares, math.sqrt(self.unresolved**2 + squares.sum())
        self.total = math.sqrt(self.squares.sum())

    def pollute(self, squares: np.ndarray) -> None:
        """The same for a part that spreads over the domain."""
        self.add(squares)
        self.polluted = math.sqrt(self.polluted**2 + squares.sum())

    def _face_part(self, times: np.ndarray, states: np.ndarray, inputs: Inputs, allowed: np.ndarray) -> np.ndarray:
        """(fields, points): the part of an element's mean square that the defect at each point of a face stands for."""
        operator, space, traces = self.operator, self.space, self.space.traces
        squares, lengths = np.zeros((operator.weak.fields, traces.size)), 1 / space.penalty
        defects = operator.face_defects(operator.sample(states, inputs), times)[1] if operator.defects else ()
        for (field, rate, orders), defect in zip(operator.defects, defects, strict=True):
            if not rate and sum(orders) <= (not operator.weak.viscous):
                squares[field] += (defect**2).mean(axis=0) * lengths ** (2 * sum(orders)) / allowed[field] ** 2
        return squares * (traces.weights * lengths / space.volumes[traces.elements])

    @cached_property
    def leanings(self) -> np.ndarray:
        """(elements, axes): 1 or -1 where the trouble lies at the high or low end, as at a corner or in a layer."""
        correlations, centres = self._correlations(), self._centres()
        sides = np.where(np.abs(correlations) > _LEANS, correlations, centres * (np.abs(centres) > _LEANS))
        return np.sign(sides) * (~self.space.elements.cut & (self._decay > _SLOW))[:, None]

    def _centres(self) -> np.ndarray:
        """Where the defects gather, from -1 to 1 along each axis."""
        space, traces, mass = self.space, self.space.traces, self._on_faces.sum(axis=0)
        local = (traces.points - space.elements.low[traces.elements]) * space.stretch[traces.elements] - 1
        moments = np.array([np.bincount(traces.elements, mass * column, space.count) for column in local.T]).T
        return moments / (self._defects.sum(axis=1, keepdims=True) + 1e-300)

    def _correlations(self) -> np.ndarray:
        """Of the highest coefficients with those a degree below: trouble at an end makes them keep or flip signs."""
        space, modes = self.space, self.space.basis.modes
        index = np.zeros(modes.max(axis=0) + 1, dtype=int)
        index[*modes.T] = np.arange(len(modes))
        correlations = np.zeros((space.count, modes.shape[1]))
        for axis, step in enumerate(np.eye(modes.shape[1], dtype=int)):
            chosen = np.flatnonzero(modes[:, axis] > 1)
            upper = self._scaled[..., chosen] * (self._depth[..., chosen] <= 1)
            lower = self._scaled[..., index[*(modes[chosen] - step).T]] * (self._depth[..., chosen] <= 1)
            both, first, second = (
                np.einsum("sefm,sefm->e", *pair) for pair in ((upper, lower), (upper,) * 2, (lower,) * 2)
            )
            correlations[:, axis] = both / (np.sqrt(first * second) + 1e-300)
        return correlations

    def flagged(self, goal: float) -> np.ndarray:
        """The fewest elements without which the total would be below `goal` (Dörfler, 1996)."""
        order = np.argsort(self.squares)
        chosen = np.zeros(len(order), dtype=bool)
        chosen[order[np.cumsum(self.squares[order]) > max(goal**2, 1e-3 * self.total**2)]] = True
        return chosen

    @property
    def singular(self) -> bool:
        """Whether most of the error is at singularities. A lone element leans wherever its field is steep."""
        at_ends = max(self.squares[self.leanings.any(axis=1)].sum(), self.polluted**2)
        return bool(at_ends > self.total**2 / 2 and self.space.count > 1)

    def decay(self, flagged: np.ndarray) -> float:
        """The factor by which two more degrees are expected to lower the total."""
        return math.sqrt(np.average(np.minimum(self._decay[flagged], 1.0) ** 2, weights=self.squares[flagged]))

    def cutters(self, flagged: np.ndarray, knots: list[np.ndarray], ahead: bool) -> dict[int, Cutter]:
        """How to cut the flagged elements' cells: along the axes on which their modes have not decayed.

        With `ahead`, an element at a singularity is graded towards it by several layers at once.
        """
        elements, mesh, modes = self.space.elements, self.space.elements.mesh, self.space.basis.modes
        parts = modes**2 / np.maximum((modes**2).sum(axis=1, keepdims=True), 1)
        traces, defects = self.space.traces, self._on_faces.sum(axis=0)
        across = np.array([np.bincount(traces.elements, defects * n**2, len(elements)) for n in traces.normals.T]).T
        along, sizes = self._tails.sum(axis=1) @ parts + across / 4, (mesh.highs - mesh.lows)[elements.cell]
        by_shape = elements.cut | ~along.any(axis=1)
        along[by_shape] = (sizes > 0.6 * sizes.max(axis=1, keepdims=True))[by_shape]
        least = np.where(elements.cut, _SMALLEST_CUT, _SMALLEST_IN_MATERIALS if self.operator.form.regions else 0.0)
        along *= sizes > least[:, None] * np.maximum(-mesh.low, mesh.high) + _SMALLEST_AT_ZERO * (mesh.high - mesh.low)
        along *= sizes > _SMALLEST * np.maximum(-mesh.lows, mesh.highs)[elements.cell]
        wanted = flagged[:, None] & (along > _ALSO**2 * along.max(axis=1, keepdims=True))
        sides = self.leanings
        layers = np.clip(np.log(self.squares + 1e-300) / math.log(_LAYER_GAIN**2), 1, _MOST_LAYERS if ahead else 1)
        return {
            int(elements.cell[element]): _cutter(
                mesh.lows[elements.cell[element]],
                mesh.highs[elements.cell[element]],
                np.flatnonzero(wanted[element]),
                sides[element],
                knots,
                round(layers[element]) if sides[element][wanted[element]].all() else 1,
            )
            for element in np.argsort(self.squares)
            if wanted[element].any()
        }


def _cutter(
    low: np.ndarray, high: np.ndarray, axes: np.ndarray, sides: np.ndarray, knots: list[np.ndarray], layers: int
) -> Cutter:
    """Cuts a cell once along each of the axes, and its part at the `sides` again, to that many `layers`."""
    parts, cuts = [(low, high)], []
    for _ in range(layers):
        (bottom, top), shares = parts[-1], np.where(sides, _NEAR, 0.5)
        wanted, slack = bottom + (top - bottom) * (0.5 + sides * (0.5 - shares)), (top - bottom) * shares / 2
        cuts.append({axis: snapped(wanted[axis], slack[axis], knots[axis]) for axis in axes})
        parts.append((bottom.copy(), top.copy()))
        for axis, position in cuts[-1].items():
            parts[-1][int(sides[axis] < 0)][axis] = position

    def cutter(bottom: np.ndarray, top: np.ndarray) -> tuple[int, float, bool] | None:
        for (start, end), positions in zip(parts, cuts, strict=False):
            whole = [axis for axis in axes if bottom[axis] == start[axis] and top[axis] == end[axis]]
            if whole and (bottom >= start).all() and (top <= end).all():
                axis = max(whole, key=lambda axis: end[axis] - start[axis])
                return axis, positions[axis], False
        return None

    return cutter
