"""Predictions, profiles, switching times, missing initial values, and fits that are stopped."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from scipy import optimize

from symbolic_pinn import solution
from symbolic_pinn.errors import UsageError
from symbolic_pinn.solver.result import SolveOptions

T = np.linspace(0.1, 5, 40)
NOISE = np.random.default_rng(0).standard_normal(400)
LINE = 'end = 5; gain = 1; t in [0, end]; y\' = gain*b; y(0) = a; data "readings.csv"'
RISE = {"t": T, "y": 2 + 0.5 * T + 0.2 * NOISE[:40]}


def band(model, t, y, start, at):
    """A classical fit's value and standard error at other times."""
    best, covariance = optimize.curve_fit(model, t, y, start)
    slopes = optimize.approx_fprime(best, lambda p: model(at, *p))
    return model(at, *best), np.sqrt(np.einsum("ij,jk,ik->i", slopes, covariance, slopes))


def test_a_prediction_carries_the_covariance_and_is_saved(solve, tmp_path):
    at = np.array([0.0, 5, 20])
    value, stderr = band(lambda t, a, b: a + b * t, T, RISE["y"], [1, 1], at)
    solve(LINE, RISE).predict({"end": 20}).save(tmp_path / "later.safetensors")
    later = solution.load(tmp_path / "later.safetensors")
    assert later.converged and later.evaluate("y", t=at) == pytest.approx(value, rel=1e-4)
    assert later.stderr("y", t=at) == pytest.approx(stderr, rel=1e-3)


def test_a_prediction_may_leave_readings_behind_or_set_an_unknown(solve):
    solved = solve(LINE, RISE)
    a, b = solved.unknowns.values()
    short = solved.predict({"end": 1, "gain": 3, "a": 0})
    assert short.evaluate("y", t=1) == pytest.approx(3 * b.value) and short.unknowns["a"].stderr == 0
    assert "likelihood" in solved.summary() and "likelihood" not in short.summary()
    assert short.stderr("y", t=1) == pytest.approx(3 * b.stderr) and solved.unknowns["a"] == a
    for constants, words in (({"ned": 1}, "no name `ned`"), ({"a": "b"}, "number"), ({"gain": "c"}, "unknowns: c")):
        with pytest.raises(UsageError, match=words):
            solved.predict(constants)


def test_the_profile_of_a_linear_expression_is_students_interval(solve):
    solved = solve(LINE, RISE)
    value, half = solved.evaluate("y", t=4), 2.024394 * solved.stderr("y", t=4)
    for found in (solved.profile("y", t=4), solved.profile("a + 4*b"), np.log(solved.profile("exp(y)", t=4))):
        assert found == pytest.approx((value - half, value + half), abs=0.01 * half)
    with pytest.raises(UsageError, match="one point"):
        solved.profile("y", t=[1, 2])


def pulse(t, on, off, k):
    return (exp(-k * np.maximum(t - off, 0)) - exp(-k * np.maximum(t - on, 0))) / k


def test_switching_times_are_fitted_and_widen_the_bands(solve, tmp_path):
    t, at = np.linspace(0, 600, 150), np.array([150.0, 250, 420])
    y = pulse(t, 131, 377, 0.02) + 0.5 * NOISE[:150]
    text = """t in [0, 600]; unknown start in [0, 600]; unknown stop in [start, 600]; unknown k > 0
        y' = -k*y + (1 if start < t < stop else 0); y(0) = 0; data "readings.csv" """
    solve(text, {"t": t, "y": y}).save(tmp_path / "pulse.safetensors")
    solved, (value, stderr) = solution.load(tmp_path / "pulse.safetensors"), band(pulse, t, y, [131, 377, 0.02], at)
    assert solved.converged and solved.evaluate("y", t=at) == pytest.approx(value, abs=0.1 * stderr.min())
    assert solved.stderr("y", t=at) == pytest.approx(stderr, rel=0.1)
    assert solved.predict().stderr("y", t=at) == pytest.approx(stderr, rel=0.1)


def test_the_network_solver_refuses_a_switching_time(solve):
    with pytest.raises(UsageError, match="`a` moves a jump"):
        solve('t in [0, 5]; y\' = (b if t < a else 0); y(0) = 2; data "readings.csv"', RISE, method="network")


