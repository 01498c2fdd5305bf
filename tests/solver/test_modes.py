"""Eigenproblems, against known spectra."""

import numpy as np
import pytest
from numpy import pi, sin, sqrt
from scipy.optimize import curve_fit
from scipy.special import j0, jn_zeros, mathieu_a, mathieu_b

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import ConvergenceWarning, Error

N = np.arange(1, 6)
X = np.linspace(0, 1, 21)
STRING = "x in [0, 1]; -u'' = E*u; u = 0 on boundary"
CLAMPED = "w = 0 on boundary; dn(w) = 0 on boundary"


def solve(text, count, tol=1e-6, **options):
    modes = f"parameter mode in {{{', '.join(map(str, range(1, count + 1)))}}}; eigenvalue E(mode)\n"
    return solution.solve(compiler.compile_model(modes + text, **options), tol=tol)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x in [0, 2]; -u'' = E^2*u; dn(u) = 0 on boundary", pi / 2 * (N - 1)),
        ("x in [0, 2*pi] periodic; -u'' = E*u", [0, 1, 1, 4, 4]),
        ("t in [0, pi] periodic; y'' + (E - 10*cos(2*t))*y = 0", [mathieu_a(0, 5), mathieu_b(2, 5), mathieu_a(2, 5)]),
        ("x in [-1, 1]; ((1 - x^2)*u')' + E*u = 0", (N - 1) * N),
        ("x in [0, 1]; 10*u' - u'' = E*u; u = 0 on boundary", 25 + (pi * N) ** 2),
        ("x in [0, 2]; k = 1 if x < 1 else 4; -(k*u')' = E*k*u; u = 0 on boundary", (pi * N / 2) ** 2),
        ("x in [0, pi]; v - u'' = E*u; u - v'' = E*v; (u, v) = 0 on boundary", [0, 2, 3, 5, 8]),
        (f"x in [0, 1]; w'''' + E*w'' = 0; {CLAMPED}", [4 * pi**2, 4 * 4.493409457909**2, 16 * pi**2]),
        ("x in [0, 1]; -u'' = E^2*u; u(0) = 0; u'(1) = E^2*u(1)", [0.860333589019, 3.425618459482]),
        ("x in [0, 1]; u = E*integral(min(x, s)*u(s) for s in [0, 1])", (pi * (N[:3] - 0.5)) ** 2),
        ("x in [0, 2*pi] periodic; complex field u; 1j*u' - u'' + 0.5j*u = E*u", np.array([0, 0, 2, 2]) + 0.5j),
        ("x in [0, 1]; complex field u; -u'' = E*u; u(1) = 1j*u(0); u'(1) = 1j*u'(0)", (pi * (N[:3] - 0.5)) ** 2),
        ("x in [-inf, inf]; 1e-38*u'' + (E - x^2)*u = 0; u = 0 on boundary", 1e-19 * (2 * N - 1)),
        ("r in [0, inf]; -u''/2 - u/r = E*u; u = 0 on boundary", -0.5 / N[:3] ** 2),
        ("x in [-inf, inf]; -u''/2 - 3*delta(x)*u = E*u; u = 0 on boundary", [-4.5]),
        ("x in [0, 1]; y in [0, 1]; -laplace(u) = E*u; u = 0 on boundary", pi**2 * np.array([2, 5, 5, 8, 10])),
        ("(x, y) in disk((0, 0), 1); laplace(u) + E^2*u = 0; u = 0 on boundary", [2.404825558, 3.83170597, 3.83170597]),
    ],
)
def test_the_lowest_modes_come_in_order_with_their_repeats(text, values):
    found = solve(text, len(values))
    assert found.converged
    assert found.evaluate("E", mode=N[: len(values)]) == pytest.approx(values, abs=3e-6 * np.abs(values).max())


def test_modes_have_a_unit_norm_and_survive_saving(tmp_path):
    solve(STRING, 3).save(tmp_path / "modes.safetensors")
    found = solution.load(tmp_path / "modes.safetensors")
    assert found.evaluate("u", x=X, mode=N[:3, None]) == pytest.approx(sqrt(2) * sin(pi * N[:3, None] * X), abs=1e-5)
    assert found.evaluate("integral(u'^2)/E(1)", mode=3) == pytest.approx(9)
    assert found.unknowns["E(2)"].value == pytest.approx(4 * pi**2)
    assert "E(1) = 9.8696044" in found.summary()
    assert found.plot().axes


