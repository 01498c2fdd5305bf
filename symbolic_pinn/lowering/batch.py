"""Lowered expressions at one set of points.

A value is a column of shape (N,), or (B, N) for a family of B solutions. A number may have fewer dimensions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import NonFiniteError, Span
from symbolic_pinn.lowering.formula import Function
from symbolic_pinn.lowering.host import is_constant, is_traced, on_host
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.lowering.quadrature import QuadratureGoal, Quadratures
from symbolic_pinn.lowering.sums import NonlocalSum
from symbolic_pinn.networks.field import pinned
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.expr.atoms import REGION, jet_of

_REGION = REGION.name


class FormulaInputs(NamedTuple):
    """What expressions depend on. `read(points, plan, slots, pieces)` gives the network's derivatives."""

    read: Callable[..., list[Tensor]]
    unknowns: Sequence[Tensor]
    functions: Sequence[Function]


class Batch:
    """`exact` is the points before rounding, which decide their materials unless `regions` does.

    `given` holds a column for each further symbol of the expressions, by its name.
    """

    def __init__(
        self,
        lowered: Lowered,
        setting: Quadratures,
        points: Tensor,
        exact: Tensor | None = None,
        normals: Tensor | None = None,
        regions: Tensor | None = None,
        given: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.lowered, self.points, self.exact = lowered, points, points if exact is None else exact
        self._lasting: list[Any] = []
        self._fixed = {**dict(zip(lowered.axes, points.unbind(1), strict=True)), **(given or {})}
        self.column = self._fixed[lowered.axes[0]]
        if lowered.needs_normals:
            normals = torch.zeros_like(points) if normals is None else normals.to(points)
            self._fixed.update(zip(lowered.normals, normals.unbind(1), strict=True))
        pieces = setting.pieces
        self.pieces: list[Tensor | None] = [None] * len(lowered.reads)
        if pieces.count > 1 or lowered.needs_regions:
            regions = pieces.regions(self.exact) if regions is None else regions
            self._fixed[_REGION] = regions.to(points)
        if pieces.count > 1:
            self.pieces = [
                pieces(pinned(self.exact, read.pins), None if read.pins else regions).to(points.device)
                for read in lowered.reads
            ]
        self.sums = [NonlocalSum(term, setting, points, self.exact, self._fixed, Batch) for term in lowered.sums]

    def values(self, state: FormulaInputs) -> Tensor:
        """(N, expressions), or (B, N, expressions)."""
        return self.stacked(self.traced(self._with_sums(state), state.functions))

    def stacked(self, held: Sequence[Any]) -> Tensor:
        return self.lowered.formula.stacked(held, self.column)

    def known(self, jets: Sequence[Tensor], unknowns: Sequence[Tensor]) -> dict[str, Tensor]:
        """The formula's inputs by name, but for the nonlocal terms."""
        own = self.lowered.unknowns(unknowns, self.points)
        return {**self._fixed, **own, **dict(zip(self.lowered.jets, jets, strict=True))}

    def traced(self, known: Mapping[str, Tensor], functions: Sequence[Function]) -> list[Any]:
        """The value of each instruction. What depends on constant points alone is computed once."""
        if is_traced():
            return self.lowered.formula.trace(known, functions, self.column)
        held = self.lowered.formula.trace(known, functions, self.column, self._lasting)
        if not self._lasting and is_constant(self.column) and not torch.is_inference_mode_enabled():
            self._lasting = self.lowered.formula.lasting(held)
        return held

    def _local(self, state: FormulaInputs) -> dict[str, Tensor]:
        jets = []
        for read, pieces in zip(self.lowered.reads, self.pieces, strict=True):
            jets += state.read(pinned(self.points, read.pins), read.plan, read.slots, pieces)
        return self.known(jets, state.unknowns)

    def _with_sums(self, state: FormulaInputs) -> dict[str, Tensor]:
        known = self._local(state)
        for each in self.sums:
            known.update(zip(each.term.names, each.values(known, state).unbind(-1), strict=True))
        return known

    def refine(self, state: FormulaInputs, goal: QuadratureGoal) -> None:
        """Fits the rules of the nonlocal terms to the network, here and for later batches of the same setting."""
        if is_traced() or all(each.term.rule is None and not each.term.inner.sums for each in self.sums):
            return
        with torch.no_grad():
            local = all(each.term.fixed_points and each.term.fixed_weights for each in self.sums)
            known = dict(self._fixed) if local else self._local(state)
        for index, each in enumerate(self.sums):
            with torch.no_grad():
                each.refine(known, state, goal)
            self.sums[index] = each = NonlocalSum(each.term, each.setting, self.points, self.exact, self._fixed, Batch)
            if not local and index + 1 < len(self.sums):
                with torch.no_grad():
                    known.update(zip(each.term.names, each.values(known, state).unbind(-1), strict=True))

    def explain(self, state: FormulaInputs, spans: Sequence[Span | None]) -> NonFiniteError | None:
        """The error that names the first value that is not finite, if there is one. `spans` are by expression."""
        known, model = self._with_sums(state), self.lowered.model
        held = self.lowered.formula.trace(known, state.functions, self.column)
        faults = np.argwhere(~np.isfinite(on_host(self.stacked(held))))
        if not len(faults):
            return None
        row, column = faults[0, -2:].tolist()
        for each in self.sums:
            inner = each.placed(known, state.functions)[0]
            if error := inner.explain(state, [spans[column]] * len(each.term.names)):
                return error
        node, value = self.lowered.formula.culprit(held, column, row, self.column)
        point = zip(model.coordinates, on_host(self.points[row]).ravel(), strict=False)
        where = ", ".join(f"{coordinate.name} = {position:.6g}" for coordinate, position in point)
        cause = f"{printing.text(model, node)} is {'undefined' if math.isnan(value) else 'infinite'} at {where}"
        if not node.is_Symbol:
            fix = "keep its argument in range, as with max(), abs() or a bound on an unknown, or avoid this point"
        elif jet_of(node):
            fix = "the network itself gave this value: check its weights, and lower the learning rate if they blew up"
        else:
            fix = "check the points and the unknowns' values"
        return NonFiniteError(cause, spans[column], fix)

    def checked(self, state: FormulaInputs, spans: Sequence[Span | None]) -> Tensor:
        """`values`, which must be finite."""
        values = self.values(state)
        if not finite(values) and (error := self.explain(state, spans)):
            raise error
        return values


def finite(values: Tensor) -> bool:
    """Whether the values are finite. A compiled graph has no values to look at."""
    return is_traced() or bool(np.isfinite(on_host(values.detach().sum())).all())
