"""Given terms that the first points miss, in the scales, the integrals and the measure of the error."""

import numpy as np
import pytest
from scipy.integrate import quad

import symbolic_pinn as spn

X = np.linspace(0, 1, 50)


@pytest.mark.parametrize(
    ("weight", "function"),
    [
        ("10*exp(-400*(x - 0.37)^2)", lambda x: 10 * np.exp(-400 * (x - 0.37) ** 2)),
        ("1000*sin(61*x)", lambda x: 1000 * np.sin(61 * x)),
    ],
)
@pytest.mark.parametrize("plane", ["", "y in [0, 1]; dn(u) = 0 elsewhere"])
def test_the_weight_of_an_integral_is_resolved_though_the_field_is_a_parabola(weight, function, plane):
    text = f"x in [0, 1]; laplace(u) = -4*integral({weight}*u) - 1; u = 0 at x = 0; u = 0 at x = 1; {plane}"
    solution = spn.compile(text).solve()
    exact = X * (1 - X) / 2 / (1 - 2 * quad(lambda x: function(x) * x * (1 - x), 0, 1, limit=200)[0])
    assert solution.converged
    np.testing.assert_allclose(solution.evaluate("u", x=X, **{"y": 0.3} if plane else {}), exact, atol=1e-6)


def test_a_laser_spot_sets_the_scale_of_its_field():
    text = """(x, y) in disk((0, 0), 0.1); T = 0 on boundary
        -0.2*laplace(T) = 5/(pi*4e-8)*exp(-((x - 0.03)^2 + (y - 0.02)^2)/4e-8)"""
    problem = spn.compile(text)
    assert 0.1 < problem.form.scales.field_scale[0] < 10
    assert problem.solve(tol=1e-3).evaluate("T", x=0, y=0) == pytest.approx(-np.log(0.13) * 25 / (4 * np.pi), rel=1e-3)


def test_a_high_level_does_not_hide_a_poor_solution():
    text = """x in [0, 1]; y in [0, 1]; square = (x - 0.4022)^2 + (y - 0.3632)^2
        -laplace(u) = exp(-square/0.0009^2)/0.0009^2; u = 300 + x*y - log(square)/4 on boundary"""
    solution = spn.compile(text).solve(tol=0.1)
    exact = 300 + 0.7 * X - np.log((X - 0.4022) ** 2 + (0.7 - 0.3632) ** 2) / 4
    assert solution.converged and np.abs(solution.evaluate("u", x=X, y=0.7) - exact).max() < 0.03


def test_a_quench_that_starts_at_a_late_time():
    text = "x in [0, 1]; t in [1.7e9, 1.7e9 + 3600]; T_t = 1e-5*T_xx; T = 1 at t = 1.7e9; T = 0 on boundary"
    solution, n = spn.compile(text).solve(tol=1e-5), np.arange(1, 20, 2)
    exact = 4 / np.pi * (np.sin(n * np.pi / 2) / n) @ np.exp(-0.036 * (n * np.pi) ** 2)
    assert solution.converged and solution.evaluate("T", x=0.5, t=1.7e9 + 3600) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("place", [0.0625088, 0.12499])
def test_a_source_that_the_field_switches_on_beside_an_edge(place):
    level = place - place**2 / 2 + 2 * (1 - place) * place
    text = f"x in [0, 1]; -u'' = 1 + (2 if u > {level!r} else 0); u(0) = 0; u'(1) = 0"
    solution = spn.compile(text).solve(tol=2e-8)
    exact = X - X**2 / 2 + 2 * (1 - place) * X - np.maximum(X - place, 0) ** 2
    assert solution.converged and np.abs(solution.evaluate("u", x=X) - exact).max() < 6e-8
