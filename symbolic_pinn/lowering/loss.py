"""The residuals of a whole problem, their mean squares, and the points that it keeps between resamplings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.ir import balance
from symbolic_pinn.ir.balance import Scaling
from symbolic_pinn.ir.blocks import GROUPS
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.batch import FormulaInputs, finite
from symbolic_pinn.lowering.collocation import BlockTensors, Draw, precision
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.entries import BatchPart, Entries, columns_of
from symbolic_pinn.lowering.host import as_tensor, is_traced, untraced
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.lowering.quadrature import TRAINING, QuadratureGoal, Quadratures
from symbolic_pinn.lowering.sampling import KeptPoints, require_domain
from symbolic_pinn.lowering.weights import Weights, checked, fitted, weights_of

_SIZING = 128  # points at which the size of a source is judged


class Loss:
    """`residuals` refines its rules at each call, and `terms` only for new points, so they have separate ones."""

    def __init__(self, form: Form, pieces: Subdomains, kept: KeptPoints) -> None:
        self.form, self.kept, self.entries, self.moving = form, kept, Entries(form, pieces), pieces.moving
        self._setting, self._open = Quadratures(pieces), Quadratures(pieces)
        self._factors: dict[Scaling, dict[Any, list[float]]] = {}
        self.key: tuple[torch.dtype, torch.device, bool] | None = None  # of the kept tensors
        self._draws: list[Draw] = []
        self._rows: dict[str, Tensor] = {}
        self._parts: list[BatchPart] = []
        self._refined_for: Sequence[Any] | None = None  # the points for which the rules were last refined

    def resample(self) -> None:
        require_domain(self.form, "a loss")
        kept = self.kept
        kept.arrays = [found[1:] for found in self.entries.draws(kept.interior, kept.boundary, kept.generator())]
        self.key = None

    def prepare(self, like: Tensor, divided: bool, state: FormulaInputs | None) -> None:
        """Makes the kept points' tensors. With a `state`, rules that have not yet seen a network are refined for it."""
        if self.kept.stale:
            self.resample()
        key = (like.dtype, like.device, divided and bool(self.entries.rewritten))
        with torch.inference_mode(False):
            if self.key != key:
                pairs = zip(self.entries.groups, self.kept.arrays or (), strict=True)
                draws = [Draw(self.entries.constraint(names, divided), *arrays) for names, arrays in pairs]
                self._draws = [found.as_tensors() for found in draws if len(found.points)]
                self._rows = {name: as_tensor(line.rows) for name, line in self.entries.data.items()}
                self._parts, self.key, self._refined_for = self._kept_parts(like), key, None
            if state is not None and self._refined_for is None:
                _refine(self._parts, state, like)
                self._refined_for = ()

    def _kept_parts(self, like: Tensor) -> list[BatchPart]:
        parts = [BatchPart(BlockTensors(found, self._setting, like)) for found in self._draws]
        return parts + self.entries.readings(self._rows, self._setting, like)

    def residuals(self, state: FormulaInputs, like: Tensor, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        parts = self.entries.parts(batch, self._open, like)
        found: dict[str, list[Tensor]] = {}
        _refine(parts, state, like)
        for block, present in parts:
            values = block.values(state)
            if not finite(values) and (error := block.explain(state)):
                raise error
            if block.readings is not None:
                values = values * untraced(_precision, block.constraint) * (1 if present is None else present)
            for name, (start, stop) in untraced(columns_of, block.constraint).items():
                found.setdefault(name, []).append(values[..., start:stop])
        return {name: torch.cat(torch.broadcast_tensors(*found[name]), -1) for name in batch if name in found}

    def terms(
        self, state: FormulaInputs, like: Tensor, weights: Weights, batch: Mapping[str, Any] | None, scaling: Scaling
    ) -> dict[str, Tensor]:
        """The weighted mean square of each group. The kept points must have been prepared, unless there is a batch."""
        given = checked(weights, self.entries.names)
        if batch is None:
            parts = self._kept_parts(like) if self.moving else self._parts
        else:
            parts = self.entries.parts(batch, self._setting, like, scaling != "never")
            if not is_traced() and not _identical(self._refined_for, batch.values()):
                _refine(parts, state, like)
                self._refined_for = list(batch.values())
        sums: dict[str, Any] = {}
        counts: dict[str, Any] = {}
        for part in parts:
            block, group = part.block, part.block.constraint.group
            # Each expression has an equal share of its term, and each reading an equal share of the data.
            rows = 1 if block.readings is None else block.count if part.present is None else part.present.sum()
            counts[group] = counts.get(group, 0) + rows * len(block.constraint.names)
            total = self._sum_of_squares(part, state, given, scaling)
            if total is not None:
                total = total / block.count if block.readings is None else total
                sums[group] = sums[group] + total if group in sums else total
        found = {group: sums[group] / _at_least_one(counts[group]) for group in GROUPS if group in sums}
        if found and not finite(torch.stack(list(found.values()))):
            for block, _ in parts:
                weighted = any(weights_of(given, name, block.constraint.group)[0] for name in block.constraint.names)
                if weighted and (error := block.explain(state)):
                    raise error
        return found

    def _sum_of_squares(
        self, part: BatchPart, state: FormulaInputs, given: Mapping[str, float | Tensor], scaling: Scaling
    ) -> Tensor | None:
        """Summed over points and expressions, and averaged over a family. None if every weight is 0."""
        constraint = part.block.constraint
        weights = {name: weights_of(given, name, constraint.group) for name in constraint.names}
        if not any([number != 0 for number, _ in weights.values()]):
            return None
        # Factors are applied before squaring, so that residuals in large units do not overflow float32.
        factors = untraced(Loss._factors_of, self, constraint, scaling)
        roots = [factor * weights[name][0] ** 0.5 for factor, name in zip(factors, constraint.names, strict=True)]
        if constraint.term and (readings := part.block.readings) is not None:
            squares = constraint.term.losses(part.block.batches[0].values(state), readings, part.present, roots[0])
        else:
            values = part.block.values(state)
            values = values if part.present is None else values * part.present
            squares = (values * (roots[0] if len(roots) == 1 else values.new_tensor(roots))).square()
        members = squares.shape[:-2].numel()
        if not any([len(tensors) > 0 for _, tensors in weights.values()]):
            return squares.sum() / members
        total = squares.new_zeros(())
        for name, (start, stop) in untraced(columns_of, constraint).items():
            own = squares[..., start:stop]
            for tensor in weights[name][1]:
                own = own * fitted(self._own_column(tensor, constraint), name, own)
            total = total + own.sum()
        return total / members

    def _own_column(self, weight: Tensor, constraint: Constraint) -> Tensor:
        """A `data` line's components are separate constraints, so each takes its column of a weight that has one."""
        columns = self.entries.data[constraint.names[0]].columns if constraint.kind == "data" else []
        if weight.dim() < 2 or weight.shape[-1] != len(columns):
            return weight
        index = [column.readings.constraint.index for column in columns].index(constraint.index)
        return weight[..., index : index + 1]

    def _factors_of(self, constraint: Constraint, scaling: Scaling) -> list[float]:
        if scaling not in self._factors:
            sized = scaling != "never" and np.isfinite(self.form.high - self.form.low).all()
            draws = self.entries.draws(_SIZING, _SIZING, np.random.default_rng(0), at_start=True) if sized else []
            points = {block: (found.points, found.normals) for found in draws for block in found.constraint.blocks}
            self._factors[scaling] = balance.factors(self.form, scaling, points)
        return [factor for block in constraint.blocks for factor in self._factors[scaling][block]]


def _precision(constraint: Constraint) -> float:
    return 1.0 if constraint.term else precision(constraint.observation)


def _at_least_one(count: Any) -> Any:
    return count.clamp(min=1) if isinstance(count, Tensor) else count


def _identical(first: Sequence[Any] | None, second: Any) -> bool:
    return first is not None and list(map(id, first)) == list(map(id, second))


def _refine(parts: Sequence[BatchPart], state: FormulaInputs, like: Tensor) -> None:
    for block, _ in parts:
        block.refine(state, QuadratureGoal.of(like, TRAINING))
