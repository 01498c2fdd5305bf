"""From a final linearisation to a Fit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.errors import NonFiniteError
from symbolic_pinn.inference import linalg
from symbolic_pinn.inference.covariance import Posterior
from symbolic_pinn.inference.diagnostics import glitch_notes, misfit_notes
from symbolic_pinn.inference.formatting import format_estimate
from symbolic_pinn.inference.identifiability import combinations
from symbolic_pinn.inference.likelihood import Point, Readings, Weights
from symbolic_pinn.inference.noise import freedoms, reweigh
from symbolic_pinn.inference.prior import plausible_weights, unresolved
from symbolic_pinn.inference.result import Fit
from symbolic_pinn.inference.roughness import with_local_roughness
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.symbolic.model import Observation

_NAMED = 8  # unknowns in one note


def summarize(
    layout: ParameterVector,
    observations: Sequence[Observation],
    p: np.ndarray,
    residuals: np.ndarray,
    jacobian: np.ndarray,
    *,
    used_freedom: float = 0.0,
    settled: bool = True,
    tol: float = 1e-4,
) -> Fit:
    """The statistics of an estimate `p` that was found elsewhere.

    The rows are those of a prediction, less the readings. `used_freedom` is what the fields absorbed.
    """
    readings, size = Readings.of(layout, observations, tol), layout.size
    if not readings.count:
        certain = Posterior(np.zeros((size, 0)), np.zeros((size, 0)), np.zeros(size))
        exact = np.full(len(layout.names), math.inf)
        return Fit(layout, np.array(p), settled, certain, np.zeros(size), np.zeros(0), {}, 0.0, exact, [])
    targets = np.concatenate([np.pad(o.values, (0, len(o.values) * (len(o.outputs) - 1))) for o in observations])
    point = readings.linearise(p, (residuals + targets, jacobian))
    if point is None:
        raise NonFiniteError("the likelihood of the readings is not finite", fix="give guesses or bounds")
    weights = reweigh(readings, point, reweigh(readings, point, readings.balanced(point)), used_freedom)
    return conclude(readings, point, weights, settled, used_freedom)


def conclude(
    readings: Readings,
    point: Point,
    weights: Weights,
    settled: bool,
    used: float = 0.0,
    glitches: dict[str, str] | None = None,
    grows: bool = False,
) -> Fit:
    """`grows` says that the caller fits again with a longer expansion if a function is unresolved."""
    layout = readings.layout
    if weights.floors is not None:
        weights = reweigh(readings, point, weights, used)
    posterior = Posterior.at(readings, point, weights)
    left = freedoms(readings, point, weights, posterior, used)
    shapes = max(float((readings.counts - left)[readings.measured].sum()) - used - int(layout.flat.sum()), 0.0) * bool(
        layout.bases
    )
    noise = _noises(readings, point, weights)
    # The most likely noise is too small, by the degrees of freedom that the fit took.
    if (scored := readings.fitted & ~readings.has_level).any():
        factor = math.sqrt(readings.counts[scored].sum() / max(left[scored].sum(), 1.0))
        weights = replace(weights, levels=np.where(scored, factor, weights.levels))
        posterior = Posterior.at(readings, point, weights)
    own = _own_freedoms(readings, point, weights, posterior, left)[: len(layout.names)]
    glitches = glitch_notes(readings, point) if glitches is None else glitches
    misfits = [*glitches.values(), *misfit_notes(readings, point, left, glitches)]
    wanting = unresolved(point, weights, posterior, doubtful=bool(misfits))
    if layout.bases and settled and not (grows and wanting):  # it is slow, and a fit that was stopped has no time left
        root = posterior.averaged(point, plausible_weights(readings, point, weights)).root
        posterior = replace(posterior, root=with_local_roughness(layout, point.p, weights.prior, posterior.root, root))
    fit = Fit(
        layout,
        point.p,
        settled,
        posterior,
        weights.prior,
        _residuals(readings, point),
        noise,
        round(float(left[readings.measured].sum()), 6),
        own,
        [],
        readings.log_likelihood(point) if readings.measured.any() else math.nan,
        int(layout.flat.sum()) + readings.estimated_levels + shapes + used,
        doubtful=bool(misfits) or readings.unexplained(point) > 0.5,
        glitches=glitches,
        unresolved=wanting,
    )
    return replace(fit, notes=[*_undetermined_notes(fit), *_estimate_notes(fit), *misfits])


def _noises(readings: Readings, point: Point, weights: Weights) -> dict[str, float]:
    found: dict[str, list[np.ndarray]] = {}
    for group, part, level in zip(readings.groups, point.parts, weights.levels, strict=True):
        if group.observation.role == "reading":
            found.setdefault(group.observation.label, []).append(part.noise * level)
    return {label: float(np.sqrt(np.mean(np.concatenate(parts) ** 2))) for label, parts in found.items()}


def _residuals(readings: Readings, point: Point) -> np.ndarray:
    """Predictions minus readings, in the order of the observations."""
    groups = [group for group in readings.groups if group.observation.role == "reading"]
    if not groups:
        return np.zeros(0)
    rows, values = np.concatenate([g.rows[0] for g in groups]), np.concatenate([g.observation.values for g in groups])
    return (point.prediction[0][rows] - values)[np.argsort(rows)]


def _own_freedoms(
    readings: Readings, point: Point, weights: Weights, posterior: Posterior, freedoms: np.ndarray
) -> np.ndarray:
    """The degrees of freedom of each parameter's variance, by Welch and Satterthwaite's rule over the noises."""
    fitted, root = readings.fitted, posterior.root
    total = float(freedoms[fitted].sum()) if fitted.any() else math.inf
    if total < 0.01 and fitted.all():
        return np.zeros(root.shape[0])
    if linalg.is_sparse(root) or len(readings.groups) == 1:
        return np.full(root.shape[0], max(round(total, 6), 1.0))
    pairs = zip(point.parts, weights.levels, strict=True)
    parts = np.array([np.sum((part.matrix @ root @ root.T / level) ** 2, axis=0) for part, level in pairs])
    parts /= np.maximum(parts.sum(axis=0), 1e-300)
    levels, scored = readings.has_level, fitted & ~readings.has_level  # those with unknowns may well share them
    shared = parts[scored].sum(axis=0) ** 2 / max(freedoms[scored].sum(), 1.0)
    return 1 / np.maximum(levels / np.maximum(freedoms, 1.0) @ parts**2 + shared, 1e-12)


def _undetermined_notes(fit: Fit) -> Iterator[str]:
    layout, named = fit.layout, set()
    for combination in combinations(layout, fit.parameters, fit.posterior):
        names = [layout.names[i] for i in np.flatnonzero(combination.gradient)]
        named.update(names)
        value = format_estimate(combination.value, float(fit.stderr_of(combination.gradient)))
        where = "" if combination.certain else "near the estimate "
        yield f"{_listed(names)} cannot be told apart; {where}only {combination.text} is determined: {value}"
    loose = fit.posterior.loose
    rest = [name for i, name in enumerate(layout.names) if loose[i] and name not in named]
    rest += [layout.function_names[index] for index, where in layout.slices.items() if loose[where.start]]
    if rest:
        yield f"the data do not determine {_listed(rest)}: other values fit them equally well"


def _estimate_notes(fit: Fit) -> Iterator[str]:
    if (fit.freedoms == 0).any():
        yield "no readings are left over to estimate the noise; state it with +- to get standard errors"
    vague = []
    for entry, (name, estimate) in enumerate(fit.estimates.items()):
        (low, high), value, unknown = (
            fit.layout.limits(entry, fit.parameters),
            estimate.value,
            fit.layout.unknowns[entry],
        )
        if estimate.at_bound:
            side, bound, other = (
                ("lower", low, unknown.above) if value - low < high - value else ("upper", high, unknown.below)
            )
            yield f"{name} ended on its {side} bound, {other or f'{bound:g}'}; the data may prefer a value beyond it"
        elif estimate.low >= 0 and value < estimate.stderr < math.inf:
            vague.append(name)
    if vague:
        verb = "is poorly determined: its standard error exceeds its value"
        verb = verb if len(vague) == 1 else "are poorly determined: their standard errors exceed their values"
        yield f"{_listed(vague)} {verb}; a profile interval says more"


def _listed(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
