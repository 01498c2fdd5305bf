"""The fields for given parameters: marched slab by slab where the conditions allow, else all at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.spectral.least_squares.adaptivity import adapt
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.guess import first_guess
from symbolic_pinn.solver.spectral.least_squares.marching import marched
from symbolic_pinn.solver.spectral.least_squares.newton import Newton
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions, Solved
from symbolic_pinn.solver.spectral.least_squares.trajectory import Trajectory, after, finished, light
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.fields import Slab
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.solver.spectral.undefined import Undefined

_DIRECT_STEPS, _DIRECT = 4, 1e-4  # a cold start that reaches this score in so many steps needs no continuation
_MISSED = 10.0  # times the target: a score at which continuation is tried after all
_ON_THE_WAY, _STEPS_ON_THE_WAY = {True: 1e-5, False: 1e-3}, 6  # its target, on a line or not, and Newton's steps
_FIRST_RATIO, _LEAST_RATIO = 3.0, 1.01  # by which the domain grows in one stage
_BOLDER, _WARIER = 1.3, 0.4  # the powers of that ratio after a stage that was easy, and after one that was not
_FAR, _MOST_RATIO = 100.0, {True: 4.0, False: 1.5}  # its limit, by whether the domain is still this much too small
_STRETCH = 1000.0  # how many times smaller the domain starts in a continuation


def solve_fields(disc: Discretisation, task: NewtonOptions, basis: Basis, hints: Sequence[Slab] = ()) -> Trajectory:
    """`hints` are the slabs of a similar run, whose cells and values this one starts from."""
    if disc.statement.march:
        return marched(disc, task, basis, hints)
    breaks, knots = disc.breakpoints.at(task.setting)
    mesh = disc.first_mesh(disc.model.low, disc.model.high, breaks)
    guess = hints[0] if len(hints) == 1 else first_guess(disc, mesh, basis, task)
    cold = not (disc.statement.linear or hints or any(field.guess is not None for field in disc.model.fields))
    # On a line continuation costs little, so there it also picks the branch wherever a cold start would have to hunt.
    hunting = cold and disc.statement.dimension == 1 and not _direct(disc, guess, task)
    solved = (hunting and _continued(disc, mesh, basis, task, knots)) or adapt(disc, guess, task, knots)[0]
    if solved.score > _MISSED * task.target and not (disc.statement.linear or hunting or disc.outgrown):
        solved = min(solved, _continued(disc, mesh, basis, task, knots) or solved, key=lambda each: each.score)
    return finished(disc, solved, task.target)


def enriched(
    disc: Discretisation, task: NewtonOptions, slabs: Sequence[Slab], nudge: float = 0.0, same: bool = False
) -> Trajectory:
    """The same cells solved with richer features.

    The start is `nudge`d, so a direction that the equations leave open shows as a difference and cannot hide.
    """
    parts: list[Solved] = []
    if len(slabs) > 1 and disc.statement.dimension > 1:
        task = replace(task, least=disc.expected)
    for slab in slabs:
        if not same and parts and disc.request.expired:
            return Trajectory(parts, reach=0.0)
        basis = slab.basis if same else slab.basis.richer()
        guess = slab.raised(basis)
        guess.weights[..., 1:] *= 1 + nudge
        guess.weights[..., 0] += nudge * disc.first_scales
        solved = None
        with suppress(Undefined):
            solved = Newton(disc, guess, task).run()
        if solved is None or (nudge and not solved.settled):  # the nudge may swamp a tail that is nearly zero
            plain = Newton(disc, slab.raised(basis), task).run()
            solved = plain if solved is None or plain.settled else solved
        parts.append(light(solved))
        task = after(task, solved)
    return Trajectory(parts)


def _easy(solved: Solved) -> bool:
    return solved.settled and solved.smooth


def _direct(disc: Discretisation, guess: Slab, task: NewtonOptions) -> bool:
    tried = Newton(disc, guess, replace(task, steps=_DIRECT_STEPS)).run()
    return _easy(tried) and tried.score < _DIRECT


def _continued(
    disc: Discretisation, mesh: Mesh, basis: Basis, task: NewtonOptions, knots: list[np.ndarray]
) -> Solved | None:
    """Follows the solution from a shrunken domain, where the highest derivatives rule, out to its true size."""
    stretch, ratio = _STRETCH, _FIRST_RATIO
    rough = replace(
        task, target=max(task.target, _ON_THE_WAY[disc.statement.dimension == 1]), steps=_STEPS_ON_THE_WAY, slopes=False
    )
    try:
        start = replace(rough, setting=task.setting.stretched(stretch), steps=task.steps)
        solved = adapt(disc, first_guess(disc, mesh, basis, start), start, knots, patience=2)[0]
        while stretch > 1 and ratio > _LEAST_RATIO and solved.score <= rough.target and not disc.exhausted:
            disc.request.report("continuation", fraction=1 - math.log(stretch) / math.log(_STRETCH))
            nearer = replace(rough, setting=task.setting.stretched(max(stretch / ratio, 1.0)), scales=solved.scales)
            if _easy(tried := Newton(disc, solved.slab, nearer).run()):
                solved = adapt(disc, tried.slab, replace(nearer, scales=tried.scales), knots, patience=2)[0]
                stretch, ratio = nearer.setting.stretch, min(ratio**_BOLDER, _MOST_RATIO[stretch > _FAR])
            else:
                ratio **= _WARIER
        return adapt(disc, solved.slab, replace(task, scales=solved.scales), knots)[0] if stretch == 1 else None
    except Undefined:
        return None
