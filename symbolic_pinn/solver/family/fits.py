"""Fits of a family's vector of unknowns, or of a part of it, to some of its experiments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from symbolic_pinn import inference
from symbolic_pinn.inference import Fit
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.solver.family.fields import FamilyFields
from symbolic_pinn.solver.family.predictions import Experiments
from symbolic_pinn.solver.family.workers import Workers
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.symbolic.families.members import Values

_DRAFTS = 10.0  # a checkpoint's summary is made this many times less often than it could be
_UNFINISHED = "not converged: the fit was still under way, and its fields are NaN. Resume to go on."


class Fits:
    """`numbers` are those of the experiments with readings, and `whole` has them all."""

    def __init__(self, form: Form, layout: ParameterVector, budget: Budget, workers: Workers) -> None:
        self.form, self.layout, self.budget, self.request, self.workers = form, layout, budget, budget.request, workers
        self.numbers = {values: number for number, values in enumerate(form.members.measured)}
        self.whole, self._drafted = self.experiments(list(self.numbers)), 0.0

    def experiments(self, chosen: Sequence[Values]) -> Experiments:
        return Experiments(self.form, self.layout, self.workers, self.request.tol, {v: self.numbers[v] for v in chosen})

    def of_whole(self, starts: Sequence[np.ndarray], search: bool = False) -> Fit:
        return self._fit(self.whole.predict, self.layout, self.whole, starts, search, report=self._report)

    def linearised(self, p: np.ndarray, values: np.ndarray, jacobian: sparse.csr_array) -> Fit:
        """Of one prediction, continued along its Jacobian."""
        return self._fit(lambda q, _: (values + jacobian @ (q - p), jacobian), self.layout, self.whole, [p], False)

    def tied(self, some: Experiments, starts: Sequence[np.ndarray]) -> Fit:
        """A search with one value of each unknown for all the experiments."""
        return self._shorter(some, self.layout.of_one(), self.layout.ties, self.layout.start(), starts, True, math.inf)

    def of_entries(
        self,
        some: Experiments,
        entries: np.ndarray,
        starts: Sequence[np.ndarray],
        search: bool,
        calls: float = math.inf,
    ) -> tuple[Fit, np.ndarray]:
        """Of some entries alone, with the others as in the first start; and the whole vector that results."""
        sources, moved = np.full(self.layout.size, -1), starts[0].copy()
        sources[entries], own = np.arange(len(entries)), [start[entries] for start in starts]
        fit = self._shorter(some, self.layout.part(entries, moved), sources, starts[0], own, search, calls)
        moved[entries] = fit.parameters
        return fit, moved

    def _shorter(
        self,
        some: Experiments,
        layout: ParameterVector,
        sources: np.ndarray,
        rest: np.ndarray,
        starts: Sequence[np.ndarray],
        search: bool,
        calls: float,
    ) -> Fit:
        """An entry of the whole vector is the shorter one's entry `sources` or, where that is -1, as in `rest`."""
        fed = np.flatnonzero(sources >= 0)
        chain = sparse.csr_array((np.ones(len(fed)), (fed, sources[fed])), shape=(len(sources), layout.size))

        def predict(q: np.ndarray, rough: bool) -> tuple[np.ndarray, np.ndarray] | None:
            found = some.predict(np.where(sources >= 0, q[sources], rest), rough)
            return found and (found[0], (found[1] @ chain).toarray())

        def report(q: np.ndarray, misfit: float, summary: Callable[[], Fit]) -> None:
            self.request.report("searching", losses={"data": misfit**2}, unknowns=_shared(layout, q))

        return self._fit(predict, layout, some, starts, search, calls, report)

    def _fit(
        self,
        predict: Any,
        layout: ParameterVector,
        some: Experiments,
        starts: Sequence[np.ndarray],
        search: bool,
        calls: float = math.inf,
        report: Any = None,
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

    def _report(self, p: np.ndarray, misfit: float, summary: Callable[[], Fit]) -> None:
        request, layout = self.request, self.layout
        request.report("fitting", losses={"data": misfit**2}, unknowns=_shared(layout, p))

        def draft() -> SolveResult:
            nothing = FamilyFields.of_members(self.form, layout, ())
            return SolveResult(nothing, layout, p, False, math.inf, _UNFINISHED, summary(), tol=request.tol)

        self.budget.draft = draft
        if request.keep and (began := request.seconds) > self._drafted:
            request.keep(draft())
            self._drafted = request.seconds + _DRAFTS * (request.seconds - began)


def _shared(layout: ParameterVector, p: np.ndarray) -> dict[str, float]:
    return {name: value for name, value in zip(layout.names, p.tolist(), strict=False) if "(" not in name}