def test_the_edge_of_a_heater(fit):
    def model(x, edge, q):
        return q * ((edge - edge**2 / 2) * x - np.where(x < edge, x**2 / 2, edge * x - edge**2 / 2))

    text = "x in [0, 1]; unknown edge in [0, 1]; -u'' = (q if x < edge else 0); u = 0 on boundary"
    fit(text, "u", {"x": np.linspace(0.02, 0.98, 30)}, model, 0.01, edge=0.37, q=20)


def test_the_depth_of_a_layer(fit):
    def model(x, depth, k1):
        return (np.minimum(x, depth) / k1 + np.maximum(x - depth, 0)) / (depth / k1 + 1 - depth)

    text = """x in [0, 1]; unknown depth in [0, 1]; unknown k1 > 0; k = k1 if x < depth else 1; (k*u_x)_x = 0
        u(0) = 0; u(1) = 1"""
    fit(text, "u", {"x": np.linspace(0.02, 0.98, 30)}, model, 0.005, depth=0.42, k1=4)


@pytest.mark.parametrize(("unit", "rate"), [(1e-3, 4.0), (3600.0, 10.5)])
def test_a_sparsely_read_ringing_needs_no_initial_conditions(solve, tmp_path, unit, rate):
    t = np.linspace(0, 20, 80)
    y = exp(-0.1 * t) * cos(rate * t + 2) + 0.05 * NOISE[:80]
    text = f"""t in [0, {20 * unit}]; unknown k in [0, {150 / unit**2}]; y'' + c*y' + k*y = 0; data "readings.csv" """
    solve(text, {"t": unit * t, "y": y}).save(tmp_path / "ring.safetensors")
    solved, at = solution.load(tmp_path / "ring.safetensors"), np.array([0.0, 7, 20])
    value, stderr = band(lambda t, a, c, w, f: a * exp(-c * t) * cos(w * t + f), t, y, [1, 0.1, rate, 2], at)
    assert solved.converged and list(solved.unknowns) == ["k", "c"] and solved.correlation.shape == (2, 2)
    assert solved.evaluate("y", t=unit * at) == pytest.approx(value, abs=0.002)
    assert solved.stderr("y", t=unit * at) == pytest.approx(stderr, rel=0.02)
    assert solved.predict().stderr("y", t=unit * at) == pytest.approx(stderr, rel=0.02)
    assert solve(text, {"t": unit * t, "y": y}, resume=tmp_path / "ring.safetensors").converged


def test_a_growing_mode_does_not_defeat_a_fit_without_conditions(solve):
    x = np.linspace(0, 1, 100)
    solved = solve("x in [0, 1]; u'' = m*u; data \"readings.csv\"", {"x": x, "u": exp(-40 * x) + 1e-3 * NOISE[:100]})
    assert solved.converged and abs(solved.unknowns["m"].value - 1600) < 3 * solved.unknowns["m"].stderr < 100


@pytest.mark.parametrize("checks", [1, 150])
def test_a_stopped_fit_has_estimates_and_the_fields_that_belong_to_them(solve, monkeypatch, checks):
    calls = iter(range(checks))
    monkeypatch.setattr(SolveOptions, "expired", property(lambda _: next(calls, None) is None))
    t = np.linspace(0, 10, 100)
    text = "t in [0, 10]; y'' = -k*y; y(0) = a; y'(0) = 0; data \"readings.csv\""
    solved = solve(text, {"t": t, "y": 3 * cos(7 * t) + 0.1 * NOISE[:100]}, max_time=1e3)
    a, k = (each.value for each in solved.unknowns.values())
    assert not solved.converged and "max_time" in solved.message
    if checks > 1:
        assert solved.evaluate("y", t=t) == pytest.approx(a * np.cos(np.sqrt(k + 0j) * t).real, abs=0.02 * abs(a))


def test_an_interrupted_fit_has_estimates(solve):
    def interrupt(record):
        if record.stage == "fitting" and record.losses["data"] < 0.2:
            raise KeyboardInterrupt

    solved = solve(LINE, RISE, progress=interrupt)
    a, b = (each.value for each in solved.unknowns.values())
    assert solved.outcome.interrupted and solved.evaluate("y", t=5) == pytest.approx(a + 5 * b, rel=1e-3)


