import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolic_pinn.errors import UsageError
from symbolic_pinn.inference import Fit, format_estimate, summarize
from symbolic_pinn.symbolic.model import Observation

T = np.linspace(0.1, 3, 60)


def line(t, a, b):
    return a + b * t


def summary_of_line(curve, y, t=T, **options):
    problem = curve(line, t, y, a=1, b=1, sigma=options.pop("stated", None))
    p = np.polyfit(t, y, 1)[::-1]
    values, jacobian = problem.predict(p, False)
    return summarize(problem.layout, problem.observations, p, values - y, jacobian, **options)


@pytest.mark.parametrize(
    ("rate", "names", "text"),
    [
        (lambda k, c: k / c, "kc", "k/c"),
        (lambda k, c: k * c, "kc", "k*c"),
        (lambda k, c: k + c, "kc", "k + c"),
        (lambda k, c: k - 2 * c, "kc", "k - 2*c"),
        (lambda k, c: k / c**2, "kc", "k/c^2"),
        (lambda k, r, c: k / (r * c), "krc", "k/(r*c)"),
    ],
)
def test_names_the_combination_that_is_determined(curve, noisy, rate, names, text):
    y = noisy(2 * np.exp(-0.7 * T), 0.02)
    reference = curve(lambda t, a, r: a * np.exp(-r * t), T, y, a=1, r=1).fit().estimates
    result = curve(lambda t, a, *p: a * np.exp(-rate(*p) * t), T, y, blur=True, a=1, **dict.fromkeys(names, 1)).fit()
    assert result.settled
    assert result.notes[0].endswith(f"apart; only {text} is determined: {reference['r']}")
    assert result.estimates["a"].stderr == pytest.approx(reference["a"].stderr, rel=1e-3)
    assert all(not result.estimates[n].identifiable and result.estimates[n].stderr == math.inf for n in names)
    assert result.freedom == pytest.approx(58)


def test_errors_of_expressions_of_entangled_unknowns(curve, noisy):
    result = curve(lambda t, k, c: np.exp(-k / c * t), T, noisy(np.exp(-T), 0.02), k=(3, 0), c=(1, 0)).fit()
    k, c = result.parameters
    ratio, product, fixed = result.stderr_of(np.array([[1 / c, -k / c**2], [c, k], [1e-15, 0]]))
    assert 0.003 < ratio < 0.02 and product == math.inf and fixed == 0
    assert result.correlation[0, 1] == pytest.approx(1) and result.estimates["k"].interval() == (0, math.inf)


def test_an_unknown_without_effect(curve, noisy):
    result = curve(lambda t, a, b: a * t + 1e-14 * b * np.sin(9 * t), T, noisy(T, 0.02), a=3, b=1).fit()
    assert result.estimates["a"].identifiable and not result.estimates["b"].identifiable
    assert result.notes == ["the data do not determine b: other values fit them equally well"]


def test_a_strongly_correlated_pair_is_still_determined(curve, noisy):
    def arrhenius(t, a, e):
        return a * np.exp(-e / (8.314 * (370 + t)))

    y = arrhenius(T, 1e9, 7e4)
    result = curve(arrhenius, T, noisy(y, 1e-3 * y.mean()), a=1e8, e=6e4, blur=True).fit()
    e = result.estimates["e"]
    assert result.correlation[0, 1] > 0.99999 and e.identifiable and abs(e.value - 7e4) < 3 * e.stderr < 1e3


def test_small_samples_use_students_t(curve):
    t = np.arange(4.0)
    b = summary_of_line(curve, np.array([0.1, 0.9, 2.2, 2.9]), t).estimates["b"]
    assert b.interval()[1] - b.value == pytest.approx(4.302653 * b.stderr)
    with pytest.raises(UsageError, match=r"0\.95"):
        b.interval(95)


def test_no_freedom_left_gives_no_confidence(curve):
    result = curve(line, np.array([0.0, 1.0]), np.array([1.0, 3.0]), a=5, b=5).fit()
    assert result.parameters == pytest.approx([1, 2]) and result.settled
    assert result.estimates["b"].stderr == math.inf and "state it with +-" in result.notes[0]


def test_a_wrong_equation_is_reported(curve, noisy):
    notes = summary_of_line(curve, noisy(T**2, 0.1), stated=0.1).notes
    assert "times its stated noise" in notes[0] and "structured" in notes[1]


