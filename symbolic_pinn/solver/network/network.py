"""A trained network as the solver's result."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from symbolic_pinn.errors import StorageError, UsageError
from symbolic_pinn.lowering.functions import in_double, trainable
from symbolic_pinn.lowering.lowered import idle_pins, varies
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.networks.activations import MODULES
from symbolic_pinn.networks.channels import ChannelPlan, derivative_of, single
from symbolic_pinn.networks.derivatives import Derivatives
from symbolic_pinn.networks.field import FieldNetwork, Normalization, Pins, pinned, plain_layers
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context, UserFunction

Net = TypeVar("Net", bound=nn.Module)

_NUMBERS = 2048  # points times channels in one pass


def jet_rows(tangents: Sequence[FieldNetwork], points: Tensor, jet: Jet) -> Tensor:
    """(N, weights) derivatives of one jet with respect to the networks' weights."""
    channel = single(derivative_of(jet.orders))
    plan, blocks = ChannelPlan([channel]), []
    for tangent in tangents:
        moved = pinned(points, tangent.pins[jet.field])
        channels, pull = tangent.linearised(moved, plan, tangent.locate(moved) if tangent.locate else None)
        seed = torch.zeros_like(channels)
        seed[plan.index[channel], :, jet.field] = 1
        blocks += pull(seed)
    return torch.cat(blocks, 1)


