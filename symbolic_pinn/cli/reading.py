"""`eval` and `plot`, which read a saved solution."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output import export, files, sampled, storage
from symbolic_pinn.output.folder import Folder
from symbolic_pinn.output.points import axis_of
from symbolic_pinn.output.result import Result

_PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".gif")
_PATIENCE = 20.0  # seconds that profiles may take where pictures are all that is asked for


def evaluate(
    saved: Path,
    exprs: Sequence[str],
    grid: dict[str, str],
    table: Path | None,
    out: Path | None,
    extrapolate: bool,
    unit: str | None,
    stderr: bool,
) -> None:
    if grid and table:
        raise UsageError("--grid and --at both say where to evaluate", fix="give one of them")
    if out and table and out.exists() and table.exists() and out.samefile(table):
        raise UsageError(f"the values would replace the points in {table}", fix="give --out another name")
    write = export.writer(out) if out else None
    result = Result(*storage.load(_located(saved)))
    if out:
        files.refuse_input(out, result.model.source)
    if table:
        values = sampled.at_points(result, exprs, table, extrapolate)
    else:
        values = sampled.on_grid(result, exprs, grid, extrapolate)
    values = sampled.finished(result, values, unit, stderr)
    if write and out:
        files.prepare_folder(out.parent)
        write(values, out)
    else:
        export.write_csv(values, sys.stdout)
    for name, spec in grid.items():
        coordinate = result.model.coordinates[axis_of(result.model, name)]
        if (
            spec.isdecimal()
            and not coordinate.values
            and (int(spec) < 5 or coordinate.low <= int(spec) <= coordinate.high)
        ):
            click.echo(f"{name}={spec} is a count of points; for the value, write {name}={spec}.0", err=True)
    if not values.kept.all():
        click.echo(f"{(~values.kept).sum()} of the grid's {len(values.kept)} points are outside the shape.", err=True)
    if not result.converged:
        click.echo(f"This solution did not converge: {result.message}", err=True)


def plot(
    saved: Path, exprs: Sequence[str], at: dict[str, Any], kind: str | None, out: Path | None, suffix: str, dpi: int
) -> None:
    saved = _located(saved)
    result, exprs = Result(*storage.load(saved)), [expr.strip() for expr in exprs]
    if out and out.suffix.lower() in _PICTURE_SUFFIXES:
        pictures = iter([(out, _single(result, kind, exprs, at, out.suffix.lower()[1:], dpi))])
    elif kind:
        pictures = iter([((out or saved.parent) / f"{kind}.{suffix}", _single(result, kind, exprs, at, suffix, dpi))])
    else:
        pictures = _all(result, exprs, at, out or saved.parent, suffix, dpi)
    for path, contents in pictures:
        files.prepare_folder(path.parent)
        if path != out:
            files.refuse_foreign(path)
        files.write_bytes(path, contents)
        click.echo(f"Wrote {path}")


def _located(saved: Path) -> Path:
    if saved.suffix == ".pde":
        raise UsageError(f"{saved} is a problem, not a solution", fix="solve it, then give the folder of its results")
    return Folder(saved).solution if saved.is_dir() else saved


def _single(result: Result, kind: str | None, exprs: Sequence[str], at: dict[str, Any], suffix: str, dpi: int) -> bytes:
    from symbolic_pinn.output.pictures import canvas, catalogue

    if suffix == "gif":
        return catalogue.animate(result, exprs, at)
    return canvas.encode(catalogue.draw(result, kind or "solution", exprs, at), suffix, dpi)


def _all(
    result: Result, exprs: Sequence[str], at: dict[str, Any], folder: Path, suffix: str, dpi: int
) -> Iterator[tuple[Path, bytes]]:
    from symbolic_pinn.output.pictures import catalogue

    if exprs or at:
        yield folder / f"plot.{suffix}", _single(result, None, exprs, at, suffix, dpi)
    else:
        for kind, contents in catalogue.render_all(result, suffix, dpi, _PATIENCE).items():
            yield folder / f"{kind}.{suffix}", contents
    if catalogue.moves(result, exprs, at):
        yield folder / ("plot.gif" if exprs or at else "animation.gif"), catalogue.animate(result, exprs, at)
