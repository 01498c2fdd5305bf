"""A fit to several experiments, at a cost that grows linearly with their number.

The basin is sought on one experiment or, where that leaves an unknown open, on a few with each unknown tied to one
value for all. The optima found there are refined on all experiments. One that then fits badly searches its own
unknowns alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from symbolic_pinn import inference
from symbolic_pinn.errors import NonFiniteError, UsageError
from symbolic_pinn.inference import Fit
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.solver.family.fields import FamilyFields
from symbolic_pinn.solver.family.members import unpacked
from symbolic_pinn.solver.family.predictions import Experiments, Sparse, stacked
from symbolic_pinn.solver.family.sweep import ParameterSweep
from symbolic_pinn.solver.family.workers import Workers
from symbolic_pinn.solver.inverse.conditions import conditions_as_readings
from symbolic_pinn.solver.inverse.frequencies import tuned_starts
from symbolic_pinn.solver.inverse.predictions import Predictor, drift
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.symbolic.families.members import Values
from symbolic_pinn.symbolic.model import Observation
from symbolic_pinn.symbolic.structure import all_jets

_PILOTS, _READINGS = 4, 8  # the fewest experiments in the search, and the fewest readings there for each unknown
_CANDIDATES = 3  # optima of the tied fit that are untied
_CLOSE = 10.0  # in log-likelihood: an optimum this near to the best on a few experiments may win on all
_TIE = 2.0  # in log-likelihood: a 95% interval would hold an optimum that is only this much worse
_ALONE, _VAGUE = 3, 1.0  # one experiment leads if it has this many readings an unknown, and such relative errors
_FAILED = 0.5  # a doubtful fit that leaves this share of the variance is searched again as a whole
_POOR = 0.05  # the unexplained share of the variance above which a fit may be a false one
_OUTLYING = 3.0  # an experiment whose mean square is this many times the median may be at a false optimum
_PATIENCE = 2  # searches of single experiments in a row that may find nothing better
_OWN_CALLS = 50  # that such a search may take
_BETTER = 0.7  # the share of its misfit that such a search must leave
_ROUNDS, _TIGHTER = 4, 0.03  # of fitting and judging, and the factor on the solver's target between them


class Study:
    def __init__(self, form: Form, request: SolveOptions, workers: Workers) -> None:
        self.request, self.workers, start = request, workers, request.start
        self.layout: ParameterVector = start.layout if start else form.vector
        self.form = conditions_as_readings(form, ParameterValues(form, self.layout, self.layout.start()), request.tol)
        self.numbers = {values: number for number, values in enumerate(form.members.measured)}
        self.whole = self._experiments(list(self.numbers))

    def solve(self) -> SolveResult:
        start = self.request.start
        fit = self._fit([start.parameters], search=False) if start and start.converged else self._searched()
        searched = fit
        while fit.unresolved and not self.request.expired:
            self.layout, p = self.layout.refined(fit.unresolved, fit.parameters)
            self.whole = self._experiments(list(self.numbers))
            fit = self._fit([p], search=False)
        for _ in range(_ROUNDS):
            result, moved = self._judged(fit)
            if moved is None or self.request.expired:
                break
            self.whole.tightening *= _TIGHTER
            fit = self._fit([moved], search=False)
        fit = fit if fit is searched else fit.with_optima(searched.others, searched.rival)
        if result.converged and (moved is not None or not fit.settled):
            message = "not converged: the estimates have not settled. Give guesses or bounds for the unknowns."
            return replace(result, fit=fit, converged=False, message=message)
        return replace(result, fit=fit)

    def profile(self, fit: Fit, quantity: Observation, level: float) -> tuple[float, float]:
        form, read = self.form, Predictor([quantity], self.request.tol)
        jets, values = all_jets(form, quantity.expr), tuple(quantity.points[0, form.parameters].tolist())
        if any(jet.orders[axis] or axis in dict(jet.pinned) for jet in jets for axis in form.parameters):
            raise UsageError("a profile reads the fields at one value of the parameters", fix="use `stderr` instead")

        def predict(p: np.ndarray, rough: bool) -> Sparse | None:
            if (prediction := self.whole.predict(p, rough)) is None:
                return None
            fields = self._drafted([values] if jets else [], p)
            return stacked([prediction, read.of(fields, ParameterValues(form, self.layout, p))])

        observations = [*self.whole.observations, quantity]
        return inference.profile_interval(predict, observations, fit, level, tol=self.request.tol)

    def _experiments(self, chosen: Sequence[Values]) -> Experiments:
        return Experiments(self.form, self.layout, self.workers, self.request.tol, {v: self.numbers[v] for v in chosen})

    def _searched(self) -> Fit:
        start, pilots = self.request.start, self._pilots()
        if start or (len(pilots.chosen) == len(self.numbers) and self.layout.of_one().size == self.layout.size):
            return self._repaired(self._fit([start.parameters] if start else self._starts(pilots), search=True))
        fits = [self._fit([p], search=False) for p in self._candidates(pilots)]
        best, *others = sorted(fits, key=lambda fit: -fit.log_likelihood)
        best = self._repaired(best)
        if best.doubtful and self.layout.of_one().size < self.layout.size:  # tying may have hidden the best basin
            (near, _), (far, p) = (self._untied(pilots, best.parameters, search) for search in (False, True))
            if far.log_likelihood > near.log_likelihood + _TIE:
                rival = self._repaired(self._fit([self._spread(p, pilots)], search=False))
                best, *others = sorted([best, rival, *others], key=lambda fit: -fit.log_likelihood)
        shared = [estimate for name, estimate in best.estimates.items() if "(" not in name]
        poor = best.doubtful and self._misfits(best).mean() > _FAILED
        if poor or not best.settled or not all(estimate.identifiable for estimate in shared):
            best = self._fit([best.parameters], search=True)
        return _beside(best, others)

    def _pilots(self) -> Experiments:
        """Evenly spaced experiments, with enough readings to fix one value of each unknown."""
        values, counts = list(self.numbers), np.array([sum(map(len, parts)) for parts in self.whole.readings])
        needed = _READINGS * int(self.layout.of_one().flat.sum())
        count = min(len(values), max(_PILOTS, math.ceil(needed / counts.mean())))
        return self._experiments([values[i] for i in np.linspace(0, len(values) - 1, count).round().astype(int)])

    def _starts(self, some: Experiments) -> list[np.ndarray]:
        """The guess, and starts for a member's unknowns from the best-measured experiment alone."""
        values = _best_measured(some)
        setting = self.workers.state.setting(values, some.unknowns(values, self.layout.start()))
        member, scalars = setting.model, len(setting.layout.names)
        own = np.concatenate([member.vector.start()[:scalars], setting.parameters[scalars:]])
        tuned = tuned_starts(member.expressions, member.observations, setting.at(own))
        return [setting.parameters, own, *tuned]

    def _candidates(self, pilots: Experiments) -> list[np.ndarray]:
        """Starts for the whole fit, best first."""
        layout, tied = self.layout, self.layout.of_one()
        starts, one = self._starts(pilots), self._experiments([_best_measured(pilots)])
        found = None
        if sum(len(each.values) for each in one.observations) >= _ALONE * tied.flat.sum() and not tied.bases:
            with suppress(NonFiniteError):
                found = self._part(one, tied, layout.ties, layout.start(), starts, search=True)
        if not (found and found.settled and all(e.stderr < _VAGUE * abs(e.value) for e in found.estimates.values())):
            found = self._part(pilots, tied, layout.ties, layout.start(), starts, search=True)
        others = [np.array(list(optimum.values.values())) for optimum in found.others if not tied.bases]
        starts = [p[layout.ties] for p in (found.parameters, *others[: _CANDIDATES - 1])]
        if len(starts) == 1 or len(pilots.chosen) == len(self.numbers):
            return starts
        fits = [self._untied(pilots, p, search=False) for p in starts]
        best = max(fit.log_likelihood for fit, _ in fits)
        return [self._spread(p, pilots) for fit, p in fits if fit.log_likelihood > best - _CLOSE]

    def _untied(self, pilots: Experiments, p: np.ndarray, search: bool) -> tuple[Fit, np.ndarray]:
        return self._some(pilots, np.unique(pilots.columns), p, search)

    def _spread(self, p: np.ndarray, pilots: Experiments) -> np.ndarray:
        """The vector in which every other experiment has the pilots' median values."""
        spread = np.median(p[pilots.columns], axis=0)[self.layout.ties]
        spread[pilots.columns] = p[pilots.columns]
        return spread

    def _repaired(self, fit: Fit) -> Fit:
        """The fit, once no experiment that stands out finds a better optimum of its own unknowns."""
        layout, values = self.layout, list(self.numbers)
        shared = np.bincount(self.whole.columns.ravel(), minlength=layout.size) > 1
        for _ in range(_ROUNDS):
            p, idle = fit.parameters, 0
            for number in self._suspects(fit):
                entries = (own := layout.of_member(values[number]))[~shared[own]]
                if idle >= _PATIENCE or not len(entries) or self.request.expired:
                    break
                idle, before = idle + 1, fit.residuals[np.concatenate(self.whole.readings[number])]
                with suppress(NonFiniteError):
                    found, moved = self._some(self._experiments([values[number]]), entries, p, search=True)
                    if np.sum(found.residuals[: len(before)] ** 2) < _BETTER * before @ before:
                        p, idle = moved, 0
            if p is fit.parameters or (new := self._fit([p], search=False)).log_likelihood <= fit.log_likelihood:
                break
            fit = new
        return fit

    def _suspects(self, fit: Fit) -> list[int]:
        """The experiments that fit much worse than most, or poorly, worst first."""
        means = self._misfits(fit)
        bar = max(min(_OUTLYING * np.median(means), _POOR), (10 * self.request.tol) ** 2)
        return [int(number) for number in np.argsort(-means) if means[number] > bar]

    def _misfits(self, fit: Fit) -> np.ndarray:
        """Each experiment's mean square residual, as a share of the readings' variance."""
        readings = [each for each in self.whole.observations if each.role == "reading"]
        spreads = np.concatenate([np.full(len(each.values), each.values.std() or 1.0) for each in readings])
        squares = (fit.residuals[: len(spreads)] / spreads) ** 2
        return np.array([squares[np.concatenate(parts)].mean() for parts in self.whole.readings])

    def _some(self, some: Experiments, entries: np.ndarray, p: np.ndarray, search: bool) -> tuple[Fit, np.ndarray]:
        """A fit of some entries alone, and the whole vector with them moved."""
        sources, moved = np.full(self.layout.size, -1), p.copy()
        sources[entries] = np.arange(len(entries))
        starts = [p[entries]]
        if alone := search and len(some.chosen) == 1:
            (values,) = some.chosen
            setting = self.workers.state.setting(values, some.unknowns(values, p))
            own = np.searchsorted(self.layout.of_member(values), entries)
            starts += [q[own] for q in tuned_starts(setting.model.expressions, setting.model.observations, setting)]
        fit = self._part(
            some, self.layout.part(entries, p), sources, p, starts, search, _OWN_CALLS if alone else math.inf
        )
        moved[entries] = fit.parameters
        return fit, moved

    def _part(
        self,
        some: Experiments,
        layout: ParameterVector,
        sources: np.ndarray,
        rest: np.ndarray,
        starts: Sequence[np.ndarray],
        search: bool,
        calls: float = math.inf,
    ) -> Fit:
        """A fit of a shorter vector. An entry of the whole is its entry `sources`, or where that is -1, `rest`."""
        fed = np.flatnonzero(sources >= 0)
        chain = sparse.csr_array((np.ones(len(fed)), (fed, sources[fed])), shape=(len(sources), layout.size))

        def predict(q: np.ndarray, rough: bool) -> tuple[np.ndarray, np.ndarray] | None:
            found = some.predict(np.where(sources >= 0, q[sources], rest), rough)
            return found and (found[0], (found[1] @ chain).toarray())

        return self._fitted(predict, layout, some, starts, search, self._reporter("searching", layout), calls)

    def _fit(self, starts: Sequence[np.ndarray], search: bool) -> Fit:
        report = self._reporter("fitting", self.layout)
        return self._fitted(self.whole.predict, self.layout, self.whole, starts, search, report)

    def _fitted(
        self,
        predict: Any,
        layout: ParameterVector,
        some: Experiments,
        starts: Sequence[np.ndarray],
        search: bool,
        report: Any = None,
        calls: float = math.inf,
    ) -> Fit:
        request, last = self.request, some.calls + calls
        return inference.fit(
            predict,
            layout,
            some.observations,
            starts,
            tol=request.tol,
            expired=lambda: some.calls >= last or request.expired,
            report=report,
            search=search,
            seed=request.seed,
            experiments=len(some.chosen),
        )

    def _reporter(self, stage: str, layout: ParameterVector) -> Callable[[np.ndarray, float, Callable[[], Fit]], None]:
        def report(p: np.ndarray, misfit: float, summary: Callable[[], Fit]) -> None:
            shared = {name: value for name, value in zip(layout.names, p.tolist(), strict=False) if "(" not in name}
            self.request.report(stage, losses={"data": misfit**2}, unknowns=shared)
            if layout is self.layout:
                message = "not converged: the fit was still under way, and its fields are NaN. Resume to go on."
                nothing = FamilyFields.of_members(self.form, layout, ())
                self.request.offer(
                    SolveResult(nothing, layout, p, False, math.inf, message, summary(), tol=self.request.tol)
                )

        return report

    def _drafted(self, chosen: Sequence[Values], p: np.ndarray) -> FamilyFields:
        jobs = [(self.numbers.get(values, 0), (values, self.whole.unknowns(values, p))) for values in chosen]
        members = [unpacked(self.form.members, member) for _, member in self.workers.map("draft", jobs)]
        return FamilyFields.of_members(self.form, self.layout, members)

    def _judged(self, fit: Fit) -> tuple[SolveResult, np.ndarray | None]:
        """The judged fields at the estimates, and other estimates if these finer fields call for them."""
        p = fit.parameters
        sweep = ParameterSweep(self.form, self.request, self.workers, (self.layout, p))
        result = None if self.request.expired else sweep.run(list(self.numbers))
        if result is None or (not result.converged and self.request.expired):
            message = "not converged within max_time: the fit was still under way. Allow more time, or resume."
            fields = self._drafted(self.form.members.experiments, p)
            return SolveResult(fields, self.layout, p, False, math.inf, message, tol=self.request.tol), None
        if not result.converged:
            return result, None
        values, jacobian = self.whole.joined(p, (sweep.predictions[each] for each in self.numbers))  # type: ignore[misc]
        finer = self._fitted(lambda q, _: (values + jacobian @ (q - p), jacobian), self.layout, self.whole, [p], False)
        return result, finer.parameters if drift(p, finer, self.request.tol) > 1 else None


def _best_measured(some: Experiments) -> Values:
    """The experiment with the most readings and, among those, the ones that vary most."""
    readings = np.concatenate([each.values / (each.values.std() or 1.0) for each in some.observations])
    own = (readings[np.concatenate(parts)] for parts in some.readings)
    return max(zip(((len(each), each.std()) for each in own), some.chosen, strict=True))[1]


def _beside(best: Fit, others: Sequence[Fit]) -> Fit:
    """The fit, with those of the others that ended at another optimum."""
    spreads = np.array([estimate.stderr for estimate in best.estimates.values()])
    apart = [fit for fit in others if (abs(fit.parameters - best.parameters)[: len(spreads)] > spreads).any()]
    if not apart or best.others:
        return best
    optima, note = [fit.optima[0] for fit in apart], ""
    if optima[0].log_likelihood > best.log_likelihood - _TIE:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in list(optima[0].values.items())[:8])
        note = f"a second, separate fit is about as good: {values}, …; choose between the two with a guess or bounds"
    return best.with_optima(optima, note)
