"""The commands and their options. Each imports its own work, so that `check` and `--help` start quickly."""

import gc
import io
import sys
from pathlib import Path
from typing import Any

import click

from symbolic_pinn.cli.options import Command, Numbers, Pairs
from symbolic_pinn.errors import Error
from symbolic_pinn.output.files import writes_here
from symbolic_pinn.version import __version__

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130

_PATH = click.Path(path_type=Path)
_problem = click.argument("file", type=_PATH)
_solution = click.argument("saved", metavar="SOLUTION", type=_PATH)
_expressions = click.argument("exprs", metavar="[EXPR]...", nargs=-1)
_constants = click.option(
    "--set", "constants", cls=Pairs, metavar="NAME=VALUE", help="Override a definition, or fix an unknown."
)


class CommandGroup(click.Group):
    """Turns a user's mistake into its message and an exit status."""

    command_class = Command

    def __call__(self, *args: Any, **settings: Any) -> Any:
        """Runs as a whole process, where a fifth of a short run would go to sweeping SymPy's modules for garbage."""
        gc.set_threshold(0 if sys.argv[1:2] == ["check"] else 200_000)  # 0 never sweeps
        try:
            return super().__call__(*args, windows_expand_args=False, **settings)  # u*v is no file pattern
        finally:
            gc.freeze()

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # a console without κ or ± must not stop a solve
        try:
            return super().invoke(ctx)
        except Error as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="symbolic-pinn")
def main() -> None:
    """Solve differential equations written as text, and fit their unknowns to data.

    Exit status: 0 done, 2 bad input, 3 not converged, 130 interrupted.
    """


@main.command()
@_problem
@_constants
@click.option("--plot", is_flag=True, help="Draw the domain, with each boundary coloured by its condition.")
@click.option("--out", "-o", type=_PATH, metavar="DIR", help="Folder for the drawing.  [default: NAME-results]")
def check(file: Path, constants: dict[str, str], plot: bool, out: Path | None) -> None:
    """Show what was understood and what is missing."""
    from symbolic_pinn.cli import checking

    if not checking.check(file, constants, (out or _results(file)) if plot else None):
        sys.exit(BAD_INPUT)


@main.command()
@_problem
@click.option("--out", "-o", type=_PATH, metavar="DIR", help="Folder for the results.  [default: NAME-results]")
@click.option("--tol", type=float, default=1e-4, show_default=True, help="Wanted relative error of each field.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same result.")
@click.option("--max-time", type=float, metavar="SECONDS", help="Stop with the best solution so far.")
@click.option(
    "--method", type=click.Choice(["auto", "spectral", "network"]), default="auto", help="The solver.  [default: auto]"
)
@click.option("--device", help="Where a network trains, such as cuda.")
@_constants
@click.option("--resume", is_flag=True, help="Go on from the checkpoint or solution in the folder.")
@click.option("--json", "as_json", is_flag=True, help="Print only the summary, as JSON.")
@click.option("--plots/--no-plots", default=True, help="Write the pictures and the report.  [default: yes]")
@click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
def solve(file: Path, out: Path | None, **settings: Any) -> None:
    """Solve a problem; save the solution, a summary, pictures and a report."""
    from symbolic_pinn.cli import solving

    solution = solving.solve(file, out or _results(file), **settings)
    if not solution.converged and writes_here():  # torchrun would end rank 0, still writing, once another fails
        sys.exit(INTERRUPTED if solution.outcome.interrupted else NOT_CONVERGED)


@main.command()
@_solution
@_constants
@click.option(
    "--out", "-o", type=_PATH, metavar="DIR", help="Folder for the results.  [default: prediction, beside it]"
)
@click.option("--tol", type=float, help="Wanted relative error of each field.  [default: the fit's]")
@click.option("--max-time", type=float, metavar="SECONDS", help="Stop with the best solution so far.")
@click.option("--json", "as_json", is_flag=True, help="Print only the summary, as JSON.")
@click.option("--plots/--no-plots", default=True, help="Write the pictures and the report.  [default: yes]")
def predict(saved: Path, out: Path | None, **settings: Any) -> None:
    """Solve a fitted model again with other constants; the bands carry the fit's uncertainty."""
    from symbolic_pinn.cli import solving

    if not solving.predict(saved, out, **settings).converged:
        sys.exit(NOT_CONVERGED)


@main.command("eval")
@_solution
@_expressions
@click.option("--grid", cls=Pairs, metavar="NAME=POINTS", help="A count, x=101; a range, x=0:0.5:11; a value, t=0.5.")
@click.option("--at", "table", type=_PATH, metavar="FILE", help="A table of points, with the coordinates as columns.")
@click.option("--out", "-o", type=_PATH, metavar="FILE", help="A .csv, .npz, .vtu or .pvd file.  [default: print CSV]")
@click.option("--stderr", is_flag=True, help="Add a column of standard errors for each expression.")
@click.option("--unit", metavar="UNIT", help="For a text with units: convert the values, as to mm.  [default: SI]")
@click.option("--extrapolate", is_flag=True, help="Accept points outside the domain.")
def evaluate(saved: Path, exprs: tuple[str, ...], **settings: Any) -> None:
    """Tabulate expressions of a saved solution; by default, its fields."""
    from symbolic_pinn.cli import reading

    _print_utf8()
    reading.evaluate(saved, exprs, **settings)


@main.command()
@_solution
@_expressions
@click.option("--at", cls=Numbers, metavar="NAME=VALUE", help="Hold a coordinate fixed, as in t=0.5.")
@click.option("--kind", metavar="KIND", help="One kind of picture, such as readings or profiles.")
@click.option("--out", "-o", type=_PATH, help="A folder, or one .png, .pdf, .svg or .gif file.  [default: beside it]")
@click.option("--format", "suffix", type=click.Choice(["png", "pdf", "svg"]), default="png", show_default=True)
@click.option("--dpi", type=click.IntRange(20, 1200), default=200, show_default=True, metavar="N", help="Resolution.")
def plot(saved: Path, exprs: tuple[str, ...], **settings: Any) -> None:
    """Draw a saved solution, with an animation for a plane in time."""
    from symbolic_pinn.cli import reading

    reading.plot(saved, exprs, **settings)


@main.command()
@_problem
@click.option("--to", type=click.Choice(["torch", "latex"]), default="torch", show_default=True)
@_constants
def emit(file: Path, to: str, constants: dict[str, str]) -> None:
    """Print the residual as standalone torch code, or the problem as LaTeX."""
    from symbolic_pinn.cli import checking

    _print_utf8()
    checking.emit(file, to, constants)


def _results(file: Path) -> Path:
    return Path(f"{file.stem}-results")


def _print_utf8() -> None:
    """What a command prints for a file or a program must hold Greek names, whatever the locale's encoding."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
