"""A deep network, all of whose weights are trained, on points that follow the residual. It widens when it stalls."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Mapping

import numpy as np
from torch import nn

from symbolic_pinn.solver.network import analysis, choices
from symbolic_pinn.solver.network.assessment import ErrorEquation
from symbolic_pinn.solver.network.budget import Exhausted
from symbolic_pinn.solver.network.descent import Adam, Lbfgs
from symbolic_pinn.solver.network.gauss_newton import MOST_ENTRIES, GaussNewton
from symbolic_pinn.solver.network.pool import PointPool
from symbolic_pinn.solver.network.problem import Candidate, TrainingProblem
from symbolic_pinn.solver.network.rows import Rows
from symbolic_pinn.solver.network.sampling import Counts
from symbolic_pinn.solver.network.weighting import group_losses

_Optimizer = GaussNewton | Adam | Lbfgs
# The cost of the next piece of work, a judged network, or None for a window of time that has met its tolerance.
Progress = Generator[float | Candidate | None, None, None]

_MOST_WEIGHTS = 5000  # of a default network; a user's larger one is trained on fewer rows than it has weights
_MOST_OPAQUE = 1500  # weights of a network that cannot be traced, beyond which Gauss-Newton is not the default
_SKETCH = 2500  # rows of a step for a large network
_ROWS = {True: 3.2, False: 2.0}  # of the equations for each weight: where fronts can be resolved, and where not
_FEWEST = {False: 300, True: 1100}  # rows, along one coordinate and along more
_ROWS_IN_JUDGING = 2.5
_POOL = 30  # points to choose from, for each that a step uses
_STALE = 3  # rounds after which the pool is weighed again
_HOPELESS = 0.3  # an error at which training has stalled on the wrong shape
_PATIENCE = {True: 5, False: 12}  # rounds in which the loss must halve, where the network can widen and where not
_STEPS = {"gauss-newton": 3000, "adam": 5000, "lbfgs": 3000}
_GUESS_STEPS = 15


class DeepTraining:
    """`start` is a network to go on from. After each judging, `equation` holds its linearisation."""

    equation: ErrorEquation

    def __init__(
        self, task: TrainingProblem, start: nn.Module | None = None, modules: Mapping[str, nn.Module] | None = None
    ) -> None:
        self.task, self.request, request = task, task.request, task.request
        self.ansatz = analysis.ansatz_for(task.model, task.features, task.clashes, task.corners, not task.targets)
        self.rung, self.error, self._judged = 2 * task.on_gpu, math.inf, False
        self._due = task.tol**1.5  # the loss at which to judge next
        self._trained = start is not None
        if start is not None:
            self.iterate = task.iterate_of(start, None, modules)
            if not task.targets:
                task.measure(self.iterate)
        elif request.network is None:
            self._begin(self._default(self.rung))
        else:
            self._begin(choices.chosen_network(request.network, task.frame, task.pieces, self.ansatz, request.seed))

    def _default(self, rung: int, first: float = 0.0) -> choices.AnsatzNetwork:
        task, first = self.task, first or (2.0 if self.task.frame.periodic else 1.0)
        return choices.default_network(task.frame, task.pieces, self.ansatz, rung, self.request.seed + rung, first)

    def _begin(self, net: nn.Module) -> None:
        self.iterate = self.task.iterate_of(net)

        def fit(rows: Rows) -> None:
            optimizer = GaussNewton(self.iterate, self.task.budget)
            optimizer.counted = False
            for _ in range(_GUESS_STEPS):
                optimizer.step(rows)

        self.task.started(self.iterate, fit, self._counts())

    def _counts(self, optimizer: _Optimizer | None = None) -> Counts:
        task, weights, axes = self.task, len(self.iterate.vector), len(self.task.frame.centre)
        if self.request.points:
            return task.counts(self.request.points * task.equations)
        if isinstance(optimizer, Adam | Lbfgs):
            return task.counts(max(2 * min(weights, 2000), _FEWEST[axes > 1]))
        if weights <= _MOST_WEIGHTS:
            return task.counts(max(_ROWS[axes <= 3 and weights < 2000] * weights, _FEWEST[axes > 1]))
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

    def _wider(self, first: float = 0.0) -> tuple[int, choices.AnsatzNetwork] | None:
        for rung in range(self.rung + 1, self.rung + 8):
            net = self._default(rung, first)
            if sum(weight.numel() for weight in net.parameters()) > _MOST_WEIGHTS * (1 + self.task.on_gpu):
                return None
            if choices.extends(net, self.iterate.net):
                return rung, net
        return None

    def _widen(self) -> bool | None:
        """Moves to the next network, if there is one, and says whether it kept the old one's shape."""
        afresh = self.error > _HOPELESS and self.rung % 2 == 1 and not (self.iterate.modules or self.task.targets)
        if (found := self._wider(4.0 if afresh else 0.0)) is None:
            return None
        self.rung, net = found
        if afresh:
            self._begin(net)
        else:
            self.iterate = self.task.successor(choices.widened(self.iterate.net, net), self.iterate)
        return not afresh

    def _train(self, optimizer: _Optimizer, limit: int) -> Progress:
        """Rounds of steps, each on new points, until the loss stalls. Judging is dear, so it waits for a reason."""
        task, iterate, counts = self.task, self.iterate, self._counts(optimizer)
        patience = _PATIENCE[self.request.network is None and self._wider() is not None]
        stride = optimizer.stride if counts.readings == math.inf else 2
        pool, iterate.passes.keeping = PointPool(task.sampler(iterate), counts, _POOL), True
        weighed = -_STALE * optimizer.stride if self._trained else 0
        self._trained = True
        levels, losses, taken = list[float](), dict[str, float](), 0
        judged = -1
        while taken < limit:
            if not task.targets:
                task.budget.reserve = task.cost_of_judging(min(len(iterate.vector), 5000) + 600, _ROWS_IN_JUDGING)
            yield stride * optimizer.cost(int(1.3 * counts.interior * task.equations))
            sampler, before, rows, positions = task.sampler(iterate), losses, None, None
            if taken >= weighed + _STALE * optimizer.stride:
                pool.weigh(sampler, iterate)
                weighed = taken
            drawn = pool.choose(sampler)
            for _ in range(min(stride, limit - taken)):
                if rows is None or (isinstance(optimizer, GaussNewton) and positions != task.pieces.loads()):
                    sheets = sampler.sheets(drawn, iterate, optimizer.small_blocks)
                    losses = group_losses(sheets, iterate) if rows is None else losses  # on points not yet trained on
                    rows, positions = Rows.of(sheets, task.weighting.prior(iterate)), task.pieces.loads()
                optimizer.step(rows)
                taken, self._judged = taken + 1, False
            levels.append(sum(loss for group, loss in losses.items() if group != "data") or sum(losses.values()))
            task.report(optimizer.name, iterate, losses)
            stalled = not isinstance(optimizer, Adam) and _stalled(levels, patience * optimizer.stride // stride)
            if before and task.weighting.relax(losses, before, stalled):
                losses, levels, judged = {}, [], -1
            elif stalled:
                break
            elif (levels[-1] < self._due and len(levels) > judged + 1) or len(levels) > judged + _PATIENCE[False]:
                judged = len(levels)
                yield self.judge()
                self._due = levels[-1] * float(np.clip((0.9 * task.tol / (self.error + 1e-300)) ** 2, 1e-3, 0.6))
        if not self._judged:
            yield self.judge()

    def judge(self) -> Candidate:
        task, iterate = self.task, self.iterate
        usable = iterate.passes.traceable and iterate.passes.size <= _MOST_WEIGHTS
        spare = choices.spare_network(task.frame, task.pieces, iterate.net, usable, self.request.seed + 100)
        reserve, task.budget.reserve = task.budget.reserve, 0.0
        candidate, self.equation = task.judged(iterate, spare, _ROWS_IN_JUDGING, _POOL // 3)
        self.error, self._judged, task.budget.reserve = candidate.assessment.error, True, reserve
        return candidate


def _stalled(levels: list[float], patience: int) -> bool:
    return len(levels) > patience and not min(levels[-patience:]) < min(levels[:-patience]) / 2
