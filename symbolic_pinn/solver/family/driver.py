"""Picks the way to solve a family: a sweep, or a fit to its experiments."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from symbolic_pinn.errors import IllPosedError
from symbolic_pinn.inference import Fit
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.family.initial_values import completed
from symbolic_pinn.solver.family.lockstep.solver import Lockstep
from symbolic_pinn.solver.family.members import MemberSolver, Solve
from symbolic_pinn.solver.family.study import Study
from symbolic_pinn.solver.family.sweep import ParameterSweep
from symbolic_pinn.solver.family.workers import Workers
from symbolic_pinn.solver.inverse.conditions import with_conditions_checked
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.linalg.threads import one_thread
from symbolic_pinn.symbolic.model import Observation, UserFunction
from symbolic_pinn.symbolic.structure import sought


class FamilyDriver:
    """`solve_member` is the spectral solver of a form without parameters."""

    def __init__(self, form: Form, request: SolveOptions, solve_member: Solve) -> None:
        self.form, self.request, self._solve_member = completed(form), request, solve_member
        self.budget = Budget(request)

    def solve(self) -> SolveResult:
        form, request = self.form, self.request
        measured = bool(form.members.measured)
        (_check_fit if measured else _check_sweep)(form)
        with self._workers() as workers:
            if not measured:
                return ParameterSweep(form, request, workers, None).run()
            return with_conditions_checked(form, Study(form, self.budget, workers).solve(), request.tol)

    def profile(self, fit: Fit, quantity: Observation, level: float) -> tuple[float, float]:
        with self._workers() as workers:
            return Study(self.form, self.budget, workers).profile(fit, quantity, level)

    def predict(self) -> SolveResult:
        """The fields at the unknowns of `request.start`, with their sensitivities."""
        start = self.request.start
        assert start
        if not self.form.members.measured and not (start.fit and start.fit.residuals.size):
            self.request = replace(self.request, start=None)
            return self.solve()
        with self._workers() as workers:
            return ParameterSweep(self.form, self.request, workers, (start.layout, start.parameters)).run()

    @contextmanager
    def _workers(self) -> Iterator[Workers]:
        request = self.request
        deadline = None if request.max_time is None else time.time() + request.max_time - request.seconds
        solver = MemberSolver(self.form.members, self._solve_member, request.tol, request.seed, deadline)
        solver.lockstep = Lockstep.of(self.form, solver.forms)
        portable = not any(isinstance(entry, UserFunction) for entry in self.form.functions)
        with closing(Workers(solver, portable)) as workers, one_thread(), np.errstate(all="ignore"):
            yield workers


def _check_sweep(form: Form) -> None:
    """Without readings, only a member's own spare conditions can fix an unknown."""
    listed = {axis for axis in form.parameters if len(form.coordinates[axis].values) != 1}
    for unknown in sought(form):
        if missing := sorted(listed.difference(getattr(unknown, "axes", ()))):
            names = ", ".join(form.coordinates[axis].name for axis in sorted(listed))
            listing = "list the values in braces, and " * any(not form.coordinates[axis].values for axis in missing)
            raise IllPosedError(
                f"no readings fix `{unknown.name}`, and conditions cannot fix one value of it for every {names}",
                unknown.span,
                f"{listing}give each its own, as in `unknown {unknown.name}({names})`",
            )


def _check_fit(form: Form) -> None:
    if not form.determined:
        names = ", ".join(c.name for c in form.members.parameters if c.values)
        own = f"`unknown start({names})`" if names else "`unknown start`"
        raise IllPosedError(
            "in a fit with parameters, the conditions must fix the fields of each experiment, with none to spare",
            next((each.span for each in form.observations), None),
            f'make each missing condition an unknown, as in {own} and `u = start at t = 0`, or pass method="network"',
        )
