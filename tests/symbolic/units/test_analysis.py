"""What the compiler accepts, infers and refuses in a text with units. Nothing is solved here."""

import subprocess
import sys

import numpy as np
import pytest

from symbolic_pinn import compiler
from symbolic_pinn.errors import Error
from symbolic_pinn.symbolic.units import units_of

ROD = "x in [0, 20[cm]]; t in [0, 1[min]]; T = 20[degC] at t = 0; T = 80[degC] on boundary\n"
HEAT = ROD + "T_t = 1[mm^2/s]*T_xx\n"
BODY = "t in [0, 1[h]]; Ta = 20[degC]; Tb = 50[degF]; tau = 5[min]; T(0) = 90[degC]\n"
DECAY = "t in [0, 1[h]]; C(0) = 2[mg/L]\n"
PLATE = "(x, y) in box((0, 0), (1[m], 50[cm])) - hole; hole = disk((30[cm], 20[cm]), 1[in])\n"


def unit(text, expr, **options):
    return units_of(compiler.compile_model(text, **options)).of_expression(expr)


def value(text, expr, **options):
    model = compiler.compile_model(text, **options)
    return float(compiler.quantity(model, expr).components[0])


@pytest.mark.parametrize(
    ("text", "expr", "expected"),
    [
        (ROD + "T_t = D*T_xx", "D", "m^2/s"),
        (ROD + "dT/dt = D*d^2T/dx^2 - a*diff(T, x, 3)", "a", "m^3/s"),
        (ROD + "∂T/∂t = D*ΔT + q", "q", "K/s"),
        (ROD + "4[MJ/(m^3*K)]*T_t = div(k*grad(T))", "k", "W/(m*K)"),
        (ROD + "unknown k(x); 4[MJ/(m^3*K)]*T_t = (k*T_x)_x", "-k*T_x", "W/m^2"),
        (ROD + "unknown k(T); 4[MJ/(m^3*K)]*T_t = (k(T)*T_x)_x", "k'(T)", "W/(m*K^2)"),
        (ROD + "k(T) = k0*(1 + b*T); T_t = (k(T)*T_x)_x", "b", "1/K"),
        (ROD + "T_t = D*T_xx + P*delta(x - 5[cm])", "P", "m*K/s"),
        (ROD + "T_t = D*T_xx + A*exp(-E/(8.314[J/(mol*K)]*T))", "E", "J/mol"),
        (ROD + "T_t = D*T_xx + integral(g*T(s, t) for s in [0, x])", "g", "1/(m*s)"),
        ("x in [0, 1[nm]]; eigenvalue E [eV]; -1[hbar]^2/2[m_e]*u'' = E*u; u = 0 on boundary", "E*u^2", "N"),
        (HEAT, "integral(T)", "m*K"),
        (HEAT, "mean(T) - T(5[cm], t)", "K"),
        (HEAT, "integral(dn(T) on boundary)", "K/m"),
        (HEAT, "sqrt(abs(T_x*T_t))", "K/(m^0.5*s^0.5)"),
        (HEAT, "(T, T_x)", ""),
        (DECAY + "C' = -k*C^2", "k", "m^3/(kg*s)"),
        (DECAY + "n = 3/2; C' = -k*C^n", "k*C^(n - 1)", "1/s"),
        (DECAY + "C' = -k*C^n", "k", "SI"),
        (DECAY + "C' = -V*C/(K + C)", "V/K", "1/s"),
        (DECAY + "square(a) = a^2; C' = -k*square(C)/square(t + 1[s])", "k", "m^3*s/kg"),
        (DECAY + "C' = -a*b*C", "a", ""),
        (DECAY + "C' = -k*C + (r if mod(t, 10[min]) < 2[min] else 0)", "r", "kg/(m^3*s)"),
        (DECAY + "diff(C, t, 0.5) = -k*C", "k", "1/s^0.5"),
        (DECAY + "C' = -k*C(t - tau); C = 1[mg/L] before t = 0; unknown tau > 0", "tau", "s"),
        (DECAY + "C' = -k*C; when C < c: C = C + d", "c*d", "kg^2/m^6"),
        (DECAY + "parameter k in {1[1/h], 2[1/h]}; C' = -k*C", "diff(C, t)/k", "kg/m^3"),
        (DECAY + "parameter k in [1[1/h], 2[1/h]]; C' = -k*C", "diff(C, k)", "kg*s/m^3"),
        ("t in [0, 1[s]]; field y, v; Y = (y, v); Y' = (v, -w^2*y); y(0) = 1[m]; v(0) = 0", "w", "1/s"),
        (PLATE + "-k*laplace(T) = 1[W/m^3]; T = 300[K] on boundary", "integral(k*dn(T) on hole)", "W/m"),
        (
            "spherical r; r in [0, 1[cm]]; -k*laplace(T) = 1[W/m^3]; T(1[cm]) = 300[K]",
            "integral(k*T_r at r = 1[cm])",
            "W",
        ),
        ("cylindrical r; r in [0, 1[cm]]; laplace(w) = -G; w(1[cm]) = 1[m/s]", "integral(w)", "m^3/s"),
        (
            "cylindrical r, theta; r in [1[m], 2[m]]; theta in [0, 90[deg]]; laplace(u) = f; u = 1[V] on boundary",
            "f",
            "V/m^2",
        ),
        ("x in [0, inf]; c'' = c/(2[cm])^2; c(0) = 1[M]; c = 0 at x = inf", "c'", "mol/m^4"),
    ],
)
def test_dimensions_follow_from_the_equations(text, expr, expected):
    assert unit(text, expr) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ROD + "T_t = 1[m/s]*T_xx", r"`T_t` is in K/s, but `1\[m/s\]\*T_xx` is in K/\(m\*s\)"),
        (ROD + "T_t = T_xx", "K/s.*K/m\\^2"),
        (ROD + "unknown D [m/s]; T_t = D*T_xx", "dimension mismatch"),
        (HEAT + "T = 300[K] at x = 0.1", "`x` is in m, but `0.1` is a pure number"),
        (HEAT + "a = T(0.1, t)", "`x` is in m"),
        (HEAT + "q(x) = T_x; a = q(0.1)", "`x` is in m"),
        (HEAT + "a = 1 if t < 5 else 0", "`t` is in s"),
        (HEAT + "a = 1[m] if t < 5[s] else 1[s]", "in m, but .* in s"),
        (HEAT + "a = sin(pi*x)", "argument of `sin` has no dimension, but `pi\\*x` is in m"),
        (HEAT + "a = 10^-3[m]", "1e-3"),
        (HEAT + "a = max(T, 1)", "pure number"),
        (HEAT + "exact T = x", "in K, but `x` is in m"),
        (HEAT + "a = x[m]", "a unit follows a number"),
        (HEAT + "a = 3[parsnip]", "unknown unit `parsnip`"),
        (DECAY + "unknown k in [0, 5]; C' = -k*C", "bare number"),
        (DECAY + "unknown k [1/h] ~ 3[m]; C' = -k*C", "dimension mismatch"),
        (DECAY + "unknown a [1/h] > 0; unknown b [1/min] > a; C' = -a*b*t*C", "different units"),
        (DECAY + "C' = -k*C(t - 1); C = 1[mg/L] before t = 0", "pure number"),
        (DECAY + "C' = -k*C; C = 1 before t = 0", "pure number"),
        (DECAY + "C' = -k*C; when C < 1[mg/L]: C = 2", "pure number"),
        (DECAY + "parameter k in {1[1/h], 2}; C' = -k*C", "pure number"),
        (DECAY + "diff(C, t, a) = -1[1/h]*C; unknown a in [0, 1]", "dimension mismatch"),
        ("x in [0, 1[m]]; y in [0, 1]; laplace(u) = 0; u = 0 on boundary", "directions differ"),
        (PLATE.replace("1[in]", "0.1") + "laplace(u) = 0; u = 0 on boundary", "`0.1` is a pure number"),
    ],
)
def test_terms_that_disagree_are_refused(text, said):
    with pytest.raises(Error, match=said):
        compiler.compile_model(text)


