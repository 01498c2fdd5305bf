"""From the user's settings to a device, a network and the numbers of points."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.lowering.lowered import idle_pins
from symbolic_pinn.lowering.network import build
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.networks.derivatives import Derivatives
from symbolic_pinn.networks.field import FieldNetwork, Normalization, plain_layers

_MANY_AXES = 5  # from here on a network has an additive part, and a first layer sized by the dimension
_DEGREE = 8
_FORMS = 'pass a torch module, hidden widths such as [20, 20, 20], or {"hidden": [20, 20, 20], "activation": "tanh"}'


def device_of(given: Any) -> torch.device:
    try:
        device = torch.device("cpu" if given is None else given)
    except (RuntimeError, TypeError) as error:
        raise UsageError(f"there is no device {given!r}", fix='choose "cpu" or "cuda"') from error
    if device.type not in ("cpu", "cuda"):
        raise UsageError(
            f"the solver needs float64, which it does not use on {device.type}", fix='choose "cpu" or "cuda"'
        )
    if device.type == "cuda":
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if (device.index or 0) >= count:
            raise UsageError(
                f"the device is {device}, but torch finds {count} GPUs",
                fix='choose "cpu", or install a CUDA build of torch',
            )
        if device.index is None and "LOCAL_RANK" in os.environ:
            return torch.device("cuda", int(os.environ["LOCAL_RANK"]) % count)
    return device


def default_network(
    frame: Normalization, pieces: Subdomains, rung: int, device: torch.device, seed: int, sharp: bool
) -> FieldNetwork:
    """Each rung has about twice the weights of the one before. A GPU starts two rungs up."""
    axes, growth = len(frame.centre), 1.4 ** (rung + 2 * (device.type == "cuda"))
    width = round(growth * min(13 + 3 * len(frame.scale) * pieces.count, 28))
    if axes < _MANY_AXES:
        return build(frame, pieces, [width] * 3, seed=seed, first=4.0 if sharp else 2.0 if frame.periodic else 1.0)
    return build(frame, pieces, [min(width + 4, round(growth * (4 + 400 / axes))), width], seed=seed, degree=_DEGREE)


def spare_network(frame: Normalization, pieces: Subdomains, own: nn.Module | None, seed: int) -> FieldNetwork:
    """Features that the iterate lacks, for judging it. Without the iterate's `own` they must do the whole job."""
    axes = len(frame.centre)
    width = min(16 + 4 * len(frame.scale) * pieces.count, 32) + (8 if own is None else 0)
    if axes < _MANY_AXES:
        return build(frame, pieces, [width, width], seed=seed, first=3.0)
    additive = isinstance(own, FieldNetwork) and own.additive is not None
    return build(frame, pieces, [min(width, 4 + 200 // axes), width], seed=seed, degree=0 if additive else _DEGREE)


def chosen_network(given: Any, frame: Normalization, pieces: Subdomains, seed: int) -> nn.Module:
    """The user's choice. A module is copied, and a plain one is wrapped so that it gives its own Jacobian."""
    if isinstance(given, nn.Module):
        net = copy.deepcopy(given).eval()
        if isinstance(net, FieldNetwork):
            net.locate = pieces if net.locate else None
        elif plain_layers(net):
            model = pieces.model
            Derivatives(net, [c.name for c in model.coordinates], [f.name for f in model.fields])  # checks its widths
            pins = [idle_pins(model, field) for field in range(len(model.fields))]
            return FieldNetwork(net, Normalization.neutral(len(frame.centre), len(pins)), pins)
        if not any(parameter.requires_grad for parameter in net.parameters()):
            raise UsageError("the network has no weights to train", fix=_FORMS)
        return net
    if isinstance(given, Mapping) and len(given.keys() - {"activation"}) == 1 and given.keys() & {"hidden", "sizes"}:
        return build(frame, pieces, given.get("hidden", given.get("sizes")), given.get("activation", "tanh"), seed)
    if isinstance(given, Sequence) and not isinstance(given, str) and given:
        named = len(given) == 2 and isinstance(given[1], str)
        return build(frame, pieces, given[0] if named else given, given[1] if named else "tanh", seed)
    raise UsageError(f"network is {given!r}", fix=_FORMS)


def extends(new: FieldNetwork, old: nn.Module) -> bool:
    """Whether `new` is `old` with wider layers. A resumed solve may hold a network of another make."""
    if not (isinstance(old, FieldNetwork) and old.frame == new.frame):
        return False
    if [type(module) for module in old.body.children()] != [type(module) for module in new.body.children()]:
        return False
    gains = [
        b - a
        for x, y in zip(old.parameters(), new.parameters(), strict=True)
        for a, b in zip(x.shape, y.shape, strict=True)
    ]
    return min(gains) >= 0 and max(gains) > 0


@torch.no_grad()
def widened(old: FieldNetwork, new: FieldNetwork) -> FieldNetwork:
    """`new`, changed to equal `old`: its further units are live, but nothing listens to them yet."""
    for small, large in zip(old.weights(), new.weights(), strict=True):
        large[: len(small)] = 0
        large[tuple(slice(length) for length in small.shape)] = small.to(large)
    return new


def point_counts(weights: int, equations: int, places: int, axes: int, given: int | None) -> tuple[int, int]:
    """Points for the equations and for each condition's place: a few rows for each weight.

    In many dimensions nearly all of the domain is near its boundary, so the conditions get as many as the equations.
    """
    interior = given or max(
        256, (1 if axes == 1 else 2) * weights // min(equations, 2) if axes < _MANY_AXES else weights
    )
    return interior, max(
        32, interior // (6 if axes < 3 else 3) if axes < _MANY_AXES else interior // max(1, places // 2)
    )
