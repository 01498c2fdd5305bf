"""Each kind of noise, priors and orderings, against SciPy's densities maximised on a closed form."""

import math

import numpy as np
import pytest
from numpy import exp, pi, sin
from scipy import optimize, stats

from symbolic_pinn import solution

T = np.linspace(0.5, 40, 120)
MEAN = 300 * exp(-T / 10)
DECAY = "t in [0, 40]; unknown k, a > 0; y' = -k*y; y(0) = a"
SD = np.linspace(1, 3, len(T))


def rng(seed=0):
    return np.random.default_rng(seed)


def most_likely(density, *start):
    found = optimize.minimize(
        lambda z: -density(*(z * start)).sum(), np.ones(len(start)), method="Nelder-Mead", tol=1e-7
    )
    return found.x * start, -found.fun


CASES = {
    "+- s": (rng().normal(MEAN, 2), 2, lambda y, m, s: stats.norm.logpdf(y, m, s)),
    "+- s*y": (rng().normal(MEAN, 0.1 * MEAN), 0.1, lambda y, m, s: stats.norm.logpdf(y, m, s * m)),
    '+- sqrt("sd"^2 + (s*y)^2)': (
        rng().normal(MEAN, np.hypot(SD, 0.05 * MEAN)),
        0.05,
        lambda y, m, s: stats.norm.logpdf(y, m, np.hypot(SD, s * m)),
    ),
    "+- 0.1*y": (rng().normal(MEAN, 0.1 * MEAN), None, lambda y, m: stats.norm.logpdf(y, m, 0.1 * m)),
    "as poisson": (rng().poisson(MEAN), None, stats.poisson.logpmf),
    "as negative_binomial(s)": (
        rng().negative_binomial(8, 8 / (8 + MEAN)),
        8,
        lambda y, m, s: stats.nbinom.logpmf(y, s, s / (s + m)),
    ),
    "+- s as student(3)": (MEAN + 2 * rng().standard_t(3, len(T)), 2, lambda y, m, s: stats.t.logpdf(y, 3, m, s)),
    "+- 2 as student(s)": (MEAN + 2 * rng().standard_t(3, len(T)), 3, lambda y, m, s: stats.t.logpdf(y, s, m, 2)),
}


@pytest.mark.parametrize("clause", CASES)
def test_the_estimate_is_the_maximum_of_the_likelihood(solve, clause):
    y, noise, density = CASES[clause]
    start = [0.1, 300] + [noise] * bool(noise)
    best, likelihood = most_likely(lambda k, a, *s: density(y, a * exp(-k * T), *s), *start)
    solved = solve(f'{DECAY}; data "readings.csv": y = "y" {clause}', {"t": T, "y": y, "sd": SD})
    for estimate, value in zip(solved.unknowns.values(), best, strict=True):
        assert estimate.value == pytest.approx(value, abs=0.03 * estimate.stderr)
    assert solved.converged and solved.notes == []
    assert solved.log_likelihood == pytest.approx(likelihood, abs=0.005)
    assert solved.aic == pytest.approx(2 * len(best) - 2 * likelihood, abs=0.01)
    assert solved.bic == pytest.approx(len(best) * math.log(len(T)) - 2 * likelihood, abs=0.01)


def test_the_scale_and_the_freedom_of_students_distribution_are_both_estimated(solve):
    y = CASES["+- s as student(3)"][0]
    best, likelihood = most_likely(lambda k, a, n, s: stats.t.logpdf(y, n, a * exp(-k * T), s), 0.1, 300, 3, 2)
    solved = solve(f'{DECAY}; unknown n > 0; data "readings.csv" as student(n)', {"t": T, "y": y})
    assert solved.unknowns["n"].value == pytest.approx(best[2], rel=0.01)
    assert solved.aic == pytest.approx(8 - 2 * likelihood, abs=0.01)


@pytest.mark.parametrize("size", [1e-12, 1e15])
def test_a_fitted_noise_gives_the_errors_of_an_estimated_one_in_any_units(solve, size):
    readings = {"t": T[::10], "y": size * CASES["+- s"][0][::10]}
    plain, fitted = (solve(f'{DECAY}; data "readings.csv" {clause}', readings) for clause in ("", "+- s"))
    assert fitted.unknowns["k"].interval() == pytest.approx(plain.unknowns["k"].interval(), rel=1e-4)
    assert fitted.aic == pytest.approx(plain.aic, abs=1e-3)


def test_counts_that_scatter_too_much_are_pointed_to_the_negative_binomial(solve):
    solved = solve(f'{DECAY}; data "readings.csv" as poisson', {"t": T, "y": CASES["as negative_binomial(s)"][0]})
    assert "negative_binomial(phi)" in solved.notes[0]


def test_zeros_at_the_start_are_harmless(solve):
    t = np.linspace(0, 5, 30)
    mean = 40 * (1 - exp(-t))
    text = 't in [0, 5]; y\' = a - k*y; y(0) = 0; data "readings.csv"'
    for clause, y in (("as poisson", rng().poisson(mean)), ("+- b*y", rng().normal(mean, 0.05 * mean))):
        solved = solve(f"{text} {clause}", {"t": t, "y": y})
        assert solved.converged and abs(solved.unknowns["k"].value - 1) < 3 * solved.unknowns["k"].stderr < 1


