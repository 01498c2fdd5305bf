"""What a solve is asked for, and what it returns."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.chart import Chart
from symbolic_pinn.symbolic.expr.atoms import Jet

if TYPE_CHECKING:
    from symbolic_pinn.inference import Fit, ParameterVector


class Evaluable(Protocol):
    def jets(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        """(N, jets) values of unpinned derivatives."""


class SolvedFields(Evaluable, Protocol):
    """The solved fields. `kind` names the representation in saved files: "galerkin", "line", "cells" or "deep"."""

    kind: str

    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        """(N, jets, parameters) derivatives of the same with respect to the fitted parameters."""

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything that the class's `restore(model, arrays)` needs."""


@dataclass(frozen=True)
class Record:
    """One moment of a solve. `losses` are scaled mean squares by group; `fraction` is the share of the work done."""

    seconds: float
    stage: str
    fraction: float = math.nan
    error: float = math.nan
    losses: Mapping[str, float] = field(default_factory=dict)
    unknowns: Mapping[str, float] = field(default_factory=dict)


class NearbySolve(NamedTuple):
    """The fields at slightly different parameters, for a finite difference."""

    parameters: np.ndarray
    fields: SolvedFields


@dataclass
class SolveResult:
    """Fields with the verdict on them. `parameters` is the vector that `layout` describes.

    `shifted` has the solves on either side of each parameter that moves a jump, which sensitivities miss.
    """

    fields: SolvedFields
    layout: ParameterVector
    parameters: np.ndarray
    converged: bool
    error_estimate: float
    message: str
    fit: Fit | None = None
    history: list[Record] = field(default_factory=list)
    seconds: float = 0.0
    tol: float = math.nan
    interrupted: bool = False
    idle_device: str = ""  # one that was asked for, though no network trained
    shifted: Mapping[int, tuple[NearbySolve, NearbySolve]] = field(default_factory=dict)
    chart: Chart | None = None  # where the fields are those of a reference problem

    @property
    def method(self) -> str:
        return "network" if self.fields.kind == "deep" else "spectral"


@dataclass
class SolveOptions:
    """The user's settings for one solve, with its clock and its observers.

    `keep` receives each new best outcome, for checkpoints and Ctrl-C. `start` is an earlier outcome to go on from.
    """

    tol: float = 1e-4
    seed: int = 0
    max_time: float | None = None
    method: str = "auto"
    device: Any = None
    network: Any = None
    optimizer: str | None = None
    steps: int | None = None
    points: int | None = None
    weights: Mapping[str, float] | str | None = None
    progress: Callable[[Record], None] | None = None
    keep: Callable[[SolveResult], None] | None = None
    start: SolveResult | None = None
    best: SolveResult | None = None
    history: list[Record] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.began

    @property
    def expired(self) -> bool:
        """The same in every process of a job, which must all ask together."""
        return self.max_time is not None and distributed.anyone(self.seconds > self.max_time)

    def offer(self, outcome: SolveResult) -> None:
        """Notes the best outcome so far."""
        outcome.history, outcome.seconds, self.best = self.history, self.seconds, outcome
        if self.keep:
            self.keep(outcome)

    def report(self, stage: str, **details: Any) -> None:
        self.history.append(Record(self.seconds, stage, **details))
        if self.progress:
            self.progress(self.history[-1])
