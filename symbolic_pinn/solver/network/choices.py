"""From the problem and the user's settings to a device, a deep network and the numbers of points."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from symbolic_pinn.errors import UsageError
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.lowering.lowered import idle_pins
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.networks.field import FieldNetwork, Normalization, perceptron, plain_layers, trained_weights
from symbolic_pinn.solver.network.ansatz import Ansatz, AnsatzNetwork, covers, given_value, usual_degree
from symbolic_pinn.solver.network.sampling import Counts
from symbolic_pinn.solver.network.sums import GivenSums

_GROWTH = 1.35  # of the widths from one rung to the next
_ON_SUMS = 14  # the first width of a network on given sums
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


def deep_network(
    frame: Normalization,
    pieces: Subdomains,
    ansatz: Ansatz,
    hidden: Sequence[int],
    seed: int,
    activation: str = "tanh",
    first: float = 1.0,
) -> AnsatzNetwork:
    """A float64 network. `first` sets how sharply its first layer varies."""
    if not isinstance(hidden, Sequence) or not all(isinstance(width, int) and width > 0 for width in hidden):
        raise UsageError(f"the hidden layers are {hidden!r}", fix="list their widths, such as [32, 32, 32]")
    model, fields = pieces.model, len(frame.scale)
    body = perceptron([ansatz.width(frame), *hidden, fields * pieces.count], activation, seed, first)
    pins = [idle_pins(model, field) for field in range(fields)]
    return AnsatzNetwork(body, frame, pins, pieces if pieces.count > 1 else None, ansatz, model)


def default_network(
    frame: Normalization,
    pieces: Subdomains,
    ansatz: Ansatz,
    rung: int,
    seed: int,
    first: float,
    given: GivenSums | None,
) -> AnsatzNetwork:
    """Each rung has nearly twice the weights of the one before.

    In many dimensions the first layer is a few linear sums of the inputs, as in Kolmogorov's superposition. They start
    as the `given` ones and some random ones.
    """
    growth, axes = _GROWTH**rung, len(frame.centre)
    depth, outputs = 4 if 1 < axes <= 3 else 3, len(frame.scale) * pieces.count
    width = round(growth * min(9 + 2 * outputs + 2 * max(axes - 2, 0), 22))
    if not ansatz.degree:
        return deep_network(frame, pieces, ansatz, [width] * depth, seed, first=first * (2.0 if axes <= 3 else 0.7))
    sums = round(_GROWTH ** (2 * rung) * max(1.4, 300 / ansatz.width(frame)))
    known = given.at_degree(frame, ansatz.degree) if given else np.zeros((0, ansatz.width(frame)))
    hidden = [sums + max(len(known) - 1, 0), *[round(12 * growth)] * 2]
    return _from_sums(deep_network(frame, pieces, ansatz, hidden, seed), known, trained=True)


def network_on_sums(frame: Normalization, pieces: Subdomains, sums: GivenSums, rung: int, seed: int) -> AnsatzNetwork:
    """Its first layer gives the sums, and is not trained."""
    hidden = [len(sums.weight), *[round(_ON_SUMS * _GROWTH**rung)] * 2]
    return _from_sums(deep_network(frame, pieces, Ansatz(degree=sums.degree), hidden, seed), sums.weight, trained=False)


@torch.no_grad()
def _from_sums(net: AnsatzNetwork, known: np.ndarray, trained: bool) -> AnsatzNetwork:
    """With a linear first layer, whose first rows are `known`."""
    assert isinstance(net.body, nn.Sequential)
    del net.body[1]
    weight, bias = net.body[0].requires_grad_(trained).parameters()
    weight[: len(known)], bias[: len(known)] = torch.from_numpy(known), 0.0
    return net


def is_on_sums(net: nn.Module) -> bool:
    return isinstance(net, AnsatzNetwork) and net.ansatz.degree > 0 and not next(net.parameters()).requires_grad


def spare_network(frame: Normalization, pieces: Subdomains, own: nn.Module, usable: bool, seed: int) -> AnsatzNetwork:
    """Features that the iterate lacks, for judging it. Unless its `own` are `usable`, they must do the whole job."""
    ansatz = own.ansatz if isinstance(own, AnsatzNetwork) else Ansatz()
    ansatz = replace(ansatz, degree=min(ansatz.degree, usual_degree(len(frame.centre))))
    width = min(14 + 4 * len(frame.scale) * pieces.count, 30) + (0 if usable else 14)
    first = max(2, min(width, 400 // ansatz.width(frame)))
    return deep_network(frame, pieces, ansatz, [first, width], seed, first=1.0 if ansatz.degree else 3.0)


def chosen_network(given: Any, frame: Normalization, pieces: Subdomains, ansatz: Ansatz, seed: int) -> nn.Module:
    """The user's choice. A module is copied, and a plain one is wrapped so that it can be saved."""
    if isinstance(given, nn.Module):
        net = copy.deepcopy(given).eval()
        if not trained_weights(net):
            raise UsageError("the network has no weights to train", fix=_FORMS)
        if not (layers := plain_layers(net)):
            return net
        model = pieces.model
        if (sizes := (layers[0].weight.shape[1], len(layers[-1].weight))) != (len(frame.centre), len(frame.scale)):
            coordinates, fields = (", ".join(each.name for each in part) for part in (model.coordinates, model.fields))
            raise UsageError(
                f"the network maps {sizes[0]} inputs to {sizes[1]} outputs, but the problem maps "
                f"({coordinates}) to ({fields})",
                fix="resize its first and last layers",
            )
        pins = [idle_pins(model, field) for field in range(len(model.fields))]
        return FieldNetwork(net, Normalization.neutral(len(frame.centre), len(pins)), pins)
    if isinstance(given, Mapping) and len(given.keys() - {"activation"}) == 1 and given.keys() & {"hidden", "sizes"}:
        hidden = given.get("hidden", given.get("sizes"))
        return deep_network(frame, pieces, ansatz, hidden, seed, given.get("activation", "tanh"))
    if isinstance(given, Sequence) and not isinstance(given, str) and given:
        named = len(given) == 2 and isinstance(given[1], str)
        return deep_network(frame, pieces, ansatz, given[0] if named else given, seed, given[1] if named else "tanh")
    raise UsageError(f"network is {given!r}", fix=_FORMS)