def test_modes_of_one_eigenvalue_are_orthogonal():
    x = np.linspace(0, 2 * pi, 64, endpoint=False)
    modes = solve("x in [0, 2*pi] periodic; -u'' = E*u", 5).evaluate("u", x=x, mode=N[:, None])
    assert modes @ modes.T * x[1] == pytest.approx(np.eye(5), abs=1e-5)


def test_a_condition_sets_the_size():
    found = solve("cylindrical r; r in [0, 1]; -laplace(u) = E^2*u; u(1) = 0; u(0) = -2", 2)
    assert found.evaluate("u", r=X, mode=2) == pytest.approx(-2 * j0(jn_zeros(0, 2)[1] * X), abs=1e-5)
    assert solve(STRING + "; integral(u^2) = 4", 1).evaluate("u", x=0.5, mode=1) == pytest.approx(sqrt(8), rel=1e-5)


def test_an_eigenvalue_follows_the_other_parameters():
    text = "parameter k in [0, 2]; eigenvalue E; x in [0, pi]; k^2*u - u'' = E*u; u = 0 on boundary"
    assert solution.solve(compiler.compile_model(text)).evaluate("E", k=2 * X) == pytest.approx(1 + 4 * X**2, rel=3e-4)
    found = solve("parameter L in {1, 2}\n" + STRING.replace("[0, 1]", "[0, L]"), 2)
    assert found.evaluate("E", L=2, mode=N[:2]) == pytest.approx((pi * N[:2] / 2) ** 2)


def test_a_length_and_a_stiffness_are_fitted_to_frequencies():
    def frequency(n, length, stiffness):
        return sqrt((pi * n / length) ** 2 + stiffness)

    readings = frequency(N, 0.7, 30) + 0.05 * np.random.default_rng(0).standard_normal(5)
    text = "unknown L ~ 1, k ~ 10; x in [0, L]; k*u - u'' = E^2*u; u = 0 on boundary\n"
    found = solve(text + 'data "f.csv": mode = "n", E = "f"', 5, data={"n": N, "f": readings})
    best, covariance = curve_fit(frequency, N, readings, [1, 10])
    assert found.converged
    assert [found.unknowns[name].value for name in "Lk"] == pytest.approx(best, rel=1e-4)
    assert [found.unknowns[name].stderr for name in "Lk"] == pytest.approx(sqrt(np.diag(covariance)), rel=0.02)


def test_a_mode_that_is_not_bound_is_not_called_converged():
    with pytest.warns(ConvergenceWarning, match="fewer bound states"):
        solve("x in [-inf, inf]; -u''/2 - sech(x)^2*u = E*u; u = 0 on boundary", 2, 1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (STRING.replace("-u''", "u''"), "no lowest value"),
        ("x in [0, 1] periodic; u' - u'' = E*u", "complex field"),
        (STRING + "; u(0.5) = 1", "cannot set the size of mode 2"),
        ("x in [0, 1]; field u, q; u' = q; -q' = E*u; u = 0 on boundary", "even order"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(Error, match=cause):
        solve(text, 2)


def test_sloshing_has_its_eigenvalue_in_a_condition():
    text = """x in [0, 2]; y in [-0.6, 0]; parameter mode in {2, 3}; eigenvalue om(mode)
        laplace(p) = 0; 9.81*p_y = om^2*p at y = 0; dn(p) = 0 elsewhere"""
    found, waves = spn.compile(text).solve(), np.pi / 2 * np.array([1, 2])
    assert found.converged
    np.testing.assert_allclose([*found.eigenvalues.values()], np.sqrt(9.81 * waves * np.tanh(0.6 * waves)), rtol=1e-5)


def test_the_last_bound_state_below_a_continuum():
    text = """x in [-inf, inf]; parameter mode in {1, 2, 3}; eigenvalue E(mode); u = 0 on boundary
        -u'' - (6/cosh(x)^2 + 0.5/cosh((x - 120)/2)^2)*u = E*u"""
    found = spn.compile(text).solve()
    assert found.converged and [*found.eigenvalues.values()] == pytest.approx([-4, -1, -0.25], rel=1e-4)


def test_a_network_finds_a_buckling_load_in_newtons():
    found = spn.compile("x in [0, 2]; eigenvalue P; 2100*w'' + P*w = 0; w = 0 on boundary").solve(method="network")
    assert found.converged and found.eigenvalues["P"] == pytest.approx(2100 * np.pi**2 / 4, rel=1e-4)
