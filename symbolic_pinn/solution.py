"""`solve`, the `Solution` that it returns, and `load`."""

from __future__ import annotations

import gc
import math
import numbers
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symbolic_pinn.errors import ConvergenceWarning, UsageError
from symbolic_pinn.output import storage, summary
from symbolic_pinn.output.checkpoint import Checkpoint
from symbolic_pinn.output.files import StrPath, refuse_input, write_bytes, writes_here
from symbolic_pinn.output.folder import Folder
from symbolic_pinn.output.progress import ProgressLine, watched
from symbolic_pinn.output.result import Result
from symbolic_pinn.solver import distributed as processes
from symbolic_pinn.solver import prediction
from symbolic_pinn.solver import solve as solver
from symbolic_pinn.solver.agreement import facts_of
from symbolic_pinn.solver.evaluation import ChartedFields
from symbolic_pinn.solver.result import Record, SolveOptions, SolveResult
from symbolic_pinn.symbolic.checks.domain import without_stray_readings
from symbolic_pinn.symbolic.model import Model

if TYPE_CHECKING:
    import torch
    from matplotlib.figure import Figure

Observer = Callable[[Record], None]

_OPTIMIZERS = ("adam", "lbfgs", "gauss-newton")
_METHODS = ("auto", "spectral", "network")
_QUIET_SECONDS = 1.0  # a solve that ends sooner shows no progress unless asked


class Solution(Result):
    """The solved fields and fitted unknowns of a problem, with the verdict on their accuracy."""

    def predict(
        self, constants: Mapping[str, Any] | None = None, *, tol: float | None = None, max_time: float | None = None
    ) -> Solution:
        """The fitted model solved again with other constants. Its `stderr` carries the fit's covariance.

        An unknown among `constants` takes that value, with no uncertainty.
        """
        model, start = prediction.changed(self.model, self.outcome, {} if constants is None else constants)
        request = SolveOptions(self.outcome.tol if tol is None else tol, max_time=max_time, start=start)
        _validate(request)
        outcome = solver.predict(model, request)
        if outcome.converged and not self.converged:
            outcome = replace(outcome, converged=False, message=f"the fit that this rests on has {self.message}")
        if not outcome.converged:
            warnings.warn(outcome.message, ConvergenceWarning, stacklevel=2)
        return Solution(without_stray_readings(model), outcome)

    def module(self) -> torch.nn.Module:
        """The fields as a differentiable torch module, from (N, coordinates) to (N, fields)."""
        if self.outcome.chart:
            from symbolic_pinn.solver.spectral.space.module import FieldsModule  # torch is slow to import

            return FieldsModule(self.model, ChartedFields(self.model, self.outcome))
        return self.outcome.fields.module()  # type: ignore[attr-defined]

    @property
    def functions(self) -> dict[str, torch.nn.Module]:
        """The trained copies of the modules given through `functions=`; the originals are left as they were."""
        return dict(getattr(self.outcome.fields, "functions", {}))

    def summary(self) -> str:
        return summary.text(self)

    def plot(self, *exprs: str, kind: str = "solution", **at: Any) -> Figure:
        """A matplotlib figure of the fields, or of the given expressions, with the coordinates `at` held fixed.

        The other kinds are "readings", "correlations", "profiles", "functions", "residuals", "error" and "history".
        """
        from symbolic_pinn.output.pictures import catalogue  # matplotlib is slow to import

        return catalogue.draw(self, kind, exprs, at)

    def animate(self, path: StrPath, *exprs: str, **at: float) -> None:
        """Writes a GIF of a problem in time and two or more dimensions of space."""
        from symbolic_pinn.output.pictures import catalogue

        refuse_input(path, self.model.source)
        write_bytes(path, catalogue.animate(self, exprs, at))

    def report(self, path: StrPath) -> None:
        """Writes one self-contained HTML page with the equations, the verdict, the estimates and the pictures."""
        from symbolic_pinn.output import report
        from symbolic_pinn.output.pictures import catalogue

        refuse_input(path, self.model.source)
        write_bytes(path, report.page(self, catalogue.render_all(self)).encode())

    def save(self, path: StrPath) -> None:
        """Writes one safetensors file, which `load` opens without the problem's own files."""
        refuse_input(path, self.model.source)
        storage.save(self.model, self.outcome, path)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Solution for {', '.join(self.fields)}: {summary.verdict(self)}>"

    def _repr_html_(self) -> str:
        from symbolic_pinn.output import report

        return report.fragment(self)


def load(path: StrPath, functions: Mapping[str, Callable[..., Any]] | None = None) -> Solution:
    """Opens a saved solution or a results folder. Code is never saved, so `functions=` must be given again."""
    _require("path", path, str | os.PathLike, bool, "the path of a saved solution")
    return Solution(*storage.load(Folder(Path(path)).solution if os.path.isdir(path) else path, functions))


