"""A physics-informed DeepONet that maps a source to its solution, trained with no solved examples (Wang, Wang and
Perdikaris, "Learning the solution operator of parametric partial differential equations with physics-informed
DeepONets", 2021).

usage: python deeponet.py [STEPS]
"""

import sys

import torch
from torch import nn

import symbolic_pinn as spn

REACTION = """
x in [0, 1]
t in [0, 1]

u_t = 0.1*u_xx - u^2/2 + source(x)

u = 0  at t = 0
u = 0  on boundary
"""
WAVES = torch.arange(1.0, 4.0)
SENSORS = torch.linspace(0, 1, 16)[:, None]


class DeepONet(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.branch = nn.Sequential(nn.Linear(len(SENSORS), width), nn.ReLU(), nn.Linear(width, width))
        self.trunk = nn.Sequential(nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())

    def forward(self, sources: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        """From (B, sensors) values of the sources to (B, N, 1) solutions."""
        return (self.branch(sources) @ self.trunk(6 * points - 3).T)[..., None] / 8


def source(amplitudes: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """(B, N, 1) values of B sources at (N, 1) positions."""
    return (amplitudes.to(x) @ (torch.sin(torch.pi * x * WAVES) / WAVES).T)[..., None]


def main(steps: int = 4000) -> float:
    torch.manual_seed(0)
    amplitudes, model = torch.randn(32, len(WAVES)), DeepONet()
    problem = spn.compile(REACTION, functions={"source": lambda x: source(amplitudes, x)})
    problem.resample(interior=200, boundary=40)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        amplitudes.normal_()  # new sources at each step
        seen = source(amplitudes, SENSORS)[..., 0]
        optimizer.zero_grad()
        problem.loss(lambda points, seen=seen: model(seen, points), {"boundary": 10, "initial": 10}).backward()
        optimizer.step()
        schedule.step()

    unseen = torch.tensor([[1.0, -1.0, 0.5]])
    one = spn.compile(REACTION, functions={"source": lambda x: source(unseen, x)[0]})
    error = one.error(lambda points: model(source(unseen, SENSORS)[..., 0], points))["u"]
    print(f"error for an unseen source {error:.1e}")
    return error


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
