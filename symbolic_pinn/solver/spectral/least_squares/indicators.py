"""Ways in which a small residual, confirmed by richer features, can still belong to a wrong solution."""

import math

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues, site_values
from symbolic_pinn.solver.spectral.least_squares.assembly import Assembly, Linearisation
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation, Stage
from symbolic_pinn.solver.spectral.linalg.frontal_qr import Factor


def crossed_poles(
    disc: Discretisation, stage: Stage, weights: np.ndarray, setting: ParameterValues
) -> np.ndarray | float:
    """A misfit for elements in which a denominator changes sign, since the points may all have missed the pole."""
    kernel, nodes, elements = disc.statement.poles, stage.inside, stage.elements
    if not len(kernel):
        return 0.0
    jets = [stage.design.values(jet.orders, weights[:, jet.field]) for jet in kernel.jets]
    bound = kernel.bind(setting, site_values(disc.model, nodes.points, elements.region[nodes.elements], None), jets)
    values, starts = (
        kernel.values(setting, bound, len(nodes.points)),
        np.searchsorted(nodes.elements, range(len(elements))),
    )
    crossed = (np.minimum.reduceat(values, starts, axis=1) < 0) & (np.maximum.reduceat(values, starts, axis=1) > 0)
    # It shrinks with the element, so a pole that the numerator cancels is passed in the end.
    return crossed.any(axis=0) * ((elements.high - elements.low) / (disc.model.high - disc.model.low)).min(axis=1)


def hidden_terms(
    disc: Discretisation, stage: Stage, weights: np.ndarray, setting: ParameterValues
) -> np.ndarray | float:
    """A misfit for elements in which the fields pass through a narrow band between the points."""
    if not (terms := disc.statement.hidden):
        return 0.0
    nodes, regions = stage.inside, stage.elements.region[stage.inside.elements]
    jets = [stage.design.values(jet.orders, weights[:, jet.field]) for jet in terms.kernel.jets]
    bound = terms.kernel.bind(setting, site_values(disc.model, nodes.points, regions, None), jets)
    return np.minimum(terms.missed_in_space(setting, bound, nodes.weights, nodes.elements) / stage.importance, 1.0)


def slack(stage: Stage, factor: Factor, local: np.ndarray) -> float:
    """About one over the least singular value, by a step of inverse iteration. Huge where fields are not unique."""
    system, owners, rng = stage.system, stage.inside.elements, np.random.default_rng(0)
    shares = np.sqrt(stage.inside.weights / stage.volumes[owners]) * stage.importance[owners]
    push = np.zeros((len(stage.elements), *system.free.shape))
    for own in push.transpose(1, 0, 2):
        stage.design.add_transposed((0,) * stage.basis.dimension, shares * rng.normal(size=len(shares)), own)
    with np.errstate(all="ignore"):
        return math.sqrt(stage.norm(system.unpacked(factor.descend((push / local[..., None])[:, system.free])), local))


def leak(system: Assembly, state: Linearisation, residual: np.ndarray, scales: np.ndarray) -> float:
    """The cells' mean residuals beside the equations' size over the whole domain.

    A cell's own scale grows as it shrinks, so refining would hide sources and fluxes that do not balance.
    """
    model, rows, worst = system.statement.model, system.unscaled(residual), 0.0
    waves = np.pi / (model.high - model.low)
    for site, factors in zip(system.sites, state.factors, strict=True):
        if site.block.kind == "pde":
            sizes, weights = np.zeros(site.block.outputs), site.nodes.weights
            for output, field, orders, factor in site.terms(factors):
                sizes[output] += np.abs(factor) @ weights * scales[field] * (waves**orders).prod()
            own = rows[system.runs[system.blocks.index(site.block)]].reshape(len(sizes), -1)[:, site.rows]
            sums = np.array([np.abs(np.bincount(site.nodes.elements, each * weights)).sum() for each in own])
            worst = max(worst, float((sums / np.maximum(sizes, 1e-300)).max()))
    return worst


def runs_backward(system: Assembly, state: Linearisation) -> bool:
    """Whether the march makes the finest details grow fastest. Polynomials leave those out, and so look converged."""
    if not system.statement.march or system.statement.dimension == 1:
        return False
    time, direction = system.statement.march
    for site, factors in zip(system.sites, state.factors, strict=True):
        by_equation: dict[int, dict[tuple[int, tuple[int, ...]], np.ndarray]] = {}
        for output, field, orders, factor in site.terms(factors) if site.block.kind == "pde" else ():
            by_equation.setdefault(output, {})[field, orders] = factor
        if any(_grows(terms, time, direction) for terms in by_equation.values()):
            return True
    return False


def _grows(terms: dict[tuple[int, tuple[int, ...]], np.ndarray], time: int, direction: int) -> bool:
    """Compares the signs of the highest derivatives in time and in space, where both are of one field alone."""
    field, lead = max(terms, key=lambda jet: jet[1][time])
    top = max(sum(orders) - orders[time] for _, orders in terms)
    highest = [(own, orders) for own, orders in terms if sum(orders) - orders[time] == top]
    if lead[time] not in (1, 2) or top % 2 or not top or any(own != field or orders[time] for own, orders in highest):
        return False
    sign = (-1) ** (top // 2) * direction ** lead[time] * np.sign(terms[field, lead])
    damping = (sign * terms[jet] for jet in highest if max(jet[1]) == top)
    return any((each < -0.1 * np.abs(each).max()).mean() > 0.3 for each in damping)
