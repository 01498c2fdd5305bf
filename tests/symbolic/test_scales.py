import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolic_pinn.compiler import compile_model
from symbolic_pinn.symbolic.scaling.scales import estimate


def model(text, **options):
    return compile_model(text.replace("; ", "\n"), **options)


def near(value, expected, factor=5):
    return expected / factor <= value <= expected * factor


@pytest.mark.parametrize(
    ("text", "shift", "scale"),
    [
        ("x in [0, 1]; T'' = 0; T(0) = 300; T(1) = 310", 305, 5),
        ("x in [0, 6000]; M'' = -1; M = 0 on boundary", 0, 6000**2 / 8),
        ("x in [0, 1e-3]; T'' = 0; T(0) = 300; 50*T'(1e-3) = 1e5", 300, 2),
        ("x in [0, 1]; T'' = -8e-3; -dn(T) = 1e3*(T - 293) on boundary", 293, 1e-3),
        ("x in [0, 2]; y in [0, 2]; laplace(u) = cos(pi*x); dn(u) = 0 on boundary; mean(u) = 1e6", 1e6, 0.2),
        ("x in [0, 1]; 1e6*w'' = delta(x - 0.5); w = 0 on boundary", 0, 0.25e-6),
        ("t in [0, 100]; y' = 1e-6 - 1e8*y^2; y(0) = 0", 0, 1e-7),
        ("t in [0, 600]; h' = -0.004*sqrt(h); h(0) = 2", 2, 1),
        ("x in [0, 1]; u*u' = 1e-12; u(0) = 0", 0, 1e-6),
        ("x in [0, 1]; u'' = 0; u = 7 on boundary", 7, 7),
        ("x in [0, 1]; u'' = u - 1e6 + cos(pi*x); u' = 0 on boundary", 1e6, 0.1),
    ],
)
def test_shift_and_scale_are_those_of_the_solution(text, shift, scale):
    found = estimate(model(text))
    assert found.field_shift[0] == pytest.approx(shift)
    assert near(found.field_scale[0], scale)


def test_a_long_oscillation_does_not_inflate_the_scales():
    found = estimate(model("t in [0, 100]; a' = b; b' = -1e4*a; a(0) = 1; b(0) = 0"))
    assert near(found.field_scale[0], 1) and near(found.field_scale[1], 100)


def test_a_bare_equation_has_unit_scales():
    found = estimate(model("u_t = kappa*u_xx"))
    assert found.lengths.tolist() == [1, 1] and found.field_scale.tolist() == [1] and near(found.unknowns["kappa"], 1)


def test_size_ignores_the_shift():
    rod = model("x in [0, 1]; T'' = 0; T(0) = 1e6; T(1) = 1e6 + 2")
    assert [estimate(rod).size(term.residual) for term in rod.conditions] == [1, 1]


TIMES = np.linspace(0, 2000, 40)
DECAY = {"t": TIMES, "y": 1000 * np.exp(-TIMES / 1000)}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("y' = -A*exp(-28)*y", {"A": 1.4e9}),
        ("y' = b*(a - y)", {"a": 500, "b": 1e-3}),
        ("y' = -y/tau", {"tau": 1000}),
        ("y' = -(k1 + k2)*y", {"k1": 5e-4, "k2": 5e-4}),
        ("y' = -V*y/(K + y)", {"K": 500, "V": 1}),
        ("y' = -a*exp(-b*t)", {"a": 1, "b": 1e-3}),
        ("y' = -y/1000; y(0) = y0", {"y0": 1000}),
        ("unknown k(y); y' = -k(y)*y", {"k": 1e-3}),
        ("unknown k ~ 42; y' = -k*y", {"k": 42}),
        ("unknown k in [5, 6]; y' = -k*y", {"k": 5}),
        ('y\' = -k*y; data "d.csv": log(y) = log("y")', {"k": 1e-3}),
    ],
)
def test_magnitudes_of_unknowns(tmp_path, line, expected):
    np.savetxt(tmp_path / "d.csv", np.column_stack(list(DECAY.values())), header="t y")
    options = {"folder": tmp_path} if "data" in line else {"data": DECAY}
    found = estimate(model(f"t in [0, 2000]; {line}", **options)).unknowns
    assert all(near(found[name], value) for name, value in expected.items()), found


