"""The few operations that a traced network consists of, each with its rule for a stack and that rule's adjoint."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from symbolic_pinn.networks.channels import ChannelPlan, Live, matching, product_rule
from symbolic_pinn.networks.series import Series, tanh, tanh_of_layer
from symbolic_pinn.networks.taylor import Composition, StackSum, linear_map, relabelled, take

Constant = Tensor | float | None  # what does not depend on the points, such as a weight


class Signature(NamedTuple):
    """A traced tensor's type, and how it depends on the coordinates."""

    shape: tuple[int, ...]
    axis: int  # the dimension that runs over the points
    dtype: torch.dtype
    coordinates: int  # a bit for each coordinate that it depends on
    degree: float = math.inf  # as a polynomial in them
    columns: tuple[int, ...] | None = None  # `coordinates` for each index of the last dimension, where they differ


class NodeCall(NamedTuple):
    """One node in one pass. `tracked` says which of its inputs need a gradient, and `trained` which constants."""

    plan: ChannelPlan
    live: Live
    inner: Sequence[Live]
    constants: Sequence[Any]
    tracked: Sequence[bool]
    trained: Sequence[bool]
    in_place: bool


class Gradients(Protocol):
    """Where an adjoint puts its results. Inputs and constants are named by their position in the node."""

    def sum_for(self, position: int, like: Tensor) -> StackSum:
        """A sum in the shape of the node's result, which may be larger than the input's."""

    def give(self, position: int, stack: Tensor) -> None:
        """Hands over a tensor, which may then be overwritten."""

    def of_factor(self, position: int, gradient: Tensor, stack: Tensor | None) -> None:
        """For a constant that multiplies a stack, or without one is added to the value."""

    def of_matrix(self, position: int, gradient: Tensor, stack: Tensor, equation: str | None) -> None:
        """For a constant that is contracted with a stack, by default as a linear layer's weight."""

    def of_points(self, position: int, gradients: Tensor) -> None:
        """For a constant of which each point's own gradient is at hand."""


class TracedNode:
    """`kink` names the operation, if its result is not smooth. As a base class this is the points themselves."""

    def __init__(
        self,
        signature: Signature,
        inputs: Sequence[TracedNode] = (),
        constants: Sequence[Constant] = (),
        kink: str = "",
    ) -> None:
        self.signature, self.inputs, self.constants, self.kink = signature, list(inputs), list(constants), kink
        self.shape, self.axis, self.dtype = signature[:3]

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        """The result's stack, and what the adjoint needs."""
        (points,) = step.constants
        slopes = points.new_tensor(step.plan.slopes(points.shape[1]))[list(step.live[1:]), None]
        return torch.cat([points[None], slopes.expand(-1, *points.shape)]), ()

    def adjoint(self, step: NodeCall, g: Tensor, saved: Sequence[Any], found: Gradients) -> None:
        """Passes on the gradient `g` at the result, and may overwrite it."""
        found.of_factor(0, g, None)


class Affine(TracedNode):
    """x @ weight.T + bias."""

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        (x,), (weight, bias) = stacks, step.constants
        y = linear_map(x, weight) if step.in_place else nn.functional.linear(x, weight)
        if bias is not None and step.in_place:
            y[0].add_(bias)
        elif bias is not None:
            y = torch.cat([y[:1] + bias, y[1:]])
        return y, [x if step.trained[0] else None]

    def adjoint(self, step: NodeCall, g: Tensor, saved: Sequence[Any], found: Gradients) -> None:
        if step.trained[0]:
            found.of_matrix(0, g, saved[0], None)
        if step.trained[1]:
            found.of_factor(1, g, None)
        if step.tracked[0]:
            weight = step.constants[0]
            found.give(0, g * weight[0] if len(weight) == 1 else linear_map(g, weight.T))


class Contraction(TracedNode):
    """einsum(equation, x, constant), where every index occurs in at least two of the three. Z counts channels."""

    def __init__(self, signature: Signature, x: TracedNode, constant: Tensor, equation: tuple[str, str, str]) -> None:
        super().__init__(signature, [x], [constant])
        self.equation = equation

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        result = torch.einsum("Z{},{}->Z{}".format(*self.equation), stacks[0], step.constants[0])
        return result, [stacks[0] if step.trained[0] else None]

    def adjoint(self, step: NodeCall, g: Tensor, saved: Sequence[Any], found: Gradients) -> None:
        x, constant, result = self.equation
        if step.trained[0]:
            found.of_matrix(0, g, saved[0], f"Z{result},Z{x}->{constant}")
        if step.tracked[0]:
            found.give(0, torch.einsum(f"Z{result},{constant}->Z{x}", g, step.constants[0]))


