"""The folder that `solve` fills. It replaces only files that the program wrote, each once the new one is whole."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from symbolic_pinn.output import storage, summary
from symbolic_pinn.output.files import is_ours, prepare_folder, refuse_foreign, remove_scratch, write_bytes
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic.model import Source

_PICTURES = ("solution", "readings", "correlations", "profiles", "functions", "error", "residuals", "history")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.solution = path / "solution.safetensors"
        self.checkpoint = path / "checkpoint.safetensors"
        self.previous = path / "previous.safetensors"
        self.summary = path / "summary.json"
        self.report = path / "report.html"
        self._pictures = {kind: path / f"{kind}.png" for kind in _PICTURES}
        self._removed: dict[Path, os.stat_result] = {}  # for the permissions of the files that replace them

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Finds, before any solving, whatever would keep the results from being written."""
        new = not os.path.lexists(self.path)
        prepare_folder(self.path)
        for path in (
            self.solution,
            self.checkpoint,
            self.previous,
            self.summary,
            self.report,
            *self._pictures.values(),
        ):
            refuse_foreign(path)
            remove_scratch(path)
        try:
            yield
        except BaseException:
            if new and not any(self.path.iterdir()):  # a refused problem leaves no empty folder
                self.path.rmdir()
            raise

    def latest(self) -> Path | None:
        """The file to resume from: a finished run leaves its solution and no checkpoint."""
        return next((path for path in (self.checkpoint, self.solution) if path.exists()), None)

    def keep_other_checkpoint(self, source: Source) -> bool:
        """Sets aside a checkpoint of another problem, which this run would write over. True if there was one."""
        other = self.checkpoint.exists() and not storage.holds_problem(self.checkpoint, source)
        if other:
            self._set_aside(self.checkpoint)
        return other

    def store(self, result: Result) -> Literal["stored", "set aside", "left"]:
        """Writes the solution and its summary, and says what became of an earlier solution.

        One of another problem, or a converged one that this is not, is "set aside" as `previous`. A converged one is
        "left" in place of an interrupted one.
        """
        better = not result.converged and storage.holds_converged(self.solution)
        if better and result.outcome.interrupted:
            return "left"
        other = self.solution.exists() and not storage.holds_problem(self.solution, result.model.source)
        if better or other:
            self._set_aside(self.solution)
        storage.save(result.model, result.outcome, self.solution)
        write_bytes(self.summary, (summary.as_json(result) + "\n").encode())
        for stale in (self.checkpoint, self.report, self.path / "animation.gif", *self._pictures.values()):
            if is_ours(stale):
                self._removed[stale] = stale.stat()
                stale.unlink()
        return "set aside" if better or other else "stored"

    def _set_aside(self, saved: Path) -> None:
        """Copies a file to `previous`. What that held moves on to previous-1, previous-2 and so on."""
        if self.previous.exists():
            names = (self.previous.with_stem(f"previous-{number}") for number in itertools.count(1))
            older = next(name for name in names if not os.path.lexists(name))
            write_bytes(older, self.previous.read_bytes(), self.previous.stat())
        write_bytes(self.previous, saved.read_bytes(), saved.stat())

    def illustrate(self, result: Result) -> list[Path]:
        """Writes the report and its pictures, and returns their paths."""
        from symbolic_pinn.output import report
        from symbolic_pinn.output.pictures import catalogue  # matplotlib is slow to import

        pictures = catalogue.render_all(result)
        for kind, contents in pictures.items():
            write_bytes(self._pictures[kind], contents, self._removed.get(self._pictures[kind]))
        write_bytes(self.report, report.page(result, pictures).encode(), self._removed.get(self.report))
        return [self.report, *(self._pictures[kind] for kind in pictures)]
