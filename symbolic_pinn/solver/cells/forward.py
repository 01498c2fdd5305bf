"""The fields for given parameters: marched window by window where the conditions allow, else all at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.cells.adaptation import adapt, first_guess
from symbolic_pinn.solver.cells.basis import Basis
from symbolic_pinn.solver.cells.iterate import rest_state
from symbolic_pinn.solver.cells.marching import marched
from symbolic_pinn.solver.cells.network import Window
from symbolic_pinn.solver.cells.newton import Newton
from symbolic_pinn.solver.cells.run import Run, after, finished, light
from symbolic_pinn.solver.cells.task import Solved, Task
from symbolic_pinn.solver.cells.undefined import Undefined
from symbolic_pinn.solver.cells.workshop import Workshop


def solve_fields(shop: Workshop, task: Task, basis: Basis, hints: Sequence[Window] = ()) -> Run:
    """`hints` are the windows of a similar run, whose cells and values this one starts from."""
    if shop.statement.march:
        return marched(shop, task, basis, hints)
    breaks, knots = shop.landmarks.at(task.setting)
    mesh = shop.first_mesh(shop.model.low, shop.model.high, breaks)
    guess = hints[0] if len(hints) == 1 else first_guess(shop, mesh, basis, task)
    solved, _ = adapt(shop, guess, task, knots)
    if solved.score > 10 * task.target and not (shop.statement.linear or shop.statement.readings or shop.exhausted):
        solved = min(solved, _continued(shop, guess, task, knots) or solved, key=lambda each: each.score)
    return finished(shop, solved, task.target)


def enriched(shop: Workshop, task: Task, windows: Sequence[Window], nudge: float = 0.0, same: bool = False) -> Run:
    """The same cells solved with richer features.

    The start is `nudge`d, so a direction that the equations leave open shows as a difference and cannot hide.
    """
    parts: list[Solved] = []
    if len(windows) > 1 and shop.statement.dimension > 1:
        task = replace(task, least=shop.expected)
    for window in windows:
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


def _continued(shop: Workshop, guess: Window, task: Task, knots: list[np.ndarray]) -> Solved | None:
    """Where a cold start fails, turns up whatever drives the fields from rest, a step at a time."""
    window, reached, step = replace(guess, weights=rest_state(shop, guess)), 0.0, 0.25
    while step > 1e-3 and not shop.exhausted:
        share = min(1.0, reached + step)
        shop.request.report("continuation", fraction=share)
        rough = replace(task, relief=1 - share, target=max(task.target, 1e-3), steps=12)
        try:
            solved, _ = adapt(shop, window, rough, knots, patience=2)
        except Undefined:
            return None
        if solved.score > rough.target:
            step /= 3
        elif share == 1:
            return adapt(shop, solved.window, task, knots)[0]
        else:
            window, reached, step = solved.window, share, 1.5 * step
    return None
