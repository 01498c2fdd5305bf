"""A trained network as the solver's result."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from symbolic_pinn.lowering.functions import trainable
from symbolic_pinn.lowering.lowered import varies
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.networks.field import FieldNetwork, Normalization, Piecewise, trained_weights
from symbolic_pinn.solver.network import storage
from symbolic_pinn.solver.network.passes import Passes
from symbolic_pinn.solver.network.windows import WindowedNetwork
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context, UserFunction

_POINTS = 1024  # in one pass


class TrainedNetwork:
    """Float64 copies on the CPU. `functions` are the trained copies of the users' modules, by name.

    A change of the parameters moves the fields as `response`, (weights, parameters), moves the weights of `tangents`.
    Further columns are independent sources of uncertainty, each of which moves the weights of `functions` as that
    column of `variations` does.
    """

    kind = "deep"

    def __init__(
        self,
        model: Context,
        net: nn.Module,
        unknowns: Sequence[float],
        functions: Mapping[str, nn.Module],
        tangents: Sequence[nn.Module] = (),
        response: np.ndarray | None = None,
        variations: np.ndarray | None = None,
    ) -> None:
        self.model, self.unknowns, self.response = model, [float(value) for value in unknowns], response
        self.variations = variations
        self.net, self.tangents = self._detached(net), [self._detached(tangent) for tangent in tangents]
        self.functions = {name: self._detached(module) for name, module in functions.items()}

    def _detached(self, net: nn.Module) -> nn.Module:
        net = copy.deepcopy(net).cpu()
        for parameter in net.parameters():
            parameter.data = parameter.data.clone()  # no longer a view of the iterate's vector
        for module in net.modules():
            if isinstance(module, Piecewise) and module.locate is not None:
                module.locate = Subdomains(self.model, self.unknowns.copy)
        return net

    def fitted(self, model: Context) -> Context:
        """The model with the trained modules in place of the user's own."""
        entries = (UserFunction(f.name, self.functions[f.name]) if trainable(f) else f for f in model.functions)
        return replace(model, functions=tuple(entries))

    def varied(self, step: float) -> Iterator[TrainedNetwork]:
        """The same fields, with the trained functions moved this far along each source of uncertainty in turn."""
        other = copy.copy(self)
        other.functions = copy.deepcopy(self.functions)
        weights = [weight for module in other.functions.values() for weight in trained_weights(module)]
        for column in () if self.variations is None else self.variations.T:
            origin = parameters_to_vector(weights).detach()
            vector_to_parameters(origin + step * origin.new_tensor(column), weights)
            yield other
            vector_to_parameters(origin, weights)

    def module(self) -> nn.Module:
        """A copy that maps (N, coordinates) float64 points to (N, fields). The user's own module comes back bare."""
        net = self.net
        if type(net) is FieldNetwork and net.frame == Normalization.neutral(len(net.frame.centre), len(net.pins)):
            net = net.body if net.locate is None and net.additive is None and not any(net.pins) else net
        return copy.deepcopy(net)

    def _parts(self, points: np.ndarray) -> Iterator[tuple[Passes, np.ndarray, Tensor]]:
        """Each network with some of the rows that it serves, and their points."""
        windows = self.net if isinstance(self.net, WindowedNetwork) else None
        index = np.searchsorted(windows.edges[1:-1], points[:, windows.axis]) if windows else np.zeros(len(points), int)
        for window in np.unique(index):
            passes, rows = (
                Passes(windows.nets[window] if windows else self.net, self.model),
                np.flatnonzero(index == window),
            )
            passes.try_tracing(torch.tensor(points[rows[:7]], dtype=torch.float64, device="cpu"))
            for some in np.split(rows, range(_POINTS, len(rows), _POINTS)):
                yield passes, some, torch.tensor(points[some], dtype=torch.float64, device="cpu")

    @torch.no_grad()
    def jets(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        result = np.zeros((len(points), len(jets)))
        columns = [column for column, jet in enumerate(jets) if varies(self.model, jet)]
        for passes, rows, some in self._parts(points) if columns else ():
            result[rows[:, None], columns] = passes.jets(some, [jets[column] for column in columns]).numpy()
        return result

    @torch.no_grad()
    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        result = np.zeros((len(points), len(jets), 0 if self.response is None else self.response.shape[1]))
        tangents = [Passes(tangent, self.model) for tangent in self.tangents]
        for _, rows, some in self._parts(points) if result.size else ():
            for column, jet in enumerate(jets):
                if varies(self.model, jet):
                    by_weight = torch.cat([tangent.jet_rows(some, jet) for tangent in tangents], 1)
                    result[rows, column] = by_weight.numpy() @ self.response
        return result

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = storage.stored([self.net, *self.tangents], self.functions)
        arrays["unknowns"] = np.array(self.unknowns, dtype=float)
        optional = {"response": self.response, "variations": self.variations}
        return arrays | {name: array for name, array in optional.items() if array is not None}

    @classmethod
    def restore(cls, model: Context, arrays: Mapping[str, np.ndarray]) -> TrainedNetwork:
        unknowns = arrays["unknowns"].tolist()
        (net, *tangents), functions = storage.restored(arrays, Subdomains(model, unknowns.copy))
        return cls(model, net, unknowns, functions, tangents, arrays.get("response"), arrays.get("variations"))
