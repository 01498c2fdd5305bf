"""What the all-at-once system is used for: a judged fit, a first estimate, and predictions for a profile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.solver.inverse.all_at_once import DRIFT, AllAtOnce
from symbolic_pinn.solver.inverse.bands import with_open_modes
from symbolic_pinn.solver.inverse.predictions import Predictor, drift, noise_of
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.forward import enriched
from symbolic_pinn.solver.spectral.least_squares.newton import Newton
from symbolic_pinn.solver.spectral.least_squares.scheme import LeastSquares
from symbolic_pinn.solver.spectral.least_squares.trajectory import Trajectory, finished
from symbolic_pinn.solver.spectral.scheme import Pair
from symbolic_pinn.solver.spectral.space.fields import Slab, SpectralFields
from symbolic_pinn.solver.spectral.verdict import converge


def first_estimate(disc: Discretisation, setting: ParameterValues) -> np.ndarray:
    """Parameters from following the readings. No forward solve is needed, so an oscillation cannot trap it."""
    joint = AllAtOnce(disc, setting)
    return joint.first(disc.first_basis(1e-3)).setting.parameters


def solve_joint(disc: Discretisation, setting: ParameterValues, start: Sequence[Slab]) -> SolveResult:
    """The all-at-once fit, judged against one of higher degree."""
    joint, tol = AllAtOnce(disc, setting), disc.request.tol
    task = joint.task(setting, tol)
    solved = Newton(disc, start[0], task).run() if len(start) == 1 else joint.first(disc.first_basis(tol))
    joint.summary(solved, task)

    def attempt(target: float, last: Pair | None) -> Pair:
        nonlocal solved, task
        solved, task = joint.settle(solved, target)
        coarse, fit = finished(disc, solved, max(task.target, target)), joint.fit
        if disc.request.expired or solved.score > max(1e3 * task.target, 1e-2):
            return Pair(coarse, None, fit)
        nudge = 0.0 if task.prior else min(30 * tol, 0.1)
        moved = solved.setting.parameters * (1 + nudge * (not joint.observations))
        layout = setting.layout
        task = replace(task, setting=setting.at(layout.feasible(moved)), scales=solved.scales)
        fine = enriched(disc, task, coarse.slabs, nudge)
        noise, final = joint.noise, joint.summary(fine.parts[0], task)
        moves = partial(drift, solved.setting.parameters, final, tol)
        if not joint.observations or joint.noise < 0.7 * noise:  # the misfit still comes from a basis that is too small
            return Pair(coarse, fine, final, drift=moves())
        part, unsure = joint.with_draws(fine.parts[0], task)
        if joint.noise < 0.01 * tol:
            return Pair(coarse, Trajectory([part]), final, drift=moves(), floor=unsure)
        return Pair(coarse, Trajectory([part]), final, max(2 * unsure, joint.noise), moves(DRIFT))

    result = converge(LeastSquares(disc), attempt)
    noisy = any(each.role == "reading" for each in joint.observations) and joint.noise >= 0.01 * tol and task.prior
    return with_open_modes(joint, task, result) if noisy and result.converged else result


def refitted(disc: Discretisation, setting: ParameterValues, first: SolveResult) -> SolveResult:
    """An outcome from a share of the readings, brought up to all of them on the same cells."""
    assert first.fit and isinstance(first.fields, SpectralFields)
    joint, slab, size = AllAtOnce(disc, setting), first.fields.slabs[0], setting.layout.size
    joint.data_weight, joint.fit = 0.01, first.fit
    joint.sigma = noise_of(joint.observations, first.fit)
    task = joint.task(setting, disc.request.tol)
    solved = Newton(disc, slab, task).run()
    fit = joint.summary(solved, task)
    if slab.slopes is not None and slab.slopes.shape[3] > size:
        solved, _ = joint.with_draws(solved, task)
    network, parameters = Trajectory([solved]).fields(), solved.setting.parameters
    return replace(first, fields=network, parameters=parameters, fit=fit, converged=first.converged and fit.settled)


def joint_predictions(disc: Discretisation, setting: ParameterValues, slab: Slab, read: Predictor) -> inference.Predict:
    """Predictions for fixed parameters, with the fields refitted to the readings on the same cells."""
    joint = AllAtOnce(disc, setting)
    task = joint.task(setting, disc.request.tol)
    solved = Newton(disc, slab, replace(task, free=False, slopes=True)).run()
    joint.summary(solved, task)
    solved, task = joint.settle(solved, disc.request.tol)

    def predict(parameters: np.ndarray, rough: bool) -> tuple[np.ndarray, np.ndarray]:
        fixed = replace(task, setting=setting.at(parameters), free=False, slopes=True, smoothing=0.0)
        return read(Trajectory([Newton(disc, solved.slab, fixed).run()]))

    return predict