@pytest.mark.parametrize(
    ("expr", "kelvins"),
    [
        ("-5[degC]", 268.15),
        ("0[degC]", 273.15),
        ("Ta + 5[K]", 298.15),
        ("Ta + 9[delta_degF]", 298.15),
        ("Ta - Tb", 10),
        ("-(Ta - Tb)/2", -5),
        ("(Ta + Tb)/2", 288.15),
        ("Ta*(1 - 1/4) + Tb/4", 290.65),
        ("max(Ta, Tb) + 2[K/min]*tau", 303.15),
        ("sqrt(Ta*Tb)", (293.15 * 283.15) ** 0.5),
        ("1/(1/25[degC])", 298.15),
    ],
)
def test_temperatures_and_differences(expr, kelvins):
    assert value(BODY + "T' = (Ta - T)/tau", expr) == pytest.approx(kelvins)


@pytest.mark.parametrize(
    "equation",
    [
        "T' = (Ta + Tb - 2*T)/tau",
        "tau*T' + T = Ta + (Tb - Ta)*t/tau",
        "s = exp(-t/tau); tau*T' = Ta*s + Tb*(1 - s) - T",
        "T' = -e1*(T^4 - Ta^4) + A*exp(-E/(R*Ta))",
        "T' = h*Ta - h*T",
        "T' = A*exp(-50[kJ/mol]/(8.314[J/(mol*K)]*25[degC]))",
        "T' = (Ta - T)/tau + (1[K/s] if T < 30[degC] else 0)",
        "unknown Tx [degC] ~ 20; T' = (Tx - T)/tau",
    ],
)
def test_temperatures_with_one_reading_pass(equation):
    assert unit(BODY + equation, "T") == "K"


