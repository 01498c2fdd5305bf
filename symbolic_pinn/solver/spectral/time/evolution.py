"""Initial-value problems as a scheme: the method of lines, with an error estimate that accounts for amplification."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.budget import SECOND, Budget
from symbolic_pinn.solver.spectral.scheme import ErrorEstimate, Pair, far_apart
from symbolic_pinn.solver.spectral.time.amplification import Disturbance, phases_of
from symbolic_pinn.solver.spectral.time.control import Accuracy
from symbolic_pinn.solver.spectral.time.estimate import estimate_of
from symbolic_pinn.solver.spectral.time.integrate import Integrator, Schedule
from symbolic_pinn.solver.spectral.time.kinds import integrator_for
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.oscillations import Oscillations
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm
from symbolic_pinn.solver.spectral.time.radau import radau
from symbolic_pinn.solver.spectral.time.run import Run
from symbolic_pinn.solver.spectral.time.system import SemiDiscrete

_FINER = 8.0  # how much tighter the check's time steps are
_LEAST_FACTOR = 1e-4, 0.02, 0.15  # on the target at one time, by the dimension of space, with which its cost rises
_NEARLY = 0.12  # a factor on the target that one more check is likely to make up
_MANY_PERIODS = 100
_STEERED = 0.03  # of the target: a run with a smaller score had its steps set by something else
_GROWS = 3.0  # the logarithm of an amplification at which small values start to matter
_RUNAWAY = 1e9  # a trial in a fit is dropped once a field is this many times its expected scale
_MISJUDGED = 4.0  # a run is repeated if a field's scale was overestimated this many times
_ODE_RUN = 8 * SECOND  # the work after which an ODE is given up, without max_time
_SETTLING = 1 / 16  # of the span
_SWOLLEN, _FEW, _FEW_STEPS = 8, 200, 12  # a run that grows by this factor, from so many unknowns or steps, is vetted
_REPORTS = 0.2  # seconds between reports of progress
_UNJUDGED = 1e6  # times a field's scale, so that its error steers nothing
_GRADED = 0.02  # on the check's first step, since more stages do little for a fractional power of the time
_FAINT = 0.3  # of its scale: a smaller field needed its relative error controlled
_LOST = 1e-10  # a field that has fallen to this share of its peak was no longer followed


class Evolution:
    """Steps a semi-discrete system along `axis`, from its `start` to its other end.

    `first` gives the coarsest system that sees the problem's features at given parameters. `aim` is a factor on the
    first target.
    """

    evolves = True

    def __init__(
        self,
        form: Form,
        budget: Budget,
        breakpoints: Breakpoints,
        first: Callable[[ParameterValues], SemiDiscrete],
        axis: int,
        start: float,
        aim: float = 1.0,
    ) -> None:
        self.form, self.budget, self.breakpoints, self._first = form, budget, breakpoints, first
        self.axis, self.start, self._aim = axis, start, aim
        low, high = form.coordinates[axis].low, form.coordinates[axis].high
        self.end = high if start == low else low
        self._ode = len(form.coordinates) == 1
        self._last: Run | None = None
        self._check: Run | None = None  # the last, if it may still serve as a first run
        self._promoted: Run | None = None
        self._singular = isinstance(form, ChannelForm) and form.singular

    @property
    def moving(self) -> list[int]:
        return self.breakpoints.moving

    def first_target(self, tol: float) -> float:
        """An ODE's accuracy costs next to nothing, and its errors have a long way to grow."""
        return tol * self._aim * (0.1 if self._ode else 0.8)

    def solve(self, setting: ParameterValues, target: float, sensitivities: bool = False) -> Run:
        if (promoted := self._promoted) and promoted.setting is setting and not sensitivities:
            return promoted
        self._promoted = None
        last = self._last
        if last and far_apart(last.setting, setting, [] if self._ode else self.moving):
            last = None
        system = (last.integrator.system if last else self._first(setting)).restarted(target)
        stages = self._stages(system, setting)
        run = self._run(system, setting, self._accuracy(target, system, last), stages, sensitivities, last)
        if run.reach == 1 and self._misjudged(run, wanted := self._accuracy(target, system, run)):
            run = self._run(run.integrator.system.restarted(target), setting, wanted, stages, sensitivities, run)
        self._last = run if run.reach == 1 else self._last
        return run

    def enriched(self, coarse: Run, target: float, sensitivities: bool = False) -> Run | None:
        if coarse.integrator.final:
            return coarse
        if coarse.reach < 1 or self.budget.exhausted:
            return None
        if not np.isfinite(coarse.growth).all():
            return coarse
        accuracy = replace(
            self._accuracy(target / (_FINER if self._ode else _FINER / 2), coarse.integrator.system, coarse),
            adapt=False,
        )
        system, stages = None, coarse.integrator.tableau.stages + (2 if self._ode else 1)
        with self.budget.in_time():
            system = coarse.integrator.system.enriched()
        if system is None:
            return None
        disturbance = None
        if isinstance(system, OdeSystem):
            edges = np.array([self.start, *(step.end for step in coarse.steps)])
            phases = phases_of(system, edges, [step.middle for step in coarse.steps], coarse.setting, stages)
            disturbance = Disturbance(bool(accuracy.growth), phases)
        fine = self._run(system, coarse.setting, accuracy, stages, sensitivities, coarse, disturbance)
        self._check = fine if fine.reach == 1 and coarse is not self._promoted else None
        return fine if fine.reach == 1 else None

    def moved(self, fine: Run, setting: ParameterValues, target: float) -> Run:
        before = fine.integrator
        system = before.first_system
        if not self._ode and (setting.parameters != fine.setting.parameters)[self.moving].any():
            system = self.solve(setting, target).integrator.system.enriched()
        return self._run(system, setting, before.control.accuracy, before.tableau.stages, True, fine)

    def tightened(self, target: float, coarse: Run, factor: float) -> float:
        ratio = coarse.integrator.system.least_ratio
        line = not self._ode and len(self.form.space) == 1  # elsewhere a further check costs as much as a finer pair
        narrow = line and factor > max(ratio / 2, _NEARLY) and coarse.score > _STEERED * target
        self._promoted = self._check if narrow else None
        if self._promoted:  # a narrow miss needs only one more run, with the check as the first of the pair
            return self._promoted.integrator.control.accuracy.target
        if ratio or coarse.reach < 1:  # the score holds neither a front's width nor what was not reached
            return target * max(factor, _LEAST_FACTOR[1])
        least = _LEAST_FACTOR[0 if self._ode else min(len(self.form.space), 2)]
        return min(target, max(3 * coarse.score, _STEERED**3 * target)) * max(factor, least)

    def estimate(self, pair: Pair) -> ErrorEstimate:
        return estimate_of(pair.coarse, pair.fine, self.budget)

    def _stages(self, system: SemiDiscrete, setting: ParameterValues) -> int:
        """More stages take longer steps. They are nearly free while Python's own overhead is most of a step."""
        digits, dimension = -math.log10(self.budget.request.tol), len(self.form.coordinates) - 1
        least, most = ((7, 9 if len(self.form.fields) < 12 else 7), (4, 7))[min(dimension, 1)]
        driven = dimension < 2 and self._schedule(system, setting).oscillations.periods > _MANY_PERIODS
        if driven or (system.linear and not system.forgets):  # waves, whose equal steps reuse one factorisation
            least, most = 7, max(most, 8)
        return min(max(round(least - 2 + 0.6 * digits), least), most)

    def _misjudged(self, run: Run, wanted: Accuracy) -> bool:
        """Whether what a run has shown of growth and of the fields' scales asks for another."""
        control = run.integrator.control
        if wanted.growth and not control.accuracy.growth and not self._followed(run):
            return True
        return bool((control.assumed > _MISJUDGED * wanted.scales).any()) and not (self._ode and wanted.relative)

    def _followed(self, run: Run) -> bool:
        """Whether a run that knew nothing of growth resolved it anyway."""
        if (run.growth > run.integrator.tableau.stages).any() or not run.integrator.system.holds_patterns():
            return False
        sizes = np.array([np.sqrt(step.system.unknowns.totals((step.modes**2).sum(axis=0))) for step in run.steps])
        control = run.integrator.control
        lost = sizes < (np.maximum.accumulate(sizes) * _LOST if control.accuracy.relative else control.scales * _FAINT)
        return bool(run.growth[np.logical_or.accumulate(lost.any(axis=1))].sum() < _GROWS)

    def _accuracy(self, target: float, system: SemiDiscrete, last: Run | None) -> Accuracy:
        scales, growth = self.form.scales.field_scale * 0.3, None
        if last:
            deviation = last.moments[1]
            scales = np.where(deviation > last.noise, deviation, scales)
            if _GROWS < last.growth.sum() < math.inf:
                times = np.array([self.start, *(step.end for step in last.steps)])
                growth = times, np.append(0.0, np.cumsum(last.growth + 1e-9))
        if isinstance(self.form, ChannelForm) and not self._ode:  # a remembered operand is as good as its fields
            scales = scales * np.where(np.arange(len(scales)) < len(self.form.original.fields), 1.0, _UNJUDGED)
        relative = growth is not None or (self._ode and not (system.constant and integrator_for(system) is Integrator))
        layered = self._singular or (system.forgets and not growth)
        return Accuracy(target, scales, relative, growth, self._settling if layered else 0.0, guessed=last is None)

    @cached_property
    def _settling(self) -> float:
        """Readings need accuracy where they are, however early that is."""
        times = (np.abs(each.points[:, self.axis] - self.start) for each in self.form.observations)
        early = (np.quantile(since[since > 0], 0.1) for since in times if since.any())
        return float(min([_SETTLING * abs(self.end - self.start), *early]))

    def _run(
        self,
        system: SemiDiscrete,
        setting: ParameterValues,
        accuracy: Accuracy,
        stages: int,
        sensitivities: bool,
        last: Run | None,
        disturbance: Disturbance | None = None,
    ) -> Run:
        budget, request = self.budget, self.budget.request
        limit = budget.spent + _ODE_RUN if self._ode and request.max_time is None else math.inf
        ceiling, reported = _RUNAWAY * accuracy.scales if budget.trial else math.inf, request.seconds
        vetted = max(len(system.unknowns.field), _FEW), _FEW_STEPS

        def proceed(integrator: Integrator, work: float) -> bool:
            nonlocal reported, vetted
            budget.spent += work
            size, steps = len(integrator.system.unknowns.field), len(integrator.steps)
            if steps and not self._ode and (size > _SWOLLEN * vetted[0] or steps > _SWOLLEN * vetted[1]):
                vetted = max(size, vetted[0]), max(steps, vetted[1])
                if not np.isfinite(Run(integrator).growth).all():
                    integrator.final = True
                    return False
            if request.seconds > reported + _REPORTS and not budget.trial:
                reported = request.seconds
                budget.note(integrator.fields, setting)
                request.report("stepping", fraction=integrator.reach)
            budget.limit = 0.0 if budget.spent > limit else budget.limit
            return not (budget.exhausted or (integrator.control.scales > ceiling).any())

        first = abs(last.steps[0].end - self.start) if last else math.inf
        if self._singular and last and stages > last.integrator.tableau.stages:
            first *= _GRADED
        integrator = integrator_for(system)(
            system,
            setting,
            self._schedule(system, setting),
            radau(stages),
            accuracy,
            proceed,
            sensitivities,
            first,
            disturbance,
        )
        with budget.in_time():
            return Run(integrator.run())
        return Run(integrator.run())  # which gives up at once

    def _schedule(self, system: SemiDiscrete, setting: ParameterValues) -> Schedule:
        breaks, knots = (each[self.axis] for each in self.breakpoints.at(setting))
        stops, impulses = np.array([self.start, *breaks, self.end]), dict[float, list[int]]()
        for index, (load, time) in enumerate(zip(self.form.loads, self.breakpoints.loads(setting), strict=True)):
            nearest = float(stops[np.abs(stops - time).argmin()])
            if load.axis == self.axis and abs(nearest - time) <= 1e-9 * abs(self.end - self.start):
                impulses.setdefault(nearest, []).append(index)
        vibrates = system.unknowns.order.max() > 1
        resonant = vibrates or len(self.form.fields) > 1 or not (system.forgets or self._ode)
        oscillations = Oscillations(self.form, self.axis, setting, resonant, knots if vibrates else knots[:0])
        return Schedule(self.axis, self.start, self.end, breaks, knots, impulses, oscillations)
