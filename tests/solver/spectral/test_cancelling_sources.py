"""Sources whose lobes cancel: a low degree misses them, and their size overstates the field's."""

import numpy as np
import pytest
from numpy import cos, exp, sin

import symbolic_pinn as spn

X, Y = np.random.default_rng(0).random((2, 4000))


def error(solution, exact, **points):
    return np.sqrt(np.mean((solution.evaluate("u", **points) - exact) ** 2)) / exact.std()


@pytest.mark.parametrize(("width", "tol"), [(0.041, 0.01), (0.066, 0.1), (0.106, 0.03)])
@pytest.mark.parametrize("other", ["", "v_t = v_xx + 100*exp(-30*x); v = 0 on boundary; v = 0 at t = 0"])
def test_a_field_far_below_its_expected_scale_is_not_taken_for_a_constant(width, tol, other):
    text = f"""x in [0, 1]; t in [0, 1]
        g = 300 + exp(-((x - 0.665)^2 + (t - 0.606)^2)/{width}^2) + cos(2.5*t)*cos(2*x + 1)/2
        u_t + u_xxxx/3 = diff(g, t) + diff(g, x, 4)/3
        u = g on boundary; u_x = diff(g, x) on boundary; u = g at t = 0; {other}"""
    solution = spn.compile(text).solve(tol=tol)
    exact = 300 + exp(-((X - 0.665) ** 2 + (Y - 0.606) ** 2) / width**2) + cos(2.5 * Y) * cos(2 * X + 1) / 2
    assert solution.converged and error(solution, exact, x=X, t=Y) < tol


@pytest.mark.parametrize("k", [46.1, 69.8])
def test_a_ripple_in_a_rod(k):
    text = f"""x in [0, 1]; t in [0, 1]; g = x + t*exp(-44*(x - 0.5)^2)*sin({k}*x)
        u_t - u_xx = diff(g, t) - diff(g, x, 2); u = g on boundary; u = g at t = 0"""
    solution = spn.compile(text).solve(tol=0.03)
    assert solution.converged and error(solution, X + Y * exp(-44 * (X - 0.5) ** 2) * sin(k * X), x=X, t=Y) < 0.03


def test_a_ripple_in_a_disk():
    text = """(x, y) in disk((0.5, 0.5), 0.75); g = x + 3*exp(-44*((x - 0.4)^2 + (y - 0.6)^2))*sin(50.7*x)
        laplace(u) = laplace(g); u = g on boundary"""
    solution = spn.compile(text).solve(tol=0.03)
    exact = X + 3 * exp(-44 * ((X - 0.4) ** 2 + (Y - 0.6) ** 2)) * sin(50.7 * X)
    assert solution.converged and error(solution, exact, x=X, y=Y) < 0.06


def test_a_forced_fluid_may_still_rest():
    text = """(x, y) in disk((0, 0), 1.5); field u, v, p; u_x + v_y = 0; u = 0 on boundary; v = 0 on boundary
        p_x = laplace(u); p_y = laplace(v) + exp(-3*y)"""
    solution = spn.compile(text).solve()
    assert solution.converged and np.abs(solution.evaluate("v", x=X, y=Y)).max() < 1e-6
