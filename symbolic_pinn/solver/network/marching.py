"""Windows in time, each with a network that starts from the end of the one before (Krishnapriyan et al., 2021).

The error that a window inherits is carried through its linearised equations, so the estimate sees any growth.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy
import torch
from torch import Tensor, nn

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.network import frame_of
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.ansatz import AnsatzNetwork
from symbolic_pinn.solver.network.assessment import Assessment, ErrorEquation
from symbolic_pinn.solver.network.coefficients import order_along
from symbolic_pinn.solver.network.deep import DeepTraining
from symbolic_pinn.solver.network.hazards import LINEAR
from symbolic_pinn.solver.network.jacobian import block_rows
from symbolic_pinn.solver.network.passes import Passes
from symbolic_pinn.solver.network.problem import Candidate, TrainingProblem
from symbolic_pinn.solver.network.schedule import Outlook, Progress
from symbolic_pinn.solver.network.shallow import Reach, ShallowLadder
from symbolic_pinn.solver.network.windows import WindowedNetwork
from symbolic_pinn.symbolic.expr import nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Place

_FIRST = 0.25  # the first window, as a share of the span
_SHORTEST = 1e-7
_LOCAL = 0.5  # the share of the tolerance for the windows' own errors, whose squares add up
_WAVES_IN_TIME = {True: 12, False: 5}  # for an ODE and for a PDE; more would cost more than a shorter window
_PASSES = 3
_ROUGH = 0.3  # an error above which a shorter window is always worth trying

Attempt = tuple[Candidate, ErrorEquation]


def can_march(form: Form) -> bool:
    """Whether the problem is one of initial values, in which each instant depends on the one before alone."""
    if (time := form.time) is None or form.coordinates[time].periodic or form.vector.size or form.observations:
        return False
    start, exprs = (time, form.coordinates[time].low), [expr for block in form.blocks for expr in block.residuals]
    pins = [pin for block in form.blocks for pin in block.place.pinned if pin[0] == time]
    stencils = [term.stencil(form) for term in form.nonlocal_terms]
    remembers = any(axis == time for stencil in stencils for axis, _ in stencil.moved)
    remembers |= any(axis == time for expr in exprs for jet in nodes.jets(expr) for axis, _ in jet.pinned)
    timeless = any(time not in field.axes for field in form.fields) or any(load.axis == time for load in form.loads)
    return bool(pins) and set(pins) == {start} and not (remembers or timeless or form.variants)


class _Past(NamedTuple):
    """The last window's network, and weights of its tangents that stand for its error."""

    passes: Passes
    equation: ErrorEquation
    drift: Tensor