class TrainedNetwork:
    """Float64 copies on the CPU. `functions` are the trained copies of the users' modules, by name.

    A change of the parameters moves the fields as `response`, (weights, parameters), moves the weights of `tangents`.
    """

    kind = "deep"

    def __init__(
        self,
        model: Context,
        net: nn.Module,
        unknowns: Sequence[float],
        functions: Mapping[str, nn.Module],
        tangents: Sequence[FieldNetwork] = (),
        response: np.ndarray | None = None,
    ) -> None:
        self.model, self.unknowns, self.response = model, [float(value) for value in unknowns], response
        self.net, self.tangents = self._detached(net), [self._detached(tangent) for tangent in tangents]
        self.functions = {name: copy.deepcopy(module).cpu() for name, module in functions.items()}

    def _detached(self, net: Net) -> Net:
        net = copy.deepcopy(net).cpu()
        for parameter in net.parameters():
            parameter.data = parameter.data.clone()  # no longer a view of the iterate's vector
        if isinstance(net, FieldNetwork) and net.locate is not None:
            net.locate = Subdomains(self.model, self.unknowns.copy)
        return net

    def fitted(self, model: Context) -> Context:
        """The model with the trained modules in place of the user's own."""
        entries = (UserFunction(f.name, self.functions[f.name]) if trainable(f) else f for f in model.functions)
        return replace(model, functions=tuple(entries))

    def module(self) -> nn.Module:
        """A copy that maps (N, coordinates) float64 points to (N, fields). The user's own module comes back bare."""
        net = self.net
        bare = isinstance(net, FieldNetwork) and net.frame == Normalization.neutral(
            len(net.frame.centre), len(net.pins)
        )
        return copy.deepcopy(net.body if isinstance(net, FieldNetwork) and bare and _plainly(net) else net)

    def _passes(self, jets: Sequence[Jet]) -> Iterator[tuple[Pins, list[int]]]:
        by_pins: dict[Pins, list[int]] = {}
        for column, jet in enumerate(jets):
            if varies(self.model, jet):
                by_pins.setdefault(idle_pins(self.model, jet.field), []).append(column)
        return iter(by_pins.items())

    @torch.no_grad()
    def jets(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        model, result = self.model, np.zeros((len(points), len(jets)))
        read = Derivatives(self.net, [c.name for c in model.coordinates], [field.name for field in model.fields])
        for pins, columns in self._passes(jets):
            channels = [single(derivative_of(jets[column].orders)) for column in columns]
            plan = ChannelPlan(channels)
            slots = [(jets[column].field, plan.index[c]) for column, c in zip(columns, channels, strict=True)]
            for rows, some in _chunks(points, max(256, 4 * _NUMBERS // len(plan.channels))):
                result[rows, columns] = torch.stack(read(pinned(some, pins), plan, slots), 1).numpy()
        return result

    @torch.no_grad()
    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        result = np.zeros((len(points), len(jets), 0 if self.response is None else self.response.shape[1]))
        for column, jet in enumerate(jets):
            for rows, some in _chunks(points, _NUMBERS) if result.size and varies(self.model, jet) else ():
                result[rows, column] = jet_rows(self.tangents, some, jet).numpy() @ self.response
        return result

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"unknowns": np.array(self.unknowns, dtype=float)}
        if self.response is not None:
            arrays["response"] = self.response
        described = [_stored(net, f"net{index}", arrays) for index, net in enumerate([self.net, *self.tangents])]
        for name, module in self.functions.items():
            arrays |= {f"function.{name}.{key}": value.numpy().copy() for key, value in module.state_dict().items()}
        return arrays | {"networks": np.frombuffer(json.dumps(described).encode(), np.uint8)}

    @classmethod
    def restore(cls, model: Context, arrays: Mapping[str, np.ndarray]) -> TrainedNetwork:
        unknowns = arrays["unknowns"].tolist()
        pieces = Subdomains(model, unknowns.copy)
        described = json.loads(arrays["networks"].tobytes())
        net, *tangents = (_restored(entry, f"net{index}", arrays, pieces) for index, entry in enumerate(described))
        functions = {
            f.name: _loaded(f, arrays) for f in model.functions if isinstance(f, UserFunction) and trainable(f)
        }
        return cls(model, net, unknowns, functions, tangents, arrays.get("response"))


def _plainly(net: FieldNetwork) -> bool:
    return net.locate is None and net.additive is None and not any(net.pins)


def _chunks(points: np.ndarray, size: int) -> Iterator[tuple[slice, Tensor]]:
    for start in range(0, len(points), size):
        yield slice(start, start + size), torch.tensor(points[start : start + size], dtype=torch.float64)


def _stored(net: nn.Module, prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, object]:
    """Adds the network's weights to `arrays`, and returns the rest of it as JSON data."""
    layers = plain_layers(net.body) if isinstance(net, FieldNetwork) else None
    if layers is None or not isinstance(net, FieldNetwork):
        raise StorageError(
            f"a saved solution holds no code, so it cannot hold your own {type(net).__name__} network",
            fix="use a plain nn.Sequential, or save solution.module().state_dict() yourself",
        )
    tensors = {f"{name}{i}": getattr(layer, name) for i, layer in enumerate(layers) for name in ("weight", "bias")}
    for name, tensor in (tensors | {"additive": net.additive}).items():
        if tensor is not None:
            arrays[f"{prefix}.{name}"] = tensor.detach().numpy()
    return {"frame": asdict(net.frame), "split": net.locate is not None, "layers": [x.activation for x in layers]}


def _restored(
    entry: Mapping[str, Any], prefix: str, arrays: Mapping[str, np.ndarray], pieces: Subdomains
) -> FieldNetwork:
    def stored(name: str) -> nn.Parameter | None:
        return nn.Parameter(torch.tensor(arrays[key])) if (key := f"{prefix}.{name}") in arrays else None

    body = nn.Sequential()
    for index, activation in enumerate(entry["layers"]):
        outputs, inputs = arrays[f"{prefix}.weight{index}"].shape
        linear = nn.Linear(inputs, outputs, device="meta")
        for name in ("weight", "bias"):
            linear.register_parameter(name, stored(f"{name}{index}"))
        body.extend([linear, MODULES[activation]()] if activation else [linear])
    frame = Normalization(**{name: tuple(values) for name, values in entry["frame"].items()})
    pins = [idle_pins(pieces.model, field) for field in range(len(frame.scale))]
    return FieldNetwork(body, frame, pins, pieces if entry["split"] else None, stored("additive"))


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
