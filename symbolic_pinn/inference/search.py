"""Finds the basin of the best fit from poor starts, with rough predictions and with unknown functions held in shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from symbolic_pinn.inference.algebra import column_norms
from symbolic_pinn.inference.descent import ROUGH, Descent, Forward
from symbolic_pinn.inference.readings import Point, Readings
from symbolic_pinn.inference.residuals import likeness, varying_axes
from symbolic_pinn.inference.transform import ParameterTransform

_DECADES = (1, 2, 3, 5, 7, 9, 12, 15, 19)
_FAINT = 3e-3  # of the readings' spread: an effect that rough predictions barely show


class Search:
    """`best` is the lowest point seen so far. The effort spent grows with the share of the data left unexplained."""

    def __init__(self, forward: Forward, readings: Readings, observe: Callable[[Point], None], seed: int) -> None:
        self.forward, self.readings, self.observe = forward, readings, observe
        self.layout = forward.layout
        self.weights = readings.balanced(self.layout.size)
        self.entries = np.flatnonzero(self.layout.flat)
        self.scalable = ParameterTransform(self.layout).scalable
        self.rng = np.random.default_rng(seed)
        self.best: Point | None = None
        self.ends: list[Point] = []  # where each descent stopped
        self.began = 0
        self.returns = 0  # descents from afar that ended no better and no worse than the best

    def run(self, starts: Sequence[np.ndarray]) -> Point | None:
        points = self._openings(starts)
        for point in points:
            self._descend(point)
            if self._convincing():
                break
        self.began = self.forward.calls
        start = points[0].p if points else starts[0]
        if not points:
            self._pursue(self._scans(start, self._directions(), until_solved=True), 2)
        for _ in range(3):
            if not self._leave_plateau():
                break
        moves = [partial(self._extend_horizon, start), partial(self._vary, start)]
        for turn in range(30):
            # A frequency is found from below, so the horizon is extended from ever smaller starts.
            smaller = self._scaled(start, -(turn + 1) * self.rng.uniform(0.5, 1, len(start)) * self.layout.flat)
            moves += [partial(self._extend_horizon, smaller)] * (turn < 6) + [partial(self._scatter, start, turn)]
        for move in moves:
            if self._enough():
                break
            before = self._unexplained()
            move()
            if self._unexplained() < 0.9 * before:
                self._leave_plateau()
        return self.best

    def _openings(self, starts: Sequence[np.ndarray]) -> list[Point]:
        """The starts that can be solved, most promising first."""
        points = [point for start in starts if not self._late() and (point := self._at(start))]
        if points and all(self._inverted(point) for point in points):
            flips = (self._at(q) for q in self._flipped(points[0].p, self._directions()) if not self._late())
            points += [point for point in flips if point and not self._inverted(point)][:1]
        return sorted(points, key=lambda point: (self._inverted(point), point.cost(self.weights)))

    def _at(self, p: np.ndarray) -> Point | None:
        point = self.forward.at(np.clip(p, self.layout.low, self.layout.high), self.readings, True)
        if point:
            self._consider(point)
        return point

    def _inverted(self, point: Point) -> bool:
        """Whether the predictions have the opposite sign to the readings."""
        predictions, values = point.residuals + self.readings.values, self.readings.values
        return bool(predictions @ values < -0.5 * np.linalg.norm(predictions) * np.linalg.norm(values))

    def _consider(self, point: Point) -> None:
        # The margin keeps an earlier point, nearer to the user's guess, over a mere mirror image of it.
        if self.best is None or point.cost(self.weights) < 0.995 * self.best.cost(self.weights):
            self.best = point
            self.observe(point)

    def _descent(self, point: Point, readings: Readings) -> Descent:
        weights = readings.balanced(self.layout.size)
        observe = self._consider if readings is self.readings else None
        return Descent(self.forward, readings, point, weights, rough=True, free=self.layout.flat, observe=observe)

    def _descend(self, point: Point | None) -> None:
        if point is None:
            return
        before = self._unexplained() * self.readings.count
        descent = self._descent(point, self.readings).run(25 + 5 * len(self.entries))
        cost = descent.cost
        self.ends.append(descent.point)
        if cost < 0.97 * before:
            self.returns = 0
        elif cost < 1.03 * before and point.cost(self.weights) > 2 * before:
            self.returns += 1

    def _unexplained(self) -> float:
        return self.best.cost(self.weights) / self.readings.count if self.best else math.inf

    def _convincing(self) -> bool:
        """Whether the best point leaves nothing but noise."""
        if self.best is None:
            return False
        if self._unexplained() < (3 * ROUGH) ** 2:
            return True
        if self.readings.stated.all() and self.best.squares.sum() < 1.2 * self.readings.count:
            return True
        # Residuals can look like noise just because the readings are sparse, so the fit must also explain much.
        alike = [likeness(group, self.best.residuals) for group in self.readings.groups]
        plain = all(correlation < 0.1 or deviates < 2 for correlation, deviates in alike)
        return plain and self._unexplained() < min(0.5, self.readings.count / 400)

    def _late(self) -> bool:
        return self.forward.calls > 0 and self.forward.expired()

    def _enough(self) -> bool:
        calls, returns = self._effort()
        spent = self.forward.calls - self.began >= calls * (1 + min(len(self.entries), 6))
        return spent or self.returns >= returns or self._late() or self._convincing()

    def _effort(self) -> tuple[int, int]:
        """The calls allowed for each entry, and the returns to the best point that settle the matter."""
        unexplained = self._unexplained()
        if self.layout.bases and self.best:  # the functions' shapes are yet to explain their part
            return (0, 0) if unexplained < 0.5 else (10, 2)
        # Real measurements often leave a few percent unexplained, and a PDE is too dear to solve again on so slight a
        # doubt. Counting coordinates, not seconds, keeps the result reproducible.
        if unexplained < (0.05 if len(self.layout.coordinates) > 1 else 1e-3):
            return 0, 0
        return (6, 1) if unexplained < 0.02 else (25, 2) if unexplained < 0.2 else (70, 6)

    def _directions(self) -> list[np.ndarray]:
        """Each entry alone, then all together."""
        alone = list(np.eye(self.layout.size)[self.entries])
        return alone + [self.layout.flat.astype(float)] * (len(alone) > 1)

    def _scaled(self, p: np.ndarray, decades: np.ndarray) -> np.ndarray:
        base = np.where((p == 0) & (decades != 0), self.layout.sizes(p), p)
        moved = np.where(self.scalable, base * 10.0**decades, p + decades * math.log(10))
        return np.clip(moved, self.layout.low, self.layout.high)

    def _effects(self, point: Point) -> np.ndarray:
        """The Jacobian for relative changes, in shares of the readings' spread."""
        sizes = np.where(self.scalable, np.where(point.p == 0, self.layout.sizes(point.p), abs(point.p)), 1.0)
        return point.system(self.weights)[0] * sizes * self.layout.flat / math.sqrt(self.readings.count)

    def _leave_plateau(self) -> bool:
        """Scans the directions that the predictions barely feel. Returns whether that led somewhere better."""
        before = self._unexplained()
        if self.best is None or before < (3 * ROUGH) ** 2:
            return False
        effects = self._effects(self.best)
        faint = self.layout.flat & (np.linalg.norm(effects, axis=0) < _FAINT)
        directions = list(np.eye(self.layout.size)[faint]) + [faint.astype(float)] * int(faint.sum() > 1)
        felt = self.layout.flat & ~faint
        norms = column_norms(effects[:, felt])
        _, values, right = np.linalg.svd(effects[:, felt] / norms)
        for vector in right[np.count_nonzero(values > _FAINT) :] / norms:
            directions.append(np.zeros(self.layout.size))
            directions[-1][felt] = vector / abs(vector).max()
            directions[-1] *= np.where(self.scalable & (self.best.p < 0), -1, 1)
        # A valley such as a*b = constant goes on through infinity, with the signs changed.
        for centre in [self.best.p, *self._flipped(self.best.p, directions)]:
            decades = (2, 5) if self._convincing() else _DECADES
            self._pursue(self._scans(centre, directions, decades), 2, hopeful=True)
            if self._unexplained() < 0.9 * before or self._convincing():
                break
        return self._unexplained() < 0.9 * before

    def _flipped(self, p: np.ndarray, directions: Sequence[np.ndarray]) -> list[np.ndarray]:
        """`p` with the signs changed along each direction, where the bounds allow it."""
        flips = [np.where(self.scalable & (abs(direction) > 0.1), -p, p) for direction in directions]
        return [q for q in flips if (q != p).any() and (q >= self.layout.low).all() and (q <= self.layout.high).all()]

    def _scans(
        self,
        p: np.ndarray,
        directions: Sequence[np.ndarray],
        decades: Sequence[float] = _DECADES,
        until_solved: bool = False,
    ) -> Iterator[Point]:
        """Points outward along each direction, both ways. A ray ends where it fails or has passed what it sought."""
        rays = [(sign * direction, p) for direction in directions for sign in (-1, 1)]
        before = self._unexplained()
        for distance in decades:
            going = []
            for direction, last in rays:
                q = self._scaled(p, distance * direction)
                if self._late() or np.array_equal(q, last):
                    continue
                point = self._at(q)
                if point:
                    yield point
                if until_solved or (point and np.linalg.norm(self._effects(point) @ abs(direction)) < 1e3):
                    going.append((direction, q))
            if self._unexplained() < 0.7 * before:
                return
            rays = going

    def _pursue(self, points: Iterable[Point | None], count: int, hopeful: bool = False) -> None:
        """Descends from the points whose linear models promise most; if `hopeful`, only those promising a record."""
        bar = 0.9 * self._unexplained() * self.readings.count if hopeful else math.inf
        ranked: list[tuple[float, Point]] = []
        for point in filter(None, points):
            descent = self._descent(point, self.readings)
            promise = descent.cost - descent.gain(descent.step(100.0 if hopeful else 1.0))
            ranked = sorted([*ranked, ((promise + descent.cost) / 2 if promise < bar else math.inf, point)], key=_first)
            del ranked[count:]
        for i, (score, point) in enumerate(ranked):
            if math.isfinite(score) and not self._late() and not (i and self._convincing()):
                self._descend(point)

    def _extend_horizon(self, start: np.ndarray) -> None:
        """Fits the earliest readings, then ever more: over a short stretch, a wrong frequency has no false minima."""
        points = np.concatenate([group.points for group in self.readings.groups])
        axes = varying_axes(points)
        if not axes or self.best is None:
            return
        axis = self.layout.time if self.layout.time in axes else axes[0]
        count = max(2 * len(self.entries) + 2, 3 * len(self.readings.groups), self.readings.count // 100)
        p = start
        while count < 0.8 * self.readings.count and not self._late():
            early = self.readings.earliest(axis, count)
            point = self.forward.at(p, early, True)
            if point is None:
                return
            descent = self._descent(point, early).run(10)
            if descent.cost > 0.6 * early.count * self._unexplained():
                return  # even this stretch fits little better than the whole did
            p, count = descent.point.p, 2 * early.count
        self._descend(self._at(p))

    def _vary(self, start: np.ndarray) -> None:
        """Changes one entry of the start at a time, in sign and in size."""
        self._pursue((self._at(q) for q in self._flipped(start, self._directions()) if not self._late()), 1)
        if not self._enough():
            self._pursue(self._scans(start, self._directions(), (0.5, 1, 2, 4)), 2)

    def _scatter(self, start: np.ndarray, turn: int) -> None:
        """Random points, by turns close around the best and widely around the start."""
        near = self.best is not None and turn % 2 == 0
        centre = self.best.p if self.best and near else start
        decades = (0.3, 0.6, 0.15)[turn // 2 % 3] if near else (1.0, 2.0, 4.0, 8.0)[turn // 2 % 4]
        draws = (self._draw(centre, decades, near) for _ in range(6 + 2 * min(len(self.entries), 6)))
        self._pursue((self._at(q) for q in draws if not self._late()), 2)

    def _draw(self, centre: np.ndarray, decades: float, near: bool) -> np.ndarray:
        low, high = self.layout.low, self.layout.high
        q = self._scaled(centre, self.rng.uniform(-decades, decades, len(centre)) * self.layout.flat)
        q = np.where(
            self.scalable & (self.rng.random(len(q)) < (0.1 if near else 0.25)) & (low < -q) & (-q < high), -q, q
        )
        boxed = np.isfinite(low) & np.isfinite(high)
        redrawn = boxed & ((q == low) | (q == high) | (self.rng.random(len(q)) < (0.0 if near else 0.6)))
        q[redrawn] = self.rng.uniform(low[redrawn], high[redrawn])
        return q


def _first(pair: tuple[float, Point]) -> float:
    return pair[0]
