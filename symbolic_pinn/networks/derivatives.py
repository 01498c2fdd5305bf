"""Any network's derivatives: carried through its own `forward` where that can be traced, else by autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks import inspection
from symbolic_pinn.networks.automatic import Nested, NestedBatch, SoundLayerNorm, by_transforms, combination, tracked
from symbolic_pinn.networks.calling import argument_axes, as_fields, check_width, unwrapped
from symbolic_pinn.networks.channels import Channel, ChannelPlan, Derivative
from symbolic_pinn.networks.field import Piecewise
from symbolic_pinn.networks.inspection import Irregularities
from symbolic_pinn.networks.propagation import Propagation, is_transformed
from symbolic_pinn.networks.smoothness import kinked, refuse_jumps
from symbolic_pinn.networks.tracing import ACROSS_POINTS, NoRule, fused, trace, uncompiled

T = TypeVar("T")
_UNLIKELY_SIZE = 37  # points in a trial trace
Slots = Sequence[tuple[int, int]]  # (field, index of a channel)


def eagerly(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that torch.compile must not trace. A decorator would import the compiler for everyone."""
    return (torch.compiler.disable(function) if torch.compiler.is_compiling() else function)(*arguments)


def first_weight(net: Any) -> Tensor | None:
    """A tensor that shows the network's dtype and device, if it has one."""
    owner = getattr(net, "__self__", net)
    for tensor in owner.parameters() if isinstance(owner, nn.Module) else ():
        if tensor.is_floating_point():
            return tensor
    return None


