"""Derivatives carried forward through a traced network, and the adjoint of that pass.

The whole pass is one autograd node with a written adjoint, because autograd would keep and revisit every product.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from symbolic_pinn.networks.channels import ChannelPlan
from symbolic_pinn.networks.nodes import Discrete, NodeCall, TracedNode
from symbolic_pinn.networks.taylor import StackSum, relabelled, weight_gradient

Tape = list[Sequence[Tensor | None]]  # what each node keeps for its adjoint


def in_order(output: TracedNode) -> list[TracedNode]:
    """The nodes that the output depends on, each after its inputs."""
    done: dict[TracedNode, None] = {}
    waiting = [output]
    while waiting:
        if missing := [node for node in waiting[-1].inputs if node not in done]:
            waiting += missing
        else:
            done[waiting.pop()] = None
    return list(done)


class Propagation:
    """A traced network and a plan. `leaves` are the tensors that it reads: the points, weights and buffers."""

    def __init__(self, output: TracedNode, plan: ChannelPlan) -> None:
        self.nodes, self.plan = in_order(output), plan
        tensors = {id(c): c for node in self.nodes for c in node.constants if isinstance(c, Tensor)}
        self.leaves, self._slots = list(tensors.values()), {key: slot for slot, key in enumerate(tensors)}
        self.live = {node: plan.live(node.signature.coordinates, node.signature.degree) for node in self.nodes}
        self._last_use = {source: node for node in self.nodes for source in node.inputs}

    def slot(self, node: TracedNode, position: int) -> int:
        """The index among the leaves of one of the node's constants."""
        return self._slots[id(node.constants[position])]

    def steps(self, leaves: Sequence[Tensor], wanted: Sequence[bool] = (), in_place: bool = True) -> list[NodeCall]:
        """The pass with these values of the leaves, and an adjoint for the `wanted` ones."""
        steps, tracked = [], set[TracedNode]()
        for node in self.nodes:
            slots = [self._slots[id(c)] if isinstance(c, Tensor) else None for c in node.constants]
            constants = [c if slot is None else leaves[slot] for c, slot in zip(node.constants, slots, strict=True)]
            trained = [bool(wanted) and slot is not None and wanted[slot] for slot in slots]
            inputs = [source in tracked and not isinstance(node, Discrete) for source in node.inputs]
            if any(trained) or any(inputs):
                tracked.add(node)
            inner = [self.live[source] for source in node.inputs]
            steps.append(NodeCall(self.plan, self.live[node], inner, constants, inputs, trained, in_place))
        return steps

    def forward(self, steps: Sequence[NodeCall]) -> tuple[Tensor, Tape]:
        """The output's stack, with every channel of the plan."""
        stack, tape = self.stack(steps)
        return relabelled(stack, steps[-1].live, self.plan.every), tape

    def stack(self, steps: Sequence[NodeCall]) -> tuple[Tensor, Tape]:
        """The output's stack, with its live channels."""
        stacks: dict[TracedNode, Tensor] = {}
        tape: Tape = []
        for node, step in zip(self.nodes, steps, strict=True):
            stacks[node], saved = node.forward(step, [stacks[source] for source in node.inputs])
            tape.append(saved)
            for source in node.inputs:
                if self._last_use[source] is node:
                    stacks.pop(source, None)
        return stacks[node], tape

    def backward(
        self, steps: Sequence[NodeCall], tape: Tape, gradient: Tensor, by_point: bool = False
    ) -> list[Tensor | None]:
        """The gradient at each leaf. With `by_point` it has a first dimension for each point's own share."""
        found = (_PointGradients if by_point else _Gradients)(self)
        start = relabelled(gradient, self.plan.every, steps[-1].live).clone(memory_format=torch.contiguous_format)
        found.sums[self.nodes[-1]] = StackSum.starting_from(start)
        for node, step, saved in zip(self.nodes[::-1], steps[::-1], tape[::-1], strict=True):
            if node in found.sums and (any(step.tracked) or any(step.trained)):
                found.node = node
                node.adjoint(step, found.sums.pop(node).result(), saved, found)
                found.reduce_broadcasts()
        return found.leaves

    def point_gradients(
        self, steps: Sequence[NodeCall], tape: Tape, gradient: Tensor, weights: Sequence[Tensor]
    ) -> list[Tensor]:
        """Each point's own gradient: a (points, numbers) block for each of the weights."""
        found = zip(self.leaves, self.backward(steps, tape, gradient, by_point=True), strict=True)
        reached, count = [(leaf, rows) for leaf, rows in found if rows is not None], gradient.shape[-2]
        blocks = {id(leaf): rows for leaf, rows in reached}
        if made := [(leaf, rows) for leaf, rows in reached if not leaf.is_leaf]:  # as by weight normalisation
            outputs, seeds = zip(*made, strict=True)
            pulled = torch.autograd.grad(outputs, weights, seeds, True, allow_unused=True, is_grads_batched=True)
            blocks |= {
                id(w): rows + blocks.get(id(w), 0) for w, rows in zip(weights, pulled, strict=True) if rows is not None
            }
        return [blocks[id(w)].reshape(count, -1) if id(w) in blocks else w.new_zeros(count, w.numel()) for w in weights]

    def __call__(self) -> Tensor:
        """The (channels, *shape) output, with the fastest gradient that the situation allows."""
        if is_transformed(self.leaves):
            return self.forward(self.steps(self.leaves, in_place=False))[0]
        if torch.is_grad_enabled() and any(leaf.requires_grad for leaf in self.leaves):
            return _Fused.apply(self, *self.leaves)
        return self.forward(self.steps(self.leaves))[0]


