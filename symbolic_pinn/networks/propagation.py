"""Derivative channels carried forward through a perceptron, and the adjoint of that pass.

Within the pass tensors are (width, channels, points), so that no matrix product needs a transposed copy.
The adjoint is written out because autograd would keep and revisit every intermediate product.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from symbolic_pinn.networks.activations import RULES
from symbolic_pinn.networks.channels import ChannelPlan, Factor, Products

_CACHED = 800_000  # numbers in one layer of a chunk of points: small enough to stay in a CPU's cache
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    activation: str | None


class Inputs(NamedTuple):
    """(N, features) values, and their other channels: (channels - 1, N, features), or 1 for N if all are alike."""

    values: Tensor
    derivatives: Tensor

    def split(self, count: int) -> list[Inputs]:
        alike = self.derivatives.shape[1] == 1
        derivatives = [self.derivatives] * count if alike else self.derivatives.tensor_split(count, 1)
        return [Inputs(*part) for part in zip(self.values.tensor_split(count), derivatives, strict=True)]


class Trace(NamedTuple):
    """What the adjoint needs of one layer's forward pass."""

    inputs: Tensor | Inputs
    channels: Tensor | None = None  # before the activation
    slopes: Sequence[Tensor] = ()  # the activation's derivatives
    sums: Sequence[Tensor] = ()  # one for each of ChannelPlan.terms


