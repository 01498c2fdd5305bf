"""Do the 95% bands cover the truth, for unknown functions and where readings stand in for conditions?

    python benchmarks/bands.py [--draws 200] [CASE]...

Each row is one problem. Coverage is the share of points and draws at which the truth lies within 1.96 standard errors.
The exit status is 1 if it is below 90% for any row, or if a fit does not converge.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import exp, pi, sin
from scipy.integrate import cumulative_trapezoid

from symbolic_pinn import compiler, solution

FINE = np.linspace(0, 1, 20001)
MODES = np.arange(1, 200, 2)[:, None] * pi


@dataclass(frozen=True)
class Case:
    """`readings` are the exact columns, and `truth` is `expr` at `points`."""

    text: str
    readings: dict[str, np.ndarray]
    noise: float
    expr: str
    points: dict[str, np.ndarray]
    truth: np.ndarray


def forcing(q: Callable[[np.ndarray], np.ndarray]) -> Case:
    t, at = np.linspace(0, 1, 80), np.linspace(0.02, 0.98, 193)
    y = np.interp(t, FINE, exp(-5 * FINE) * cumulative_trapezoid(5 * q(FINE) * exp(5 * FINE), FINE, initial=0))
    return Case("t in [0, 1]; unknown q(t); y' = 5*(q - y); y(0) = 0", {"t": t, "y": y}, 0.01, "q", {"t": at}, q(at))


def conductivity(k: Callable[[np.ndarray], np.ndarray]) -> Case:
    x, at = np.linspace(0, 1, 60), np.linspace(0.02, 0.98, 97)
    u = np.interp(x, FINE, cumulative_trapezoid(1 / k(FINE), FINE, initial=0))
    text = "x in [0, 1]; unknown k(x) > 0; (k*u_x)_x = 0; u = 0 at x = 0; k*u_x = 1 at x = 1"
    return Case(text, {"x": x, "u": u}, 0.003, "k", {"x": at}, k(at))


def missing(text: str, second: str, exact: Callable[..., np.ndarray], seen: tuple[float, float]) -> Case:
    """Readings where the second coordinate is within `seen`, and the band over the whole square."""
    x, other = np.random.default_rng(0).uniform((0, seen[0]), (1, seen[1]), (150, 2)).T
    grid = [axis.ravel() for axis in np.meshgrid(np.linspace(0.05, 0.95, 10), np.linspace(0.01, 0.99, 15))]
    readings = {"x": x, second: other, "u": exact(x, other)}
    return Case(text, readings, 0.01, "u", dict(zip(("x", second), grid, strict=True)), exact(*grid))


def cooling(x, t):
    return (4 / MODES * sin(MODES * x) * exp(-0.1 * MODES**2 * t)).sum(0)


def hot_wall(x, y):
    return (4 / MODES * sin(MODES * x) * exp(MODES * (y - 1)) * np.expm1(-2 * MODES * y) / np.expm1(-2 * MODES)).sum(0)


SQUARE = "x in [0, 1]; y in [0, 1]; laplace(u) = 0; u = 0 at x = 0; u = 0 at x = 1; u = 0 at y = 0"
WALK = np.cumsum(np.random.default_rng(0).normal(size=len(FINE))) / np.sqrt(len(FINE))
CASES = {
    "smooth input": forcing(lambda t: 1 + sin(7 * t)),
    "pulse": forcing(lambda t: 1 + 3 * exp(-(((t - 0.4) / 0.02) ** 2))),
    "steps": forcing(lambda t: 1.0 * (t > 0.31) - 0.6 * (t > 0.72)),
    "random walk": forcing(lambda t: np.interp(t, FINE, WALK)),
    "smooth conductivity": conductivity(lambda x: 1 + 0.5 * sin(5 * x)),
    "layers": conductivity(lambda x: np.where(x < 0.43, 1.0, 2.5)),
    "no initial profile": missing("x in [0, 1]; t in [0, 1]; u_t = k*u_xx; u = 0 on boundary", "t", cooling, (0.2, 1)),
    "hidden wall": missing(SQUARE, "y", hot_wall, (0, 0.6)),
}


def measure(case, draws):
    """(draws, points) distances in standard errors, the mean standard error, and whether all fits converged."""
    distances, widths, converged = [], [], True
    *_, observed = case.readings
    for draw in range(draws):
        noisy = np.random.default_rng(draw).normal(case.readings[observed], case.noise)
        found = solution.solve(compiler.compile_model(case.text, data=case.readings | {observed: noisy}))
        stderr = found.stderr(case.expr, **case.points)
        distances.append(abs(found.evaluate(case.expr, **case.points) - case.truth) / stderr)
        widths.append(stderr.mean())
        converged &= found.converged
    return np.array(distances), np.mean(widths), converged


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of: {', '.join(CASES)}")
    parser.add_argument("--draws", type=int, default=200)
    arguments, met = parser.parse_args(), True
    warnings.simplefilter("ignore")
    print("| problem | coverage | worst miss, in standard errors | mean standard error | all converged |")
    print("|---|---|---|---|---|")
    for name in arguments.cases or CASES:
        distances, width, converged = measure(CASES[name], arguments.draws)
        covered = np.mean(distances < 1.96)
        print(f"| {name} | {covered:.1%} | {distances.max():.1f} | {width:.2g} | {converged} |", flush=True)
        met = met and covered >= 0.9 and converged
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
