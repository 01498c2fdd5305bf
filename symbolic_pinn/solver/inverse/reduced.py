"""The reduced-space fit: the conditions fix the fields, so only the parameters are searched."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.inference.optimize import ROUGH
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.inverse.predictions import Predictor, drift
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import NearbySolve, SolveResult
from symbolic_pinn.solver.spectral.budget import SECOND
from symbolic_pinn.solver.spectral.scheme import Approximation, Pair, Scheme
from symbolic_pinn.solver.spectral.time.past.channels import ChannelForm
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.solver.spectral.verdict import converge
from symbolic_pinn.symbolic.expr.atoms import jets_in

_FIRST_CALL, _LEAST_CALL = 5 * SECOND, 0.15 * SECOND  # the work that a rough prediction may take
_DEARER = 6  # or this many times that of the dearest so far
_WITH_PAST = 6  # plain ODEs that cost as much as one with a delay or a memory
_SHIFTS = 1e-4, 1e-2  # the least and the largest step of a finite difference, as shares of an unknown's size
_SHORT = "not converged within max_time: an unknown function still needed more terms. Allow more time, or resume."

Solve = Callable[[np.ndarray], Approximation]


class _Unresolved(Exception):
    """A run and its fit, which is not worth judging, since an unknown function needs more terms."""


class ForwardModel:
    """Predictions of the readings for any parameters. Each solve starts from the last."""

    def __init__(self, scheme: Scheme, setting: ParameterValues) -> None:
        self.scheme, self.setting, tol = scheme, setting, scheme.budget.request.tol
        self.read, self.target = Predictor(scheme.form.observations, tol), scheme.first_target(tol)
        self.latest: Approximation | None = None  # the run of the last prediction
        self._last: tuple[Approximation, float] | None = None
        self._dearest = 0.0

    def solve(self, parameters: np.ndarray, target: float) -> Approximation:
        if self._last and self._last[1] <= target and np.array_equal(parameters, self._last[0].setting.parameters):
            return self._last[0]
        run = self.scheme.solve(self.setting.at(parameters), target, sensitivities=len(parameters) > 0)
        if run.reach == 1:
            self._last = run, target
        return run

    def predict(self, parameters: np.ndarray, rough: bool) -> inference.Prediction | None:
        scheme, budget, spent = self.scheme, self.scheme.budget, self.scheme.budget.spent
        target = max(self.target, scheme.first_target(ROUGH)) if rough else self.target
        allowance = max(_LEAST_CALL, _DEARER * self._dearest) if self._dearest else _FIRST_CALL
        try:
            with budget.trying(allowance if rough else math.inf):
                run = self.solve(parameters, target)
            if run.reach < 1 or run.score > max(30 * target, ROUGH):
                return None
            self._dearest = max(self._dearest, budget.spent - spent)
            return self.predicted(run, lambda moved: scheme.solve(self.setting.at(moved), target))
        except Undefined as error:
            if error.certain:
                raise
            return None

    def predicted(self, run: Approximation, solve: Solve) -> inference.Prediction | None:
        if run.reach < 1 or (shifts := self.shifted(run, solve)) is None:
            return None
        prediction, self.latest = self.read.with_jumps(run.fields(), run.setting, shifts), run
        return prediction

    def shifted(self, run: Approximation, solve: Solve) -> dict[int, tuple[NearbySolve, NearbySolve]] | None:
        """Solves on either side of each unknown that moves a jump. The step balances their error against curvature."""
        layout, parameters, found = self.setting.layout, run.setting.parameters, {}
        for entry in _differenced(self.scheme):
            size = max(abs(parameters[entry]), 0.1 * layout.magnitudes[entry])
            step = size * np.clip(math.sqrt(run.score), *_SHIFTS) * np.eye(1, layout.size, entry)[0]
            runs = [solve(np.clip(parameters + sign * step, layout.low, layout.high)) for sign in (-1, 1)]
            if any(each.reach < 1 for each in runs):
                return None
            below, above = (NearbySolve(each.setting.parameters, each.fields()) for each in runs)
            found[entry] = below, above
        return found


def _differenced(scheme: Scheme) -> list[int]:
    """The unknowns that move a jump. All move one that the fields place, and only an ODE's steps allow for that."""
    form = scheme.form
    if form.unknowns and form.has_free_jump and not (scheme.evolves and len(form.coordinates) == 1):
        return list(range(len(form.unknowns)))
    return form.moving


def with_shifts(scheme: Scheme, setting: ParameterValues, result: SolveResult) -> SolveResult:
    """The result with the solves that give standard errors their part from unknowns that move a jump."""
    if not _differenced(scheme) or scheme.budget.exhausted:
        return result
    target = scheme.first_target(scheme.budget.request.tol)

    def solve(parameters: np.ndarray) -> Approximation:
        return scheme.solve(setting.at(parameters), target)

    return replace(result, shifted=ForwardModel(scheme, setting).shifted(solve(result.parameters), solve) or {})