@pytest.mark.parametrize(
    "equation",
    [
        "T' = (Ta + 5[degC] - T)/tau; a = Ta + 5[degC]; guess T = a",
        "tau*T' + T = Ta + 5[degC]*sin(t/tau)",
        "tau*T' + T = Ta*exp(-t/tau)",
        "T' = 2[degC]/1[min]",
        "T' = (Ta - T)/tau + (1[K/s] if T - Ta < 5[degC] else 0)",
        "T' = (Ta - T)/tau; exact T = Ta - 5[degC]",
        "T' = (Ta - T)/tau; guess T = 2*Ta",
        "unknown A [degC]; tau*T' + T = Ta + A*sin(t/tau)",
        "unknown Tx [degC] ~ 20[degC] +- 2[degC]; T' = (Tx - T)/tau",
    ],
)
def test_temperatures_with_two_readings_are_refused(equation):
    with pytest.raises(Error, match="two readings"):
        compiler.compile_model(BODY + equation)


def test_bounds_guesses_and_priors_are_in_the_declared_unit():
    text = BODY + "unknown Tx [degC] ~ 68[degF] +- 2[K] in [0, 300[K]], k [1/h] ~ 2 in [1[1/d], 1[1/min]]\n"
    first, second = compiler.compile_model(text + "T' = k*(Tx - T)").unknowns
    assert (first.guess, first.deviation, first.low, first.high) == pytest.approx((20, 2, 0, 26.85))
    assert (second.guess, second.low, second.high) == pytest.approx((2, 1 / 24, 60))
    slow, fast = compiler.compile_model(DECAY + "unknown a, b [1/h] > 0, c [1/h] > a; C' = -a*b*t*C - c*C").unknowns[
        ::2
    ]
    assert (slow.low, fast.above) == (0, "a")


@pytest.mark.parametrize(
    ("constants", "expr", "si"),
    [
        ({"tau": "30[s]"}, "tau", 30),
        ({"Ta": "-40[degF]"}, "Ta", 233.15),
        ({"k": 2}, "k", 2 / 3600),
        ({"k": "1[1/min]"}, "k", 1 / 60),
        ({"k": "1/tau"}, "k", 1 / 300),
        ({"Tx": 0}, "Tx", 273.15),
        ({"Tx": -5.0}, "Tx", 268.15),
        ({"h": 0.25}, "h", 0.25),
        ({"f": 50}, "f", 0.5),
        ({"f": "tau/10[min]"}, "f", 0.5),
    ],
)
def test_overrides(constants, expr, si):
    text = BODY + "unknown k [1/h], Tx [degC], f [%]; T' = f*k*(Tx - T) + h*(Ta - T)"
    assert value(text, expr, constants=constants) == pytest.approx(si)


@pytest.mark.parametrize("constants", [{"tau": 30}, {"tau": "3[m]"}, {"Tb": 20}, {"k": "2[m]"}])
def test_an_override_keeps_its_dimension(constants):
    with pytest.raises(Error, match="dimension mismatch"):
        compiler.compile_model(BODY + "unknown k [1/h]; T' = k*(Ta - T)", constants=constants)


