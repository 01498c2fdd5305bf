"""One loss and its gradient in a user's own loop, beside hand-written nested autograd. Prints Markdown tables.

usage: python benchmarks/user_loop.py [--threads N] [--cpu-time] [--memory] [--only NAME ...]
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from architectures import ARCHITECTURES, WIDTH, plain
from torch import Tensor, nn

import symbolic_pinn as spn

POINTS, FUNCTIONS, SENSORS = 2048, 64, 32
Way = Callable[[], Tensor]


def gradient(value: Tensor, points: Tensor) -> Tensor:
    return torch.autograd.grad(value.sum(), points, create_graph=True)[0]


def laplacian(slopes: Tensor, points: Tensor, axes: int) -> Tensor:
    return sum(gradient(slopes[:, axis], points)[:, axis] for axis in range(axes))


def helmholtz(net: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    u = net(points)[:, 0]
    return (laplacian(gradient(u, points), points, points.shape[1]) + 2 * u)[:, None]


def beam(net: nn.Module, points: Tensor) -> Tensor:
    u = derivative = net(points)[:, 0]
    for _ in range(4):
        derivative = gradient(derivative, points)[:, 0]
    return (derivative + 2 * u)[:, None]


def navier_stokes(net: nn.Module, points: Tensor) -> Tensor:
    u, v, p = net(points).unbind(1)
    du, dv, dp = (gradient(field, points) for field in (u, v, p))
    momentum = [
        d[:, 2] + u * d[:, 0] + v * d[:, 1] + dp[:, axis] - 0.01 * laplacian(d, points, 2)
        for axis, d in enumerate((du, dv))
    ]
    return torch.stack([*momentum, du[:, 0] + dv[:, 1]], 1)


class Case(NamedTuple):
    text: str
    coordinates: str
    by_hand: Callable[[nn.Module, Tensor], Tensor]
    fields: str = "u"


FLOW = """u_t + u*u_x + v*u_y + p_x = 0.01*laplace(u)
v_t + u*v_x + v*v_y + p_y = 0.01*laplace(v)
u_x + v_y = 0"""
CASES = {
    "2-D Laplacian": Case("laplace(u) + 2*u = 0", "x y", helmholtz),
    "`u_xxxx`": Case("u_xxxx + 2*u = 0", "x t", beam),
    "10-D Laplacian": Case("laplace(u) + 2*u = 0", " ".join(f"x{axis}" for axis in range(1, 11)), helmholtz),
    "Navier-Stokes": Case(FLOW, "x y t", navier_stokes, "u v p"),
}


def both_ways(architecture: str, name: str) -> tuple[Way, Way]:
    """The residual by hand, and from the compiler."""
    torch.manual_seed(0)
    case = CASES[name]
    pde = spn.compile(case.text, coordinates=case.coordinates, fields=case.fields)
    net = ARCHITECTURES[architecture](len(pde.coordinates), len(pde.fields))
    points = torch.rand(POINTS, len(pde.coordinates))
    return lambda: case.by_hand(net, points.clone().requires_grad_()), lambda: pde.residual(net, points)


def operator_ways() -> tuple[Way, Way]:
    """A DeepONet (Lu et al., 2021). Autograd needs the points repeated for each input function."""
    torch.manual_seed(0)
    pde, points = spn.compile(CASES["2-D Laplacian"].text, coordinates="x y"), torch.rand(POINTS, 2)
    branch, trunk, sensors = plain(SENSORS, WIDTH), plain(2, WIDTH), torch.randn(FUNCTIONS, SENSORS)

    def repeated(p: Tensor) -> Tensor:
        return (branch(sensors).repeat_interleave(POINTS, 0) * trunk(p)).sum(1, keepdim=True)

    def batched(p: Tensor) -> Tensor:
        return (branch(sensors) @ trunk(p).T)[..., None]

    return (
        lambda: helmholtz(repeated, points.repeat(FUNCTIONS, 1).requires_grad_()),
        lambda: pde.residual(batched, points).flatten(0, 1),
    )


def seconds(ways: tuple[Way, Way], clock: Callable[[], float], rounds: int = 2) -> list[float]:
    """Median times. The ways take turns, so that both meet the same load."""
    times: list[list[float]] = [[], []]
    for _ in range(rounds):
        values = []
        for way, taken in zip(ways, times, strict=True):
            for repeat in range(4):
                start = clock()
                (value := way()).square().mean().backward()
                taken += [clock() - start] if repeat else []  # the first finds the other's memory in the cache
            values.append(value.detach())
        # Torch's own layer norm has wrong derivatives from the third on, so there the hand-written value is off.
        if (values[0] - values[1]).norm() > 1e-3 * values[0].norm():
            print("the two ways' values differ in the next row", file=sys.stderr)
    return [statistics.median(taken) for taken in times]


def _growth(architecture: str, name: str, way: int) -> int:
    import resource

    step = both_ways(architecture, name)[way]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(2):
        step().square().mean().backward()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def memory_ratio(architecture: str, name: str) -> float:
    """Autograd's peak resident memory over ours, each in a fork of its own."""
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        return pool.apply(_growth, (architecture, name, 0)) / pool.apply(_growth, (architecture, name, 1))


def print_table(title: str, names: list[str], ratio: Callable[[str, str], float]) -> None:
    print(f"| {title} | {' | '.join(CASES)} |\n|{'---|' * (1 + len(CASES))}")
    rows = []
    for architecture in names:
        rows.append([ratio(architecture, name) for name in CASES])
        print(f"| {architecture} | {' | '.join(f'{each:.1f}×' for each in rows[-1])} |", flush=True)
    means = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    print(f"| geometric mean | {' | '.join(f'{each:.1f}×' for each in means)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--cpu-time", action="store_true", help="process CPU time, for one thread on a busy machine")
    parser.add_argument("--memory", action="store_true", help="peak memory in place of time (Linux)")
    parser.add_argument("--only", nargs="+", choices=ARCHITECTURES, help="some architectures, and no DeepONet")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    names, clock = options.only or list(ARCHITECTURES), time.process_time if options.cpu_time else time.perf_counter

    def speed_up(architecture: str, name: str) -> float:
        theirs, ours = seconds(both_ways(architecture, name), clock)
        return theirs / ours

    if options.memory:
        print_table("autograd's peak memory over ours", names, memory_ratio)
        return
    print_table(f"speed-up at width {WIDTH}, {POINTS} points, float32", names, speed_up)
    if not options.only:
        theirs, ours = seconds(operator_ways(), clock, rounds=1)
        print(f"\nA DeepONet with {FUNCTIONS} input functions: {1e3 * ours:.0f} ms, {theirs / ours:.0f}× as fast.")


if __name__ == "__main__":
    main()
