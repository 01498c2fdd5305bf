import math

import pytest

from symbolic_pinn.compiler import compile_model
from symbolic_pinn.errors import CompileError, UsageError
from symbolic_pinn.symbolic.expr.atoms import Jet, variable

ROD = "x in [0, 1]; t in [0, 1]\n"
PLATE = "x in [0, 1]; y in [0, 1]\n"
LINE = "x in [0, 1]\n"


def names(items):
    return " ".join(item.name for item in items)


@pytest.mark.parametrize(
    ("text", "fields", "unknowns", "equations"),
    [
        (ROD + "u_t = kappa*laplace(u)", "u", "kappa", 1),
        (ROD + "u_t = κ*u_xx", "u", "κ", 1),
        (ROD + "u_t = div(kappa*grad(u))", "u", "kappa", 1),
        (ROD + "u_t = 1", "u", "", 1),
        (LINE + "M_xx = -q; M = 0 on boundary", "M", "q", 1),
        (LINE + "u_xx = -1", "u", "", 1),
        (LINE + "L = 2; u_xx = -L", "u", "", 1),
        ("L_x = 2; x in [0, L_x]; u_xx = -1", "u", "", 1),
        (LINE + "L_x = 2; u_xx = -1; u = 0 on boundary", "u", "", 1),
        (LINE + "L_x = 2; u_xx = sin(x)", "u", "", 1),
        (ROD + "c_p = 4180; c_p*T_t = T_xx + T_air; c_t = c_0", "c T", "T_air c_0", 2),
        (PLATE + "k_x = 1; k_y = 2*k_x; k_x*u_xx + k_y*u_yy = 0", "u", "", 1),
        (PLATE + "k = 3; k_x = 2*k; k_x*u_xx + k*u_yy = 0", "u", "", 1),
        (PLATE + "field u; k_x*u_xx + k_y*u_yy = 0", "u", "k_x k_y", 1),
        (PLATE + "unknown k_x, k_y; k_x*u_xx + k_y*u_yy = 0", "u", "k_x k_y", 1),
        (PLATE + "u_x = v_y; u_y = -v_x", "u v", "", 2),
        (PLATE + "w = laplace(psi); laplace(w) = 1", "psi", "", 1),
        (PLATE + "field w, psi; w = laplace(psi); laplace(w) = 1", "w psi", "", 2),
        (PLATE + "U = (u, v); laplace(U) = grad(p); div(U) = 0", "p u v", "", 3),
        (PLATE + "Δu = 1", "u", "", 1),
        (PLATE + "Δu = -1; u = 0 on boundary", "u", "", 1),
        (ROD + "ΔT = 10; T_t = T_xx + ΔH; T = ΔT at x = 0", "T", "ΔH", 1),
        (LINE + "q = -k*u_x; q_x = 0", "u", "k", 1),
        (ROD + "field u; w = 2*u; w_t = k*w_xx", "u", "k", 1),
        (LINE + "u = u_xx + 1", "u", "", 1),
        (LINE + "u_y = 2; u_xx = u_y", "u", "", 1),
        (LINE + "T_wall_xx = 1", "T_wall", "", 1),
        ("x1 in [0, 1]; x2 in [0, 1]; u_x1x1 + u_x2x2 = 0", "u", "", 1),
        ("L = 2; x in [0, L]; y'' = 1; y(L) = 0; y'(L) = 1", "y", "", 1),
        ("T = 2; t in [0, T]; k(T) = T^2; y' = k'(y)", "y", "", 1),
        ("t in [0, 1]; dx/dt = -y; dy/dt = x", "x y", "", 2),
        ("t in [0, 1]; dp = 3; dt = 2; y' = dp/dt + depth/diameter", "y", "depth diameter", 1),
        ("t in [0, 1]; y' = E*I*S*N*beta*gamma*lambda*Re*sin*delta", "y", "E I N Re S beta delta gamma lambda sin", 1),
        ("t in [0, 1]; e = 2; unknown i; y' = e*i", "y", "i", 1),
        ("t in [0, 1]; sign(s) = tanh(50*s); y' = -sign(y)", "y", "", 1),
        ("t in [0, 1]; field y, z; y' = z; exp(z) = y + z", "y z", "", 2),
        ("t in [0, 1]; k = 2; power = cost*y; y' = k", "y", "", 1),
        ("time in [0, 1] time; y_time = -y", "y", "", 1),
        (LINE + "u'' = 1 where x < 0.5; u'' = 2 where x >= 0.5", "u", "", 2),
    ],
)
def test_which_name_is_what(text, fields, unknowns, equations):
    model = compile_model(text)
    assert (names(model.fields), names(model.unknowns), len(model.equations)) == (fields, unknowns, equations)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PLATE + "k_x*u_xx + k_y*u_yy = 0", "`field u, v`"),
        (ROD + "u_t = u_xx + u_y", "`y`, which is not a coordinate"),
        (LINE + "u_t = u_xx", "`t`, which is not a coordinate"),
        (ROD + "field u, T(t); u_t = T_x; T' = 1", "`x`, which is not a coordinate"),
        (LINE + "k = 2; k_x*u_xx = 1", "constant `k`"),
        ("t in [0, 1]; u' + v' = u", "u, v"),
        ("t in [0, 1]; y' = e^(-t)", "exp"),
        (ROD + "i*h_t = h_xx", "1j"),
        (LINE + "u'' = Pi", "`pi`"),
        (LINE + "u'' = t", "t in"),
        ("x in [0, 1]; u_xx = inf", "names an end"),
        (LINE + "u'' = sin(πx)", r"π\*x"),
        (ROD + "kappa = 1; u_t = kapa*u_xx", "`kapa`.*`kappa`"),
        (ROD + "unknown kappa; u_t = kapa*u_xx", "`kapa`.*`kappa`"),
        (ROD + "rho = 1; u_t = roh*u_xx", "`roh`.*`rho`"),
        (ROD + "D = 1; u_t = d*u_xx", "`d`.*`D`"),
        (LINE + "a = 1; a = 2; u'' = a", "already defined on line"),
        (LINE + "a = b; b = a; u'' = a", "itself"),
        (LINE + "x = 2; u'' = 1", "declared and defined"),
        (LINE + "unknown a; a = 2; u'' = a", "declared and defined"),
        (LINE + LINE + "u'' = 1", "already declared"),
        (LINE + "u'' = 1; u = 0", "defines `u`"),
        (LINE + "u^2 = x", "field u"),
        (LINE, "no equation"),
        ("", "no equation"),
        (LINE + "u' = 0 at x = 0", "no equation"),
        (LINE + "u'' = 1j", "complex field"),
        ("x in [1, 0]; u'' = 1", "empty"),
        ("t in [0, 1]; s in [0, 1] time; u_t = u_s", "two coordinates are time"),
        (ROD + "field u(t, x); u_t = u_xx", "in that order"),
        (LINE + "unknown a ~ 3 in [0, 1]; u'' = a", "outside its bounds"),
        (LINE + "unknown k(s); u'' = k", "neither a coordinate nor a field"),
        (LINE + "u'' = a; exact u = a*x^2/2", "`a`"),
        (LINE + "u'' = a; guess a = 1", "unknown a ~ 1"),
        (LINE + "data: u'' = 1", "another label"),
        ("x in [0, 1]; xx in [0, 1]; u_xx = 1", "two ways"),
    ],
)
def test_text_without_one_reading_is_refused(text, words):
    with pytest.raises(CompileError, match=words):
        compile_model(text)


