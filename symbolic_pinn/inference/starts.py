"""Starting points for a multistart. The entries of one unknown, such as one for each experiment, move together."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from symbolic_pinn.inference import linalg
from symbolic_pinn.ir.unknowns import ParameterVector

_DECADES, _FEW_DECADES = (1, 2, 3, 5, 7, 9, 12, 15, 19), (2, 5)
_FAINT = 3e-3  # of the readings' spread: an effect that rough predictions barely show
_WIDE, _CLOSE = (1.0, 2.0, 4.0, 8.0), (0.3, 1.0, 0.6)  # decades, by turns
_LEAP, _LIMIT = 1.75, 4.0  # decades
_SIGN = 0.25  # the chance that a random start changes a sign


def decades_apart(q: np.ndarray, p: np.ndarray) -> float:
    """The distance in logarithms, but for entries near 0 or of the other sign."""
    small = np.maximum(1e-3 * abs(p), 1e-100)
    return float(np.linalg.norm(np.arcsinh(q / small) - np.arcsinh(p / small)) / math.log(10))


class Starts:
    """`axes` has a row for each unknown, which marks its entries."""

    def __init__(self, layout: ParameterVector, rng: np.random.Generator) -> None:
        self.layout, self.rng = layout, rng
        families = np.unique(layout.families[layout.flat])
        self.axes = ((layout.families == families[:, None]) & layout.flat).astype(float)
        self.count = 2 + min(len(families), 6)  # random starts from which one is picked

    def leave(self, entries: np.ndarray) -> None:
        """No start is to move these entries."""
        self.axes = self.axes[self.axes @ entries == 0]

    def scaled(self, p: np.ndarray, decades: np.ndarray) -> np.ndarray:
        layout = self.layout
        base = np.where((p == 0) & (decades != 0), layout.sizes(p), p)
        moved = np.where(layout.scalable, base * 10.0**decades, p + decades * math.log(10))
        return np.clip(moved, layout.low, layout.high)

    def faint(self, p: np.ndarray, effects: linalg.Matrix) -> list[np.ndarray]:
        """Directions, in decades, that the predictions barely feel. `effects` is in shares of the readings' spread."""
        axes = self.axes
        sizes = np.where(self.layout.scalable, np.where(p == 0, self.layout.sizes(p), p), 1.0)
        columns = effects @ (axes * sizes).T
        faint = np.linalg.norm(columns, axis=0) < _FAINT
        directions = [*axes[faint], *[axes[faint].sum(axis=0)] * int(faint.sum() > 1)]
        scales = linalg.column_norms(columns[:, ~faint])
        _, values, right = np.linalg.svd(linalg.compress(columns[:, ~faint] / scales))
        valleys = right[np.count_nonzero(values > _FAINT) :] / scales
        return directions + [vector / abs(vector).max() @ axes[~faint] for vector in valleys]

    def extrapolated(
        self, p: np.ndarray, directions: Sequence[np.ndarray], effects: linalg.Matrix, offset: np.ndarray
    ) -> list[np.ndarray]:
        """The best point along each direction if its effect is linear, as that of an amplitude is."""
        moves = [(move, effects @ move) for move in (direction * p for direction in directions)]
        return [p - move * (effect @ offset) / (effect @ effect) for move, effect in moves if effect @ effect > 1e-200]

    def ladder(self, p: np.ndarray, directions: Sequence[np.ndarray], brief: bool = False) -> Iterator[np.ndarray]:
        """Points ever further along each direction, both ways."""
        seen = {p.tobytes()}
        for distance, direction in itertools.product(_FEW_DECADES if brief else _DECADES, directions):
            for sign in (-1, 1):
                if (q := self.scaled(p, sign * distance * direction)).tobytes() not in seen:
                    seen.add(q.tobytes())
                    yield q

    def _allowed(self, q: np.ndarray) -> bool:
        return bool((self.layout.feasible(q) == q).all())

    def exchanged(self, p: np.ndarray) -> list[np.ndarray]:
        """Two unknowns with each other's sizes, as when rates can trade places. The others keep their ratio to one."""
        logs = self.axes @ np.log10(np.maximum(abs(p), 1e-300)) / self.axes.sum(axis=1)
        pairs = sorted(itertools.combinations(range(len(logs)), 2), key=lambda pair: np.ptp(logs[list(pair)]))
        moves = [(logs[j] - logs[i]) * (self.axes[i] - self.axes[j]) for i, j in pairs[: self.count]]
        return [q for move in moves if 0.02 < abs(move).max() < 4 and self._allowed(q := p * 10.0**move)]

    def leap(self, p: np.ndarray, effects: linalg.Matrix, sign: int) -> tuple[np.ndarray, np.ndarray]:
        """A point far along the least determined direction, and the entries of the unknown that moves most."""
        weakest = np.linalg.svd(linalg.compress(effects @ (self.axes * p).T))[2][-1]
        lead = abs(weakest).argmax()
        return self.scaled(p, sign * _LEAP * weakest / weakest[lead] @ self.axes), self.axes[lead] > 0

    def limiting(self, p: np.ndarray) -> Iterator[np.ndarray]:
        """Each unknown in turn very large, then very small. A sloppy model's optima differ in such limits."""
        for sign, axis in itertools.product((1, -1), self.axes):
            if decades_apart(q := self.scaled(p, sign * _LIMIT * axis), p) > _LIMIT / 2:
                yield q

    def smaller(self, p: np.ndarray, turn: int) -> np.ndarray:
        """A frequency is found from below."""
        return self.layout.feasible(self.scaled(p, -turn * self.rng.uniform(0.5, 1, len(self.axes)) @ self.axes))

    def scattered(self, start: np.ndarray, turn: int) -> Iterator[np.ndarray]:
        """Random points within the bounds, or within some decades of the start."""
        return (self._draw(start, _WIDE[turn // 2 % len(_WIDE)]) for _ in range(self.count))

    def perturbed(self, p: np.ndarray, turn: int) -> Iterator[np.ndarray]:
        """A random point near `p`, with one unknown drawn afresh."""
        decades = _CLOSE[turn // 2 % len(_CLOSE)]
        for _ in range(2):
            q = self.scaled(p, self.rng.uniform(-decades, decades, len(self.axes)) @ self.axes)
            yield np.where(self.axes[self.rng.integers(len(self.axes))], self._draw(p, _WIDE[1]), q)

    def _draw(self, centre: np.ndarray, decades: float) -> np.ndarray:
        low, high = self.layout.low, self.layout.high
        share, sign, anywhere = self.rng.random((3, len(self.axes))) @ self.axes
        moved = self.axes.any(axis=0)
        q = self.scaled(centre, (2 * share - 1) * decades * moved)
        q = np.where(self.layout.scalable & moved & (sign < _SIGN) & (low < -q) & (-q < high), -q, q)
        boxed = np.isfinite(high - low) & moved
        with np.errstate(all="ignore"):
            even = np.where(low * high > 0, low * (high / low) ** share, low + share * (high - low))
            return np.where(boxed & ((low * high > 0) | (anywhere < 0.6) | (q == low) | (q == high)), even, q)
