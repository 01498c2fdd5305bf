"""Fronts on a line: a mesh that moves is consistent, follows them in few steps, and is read back rightly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import cos, exp, pi, sin, sqrt, tanh
from scipy import optimize
from scipy.integrate import solve_ivp
from scipy.special import erf, erfc

from symbolic_pinn import load
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.line.discretiser import LineDiscretiser
from symbolic_pinn.solver.spectral.line.mesh import LineMesh
from symbolic_pinn.solver.spectral.line.system import LineSystem
from symbolic_pinn.symbolic.expr.atoms import Jet

UNIT = "x in [0, 1]; t in [0, 1]"
FRONT = f"{UNIT}; g = (1 - tanh((x - 0.2 - 0.3*t - 0.2*t^2)/0.01))/2; u = g at t = 0; u = g on boundary"
DRIVEN = f"{FRONT}; u_t + (0.3 + 0.4*t)*u_x - 1e-3*u_xx = -1e-3*g_xx"


def front(x, t):
    return (1 - tanh((x - 0.2 - 0.3 * t - 0.2 * t * t) / 0.01)) / 2


def grid(low, high, end, across=4001, times=13):
    x, t = np.meshgrid(low + (high - low) * (np.arange(across) + 0.5) / across, end * (np.arange(times) + 0.5) / times)
    return {"x": x.ravel(), "t": t.ravel()}


def steps(solved):
    return len(solved.outcome.fields.times) - 1


@pytest.mark.parametrize(
    "text",
    [
        f"{UNIT}; u_t + (1 + x)*u_x = 0.1*u_xx - u; u = 0 at t = 0; u = 1 at x = 0; u_x = -2*u at x = 1",
        "x in [0, 1] periodic; t in [0, 1]; u_t + v_x + u_xxx = 0; v_t + 2*u_x = v_xx; u = 0 at t = 0; v = 1 at t = 0",
        f"{UNIT}; k = 1 if x < 0.4 else 3; u_t + u_x = diff(k*u_x, x); u = 0 at t = 0; u = 1 on boundary",
        f"{UNIT}; p_t + p_x = -p(0.7, t); p(0, t) = integral(x*p); p = 1 at t = 0",
    ],
)
def test_the_jacobian_on_a_moving_mesh_is_that_of_the_residual(prepare, text):
    driver, rng = prepare(text), np.random.default_rng(0)
    discretiser = LineDiscretiser(
        Discretiser(WeakForm(driver.model), Breakpoints(driver.model), 1e-2), 1e-2, LineSystem
    )
    frame = discretiser.first(driver.setting).frame
    edges = np.union1d(frame.pins, [0.1, 0.25, 0.55, 0.62, 0.9])
    motion = rng.normal(size=(3, len(edges))) * ~np.isin(edges, frame.pins)
    system = LineSystem(discretiser, discretiser.on(frame, LineMesh(np.vstack([edges, motion]), frame.pins), 5, 0.0))
    time, (state, change) = np.array([0.01]), rng.normal(size=(2, 2, 1, system.operator.size))
    pencil = system.jacobian(time, state, driver.setting)
    expected = system.residual(time, state + change, driver.setting) - system.residual(time, state, driver.setting)
    found = pencil.times(0, change[0]) + pencil.times(1, change[1])
    assert found == pytest.approx(expected, abs=1e-9 * abs(expected).max())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 99), max_size=6), st.lists(st.integers(1, 99), max_size=6))
def test_a_transfer_keeps_the_mass_and_any_finer_mesh_keeps_all(first, second):
    old, new, both = (
        LineMesh.at_rest(np.union1d([0, 100], cuts) / 100, np.array([0.0, 1]))
        for cuts in (first, second, first + second)
    )
    coefficients = np.random.default_rng(0).normal(size=(len(old), 1, 5))
    assert new.sizes @ new.transfer(3, old, 4)(coefficients)[:, 0, 0] == pytest.approx(
        old.sizes @ coefficients[:, 0, 0]
    )
    assert old.transfer(4, both, 6)(both.transfer(6, old, 4)(coefficients)) == pytest.approx(coefficients)


def test_a_front_is_followed_and_its_derivatives_and_files_are_right(check, tmp_path):
    solved = check(DRIVEN, tol=1e-6, u=front)
    assert steps(solved) < 100 and solved.outcome.fields.paths[:, :, 1].any()
    t = np.linspace(0.2, 0.9, 50)
    points = np.column_stack([0.205 + 0.3 * t + 0.2 * t * t, t])
    s, speed, fields = tanh(0.5), 0.3 + 0.4 * t, solved.outcome.fields
    slope, bend = -(1 - s * s) / 0.02, s * (1 - s * s) / 1e-4
    expected = {(1, 0): slope + 0 * t, (0, 1): -speed * slope, (1, 1): -speed * bend}
    expected[0, 2] = speed**2 * bend - 0.4 * slope
    for orders, values in expected.items():
        assert fields.jets(points, [Jet(0, orders)])[:, 0] == pytest.approx(values, rel=1e-2), orders
    solved.save(tmp_path / "front.safetensors")
    at = {"x": points[:, 0], "t": t}
    assert (load(tmp_path / "front.safetensors").evaluate("u", **at) == solved.evaluate("u", **at)).all()


def test_a_dam_break_takes_few_steps(check):
    """Stoker's solution."""
    deep, shallow, g, at = 4.0, 1.5, 9.81, grid(-50, 50, 5)

    def mismatch(h):
        return 2 * (sqrt(g * deep) - sqrt(g * h)) - (h - shallow) * sqrt(g * (h + shallow) / (2 * h * shallow))

    middle, ratio = optimize.brentq(mismatch, shallow, deep), at["x"] / at["t"]
    behind = ratio < middle * 2 * (sqrt(g * deep) - sqrt(g * middle)) / (middle - shallow)
    c = np.clip((2 * sqrt(g * deep) - ratio) / 3, sqrt(g * middle), sqrt(g * deep))
    solved = check(
        """x in [-50, 50]; t in [0, 5]; field h, q; h_t + q_x = 0; q_t + (q^2/h + 9.81*h^2/2)_x = 0
        h = (4 if x < 0 else 1.5) at t = 0; q = 0 at t = 0; q = 0 on boundary""",
        at,
        1e-2,
        h=np.where(behind, c * c / g, shallow),
        q=np.where(behind, 2 * (sqrt(g * deep) - c) * c * c / g, 0),
    )
    assert steps(solved) < 80


