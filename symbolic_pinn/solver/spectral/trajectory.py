"""Solved windows that together cover the domain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symbolic_pinn.solver.spectral.discretisation import Workshop
from symbolic_pinn.solver.spectral.options import Solved, Task
from symbolic_pinn.solver.spectral.space.fields import CellNetwork, Window
from symbolic_pinn.solver.spectral.undefined import point_text


@dataclass(frozen=True)
class Run:
    """Windows in the order of the march. `trouble` says why they miss the target, or `reach` only part of the way."""

    parts: Sequence[Solved]
    trouble: str = ""
    reach: float = 1.0

    @property
    def whole(self) -> bool:
        return self.reach == 1

    @property
    def windows(self) -> list[Window]:
        return [part.window for part in self.parts]

    @property
    def score(self) -> float:
        return max(part.score for part in self.parts)

    def network(self) -> CellNetwork:
        return CellNetwork(self.parts[0].setting.model, self.windows)


def finished(shop: Workshop, solved: Solved, target: float) -> Run:
    return Run([light(solved)], "" if solved.score <= target else stuck(shop, solved))


def light(solved: Solved) -> Solved:
    return replace(solved, stage=None)


def after(task: Task, solved: Solved) -> Task:
    return replace(task, before=solved.window, spread=solved.spread, scales=solved.scales)


def stuck(shop: Workshop, solved: Solved) -> str:
    place = point_text(shop.model, solved.window.pieces.anchor[(solved.misfits * solved.importance).argmax()])
    cause = f"; {solved.undefined.cause}" if solved.undefined else ""
    return f"the equations and conditions could not all be met near {place}{cause}"
