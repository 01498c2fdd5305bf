"""A deep network, all of whose weights are trained, on points that follow the residual. It widens when it stalls."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np
from torch import nn

from symbolic_pinn.networks.field import trained_weights
from symbolic_pinn.solver.network import analysis, choices
from symbolic_pinn.solver.network.assessment import ErrorEquation
from symbolic_pinn.solver.network.budget import Exhausted, cost_of_residuals
from symbolic_pinn.solver.network.descent import Adam, Lbfgs
from symbolic_pinn.solver.network.gauss_newton import MOST_ENTRIES, GaussNewton
from symbolic_pinn.solver.network.pool import PointPool
from symbolic_pinn.solver.network.problem import Candidate, TrainingProblem
from symbolic_pinn.solver.network.rows import Rows
from symbolic_pinn.solver.network.sampling import Counts
from symbolic_pinn.solver.network.schedule import Outlook, Progress
from symbolic_pinn.solver.network.weighting import group_losses

_Optimizer = GaussNewton | Adam | Lbfgs

_MOST_WEIGHTS = 5000  # of a default network; a user's larger one is trained on fewer rows than it has weights
_MOST_OPAQUE = 1500  # weights of a network that cannot be traced, beyond which Gauss-Newton is not the default
_SKETCH = 2500  # rows of a step for a large network
_LEAST_ROWS, _MOST_ROWS = 1.6, 4.0  # of the equations for each weight
_OVERFIT, _MORE_ROWS = 3.0, 1.2  # a loss that is this much larger on new points multiplies the rows by this
_FEWEST = {False: 200, True: 700}  # rows, along one coordinate and along more
_ROWS_IN_JUDGING = 2.5
_POOL = 7  # points to choose from, for each that a step may use
_STALE = 3  # rounds after which the pool is weighed again
_FIRST_JUDGING = 10  # rounds; later ones are judged at the latest when the rounds have doubled
_HOPELESS = 0.9  # an error at which training has stalled on the wrong shape
# The loss has stalled if the later half of the rounds, and at least so many, have lowered it by less than this factor.
_STALL = {
    "far": (4, 3.0),
    "near": (7, 2.0),
    "fixed": (15, 1.5),
}  # from the tolerance, or for a network that cannot widen
_NEAR = 2.0  # the factor by which an error that is near exceeds the tolerance
_STEPS = {"gauss-newton": 3000, "adam": 5000, "lbfgs": 3000}
_GUESS_STEPS = 15


class DeepTraining:
    """`start` is a network to go on from, and `on_sums` gives it the text's sums as its only inputs.

    After each judging, `equation` holds its linearisation.
    """

    equation: ErrorEquation

    def __init__(
        self,
        task: TrainingProblem,
        start: nn.Module | None = None,
        modules: Mapping[str, nn.Module] | None = None,
        on_sums: bool = False,
    ) -> None:
        self.sums = task.sums if on_sums else None
        self.task, self.request, request = task, task.request, task.request
        self.ansatz = analysis.ansatz_for(task.model, task.features, task.sharp, not task.targets)
        self.rung, self.error, self._judged = 2 * task.on_gpu, math.inf, False
        self._due = task.tol**1.5  # the loss at which to judge next
        self._gain, self._rounds, self._judged_at = 1.0, 0, 0  # the gain is the error over the root of the loss
        self._rows_per_weight, self._trained = _LEAST_ROWS, start is not None
        if start is not None:
            self.iterate = task.iterate_of(start, None, modules)
            if not task.targets:
                task.measure(self.iterate)
        elif request.network is None:
            self._begin(self._default(self.rung))
        else:
            self._begin(choices.chosen_network(request.network, task.frame, task.pieces, self.ansatz, request.seed))

    def _default(self, rung: int, first: float = 1.0) -> choices.AnsatzNetwork:
        task, seed = self.task, self.request.seed + rung
        if self.sums:
            return choices.network_on_sums(task.frame, task.pieces, self.sums, rung, seed)
        return choices.default_network(task.frame, task.pieces, self.ansatz, rung, seed, first, task.sums)

    def _begin(self, net: nn.Module) -> None:
        self.iterate = self.task.iterate_of(net)

        def fit(rows: Rows) -> None:
            optimizer = GaussNewton(self.iterate, self.task.budget)
            optimizer.counted = False
            for _ in range(_GUESS_STEPS):
                optimizer.step(rows)

        self.task.started(self.iterate, fit, self._counts(_LEAST_ROWS))

    def _counts(self, rows_per_weight: float, descending: bool = False) -> Counts:
        task, weights, axes = self.task, len(self.iterate.vector), len(self.task.frame.centre)
        if self.request.points:
            return task.counts(self.request.points * task.equations)
        if descending:
            return task.counts(max(2 * min(weights, 2000), 1.5 * _FEWEST[axes > 1]))
        if weights <= _MOST_WEIGHTS:
            rows = rows_per_weight * max(weights, _FEWEST[axes > 1] / _LEAST_ROWS)
            return task.counts(min(rows, MOST_ENTRIES / 2 / weights))
        rows = min(_SKETCH, MOST_ENTRIES / weights)
        return task.counts(rows)._replace(readings=rows // (2 * len(task.model.observations) or 1))

    def __iter__(self) -> Progress:
        try:
            for optimizer, steps in self._stages():
                yield from self._train(optimizer, steps)
        except Exhausted:
            self.task.budget.reserve = 0.0
            if not self._judged:
                yield self.judge()
        finally:
            self.task.budget.reserve = 0.0

    def _stages(self) -> Iterator[tuple[_Optimizer, int]]:
        request, iterate, budget = self.request, self.iterate, self.task.budget
        opaque = not iterate.passes.traceable and len(iterate.vector) > _MOST_OPAQUE
        name = request.optimizer or (None if opaque else "gauss-newton")
        if name == "gauss-newton":
            optimizer = GaussNewton(iterate, budget)
            yield optimizer, _STEPS[name]
            while request.network is None and (kept := self._widen()) is not None:
                optimizer = GaussNewton(self.iterate, budget, *[10 * optimizer.damping] * kept)
                yield optimizer, _STEPS[name]
            return
        steps = request.steps or _STEPS[name or "adam"]
        if name != "lbfgs":  # left to itself the solver starts with Adam, which is robust, and ends with L-BFGS
            first = steps if name else -(-steps // 3)
            yield Adam(iterate, budget, first), first
        if name != "adam":
            yield Lbfgs(iterate, budget), steps

    def _wider(self, first: float = 1.0) -> tuple[int, choices.AnsatzNetwork] | None:
        for rung in range(self.rung + 1, self.rung + 8):
            net = self._default(rung, first)
            if sum(weight.numel() for weight in trained_weights(net)) > _MOST_WEIGHTS * (1 + self.task.on_gpu):
                return None
            if choices.extends(net, self.iterate.net):
                return rung, net
        return None

    def _widen(self) -> bool | None:
        """Moves to the next network, if there is one, and says whether it kept the old one's shape."""
        afresh = self.error > _HOPELESS and self.rung % 2 == 1 and not (self.iterate.modules or self.task.targets)
        if (self.sums and self.error > _HOPELESS) or (found := self._wider(2.0 if afresh else 1.0)) is None:
            return None
        self.rung, net = found
        if afresh:
            self._begin(net)
        else:
            self.iterate = self.task.successor(choices.widened(self.iterate.net, net), self.iterate)
        self._rows_per_weight = max(self._rows_per_weight / _MORE_ROWS**2, _LEAST_ROWS)
        return not afresh

    def _train(self, optimizer: _Optimizer, limit: int) -> Progress:
        """Rounds of steps, each on new points, until the loss stalls."""
        task, iterate, descending = self.task, self.iterate, not isinstance(optimizer, GaussNewton)
        can_widen = self.request.network is None and self._wider() is not None
        pool, iterate.passes.keeping = (
            PointPool(task.sampler(iterate), self._counts(_MOST_ROWS, descending), _POOL),
            True,
        )
        levels, losses, warm, self._trained = list[float](), dict[str, float](), self._trained, True
        for number, taken in enumerate(range(0, limit, optimizer.stride)):
            if not task.targets:
                task.budget.reserve = task.cost_of_judging(min(len(iterate.vector), 5000) + 600, _ROWS_IN_JUDGING)
            counts, level = self._counts(self._rows_per_weight, descending), math.sqrt(min(levels, default=math.nan))
            cost = optimizer.stride * optimizer.cost(int(1.3 * counts.interior * task.equations))
            yield Outlook(cost, level, self._gain * level / task.tol)
            if number % _STALE == 0 and (number or warm):
                task.budget.spend(cost_of_residuals(sum(map(len, pool.odds)), len(iterate.vector)))
                pool.weigh(task.sampler(iterate), iterate)
            before, losses = losses, self._round(optimizer, pool, counts, min(optimizer.stride, limit - taken))
            levels.append(sum(loss for group, loss in losses.items() if group != "data") or sum(losses.values()))
            task.report(optimizer.name, iterate, losses)
            state = "fixed" if not can_widen else "near" if self._is_near(levels[-1]) else "far"
            stalled = not isinstance(optimizer, Adam) and _stalled(levels, *_STALL[state])
            if before and task.weighting.relax(losses, before, stalled):
                losses, levels = {}, []
            elif stalled:
                break
            elif self._is_due(levels[-1]):
                yield self.judge()
                self._gain = self.error / math.sqrt(levels[-1] + 1e-300)
                self._due = levels[-1] * float(np.clip((0.9 * task.tol / (self.error + 1e-300)) ** 2, 1e-3, 0.6))
        if not self._judged:
            yield self.judge()

    def _round(self, optimizer: _Optimizer, pool: PointPool, counts: Counts, steps: int) -> dict[str, float]:
        """Some steps on new points. The result is the losses on those points before the steps."""
        task, iterate, sampler = self.task, self.iterate, self.task.sampler(self.iterate)
        drawn, losses, positions = pool.choose(sampler, counts), dict[str, float](), None
        for step in range(steps):
            if not step or (isinstance(optimizer, GaussNewton) and positions != task.pieces.loads()):
                sheets = sampler.sheets(drawn, iterate, optimizer.small_blocks)
                rows, positions = Rows.of(sheets, task.weighting.prior(iterate)), task.pieces.loads()
            if not step:
                losses = group_losses(sheets, iterate)
                if isinstance(optimizer, GaussNewton) and sum(losses.values()) > _OVERFIT * optimizer.loss:
                    self._rows_per_weight = min(_MORE_ROWS * self._rows_per_weight, _MOST_ROWS)
            optimizer.step(rows)
            self._judged = False
        self._rounds += 1
        return losses

    def _is_near(self, loss: float) -> bool:
        return self._gain * math.sqrt(loss) < _NEAR * self.task.tol and math.isfinite(self.error)

    def _is_due(self, loss: float) -> bool:
        """Judging costs several steps, so it waits for a loss that may meet the tolerance."""
        since = self._rounds - self._judged_at
        longest = _FIRST_JUDGING // 2 if self._is_near(loss) else max(self._judged_at, _FIRST_JUDGING)
        return (loss < self._due and since > 1) or since >= longest

    def judge(self) -> Candidate:
        task, iterate = self.task, self.iterate
        usable = iterate.passes.traceable and iterate.passes.size <= _MOST_WEIGHTS
        spare = choices.spare_network(task.frame, task.pieces, iterate.net, usable, self.request.seed + 100)
        reserve, task.budget.reserve = task.budget.reserve, 0.0
        candidate, self.equation = task.judged(iterate, spare, _ROWS_IN_JUDGING, _POOL)
        self._judged_at = self._rounds
        self.error, self._judged, task.budget.reserve = candidate.assessment.error, True, reserve
        return candidate


def _stalled(levels: list[float], fewest: int, factor: float) -> bool:
    recent = max(fewest, len(levels) // 2)
    return len(levels) > recent + 1 and not factor * min(levels[-recent:]) < min(levels[:-recent])
