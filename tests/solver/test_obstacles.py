"""Obstacles, written with `min` and `max`."""

import numpy as np
import pytest
from numpy import exp, pi, sin, sqrt
from scipy.optimize import curve_fit

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import Error

X = np.linspace(0, 1, 41)
T = X[:, None]


def solve(text, tol=1e-4, data=None):
    found = solution.solve(compiler.compile_model(text, data=data), tol=tol)
    assert found.converged
    return found


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("x in [0, 2]; min(2 - u'', u) = 0; u(0) = 0.9; u(2) = 0", "max(sqrt(0.9) - x, 0)^2"),
        ("x in [0, 2e-3]; max(1e-9*u'' - 2, -u) = 0; u(0) = 900; u(2e-3) = 0", "1e3*max(sqrt(0.9) - 1e3*x, 0)^2"),
        ("x in [0, 2]; field u; u = max(0, u + u'' - 2); u(0) = 0.9; u(2) = 0", "max(sqrt(0.9) - x, 0)^2"),
        (
            "x in [-2, 2]; min(-u'', u - 1 + x^2) = 0; u = 0 on boundary; a = 2 - sqrt(3)",
            "1 - x^2 if abs(x) < a else 2*a*(2 - abs(x))",
        ),
        (
            "x in [0, 2]; max(min(-u'' - 2, u + 1), u - 0.36) = 0; u = 0 on boundary",
            "0.36 - max(abs(x - 1) - 0.4, 0)^2",
        ),
        (
            "x in [0, 2]; t in [0, 1]; z = max(t + 0.5 - x, 0); g = exp(z) - 1 - z\n"
            "min(u_t - u_xx + 1, u) = 0; u = g on boundary; u = g at t = 0",
            "g",
        ),
        (
            "x in [0, 1.5]; y in [0, 1.5]; r2 = max(x^2 + y^2, 1); g = (r2 - 1 - log(r2))/2\n"
            "min(2 - laplace(u), u) = 0; u = g on boundary",
            "g",
        ),
    ],
)
def test_the_error_is_within_the_tolerance(text, exact):
    tol = 1e-3 if "y in" in text else 1e-4
    assert solve(f"{text}; exact u = {exact}", tol).errors["u"] < 2 * tol


def test_a_level_that_cannot_fall_below_zero():
    t = 5 * X
    exact = np.where(t < pi, sin(t), np.where(t < 1.5 * pi, 0, 1 + sin(t)))
    assert solve("t in [0, 5]; min(y' - cos(t), y) = 0; y(0) = 0").evaluate("y", t=t) == pytest.approx(exact, abs=1e-4)


def test_an_american_put_agrees_with_a_binomial_tree():
    steps, rate, sigma = 2000, 0.06, 0.3
    up, discount = exp(sigma / sqrt(steps)), exp(-rate / steps)
    chance, values = (1 / discount - 1 / up) / (up - 1 / up), np.zeros(steps + 2)
    for n in range(steps, -1, -1):
        held = discount * (chance * values[1:] + (1 - chance) * values[:-1])
        values = np.maximum(held, 40 - 36 * up ** np.arange(-n, n + 1, 2.0))
    text = """S in [0, 160]; t in [0, 1]; max(V_t + 0.3^2*S^2*V_SS/2 + 0.06*(S*V_S - V), max(40 - S, 0) - V) = 0
        V = max(40 - S, 0) at t = 1; V = 40 at S = 0; V = 0 at S = 160"""
    assert solve(text).evaluate("V", S=36, t=0) == pytest.approx(values[0], abs=3e-3)


def test_a_rate_of_consumption_is_fitted():
    def profile(x, rate):
        return np.maximum(1 - sqrt(rate / 2) * x, 0) ** 2

    readings = profile(X, 5) + 0.01 * np.random.default_rng(0).standard_normal(len(X))
    text = "unknown q ~ 3 > 0; x in [0, 1]; min(q - u'', u) = 0; u(0) = 1; u'(1) = 0"
    found = solve(text, data={"x": X, "u": readings})
    (rate,), ((variance,),) = curve_fit(profile, X, readings, [3.0])
    assert found.unknowns["q"].value == pytest.approx(rate, abs=0.05 * sqrt(variance))
    assert found.unknowns["q"].stderr == pytest.approx(sqrt(variance), rel=0.05)


def test_an_inequality_points_to_the_form_with_min():
    with pytest.raises(Error, match=r"min\("):
        compiler.compile_model("x in [0, 1]; -u'' = 1; u >= 0")


def test_contact_at_the_boundary():
    known = "(x^2 + y^2)^0.75*cos(1.5*atan2(y, x))"
    text = f"x in [-1, 1]; y in [0, 1]; laplace(u) = 0; min(dn(u), u) = 0 at y = 0; u = {known} elsewhere"
    assert solve(f"{text}; exact u = {known}").errors["u"] < 1e-4
    line = solve("x in [0, 1]; u'' = 2; min(-u', u + 0.2) = 0 at x = 0; u(1) = 0; exact u = x^2 - 0.8*x - 0.2")
    assert line.errors["u"] < 1e-4


def test_an_obstacle_beside_a_kernel():
    source = "2 - x/3 + integral(x*u(s) for s in [0, 2])"
    found = solve(f"x in [0, 2]; min({source} - u'', u) = 0; u(0) = 1; u(2) = 0; exact u = max(1 - x, 0)^2")
    assert found.errors["u"] < 1e-4


def test_the_penalty_of_an_ode_is_judged_too():
    t = 10 * X
    pushed = solve("t in [0, 10]; max(v' - 1e-6*exp(3*t), v - 1) = 0; v(0) = 0")
    assert pushed.evaluate("v", t=t) == pytest.approx(np.minimum(1, 1e-6 / 3 * np.expm1(3 * t)), abs=1e-4)
    dropped = solve("t in [0, 10]; min(y'' + 0.5, y) = 0; y(0) = 1; y'(0) = 0")
    assert dropped.evaluate("y", t=t) == pytest.approx(1 - ((t + 2) % 4 - 2) ** 2 / 4, abs=1e-4)


@pytest.mark.parametrize("bump", ["0.002 - (x - 0.37)**2/0.2", "0.12*exp(-((x - 0.5)/0.1)**2) - 0.1"])
def test_a_string_is_lifted_by_a_tip_that_lies_between_the_points(bump):
    found = solve(f"x in [0, 1]; min(-100*u'', u - ({bump})) = 0; u = 0 on boundary")
    x = np.linspace(0, 1, 20001)[1:-1]
    height = found.evaluate(bump, x=x)
    left, right = (height / x).argmax(), (height / (1 - x)).argmax()
    tangents = np.where(x < x[left], height[left] * x / x[left], height[right] * (1 - x) / (1 - x[right]))
    exact = np.where((x[left] <= x) & (x <= x[right]), height, tangents)
    assert np.abs(found.evaluate("u", x=x) - exact).max() < 3e-4 * exact.max()


def test_the_loss_weighs_an_obstacle_like_its_equation():
    problem = spn.compile("x in [0, 1]; min(-2e5*u'' + 3e5, u + 0.05) = 0; u = 0 on boundary").double()

    def cable(curved):
        ends = (0.05 / 0.75) ** 0.5 / curved
        return lambda x: 0.75 * curved**2 * ((ends - x).relu() ** 2 + (x - 1 + ends).relu() ** 2) - 0.05

    exact, near, through = (problem.loss(u).item() for u in (cable(1), cable(1.01), lambda x: 0.75 * x * (x - 1)))
    assert exact < 1e-20 and 100 * near < through
