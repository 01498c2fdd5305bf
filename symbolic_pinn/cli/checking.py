"""`check` and `emit`, which solve nothing."""

from pathlib import Path

import click

from symbolic_pinn import compiler
from symbolic_pinn.symbolic import checks, printing
from symbolic_pinn.symbolic.model import Model


def check(file: Path, constants: dict[str, str], folder: Path | None) -> bool:
    """Whether the problem is ready to solve. With `folder`, its domain is drawn there."""
    model = compiler.compile_path(file, constants=constants)
    click.echo(printing.describe(model))
    problems = checks.problems(model)
    for problem in problems:
        click.echo(f"\nerror: {problem}", err=True)
    if not problems:
        click.echo("\nReady to solve.")
    if folder is not None:
        _draw(model, folder / "domain.png")
    return not problems


def emit(file: Path, to: str, constants: dict[str, str]) -> None:
    model = compiler.compile_path(file, constants=constants)
    if to == "latex":
        click.echo(printing.model_latex(model))
    else:
        from symbolic_pinn.problem import Problem  # imports torch

        click.echo(Problem(model).torch_source().rstrip())


def _draw(model: Model, path: Path) -> None:
    from symbolic_pinn.output import files
    from symbolic_pinn.output.pictures import canvas, domain

    picture = canvas.encode(domain.draw(model))
    files.prepare_folder(path.parent)
    files.refuse_foreign(path)
    files.write_bytes(path, picture)
    click.echo(f"Wrote {path}")
