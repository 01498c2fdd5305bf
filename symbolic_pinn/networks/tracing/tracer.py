"""A tensor with no data, which records what is done to it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from symbolic_pinn.networks.channels import VALUES
from symbolic_pinn.networks.nodes import Discrete, Signature, TracedNode
from symbolic_pinn.networks.propagation import Propagation, in_order
from symbolic_pinn.networks.tracing import composites, pointwise, products, structure
from symbolic_pinn.networks.tracing.builders import NoRule, cast, chosen, lifted
from symbolic_pinn.networks.tracing.names import name_of

_RULES = {**pointwise.RULES, **structure.RULES, **products.RULES}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_REFLECTED = {"rpow": "pow", "rmatmul": "matmul"}
_OF_SHAPE = {"size", "dim", "ndim", "ndimension", "numel", "len", "is_contiguous"}
_OF_TYPE = {"dtype", "layout", "is_floating_point", "is_complex", "element_size", "is_sparse", "is_nested"}
_OF_TYPE |= {"device", "is_cuda", "is_cpu", "is_mps", "is_meta", "get_device"}
_OF_TYPE |= {"new_zeros", "new_ones", "new_full", "new_empty", "new_tensor"}
_CASTS = {"to", "type", "type_as", "float", "double", "half", "bool", "long", "int", "cpu", "cuda"}
_SHARING = {"contiguous", "positive", "real", "detach", "data"}
_DETACHED = "detach"
_ALIKE = {"zeros_like", "ones_like", "full_like", "empty_like"}


class _Recording:
    """`failure` outlives the exception, which the network's own code may catch."""

    def __init__(self, points: Tensor) -> None:
        self.device, self.open, self.failure = points.device, True, ""


class Tracer(Tensor):
    """Stands for a node. Tracers that would share memory share `version`, which a change in place advances."""

    node: TracedNode
    recording: _Recording
    version: list[int]
    seen: int
    shape = property(lambda self: torch.Size(self.node.shape))  # type: ignore[assignment]

    @staticmethod
    def of(node: TracedNode, recording: _Recording, version: list[int] | None = None) -> Tracer:
        tracer = torch.empty(node.shape, dtype=node.dtype, device="meta").as_subclass(Tracer)
        tracer.node, tracer.recording, tracer.version = node, recording, version or [0]
        tracer.seen = tracer.version[0]
        return tracer

    def primitive(self, name: str, *arguments: Any) -> Tracer:
        """Applies a rule directly, for a composite that torch's own name would lead back to."""
        return Tracer.of(_RULES[name](_node_of(self), *arguments), self.recording)

    def peak(self, dim: int) -> Tracer:
        """The largest entries as constants, to be subtracted where the result does not depend on them."""
        node = _node_of(self)
        signature = structure.summed(node, dim, True).signature._replace(degree=0)
        return Tracer.of(Discrete(signature, [node], lambda value: value.amax(dim, True), ""), self.recording)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        first = next(_tracers([*args, *kwargs.values()]))
        name, in_place = name_of(function)
        if not first.recording.open and name not in _OF_SHAPE | _OF_TYPE:  # kept, as by a hook that stores features
            return function(*_mapped(args, _value_of), **_mapped(kwargs, _value_of))
        try:
            return _answered(name, function, first, args, kwargs, in_place)
        except Exception as error:
            cause = str(error) if isinstance(error, NoRule) else "has no rule for these arguments"
            first.recording.failure = f"`{name}` {cause}"
            raise NoRule(cause) from error


def _tracers(values: Iterable[Any]) -> Iterator[Tracer]:
    for value in values:
        if isinstance(value, Tracer):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tracers(value)


def _mapped(value: Any, function: Callable[[Tracer], Any]) -> Any:
    if isinstance(value, Tracer):
        return function(value)
    if isinstance(value, Tensor) and value.is_meta:
        raise NoRule("gets a tensor that was made of the points outside of torch's functions")
    if isinstance(value, dict):
        return {key: _mapped(entry, function) for key, entry in value.items()}
    return type(value)([_mapped(entry, function) for entry in value]) if type(value) in (list, tuple) else value


def _node_of(tracer: Tracer) -> TracedNode:
    if tracer.seen != tracer.version[0]:
        raise NoRule("reads a tensor that was changed in place through a view")
    return tracer.node


def _value_of(tracer: Tracer) -> Tensor:
    return Propagation(tracer.node, VALUES)()[0]


def _of_same_type(tracer: Tracer) -> Tensor:
    return torch.empty(0, dtype=tracer.node.dtype, device=tracer.recording.device)


