"""Where the iteration starts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.evaluation import Reader
from symbolic_pinn.solver.kernels import ParameterValues, site_values
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.iterate import Iterate, rest_state
from symbolic_pinn.solver.spectral.least_squares.newton import Newton
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.fields import Slab, SpectralFields
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.solver.spectral.undefined import Undefined
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.expr.program import Program


def first_guess(disc: Discretisation, mesh: Mesh, basis: Basis, task: NewtonOptions) -> Slab:
    """The `guess` lines, or else a smooth function through the conditions' own values."""
    model, elements = disc.model, disc.sampler.elements(mesh)
    slab = Slab(elements, basis, np.zeros((len(elements), disc.statement.fields, basis.size)))
    weights, grid = rest_state(disc, slab), elements.grid(basis)
    guesses = {index: field.guess for index, field in enumerate(model.fields) if field.guess is not None}
    site = site_values(model, grid.reshape(-1, basis.dimension), np.repeat(elements.region, grid.shape[1]), None)
    for index, values in zip(
        guesses, Program(list(guesses.values()))(site | task.setting.scalars, task.setting.functions), strict=True
    ):
        values = np.broadcast_to(np.nan_to_num(values, nan=weights[0, index, 0]), grid.shape[0] * grid.shape[1])
        weights[:, index] = values.reshape(grid.shape[:2]) @ basis.projector
    slab = replace(slab, weights=weights)
    if task.free and (scaled := _normalised(disc, slab, task, bool(guesses))):
        return scaled
    if guesses or (disc.statement.linear and not task.free):
        return slab
    return _through_conditions(disc, slab, task)


def _arch(disc: Discretisation, slab: Slab) -> np.ndarray:
    """Weights of a half wave of each field's scale, which vanishes on the faces of the domain's box."""
    model, axes = disc.model, disc.model.space
    unit = ((slab.elements.grid(slab.basis) - model.low) / (model.high - model.low))[..., axes]
    return (np.sin(np.pi * unit).prod(axis=2) @ slab.basis.projector)[:, None] * disc.first_scales[:, None]


def _off_the_flat(disc: Discretisation, iterate: Iterate) -> np.ndarray:
    """An equation such as (u*u_x)_x = -1 has no slope at a constant, so start from the arch that suits it best."""
    system, start = iterate.system, iterate.weights
    if iterate.linearised().sizes[system.group_kind == "pde"].any(axis=1).all():
        return start
    arch = _arch(disc, iterate.guess) * system.free
    tries = [start + size * arch for size in (0.3, 1, 3, -0.3, -1, -3)]
    costs = [np.linalg.norm(system.residual(each, iterate.setting, iterate.targets)) for each in tries]
    return tries[int(np.argmin(np.nan_to_num(costs, nan=np.inf)))]


def _normalised(disc: Discretisation, slab: Slab, task: NewtonOptions, guessed: bool) -> Slab | None:
    """The guess, or else one arch, scaled to meet a condition like integral(u^2) = 1. From zero no step helps."""
    model, fields = disc.model, len(disc.model.fields)
    terms = [expr for block in model.of_kind("boundary") for expr in block.residuals if not jets_in(expr)]
    if disc.statement.linear or not terms or model.time is not None:
        return None
    weights = slab.weights.copy()
    if not guessed:
        weights[:, :fields] = _arch(disc, slab)[:, :fields]

    def residual(factor: float) -> float:
        network = SpectralFields(model, [replace(slab, weights=factor * weights)])
        return float(Reader(network, task.setting, 1e-2).read(terms[:1], slab.elements.anchor[:1], False)[0, 0, 0])

    rest, once, twice = map(residual, (0.0, 1.0, 2.0))
    if (once - rest) * rest >= 0 or not (power := np.log2((twice - rest) / (once - rest))) > 0.5:
        return None
    return replace(slab, weights=weights * (rest / (rest - once)) ** (1 / power))


def _through_conditions(disc: Discretisation, slab: Slab, task: NewtonOptions) -> Slab:
    """Roots, logarithms and quotients may be undefined at the typical values, so try others nearby."""
    scales, failure = disc.first_scales, None
    task = replace(task, free=False, slopes=False)
    for lift, tilt in ((0, 0), (0.1, 0.01), (1, 0.1), (-1, 0.1), (10, 0.1)):
        weights = slab.weights.copy()
        weights[:, :, 0] += lift * np.where(scales > 0, scales, 1.0)
        weights[:, :, slab.basis.modes.sum(axis=1) == 1] += tilt * scales[:, None]
        try:
            newton = Newton(disc, replace(slab, weights=weights), task)
            met = newton.meet_conditions()
        except Undefined as error:
            if error.certain:
                raise
            failure = failure or error
            continue
        for share in (1.0, 0.9, 0.5, 0.0):
            newton.weights = weights + share * (met - weights)
            if np.isfinite(newton.system.residual(newton.weights, task.setting, newton.targets)).all():
                return replace(slab, weights=_off_the_flat(disc, newton))
    assert failure
    raise failure


def balanced(disc: Discretisation, slab: Slab, task: NewtonOptions) -> ParameterValues:
    """Unknowns with no guess set to suit a guessed shape, as a Rayleigh quotient does, so that its mode is found."""
    model, setting = disc.model, task.setting
    loose = [index for index, unknown in enumerate(model.unknowns) if unknown.guess is None]
    if not loose or not (model.integrals or any(field.guess is not None for field in model.fields)):
        return setting
    iterate = Iterate(disc, slab, task)
    state, system = iterate.linearised(), iterate.system
    rows = np.flatnonzero(system.group_kind[system.row_group] == "pde")
    slopes = state.slopes[rows][:, loose] * iterate.rows[rows, None]
    sizes = np.maximum(np.linalg.norm(slopes, axis=0), 1e-300)
    parameters = setting.parameters.copy()
    parameters[loose] -= np.linalg.lstsq(slopes / sizes, (state.residual * iterate.rows)[rows])[0] / sizes
    inside = (parameters > setting.layout.low) & (parameters < setting.layout.high)
    return setting.at(parameters) if inside.all() else setting
