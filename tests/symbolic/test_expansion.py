import math
import re

import numpy as np
import pytest
import sympy

from symbolic_pinn.compiler import compile_model, quantity
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.atoms import Jet, variable
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.expr.program import Program

PLANE = compile_model("""
x in [0, 1]; y in [0, 1]; t in [0, 1]
field u, v
unknown k(u)
U = (u, v)
f = x^2*y
g(x) = x*f
cube(s) = s^3
scaled(x, a) = a*x
flux(w) = -2*w_x
q(x, y, t) = -3*u_x
u_t = laplace(u)
v_t = k*laplace(v)
""")
LINE = compile_model("t in [0, 1]\nf(t) = sin(t)\ny' = y")
WAVE = compile_model("x in [0, 1]\ncomplex field h\nh'' = h")
x, y, t = map(variable, "xyt")


def read(text, model=PLANE):
    return quantity(model, text).components


@pytest.mark.parametrize(
    ("spellings", "orders"),
    [
        ("u_x; du/dx; diff(u, x); ∂u/∂x; d/dx(u); (u)_x; d(u)/dx; ∂/∂x(u); ∂(u)/∂x; -(-du/dx)", (1, 0, 0)),
        ("u_xx; u_x_x; diff(u, x, 2); d^2u/dx^2; d²u/dx²; ∂²u/∂x²; ∂^2u/∂x^2; d^2 u/dx^2; d**2u/dx**2", (2, 0, 0)),
        ("d^2/dx^2(u); d²/dx²(u); d^2(u)/dx^2; ∂²/∂x²(u); d/dx(du/dx); (u_x)_x", (2, 0, 0)),
        ("u_xt; u_tx; diff(u, x, t); ∂²u/∂x∂t; d^2u/dxdt; diff(u, t, 1, x)", (1, 0, 1)),
    ],
)
def test_every_spelling_of_a_derivative(spellings, orders):
    assert {read(text) for text in spellings.split(";")} == {(Jet(0, orders).symbol,)}


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("2*du/dx/3", "2/3*u_x"),
        ("(x*u_x)_x", "u_x + x*u_xx"),
        ("f_x", "2*x*y"),
        ("g(2)", "8*y"),
        ("g", "x^3*y"),
        ("g_x(1)", "3*y"),
        ("g'(y)", "3*y^3"),
        ("cube'(u)", "3*u^2"),
        ("cube(u)_x", "3*u^2*u_x"),
        ("scaled(2, x)", "2*x"),
        ("flux(v)", "-2*v_x"),
        ("q(0, y, t)", "-3*u_x(0, y, t)"),
        ("du/dx(0, y, t)", "u_x(0, y, t)"),
        ("u(x, y, t)", "u"),
        ("k_x", "k'(u)*u_x"),
        ("∇²u", "u_xx + u_yy"),
        ("Δu", "u_xx + u_yy"),
        ("∆u + Δ(v)", "laplace(u + v)"),
        ("∇⁴u", "u_xxxx + 2*u_xxyy + u_yyyy"),
        ("∇u", "(u_x, u_y)"),
        ("∇·U", "u_x + v_y"),
        ("∇×U", "v_x - u_y"),
        ("∇·(x*∇u)", "u_x + x*u_xx + x*u_yy"),
        ("(U·∇)U", "(u*u_x + v*u_y, u*v_x + v*v_y)"),
        ("U·∇U", "dot(U, grad(U))"),
        ("−2·x² + π·x⁻¹", "-2*x^2 + pi/x"),
        ("√x", "x^0.5"),
        ("-x^2", "-(x*x)"),
        ("2^3**2", "512"),
        (".5 + 1e-1 + 2.", "2.6"),
        ("ln(x)", "log(x)"),
        ("x if 1 < 2 else 1/0", "x"),
        ("abs(u_x)_x", "sign(u_x)*u_xx"),
        ("trace(sym(grad(U)))", "div(U)"),
        ("transpose(outer(U, (1, 2)))", "((u, v), (2*u, 2*v))"),
        ("dot(identity, U)", "U"),
        ("dot(grad(U) + transpose(grad(U)), U)", "2*dot(U, sym(grad(U)))"),
        ("norm(U)^2", "u^2 + v^2"),
        ("cross(U, (1, 0))", "-v"),
        ("curl(u)", "(u_y, -u_x)"),
    ],
)
def test_forms_that_mean_the_same(text, same):
    assert [sympy.expand(part) for part in read(text)] == [sympy.expand(part) for part in read(same)]


def test_primes_on_functions_of_one_coordinate():
    assert read("y'' + y′ + (y^2)'", LINE) == read("y_tt + y_t + 2*y*y_t", LINE)
    assert read("f' + f'(0)", LINE) == (sympy.cos(t) + 1,)


