"""The work that a solve may do, and its unfinished result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from symbolic_pinn.inference import Fit
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolvedFields, SolveOptions, SolveResult
from symbolic_pinn.solver.spectral.linalg import deadline

SECOND = 2e10  # operations that one core does in about a second; counting them, and not time, keeps runs repeatable
_MOST = 150 * SECOND  # without max_time
_DRAFTS = 0.5  # seconds between unfinished results for a checkpoint


class Budget:
    def __init__(self, request: SolveOptions) -> None:
        self.request, self.spent = request, 0.0
        self.limit = _MOST if request.max_time is None else math.inf
        self.draft: Callable[[], SolveResult] | None = None
        self.trial, self._fitting, self._drafted = False, False, -math.inf

    @property
    def exhausted(self) -> bool:
        return self.spent > self.limit or self.request.expired

    def in_time(self) -> AbstractContextManager[None]:
        """A block that is abandoned, without an error, when `max_time` passes."""
        return deadline.until(lambda: self.request.expired)

    @contextmanager
    def trying(self, allowance: float) -> Iterator[None]:
        """A trial within a fit, which is dropped once it takes more than its allowance or runs away."""
        limit, self.limit, self.trial = self.limit, min(self.limit, self.spent + allowance), allowance < math.inf
        try:
            yield
        finally:
            self.limit, self.trial = limit, False

    def note(
        self, fields: Callable[[], SolvedFields], setting: ParameterValues, fit: Callable[[], Fit] | None = None
    ) -> None:
        """Keeps unfinished work within reach of checkpoints and Ctrl-C, until there is a judged result.

        Once a fit has estimates, only better estimates replace them.
        """
        if self._fitting and not fit:
            return
        self._fitting = fit is not None
        request, message = self.request, "not converged: stopped before the first error estimate"

        def draft() -> SolveResult:
            layout, parameters, summary = setting.layout, setting.parameters, fit() if fit else None
            return SolveResult(fields(), layout, parameters, False, math.inf, message, summary, tol=request.tol)

        self.draft = draft
        if request.keep and request.best is None and request.seconds > self._drafted + _DRAFTS:
            request.keep(draft())
            self._drafted = request.seconds
