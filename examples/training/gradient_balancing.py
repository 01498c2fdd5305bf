"""Weights that give each term's gradient the same norm (Wang et al., "An expert's guide to training physics-informed
neural networks", 2023).

usage: python gradient_balancing.py [STEPS]
"""

import sys

import torch

import symbolic_pinn as spn

HELMHOLTZ = """
x in [-1, 1]
y in [-1, 1]
wave = sin(pi*x)*sin(pi*y)

laplace(u) + u = (1 - 2*pi^2)*wave

u = 0  on boundary

exact u = wave
"""


def main(steps: int = 2000) -> float:
    problem = spn.compile(HELMHOLTZ)
    problem.resample(interior=256, boundary=96)
    net, weights = problem.network(), {"pde": 1.0, "boundary": 1.0}
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(steps):
        if step % 25 == 0:
            norms = {}
            for name, term in problem.loss_terms(net).items():
                gradients = torch.autograd.grad(term, [*net.parameters()], retain_graph=True, materialize_grads=True)
                norms[name] = torch.nn.utils.get_total_norm(gradients)
            weights = {name: 0.9 * weights[name] + 0.1 * sum(norms.values()) / norms[name] for name in norms}
        optimizer.zero_grad()
        problem.loss(net, weights).backward()
        optimizer.step()
        schedule.step()
    error = problem.error(net)["u"]
    print(f"boundary weight {weights['boundary'] / weights['pde']:.0f}, error {error:.1e}")
    return error


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
