"""Learn kappa from the rod's readings in a plain Adam loop, with a network of your own.

usage: python own_loop.py [STEPS]
"""

import sys
from pathlib import Path

import torch
from torch import nn

import symbolic_pinn as spn


class Temperature(nn.Module):
    def __init__(self, width: int = 20) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        return self.layers(torch.cat([4 * x - 2, 2 * t - 1], dim=1))


def main(steps: int = 3000) -> float:
    torch.manual_seed(0)
    problem = spn.compile_file(Path(__file__).with_name("rod.pde"))
    problem.resample(interior=256, boundary=64)
    net, kappa = Temperature(), problem.unknowns["kappa"]
    optimizer = torch.optim.Adam([*net.parameters(), *problem.parameters()], lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss = problem.loss(net, weights={"boundary": 10, "initial": 10, "data": 10})
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 500 == 0 or step == steps:
            print(f"step {step:5d}   loss {loss.item():.3e}   kappa {kappa.value:.4f}")
    return kappa.value


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
