"""An initial-value problem with no weak form, solved one slab of space and time after another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.spectral.least_squares.adaptivity import Bounds, adapt
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.guess import first_guess
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions, Solved
from symbolic_pinn.solver.spectral.least_squares.refinement import Marks, tails
from symbolic_pinn.solver.spectral.least_squares.trajectory import Trajectory, after, light, stuck
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.fields import Slab
from symbolic_pinn.solver.spectral.space.mesh import Mesh, snapped
from symbolic_pinn.solver.spectral.undefined import Undefined

_ROOM = 256  # cells in a slab of a linear ODE; any other slab is one cell long
_AIM = 0.3  # the share of the target that a slab's length aims at, and below which its cells may merge
_CALM_CUT = 0.003  # the same for a cell that the shape cuts
_LOST, _RUNAWAY = 100.0, 1e9  # times the target and the expected scale: a score and a trial's field that end the march
_SHORTEST, _SHORTEST_AT_ZERO = 1e-11, 1e-25  # a slab, as a share of its time and of the span
_STRETCH, _SNAP = 1.2, 0.3  # a slab is lengthened by up to this to reach a break, and moved by this share to a knot
_UNSOLVED, _AGAIN = 0.3, 0.4  # the factors on a slab that could not be solved, and on one that failed before
_SHRINKING = 0.2, 0.7  # the range of the factor on any other that failed
_KEEP, _EAGER, _MOST_GROWTH = 0.8, 1.15, {True: 4.0, False: 2.0}  # on the next slab, by whether the last came easily
_LEAST_TARGET = 0.2  # of the march's own, for a slab with few cells
_GROWTH = 1e3  # least squares would sooner drop a start than follow it through more growth than this


def marched(disc: Discretisation, task: NewtonOptions, basis: Basis, hints: Sequence[Slab]) -> Trajectory:
    """Early slabs of a PDE are judged against the spread that the fields will have, which only a run can confirm."""
    if disc.statement.dimension == 1:
        return _March(disc, task, basis, hints).run()
    for _ in range(3):
        least = disc.expected
        run = _March(disc, replace(task, least=least), basis, hints).run()
        if not run.whole:
            break
        found = run.parts[-1].spread.deviation
        disc.expected, hints = np.where(found > 1e-9 * least, found, least), run.slabs
        if (least <= 10 * disc.expected).all():
            break
    return run


class _March:
    """Each slab is as long as one cell's features can follow, and starts from the state that the last one left."""

    def __init__(self, disc: Discretisation, task: NewtonOptions, basis: Basis, hints: Sequence[Slab]) -> None:
        assert disc.statement.march
        self.disc, self.basis, self.task = disc, basis, replace(task, steps=8)
        self.target = task.target
        self.axis, self.sign = axis, sign = disc.statement.march
        self.first, self.last = (disc.model.low[axis], disc.model.high[axis])[::sign]
        self.breaks, self.knots = disc.breakpoints.at(task.setting)
        self.room = _ROOM if disc.statement.dimension == 1 and disc.statement.linear else 1
        self.hints = {self._ends(slab)[0]: slab for slab in hints}
        self.position, self.length = self.first, abs(self.last - self.first)
        self.mesh: Mesh | None = None
        self.parts: list[Solved] = []

    def _ends(self, slab: Slab) -> tuple[float, float]:
        return (slab.elements.mesh.low[self.axis], slab.elements.mesh.high[self.axis])[:: self.sign]

    def run(self) -> Trajectory:
        failures, trouble, cause = 0, "", ""
        while self.position != self.last:
            shortest = _SHORTEST * abs(self.position) + _SHORTEST_AT_ZERO * abs(self.last - self.first)
            try:
                solved, too_long = self._attempt()
            except Undefined as error:
                if error.certain or (not self.parts and self.length < 1e-6 * abs(self.last - self.first)):
                    raise
                solved, too_long, cause = None, True, f"; {error.cause}"
            if self.length < shortest or self.disc.exhausted or (solved and not too_long and self._lost(solved)):
                return self._give_up(solved, cause)
            if too_long or solved is None:
                failures += 1
                self._shorten(solved, failures)
            else:
                trouble = trouble or (stuck(self.disc, solved) if solved.score > self.target else "")
                self._accept(solved, grow=not failures)
                failures, cause = 0, ""
        return Trajectory(self.parts, trouble)

    def _lost(self, solved: Solved) -> bool:
        return solved.score > _LOST * self.target or bool(
            self.disc.budget.trial and (solved.scales > _RUNAWAY * self.disc.first_scales).any()
        )

    def _attempt(self) -> tuple[Solved, bool]:
        guess = self.hints.pop(self.position, None) or self._guess()
        self.length = abs(self._ends(guess)[1] - self.position)
        solved, too_long = adapt(self.disc, guess, self.task, self.knots, Bounds(self.axis, self.room))
        return solved, too_long or self._outgrown(solved)

    def _outgrown(self, solved: Solved) -> bool:
        if self.room == 1 or len(solved.slab.elements) == 1:
            return False
        sizes = np.linalg.norm(solved.slab.weights / solved.scales[:, None], axis=(1, 2))[:: self.sign]
        return bool(sizes.max() > _GROWTH * sizes[0] or solved.score > self.task.target)

    def _stop(self) -> float:
        """The end of the next slab: at a hint, at a break if it holds any, and never leaving a sliver."""
        hints = (start for start in self.hints if self.sign * (start - self.position) > 0)
        limit = min([self.last, *hints], key=lambda mark: self.sign * mark)
        breaks = self.breaks[self.axis][:: self.sign]
        breaks = breaks[(self.sign * (breaks - self.position) > 0) & (self.sign * (limit - breaks) > 0)]
        marks = np.append(breaks, limit)[: max(1, self.room // 2)]
        if len(near := marks[abs(marks - self.position) <= _STRETCH * self.length]):
            return float(near[-1])
        length = min(self.length, abs(marks[0] - self.position) / 2)
        return snapped(self.position + self.sign * length, _SNAP * length, self.knots[self.axis])

    def _guess(self) -> Slab:
        disc, before, ends = self.disc, self.task.before, (self.position, self._stop())
        if self.mesh is None or self.room > 1:
            box = Mesh(disc.model.low, disc.model.high).moved(self.axis, ends)
            mesh = disc.first_mesh(box.low, box.high, self.breaks)
        else:
            mesh = self.mesh.moved(self.axis, ends)
        if before is None:
            return first_guess(disc, mesh, self.basis, self.task)
        return before.onto(disc.sampler.elements(mesh), self.basis, self._held)

    def _held(self, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        points[:, self.axis] = self.position
        return points

    def _shorten(self, solved: Solved | None, failures: int) -> None:
        if solved is None or not solved.settled:
            self.length *= _UNSOLVED
            return
        self.mesh, self.basis = solved.slab.elements.mesh, solved.slab.basis
        ideal = (_AIM * self.task.target / solved.score) ** (1 / self.basis.degrees[self.axis])
        self.length *= (
            float(np.clip(ideal, *_SHRINKING))
            if failures < 2
            else min(ideal, _AGAIN / failures)
            if self.room == 1
            else _AGAIN
        )

    def _accept(self, solved: Solved, grow: bool) -> None:
        self.parts.append(light(solved))
        self.task, self.position = after(self.task, solved), self._ends(solved.slab)[1]
        self.mesh, self.basis = solved.slab.elements.mesh, solved.slab.basis
        if self.disc.statement.dimension > 2:  # accuracy is cheap in a slab with few cells, and spares the others
            share = len(self.mesh) / max(len(part.slab.elements.mesh) for part in self.parts)
            self.task = replace(self.task, target=self.target * max(_LEAST_TARGET, math.sqrt(share)))
        self.disc.note(self._so_far, solved.setting)
        if self.position == self.last or self.position in self.hints:
            return
        own = Marks(self.disc, solved, self.task.target).share(self.axis)
        ideal = (_AIM * self.task.target / max(own, 1e-300)) ** (1 / self.basis.degrees[self.axis])
        self.length *= min(max(ideal, _KEEP) * _EAGER**grow, _MOST_GROWTH[grow]) if self.room == 1 else 2.0
        if self.room == 1:
            self.mesh = self._coarsened(solved)
        fraction = (self.position - self.first) / (self.last - self.first)
        self.disc.request.report("marching", fraction=fraction, losses=solved.losses)

    def _coarsened(self, solved: Solved) -> Mesh:
        """Merges twin cells where the state that the slab leaves would still be resolved."""
        mesh, old, disc = solved.slab.elements.mesh, solved.slab.elements, self.disc
        calm = solved.misfits * solved.importance < _AIM * self.task.target / math.sqrt(len(old))
        calm &= ~old.cut | (solved.misfits * solved.importance < _CALM_CUT * self.task.target)
        busy = old.anchor[~calm]
        for _ in range(3):
            taken = set(mesh.locate(busy).tolist())
            if not (twins := [cell for cell in mesh.twins if not {cell, cell + 1} & taken]):
                break
            elements = disc.sampler.elements(merged := mesh.merged(set(twins)))
            state = solved.slab.onto(elements, self.basis, self._held)
            sizes = np.linalg.norm(tails(state, np.tile(solved.scales, (len(elements), 1))), axis=1) * disc.importance(
                elements
            )
            rough = set(elements.cell[(sizes > _AIM * self.task.target) & ~elements.cut].tolist())
            cells = merged.locate((mesh.lows[twins] + mesh.highs[twins]) / 2)
            if not (kept := {twin for twin, cell in zip(twins, cells.tolist(), strict=True) if cell not in rough}):
                break
            mesh = mesh.merged(kept)
        return mesh

    def _give_up(self, solved: Solved | None, cause: str) -> Trajectory:
        name = self.disc.model.coordinates[self.axis].name
        if solved is not None and solved.undefined:
            cause = f"; {solved.undefined.cause}"
        trouble = f"the solution could not be continued past {name} = {self.position:.6g}{cause}"
        if not self.disc.exhausted and not cause:
            trouble += ", where it may blow up or form a jump"
        last = self.parts[-1] if self.parts else solved
        if last is None:
            raise Undefined(trouble)
        return Trajectory(
            [*self.parts, replace(last, slab=self._rest(last.slab), stage=None)],
            trouble,
            (self.position - self.first) / (self.last - self.first),
        )

    def _rest(self, last: Slab) -> Slab:
        """The last state held to the end, so that what was solved can be read."""
        elements = self.disc.sampler.elements(last.elements.mesh.moved(self.axis, (self.position, self.last)))
        return last.onto(elements, last.basis, self._held)

    def _so_far(self) -> list[Slab]:
        slabs = [part.slab for part in self.parts]
        return slabs if self._ends(slabs[-1])[1] == self.last else [*slabs, self._rest(slabs[-1])]