class March:
    """One pass from the start to the end. `tightness` multiplies the windows' tolerance."""

    def __init__(self, task: TrainingProblem, deep: bool, tightness: float) -> None:
        form, time = task.model, task.model.time
        assert time is not None
        self.task, self.deep, self.tightness, self.time = task, deep, tightness, time
        still = (0,) * len(form.coordinates)
        self.jets = [
            Jet(field, (*still[:time], order, *still[time + 1 :]))
            for field in range(len(form.fields))
            for order in range(order_along(form, time, field))
        ]
        self.handover = Constraint(form, [Block("initial", tuple(jet.symbol for jet in self.jets), name="window")])
        self.start, self.stop = form.coordinates[time].low, form.coordinates[time].high
        self.edges, self.nets, self.rates = [self.start], list[nn.Module](), dict[sympy.Expr, float]()
        self.samples = list[tuple[float, Tensor]]()  # each window's share of the span, and values of the fields in it
        self.settled = True  # whether no stiff switch or nonlinear growth lies within the inherited error
        self.past: _Past | None = None
        self.reach: Reach | None = None
        self.refused = math.inf  # the error of a longer window from the same start
        self.squares, self.spreads = np.zeros(len(form.fields)), np.zeros(len(form.fields))

    def _window(self, start: float, stop: float) -> TrainingProblem:
        whole, task, time = self.task, self.task.fork(), self.time
        coordinates = list(whole.model.coordinates)
        coordinates[time] = replace(coordinates[time], low=start, high=stop)
        task.model = replace(whole.model, coordinates=tuple(coordinates))
        share = (stop - start) / (self.stop - self.start)
        task.frame, task.least_spreads = frame_of(task.model, whole.model.scales), self.spreads
        task.tol = _LOCAL * self.tightness * whole.tol * math.sqrt(max(share, 0.1))

        def moved(constraint: Constraint) -> Constraint:
            _ = constraint.lowered  # so that the copies share it
            other = copy.copy(constraint)
            other.model = task.model
            return other

        renamed = {c: moved(c) for c in whole.constraints if self.past is None or time not in dict(c.place.pinned)}
        task.constraints, task.weighting = list(renamed.values()), whole.weighting.copied(renamed)
        boxes = {new: whole.boxes[old] for old, new in renamed.items() if old in whole.boxes}
        task.boxes = {c: b[(b[:, 0, time] < stop) & (b[:, 1, time] >= start)] for c, b in boxes.items()}
        sizes = whole.model.scales.field_scale[[jet.field for jet in self.jets]]
        for c in task.constraints:  # a short window's rates are large
            if c.group == "pde":
                task.weighting.sizes[c] = np.maximum(task.weighting.sizes[c], self._rates(c, stop - start))
        if self.past is not None:
            handover, passes = moved(self.handover), self.past.passes
            handover.place = Place(((time, start),))
            task.constraints.append(handover)
            task.weighting.add(handover, sizes / (stop - start) ** np.array([jet.orders[time] for jet in self.jets]))
            task.targets, task.sharp = {handover: lambda p: passes.jets(p, self.jets)}, whole.sharp._replace(broken=[])
        return task

    def _rates(self, constraint: Constraint, length: float) -> np.ndarray:
        """The size of each equation's terms in time, over a window of this length."""
        scales, found = self.task.model.scales, []
        for expr in constraint.sides[0]:
            order = max((jet.orders[self.time] for jet in nodes.jets(expr)), default=0)
            level = {jet.symbol: 0 for jet in nodes.jets(expr) if jet.orders[self.time] == order > 0}
            if expr not in self.rates:
                self.rates[expr] = scales.size(expr - expr.xreplace(level)) if order else 0.0
            found.append(self.rates[expr] * ((self.stop - self.start) / length) ** order)
        return np.array(found)

    def _placed(self, outlook: Outlook, window: TrainingProblem) -> Outlook:
        ends, span = (window.model.low[self.time], window.model.high[self.time]), self.stop - self.start
        return outlook._replace(done=(ends[0] - self.start) / span, reach=(ends[1] - self.start) / span)

    def _shallow(self, task: TrainingProblem) -> Generator[Outlook, None, Attempt | bool]:
        """The window's network; or True if the window is too long, and False if no network is wide enough."""
        longest = _WAVES_IN_TIME[len(task.model.coordinates) == 1]
        reach = self.reach or tuple(longest if axis == self.time else 6 for axis in range(len(task.model.coordinates)))
        ladder = ShallowLadder(task, reach, self.nets[-1] if self.nets else None)
        before = math.inf
        while ladder.fits():
            yield self._placed(ladder.outlook(), task)
            ladder.train()
            candidate, equation = ladder.judge()
            self.reach = ladder.reach
            error, others = candidate.assessment.error, [axis for axis in range(len(reach)) if axis != self.time]
            if candidate.assessment.unseen:
                return False
            if candidate.converged or self._will_do(candidate.assessment, min(before, self.refused)):
                self.refused = math.inf
                return candidate, equation
            before = error
            if not others or (
                ladder.wanted[0] == self.time and ladder.decided and not _ROUGH > error > self.refused / 2
            ):
                self.refused = error
                return True
            ladder.grow(error, [axis for axis in ladder.wanted if axis != self.time] or others)
            if not ladder.decided and max(ladder.reach) > 2 * max(reach):  # nothing helps, so try both
                self.reach = ladder.reach
                return True
        return False

    def _will_do(self, found: Assessment, before: float) -> bool:
        """An error that refinement hardly lowers, as from a rough start, may take most of the tolerance."""
        return found.settled and before / 1.5 < found.error < 0.7 * self.tightness * self.task.tol

    def _deep(self, task: TrainingProblem) -> Generator[Outlook, None, Attempt | bool]:
        start, last = None, self.nets[-1] if self.nets else None
        if isinstance(last, AnsatzNetwork) and not last.ansatz.faces and last.ansatz.time is None:
            start = copy.deepcopy(last)
            start.frame = task.frame
        training, before = DeepTraining(task, start), math.inf
        for progress in training:
            if not isinstance(progress, Candidate):
                yield self._placed(progress, task)
            elif progress.assessment.unseen:
                return False
            elif progress.converged or self._will_do(progress.assessment, before):
                return progress, training.equation
            else:
                before = progress.assessment.error
        return False

    def _inherited(self, task: TrainingProblem, equation: ErrorEquation) -> Tensor:
        """The weights of the tangents that answer the last window's error at the handover."""
        pull = torch.zeros_like(equation.whole.gradient)
        for block, roots, _ in equation.laws.sheets if self.past else ():
            if self.past and block.constraint in task.targets:
                points, (_, before, drift) = block.batches[0].points, self.past
                errors = torch.stack([before.field_rows(jet, points) @ drift for jet in self.jets], 1)
                rows = block_rows(block, equation.iterate, equation.columns, roots)[1]
                pull += (errors * roots).flatten() @ rows.flatten(0, 1)
        return equation.inverse(distributed.total(pull))[: equation.columns.weights]

    def __iter__(self) -> Progress:
        span, cuts = self.stop - self.start, [*self.task.features.cuts(self.time), self.stop]
        length, solve = _FIRST * span, self._deep if self.deep else self._shallow
        worst, amplified = Assessment(0.0), 0.0
        while (start := self.edges[-1]) < self.stop:
            stop = float(next(cut for cut in cuts if cut > start))
            if (windows := math.ceil((stop - start) / length - 0.1)) > 1:
                stop = start + (stop - start) / windows
            task = self._window(start, stop)
            attempt = yield from solve(task)
            if isinstance(attempt, bool):
                if not attempt or (length := (stop - start) / 2) < _SHORTEST * span:
                    return
                continue
            candidate, equation = attempt
            inherited = self._inherited(task, equation)
            values = [Jet(field, (0,) * len(task.frame.centre)) for field in range(len(self.squares))]
            carried = [float((equation.field_rows(j, equation.points) @ inherited).square().mean()) for j in values]
            squares = equation.errors**2 + carried
            self.squares += squares * (stop - start) / span
            self.spreads = np.maximum(self.spreads, equation.spreads * math.sqrt((stop - start) / span))
            if (error := math.sqrt((squares / equation.spreads**2).max())) >= worst.error:
                worst = candidate.assessment._replace(error=error, loose=False)
            hazards = task.hazards(equation)
            amplified = hazards.amplified(max(amplified, error))
            self.settled &= not hazards.grazes(error, equation.spreads) and amplified <= max(LINEAR, worst.error)
            self.past = _Past(equation.iterate.passes, equation, inherited + equation.drift)
            equation.iterate.passes.keeping = False
            self.edges.append(stop)
            self.nets.append(candidate.net)
            self.samples.append(((stop - start) / span, equation.iterate.passes.jets(equation.points, values)))
            if candidate.assessment.error < task.tol / 4 and stop - start > length / 2:
                length *= 1.3
        yield self._joined(worst, amplified)

    def _joined(self, worst: Assessment, amplified: float) -> Candidate:
        samples = [(share, on_host(values)) for share, values in self.samples]
        mean = sum(share * values.mean(axis=0) for share, values in samples)
        variance = sum(share * ((values - mean) ** 2).mean(axis=0) for share, values in samples)
        errors = np.sqrt(self.squares) / np.maximum(np.sqrt(variance), self.spreads)
        error = float(errors.max()) if np.isfinite(errors).all() else math.inf
        error = error if self.settled else max(error, min(amplified, LINEAR))
        net, found = (
            WindowedNetwork(self.nets, self.edges, self.time),
            worst._replace(error=error, settled=self.settled),
        )
        return Candidate(
            net, self.task.first_parameters, {}, [], found, error <= self.task.tol and self.settled and self.task.sure
        )


def marching(task: TrainingProblem, deep: bool) -> Progress:
    """Marches again with tighter windows, if their errors have added up to more than the tolerance."""
    tightness, error = 1.0, math.inf
    for _ in range(_PASSES):
        error = math.inf
        for progress in March(task, deep, tightness):
            error = progress.assessment.error if isinstance(progress, Candidate) else error
            yield progress
        if (
            tightness := tightness * (max(0.3 * task.tol / error, 1e-4) if error > task.tol else 0.01)
        ) * task.tol < 1e-13 or error == math.inf:
            return
