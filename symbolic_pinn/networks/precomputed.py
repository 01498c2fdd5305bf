"""A traced network that is run many times on the same points: what does not depend on its weights is computed once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from symbolic_pinn.networks.channels import ChannelPlan, single
from symbolic_pinn.networks.nodes import Affine, Gradients, NodeCall, Signature, TracedNode
from symbolic_pinn.networks.propagation import Propagation, in_order

_MANY_CHANNELS = 10  # from here on, a first layer is cheaper axis by axis


class Known(TracedNode):
    """A stack that is already computed."""

    def __init__(self, signature: Signature, stack: Tensor) -> None:
        super().__init__(signature)
        self.stack = stack

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        return self.stack, ()


class AxisLayer(TracedNode):
    """A linear layer on (N, features) functions of one coordinate each, with equally many for each coordinate.

    Such a feature has one derivative of each order, not a row for each channel, which in d dimensions saves a factor d.
    """

    def __init__(self, layer: TracedNode, plan: ChannelPlan, groups: dict[int, list[int]]) -> None:
        super().__init__(layer.signature, [], layer.constants)
        like, axes = layer.constants[0], list(groups)
        assert isinstance(like, Tensor)
        self.columns = torch.tensor(list(groups.values()), device=like.device)
        self.table = _along_own_axes(layer.inputs[0], plan.order)[:, :, self.columns].transpose(1, 2).contiguous()
        live = plan.live(layer.signature.coordinates, layer.signature.degree)
        pure = [
            (row, len(derivative) * len(axes) + position, weight)
            for row, channel in enumerate(live)
            for derivative, weight in plan.channels[channel]
            if len(set(derivative)) <= 1
            for position in ([axes.index(derivative[0])] if derivative else range(len(axes)))
        ]
        self.rows, self.sources = (torch.tensor([entry[i] for entry in pure], device=like.device) for i in (0, 1))
        self.factors = like.new_tensor([entry[2] for entry in pure])[:, None, None]

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        weight, bias = step.constants
        along = (self.table @ weight.T[self.columns]).flatten(0, 1)  # (orders * axes, N, outputs)
        y = along.new_zeros(len(step.live), *self.shape).index_add_(0, self.rows, along[self.sources] * self.factors)
        if bias is not None:
            y[0].add_(bias)
        return y, ()

    def adjoint(self, step: NodeCall, g: Tensor, saved: Sequence[Any], found: Gradients) -> None:
        if step.trained[1]:
            found.of_factor(1, g, None)
        along = g.new_zeros(self.table.shape[:2].numel(), *self.shape)
        along = along.index_add_(0, self.sources, g[self.rows] * self.factors).unflatten(0, self.table.shape[:2])
        grouped = sum(a[..., None] * t[:, :, None] for a, t in zip(along, self.table, strict=True))
        assert isinstance(grouped, Tensor)
        found.of_points(0, grouped.permute(1, 2, 0, 3).flatten(2)[..., self.columns.flatten().argsort()])


def _along_own_axes(features: TracedNode, order: int) -> Tensor:
    """(order + 1, N, features) derivatives along the diagonal, which for such features are along their own axes."""
    copies: dict[TracedNode, TracedNode] = {}
    for node in in_order(features):
        signature = node.signature._replace(coordinates=int(node.signature.coordinates > 0))
        if type(node) is TracedNode:
            points = node.constants[0]
            assert isinstance(points, Tensor)
            copies[node] = Known(signature, torch.stack([points, torch.ones_like(points)]))
        else:
            copies[node] = copy = object.__new__(type(node))
            vars(copy).update(vars(node), signature=signature, inputs=[copies[source] for source in node.inputs])
    return Propagation(copies[features], ChannelPlan([single((0,) * order)]))()


def _by_axis(features: TracedNode) -> dict[int, list[int]]:
    """The columns that belong to each coordinate, if each belongs to one and all coordinates have equally many."""
    groups = defaultdict(list)
    for column, mask in enumerate(features.signature.columns or ()):
        groups[mask.bit_length() - 1 if mask.bit_count() == 1 else -1].append(column)
    regular = len(features.shape) == 2 and -1 not in groups and len(set(map(len, groups.values()))) == 1
    return groups if regular else {}


@torch.no_grad()
def precomputed(propagation: Propagation) -> Propagation:
    """The same pass, for an adjoint by point or no adjoint. Its nodes are taken over."""
    plan, moving, known = propagation.plan, set[TracedNode](), dict[TracedNode, TracedNode]()
    output, wanted = propagation.nodes[-1], list[TracedNode]()
    replaced: dict[TracedNode, TracedNode] = {}
    for node in propagation.nodes:
        trained = any(isinstance(c, Tensor) and c.requires_grad for c in node.constants)
        first = isinstance(node, Affine) and node.inputs[0] not in moving and len(plan.channels) >= _MANY_CHANNELS
        if first and (groups := _by_axis(node.inputs[0])):
            replaced[node] = AxisLayer(node, plan, groups)
        node.inputs = [replaced.get(source, source) for source in node.inputs]
        if trained or not moving.isdisjoint(node.inputs):
            moving.add(own := replaced.get(node, node))
            wanted += [source for source in own.inputs if source not in moving]
    for source in dict.fromkeys(wanted):
        part = Propagation(source, plan)
        known[source] = Known(source.signature, part.stack(part.steps(part.leaves))[0])
    for node in moving:
        node.inputs = [known.get(source, source) for source in node.inputs]
    return Propagation(replaced.get(output, output), plan)
