"""The difference of two runs that have their own steps and meshes."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.spectral.linalg import deadline
from symbolic_pinn.solver.spectral.space.basis import gauss
from symbolic_pinn.solver.spectral.time.run import Run

_AT_ONCE = 500  # parts, which are compared even if time is up, so that a finished pair gets its verdict
_SLIVER = 1e-4  # the share of the span up to which two runs' jumps are taken for the same


def differences(form: Form, axis: int, start: float, end: float, coarse: Run, fine: Run) -> tuple[np.ndarray, ...]:
    """Each field's mean squared difference, and a point near which it is largest; then its course in time."""
    sign, (nodes, weights) = math.copysign(1.0, end - start), gauss(fine.integrator.tableau.stages + 1)
    course = []
    edges = sign * np.unique([sign * step.end for step in (*coarse.steps, *fine.steps)] + [sign * start])
    gaps = lru_cache(maxsize=1)(lambda new, old: new.gaps_from(old))
    middles = sign * (edges[1:] + edges[:-1]) / 2
    indices = [np.searchsorted([sign * step.end for step in run.steps], middles) for run in (coarse, fine)]
    times = edges[:-1, None] + (nodes + 1) / 2 * np.diff(edges)[:, None]
    tables = []
    for run, index in zip((coarse, fine), indices, strict=True):
        starts, ends = np.array([step[:2] for step in run.steps])[index].T[..., None]
        degree = run.integrator.tableau.stages
        tables.append(
            legendre.legvander(2 * (times - starts) / (ends - starts) - 1, degree)
            * np.sqrt(2 * np.arange(degree + 1) + 1)
        )
    totals, largest = np.zeros((2, len(form.fields)))
    points = np.zeros((len(form.fields), len(form.coordinates)))
    shares = np.abs(np.diff(edges)) / abs(end - start)
    # Between the two runs' times for one jump, the error counts as the jump times that share of the span.
    early, late = (np.isin(edges, run.integrator.jumps) for run in (coarse, fine))
    slivers = (early[:-1] & late[1:] | late[:-1] & early[1:]) & (shares < _SLIVER) & ~(early & late)[1:]
    for part, share in enumerate(np.where(slivers, shares**2 * max(slivers.sum(), 1), shares)):
        if part % _AT_ONCE == _AT_ONCE - 1:
            deadline.check()
        poor, rich = coarse.steps[indices[0][part]], fine.steps[indices[1][part]]
        values = tables[1][part] @ rich.modes, tables[0][part] @ poor.modes
        own, places = gaps(rich.system, poor.system)(times[part], share * weights, *values)
        totals += own
        course.append(own / shares[part])
        if (worse := own > largest).any():
            largest[worse], points[worse, axis] = own[worse], sign * middles[part]
            if len(form.coordinates) > 1:
                points[np.ix_(worse, form.space)] = places[worse]
    return totals, points, edges[:-1], np.array(course)
