"""Fits to several experiments, against classical fits of closed forms."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from scipy.integrate import solve_bvp
from scipy.optimize import curve_fit

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import UsageError
from symbolic_pinn.solver.family.predictions import Experiments

SITES = np.array(["east", "north", "south"])
DECAY = """end = 4; t in [0, end]; parameter site in values("d", "site"); unknown k > 0; unknown A(site)
    y' = -k*y; y(0) = A; data "d" """


def classical(model, readings, start):
    values, covariance = curve_fit(lambda _, *p: model(*p), None, readings, start, xtol=1e-13)
    return values, np.sqrt(np.diag(covariance))


def assert_agrees(result, values, stderrs):
    found = np.array([(estimate.value, estimate.stderr) for estimate in result.unknowns.values()])
    assert (abs(found[:, 0] - values) < 0.02 * stderrs).all() and np.allclose(found[:, 1], stderrs, rtol=0.01)


@pytest.fixture
def decays():
    rng = np.random.default_rng(0)
    site, t = rng.permutation(np.repeat([0, 1, 2], 30)), rng.uniform(0, 4, 90)
    noise = np.array([0.01, 0.03, 0.1])[site] * rng.normal(size=90)
    return site, t, {"site": SITES[site], "t": t, "y": (site + 1) * exp(-0.7 * t) + noise}


def test_shared_and_own_unknowns_with_their_errors(solved, decays, either_way, tmp_path):
    site, t, data = decays
    solved(DECAY, data).save(tmp_path / "a.safetensors")
    result = solution.load(tmp_path / "a.safetensors")
    values, stderrs = classical(lambda k, *A: np.array(A)[site] * exp(-k * t), data["y"], [1, 1, 1, 1])
    assert list(result.unknowns) == ["k", "A(east)", "A(north)", "A(south)"]
    assert_agrees(result, values, stderrs)
    assert np.allclose(result.stderr("y", t=0, site=SITES), stderrs[1:], rtol=0.01)
    assert result.evaluate('A("south")') == result.evaluate("A", site="south")
    assert np.allclose(
        result.outcome.fit.residuals, result.evaluate("y", t=t, site=data["site"]) - data["y"], atol=1e-5
    )


def test_profiles_and_predictions(solved, decays):
    result = solved(DECAY, decays[2])
    assert np.allclose(result.profile("y", t=0, site="north"), result.unknowns["A(north)"].interval(), rtol=2e-3)
    later, k, A = result.predict({"end": 8}), *(result.unknowns[name].value for name in ("k", "A(south)"))
    assert np.isclose(later.evaluate("y", t=8, site="south"), A * exp(-8 * k), rtol=1e-3)
    assert np.isclose(later.stderr("y", t=3, site="south"), result.stderr("y", t=3, site="south"), rtol=1e-3)