def _answered(name: str, function: Any, first: Tracer, args: Sequence[Any], kwargs: Any, in_place: bool) -> Any:
    """What the call returns. Questions about a tracer's type go to a real tensor of that type."""
    node, recording = first.node, first.recording
    if name in _OF_SHAPE:
        return function(torch.empty(node.shape, device="meta"), *args[1:], **kwargs)
    if name == "requires_grad":
        return first if in_place else True
    if name in _OF_TYPE or name in _CASTS or name in _ALIKE:
        if name == "new_tensor" and next(_tracers(args[1:]), None) is not None:
            raise NoRule("copies without a gradient")
        found = function(*_mapped(args, _of_same_type), **_mapped(kwargs, _of_same_type))
        if name in _OF_TYPE or args[0] is not first or not isinstance(found, Tensor):
            return found
        if found.device != recording.device:
            raise NoRule("moves to another device")
        if name in _ALIKE:
            filled = function(found.new_empty(()), *args[1:], **kwargs)
            return Tracer.of(lifted(filled.expand(node.shape), node.axis), recording)
        return Tracer.of(cast(_node_of(first), found.dtype), recording, first.version)
    if not torch.is_grad_enabled():
        raise NoRule("is called without gradients, as in a custom autograd function")
    if torch.is_autocast_enabled(recording.device.type):
        raise NoRule("is called under autocast")
    kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items() if value is not None}
    args = [kwargs.pop("input"), *args] if "input" in kwargs else args
    in_place |= kwargs.pop("inplace", False)
    if in_place and not isinstance(args[0], Tracer):
        raise NoRule("writes into a tensor that was not made of the points")
    if function is Tensor.where or name in _REFLECTED:
        name, args = _REFLECTED.get(name, name), [args[1], args[0], *args[2:]]
    result = _applied(name, first, args, kwargs)
    if not in_place:
        return result
    if result.shape != first.shape:
        raise NoRule("changes a shape in place")
    first.version[0] += 1
    first.node, first.seen = cast(result.node, node.dtype), first.version[0]
    return first


def _applied(name: str, first: Tracer, args: Sequence[Any], kwargs: Any) -> Any:
    if name in composites.RULES:
        return composites.RULES[name](*args, **kwargs)
    if name in ("clone", "contiguous", "positive", "real"):
        found = _node_of(first)
    elif name in ("detach", "data"):
        found = Discrete(first.node.signature._replace(degree=0), [_node_of(first)], torch.detach, _DETACHED)
    elif name == "where":
        found = chosen(first.recording.device, *_mapped(args, _node_of), **_mapped(kwargs, _node_of))
    elif name in _RULES:
        found = _RULES[name](*_mapped(args, _node_of), **_mapped(kwargs, _node_of))
    else:
        raise NoRule("has no rule")
    version = first.version if name in structure.VIEWS or name in _SHARING else None
    if isinstance(found, TracedNode):
        return Tracer.of(found, first.recording, version)
    return tuple(Tracer.of(node, first.recording, version) for node in found)


def uncompiled() -> contextlib.AbstractContextManager[Any]:
    """Runs a `torch.compile`d network as it is written. Its compiled form has no second derivatives."""
    compiler_in_use = (
        "torch._dynamo" in sys.modules and not torch.compiler.is_compiling()
    )  # importing it takes a second
    return torch.compiler.set_stance("force_eager") if compiler_in_use else contextlib.nullcontext()


def trace(function: Callable[[Tensor], Tensor], points: Tensor) -> TracedNode:
    """The node of function(points), for (N, coordinates) points. Raises NoRule, with the reason, if there is none."""
    columns = tuple(1 << axis for axis in range(points.shape[1]))
    start = TracedNode(Signature(tuple(points.shape), 0, points.dtype, sum(columns), 1, columns), [], [points])
    recording = _Recording(points)
    try:
        with torch.enable_grad(), uncompiled():
            output = function(Tracer.of(start, recording))
    except Exception as error:  # an error of the network's own will come again when it is called with real points
        raise NoRule(recording.failure or f"its code raised {type(error).__name__} on a tensor without data") from error
    finally:
        recording.open = False
    if recording.failure or not isinstance(output, Tracer) or output.seen != output.version[0]:
        raise NoRule(recording.failure or "its output is not made of its input by torch's functions")
    if any(node.kink == _DETACHED for node in in_order(output.node)):
        raise NoRule("`detach` cuts a part of it off from its input")
    return output.node