class Combination(TracedNode):
    """The sum of the inputs, each times its constant, plus the last constant."""

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        *factors, offset = step.constants
        total = StackSum(len(step.live), self.shape, stacks[0] if stacks else offset, step.in_place)
        for stack, inner, factor in zip(stacks, step.inner, factors, strict=True):
            for target, source in matching(step.live, inner):
                total.add(target, take(stack, source), *_multiplier(factor))
        if offset is not None:
            total.add(range(1), offset if isinstance(offset, Tensor) else stacks[0].new_full((), offset))
        return total.result(), [
            stack if trained else None for stack, trained in zip(stacks, step.trained[:-1], strict=True)
        ]

    def adjoint(self, step: NodeCall, g: Tensor, saved: Sequence[Any], found: Gradients) -> None:
        heir = None  # one input may have g itself
        if step.trained[-1]:
            found.of_factor(len(self.inputs), g, None)
        for position, (inner, factor) in enumerate(zip(step.inner, step.constants[:-1], strict=True)):
            mine = relabelled(g, step.live, inner)
            if step.trained[position]:
                found.of_factor(position, mine, saved[position])
            if step.tracked[position] and heir is None and not isinstance(factor, Tensor) and factor == 1:
                heir = (position, mine)
            elif step.tracked[position]:
                found.sum_for(position, g).add(range(len(inner)), mine, *_multiplier(factor))
        if heir is not None:
            found.give(*heir)


def _multiplier(factor: Tensor | float) -> tuple[Tensor | None, float]:
    return (factor, 1.0) if isinstance(factor, Tensor) else (None, factor)


class LeibnizProduct(TracedNode):
    """The product of two inputs, by Leibniz's rule."""

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        total = StackSum(len(step.live), self.shape, stacks[0], step.in_place)
        total.add_runs(product_rule(step.plan, step.live, *step.inner)[0], *stacks)
        return total.result(), [
            other if wanted else None for other, wanted in zip(stacks[::-1], step.tracked, strict=True)
        ]

    def adjoint(self, step: NodeCall, g: Tensor, saved: Sequence[Any], found: Gradients) -> None:
        for position, other in enumerate(saved):
            if other is not None:
                runs = product_rule(step.plan, step.live, step.inner[position], step.inner[1 - position])[1]
                found.sum_for(position, g).add_runs(runs, g, other)


class Elementwise(TracedNode):
    """f(z). Its differential is the product f'(z) dz, so the stack of f'(z) is all that the adjoint needs."""

    def __init__(self, signature: Signature, z: TracedNode, series: Series, name: str, kinked: bool = False) -> None:
        super().__init__(signature, [z], kink=name if kinked else "")
        self.series, self.name = series, name

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        composed = Composition(step.plan, stacks[0], step.inner[0], step.live, step.in_place)
        rule = tanh_of_layer if step.in_place and self.series is tanh else self.series
        series = rule(stacks[0][0], composed.order + step.tracked[0])
        return composed(series), [composed(series[1:]) if step.tracked[0] else None]

    def adjoint(self, step: NodeCall, g: Tensor, saved: Sequence[Any], found: Gradients) -> None:
        found.sum_for(0, g).add_runs(product_rule(step.plan, step.live, step.inner[0], step.live)[1], g, saved[0])


class Rearrangement(TracedNode):
    """A linear function of stacks with no weights, such as a slice or a sum. Boolean inputs are its masks."""

    def __init__(self, signature: Signature, inputs: Sequence[TracedNode], function: Callable[..., Tensor]) -> None:
        super().__init__(signature, inputs)
        self.function = function

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        masks = [None if stack.is_floating_point() else stack for stack in stacks]
        parts = zip(stacks, step.inner, masks, strict=True)
        return self.function(*(relabelled(s, have, step.live) if m is None else m for s, have, m in parts)), masks

    def adjoint(self, step: NodeCall, g: Tensor, saved: Sequence[Any], found: Gradients) -> None:
        """Autograd transposes the function, which it may do at any input."""
        stacks = [
            g.new_zeros((), dtype=node.dtype).expand(len(g), *node.shape).requires_grad_() if mask is None else mask
            for node, mask in zip(self.inputs, saved, strict=True)
        ]
        positions = [position for position, tracked in enumerate(step.tracked) if tracked]
        with torch.enable_grad():
            gradients = torch.autograd.grad(self.function(*stacks), [stacks[i] for i in positions], g)
        for position, gradient in zip(positions, gradients, strict=True):
            found.give(position, relabelled(gradient, step.live, step.inner[position]))


class Discrete(TracedNode):
    """A function of the inputs' values whose derivative is zero wherever it has one, such as a comparison."""

    def __init__(
        self, signature: Signature, inputs: Sequence[TracedNode], function: Callable[..., Tensor], kink: str
    ) -> None:
        super().__init__(signature, inputs, kink=kink)
        self.function = function

    def forward(self, step: NodeCall, stacks: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor | None]]:
        return self.function(*(stack[0] for stack in stacks)).detach()[None], ()
