"""Unknown thresholds and delays with no guess, against closed forms."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.special import gammainc

import symbolic_pinn as spn


def noisy(values, noise):
    return values + noise * np.random.default_rng(0).standard_normal(len(values))


def test_a_kettles_threshold_has_the_classical_standard_error():
    def kettle(t, c, power):
        off = -500 * np.log(1 - (c - 20) / 500 / power)
        return 20 + np.where(t < off, 500 * power * (1 - np.exp(-t / 500)), (c - 20) * np.exp((off - t) / 500))

    t = np.linspace(0, 600, 121)
    readings = noisy(kettle(t, 96, 0.45), 0.3)
    best, covariance = curve_fit(kettle, t, readings, [96, 0.45])
    text = "t in [0, 600]; unknown c, P; T' = (20 - T)/500 + P*h; h' = 0; T(0) = 20; h(0) = 1; when T > c: h = 0"
    found = spn.compile(text, data={"t": t, "T": readings}).solve().unknowns
    assert [found[name].value for name in "cP"] == pytest.approx(best, rel=1e-5)
    assert [found[name].stderr for name in "cP"] == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.02)


def test_both_thresholds_of_a_thermostat():
    t, room = np.linspace(0, 180, 181), np.zeros(181)
    since, level, on = 0.0, 15.0, True
    while since < t[-1]:
        aim, bound = (30.5, 22.0) if on else (8.0, 18.5)
        room[t >= since] = aim + (level - aim) * np.exp(-0.04 * (t[t >= since] - since))
        since, level, on = since + 25 * np.log((level - aim) / (bound - aim)), bound, not on
    text = """t in [0, 180]; T' = 0.04*(8 - T) + 0.9*h; h' = 0; T(0) = 15; h(0) = 1; unknown hi, lo
        when T > hi: h = 0
        when T < lo: h = 1"""
    found = spn.compile(text, data={"t": t, "T": noisy(room, 0.1)}).solve().unknowns
    assert (found["hi"].value, found["lo"].value) == pytest.approx((22, 18.5), abs=0.03)


def test_the_delay_of_an_echo():
    t = np.linspace(0, 100, 200)
    rises = [[gammainc(k + 1, 0.8 * np.maximum(t - 31 * k - end, 0)) for end in (0, 2)] for k in range(4)]
    echo = sum(6.25 * 0.625**k * (on - off) for k, (on, off) in enumerate(rises))
    text = "t in [0, 100]; unknown g, tau > 0; y' = -0.8*y + g*y(t - tau) + (5 if t < 2 else 0); y = 0 before t = 0"
    found = spn.compile(text, data={"t": t, "y": noisy(echo, 0.05)}).solve().unknowns
    assert (found["g"].value, found["tau"].value) == pytest.approx((0.5, 31), rel=0.02)


def test_the_threshold_of_a_source_in_a_rod_has_the_classical_standard_error():
    def rod(x, q, c):
        place = (1 + q - np.sqrt((1 + q) ** 2 - 2 * (1 + 2 * q) * c)) / (1 + 2 * q)
        return x - x**2 / 2 + q * ((1 - place) * x - np.maximum(x - place, 0) ** 2 / 2)

    x = np.linspace(0.02, 1, 50)
    readings = noisy(rod(x, 2, 0.45), 0.003)
    best, covariance = curve_fit(rod, x, readings, [2, 0.45])
    text = "x in [0, 1]; unknown q ~ 2.2, c ~ 0.4; -u'' = 1 + (q if u > c else 0); u(0) = 0; u'(1) = 0"
    found = spn.compile(text, data={"x": x, "u": readings}).solve().unknowns
    assert [found[name].value for name in "qc"] == pytest.approx(best, rel=1e-3)
    assert [found[name].stderr for name in "qc"] == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.05)
