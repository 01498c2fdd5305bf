"""A family's fields: every listed combination is solved, and refined along the continuous parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn import inference
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.solver.family.fields import FamilyFields, Member
from symbolic_pinn.solver.family.lockstep.solver import FEWEST
from symbolic_pinn.solver.family.members import MemberUnknowns, Prediction, unpacked
from symbolic_pinn.solver.family.refinement import Refinement
from symbolic_pinn.solver.family.workers import Workers
from symbolic_pinn.solver.kernels import ParameterValues, given_functions
from symbolic_pinn.solver.result import SolveOptions, SolveResult
from symbolic_pinn.symbolic.families.members import Values
from symbolic_pinn.symbolic.families.points import described

# Shares of the tolerance: a member's error, which its sensitivity to the parameters amplifies, then the most that a
# member may have instead, and the interpolation's.
_MEMBER, _MEMBER_AT_MOST, _INTERPOLATION = 0.1, 0.5, 0.5
_MOST_ODE, _MOST_PDE = 4000, 400  # solves for each experiment and continuous parameter, without max_time
_REPORTS = 0.25  # seconds between reports of progress
_UNFINISHED = "not converged: the solve was still under way. Resume from the checkpoint to go on."


class ParameterSweep:
    """With `fitted`, the members are solved at those unknowns, and `predictions` gains their readings."""

    def __init__(
        self, form: Form, request: SolveOptions, workers: Workers, fitted: tuple[ParameterVector, np.ndarray] | None
    ) -> None:
        self.form, self.request, self.workers, self.fitted = form, request, workers, fitted
        self.layout = fitted[0] if fitted else form.vector
        self._arrays = self.layout.of_one().arrays()
        self._ranged = sum(not c.values for c in form.members.parameters)
        shares = (_MEMBER, _MEMBER_AT_MOST) if self._ranged else (1.0,)
        self._tols, rng = tuple(share * request.tol for share in shares), np.random.default_rng(request.seed)
        setting = ParameterValues(
            form, self.layout, fitted[1] if fitted else self.layout.start(), given_functions(form)
        )
        self._parts = [
            Refinement(form, setting, v, _INTERPOLATION * request.tol, rng) for v in form.members.experiments
        ]
        self.solved: dict[Values, Member] = {}
        self.predictions: dict[Values, Prediction | None] = {}
        self._numbers: dict[Values, int] = {}
        self._reported = request.seconds
        if request.start and isinstance(request.start.fields, FamilyFields) and not fitted:
            earlier = request.start.fields.members.items()
            self.solved = {v: member for v, member in earlier if member.converged and member.error <= self._tols[-1]}

    def run(self, also: Sequence[Values] = ()) -> SolveResult:
        """`also` are further values to solve for."""
        ode = len(self.form.coordinates) - len(self.form.parameters) == 1
        most = (_MOST_ODE if ode else _MOST_PDE) * self._ranged * len(self._parts) + len(self._parts) + len(also)
        self._solve(also)
        while wanted := [values for part in self._parts for values in part.wanted()]:
            try:
                self._solve(wanted)
            except KeyboardInterrupt:
                self._advance()
                self.request.best = self._result() if self.solved and not self.fitted else self.request.best
                raise
            self._advance()
            if self.request.expired or (self.request.max_time is None and len(self.solved) > most):
                break
        return self._result()

    def _advance(self) -> None:
        for part in self._parts:
            part.advance(self.solved)

    def _solve(self, wanted: Sequence[Values]) -> None:
        new = [values for values in dict.fromkeys(wanted) if values not in self.solved]
        self._together(new)
        new = [values for values in new if values not in self.solved]
        jobs = [
            (
                self._numbers.setdefault(v, len(self._numbers)),
                (v, self._tols, self._unknowns(v), len(self._numbers) == 1 and not self.solved),
            )
            for v in new
        ]
        for done, (_, answer) in enumerate(self.workers.map("solve", jobs), 1):
            if answer is None:
                continue
            member = unpacked(self.form.members, answer[0])
            self.solved[member.values], self.predictions[member.values] = member, answer[1]
            if self.request.seconds > self._reported + _REPORTS:
                self._report(done / len(jobs))

    def _together(self, wanted: Sequence[Values]) -> None:
        lockstep, one = self.workers.state.lockstep, self.layout.of_one()
        for batch in lockstep.batches(len(wanted)) if lockstep and len(wanted) >= FEWEST else ():
            if self.solved and self.request.expired:
                return
            p = self.fitted[1] if self.fitted else np.zeros(0)
            unknowns = np.array([p[self.layout.of_member(values)] for values in wanted[batch]])
            judged = lockstep.judged(wanted[batch], lockstep.lanes(wanted[batch], one, unknowns), self._tols[0])
            for member, prediction in judged.values():
                self.solved[member.values], self.predictions[member.values] = member, prediction

    def _report(self, fraction: float) -> None:
        began = self.request.seconds
        error = max(part.worst[0] for part in self._parts) if self._ranged else math.inf
        self.request.report(
            f"solving member {len(self.solved)}",
            fraction=math.nan if self._ranged else fraction,
            error=error if math.isfinite(error) else math.nan,
        )
        if self.request.keep and not self.fitted:
            if not self._ranged:
                self._advance()
            self.request.offer(replace(self._result(), converged=False, message=_UNFINISHED))
        self._reported = self.request.seconds + 10 * (self.request.seconds - began)  # reports stay a small share

    def _unknowns(self, values: Values) -> MemberUnknowns | None:
        return self.fitted and MemberUnknowns(self.fitted[1][self.layout.of_member(values)], self._arrays)

    def _result(self) -> SolveResult:
        layout, tol = self.layout, self.request.tol
        fields = FamilyFields(self.form, layout, [part.cells() for part in self._parts])
        parameters, fit = (self.fitted[1] if self.fitted else layout.start()), None
        if layout.size and not self.fitted:  # each member's spare conditions fixed its own unknowns
            for values, member in self.solved.items():
                parameters[layout.of_member(values)] = member.parameters
            fit = inference.summarize(layout, (), parameters, np.zeros(0), np.zeros((0, layout.size)))
        between, near = max(part.worst for part in self._parts)
        error = between + max((member.error for member in self.solved.values()), default=math.inf)
        message = self._trouble(error, near)
        return SolveResult(fields, layout, parameters, not message, error, message or "converged", fit, tol=tol)

    def _trouble(self, error: float, near: Values) -> str:
        parameters, tol = self.form.members.parameters, self.request.tol
        if failed := sorted((m for m in self.solved.values() if not m.converged), key=lambda member: member.values):
            verdict, _, cause = failed[0].message.partition(": ")
            others = f" and {len(failed) - 1} more" * (len(failed) > 1)
            return f"{verdict} for {described(parameters, failed[0].values)}{others}: {cause}"
        waiting = sum(bool(part.wanted()) for part in self._parts)
        if error <= tol and not waiting:
            return ""
        if not self._ranged:
            return (
                f"not converged within max_time: {waiting} of the {len(self._parts)} experiments were not solved, and "
                "their fields are NaN. Allow more time, or resume."
            )
        size = f"is about {error:.1e}" if tol < error < math.inf else "is not yet known"
        cause = f"the error of the interpolation near {described(parameters, near)} {size}"
        if waiting and self.request.max_time is not None:
            return f"not converged within max_time: {cause}. Allow more time, or a larger tol."
        limit = " within the default limit on work" * bool(waiting)
        return (
            f"not converged{limit}: {cause}. The solution jumps or changes too fast with the parameters there, as it "
            "does between branches. Split their range, list their values, or add a `guess` line."
        )
