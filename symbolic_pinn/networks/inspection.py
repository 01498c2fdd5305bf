"""Refusing networks whose residual would be wrong without any error."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction
from torch.utils.weak import WeakIdKeyDictionary

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.nodes import Affine, Combination, Contraction, Discrete, Rearrangement, TracedNode

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout)
# The names of autograd's nodes for what is not smooth. Those of _PIECEWISE are also how pieces are joined on purpose.
_KINKED: tuple[str, ...] = (
    "Relu",
    "LeakyRelu",
    "Prelu",
    "Rrelu",
    "Hard",
    "Threshold",
    "Clamp",
    "Abs",
    "Max",
    "Min",
    "Amax",
    "Amin",
)
_KINKED += ("Elu", "Celu", "Softshrink", "Fmax", "Fmin", "Sort", "GridSampler", "CudnnGridSampler")
_PIECEWISE = ("Where", "Sign", "Floor", "Ceil", "Round", "MaskedFill")
_CORNERS = ("ReLU", "leaky ReLU", "abs", "clamp")  # linear on either side, so a linear layer cannot smooth them
_NEARBY = 0.01  # of the extent of the points
_VISITS = WeakIdKeyDictionary()  # for a network's first weight: how often it has been used, in each form


class Irregularities(NamedTuple):
    """What in a network may not be smooth. `certain` says that a kink reaches the output through a linear layer."""

    kinks: tuple[str, ...] = ()
    certain: bool = False
    custom: str = ""  # an autograd.Function, whose backward may not be differentiable
    weight: Tensor | None = None
    form: tuple[Any, ...] = ()

    def due(self, plan: Hashable) -> bool:
        """Whether to test them now. Training moves the kinks, so a network is tested on uses 1, 2, 4, 8 and so on."""
        if not (self.kinks or self.custom) or self.weight is None:
            return bool(self.kinks or self.custom)
        visits = _VISITS.setdefault(self.weight, Counter())[plan, self.form]
        return not visits & (visits + 1)

    def passed(self, plan: Hashable) -> None:
        if (self.kinks or self.custom) and self.weight is not None:
            _VISITS.setdefault(self.weight, Counter())[plan, self.form] += 1


def mixes_points(how: str = "") -> UsageError:
    return UsageError(
        f"the network {how or 'mixes its points'}, so each point's derivatives would depend on the other points",
        fix="scale the inputs by fixed numbers, use LayerNorm for batch normalisation, or call net.eval()",
    )


def is_random() -> UsageError:
    return UsageError(
        "the network has dropout in training mode or is otherwise random, so it is another function at each point",
        fix="remove the dropout, or call net.eval()",
    )


def refuse_random_or_mixing(net: Any) -> None:
    """The modules that are known to do so."""
    owner = getattr(net, "__self__", net)
    for module in owner.modules() if isinstance(owner, nn.Module) else ():
        if isinstance(module, _BATCH_NORMS) and (module.training or module.running_mean is None):
            raise mixes_points("normalises over the batch")
        if isinstance(module, _DROPOUTS) and module.training and module.p > 0:
            raise is_random()


@torch.no_grad()
def refuse_dependence_on_others(function: Callable[[Tensor], Tensor], points: Tensor, output: Tensor) -> None:
    """A test by experiment: each half of the points must keep its output when the other half moves."""
    points, output, half = points.detach(), output.detach(), len(points) // 2

    def rounding(values: Tensor) -> Tensor:
        return 1000 * torch.finfo(output.dtype).eps * values.nan_to_num(0, 0, 0).abs().amax(-2, keepdim=True)

    allowed = rounding(output)
    for kept in (slice(half), slice(half, None)) if half else ():
        moved = points[kept][:1].repeat(len(points), 1)
        moved[kept] = points[kept]
        if not ((change := (function(moved) - output)[..., kept, :].abs()) > allowed).any():
            continue
        # A field that vanishes at all these points, as on a wall, still has the rounding errors of its size nearby.
        allowed = allowed.maximum(rounding(function(points + _NEARBY * (points.amax(0) - points.amin(0)).max())))
        if (change > allowed).any():
            raise is_random() if ((function(points) - output).abs() > allowed).any() else mixes_points()


def traced_suspects(nodes: Sequence[TracedNode], in_pieces: bool) -> Irregularities:
    """A switch at a fixed place is the user's own piecewise definition. `in_pieces` allows a kink there too."""
    if not any(node.kink for node in nodes):
        return Irregularities()
    learned, bare, kinks, certain, weight = set[TracedNode](), set[TracedNode](), [], False, None
    for node in nodes:
        trained = [
            c for c in node.constants if isinstance(c, Tensor) and c.requires_grad and type(node) is not TracedNode
        ]
        weight = next((c for c in [weight, *trained] if c is not None and c.is_leaf), None)
        if trained or isinstance(node, Affine | Contraction) or not learned.isdisjoint(node.inputs):
            learned.add(node)
        switch = isinstance(node, Discrete) and node.kink not in ("maximum", "minimum")
        if node.kink and node.signature.coordinates and (node in learned or not (switch or in_pieces)):
            kinks.append(node.kink)
        follows = not bare.isdisjoint(node.inputs)
        certain |= follows and isinstance(node, Affine)
        corner = node.kink.startswith(_CORNERS) and node in learned and node.signature.degree > 0
        if (corner and node.signature.coordinates == nodes[-1].signature.coordinates) or (
            follows and isinstance(node, Combination | Rearrangement)
        ):
            bare.add(node)
    form = tuple(getattr(node, "name", type(node)) for node in nodes)
    return Irregularities(tuple(dict.fromkeys(kinks)), certain, "", weight, form)


