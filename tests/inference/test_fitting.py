import math
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit

from symbolic_pinn.errors import NonFiniteError

T = np.linspace(0.1, 10, 80)


def saturation(t, a, k):
    return a * (1 - np.exp(-k * t))


def assert_classical(result, f, t, y, truth, sigma=None):
    truth = np.array(truth, dtype=float)
    best, covariance = curve_fit(
        lambda t, *z: f(t, *(z * truth)), t, y, np.ones(len(truth)), sigma, absolute_sigma=sigma is not None
    )
    stderrs = np.sqrt(np.diag(covariance)) * abs(truth)
    assert result.settled
    assert (abs(result.parameters - best * truth) < 0.05 * stderrs).all()
    assert [e.stderr for e in result.estimates.values()] == pytest.approx(stderrs, rel=0.01)
    assert result.covariance == pytest.approx(covariance * np.outer(truth, truth), rel=0.02)


@settings(derandomize=True, deadline=None, max_examples=25, phases=[Phase.generate])
@given(st.integers(-14, 9), st.integers(-9, 9), st.sampled_from([-1, 1]))
def test_finds_any_magnitude_from_a_start_of_one(curve, noisy, height, rate, sign):
    truth, t = (sign * 3 * 10.0**height, 0.4 * 10.0**rate), T / 10.0**rate
    y = noisy(saturation(t, *truth), 0.02 * truth[0])
    problem = curve(saturation, t, y, a=1, k=1, blur=True)
    assert_classical(problem.fit(), saturation, t, y, truth)
    assert problem.calls < 150


def test_a_good_start_costs_few_calls(curve, noisy):
    problem = curve(saturation, T, noisy(saturation(T, 3, 0.4), 0.05), a=2, k=0.6, blur=True)
    assert problem.fit().notes == [] and problem.calls <= 18  # half of them look for a rival


@pytest.mark.parametrize("start", [0.01, 1, 25, 300])
def test_frequency_escapes_false_minima(curve, noisy, start):
    def wave(t, w, c):
        return np.exp(-c * t) * np.cos(w * t)

    y = noisy(wave(T, 6.3, 0.1), 0.05)
    result = curve(wave, T, y, w=(start, 0), c=(1, 0), blur=True).fit()
    assert_classical(result, wave, T, y, (6.3, 0.1))


def test_two_rates_part_from_equal_starts(curve, noisy):
    def decay(t, a, k, b, m):
        return a * np.exp(-k * t) + b * np.exp(-m * t)

    result = curve(decay, T, noisy(decay(T, 5, 3, 2, 0.2), 0.01), a=1, k=1, b=1, m=1).fit()
    assert sorted(result.parameters[[1, 3]]) == pytest.approx([0.2, 3], rel=0.03)


def test_stated_noise_weights_rows_and_is_not_rescaled(curve, noisy):
    sigma = 0.01 * (1 + T)
    y = noisy(saturation(T, 3, 0.4), 0.3 * sigma)
    result = curve(saturation, T, y, a=1, k=1, sigma=sigma).fit()
    assert_classical(result, saturation, T, y, (3, 0.4), sigma)
    a = result.estimates["a"]
    assert a.interval()[1] - a.value == pytest.approx(1.959964 * a.stderr)


def test_each_label_has_its_own_noise(curve, noisy):
    def both(t, a, k):
        return np.concatenate([saturation(t, a, k), 1e6 * np.exp(-k * t)])

    y, z = np.split(both(T, 3, 0.4), 2)
    y, z = noisy(y, 0.2), noisy(z, 100, seed=1)
    result = curve(both, T, y, z, a=1, k=1).fit()
    assert result.noise == pytest.approx({"y": 0.2, "z": 100}, rel=0.2)
    sigma = np.repeat([result.noise["y"], result.noise["z"]], len(T))
    assert_classical(result, both, T, np.concatenate([y, z]), (3, 0.4), sigma)
    assert result.freedom == pytest.approx(158)


@pytest.mark.parametrize(("blur", "tol", "error"), [(False, 1e-9, 1e-10), (True, 1e-4, 1e-4)])
def test_noise_free_readings(curve, blur, tol, error):
    result = curve(saturation, T, saturation(T, 3, 0.4), a=1, k=1, blur=blur).fit(tol=tol)
    assert result.settled and result.notes == []
    assert result.parameters == pytest.approx([3, 0.4], rel=error)


@pytest.mark.parametrize(("slope", "end"), [((1, 0), 0), ((5, 0.5, 9), 0.5), ((-4, -math.inf, -2), -2)])
def test_an_estimate_on_its_bound_says_so(curve, noisy, slope, end):
    y = noisy(2 - 0.1 * T, 0.05)
    result = curve(lambda t, a, b: a + b * t, T, y, a=1, b=slope).fit()
    a, b = result.estimates.values()
    assert result.settled and b.value == end and b.at_bound and not a.at_bound and end in b.interval()
    assert a.value == pytest.approx(np.mean(y - end * T), rel=1e-4)
    assert any(note.startswith("b ended on its") for note in result.notes)


