"""Problems on which two solves can agree and both be wrong."""

import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from scipy.special import erf

from symbolic_pinn.symbolic.features.finder import FeatureFinder

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
ROD = "x in [0, 1]; t in [0, 1000]; T_x = 0 on boundary; T = -20 at t = 0"


def test_a_rod_of_ice_takes_up_its_latent_heat(check):
    text = f"{ROD}; (2000 + (334e3/0.2 if -0.1 < T < 0.1 else 0))*T_t = T_xx + 500"
    heat = np.cumsum([0, 39.8e3, 334.4e3, 2e6])
    check(text, tol=1e-3, T=lambda x, t: np.interp(500 * t, heat, [-20, -0.1, 0.1, 1000.1]))


@pytest.mark.parametrize("tol", [1e-1, 1e-2])
def test_a_smooth_peak_of_capacity_is_not_skipped_at_a_loose_tolerance(check, tol):
    levels = np.unique([*np.linspace(-20, 300, 500), *np.linspace(-0.05, 0.05, 500)])
    heat = 2000 * (levels + 20) + 334e3 * (1 + erf(levels / 0.01)) / 2
    text = f"{ROD}; (2000 + 334e3*exp(-(T/0.01)^2)/(0.01*sqrt(pi)))*T_t = T_xx + 500"
    check(text, tol=tol, T=lambda x, t: np.interp(500 * t, heat, levels))


@pytest.mark.parametrize("tol", [1e-1, 1e-3])
def test_a_source_that_acts_in_a_narrow_band_delays_a_rod(check, tol):
    text = "x in [0, 1]; t in [0, 1]; u_x = 0 on boundary; u = 0 at t = 0"
    text += "; u_t = u_xx + (0.005 if abs(u - 0.37) < 0.001 else 1)"
    check(text, tol=tol, u=lambda x, t: np.interp(t, [0, 0.369, 0.769, 1.769], [0, 0.369, 0.371, 1.371]))


@pytest.mark.parametrize("across", ["", "; y in [0, 1]; u_y = 0 elsewhere"])
def test_a_steady_sink_in_a_narrow_band_bends_the_solution(solve, across):
    """Across the band the square of the slope rises by twice the sink's integral, here from 1 to 4."""
    equation = "laplace(u) = 1.5*exp(-((u - 0.4)/0.002)^2)/(0.002*sqrt(pi))"
    solved = solve(f"x in [0, 1]; {equation}; u = 0 at x = 0; u = 1.6 at x = 1{across}", tol=1e-2, max_time=1.5)
    middle = solved.evaluate("u", x=0.4, **({"y": 0.5} if across else {}))
    assert not solved.converged or middle == pytest.approx(0.4, abs=0.02)


def test_a_peak_of_conductivity_is_not_passed_over(solve):
    text = "x in [0, 1]; diff((1 + 1000*exp(-((u - 0.46)/0.00034)^2))*u_x, x) = 0; u(0) = 0; u(1) = 1"
    solved = solve(text, tol=1e-2, max_time=1.5)
    assert not solved.converged or solved.evaluate("u", x=0.33) == pytest.approx(0.46, abs=0.01)


@pytest.mark.parametrize("waves", [7, 11])
def test_a_faint_ripple_that_is_unstable_is_resolved(check, waves):
    k, slow = 2 * pi * waves, 12 * (1 - 1.4 * (1 - 1 / waves**2) ** 2)
    text = f"x in [0, 1] periodic; t in [0, 1]; k = 2*pi*{waves}; u = sin(2*pi*x) + 1e-5*cos(k*x) at t = 0"
    text += "; u_t = 12*(u - 1.4*(u + 2*u_xx/k^2 + u_xxxx/k^4))"
    check(text, tol=1e-2, u=lambda x, t: sin(2 * pi * x) * exp(slow * t) + 1e-5 * cos(k * x) * exp(12 * t))


@pytest.mark.parametrize(
    "text",
    [
        "t in [0, 1]; u' = exp(-t); u(0) = 0",
        "x in [0, 1]; u_xx = exp(-x); u = 0 on boundary",
        "x in [0, 1]; y in [0, 1]; laplace(u) = exp(-x)*sin(pi*y); u = 0 on boundary",
        "x in [0, 1]; t in [0, 1]; u_t = u_xx + exp(-x); u = 0 on boundary; u = 0 at t = 0",
    ],
)
def test_a_feature_that_could_not_be_followed_prevents_convergence(solve, monkeypatch, text):
    search = FeatureFinder.__call__
    monkeypatch.setattr(FeatureFinder, "__call__", lambda *arguments: replace(search(*arguments), complete=False))
    solved = solve(text, tol=1e-2)
    assert not solved.converged and "too thin" in solved.message


@pytest.mark.parametrize(
    "family",
    ["pulse", "heat pulse", "peak", "hot spot", "disc", "patch", "table", "latent heat", "end stop", "regrowth"]
    + ["epidemic", "regrowth in a rod", "unstable path", "chaos", "slender", "corner", "changing condition"]
    + ["quench", "layer", "backward diffusion"],
)
def test_a_generated_problem_gets_the_right_verdict(monkeypatch, family):
    monkeypatch.syspath_prepend(BENCHMARKS)
    generated = importlib.import_module("generated")
    score = generated.score(generated.draw(family, 0, 0), max_time=None)
    assert score.converged == score.well_posed and not score.false, score


def test_a_band_is_seen_on_a_plate_too(check):
    text = "x in [0, 1]; y in [0, 1]; t in [0, 1]; dn(u) = 0 on boundary; u = 0 at t = 0"
    text += "; u_t = laplace(u) + (0.02 if abs(u - 0.37) < 0.004 else 1)"
    check(text, tol=1e-2, u=lambda x, y, t: np.interp(t, [0, 0.366, 0.766, 1.766], [0, 0.366, 0.374, 1.374]))


@pytest.mark.parametrize(("family", "seed", "number"), [("slender", 1, 1), ("backward diffusion", 2, 0)])
def test_a_generated_problem_gets_the_right_reason(monkeypatch, family, seed, number):
    """A strip whose sag dwarfs its expected size, and an ill-posed system that could be refined without end."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    generated = importlib.import_module("generated")
    score = generated.score(generated.draw(family, seed, number), max_time=None)
    assert score.converged if score.well_posed else "backwards" in score.message
    assert not score.false