def test_a_shock_that_slows_down(check):
    text = "x in [0, 3]; t in [0, 4]; u_t + u*u_x = 0; u = (x if x < 1 else 0) at t = 0; u = 0 at x = 0"
    check(text, grid(0, 3, 4), 2e-2, u=lambda x, t: x / (1 + t) * (x < sqrt(1 + t)))


def test_a_jump_flows_in_and_out(check):
    text = "x in [0, 1]; t in [0, 1.5]; u_t + 0.9*u_x = -u; u = 0 at t = 0; u = 1 at x = 0"
    check(text, grid(0, 1, 1.5, 20001), 3e-3, u=lambda x, t: exp(-x / 0.9) * (x < 0.9 * t))


def test_a_periodic_wave_steepens_along_its_characteristics(check):
    start, t = np.random.default_rng(0).random((2, 2000)) * [[1], [0.1]]
    u = 0.7 + sin(2 * pi * start)
    text = "x in [0, 1] periodic; t in [0, 0.1]; u_t + u*u_x = 0; u = 0.7 + sin(2*pi*x) at t = 0"
    check(text, {"x": (start + u * t) % 1, "t": t}, u=u)


def test_a_fit_differentiates_through_a_moving_mesh(fit):
    rng = np.random.default_rng(1)
    t = rng.uniform(0, 1, 60)
    text = f"""{UNIT}; unknown c ~ 0.48; u_t + c*u_x = 1e-4*u_xx; u = exp(-((x - 0.2)/0.02)^2) at t = 0
        u = 0 on boundary"""

    def pulse(x, t, c):
        return exp(-((x - 0.2 - c * t) ** 2) / (4e-4 + 4e-4 * t)) / sqrt(1 + t)

    fit(text, "u", {"x": 0.2 + 0.5 * t + rng.normal(0, 0.03, 60), "t": t}, pulse, 0.01, c=0.5)


