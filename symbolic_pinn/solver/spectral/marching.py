"""An initial-value problem, solved one window after another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symbolic_pinn.solver.spectral.adaptivity import Bounds, adapt
from symbolic_pinn.solver.spectral.discretisation import Workshop
from symbolic_pinn.solver.spectral.guess import first_guess
from symbolic_pinn.solver.spectral.options import Solved, Task
from symbolic_pinn.solver.spectral.refinement import Marks, snapped, tails
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.fields import Window
from symbolic_pinn.solver.spectral.space.mesh import Mesh
from symbolic_pinn.solver.spectral.trajectory import Run, after, light, stuck
from symbolic_pinn.solver.spectral.undefined import Undefined

_ROOM = 256  # cells in a window of a linear ODE; any other window is one cell long
_GROWTH = 1e3  # least squares would sooner drop a start than follow it through more growth than this


def marched(shop: Workshop, task: Task, basis: Basis, hints: Sequence[Window]) -> Run:
    """Early windows of a PDE are judged against the spread that the fields will have, which only a run can confirm."""
    if shop.statement.dimension == 1:
        return _March(shop, task, basis, hints).run()
    for _ in range(3):
        least = shop.expected
        run = _March(shop, replace(task, least=least), basis, hints).run()
        if not run.whole:
            break
        found = run.parts[-1].spread.deviation
        shop.expected, hints = np.where(found > 1e-9 * least, found, least), run.windows
        if (least <= 10 * shop.expected).all():
            break
    return run


class _Backoff:
    """Merging cells that the next window only cuts again is waste, so each such time doubles the wait."""

    def __init__(self) -> None:
        self._before, self._pause, self._wait = math.inf, 0, 0

    def due(self, cells: int) -> bool:
        if self._before < math.inf:
            self._wait = self._pause = min(2 * self._pause + 1, 15) if cells >= self._before else 0
        self._before, self._wait = math.inf, self._wait - 1
        return self._wait < 0

    def done(self, before: int, after: int) -> None:
        self._before = before if after < before else math.inf


class _March:
    """Each window is as long as one cell's features can follow, and starts from the state that the last one left."""

    def __init__(self, shop: Workshop, task: Task, basis: Basis, hints: Sequence[Window]) -> None:
        assert shop.statement.march
        self.shop, self.basis, self.task = shop, basis, replace(task, steps=8)
        self.target = task.target
        self.axis, self.sign = axis, sign = shop.statement.march
        self.first, self.last = (shop.model.low[axis], shop.model.high[axis])[::sign]
        self.breaks, self.knots = shop.landmarks.at(task.setting)
        self.room = _ROOM if shop.statement.dimension == 1 and shop.statement.linear else 1
        self.hints = {self._ends(window)[0]: window for window in hints}
        self.position, self.length = self.first, abs(self.last - self.first)
        self.mesh: Mesh | None = None
        self.rejected, self.retry = math.inf, 0.0
        self.merging = _Backoff()
        self.parts: list[Solved] = []

    def _ends(self, window: Window) -> tuple[float, float]:
        return (window.pieces.mesh.low[self.axis], window.pieces.mesh.high[self.axis])[:: self.sign]

    def run(self) -> Run:
        failures, trouble, cause = 0, "", ""
        while self.position != self.last:
            shortest = 1e-11 * abs(self.position) + 1e-25 * abs(self.last - self.first)
            try:
                solved, too_long = self._attempt()
            except Undefined as error:
                if error.certain or (not self.parts and self.length < 1e-6 * abs(self.last - self.first)):
                    raise
                solved, too_long, cause = None, True, f"; {error.cause}"
            if self.length < shortest or self.shop.exhausted or (solved and not too_long and self._lost(solved)):
                return self._give_up(solved, cause)
            if too_long or solved is None:
                failures += 1
                self._shorten(solved, failures)
            else:
                trouble = trouble or (stuck(self.shop, solved) if solved.score > self.target else "")
                self._accept(solved, grow=not failures)
                failures, cause = 0, ""
        return Run(self.parts, trouble)

    def _lost(self, solved: Solved) -> bool:
        return solved.score > 100 * self.target or bool(
            (solved.scales > self.shop.ceiling * self.shop.first_scales).any()
        )

    def _attempt(self) -> tuple[Solved, bool]:
        guess = self.hints.pop(self.position, None) or self._guess()
        self.length = abs(self._ends(guess)[1] - self.position)
        solved, too_long = adapt(self.shop, guess, self.task, self.knots, Bounds(self.axis, self.room, self.rejected))
        # Where it took more cells, not a shorter window, to mend a rejected try, that length deserves another.
        mended = len(solved.window.pieces) > len(guess.pieces) and self.rejected < math.inf
        self.retry = self.length if too_long else self.retry * mended
        self.rejected = float(solved.misfits.max()) if too_long and solved.settled else math.inf
        return solved, too_long or self._outgrown(solved)

    def _outgrown(self, solved: Solved) -> bool:
        if self.room == 1 or len(solved.window.pieces) == 1:
            return False
        sizes = np.linalg.norm(solved.window.weights / solved.scales[:, None], axis=(1, 2))[:: self.sign]
        return bool(sizes.max() > _GROWTH * sizes[0] or solved.score > self.task.target)

    def _stop(self) -> float:
        """The end of the next window: at a hint, at a break if it holds any, and never leaving a sliver."""
        hints = (start for start in self.hints if self.sign * (start - self.position) > 0)
        limit = min([self.last, *hints], key=lambda mark: self.sign * mark)
        breaks = self.breaks[self.axis][:: self.sign]
        breaks = breaks[(self.sign * (breaks - self.position) > 0) & (self.sign * (limit - breaks) > 0)]
        marks = np.append(breaks, limit)[: max(1, self.room // 2)]
        if len(near := marks[abs(marks - self.position) <= 1.2 * self.length]):
            return float(near[-1])
        length = min(self.length, abs(marks[0] - self.position) / 2)
        return snapped(self.position + self.sign * length, 0.3 * length, self.knots[self.axis])

    def _guess(self) -> Window:
        shop, before, ends = self.shop, self.task.before, (self.position, self._stop())
        if self.mesh is None or self.room > 1:
            box = Mesh(shop.model.low, shop.model.high).moved(self.axis, ends)
            mesh = shop.first_mesh(box.low, box.high, self.breaks)
        else:
            mesh = self.mesh.moved(self.axis, ends)
        if before is None:
            return first_guess(shop, mesh, self.basis, self.task)
        return before.onto(shop.sampler.pieces(mesh), self.basis, self._held)

    def _held(self, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        points[:, self.axis] = self.position
        return points

    def _shorten(self, solved: Solved | None, failures: int) -> None:
        if solved is None or not solved.settled:
            self.length *= 0.3
            return
        self.mesh, self.basis = solved.window.pieces.mesh, solved.window.basis
        ideal = (0.3 * self.task.target / solved.score) ** (1 / self.basis.degrees[self.axis])
        self.length *= (
            min(max(ideal, 0.2), 0.7) if failures < 2 else min(ideal, 0.4 / failures) if self.room == 1 else 0.4
        )

    def _accept(self, solved: Solved, grow: bool) -> None:
        self.parts.append(light(solved))
        self.task, self.position = after(self.task, solved), self._ends(solved.window)[1]
        self.mesh, self.basis = solved.window.pieces.mesh, solved.window.basis
        if (
            self.shop.statement.dimension > 2
        ):  # accuracy is cheap in a window with few cells, so it leaves more to the others
            share = len(self.mesh) / max(len(part.window.pieces.mesh) for part in self.parts)
            self.task = replace(self.task, target=self.target * max(0.2, math.sqrt(share)))
        self.shop.note(self._so_far, solved.setting)
        if self.position == self.last or self.position in self.hints:
            return
        own = Marks(self.shop, solved, self.task.target).share(self.axis)
        ideal = (0.3 * self.task.target / max(own, 1e-300)) ** (1 / self.basis.degrees[self.axis])
        self.length *= min(max(ideal, 0.8) * (1.15 if grow else 1.0), 4.0 if grow else 2.0) if self.room == 1 else 2.0
        self.length = max(self.length, min(self.retry, 3 * self.length))
        if self.room == 1 and self.merging.due(len(self.mesh)):
            self.mesh = self._coarsened(solved)
            self.merging.done(len(solved.window.pieces.mesh), len(self.mesh))
        fraction = (self.position - self.first) / (self.last - self.first)
        self.shop.request.report("marching", fraction=fraction, losses=solved.losses)

    def _coarsened(self, solved: Solved) -> Mesh:
        """Merges twin cells where the state that the window leaves would still be resolved."""
        mesh, old, shop = solved.window.pieces.mesh, solved.window.pieces, self.shop
        calm = solved.misfits * solved.importance < 0.3 * self.task.target / math.sqrt(len(old))
        calm &= ~old.cut | (solved.misfits * solved.importance < 0.003 * self.task.target)
        busy = old.anchor[~calm]
        for _ in range(3):
            taken = set(mesh.locate(busy).tolist())
            if not (twins := [cell for cell in mesh.twins if not {cell, cell + 1} & taken]):
                break
            pieces = shop.sampler.pieces(merged := mesh.merged(set(twins)))
            state = solved.window.onto(pieces, self.basis, self._held)
            sizes = np.linalg.norm(tails(state, np.tile(solved.scales, (len(pieces), 1))), axis=1) * shop.importance(
                pieces
            )
            rough = set(pieces.cell[(sizes > 0.3 * self.task.target) & ~pieces.cut].tolist())
            cells = merged.locate((mesh.lows[twins] + mesh.highs[twins]) / 2)
            if not (kept := {twin for twin, cell in zip(twins, cells.tolist(), strict=True) if cell not in rough}):
                break
            mesh = mesh.merged(kept)
        return mesh

    def _give_up(self, solved: Solved | None, cause: str) -> Run:
        name = self.shop.model.coordinates[self.axis].name
        if solved is not None and solved.undefined:
            cause = f"; {solved.undefined.cause}"
        trouble = f"the solution could not be continued past {name} = {self.position:.6g}{cause}"
        if not self.shop.exhausted and not cause:
            trouble += ", where it may blow up or form a jump"
        last = self.parts[-1] if self.parts else solved
        if last is None:
            raise Undefined(trouble)
        return Run(
            [*self.parts, replace(last, window=self._rest(last.window), stage=None)],
            trouble,
            (self.position - self.first) / (self.last - self.first),
        )

    def _rest(self, last: Window) -> Window:
        """The last state held to the end, so that what was solved can be read."""
        pieces = self.shop.sampler.pieces(last.pieces.mesh.moved(self.axis, (self.position, self.last)))
        return last.onto(pieces, last.basis, self._held)

    def _so_far(self) -> list[Window]:
        windows = [part.window for part in self.parts]
        return windows if self._ends(windows[-1])[1] == self.last else [*windows, self._rest(windows[-1])]