def test_each_experiment_may_have_its_own_noise_and_prior(solved, decays):
    result = solved(DECAY.replace("A(site)", "A(site) ~ 2 +- 1, s(site) > 0") + "+- s", decays[2])
    assert np.allclose(result.evaluate("s", site=SITES), [0.01, 0.03, 0.1], rtol=0.3)
    assert np.allclose(result.evaluate("A", site=SITES), [1, 2, 3], rtol=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_the_shared_rate_does_not_trade_places_with_the_own_ones(solved, seed):
    rng = np.random.default_rng(seed)
    who, t = np.repeat(np.arange(9), 8), np.tile([0.25, 0.5, 1, 2, 4, 8, 12, 24], 9)

    def oral(ke, *own):
        ka, V = np.reshape(own, (2, -1))[:, who]
        return 4 * ka / V / (ka - ke) * (exp(-ke * t) - exp(-ka * t))

    truth = [0.09, *rng.lognormal(0.4, 0.4, 9), *rng.lognormal(-0.8, 0.2, 9)]
    readings = oral(*truth) + 0.3 * rng.normal(size=len(t))
    text = """t in [0, 24]; parameter who in values("d", "who"); unknown ke > 0; unknown ka(who), V(who) > 0
        A' = -ka*A; C' = ka*A/V - ke*C; A(0) = 4; C(0) = 0; data "d" """
    assert_agrees(solved(text, {"who": who, "t": t, "C": readings}), *classical(oral, readings, truth))


def test_each_experiment_finds_its_own_frequency(solved):
    run, t, w = np.repeat([0, 1, 2], 80), np.tile(np.linspace(0, 8, 80), 3), np.array([2, 9, 4.5])
    data = {"run": run, "t": t, "y": cos(w[run] * t) + 0.02 * np.random.default_rng(0).normal(size=240)}
    text = "t in [0, 8]; parameter run in {0, 1, 2}; unknown w(run) > 0; y'' = -w^2*y; y(0) = 1; y'(0) = 0"
    assert np.allclose(solved(text, data).evaluate("w", run=[0, 1, 2]), w, atol=0.005)


def test_rods_that_start_from_their_own_profiles(solved):
    run, x, t = (a.ravel() for a in np.meshgrid([1, 2], np.linspace(0, 1, 81), [0, 0.2, 0.5]))
    exact = sin(run * pi * x) * exp(-(0.05 * (run * pi) ** 2 + 0.3 * run) * t)
    text = """x in [0, 1]; t in [0, 0.5]; parameter run in {1, 2}; unknown loss(run)
        start(x, run) = table("d", "x", "run", "u") where "t" == 0
        u_t = 0.05*u_xx - loss*u; u = start at t = 0; u = 0 on boundary; data "d" where "t" > 0"""
    result = solved(text, {"run": run, "x": x, "t": t, "u": exact}, tol=1e-3)
    assert np.allclose(result.evaluate("loss", run=[1, 2]), [0.3, 0.6], atol=2e-3)


def test_readings_along_a_range_predict_between_them(solved):
    T, t = np.repeat([300.0, 320, 350, 380], 8), np.tile(np.linspace(1, 20, 8), 4)
    readings = exp(-2e6 * exp(-6000 / T) * t) + 0.005 * np.random.default_rng(0).normal(size=32)
    text = "t in [0, 20]; parameter T in [300, 380]; unknown A, E > 0; y' = -A*exp(-E/T)*y; y(0) = 1"
    result = solved(text, {"T": T, "t": t, "y": readings})
    (A, E), stderrs = classical(lambda A, E: exp(-A * exp(-E / T) * t), readings, [2e6, 6000])
    assert_agrees(result, [A, E], stderrs)
    assert np.isclose(result.evaluate("y", t=5, T=333), exp(-5 * A * exp(-E / 333)), atol=1e-4)
    assert 0 < result.stderr("y", t=5, T=333) < 0.005


def test_each_experiments_switching_time_has_a_band(solved):
    run, t, on = np.repeat([0, 1], 20), np.tile(np.linspace(0.2, 4, 20), 2), np.array([1.05, 2.1])
    readings = 1 - exp(-np.maximum(t - on[run], 0)) + 0.01 * np.random.default_rng(0).normal(size=40)
    text = "t in [0, 4]; parameter run in {0, 1}; unknown on(run) in [0.5, 3]; y' = -y + (1 if t > on else 0); y(0) = 0"
    result = solved(text, {"run": run, "t": t, "y": readings})
    assert_agrees(result, *classical(lambda *on: 1 - exp(-np.maximum(t - np.array(on)[run], 0)), readings, on))
    assert np.isclose(result.stderr("y", t=3, run=1), exp(-0.9) * result.stderr("on", run=1), rtol=0.03)


def test_the_solves_of_a_fit_grow_linearly(solved, monkeypatch):
    counts, predict = [], Experiments.predict

    def counted(self, *arguments):
        counts[-1] += len(self.chosen)
        return predict(self, *arguments)

    monkeypatch.setattr(Experiments, "predict", counted)
    for size in (20, 200):
        counts.append(0)
        rng, site, t = np.random.default_rng(0), np.repeat(np.arange(size), 6), np.tile(np.arange(6) * 0.8, size)
        data = {"site": site, "t": t, "y": rng.uniform(1, 2, size)[site] * exp(-0.7 * t) + rng.normal(0, 0.02, len(t))}
        assert np.isclose(solved(DECAY, data).unknowns["k"].value, 0.7, atol=0.02)
    assert counts[1] < 12 * counts[0]


def test_missing_initial_values_are_fitted_for_each_experiment(solved, decays, either_way, tmp_path):
    stated, text = solved(DECAY, decays[2]), DECAY.replace("y(0) = A;", "").replace("; unknown A(site)", "")
    solved(text, decays[2]).save(tmp_path / "a.safetensors")
    result = solution.load(tmp_path / "a.safetensors")
    assert_agrees(result, stated.unknowns["k"].value, stated.unknowns["k"].stderr)
    for each in (result, result.predict({"end": 8})):
        assert np.allclose(each.stderr("y", t=0, site=SITES), stated.stderr("A", site=SITES), rtol=0.01)


def test_setting_a_parameter_keeps_its_own_readings_or_predicts_a_new_experiment(solved, decays):
    T, t = np.repeat([1.0, 2], 10), np.tile(np.linspace(0.1, 2, 10), 2)
    text, data = "t in [0, 2]; parameter T in {1, 2}; y' = -k*T*y; y(0) = 1", {"T": T, "t": t, "y": exp(-0.7 * T * t)}
    (own,) = compiler.compile_model(text, data=data, constants={"T": 2}).observations
    assert np.array_equal(own.values, data["y"][10:])
    assert np.isclose(solved(text, data).predict({"T": 3}).evaluate("y", t=1), exp(-2.1), rtol=1e-4)
    with pytest.raises(UsageError, match="tells its experiments apart"):
        compiler.compile_model(DECAY, data=decays[2], constants={"site": 1})


def test_each_experiment_takes_the_root_that_is_not_negative(solved):
    """Uptake that saturates, for which Newton's method leaps over the pole at c = -0.01."""
    text = "x in [0, 1]; parameter c0 in {0.1, 0.3}; unknown V ~ 1.5 > 0; c'' = V*c/(0.01 + c); c(0) = c0; c'(1) = 0"
    c0, x = np.repeat([0.1, 0.3], 4), np.tile([0.05, 0.1, 0.2, 0.4], 2)
    mesh = np.linspace(0, 1, 100)

    def profile(start):
        def ends(a, b):
            return a[0] - start, b[1]

        found = solve_bvp(lambda _, y: [y[1], 2 * y[0] / (0.01 + abs(y[0]))], ends, mesh, np.zeros((2, 100)), tol=1e-6)
        return found.sol(x[:4])[0]

    result = solved(text, {"c0": c0, "x": x, "c": np.append(profile(0.1), profile(0.3))}, tol=1e-3)
    assert result.unknowns["V"].value == pytest.approx(2, rel=1e-2)
