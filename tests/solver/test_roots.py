"""Fractional powers of a quantity that runs out, against closed forms."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import symbolic_pinn as spn
from symbolic_pinn.errors import ConvergenceWarning

T = np.linspace(0, 300, 61)


def level(t, k, power=0.5, start=1.0):
    return np.maximum(start ** (1 - power) - (1 - power) * k * t, 0) ** (1 / (1 - power))


@pytest.mark.parametrize("power", [0.5, 0.7])
def test_a_tank_stays_empty(power):
    solution = spn.compile(f"t in [0, 300]; h' = -0.02*h^{power}; h(0) = 1").solve()
    assert solution.converged
    np.testing.assert_allclose(solution.evaluate("h", t=T), level(T, 0.02, power), atol=1e-5)


def test_a_network_follows_the_tank_until_it_is_empty_and_beyond():
    solution = spn.compile("t in [0, 300]; h' = -0.01*sqrt(h); h(0) = 1").solve(method="network", tol=1e-3)
    assert solution.converged
    np.testing.assert_allclose(solution.evaluate("h", t=T), level(T, 0.01), atol=1e-3)


def test_the_order_of_a_reaction_that_runs_to_completion():
    readings = level(T, 0.015, 0.6) + np.random.default_rng(0).normal(0, 0.005, len(T))
    best, covariance = curve_fit(level, T, readings, [0.015, 0.6])
    text = "t in [0, 300]; unknown k, n; c' = -k*c^n; c(0) = 1"
    found = spn.compile(text, data={"t": T, "c": readings}).solve().unknowns
    assert [found[name].value for name in "kn"] == pytest.approx(best, rel=1e-3)
    assert [found[name].stderr for name in "kn"] == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.02)


def test_two_tanks_come_to_one_level():
    solution = spn.compile("t in [0, 300]; q = 0.01*sqrt(a - b); a' = -q; b' = q; a(0) = 1; b(0) = 0").solve()
    assert solution.converged
    np.testing.assert_allclose(solution.evaluate("a", t=T), (1 + level(T, 0.02)) / 2, atol=1e-5)


def test_a_fit_to_readings_that_outlast_the_water():
    readings = level(T, 0.01) + np.random.default_rng(0).normal(0, 0.005, len(T))
    (best,), ((variance,),) = curve_fit(level, T, readings, [0.01])
    solution = spn.compile("t in [0, 300]; unknown k; h' = -k*sqrt(h); h(0) = 1", data={"t": T, "h": readings}).solve()
    found = solution.unknowns["k"]
    assert solution.converged and (found.value, found.stderr) == pytest.approx((best, variance**0.5), rel=1e-3)
    assert solution.profile("k") == pytest.approx(best + np.array([-2, 2]) * variance**0.5, rel=1e-3)


def test_a_family_of_tanks():
    solution = spn.compile("t in [0, 300]; parameter H in {0.5, 1, 4}; h' = -0.01*sqrt(h); h(0) = H").solve()
    assert solution.converged
    for start in (0.5, 1, 4):
        np.testing.assert_allclose(solution.evaluate("h", t=T, H=start), level(T, 0.01, start=start), atol=1e-4)


@pytest.mark.parametrize("timed", [False, True])
def test_a_catalyst_has_a_dead_core(timed):
    rate, start, at = ("c_t", "t in [0, 2]; c = 1 at t = 0", {"t": 2}) if timed else ("0", "", {})
    solution = spn.compile(
        f"x in [0, 1]; {rate} = c_xx - 50*sqrt(c); c_x = 0 at x = 0; c = 1 at x = 1; {start}"
    ).solve()
    x = np.linspace(0, 1, 50)
    assert solution.converged
    np.testing.assert_allclose(
        solution.evaluate("c", x=x, **at), np.maximum(1 - (1 - x) / 0.24**0.5, 0) ** 4, atol=3e-4
    )


def test_a_base_that_truly_turns_negative_ends_the_solve():
    with pytest.warns(ConvergenceWarning, match=r"sqrt\(y\) is not finite at t = 1.07"):
        assert not spn.compile("t in [0, 3]; y' = -1 + 0.1*sqrt(y); y(0) = 1").solve().converged


def test_a_profile_keeps_a_whole_power_of_a_negative_field():
    t, n = np.tile(np.linspace(0, 3, 20), 2), np.repeat([1, 3], 20)
    readings = -np.where(n == 1, np.exp(-0.7 * t), (1 + 1.4 * t) ** -0.5) + np.random.default_rng(0).normal(0, 2e-3, 40)
    text = "t in [0, 3]; parameter n in {1, 3}; unknown k; y' = -k*y^n; y(0) = -1"
    solution = spn.compile(text, data={"t": t, "n": n, "y": readings}).solve()
    found = solution.unknowns["k"]
    assert found.value == pytest.approx(0.7, rel=0.01)
    assert solution.profile("k") == pytest.approx(found.value + np.array([-2, 2]) * found.stderr, rel=1e-3)
