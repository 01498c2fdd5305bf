"""The network solve: several ways of training take turns, until one meets the tolerance.

No analysis tells beforehand whether a wide layer, a deep network or windows in time will serve. So each gets a share
of the work, and the one that is getting somewhere gets most of it.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import torch

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.network import build
from symbolic_pinn.solver.network.assessment import Assessment
from symbolic_pinn.solver.network.budget import SECOND, Exhausted
from symbolic_pinn.solver.network.choices import is_on_sums, is_shallow
from symbolic_pinn.solver.network.deep import DeepTraining
from symbolic_pinn.solver.network.marching import can_march, marching
from symbolic_pinn.solver.network.problem import Candidate, TrainingProblem
from symbolic_pinn.solver.network.result import TrainedNetwork
from symbolic_pinn.solver.network.schedule import Way
from symbolic_pinn.solver.network.shallow import MOST_AXES, shallow
from symbolic_pinn.solver.network.windows import WindowedNetwork
from symbolic_pinn.solver.result import SolveOptions, SolveResult

# The handicaps of the ways, in seconds of work. The wide layer goes first, since it ends at once where it suits.
_DEEP, _WIDE_WINDOWS, _DEEP_WINDOWS = (
    1.0,
    {True: 0.3, False: 4.0},
    16.0,
)  # wide windows for an ODE or a pulse, and otherwise
_DOUBT, _DEEP_DOUBT = 12.0, 4.0  # a deep network often makes no progress at first, and then much


def _ways(task: TrainingProblem) -> Iterator[Way]:
    request, model = task.request, task.model
    start = request.start.fields if request.start and isinstance(request.start.fields, TrainedNetwork) else None
    net = None if start is None or isinstance(start.net, WindowedNetwork) else copy.deepcopy(start.net)
    wide, deep = (net, None) if net is not None and is_shallow(net) else (None, net)
    settings = (request.network, request.optimizer, request.steps, request.points)
    free = all(setting is None for setting in settings) and not task.has_trained_functions
    singular, axes = bool(task.sharp.broken or len(task.sharp.corners)), len(model.coordinates)
    marches = free and can_march(model)
    pulsed = marches and len(task.features.cuts(model.time or 0)) > 0
    if free and axes <= MOST_AXES:
        yield Way(lambda: shallow(task.fork(), wide), _DEEP * SECOND * (deep is not None), _DOUBT, singular or pulsed)
    if free and task.sums:
        own, deep = (deep, None) if deep is not None and is_on_sums(deep) else (None, deep)
        yield Way(lambda: iter(DeepTraining(task.fork(), own, on_sums=True)), 0.0, _DEEP_DOUBT)
    functions = dict(start.functions) if start else None
    yield Way(
        lambda: iter(DeepTraining(task.fork(), deep, functions)),
        _DEEP * SECOND * (deep is None),
        _DOUBT if pulsed else _DEEP_DOUBT,
    )
    if marches:
        if axes <= MOST_AXES:
            yield Way(
                lambda: marching(task.fork(), False), _WIDE_WINDOWS[axes == 1 or pulsed] * SECOND, _DOUBT, singular
            )
        yield Way(lambda: marching(task.fork(), True), _DEEP_WINDOWS * SECOND, _DOUBT)


@contextmanager
def plain_torch() -> Iterator[None]:
    """Sets the caller's modes aside. A device context slows every call, so it is entered only if needed."""
    on_cpu = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with torch.inference_mode(False), torch.no_grad(), on_cpu:
        yield


def solve(model: Form, request: SolveOptions) -> SolveResult:
    """The best result that was judged. `request.keep` has had it already if this is interrupted."""
    with plain_torch():
        return _Training(TrainingProblem(model, request)).run()


class _Training:
    def __init__(self, task: TrainingProblem) -> None:
        self.task, self.request = task, task.request
        self.best: SolveResult | None = None
        self.unseen = False  # no further training could be judged

    def run(self) -> SolveResult:
        try:
            return self._in_turns()
        except KeyboardInterrupt:
            if self.best is None:
                self._offer(self._untrained())
            raise

    def _in_turns(self) -> SolveResult:
        ways, budget, failure = list(_ways(self.task)), self.task.budget, None
        judged: Way | None = None  # its outlook is out of date until its next turn, which costs little
        while ways and not (self.unseen or (self.best and self.best.converged)):
            way, before, judged = judged or min(ways, key=Way.claim), budget.work, None
            try:
                progress = next(way.progress)
            except (StopIteration, Exhausted, NonFiniteError) as error:
                failure = failure or (error if isinstance(error, NonFiniteError) else None)
                ways.remove(way)
                continue
            finally:
                way.spent += budget.work - before
            if isinstance(progress, Candidate):
                self._offer(progress)
                judged = way
            else:
                way.note(progress)
        if self.best is None:
            if failure:
                raise failure
            self._offer(self._untrained())
        assert self.best
        advice = "" if self.best.converged else f" {self._advice()}"
        return replace(self.best, message=self.best.message + advice, seconds=self.request.seconds)

    def _untrained(self) -> Candidate:
        """What there is to return when the time ends before anything is judged."""
        task = self.task
        iterate = task.newest[0] if task.newest else task.iterate_of(build(task.frame, task.pieces, [1]))
        return Candidate(iterate.net, iterate.parameters(), task.modules_of(iterate), [], Assessment(math.inf), False)

    def _offer(self, candidate: Candidate) -> None:
        task, request, found, p = self.task, self.request, candidate.assessment, candidate.parameters
        self.unseen = bool(found.unseen) or (found.error <= request.tol and not task.sure)
        if self.best and not (candidate.converged or self.unseen or found.error <= self.best.error_estimate):
            return
        fields = task.fields_of(candidate)
        message = self._verdict(found, candidate.converged)
        self.best = SolveResult(fields, task.layout, p, candidate.converged, found.error, message, found.fit)
        self.best.tol = request.tol
        request.offer(copy.copy(self.best))

    def _verdict(self, found: Assessment, converged: bool) -> str:
        model, tol = self.task.model, self.request.tol
        if converged:
            return "converged"
        if found.worst is None:
            return "not converged: the error could not be estimated."
        if not self.task.sure:
            return "not converged: the problem has a feature too long and thin for the points to follow."
        if found.unseen:
            return f"not converged: {found.unseen}."
        if found.error <= tol:
            return "not converged: the estimates have not settled."
        name = model.fields[found.field].name
        if found.loose:
            return f"not converged: the conditions and data barely fix {name}, which could be off by {found.error:.1e}."
        where = ", ".join(f"{c.name} = {x:.4g}" for c, x in zip(model.coordinates[:6], found.worst, strict=False))
        return f"not converged: the error of {name} is about {found.error:.1e}, and largest near {where}."

    def _advice(self) -> str:
        ran_out = self.task.budget.ran_out
        if self.unseen:
            return 'Try method="spectral".'
        if ran_out == "time":
            return "The time ran out; allow more with max_time."
        if self.request.optimizer in ("adam", "lbfgs"):
            return 'Try more steps, a looser tol, or optimizer="gauss-newton", which reaches far smaller errors.'
        if ran_out:
            return f"Allow more {'steps' if ran_out == 'steps' else 'time with max_time'}, or loosen tol."
        return "Training stopped improving; try a looser tol, another seed, a larger network or the default settings."