class Derivatives:
    """Reads derivatives of a network. Results are (N,), or (B, N) for a network that returns (B, N, fields)."""

    def __init__(self, net: Any, coordinates: Sequence[str], fields: Sequence[str]) -> None:
        if not callable(net) or isinstance(net, type):
            raise UsageError(f"the network is a {type(net).__name__}", fix="pass a torch module or a function")
        self.net, self.coordinates, self.fields = net, coordinates, fields
        self.weight, self._axes = first_weight(net), argument_axes(net, coordinates)
        inspection.refuse_random_or_mixing(net)
        check_width(unwrapped(net), coordinates, fields)

    def __call__(self, points: Tensor, plan: ChannelPlan, slots: Slots, pieces: Tensor | None = None) -> list[Tensor]:
        """The values of each slot, in the dtype of the points. `pieces` names each point's subdomain."""
        given = points if self.weight is None else points.to(self.weight)
        if not plan.order:
            found = select(self._values(given, pieces)[None], slots)
        elif torch.compiler.is_compiling() and self._compiles(plan):
            found = self._by_transforms(given, plan, slots, pieces)
        else:
            found = eagerly(self._checked, given, plan, slots, pieces)
        return [value.to(points) for value in found]

    def _compiles(self, plan: ChannelPlan) -> bool:
        """Only a module can be looked into while `torch.compile` traces, since a closure does not exist yet."""
        from symbolic_pinn.networks.compiling import at_compile_time

        names = tuple(self.coordinates), tuple(self.fields)
        return not isinstance(self.net, nn.Module) or at_compile_time(_is_sound, self.net, *names, plan.wanted)

    def _checked(self, points: Tensor, plan: ChannelPlan, slots: Slots, pieces: Tensor | None) -> list[Tensor]:
        found, suspects = self._differentiated(points, plan, slots, pieces)
        self._refuse_jumps(points, plan, suspects)
        return found

    def explain(self, points: Tensor, plan: ChannelPlan) -> str:
        """How the plan's derivatives are taken at such points and, if by autograd, why."""
        if not plan.order:
            return "The network is simply called, since no derivative is needed."
        try:
            self.traced(points if self.weight is None else points.to(self.weight), plan)
        except NoRule as reason:
            return f"Derivatives are taken by nested autograd, because {reason}."
        return (
            f"Derivatives up to order {plan.order} are carried through the network's forward pass (Taylor mode), "
            f"in {len(plan.channels)} channels."
        )

    def traced(self, points: Tensor, plan: ChannelPlan, pieces: Tensor | None = None, fuse: bool = True) -> Propagation:
        """The pass that gives (channels, ..., N, fields). Raises NoRule if the network cannot be traced."""
        if isinstance(self.net, nn.parallel.DistributedDataParallel) and (
            self.net.find_unused_parameters or self.net.static_graph
        ):
            raise NoRule("DistributedDataParallel looks for unused parameters in autograd's graph")
        if pieces is None and isinstance(unwrapped(self.net), Piecewise):
            pieces = unwrapped(self.net).pieces_of(points)
        output = trace(partial(self._values, pieces=pieces), points)
        if output.axis != len(output.shape) - 2 or not output.dtype.is_floating_point:
            raise NoRule("its output does not have a row of real numbers for each point")
        return Propagation(fused(output) if fuse else output, plan)

    def _values(self, points: Tensor, pieces: Tensor | None = None) -> Tensor:
        if pieces is not None and isinstance(unwrapped(self.net), Piecewise):
            output = self.net(points, pieces)
        elif self._axes is None:
            output = self.net(points)
        else:
            output = self.net(*(points[:, axis : axis + 1] for axis in self._axes))
        return as_fields(output, points.shape[0], self.fields)

    def _differentiated(
        self, points: Tensor, plan: ChannelPlan, slots: Slots, pieces: Tensor | None
    ) -> tuple[list[Tensor], Irregularities]:
        try:
            propagation = self.traced(points, plan, pieces)
        except NoRule as reason:
            mixing = ACROSS_POINTS in str(reason)
        else:
            return select(propagation(), slots), inspection.traced_suspects(propagation.nodes, pieces is not None)
        with uncompiled(), SoundLayerNorm():
            if not is_transformed():
                return self._by_autograd(points, plan, slots, pieces)
            if mixing:  # a transform allows no experiment
                raise inspection.mixes_points()
            return self._by_transforms(points, plan, slots, pieces), Irregularities()

    def _by_transforms(self, points: Tensor, plan: ChannelPlan, slots: Slots, pieces: Tensor | None) -> list[Tensor]:
        def read(field: int, derivative: Derivative) -> Tensor:
            return by_transforms(lambda p: self._values(p, pieces)[..., field], points, derivative)

        return [combination(plan.channels[channel], partial(read, field)) for field, channel in slots]

    def _by_autograd(
        self, points: Tensor, plan: ChannelPlan, slots: Slots, pieces: Tensor | None
    ) -> tuple[list[Tensor], Irregularities]:
        if torch.is_inference_mode_enabled():
            raise UsageError(
                "this network's derivatives need autograd", fix="use torch.no_grad(), not inference_mode()"
            )
        recording = torch.is_grad_enabled()
        with torch.enable_grad():
            points = tracked(points)
            output = self._values(points, pieces)
            suspects = inspection.recorded_suspects(output, [points], pieces is not None)
            inspection.refuse_dependence_on_others(partial(self._bare()._apart, pieces=pieces), points, output)
            nested = {
                field: Nested(output[:, field], [points])
                if output.dim() == 2
                else NestedBatch(output[..., field], points)
                for field in dict.fromkeys(field for field, _ in slots)
            }
            found = [combination(plan.channels[channel], nested[field].__getitem__) for field, channel in slots]
            if suspects.custom and plan.order > 1:
                inspection.refuse_once_differentiable(
                    Nested(output.square().movedim(-2, 0).flatten(1).sum(1), [points])[(0,)], suspects.custom
                )
        return found if recording else [value.detach() for value in found], suspects

    def _apart(self, points: Tensor, pieces: Tensor | None) -> Tensor:
        """Values for an experiment. The network may differentiate within its own `forward`."""
        with torch.enable_grad():
            return self._values(tracked(points), pieces).detach()

    def _bare(self) -> Derivatives:
        """Without a wrapper that would tell other processes of each call."""
        return self if unwrapped(self.net) is self.net else Derivatives(self.net.module, self.coordinates, self.fields)

    def _refuse_jumps(self, points: Tensor, plan: ChannelPlan, suspects: Irregularities) -> None:
        if suspects.due(plan):
            try:
                tested = not is_transformed() and refuse_jumps(
                    self._bare()._every_channel, points, plan, suspects, list(self.coordinates)
                )
            except RuntimeError:  # the network holds a tensor with a row for each of these points, and takes no others
                tested = False
            if suspects.certain and plan.order > 1 and not tested:
                raise kinked(plan, suspects)
        suspects.passed(plan)

    def _every_channel(self, points: Tensor, plan: ChannelPlan) -> Tensor:
        slots = [(field, channel) for channel in plan.every for field in range(len(self.fields))]
        found = torch.stack(self._differentiated(points, plan, slots, None)[0])
        return found.unflatten(0, (len(plan.every), -1)).movedim(1, -1)


def _is_sound(net: nn.Module, coordinates: Sequence[str], fields: Sequence[str], wanted: Sequence[Channel]) -> bool:
    """Whether nested torch.func needs no further check. If not, the eager route runs outside the compiled graph."""
    reader, plan = Derivatives(net, coordinates, fields), ChannelPlan(wanted)
    points = torch.zeros(_UNLIKELY_SIZE, len(coordinates))
    points = points if reader.weight is None else points.to(reader.weight)
    try:
        nodes = reader.traced(points, plan, torch.zeros(len(points), dtype=torch.long, device=points.device)).nodes
    except NoRule as reason:
        return not any(cause in str(reason) for cause in (ACROSS_POINTS, "without gradients", "`grad`", "`detach`"))
    if (suspects := inspection.traced_suspects(nodes, True)).certain and plan.order > 1:
        raise kinked(plan, suspects)
    return True


def select(channels: Tensor, slots: Slots) -> list[Tensor]:
    """Columns of (channels, ..., fields). One unbind has a cheaper gradient than an index for each."""
    columns = channels.movedim(-1, 1).flatten(0, 1).unbind()
    return [columns[channel * channels.shape[-1] + field] for field, channel in slots]
