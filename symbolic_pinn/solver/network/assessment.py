"""How wrong an iterate is, from the linearised error equation on fresh points with more features than it has.

The correction that those features can make is the error, as far as they can tell. It is scaled up by the share of the
residual that they leave unexplained, and by how far the fields could move without any row noticing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.inference import Fit, summarize
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.lowered import idle_pins
from symbolic_pinn.networks.channels import VALUES
from symbolic_pinn.networks.field import FieldNetwork, pinned
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.gauss_newton import Normal, Rows, back_substituted, factored, normal_equations
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.jacobian import Columns, block_rows
from symbolic_pinn.solver.network.network import jet_rows
from symbolic_pinn.solver.network.sampling import Sheet
from symbolic_pinn.symbolic.expr.atoms import Jet

_SAFETY = 1.5
_DAMPINGS = (1e-14, 1e-12, 1e-9, 1e-6)  # beside a unit diagonal; the first that round-off allows is used
_CONSTANT = 1e-7  # a field that varies by less than this share of its size is judged by its size


class Assessment(NamedTuple):
    """`error` is relative, for the worst field, and `worst` is the point where that field is most wrong.

    `loose` says that the rows leave the fields nearly free. `response` is as in DeepNetwork.
    """

    error: float
    field: int = 0
    worst: np.ndarray | None = None
    loose: bool = False
    settled: bool = False
    fit: Fit | None = None
    response: np.ndarray | None = None


class _Inverse:
    """Solves with a Gram matrix, scaled to a unit diagonal."""

    def __init__(self, gram: Tensor) -> None:
        diagonal = gram.diagonal()
        self._scales = diagonal.clamp(min=1e-12 * float(diagonal.median()) + 1e-300).rsqrt()
        balanced = gram * self._scales * self._scales[:, None]
        for damping in _DAMPINGS:
            self.factor, self.damping = factored(balanced, damping), damping / self._scales**2
            if self.factor is not None:
                break

    def __call__(self, right: Tensor) -> Tensor:
        assert self.factor is not None
        scales = self._scales if right.dim() == 1 else self._scales[:, None]
        return scales * back_substituted(self.factor, scales * right)


class Assessor:
    """`points` are even points of the domain."""

    def __init__(
        self,
        iterate: Trainable,
        tangents: Sequence[FieldNetwork],
        points: np.ndarray,
        tol: float,
    ) -> None:
        self.iterate, self.tol = iterate, tol
        self.columns, self.points = Columns(tangents, iterate.extras), iterate.vector.new_tensor(points)

    @torch.no_grad()
    def __call__(self, rows: Rows) -> Assessment:
        iterate, columns = self.iterate, self.columns
        readings = [sheet for sheet in rows.sheets if sheet.is_data]
        laws = Rows([sheet for sheet in rows.sheets if not sheet.is_data], 0 * rows.prior)
        physics = normal_equations(laws.linearised(iterate, columns))
        data = normal_equations(Rows(readings, rows.prior).linearised(iterate, columns))
        gram = physics.gram + data.gram
        if not math.isfinite(physics.loss + data.loss) or (inverse := _Inverse(gram)).factor is None:
            return Assessment(math.inf)
        correction = self._within_bounds(-inverse(physics.gradient + data.gradient), inverse)
        count = int(distributed.total(np.array(sum(roots.numel() for _, roots in laws.sheets))))
        found = self._of_fields(physics, inverse, correction, count)
        if not (iterate.layout.size or iterate.model.observations):
            return found._replace(settled=True)
        return self._with_unknowns(found, gram, data, readings, correction)

    def _within_bounds(self, correction: Tensor, inverse: _Inverse) -> Tensor:
        """The best correction among those that stop, at their bounds, the unknowns that this one takes past them."""
        layout, p, slopes = self.iterate.layout, self.iterate.parameters(), on_host(self.iterate.slopes())
        first = len(correction) - layout.size
        target = p + slopes * on_host(correction[first:])
        excess = target - np.clip(target, layout.low, layout.high)
        stopped = np.flatnonzero(excess)
        if not len(stopped):
            return correction
        pulls = correction.new_zeros(len(correction), len(stopped))
        pulls[first + stopped, np.arange(len(stopped))] = 1
        moves = inverse(pulls)
        forces = torch.linalg.solve(moves[first + stopped], correction.new_tensor(excess[stopped] / slopes[stopped]))
        return correction - moves @ forces

    def _of_fields(self, physics: Normal, inverse: _Inverse, correction: Tensor, count: int) -> Assessment:
        left = physics.loss + float(correction @ (2 * physics.gradient + physics.gram @ correction))
        moved = float(correction @ physics.gram @ correction)
        reach = math.sqrt(1 + max(left, 0.0) / max(moved, 1e-300))
        found = []
        for field in range(len(self.iterate.model.fields)):
            rows = self._field_rows(field)
            change = rows @ correction[: rows.shape[1]]
            seen = _SAFETY * reach * float(change.square().mean().sqrt())
            unseen = _largest_gain(rows, inverse, physics.gram) * math.sqrt(physics.loss / count)
            error = max(seen, unseen) if math.isfinite(seen + unseen) else math.inf
            found.append(Assessment(error, field, on_host(self.points[change.abs().argmax()]), unseen > 3 * seen))
        return max(found, key=lambda assessment: assessment.error)

    def _field_rows(self, field: int) -> Tensor:
        """The derivatives of a field's values by the weights, relative to its standard deviation."""
        model = self.iterate.model
        values = self.iterate.read(pinned(self.points, idle_pins(model, field)), VALUES, [(field, 0)])[0]
        rows = jet_rows(self.columns.tangents, self.points, Jet(field, (0,) * len(model.coordinates)))
        expected, size, spread = (
            self.columns.tangents[-1].frame.scale[field],
            float(values.abs().max()),
            float(values.std()),
        )
        if spread < _CONSTANT * max(size, expected):
            spread = size if size > _CONSTANT * expected else expected
        return rows / spread

    def _with_unknowns(
        self, found: Assessment, gram: Tensor, data: Normal, readings: Sequence[Sheet], correction: Tensor
    ) -> Assessment:
        """With the physics as a constraint, the fields follow the unknowns; the readings then see only those."""
        iterate, layout = self.iterate, self.iterate.layout
        inner = len(gram) - layout.size
        if (inverse := _Inverse(gram[:inner, :inner])).factor is None:
            return Assessment(math.inf)
        response = -inverse(gram[:inner, inner:]) if layout.size else gram[:inner, inner:]
        absorbed = float(inverse(data.gram[:inner, :inner]).trace()) if iterate.model.observations else 0.0
        slopes = iterate.slopes()
        along = torch.cat([response, torch.eye(layout.size).to(gram)]) / slopes
        table, p = self._reduced(readings, along), iterate.parameters()
        fit = summarize(
            layout,
            iterate.model.observations,
            p,
            table[:, 0],
            table[:, 1:],
            used_freedom=max(absorbed, 0.0),
            tol=self.tol,
        )
        scalars = np.eye(len(layout.names), layout.size)
        allowed = np.maximum(10 * self.tol * np.abs(scalars @ p), 0.05 * fit.stderr_of(scalars))
        settled = bool((np.abs(scalars @ on_host(correction[inner:] * slopes)) <= allowed).all())
        moves = on_host(along[: self.columns.weights])
        return found._replace(
            settled=settled, fit=replace(fit, settled=settled), response=moves if layout.size else None
        )

    def _reduced(self, readings: Sequence[Sheet], along: Tensor) -> np.ndarray:
        """(readings, 1 + parameters): each one's misfit in its own units, then its derivatives."""
        mine: list[list[np.ndarray]] = [[] for _ in self.iterate.model.observations]
        for block, _ in readings:
            assert block.readings is not None
            values, rows = block_rows(block, self.iterate, self.columns)
            mine[block.constraint.index].append(
                on_host(torch.cat([values, rows[:, 0] @ along], 1) / block.readings[:, 1:])
            )
        by_observation = zip(*distributed.gather(mine), strict=True)
        parts = [part for shares in by_observation for share in shares for part in share]
        return np.concatenate([np.empty((0, 1 + along.shape[1])), *parts])


def _largest_gain(rows: Tensor, inverse: _Inverse, physics: Tensor) -> float:
    """The most that the field can change, in root mean square, when the physics' rows change by 1.

    This is a power iteration. The damping counts among those rows, so a direction that nothing sees has a huge gain.
    """
    change, gain = torch.arange(len(rows)).to(rows).square().cos(), 0.0
    for _ in range(4):
        pull = inverse(torch.nn.functional.pad((change / change.norm()) @ rows, (0, len(physics) - rows.shape[1])))
        change = rows @ inverse(physics @ pull + inverse.damping * pull)[: rows.shape[1]]
        gain = math.sqrt(float(change.norm()) / len(rows))
    return gain
