"""Rewriting a traced network so that fewer operations touch whole stacks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

from torch import Tensor

from symbolic_pinn.networks.nodes import Affine, Combination, LeibnizProduct, TracedNode
from symbolic_pinn.networks.propagation import in_order
from symbolic_pinn.networks.tracing.builders import combined, multiplied


def fused(output: TracedNode) -> TracedNode:
    """An equal node. New constants are made of the old ones by autograd, so the weights keep their gradients."""
    difference = cache(lambda a, b: combined(a, b, -1.0))
    for rewrite in (lambda node, alone: _gate(node, alone, difference), _merged):
        nodes, replaced = in_order(output), dict[TracedNode, TracedNode]()
        uses = Counter(source for node in nodes for source in node.inputs)
        for node in nodes:
            alone = [uses[source] == 1 for source in node.inputs]
            node.inputs = [replaced[source] for source in node.inputs]
            replaced[node] = rewrite(node, alone) if isinstance(node, Combination) else node
        output = replaced[output]
    return output


def _has(node: TracedNode, *constants: float | None) -> bool:
    plain = isinstance(node, Combination) and not any(isinstance(c, Tensor) for c in node.constants)
    return plain and node.constants == list(constants)


def _gate(
    node: TracedNode, alone: list[bool], difference: Callable[[TracedNode, TracedNode], TracedNode]
) -> TracedNode:
    """z u + (1 - z) v as v + z (u - v), which has one product. Gated networks use one u and v in every layer."""
    if _has(node, 1, 1, None) and all(alone) and all(isinstance(term, LeibnizProduct) for term in node.inputs):
        for one, other in (node.inputs, node.inputs[::-1]):
            for z, u in (one.inputs, one.inputs[::-1]):
                for rest, v in (other.inputs, other.inputs[::-1]):
                    if _has(rest, -1, 1) and rest.inputs[0] is z:
                        return combined(v, multiplied(z, difference(u, v)))
    return node


def _times(a: Any, b: Any) -> Any:
    return b if not isinstance(a, Tensor) and a == 1 else a if not isinstance(b, Tensor) and b == 1 else a * b


def _by_feature(constant: Any) -> bool:
    return not isinstance(constant, Tensor) or constant.shape[:-1].numel() == 1


def _merged(node: TracedNode, alone: list[bool]) -> TracedNode:
    """Nested sums as one sum, and a scaled or shifted linear layer as a linear layer."""
    *factors, offset = node.constants
    terms = []
    for source, factor, single in zip(node.inputs, factors, alone, strict=True):
        # An inner offset stays where it is: (x - centre)/radius keeps digits that x/radius - centre/radius loses.
        if single and isinstance(source, Combination) and source.constants[-1] is None:
            terms += [(x, _times(factor, c)) for x, c in zip(source.inputs, source.constants[:-1], strict=True)]
        else:
            terms.append((source, factor))
    if alone == [True] and isinstance(layer := node.inputs[0], Affine) and layer.shape == node.shape:
        (weight, bias), factor = layer.constants, factors[0]
        if _by_feature(factor) and _by_feature(offset) and (bias is not None or not isinstance(offset, float)):
            factor, offset = (c.reshape(-1) if isinstance(c, Tensor) else c for c in (factor, offset))
            bias = offset if bias is None else _times(factor, bias) if offset is None else _times(factor, bias) + offset
            weight = _times(factor[:, None] if isinstance(factor, Tensor) else factor, weight)
            return Affine(node.signature, layer.inputs, [weight, bias])
    return Combination(node.signature, [x for x, _ in terms], [*(c for _, c in terms), offset])