def test_a_bound_on_which_the_model_fails_is_approached(curve, noisy):
    y = noisy(2 - 0.1 * T, 0.05)
    result = curve(lambda t, a, b: a + b * t if b.real > 0 else None, T, y, a=1, b=(1, 0)).fit()
    assert result.settled and result.estimates["b"].at_bound


def test_an_offset_leaves_zero_and_changes_sign(curve, noisy):
    def peak(t, centre, base):
        return base + np.exp(-((t - 5 - centre) ** 2))

    y = noisy(peak(T, -0.4, -0.02), 0.01)
    assert_classical(curve(peak, T, y, centre=0.5, base=0).fit(search=False), peak, T, y, (-0.4, -0.02))


def test_failed_solves_are_stepped_around(curve, noisy):
    y = noisy(saturation(T, 3, 4e-3), 1e-4)
    result = curve(lambda t, a, k: saturation(t, a, k) if 0 < k.real < 0.02 else None, T, y, a=1, k=1).fit()
    assert_classical(result, saturation, T, y, (3, 4e-3))


def test_a_model_that_always_fails_is_refused(curve):
    with pytest.raises(NonFiniteError, match="give a guess"):
        curve(lambda t, a: a * t * np.nan, T, T, a=1).fit()


def test_out_of_time_returns_the_best_so_far(curve, noisy):
    problem, reports = curve(saturation, T, noisy(saturation(T, 300, 0.04), 0.05), a=1, k=1), []
    result = problem.fit(expired=lambda: problem.calls >= 3, report=lambda p, misfit, _: reports.append((misfit, p)))
    assert not result.settled and problem.calls == 3
    assert (result.parameters == min(reports, key=lambda report: report[0])[1]).all()


def test_a_million_readings_take_little_memory(curve, noisy):
    t = np.linspace(0, 10, 1_000_000)
    problem = curve(saturation, t, noisy(saturation(t, 3, 0.4), 0.1), a=2.5, k=0.5)
    tracemalloc.start()
    result = problem.fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.parameters == pytest.approx([3, 0.4], rel=1e-3) and result.notes == [] and peak < 250e6


def test_a_slight_misfit_does_not_set_off_a_long_search_of_a_pde(curve):
    problem = curve(saturation, T, saturation(T, 3, 0.4) + 0.15 * np.sin(2 * T), a=2, k=0.6)
    problem.layout.dimension = 2
    assert "structured" in problem.fit().notes[0] and problem.calls <= 10


@pytest.mark.parametrize("ka", [0.4, 1.2, 4.0])
def test_rates_that_can_trade_places_are_reported(curve, noisy, ka):
    def dose(t, ka, CL, V):
        return np.log(500 * ka / (V * ka - CL) * (np.exp(-CL / V * t) - np.exp(-ka * t)))

    t = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 36])
    result = curve(dose, t, noisy(dose(t, ka, 4, 32), 0.05), ka=(1, 0), CL=(3, 0), V=(20, 0)).fit()
    ka, CL, V = result.parameters
    named = [float(number) for number in re.findall(r"= ([\d.]+)", result.notes[0])]
    assert named == pytest.approx([CL / V, CL, CL / ka], rel=5e-3) and "guess or bounds" in result.notes[0]


def test_a_gross_outlier_is_named_and_not_called_structure(curve, noisy):
    t = np.arange(60.0)
    y = noisy(20 + 40 * np.exp(-t / 15), 0.1)
    y[25] = -127
    (note,) = curve(lambda t, a, k: 20 + a * np.exp(-k * t), t, y, a=30, k=0.1).fit().notes
    assert "-127 at t = 25" in note


def test_readings_in_other_units_are_suspected(curve):
    t = np.linspace(0, 2, 40)
    result = curve(lambda t, k: 1.5 / (1 + k * t), t, 1500 / (1 + t), k=(1, 0)).fit()
    assert "units" in result.notes[-1]


@pytest.mark.parametrize("centre", [1.0, 3.0, 10.0])
def test_a_narrow_peak_is_found_and_not_taken_for_glitches(curve, noisy, centre):
    def peak(t, a, c, w, b):
        return b + a * np.exp(-(((t - c) / w) ** 2))

    y = noisy(peak(T, 2, 7.3, 0.4, 1), 0.05)
    result = curve(peak, T, y, a=0.1, c=(centre, 0, 10), w=(0.2, 0), b=20).fit()
    assert result.settled and result.notes == [] and result.parameters == pytest.approx([2, 7.3, 0.4, 1], rel=0.05)