def test_a_condition_on_the_edge_of_an_unknown_function_holds_to_the_tolerance(solve):
    x, y = np.random.default_rng(1).random((2, 200))
    text = """x in [0, 1]; y in [0, 1]; unknown f(x, y); laplace(u) = -f; u = 0 on boundary; f = 2 on boundary
        data "readings.csv": u = "u" """
    n = np.arange(1, 60, 2)[:, None, None] * pi
    flat = (
        32
        * sin(n * x)
        * sin(n.transpose(1, 0, 2) * y)
        / (n * n.transpose(1, 0, 2) * (n**2 + n.transpose(1, 0, 2) ** 2))
    ).sum((0, 1))
    solved = solve(text, {"x": x, "y": y, "u": flat + sin(pi * x) * sin(pi * y) + 0.003 * NOISE[:200]}, tol=1e-3)
    edge = np.linspace(0, 1, 50)
    assert solved.converged and solved.evaluate("f", x=edge, y=0) == pytest.approx(2, rel=3e-3)
    assert solved.evaluate("f", x=0.5, y=0.5) == pytest.approx(2 + 2 * pi**2, rel=0.03)


def test_bands_cover_what_decayed_before_the_first_reading(solve):
    def cooling(x, t):
        n = np.arange(1, 200, 2)[:, None] * pi
        return (4 / n * sin(n * x / 0.3) * exp(-1e-5 * (n / 0.3) ** 2 * t)).sum(0)

    x, t = np.random.default_rng(2).uniform([0, 300], [0.3, 900], (150, 2)).T
    text = 'x in [0, 0.3]; t in [0, 900]; T_t = 1e-5*T_xx; T = 20 on boundary; data "readings.csv"'
    solved, at = (
        solve(text, {"x": x, "t": t, "T": 20 + 50 * cooling(x, t) + 0.3 * NOISE[:150]}),
        np.linspace(0.01, 0.29, 15),
    )
    for time, widest in ((0.0, 100), (40.0, 30), (600.0, 0.2)):
        stderr = solved.stderr("T", x=at, t=time)
        assert (abs(solved.evaluate("T", x=at, t=time) - 20 - 50 * cooling(at, time)) < 3 * stderr).all()
        assert solved.converged and stderr.max() < widest


def test_bands_cover_a_start_with_jumps_that_early_readings_see(solve):
    def strip(x, t):
        n = np.arange(1, 400)[:, None] * pi
        return (2 / n * (np.cos(0.3 * n) - np.cos(0.6 * n)) * sin(n * x) * exp(-0.1 * n**2 * t)).sum(0)

    x, t = np.random.default_rng(0).random((150, 2)).T
    text = 'x in [0, 1]; t in [0, 1]; u_t = k*u_xx; u = 0 on boundary; data "readings.csv"'
    solved = solve(text, {"x": x, "t": t, "u": np.random.default_rng(2).normal(strip(x, t), 0.01)})
    x, t = (axis.ravel() for axis in np.meshgrid(np.linspace(0.05, 0.95, 10), np.linspace(0.01, 0.43, 7)))
    covered = abs(solved.evaluate("u", x=x, t=t) - strip(x, t)) < 1.96 * solved.stderr("u", x=x, t=t)
    assert solved.converged and covered.mean() > 0.9


def test_readings_do_not_excuse_diffusion_that_runs_backwards(solve):
    x, t = np.random.default_rng(3).random((2, 100))
    text = 'x in [0, 1]; t in [0, 1]; u_t = -0.1*u_xx; u = sin(pi*x) at t = 0; u = 0 at x = 0; data "readings.csv"'
    solved = solve(text, {"x": x, "t": t, "u": sin(pi * x) * exp(0.1 * pi**2 * t) + 0.01 * NOISE[:100]})
    assert not solved.converged and "backwards" in solved.message


def test_the_band_of_an_unknown_function_widens_at_a_jump(solve):
    x, layers = np.linspace(0, 1, 60), "x in [0, 1]; unknown k(x) > 0; (k*u_x)_x = 0; u(0) = 0; k*u_x = 1 at x = 1"
    u = np.minimum(x, 0.43) + np.maximum(x - 0.43, 0) / 2.5
    solution = solve(f'{layers}; data "readings.csv"', {"x": x, "u": np.random.default_rng(1).normal(u, 0.003)})
    at = np.linspace(0.021, 0.981, 97)
    band = solution.stderr("k", x=at)
    assert (abs(solution.evaluate("k", x=at) - np.where(at < 0.43, 1, 2.5)) < 4 * band).all()
    assert np.median(band[at < 0.3]) < 0.1 and np.median(solution.stderr("u", x=at)) < 0.01
