"""The search for the best optimum: rough descents from many starts, with unknown functions held in shape.

Effort is counted in calls of the forward model, not in seconds, so that a search can be repeated exactly.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from symbolic_pinn.inference import linalg
from symbolic_pinn.inference.covariance import Posterior
from symbolic_pinn.inference.diagnostics import autocorrelation, has_spikes, varying_axes
from symbolic_pinn.inference.likelihood import Point, Readings, Weights
from symbolic_pinn.inference.optima import LocalOptimum, merged
from symbolic_pinn.inference.optimize import ROUGH, Descent, Forward
from symbolic_pinn.inference.starts import Starts, decades_apart

_CALLS = 200  # for each kind of unknown, in one ODE
_FEWEST = 40  # calls, however dear they are
_OF_A_SET = 4  # the most promising of a set of further starts, which are descended from
_PDE = 8  # how many times fewer calls a PDE gets
_SMALL_GROUP = 0.03  # of its spread: the least noise of a group that the unknowns could match exactly
_NEAR = 4.0  # an optimum whose unexplained variance is within this factor of the best's competes with it
_UNSEEN = 0.35  # the expected share of starts that would lead to a new optimum, below which the search ends
_BETTER = 2.0  # a fall in cost that makes an optimum a new one
_VAGUE = 0.5  # a standard error of this share of an unknown's size
_FINE, _GOOD, _POOR = 0.01, 0.05, 0.5  # unexplained shares of the variance; real measurements often leave the second


class Multistart:
    """`optima` are the distinct ends of the descents, best first. `best` is the best point of all."""

    def __init__(self, forward: Forward, readings: Readings, experiments: int, seed: int, mirrors: bool) -> None:
        self.forward, self.readings, self.layout = forward, readings, readings.layout
        self.plain, self._mirrors = readings.least_squares(), mirrors
        self.starts = Starts(self.layout, np.random.default_rng(seed))
        self._pde = self.layout.dimension > 1 or bool(self.layout.bases)  # or as dear as one
        self.dear = experiments * (_PDE if self._pde else 1)
        self.optima: list[LocalOptimum] = []
        self.best: Point | None = None
        self._last = 0  # the count of calls at which the search ends
        self._weights = search_weights(readings)

    def run(self, starts: Sequence[np.ndarray], further: Iterable[Sequence[np.ndarray]]) -> Point | None:
        """The first start is the user's guess. It is always descended from, and wins a tie."""
        points = [self._at(start) for start in starts]
        for point in [points[0], *sorted(filter(None, points[1:]), key=self._plain_cost)]:
            if point and not (self.optima and self._convincing() and self._plain_cost(point) > self._plain_cost(None)):
                self._descend(point)
        more = iter(further)
        while not (self._good() or self.forward.expired()) and (some := next(more, None)) is not None:
            for rank, point in enumerate(sorted(filter(None, map(self._at, some)), key=self._plain_cost)[:_OF_A_SET]):
                if not (rank and self._good()):
                    self._descend(point)
        if self.best:
            self.starts.leave(self._noises(self.best))
        kinds = min(len(self.starts.axes), 8)
        self._last = self.forward.calls + max(
            _CALLS * kinds // self.dear, _FEWEST * (1 if self._convincing() else kinds)
        )
        for proposals in self._proposals(starts[0]):
            if self._spent():
                break
            self._descend(min(self._solved(proposals), key=self._plain_cost, default=None))
        return self.best

    def _proposals(self, start: np.ndarray) -> Iterator[Iterable[np.ndarray]]:
        """Sets of starts. The most promising of each is descended from."""
        starts, scanned, pushed = self.starts, math.inf, math.inf
        if self.best is None:
            yield starts.ladder(start, starts.axes)
        for turn in itertools.count():
            while self.best and self._unexplained() < 0.9 * scanned and not self._exact():
                scanned = self._unexplained()
                yield self._off_plateau(self.best)
            unique = not self._mirrors and self._convincing()
            if self.best and turn == 0 and len(starts.axes) > 1 and not (self._pde or unique):
                yield self._by_exchange(self.best)
                for sign in (-1, 1) * (self.dear == 1 and len(starts.axes) > 2 and len(self._rivals()) == 1):
                    yield self._across_fold(self.best, sign)
            while self.best and turn > 1 and self.dear == 1 and self._cost() < pushed - _BETTER and not self._sharp():
                pushed = self._cost()
                for q in starts.limiting(self.best.p):
                    if self._cost() > pushed - _BETTER:
                        yield [q]
            if self._enough() or turn > self._last:
                return
            if self.best and turn < 7 and not self._good():
                yield self._by_horizon(starts.smaller(start, turn))
            centre = self.best.p if self.best and turn % 2 else None
            yield starts.scattered(start, turn) if centre is None else starts.perturbed(centre, turn)

    def _off_plateau(self, point: Point) -> Iterator[np.ndarray]:
        """Starts ever further along the directions that the predictions barely feel, until one is clearly better."""
        effects, offset = self._effects(point)
        before, directions = self._unexplained(), self.starts.faint(point.p, effects)
        linear_steps = [] if self._convincing() else self.starts.extrapolated(point.p, directions, effects, offset)
        for q in itertools.chain(linear_steps, self.starts.ladder(point.p, directions, brief=self._convincing())):
            if self._unexplained() < 0.7 * before:
                return
            yield q

    def _by_exchange(self, best: Point) -> Iterator[np.ndarray]:
        """The exchange of two unknowns that promises the best fit, once the others have followed linearly."""
        ranked = []
        for point in self._solved(self.starts.exchanged(best.p)):
            matrix, offset = self._effects(point)
            ridge = linalg.diagonal(1e-3 * linalg.column_norms(matrix), matrix)
            step = linalg.solve_least_squares(linalg.stack([matrix, ridge]), np.pad(offset, (0, len(point.p))))
            ranked.append((np.sum((offset - matrix @ step) ** 2), point.p))
        promise, p = min(ranked, key=lambda pair: pair[0], default=(math.inf, best.p))
        if promise < _NEAR * self._unexplained() + _FINE:
            yield p

    def _across_fold(self, best: Point, sign: int) -> Iterator[np.ndarray]:
        """A leap along the least determined direction, as past where two rates meet, if it soon fits well."""
        q, held = self.starts.leap(best.p, self._effects(best)[0], sign)
        for point in self._solved([q]):
            free = self.layout.flat & ~held
            near = Descent(self.forward, self.plain, point, search_weights(self.plain), rough=True, free=free).run(2)
            descent, before = self._descent(near.point, self.plain), math.inf
            if decades_apart(descent.aim, best.p) < 0.5 * decades_apart(near.point.p, best.p):
                return
            while (now := self.plain.unexplained(descent.point)) < 0.5 * before and not self._spent():
                if now < _NEAR * self._unexplained() + _FINE:
                    yield descent.point.p
                    return
                before = now
                descent.run(2)

    def _effects(self, point: Point) -> tuple[linalg.Matrix, np.ndarray]:
        """The Jacobian and the residuals, in shares of the readings' spread."""
        linear = self.plain.linearise(point.p, point.prediction)
        assert linear
        matrix, offset = linear.system(self.plain.balanced(linear))
        return matrix / math.sqrt(self.plain.count), offset / math.sqrt(self.plain.count)

    def _noises(self, point: Point) -> np.ndarray:
        """The parameters that only a noise feels."""
        jacobian, groups = point.prediction[1], [g for g in self.readings.groups if g.observation.role != "prior"]
        means, noises = (
            sum((linalg.norms(jacobian[g.rows[outputs].ravel()], 0) for g in groups), np.zeros(len(point.p)))
            for outputs in (slice(1), slice(1, None))
        )
        return np.asarray((means == 0) & (noises > 0))

    def _by_horizon(self, p: np.ndarray) -> Iterator[np.ndarray]:
        """Fits the earliest readings, then ever more: over a short stretch, a wrong frequency has no false minima."""
        plain, total = self.plain, len(self.plain.points)
        if not (axes := varying_axes(plain.points)):
            return
        axis = self.layout.time if self.layout.time in axes else axes[0]
        count = max(2 * int(self.layout.flat.sum()) + 2, 3 * len(plain.groups), total // 100)
        point = self.forward.at(p, plain, True)
        while point and count < 0.8 * total and not self._spent():
            early = plain.earliest(axis, count)
            point = early.linearise(point.p, point.prediction)
            point = point and self._descent(point, early).run(10).point
            if not point or early.unexplained(point) > 0.6 * self._unexplained():
                return  # even this stretch fits little better than the whole did
            count = 2 * len(early.points)
        if point:
            yield point.p

    def _at(self, p: np.ndarray) -> Point | None:
        if self.forward.calls and self.forward.expired():
            return None
        point = self.forward.at(self.layout.feasible(p), self.plain, True)
        if point:
            self._consider(point if self.plain is self.readings else self.readings.linearise(point.p, point.prediction))
        return point

    def _solved(self, proposals: Iterable[np.ndarray]) -> Iterator[Point]:
        for p in proposals:
            if self._spent():
                return
            if point := self._at(p):
                yield point

    def _plain_cost(self, point: Point | None) -> float:
        """Of the best point by default."""
        if point is None and self.best:
            point = self.plain.linearise(self.best.p, self.best.prediction)
        return point.cost(search_weights(self.plain)) if point else math.inf

    def _consider(self, point: Point | None) -> None:
        # The margin keeps an earlier point, nearer to the user's guess, over a mere mirror image of it.
        if point and (self.best is None or point.cost(self._weights) < self.best.cost(self._weights) - 0.2):
            self.best = point

    def _descent(self, point: Point, readings: Readings) -> Descent:
        return Descent(self.forward, readings, point, search_weights(readings), rough=True, free=self.layout.flat)

    def _descend(self, point: Point | None) -> None:
        for readings in dict.fromkeys([self.plain, self.readings]):
            if not (point := point and readings.linearise(point.p, point.prediction)):
                return
            descent = self._descent(point, readings).run(25 + 5 * min(int(self.layout.flat.sum()), 10))
            point = descent.point
        self._consider(point)
        self.optima = merged(self.optima, LocalOptimum.at(self.readings, descent.point, self._weights, descent.stalled))

    def _unexplained(self) -> float:
        return self.readings.unexplained(self.best) if self.best else math.inf

    def _good(self) -> bool:
        return self._unexplained() < (_POOR if self.layout.bases else _FINE) or self._convincing()

    def _cost(self) -> float:
        return self.best.cost(self._weights) if self.best else math.inf

    def _exact(self) -> bool:
        return self._unexplained() < (3 * ROUGH) ** 2

    def _convincing(self) -> bool:
        """Whether the best point leaves nothing but noise."""
        if self.best is None or self._exact():
            return self.best is not None
        readings = self.readings
        if not readings.fitted.any() and self.best.squares.sum() < 1.2 * readings.count:
            return True
        # Residuals can look like noise just because the readings are sparse, so the fit must also explain much.
        pairs = zip(readings.groups, self.best.parts, strict=True)
        alike = [autocorrelation(group.observation.points, part.residuals) for group, part in pairs]
        plain = all(correlation < 0.1 or deviates < 2 for correlation, deviates in alike)
        return plain and self._unexplained() < min(_POOR, readings.count / 400)

    def _sharp(self) -> bool:
        """Whether every unknown is well determined, as is rare at a false optimum, and not all are merely boxed in."""
        assert self.best
        layout, p = self.layout, self.best.p
        spreads = linalg.norms(Posterior.at(self.readings, self.best, self._weights).root, 1)
        return bool(
            (spreads < _VAGUE * layout.sizes(p)).all()
            and not (np.isfinite(layout.high - layout.low).all() and layout.size > 1)
        )

    def _rivals(self) -> list[LocalOptimum]:
        return [each for each in self.optima if each.unexplained < _NEAR * self._unexplained()]

    def _spent(self) -> bool:
        return self.forward.calls >= self._last or self.forward.expired()

    def _enough(self) -> bool:
        """Boender and Rinnooy Kan's (1987) rule, over the optima that compete. A dear model stops at a good fit."""
        unexplained = self._unexplained()
        if self.best is None or not len(self.starts.axes):
            return not len(self.starts.axes)
        if self.layout.bases:  # the functions' shapes are yet to explain their part
            return unexplained < _POOR or sum(each.visits for each in self.optima) > 3
        if self._exact() or (self.dear >= _PDE and (unexplained < _GOOD or self._convincing())):
            return True
        if len(self._rivals()) <= 2 and (unexplained < _FINE or self._convincing()) and self._sharp():
            return True
        rivals = self._rivals()
        kinds, visits = len(rivals), sum(each.visits for each in rivals)
        if unexplained > _GOOD and not (self._convincing() or has_spikes(self.readings, self.best)):
            visits = visits // 4 if unexplained < _POOR else 0  # the widest basins may all be false ones
        elif sum(each.visits for each in self.optima) > 4 * max(visits, 2):
            return True  # nothing else comes close
        return kinds > 0 and kinds * (kinds + 1) <= _UNSEEN * visits * (visits - 1)


def search_weights(readings: Readings) -> Weights:
    small = (readings.counts <= readings.layout.flat.sum()) & (len(readings.groups) > 1)
    return readings.profiled(np.where(small, _SMALL_GROUP, 0.1 * ROUGH))
