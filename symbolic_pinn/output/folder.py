"""The folder that `solve` fills. It replaces only files that the program wrote, each once the new one is whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from symbolic_pinn.output import storage, summary
from symbolic_pinn.output.files import is_ours, prepare_folder, refuse_foreign, remove_scratch, write_bytes
from symbolic_pinn.output.result import Result

_PICTURES = ("solution", "readings", "functions", "error", "residuals", "history")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.solution = path / "solution.safetensors"
        self.checkpoint = path / "checkpoint.safetensors"
        self.previous = path / "previous.safetensors"
        self.summary = path / "summary.json"
        self.report = path / "report.html"
        self._pictures = {kind: path / f"{kind}.png" for kind in _PICTURES}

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

    def store(self, result: Result) -> bool:
        """Writes the solution and its summary. False if it was interrupted and a converged one stays instead."""
        if not result.converged and storage.holds_converged(self.solution):
            if result.outcome.interrupted:
                return False
            write_bytes(self.previous, self.solution.read_bytes())
        storage.save(result.model, result.outcome, self.solution)
        write_bytes(self.summary, (summary.as_json(result) + "\n").encode())
        for stale in (self.checkpoint, self.report, self.path / "animation.gif", *self._pictures.values()):
            if is_ours(stale):
                stale.unlink()
        return True

    def illustrate(self, result: Result) -> list[Path]:
        """Writes the report and its pictures, and returns their paths."""
        from symbolic_pinn.output import report
        from symbolic_pinn.output.pictures import catalogue  # matplotlib is slow to import

        pictures = catalogue.render_all(result)
        for kind, contents in pictures.items():
            write_bytes(self._pictures[kind], contents)
        write_bytes(self.report, report.page(result, pictures).encode())
        return [self.report, *(self._pictures[kind] for kind in pictures)]
