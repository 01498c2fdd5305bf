"""Makes the operators of one weak form on a line."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from symbolic_pinn.ir.features import features_of
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.discretiser import ENRICHMENT, Discretiser
from symbolic_pinn.solver.spectral.line.bands import has_sharp_band
from symbolic_pinn.solver.spectral.line.frame import PinnedFrame
from symbolic_pinn.solver.spectral.line.mesh import LineMesh
from symbolic_pinn.solver.spectral.line.operator import LineOperator
from symbolic_pinn.solver.spectral.line.softening import softened
from symbolic_pinn.solver.spectral.line.terms import LineTerms, can_move
from symbolic_pinn.solver.spectral.scheme import Unsupported
from symbolic_pinn.symbolic.features.found import APART

_MOST_ELEMENTS, _MOST_ENTRIES = 6000, 2e7  # the entries are those of the check's diagonal blocks
_NARROWER = 4.0  # the check's width of jumps and shocks


class LineDiscretiser(Discretiser):
    """`mobile` says whether its meshes may move."""

    def __init__(self, general: Discretiser, tol: float, system: Any) -> None:
        if (weak := softened(general.weak)) is not general.weak:
            general = Discretiser(weak, general.breakpoints, tol)
        self._general, self.system, self.mobile = general, system, can_move(weak) and not has_sharp_band(weak)
        self.weak, self.breakpoints, self.geometry = general.weak, general.breakpoints, general.geometry
        self.knots = np.zeros(0)

    @cached_property
    def _resting(self) -> LineTerms:
        return LineTerms(self.weak, moving=False)

    @cached_property
    def _moving(self) -> LineTerms:
        return LineTerms(self.weak, moving=True)

    def first(self, setting: ParameterValues) -> LineOperator:
        """Edges that only the initial values ask for are free to move."""
        form, general, axis = self.weak.form, self._general, self.weak.form.space[0]
        whole, self.waves = general.first(setting), general.waves
        self.knots, elements = self.breakpoints.at(setting)[1][axis], whole.space.elements
        points = [at for each in self.weak.structure.lumped for own, at in each.place.pinned if own == axis]
        frame, narrow = whole, False
        if len(elements) > 1 or points:
            lasting = features_of(form)(setting.scalars, setting.given, initial=False)
            narrow = len(lasting.boxes) > 0
            frame = general.fitted([np.union1d(lasting.breaks[axis], points)], lasting, setting)
        if frame.space.elements.cut.any() or (elements.low[1:] > elements.high[:-1]).any():  # a line has no gaps
            raise Unsupported
        pins, edges = (found := PinnedFrame(frame, narrow)).pins, elements.low[:, 0]
        apart = abs(edges[:, None] - pins).min(axis=1) > APART * np.ptp(pins)
        return self.on(found, LineMesh.at_rest(np.union1d(pins, edges[apart]), pins), whole.space.degree, 0.0)

    def on(self, frame: PinnedFrame, mesh: LineMesh, degree: int, width: float) -> LineOperator:
        return LineOperator(frame, self._moving if mesh.moves else self._resting, frame.space(mesh, degree), width)

    def cut(self, operator: LineOperator, cuts: list[float] | np.ndarray) -> LineOperator | None:
        """With further edges; None if there are none, or too many."""
        space = operator.space
        edges, block = np.union1d(space.mesh.edges, cuts), self.weak.fields * (space.modes + ENRICHMENT)
        if not space.count + 1 < len(edges) < min(_MOST_ELEMENTS, _MOST_ENTRIES / block**2):
            return None
        return self.on(operator.frame, space.mesh.with_edges(edges), space.degree, operator.width)

    def longest(self, operator: LineOperator) -> float:
        """The size of an element that can just hold the `pattern` and the `waves`."""
        return float(np.ptp(operator.frame.pins) * operator.space.degree / self.needed_degrees.max())

    def resolving(self, operator: Any) -> LineOperator:
        mesh = operator.space.mesh
        parts = np.ceil(mesh.sizes / self.longest(operator))
        cuts = [
            mesh.edges[index] + mesh.sizes[index] * part / parts[index]
            for index in np.flatnonzero(parts > 1)
            for part in range(1, int(parts[index]))
        ]
        return self.cut(operator, cuts) or operator

    def enriched(self, operator: Any) -> LineOperator:
        space = operator.space
        return self.on(operator.frame, space.mesh, space.degree + ENRICHMENT, operator.width / _NARROWER)