def recorded_suspects(output: Tensor, inputs: Sequence[Tensor], in_pieces: bool = False) -> Irregularities:
    """The same from autograd's graph. An output that does not come from the inputs is refused."""
    starts = {tensor.grad_fn for tensor in inputs}
    reaches: dict[Any, bool] = {None: False}  # whether a node depends on the inputs
    learned: dict[Any, bool] = {None: False}
    stack: list[Any] = [output.grad_fn]
    names, kinks, custom, weight = [], [], "", None
    while stack:
        node = stack[-1]
        children = [] if node in reaches or node in starts else [child for child, _ in node.next_functions]
        waiting = [child for child in children if child not in reaches]
        stack += waiting
        if not waiting and stack.pop() not in reaches:
            reaches[node] = node in starts or any(reaches[child] for child in children)
            learned[node] = hasattr(node, "variable") or any(learned[child] for child in children)
            weight = getattr(node, "variable", None) if weight is None else weight
            names.append(name := node.name().partition("Backward")[0])
            if reaches[node] and name.startswith(
                _KINKED + _PIECEWISE if learned[node] else () if in_pieces else _KINKED
            ):
                kinks.append(name.replace("Relu", "ReLU"))
            if reaches[node] and isinstance(node, BackwardCFunction) and not getattr(node, "trusted", False):
                custom = name
    varies = output.movedim(-2, 0) if output.dim() > 2 else output
    if not reaches[output.grad_fn] and bool((varies != varies[:1]).any()):
        raise UsageError(
            "the network's output is cut off from its input, so every derivative would be zero",
            fix="compute it with torch operations, without detach(), no_grad() or NumPy",
        )
    return Irregularities(tuple(dict.fromkeys(kinks)), False, custom, weight, tuple(names))


def refuse_once_differentiable(gradient: Tensor, name: str) -> None:
    """Torch leaves a node that raises in such a gradient's graph, but a partial derivative never visits it."""
    seen, stack = set[Any](), [gradient.grad_fn]
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            if node.name().endswith("::Error"):
                raise not_twice_differentiable(name)
            seen.add(node)
            stack += [child for child, _ in node.next_functions]


def not_twice_differentiable(name: str) -> UsageError:
    return UsageError(
        f"the derivatives of the autograd function {name} are wrong, or it cannot be differentiated more than once",
        fix="write it with plain torch operations, or make its backward a differentiable function of its inputs",
    )


def refuse_wrong_derivatives(output: Tensor, inputs: Sequence[Tensor], order: int) -> None:
    """For a derivative that is taken by autograd alone: it refuses a cut graph, and any ReLU under a second order."""
    if any("ReLU" in kink for kink in recorded_suspects(output, inputs).kinks) and order > 1:
        raise UsageError(
            f"the equation has a derivative of order {order}, but the network has a ReLU, whose slope jumps",
            fix="use a smooth activation, such as nn.Tanh() or nn.SiLU()",
        )
