"""Profile-likelihood intervals of a network's fit. At each trial value of the unknowns the fields are retrained."""

from __future__ import annotations

import copy
import sys

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.inverse.predictions import Predictor
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.network.choices import is_shallow
from symbolic_pinn.solver.network.deep import DeepTraining
from symbolic_pinn.solver.network.gauss_newton import GaussNewton, OutputNewton
from symbolic_pinn.solver.network.problem import TrainingProblem
from symbolic_pinn.solver.network.result import TrainedNetwork
from symbolic_pinn.solver.network.rows import Rows
from symbolic_pinn.solver.network.shallow import ShallowLadder
from symbolic_pinn.solver.network.training import plain_torch
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.symbolic.model import Observation

_STEPS = 12  # between two judgings
_ROUNDS = 4
_SLACK = 10.0  # the factor by which the error may exceed the fit's own tolerance away from the estimate


def profile(form: Form, outcome: SolveResult, quantity: Observation, level: float) -> tuple[float, float]:
    fit, fields = outcome.fit, outcome.fields
    assert fit is not None and isinstance(fields, TrainedNetwork)
    read = Predictor([*form.observations, quantity], outcome.tol)
    with plain_torch():
        task = TrainingProblem(form, SolveOptions(outcome.tol, steps=sys.maxsize, start=outcome))
        task.weighting.learn(fit)
        solved = [(fit.parameters, fields)]

        def predict(p: np.ndarray, rough: bool) -> inference.Prediction | None:
            nearest = min(solved, key=lambda each: float(np.abs((each[0] - p) / fit.layout.sizes(p)).sum()))[1]
            found = _retrained(task.fork(), nearest, p, _SLACK * max(outcome.tol, outcome.error_estimate))
            if found is None:
                return None
            solved.append((p.copy(), found))
            return read.of(found, ParameterValues(found.fitted(form), fit.layout, p))

        return inference.profile_interval(predict, read.observations, fit, level, tol=outcome.tol)


def _retrained(task: TrainingProblem, start: TrainedNetwork, p: np.ndarray, allowed: float) -> TrainedNetwork | None:
    """The fields at these unknowns, with their sensitivities, unless their error stays above what is allowed."""
    task.first_parameters, task.held, task.weighting.data = p, True, task.weighting.faintest
    net, modules = copy.deepcopy(start.net), start.functions
    for _ in range(_ROUNDS):
        iterate = task.iterate_of(net, p, modules, fixed=True)
        optimizer: OutputNewton | GaussNewton
        if is_shallow(net):
            optimizer = OutputNewton(iterate, task.budget, False)
        else:
            optimizer = GaussNewton(iterate, task.budget, damping=1e-6)
        sampler, iterate.passes.keeping = task.sampler(iterate), True
        drawn = sampler.even(task.counts(max(2 * len(iterate.vector), 300)))
        rows = Rows.of(sampler.sheets(drawn, iterate, optimizer.small_blocks), task.weighting.prior(iterate))
        for _ in range(_STEPS):
            if optimizer.step(rows) is False:
                break
        modules = task.modules_of(iterate)
        if is_shallow(net):
            ladder = ShallowLadder(task, None, net)
            if not ladder.fits():
                return None
            candidate = ladder.judge()[0]
            ladder.grow(0.0, ladder.wanted)
            net = ladder.iterate.net
        else:
            candidate = DeepTraining(task, net, modules).judge()
        if candidate.assessment.error <= allowed and candidate.assessment.response is not None:
            return task.fields_of(candidate)
    return None