@pytest.mark.parametrize(
    ("text", "function"),
    [
        *[
            (f"{name}(x)", getattr(math, name))
            for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan"]
        ],
        *[
            (f"{name}(x)", getattr(math, name))
            for name in ["exp", "log", "log10", "sqrt", "erf", "erfc", "asinh", "atanh"]
        ],
        ("sech(x)", lambda x: 1 / math.cosh(x)),
        ("cot(x) + coth(x)", lambda x: 1 / math.tan(x) + 1 / math.tanh(x)),
        ("atan2(x, 1 - 4*x)", lambda x: math.atan2(x, 1 - 4 * x)),
        ("abs(x - 1) + sign(x - 1)*heaviside(x)", lambda x: -x),
        ("min(x, 1, 2*x) + max(x^2, -x)", lambda x: x + x * x),
        ("(0.3*x)^1.23456789 + x^x + 2^x", lambda x: (0.3 * x) ** 1.23456789 + x**x + 2**x),
        ("x if 0 < x < 1 and not (x > 0.5 or x == 0) else 7", lambda x: x),
        ("x^2 if (x if x < 0.5 else 0) > 0.1 else 0", lambda x: x * x),
    ],
)
def test_functions_have_their_values_and_slopes(text, function):
    value, slope = Program(read(f"({text}, diff({text}, x))"))({x: np.float64(0.3)})
    assert value == pytest.approx(function(0.3), rel=1e-13)
    assert slope == pytest.approx((function(0.3 + 1e-6) - function(0.3 - 1e-6)) / 2e-6, rel=1e-7)
    assert float(read(re.sub(r"\bx\b", "0.3", text))[0]) == pytest.approx(value)


def test_literals_are_exact():
    assert read("0.1 + 0.2 - 0.3 + sin(pi) + sqrt(4)") == (2,)


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("(2 + 0.5j)*h^3/conj(h)", lambda h: (2 + 0.5j) * h**3 / h.conjugate()),
        ("exp(1j*h) + log(h) + sqrt(h)", lambda h: np.exp(1j * h) + np.log(h) + np.sqrt(h)),
        ("sin(h)*cos(h) + tan(h) + h^h", lambda h: np.sin(h) * np.cos(h) + np.tan(h) + h**h),
        ("sinh(h) + cosh(h)*tanh(h) + sech(h)", lambda h: 2 * np.sinh(h) + 1 / np.cosh(h)),
        ("abs(h) + 1j*(re(h) - im(h))", lambda h: abs(h) + 1j * (h.real - h.imag)),
        ("h if x < 2 else 1", lambda h: h),
    ],
)
def test_complex_values_split_into_their_parts(text, function):
    parts = Program(read(text, WAVE))({Jet(0, (0,)).symbol: -0.4, Jet(1, (0,)).symbol: 0.7, x: 0.5})
    assert complex(*parts) == pytest.approx(function(-0.4 + 0.7j))


def test_a_squared_modulus_has_no_root():
    assert read("abs(h)^2", WAVE) == (Jet(0, (0,)).symbol ** 2 + Jet(1, (0,)).symbol ** 2,)
    assert [field.name for field in WAVE.fields] == ["re(h)", "im(h)"]


def test_total_derivative_goes_through_fields_but_not_along_pins():
    u, edge = Jet(0, (0, 0)), Jet(0, (0, 0), ((0, 1.0),))
    expr = x * u.symbol + edge.symbol
    assert total_derivative(expr, 0, [x, t]) == u.symbol + x * u.raised(0).symbol
    assert total_derivative(expr, 1, [x, t]) == x * u.raised(1).symbol + edge.raised(1).symbol


def test_a_quantity_knows_its_shape_and_its_axes():
    found = quantity(PLANE, "grad(U)")
    assert (found.shape, found.complex, found.axes) == ((2, 2), False, (0, 1, 2))
    assert quantity(PLANE, "u(0, y, 1)").axes == (1,)
    assert quantity(PLANE, "mean(u)").axes == (2,)
    assert quantity(PLANE, "2").axes == ()
    assert quantity(WAVE, "h").complex
    assert not PLANE.integrals


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1/0", "zero"),
        ("x/(1 - 1)", "zero"),
        ("sqrt(-1)", "1j"),
        ("(-8)^(1/3)", "negative"),
        ("log(0)", "zero"),
        ("asin(2)", "real"),
        ("tan(pi/2)", "real"),
        ("erf(1j*x)", "real"),
        ("2(x + 1)", r"2\*\("),
        ("(x + 1)(x - 1)", r"\(x \+ 1\)\*"),
        ("f(1)", "not a function"),
        ("Sin(x)", "write `sin`"),
        ("sin(x, y)", "1 argument"),
        ("cube", "is a function"),
        ("u(t, y, 0)", "neither"),
        ("u(x - 1, y, t)", "neither"),
        ("u(0)", "3 coordinates"),
        ("diff(u(0, y, t), x)", "two readings"),
        ("diff(u, v)", "not a coordinate"),
        ("u'", "one coordinate"),
        ("k'", "two readings"),
        ("du/dx^2", "orders"),
        ("d2u/dx2", "d\\^2u"),
        ("1/du/dx", "two readings"),
        ("du/dz", "not a coordinate"),
        ("U + u", "vector"),
        ("U*U", "dot"),
        ("sin(U)", "scalar"),
        ("div(u)", "vector"),
        ("dot(U, (1, 2, 3))", "same size"),
        ("trace(U)", "tensor"),
        ("dot(grad(U), U)", r"dot\(V, grad\(U\)\)"),
        ("dot(2*grad(U) - identity, U)", "disagree"),
        ("(x > 0)*2", "test"),
        ("1 if x else 2", "test"),
        ("dn(u)", "boundary"),
        ('"T"', "column"),
        ("w", "no `w`"),
    ],
)
def test_mistakes_are_refused_with_a_place_and_a_fix(text, words):
    with pytest.raises(CompileError, match=words) as caught:
        read(text)
    assert caught.value.span and caught.value.fix
