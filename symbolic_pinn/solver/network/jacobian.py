"""Rows of the Jacobian. Points are independent, so one backward pass for each expression gives all of its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from symbolic_pinn.lowering.batch import Batch
from symbolic_pinn.lowering.collocation import BlockTensors
from symbolic_pinn.lowering.lowered import Read
from symbolic_pinn.networks.derivatives import select
from symbolic_pinn.networks.field import FieldNetwork, pinned
from symbolic_pinn.solver.network.iterate import Trainable

_Pull = Callable[[Tensor], list[Tensor]]


class Columns(NamedTuple):
    """What to differentiate by: the weights of `tangents`, then `opaque` tensors, then the unknowns.

    A tangent network other than the iterate's own stands for a correction that is added to the fields.
    """

    tangents: Sequence[FieldNetwork]
    opaque: Sequence[Tensor]

    @property
    def weights(self) -> int:
        return sum(tensor.numel() for tangent in self.tangents for tensor in tangent.weights())


def block_rows(block: BlockTensors, iterate: Trainable, columns: Columns) -> tuple[Tensor, Tensor]:
    """(N, expressions) residuals, and their (N, expressions, columns) derivatives."""
    sides = [_batch_rows(batch, iterate, columns) for batch in block.batches]
    values, rows = block.residuals([found for found, _ in sides]), sides[0][1]
    if len(sides) > 1:
        rows -= sides[1][1]
    if block.readings is not None:
        rows *= block.readings[:, 1:, None]
    if columns.opaque:
        at = columns.weights
        rows = torch.cat([rows[..., :at], _opaque_rows(block, iterate, columns.opaque), rows[..., at:]], 2)
    return values, rows


def _opaque_rows(block: BlockTensors, iterate: Trainable, tensors: Sequence[Tensor]) -> Tensor:
    """A backward pass for each row. Its cost is quadratic in the block's size, so such blocks are small."""
    with torch.enable_grad():
        values = block.values(iterate.state())
    count, found = values.numel(), [None] * len(tensors)
    if values.requires_grad:
        seeds = torch.eye(count, dtype=values.dtype, device=values.device).view(count, *values.shape)
        found = torch.autograd.grad(values, tensors, seeds, allow_unused=True, is_grads_batched=True)  # type: ignore[assignment]
    parts = [
        values.new_zeros(count, t.numel()) if g is None else g.reshape(count, -1)
        for t, g in zip(tensors, found, strict=True)
    ]
    return torch.cat(parts, 1).view(*values.shape, -1)


def _channels(
    points: Tensor, read: Read, pieces: Tensor | None, iterate: Trainable, columns: Columns
) -> tuple[Tensor, list[_Pull]]:
    """The iterate's (channels, N, fields), and the way back to the weights of each tangent network."""
    linearised = [tangent.linearised(points, read.plan, pieces) for tangent in columns.tangents]
    if columns.tangents and columns.tangents[0] is iterate.net:
        channels = linearised[0][0]
    else:
        channels = points.new_zeros(len(read.plan.channels), len(points), len(iterate.model.fields))
        for (field, channel), value in zip(
            read.slots, iterate.read(points, read.plan, read.slots, pieces), strict=True
        ):
            channels[channel, :, field] = value
    return channels.requires_grad_(), [pull for _, pull in linearised]


@torch.no_grad()
def _batch_rows(batch: Batch, iterate: Trainable, columns: Columns) -> tuple[Tensor, Tensor]:
    count, reads = len(batch.points), batch.lowered.reads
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
        totals = [held[output].expand(count).sum() for output in batch.lowered.formula.outputs]
    leaves = [physical, *terms, *(channels for channels, _ in passes)]
    width, slopes = columns.weights, iterate.slopes()
    rows = batch.points.new_zeros(count, len(totals), width + iterate.layout.size)
    for total, target in zip(totals, rows.unbind(1), strict=True):
        if not total.requires_grad:
            continue
        gradients = torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
        # An infinite slope, as of a root at 0, would spoil every step; the row's value still counts.
        by_unknown, *rest = (gradient.nan_to_num(0.0, 0.0, 0.0) for gradient in gradients)
        target[:, width:] = by_unknown * slopes
        for slope, gradient in zip(inner, rest, strict=False):
            target += (gradient[:, :, None] * slope).sum(1)
        for (_, pulls), gradient in zip(passes, rest[len(inner) :], strict=True):
            _add_blocks(target, [block for pull in pulls for block in pull(gradient)])
    return batch.stacked(held), rows


def _add_blocks(target: Tensor, blocks: Sequence[Tensor]) -> None:
    at = 0
    for block in blocks:
        target[:, at : at + block.shape[1]] += block
        at += block.shape[1]
