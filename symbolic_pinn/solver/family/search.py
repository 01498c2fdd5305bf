"""The search for the best fit to several experiments, at a cost that grows linearly with their number.

The basin is sought on one experiment or, where that leaves an unknown open, on a few. If the guess does not fit those,
each unknown is tied to one value for all. The optima found there are refined on all experiments. One that then fits
badly searches its own unknowns alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.inference import Fit
from symbolic_pinn.solver.family.fits import Fits
from symbolic_pinn.solver.family.predictions import Experiments
from symbolic_pinn.solver.inverse.tuned_starts import tuned_starts
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.symbolic.families.members import Values

_PILOTS, _READINGS = 4, 8  # the fewest experiments in the search, and the fewest readings there for each unknown
_ALONE = 3  # readings for each unknown, with which one experiment may lead
_CANDIDATES = 3  # optima of the tied fit that are untied
_CLOSE = 10.0  # in log-likelihood: an optimum this near to the best on a few experiments may win on all
_TIE = 2.0  # and a 95% interval would hold an optimum that is only this much worse
_POOR, _FAILED = 0.05, 0.5  # unexplained shares of the variance: of an experiment, and of a whole fit, that are suspect
_FINE = 0.01  # and of a fit that no other basin is likely to better
_OUTLYING = 3.0  # an experiment whose mean square is this many times the median is suspect too
_PATIENCE = 2  # searches of single experiments in a row that may find nothing better
_OWN_CALLS, _BETTER = 50, 0.7  # the calls that such a search may take, and the share of its misfit that it must leave
_REPAIRS = 4  # rounds of them


class StudySearch:
    def __init__(self, fits: Fits) -> None:
        self.fits, self.layout, self.whole = fits, fits.layout, fits.whole
        self.values, self._one = list(fits.numbers), fits.layout.of_one()
        counts = [sum(map(len, parts)) for parts in self.whole.readings]
        count = min(len(counts), max(_PILOTS, math.ceil(_READINGS * self._one.flat.sum() / np.mean(counts))))
        self.pilots = fits.experiments([self.values[round(i)] for i in np.linspace(0, len(counts) - 1, count)])

    def run(self, start: np.ndarray | None) -> Fit:
        """`start` is where an earlier search stopped."""
        fits, pilots, shared_only = self.fits, self.pilots, self._one.size == self.layout.size
        if shared_only and len(pilots.chosen) == len(self.values):
            return fits.of_whole(self._starts() if start is None else [start], search=True)
        best, *others = _ranked([fits.of_whole([p]) for p in (self._candidates() if start is None else [start])])
        best = self._repaired(best)
        if best.doubtful and not shared_only:  # tying may have hidden the best basin
            (near, _), (far, p) = (self._untied(best.parameters, search) for search in (False, True))
            if far.log_likelihood > near.log_likelihood + _TIE:
                best, *others = _ranked([best, self._repaired(fits.of_whole([self._spread(p)])), *others])
        open_ = any(not each.identifiable for name, each in best.estimates.items() if "(" not in name)
        if open_ or not best.settled or (best.doubtful and _misfits(best, self.whole).mean() > _FAILED):
            best = fits.of_whole([best.parameters], search=True)
        return _beside(best, others)

    def _setting(self, values: Values, p: np.ndarray) -> ParameterValues:
        return self.fits.workers.state.setting(values, self.whole.unknowns(values, p))

    def _starts(self) -> list[np.ndarray]:
        """Of one member's unknowns: the guess, and what the best-measured experiment suggests."""
        setting = self._setting(_best_measured(self.pilots), self.layout.start())
        member, scalars = setting.model, len(set(self.layout.ties[: self.layout.shown]))
        own = np.concatenate([member.vector.start()[:scalars], setting.parameters[scalars:]])  # type: ignore[attr-defined]
        return [setting.parameters, own, *tuned_starts(member, setting.at(own))]  # type: ignore[arg-type]

    def _candidates(self) -> list[np.ndarray]:
        """Starts for the whole fit."""
        starts, alone, found = self._starts(), self.fits.experiments([_best_measured(self.pilots)]), None
        if sum(len(each.values) for each in alone.observations) >= _ALONE * self._one.size:
            with suppress(NonFiniteError):
                found = self.fits.tied(alone, starts)
        if not (found and found.settled and all(each.stderr < abs(each.value) for each in found.estimates.values())):
            if direct := self._from_the_guess():
                return direct
            found = self.fits.tied(self.pilots, starts)
        others = [np.array(list(optimum.values.values())) for optimum in found.others if not self._one.bases]
        shown = np.arange(self.layout.size) < self.layout.shown  # hidden initial values start at their own readings
        shown[len(self.layout.names) :] = True
        starts = [
            np.where(shown, p[self.layout.ties], self.layout.start())
            for p in (found.parameters, *others[: _CANDIDATES - 1])
        ]
        if len(starts) == 1 or len(self.pilots.chosen) == len(self.values):
            return starts
        untied = [self._untied(p, search=False) for p in starts]
        best = max(fit.log_likelihood for fit, _ in untied)
        return [self._spread(p) for fit, p in untied if fit.log_likelihood > best - _CLOSE]

    def _from_the_guess(self) -> list[np.ndarray]:
        """The optima on the pilots, if the guess leaves them only noise. A tied fit never does, and so is slow."""
        if self._one.size == self.layout.size or self._one.bases or self.layout.shown < self.layout.size:
            return []
        try:
            near, p = self._untied(self.layout.start(), search=False)
        except NonFiniteError:
            return []
        if near.doubtful or not near.settled or _misfits(near, self.pilots).mean() > _FINE:
            return []
        found, starts = self._untied(p, search=True)[0], []
        for optimum in found.optima[:_CANDIDATES]:
            if optimum.log_likelihood > found.log_likelihood - _CLOSE:
                p[np.unique(self.pilots.columns)] = list(optimum.values.values())
                starts.append(self._spread(p))
        return starts

    def _untied(self, p: np.ndarray, search: bool) -> tuple[Fit, np.ndarray]:
        return self.fits.of_entries(self.pilots, np.unique(self.pilots.columns), [p], search)

    def _spread(self, p: np.ndarray) -> np.ndarray:
        """The vector in which every other experiment has the pilots' median values."""
        spread = np.median(p[self.pilots.columns], axis=0)[self.layout.ties]
        hidden = slice(self.layout.shown, len(self.layout.names))
        spread[hidden] = p[hidden]
        spread[self.pilots.columns] = p[self.pilots.columns]
        return spread

    def _repaired(self, fit: Fit) -> Fit:
        """The fit, once no experiment that stands out finds a better optimum of its own unknowns."""
        alone = np.bincount(self.whole.columns.ravel(), minlength=self.layout.size) == 1
        for _ in range(_REPAIRS):
            p, idle, means = fit.parameters, 0, _misfits(fit, self.whole)
            bar = max(min(_OUTLYING * np.median(means), _POOR), (10 * self.fits.request.tol) ** 2)
            for number in np.argsort(-means)[: (means > bar).sum()]:
                if idle >= _PATIENCE or not alone[self.whole.columns[number]].any() or self.fits.request.expired:
                    break
                moved = self._own_optimum(number, alone, p, fit.residuals[np.concatenate(self.whole.readings[number])])
                p, idle = (p, idle + 1) if moved is None else (moved, 0)
            if p is fit.parameters or (new := self.fits.of_whole([p])).log_likelihood <= fit.log_likelihood:
                break
            fit = new
        return fit

    def _own_optimum(self, number: int, alone: np.ndarray, p: np.ndarray, residuals: np.ndarray) -> np.ndarray | None:
        """The vector with the entries that one experiment has `alone` at a clearly better optimum, if there is one."""
        values, columns, starts = self.values[number], self.whole.columns[number], [p]
        setting = self._setting(values, p)
        for own in tuned_starts(setting.model, setting):  # type: ignore[arg-type]
            starts.append(p.copy())
            starts[-1][columns] = own
        with suppress(NonFiniteError):
            some = self.fits.experiments([values])
            found, moved = self.fits.of_entries(some, columns[alone[columns]], starts, True, _OWN_CALLS)
            if np.sum(found.residuals[: len(residuals)] ** 2) < _BETTER * residuals @ residuals:
                return moved
        return None


def _misfits(fit: Fit, some: Experiments) -> np.ndarray:
    """Each experiment's mean square residual, as a share of the readings' variance."""
    readings = [each for each in some.observations if each.role == "reading"]
    spreads = np.concatenate([np.full(len(each.values), each.values.std() or 1.0) for each in readings])
    squares = (fit.residuals[: len(spreads)] / spreads) ** 2
    return np.array([squares[np.concatenate(parts)].mean() for parts in some.readings])


def _ranked(fits: Sequence[Fit]) -> list[Fit]:
    """Best first. A mirror image must be better by more than round-off to displace the first."""
    return sorted(fits, key=lambda fit: -fit.log_likelihood - 0.01 * (fit is fits[0]))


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
    optima = [fit.optima[0] for fit in apart]
    tied = optima[0].log_likelihood > best.log_likelihood - _TIE
    return best.with_optima(optima, optima[0].as_rival(best.layout.shown) if tied else "")