def _times(left: Tensor, right: Tensor) -> Tensor:
    """left @ right. In float32 oneDNN is up to twice as fast as the default BLAS, but it records no gradient."""
    direct = not (torch.compiler.is_compiling() or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    if direct and _ONEDNN and left.is_cpu and left.dtype == torch.float32 and min(*left.shape, right.shape[1]) >= 32:
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return left @ right


def _mapped(matrix: Tensor, h: Tensor) -> Tensor:
    if matrix.shape[1] == 1:
        return matrix[:, :, None] * h
    return _times(matrix, h.flatten(1)).unflatten(1, h.shape[1:])


def _affine(h: Tensor | Inputs, layer: Layer) -> tuple[Tensor, Tensor]:
    """The layer's value, and all its channels. An activation reads the value apart, so shared channels stay a point."""
    weight, bias, activation = layer
    if not isinstance(h, Inputs):
        z = _mapped(weight, h)
        if bias is not None:
            z[:, 0].add_(bias[:, None])
        return _at(z, 0), z
    value = (weight @ h.values.T if bias is None else torch.addmm(bias[:, None], weight, h.values.T))[:, None]
    derivatives = _mapped(weight, h.derivatives.permute(2, 0, 1))
    if activation is not None and derivatives.shape[2] == 1:
        return value, torch.cat([value[:, :, :1], derivatives], 1)
    return value, torch.cat([value, derivatives.expand(-1, -1, len(h.values))], 1)


def _at(z: Tensor, factor: Factor) -> Tensor:
    return z.narrow(1, factor, 1) if isinstance(factor, int) else z.narrow(1, factor.start, len(factor))


def _product(z: Tensor, factors: Sequence[Factor], start: Tensor | None = None) -> Tensor:
    result = _at(z, factors[0]) if start is None else start
    for factor in factors[1 if start is None else 0 :]:
        result = result * _at(z, factor)
    return result


def _sum(z: Tensor, products: Products) -> Tensor:
    """The sum of products, divided by its first coefficient."""
    total = None
    for weight, factors in products:
        ratio = weight / products[0][0]
        if total is not None and isinstance(factors[-1], int):
            total.addcmul_(_product(z, factors[:-1]), _at(z, factors[-1]), value=ratio)
        else:
            term = _product(z, factors) if isinstance(factors[-1], int) else _product(z, factors).sum(1, keepdim=True)
            total = term if total is None else total.add_(term, alpha=ratio)
    assert total is not None
    return total


def forward(layers: Sequence[Layer], inputs: Inputs, plan: ChannelPlan, tape: list[Trace] | None = None) -> Tensor:
    """The (channels, points, outputs) of the last layer. With a `tape`, `adjoints` can follow."""
    h: Tensor | Inputs = inputs
    for layer in layers:
        value, z = _affine(h, layer)
        trace, h = Trace(h), z
        if layer.activation is not None:
            slopes = RULES[layer.activation](value, plan.order + (tape is not None))
            sums = [_sum(z, products) for _, _, products in plan.terms]
            h = _activated(z, slopes, sums, plan)
            trace = Trace(trace.inputs, z, slopes, sums)
        if tape is not None:
            tape.append(trace)
    assert isinstance(h, Tensor)
    return h.permute(1, 2, 0)


def _activated(z: Tensor, slopes: Sequence[Tensor], sums: Sequence[Tensor], plan: ChannelPlan) -> Tensor:
    if not plan.order:
        return slopes[0]
    h = z * slopes[1]
    _at(h, 0).copy_(slopes[0])
    for (channel, order, products), total in zip(plan.terms, sums, strict=True):
        _at(h, channel).addcmul_(slopes[order], total, value=products[0][0])
    return h


def adjoints(
    layers: Sequence[Layer], tape: Sequence[Trace], gradient: Tensor, plan: ChannelPlan
) -> Iterator[tuple[int, Tensor]]:
    """From the last layer to the first: its index, and the gradient at the output of its linear map."""
    g = gradient.permute(2, 0, 1).clone(memory_format=torch.contiguous_format)
    for index in reversed(range(len(layers))):
        if layers[index].activation is not None:
            _through_activation(g, tape[index], plan)
        yield index, g
        if index:
            g = _mapped(layers[index].weight.T, g)


def _through_activation(g: Tensor, trace: Trace, plan: ChannelPlan) -> None:
    """Changes the gradient after an activation into that before it, in place."""
    z, slopes = trace.channels, trace.slopes
    if z is None or not plan.order:
        g.mul_(slopes[1])
        return
    at_value = _at(g, 1) * _at(z, 1)
    for channel in range(2, z.shape[1]):  # in place, since a product of all channels would leave the cache
        at_value.addcmul_(_at(g, channel), _at(z, channel))
    at_value.mul_(slopes[2])
    at_sums = []
    for (channel, order, products), total in zip(plan.terms, trace.sums, strict=True):
        at_value.addcmul_(_at(g, channel) * total, slopes[order + 1], value=products[0][0])
        at_sums.append(_at(g, channel) * slopes[order])
    _at(g.mul_(slopes[1]), 0).add_(at_value)
    for (_, _, products), at_sum in zip(plan.terms, at_sums, strict=True):
        for weight, factors in products:
            for factor in dict.fromkeys(factors):
                others = list(factors)
                others.remove(factor)
                partial = _product(z, others[:-1], at_sum)
                _at(g, factor).addcmul_(partial, _at(z, others[-1]), value=weight * factors.count(factor))


def _weight_gradient(h: Tensor | Inputs, g: Tensor) -> Tensor:
    if not isinstance(h, Inputs):
        return _times(g.flatten(1), h.flatten(1).T)
    rest = g[:, 1:].sum(2) if h.derivatives.shape[1] == 1 else g[:, 1:].flatten(1)
    return torch.addmm(g[:, 0] @ h.values, rest, h.derivatives.flatten(0, 1))


def point_gradients(
    layers: Sequence[Layer], tape: Sequence[Trace], gradient: Tensor, plan: ChannelPlan
) -> list[Tensor]:
    """Each point's own gradient: a (points, numbers) block for each weight and bias, in order."""
    blocks: list[Tensor] = []
    for index, adjoint in adjoints(layers, tape, gradient, plan):
        h, g = tape[index].inputs, adjoint.permute(2, 0, 1).contiguous()
        if not isinstance(h, Inputs):
            weight = torch.bmm(g, h.permute(2, 1, 0).contiguous())
        else:
            shared = h.derivatives.shape[1] == 1
            weight = g[:, :, 1:] @ (h.derivatives[:, 0] if shared else h.derivatives.transpose(0, 1))
            weight.addcmul_(g[:, :, :1], h.values[:, None, :])
        blocks[:0] = [weight.flatten(1)] if layers[index].bias is None else [weight.flatten(1), g[:, :, 0]]
    return blocks


@cache
def _keep_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block that it has seen freed.

    Without one large block, each step's tape goes back to the system, and fetching it again takes half of the step.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


class _Propagation(torch.autograd.Function):
    """`forward` as one autograd node, in chunks of points.

    `tensors` are the input values, then each layer's weight and bias. The layers say where each one belongs.
    """

    @staticmethod
    def forward(ctx: Any, plan: ChannelPlan, layers: Sequence[Layer], inputs: Inputs, *tensors: Any) -> Tensor:
        _keep_freed_memory()
        size = plan.chunk(max(len(layer.weight) for layer in layers), _CACHED * torch.get_num_threads())
        parts = inputs.split(max(1, -(-len(inputs.values) // size))) if inputs.values.is_cpu else [inputs]
        ctx.plan, ctx.layers, ctx.inputs, ctx.tapes = plan, layers, inputs, [[] for _ in parts]
        ctx.save_for_backward(*tensors)
        return torch.cat([forward(layers, part, plan, tape) for part, tape in zip(parts, ctx.tapes, strict=True)], 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        tensors, needed = ctx.saved_tensors, ctx.needs_input_grad[3:]
        tapes, ctx.tapes = ctx.tapes, None
        if tapes is None or torch.is_grad_enabled() or torch._C._functorch.is_legacy_batchedtensor(gradient):
            return None, None, None, *_by_autograd(ctx, gradient)
        sums = [torch.zeros_like(t) if need else None for t, need in zip(tensors[1:], needed[1:], strict=True)]
        firsts = []
        for part in reversed(gradient.tensor_split(len(tapes), 1)):
            tape = tapes.pop()
            for index, g in adjoints(ctx.layers, tape, part, ctx.plan):
                weight, bias = sums[2 * index : 2 * index + 2]
                if weight is not None:
                    weight.add_(_weight_gradient(tape[index].inputs, g))
                if bias is not None:
                    bias.add_(g[:, 0].sum(1))
            if needed[0]:
                firsts.append(g[:, 0].T @ ctx.layers[0].weight)
        return None, None, None, torch.cat(firsts[::-1]) if firsts else None, *sums


def _by_autograd(ctx: Any, gradient: Tensor) -> list[Tensor | None]:
    """For a second or a batched backward pass, or a gradient that will itself be differentiated."""
    needed, again = ctx.needs_input_grad[3:], torch.is_grad_enabled()
    with torch.enable_grad():
        # Aliases keep each use of a shared weight apart.
        tensors: list[Any] = [None if tensor is None else tensor.view_as(tensor) for tensor in ctx.saved_tensors]
        layers = [Layer(tensors[2 * i + 1], tensors[2 * i + 2], layer.activation) for i, layer in enumerate(ctx.layers)]
        output = forward(layers, Inputs(tensors[0], ctx.inputs.derivatives), ctx.plan)
        wanted = [tensor for tensor, need in zip(tensors, needed, strict=True) if need]
        found = iter(torch.autograd.grad(output, wanted, gradient, create_graph=again))
    return [next(found) if need else None for need in needed]


def propagate(layers: Sequence[Layer], inputs: Inputs, plan: ChannelPlan) -> Tensor:
    """`forward`, with the fastest gradient that the situation allows."""
    tensors = [inputs.values, *(tensor for layer in layers for tensor in (layer.weight, layer.bias))]
    plain = (
        torch.compiler.is_compiling()
        or not (torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors))
        or inputs.derivatives.requires_grad
        or torch.is_autocast_enabled(inputs.values.device.type)
        or torch._C._are_functorch_transforms_active()
    )
    return forward(layers, inputs, plan) if plain else _Propagation.apply(plan, layers, inputs, *tensors)
