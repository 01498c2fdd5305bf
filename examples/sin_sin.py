"""Fit sin(x) sin(y) from samples alone, then with its equation, and compare the errors in and beyond the samples.

usage: python sin_sin.py [STEPS [PICTURE]]
"""

import sys

import numpy as np
import torch
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import symbolic_pinn as spn

PROBLEM = """
x in [-2*pi, 2*pi]
y in [-2*pi, 2*pi]
laplace(f) + 2*f = 0
"""
FITS = {"data alone": {"pde": 0}, "data and equation": {"pde": 1}}


def grid(half_width: float, count: int) -> list[np.ndarray]:
    return list(np.meshgrid(*[np.linspace(-half_width, half_width, count)] * 2))


def train(problem: spn.Problem, weights: dict[str, float], steps: int) -> torch.nn.Module:
    """L-BFGS on a small network of sines, which suit waves better than tanh does."""
    net = problem.network(hidden=[16, 16], activation="sin")
    with torch.no_grad():
        net.body[0].weight *= 4  # a few waves across the square from the start
    optimizer = torch.optim.LBFGS(
        net.parameters(), max_iter=steps, history_size=50, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        loss = 1e4 * problem.loss(net, weights)  # L-BFGS ignores curvature below a fixed threshold
        loss.backward()
        return loss

    optimizer.step(closure)
    return net


def misfit(net: torch.nn.Module, half_width: float) -> tuple[np.ndarray, float]:
    """The error on a grid over a square, and its relative L2 norm."""
    x, y = grid(half_width, 161)
    exact = np.sin(x) * np.sin(y)
    with torch.no_grad():
        error = net(torch.tensor(np.column_stack([x.ravel(), y.ravel()]))).numpy().reshape(x.shape) - exact
    return error, float(np.linalg.norm(error) / np.linalg.norm(exact))


def main(steps: int = 2000, picture: str = "sin_sin.png") -> dict[tuple[str, str], float]:
    x, y = (axis.ravel() for axis in grid(np.pi, 50))
    problem = spn.compile(PROBLEM, data={"x": x, "y": y, "f": np.sin(x) * np.sin(y)}).double()
    figure, errors = Figure(figsize=(9, 8), layout="constrained"), {}
    panels = figure.subplots(2, 2)
    for row, (fit, weights) in zip(panels, FITS.items(), strict=True):
        net = train(problem, weights, steps)
        for panel, (where, half) in zip(row, {"sampled": np.pi, "larger": 2 * np.pi}.items(), strict=True):
            error, errors[fit, where] = misfit(net, half)
            title = f"{fit}, {where} square: {errors[fit, where]:.1e}"
            image = panel.imshow(abs(error), extent=(-half, half) * 2, origin="lower", norm=LogNorm(1e-5, 1, clip=True))
            panel.add_patch(Rectangle((-np.pi, -np.pi), 2 * np.pi, 2 * np.pi, fill=False, color="white"))
            panel.set(title=title, xlabel="x", ylabel="y")
            print(title)
    figure.colorbar(image, ax=panels, label="absolute error")
    figure.savefig(picture, dpi=120)
    return errors


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:3])
