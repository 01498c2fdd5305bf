"""Intervals whose ends are infinite, move, or are unknown."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sqrt
from scipy.optimize import brentq, curve_fit
from scipy.special import erf, erfc, k0

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import ConvergenceWarning, Error, UsageError
from symbolic_pinn.symbolic import checks, printing

X = np.linspace(0, 1, 21)[1:]
T = X[:, None]
MELT = "x in [0, s]; t in [0, 1]; field u, s(t); u_t = u_xx; u(s, t) = 0; s' = -u_x at x = s\n"
THICK = MELT + "u = exp(t + 1) - 1 at x = 0; s(0) = 1; u = exp(1 - x) - 1 at t = 0"


def solve(text, tol=1e-6, data=None):
    found = solution.solve(compiler.compile_model(text, data=data), tol=tol)
    assert found.converged
    return found


def error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("text", "x", "exact"),
    [
        ("x in [0, inf]; 1e-12*u'' = u; u(0) = 1; u(inf) = 0", 5e-6 * X, exp(-5 * X)),
        ("x in [-inf, 3e4]; 1e8*u'' = u; u(3e4) = 1; u'(-inf) = 0", 3e4 - 5e4 * X, exp(-5 * X)),
        ("x in [0, inf]; u'' = 6*u^2; u(0) = 1; u = 0 at x = inf", 9 * X, (1 + 9 * X) ** -2),
        ("spherical x; x in [0.002, inf]; laplace(u) = 0; u(0.002) = 1; u(inf) = 0", 0.002 / X, X),
        ("cylindrical x; x in [1, inf]; laplace(u) = u/100; u(1) = 1; u(inf) = 0", 10 * X + 1, k0(X + 0.1) / k0(0.1)),
        ("x in [-inf, inf]; 4*u - u'' = delta(x - 700); u = 0 on boundary", 698 + 4 * X, exp(-abs(8 * X - 4)) / 4),
        ("x in [0, inf]; k = 1 if x < 1 else 4; (k*u')' = u*(k - 1)/3; u(0) = 1; u(inf) = 0", 1 + X, exp(-X / 2) / 3),
        ("x in [0, inf]; u'''' = -4*u; u(0) = 1; u''(0) = 0; u(inf) = 0; u'(inf) = 0", X, exp(-X) * cos(X)),
        ("x in [0, inf]; u' = -u^2; u(0) = 1", 9 * X, 1 / (1 + 9 * X)),
    ],
)
def test_infinite_intervals_in_any_units(text, x, exact):
    assert error(solve(text).evaluate("u", x=x), exact) < 3e-6


def test_a_field_that_grows_like_x_goes_on_beyond_the_cut():
    found = solve("y in [0, inf]; 1e-6*f''' + f*f''/2 = 0; f(0) = 0; f'(0) = 0; f'(inf) = 25")
    assert found.evaluate("f''", y=0) == pytest.approx(0.33205733622 * 25 * 5000, rel=1e-5)
    assert found.evaluate("25*y - f", y=0.1) == pytest.approx(1.7207876575 * 0.005, rel=1e-5)
    assert found.evaluate("f'(inf)") == pytest.approx(25)
    assert 5e-4 < found.model.coordinates[0].high < 3e-3


def test_a_pulse_far_from_the_origin_travels_and_keeps_its_mass():
    text = "x in [-inf, inf]; t in [0, 1]; u_t + 3*u_x = u_xx/10; u = 0 on boundary; u = exp(-(x - 50)^2) at t = 0"
    found, spread = solve(text, 1e-4), 1 + 0.4 * T
    assert (
        error(found.evaluate("u", x=47 + 9 * X, t=T), exp(-((9 * X - 3 - 3 * T) ** 2) / spread) / sqrt(spread)) < 3e-4
    )
    assert found.evaluate("integral(u)", t=1) == pytest.approx(sqrt(pi), rel=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "cylindrical r; r in [1, inf]; laplace(u) = 0; u(1) = 1; u(inf) = 0",
        "t in [0, inf]; u'' = -u; u(0) = 1; u'(0) = 0",
    ],
)
def test_a_solution_without_a_limit_is_not_called_converged(text):
    with pytest.warns(ConvergenceWarning, match="does not come to a limit"):
        assert not solution.solve(compiler.compile_model(text)).converged


def test_a_melt_grows_from_nothing():
    found = solve(MELT + "u(0, t) = 1; s(0) = 0; u = 0 at t = 0", 1e-3)
    rate = brentq(lambda a: a * exp(a * a) * erf(a) - 1 / sqrt(pi), 0.1, 2)
    assert error(found.evaluate("s", t=X), 2 * rate * sqrt(X)) < 1e-3
    assert error(found.evaluate("u", x=2 * rate * X * sqrt(T), t=T), 1 - erf(rate * X) / erf(rate) + 0 * T) < 2e-3


def test_a_moving_end_is_read_in_the_users_own_coordinate(tmp_path):
    solve(THICK).save(tmp_path / "melt.safetensors")
    found, x = solution.load(tmp_path / "melt.safetensors"), X * (1 + T)
    assert error(found.evaluate("u_t", x=x, t=T), exp(1 + T - x)) < 1e-5
    assert error(found.evaluate("integral(u)", t=X), exp(1 + X) - 2 - X) < 1e-5
    assert error(found.evaluate("u(0.5, t)", t=X), exp(0.5 + X) - 1) < 1e-5
    assert found.evaluate("diff(u(s, t), t)", t=0.5) == pytest.approx(0, abs=1e-5)
    with pytest.raises(UsageError, match="outside the domain"):
        found.evaluate("u", x=1.6, t=0.5)
    assert found.plot().axes[0].get_xlim()[1] == pytest.approx(2, rel=0.01)


def test_an_end_that_moves_into_an_infinite_interval():
    text = "x in [t, inf]; t in [0, 1]; u_t = u_xx; u = 1 at x = t; u = 0 at x = inf; u = exp(-x) at t = 0"
    assert error(solve(text, 1e-4).evaluate("u", x=T + X, t=T), exp(-X) + 0 * T) < 3e-4


def test_a_spare_condition_finds_a_free_end():
    found = solve("unknown L; x in [0, L]; u'' = 2e6; u(0) = 4; u(L) = 0; u'(L) = 0")
    assert found.unknowns["L"].value == pytest.approx(0.002, rel=1e-5)


def test_a_length_is_fitted_with_its_standard_error():
    def fin(x, length):
        return np.cosh(20 * (length - x)) / np.cosh(20 * length)

    readings = fin(0.06 * X, 0.08) + 0.002 * np.random.default_rng(0).standard_normal(len(X))
    found = solve("unknown L; x in [0, L]; u'' = 400*u; u(0) = 1; u'(L) = 0", data={"x": 0.06 * X, "u": readings})
    (length,), ((variance,),) = curve_fit(fin, 0.06 * X, readings, [0.1])
    assert found.unknowns["L"].value == pytest.approx(length, abs=0.05 * sqrt(variance))
    assert found.unknowns["L"].stderr == pytest.approx(sqrt(variance), rel=0.02)
    slope = (fin(0.05, length + 1e-7) - fin(0.05, length)) / 1e-7
    assert found.stderr("u", x=0.05) == pytest.approx(abs(slope) * sqrt(variance), rel=0.02)


def test_a_rate_is_fitted_on_an_infinite_interval():
    readings = exp(-3 * X) + 0.01 * np.random.default_rng(0).standard_normal(len(X))
    text = "unknown m > 0; x in [0, inf]; u'' = m^2*u; u(0) = 1; u(inf) = 0"
    found = solve(text, 1e-5, {"x": 1e-3 * X, "u": readings})
    (rate,), ((variance,),) = curve_fit(lambda x, m: exp(-m * x), 1e-3 * X, readings, [3e3])
    assert found.unknowns["m"].value == pytest.approx(rate, abs=0.05 * sqrt(variance))


def test_ends_are_printed_as_written():
    model = compiler.compile_model("x in [s, inf]; t in [0, 1]; field u, s(t); u_t = u_xx; s' = u_x(s, t)")
    assert "x in [s, inf]" in printing.describe(model)
    assert "u_x(s, t)" in printing.describe(model)
    assert r"\left[s, \infty\right]" in printing.model_latex(model)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (THICK.replace("s' = -u_x at x = s", ""), "nothing determines the moving end s"),
        (THICK.replace("u(s, t) = 0", ""), "at x = s"),
        (THICK.replace("s(t)", "s"), "cannot be an end"),
        (THICK.replace("s(0) = 1", "s(0) = -1"), "ends .* cross"),
        (THICK + "; u = 1 at x = 0.5", "fixed place"),
        ("x in [0, L]; u'' = 1; u(0) = 0; u = 0 at x = L", "nothing can determine L"),
        ("x in [0, inf]; u'' = u; u(0) = 1", "at x = inf"),
        ("x in [0, 1]; u'' = u; u(0) = 1; u(inf) = 0", "does not reach inf"),
        ("x in [inf, 0]; u'' = u", "empty"),
        ("x in [0, inf] periodic; u'' = u", "period"),
        ("x in [0, inf]; u'' = u; u(0) = 1; mean(u) = 0", "no mean"),
        ("x in [0, 1]; y in [0, 1 + x]; laplace(u) = 1", "depends on the place"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(Error, match=cause):
        checks.check(compiler.compile_model(text))


def test_just_past_a_thin_layer_is_the_value_at_its_end():
    found = solve(MELT + "u(0, t) = 1; s(0) = 0; u = 0 at t = 0", tol=1e-3)
    assert abs(found.evaluate("u", x=2e-3, t=0)) < 1e-2


@pytest.mark.parametrize(
    ("lines", "expr", "known"),
    [
        (  # von Kármán's rotating disk
            "F'' = F^2 - G^2 + H*F'; G'' = 2*F*G + H*G'; H' = -2*F\n"
            "F(0) = 0; G(0) = 1; H(0) = 0; F(inf) = 0; G(inf) = 0",
            "F'",
            0.510233,
        ),
        (  # free convection on a vertical plate, in air
            "f''' + 3*f*f'' - 2*f'^2 + T = 0; T'' + 2.16*f*T' = 0\n"
            "f(0) = 0; f'(0) = 0; T(0) = 1; f'(inf) = 0; T(inf) = 0",
            "T'",
            -0.504634,
        ),
        ("f'' + f'/x - f/x^2 + f*(1 - f^2) = 0; f(0) = 0; f(inf) = 1", "f'", 0.583189),  # a Ginzburg-Landau vortex
    ],
)
def test_a_similarity_solution_needs_no_guess(lines, expr, known):
    assert solve(f"x in [0, inf]; {lines}", 1e-4).evaluate(expr, x=0) == pytest.approx(known, rel=1e-4)


def test_the_start_of_a_moving_end_is_no_spare_condition():
    text = THICK.replace("u_t = u_xx", "u_t = k*u_xx")
    found = solve(text, 1e-4, {"t": X, "s": 1 + X})
    assert found.unknowns["k"].value == pytest.approx(1, rel=1e-3)
    assert found.predict({"k": 1}).evaluate("s", t=1) == pytest.approx(2, rel=1e-4)


def test_the_speed_of_a_travelling_wave():
    text = "x in [-inf, inf]; unknown c; u'' + c*u' + u*(1 - u)*(u - 0.3) = 0; u(-inf) = 1; u(inf) = 0; u(0) = 0.5"
    assert solve(text, 1e-4).unknowns["c"].value == pytest.approx(0.2 * sqrt(2), rel=1e-4)


def test_a_tracer_test_on_a_half_line_needs_no_guess():
    t, speed, dispersion = np.linspace(600, 36000, 50), 2e-5, 1.5e-7
    ahead, behind = ((0.3 + sign * speed * t) / (2 * sqrt(dispersion * t)) for sign in (-1, 1))
    readings = {"t": t, "x": 0 * t + 0.3, "C": 50 * (erfc(ahead) + exp(0.3 * speed / dispersion) * erfc(behind))}
    text = """x in [0, inf]; t in [0, 36000]; unknown v, D > 0; C_t + v*C_x = D*C_xx
        C = 0 at t = 0; C = 100 at x = 0; C = 0 at x = inf"""
    found = solve(text, 1e-3, readings).unknowns
    assert (found["v"].value, found["D"].value) == pytest.approx((speed, dispersion), rel=1e-2)
