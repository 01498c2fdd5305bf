"""Lowered expressions at one set of points."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import NonFiniteError, Span, UsageError
from symbolic_pinn.geometry import Samples
from symbolic_pinn.lowering.formula import Function
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.lowering.pieces import Subdomains, on_host
from symbolic_pinn.networks.field import pinned
from symbolic_pinn.symbolic import places, printing
from symbolic_pinn.symbolic.expr.atoms import jet_of
from symbolic_pinn.symbolic.model import Context, Place

_RULES = {1: (12, 6), 2: (10, 2), 3: (9, 1)}  # by dimension: the Gauss order, and cells along each axis
_SCATTERED = 4096  # points of an integral in more dimensions


class Inputs(NamedTuple):
    """What expressions depend on. `read(points, plan, slots, pieces)` gives the network's derivatives."""

    read: Callable[..., list[Tensor]]
    unknowns: Sequence[Tensor]
    functions: Sequence[Function]


class Quadratures:
    """What batches of one problem share. `fine` asks for other quadrature rules, to show the first ones' error."""

    def __init__(self, pieces: Subdomains, fine: bool = False) -> None:
        self.model: Context = pieces.model
        self.pieces, self._fine = pieces, fine
        self._rules: dict[Place, Samples] = {}

    def rule(self, place: Place) -> Samples:
        if place not in self._rules:
            if not np.isfinite(self.model.high - self.model.low)[self.model.space].all():
                raise UsageError("an integral needs a domain", fix="give each coordinate a range, as in x in [0, 1]")
            self._rules[place] = self._make_rule(place)
        return self._rules[place]

    def _make_rule(self, place: Place) -> Samples:
        model = self.model
        if len(model.space) <= max(_RULES):
            order, cells = _RULES[max(len(model.space), 1)]
            return places.spatial_rule(model, place, order + 3 * self._fine, cells)
        if model.time is not None and model.time not in dict(place.pinned):
            place = replace(place, pinned=(*place.pinned, (model.time, model.coordinates[model.time].low)))
        return places.sample(model, place, _SCATTERED, np.random.default_rng(int(self._fine)))


class Quadrature(NamedTuple):
    """An integrand at every point of a rule at each of some times. `rows` picks the time of each outer point."""

    batch: Batch
    weights: Tensor
    rows: Tensor

    def summed(self, values: Tensor) -> Tensor:
        """From (times*points, ...) values of the integrand to (rows, ...) values of the integral."""
        by_time = values.unflatten(0, (-1, len(self.weights)))
        return torch.tensordot(by_time, self.weights, ([1], [0]))[self.rows]


class Batch:
    """`exact` is the points in float64, which decide their materials unless `regions` does."""

    def __init__(
        self,
        lowered: Lowered,
        setting: Quadratures,
        points: Tensor,
        exact: np.ndarray | None = None,
        normals: np.ndarray | None = None,
        regions: np.ndarray | None = None,
    ) -> None:
        self.lowered, self.points = lowered, points
        self._lasting: list[Any] = []
        model, kinds = lowered.model, {kind for kind, _ in lowered.sources}
        self.pieces: list[Tensor | None] = [None] * len(lowered.reads)
        self._known = {"axis": points.unbind(1)}
        if "normal" in kinds:
            self._known["normal"] = (
                torch.zeros_like(points) if normals is None else points.new_tensor(normals)
            ).unbind(1)
        if setting.pieces.count > 1 or "region" in kinds:
            exact = on_host(points) if exact is None else exact
            regions = places.region_of(model, exact) if regions is None else regions
            self._known["region"] = (points.new_tensor(regions),)
            for index, read in enumerate(lowered.reads if setting.pieces.count > 1 else ()):
                moved = pinned(torch.from_numpy(exact), read.pins).numpy()
                found = setting.pieces.of(moved, None if read.pins else regions)
                self.pieces[index] = torch.as_tensor(found, device=points.device)
        self.integrals = [self._quadrature(integrand, place, setting) for integrand, place in lowered.integrals]

    def _quadrature(self, integrand: Lowered, place: Place, setting: Quadratures) -> Quadrature:
        rule, time = setting.rule(place), setting.model.time
        nodes, rows = rule.points, np.zeros(len(self.points), int)
        if time is not None:
            at = dict(place.pinned).get(time)
            moments = on_host(self.points[:, time]) if at is None else np.full(len(rows), at)
            times, rows = np.unique(moments, return_inverse=True)
            nodes = np.tile(nodes, (len(times), 1))
            nodes[:, time] = np.repeat(times, len(rule.points))
        normals = None if rule.normals is None else np.resize(rule.normals, nodes.shape)
        batch = Batch(integrand, setting, self.points.new_tensor(nodes), nodes, normals)
        return Quadrature(batch, self.points.new_tensor(rule.weights), torch.as_tensor(rows, device=self.points.device))

    def values(self, state: Inputs) -> Tensor:
        """(N, expressions)."""
        return self.stacked(self._trace(state))

    def stacked(self, held: Sequence[Any]) -> Tensor:
        return torch.stack([held[index].expand(len(self.points)) for index in self.lowered.formula.outputs], 1)

    def _trace(self, state: Inputs) -> list[Any]:
        jets = []
        for read, pieces in zip(self.lowered.reads, self.pieces, strict=True):
            jets += state.read(pinned(self.points, read.pins), read.plan, read.slots, pieces)
        integrals = [quadrature.summed(quadrature.batch.values(state)[:, 0]) for quadrature in self.integrals]
        return self.combine(jets, state.unknowns, integrals, state.functions)

    def combine(
        self,
        jets: Sequence[Tensor],
        unknowns: Sequence[Tensor],
        integrals: Sequence[Tensor],
        functions: Sequence[Function],
    ) -> list[Any]:
        """The formula's trace. What depends on the points alone is computed once."""
        known = {**self._known, "jet": jets, "unknown": unknowns, "integral": integrals}
        inputs = [known[kind][index] for kind, index in self.lowered.sources]
        held = self.lowered.formula.trace(inputs, functions, self._known["axis"][0], self._lasting)
        if not (self._lasting or torch.compiler.is_compiling() or torch.is_inference_mode_enabled()):
            self._lasting = self.lowered.formula.lasting(held)
        return held

    def explain(self, state: Inputs, spans: Sequence[Span | None]) -> NonFiniteError | None:
        """The error that names the first value that is not finite, if there is one. `spans` are by expression."""
        self._lasting = []
        held = self._trace(state)
        faults = torch.nonzero(~torch.isfinite(self.stacked(held)))
        if not len(faults):
            return None
        (row, column), model = faults[0].tolist(), self.lowered.model
        for quadrature in self.integrals:
            if inner := quadrature.batch.explain(state, [spans[column]]):
                return inner
        node, value = self.lowered.formula.culprit(held, column, row)
        point = zip(model.coordinates, self.points[row].tolist(), strict=True)
        where = ", ".join(f"{coordinate.name} = {position:.6g}" for coordinate, position in point)
        cause = f"{printing.text(model, node)} is {'undefined' if math.isnan(value) else 'infinite'} at {where}"
        if not node.is_Symbol:
            fix = "keep its argument in range, as with max(), abs() or a bound on an unknown, or avoid this point"
        elif jet_of(node):
            fix = "the network itself gave this value: check its weights, and lower the learning rate if they blew up"
        else:
            fix = "check the points and the unknowns' values"
        return NonFiniteError(cause, spans[column], fix)
