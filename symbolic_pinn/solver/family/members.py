"""The solves of single members, as jobs whose arguments and results can pass between processes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.errors import Error
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.members import MemberForms
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.family.fields import Member
from symbolic_pinn.solver.family.lockstep.solver import Lockstep, Prediction
from symbolic_pinn.solver.inverse.predictions import Predictor
from symbolic_pinn.solver.inverse.reduced import ForwardModel, with_shifts
from symbolic_pinn.solver.kernels import ParameterValues, given_functions
from symbolic_pinn.solver.result import NearbySolve, SolvedFields, SolveOptions, SolveResult
from symbolic_pinn.solver.spectral.budget import Budget
from symbolic_pinn.solver.spectral.choice import schemes, with_best_scheme
from symbolic_pinn.solver.spectral.scheme import Scheme, Unsupported
from symbolic_pinn.solver.spectral.signs import preferring_positive, steered_positive
from symbolic_pinn.solver.spectral.verdict import solve_forward
from symbolic_pinn.symbolic.families.members import Members, Values

Solve = Callable[[Form, SolveOptions], SolveResult]


class MemberUnknowns(NamedTuple):
    """A member's vector of unknowns, and the arrays of its `ParameterVector`."""

    values: np.ndarray
    layout: Mapping[str, np.ndarray]


class Packed(NamedTuple):
    """Solved fields without their model, which the receiver has already."""

    kind: Any
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, fields: SolvedFields) -> Packed:
        return cls(type(fields), fields.arrays())


def unpacked(members: Members, member: Any) -> Member:
    """A member whose fields are `Packed`, with real ones."""
    model = members.member(member.values)

    def fields(packed: Any) -> SolvedFields:
        return packed.kind.restore(model, packed.arrays)

    shifted = {i: tuple(NearbySolve(p, fields(packed)) for p, packed in sides) for i, sides in member.shifted.items()}
    return member._replace(fields=fields(member.fields), shifted=shifted)


class MemberSolver:
    """`solve` is the spectral solver of a form without parameters. `deadline` is on the clock of `time.time`."""

    def __init__(self, members: Members, solve: Solve, tol: float, seed: int, deadline: float | None) -> None:
        self.members, self._settings = members, (solve, tol, seed, deadline)
        self._solve, self._tol, self._seed, self._deadline = self._settings
        self.forms = MemberForms(members, given_functions)
        self.lockstep: Lockstep | None = None  # of the process that leads
        self._forward: dict[Values, tuple[ForwardModel, Iterator[Scheme]]] = {}

    def fresh(self) -> MemberSolver:
        return MemberSolver(self.members, *self._settings)

    def solve(self, values: Values, tols: tuple[float, ...], unknowns: MemberUnknowns | None, first: bool) -> Any:
        """A judged, packed member, at the first of `tols` that it meets, or None if the time was already up.

        With `unknowns` it is solved at those, has sensitivities, and comes with its prediction of its readings.
        """
        if not first and self._deadline is not None and time.time() > self._deadline:
            return None
        with self._blaming(values):
            setting = unknowns and self.setting(values, unknowns)
            for tol in tols:
                request = self._request(tol)
                result = self._at(setting, request) if setting else self._solve(self.forms(values), request)
                if result.converged or not result.error_estimate < max(tols) or request.expired:
                    break
            prediction = self._read(setting, result) if setting and result.converged else None
        shifted = {i: [(s.parameters, Packed.of(s.fields)) for s in sides] for i, sides in result.shifted.items()}
        verdict = result.converged, result.error_estimate, result.message
        return Member(values, Packed.of(result.fields), result.parameters, *verdict, shifted), prediction  # type: ignore[arg-type]

    def predict(self, values: Values, unknowns: MemberUnknowns, rough: bool, tightening: float) -> Prediction | None:
        """A member's readings and their Jacobian. Each solve starts from that member's last."""
        with self._blaming(values):
            while True:
                forward, others = self._forward_model(values, unknowns)
                forward.target = tightening * forward.scheme.first_target(self._tol)
                try:
                    return forward.predict(unknowns.values, rough)
                except Unsupported:
                    self._forward[values] = ForwardModel(next(others), forward.setting), others

    def draft(self, values: Values, unknowns: MemberUnknowns) -> Member:
        """A packed member with sensitivities and no verdict, even if the time is up."""
        with self._blaming(values):
            forward = self._forward_model(values, unknowns)[0]
            forward.scheme.budget.request.max_time, forward.scheme.budget.limit = None, math.inf
            fields = Packed.of(forward.solve(unknowns.values, forward.target).fields())
        return Member(values, fields, unknowns.values, False, math.inf, "", {})  # type: ignore[arg-type]

    def setting(self, values: Values, unknowns: MemberUnknowns) -> ParameterValues:
        """Of a member in a fit, which states the conditions on the unknowns once for all."""
        form = self.forms(values)
        blocks = tuple(
            b for b in form.blocks if b.kind != "constraint" and getattr(b.observation, "role", "") != "prior"
        )
        form = replace(form, blocks=blocks, determined=True)
        return ParameterValues(form, ParameterVector.restore(form, unknowns.layout), unknowns.values)

    def _forward_model(self, values: Values, unknowns: MemberUnknowns) -> tuple[ForwardModel, Iterator[Scheme]]:
        if values not in self._forward or self._forward[values][0].setting.layout.size != len(unknowns.values):
            setting = self.setting(values, unknowns)
            others = schemes(steered_positive(setting.model), Budget(self._request(self._tol)))  # type: ignore[arg-type]
            self._forward[values] = ForwardModel(next(others), setting), others
        return self._forward[values]

    def _at(self, setting: ParameterValues, request: SolveOptions) -> SolveResult:
        def solve(scheme: Scheme) -> SolveResult:
            return with_shifts(scheme, setting, solve_forward(scheme, setting, setting.layout.size > 0))

        budget = Budget(request)
        attempt = partial(with_best_scheme, budget=budget, start=None, solve=solve)
        return preferring_positive(setting.model, budget, attempt)  # type: ignore[arg-type]

    def _read(self, setting: ParameterValues, result: SolveResult) -> Prediction:
        read = Predictor(setting.model.observations, self._tol)  # type: ignore[attr-defined]
        return read.with_jumps(result.fields, setting, result.shifted)

    def _request(self, tol: float) -> SolveOptions:
        left = None if self._deadline is None else max(self._deadline - time.time(), 1e-3)
        return SolveOptions(tol, self._seed, left)

    @contextmanager
    def _blaming(self, values: Values) -> Iterator[None]:
        try:
            # Each rank solves other members. Trial steps may overflow, and are then rejected.
            with distributed.sharing(False), np.errstate(all="ignore"):
                yield
        except Error as error:
            raise self.members.error_for(values, error) from None
