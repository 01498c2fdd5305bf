"""`solve` and `predict`: progress on standard error, the summary on standard output, and the files in the folder."""

import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import ConvergenceWarning, UsageError
from symbolic_pinn.output import progress, summary
from symbolic_pinn.output.files import writes_here
from symbolic_pinn.output.folder import Folder
from symbolic_pinn.solution import Observer, Solution
from symbolic_pinn.solver.distributed import launched


def solve(
    file: Path,
    out: Path,
    *,
    constants: dict[str, str],
    resume: bool,
    as_json: bool,
    plots: bool,
    quiet: bool,
    **settings: Any,
) -> Solution:
    model = compiler.compile_path(file, constants=constants)
    folder = Folder(out)
    start = folder.latest() if resume else None
    if resume and start is None and writes_here():
        click.echo(f"{out} holds nothing to resume from, so this run starts afresh.", err=True)
    with (
        folder.prepared() if writes_here() else nullcontext(),
        _progress(quiet or not writes_here()) as observer,
        _terminate_as_interrupt(),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # the summary says it
    ):
        if writes_here() and not resume and folder.keep_other_checkpoint(model.source):
            click.echo(f"The checkpoint of another problem is kept as {folder.previous}.", err=True)
        found = solution.solve(
            model,
            progress=observer,
            checkpoint=folder.checkpoint if writes_here() else None,
            resume=start or False,
            distributed=launched(),
            **settings,
        )
    if writes_here():
        _deliver(found, folder, as_json, plots)
    return found


def predict(
    saved: Path, out: Path | None, *, constants: dict[str, str], as_json: bool, plots: bool, **settings: Any
) -> Solution:
    fitted, home = solution.load(saved), saved if saved.is_dir() else saved.parent
    folder = Folder(out or home / "prediction")
    if folder.solution.exists() and folder.solution.samefile(Folder(saved).solution if saved.is_dir() else saved):
        raise UsageError("the prediction would replace the fit that it rests on", fix="give --out another folder")
    with folder.prepared(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = fitted.predict(constants, **settings)
    _deliver(found, folder, as_json, plots)
    return found


def _deliver(found: Solution, folder: Folder, as_json: bool, plots: bool) -> None:
    earlier = folder.store(found)
    click.echo(summary.as_json(found) if as_json else found.summary())
    if earlier == "left":
        kept = f"{folder.solution} keeps the earlier, converged solution"
        click.echo(f"\nSaved as {folder.checkpoint}, which --resume goes on from; {kept}.", err=True)
        return
    if earlier == "set aside":
        click.echo(f"\nThe folder's earlier solution is kept as {folder.previous}.", err=True)
    written = [folder.solution, folder.summary]
    if plots and not found.outcome.interrupted:
        written += folder.illustrate(found)
    if not as_json:
        click.echo(f"\nWrote {folder.path}: {', '.join(path.name for path in written)}")
    if found.outcome.interrupted:
        click.echo("Add --resume to the same command to go on from here.", err=True)


@contextmanager
def _progress(quiet: bool) -> Iterator[Observer | bool]:
    if quiet:
        yield False
    elif not sys.stderr.isatty():
        yield progress.ProgressLine(sys.stderr, redraw=False)
    else:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TimeElapsedColumn(), BarColumn(16), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bar:
            task = bar.add_task("starting", total=None)

            def show(record: Any) -> None:
                share = {"total": 1.0, "completed": min(record.fraction, 0.99)} if record.fraction >= 0 else {}
                bar.update(task, description=progress.describe(record), **share)

            yield show


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A scheduler's SIGTERM saves the best solution, as Ctrl-C does."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