@pytest.mark.parametrize(("share", "size"), [(0.01, 1e4), (0.05, 40), (0.3, 60)])
def test_the_note_names_any_number_of_glitches_and_the_line_that_handles_them(solve, share, size):
    y, glitches = CASES["+- s"][0].copy(), rng(1).choice(len(T), round(share * len(T)), replace=False)
    y[glitches] += size * rng(2).uniform(1, 2, len(glitches))
    *_, note = solve(f'{DECAY}; data "readings.csv": y = "y", t = "t"', {"t": T, "y": y}).notes
    assert note.startswith(f"{len(glitches)} outliers" if len(glitches) > 1 else "an outlier")
    assert f"at t = {T[(y - MEAN).argmax()]:.6g}" in note
    line = note.split("`")[1]
    assert line == 'data "readings.csv": y = "y" as student(4), t = "t"'
    if share < 0.2:
        assert solve(f"{DECAY}; {line}", {"t": T, "y": y}).unknowns["k"].value == pytest.approx(0.1, rel=0.01)


def test_noise_that_grows_with_the_signal_is_not_taken_for_glitches(solve):
    solved = solve(f'{DECAY}; data "readings.csv"', {"t": T, "y": CASES["+- s*y"][0]})
    assert not any("outlier" in note for note in solved.notes)


def test_a_prior_is_weighed_against_an_estimated_noise(solve):
    y = CASES["+- s"][0]
    best, _ = most_likely(
        lambda k, a, s: np.append(stats.norm.logpdf(y, a * exp(-k * T), s), stats.norm.logpdf(a, 302, 0.5)), 0.1, 300, 2
    )
    solved = solve(DECAY.replace("k, a > 0", "a ~ 302 +- 0.5") + '; data "readings.csv"', {"t": T, "y": y})
    assert solved.unknowns["a"].value == pytest.approx(best[1], abs=0.01) and solved.unknowns["a"].stderr < 0.5
    assert solved.aic + 2 * solved.log_likelihood == pytest.approx(6)


def test_priors_alone_carry_their_doubt_into_the_fields(solve):
    solved = solve("t in [0, 2]; unknown k ~ 1.5 +- 0.1; y' = -k*y; y(0) = 1")
    assert solved.converged and solved.stderr("y", t=2) == pytest.approx(0.2 * exp(-3), rel=1e-3)
    assert math.isnan(solved.log_likelihood) and "± 0.10" in solved.summary()


ORAL = "t in [0, 24]; field A, C; A' = -ka*A; C' = ka*A/V - ke*C; A(0) = 100; C(0) = 0; data \"readings.csv\""
HOURS = np.geomspace(0.25, 24, 15)
DOSED = {"t": HOURS, "C": rng().normal(100 / 38 * 1.3 / 1.19 * (exp(-0.11 * HOURS) - exp(-1.3 * HOURS)), 0.02)}


@pytest.mark.parametrize(
    ("lines", "ka"),
    [
        ("unknown ke, V > 0; unknown ka > ke", 1.3),
        ("unknown ka, V > 0; unknown ke > ka", 0.11),
        ("unknown ke, V > 0; unknown ka in [0, ke]", 0.11),
        ("unknown ka ~ 5 in [ke, 20]; unknown ke, V > 0", 1.3),
    ],
)
def test_an_ordering_chooses_between_mirror_images(solve, lines, ka):
    solved = solve(f"{lines}; {ORAL}", DOSED)
    assert solved.converged and solved.notes == [] and solved.unknowns["ka"].value == pytest.approx(ka, rel=0.05)


def test_mirror_images_are_both_listed_and_survive_saving(solve, tmp_path):
    solved = solve(f"unknown ka, ke, V > 0; {ORAL}", DOSED)
    first, second = solved.optima[:2]
    assert first.log_likelihood == solved.log_likelihood == pytest.approx(second.log_likelihood, abs=0.01)
    assert (first.values["ka"], first.values["ke"]) == pytest.approx((second.values["ke"], second.values["ka"]), 1e-3)
    solved.save(tmp_path / "fit.safetensors")
    loaded = solution.load(tmp_path / "fit.safetensors")
    assert (loaded.optima, loaded.aic, loaded.bic) == (solved.optima, solved.aic, solved.bic)


def test_an_ordering_that_binds_says_so(solve):
    t = np.linspace(0, 3, 30)
    text = "t in [0, 3]; unknown a > 0; unknown b > a; u' = -a*u; v' = -b*v; u(0) = 1; v(0) = 1; data \"readings.csv\""
    solved = solve(f"{text} +- 0.01", {"t": t, "u": exp(-1.02 * t), "v": exp(-0.98 * t)})
    assert [each.value for each in solved.unknowns.values()] == pytest.approx([1, 1], abs=2e-3)
    assert solved.converged and "b ended on its lower bound, a" in solved.notes[0]


def test_counts_stand_in_for_an_initial_profile(solve):
    x, t = rng().random((2, 150))
    text = 'x in [0, 1]; t in [0, 1]; u_t = k*u_xx; u = 0 on boundary; data "readings.csv" as poisson'
    solved = solve(text, {"x": x, "t": t, "u": rng().poisson(200 * sin(pi * x) * exp(-(pi**2) * t / 10))})
    assert solved.converged and abs(solved.unknowns["k"].value - 0.1) < 3 * solved.unknowns["k"].stderr < 0.015
