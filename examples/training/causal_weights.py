"""Weights that let a point count only once earlier times are fitted (Wang, Sankaran and Perdikaris, "Respecting
causality for training physics-informed neural networks", 2024).

usage: python causal_weights.py [STEPS]
"""

import sys

import torch

import symbolic_pinn as spn

WAVE = """
x in [0, 2*pi] periodic
t in [0, 1]

transport: u_t + 4*u_x = 0

u = sin(x)  at t = 0

exact u = sin(x - 4*t)
"""


def main(steps: int = 2000, strictness: float = 3.0) -> float:
    torch.manual_seed(0)
    problem = spn.compile(WAVE)
    net = problem.network(activation="sin")
    batch = problem.sample(interior=256, boundary=64)
    batch["transport"] = batch["transport"][batch["transport"][:, 1].argsort()]
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        residuals = problem.residuals(net, batch)
        squares = residuals["transport"][:, 0].square()
        earlier = (squares.cumsum(0) - squares).detach() / len(squares)
        loss = (torch.exp(-strictness * earlier) * squares).mean() + 30 * residuals["initial 1"].square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"error {(error := problem.error(net)['u']):.1e}")
    return error


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
