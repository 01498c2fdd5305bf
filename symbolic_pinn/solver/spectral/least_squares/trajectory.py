"""Solved slabs that together cover the domain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions, Solved
from symbolic_pinn.solver.spectral.space.fields import Slab, SpectralFields
from symbolic_pinn.solver.spectral.undefined import point_text


@dataclass(frozen=True)
class Trajectory:
    """Slabs in the order of the march. `trouble` says why they miss the target, or `reach` only part of the way."""

    parts: Sequence[Solved]
    trouble: str = ""
    reach: float = 1.0

    @property
    def whole(self) -> bool:
        return self.reach == 1

    @property
    def setting(self) -> ParameterValues:
        return self.parts[-1].setting

    @property
    def losses(self) -> Mapping[str, float]:
        return self.parts[-1].losses

    @property
    def slabs(self) -> list[Slab]:
        return [part.slab for part in self.parts]

    @property
    def score(self) -> float:
        return max(part.score for part in self.parts)

    def fields(self) -> SpectralFields:
        return SpectralFields(self.parts[0].setting.model, self.slabs)


def finished(disc: Discretisation, solved: Solved, target: float) -> Trajectory:
    return Trajectory([light(solved)], "" if solved.score <= target else stuck(disc, solved))


def light(solved: Solved) -> Solved:
    return replace(solved, stage=None)


def after(task: NewtonOptions, solved: Solved) -> NewtonOptions:
    return replace(task, before=solved.slab, spread=solved.spread, scales=solved.scales)


def stuck(disc: Discretisation, solved: Solved) -> str:
    place = point_text(disc.model, solved.slab.elements.anchor[(solved.misfits * solved.importance).argmax()])
    cause = f"; {solved.undefined.cause}" if solved.undefined else ""
    return f"the equations and conditions could not all be met near {place}{cause}"