def _fully_observed(form: Form) -> bool:
    """Whether the readings show the whole state of an autonomous ODE, and so leave only one right-hand side to fit."""
    residuals = [expr for block in form.of_kind("equation") for expr in block.residuals]
    if len(form.coordinates) > 1 or any(form.coordinates[0].symbol in expr.free_symbols for expr in residuals):
        return False
    seen = {jet.field for each in form.observations for jet in jets_in(each.expr) if len(jets_in(each.expr)) == 1}
    return len(seen) == len(form.fields) and all(jet.orders[0] <= 1 for jet in jets_in(*residuals))


class ReducedFit:
    """Fits on the adapted discretisation, then again on a richer one, until fields and estimates agree.

    It starts at the parameters of `setting`, and searches only if there are `further` starts, however few.
    """

    def __init__(
        self, scheme: Scheme, setting: ParameterValues, further: Callable[[], Iterable[list[np.ndarray]]] | None
    ) -> None:
        self.scheme, self.setting, self.further = scheme, setting, further
        self.request, self.forward = scheme.budget.request, ForwardModel(scheme, setting)
        self._best: Approximation | None = None

    def solve(self) -> SolveResult:
        try:
            return with_shifts(self.scheme, self.setting, converge(self.scheme, self._attempt))
        except _Unresolved as found:
            run, fit = found.args
            return SolveResult(
                run.fields(), fit.layout, fit.parameters, False, math.inf, _SHORT, fit, tol=self.request.tol
            )

    def _attempt(self, target: float, last: Pair | None) -> Pair:
        scheme, forward, earlier = self.scheme, self.forward, last.fit if last else None
        forward.target, self._best = target, None
        try:
            fit = self._fit(forward.predict, earlier)
        except NonFiniteError:
            if not (scheme.budget.exhausted or earlier):
                raise
            earlier = earlier or self._unfitted()
            return Pair(forward.solve(earlier.parameters, target), None, earlier)
        if scheme.budget.exhausted and self._best and np.array_equal(self._best.setting.parameters, fit.parameters):
            return Pair(self._best, None, fit)
        coarse = forward.solve(fit.parameters, target)
        if fit.unresolved and not scheme.budget.exhausted:
            raise _Unresolved(coarse, fit)
        if (fine := scheme.enriched(coarse, target, sensitivities=self.setting.layout.size > 0)) is None:
            return Pair(coarse, None, fit)
        runs = {fit.parameters.tobytes(): fine}

        def richer(parameters: np.ndarray) -> Approximation:
            if (key := parameters.tobytes()) not in runs:
                runs[key] = scheme.moved(fine, self.setting.at(parameters), target)
            return runs[key]

        try:
            final = self._fit(lambda p, _: forward.predicted(richer(p), richer), fit)
        except NonFiniteError:
            return Pair(coarse, None, fit)
        # The error is judged at equal parameters, and the drift says how far those then moved.
        moved = drift(fit.parameters, final, self.request.tol)
        return Pair(coarse, fine, final, drift=moved, returned=richer(final.parameters))

    def _unfitted(self) -> inference.Fit:
        layout, plain = self.setting.layout, [replace(each, noise=None) for each in self.scheme.form.observations]
        rows = sum(len(each.values) for each in plain)
        blank = inference.summarize(
            layout, plain, self.setting.parameters, np.ones(rows), np.zeros((rows, layout.size))
        )
        noise = dict.fromkeys(blank.noise, math.nan)
        notes = ["no solve finished, so the unknowns are at their starting values"]
        return replace(blank, settled=False, noise=noise, notes=notes, log_likelihood=math.nan)

    def _fit(self, predict: inference.Predict, earlier: inference.Fit | None) -> inference.Fit:
        further = None if earlier else self.further
        return inference.fit(
            predict,
            self.setting.layout,
            self.scheme.form.observations,
            [(earlier or self.setting).parameters],
            tol=self.request.tol,
            expired=lambda: self.scheme.budget.exhausted,
            report=self._report,
            search=further is not None,
            further=further() if further else (),
            mirrors=not _fully_observed(self.scheme.form),
            earlier=earlier,
            seed=self.request.seed,
            experiments=_WITH_PAST if isinstance(self.scheme.form, ChannelForm) else 1,
        )

    def _report(self, parameters: np.ndarray, misfit: float, summary: Callable[[], inference.Fit]) -> None:
        """The last prediction is the best so far. It is kept for a fit that is stopped."""
        layout, self._best = self.setting.layout, self.forward.latest
        assert self._best
        self.scheme.budget.note(self._best.fields, self._best.setting, summary)
        unknowns = dict(zip(layout.names[: layout.shown], parameters.tolist(), strict=False))
        self.request.report("fitting", losses={"data": misfit**2}, unknowns=unknowns)
