import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolic_pinn.compiler import compile_model, quantity
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.atoms import Jet, variable
from symbolic_pinn.symbolic.expr.program import Program

quick = settings(derandomize=True, max_examples=8, deadline=None)


def formulas(*leaves):
    def grown(parts):
        joined = st.tuples(parts, st.sampled_from("+-*"), parts).map(lambda p: f"({' '.join(p)})")
        return joined | st.tuples(st.sampled_from(["sin", "tanh"]), parts).map(lambda p: f"{p[0]}({p[1]})")

    return st.recursive(st.sampled_from(leaves), grown, max_leaves=3).map(lambda text: f"{text}*{leaves[0]}")


def numbers(model, text, **point):
    """The components, with each symbol that is not given at a value of its own."""
    program = Program(quantity(model, text).components)
    own = {symbol: np.sin(sum(ord(c) * 1.7**i % 7 for i, c in enumerate(symbol.name))) for symbol in program.inputs}
    return np.array(program(own | {variable(name): value for name, value in point.items()}), dtype=float)


@quick
@given(st.lists(formulas("u", "v", "x", "y", "z"), min_size=4, max_size=4))
def test_vector_identities(parts):
    model = compile_model(f"field u, v; f = {parts[0]}; A = ({', '.join(parts[1:])}); B = (v, x*u, z); u_x = v_y + u_z")
    for left, right in [
        ("div(curl(A))", "0"),
        ("curl(grad(f))", "(0, 0, 0)"),
        ("div(f*A)", "f*div(A) + dot(A, grad(f))"),
        ("curl(f*A)", "f*curl(A) + cross(grad(f), A)"),
        ("div(cross(A, B))", "dot(B, curl(A)) - dot(A, curl(B))"),
        ("curl(curl(A))", "grad(div(A)) - laplace(A)"),
        ("div(outer(A, B))", "div(A)*B + dot(A, grad(B))"),
        ("dot(A, grad(A))", "grad(dot(A, A))/2 - cross(A, curl(A))"),
    ]:
        assert numbers(model, left) == pytest.approx(numbers(model, right), abs=1e-10)


# For each system: the Cartesian coordinates, and the unit vectors of its directions.
SYSTEMS = {
    "cylindrical r, theta, z": (
        "r*cos(theta); r*sin(theta); z",
        "(cos(theta), sin(theta), 0); (-sin(theta), cos(theta), 0); (0, 0, 1)",
    ),
    "spherical r, theta, phi": (
        "r*sin(theta)*cos(phi); r*sin(theta)*sin(phi); r*cos(theta)",
        "(sin(theta)*cos(phi), sin(theta)*sin(phi), cos(theta)); "
        "(cos(theta)*cos(phi), cos(theta)*sin(phi), -sin(theta)); (-sin(phi), cos(phi), 0)",
    ),
}
OPERATORS = ["laplace(f)", "div(A)", "grad(f)", "curl(A)", "laplace(A)", "dot(A, grad(A))", "div(sym(grad(A)))"]


@pytest.mark.parametrize("system", SYSTEMS)
@settings(quick, max_examples=3)
@given(st.lists(formulas("X", "Y", "Z"), min_size=4, max_size=4))
def test_curved_operators_equal_cartesian_ones(system, parts):
    (X, Y, Z), units = (text.split(";") for text in SYSTEMS[system])
    shared = f"f = {parts[0]}; V = ({', '.join(parts[1:])}); laplace(u) = 0"
    flat = compile_model(f"X = x; Y = y; Z = z; A = V; {shared}", coordinates="x y z")
    curved = compile_model(f"{system}; X = {X}; Y = {Y}; Z = {Z}; Q = ({', '.join(units)}); A = dot(Q, V); {shared}")
    point = {"r": 1.3, "theta": 0.7, "phi": 2.1, "z": -0.4}
    there = dict(zip("xyz", numbers(curved, "(X, Y, Z)", **point), strict=True))
    turn = numbers(curved, "Q", **point).reshape(3, 3)
    for text in OPERATORS:
        expected = numbers(flat, text, **there)
        assert numbers(curved, text, **point) == pytest.approx(
            turn @ expected if len(expected) == 3 else expected, abs=1e-9
        )


