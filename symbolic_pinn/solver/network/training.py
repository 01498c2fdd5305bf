"""The deep solve: train, judge, and widen the network while the tolerance is unmet."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from symbolic_pinn.errors import LimitError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network import choices
from symbolic_pinn.solver.network.assessment import Assessment
from symbolic_pinn.solver.network.descent import Adam, Lbfgs
from symbolic_pinn.solver.network.gauss_newton import GaussNewton, Rows
from symbolic_pinn.solver.network.network import TrainedNetwork
from symbolic_pinn.solver.network.task import TrainingProblem
from symbolic_pinn.solver.network.weighting import group_losses
from symbolic_pinn.solver.result import SolveOptions, SolveResult

_Optimizer = GaussNewton | Adam | Lbfgs

_RUNGS = 4
_HOPELESS = 0.3  # an error at which training has stalled on the wrong shape
_STRETCHES = 12
_PATIENCE = 10  # rounds in which the loss must halve
_WORK = 5e12  # operations of Gauss-Newton on a CPU when there is no max_time: a few minutes
_STEPS = {"gauss-newton": 1500, "adam": 5000, "lbfgs": 3000}
_MOST_WEIGHTS = 12_000  # for Gauss-Newton, whose matrix is their number squared
_FEW_WEIGHTS = {True: 4000, False: 1500}  # up to here it is the default, for plain networks and for others


def solve(model: Form, request: SolveOptions) -> SolveResult:
    """The best outcome that was judged. `request.keep` has had it already if this is interrupted."""
    with torch.inference_mode(False), torch.no_grad():
        return _Training(TrainingProblem(model, request)).run()


class _Training:
    def __init__(self, task: TrainingProblem) -> None:
        self.task, self.request = task, task.request
        self.iterate = task.first_iterate()
        self.steps, self.work, self.reserve = 0, 0.0, 0.0
        self.allowance = _WORK * (1 if task.device.type == "cpu" else 200)
        self.best = self._outcome(Assessment(math.inf), False)
        self._offer(self.best)

    def run(self) -> SolveResult:
        for optimizer, steps in self._stages():
            self._train(optimizer, steps)
            if self.best.converged or self._exhausted():
                break
        if not self.best.converged:
            self.best.message += f" {self._advice()}"
        self.best.seconds = self.request.seconds
        return self.best

    def _stages(self) -> Iterator[tuple[_Optimizer, int]]:
        request, weights = self.request, len(self.iterate.vector)
        own = request.network is None
        name = request.optimizer or (
            "gauss-newton" if own or weights <= _FEW_WEIGHTS[not self.iterate.hidden] else None
        )
        if name == "gauss-newton":
            if weights > _MOST_WEIGHTS and not own:
                raise LimitError(
                    f"Gauss-Newton takes up to {_MOST_WEIGHTS} weights, and this network has {weights}",
                    fix='use a smaller network, or optimizer="adam" or "lbfgs"',
                )
            yield GaussNewton(self.iterate), request.steps or _STEPS[name]
            while own and self._widen():
                yield GaussNewton(self.iterate), request.steps or _STEPS[name]
            return
        steps = request.steps or _STEPS[name or "adam"]
        if name != "lbfgs":  # left to itself the solver starts with Adam, which is robust, and ends with L-BFGS
            first = steps if name else -(-steps // 3)
            yield Adam(self.iterate, first), first
        if name != "adam":
            yield Lbfgs(self.iterate), steps

    def _widen(self) -> bool:
        """Moves to the next default network. One that has found no shape worth keeping starts afresh, and sharper."""
        task, old = self.task, self.iterate
        afresh = self.best.error_estimate > _HOPELESS and not old.modules
        larger = (task.default_network(rung, afresh) for rung in range(1, _RUNGS))
        net = next((net for net in larger if choices.extends(net, old.net)), None)
        if net is None or old.tangent is None or sum(weight.numel() for weight in net.weights()) > _MOST_WEIGHTS:
            return False
        if afresh:
            self.iterate = task.started(task.iterate_of(net, task.layout.start(), {}))
            self._march()
        else:
            self.iterate = task.iterate_of(choices.widened(old.tangent, net), old.parameters(), self._modules())
        return True

    def _march(self) -> None:
        """Trains on a growing stretch of time. On all of it at once, a network can fade to a trivial solution."""
        if any(constraint.group == "initial" for constraint in self.task.constraints):
            optimizer, limit = GaussNewton(self.iterate), self.request.steps or _STEPS["gauss-newton"]
            for horizon in np.repeat(np.arange(1, _STRETCHES) / _STRETCHES, 2):
                if not self._exhausted():
                    self._round(optimizer, limit, horizon)
                    self._report(optimizer, limit, {})

    def _train(self, optimizer: _Optimizer, limit: int) -> None:
        """Rounds of steps, each on new points, until the loss stalls. Judging is dear, so it waits for a reason."""
        task, iterate = self.task, self.iterate
        checks = task.check_points(iterate)
        levels: list[float] = []
        losses: dict[str, float] = {}
        judged, due = -1, math.inf
        while self.steps < limit and not self._exhausted():
            self._round(optimizer, limit)
            before, losses = losses, group_losses(task.sampler(iterate).sheets(checks, False), iterate)
            levels.append(sum(loss for group, loss in losses.items() if group != "data") or sum(losses.values()))
            self._report(optimizer, limit, losses)
            stalled = not isinstance(optimizer, Adam) and _stalled(levels)
            if task.weighting.relax(losses, before, stalled):
                losses, levels, judged = {}, levels[-1:], -1
            elif stalled:
                break
            elif (levels[-1] < due and len(levels) > judged + 2) or len(levels) > judged + 2 * _PATIENCE:
                judged, error = len(levels), self._judge()
                if self.best.converged:
                    return
                due = levels[-1] * float(np.clip((0.8 * self.request.tol / max(error, 1e-300)) ** 2, 1e-3, 0.5))
        if judged != len(levels):
            self._judge()

    def _round(self, optimizer: _Optimizer, limit: int, horizon: float = 1.0) -> None:
        task, iterate = self.task, self.iterate
        sampler, pieces = task.sampler(iterate), task.pieces
        sampler.horizon = horizon
        drawn, positions, rows = sampler.adapted(*task.counts(iterate)), None, None
        for _ in range(min(optimizer.stride, limit - self.steps)):
            if rows is None or (isinstance(optimizer, GaussNewton) and positions != pieces.loads()):
                positions = pieces.loads()
                rows = Rows(sampler.sheets(drawn, optimizer.small_blocks), task.weighting.prior(iterate))
            optimizer.step(rows)
            self.steps += 1
            if isinstance(optimizer, GaussNewton):
                count = sum(len(found.points) * len(found.constraint.labels) for found, _ in drawn)
                self.work += (
                    count * len(iterate.vector) * (len(iterate.vector) + 1000 * (1 + 4 * optimizer.small_blocks))
                )
            if self._exhausted():
                return

    def _out_of_time(self) -> bool:
        """The time that judging takes is kept back."""
        request = self.request
        return request.max_time is not None and distributed.anyone(request.seconds + self.reserve > request.max_time)

    def _exhausted(self) -> bool:
        request = self.request
        if request.max_time is None and request.steps is None:
            return self.work > self.allowance
        return self._out_of_time() or self.steps >= (request.steps or math.inf)

    def _judge(self) -> float:
        began = self.request.seconds
        assessment = self.task.assess(self.iterate)
        steady = assessment.fit is None or self.task.weighting.learn(assessment.fit)
        outcome = self._outcome(assessment, assessment.error <= self.request.tol and assessment.settled and steady)
        if outcome.converged or outcome.error_estimate <= self.best.error_estimate:
            self._offer(outcome)
        self.reserve = self.request.seconds - began
        return assessment.error

    def _offer(self, outcome: SolveResult) -> None:
        self.best = outcome
        if self.request.keep:
            self.request.keep(copy.copy(outcome))

    def _modules(self) -> dict[str, nn.Module]:
        return {self.task.model.functions[index].name: module for index, module in self.iterate.modules.items()}

    def _outcome(self, found: Assessment, converged: bool) -> SolveResult:
        task, request, p = self.task, self.request, self.iterate.parameters()
        tangents = () if found.response is None else task.tangents(self.iterate)
        scalars = p[: len(task.layout.names)].tolist()
        network = TrainedNetwork(task.model, self.iterate.net, scalars, self._modules(), tangents, found.response)
        message = self._verdict(found, converged)
        return SolveResult(
            network,
            task.layout,
            p,
            converged,
            found.error,
            message,
            found.fit,
            request.history,
            request.seconds,
            request.tol,
        )

    def _verdict(self, found: Assessment, converged: bool) -> str:
        model, tol = self.task.model, self.request.tol
        if converged:
            return "converged"
        if found.worst is None:
            return "not converged: the error could not be estimated."
        if found.error <= tol:
            return "not converged: the estimates have not settled."
        name = model.fields[found.field].name
        if found.loose:
            return f"not converged: the conditions and data barely fix {name}, which could be off by {found.error:.1e}."
        where = ", ".join(f"{c.name} = {x:.4g}" for c, x in zip(model.coordinates[:6], found.worst, strict=False))
        return f"not converged: the error of {name} is about {found.error:.1e}, and largest near {where}."

    def _advice(self) -> str:
        if self._out_of_time():
            return "The time ran out; allow more with max_time."
        if self.request.optimizer in ("adam", "lbfgs"):
            return 'Try more steps, a looser tol, or optimizer="gauss-newton", which reaches far smaller errors.'
        if self._exhausted():
            return f"Allow more {'steps' if self.request.steps else 'time with max_time'}, or loosen tol."
        return "Training stopped improving; try a looser tol, another seed, a larger network or the default settings."

    def _report(self, optimizer: _Optimizer, limit: int, losses: dict[str, float]) -> None:
        request = self.request
        spent = request.seconds / request.max_time if request.max_time else self.work / self.allowance
        error = self.best.error_estimate
        request.report(
            f"{optimizer.name}, {len(self.iterate.vector)} weights",
            fraction=min(max(spent, self.steps / limit), 1.0),
            error=error if math.isfinite(error) else math.nan,
            losses=losses,
            unknowns=dict(zip(self.task.layout.names, self.iterate.parameters().tolist(), strict=False)),
        )


def _stalled(levels: list[float]) -> bool:
    return len(levels) > _PATIENCE and not min(levels[-_PATIENCE:]) < min(levels[:-_PATIENCE]) / 2
