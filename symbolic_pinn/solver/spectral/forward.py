"""The fields for given parameters: marched window by window where the conditions allow, else all at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.spectral.adaptivity import adapt
from symbolic_pinn.solver.spectral.discretisation import Workshop
from symbolic_pinn.solver.spectral.guess import first_guess
from symbolic_pinn.solver.spectral.marching import marched
from symbolic_pinn.solver.spectral.newton import Newton
from symbolic_pinn.solver.spectral.options import Solved, Task
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.fields import Window
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.solver.spectral.trajectory import Run, after, finished, light
from symbolic_pinn.solver.spectral.undefined import Undefined

_STRETCH = 1000.0  # how many times smaller the domain starts in a continuation


def solve_fields(shop: Workshop, task: Task, basis: Basis, hints: Sequence[Window] = ()) -> Run:
    """`hints` are the windows of a similar run, whose cells and values this one starts from."""
    if shop.statement.march:
        return marched(shop, task, basis, hints)
    breaks, knots = shop.landmarks.at(task.setting)
    mesh = shop.first_mesh(shop.model.low, shop.model.high, breaks)
    guess = hints[0] if len(hints) == 1 else first_guess(shop, mesh, basis, task)
    cold = not (shop.statement.linear or hints or any(field.guess is not None for field in shop.model.fields))
    # On a line continuation costs little, so there it also picks the branch wherever a cold start would have to hunt.
    hunting = cold and shop.statement.dimension == 1 and not _direct(shop, guess, task)
    solved = (hunting and _continued(shop, mesh, basis, task, knots)) or adapt(shop, guess, task, knots)[0]
    if solved.score > 10 * task.target and not (shop.statement.linear or hunting or shop.outgrown):
        solved = min(solved, _continued(shop, mesh, basis, task, knots) or solved, key=lambda each: each.score)
    return finished(shop, solved, task.target)


def enriched(shop: Workshop, task: Task, windows: Sequence[Window], nudge: float = 0.0, same: bool = False) -> Run:
    """The same cells solved with richer features.

    The start is `nudge`d, so a direction that the equations leave open shows as a difference and cannot hide.
    """
    parts: list[Solved] = []
    if len(windows) > 1 and shop.statement.dimension > 1:
        task = replace(task, least=shop.expected)
    for window in windows:
        if not same and parts and shop.request.expired:
            return Run(parts, reach=0.0)
        basis = window.basis if same else window.basis.richer()
        guess = window.raised(basis)
        guess.weights[..., 1:] *= 1 + nudge
        guess.weights[..., 0] += nudge * shop.first_scales
        try:
            solved = Newton(shop, guess, task).run()
        except Undefined:
            solved = Newton(shop, window.raised(basis), task).run()
        parts.append(light(solved))
        task = after(task, solved)
    return Run(parts)


def _easy(solved: Solved) -> bool:
    return solved.settled and solved.smooth


def _direct(shop: Workshop, guess: Window, task: Task) -> bool:
    tried = Newton(shop, guess, replace(task, steps=4)).run()
    return _easy(tried) and tried.score < 1e-4


def _continued(shop: Workshop, mesh: Mesh, basis: Basis, task: Task, knots: list[np.ndarray]) -> Solved | None:
    """Follows the solution from a shrunken domain, where the highest derivatives rule, out to its true size."""
    stretch, ratio = _STRETCH, 3.0
    rough = replace(
        task, target=max(task.target, 1e-5 if shop.statement.dimension == 1 else 1e-3), steps=6, slopes=False
    )
    try:
        start = replace(rough, setting=task.setting.stretched(stretch), steps=task.steps)
        solved = adapt(shop, first_guess(shop, mesh, basis, start), start, knots, patience=2)[0]
        while stretch > 1 and ratio > 1.01 and solved.score <= rough.target and not shop.exhausted:
            shop.request.report("continuation", fraction=1 - math.log(stretch) / math.log(_STRETCH))
            nearer = replace(rough, setting=task.setting.stretched(max(stretch / ratio, 1.0)), scales=solved.scales)
            if _easy(tried := Newton(shop, solved.window, nearer).run()):
                solved = adapt(shop, tried.window, replace(nearer, scales=tried.scales), knots, patience=2)[0]
                stretch, ratio = nearer.setting.stretch, min(ratio**1.3, 4.0 if stretch > 100 else 1.5)
            else:
                ratio **= 0.4
        return adapt(shop, solved.window, replace(task, scales=solved.scales), knots)[0] if stretch == 1 else None
    except Undefined:
        return None
