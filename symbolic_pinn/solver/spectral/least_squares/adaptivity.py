"""Solve, look at the misfit, refine, and solve again, until one slab reaches its target."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.newton import Newton
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions, Solved
from symbolic_pinn.solver.spectral.least_squares.refinement import Marks
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.fields import Slab

_COSTLY, _MANY_CELLS, _LARGE_CELL = (
    1.4,
    12,
    400,
)  # growth of a slab with so many cells, or weights in each, that is costly
_NO_HELP = 0.45  # a costly refinement that leaves this share of the misfit has not helped
_PROGRESS, _MOST_UNSETTLED = (
    0.7,
    4,
)  # the factor on the score that counts as progress, and tries in a row that may stall
_MOST_WEIGHTS = {"usual": 600, "linear fit": 1500, "many axes": 4000}  # of one cell
_PAYS = 0.35  # a higher degree has paid if it leaves less than this share of the score
_LAST_RESORT = 0.7  # the quantile of the flagged cells above which they are still cut when memory is short
_TO_BLAME = 0.7  # time's share of the score from which on the slab is shortened
_LEAN = 2.0  # on that share above three dimensions, where more slabs cost far less than a higher degree
_ITS_TURN = 0.05  # the share that suffices once a costly refinement in space has not helped


class _Try(NamedTuple):
    score: float
    misfit: float
    elements: int
    size: int
    settled: bool


@dataclass(frozen=True)
class Bounds:
    """The limits of a slab in a march along `axis`.

    It may be cut along that axis while it has fewer than `room` cells.
    """

    axis: int
    room: int


def adapt(
    disc: Discretisation,
    guess: Slab,
    task: NewtonOptions,
    knots: list[np.ndarray],
    bounds: Bounds | None = None,
    patience: int = 7,
) -> tuple[Solved, bool]:
    """The last solution found, and whether it fell short because the slab is too long."""
    tries: list[_Try] = []
    lean = _LEAN if disc.statement.dimension > 3 else 1.0
    solved = Newton(disc, guess, task).run()
    while True:
        tries.append(
            _Try(solved.score, float(solved.misfits.max()), len(guess.elements), guess.weights.size, solved.settled)
        )
        if solved.score <= task.target or disc.exhausted:
            return solved, False
        marks = Marks(disc, solved, task.target)
        frozen = bounds.axis if bounds and len(guess.elements) >= bounds.room else None
        if frozen is not None and _too_long(tries, marks.share(frozen) * lean):
            return solved, True
        if _futile(tries, patience):
            return solved, False
        if bounds is None:
            disc.note(partial(list, [solved.slab]), solved.setting)
            disc.request.report("refining", error=solved.score, losses=solved.losses)
        if (finer := refined(disc, marks, knots, frozen)) is None:
            return solved, frozen is not None
        guess, task = finer, replace(task, scales=solved.scales, setting=solved.setting)
        with disc.budget.in_time():
            solved = Newton(disc, guess, task).run()


def _too_long(tries: list[_Try], share: float) -> bool:
    """Whether time is to blame, by its `share` of the score. Where one remedy has not helped, the other gets a turn."""
    now = tries[-1]
    if not now.settled:
        return True
    if len(tries) == 1:
        return share > _TO_BLAME * now.score
    grown = now.size > _COSTLY * tries[-2].size and (
        now.elements > _MANY_CELLS or now.size > _LARGE_CELL * now.elements
    )
    dear = grown and now.misfit > _NO_HELP * tries[-2].misfit
    return share > (_ITS_TURN if dear else _TO_BLAME) * now.score


def _futile(tries: list[_Try], patience: int) -> bool:
    """Whether the last refinements brought no progress. Those that close in on a point are cheap, and get longer."""
    if len(tries) >= _MOST_UNSETTLED and not any(each.settled for each in tries[-_MOST_UNSETTLED:]):
        return True
    least = min(each.score for each in tries)
    best = next((index for index, each in enumerate(tries) if each.score <= least / _PROGRESS), 0)
    idle = len(tries) - 1 - best
    return idle >= 4 * patience or (idle >= patience and tries[-1].size > 2 ** (patience / 2 + 1) * tries[best].size)


def refined(disc: Discretisation, marks: Marks, knots: list[np.ndarray], frozen: int | None = None) -> Slab | None:
    """The solution carried over to more features or more cells, if there can be more."""
    slab = marks.solved.slab
    basis, richer = slab.basis, _richer(disc, marks, frozen)
    if richer is not basis and disc.affordable(slab.elements, richer):
        return slab.raised(richer)
    elements = disc.sampler.elements(marks.refined(knots, frozen))
    if len(elements.mesh) == len(slab.elements.mesh):
        return None
    if not disc.raising and disc.raised and basis is disc.raised[1]:
        basis = disc.raised[0]
    disc.raised = None
    if disc.affordable(elements, basis):
        return slab.onto(elements, basis)
    # Short of memory, any smaller step is better than none.
    if disc.affordable(slab.elements, slab.basis.richer()):
        return slab.raised(slab.basis.richer())
    marks.flagged &= marks.scores >= np.quantile(marks.scores[marks.flagged], _LAST_RESORT)
    elements = disc.sampler.elements(marks.refined(knots, frozen))
    return (
        slab.onto(elements, basis) if len(elements) > len(slab.elements) and disc.affordable(elements, basis) else None
    )


def _richer(disc: Discretisation, marks: Marks, frozen: int | None) -> Basis:
    """The basis for the next try. Each added dimension makes cutting dearer, and raising the degree more attractive."""
    slab = marks.solved.slab
    basis, dimension = slab.basis, slab.basis.dimension
    step = 1 if dimension > 3 else 2 if dimension == 3 or len(slab.elements) > 1 else 4
    linear_fit = disc.statement.readings and disc.statement.linear
    most = _MOST_WEIGHTS["many axes" if dimension > 3 else "linear fit" if linear_fit else "usual"]
    if disc.raised and basis is disc.raised[1] and marks.solved.score > _PAYS * disc.raised[2] and dimension <= 3:
        disc.raising = False  # it did not pay
    if (
        not disc.raising
        or dimension == 1
        or (dimension == 2 and frozen is not None)
        or basis.raised(step).size * disc.statement.fields > most
    ):
        return basis
    young = (
        dimension > 3
        and len(slab.elements) == 1
        and (len(disc.model.space) > 3 or basis.size < _MOST_WEIGHTS["linear fit"])
    )
    if not (young or marks.smooth()):
        return basis
    disc.raised = basis, basis.raised(step), marks.solved.score
    return basis.raised(step)
