"""Bands where noisy readings stand in for conditions.

Cells that resolve the estimate do not resolve what the readings cannot see, such as fast modes that have decayed before
the first reading. The basis would then rule those out, and count that as knowledge. So the posterior is taken again on
finer cells, and the band is its mean squared distance from the smooth estimate.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.inverse.all_at_once import AllAtOnce
from symbolic_pinn.solver.inverse.predictions import drift
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.least_squares.newton import Newton
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions
from symbolic_pinn.solver.spectral.space.fields import SpectralFields
from symbolic_pinn.solver.spectral.space.mesh import Mesh

# The largest share of an axis that a cell may span, by dimension: anywhere, and across a face that lacks its condition.
_SHARES = {1: (1 / 4, 1 / 16), 2: (1 / 2, 1 / 16), 3: (1 / 2, 1 / 4)}
_ALONG = 2  # along such a face, in two dimensions, cells are this many times longer than across it
_COARSER = (1, 2)  # factors on the cells at such a face, tried in turn until they are affordable
_BIASED = 0.5  # standard errors by which an estimate moves on the finer cells, at which those are taken to be right
# A lower data weight locks the cells: a mode that they resolve only roughly then costs more than the readings can pay.
_LEAST_WEIGHT = 8e-3
_NOTED = 0.1  # of the fields' spread


def with_open_modes(joint: AllAtOnce, task: NewtonOptions, result: SolveResult) -> SolveResult:
    disc, fit = joint.disc, result.fit
    assert fit and isinstance(result.fields, SpectralFields)
    (slab,), tol = result.fields.slabs, disc.request.tol
    tried = (disc.sampler.elements(_finer(disc.model, slab.elements.mesh, factor)) for factor in _COARSER)
    elements = next((each for each in tried if disc.affordable(each, slab.basis)), slab.elements)
    estimate = slab.onto(elements, slab.basis)
    if joint.data_weight < _LEAST_WEIGHT:
        joint.data_weight = _LEAST_WEIGHT
        task = replace(joint.task(task.setting, task.target), scales=task.scales)
    task = replace(task, setting=task.setting.at(result.parameters), steps=6)
    solved = Newton(disc, estimate, task).run()
    finer = joint.summary(solved, task)
    solved, unsure = joint.with_draws(solved, task)
    if not (np.isfinite(unsure) and np.isfinite(solved.slab.weights).all()) or disc.request.expired:
        return replace(result, converged=False, message="not converged: the bands could not be found in time")
    slab, parameters = solved.slab, solved.setting.parameters
    if drift(result.parameters, finer, tol, _BIASED) <= 1 or not solved.settled:
        assert slab.slopes is not None
        offset = (slab.weights - estimate.weights)[..., None]
        slab = replace(estimate, slopes=np.concatenate([slab.slopes, offset], axis=3))
        finer, parameters = replace(fit, posterior=finer.posterior, freedoms=finer.freedoms), result.parameters
    notes = [f"the readings leave the fields open by about {unsure:.0%} of their spread"] * (unsure > _NOTED)
    fields = SpectralFields(disc.model, [slab])
    return replace(result, fields=fields, parameters=parameters, fit=replace(finer, notes=[*finer.notes, *notes]))


def _finer(form: Form, mesh: Mesh, factor: int) -> Mesh:
    if len(mesh.low) not in _SHARES:
        return mesh
    lengths, (anywhere, across) = mesh.high - mesh.low, _SHARES[len(mesh.low)]
    faces, across = _open_faces(form), factor * across

    def halving(low: np.ndarray, high: np.ndarray) -> tuple[int, float, bool] | None:
        most = np.full(len(low), anywhere)
        for axis, position in faces:
            if position in (low[axis], high[axis]):
                most = np.minimum(most, np.where(np.arange(len(low)) == axis, across, _ALONG * across))
        excess = (high - low) / lengths / most
        axis = int(excess.argmax())
        return (axis, (low[axis] + high[axis]) / 2, False) if excess[axis] > 1.2 else None

    return mesh.refined(dict.fromkeys(range(len(mesh)), halving))


def _open_faces(form: Form) -> list[tuple[int, float]]:
    """The faces of the bounding box, but for the end of time, that hold no condition. Else the start of time."""
    places = [block.place for block in form.of_kind("boundary", "initial")]
    faces = [
        (axis, end)
        for axis, c in enumerate(form.coordinates)
        for end in ((c.low,) if c.time else () if c.periodic else (c.low, c.high))
        if not any((axis, end) in place.pinned or (place.boundary and not c.time) for place in places)
    ]
    return faces or [(axis, c.low) for axis, c in enumerate(form.coordinates) if c.time]
