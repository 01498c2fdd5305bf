"""Parameters that have no effect, or whose effect an unknown function can match."""

from __future__ import annotations

import numpy as np

from symbolic_pinn.inference.algebra import column_norms, null_space
from symbolic_pinn.inference.readings import Point, Readings
from symbolic_pinn.ir.unknowns import ParameterVector

INERT = 1e-9  # a parameter whose whole size moves the predictions by less than this share of theirs has no effect
LEAK = 1e-3  # a gradient with more than this share along an undetermined direction is undetermined


def unpenalised(layout: ParameterVector, p: np.ndarray) -> np.ndarray:
    """Directions along which the prior decides nothing: the flat entries, and the amplitude of a function's shape."""
    directions = [np.eye(layout.size)[:, layout.flat]]
    for index, where in layout.slices.items():
        shape = np.zeros((layout.size, 1))
        shape[where.start + 1 : where.stop, 0] = p[where][1:]
        if layout.bases[index].link.linear and abs(shape).max() > 1e-2 * abs(p[where.start]):
            directions.append(shape)
    return np.hstack(directions)


def held(layout: ParameterVector, readings: Readings, point: Point) -> np.ndarray:
    """Parameters that a step should leave alone, because they would drift without changing the predictions."""
    matrix = point.system(readings.balanced(layout.size))[0]
    slopes = np.linalg.norm(matrix, axis=0)
    mask = layout.flat & (slopes * layout.sizes(point.p) < INERT * np.max(slopes * abs(point.p), initial=0.0))
    directions, scalars = unpenalised(layout, point.p), len(layout.names)
    if scalars and directions.shape[1] > np.count_nonzero(layout.flat):
        # The prior would shrink a function without end, while a factor on it grew to match.
        columns = matrix @ directions
        null = abs(null_space(columns)) * column_norms(columns)[:, None]
        shapes = null[np.count_nonzero(layout.flat) :]
        if (null[:scalars] @ shapes.max(axis=0)).max() > LEAK:
            mask[(null[:scalars] @ shapes.max(axis=0)).argmax()] = True
    return mask