def solve(
    model: Model,
    *,
    tol: float = 1e-4,
    seed: int = 0,
    max_time: float | None = None,
    method: str = "auto",
    device: Any = None,
    progress: bool | Observer | None = None,
    checkpoint: StrPath | None = None,
    resume: bool | StrPath = False,
    network: Any = None,
    optimizer: str | None = None,
    steps: int | None = None,
    points: int | None = None,
    weights: Mapping[str, float] | str | None = None,
    distributed: bool = False,
) -> Solution:
    """Solves to the relative error `tol`, or warns and returns the best solution found.

    `method` is "spectral", "network", or "auto", which takes a network only where the problem or a setting needs one.
    `progress` is True, False or a function of each `Record`; by default a terminal or a notebook shows it.
    `checkpoint` is a file that holds the best solution so far, and `resume=True` goes on from it if it exists.
    `resume` may also name another saved solution of the same problem.
    `distributed=True` shares a network's training, or a family's members, among the ranks of `torch.distributed`,
    which must all call this.
    """
    request = SolveOptions(
        tol,
        seed,
        max_time,
        method,
        device,
        network=network,
        optimizer=optimizer,
        steps=steps,
        points=points,
        weights=weights,
    )
    _validate(request)
    if not isinstance(distributed, bool):
        raise UsageError(f"distributed must be True or False, not {distributed!r}")
    request.start = _start(model, checkpoint, resume)
    with ExitStack() as cleanup:
        cleanup.enter_context(processes.sharing(distributed))
        if not gc.get_freeze_count():  # a full collection over torch's and SymPy's objects outlasts a small solve
            gc.freeze()
            cleanup.callback(gc.unfreeze)
        if processes.size() > 1:
            processes.require_agreement(facts_of(model, request))
        observers = _observers(progress, cleanup)
        if checkpoint is not None and processes.rank() == 0:
            keeper = Checkpoint(model, checkpoint)
            cleanup.callback(keeper.flush)
            request.keep = keeper.keep
            observers.append(lambda _: keeper.tick())
        request.progress = _in_turn(observers)
        outcome = solver.solve(model, request)
        outcome.idle_device = str(device) if device is not None and outcome.method != "network" else ""
        if request.keep:
            request.keep(outcome)
    if not outcome.converged:
        warnings.warn(outcome.message, ConvergenceWarning, stacklevel=3)  # the caller of Problem.solve
    return Solution(model, outcome)


def _start(model: Model, checkpoint: StrPath | None, resume: bool | StrPath) -> SolveResult | None:
    if checkpoint is not None or resume is True:
        _require("checkpoint", checkpoint, str | os.PathLike, bool, "the path of a file")
    if resume is True:
        return storage.load_start(model, checkpoint) if checkpoint and os.path.exists(checkpoint) else None
    if resume is False:
        return None
    _require("resume", resume, str | os.PathLike, bool, "True, False or the path of a saved solution")
    return storage.load_start(model, resume)


def _observers(progress: bool | Observer | None, cleanup: ExitStack) -> list[Observer]:
    if callable(progress):
        return [progress]
    if progress not in (None, True, False):
        raise UsageError(f"progress must be True, False or a function, not {progress!r}")
    if not writes_here() or not (watched() if progress is None else progress):
        return []
    line = ProgressLine(sys.stderr, redraw=watched(), delay=0.0 if progress else _QUIET_SECONDS)
    return [cleanup.enter_context(closing(line))]


def _in_turn(observers: list[Observer]) -> Observer:
    def notify(record: Record) -> None:
        for observer in observers:
            observer(record)

    return notify


def _validate(request: SolveOptions) -> None:
    _require("tol", request.tol, numbers.Real, lambda tol: 0 < tol < 1, "a relative error between 0 and 1, like 1e-4")
    _require("seed", request.seed, numbers.Integral, lambda seed: 0 <= seed < 2**63, "a whole number, 0 or more")
    _require("method", request.method, str, _METHODS.__contains__, f"one of {', '.join(_METHODS)}")
    if request.max_time is not None:
        _require("max_time", request.max_time, numbers.Real, lambda time: time > 0, "a positive number of seconds")
    for name, count in (("steps", request.steps), ("points", request.points)):
        if count is not None:
            _require(name, count, numbers.Integral, lambda count: count > 0, "a positive whole number")
    if request.optimizer is not None:
        _require("optimizer", request.optimizer, str, _OPTIMIZERS.__contains__, f"one of {', '.join(_OPTIMIZERS)}")
    if request.weights is not None and request.weights != "auto":
        _require("weights", request.weights, Mapping, lambda _: True, '"auto" or a dict such as {"data": 10}')
        for name, weight in request.weights.items():  # type: ignore[union-attr]
            _require(f"weights[{name!r}]", weight, numbers.Real, lambda w: 0 <= w < math.inf, "a number, 0 or more")


def _require(name: str, value: Any, kind: Any, holds: Callable[[Any], Any], wanted: str) -> None:
    if isinstance(value, bool) or not isinstance(value, kind) or not holds(value):
        raise UsageError(f"{name} must be {wanted}, not {value!r}")
