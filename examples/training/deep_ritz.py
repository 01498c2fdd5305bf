"""Minimise an energy in place of a residual (E and Yu, "The Deep Ritz method", 2018).

usage: python deep_ritz.py [STEPS]
"""

import sys

import torch

import symbolic_pinn as spn

MEMBRANE = """
(x, y) in disk((0, 0), 1)
f = 4 + 8*x

-laplace(u) = f

u = 0  on boundary
"""
ENERGY = "integral(dot(grad(u), grad(u))/2 - f*u)"


def main(steps: int = 100) -> float:
    problem = spn.compile(MEMBRANE).double()
    body = problem.network(hidden=[16, 16])

    def net(points: torch.Tensor) -> torch.Tensor:
        return (1 - points.square().sum(1, keepdim=True)) * body(points)  # 0 on the rim

    optimizer = torch.optim.LBFGS(body.parameters(), max_iter=steps, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        energy = problem.evaluate(net, ENERGY)
        energy.backward()
        return energy

    optimizer.step(closure)
    print(f"energy {closure().item():.6f}, error {(error := problem.error(net)['u']):.1e}")
    return error


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