@pytest.mark.parametrize(
    ("system", "text", "expected"),
    [
        ("spherical r", "laplace(u)", "u_rr + 2*u_r/r"),
        ("spherical r", "laplace(grad(u))", "u_rrr + 2*u_rr/r - 2*u_r/r^2"),
        ("cylindrical r", "laplace(u)", "u_rr + u_r/r"),
        ("cylindrical r", "laplace((0, u, v))", "(0, laplace(u) - u/r^2, laplace(v))"),
        ("cylindrical r", "div((u, 0))", "u_r + u/r"),
        ("cylindrical r, theta", "laplace(u)", "u_rr + u_r/r + u_thetatheta/r^2"),
        ("cylindrical r, z", "div((u, v))", "u_r + u/r + v_z"),
        ("cylindrical r, z", "laplace((u, v))", "(laplace(u) - u/r^2, laplace(v))"),
        ("cylindrical r, z", "trace(sym(grad((u, v))))", "u_r + u/r + v_z"),
        ("cylindrical r, z", "div(u*identity)", "(u_r, u_z)"),
        ("cylindrical r, z", "curl((u, v))", "(0, u_z - v_r, 0)"),
        ("cylindrical r, z", "dot((0, u, 0), grad((0, u, 0))) + grad(v)", "(v_r - u^2/r, v_z)"),
        ("spherical r, theta", "laplace(u)", "u_rr + 2*u_r/r + (u_thetatheta + cot(theta)*u_theta)/r^2"),
    ],
)
def test_operators_where_nothing_varies_around_the_axis(system, text, expected):
    model = compile_model(f"{system}; field u, v; laplace(u) = v")
    assert numbers(model, text) == pytest.approx(numbers(model, expected))


@pytest.mark.parametrize(
    ("system", "place", "factor"),
    [
        ("spherical r", "", "4*pi*r^2"),
        ("cylindrical r, z; z in [0, 1]", "at z = 0", "2*pi*r"),
        ("cylindrical r, theta; theta in [0, 1]", "", "r"),
        ("cylindrical r, theta; theta in [0, 1]", "at theta = 0", "1"),
    ],
)
def test_integrals_carry_the_volume_factor(system, place, factor):
    model = compile_model(f"r in [0, 1]; {system}; laplace(u) = 0")
    assert (quantity(model, f"integral(u {place})").integrals[0].integrand,) == quantity(
        model, f"u*{factor}"
    ).components


def test_operators_act_on_x_y_z_in_that_order_and_never_on_time():
    model = compile_model("t in [0, 1]; y in [0, 1]; age in [0, 1]; x in [0, 1]; u_t = laplace(u)")
    assert quantity(model, "grad(u)").components == (Jet(0, (0, 0, 0, 1)).symbol, Jet(0, (0, 1, 0, 0)).symbol)


def test_a_laplacian_in_a_hundred_dimensions():
    model = compile_model("laplace(u) = 0", coordinates=[f"x{i}" for i in range(1, 101)])
    assert len(sympy.Add.make_args(model.equations[0].residual)) == 100


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("r in [0, 1]; laplace(u) = 1", "spherical r"),
        ("r in [0, 1]; z in [0, 1]; laplace(u) = 1", "cylindrical r"),
        ("t in [0, 1]; u_t = laplace(u)", "no coordinate in space"),
        ("r in [-1, 1]; spherical r; laplace(u) = 1", "negative"),
        ("r in [0, 1]; z in [0, 1]; cylindrical r; laplace(u) = 1", "leaves out `z`"),
        ("spherical r, phi; laplace(u) = 1", "disagree"),
        ("cylindrical r, a; laplace(u) = 1", "angle from the height"),
    ],
)
def test_coordinates_that_operators_cannot_use_are_refused(text, words):
    with pytest.raises(CompileError, match=words):
        compile_model(text)
