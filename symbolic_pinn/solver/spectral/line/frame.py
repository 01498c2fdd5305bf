"""What all meshes of a run share: the edges that stay in place, and the conditions that act there."""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.line.mesh import LineMesh
from symbolic_pinn.solver.spectral.line.space import LineSpace, gauss_nodes

_SOURCE_POINTS = 8  # for each degree, across the domain: two rules that both alias a source can agree by chance


class PinnedFrame:
    """`operator` has one element between each two pins, and lends its conditions and its scalars' rules.

    `narrow` says that the equations have a narrow feature of their own.
    """

    def __init__(self, operator: GalerkinOperator, narrow: bool) -> None:
        self._narrow = narrow
        self.operator, self.weak, space = operator, operator.weak, operator.space
        self.pins = np.append(space.elements.low[:, 0], space.elements.high[-1, 0])
        self.periodic = self.weak.form.coordinates[self.weak.form.space[0]].periodic

    def space(self, mesh: LineMesh, degree: int) -> LineSpace:
        # Products of three polynomials need half as many points again. A narrow load is finer than the fields show.
        extra = 2 * degree if self._narrow else 2 if self.weak.linear else 1 + (degree + 1) // 2
        if self.weak.form.scales.forced:
            extra = max(extra, degree * int(_SOURCE_POINTS * mesh.sizes.max() / mesh.sizes.sum()))
        return LineSpace(mesh, gauss_nodes(degree, degree + extra), self.operator.space)

    @cached_property
    def joint_weights(self) -> list[np.ndarray | None]:
        """For each scalar, the weights of its equation at the joints, or None for an integral over the elements."""
        space, found = self.operator.space, list[np.ndarray | None]()
        for rule in self.operator.rules:
            if rule.table is space.inside or rule.table is space.traces:
                found.append(None if rule.table is space.inside else rule.weights)
                continue
            distances = abs(space.traces.points - rule.table.points)[:, 0]
            nearest = np.where(space.traces.elements == rule.table.elements, distances, np.inf).argmin()
            found.append(np.eye(space.traces.size)[nearest])
        return found


@cache
def opposite_traces(count: int, periodic: bool) -> np.ndarray:
    """The trace across the edge from each, or itself on the boundary."""
    index = np.arange(2 * count) + np.tile([-1, 1], count)
    return index % (2 * count) if periodic else index.clip(0, 2 * count - 1)
