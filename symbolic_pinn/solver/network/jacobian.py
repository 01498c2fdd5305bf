"""Rows of the Jacobian. Points are independent, so one backward pass for each expression gives all of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from symbolic_pinn.lowering.batch import Batch
from symbolic_pinn.lowering.collocation import BlockTensors
from symbolic_pinn.lowering.lowered import Read
from symbolic_pinn.networks import buffers
from symbolic_pinn.networks.derivatives import select
from symbolic_pinn.networks.field import pinned
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.passes import Passes, Pull


class Columns(NamedTuple):
    """What to differentiate by: the weights of `tangents`, then `opaque` tensors, then the unknowns.

    A tangent network other than the iterate's own stands for a correction that is added to the fields.
    """

    tangents: Sequence[Passes]
    opaque: Sequence[Tensor]
    unknowns: int

    @classmethod
    def of(cls, iterate: Trainable) -> Columns:
        """The iterate's own vector."""
        if iterate.passes.traceable:
            return cls([iterate.passes], iterate.extras, iterate.unknowns)
        return cls([], [*iterate.passes.weights, *iterate.extras], iterate.unknowns)

    @property
    def weights(self) -> int:
        return sum(tangent.size for tangent in self.tangents)

    @property
    def size(self) -> int:
        return self.weights + sum(tensor.numel() for tensor in self.opaque) + self.unknowns


def block_rows(
    block: BlockTensors, iterate: Trainable, columns: Columns, roots: Tensor, rows: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """(N, expressions) residuals, and the (N, expressions, columns) derivatives of those times `roots`, in `rows`."""
    seeds = roots if block.readings is None else roots * block.readings[:, 1:]
    values, rows = _batch_rows(block.batches[0], iterate, columns, seeds, rows)
    sides = [values]
    for batch in block.batches[1:]:
        values, opposite = _batch_rows(batch, iterate, columns, seeds)
        sides.append(values)
        rows -= opposite
    if columns.opaque:
        rows[..., columns.weights : columns.size - columns.unknowns] = _opaque_rows(
            block, iterate, columns.opaque, roots
        )
    return block.residuals(sides), rows


def _opaque_rows(block: BlockTensors, iterate: Trainable, tensors: Sequence[Tensor], roots: Tensor) -> Tensor:
    """A backward pass for each row. Its cost is quadratic in the block's size, so such blocks are small."""
    with torch.enable_grad():
        values = block.values(iterate.state())
    count, found = values.numel(), [None] * len(tensors)
    if values.requires_grad:
        seeds = torch.diag(roots.flatten()).view(count, *values.shape)
        found = torch.autograd.grad(values, tensors, seeds, allow_unused=True, is_grads_batched=True)  # type: ignore[assignment]
    parts = [
        values.new_zeros(count, t.numel()) if g is None else g.reshape(count, -1)
        for t, g in zip(tensors, found, strict=True)
    ]
    return torch.cat(parts, 1).view(*values.shape, -1)


def _channels(
    points: Tensor, read: Read, pieces: Tensor | None, iterate: Trainable, columns: Columns
) -> tuple[Tensor, list[Pull]]:
    """The iterate's (channels, N, fields), and the way back to the weights of each tangent network."""
    linearised = [tangent.linearised(points, read.plan, pieces) for tangent in columns.tangents]
    if columns.tangents and columns.tangents[0] is iterate.passes:
        channels = linearised[0][0].detach()
    else:
        channels = points.new_zeros(len(read.plan.channels), len(points), len(iterate.model.fields))
        values = iterate.passes(points, read.plan, read.slots, pieces)
        for (field, channel), value in zip(read.slots, values, strict=True):
            channels[channel, :, field] = value
    return channels.requires_grad_(), [pull for _, pull in linearised]


@torch.no_grad()
def _batch_rows(
    batch: Batch, iterate: Trainable, columns: Columns, seeds: Tensor | None = None, rows: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    count, reads, outputs = len(batch.points), batch.lowered.reads, batch.lowered.formula.outputs
    passes = [
        _channels(pinned(batch.points, read.pins), read, pieces, iterate, columns)
        for read, pieces in zip(reads, batch.pieces, strict=True)
    ]
    physical = iterate.physical().repeat(count, 1).requires_grad_()
    frozen, terms, inner = iterate.state(), [], []
    with torch.enable_grad():
        state = iterate.state(physical)
        jets = [jet for read, (channels, _) in zip(reads, passes, strict=True) for jet in select(channels, read.slots)]
        known = batch.known(jets, state.unknowns)
        for each in batch.sums:
            moved, weights = each.placed(known, state.functions)
            operands, by_column = _batch_rows(moved, iterate, columns)
            if moved.points.requires_grad:  # unknowns or fields move the inner points
                operands = moved.values(frozen)
            term = each.summed(operands, weights).expand(count, -1) + physical.new_zeros(1, requires_grad=True)
            known.update(zip(each.term.names, term.unbind(1), strict=True))
            terms.append(term)
            inner.append(each.summed(by_column.permute(2, 0, 1), weights.detach()).permute(1, 2, 0))
        held = batch.traced(known, state.functions)
        results = [held[output].expand(count) for output in outputs]
    leaves, width = [physical, *terms, *(channels for channels, _ in passes)], columns.weights
    seeds = physical.new_ones(count, len(outputs)) if seeds is None else seeds
    rows = buffers.empty((count, len(outputs), columns.size), physical) if rows is None else rows
    rows[..., width if passes else 0 :] = 0
    for result, seed, target in zip(results, seeds.unbind(1), rows.unbind(1), strict=True):
        if not result.requires_grad:
            target.zero_()
            continue
        gradients = torch.autograd.grad(result, leaves, seed, retain_graph=True, materialize_grads=True)
        # An infinite slope, as of a root at 0, would spoil every step; the row's value still counts.
        by_unknown, *rest = (gradient.nan_to_num(0.0, 0.0, 0.0) for gradient in gradients)
        if columns.unknowns:
            target[:, -columns.unknowns :] = by_unknown @ iterate.slopes()
        for index, ((_, pulls), gradient) in enumerate(zip(passes, rest[len(inner) :], strict=True)):
            blocks = [block for pull in pulls for block in pull(gradient)]
            for part, block in zip(target[:, :width].split([b.shape[1] for b in blocks], 1), blocks, strict=True):
                part.add_(block) if index else part.copy_(block)
        for slope, gradient in zip(inner, rest, strict=False):
            target += (gradient[:, :, None] * slope).sum(1)
    return batch.stacked(held), rows
