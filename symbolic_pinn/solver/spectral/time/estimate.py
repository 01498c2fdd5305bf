"""The error of a run, from its difference to a coarser one, and what amplification means for it."""

from __future__ import annotations

import math

import numpy as np

from symbolic_pinn.solver.spectral import scheme
from symbolic_pinn.solver.spectral.budget import SECOND, Budget
from symbolic_pinn.solver.spectral.scheme import ErrorEstimate, finer_error, relative_gaps
from symbolic_pinn.solver.spectral.time.amplification import amplified
from symbolic_pinn.solver.spectral.time.comparison import differences
from symbolic_pinn.solver.spectral.time.run import Run

_WAVES = 1 / 3  # a wave keeps what each step smooths away, so its error falls only as this power of the score
_CHAOTIC = 15.0  # the logarithm of an amplification that a missed tolerance is blamed on
_TIGHT, _DEAR = 1e-9, 1.0 * SECOND  # the target, or the work, from which on it is
_SEEDED = 3e-3  # runs that grew from their own rounding errors differ by more, though maybe by less than tol
_LOST_TRACK = 0.3  # the relative difference of two runs that have nothing more in common


def estimate_of(coarse: Run, fine: Run, budget: Budget) -> ErrorEstimate:
    """The gap is the coarse run's error, and the fine run's is smaller by about the ratio of their indicators."""
    system, schedule, tol = coarse.integrator.system, coarse.integrator.schedule, budget.request.tol
    form, ode, compared = system.form, len(system.form.coordinates) == 1, None
    if coarse.integrator.final and (ode or np.isfinite(coarse.growth).all()):
        return ErrorEstimate(math.inf, math.inf, flaw=f"{coarse.trouble}.", final=True)
    if not (np.isfinite(coarse.growth).all() and np.isfinite(fine.growth).all()):
        return ErrorEstimate(math.inf, math.inf, flaw=scheme.BACKWARD, final=True)
    imbalance = [max(step.system.imbalance(step.modes[0]) for step in run.steps[-3:]) for run in (coarse, fine)]
    if imbalance[1] > max(tol, 0.7 * imbalance[0]):
        return ErrorEstimate(math.inf, 30.0, flaw=scheme.UNBALANCED)
    with budget.in_time():
        compared = differences(form, schedule.axis, schedule.start, schedule.end, coarse, fine)
    if compared is None:
        return ErrorEstimate(math.inf, math.inf)
    (squares, point, times, local), (mean, deviation) = compared, fine.moments
    sizes = np.maximum(np.abs(mean), 1e-2 * form.scales.field_scale * (fine.noise > deviation))
    gaps = relative_gaps(np.sqrt(squares), deviation, sizes + 1e-300, form.scales)[: len(fine.setting.model.fields)]
    ratio, shocks = fine.score / (coarse.score + 1e-300), system.least_ratio and not system.linear
    ratio = max(ratio if ode or system.forgets or shocks else ratio**_WAVES, system.least_ratio)
    error, worst = finer_error(gaps.max(), 1.0, ratio), int(gaps.argmax())
    error = max(error, fine.steps[-1].system.polluted * fine.integrator.control.accuracy.target)
    if ode and error > _SEEDED and coarse.growth.sum() > 2 * _CHAOTIC:
        error = max(error, 2 * tol)
    found = ErrorEstimate(error, error / tol, form.fields[worst].name, point[worst])
    if ode and error > tol and coarse.growth.sum() > _CHAOTIC:
        return _amplified(found, coarse, budget, times, np.sqrt(local[:, worst] / squares[worst]) * error)
    return found


def _amplified(
    found: ErrorEstimate, coarse: Run, budget: Budget, times: np.ndarray, errors: np.ndarray
) -> ErrorEstimate:
    """Each factor on the accuracy adds only a fixed stretch of time, so dear runs are not tightened for long."""
    run, tol, dear = coarse.integrator, budget.request.tol, budget.spent > _DEAR
    horizon, lost = (float(times[np.argmax(errors > level)]) for level in (tol, _LOST_TRACK))
    if run.control.accuracy.target > _TIGHT and not dear:
        return found._replace(excess=max(found.excess, 1e4)) if found.error > _LOST_TRACK else found
    early = errors.max() > _LOST_TRACK and abs(lost - run.schedule.start) < 0.6 * run.span
    flaw = amplified(found.field, run.system.form.coordinates[0].name, horizon, tol)
    return found._replace(flaw=flaw, final=dear and early)
