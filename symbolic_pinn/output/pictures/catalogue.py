"""The kinds of picture, and which of them a solution has."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from symbolic_pinn.errors import UsageError
from symbolic_pinn.output.pictures import animation, canvas, estimates, fields, functions, history, panels, readings
from symbolic_pinn.output.points import assemble, axis_of, refuse_outside
from symbolic_pinn.output.result import Result


def kinds(result: Result) -> list[str]:
    model = result.model
    has = {
        "solution": True,
        "readings": model.observations,
        "correlations": len(result.unknowns) > 1 and model.observations,
        "profiles": estimates.can_profile(result),
        "functions": functions.unknown_functions(result),
        "error": any(field.exact is not None for field in model.fields),
        "residuals": model.equations,
        "history": history.worth_drawing(result),
    }
    return [kind for kind, present in has.items() if present]


def draw(result: Result, kind: str, exprs: Sequence[str], at: Mapping[str, float]) -> Figure:
    if kind not in kinds(result):
        raise UsageError(f"this solution has no {kind!r} picture", fix=f"choose from {', '.join(kinds(result))}")
    if exprs and kind != "solution":
        raise UsageError(f"the {kind!r} picture takes no expressions", fix="leave out either")
    fixed = _fixed(result, at)
    if kind == "solution":
        return fields.draw(_panels(result, exprs, fixed), fixed)
    if kind in ("error", "residuals"):
        return fields.draw((panels.of_errors if kind == "error" else panels.of_residuals)(result), fixed)
    if kind == "readings":
        return readings.draw(result, fixed)
    if at:
        raise UsageError(f"the {kind!r} picture holds no coordinate fixed", fix=f"leave out {', '.join(at)}")
    painters = {"correlations": estimates.correlations, "profiles": estimates.profiles}
    return (painters | {"functions": functions.draw, "history": history.draw})[kind](result)


def render_all(result: Result, suffix: str = "png", dpi: float = canvas.DPI, patience: float = 1.0) -> dict[str, bytes]:
    """Each kind that the solution has, as a file's contents; profiles only if they need at most `patience` seconds."""
    chosen = [kind for kind in kinds(result) if kind != "profiles" or estimates.seconds_to_profile(result) <= patience]
    return {kind: canvas.encode(draw(result, kind, (), {}), suffix, dpi) for kind in chosen}


def moves(result: Result, exprs: Sequence[str], at: Mapping[str, float]) -> list[panels.Panel]:
    """What an animation would show."""
    fixed = _fixed(result, at)
    return animation.moving(_panels(result, exprs, fixed), fixed)


def animate(result: Result, exprs: Sequence[str], at: Mapping[str, float]) -> bytes:
    if not (moving := moves(result, exprs, at)):
        raise UsageError("nothing here varies in time and over a plane", fix="one picture shows all of it")
    return animation.gif(moving, _fixed(result, at))


def _panels(result: Result, exprs: Sequence[str], fixed: Mapping[int, float]) -> list[panels.Panel]:
    if exprs:
        return panels.of_expressions(result, exprs)
    every = panels.of_fields(result)
    return [panel for panel in every if set(panel.quantity.axes) - set(fixed)] or every


def _fixed(result: Result, at: Mapping[str, float]) -> dict[int, float]:
    axes = [axis_of(result.model, name) for name in at]
    point, shape = assemble(result.model, at, axes)
    if shape:
        raise UsageError("a picture holds each coordinate at one number, not at an array", fix="write it like t=0.5")
    refuse_outside(result.model, point, axes)
    return {axis: float(point[0, axis]) for axis in axes}
