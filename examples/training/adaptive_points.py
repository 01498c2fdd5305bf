"""Residual-adaptive points on a plate with two holes (Wu et al., "A comprehensive study of non-adaptive and
residual-based adaptive sampling for physics-informed neural networks", 2023).

usage: python adaptive_points.py [STEPS]
"""

import sys

import torch

import symbolic_pinn as spn

PLATE = """
hot = disk((0.6, 0.5), 0.15)
cold = disk((1.4, 0.5), 0.15)
(x, y) in box((0, 0), (2, 1)) - hot - cold

conduction: laplace(T) = 0

T = 1      on hot
T = -1     on cold
dn(T) = 0  elsewhere
"""


def main(steps: int = 4000) -> float:
    torch.manual_seed(0)
    problem = spn.compile(PLATE)
    net = problem.network()
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(steps):
        if step % 100 == 0:
            batch = problem.sample(interior=4096, boundary=96)
            with torch.no_grad():
                size = problem.residual(net, batch["conduction"]).abs()[:, 0]
            batch["conduction"] = batch["conduction"][torch.multinomial(size / size.mean() + 1, 384)]
        optimizer.zero_grad()
        problem.loss(net, {"boundary": 100}, batch).backward()
        optimizer.step()
        schedule.step()
    flow = problem.evaluate(net, "integral(dn(T) on hot)").item()
    print(f"heat flow {flow:.4f}, error {(error := problem.error(net)['T']):.1e}")
    return error


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
