"""Two constants of a heated bar, to 0.1 standard errors. The reference is the fit of the series solution."""

import common
import numpy as np

SENSORS = np.array([0.03, 0.08, 0.15])
_TABLE = np.genfromtxt(
    (common.HERE / "heated_bar.csv").read_text("utf-8-sig").replace(",", ".").splitlines()[4:], delimiter=";"
)
T, READINGS = 60 * _TABLE[:, 0], _TABLE[:, 1:]
SEEN = np.isfinite(READINGS)


@common.cached
def reference():
    k, t = (np.arange(2000) + 0.5) * np.pi / 0.2, T[:, None]

    def misfits(p):
        rates, decay, ramp = p[0] * k**2 + p[1], np.sqrt(p[1] / p[0]), np.exp(-t / 120)
        steady = np.cosh(decay * (0.2 - SENSORS)) / np.cosh(decay * 0.2)
        lags = 10 * k / (k**2 + decay**2) * (ramp - np.exp(-rates * t)) / (120 * rates - 1)
        return (20 + 60 * ((1 - ramp) * steady - lags @ np.sin(np.outer(k, SENSORS))) - READINGS)[SEEN]

    return common.best_fit(misfits, [1e-4, 1e-3], ["D", "loss"])


error = common.standard_errors_from(reference)


def with_lmfit(n=20, rtol=1e-5):
    """The method of lines, from guesses that are twice too small and too large. The `.pde` file has no guess."""
    import lmfit
    from scipy.integrate import odeint

    def misfits(p):
        D, loss = p["D"].value * (n / 0.2) ** 2, p["loss"].value

        def rate(u, t):
            return D * np.diff(np.concatenate([[80 - 60 * np.exp(-t / 120)], u, u[-2:-1]]), 2) - loss * (u - 20)

        u = odeint(rate, np.full(n, 20.0), [0, *T], rtol=rtol, atol=rtol, ml=1, mu=1)[1:]
        return (u[:, np.rint(SENSORS * n / 0.2).astype(int) - 1] - READINGS)[SEEN]

    fit = lmfit.minimize(misfits, lmfit.create_params(D=5e-5, loss=3e-3), epsfcn=1e-6, xtol=1e-4, ftol=1e-4)
    return fit.params.valuesdict
