"""A solved network of cells as a differentiable torch module."""

import numpy as np
import torch

from symbolic_pinn.errors import UsageError
from symbolic_pinn.solver.spectral.space.fields import Slab, SpectralFields


class SpectralModule(torch.nn.Module):
    """From (N, coordinates) to (N, fields). Finding a point's cell needs no gradient, so NumPy does it."""

    def __init__(self, network: SpectralFields) -> None:
        super().__init__()
        self.network = network

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        model = self.network.model
        if points.ndim != 2 or points.shape[1] != len(model.coordinates):
            names = ", ".join(c.name for c in model.coordinates)
            raise UsageError(f"points have shape {tuple(points.shape)}", fix=f"give one column each for {names}")
        plain = points.detach().cpu().double().numpy()
        wrapped = self.network.wrapped(plain)
        moved = points.double() + torch.as_tensor(wrapped - plain, device=points.device)
        result = moved.new_zeros(len(points), len(model.fields))
        for slab, rows, elements in self.network.located(wrapped):
            index = torch.as_tensor(rows, device=points.device)
            result = result.index_add(0, index, _values(slab, moved[index], elements, len(model.fields)))
        return result.to(points.dtype)


def _values(slab: Slab, points: torch.Tensor, elements: np.ndarray, fields: int) -> torch.Tensor:
    low, high = points.new_tensor(slab.elements.low[elements]), points.new_tensor(slab.elements.high[elements])
    local, modes = 2 * (points - low) / (high - low) - 1, slab.basis.modes
    table = [torch.ones_like(local), local]
    for n in range(2, int(modes.max()) + 1):
        table.append(((2 * n - 1) * local * table[-1] - (n - 1) * table[-2]) / n)
    polynomials = torch.stack(table, dim=2)
    features = points.new_tensor(np.sqrt(2 * modes + 1).prod(axis=1))
    for axis, degrees in enumerate(modes.T.tolist()):
        features = features * polynomials[:, axis, degrees]
    return torch.einsum("pn,pfn->pf", features, points.new_tensor(slab.weights[elements, :fields]))
