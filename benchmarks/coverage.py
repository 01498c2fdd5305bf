"""Do the 95% intervals cover the truth, and are the estimates as good as a classical fit of the closed form?

    python benchmarks/coverage.py [--draws 500] [--only gaussian | kinds]

Each row is one unknown. The first table has Gaussian noise at two levels, and the second each other kind of noise.
The exit status is 1 if a row misses the targets, which are a coverage of 92% to 98% and, in the first table, a
root-mean-square error within 5% of the classical fit's. Chance alone moves a coverage over 500 draws by 1 point.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import curve_fit
from scipy.special import stdtrit

import symbolic_pinn as spn

NOISES = (0.01, 0.1)  # of each field's standard deviation

ROD = """
x in [0, 1]
t in [0, 1]
u_t = kappa*u_xx
u = height*sin(pi*x)  at t = 0
u = 0                 on boundary
"""

CHAIN = """
t in [0, 10]
A' = -k1*A
B' = k1*A - k2*B
A(0) = 1
B(0) = 0
"""

DECAY = """
t in [0, 8]
unknown k > 0
{prior}
y' = -k*y
y(0) = a
data "readings" {clause}
"""

# Each clause of a data line, with readings that are drawn as it says.
KINDS = {
    "+- s": lambda rng, mean: rng.normal(mean, 3),
    "+- 3, with a prior on a": lambda rng, mean: rng.normal(mean, 3),
    "+- b*y": lambda rng, mean: rng.normal(mean, 0.1 * mean),
    "+- sqrt(s^2 + (b*y)^2)": lambda rng, mean: rng.normal(mean, np.hypot(2, 0.05 * mean)),
    "as poisson": lambda rng, mean: rng.poisson(mean),
    "as negative_binomial(phi)": lambda rng, mean: rng.negative_binomial(8, 8 / (8 + mean)),
    "as student(4)": lambda rng, mean: mean + 3 * rng.standard_t(4, len(mean)),
}


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    points: dict[str, np.ndarray]
    truth: dict[str, float]
    exact: Callable[..., dict[str, np.ndarray]]


def rod(x, t, kappa, height):
    return {"u": height * np.sin(np.pi * x) * np.exp(-kappa * np.pi**2 * t)}


def chain(t, k1, k2):
    return {"A": np.exp(-k1 * t), "B": k1 / (k2 - k1) * (np.exp(-k1 * t) - np.exp(-k2 * t))}


SCATTERED = dict(zip("xt", np.random.default_rng(0).random((2, 100)), strict=True))
CASES = (
    Case("PDE", ROD, SCATTERED, {"kappa": 0.1, "height": 2.0}, rod),
    Case("ODE system", CHAIN, {"t": np.linspace(0.25, 10, 40)}, {"k1": 0.7, "k2": 0.2}, chain),
)


def ours(case, readings):
    """(unknowns, 3): each estimate, and the ends of its interval."""
    unknowns = spn.compile(case.text, data=case.points | readings).solve().unknowns
    return [(unknowns[name].value, *unknowns[name].interval(0.95)) for name in case.truth]


def classical(case, readings, sigmas):
    """The same from the closed form. It starts at the truth, and is told the ratio of the fields' noises."""

    def predict(_, *values):
        return np.concatenate(list(case.exact(*case.points.values(), *values).values()))

    observed = np.concatenate(list(readings.values()))
    sigma = np.repeat(list(sigmas.values()), len(observed) // len(sigmas))
    best, covariance = curve_fit(predict, None, observed, list(case.truth.values()), sigma)
    half = stdtrit(len(observed) - len(best), 0.975) * np.sqrt(np.diag(covariance))
    return np.column_stack([best, best - half, best + half])


def measure(case, noise, draws, rng):
    """Coverage and root-mean-square error, each (2, unknowns): ours, then the classical fit's."""
    clean = case.exact(*case.points.values(), *case.truth.values())
    sigmas = {name: noise * values.std() for name, values in clean.items()}
    results = []
    for _ in range(draws):
        readings = {name: rng.normal(values, sigmas[name]) for name, values in clean.items()}
        results.append([ours(case, readings), classical(case, readings, sigmas)])
    value, low, high = np.moveaxis(np.array(results), -1, 0)
    truth = np.array(list(case.truth.values()))
    return np.mean((low <= truth) & (truth <= high), axis=0), np.sqrt(np.mean((value - truth) ** 2, axis=0))


def gaussian_table(draws):
    print("| problem | noise | unknown | coverage | classical coverage | RMS error | over classical |")
    print("|---|---|---|---|---|---|---|")
    rng, met = np.random.default_rng(0), True
    for case in CASES:
        for noise in NOISES:
            coverage, error = measure(case, noise, draws, rng)
            for name, (covered, reference), (rms, best) in zip(case.truth, coverage.T, error.T, strict=True):
                cells = f"{noise:.0%}", name, f"{covered:.1%}", f"{reference:.1%}", f"{rms:.2e}", f"{rms / best:.3f}"
                print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
                met = met and 0.92 <= covered <= 0.98 and abs(rms / best - 1) <= 0.05
    return met


def kinds_table(draws):
    print("| noise | coverage of k | coverage of a |\n|---|---|---|")
    met, t = True, np.linspace(0.25, 8, 40)
    for clause, drawn in KINDS.items():
        rng, hits = np.random.default_rng(0), []
        for _ in range(draws):
            prior = f"unknown a ~ {rng.normal(200, 1)} +- 1" if "prior" in clause else ""
            text = DECAY.format(prior=prior, clause=clause.partition(",")[0])
            found = spn.compile(text, data={"t": t, "y": drawn(rng, 200 * np.exp(-0.4 * t))}).solve().unknowns
            intervals = {truth: found[name].interval(0.95) for name, truth in (("k", 0.4), ("a", 200))}
            hits.append([low <= truth <= high for truth, (low, high) in intervals.items()])
        covered = np.mean(hits, axis=0)
        print(f"| `{clause}` | {covered[0]:.1%} | {covered[1]:.1%} |", flush=True)
        met = met and bool(((covered >= 0.92) & (covered <= 0.98)).all())
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--only", choices=["gaussian", "kinds"])
    arguments, tables = parser.parse_args(), {"gaussian": gaussian_table, "kinds": kinds_table}
    met = [table(arguments.draws) for name, table in tables.items() if arguments.only in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