# In units where lengths are L times, times P times and values A times as large, with values shifted by B.
PROBLEMS = [
    "w_t*P = w_xx*L^2 + 3; w = 0 at t = 0; w = 0 on boundary",
    "w_t*P + w*w_x*L = 0.1*w_xx*L^2; w = sin(pi*x/L) at t = 0; w = 0 at x = 0; w_x*L = 7 at x = L",
    "w_t*P = w_xx*L^2 - w^3 + 50; w = 1 at t = 0; dn(w)*L = -w on boundary",
    "unknown k; w_t - k*w_xx = 0; w = sin(pi*x/L) at t = 0; w = 0 on boundary",
]


def rescaled(problem, length, period, size, shift):
    x, t = np.random.default_rng(0).random((2, 60))
    data = {"x": x * length, "t": t * period, "u": size * (shift + np.sin(np.pi * x) * np.exp(-t))}
    units = f"L = {length!r}; P = {period!r}; field u; w = (u - {size * shift!r})/{size!r}; x in [0, L]; t in [0, P]; "
    return estimate(model(units + problem, data=data if "unknown" in problem else None))


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.sampled_from(PROBLEMS), st.tuples(*[st.integers(-9, 9)] * 3), st.sampled_from([0.0, 273.15, -1e6]))
def test_scales_are_covariant_under_a_change_of_units(problem, exponents, shift):
    length, period, size = (10.0**exponent for exponent in exponents)
    plain, scaled = rescaled(problem, 1.0, 1.0, 1.0, 0.0), rescaled(problem, length, period, size, shift)
    assert scaled.field_scale / size == pytest.approx(plain.field_scale, rel=1e-5)
    assert scaled.field_shift / size - shift == pytest.approx(plain.field_shift, abs=1e-5)
    assert {name: value * period / length**2 for name, value in scaled.unknowns.items()} == pytest.approx(
        plain.unknowns
    )


def test_a_field_that_feeds_itself_keeps_a_finite_scale():
    text = "x in [0, 1]; t in [0, 1]; field u, s; s_t = 100; u_t = u_xx + s*u*u_x; s = 0 at t = 0; u = x at t = 0"
    assert near(estimate(model(text)).field_scale[0], 0.5)


def test_the_scales_of_a_cycle_of_reactions_do_not_run_away(tmp_path):
    text = """t in [0, 240]; unknown k, m, n, r, e, f in [1e-5, 1e5]; s = 1.25e-7*exp(-k*t)
        A' = -2*r*s*A^2 - r*s*A*B + 0.32*(2*f*P + e*Q); B' = -2*r*s*B^2 - r*s*A*B + 0.32*(2*f*R + e*Q)
        C' = r*s*A^2 - m*C; D' = r*s*A*B - n*D; E' = r*s*B^2 - m*E
        P' = 3.1*m*C - f*P; Q' = 3.1*n*D - e*Q; R' = 3.1*m*E - f*R
        A(0) = 144; B(0) = 64; C(0) = 0; D(0) = 0; E(0) = 0; P(0) = 0; Q(0) = 0; R(0) = 0
        a = (100*D + 21.4*C)/(D + 0.107*A + 0.214*C); b = (100*D + 178.6*E)/(D + 0.893*B + 1.786*E)
        c = (100*D + 10.7*A + 21.4*C)/(2*D + 0.107*A + 0.214*C + 0.893*B + 1.786*E)
        data "seen.csv": a = "p"; data "seen.csv": b = "p"; data "seen.csv": c = "q\""""
    (tmp_path / "seen.csv").write_text("t,p,q\n" + "".join(f"{16 * n},{90 - 4 * n},{40 - n}\n" for n in range(16)))
    assert estimate(model(text, folder=tmp_path)).field_scale.max() < 1e8
