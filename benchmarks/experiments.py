"""Times a fit to many experiments, against solve_ivp inside least_squares with the Jacobian's sparsity.

    python benchmarks/experiments.py [COUNT ...]

Each subject has its own rate of absorption and volume, and all share three constants of elimination. Both fits start
from the same guesses. Each runs in a process of its own, whose peak memory is shown with that of its largest worker.
"""

import json
import resource
import subprocess
import sys
import time

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

TIMES = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24])
SHARED = {"vmax": 1.2, "Km": 4.0, "ke": 0.05}
GUESSES = {"vmax": 2.0, "Km": 2.0, "ke": 0.1, "ka": 1.0, "V": 1.0}
NOISE = 0.1
TEXT = """
t in [0, 24]
parameter subject in values("study", "subject")
dose(subject) = table("study", "subject", "dose")
unknown vmax ~ {vmax} > 0, Km ~ {Km} > 0, ke ~ {ke} > 0
unknown ka(subject) ~ {ka} > 0, V(subject) ~ {V} > 0
A' = -ka*A
C' = ka*A/V - vmax*C/(Km + C) - ke*C
A(0) = dose
C(0) = 0
data "study"
""".format(**GUESSES)


def concentrations(shared, ka, volume, dose, rtol):
    vmax, km, ke = shared

    def rates(t, y):
        return -ka * y[0], ka * y[0] / volume - vmax * y[1] / (km + y[1]) - ke * y[1]

    return solve_ivp(rates, (0, TIMES[-1]), (dose, 0), "LSODA", TIMES, rtol=rtol, atol=1e-2 * rtol).y[1]


def study(count):
    """Each subject's dose, and its readings."""
    rng = np.random.default_rng(0)
    doses = rng.choice([2.0, 5.0, 10.0, 20.0], count)
    own = zip(rng.lognormal(0.4, 0.3, count), rng.lognormal(-0.7, 0.2, count), doses, strict=True)
    clean = np.array([concentrations(SHARED.values(), *each, 1e-10) for each in own])
    return doses, clean + NOISE * rng.standard_normal(clean.shape)


def ours(doses, readings):
    from symbolic_pinn import compiler, solution

    subjects = np.repeat(np.arange(len(doses)), len(TIMES))
    data = {"subject": subjects, "dose": doses[subjects], "t": np.tile(TIMES, len(doses)), "C": readings.ravel()}
    began = time.perf_counter()
    result = solution.solve(compiler.compile_model(TEXT, data=data))
    assert result.converged, result.message
    return time.perf_counter() - began, [result.unknowns[name].value for name in SHARED]


def classical(doses, readings):
    """In logarithms, with the loosest tolerances at which the estimates agree with ours to their standard errors."""
    count, began = len(doses), time.perf_counter()

    def residuals(logarithms):
        p = np.exp(logarithms)
        own = zip(p[3::2], p[4::2], doses, strict=True)
        return (np.array([concentrations(p[:3], *each, 1e-7) for each in own]) - readings).ravel()

    arrow = sparse.hstack([np.ones((readings.size, 3)), sparse.block_diag([np.ones((len(TIMES), 2))] * count)])
    guesses = list(GUESSES.values())
    start = np.log([*guesses[:3], *guesses[3:] * count])
    fit = least_squares(residuals, start, jac_sparsity=arrow, x_scale="jac", diff_step=1e-4, ftol=1e-6)
    return time.perf_counter() - began, np.exp(fit.x[:3]).tolist()


def measured(fitter, count):
    seconds, estimates = {"ours": ours, "classical": classical}[fitter](*study(count))
    peak = sum(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), estimates


def main(counts):
    print("| experiments | fitter | seconds | peak MB | " + " | ".join(SHARED) + " |\n" + "|---" * 7 + "|")
    for count in counts:
        for fitter in ("ours", "classical"):
            output = subprocess.run([sys.executable, __file__, fitter, count], capture_output=True, check=True).stdout
            seconds, memory, estimates = json.loads(output)
            values = " | ".join(f"{value:.4f}" for value in estimates)
            print(f"| {count} | {fitter} | {seconds:.1f} | {memory:.0f} | {values} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] in (["ours"], ["classical"]):
        print(json.dumps(measured(sys.argv[1], int(sys.argv[2]))))
    else:
        main(sys.argv[1:] or ["50", "500"])
