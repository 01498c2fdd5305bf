"""Each kind of equation and of study, written with units, against its closed form."""

import math

import numpy as np
import pytest
from scipy.special import erfcx

from symbolic_pinn import compiler, solution

DECAY = "t in [0, 2[h]]; C(0) = 5[mg/L]\n"
FORWARD = {
    "delay": ("t in [0, 2[d]]; y' = -0.5[1/d]*y(t - 24[h]); y = 8[g] before t = 0", "y(2[d])", "g", 1),
    "memory": (DECAY + "C' = -integral(C(s) for s in [0, t])/1[h^2]", "C(1[h])", "mg/L", 5 * math.cos(1)),
    "caputo": (DECAY + "diff(C, t, 0.5) = -C/sqrt(1[h])", "C(1[h])", "mg/L", 5 * erfcx(1)),
    "event": (DECAY + "C' = -6[mg/L/h]; when C < 1[mg/L]: C = C + 3[mg/L]", "C(1[h])", "mg/L", 2),
    "impulse": (DECAY + "C' = 2[mg/L]*delta(t - 30[min])", "C(1[h])", "mg/L", 7),
    "sliding": (
        "t in [0, 1[h]]; T' = (1[K/min] if T < 20[degC] else -1[K/min]); T(0) = 50[degF]",
        "T(1[h])",
        "degC",
        20,
    ),
    "infinite": ("x in [0, inf]; c'' = c/(3[um])^2; c(0) = 2[mM]; c = 0 at x = inf", "c(3[um])", "mM", 2 / math.e),
    "unknown end": (
        "x in [0, L]; unknown L [mm] ~ 1; c'' = 2[mM/mm^2]; c(0) = 9[mM]; c = 0 at x = L; c' = 0 at x = L",
        "L",
        "mm",
        3,
    ),
    "kernel": ("x in [0, 2[cm]]; field u; u = 1[V] + integral(u(s) for s in [0, 2[cm]])/4[cm]", "u(1[cm])", "V", 2),
    "modes": (
        "x in [0, 1[nm]]; parameter n in {1, 2}; eigenvalue E(n) [eV]; -1[hbar]^2/2[m_e]*u'' = E*u; u = 0 on boundary",
        "E(2)",
        "eV",
        4 * 0.37603016,
    ),
    "obstacle": (
        "x in [-2[cm], 2[cm]]; min(2[1/m]*1[cm^2] - w''*1[cm^2], w) = 0; w = 0.1[mm] on boundary",
        "w(15[mm])",
        "mm",
        0.025,
    ),
    "materials": (
        "x in [0, 3[cm]]; k = 1[W/(m*K)] if x < 10[mm] else 2[W/(m*K)]; (k*T_x)_x = 0\n"
        "T(0) = 0[degC]; T(3[cm]) = 212[degF]",
        "T(1[cm])",
        "degC",
        50,
    ),
    "sphere": (
        "spherical r; r in [0, 2[cm]]; -3[W/(m*K)]*laplace(T) = 1[W/cm^3]; T = 20[degC] on boundary",
        "-integral(3[W/(m*K)]*dn(T) on boundary)",
        "W",
        32 * math.pi / 3,
    ),
    "moving end": (
        "t in [0, 1[min]]; x in [0, s]; field T, s(t); T_xx = 0; T = 10[degC] at x = 0; T = 0[degC] at x = s\n"
        "s' = -0.2[mm^2/(s*K)]*T_x at x = s; s(0) = 4[mm]",
        "s(1[min])",
        "mm",
        16,
    ),
}


@pytest.mark.parametrize("name", FORWARD)
def test_kinds_of_equation(name):
    text, expr, unit, expected = FORWARD[name]
    found = solution.solve(compiler.compile_model(text))
    assert found.converged and found.evaluate(expr, unit=unit) == pytest.approx(expected, rel=1e-3)


MINUTES = np.linspace(5, 120, 24)
NOISE = np.random.default_rng(0).normal(size=24)


def fitted(lines, conc, **columns):
    data = {"t (min)": MINUTES, "C (mg/L)": conc, **columns}
    return solution.solve(compiler.compile_model(f"t in [0, 2[h]]\n{lines}", data=data)).unknowns


def test_a_prior_and_a_noise_in_their_own_units():
    lines = 'unknown C0 [g/m^3] ~ 5 +- 0.001, k [1/h] > 0, s [ug/L] > 0; C\' = -k*C; C(0) = C0; data "a.csv" +- s'
    found = fitted(lines, 5 * np.exp(-MINUTES / 60) + 0.02 * NOISE)
    assert [found[name].value for name in ("C0", "k")] == pytest.approx([5, 1], abs=0.01)
    assert found["C0"].stderr == pytest.approx(0.001, rel=0.05) and found["s"].value == pytest.approx(17, rel=0.2)


def test_a_switching_time_and_a_delay_in_their_own_units():
    lines = 'unknown T0 [min] in [10, 100]; C\' = (3[mg/L/h] if t < T0 else 0); C(0) = 0; data "a.csv"'
    assert fitted(lines, np.minimum(MINUTES, 42) / 20 + 1e-3 * NOISE)["T0"].value == pytest.approx(42, abs=0.05)
    lines = 'unknown lag [min] in [70, 110]; C\' = C(t - lag)/1[h]; C = 1[mg/L] before t = 0; data "a.csv"'
    conc = 1 + MINUTES / 60 + np.maximum(MINUTES - 80, 0) ** 2 / 7200
    assert fitted(lines, conc + 1e-4 * NOISE)["lag"].value == pytest.approx(80, abs=0.1)


def test_an_unknown_order_of_reaction():
    found = fitted(
        'unknown n ~ 1.5, k > 0; C\' = -k*C^n; C(0) = 5[mg/L]; data "a.csv"', 5 / (1 + MINUTES / 30) + 1e-4 * NOISE
    )
    assert found["n"].value == pytest.approx(2, abs=1e-3) and found["k"].unit == "SI"


def test_experiments_with_doses_from_a_table():
    runs, hours = np.repeat(["low", "high"], 24), np.tile(MINUTES / 60, 2)
    dose, volume = np.repeat([[100, 0.3e3], [20, 40]], 24, axis=1)
    conc = dose / volume * np.exp(-0.5 * hours) * (1 + 1e-3 * np.tile(NOISE, 2))
    text = """t in [0, 120[min]]; parameter run in values("a.csv", "run"); unknown k [1/h], V(run) [L] > 0
    dose(run) = table("a.csv", "run", "dose"); C' = -k*C; C(0) = dose/V
    data "a.csv" where "t" > 10[min]"""
    data = {"run": runs, "t (h)": hours, "dose (mg)": dose, "C (µg/mL)": conc}
    found = solution.solve(compiler.compile_model(text, data=data))
    assert found.unknowns["V(high)"].value == pytest.approx(40, rel=1e-2) and found.unknowns["V(low)"].unit == "L"
    assert found.evaluate("V", run="low", unit="L") == pytest.approx(20, rel=1e-2)
    figure = found.plot(kind="readings")
    assert [ax.get_title() for ax in figure.axes[::2]] == ["run = high", "run = low"]
    assert len(found.plot(kind="readings", run="low").axes) == 2 and len(found.plot().axes[0].collections) == 2
    assert [label.get_text() for label in found.plot("V").axes[0].get_xticklabels()] == ["high", "low"]
