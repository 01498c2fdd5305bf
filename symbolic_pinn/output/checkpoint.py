"""Keeps the best solution so far on disk while a solve runs."""

import time
from pathlib import Path

from symbolic_pinn.output import storage
from symbolic_pinn.output.files import StrPath, prepare_folder, refuse_foreign, remove_scratch
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.symbolic.model import Model

_PAUSE = 1.0  # seconds between writes, at least
_SHARE = 0.05  # of the run's time that writes may take


class Checkpoint:
    def __init__(self, model: Model, path: StrPath) -> None:
        self._model, self._path = model, Path(path)
        self._waiting: SolveResult | None = None
        self._due = 0.0
        prepare_folder(self._path.parent)
        refuse_foreign(self._path)
        remove_scratch(self._path)

    def keep(self, outcome: SolveResult) -> None:
        self._waiting = outcome
        self.tick()

    def tick(self) -> None:
        """Writes an outcome that had to wait, once its time has come."""
        if time.perf_counter() >= self._due:
            self.flush()

    def flush(self) -> None:
        if self._waiting is not None:
            began = time.perf_counter()
            storage.save(self._model, self._waiting, self._path)
            self._waiting = None
            self._due = began + max(_PAUSE, (time.perf_counter() - began) / _SHARE)
