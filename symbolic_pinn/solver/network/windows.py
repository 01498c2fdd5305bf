"""Several networks, each for its own window of time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from symbolic_pinn.networks.field import Piecewise


class WindowedNetwork(Piecewise):
    """Network i serves the coordinate `axis` from `edges[i]` to `edges[i + 1]`, and the outer two also beyond."""

    def __init__(self, nets: Sequence[nn.Module], edges: Sequence[float], axis: int) -> None:
        super().__init__()
        self.nets, self.edges, self.axis = nn.ModuleList(nets), [float(edge) for edge in edges], axis

    def pieces_of(self, points: Tensor) -> Tensor | None:
        first = self.nets[0]
        return first.pieces_of(points) if isinstance(first, Piecewise) else None

    def forward(self, points: Tensor, pieces: Tensor | None = None) -> Tensor:
        first, *later = self.nets
        fields = first(points, pieces)
        for net, edge in zip(later, self.edges[1:], strict=False):
            fields = torch.where(points[:, self.axis, None] > edge, net(points, pieces), fields)
        return fields
