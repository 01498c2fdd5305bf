"""The network solve: several ways of training take turns, until one meets the tolerance.

No analysis tells beforehand whether a wide layer, a deep network or windows in time will serve. So each gets a share
of the work, and the one that is getting somewhere gets most of it.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from operator import methodcaller

import torch

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.network import build
from symbolic_pinn.solver.network.assessment import Assessment
from symbolic_pinn.solver.network.budget import SECOND, Exhausted
from symbolic_pinn.solver.network.choices import is_shallow
from symbolic_pinn.solver.network.deep import DeepTraining
from symbolic_pinn.solver.network.marching import can_march, marching
from symbolic_pinn.solver.network.problem import Candidate, TrainingProblem
from symbolic_pinn.solver.network.result import TrainedNetwork
from symbolic_pinn.solver.network.shallow import MOST_AXES, shallow
from symbolic_pinn.solver.network.windows import WindowedNetwork
from symbolic_pinn.solver.result import SolveOptions, SolveResult

_LEADING = 0.05  # an error below which a way of training may lead
_ADVANCING = 0.5  # the price of work for a way that keeps finishing windows of time
_STAGNANT = 4.0  # how much dearer work is for a way whose error has stopped falling
_BEHIND = 6.0  # how much dearer work is for the others while one leads


class _Way:
    """A way of training. `handicap` is the work that the others do before it begins.

    An `unsuited` one, as sines are for a singular solution, never leads and always counts as stagnant.
    """

    def __init__(
        self, run: Callable[[], Iterable[float | Candidate | None]], handicap: float, unsuited: bool = False
    ) -> None:
        self.unsuited = unsuited
        self.handicap, self.spent, self.next_cost = handicap, 0.0, 0.0
        self.advanced = 0.0  # the work spent when it last finished a window
        self.errors: list[tuple[float, float]] = []  # the work spent, and the error then
        self.progress = (progress for _ in [0] for progress in run())  # it does nothing before its first turn

    @property
    def error(self) -> float:
        """The least so far, if that has halved since a third of the work was spent."""
        least = min((error for _, error in self.errors), default=math.inf)
        earlier = min((error for spent, error in self.errors if spent <= self.spent / 3), default=math.inf)
        return least if least < earlier / 2 and not self.unsuited else math.inf

    def claim(self, leader: _Way) -> float:
        """The way with the least of this goes next."""
        if self.spent + self.next_cost < 2 * self.advanced:
            return (self.handicap + self.spent) * _ADVANCING
        price = _BEHIND if leader is not self and leader.error < _LEADING else 1.0
        stagnant = self.unsuited or (len(self.errors) > 2 and self.error == math.inf)
        return (self.handicap + self.spent + self.next_cost) * max(price, _STAGNANT if stagnant else 1.0)


def _ways(task: TrainingProblem) -> Iterator[_Way]:
    request, model = task.request, task.model
    start = request.start.fields if request.start and isinstance(request.start.fields, TrainedNetwork) else None
    net = None if start is None or isinstance(start.net, WindowedNetwork) else copy.deepcopy(start.net)
    wide, deep = (net, None) if net is not None and is_shallow(net) else (None, net)
    settings = (request.network, request.optimizer, request.steps, request.points)
    free = all(setting is None for setting in settings) and not task.has_trained_functions
    singular = bool(task.clashes or len(task.corners))
    if free and len(model.coordinates) <= MOST_AXES:
        yield _Way(lambda: shallow(task.fork(), wide), 0.0 if deep is None else SECOND, singular)
    functions = dict(start.functions) if start else None
    yield _Way(lambda: DeepTraining(task.fork(), deep, functions), 0.2 * SECOND * (free and deep is None))
    if free and can_march(model):
        if len(model.coordinates) <= MOST_AXES:
            yield _Way(
                lambda: marching(task.fork(), False), (0.1 if len(model.coordinates) == 1 else 1.0) * SECOND, singular
            )
        yield _Way(lambda: marching(task.fork(), True), 2 * SECOND)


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
        while ways and not (self.unseen or (self.best and self.best.converged)):
            leader = min(ways, key=lambda way: way.error)
            way = min(ways, key=methodcaller("claim", leader))
            before = budget.work
            try:
                progress = next(way.progress)
            except (StopIteration, Exhausted, NonFiniteError) as error:
                failure = failure or (error if isinstance(error, NonFiniteError) else None)
                ways.remove(way)
                continue
            finally:
                way.spent += budget.work - before
            way.next_cost = 0.0 if progress is None or isinstance(progress, Candidate) else progress
            way.advanced = way.spent if progress is None else way.advanced
            if isinstance(progress, Candidate):
                way.errors.append((way.spent, progress.assessment.error))
                self._offer(progress)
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