def is_shallow(net: nn.Module) -> bool:
    """Whether it is one frozen layer of sines."""
    layers = plain_layers(net.body) if isinstance(net, FieldNetwork) else None
    return layers is not None and [x.activation for x in layers] == ["sin", None] and not layers[0].weight.requires_grad


def half_waves(net: nn.Module) -> np.ndarray | float:
    """The most half-waves along each axis that a network is sure to hold. A deep one may lack any."""
    if not is_shallow(net):
        return 0.0
    return 2 / math.pi * on_host(next(net.parameters())).max(axis=0, initial=0.0) + 0.5


def repeats(net: FieldNetwork, axis: int) -> bool:
    """Whether the network is periodic along an axis that is: by its inputs, or by the wavenumbers of its sines."""
    return axis in net.frame.periodic or is_shallow(net)


def met_by(net: nn.Module, constraint: Constraint) -> np.ndarray:
    """Which of a constraint's expressions the network meets by construction."""
    model, faces = constraint.model, net.ansatz.faces if isinstance(net, AnsatzNetwork) else ()
    if constraint.kind == "periodic":
        return np.array([isinstance(net, FieldNetwork) and repeats(net, constraint.axis)])
    if not faces or constraint.kind not in ("boundary", "initial"):
        return np.array([False])
    ends = [(axis, end) for axis, c in enumerate(model.coordinates) if not c.periodic for end in (c.low, c.high)]
    own = [face for face in ends if covers(model, constraint.place, face)]
    values = [given_value(expr) for expr in constraint.sides[0]]
    return np.array([bool(own and v and all((v[0], *face) in faces for face in own)) for v in values])


def extends(new: AnsatzNetwork, old: nn.Module) -> bool:
    """Whether `new` is `old` with wider layers. A resumed solve may hold a network of another make."""
    if not (isinstance(old, AnsatzNetwork) and (old.frame, old.ansatz) == (new.frame, new.ansatz)):
        return False
    if [type(module) for module in old.body.children()] != [type(module) for module in new.body.children()]:
        return False
    pairs = zip(old.parameters(), new.parameters(), strict=True)
    gains = [b - a for x, y in pairs for a, b in zip(x.shape, y.shape, strict=True)]
    return min(gains) >= 0 and max(gains) > 0


@torch.no_grad()
def widened(old: nn.Module, new: AnsatzNetwork) -> AnsatzNetwork:
    """`new`, changed to equal `old`: its further units are live, but nothing listens to them yet."""
    for small, large in zip(old.parameters(), new.parameters(), strict=True):
        large[: len(small)] = 0
        large[tuple(slice(length) for length in small.shape)] = small.to(large)
    return new


def point_counts(interior: int, places: int, axes: int) -> Counts:
    """In many dimensions nearly all of the domain is near its boundary, so the conditions get as many points."""
    boundary = interior // max(1, places // 2) if axes >= 5 else interior // 3 if axes > 2 else 6 * interior**0.5
    return Counts(interior, max(32, int(boundary)))
