"""What the problems share: the error measure, and references that are computed once.

Each problem has a `.pde` file, and a module with `reference()` and a function `with_PEER` for each peer. That solves
the problem and returns a function, which is not timed, that gives the fields at the reference's points. Its default
arguments are the resolution, picked by hand to just meet the accuracy. A fit also has `error(estimates)`.
"""

import functools
import os
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "symbolic-pinn" / "references"


def error_of(problem, found):
    """The measure of `tol`: the largest L2 error of a field over its standard deviation. For a fit, its own."""
    if hasattr(problem, "error"):
        return float(problem.error(found))
    truth = problem.reference()[1]
    return max(float(np.sqrt(np.mean((np.reshape(found[f], v.shape) - v) ** 2)) / v.std()) for f, v in truth.items())


def cached(compute):
    """Keeps a slow `reference()` in a file, from which a Python without the peers can read it too."""

    @functools.cache
    def reference():
        path = CACHE / f"{compute.__module__}.npz"
        if not path.exists():
            points, fields = compute()
            CACHE.mkdir(parents=True, exist_ok=True)
            np.savez(path, **{f"at_{k}": v for k, v in points.items()}, **{f"is_{k}": v for k, v in fields.items()})
        with np.load(path) as file:
            return tuple({k[3:]: file[k] for k in file if k.startswith(prefix)} for prefix in ("at_", "is_"))

    return reference


def scatter(count, *ranges):
    return np.random.default_rng(0).uniform(*np.transpose(ranges), (count, len(ranges))).T


def fourier_at(values, length, *coordinates):
    """Trigonometric interpolation of (times, n, ...) values on a periodic grid from 0, at scattered points."""
    n, axes = values.shape[1], "ijk"[: len(coordinates)]
    waves = [np.exp(2j * np.pi / length * np.outer(x, np.fft.fftfreq(n, 1 / n))) for x in coordinates]
    modes = np.fft.fftn(values, axes=range(1, values.ndim), norm="forward")
    return np.einsum(f"t{axes},{','.join('p' + a for a in axes)}->tp", modes, *waves, optimize=True).real


def pypde_solve(equation, state, times, **options):
    """py-pde's solve, keeping the state at `times`. Notes the time of the stepping alone, by py-pde's own profiler."""
    import pde

    storage = pde.MemoryStorage()
    equation.solve(state, t_range=times[-1], tracker=storage.tracker(list(times)), **options)
    pypde_solve.stepping += equation.diagnostics["controller"]["profiler"]["solver"]
    return storage


pypde_solve.stepping = 0.0


def best_fit(misfits, start, names):
    """The least-squares estimate of an exact model, as ({}, name -> (value, standard error))."""
    from scipy.optimize import least_squares

    fit = least_squares(
        misfits, start, "3-point", x_scale=np.abs(start), xtol=1e-12, ftol=1e-12, gtol=1e-12, diff_step=1e-4
    )
    variance = np.diag(np.linalg.inv(fit.jac.T @ fit.jac)) * 2 * fit.cost / (len(fit.fun) - len(start))
    return {}, {
        name: np.array(pair) for name, pair in zip(names, zip(fit.x, np.sqrt(variance), strict=False), strict=False)
    }


def standard_errors_from(reference):
    """A fit's error: its largest distance from the best fit, in standard errors. The aim is 0.1."""
    return lambda found: max(
        abs(float(found[name]) - value) / stderr for name, (value, stderr) in reference()[1].items()
    )
