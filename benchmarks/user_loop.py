"""One loss and gradient in a user's own loop, beside hand-written nested autograd. Prints a Markdown table.

usage: python benchmarks/user_loop.py [--threads N] [--cpu-time] [--compile]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

import symbolic_pinn as spn

POINTS, WIDTH, DEPTH = 2500, 50, 4


def gradient(value: Tensor, points: Tensor) -> Tensor:
    return torch.autograd.grad(value.sum(), points, create_graph=True)[0]


def helmholtz(net: nn.Module, points: Tensor) -> Tensor:
    u = net(points)[:, 0]
    slopes = gradient(u, points)
    return sum((gradient(slopes[:, axis], points)[:, axis] for axis in range(points.shape[1])), 2 * u)


def beam(net: nn.Module, points: Tensor) -> Tensor:
    u = derivative = net(points)[:, 0]
    for _ in range(4):
        derivative = gradient(derivative, points)[:, 0]
    return derivative + 2 * u


class Opaque(nn.Module):
    """Its `forward` hides the layers, so the compiler has to use autograd too."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, points: Tensor) -> Tensor:
        return self.inner(points)


class Case(NamedTuple):
    name: str
    text: str
    coordinates: str
    by_hand: Callable[[nn.Module, Tensor], Tensor]
    opaque: bool = False


CASES = [
    Case("2-D Laplacian", "laplace(u) + 2*u = 0", "x y", helmholtz),
    Case("`u_xxxx`", "u_xxxx + 2*u = 0", "x t", beam),
    Case("10-D Laplacian", "laplace(u) + 2*u = 0", " ".join(f"x{axis}" for axis in range(1, 11)), helmholtz),
    Case("2-D Laplacian, opaque module", "laplace(u) + 2*u = 0", "x y", helmholtz, opaque=True),
]


def measure(case: Case, clock: Callable[[], float], compiled: bool, rounds: int = 5) -> list[float]:
    """Median seconds by hand and through the compiler. They take turns, so that both meet the same load."""
    torch.manual_seed(0)
    pde = spn.compile(case.text, coordinates=case.coordinates)
    sizes = [len(pde.coordinates), *[WIDTH] * (DEPTH - 1)]
    net: nn.Module = nn.Sequential(*(m for n in sizes for m in (nn.Linear(n, WIDTH), nn.Tanh())), nn.Linear(WIDTH, 1))
    net, points = Opaque(net) if case.opaque else net, torch.rand(POINTS, sizes[0])
    residual = torch.compile(pde.residual) if compiled else pde.residual
    ways = [lambda: case.by_hand(net, points.clone().requires_grad_()), lambda: residual(net, points)[:, 0]]
    torch.testing.assert_close(*(way() for way in ways), atol=1e-4, rtol=1e-3)
    times: list[list[float]] = [[], []]
    for _ in range(rounds):
        for way, taken in zip(ways, times, strict=True):
            for repeat in range(5):
                net.zero_grad()
                start = clock()
                way().square().mean().backward()
                taken += [clock() - start] if repeat else []  # the first finds the other's memory in the cache
    return [statistics.median(taken) for taken in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--cpu-time", action="store_true", help="process CPU time, for one thread on a busy machine")
    parser.add_argument("--compile", action="store_true", help="under torch.compile, which needs a C++ compiler")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print(f"| {DEPTH}×{WIDTH} tanh, {POINTS} points, float32 | nested autograd | symbolic-pinn | ratio |")
    print("|---|---|---|---|")
    for case in CASES:
        theirs, ours = measure(case, time.process_time if options.cpu_time else time.perf_counter, options.compile)
        print(f"| {case.name} | {1e3 * theirs:.1f} ms | {1e3 * ours:.1f} ms | {theirs / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
