"""Integral equations, and equations with a kernel in space."""

import math

import numpy as np
import pytest
from numpy import cos, exp, pi, sin, sqrt
from scipy.optimize import curve_fit
from scipy.special import erfcx

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import Error

X = np.linspace(0, 1, 21)[1:]
T = X[:, None]
RING = "x in [0, 2*pi] periodic; t in [0, 1]; u(x, 0) = cos(x)\n"


def solve(text, tol=1e-6, data=None):
    found = solution.solve(compiler.compile_model(text, data=data), tol=tol)
    assert found.converged
    return found


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("u = exp(x) - x + integral(x*s*u(s) for s in [0, 1])", exp(X)),
        ("u = 1 + integral(u(s) for s in [0, 1])/2", 2 + 0 * X),
        ("u = 9*x - 81*integral((x - s)*u(s) for s in [0, x])", sin(9 * X)),
        ("u' + u = integral(exp(-s)*u(x - s) for s in [0, x]); u(0) = 1", (1 + exp(-2 * X)) / 2),
        ("u = 1 - integral(u(s)/sqrt(x - s) for s in [0, x])", erfcx(sqrt(pi * X))),
        ("integral(u(s)/sqrt(x - s) for s in [0, x]) = x", 2 / pi * sqrt(X)),
        ("u + integral(log(abs(x - s))*u(s) for s in [0, 1]) = x*log(x) + (1 - x)*log(1 - x)", 1 + 0 * X),
        ("u'' + pi^2*sin(pi*x) = x/2 - integral(x*u(s)^2 for s in [0, 1]); u = 0 on boundary", sin(pi * X)),
    ],
)
def test_steady_equations(text, exact):
    assert solve("x in [0, 1]\n" + text, 1e-5).evaluate("u", x=X) == pytest.approx(exact, abs=3e-5)


@pytest.mark.parametrize(
    ("rate", "growth"),
    [
        ("integral(cos(x - s)*u(s, t) for s in [0, 2*pi])", pi * T),
        ("u_xx + mean(u(s, t) for s in [x - 1, x + 1])", (sin(1) - 1) * T),
        ("1e4*integral(exp(-(s/0.01)^2)*(u(x - s, t) - u) for s in [-pi, pi])", 100 * sqrt(pi) * np.expm1(-2.5e-5) * T),
        ("integral(cos(x - s - t)*u(s, t) for s in [0, 2*pi])/pi", (1 - exp(-1j * T)) / 1j),
    ],
)
def test_a_wave_grows_as_the_kernels_transform_says(rate, growth):
    found = solve(f"{RING}u_t = {rate}").evaluate("u", x=6 * X, t=T)
    assert found == pytest.approx(exp(6j * X + growth).real, abs=1e-5 * np.abs(exp(growth)).max())


def test_a_kernel_on_the_whole_line():
    found = solve("x in [-inf, inf]; u - integral(exp(-abs(x - s))*u(s) for s in [-inf, inf])/4 = exp(-abs(x))", 1e-4)
    assert found.evaluate("u", x=5 * X) == pytest.approx(sqrt(2) * exp(-5 * X / sqrt(2)), abs=3e-4)


def test_a_singular_integral_of_a_solution_is_evaluated():
    found = solve("x in [0, 1]; u' = 1; u(0) = 0")
    assert found.evaluate("integral(u(s)/sqrt(x - s) for s in [0, x])", x=X) == pytest.approx(4 / 3 * X**1.5)


def test_the_reach_of_a_kernel_is_fitted():
    def wave(t, reach):
        return exp(t * (sin(reach) / reach - 1))

    readings = wave(X, 1.2) + 0.003 * np.random.default_rng(0).standard_normal(len(X))
    text = RING + "unknown a ~ 1 in [0.2, 2]; u_t = mean(u(s, t) for s in [x - a, x + a]) - u"
    found = solve(text, 1e-5, {"x": 0 * X, "t": X, "u": readings})
    (reach,), ((variance,),) = curve_fit(wave, X, readings, [1.0])
    assert found.unknowns["a"].value == pytest.approx(reach, abs=0.05 * sqrt(variance))
    assert found.unknowns["a"].stderr == pytest.approx(sqrt(variance), rel=0.02)
    assert found.stderr("integral(u(s, t) for s in [0, a])", t=0) == pytest.approx(
        cos(reach) * sqrt(variance), rel=0.03
    )


@pytest.mark.parametrize(
    ("integral", "cause"),
    [
        ("integral(u(s)/(x - s) for s in [0, x])", "cannot be integrated"),
        ("integral(u(s)/abs(x - s)^1.5 for s in [0, 1])", "cannot be integrated"),
        ("integral(u(s)/s for s in [0, 1])", "cannot be integrated"),
        ("integral(u(s) for s in [x - 1, x])", "outside the domain"),
        ("integral(exp(-x*u(s)) for s in [0, 1])", "no short sum"),
    ],
)
def test_refusals(integral, cause):
    with pytest.raises(Error, match=cause):
        solve(f"x in [0, 1]; field u; u = 1 + {integral}")


def test_a_narrow_kernel_away_from_its_point():
    text = """x in [-30, 80]; t in [0, 1]; u = exp(-x^2/25) at t = 0
        u_t = -u + integral(exp(-((x - s - 17)/0.01)^2)/(0.01*sqrt(pi))*u(s, t) for s in [-30, 80])"""
    found, x = solution.solve(compiler.compile_model(text), tol=1e-3), np.linspace(-30, 80, 200)
    exact = sum(np.exp(-1 - (x - 17 * k) ** 2 / 25) / math.factorial(k) for k in range(8))
    assert found.converged and np.abs(found.evaluate("u", x=x, t=1) - exact).max() < 5e-4


def test_abels_kernel_as_a_difference_of_squares():
    text = "r in [0.1, 1]; field e; integral(2*e(s)*s/sqrt(s^2 - r^2) for s in [r, 1]) = 4/3*(1 - r^2)^1.5"
    found, r = solution.solve(compiler.compile_model(text)), np.linspace(0.1, 1, 20)
    assert found.converged and np.abs(found.evaluate("e", r=r) - 1 + r**2).max() < 1e-4
