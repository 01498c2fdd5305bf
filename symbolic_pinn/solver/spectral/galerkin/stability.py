"""How fast perturbations of a solution can grow, by the dispersion relation with frozen coefficients."""

from __future__ import annotations

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Components, Sample
from symbolic_pinn.solver.spectral.time.growth import largest_rate

_POINTS = 9  # spread evenly over the domain's volume
_WAVES = np.array([0.0, 1, 3, 10, 30, 100])  # half waves across the domain
_PATTERNS = np.append(0.0, 1.3 ** np.arange(22))  # the same, where a narrow range of waves may be unstable
_FINEST = np.array([1e5, 1e6])  # and those at which growth must have stopped rising, in a well-posed problem
_OUTGROWS = 1.0  # the logarithm of the factor by which a pattern must outgrow other waves
_WORK = 2000  # eigenproblems of one field, for one system
_SIGNIFICANT = 0.1  # of the largest coefficient
_SHARE = 0.7  # the quantile over the points; growth in a small part of the domain is held by diffusion


def growth_rates(
    operator: GalerkinOperator,
    times: np.ndarray,
    states: np.ndarray,
    rates: np.ndarray,
    setting: ParameterValues,
    gains: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """The rate at each time, or infinity where the finest waves grow fastest, and the half waves across the domain
    of the pattern that outgrows both longer and shorter waves, or 0.
    """
    weak, form = operator.weak, operator.form
    if not any(weak.rates):
        return np.zeros(len(times)), 0.0
    highest = max(sum(c.orders) for _, c, _ in weak.posed.partials)
    tried = _PATTERNS if highest > 3 or (highest > 1 and 1 < weak.fields < 4) else _WAVES
    count = (
        1
        if weak.constant and gains is None
        else min(len(times), 1 + _WORK // (_POINTS * len(tried) * weak.dimension * weak.fields**2))
    )
    some = (
        np.linspace(0, len(times) - 1, 2 * count + 1).round().astype(int)[1::2]
        if count < len(times)
        else np.arange(count)
    )
    inside, coefficients = operator.space.inside, weak.posed.derivatives
    rows = np.searchsorted(np.cumsum(inside.weights), (np.arange(_POINTS) + 0.5) / _POINTS * inside.weights.sum())
    # Further points, which crowd at fronts, show how large the coefficients are where anything happens.
    rows = np.append(rows, np.linspace(0, inside.size - 1, _POINTS).astype(int))
    wanted = Components(list(coefficients.components))
    sample = Sample(operator.space, weak.fields, states[:, some], operator.inputs(times[some], setting), wanted)
    jets = {c: values[..., rows] for c, values in operator.jets(sample, inside, coefficients).items()}
    site = {symbol: values[rows] for symbol, values in operator.site.items()}
    values = sample.evaluate(coefficients, site, jets, len(rows))
    algebraic = not all(weak.rates)
    halves = np.append(np.maximum(tried, algebraic), _FINEST / (100 if algebraic else 1))
    waves = 1j * np.pi * halves[:, None, None] * np.diag(1 / form.scales.lengths[form.space])
    pencils = np.zeros((count, len(rows), *waves.shape[:2], max(weak.rates) + 1, weak.fields, weak.fields), complex)
    sizes = form.scales.field_scale[weak.symbols.distributed]
    for (row, c, _), factor in zip(weak.posed.partials, np.nan_to_num(values, posinf=0.0, neginf=0.0), strict=True):
        if c.rate > (order := weak.symbols.order(c.rate)) and gains is not None:
            factor = factor * gains[c.rate - weak.order - 1, some, None]
        pencils[..., order, row, c.field] += factor[..., None, None] * (waves**c.orders).prod(axis=2) * sizes[c.field]
    pencils, strengths = pencils[:, :_POINTS], np.abs(pencils[:, :, -1, :, 0]).max(axis=(2, 3, 4))
    shifts = np.maximum(_natural_rates(pencils), np.abs(rates[some])[:, None, None, None]) * np.sign(rates[0])
    found = largest_rate(pencils, shifts)
    fine, finest, span = found[:, :, -2], found[:, :, -1], form.scales.lengths[form.time]
    backward = ((finest > 3 * np.maximum(fine, 10 / span)) & (finest > 1e-6 * np.abs(shifts[:, :, -1]))).any(axis=2)
    # A diffusivity that vanishes may come out negative by the solution's own error, which is no ill-posedness.
    significant = backward & (strengths[:, :_POINTS] > _SIGNIFICANT * strengths.max())
    if (backward.mean(axis=1) > 1 - _SHARE).any() and significant.any():
        return np.full(len(times), np.inf), 0.0
    local = np.where(backward[..., None], 0.0, np.maximum(found[:, :, : len(tried)].max(axis=3), 0.0))
    nearest = np.interp(np.arange(len(times)), some, np.arange(count)).round().astype(int)
    gained = abs(1 / rates) @ np.quantile(local, _SHARE, axis=1)[nearest]
    outgrows = tried is _PATTERNS and gained.max() > _OUTGROWS + gained[[0, 1, -1]].max()
    pattern = tried[gained.argmax()] if outgrows else 0.0
    return np.interp(np.arange(len(times)), some, np.quantile(local.max(axis=2), _SHARE, axis=1)), pattern


def _natural_rates(pencils: np.ndarray) -> np.ndarray:
    """The largest ratio of an equation's other terms to its time derivatives, as a rate."""
    norms = np.abs(pencils).max(axis=-1)
    ratios = np.divide(
        norms[..., :1, :], norms[..., 1:, :], out=np.zeros_like(norms[..., 1:, :]), where=norms[..., 1:, :] > 0
    )
    return (ratios ** (1 / np.arange(1, norms.shape[-2])[:, None])).max(axis=(-2, -1))
