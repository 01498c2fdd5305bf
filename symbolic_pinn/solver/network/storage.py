"""Trained networks as named arrays and JSON data. A saved file holds no code."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import nn

from symbolic_pinn.errors import StorageError, UsageError
from symbolic_pinn.lowering.functions import in_double, trainable
from symbolic_pinn.lowering.lowered import idle_pins
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.networks.activations import MODULES
from symbolic_pinn.networks.field import FieldNetwork, Normalization, plain_layers
from symbolic_pinn.solver.network.ansatz import Ansatz, AnsatzNetwork
from symbolic_pinn.solver.network.windows import WindowedNetwork
from symbolic_pinn.symbolic.model import UserFunction

Arrays = dict[str, np.ndarray]


def stored(nets: Sequence[nn.Module], functions: Mapping[str, nn.Module]) -> Arrays:
    arrays: Arrays = {}
    described = [_described(net, f"net{index}", arrays) for index, net in enumerate(nets)]
    for name, module in functions.items():
        arrays |= {f"function.{name}.{key}": value.numpy().copy() for key, value in module.state_dict().items()}
    return arrays | {"networks": np.frombuffer(json.dumps(described).encode(), np.uint8)}


def restored(arrays: Mapping[str, np.ndarray], pieces: Subdomains) -> tuple[list[nn.Module], dict[str, nn.Module]]:
    """The networks, and the trained copies of the user's modules."""
    described = json.loads(arrays["networks"].tobytes())
    nets = [_network(entry, f"net{index}", arrays, pieces) for index, entry in enumerate(described)]
    entries = [f for f in pieces.model.functions if isinstance(f, UserFunction) and trainable(f)]
    return nets, {entry.name: _loaded(entry, arrays) for entry in entries}


def _described(net: nn.Module, prefix: str, arrays: Arrays) -> dict[str, Any]:
    """Adds the network's weights to `arrays`, and returns the rest of it."""
    if type(net) is WindowedNetwork:
        windows = [_described(each, f"{prefix}.window{i}", arrays) for i, each in enumerate(net.nets)]
        return {"windows": windows, "edges": net.edges, "axis": net.axis}
    layers = plain_layers(net.body) if type(net) in (FieldNetwork, AnsatzNetwork) else None  # type: ignore[arg-type]
    if layers is None or not isinstance(net, FieldNetwork):
        raise _holds_code(net)
    tensors = {f"{name}{i}": getattr(layer, name) for i, layer in enumerate(layers) for name in ("weight", "bias")}
    tensors = {name: tensor for name, tensor in (tensors | {"additive": net.additive}).items() if tensor is not None}
    arrays |= {f"{prefix}.{name}": tensor.detach().numpy() for name, tensor in tensors.items()}
    entry = {"frame": asdict(net.frame), "split": net.locate is not None, "layers": [x.activation for x in layers]}
    entry["frozen"] = [name for name, tensor in tensors.items() if not tensor.requires_grad]
    trial = torch.linspace(-1, 1, 3 * layers[0].weight.shape[1], dtype=torch.float64, device="cpu").view(3, -1)
    if not torch.allclose(_body(entry, prefix, arrays)(trial), net.body(trial)):  # as a hook would cause
        raise _holds_code(net.body)
    return entry | ({"ansatz": asdict(net.ansatz)} if isinstance(net, AnsatzNetwork) else {})


def _holds_code(net: nn.Module) -> StorageError:
    return StorageError(
        f"a saved solution holds no code, so it cannot hold your own {type(net).__name__} network",
        fix="use a plain nn.Sequential, or save solution.module().state_dict() yourself",
    )


def _parameter(entry: Mapping[str, Any], prefix: str, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    array = arrays.get(f"{prefix}.{name}")
    return None if array is None else nn.Parameter(torch.from_numpy(array.copy()), name not in entry.get("frozen", ()))


def _body(entry: Mapping[str, Any], prefix: str, arrays: Mapping[str, np.ndarray]) -> nn.Sequential:
    body = nn.Sequential()
    for index, activation in enumerate(entry["layers"]):
        outputs, inputs = arrays[f"{prefix}.weight{index}"].shape
        linear = nn.Linear(inputs, outputs, device="meta")
        for name in ("weight", "bias"):
            linear.register_parameter(name, _parameter(entry, prefix, arrays, f"{name}{index}"))
        body.extend([linear, MODULES[activation]()] if activation else [linear])
    return body


def _network(entry: Mapping[str, Any], prefix: str, arrays: Mapping[str, np.ndarray], pieces: Subdomains) -> nn.Module:
    if "windows" in entry:
        nets = [_network(each, f"{prefix}.window{i}", arrays, pieces) for i, each in enumerate(entry["windows"])]
        return WindowedNetwork(nets, entry["edges"], entry["axis"])
    frame = Normalization(**{name: tuple(values) for name, values in entry["frame"].items()})
    pins = [idle_pins(pieces.model, field) for field in range(len(frame.scale))]
    body, locate = _body(entry, prefix, arrays), pieces if entry["split"] else None
    if "ansatz" in entry:
        return AnsatzNetwork(body, frame, pins, locate, Ansatz.restore(entry["ansatz"]), pieces.model)
    return FieldNetwork(body, frame, pins, locate, _parameter(entry, prefix, arrays, "additive"))


def _loaded(entry: UserFunction, arrays: Mapping[str, np.ndarray]) -> nn.Module:
    module, prefix = in_double(entry.function), f"function.{entry.name}."
    assert isinstance(module, nn.Module)
    state = {key.removeprefix(prefix): torch.tensor(array) for key, array in arrays.items() if key.startswith(prefix)}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise UsageError(
            f"the saved weights of {entry.name} do not fit the module that was given",
            fix="pass a module of the same structure as the one that was solved with",
        ) from error
    return module