@pytest.mark.parametrize(
    ("text", "coordinates"),
    [
        ("u_t = kappa*laplace(u)", "x t"),
        ("u_t = u_yy + sin(x)", "x y t"),
        ("L_z = 2; u_xx = L_z", "x"),
        ("x' = y; y' = -x", "t"),
        ("dy/dx = y", "x"),
        ("f(z) = z^2; u_xx = f(u)", "x"),
        ("spherical r; c_t = laplace(c)", "r t"),
    ],
)
def test_coordinates_that_the_text_implies(text, coordinates):
    model = compile_model(text)
    assert names(model.coordinates) == coordinates
    assert math.isnan(model.coordinates[0].low)


def test_declarations():
    model = compile_model("""
        tau in [0, 1] time
        x in [-pi, pi] periodic
        field u, w(tau)
        unknown v ~ 2, D ~ 0.5 in [0, inf]
        unknown k(x), m(u) > 0
        flow: u_tau + v*u_x = D*k*m*u_xx
        w' = extra
        guess u = sin(x)
        exact w = tau
    """)
    assert [(c.time, c.periodic, c.high) for c in model.coordinates] == [(True, False, 1), (False, True, math.pi)]
    assert [(u.name, u.guess, u.low, u.inferred) for u in model.unknowns] == [
        ("v", 2, -math.inf, False),
        ("D", 0.5, 0, False),
        ("extra", None, -math.inf, True),
    ]
    assert [(f.arguments, f.low) for f in model.functions] == [((variable("x"),), 0), ((Jet(0, (0, 0)).symbol,), 0)]
    assert [(f.axes, str(f.guess), str(f.exact)) for f in model.fields] == [
        ((0, 1), "sin(x)", "None"),
        ((0,), "None", "tau"),
    ]
    assert [term.label for term in model.equations] == ["flow", None]


def test_options_beside_the_text():
    model = compile_model("u_t = a*laplace(u) + f(x, v)", coordinates="x y t", fields=["v", "u"], functions={"f": max})
    assert (names(model.coordinates), names(model.fields), names(model.functions)) == ("x y t", "v u", "f")


@pytest.mark.parametrize(
    "text", ["nu = 1; u_t = nu*u_xx", "unknown nu; u_t = nu*u_xx", "u_t = nu*u_xx", "unknown nu(x); u_t = nu(x)*u_xx"]
)
@pytest.mark.parametrize("value", [0.25, "1/4"])
def test_constants_override_a_definition_or_fix_an_unknown(text, value):
    model = compile_model(text, constants={"nu": value})
    assert model.equations[0].residual == compile_model("u_t = u_xx/4").equations[0].residual
    assert not model.unknowns and not model.functions


@pytest.mark.parametrize(
    "options",
    [
        {"constants": {"mu": 1}},
        {"constants": {"x": 1}},
        {"constants": {"nu": math.nan}},
        {"constants": {"nu": None}},
        {"constants": [1]},
        {"coordinates": "t"},
        {"coordinates": "x x t"},
        {"coordinates": 3},
        {"fields": "u+1"},
        {"functions": {"f": 3}},
    ],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(UsageError):
        compile_model(ROD + "u_t = nu*u_xx", **options)
