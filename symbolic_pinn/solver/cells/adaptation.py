"""Solve, look at the misfit, refine, and solve again, until one window reaches its target."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.cells.basis import Basis
from symbolic_pinn.solver.cells.mesh import Mesh
from symbolic_pinn.solver.cells.network import Window
from symbolic_pinn.solver.cells.newton import DEBUG, Newton, Solved, Task, rest_state
from symbolic_pinn.solver.cells.refinement import Marks
from symbolic_pinn.solver.cells.undefined import Undefined
from symbolic_pinn.solver.cells.workshop import Workshop
from symbolic_pinn.solver.kernels import site_values
from symbolic_pinn.symbolic.program import Program


def first_guess(shop: Workshop, mesh: Mesh, basis: Basis, task: Task) -> Window:
    """The `guess` lines, or else a smooth function through the conditions' own values."""
    model, pieces = shop.model, shop.sampler.pieces(mesh)
    window = Window(pieces, basis, np.zeros((len(pieces), shop.statement.fields, basis.size)))
    weights, grid = rest_state(shop, window), pieces.grid(basis)
    guesses = {index: field.guess for index, field in enumerate(model.fields) if field.guess is not None}
    site = site_values(model, grid.reshape(-1, basis.dimension), np.repeat(pieces.region, grid.shape[1]), None)
    for index, values in zip(guesses, Program(list(guesses.values()))(site | task.setting.scalars, task.setting.functions), strict=True):
        values = np.broadcast_to(np.nan_to_num(values, nan=weights[0, index, 0]), grid.shape[0] * grid.shape[1])
        weights[:, index] = values.reshape(grid.shape[:2]) @ basis.projector
    window = replace(window, weights=weights)
    if guesses or (shop.statement.linear and not task.free):
        return window
    return _through_conditions(shop, window, task)


def _through_conditions(shop: Workshop, window: Window, task: Task) -> Window:
    """Roots, logarithms and quotients may be undefined at the typical values, so try others nearby."""
    scales, failure = shop.first_scales, None
    task = replace(task, free=False, slopes=False)
    for lift, tilt in ((0, 0), (0.1, 0.01), (1, 0.1), (-1, 0.1), (10, 0.1)):
        weights = window.weights.copy()
        weights[:, :, 0] += lift * np.where(scales > 0, scales, 1.0)
        weights[:, :, window.basis.modes.sum(axis=1) == 1] += tilt * scales[:, None]
        try:
            newton = Newton(shop, replace(window, weights=weights), task)
            met = newton.meet_conditions()
        except Undefined as error:
            if error.certain:
                raise
            failure = failure or error
            continue
        for share in (1.0, 0.9, 0.5, 0.0):
            if np.isfinite(newton.system.residual(blend := weights + share * (met - weights), task.setting, newton.targets)).all():
                return replace(window, weights=blend)
    assert failure
    raise failure


def adapt(shop: Workshop, guess: Window, task: Task, knots: list[np.ndarray], frozen: int | None = None, room: int = 1, patience: int = 7, rejected: float = math.inf) -> tuple[Solved, bool]:
    """The best solution found, and whether it fell short for being too long along the axis `frozen`.

    A window may be cut along that axis only while it has fewer than `room` cells. `patience` refinements may pass
    without progress. `rejected` is the misfit of a longer try; if shortening has not helped, the other axes get a turn.
    """
    scores: list[float] = []
    sizes: list[int] = []
    failures = 0
    while True:
        solved = Newton(shop, guess, task).run()
        scores.append(solved.score)
        sizes.append(solved.window.weights.size)
        if DEBUG: print("   adapt", guess.pieces.mesh.low, guess.pieces.mesh.high, len(guess.pieces), guess.basis.degrees, f"score {solved.score:.2e} / {task.target:.1e}", solved.settled, f"{shop.request.seconds:.2f}")
        if solved.score <= task.target or shop.exhausted:
            return solved, False
        marks, window = Marks(shop, solved, task.target), solved.window
        cramped = frozen is not None and len(window.pieces) >= room
        if cramped and (not solved.settled or (marks.share(frozen) > 0.7 * solved.score and not (len(scores) == 1 and solved.misfits.max() > 0.4 * rejected))):
            return solved, True
        failures = 0 if solved.settled else failures + 1
        if failures > 3 or _futile(scores, sizes, patience):
            return solved, False
        if frozen is None:
            shop.note(lambda window=window: [window], solved.setting)
            shop.request.report("refining", error=solved.score, losses=solved.losses)
        if (finer := refined(shop, marks, knots, frozen, cramped)) is None:
            return solved, cramped
        guess, task = finer, replace(task, scales=solved.scales, setting=solved.setting)


def _futile(scores: list[float], sizes: list[int], patience: int) -> bool:
    """Whether the last refinements brought no progress. Those that close in on a point are cheap, and get longer."""
    best = min(index for index, score in enumerate(scores) if score <= min(scores) / 0.7)
    idle = len(scores) - 1 - best
    return idle >= 4 * patience or (idle >= patience and sizes[-1] > 2 ** (patience / 2 + 1) * sizes[best])


def refined(shop: Workshop, marks: Marks, knots: list[np.ndarray], frozen: int | None = None, cramped: bool = False) -> Window | None:
    """The solution carried over to more features or more cells, if there can be more."""
    window = marks.solved.window
    basis, richer = window.basis, _richer(shop, marks, frozen)
    if richer is not basis and shop.affordable(window.pieces, richer):
        return window.raised(richer)
    pieces = shop.sampler.pieces(marks.refined(knots, frozen if cramped else None))
    if len(pieces.mesh) == len(window.pieces.mesh):
        return None
    if not shop.raising and shop.raised and basis is shop.raised[1]:
        basis = shop.raised[0]
    shop.raised = None
    if shop.affordable(pieces, basis):
        return window.onto(pieces, basis)
    # Short of memory, any smaller step is better than none.
    if shop.affordable(window.pieces, window.basis.richer()):
        return window.raised(window.basis.richer())
    marks.flagged &= marks.scores >= np.quantile(marks.scores[marks.flagged], 0.7)
    pieces = shop.sampler.pieces(marks.refined(knots, frozen if cramped else None))
    return window.onto(pieces, basis) if len(pieces) > len(window.pieces) and shop.affordable(pieces, basis) else None


def _richer(shop: Workshop, marks: Marks, frozen: int | None) -> Basis:
    """The basis for the next try. Each added dimension makes cutting dearer, and raising the degree more attractive."""
    window = marks.solved.window
    basis, dimension = window.basis, window.basis.dimension
    step = 1 if dimension > 3 else 2 if dimension == 3 or len(window.pieces) > 1 else 4
    most = 4000 if dimension > 3 else 1500 if shop.statement.readings and shop.statement.linear else 600
    if shop.raised and basis is shop.raised[1] and marks.solved.score > 0.35 * shop.raised[2] and dimension <= 3:
        shop.raising = False  # it did not pay
    if not shop.raising or dimension == 1 or (dimension == 2 and frozen is not None) or basis.raised(step).size * shop.statement.fields > most:
        return basis
    young = dimension > 3 and len(window.pieces) == 1 and (len(shop.model.space) > 3 or basis.degrees[0] < 5)
    if not (young or marks.smooth()):
        return basis
    shop.raised = basis, basis.raised(step), marks.solved.score
    return basis.raised(step)