class _Gradients:
    """The gradients at the nodes that the adjoint has yet to visit, and at the leaves."""

    node: TracedNode

    def __init__(self, propagation: Propagation) -> None:
        self.propagation = propagation
        self.sums: dict[TracedNode, StackSum] = {}
        self.leaves: list[Tensor | None] = [None] * len(propagation.leaves)
        self._broadcast: list[tuple[int, StackSum]] = []

    def sum_for(self, position: int, like: Tensor) -> StackSum:
        source = self.node.inputs[position]
        if source.shape == self.node.shape and source in self.sums:
            return self.sums[source]
        total = StackSum(len(self.propagation.live[source]), self.node.shape, like, True)
        if source.shape == self.node.shape:
            self.sums[source] = total
        else:
            self._broadcast.append((position, total))
        return total

    def reduce_broadcasts(self) -> None:
        while self._broadcast:
            position, total = self._broadcast.pop()
            self.give(position, total.result())

    def give(self, position: int, stack: Tensor) -> None:
        source = self.node.inputs[position]
        stack = stack.sum_to_size(len(stack), *source.shape)
        if source in self.sums:
            self.sums[source].add(range(len(stack)), stack)
        else:
            self.sums[source] = StackSum.starting_from(stack.contiguous())

    def _add(self, position: int, gradient: Tensor) -> None:
        slot = self.propagation.slot(self.node, position)
        self.leaves[slot] = gradient if (before := self.leaves[slot]) is None else before + gradient

    def _shape(self, position: int) -> torch.Size:
        return self.propagation.leaves[self.propagation.slot(self.node, position)].shape

    def of_factor(self, position: int, gradient: Tensor, stack: Tensor | None) -> None:
        terms = gradient[0] if stack is None else gradient * stack
        self._add(position, terms.sum_to_size(self._shape(position)).clone())

    def of_matrix(self, position: int, gradient: Tensor, stack: Tensor, equation: str | None) -> None:
        self._add(position, torch.einsum(equation, gradient, stack) if equation else weight_gradient(gradient, stack))

    def of_points(self, position: int, gradients: Tensor) -> None:
        self._add(position, gradients.sum(0))


class _PointGradients(_Gradients):
    """The points do not interact, so leaving out the sum over them gives each one's gradient."""

    def of_points(self, position: int, gradients: Tensor) -> None:
        self._add(position, gradients)

    def of_factor(self, position: int, gradient: Tensor, stack: Tensor | None) -> None:
        shape, axis = self._shape(position), self.node.axis
        terms = (gradient[0] if stack is None else (gradient * stack).sum(0)).unsqueeze(0).transpose(0, axis + 1)
        padded = (len(terms), *[1] * (terms.dim() - 1 - len(shape)), *shape)
        self._add(position, terms.sum_to_size(padded).reshape(len(terms), *shape).clone())

    def of_matrix(self, position: int, gradient: Tensor, stack: Tensor, equation: str | None) -> None:
        axis = self.node.axis + 1
        if equation:
            self._add(position, torch.einsum(equation.replace("->", f"->{equation[axis]}"), gradient, stack))
        else:
            left, right = (part.movedim(axis, 0).flatten(1, -2) for part in (gradient, stack))
            self._add(position, left.mT @ right if left.shape[1] > 1 else left.mT * right)


class _Fused(torch.autograd.Function):
    """The tape goes through `save_for_backward`, so that checkpointing and `retain_graph` treat it as usual."""

    @staticmethod
    def forward(ctx: Any, propagation: Propagation, *leaves: Tensor) -> Tensor:
        output, tape = propagation.forward(propagation.steps(leaves, ctx.needs_input_grad[1:]))
        ctx.propagation, ctx.lengths = propagation, [len(saved) for saved in tape]
        ctx.save_for_backward(*leaves, *(tensor for saved in tape for tensor in saved))
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        propagation, wanted, saved = ctx.propagation, ctx.needs_input_grad[1:], iter(ctx.saved_tensors)
        leaves = [next(saved) for _ in wanted]
        if torch.is_grad_enabled() or not _has_storage(gradient):
            return None, *_by_autograd(propagation, leaves, wanted, gradient)
        tape: Tape = [[next(saved) for _ in range(length)] for length in ctx.lengths]
        return None, *propagation.backward(propagation.steps(leaves, wanted), tape, gradient)


def _by_autograd(
    propagation: Propagation, leaves: Sequence[Tensor], wanted: Sequence[bool], gradient: Tensor
) -> list[Tensor | None]:
    """For a batch of gradients, or a gradient that will itself be differentiated."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        leaves = [leaf.view_as(leaf) for leaf in leaves]  # aliases keep a weight apart from one made of it
        output, _ = propagation.forward(propagation.steps(leaves, in_place=False))
        if not output.requires_grad:
            return [None] * len(leaves)
        chosen = [leaf for leaf, want in zip(leaves, wanted, strict=True) if want]
        found = iter(torch.autograd.grad(output, chosen, gradient, create_graph=again, allow_unused=True))
    return [next(found) if want else None for want in wanted]


def _has_storage(tensor: Tensor) -> bool:
    """False for a batch of gradients under vmap."""
    try:
        tensor.data_ptr()
    except RuntimeError:
        return False
    return True


class _Probe(torch.autograd.Function):
    """Torch refuses a Function without `setup_context` under torch.func, which is the public way to tell."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def is_transformed(tensors: Sequence[Tensor] = ()) -> bool:
    """Whether a transform of torch.func is active, or one of the tensors carries a forward-mode tangent."""
    try:
        _Probe.apply()
    except RuntimeError:
        return True
    return any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)
