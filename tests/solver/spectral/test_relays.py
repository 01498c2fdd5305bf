"""A heater in a rod that one sensor switches, against a cosine series that is exact between the switches."""

import numpy as np
import pytest
from numpy import cos, exp, pi
from scipy.optimize import brentq, curve_fit

import symbolic_pinn as spn

TEXT = "x in [0, 1]; t in [0, {end}]; u_t = u_xx - u + ({power} if u(0.5, t) < 2 else 0)*exp(-100*x^2)\n"
CONDITIONS = "u = 0 at t = 0; u_x = 0 on boundary"
WAVES = pi * np.arange(60)
RATES = 1 + WAVES**2


def series(x, t, power=50.0):
    level = power * 0.1 * pi**0.5 * exp(-(WAVES**2) / 400) / RATES / (1 + (WAVES == 0))
    state, start, on, found = 0 * WAVES, 0.0, True, np.zeros((len(WAVES), len(t)))
    while start < t.max():

        def modes(since, state=state, rest=level * on):
            return rest[:, None] + (state - rest)[:, None] * exp(-np.outer(RATES, since))

        def sensor(since, modes=modes):
            return cos(WAVES / 2) @ modes(since) - 2

        grid = np.arange(1, 1500) / 1000
        past = np.argmax((sensor(grid) > 0) == on)
        length = brentq(lambda since, sensor=sensor: sensor(since)[0], grid[past - 1], grid[past], xtol=1e-14)
        found[:, t >= start] = modes(t[t >= start] - start)
        state, start, on = modes(length)[:, 0], start + length, not on
    return cos(np.outer(x, WAVES)) @ found


@pytest.mark.parametrize("tol", [1e-2, 1e-3])
def test_the_switches_keep_their_phase(tol):
    solution = spn.compile(TEXT.format(end=3, power=50) + CONDITIONS).solve(tol=tol)
    x, t = np.linspace(0, 1, 50), np.linspace(0, 3, 601)[1:]
    error = solution.evaluate("u", x=x[:, None], t=t) - series(x, t)
    assert solution.converged and np.sqrt(np.mean(error**2)) < tol * series(x, t).std()


def test_a_fit_follows_the_switches():
    t = np.linspace(0.6, 1.2, 40)
    readings = series([0.1], t)[0] + np.random.default_rng(0).normal(0, 0.02, len(t))
    (best,), ((variance,),) = curve_fit(lambda t, power: series([0.1], t, power)[0], t, readings, [50])
    text = "unknown P ~ 50.5\n" + TEXT.format(end=1.2, power="P") + CONDITIONS
    found = spn.compile(text, data={"x": 0 * t + 0.1, "t": t, "u": readings}).solve(tol=1e-3).unknowns["P"]
    assert found.stderr == pytest.approx(variance**0.5, rel=0.1) and abs(found.value - best) < 0.3 * found.stderr