def test_structure_is_found_among_scattered_points(curve, noisy):
    points = np.random.default_rng(3).random((300, 2))
    y = noisy(np.prod(np.sin(2 * np.pi * points), axis=1), 0.3)
    layout = curve(line, T, T, a=1).layout
    result = summarize(layout, [Observation(None, "u", points, y)], np.zeros(1), -y, np.ones((300, 1)))
    assert "structured" in result.notes[0]


def test_noise_raises_few_alarms_and_intervals_cover(curve, noisy):
    results = [summary_of_line(curve, noisy(1 + T[:12], 0.1, seed), T[:12]) for seed in range(200)]
    results += [summary_of_line(curve, noisy(1 + T, 0.1, seed), stated=0.1) for seed in range(200)]
    intervals = np.array([result.estimates["b"].interval() for result in results])
    assert sum(bool(result.notes) for result in results) <= 2
    assert 0.92 <= np.mean((intervals[:, 0] < 1) & (intervals[:, 1] > 1)) <= 0.98


def test_used_freedom(curve, noisy):
    y = noisy(1 + T, 0.1)
    plain, absorbed = summary_of_line(curve, y), summary_of_line(curve, y, used_freedom=29)
    assert absorbed.freedom == pytest.approx(29) and absorbed.covariance == pytest.approx(2 * plain.covariance)


def test_without_readings_an_estimate_is_exact(curve):
    layout = curve(line, T, T, a=1).layout
    a = summarize(layout, [], np.array([2.0]), np.zeros(0), np.zeros((0, 1))).estimates["a"]
    assert (a.value, a.stderr, a.identifiable, a.interval()) == (2, 0, True, (2, 2))


def test_restore(curve, noisy):
    result = curve(lambda t, a, k, c: a + k * c * t, T, noisy(1 + T, 0.1), a=1, k=2, c=3).fit()
    restored = Fit.restore(result.layout, result.arrays(), json.loads(json.dumps(result.metadata(), allow_nan=False)))
    assert restored.estimates == result.estimates and restored.notes == result.notes
    assert (restored.correlation == result.correlation).all()


def test_profile_of_a_linear_model_is_students_interval(curve, noisy):
    problem = curve(line, T, noisy(1 + T, 0.1), a=1, b=1)
    result = problem.fit()
    assert problem.profile(result, "b") == pytest.approx(result.estimates["b"].interval(), abs=2e-4)


def test_profile_follows_a_change_of_variable(curve, noisy):
    y = noisy(1 + 0.1 * T, 0.25)
    low, high = summary_of_line(curve, y).estimates["b"].interval()
    problem = curve(lambda t, a, r: a + t / r, T, y, a=1, r=(1, 0))
    assert problem.profile(problem.fit(), "r") == pytest.approx((1 / high, 1 / low), rel=0.01)


def test_profile_is_open_where_the_data_set_no_limit(curve, noisy):
    y = noisy(1 + 0.01 * T, 0.25)
    low, high = summary_of_line(curve, y).estimates["b"].interval()
    problem = curve(lambda t, a, r: a + t / r, T, y, a=1, r=(1, 0))
    assert low < 0 and problem.profile(problem.fit(), "r") == pytest.approx((1 / high, math.inf), rel=0.01)


@pytest.mark.parametrize(
    ("value", "stderr", "text"),
    [
        (238.942, 2.707, "238.9 ± 2.7"),
        (0.099193, 0.000897, "0.09919 ± 0.00090"),
        (7.8234e8, 2.41e6, "(7.823 ± 0.024)e+08"),
        (1.0, 0.0996, "1.00 ± 0.10"),
        (0.03, 0.5, "0.03 ± 0.50"),
        (1e5, 5e9, "1e+05 ± 5e+09"),
        (2.5, math.inf, "2.5 ± inf"),
        (2.5, 0.0, "2.5 ± 0"),
    ],
)
def test_format(value, stderr, text):
    assert format_estimate(value, stderr) == text


@settings(derandomize=True, max_examples=100)
@given(st.floats(-10, 10), st.integers(-30, 30), st.floats(-9, 3))
def test_format_keeps_the_numbers(mantissa, exponent, precision):
    value, stderr = mantissa * 10.0**exponent, 10.0 ** (exponent + precision)
    pair, _, power = format_estimate(value, stderr).lstrip("(").partition(")")
    shown, error = (float(part + power) for part in pair.split(" ± "))
    assert abs(shown - value) <= 0.051 * stderr and error == pytest.approx(stderr, rel=0.051, abs=0)