def test_a_parameter_is_set_with_its_unit():
    text = DECAY + "parameter k in {1[1/h], 2[1/h]}; C' = -k*C"
    assert value(text, "k", constants={"k": "6[1/min]"}) == pytest.approx(0.1)
    with pytest.raises(Error, match="dimension mismatch"):
        compiler.compile_model(text, constants={"k": 2})


def readings(line, header, rows="1,68,0.9\n2,50,1.8", tmp=None):
    (tmp / "a.csv").write_text(f"{header}\n{rows}\n", encoding="utf-8")
    model = compiler.compile_model(BODY + "T' = k*(Ta - T)\n" + line, folder=tmp)
    assert np.array_equal(compiler.recompile(model.source).observations[0].values, model.observations[0].values)
    return model.observations[0]


@pytest.mark.parametrize(
    ("line", "header"),
    [
        ('data "a.csv"', "t (min),T (°F),sd"),
        ('data "a.csv"', "t [MIN],T [F],sd"),
        ('data "a.csv"', "t（min）,T（℉）,sd"),
        ('data "a.csv"', "t / Min,T / degF,sd"),
        ('data "a.csv"', "t,T,sd\nminutes,°F,-"),
        ('data "a.csv": t = "Time"[min], T = "Temp"[degF]', "Time,Temp (probe 2),sd"),
        ('data "a.csv": t = column(1)[min], T = column(2)', "a,b (°F),sd"),
        ('data "a.csv": t = "n"*60[s], T = "T (°F)"', "n,T (°F),sd"),
        ('data "a.csv" +- "sd" where "t" >= 1[min] and "T" <= 20[degC]', "t (min),T (°F),sd (°F)"),
    ],
)
def test_columns_are_converted(tmp_path, line, header):
    found = readings(line, header, tmp=tmp_path)
    assert (found.points.ravel().tolist(), found.values.tolist()) == ([60, 120], [293.15, 283.15])
    assert found.sigma is None or found.sigma.tolist() == [0.5, 1]


def test_timestamps_are_seconds_whatever_the_header_says(tmp_path):
    rows = "2024-03-14 10:00,20\n2024-03-14 10:02,10"
    assert readings('data "a.csv"', "t (h),T (C)", rows, tmp_path).points.ravel().tolist() == [0, 120]


@pytest.mark.parametrize(
    ("line", "header", "said"),
    [
        ('data "a.csv"', "t,T (K),sd", 'column "t" of a.csv has no unit.*"t"\\[s\\]'),
        ('data "a.csv"', "t (s),T (probe),sd", "`probe` is not a known one"),
        ('data "a.csv"', "t (m),T (K),sd", "is in m, but stands for a quantity in s"),
        ('data "a.csv": t = "t"[h], T = "T"', "t (s),T (K),sd", "in s by the file, but in h here"),
        ('data "a.csv": t = "t"[h], T = "T" where "t"[s] > 0', "t,T (K),sd", "both in"),
        ('data "a.csv"', "t (Ms),T (K),sd", "two readings.*ms"),
        ('data "a.csv" +- 0.5', "t (s),T (K),sd", "pure number"),
        ('data "a.csv" +- 0.5[degC]', "t (s),T (K),sd", "two readings"),
        ('data "a.csv" +- 0.05*T', "t (s),T (°C),sd", "two readings"),
        ('data "a.csv": T = "T" + "sd"', "t (s),T (°C),sd (°C)", "two readings"),
        ('data "a.csv": T = "T" as poisson', "t (s),T (K),sd", "a count has no dimension"),
    ],
)
def test_bad_columns_are_refused(tmp_path, line, header, said):
    with pytest.raises(Error, match=f"(?s){said}"):
        readings(line, header, tmp=tmp_path)


def test_an_unknown_takes_its_dimension_from_a_header_alone():
    text = "t in [0, 1[h]]; C' = -k*C; C(0) = C0\n" + 'data "a.csv": log(C) = log("C") +- 0.1'
    assert unit(text, "C0", data={"t (min)": [1, 2], "C (mM)": [2, 1]}) == "mol/m^3"


def test_a_text_without_units_pays_nothing_and_takes_none():
    script = "import sys, symbolic_pinn.compiler as c; c.compile_model('u_t = u_xx'); assert 'pint' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(Error, match="no units"):
        value("u_t = u_xx", "2[m]")
