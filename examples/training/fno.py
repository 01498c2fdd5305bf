"""A small Fourier neural operator from a start to the solution of Burgers' equation, trained on the grid's residual
alone (Li et al., "Physics-informed neural operator for learning partial differential equations", 2024).

usage: python fno.py [STEPS]
"""

import sys

import torch
from torch import nn

import symbolic_pinn as spn

BURGERS = """
x in [0, 2*pi] periodic
t in [0, 1]

u_t + u*u_x = 0.3*u_xx
"""
X = 2 * torch.pi * torch.arange(16) / 16  # a periodic axis leaves out its last point
T = torch.linspace(0, 1, 8)


class FourierLayer(nn.Module):
    """Mixes the channels of the longest waves in x, and of each point."""

    def __init__(self, width: int, modes: int = 6) -> None:
        super().__init__()
        self.spectral = nn.Parameter(torch.randn(modes, width, width, dtype=torch.cfloat) / width)
        self.local = nn.Linear(width, width)

    def forward(self, v: torch.Tensor) -> torch.Tensor:
        waves = torch.einsum("bkti,kio->bkto", torch.fft.rfft(v, dim=1)[:, : len(self.spectral)], self.spectral)
        return nn.functional.gelu(torch.fft.irfft(waves, v.shape[1], dim=1) + self.local(v))


class FNO(nn.Module):
    def __init__(self, width: int = 12) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, width), FourierLayer(width), FourierLayer(width), nn.Linear(width, 1))

    def forward(self, starts: torch.Tensor) -> torch.Tensor:
        """From (B, x) starts to (B, 1, x, t) values, which meet the start exactly."""
        inputs = torch.stack(torch.broadcast_tensors(starts[:, :, None], T), -1)
        return (starts[:, :, None] + T * self.layers(inputs)[..., 0])[:, None]


def main(steps: int = 2000) -> float:
    torch.manual_seed(0)
    problem, model = spn.compile(BURGERS), FNO()
    waves = torch.stack([X.sin(), X.cos(), (2 * X).sin() / 2, (2 * X).cos() / 2])
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        problem.grid_residual(model((torch.rand(16, 4) - 0.5) * 2 @ waves)).square().mean().backward()
        optimizer.step()
        schedule.step()

    solution = spn.compile(BURGERS + "u = 0.8*sin(x) + 0.3*cos(2*x) at t = 0").solve()
    exact = torch.tensor(solution.evaluate("u", x=X.numpy()[:, None], t=T.numpy()))
    found = model(exact[None, :, 0].float())[0, 0]
    print(f"error for an unseen start {(error := ((found - exact).norm() / exact.norm()).item()):.1e}")
    return error


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
