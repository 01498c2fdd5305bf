"""A GIF of a plane through time."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from symbolic_pinn.output.files import MARK
from symbolic_pinn.output.pictures import canvas, fields, maps, slices
from symbolic_pinn.output.pictures.panels import Panel

_FRAMES = 41
_MILLISECONDS = 80
_MOST_PANELS = 4
_NODES = 121


def moving(panels: Sequence[Panel], at: Mapping[int, float]) -> list[Panel]:
    """The panels that vary in time and over a plane."""
    free = [set(panel.quantity.axes) - {*at, *panel.result.model.parameters} for panel in panels]
    chosen = [p for p, axes in zip(panels, free, strict=True) if p.result.model.time in axes and len(axes) > 2]
    return chosen[:_MOST_PANELS]


def gif(panels: Sequence[Panel], at: Mapping[int, float]) -> bytes:
    model = panels[0].result.model
    assert model.time is not None
    through = slices.centre(model, at)
    moments = [slices.moved(through, {model.time: t}) for t in slices.spaced(model, model.time, _FRAMES)]
    films = [_film(panel, moments, at) for panel in panels]
    scales = [maps.colouring([each.grids[0] for each in film]) for film in films]
    figure, axes = fields.arrange([fields.Room(1, maps.proportions(film[0].plane)) for film in films])
    figure.set_dpi(100)
    for (ax,), panel, film, scale in zip(axes, panels, films, scales, strict=True):
        maps.frame(ax, film[0].plane, panel.title)
        canvas.colour_bar(scale, ax)
    held = [axis for axis in range(len(through)) if axis not in (films[0][0].plane.across, films[0][0].plane.up)]
    frames = []
    for index, moment in enumerate(moments):
        canvas.caption(figure, slices.position(model, moment, held[-3:]))
        paints = [maps.paint(ax, film[index], scale) for (ax,), film, scale in zip(axes, films, scales, strict=True)]
        with canvas.any_script():
            figure.canvas.draw()
        figure.set_layout_engine("none")  # the first frame's layout holds for all
        frames.append(Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB"))  # type: ignore[attr-defined]
        for paint in paints:
            paint.remove()
    buffer = io.BytesIO()
    frames[0].save(buffer, "gif", save_all=True, append_images=frames[1:], duration=_MILLISECONDS, loop=0, comment=MARK)
    return buffer.getvalue()


def _film(panel: Panel, moments: list[np.ndarray], at: Mapping[int, float]) -> list[maps.Map]:
    model = panel.result.model
    across, up = [axis for axis in panel.quantity.axes if axis in model.space and axis not in at][:2]
    planes = [slices.Plane(model, across, up, moment, _NODES) for moment in moments]
    return [maps.Map(planes[0], maps.Map.of(panel, plane).grids[:1]) for plane in planes]  # one outline serves all
