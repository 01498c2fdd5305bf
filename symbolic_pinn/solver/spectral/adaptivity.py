"""Solve, look at the misfit, refine, and solve again, until one window reaches its target."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.spectral.discretisation import Workshop
from symbolic_pinn.solver.spectral.newton import Newton
from symbolic_pinn.solver.spectral.options import Solved, Task
from symbolic_pinn.solver.spectral.refinement import Marks
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.fields import Window


class _Try(NamedTuple):
    score: float
    misfit: float
    pieces: int
    size: int
    settled: bool


@dataclass(frozen=True)
class Bounds:
    """The limits of a window in a march along `axis`.

    It may be cut along that axis while it has fewer than `room` cells. `rejected` is the misfit of a longer try.
    """

    axis: int
    room: int
    rejected: float


def adapt(
    shop: Workshop, guess: Window, task: Task, knots: list[np.ndarray], bounds: Bounds | None = None, patience: int = 7
) -> tuple[Solved, bool]:
    """The last solution found, and whether it fell short because the window is too long."""
    tries: list[_Try] = []
    lean = 2.0 if shop.statement.dimension > 3 else 1.0  # there, more windows cost far less than more features
    while True:
        solved = Newton(shop, guess, task).run()
        tries.append(
            _Try(solved.score, float(solved.misfits.max()), len(guess.pieces), guess.weights.size, solved.settled)
        )
        if solved.score <= task.target or shop.exhausted:
            return solved, False
        marks = Marks(shop, solved, task.target)
        frozen = bounds.axis if bounds and len(guess.pieces) >= bounds.room else None
        if bounds and frozen is not None and _too_long(tries, marks.share(frozen) * lean, bounds.rejected):
            return solved, True
        if _futile(tries, patience):
            return solved, False
        if bounds is None:
            shop.note(partial(list, [solved.window]), solved.setting)
            shop.request.report("refining", error=solved.score, losses=solved.losses)
        if (finer := refined(shop, marks, knots, frozen)) is None:
            return solved, frozen is not None
        guess, task = finer, replace(task, scales=solved.scales, setting=solved.setting)


def _too_long(tries: list[_Try], share: float, rejected: float) -> bool:
    """Whether time is to blame, by its `share` of the score. Where one remedy has not helped, the other gets a turn."""
    now = tries[-1]
    if not now.settled:
        return True
    if len(tries) == 1:
        return share > 0.7 * now.score and now.misfit < 0.4 * rejected
    grown = now.size > 1.4 * tries[-2].size and (now.pieces > 12 or now.size > 400 * now.pieces)
    dear = grown and now.misfit > 0.45 * tries[-2].misfit
    return share > (0.05 if dear else 0.7) * now.score


def _futile(tries: list[_Try], patience: int) -> bool:
    """Whether the last refinements brought no progress. Those that close in on a point are cheap, and get longer."""
    if len(tries) > 3 and not any(each.settled for each in tries[-4:]):
        return True
    least = min(each.score for each in tries)
    best = next((index for index, each in enumerate(tries) if each.score <= least / 0.7), 0)
    idle = len(tries) - 1 - best
    return idle >= 4 * patience or (idle >= patience and tries[-1].size > 2 ** (patience / 2 + 1) * tries[best].size)


def refined(shop: Workshop, marks: Marks, knots: list[np.ndarray], frozen: int | None = None) -> Window | None:
    """The solution carried over to more features or more cells, if there can be more."""
    window = marks.solved.window
    basis, richer = window.basis, _richer(shop, marks, frozen)
    if richer is not basis and shop.affordable(window.pieces, richer):
        return window.raised(richer)
    pieces = shop.sampler.pieces(marks.refined(knots, frozen))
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
    pieces = shop.sampler.pieces(marks.refined(knots, frozen))
    return window.onto(pieces, basis) if len(pieces) > len(window.pieces) and shop.affordable(pieces, basis) else None


def _richer(shop: Workshop, marks: Marks, frozen: int | None) -> Basis:
    """The basis for the next try. Each added dimension makes cutting dearer, and raising the degree more attractive."""
    window = marks.solved.window
    basis, dimension = window.basis, window.basis.dimension
    step = 1 if dimension > 3 else 2 if dimension == 3 or len(window.pieces) > 1 else 4
    most = 4000 if dimension > 3 else 1500 if shop.statement.readings and shop.statement.linear else 600
    if shop.raised and basis is shop.raised[1] and marks.solved.score > 0.35 * shop.raised[2] and dimension <= 3:
        shop.raising = False  # it did not pay
    if (
        not shop.raising
        or dimension == 1
        or (dimension == 2 and frozen is not None)
        or basis.raised(step).size * shop.statement.fields > most
    ):
        return basis
    young = dimension > 3 and len(window.pieces) == 1 and (len(shop.model.space) > 3 or basis.size < 1500)
    if not (young or marks.smooth()):
        return basis
    shop.raised = basis, basis.raised(step), marks.solved.score
    return basis.raised(step)
