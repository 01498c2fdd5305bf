"""Five rates of a predator-prey model, to 0.1 standard errors. The reference is the fit with DOP853 at 1e-12.

The readings are synthetic: the rates (1.1, 0.4, 0.5, 0.1, 30), and normal noise of 0.1.
"""

import common
import numpy as np

NAMES, START, T = ["a", "b", "c", "d", "K"], [0.8, 0.3, 0.6, 0.15, 20], np.linspace(0, 15, 61)[1:]
FILE = common.HERE / "fit_ode.csv"


def _exact(p):
    from scipy.integrate import solve_ivp

    def rate(t, y):
        return (p[0] * y[0] * (1 - y[0] / p[4]) - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1])

    return solve_ivp(rate, (0, 15), [10, 2], "DOP853", T, rtol=1e-12, atol=1e-12).y.T


READINGS = np.loadtxt(FILE, delimiter=",", skiprows=1)[:, 1:]


@common.cached
def reference():
    return common.best_fit(lambda p: (_exact(p) - READINGS).ravel(), [1.1, 0.4, 0.5, 0.1, 30], NAMES)


error = common.standard_errors_from(reference)


def with_scipy(rtol=1e-4):
    from scipy.integrate import solve_ivp
    from scipy.optimize import least_squares

    def misfits(p):
        a, b, c, d, K = p

        def rate(t, y):
            return (a * y[0] * (1 - y[0] / K) - b * y[0] * y[1], d * y[0] * y[1] - c * y[1])

        return (solve_ivp(rate, (0, 15), [10, 2], t_eval=T, rtol=rtol, atol=rtol).y.T - READINGS).ravel() / 0.1

    fit = least_squares(misfits, START, x_scale=START, ftol=1e-4)
    stderr = np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
    return lambda: dict(zip(NAMES, fit.x, strict=False), stderr=stderr)
