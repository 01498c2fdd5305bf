"""Unknown functions with their uncertainty, over the arguments that the solution visits."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symbolic_pinn.output.labels import labelled, printed, shown_unit
from symbolic_pinn.output.pictures import canvas, maps
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic import places, printing
from symbolic_pinn.symbolic.model import Place, UnknownFunction
from symbolic_pinn.symbolic.units import unit_of

_NODES = 81
_CURVE_NODES = 400


def unknown_functions(result: Result) -> dict[int, UnknownFunction]:
    return {index: f for index, f in enumerate(result.model.functions) if isinstance(f, UnknownFunction)}


def draw(result: Result) -> Figure:
    functions = unknown_functions(result)
    counts = [min(2, len(function.arguments)) for function in functions.values()]
    figure, axes = canvas.flowing(sum(counts), roomy=2 in counts)
    points = places.sample(result.model, Place(), 4096, np.random.default_rng(0)).points
    entries = []
    for index, function in functions.items():
        visited = result.columns(function.arguments, points)
        ticks = list(np.linspace(np.nanmin(visited, axis=0), np.nanmax(visited, axis=0), _NODES).T)
        names = [printing.text(result.model, argument) for argument in function.arguments]
        title = labelled(f"{function.name}({', '.join(names)})", printed(unit_of(result.model, function.name)))
        units = [shown_unit(result.model, name) for name in names]
        names = [labelled(name, unit.text) for name, unit in zip(names, units, strict=True)]
        if len(names) == 1:
            x = np.linspace(ticks[0][0], ticks[0][-1], _CURVE_NODES)
            entries += _curve(axes.pop(0), units[0].from_si(x), *_with_stderr(result, index, x), names[0], title)
            continue
        x, y = np.meshgrid(*ticks[:2])
        held = [np.full_like(x, rest[_NODES // 2]) for rest in ticks[2:]]
        grids = _with_stderr(result, index, *(array.ravel() for array in (x, y, *held)))
        x, y = units[0].from_si(x), units[1].from_si(y)
        for grid, name in zip(grids, (title, "standard error"), strict=True):
            ax, scale = axes.pop(0), maps.colouring([grid])
            ax.pcolormesh(x, y, grid.reshape(x.shape), cmap=scale.cmap, rasterized=True).set_clim(*scale.get_clim())
            canvas.label(ax, names[0], names[1], name)
            canvas.colour_bar(scale, ax)
    canvas.legend_below(figure, entries)
    return figure


def _curve(
    ax: Axes, x: np.ndarray, values: np.ndarray, stderr: np.ndarray, argument: str, title: str
) -> canvas.Entries:
    (curve,) = ax.plot(x, values, color=canvas.COLOURS[0], linewidth=1.5)
    shade = canvas.band(ax, x, values, stderr, canvas.COLOURS[0])
    canvas.label(ax, argument, title)
    canvas.as_graph(ax)
    ax.margins(x=0)
    return [(curve, "estimate"), (shade, canvas.BAND)] if shade else []


def _with_stderr(result: Result, index: int, *arguments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outcome, orders = result.outcome, (0,) * len(arguments)
    values = outcome.layout.function(index, outcome.parameters)(orders, *arguments)
    if outcome.fit is None:
        return values, np.zeros_like(values)
    slopes = np.zeros((len(values), len(outcome.parameters)))
    own, slopes_of_own = outcome.layout.function_jacobian(index, outcome.parameters, orders, *arguments)
    slopes[:, own] = slopes_of_own
    return values, outcome.fit.stderr_of(slopes)