@pytest.mark.parametrize(
    ("length", "end", "diffusivity", "rate", "rates"),
    [(60, 24, 1, "1", lambda x: 1), (10, 30, 0.1, "(1.2 if x > 8 else -0.5)", lambda x: np.where(x > 8, 1.2, -0.5))],
    ids=["a pulled front", "a patch that a faint tail seeds"],
)
def test_faint_tails_grow_as_they_should(check, length, end, diffusivity, rate, rates):
    """The reference is finite volumes, with only the relative error controlled."""
    size, times = length / 1500, np.linspace(1, end, 20)
    x = size * (np.arange(1500) + 0.5)

    def slope(_, u):
        return diffusivity * np.diff(np.pad(u, 1, "edge"), 2) / size**2 + rates(x) * u * (1 - u)

    u = solve_ivp(slope, (0, end), exp(-x * x) / 2, "LSODA", times, lband=1, uband=1, rtol=1e-5, atol=1e-22).y
    text = f"""x in [0, {length}]; t in [0, {end}]; u_t = {diffusivity}*u_xx + {rate}*u*(1 - u)
        u = exp(-x^2)/2 at t = 0; u_x = 0 on boundary"""
    check(text, {"x": x[:, None], "t": times}, 1e-2, u=u)


def echoes(x, t):
    return sum(sin(pi * np.maximum(t - k + x, 0)) - sin(pi * np.maximum(t - k - x, 0)) for k in range(1, 102, 2))


RAMP = "x in [0, 1]; t in [0, 100]; u = 0 at x = 0; u = 0 at t = 0; u_t = x/100 at t = 0"
FAINT = {
    "an oscillator": (
        "t in [0, 300]; u'' + 100*u = t/3 + 0.002*sin(10*t); u(0) = 0; u'(0) = 1/300",
        lambda t: t / 300 + 1e-5 * (sin(10 * t) - 10 * t * cos(10 * t)),
    ),
    "a boundary": (
        f"{RAMP}; u_tt = u_xx; u = t/100 + 0.0003*sin(pi*t) at x = 1",
        lambda x, t: x * t / 100 + 3e-4 * echoes(x, t),
    ),
    "a line of elements": (
        f"{RAMP}; (1 + x)*u_tt = (1 + x)*(u_xx + 0.002*sin(pi*x)*sin(pi*t)); u = t/100 at x = 1",
        lambda x, t: x * t / 100 + 1e-3 / pi**2 * sin(pi * x) * (sin(pi * t) - pi * t * cos(pi * t)),
    ),
    "a mesh in the plane": (
        f"""{RAMP}; y in [0, 1]; (1 + x*y)*u_tt = (1 + x*y)*(laplace(u) + 0.002*sin(pi*x)*sin(pi*t))
        u = t/100 at x = 1; u_y = 0 elsewhere""",
        lambda x, t, y: x * t / 100 + 1e-3 / pi**2 * sin(pi * x) * (sin(pi * t) - pi * t * cos(pi * t)),
    ),
    "a rectified ripple": (
        "x in [0, 1]; t in [0, 10]; u_t = (1 + x)*u_xx + 1 + 0.3*sin(100*t)^2; u = 0 at t = 0; u_x = 0 on boundary",
        lambda x, t: 1.15 * t - 7.5e-4 * sin(200 * t),
    ),
}


@pytest.mark.parametrize("name", FAINT)
def test_a_faint_fast_load_adds_up(check, name):
    check(FAINT[name][0], tol=1e-2, u=FAINT[name][1])


def test_too_many_periods_are_given_up_with_the_reason(solve):
    solved = solve("t in [0, 1]; y' = sin(1e9*t); y(0) = 0")
    assert not solved.converged and "oscillates about 2e+08 times" in solved.message


