"""Unknown functions with their uncertainty, over the arguments that the solution visits."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symbolic_pinn.output.pictures import canvas, maps
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic import places, printing
from symbolic_pinn.symbolic.model import Place, UnknownFunction

_NODES = 81


def unknown_functions(result: Result) -> dict[int, UnknownFunction]:
    return {index: f for index, f in enumerate(result.model.functions) if isinstance(f, UnknownFunction)}


def draw(result: Result) -> Figure:
    functions = unknown_functions(result)
    counts = [min(2, len(function.arguments)) for function in functions.values()]
    figure, axes = canvas.flowing(sum(counts), roomy=2 in counts)
    points = places.sample(result.model, Place(), 4096, np.random.default_rng(0)).points
    for index, function in functions.items():
        visited = result.columns(function.arguments, points)
        ticks = list(np.linspace(np.nanmin(visited, axis=0), np.nanmax(visited, axis=0), _NODES).T)
        names = [printing.text(result.model, argument) for argument in function.arguments]
        title = f"{function.name}({', '.join(names)})"
        if len(names) == 1:
            _curve(axes.pop(0), result, index, np.linspace(ticks[0][0], ticks[0][-1], 400), names[0], title)
            continue
        x, y = np.meshgrid(*ticks[:2])
        held = [np.full_like(x, rest[_NODES // 2]) for rest in ticks[2:]]
        grids = _with_stderr(result, index, *(array.ravel() for array in (x, y, *held)))
        for grid, name in zip(grids, (title, "standard error"), strict=True):
            ax, scale = axes.pop(0), maps.colouring([grid])
            ax.pcolormesh(x, y, grid.reshape(x.shape), cmap=scale.cmap, rasterized=True).set_clim(*scale.get_clim())
            canvas.label(ax, names[0], names[1], name)
            canvas.colour_bar(scale, ax)
    return figure


def _curve(ax: Axes, result: Result, index: int, x: np.ndarray, argument: str, title: str) -> None:
    values, stderr = _with_stderr(result, index, x)
    (curve,) = ax.plot(x, values, color=canvas.COLOURS[0], linewidth=1.5)
    if shade := canvas.band(ax, x, values, stderr, canvas.COLOURS[0]):
        canvas.legend_above(ax, [(curve, "estimate"), (shade, canvas.BAND)])
    canvas.label(ax, argument, title)
    canvas.as_graph(ax)
    ax.margins(x=0)


def _with_stderr(result: Result, index: int, *arguments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outcome, orders = result.outcome, (0,) * len(arguments)
    values = outcome.layout.function(index, outcome.parameters)(orders, *arguments)
    if outcome.fit is None:
        return values, np.zeros_like(values)
    slopes = np.zeros((len(values), len(outcome.parameters)))
    own, slopes_of_own = outcome.layout.function_jacobian(index, outcome.parameters, orders, *arguments)
    slopes[:, own] = slopes_of_own
    return values, outcome.fit.stderr_of(slopes)
