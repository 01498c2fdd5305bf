"""A network's derivatives on fixed points, with each point's gradient by the weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from symbolic_pinn.lowering.lowered import idle_pins
from symbolic_pinn.networks.channels import VALUES, ChannelPlan, derivative_of, single
from symbolic_pinn.networks.derivatives import Derivatives, Slots, select
from symbolic_pinn.networks.field import pinned, trained_weights
from symbolic_pinn.networks.nodes import NodeCall
from symbolic_pinn.networks.precomputed import precomputed
from symbolic_pinn.networks.propagation import Propagation
from symbolic_pinn.networks.tracing import NoRule
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context

Pull = Callable[[Tensor], list[Tensor]]  # from a gradient at the channels to (N, numbers) blocks, one for each weight


class _Pass:
    """A traced pass, with its steps for values alone and for an adjoint."""

    def __init__(self, propagation: Propagation) -> None:
        self.propagation = propagation

    @cached_property
    def plain(self) -> list[NodeCall]:
        return self.propagation.steps(self.propagation.leaves)

    @cached_property
    def taped(self) -> list[NodeCall]:
        leaves = self.propagation.leaves
        return self.propagation.steps(leaves, [leaf.requires_grad for leaf in leaves])


class Passes:
    """Reads as `Derivatives` does. While `keeping`, a traced pass lasts as long as the tensor of its points."""

    def __init__(self, net: nn.Module, model: Context) -> None:
        self.net, self.model, self.weights = net, model, trained_weights(net)
        self.size = sum(weight.numel() for weight in self.weights)
        self.reader = Derivatives(net, [c.name for c in model.coordinates], [field.name for field in model.fields])
        self.keeping, self.traceable, self._kept = False, True, WeakIdKeyDictionary()

    def try_tracing(self, points: Tensor) -> None:
        try:
            self.reader.traced(points, VALUES, points.new_zeros(len(points), dtype=torch.long))
        except NoRule:
            self.traceable = False

    def _traced(self, points: Tensor, plan: ChannelPlan, pieces: Tensor | None) -> _Pass:
        if (kept := self._kept.get(points, {}).get(plan)) is not None:
            return kept
        found = _Pass(precomputed(self.reader.traced(points.detach(), plan, pieces, fuse=False)))
        if self.keeping and all(leaf.is_leaf for leaf in found.propagation.leaves):  # others would go stale
            self._kept.setdefault(points, {})[plan] = found
        return found

    def __call__(self, points: Tensor, plan: ChannelPlan, slots: Slots, pieces: Tensor | None = None) -> list[Tensor]:
        if torch.is_grad_enabled() or not self.traceable:
            return self.reader(points, plan, slots, pieces)
        traced = self._traced(points, plan, pieces)
        return select(traced.propagation.forward(traced.plain)[0], slots)

    def linearised(self, points: Tensor, plan: ChannelPlan, pieces: Tensor | None) -> tuple[Tensor, Pull]:
        """The (channels, N, fields) derivatives, and the way back to the weights."""
        traced = self._traced(points, plan, pieces)
        channels, tape = traced.propagation.forward(traced.taped)
        return channels, lambda gradient: traced.propagation.point_gradients(traced.taped, tape, gradient, self.weights)

    def jet_rows(self, points: Tensor, jet: Jet) -> Tensor:
        """The (N, weights) derivatives of one jet."""
        plan = ChannelPlan([channel := single(derivative_of(jet.orders))])
        channels, pull = self.linearised(pinned(points, idle_pins(self.model, jet.field)), plan, None)
        seed = torch.zeros_like(channels)
        seed[plan.index[channel], :, jet.field] = 1
        return torch.cat(pull(seed), 1)

    def jets(self, points: Tensor, jets: list[Jet]) -> Tensor:
        """(N, jets) values."""
        plan = ChannelPlan(channels := [single(derivative_of(jet.orders)) for jet in jets])
        slots = [(jet.field, plan.index[channel]) for jet, channel in zip(jets, channels, strict=True)]
        found = {}
        for pins in dict.fromkeys(idle_pins(self.model, jet.field) for jet in jets):
            found[pins] = self(pinned(points, pins), plan, slots)
        return torch.stack([found[idle_pins(self.model, jet.field)][i] for i, jet in enumerate(jets)], 1)