@pytest.mark.parametrize("exponent", [1, 1.5])
def test_barenblatts_front(check, exponent):
    k = 1 / (exponent + 2)
    text = f"""x in [-6, 6]; t in [1, 5]; u_t = (u^{exponent}*u_x)_x; u = 0 on boundary
        u = max(0, 1 - {k * exponent / 2}*x^2)^(1/{exponent}) at t = 1"""
    check(
        text, tol=1e-3, u=lambda x, t: t**-k * np.maximum(0, 1 - k * exponent / 2 * (x / t**k) ** 2) ** (1 / exponent)
    )


def test_a_negative_diffusivity_is_not_smoothed_away(solve):
    solved = solve(f"{UNIT}; u_t = (u*u_x)_x; u = 0.2 + cos(pi*x) at t = 0; u_x = 0 on boundary")
    assert not solved.converged and "backwards" in solved.message


@pytest.mark.parametrize(
    "rate",
    [
        "(1 + (2/0.002 if abs(u) < 0.001 else 0))*u_t",
        "(1 if u < -0.001 else 1001 if u < 0.001 else 1)*u_t",
        "u_t + 2*diff(min(max((u + 0.001)/0.002, 0), 1), t)",
    ],
)
def test_a_thin_top_hat_capacity_melts_as_neumanns_solution(check, rate):
    def balance(k):
        return exp(-k * k) * (1 / erf(k) - 0.5 / erfc(k)) - 2 * k * sqrt(pi)

    def melting(x, t, k=optimize.brentq(balance, 0.01, 2)):  # noqa: B008
        s = x / sqrt(4 * t)
        return np.where(s < k, 1 - erf(s) / erf(k), 0.5 * (erfc(s) / erfc(k) - 1))

    text = f"x in [0, 1]; t in [0, 0.03]; {rate} = u_xx; u = -0.5 at t = 0; u = 1 at x = 0; u = -0.5 at x = 1"
    check(text, tol=3e-3, u=melting)


@pytest.mark.parametrize("tol", [1e-2, 3e-3])
def test_a_kink_that_waves_carry_is_not_judged_smooth(check, tol):
    text = (
        "x in [0, 1]; t in [0, 1.9]; u_tt = u_xx; u = 0 at t = 0; u_t = 0 at t = 0; u_x = -1 at x = 0; u = 0 at x = 1"
    )
    at = grid(0, 1, 1.9, 201, 101)
    exact = np.maximum(at["t"] - at["x"], 0) - np.maximum(at["t"] - 2 + at["x"], 0)
    assert np.std(check(text, at, tol, u=exact).evaluate("u", **at) - exact) < 1.5 * tol * exact.std()


@pytest.mark.parametrize("ends", ["u = 0 at x = 0; u = 100 at x = 1", "u_x = 2*(u + 50) at x = 0; u = 100 at x = 1"])
def test_a_steady_peak_of_conductivity_makes_a_plateau(check, ends):
    """Kirchhoff's potential is linear along the rod."""

    def potential(u):
        return u + 25 * erf((u - 37) / 0.01)

    low = optimize.brentq(lambda u: potential(100) - potential(u) - 2 * (u + 50), -50, 30) if "u_x" in ends else 0
    u = np.union1d(np.linspace(low, 100, 500), np.linspace(36.98, 37.02, 200))
    x = (potential(u) - potential(low)) / (potential(100) - potential(low))
    check(f"x in [0, 1]; ((1 + 5000*exp(-((u - 37)/0.01)^2)/sqrt(pi))*u_x)_x = 0; {ends}", {"x": x}, u=u)


@pytest.mark.parametrize(("slope", "cause"), [("y^2", "grow without bound"), ("-1/y", "faster than any step")])
def test_a_breakdown_is_called_a_blow_up_only_if_it_is_one(solve, slope, cause):
    solved = solve(f"t in [0, 2]; y' = {slope}; y(0) = 1")
    assert not solved.converged and cause in solved.message
